"""The array graph that every pass reads and writes."""

# Importing these completes the registry of element-wise functions.
from symgrad.graph import functions, guards, stable  # noqa: F401
