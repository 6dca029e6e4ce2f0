"""How a kernel's refusal leaves a loop over blocks."""

from __future__ import annotations


class _DeclinedError(Exception):
    """A kernel has left one block to NumPy, which then takes the whole call."""
