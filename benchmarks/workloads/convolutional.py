"""Small convolutional networks, declared in PyTorch's layout."""

from collections.abc import Callable

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.workload import Problem, Workload, equations, weights

CLASSES = 10
# How each model ends, from its logits.
CROSS_ENTROPY = "J: loss = -mean(log_softmax(Z, axis=1)[arange(m), y])\n"


def classifier(
    image: tuple[int, ...], *layers: tuple[int, ...]
) -> Callable[[np.random.Generator, int], Problem]:
    """Draws W1, b1, W2, ... Kernels have their outputs first, and matrices last."""

    def draw(rng: np.random.Generator, m: int) -> Problem:
        params = {}
        for number, shape in enumerate(layers, 1):
            outputs = shape[0 if len(shape) > 2 else 1]
            params[f"W{number}"] = weights(rng, *shape, fan_in=int(np.prod(shape)) // outputs)
            params[f"b{number}"] = 0.1 * rng.normal(size=outputs)
        inputs = {"X": rng.normal(size=(m, *image)), "y": rng.integers(CLASSES, size=m)}
        return Problem(params, inputs, has_images=True)

    return draw


def labelled_loss(xp: Arrays, rows: Array, W: Array, b: Array, y: Array) -> Array:
    return xp.in_rows.cross_entropy(xp.in_rows.affine(rows, W, b), y)


def lenet_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    A = xp.max_pool(xp.relu(xp.convolve(X, p["W1"], p["b1"])), 2)
    A = xp.flatten(xp.max_pool(xp.relu(xp.convolve(A, p["W2"], p["b2"])), 2))
    for n in "34":
        A = xp.relu(xp.in_rows.affine(A, p["W" + n], p["b" + n]))
    return labelled_loss(xp, A, p["W5"], p["b5"], y)


LENET = Workload(
    "lenet",
    "28×28 images, two 5×5 convolutions with pools, 256-120-84-10",
    64,
    equations("""
        X: input[m, 1, 28, 28]
        y: index[m]
        W1: param[6, 1, 5, 5]
        b1: param[6]
        W2: param[16, 6, 5, 5]
        b2: param[16]
        W3: param[256, 120]
        b3: param[120]
        W4: param[120, 84]
        b4: param[84]
        W5: param[84, 10]
        b5: param[10]
        A1 = max_pool2d(relu(conv2d(X, W1, b1)), 2)
        A2 = max_pool2d(relu(conv2d(A1, W2, b2)), 2)
        A3 = relu(A2.reshape(m, -1) @ W3 + b3)
        A4 = relu(A3 @ W4 + b4)
        Z: output = A4 @ W5 + b5
    """)
    + CROSS_ENTROPY,
    classifier((1, 28, 28), (6, 1, 5, 5), (16, 6, 5, 5), (256, 120), (120, 84), (84, 10)),
    lenet_loss,
)


def stack_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    A = X
    for n in "123":
        A = xp.relu(xp.convolve(A, p["W" + n], p["b" + n], padding=1))
    return labelled_loss(xp, xp.channel_means(A), p["W4"], p["b4"], y)


STACK = Workload(
    "conv-16",
    "16×16 images, three padded 3×3 convolutions of 16 channels",
    32,
    equations("""
        X: input[m, c, h, w]
        y: index[m]
        W1: param[f, c, 3, 3]
        b1: param[f]
        W2: param[f, f, 3, 3]
        b2: param[f]
        W3: param[f, f, 3, 3]
        b3: param[f]
        W4: param[f, k]
        b4: param[k]
        A1 = relu(conv2d(X, W1, b1, padding=1))
        A2 = relu(conv2d(A1, W2, b2, padding=1))
        A3 = relu(conv2d(A2, W3, b3, padding=1))
        Z: output = mean(A3, axis=(2, 3)) @ W4 + b4
    """)
    + CROSS_ENTROPY,
    classifier((3, 16, 16), (16, 3, 3, 3), (16, 16, 3, 3), (16, 16, 3, 3), (16, 10)),
    stack_loss,
)


def strided_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    A = X
    for n in "12":
        A = xp.relu(xp.convolve(A, p["W" + n], p["b" + n], stride=2, padding=1))
    return labelled_loss(xp, xp.flatten(A), p["W3"], p["b3"], y)


STRIDED = Workload(
    "conv-strided",
    "8×8 images, two 3×3 convolutions with stride 2, of 16 and 32 channels",
    512,
    equations("""
        X: input[m, 1, 8, 8]
        y: index[m]
        W1: param[16, 1, 3, 3]
        b1: param[16]
        W2: param[32, 16, 3, 3]
        b2: param[32]
        W3: param[128, 10]
        b3: param[10]
        A1 = relu(conv2d(X, W1, b1, stride=2, padding=1))
        A2 = relu(conv2d(A1, W2, b2, stride=2, padding=1))
        Z: output = A2.reshape(m, -1) @ W3 + b3
    """)
    + CROSS_ENTROPY,
    classifier((1, 8, 8), (16, 1, 3, 3), (32, 16, 3, 3), (128, 10)),
    strided_loss,
)


def signals_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    A = xp.relu(xp.convolve(X, p["W1"], p["b1"], padding=3))
    A = xp.tanh(xp.convolve(A, p["W2"], p["b2"], dilation=2))
    return labelled_loss(xp, xp.channel_means(A), p["W3"], p["b3"], y)


SIGNALS = Workload(
    "conv-signals",
    "4 signals of 128 samples, a padded and a dilated convolution of 8 channels",
    64,
    equations("""
        X: input[m, c, T]
        y: index[m]
        W1: param[f, c, 7]
        b1: param[f]
        W2: param[f, f, 5]
        b2: param[f]
        W3: param[f, k]
        b3: param[k]
        A1 = relu(conv1d(X, W1, b1, padding=3))
        A2 = tanh(conv1d(A1, W2, b2, dilation=2))
        Z: output = mean(A2, axis=2) @ W3 + b3
    """)
    + CROSS_ENTROPY,
    classifier((4, 128), (8, 4, 7), (8, 8, 5), (8, 10)),
    signals_loss,
    dtype="float64",
)


def draw_normalized(rng: np.random.Generator, m: int) -> Problem:
    problem = classifier((1, 8, 8), (16, 1, 3, 3), (32, 16, 3, 3), (512, 10))(rng, m)
    problem.params.update(g1=rng.uniform(0.5, 1.5, 16), g2=rng.uniform(0.5, 1.5, 32))
    return problem


def normalized_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    A = X
    for n in "12":
        Z = xp.convolve(A, p["W" + n], None, padding=1)
        A = xp.relu(xp.normalize_channels(Z, p["g" + n], p["b" + n]))
    return labelled_loss(xp, xp.flatten(xp.max_pool(A, 2)), p["W3"], p["b3"], y)


NORMALIZED = Workload(
    "conv-norm",
    "8×8 images, two 3×3 convolutions with batch norm, of 16 and 32 channels, and a pool",
    64,
    equations("""
        X: input[m, 1, 8, 8]
        y: index[m]
        W1: param[16, 1, 3, 3]
        g1: param[16] = 1
        b1: param[16]
        W2: param[32, 16, 3, 3]
        g2: param[32] = 1
        b2: param[32]
        W3: param[512, 10]
        b3: param[10]
        def normalize(Z, g, b):
            D = Z - mean(Z, axis=(0, 2, 3), keepdims=True)
            v = mean(D**2, axis=(0, 2, 3), keepdims=True)
            return D / sqrt(v + 1e-5) * g[:, None, None] + b[:, None, None]
        A1 = relu(normalize(conv2d(X, W1, padding=1), g1, b1))
        A2 = relu(normalize(conv2d(A1, W2, padding=1), g2, b2))
        Z: output = max_pool2d(A2, 2).reshape(m, -1) @ W3 + b3
    """)
    + CROSS_ENTROPY,
    draw_normalized,
    normalized_loss,
)

WORKLOADS = (LENET, STACK, STRIDED, SIGNALS, NORMALIZED)
