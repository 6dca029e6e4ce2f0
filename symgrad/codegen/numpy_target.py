"""Prints programs as tuned NumPy."""

import re
from collections.abc import Sequence

from symgrad.codegen.optimize.passes import optimize
from symgrad.codegen.plumbing import words_in
from symgrad.codegen.program import Printed, Program
from symgrad.codegen.schedule import schedule
from symgrad.codegen.tuned.function import function_lines
from symgrad.codegen.tuned.lowering import BLOCKED_PASSES, PASSES
from symgrad.codegen.wrapping import wrap_source
from symgrad.templating import render


def print_programs(programs: Sequence[Program]) -> Printed:
    functions = [wrap_source("\n".join(_lines(program))) for program in programs]
    return Printed("\n\n\n".join([*_helpers("\n".join(functions)), *functions]) + "\n")


def _helpers(code: str) -> list[str]:
    """The settings, and those definitions that `code` uses. Each uses only earlier ones."""
    settings, *definitions = render("numpy/helpers.py.j2").strip().split("\n\n\n")
    words, needed = words_in(code), []
    for definition in reversed(definitions):
        if re.findall(r"^(?:def )?(\w+)", definition, re.M)[0] in words:
            needed.append(wrap_source(definition))
            words |= words_in(definition)
    return [settings, *reversed(needed)]


def _lines(program: Program) -> list[str]:
    graph = optimize(program)
    for run in PASSES:
        graph = run(graph)
    if not schedule(graph).obstacle:
        for run in BLOCKED_PASSES:
            graph = run(graph)
    return function_lines(program, schedule(graph))
