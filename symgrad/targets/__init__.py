"""Prints a derivation as a standalone module."""
