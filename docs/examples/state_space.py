"""A state-space model of American growth and inflation, beside statsmodels."""

import numpy as np
import statsmodels.api as sm
from scipy.optimize import minimize
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import symgrad


def by_statsmodels(params, Y):
    """The negative log-likelihood and the filtered states."""
    n = len(params["F"])
    model = KalmanFilter(Y.shape[1], n, tolerance=0)
    model.bind(Y)
    model["transition"], model["design"], model["selection"] = params["F"], params["H"], np.eye(n)
    model["state_cov"] = np.diag(np.exp(params["log_q"]))
    model["obs_cov"] = np.diag(np.exp(params["log_r"]))
    model.initialize_known(np.zeros(n), np.eye(n))
    result = model.filter()
    return -result.llf, result.filtered_state.T


def main():
    levels = sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv", "cpi"]]
    growth = np.diff(np.log(levels.to_numpy()), axis=0)
    Y = np.ascontiguousarray((growth - growth.mean(axis=0)) / growth.std(axis=0))

    net = symgrad.load("kalman_filter").compile()
    start = net.init_params(n=2, p=4, seed=0)
    fun, x0 = net.objective(start, Y)
    fitted = net.unflatten(minimize(fun, x0, jac=True, options={"maxiter": 30}).x, like=start)

    print(f"{len(Y)} quarters {'loss':>11} {'statsmodels':>14} {'states differ':>14}")
    for name, params in [("start", start), ("fitted", fitted)]:
        loss, states = by_statsmodels(params, Y)
        gap = np.abs(net.predict(params, Y) - states).max()
        print(f"  {name:7} {net.loss(params, Y):14.8f} {loss:14.8f} {gap:14.1e}")


if __name__ == "__main__":
    main()
