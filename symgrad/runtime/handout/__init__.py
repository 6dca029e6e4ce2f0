"""The fixed code of a minimal module, which prints it without the annotations."""
