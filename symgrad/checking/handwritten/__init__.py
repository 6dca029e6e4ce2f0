"""Checks a backward pass that the user wrote."""
