"""Reads a bare formula, such as `trace(A @ X @ B)`, by writing the model that it stands for."""
