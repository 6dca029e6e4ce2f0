"""A Matérn process fitted by its marginal likelihood, beside scikit-learn."""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import symgrad


def main():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (80, 2))
    X[1] = X[0]  # a distance of 0 off the diagonal too
    y = np.sin(2 * X[:, 0]) + np.cos(X[:, 1]) + 0.1 * rng.normal(size=80)

    net = symgrad.load(Path(__file__).with_name("matern.sg")).compile()
    fun, x0 = net.objective(net.init_params(n=2), X, y)
    result = minimize(fun, x0, jac=True, method="L-BFGS-B")

    kernel = ConstantKernel() * Matern([1.0, 1.0], nu=2.5) + WhiteKernel()
    reference = GaussianProcessRegressor(kernel, alpha=0).fit(X, y)
    ours = [*np.exp(result.x), -result.fun]
    theirs = [*np.exp(reference.kernel_.theta), reference.log_marginal_likelihood_value_]
    print(f"{'':16} {'symgrad':>12} {'scikit-learn':>12}")
    names = ["variance", "length_1", "length_2", "noise", "log_likelihood"]
    for name, *row in zip(names, ours, theirs, strict=True):
        print(f"  {name:14}", *(f"{value:12.6f}" for value in row))


if __name__ == "__main__":
    main()
