"""The array graph that every pass reads and writes."""
