"""Maximum likelihood by Newton methods, with standard errors, beside statsmodels."""

from pathlib import Path

import numpy as np
import statsmodels.api as sm
from scipy.optimize import minimize

import symgrad


def fit(model_file, X, y, method):
    """The estimates and their standard errors."""
    net = symgrad.load(Path(__file__).with_name(model_file)).compile(extras=["hvp", "hessian"])
    params = net.init_params(n=X.shape[1])
    fun, x0 = net.objective(params, X, y)
    if method == "trust-exact":
        result = minimize(fun, x0, jac=True, hess=fun.hess, method=method, tol=1e-6)
    else:
        result = minimize(fun, x0, jac=True, hessp=fun.hessp, method=method, tol=1e-8)
    params = net.unflatten(result.x, like=params)
    covariance = np.linalg.inv(net.hessian(params, X, y))
    return params["beta"], np.sqrt(np.diag(covariance))


def main():
    for model_file, method, dataset, family in (
        ("logit.sg", "trust-exact", sm.datasets.spector, sm.Logit),
        ("poisson.sg", "Newton-CG", sm.datasets.randhie, sm.Poisson),
    ):
        data = dataset.load_pandas()
        X, y = sm.add_constant(data.exog), data.endog
        reference = family(y, X).fit(disp=False)
        print(f"{model_file:10} {'estimate':>12} {'error':>12} {'statsmodels':>12} {'error':>12}")
        columns = (*fit(model_file, X, y, method), reference.params, reference.bse)
        for name, *numbers in zip(X.columns, *columns, strict=True):
            print(f"  {name:8}", *(f"{number:12.8f}" for number in numbers))


if __name__ == "__main__":
    main()
