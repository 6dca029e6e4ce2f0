"""Chooses the names that a textbook would, where the model leaves them free."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, zip_longest

from symgrad.calculus.naming.layers import Layers, unmoved
from symgrad.graph.leaves import Variable, name_of
from symgrad.graph.node import Node
from symgrad.graph.reduction import AlongAxes

# The argument of the step `h` is `h_raw`, where no better name is free.
RAW = "_raw"

# Names in the order of preference. Values compete for those of one rank; "" passes its turn.
Wishes = Sequence[str]


def for_argument(node: Node, owner: Node, layers: Layers) -> Wishes:
    """`owner` is the step in whose formula it stands."""
    name, letter, readers = str(name_of(owner)), _letter("Z", node), layers.arguments.get(node, [])
    raw = name + RAW if owner.args[0] in readers else ""
    if raw and node.turns:
        return [raw, letter]
    weights, is_softmax = _weights(node, layers), any(map(_is_softmax, readers))
    if is_softmax and node in layers.products and not weights:
        return ["scores", _joined("scores", _number(name)), f"scores_{name}", "scores"]
    numbered = _joined(letter, _number(name) if raw else "") or _joined(letter, _number(weights))
    labelled = _joined(f"{letter}_", weights.partition("_")[2])
    # Once the others have their names, the plain letter may be left to one.
    is_cut = node in layers.arguments and not readers
    later = [letter, labelled, "" if is_cut else f"{letter}_{name}", letter]
    return [numbered, letter, "logits" * is_softmax, raw, *later]


def for_activation(node: Node, owner: Node, layers: Layers) -> Wishes:
    argument = layers.activations[node]
    weights = name_of(argument) or _weights(argument, layers)
    first, second = ("PA" if weights else "AP") if _is_softmax(node) else "AH"
    first, second, number = _letter(first, node), _letter(second, node), _number(weights)
    numbered = [_joined(first, number), _joined(second, number)]
    return [*numbered, first, second, *for_input(owner)]


def for_input(owner: Node) -> Wishes:
    return [f"{name_of(owner)}_in"] * 2


def for_local(name: str, owner: Node) -> Wishes:
    """`z` of a def that is called for `A1` and for `H` is `z1` and `z_H`."""
    step = str(name_of(owner))
    return [name, "" if _number(name) else _joined(name, _number(step)), f"{name}_{step}", name]


def granted(wishes: Mapping[Node, Wishes], in_use: Iterable[str]) -> dict[Node, str]:
    """A name that two values wish for at once goes to neither. The last wish is numbered."""
    # A reader would take Z and z for one thing, and `dx` for the gradient of x.
    taken = {name.casefold() for name in in_use}
    names: dict[Node, str] = {}

    def grant(node: Node, name: str) -> None:
        key = name.casefold()
        if name and not {key, f"d{key}", key.removeprefix("d")} & taken:
            names[node] = name
            taken.add(key)

    for rank in zip_longest(*(own[:-1] for own in wishes.values()), fillvalue=""):
        waiting = {node: name for node, name in zip(wishes, rank, strict=True) if node not in names}
        demand = Counter(name.casefold() for name in waiting.values())
        for node, name in waiting.items():
            if demand[name.casefold()] == 1:
                grant(node, name)
    numbers = {own[-1]: count(1) for own in wishes.values()}
    for node, own in wishes.items():
        while node not in names:
            grant(node, f"{own[-1]}_{next(numbers[own[-1]])}")
    return names


def _weights(node: Node, layers: Layers) -> str:
    """The name of the parameter in a layer's product, or ""."""
    product = layers.products.get(node)
    for operand in map(unmoved, product.args if product else ()):
        if isinstance(operand.op, Variable) and operand.op.role == "param":
            return operand.op.name
    return ""


def _is_softmax(activation: Node) -> bool:
    return isinstance(activation.op, AlongAxes)


def _letter(capital: str, node: Node) -> str:
    return capital if node.ndim > 1 else capital.lower()


def _number(name: str) -> str:
    """Of a layer, as in `W2`. That of `h_2` counts assignments instead."""
    match = re.fullmatch(r"[^\W\d_]+(\d+)", name)
    return match[1] if match else ""


def _joined(stem: str, ending: str) -> str:
    return ending and stem + ending
