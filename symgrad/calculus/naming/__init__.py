"""Makes steps of the values that a textbook would name, and that the model does not."""
