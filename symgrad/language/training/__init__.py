"""Noise, state, and the two readings of a model: with `training` true and false."""
