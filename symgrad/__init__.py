"""Equations in; a checked NumPy gradient module and its derivation out."""
