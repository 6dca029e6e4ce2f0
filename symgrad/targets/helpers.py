"""The small functions that spelled expressions call, as source text."""

import ast
import inspect
from functools import cache

from symgrad.graph.elementwise import FUNCTIONS
from symgrad.graph.leaves import variable
from symgrad.targets.spelling import spell
from symgrad.templating import render, template_folder


@cache
def helper_sources() -> dict[str, str]:
    """Element-wise helpers come from their definitions, the others from templates/helpers."""
    sources = {}
    for function in FUNCTIONS:
        if function.definition:
            names = {
                variable(name, "input"): name
                for name in inspect.signature(function.definition).parameters
            }
            body = spell(function.definition(*names), names)
            sources[function.name] = render(
                "elementwise_helper.py.j2", name=function.name, arguments=names.values(), body=body
            )
    for path in sorted((template_folder() / "helpers").glob("*.py.j2")):
        sources[path.name.removesuffix(".py.j2")] = render(f"helpers/{path.name}")
    return sources


def helpers_for(code: str) -> list[str]:
    """The source of every helper that `code` calls, directly or through another helper."""
    sources = helper_sources()
    needed: set[str] = set()
    pending = [code]
    while pending:
        calls = (
            node.func for node in ast.walk(ast.parse(pending.pop())) if isinstance(node, ast.Call)
        )
        fresh = {
            call.id for call in calls if isinstance(call, ast.Name) and call.id in sources
        } - needed
        needed |= fresh
        pending += [sources[name] for name in fresh]
    return [source for name, source in sources.items() if name in needed]
