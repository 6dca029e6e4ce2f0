"""Formulas that overflow as typed, and their exact values by mpmath.

Each is a loss in the parameter `z` (three entries), the parameter `p` and the input `y`.
"""

from functools import cache

import mpmath
import numpy as np

ELEMENTWISE = [
    "-(y * log(sigmoid(z)) + (1 - y) * log(1 - sigmoid(z)))",
    "-y * log(1 / (1 + exp(-z))) - (1 - y) * log(1 - 1 / (1 + exp(-z)))",
    "-y * log(exp(z) / (exp(z) + 1)) - (1 - y) * log1p(-exp(z) / (exp(z) + 1))",
    "-log(sigmoid(z) ** y * (1 - sigmoid(z)) ** (1 - y))",
    "-log(y * sigmoid(z) + (1 - y) * (1 - sigmoid(z)))",
    "-log(where(y > 0.5, sigmoid(z), 1 - sigmoid(z)))",
    "-y * log(sigmoid(z) / (1 - sigmoid(z))) - log(1 - sigmoid(z))",
    "-log((1 + (2 * y - 1) * tanh(z)) / 2)",
    "-log(0.5 + 0.5 * tanh(z / 2))",
    "-log((1 + exp(-z)) ** -1)",
    "maximum(z, 0) - z * y + log(1 + exp(-abs(z)))",
    "relu(-z) + z * (1 - y) + log1p(exp(-abs(z)))",
    "-3 * log(sigmoid(z))",
    "-(1 - sigmoid(z)) ** 2 * log(sigmoid(z))",
    "-(1 - sigmoid(z)) ** 0.5 * log(sigmoid(z))",
    "-(1 - sigmoid(z)) ** (p + 0.3) * log(sigmoid(z))",
    "-log(1 - sigmoid(z) + 1e-15)",
    "log(1 + exp(z))",
    "log(3 + 2 * exp(-2 * z))",
    "log2(1 + 2**z)",
    "log(exp(z) + exp(-z) + exp(z / 2))",
    "log(cosh(z - y))",
    "log(1 - tanh(z) ** 2)",
    "log(1 / cosh(z) ** 2)",
    "log(sigmoid(z) * (1 - sigmoid(z)))",
    "log(exp(-z) / (1 + exp(-z)) ** 2)",
    "log(sinh(abs(z) + 1))",
    "log(exp(z * z + 1) - 1)",
    "log(expm1(z * z + 1))",
    "log(1 - exp(-(z * z + 1e-20)))",
    "log(sigmoid(z + 1) - sigmoid(z - 1))",
    "log(softplus(z))",
    "y * log(log(1 + exp(z))) - log(1 + exp(z))",
    "log(sqrt(1 + exp(z)))",
    "log(1 - sigmoid(z) * sigmoid(2 * z))",
    "log(1 - (1 - sigmoid(z)) * (1 - sigmoid(z - 1)))",
    "log(y * exp(z) + 1)",
    "log(1 - y + y * exp(z))",
    "log(y * exp(z) + (1 - y) * exp(-z))",
    "log(y + (1 - y) * sigmoid(z))",
    "log(p * exp(-z * z) + (1 - p) * exp(-(z - 1) ** 2))",
    "log((y + 1) * exp(z) ** 3 / exp(2 * z))",
    "log(1 - exp(-exp(z)))",
    "log((1 + erf(z / sqrt(2))) / 2) + log(1 - erf(z / 4))",
    "exp(z) / (1 + exp(z))",
    "(exp(z) - exp(-z)) / (exp(z) + exp(-z))",
    "(exp(2 * z) - 1) / (exp(2 * z) + 2)",
    "z / (1 + exp(-1.702 * z))",
    "p / (1 + 5 * exp(-z)) ** (1 / p)",
    "1 / (1 + y * exp(z))",
    "y / cosh(z)",
    "sinh(z) / cosh(z)",
    "exp(z) * sigmoid(-z)",
    "exp(z) * exp(1 - z)",
    "exp(z) / sqrt(1 + exp(2 * z))",
    "sqrt(sigmoid(z))",
]
ALONG_AXES = [
    "-y * log(softmax(z))",
    "-y * log(exp(z) / sum(exp(z)))",
    "-y * log(exp(z - max(z)) / sum(exp(z - max(z))))",
    "-y * log(exp(z / 2) / sum(exp(z / 2), axis=0, keepdims=True))",
    "-log(softmax(z)[1])",
    "-log(sum(y * softmax(z)))",
    "-log(y @ softmax(z))",
    "-(1 - y) * log(1 - softmax(z))",
    "-softmax(z) * log(softmax(z))",
    "y * log(y / softmax(z))",
    "log(sum(exp(z)))",
    "log(mean(exp(-z)))",
    "log(1 + sum(exp(z)))",
    "log(sum(y * exp(z)))",
    "log(dot(y, exp(z)))",
    "log(mean(sigmoid(z)))",
    "log(sum(softmax(-z) * exp(-z * z / 2) / sqrt(2 * pi)))",
    "log(max(softmax(z)))",
    "-log(exp(z[0]) / (exp(z[0]) + exp(z[1]) + exp(z[2])))",
    "-log(1 - exp(z[0]) / (exp(z[0]) + exp(z[1]) + exp(z[2])))",
    "sum(z * y * exp(z)) / sum(y * exp(z))",
    "(exp(z) @ (z * y)) / sum(exp(z))",
    "z * y * exp(z) / sum(y * exp(z))",
    "y * sigmoid(z) / sum(sigmoid(z))",
]


def model(formula):
    return f"z: param[3]\np: param\ny: input[3]\nJ: loss = sum({formula})"


def _each(function):
    """A nudge moves one entry, so the others are remembered."""
    known = cache(lambda x, digits: function(x))
    return np.frompyfunc(lambda x: known(x, mpmath.mp.dps), 1, 1)


_exp = _each(mpmath.exp)
_EXACT = {
    **{
        name: _each(getattr(mpmath, name))
        for name in ["exp", "expm1", "log1p", "sqrt", "tanh", "sinh", "cosh", "erf"]
    },
    # A finite log(0) makes 0·log(0) its limit, 0.
    "log": _each(lambda x: mpmath.log(x) if x else mpmath.mpf(-1)),
    "log2": _each(lambda x: mpmath.log(x, 2)),
    "sigmoid": lambda z: 1 / (1 + _exp(-z)),
    "softplus": _each(lambda z: mpmath.log1p(mpmath.exp(z))),
    "softmax": lambda z: _exp(z) / np.sum(_exp(z)),
    "relu": lambda z: np.maximum(z, 0),
    "mean": lambda z: np.sum(z) / len(z),
    "pi": mpmath.pi,
    **{name: getattr(np, name) for name in ["sum", "max", "maximum", "where", "dot"]},
}


def exact(formula, z, p, y):
    """The loss, and its slopes by z[0], z[1], z[2] and p."""
    code = compile(f"sum({formula})", "<formula>", "eval")
    to_exact = _each(lambda x: mpmath.mpf(float(x)))

    def loss(point):
        return eval(code, {**_EXACT, "z": point[:3], "p": point[3], "y": to_exact(y)})

    # 1 - tanh(800)² is 1e-694.
    with mpmath.workdps(760 if max(map(abs, z)) > 50 else 120):
        point, step = to_exact([*z, p]), mpmath.mpf(10) ** -25
        nudges = to_exact(np.eye(4)) * step
        slopes = [(loss(point + nudge) - loss(point - nudge)) / (2 * step) for nudge in nudges]
        return float(loss(point)), np.array([float(slope) for slope in slopes])
