"""Text to graph: declarations, shapes, functions and located errors."""
