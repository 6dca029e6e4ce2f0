"""The element-wise functions on lanes: `_vexp` for `np.exp`, and so on."""
