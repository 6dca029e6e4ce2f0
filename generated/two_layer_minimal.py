"""A two-layer network: tanh hidden units and a sigmoid output.

    Z1 = W1 @ X + b1
    A1 = tanh(Z1)
    Z2 = W2 @ A1 + b2
    A2: output = sigmoid(Z2)
    L = -(Y * log(A2) + (1 - Y) * log(1 - A2))
    J: loss = mean(L)
"""

import numpy as np

_PARAMS = {"W1": ("n_h", "n_x"), "b1": ("n_h", 1), "W2": (1, "n_h"), "b2": (1, 1)}
_DATA = {"X": ("n_x", "m"), "Y": (1, "m")}


def init_params(n_x, n_h=4, *, seed=0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return {
        "W1": np.array(rng.standard_normal((n_h, n_x)) / float(np.sqrt(n_x)), dtype),
        "b1": np.zeros((n_h, 1), dtype),
        "W2": np.array(rng.standard_normal((1, n_h)) / float(np.sqrt(n_h)), dtype),
        "b2": np.zeros((1, 1), dtype),
    }


@np.errstate(all="ignore")
def forward(params, X, Y):
    """The loss, and a cache of the arguments and every step."""
    W1, b1, W2, b2, X, Y = _checked(params, X=X, Y=Y)
    if np.any((Y < 0) | (Y > 1)):
        raise ValueError("the model asserts 0 <= Y <= 1")

    Z1 = W1 @ X + b1                                # (n_h, m)
    A1 = np.tanh(Z1)                                # (n_h, m)
    Z2 = W2 @ A1 + b2                               # (1, m)
    A2 = sigmoid(Z2)                                # (1, m)
    L = Y * softplus(-Z2) + (1 - Y) * softplus(Z2)  # (1, m)
    J = np.mean(L)                                  # scalar

    return J, {"X": X, "Y": Y, "Z1": Z1, "A1": A1, "Z2": Z2, "A2": A2, "L": L, "J": J}


@np.errstate(all="ignore")
def backward(params, cache):
    """The loss's gradients, from the cache of `forward`."""
    W2 = params["W2"]
    X, Y, A1, A2 = cache["X"], cache["Y"], cache["A1"], cache["A2"]
    m = X.shape[1]

    dZ2 = A2 - Y                                  # (1, m)
    dW2 = dZ2 @ A1.T / m                          # (1, n_h)
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m  # (1, 1)
    dA1 = W2.T @ dZ2                              # (n_h, m)
    dZ1 = dA1 * (1 - A1 ** 2)                     # (n_h, m)
    dW1 = dZ1 @ X.T / m                           # (n_h, n_x)
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m  # (n_h, 1)

    return {"W1": dW1, "b1": db1, "W2": dW2, "b2": db2}


@np.errstate(all="ignore")
def predict(params, X):
    W1, b1, W2, b2, X = _checked(params, X=X)
    Z1 = W1 @ X + b1   # (n_h, m)
    A1 = np.tanh(Z1)   # (n_h, m)
    Z2 = W2 @ A1 + b2  # (1, m)
    A2 = sigmoid(Z2)   # (1, m)
    return A2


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


# written by symgrad, digest b6634a4050691813
