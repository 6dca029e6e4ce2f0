"""The built-in convnet learns handwritten digits in batches, and then reads them one at a time.

Usage: python convolution.py [SEED], where SEED fixes the split, the start values and the noise.
"""

import math
import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import symgrad

EPOCHS, BATCH_SIZE = 20, 32


def main(seed=0):
    digits = load_digits()
    images = digits.images[:, None] / 16  # one channel
    X, X_test, y, y_test = train_test_split(
        images, digits.target, stratify=digits.target, random_state=seed
    )
    net = symgrad.load("convnet").compile()
    params = net.init_params(c=1, h=8, w=8, k=10, seed=seed, dtype=np.float32)
    state = net.init_state(params)

    steps = EPOCHS * math.ceil(len(y) / BATCH_SIZE)
    params, _, state = net.train(
        params,
        state,
        X,
        y,
        steps=steps,
        learning_rate=lambda step: 0.01 * (1 - step / steps),
        optimizer="adam",
        batch_size=BATCH_SIZE,
        seed=seed,
        progress=True,
    )

    # Here dropout is off, and batch norm uses the running statistics in the state.
    read = [net.predict(params, state, image[None]).argmax() for image in X_test]
    print(f"{len(y_test)} held-out digits, one at a time: {np.mean(read == y_test):.2%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
