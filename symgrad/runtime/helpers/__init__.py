"""The functions beyond NumPy's that spelled equations call. Element-wise ones are in graph/."""
