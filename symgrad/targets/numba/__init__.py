"""The Numba target: the schedule as kernels that carry tiles of examples through the model."""
