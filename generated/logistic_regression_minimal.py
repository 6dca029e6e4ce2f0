"""Logistic regression: cat or no cat.

    Z = w.T @ X + b
    A: output = sigmoid(Z)
    L = -(Y * log(A) + (1 - Y) * log(1 - A))
    J: loss = mean(L)
"""

import numpy as np

_PARAMS = {"w": ("n_x", 1), "b": ()}
_DATA = {"X": ("n_x", "m"), "Y": (1, "m")}


def init_params(n_x, *, seed=0, dtype=np.float64):
    return {
        "w": np.zeros((n_x, 1), dtype),
        "b": np.array(0, dtype),
    }


@np.errstate(all="ignore")
def forward(params, X, Y):
    """The loss, and a cache of the arguments and every step."""
    w, b, X, Y = _checked(params, X=X, Y=Y)
    if np.any((Y < 0) | (Y > 1)):
        raise ValueError("the model asserts 0 <= Y <= 1")

    Z = w.T @ X + b                               # (1, m)
    A = sigmoid(Z)                                # (1, m)
    L = Y * softplus(-Z) + (1 - Y) * softplus(Z)  # (1, m)
    J = np.mean(L)                                # scalar

    return J, {"X": X, "Y": Y, "Z": Z, "A": A, "L": L, "J": J}


@np.errstate(all="ignore")
def backward(params, cache):
    """The loss's gradients, from the cache of `forward`."""
    X, Y, A = cache["X"], cache["Y"], cache["A"]
    m = X.shape[1]

    dZ = A - Y           # (1, m)
    dw = X @ dZ.T / m    # (n_x, 1)
    db = np.sum(dZ) / m  # scalar

    return {"w": dw, "b": db}


@np.errstate(all="ignore")
def predict(params, X):
    w, b, X = _checked(params, X=X)
    Z = w.T @ X + b  # (1, m)
    A = sigmoid(Z)   # (1, m)
    return A


def update(params, grads, learning_rate):
    return {name: params[name] - float(learning_rate) * grads[name] for name in params}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softplus(z):
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def _checked(params, /, **data):
    """The parameters and the data as floats, if they have their declared shapes."""
    types = {x.dtype.name for x in (params or data).values() if hasattr(x, "dtype")}
    arrays = {name: params[name] for name in _PARAMS} | data
    sizes = {}
    for name, array in arrays.items():
        shape, axes = np.shape(array), (_PARAMS | _DATA)[name]
        sizes = {x: n for x, n in zip(axes, shape, strict=False) if isinstance(x, str)} | sizes
        expected = tuple(sizes.get(axis, axis) for axis in axes)
        if shape != expected:
            raise ValueError(f"{name} has shape {shape}, but {expected} is expected")
    return [np.asarray(x, np.float32 if types == {"float32"} else float) for x in arrays.values()]


# written by symgrad, digest b5f7aa1138d8802d
