"""Models on which a plain finite-difference check raises false alarms or sees nothing."""

from symgrad.language.layered import layered_text

LINEAR = "X: input[m, n]; y: input[m]; w: param[n]; b: param\n"

KINKS = {
    "hinge": LINEAR + "assert (y == 1) | (y == -1)\nJ: loss = mean(relu(1 - y * (X @ w + b)))",
    "lasso": LINEAR + "J: loss = mean(abs(X @ w + b - y)) + sum(abs(w)) + max(X @ w)",
    "huber": LINEAR + "r = X @ w + b - y\nJ: loss = mean(where(abs(r) < 1, r**2 / 2, abs(r) - .5))",
    "scalar branches": "a: param; b: param\nJ: loss = maximum(a, b) + clip(a * b, -0.2, 0.3)",
    "far threshold": "w: param[n]\nJ: loss = sum(relu(w - 100)**2)",
    "dead start": "X: input[m, n]; W: param[n, h] = 0; c: param[h] = -5; v: param[h] = 0\n"
    "J: loss = mean((relu(X @ W + c) @ v - 1)**2)",
    "guarded root": "x: param[n]\nJ: loss = sum(where(x > 0, sqrt(x), 0))",
    "equality of labels": LINEAR
    + "p = sigmoid(X @ w + b)\nJ: loss = -mean(where(y == 1, log(p), log(1 - p)))",
}
DOMAINS = {
    "logarithms": LINEAR + "J: loss = mean(log(X @ w) * sqrt(y) + b**1.5)",
    "opposed domains": "a: param; b: param; c: param[n]\n"
    "J: loss = log(a - b) + sqrt(b - 2) + sum(log(-c) + arcsin(c))",
    "probabilities": "p: param[n]; k: input[n]\nJ: loss = -sum(k * log(p) + (1 - k) * log(1 - p))",
    "gamma": "x: input[m]; a: param; r: param\n"
    "J: loss = -mean(a * log(r) - gammaln(a) + (a - 1) * log(x) - r * x)",
    "covariance": "X: input[m, n]; S: param[n, n]\n"
    "L = cholesky(S)\nJ: loss = sum(solve(L, X.T)**2) / m + 2 * sum(log(diag(L)))",
    "given kernel": "K: input[m, m]; y: input[m]; s: param\nL = cholesky(K + exp(s) * eye(m))\n"
    "J: loss = sum(solve(L, y)**2) + logdet(L) + trace(inv(L))",
    "few examples": "X: input[m, n]; s: param[n]\nJ: loss = logdet((X * exp(s)) @ X.T)",
    "masked rows": "X: input[m, t, t]; M: input[m, t, t]; W: param[t, t]\n"
    "assert (M == 0) | (M == 1)\nS: output = where(M == 1, X @ W, -inf)\n"
    "J: loss = sum(softmax(S, axis=-1) * X)",
    "masked layer": "x: input[t, t]; g: param[t]\n"
    "out: output = log_softmax(where(tril(ones((t, t))), g * x, -inf), axis=1)",
    "const exponent": "x: param[n]; p: const = 2\nJ: loss = sum(x**p)",
}
ASSERTS = {
    "simplex": "X: input[n, m]; Y: input[k, m]; W: param[k, n]\n"
    "assert Y >= 0\nassert sum(Y, axis=0) == 1\n"
    "J: loss = -sum(Y * log_softmax(W @ X, axis=0)) / m",
    "one-hot": "Y: input[m, k]; Z: param[m, k]\nassert Y * (1 - Y) == 0\n"
    "assert sum(Y, axis=1) == 1\nJ: loss = -mean(Y * log_softmax(Z, axis=1))",
    "symmetric": "A: input[n, n]; x: param[n]\nassert A == A.T\nassert A >= 0\nJ: loss = x @ A @ x",
    "ordered": "t: param[n]; lo: input; hi: input\nassert t[1:] > t[:-1]\nassert lo < hi\n"
    "assert lo < t\nassert t < hi\nJ: loss = sum(log(diff(t))) + sum(log((t - lo) * (hi - t)))",
    "orthogonal": "Q: input[n, n]; x: param[n]\nassert Q.T @ Q == eye(n)\n"
    "J: loss = sum((Q @ x)**4)",
    "equal arrays": "A: input[n]; B: input[n]; w: param[n]\nassert A == 2 * B + 1\n"
    "J: loss = sum(tanh(w * A) * B)",
    "centred": LINEAR + "assert mean(X, axis=0) == 0\nassert sum(y) == 3\n"
    "J: loss = mean((X @ w + b - y)**2)",
    "narrow": "r: param[n]\nassert 1000 < r < 1000.001\nJ: loss = sum(log(r - 1000))",
    "shifted index": "E: param[k, d]; t: index[m]\nJ: loss = sum(E[t - 1]**2)",
    "distinct items": "E: param[k]; i: index[m]; j: index[m]\nassert i != j\n"
    "J: loss = sum(softplus(E[j] - E[i]))",
    "tied sizes": "X: input[m, d]; w: param[d]; heads: size = 4\nassert m >= 8\n"
    "J: loss = sum(softmax((X * w).reshape(m, heads, d // heads), axis=-1)**2) + w[14]",
}
SCALES = {
    "exponential rise": "x: input[m]; y: input[m]; b1: param = 500; b2: param = 1e-4\n"
    "J: loss = sum((y - b1 * (1 - exp(-b2 * x)))**2)",
    "distant peak": "x: input[m]; y: input[m]; b: param[3] = [1.5, 5, 450]\n"
    "J: loss = sum((y - b[0] / b[1] * exp(-((x - b[2]) / b[1])**2 / 2))**2)",
    "huge exponent": "x: input[m]; y: input[m]; a: param = 2; b: param = 400000; c: param = 25000\n"
    "J: loss = sum((y - a * exp(b / (x + c)))**2)",
    "offset": "a: param = 1e-9; b: param = 1e9\nJ: loss = 1e15 + sin(a * b) + 1e-12 * a",
    "tiny loss": LINEAR + "J: loss = 1e-30 * mean((X @ w + b - y)**2)",
    "saturated": "x: input[m]; w: param = 40; b: param = 30\nJ: loss = mean(tanh(w * x**2 + b))",
    "cancelling": "x: param[n]\nJ: loss = sum(sqrt(x**2 + 1e8) - 1e4) + sum(1 - cos(x / 1e3))",
}
ZEROS = {
    "unused": "w: param[n]; idle: param[n]\nJ: loss = sum(w**3)",
    "unused beside a root": "w: param[n]; idle: param\nJ: loss = sum(sqrt(relu(w)) + relu(w)**1.5)",
    "bias before batch norm": "X: input[m, n]; W: param[n, h]; idle: param[h]; v: param[h]\n"
    "Z = X @ W + idle\nH = relu((Z - mean(Z, axis=0)) / sqrt(var(Z, axis=0) + 1e-5))\n"
    "J: loss = mean((H @ v)**2)",
    "shift before softmax": "X: input[m, n]; y: index[m]; W: param[n, k]; idle: param\n"
    "Z = X @ W + idle\nZ = Z - max(Z, axis=1, keepdims=True)\n"
    "J: loss = -mean(log_softmax(Z, axis=1)[arange(m), y])",
}
DEEP = {
    "50 sigmoid layers": layered_text([4] * 50 + [1], "sigmoid"),
    "30 relu layers": layered_text([4] * 30 + [1], "relu"),
}
LARGE = {
    "784 by 256": "X: input[m, 784]; Y: input[m, 10]; W: param[784, 256]; b: param[256]\n"
    "V: param[256, 10]; c: param[10]\nassert sum(Y, axis=1) == 1\n"
    "J: loss = -sum(Y * log(softmax(relu(X @ W + b) @ V + c, axis=1))) / m",
    "12288 pixels": "X: input[12288, m]; Y: input[1, m]; w: param[12288, 1] = 0; b: param = 0\n"
    "assert 0 <= Y <= 1\nA = sigmoid(w.T @ X + b)\n"
    "J: loss = -mean(Y * log(A) + (1 - Y) * log(1 - A))",
}
KINDS = {
    "kinks": KINKS,
    "domains": DOMAINS,
    "asserts": ASSERTS,
    "scales": SCALES,
    "zeros": ZEROS,
    "deep": DEEP,
    "large": LARGE,
}
MODELS = {name: text for kind in KINDS.values() for name, text in kind.items()}
