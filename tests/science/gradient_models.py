"""Models with `grad` inside."""

MODELS = {
    "beam": """
x: input[m]
q: input[m]
w1: param[h]
b1: param[h]
w2: param[h]
H = tanh(outer(x, w1) + b1)
u: output = H @ w2
u_x = grad(u, x)
u_xx = grad(u_x, x)
u_xxx = grad(u_xx, x)
u_xxxx = grad(u_xxx, x)
J: loss = mean((u_xxxx - q) ** 2)""",
    "laplacian": """
X: input[m, 2]
W: param[2, h]
v: param[h]
def net(X):
    return softplus(X @ W) @ v
def laplacian(u, X):
    return sum(grad(grad(u, X)[:, i], X)[:, i] for i in range(2))
u: output = net(X) * X[:, 0]
J: loss = mean((laplacian(u, X) - sin(X[:, 1])) ** 2)""",
    "forces": """
R: input[m, n, 3]
F: input[m, n, 3]
a: param[k]
c: param[k]
D = R[:, :, None] - R[:, None]
r = sqrt(sum(D**2, axis=-1))
E = sum((1 - eye(n)) * (exp(-((r[..., None] - c) ** 2)) @ a), axis=(1, 2))
forces: output = -grad(E, R)
J: loss = mean((forces - F) ** 2)""",
    "penalty": """
real: input[m, n]
fake: input[m, n]
mix: input[m, 1]
W: param[n, h]
v: param[h]
def critic(X):
    return leaky_relu(X @ W, 0.2) @ v
between = mix * real + (1 - mix) * fake
slopes = grad(critic(between), between)
J: loss = mean(critic(fake) - critic(real)) + 10 * mean((norm(slopes, axis=1) - 1) ** 2)""",
    "leapfrog": """
T: size = 20
q0: input[m, n]
p0: input[m, n]
W: param[n, h]
v: param[h]
def force(q):
    return -grad(tanh(q @ W) @ v, q)
q, p = q0, p0
for t in range(T):
    p = p + 0.05 * force(q)
    q = q + 0.1 * p
    p = p + 0.05 * force(q + 0.01 * p)
end: output = q
J: loss = mean(q**2 + p**2)""",
    "through a loop": """
X: input[m, T]
x0: input[m, k]
U: param[k, k]
w: param[k]
h = x0
for t in range(T):
    h = tanh(h @ U + outer(X[:, t], w))
y: output = h @ w
J: loss = mean(y**2) + mean(grad(y, x0) ** 2) + mean(grad(y, X) ** 2)""",
    "maml": """
X: input[m, n]
y: index[m]
X2: input[m, n]
W: param[n, k]
b: param[k]
def cost(X, W, b):
    return -mean(log(softmax(X @ W + b, axis=1))[arange(m), y])
gW, gb = grad(cost(X, W, b), [W, b])
J: loss = cost(X2, W - 0.1 * gW, b - 0.1 * gb)""",
    "inner descent": """
K: size = 3
X: input[m, n]
y: input[m]
w0: param[n]
rate: param = 0.05
w = w0
for k in range(K):
    w = w - rate * grad(mean((tanh(X @ w) - y) ** 2) + sum((w - w0) ** 2), w)
J: loss = mean((X @ w - y) ** 2)""",
    "by a step that a rewrite would skip": """
X: input[m, n]
w: param[n]
Z = X @ w
A = sigmoid(Z)
L = log(A) + log(1 - A) * 2
L_Z = grad(L, Z)
L_A = grad(L, A)
J: loss = mean(L_Z**2) + mean(tanh(L_A)) + mean(grad(L_Z, X) ** 2)""",
    "divergence": """
X: input[m, n]
W: param[n, n]
V = sin(X @ W)
div = 0
for i in range(n):
    div += grad(V[:, i], X)[:, i]
J: loss = mean(div**2)""",
    "equal arrays": """
x: input[m]
w: param
def partial(a, b):
    return grad(sin(a * w) * b, a)
def twice(x):
    a = 2 * x
    return grad(a * cos(2 * x * w), a)
J: loss = mean(partial(x + 1, x + 1) * partial(x.copy(), x) + twice(x))""",
    "a grid": """
w: param
x = linspace(0, 1, 3)
u = gammaln(1 + x * w**2)
J: loss = mean((grad(u, x) - u) ** 2)""",
    "many operations": """
X: input[m, n]
y: index[m]
W: param[n, n]
Z = X @ W
parts = [
    logsumexp(Z, axis=1) * max(Z, axis=1),
    sum(cumsum(Z, axis=1) * roll(Z, 1, axis=1) * W[y], axis=1),
    einsum("ij,jk,ik->i", Z, W, X) + gelu(Z[:, 1]) * stop_gradient(Z[:, 0]),
    sum(sort(Z, axis=1) * X, axis=1) + (1 + X[:, 0] ** 2) ** Z[:, 1],
]
J: loss = mean(grad(sum(parts, axis=0), X) ** 2)""",
}
