"""Prepares the loops of a model for kernels."""
