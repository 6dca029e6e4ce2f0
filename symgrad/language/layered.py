"""Writes the model of a plain layered network."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

from symgrad.errors import ModelError
from symgrad.language.advice import suggestion

# The variance of each activation's start weights, times their fan-in: He's 2, or LeCun's 1.
ACTIVATIONS = {
    **dict.fromkeys(["relu", "leaky_relu", "elu", "gelu", "silu", "softplus"], 2),
    **dict.fromkeys(["tanh", "sigmoid"], 1),
}
# For each loss: its asserts, the last layer's output, and one example's loss.
LOSSES = {
    "binary_cross_entropy": (
        ["0 <= Y <= 1"],
        "sigmoid({Z})",
        "-(Y * log({A}) + (1 - Y) * log(1 - {A}))",
    ),
    "softmax_cross_entropy": (
        ["Y >= 0", "sum(Y, axis=0) == 1"],
        "softmax({Z}, axis=0)",
        "-sum(Y * log({A}), axis=0)",
    ),
    "squared_error": ([], "{Z}", "({A} - Y) ** 2"),
}


def layered_text(
    layers: Sequence[int],
    activation: str = "relu",
    loss: str = "binary_cross_entropy",
    l2: float | None = None,
    keep_prob: float | None = None,
) -> str:
    """`layers` are the default sizes, from the input to the output. Examples are columns."""
    _check(layers, activation, loss)
    depth = len(layers) - 1
    _check_regularization(depth, l2, keep_prob)
    sizes = ["n_x", *(f"n_{layer}" for layer in range(1, depth))]
    # A literal 1 lets the labels be passed as a plain vector.
    sizes.append("1" if layers[-1] == 1 else "n_y")
    asserts, output, example_loss = LOSSES[loss]
    hidden = f"{activation} hidden layers and " if depth > 1 else ""
    lines = [f'"""A {depth}-layer network with {hidden}{loss.replace("_", " ")}."""']
    lines += [
        f"{size}: size = {number}"
        for size, number in zip(sizes, layers, strict=True)
        if size != "1"
    ]
    consts = {"lambd": l2, "keep_prob": keep_prob}
    lines += [f"{name}: const = {float(x)!r}" for name, x in consts.items() if x is not None]
    lines += ["X: input[n_x, m]", f"Y: input[{sizes[-1]}, m]"]
    for layer in range(1, depth + 1):
        rows, columns = sizes[layer], sizes[layer - 1]
        gain = ACTIVATIONS[activation] if layer < depth else 1
        lines += [
            f"W{layer}: param[{rows}, {columns}] = randn * sqrt({gain} / {columns})",
            f"b{layer}: param[{rows}, 1] = 0",
        ]
    asserts = asserts + ["0 < keep_prob <= 1"] * (keep_prob is not None)
    lines += [*(f"assert {fact}" for fact in asserts), ""]
    for layer in range(1, depth + 1):
        lines.append(f"Z{layer} = W{layer} @ {f'A{layer - 1}' if layer > 1 else 'X'} + b{layer}")
        if layer < depth:
            lines += _hidden_layer(layer, activation, keep_prob is not None)
    names = {"Z": f"Z{depth}", "A": f"A{depth}"}
    lines += [
        f"A{depth}: output = {output.format(**names)}",
        f"L = {example_loss.format(**names)}",
    ]
    cost = "mean(L)" if loss == "softmax_cross_entropy" or layers[-1] == 1 else "sum(L) / m"
    if l2 is not None:
        squares = " + ".join(f"sum(W{layer}**2)" for layer in range(1, depth + 1))
        lines.append(f"R = lambd / (2 * m) * {f'({squares})' if depth > 1 else squares}")
        cost += " + R"
    return "\n".join([*lines, f"J: loss = {cost}"]) + "\n"


def _hidden_layer(layer: int, activation: str, drops: bool) -> list[str]:
    if not drops:
        return [f"A{layer} = {activation}(Z{layer})"]
    return [
        f"H{layer} = {activation}(Z{layer})",
        f"A{layer} = dropout(H{layer}, keep_prob=keep_prob)",
    ]


def _check_regularization(depth: int, l2: float | None, keep_prob: float | None) -> None:
    if l2 is not None and not (isinstance(l2, Real) and 0 <= l2 < math.inf):
        raise ModelError(f"l2 must be a number that is 0 or more, not {l2!r}")
    if keep_prob is not None and not (isinstance(keep_prob, Real) and 0 < keep_prob <= 1):
        raise ModelError(
            f"keep_prob must be above 0 and at most 1, not {keep_prob!r}",
            "It is the share of units that dropout keeps, such as 0.8.",
        )
    if keep_prob is not None and depth == 1:
        raise ModelError("dropout acts on hidden layers, and this network has none")


def _check(layers: Sequence[int], activation: str, loss: str) -> None:
    if len(layers) < 2 or not all(isinstance(size, Integral) and size >= 1 for size in layers):
        raise ModelError(
            "the layers must be two or more whole numbers, each at least 1",
            "Give the sizes from the input to the output, as in 784,32,10.",
        )
    for kind, name, known in [
        ("activation", activation, [*ACTIVATIONS]),
        ("loss", loss, [*LOSSES]),
    ]:
        if name not in known:
            remedy = f"{suggestion(str(name), known)} Choose from {', '.join(known)}."
            raise ModelError(f"{name} is not a known {kind}", remedy.strip())
    if loss == "softmax_cross_entropy" and layers[-1] == 1:
        raise ModelError(
            "a softmax over one class is always 1",
            "End with one unit for each class, or use binary_cross_entropy.",
        )
