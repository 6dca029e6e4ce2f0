"""What the tuned NumPy functions call."""
