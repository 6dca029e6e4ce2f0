"""The model-independent definitions of generated modules, of which each gets those it uses."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from symgrad.templating import render

_TEMPLATES = ("parameters", "training", "objective", "arguments", "sizes", "asserts", "keywords")


def definitions(templates: Iterable[str]) -> dict[str, str]:
    """Each definition by its name. In the templates, two blank lines stand between them."""
    blocks = (block.strip() for name in templates for block in render(name).split("\n\n\n"))
    return {re.findall(r"^(?:def |class )?(\w+)", block, re.M)[0]: block for block in blocks}


@cache
def plumbing_sources() -> dict[str, str]:
    return definitions(f"module/plumbing/{name}.py.j2" for name in _TEMPLATES)


def used_by(code: str, sources: Mapping[str, str]) -> dict[str, str]:
    """The definitions that `code` uses, directly or through another one."""
    needed: set[str] = set()
    pending = [code]
    while pending:
        fresh = (words_in(pending.pop()) & sources.keys()) - needed
        needed |= fresh
        pending += [sources[name] for name in fresh]
    return {name: source for name, source in sources.items() if name in needed}


def joined(definitions: Iterable[str]) -> str:
    """Constants first, then the classes and functions."""
    blocks = list(definitions)
    constants = [block for block in blocks if re.match(r"\w+ = ", block)]
    others = [block for block in blocks if block not in constants]
    return "\n\n\n".join(["\n".join(constants), *others])


def words_in(code: str) -> set[str]:
    """The identifiers in `code`, apart from attributes, comments and the text of strings."""
    noise = r'''"""(?s:.*?)"""|(?<!\bf)"(?:[^"\\\n]|\\.)*"|\#.*'''
    found = re.findall(rf'\bf"((?:[^"\\\n]|\\.)*)"|{noise}|(?<![.\w])([^\W\d]\w*)', code)
    fields = " ".join(field for text, _ in found for field in re.findall(r"\{(.*?)\}", text))
    return {word for _, word in found if word} | set(re.findall(r"(?<![.\w])\w+", fields))
