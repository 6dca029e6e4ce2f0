"""What the library asks of a value that need not be an array, and the limits of floats."""

from typing import NamedTuple

import numpy as np

from symgrad.graph.leaves import as_node
from symgrad.graph.node import Node
from symgrad.language.context import Context
from symgrad.language.table import define
from symgrad.language.values import Builtin, Refusal, Value


class FloatLimits(NamedTuple):
    eps: Node
    tiny: Node
    max: Node
    min: Node


@define("finfo")
def finfo(context: Context, dtype: Value) -> FloatLimits:
    name = dtype.name if isinstance(dtype, Builtin) else dtype
    if name not in ("float", "float32", "float64"):
        raise Refusal("finfo takes float, np.float32 or np.float64")
    numbers = (float(getattr(np.finfo(name), field)) for field in FloatLimits._fields)
    return FloatLimits(*map(context.literal, numbers))


@define("_letters")
def letters(context: Context, word: Value) -> list[str]:
    if not isinstance(word, str):
        raise Refusal("a string is needed here", 'Write it as in "xyz".')
    return list(word)


@define("_slice_ends")
def slice_ends(context: Context, part: Value) -> tuple[Value, Value, Value] | None:
    """None for anything but a slice."""
    if not isinstance(part, slice):
        return None
    return part.start or as_node(0), part.stop, part.step or as_node(1)


@define("_is_mask")
def is_mask(context: Context, x: Node) -> bool:
    return context.kinds(x) == "bool"


@define("_is_literal")
def is_literal(context: Context, x: Value, number: int) -> bool:
    """Only for a shortcut, which changes no value."""
    return context.number(x) == number
