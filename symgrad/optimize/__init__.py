"""Rewrites that make a graph cheaper on every target."""
