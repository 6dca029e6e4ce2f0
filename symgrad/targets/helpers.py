"""The small functions that spelled expressions call, as source text."""

import inspect
from functools import cache

from symgrad.graph.elementwise import FUNCTIONS
from symgrad.graph.leaves import variable
from symgrad.targets.fixed_code import fixed_code, global_names
from symgrad.targets.spelling import spell
from symgrad.templating import render


@cache
def helper_sources() -> dict[str, str]:
    """Element-wise helpers come from their definitions, the others from runtime/helpers."""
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
    fixed = fixed_code("helpers").sources
    return sources | {name: text for name, text in fixed.items() if text.startswith("def ")}


def helpers_for(code: str) -> list[str]:
    """The source of every helper that `code` uses, directly or through another helper."""
    sources = helper_sources()
    needed: set[str] = set()
    pending = [code]
    while pending:
        fresh = (global_names(pending.pop()) & sources.keys()) - needed
        needed |= fresh
        pending += [sources[name] for name in fresh]
    return [source for name, source in sources.items() if name in needed]
