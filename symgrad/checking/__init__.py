"""Compares gradient code with finite differences of the equations as written."""
