"""The primitives, which are defined in Python, and how a call reaches one."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TypeVar

from symgrad.graph.node import Node
from symgrad.language.advice import suggestion
from symgrad.language.context import Context
from symgrad.language.values import Refusal, Value, describe

# A definition takes the Context, then the model's arguments. One annotated Node, int or bool
# arrives as that; any other arrives as it was read.
Definition = Callable[..., Value]
D = TypeVar("D", bound=Definition)

PRIMITIVES: dict[str, Definition] = {}
_OTHER_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}
# Those spellings come from PyTorch, where these functions differ in more than a keyword.
_IN_PYTORCH = {
    **dict.fromkeys(["var", "std"], "PyTorch's default also needs ddof=1."),
    "split": "It takes the number of parts, where PyTorch's takes their length.",
}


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
    bound = bind(name, signature, args, keywords)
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
    name: str, signature: inspect.Signature, args: Sequence[Value], keywords: Mapping[str, Value]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **keywords)
    except TypeError as error:
        remedy = f"It takes {name}({', '.join(signature.parameters)})."
        for keyword in keywords:
            if keyword not in signature.parameters:
                meant = suggestion(_OTHER_SPELLINGS.get(keyword, keyword), signature.parameters)
                if meant and keyword in _OTHER_SPELLINGS:
                    meant = f"{meant} {_IN_PYTORCH.get(name, '')}".strip()
                raise Refusal(f"{name} has no argument {keyword}", meant or remedy) from None
        raise Refusal(f"{name}: {error}", remedy) from None
