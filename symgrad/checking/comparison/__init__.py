"""Compares what code claims with what the reference finds."""
