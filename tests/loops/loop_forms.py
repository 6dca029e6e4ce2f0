"""Ways to write a loop, and their meaning: the same text, run as Python."""

import ast
import copy

import numpy as np
from scipy import special

SERIES = "x: input[T]; y: input[T]; a: param; b: param\n"
BATCH = "X: input[B, T, n]; Y: input[B, T]; W: param[n, k]; U: param[k, k]; v: param[k]\n"
TABLE = "X: input[T, n]; W: param[n, k]; U: param[k, k]; c: param[k]\n"

FORMS = {
    "filled": SERIES + """
s = zeros(T)
s[0] = var(x) + a
for t in range(1, T):
    s[t] = a**2 + b * x[t - 1]**2 + tanh(s[t - 1])
J: loss = mean(s * y)""",
    "filled ahead": SERIES + """
s = zeros(T + 1)
for t in range(len(s) - 1):
    s[t + 1] = a * s[t] + x[t]
J: loss = sum((s[1:] - y)**2) + b""",
    "two lags": SERIES + """
s = b * y
for t in range(2, T):
    s[t] = a * s[t - 1] + b * s[t - 2] + s[t]
J: loss = sum(s**2)""",
    "a lag that wraps": SERIES + """
s = a * y
for t in range(T):
    s[t] = b * s[t - 1] + x[t - 1]
J: loss = sum(s**2)""",
    "filled backwards": SERIES + """
g = zeros(T)
for t in reversed(range(T)):
    g[t] = x[t] + (a * g[t + 1] if t < T - 1 else b)
J: loss = sum(g * y)""",
    "filled by a falling range": SERIES + """
g = ones(T)
for t in range(T - 2, -1, -1):
    g[t] = sin(a * g[t + 1]) + b * x[t]
J: loss = sum(g * y)""",
    "a window of the filled array": "x: input[T + p]; w: param[p]\n" + """
e = zeros(T + p)
for t in range(p, T + p):
    e[t] = x[t] - w @ tanh(e[t - p:t])
J: loss = sum(e**2)""",
    "a seasonal lag": "x: input[T + p]; w: param[p]; a: param\n" + """
e = zeros(T + p)
e[:p] = w
for t in range(p, T + p):
    e[t] = x[t] + a * e[t - p] + w[t % p]
J: loss = sum(e**2)""",
    "a window of an input": "x: input[T]; w: param[2]\n" + """
h = 0
for t in range(2, T):
    h = tanh(h + x[t - 2:t] @ w) + x[t]
J: loss = h + sum(w)""",
    "the whole array is read": SERIES + """
s = zeros(T)
for t in range(T):
    s[t] = a * x[t] + b * tanh(sum(s))
J: loss = s @ y""",
    "entries chosen by the data": "i: index[T]; x: input[T]; r0: param[k]; a: param\n" + """
r = r0.copy()
J = 0
for t in range(T):
    J += (r[i[t]] - x[t])**2
    r[i[t]] += a * (x[t] - r[i[t]])
J: loss = J""",
    "carry, sum and list": BATCH + """
h = zeros((B, k))
J = 0
hs = []
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    J += sum((h @ v - Y[:, t])**2)
    hs.append(h)
H: output = stack(hs, axis=1)
J: loss = J / B + mean(H**2)""",
    "a start that stretches": BATCH + """
h = 0
for t in range(T):
    h = 0.5 * h + tanh(X[:, t] @ W)
J: loss = sum(h @ U @ v)""",
    "a mask": "X: input[B, T]; M: input[B, T]; a: param; b: param\n" + """
h = zeros(B)
for t in range(T):
    h = where(M[:, t] > 0, tanh(a * h + b * X[:, t]), h)
J: loss = mean(h**2)""",
    "rows": TABLE + """
Z = X @ W
h = c + Z[0]
for z in Z[1:]:
    h = logsumexp(h[:, None] + U, axis=0) + z
J: loss = -logsumexp(h)""",
    "zip and enumerate": SERIES + """
h, J = b, 0.0
for t, (u, w) in enumerate(zip(x[1:], y), 1):
    h = tanh(a * h + u)
    J -= (h - w)**2 / t
J: loss = J + h""",
    "reversed rows": TABLE + """
h = c
hs = []
for t, row in enumerate(reversed(X)):
    h = tanh(row @ W + h @ U + t)
    hs.append(h)
J: loss = sum(array(hs) * (X @ W))""",
    "the first turn apart": TABLE + """
for t in range(T):
    if t == 0:
        h = tanh(X[t] @ W + c)
    else:
        h = tanh(X[t] @ W + h @ U) + X[t - 1] @ W
J: loss = sum(h**2)""",
    "a sum from the second turn": SERIES + """
h, J = 0, 0
for t in range(T):
    if t > 0 and t + 1 < T:
        J += (h - x[t + 1])**2 + y[t - 1]
    h = a * h + b * x[t]
J: loss = J + h""",
    "a condition on the data": SERIES + """
h = a
for t in range(T):
    if x[t] > 0:
        h = h + b * sqrt(x[t])
    elif y[t] > 0 or t % 2 == 0:
        h = sin(h)
J: loss = h""",
    "a list that reads itself": SERIES + """
hs = [a]
for t in range(T):
    hs.append(sin(hs[-1]) + b * hs[t] + x[t])
J: loss = sum(array(hs[1:]) * y) + hs[-1] / len(hs)""",
    "a tuple of states": TABLE + """
def cell(state, row):
    h, m = state
    m = 0.5 * m + tanh(row @ W + h @ U)
    return tanh(m), m
state = (c, zeros(k))
for row in X:
    state = cell(state, row)
J: loss = state[0] @ state[1]""",
    "layers inside": TABLE + """
hs = [c, 2 * c]
for t in range(T):
    below = X[t] @ W
    for l in range(2):
        hs[l] = tanh(below + hs[l] @ U)
        below = hs[l]
J: loss = sum(hs[1])""",
    "inside a def": TABLE + """
def run(Z, h):
    out = zeros((T, k))
    for t in range(len(Z)):
        h = tanh(Z[t] + h @ U)
        out[t] = h
    return out
J: loss = sum(run(run(X @ W, c), -c)**2)""",
    "nested carries": "x: input[T]; p: size = 3; a: param; b: param\n" + """
h = b
out = []
for t in range(T):
    for _ in range(p):
        h = h + 0.1 * sin(a * h + x[t])
    out.append(h)
J: loss = sum(stack(out)**2)""",
    "nested fills": "D: input[T, n]; a: param; b: param\n" + """
R = zeros((T + 1, n + 1))
for i in range(1, T + 1):
    for j in range(1, n + 1):
        R[i, j] = a * D[i - 1, j - 1] + b * logaddexp(R[i - 1, j], R[i, j - 1]) + R[i - 1][j - 1]
J: loss = R[T, n]""",
    "a loop over the examples around one over time": BATCH + """
J = 0
for i in range(B):
    h = v
    for t in range(T):
        h = tanh(X[i, t] @ W + h @ U)
        J += (h @ v - Y[i, t])**2
J: loss = J""",
    "only sums": SERIES + """
J = 0
for t in range(1, T):
    e = x[t] - a * x[t - 1] - b * t
    J += e**2
J: loss = J + a""",
    "pairs": SERIES + """
J: loss = a + sum(exp(-a * (x[i] - x[j])**2) * b for i in range(T) for j in range(i))""",
    "a comprehension": TABLE + """
H = concatenate([tanh(X[t] @ W) @ U for t in range(T)])
J: loss = sum(H**2) + sum(c)""",
    "steps of two": SERIES + """
h = b
for t in range(1, T, 2):
    h = sin(a * h) + x[t] * y[t - 1]
J: loss = h""",
    "the counter as a number": SERIES + """
h = b
for t in range(T):
    h = h + cos(a * t) / (t + 1) * x[T - 1 - t] + y[-t - 1] * sin(h)
J: loss = h""",
    "a table": "i: index[B, T]; E: param[n, k]; U: param[k, k]\n" + """
h = zeros((B, k))
for t in range(T):
    h = tanh(E[i[:, t]] + h @ U)
J: loss = mean(h**2)""",
    "a parameter for each turn": "x: input[k]; W: param[T, k, k]\n" + """
h = x
for t in range(T):
    h = h + tanh(W[t] @ h)
J: loss = h @ h""",
    "entries of a state": SERIES + """
u = zeros((T + 1, 2))
u[0, 0] = a
for t in range(T):
    u[t + 1, 0] = u[t, 0] + 0.1 * u[t, 1]
    u[t + 1, 1] = u[t, 1] - 0.1 * b * sin(u[t + 1, 0]) + x[t]
J: loss = sum((u[1:, 0] - y)**2)""",
    "small matrices": "Y: input[T, k]; F: param[k, k]; q: param\n" + """
mu, P, J = zeros(k), eye(k), 0
for y in Y:
    S = P + eye(k)
    J += (y - mu) @ solve(S, y - mu) + logdet(S)
    mu = F @ (mu + P @ solve(S, y - mu))
    P = F @ (P - P @ solve(S, P)) @ F.T + exp(q) * eye(k)
J: loss = J""",
    "a long literal loop": "x: input[20]; a: param\n" + """
hs = [a]
for t in range(20):
    hs.append(sin(hs[-1] + x[t]))
J: loss = sum(hs[1:]) + hs[3]""",
    "a long literal loop that cannot stay one": "x: input[20]; a: param\n" + """
h = a
for t in range(20):
    h = sin(h + sum(x[:t + 1]))
J: loss = h""",
}  # fmt: skip


def as_python(text, values):
    """Every name after the text has run as real NumPy."""
    tree = ast.parse(text)
    tree.body = [
        x for x in tree.body if not (isinstance(x, ast.AnnAssign) and x.target.id in values)
    ]
    for part in tree.body:
        if isinstance(part, ast.AnnAssign):
            part.annotation = ast.Constant(None)
    names = {name: getattr(np, name) for name in np.__all__ if name not in ("sum", "min", "max")}
    names |= {"np": np, "solve": np.linalg.solve, "sigmoid": special.expit}
    names |= {"logsumexp": special.logsumexp, "softmax": special.softmax}
    names["logdet"] = lambda matrix: np.linalg.slogdet(matrix).logabsdet
    names["sum"] = lambda x, **options: (np.sum if hasattr(x, "shape") else sum)(x, **options)
    names |= copy.deepcopy(values)
    exec(compile(ast.fix_missing_locations(tree), "<model>", "exec"), names)
    return names


def assert_as_python(text, network, module, values):
    """The loss and its slope along a random direction, by both routes."""
    params = {item.name: values[item.name] for item in network.declared("param")}
    inputs = [values[item.name] for item in network.declared("input", "index")]
    rng = np.random.default_rng(0)
    direction = {name: rng.normal(size=np.shape(value)) for name, value in params.items()}
    ahead, here, behind = (
        as_python(text, values | {x: params[x] + step * direction[x] for x in params})["J"]
        for step in (1e-6, 0, -1e-6)
    )
    loss, saved = module.forward(params, *inputs)
    routes = [(loss, module.backward(params, saved)), module.value_and_grad(params, *inputs)]
    for loss, grads in routes:
        np.testing.assert_allclose(loss, here, rtol=1e-9, atol=1e-12)
        slope = sum(np.sum(grads[name] * direction[name]) for name in params)
        np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, 1e-5, 1e-7 * (1 + abs(here)))


def drawn(network, length, seed=0):
    """Sizes and arrays by name."""
    rng = np.random.default_rng(seed)
    sizes = {"T": length, "B": 4, "n": 3, "k": 2, "p": 3}
    values = {name: sizes[name] for name in network.sizes}
    for item in network.declarations:
        shape = [
            int(size.subs({x: sizes[x.name] for x in size.free_symbols})) for size in item.shape
        ]
        is_index = item.role == "index"
        values[item.name] = (rng.integers(0, 2, shape) if is_index else rng.normal(0, 0.6, shape))[
            ()
        ]
    return values
