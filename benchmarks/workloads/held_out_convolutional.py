"""Convolutional networks that nothing was tuned on."""

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.convolutional import CROSS_ENTROPY, classifier, labelled_loss
from benchmarks.workloads.workload import Workload, equations


def residual_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    A = xp.relu(xp.convolve(X, p["W1"], p["b1"], padding=1))
    B = xp.relu(xp.convolve(A, p["W2"], p["b2"], padding=1))
    A = xp.relu(A + xp.convolve(B, p["W3"], p["b3"], padding=1))
    A = xp.relu(xp.convolve(A, p["W4"], p["b4"], stride=2))
    return labelled_loss(xp, xp.channel_means(A), p["W5"], p["b5"], y)


RESIDUAL = Workload(
    "conv-residual",
    "14×14 images, a residual block of 12 channels, and a strided convolution of 20",
    50,
    equations("""
        X: input[m, 3, 14, 14]
        y: index[m]
        W1: param[12, 3, 3, 3]
        b1: param[12]
        W2: param[12, 12, 3, 3]
        b2: param[12]
        W3: param[12, 12, 3, 3]
        b3: param[12]
        W4: param[20, 12, 4, 4]
        b4: param[20]
        W5: param[20, 10]
        b5: param[10]
        A1 = relu(conv2d(X, W1, b1, padding=1))
        A2 = relu(conv2d(A1, W2, b2, padding=1))
        A3 = relu(A1 + conv2d(A2, W3, b3, padding=1))
        A4 = relu(conv2d(A3, W4, b4, stride=2))
        Z: output = mean(A4, axis=(2, 3)) @ W5 + b5
    """)
    + CROSS_ENTROPY,
    classifier((3, 14, 14), (12, 3, 3, 3), *[(12, 12, 3, 3)] * 2, (20, 12, 4, 4), (20, 10)),
    residual_loss,
)


def separable_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    A = xp.silu(xp.convolve(X, p["W1"], p["b1"], stride=2, padding=2))
    A = xp.silu(xp.convolve(A, p["W2"], p["b2"], padding=1, groups=24))
    A = xp.max_pool(xp.silu(xp.convolve(A, p["W3"], p["b3"])), 3)
    return labelled_loss(xp, xp.flatten(A), p["W4"], p["b4"], y)


SEPARABLE = Workload(
    "conv-separable",
    "24×24 images, a strided 5×5, a depthwise 3×3 and a 1×1 convolution, silu and a pool",
    96,
    equations("""
        X: input[m, 3, 24, 24]
        y: index[m]
        W1: param[24, 3, 5, 5]
        b1: param[24]
        W2: param[24, 1, 3, 3]
        b2: param[24]
        W3: param[40, 24, 1, 1]
        b3: param[40]
        W4: param[640, 10]
        b4: param[10]
        A1 = silu(conv2d(X, W1, b1, stride=2, padding=2))
        A2 = silu(conv2d(A1, W2, b2, padding=1, groups=24))
        A3 = max_pool2d(silu(conv2d(A2, W3, b3)), 3)
        Z: output = A3.reshape(m, -1) @ W4 + b4
    """)
    + CROSS_ENTROPY,
    classifier((3, 24, 24), (24, 3, 5, 5), (24, 1, 3, 3), (40, 24, 1, 1), (640, 10)),
    separable_loss,
)

WORKLOADS = (RESIDUAL, SEPARABLE)
