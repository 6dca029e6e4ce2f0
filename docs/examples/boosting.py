"""Focal loss as a custom objective for LightGBM, from the gradient and the Hessian's diagonal."""

from pathlib import Path

import lightgbm
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import symgrad

SETTINGS = {"num_leaves": 7, "boost_from_average": False, "num_threads": 1, "verbose": -1}


def focal_objective(net, gamma):
    def objective(scores, dataset):
        params, y = {"z": scores}, dataset.get_label()
        _, grads = net.value_and_grad(params, y, gamma=gamma)
        curvature = net.hessian_diag(params, y, gamma=gamma)
        # LightGBM divides by the curvature, and focal loss is concave where it is very wrong.
        return grads["z"], np.maximum(curvature["z"], 1e-16)

    return objective


def main():
    net = symgrad.load(Path(__file__).with_name("focal.sg")).compile(extras=["hessian-diag"])
    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)

    def held_out_scores(objective):
        booster = lightgbm.train(SETTINGS | {"objective": objective}, lightgbm.Dataset(X, y))
        return booster.predict(X_test, raw_score=True)

    scores = {
        "built-in": held_out_scores("binary"),
        "gamma 0": held_out_scores(focal_objective(net, gamma=0)),
        "gamma 2": held_out_scores(focal_objective(net, gamma=2)),
    }
    for name, z in scores.items():
        accuracy, distance = np.mean((z > 0) == y_test), np.abs(z - scores["built-in"]).max()
        print(f"{name}: held-out accuracy {accuracy:.2%}, scores within {distance:.1e} of built-in")


if __name__ == "__main__":
    main()
