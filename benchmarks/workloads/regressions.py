"""Linear and generalized linear models, with their examples in rows."""

from collections.abc import Callable

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.workload import Problem, Workload, coin_flips, equations, weights

LINEAR = equations("""
    X: input[m, n]
    y: input[m]
    w: param[n]
    b: param
    z = X @ w + b
""")


def linear_model(
    name: str,
    summary: str,
    shape: tuple[int, int],
    text: str,
    targets: Callable[[np.random.Generator, int], np.ndarray],
    loss: Callable[[Arrays, Array, Array, Array], Array],
) -> Workload:
    examples, features = shape

    def draw(rng: np.random.Generator, m: int) -> Problem:
        return Problem(
            {"w": weights(rng, features), "b": 0.1},
            {"X": rng.normal(size=(m, features)), "y": targets(rng, m).astype(float)},
        )

    def whole_loss(xp: Arrays, w: Array, b: Array, X: Array, y: Array) -> Array:
        return loss(xp, xp.matmul(X, w) + b, y, w)

    summary = f"{summary}, {features} features"
    return Workload(name, summary, examples, LINEAR + equations(text), draw, whole_loss)


RIDGE = linear_model(
    "ridge",
    "ridge regression",
    (1_000_000, 8),
    "J: loss = mean((z - y) ** 2) + 0.01 * sum(w**2)",
    lambda rng, m: rng.normal(size=m),
    lambda xp, z, y, w: xp.squared_error(z, y) + 0.01 * (w**2).sum(),
)

POISSON = linear_model(
    "poisson",
    "Poisson regression",
    (100_000, 20),
    """
    rate: output = exp(z)
    J: loss = mean(rate - y * log(rate))
    """,
    lambda rng, m: rng.poisson(2, m),
    lambda xp, z, y, w: (xp.exp(z) - y * z).mean(),
)

LOGIT = linear_model(
    "logit",
    "logistic regression",
    (10_000, 100),
    """
    assert 0 <= y <= 1
    p: output = sigmoid(z)
    J: loss = -mean(y * log(p) + (1 - y) * log(1 - p))
    """,
    coin_flips,
    lambda xp, z, y, w: xp.binary_cross_entropy(z, y),
)


def focal_loss(xp: Arrays, z: Array, y: Array, w: Array) -> Array:
    p, minus_log_q = xp.sigmoid(z), xp.softplus(z)
    return (y * (1 - p) ** 2 * (minus_log_q - z) + (1 - y) * p**2 * minus_log_q).mean()


FOCAL = linear_model(
    "focal",
    "focal loss",
    (30_000, 16),
    """
    assert 0 <= y <= 1
    p: output = sigmoid(z)
    J: loss = -mean(y * (1 - p) ** 2 * log(p) + (1 - y) * p**2 * log(1 - p))
    """,
    coin_flips,
    focal_loss,
)

SOFTMAX = Workload(
    "softmax",
    "softmax regression 50-10, integer labels",
    20_000,
    equations("""
        X: input[m, n]
        y: index[m]
        W: param[n, k]
        b: param[k]
        logp: output = log_softmax(X @ W + b, axis=1)
        J: loss = -mean(logp[arange(m), y])
    """),
    lambda rng, m: Problem(
        {"W": weights(rng, 50, 10), "b": weights(rng, 10)},
        {"X": rng.normal(size=(m, 50)), "y": rng.integers(10, size=m)},
    ),
    lambda xp, W, b, X, y: xp.cross_entropy(xp.affine(X, W, xp.row(b)), y),
)
