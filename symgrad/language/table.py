"""The primitives, which are defined in Python, and how a call reaches one."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from symgrad.graph.node import Node
from symgrad.language.advice import suggestion
from symgrad.language.context import Context
from symgrad.language.pytorch import CAVEATS
from symgrad.language.values import Refusal, Value, describe

# A definition takes the Context, then the model's arguments. One annotated Node, int or bool
# arrives as that; any other arrives as it was read.
Definition = Callable[..., Value]
D = TypeVar("D", bound=Definition)

PRIMITIVES: dict[str, Definition] = {}
_OWNERS = ("numpy", "numpy.linalg", "scipy.special", "scipy.linalg")
_OTHER_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}


def define(names: str) -> Callable[[D], D]:
    """Enters a definition in the table, under each of the space-separated `names`."""

    def enter(definition: D) -> D:
        PRIMITIVES.update(dict.fromkeys(names.split(), definition))
        return definition

    return enter


@cache
def _signature(name: str) -> inspect.Signature:
    parameters = list(inspect.signature(PRIMITIVES[name]).parameters.values())
    return inspect.Signature(parameters[1:])


def call(
    context: Context, name: str, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    signature = _signature(name)
    bound = bind(name, signature, args, keywords, name)
    for key, value in bound.arguments.items():
        annotation = signature.parameters[key].annotation
        if annotation is Node:
            bound.arguments[key] = context.array(value)
        elif annotation is int:
            bound.arguments[key] = context.integer(value, key)
        elif annotation is bool:
            if context.number(value) not in (0, 1):
                raise Refusal(f"{key} must be True or False, not {describe(value)}")
            bound.arguments[key] = bool(context.number(value))
    return PRIMITIVES[name](context, *bound.args, **bound.kwargs)


def bind(
    name: str,
    signature: inspect.Signature,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
    original: str = "",
) -> inspect.BoundArguments:
    """`original` is a built-in function's full name, by which NumPy or SciPy has it too."""
    try:
        return signature.bind(*args, **keywords)
    except TypeError as error:
        remedy = f"It takes {name}({', '.join(signature.parameters)})."
        for keyword in keywords:
            if keyword not in signature.parameters:
                meant = suggestion(_OTHER_SPELLINGS.get(keyword, keyword), signature.parameters)
                if meant and keyword in _OTHER_SPELLINGS:
                    meant = f"{meant} {CAVEATS.get(name, '')}".strip()
                raise Refusal(f"{name} has no argument {keyword}", meant or remedy) from None
        taken = [x for x in signature.parameters.values() if x.kind < x.KEYWORD_ONLY]
        is_surplus = len(args) > len(taken) and all(x.kind != x.VAR_POSITIONAL for x in taken)
        option = _option_at(original, len(taken)) if original and is_surplus else ""
        if option in signature.parameters:
            raise Refusal(f"{name} takes {option} only by its name", remedy) from None
        cause = f"{name} has no argument {option}" if option else f"{name}: {error}"
        raise Refusal(cause, remedy) from None


def _option_at(function: str, position: int) -> str:
    """What NumPy's or SciPy's own function takes there, if it is installed."""
    owner, _, name = function.rpartition(".")
    for module in [owner] if owner else _OWNERS:
        with suppress(ImportError, AttributeError, ValueError, TypeError, IndexError):
            own = inspect.signature(getattr(pkgutil.resolve_name(module), name)).parameters
            return [key for key, x in own.items() if x.kind < x.VAR_POSITIONAL][position]
    return ""
