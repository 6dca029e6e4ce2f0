"""Nodes as formulas and equations."""
