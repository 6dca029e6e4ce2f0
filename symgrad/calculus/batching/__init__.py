"""Runs a linear graph for many directions at once, keeping the structure of the result."""
