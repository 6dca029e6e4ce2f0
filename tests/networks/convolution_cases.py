"""Layers in PyTorch's spelling. pytorch_convolutions.json has what PyTorch makes of them.

It records the sum of each layer's entries, weighted by `wavy`, and then that of each gradient.
"""

import numpy as np

SHAPES = {"X": (2, 4, 7, 6), "W": (6, 4, 3, 2), "G": (6, 2, 2, 3), "D": (4, 1, 3, 3), "b": (6,)}
LAYERS = [
    "conv2d(X, W, b)",
    "conv2d(X, weight=W, bias=b, stride=(2, 3), padding=(1, 2), dilation=(2, 1))",
    'conv2d(X, W, padding="same", dilation=(1, 3))',
    "conv2d(X[0], G, b, 2, 1, 1, 2)",
    "conv2d(X, D, padding=3, groups=4)",
    'conv1d(X[:, :, 0], W[:, :, 0], b, padding="valid", stride=2)',
    "conv3d(X[:, None], G[:, None], padding=(0, 1, 1))",
    "conv_transpose2d(X, W.swapaxes(0, 1), b, 2, 1, (0, 1))",
    "conv_transpose1d(X[0, :, 0], G[:4, :, 0], padding=3, groups=2, dilation=2)",
    "max_pool2d(X, 2)",
    "max_pool2d(X, kernel_size=3, stride=2, padding=1)",
    "max_pool2d(X, (2, 3), 2, dilation=(2, 1), ceil_mode=True)",
    "max_pool1d(X[0], 2, 1, 1)",
    "avg_pool2d(X, 3, 2, 1)",
    "avg_pool2d(X, 3, 2, 1, ceil_mode=True)",
    "avg_pool1d(X[1], 4, 3, 2, count_include_pad=False)",
    "X.flatten(1, 2)",
]


def wavy(shape):
    return np.cos(1.7 * np.arange(np.prod(shape, dtype=int))).reshape(shape)


def arrays():
    """The images have three values, so that most windows have a tie."""
    values = {name: wavy(shape) for name, shape in SHAPES.items()}
    return values | {"X": np.round(values["X"] ** 2 * 2.4) - 2}
