"""GARCH(1, 1) on twenty years of daily S&P 500 returns, with standard errors, beside arch."""

import numpy as np
from arch import arch_model
from arch.data import sp500
from scipy.optimize import minimize

import symgrad

NAMES = ["mu", "omega", "alpha", "beta"]


def fit(returns):
    """The estimates and their standard errors."""
    net = symgrad.load("garch").compile(extras=["hessian"])
    params = net.init_params()
    fun, x0 = net.objective(params, returns)
    options = {"ftol": 1e-14, "gtol": 1e-6}
    result = minimize(fun, x0, jac=True, bounds=net.bounds(params), options=options)
    covariance = np.linalg.inv(fun.hess(result.x))
    return result.x, np.sqrt(np.diag(covariance))


def fit_by_arch(returns):
    """arch starts from omega + (alpha + beta) * backcast, and the model from the variance."""
    backcast = returns.var()
    for _ in range(3):
        result = arch_model(returns).fit(
            disp="off", cov_type="classic", backcast=backcast, tol=1e-12
        )
        _, omega, alpha, beta = result.params
        backcast = (returns.var() - omega) / (alpha + beta)
    return result.params, result.std_err


def main():
    returns = 100 * sp500.load()["Adj Close"].pct_change().dropna().to_numpy()
    print(f"{len(returns)} days {'estimate':>12} {'error':>12} {'arch':>12} {'error':>12}")
    for name, *numbers in zip(NAMES, *fit(returns), *fit_by_arch(returns), strict=True):
        print(f"  {name:7}", *(f"{number:12.8f}" for number in numbers))


if __name__ == "__main__":
    main()
