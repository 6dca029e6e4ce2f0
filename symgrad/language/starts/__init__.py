"""Start values for the parameters that declare none."""
