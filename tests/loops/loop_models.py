"""Loops that put a kernel's own cases to the test, beyond the forms of the language."""

BATCH = "B: examples\nX: input[B, T, n]; W: param[n, k]; U: param[k, k]; v: param[k]\n"
SERIES = "x: input[T]; a: param; b: param\n"

MODELS = {
    "carries that change places": BATCH + """
h, g, f = zeros((B, k)), ones((B, k)), zeros((B, k))
for t in range(T):
    h, g, f = g, tanh(X[:, t] @ W + h @ U + f), h[:, ::-1]
J: loss = sum((h * g + f) @ v)""",
    "numbers that change places": SERIES + """
h, g, f = a, b, 0
for t in range(T):
    h, g, f = g, h, sin(f + h * x[t])
J: loss = h + 2 * g + f""",
    "a root of each turn's sum": BATCH + """
h, J = zeros((B, k)), 0
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    J += sqrt(mean((h @ v)**2) + 1) * 0.9**t
J: loss = J""",
    "a choice by each turn's sum": BATCH + """
h, J = zeros((B, k)), 0
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    J += where(sum(h @ v) > 0, sum(h @ v), 0)
J: loss = J""",
    "a discounted sum from the second turn": BATCH + """
h, J = zeros((B, k)), 0
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    if t > 0:
        J += sum((h @ v)**2) / t + sum(v**2)
J: loss = J""",
    "the root of the whole sum": BATCH + """
h, J = zeros((B, k)), 0
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    J += sum((h @ v)**2)
J: loss = sqrt(J + 1) + sum(h) * log(J + 2)""",
    "a norm over the batch": BATCH + """
h = zeros((B, k))
for t in range(T):
    Z = X[:, t] @ W + h @ U
    h = tanh(Z - mean(Z, axis=0) + v)
J: loss = mean(h**2)""",
    "weights for each turn": """
B: examples
X: input[B, k]; W: param[T, k, k]; c: param[T, k]
h = X
for t in range(T):
    h = tanh(h @ (W[t] * cos(t)) + c[t])
J: loss = mean(h**2)""",
    "inner turns for each sequence": BATCH + """
p: size = 3
h = zeros((B, k))
for t in range(T):
    for _ in range(p):
        h = h + 0.1 * tanh(X[:, t] @ W + h @ U)
J: loss = sum(h @ v)""",
    "both directions": BATCH + """
h, g, hs, J = zeros((B, k)), zeros((B, k)), zeros((T, B, k)), 0
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    hs[t] = h
for t in reversed(range(T)):
    g = tanh(hs[t] + g @ U.T)
    J += sum(g @ v)
J: loss = J""",
    "lengths that differ": BATCH + """
last: index[B]
h, total = zeros((B, k)), zeros((B, k))
for t in range(T):
    h = where((t <= last)[:, None], tanh(X[:, t] @ W + h @ U), h)
    total += h
J: loss = mean((total @ v)**2)""",
    "time first": "X: input[T, n, B]; W: param[k, n]; U: param[k, k]\n" + """
h = zeros((k, B))
for t in range(T):
    h = tanh(W @ X[t] + U @ h)
J: loss = mean(h**2)""",
    "filters that share a covariance": """
B: examples
Y: input[B, T, k]; F: param[k, k]; q: param
mu, P, J = zeros((B, k)), eye(k), 0
for t in range(T):
    S = P + eye(k)
    gaps = solve(S, (Y[:, t] - mu).T).T
    J += sum((Y[:, t] - mu) * gaps) + B * logdet(S)
    mu = (mu + gaps @ P) @ F.T
    P = F @ (P - P @ solve(S, P)) @ F.T + exp(q) * eye(k)
J: loss = J""",
    "a matrix for each sequence": "B: examples\nY: input[B, T, k]; F: param[k, k]\n" + """
P, J = zeros((B, k, k)), 0
for t in range(T):
    S = eye(k) + 0.1 * tanh(P) + Y[:, t, :, None] * Y[:, t, None, :]
    P = F @ inv(S) + solve(S[:, ::-1], P) / 2
    J += sum(logdet(S)) + sum(cholesky(S @ S.mT + eye(k)))
J: loss = J + sum(P)""",
    "rows to swap": "Y: input[T, n]; A: param[n, n]\n" + """
h, J = ones(n), 0
for t in range(T):
    S = (A + 3 * eye(n) + outer(tanh(h), Y[t]) / 4)[::-1]
    h = solve(S, h + Y[t]) + inv(S)[0]
    J += logdet(S) + sum(cholesky(S @ S.T))
J: loss = J + h @ h""",
    "a matrix of one entry": "Y: input[T, 1]; H: param[1, n]; F: param[n, n]\n" + """
h, J = ones(n), 0
for t in range(T):
    S = 1 + H @ outer(h, h) @ H.T
    h = tanh(F @ h + H.T @ solve(S, Y[t]))
    J += logdet(S) + sum(inv(S) + cholesky(S))
J: loss = J""",
    "a flag": SERIES + """
h, has_crossed = a, a > 5
for t in range(T):
    has_crossed = has_crossed | (h > 0.7)
    h = where(has_crossed, b * h, h + a * x[t])
J: loss = h""",
    "a count": SERIES + """
h, count = a, 0
for t in range(T):
    if x[t] > 0.5:
        count += 1
    h = sin(h * b) + x[t] / (1 + count)
J: loss = h + count""",
    "a count for each sequence that picks an entry": """
B: examples
X: input[B, T]; w: param[k]
h, seen = zeros(B), zeros(B)
place = 0
for t in range(T):
    h = tanh(h + w[place % k] * X[:, t])
    seen = seen + (h > 0)
    place += 2
J: loss = sum(h * seen)""",
    "a curve for many observations": "y: input[m]; when: index[m]; T: size = 9; a: param\n" + """
u, us = a, []
for t in range(T + 1):
    u = u + 0.1 * sin(a * u)
    us.append(u)
J: loss = sum((array(us)[when] - y)**2)""",
    "heat": "Y: input[T, n]; u0: param[n]; a: param\n" + """
u, J = u0, 0
for t in range(T):
    u = u + 0.1 * tanh(a) * (roll(u, 1) - 2 * u + roll(u, -1)) + 0.01 * cumsum(u) / n
    J += sum((u - Y[t])**2) + max(u)
J: loss = J""",
}  # fmt: skip
