"""Cox regression with many tied times, beside statsmodels."""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from statsmodels.duration.hazard_regression import PHReg

import symgrad


def main():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    death, dropout = rng.exponential(10 * np.exp(-X @ [0.8, -0.5, 0])), rng.uniform(0, 30, 300)
    time, event = np.ceil(np.minimum(death, dropout)), death <= dropout

    net = symgrad.load(Path(__file__).with_name("cox.sg")).compile(extras=["hessian"])
    for ties, efron in (("breslow", 0), ("efron", 1)):
        fun, x0 = net.objective(net.init_params(n=3), X, time, event, efron=efron)
        beta = minimize(fun, x0, jac=True, hess=fun.hess, method="trust-exact", tol=1e-7).x
        errors = np.sqrt(np.diag(np.linalg.inv(fun.hess(beta))))
        reference = PHReg(time, X, event, ties=ties).fit()
        print(f"{ties:10} {'estimate':>12} {'error':>12} {'statsmodels':>12} {'error':>12}")
        for number, row in enumerate(np.c_[beta, errors, reference.params, reference.bse], 1):
            print(f"  x{number:<7}", *(f"{value:12.8f}" for value in row))


if __name__ == "__main__":
    main()
