"""Loops as users of NumPy type them, and loops at the edges of Python's meaning."""

from loop_forms import BATCH, SERIES, TABLE

APPLIED = {
    "a course's recurrent network": """
x: input[n, B, T]; y: input[p, B, T]; a0: input[k, B]
Wax: param[k, n]; Waa: param[k, k]; Wya: param[p, k]; ba: param[k, 1]; by: param[p, 1]
def cell(xt, a_prev):
    a_next = np.tanh(np.dot(Waa, a_prev) + np.dot(Wax, xt) + ba)
    yt_pred = softmax(np.dot(Wya, a_next) + by, axis=0)
    return a_next, yt_pred, (a_next, a_prev, xt)
caches = []
n_x, m, T_x = x.shape
a = np.zeros((k, m, T_x))
y_pred = np.zeros((p, m, T_x))
a_next = a0
for t in range(T_x):
    a_next, yt_pred, cache = cell(x[:, :, t], a_next)
    a[:, :, t] = a_next
    y_pred[:, :, t] = yt_pred
    caches.append(cache)
J: loss = -np.sum(y * np.log(y_pred)) / m""",
    "an LSTM with one matrix": """
X: input[T, B, n]; W: param[n + k, 4 * k]; b: param[4 * k]
H = np.zeros((T + 1, B, k))
C = np.zeros_like(H)
for t in range(T):
    c = C[t]
    i, f, o, g = np.split(np.hstack([X[t], H[t]]) @ W + b, 4, axis=1)
    f += 1.0
    C[t + 1] = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    H[t + 1] = sigmoid(o) * np.tanh(C[t + 1]) + 0.1 * c
J: loss = np.mean(H[-1] ** 2)""",
    "a bidirectional network": BATCH + """
forward, backward = [], []
h = g = np.zeros((B, k))
for t in range(T):
    h = np.tanh(X[:, t] @ W + h @ U)
    forward.append(h)
for t in reversed(range(T)):
    g = np.tanh(X[:, t] @ W - g @ U)
    backward.append(g)
H = np.stack(forward, axis=1) * np.stack(backward[::-1], axis=1)
J: loss = np.mean((H @ v - Y) ** 2)""",
    "stacked layers": "X: input[B, T, k]; W: param[p, k, k]; U: param[p, k, k]\n" + """
below = X
for l in range(p):
    h, out = np.zeros((B, k)), np.zeros((B, T, k))
    for t in range(T):
        h = np.tanh(below[:, t, :] @ W[l] + h @ U[l])
        out[:, t, :] = h
    below = out
J: loss = np.sum(below[:, -1] ** 2)""",
    "sequences of different lengths": BATCH + "lengths: index[B]\n" + """
h, total = np.zeros((B, k)), 0.0
for t in range(T):
    mask = (t < lengths + 1)[:, None]
    h = mask * np.tanh(X[:, t] @ W + h @ U) + (1 - mask) * h
    total += np.sum(np.where(t <= lengths, (h @ v - Y[:, t]) ** 2, 0))
J: loss = total / np.sum(lengths + 1) + np.sum(h)""",
    "a decoder with attention": "E: input[B, p, k]\n" + BATCH + """
s, outputs = np.mean(E, axis=1), []
for t in range(T):
    weights = softmax(np.einsum("bsk,bk->bs", E, s @ U), axis=1)
    context = np.sum(weights[:, :, None] * E, axis=1)
    s = np.tanh(X[:, t] @ W + context)
    outputs.append(s @ v)
J: loss = np.mean((np.array(outputs).T - Y) ** 2)""",
    "ARMA(1, 1)": SERIES + """
e = np.zeros_like(y)
for t in range(len(y)):
    if t == 0:
        e[0] = y[0] - a
    else:
        e[t] = y[t] - a * y[t - 1] - b * e[t - 1]
J: loss = e @ e""",
    "ARMA(p, k)": "y: input[T]; phi: param[p]; theta: param[k]\n" + """
e = np.zeros(T)
for t in range(T):
    guess = 0.0
    for i in range(min(t, p)):
        guess += phi[i] * y[t - i - 1]
    for j in range(1, k + 1):
        if t - j >= 0:
            guess += theta[j - 1] * e[t - j]
    e[t] = y[t] - guess
J: loss = np.sum(e**2)""",
    "a moving average of the errors": "y: input[T + p]; theta: param[p]\n" + """
e = np.zeros(len(y))
for t in range(p, len(y)):
    e[t] = y[t] - np.dot(theta, e[t - p:t][::-1]) - sum(theta[j] * e[t - 1 - j] for j in range(p))
J: loss = np.mean(e[p:] ** 2)""",
    "an autoregression": SERIES + """
guesses = [a * y[t - 1] + b * y[t - 2] for t in range(2, T)]
J: loss = np.sum((np.array(guesses) - y[2:]) ** 2)""",
    "EGARCH": SERIES + """
log_s2 = np.empty(T)
log_s2[0] = a
for t in np.arange(1, T):
    z = x[t - 1] / np.exp(log_s2[t - 1] / 2)
    log_s2[t] = a + 0.1 * (abs(z) - np.sqrt(2 / np.pi)) + 0.1 * b * z + b * log_s2[t - 1]
J: loss = 0.5 * np.sum(log_s2 + x**2 / np.exp(log_s2))""",
    "threshold GARCH": SERIES + """
s2, nll = np.var(x) + 1, 0
for r in x:
    nll += 0.5 * (np.log(s2) + r**2 / s2)
    s2 = 0.1 + (a**2 + (b**2 if r < 0 else 0)) * r**2 + 0.8 * s2
J: loss = nll""",
    "Holt-Winters": "y: input[T]; s0: param[p]; a: param; b: param; c: param\n" + """
level, trend, season, errors = y[0], 0.0, s0.copy(), []
for t in range(T):
    errors.append(y[t] - (level + trend + season[t % p]))
    last, level = level, a * (y[t] - season[t % p]) + (1 - a) * (level + trend)
    trend = b * (level - last) + (1 - b) * trend
    season[t % p] = c * (y[t] - level) + (1 - c) * season[t % p]
J: loss = sum(e**2 for e in errors)""",
    "Holt-Winters in arrays": "y: input[T]; s0: param[p]; a: param; c: param\n" + """
l, s = np.zeros(T + 1), np.zeros(T + p)
s[:p] = s0
for t in range(T):
    l[t + 1] = a * (y[t] - s[t]) + (1 - a) * l[t]
    s[t + p] = c * (y[t] - l[t]) + (1 - c) * s[t]
J: loss = np.sum((y - l[:-1] - s[:T]) ** 2)""",
    "SIR": SERIES + """
S, I, R = [0.99], [0.01], [0]
for _ in range(T - 1):
    new, gone = a * S[-1] * I[-1], b * I[-1]
    S.append(S[-1] - new)
    I.append(I[-1] + new - gone)
    R.append(R[-1] + gone)
J: loss = np.sum((np.array(I) - y) ** 2) + R[-1] + a""",
    "SIR in rows": SERIES + """
u = np.zeros((T, 3))
u[0] = [0.9, 0.1, 0]
for i in range(T - 1):
    S, I, R = u[i]
    u[i + 1] = u[i] + 0.5 * np.array([-a * S * I, a * S * I - b * I, b * I])
J: loss = np.sum((u[:, 1] - y) ** 2) + a""",
    "leapfrog": "Q: input[T, k]; q0: param[k]; p0: param[k]; K: param[k, k]\n" + """
q, v, path = q0.copy(), p0.copy(), []
for step in range(T):
    v -= 0.05 * K @ np.sin(q)
    q += 0.1 * v
    v -= 0.05 * K @ np.sin(q)
    path.append(q.copy())
J: loss = np.sum((np.array(path) - Q) ** 2) + q0 @ p0""",
    "heat flow": "u0: input[n + 2]; y: input[T]; a: param\n" + """
u, J = u0.copy(), 0
for t in range(T):
    old = u.copy()
    u[1:-1] = old[1:-1] + 0.1 * a * (old[2:] - 2 * old[1:-1] + old[:-2])
    u[0] = u[-1] = 0
    J += (u[1] - y[t]) ** 2
J: loss = J""",
    "a conditional random field": """
X: input[T, n]; tags: index[T]; W: param[n, k]; A: param[k, k]
emit = X @ W
alpha, score = emit[0], emit[0, tags[0]]
for t in range(1, T):
    alpha = logsumexp(alpha[:, None] + A + emit[t][None, :], axis=0)
    score = score + A[tags[t - 1], tags[t]] + emit[t, tags[t]]
J: loss = logsumexp(alpha) - score""",
    "CTC": "X: input[T, n]; labels: index[p + 2]; W: param[n, k]\n" + """
P = softmax(X @ W, axis=1)
S = len(labels)
alpha = np.zeros((T, S))
alpha[0, :2] = P[0, labels[:2]]
for t in range(1, T):
    for s in range(S):
        total = alpha[t - 1, s]
        if s > 0:
            total += alpha[t - 1, s - 1]
        if s > 1 and labels[s] != labels[s - 2]:
            total += alpha[t - 1, s - 2]
        alpha[t, s] = total * P[t, labels[s]]
J: loss = -np.log(np.sum(alpha[-1]))""",
    "Viterbi": TABLE + """
delta = np.zeros((T, k))
delta[0] = c + X[0] @ W
for t in range(1, T):
    delta[t] = np.max(delta[t - 1, :, None] + U, axis=0) + X[t] @ W
J: loss = delta[-1].max()""",
    "scaled forward and backward": "o: index[T]; A0: param[k, k]; E0: param[k, n]\n" + """
A, E = softmax(A0, axis=1), softmax(E0, axis=1)
alpha, beta, scale = np.ones((k, T)), np.ones((k, T)), np.ones(T)
for t in range(1, T):
    alpha[:, t] = (alpha[:, t - 1] @ A) * E[:, o[t]]
    scale[t] = alpha[:, t].sum()
    alpha[:, t] /= scale[t]
for t in range(2, T + 1):
    beta[:, -t] = A @ (E[:, o[-t + 1]] * beta[:, -t + 1])
J: loss = np.sum(np.log(scale)) + np.sum(alpha * beta) + np.sum(A0)""",
    "discounted returns": SERIES + """
R, returns = 0, []
for r in x[::-1]:
    R = r + a * R
    returns.insert(0, R)
J: loss = np.sum(np.array(returns) * y) * b""",
    "advantages": SERIES + """
values, advantage, last = b * y, np.zeros(T), 0
for t in range(T)[::-1]:
    following = 0.0 if t == T - 1 else values[t + 1]
    advantage[t] = last = x[t] + a * following - values[t] + 0.9 * a * last
J: loss = np.mean(advantage**2)""",
    "Sinkhorn": "x: input[T]; C: param[n, k]\n" + """
K, u = np.exp(-C), np.ones(n) / n
for _ in range(T):
    v = 1 / k / (K.T @ u)
    u = 1 / n / (K @ v)
J: loss = np.sum(u[:, None] * K * v[None, :] * C)""",
    "power iteration": "x: input[T]; A: param[n, n]\n" + """
v = np.ones(n)
for _ in range(T):
    v = A @ A.T @ v
    v /= np.linalg.norm(v)
J: loss = v @ A @ v""",
    "gradient descent inside": "x: input[T]; X: input[B, n]; y: input[B]; rate: param\n" + """
w, m = np.zeros(n), 0
for t in range(1, T + 1):
    m = 0.9 * m + 0.1 * X.T @ (X @ w - y)
    w -= 0.1 * rate * m / (1 - 0.9**t)
J: loss = np.sum((X @ w - y) ** 2)""",
    "a Hawkes process": SERIES + """
times, A = np.cumsum(x**2), np.zeros(T)
for i in range(1, T):
    A[i] = np.exp(-b**2 * (times[i] - times[i - 1])) * (1 + A[i - 1])
J: loss = -np.sum(np.log(1 + a**2 * A))""",
    "a tridiagonal solve": SERIES + """
c, d, z = np.zeros(T), x.copy(), np.zeros(T)
for i in range(T):
    pivot = 4 + b - (a * c[i - 1] if i else 0)
    c[i] = a / pivot
    d[i] = (d[i] - (a * d[i - 1] if i > 0 else 0)) / pivot
for j in range(T):
    i = T - 1 - j
    z[i] = d[i]
    if i < T - 1:
        z[i] -= c[i] * z[i + 1]
J: loss = z @ y""",
    "Q-learning": "choice: index[T]; r: input[T]; Q0: param[k]; a: param\n" + """
Q, nll = Q0.copy(), 0
for c, reward in zip(choice, r):
    nll -= Q[c] - logsumexp(Q)
    Q[c] += a * (reward - Q[c])
J: loss = nll""",
    "a filter with missing values": SERIES + """
mu, P, ll = 0.0, 1.0, 0.0
for t, obs in enumerate(y):
    if x[t] > 0:
        F = P + np.exp(a)
        ll += np.log(F) + (obs - mu) ** 2 / F
        mu, P = mu + P / F * (obs - mu), P * (1 - P / F)
    P += np.exp(b)
J: loss = ll + mu + P""",
}  # fmt: skip

EDGES = {
    "the counter after its loop": SERIES + """
t, h = -3, a
for t in range(2, T):
    h = sin(h + x[t])
J: loss = h * t + b""",
    "the counter after a moving range": SERIES + """
j, h = 7, a
for i in range(T):
    for j in range(i):
        h = sin(h + x[j])
    h = h + b * j
J: loss = h""",
    "a moving window": SERIES + "p: size = 3\n" + """
h = a
for t in range(T):
    for j in range(max(0, t - p), t):
        h = sin(h + b * x[j] * j)
    for j in range(min(t + p, T) - 1, t, -1):
        h = cos(h + y[j])
J: loss = h""",
    "a name that only some turns set": SERIES + """
h = a
for t in range(T):
    if t == 0 or x[t] > 0:
        z = b * y[t]
    h = sin(h + z)
J: loss = h""",
    "a guarded division": SERIES + """
h, count = a, 0
for t in range(T):
    if t > 0:
        h = h + b * (1 / t) + t**-2 + h / count
    count += 1
J: loss = h + b""",
    "a large power of the counter": SERIES + """
h = a
for t in range(T):
    h = sin(h) + b * x[t] * 2 ** (20 * t) / 2.0 ** (20 * t) + (-1) ** t
J: loss = h""",
    "a guarded write beyond the end": SERIES + """
s, u = a * y, b * y
for t in range(T):
    if t < T - 1:
        s[t + 1] = sin(s[t]) + x[t]
    if t > 1:
        u[t - 2] = s[t] * x[t] + u[t - 1]
J: loss = s @ x + u @ y""",
    "a lag that wraps to this turn's entry": "x: input[T + 2]; a: param\n" + """
s = a * x
for t in range(T + 2):
    s[t] = s[t] ** 2
    s[t] += s[t - 2]
J: loss = s @ x""",
    "every other entry": SERIES + """
s = a * y
for t in range(2, T, 2):
    s[t] = sin(s[t - 2]) + b * s[t - 1]
J: loss = s @ x + b""",
    "a guarded window": SERIES + """
s = a * y
for t in range(T):
    if t >= 3:
        s[t] += b * sum(s[t - 3:t] * array([1, 2, 3]))
    if t >= 5:
        s[t] += s[t - 5]
J: loss = s @ x + b""",
    "a window ahead of a falling range": "x: input[T + 2]; w: param[2]\n" + """
s = x * w[0]
for t in range(T - 1, -1, -1):
    s[t] = sin(w @ s[t + 1:t + 3])
J: loss = s @ x""",
    "an entry from before the loop": SERIES + """
s = a * y
for t in range(1, T):
    s[t] = sin(s[t - 1]) + b * s[0]
J: loss = s @ x + b""",
    "a sum of vectors without turns": TABLE + """
total = 0
for t in range(1, T):
    total += X[t] @ W
J: loss = np.sum(total**2) + sum((total + c) @ U)""",
    "a branch that stretches": TABLE + """
h = c
for t in range(T):
    before = X[t - 1] @ W if t > 0 else 0
    h = tanh(h @ U + before)
J: loss = sum(h)""",
    "two items a turn": SERIES + """
zs, h = [b], a
for t in range(1, T):
    h = sin(h + x[t])
    zs.append(h)
    zs.append(zs[-1] * y[t] + zs[0])
J: loss = sum(cumsum(array(zs)) ** 2) + a""",
    "lists that grow by a sum": SERIES + """
hs, gs = [a], [b]
for t in range(T):
    hs += [sin(hs[-1] + x[t])]
    gs = gs + [hs[-1] * gs[-1]]
J: loss = array(hs) @ array(gs)""",
    "lists of lists": TABLE + """
rows = []
for t in range(T):
    row = []
    for j in range(k):
        row.append(sin(c[j] + X[t] @ W[:, j]))
    rows.append(row)
J: loss = sum(array(rows) @ U)""",
    "a list of pairs": SERIES + """
states = [(a, b)]
for t in range(T):
    u, v = states[-1]
    states.append((sin(v + x[t]), u * v))
J: loss = sum(u * v for u, v in states)""",
    "items that are lists": SERIES + """
rows = [[a * u, b] for u in x]
J: loss = sum(array(rows[0] + rows[-1]) ** 2) + sum(sum(cumsum(row + [a])) for row in rows)""",
    "sums and extremes of a list": SERIES + """
hs = [a * x[t] + b for t in range(T)]
gs = list(reversed(hs))
J: loss = sum(hs, start=b) + max(hs) + min(h * h for h in hs) + np.mean(hs) + array(gs) @ y""",
    "swapped arrays": TABLE + """
old, new = c.copy(), zeros(k)
for t in range(T):
    new[:] = tanh(old @ U + X[t] @ W)
    old, new = new, old
J: loss = sum(old) + 2 * sum(new)""",
    "a counter that the data advance": SERIES + """
i, h = 0, a
for t in range(T):
    h = sin(h + b * y[i])
    if x[t] > 0:
        i += 1
J: loss = h""",
    "a flag": SERIES + """
seen, h = False, a
for t in range(T):
    if not seen:
        h = sin(h + b * y[t])
    if x[t] > 0.3:
        seen = True
J: loss = h""",
    "one counter's name in two loops": SERIES + """
def smoothed(h):
    for t in range(T):
        h = sin(h + y[t])
    return h
h = a
for t in range(T):
    h = smoothed(b * h + x[t]) + x[t]
J: loss = h""",
    "a counter that the turn changes": SERIES + """
h = a
for t in range(T):
    t = T - 1 - t
    h = sin(h + b * x[t])
J: loss = h""",
    "copies that are accepted": SERIES + """
f = a * y
for t in range(T - 1):
    f = f.copy()
    f[t] += b * x[t]
    f[t + 1] -= f[t]
J: loss = f @ f + b""",
    "forward substitution": "L: param[T, T]; y: input[T]\n" + """
z = zeros(T)
for i in range(T):
    z[i] = y[i] - sum(L[i, j] * z[j] for j in range(i))
J: loss = z @ z + sum(L)""",
    "assignments without a loop": TABLE + """
A, D = zeros((k, k)), ones((k, k))
A[0], D[:, -1] = c, X[0] @ W
A[:, 0] += 2 * c
J: loss = sum(A * U * D)""",
}  # fmt: skip
