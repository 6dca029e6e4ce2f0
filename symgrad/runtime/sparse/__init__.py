"""Sparse matrices as inputs, and steps that move only some rows of a table."""
