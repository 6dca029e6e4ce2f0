"""A character model learns the Zen of Python in pieces of 16, and then writes a longer text."""

import codecs
import contextlib
import io

import numpy as np

import symgrad

PIECE = 16
PROMPT = "Beautiful is"


def zen():
    """Tim Peters has placed it in the public domain. Python prints it when it is imported."""
    with contextlib.redirect_stdout(io.StringIO()):
        import this
    return codecs.decode(this.s, "rot13")


def main():
    text = zen()
    alphabet = sorted(set(text))
    tokens = np.array([alphabet.index(letter) for letter in text])
    pieces = np.lib.stride_tricks.sliding_window_view(tokens, PIECE + 1)
    x, y = pieces[:, :-1], pieces[:, 1:]

    net = symgrad.load("rnn").compile()
    params = net.init_params(V=len(alphabet), n_h=96, seed=0)
    params, losses = net.train(
        params, x, y, optimizer="adam", learning_rate=0.01, steps=500, batch_size=32, seed=0
    )
    print(f"loss per character: {losses[0]:.2f} at first, {net.loss(params, x, y):.2f} at last")

    # The same module takes the text so far, whatever its length. Squaring the odds sharpens them.
    rng, written = np.random.default_rng(0), [alphabet.index(letter) for letter in PROMPT]
    while len(written) < 200:
        odds = np.exp(2 * net.predict(params, [written])[0, -1])
        written.append(rng.choice(len(alphabet), p=odds / odds.sum()))
    print("".join(alphabet[token] for token in written))


if __name__ == "__main__":
    main()
