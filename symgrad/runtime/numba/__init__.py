"""What kernels are made of: Python that emits vector instructions, for Numba's LLVM."""
