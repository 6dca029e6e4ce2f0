"""An assert as an optimizer's bounds: non-negative least squares, beside scikit-learn's."""

from pathlib import Path

from scipy.optimize import minimize
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

import symgrad


def main():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    net = symgrad.load(Path(__file__).with_name("nonnegative.sg")).compile()
    params = net.init_params(n=X.shape[1])
    fun, x0 = net.objective(params, X, y)
    result = minimize(fun, x0, jac=True, bounds=net.bounds(params), method="L-BFGS-B", tol=1e-14)
    params = net.unflatten(result.x, like=params)

    reference = LinearRegression(positive=True).fit(X, y)
    print(f"{'':6} {'symgrad':>12} {'scikit-learn':>12}")
    for name, ours, theirs in zip(X.columns, params["w"], reference.coef_, strict=True):
        print(f"  {name:4} {ours:12.4f} {theirs:12.4f}")


if __name__ == "__main__":
    main()
