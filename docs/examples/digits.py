"""Handwritten digits: Adam on shuffled mini-batches, with a progress bar and a plot of the loss.

Usage: python digits.py [PLOT], where PLOT is the picture to write (by default digits_loss.png).
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import symgrad

STEPS = 3000


def main(plot="digits_loss.png"):
    images, labels = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(images / 16, labels, stratify=labels, random_state=0)
    net = symgrad.load(Path(__file__).with_name("digits.sg")).compile()
    params = net.init_params(n=64, k=10, seed=0)

    with tqdm(total=STEPS) as bar:

        def show_progress(step, loss, params):
            bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
            bar.update()  # Not returned: it can be True, which would stop the training.

        params, losses = net.train(
            params,
            X,
            y,
            steps=STEPS,
            learning_rate=0.003,
            optimizer="adam",
            batch_size=64,
            seed=0,
            callback=show_progress,
        )

    accuracy = np.mean(net.predict(params, X_test).argmax(axis=1) == y_test)
    print(f"accuracy on {len(y_test)} held-out digits: {accuracy:.2%}")

    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(losses, linewidth=0.5)
    axes.set(xlabel="step", ylabel="loss on the mini-batch")
    figure.savefig(plot)


if __name__ == "__main__":
    main(*sys.argv[1:])
