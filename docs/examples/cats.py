"""Cat or no cat: logistic regression and a four-layer network, as in the deeplearning.ai course.

Usage: python cats.py [DATA], where DATA (by default $SYMGRAD_DATA) holds cats/*_catvnoncat.h5.
"""

import os
import sys
from pathlib import Path

import h5py
import numpy as np

import symgrad


def load_images(data, part):
    """One image a column, with values from 0 to 1, and a label for each."""
    with h5py.File(Path(data, "cats", f"{part}_catvnoncat.h5")) as file:
        images, labels = file[f"{part}_set_x"][:], file[f"{part}_set_y"][:]
    return images.reshape(len(images), -1).T / 255, labels


def logistic_regression(X, Y):
    net = symgrad.load("logistic_regression").compile()
    params = net.init_params(n_x=len(X))
    return net, *net.train(params, X, Y, steps=2000, learning_rate=0.005)


def deep_network(X, Y):
    layers = [len(X), 20, 7, 5, 1]
    net = symgrad.mlp(layers, activation="relu").compile()
    params = net.init_params()
    random = np.random.RandomState(1)  # The course's own start, to arrive at its figures.
    for l in range(1, len(layers)):
        params[f"W{l}"] = random.randn(layers[l], layers[l - 1]) / np.sqrt(layers[l - 1])
    return net, *net.train(params, X, Y, steps=2500, learning_rate=0.0075)


def main(data):
    train, test = load_images(data, "train"), load_images(data, "test")
    for fit in (logistic_regression, deep_network):
        net, params, losses = fit(*train)
        print(fit.__name__)
        for step in (0, 100, len(losses) - 100):
            print(f"  loss at step {step}: {losses[step]:.6f}")
        for part, (X, Y) in (("training", train), ("test", test)):
            print(f"  {part} accuracy: {np.mean((net.predict(params, X) > 0.5) == Y):.2%}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else os.environ.get("SYMGRAD_DATA") or sys.exit(__doc__))
