"""A physics-informed network finds a travelling front from its start and its two ends."""

import numpy as np
from scipy.optimize import minimize

import symgrad

NU = 0.1


def front(x, t):
    """An exact solution of Burgers' equation."""
    return 0.5 - 0.5 * np.tanh((x - 0.5 * t) / (4 * NU))


rng = np.random.default_rng(0)
x, t = rng.uniform(-1, 1, 400), rng.uniform(0, 1, 400)
t[:50], x[50:75], x[75:100] = 0, -1, 1
known = np.arange(400) < 100

net = symgrad.load("burgers").compile()
params = net.init_params(h=10)
fun, x0 = net.objective(params, x, t, known, known * front(x, t), nu=NU)
result = minimize(fun, x0, jac=True, method="L-BFGS-B", tol=1e-12, options={"maxiter": 500})
params = net.unflatten(result.x, like=params)

x, t = (grid.ravel() for grid in np.meshgrid(np.linspace(-1, 1, 101), np.linspace(0, 1, 51)))
print(f"largest error on a grid: {np.abs(net.predict(params, x, t) - front(x, t)).max():.4f}")
