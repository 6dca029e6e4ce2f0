"""The sizes and values at which a model is checked."""
