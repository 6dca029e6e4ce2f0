"""The parts of the NumPy target: its own passes, layouts, memory, statements."""
