"""Prints programs as fused kernels, with the NumPy target's code to fall back on."""

from collections.abc import Sequence
from dataclasses import replace

from symgrad.graph.nesting import has_loops
from symgrad.targets.numba.breaches import breaches
from symgrad.targets.numba.driver import Driver
from symgrad.targets.numba.routes import Routes
from symgrad.targets.numpy import target as numpy_target
from symgrad.targets.program import Printed, Program
from symgrad.targets.wrapping import wrap_source
from symgrad.templating import render

# The program whose calls `train` and `objective` can bind once and repeat.
_REPEATED = "_value_and_grad"


def print_programs(programs: Sequence[Program]) -> Printed:
    plain, fused, has_shortcuts = [], [], False
    for program in programs:
        if has_loops(program.results):
            plain.append(program)
            continue
        fallback = replace(program, name=f"{program.name}_numpy")
        routes = Routes(fallback.optimized, program.network)
        is_driven = routes.has_kernels and not routes.is_slight
        plain.append(fallback if is_driven else program)
        driver = Driver(program, routes, fallback.name)
        calls = driver.listed_calls() if program.name == _REPEATED and routes.has_kernels else None
        if is_driven or calls:
            fused.append(_source(driver, list(driver.lines()) if is_driven else None, calls))
        if calls:
            fused.append(_breaches_source(program))
        has_shortcuts |= is_driven and bool(calls)
    printed = numpy_target.print_programs(plain)
    if not fused:
        return printed
    kernels = wrap_source("\n\n\n".join(fused))
    return replace(
        printed,
        source=render("numba/target.py.j2", kernels=kernels, numpy=printed.source),
        runtime=(*printed.runtime, "numba"),
        settings=(*printed.settings, "KERNEL_THREADS"),
        objective="_KernelObjective",
        has_shortcuts=has_shortcuts,
    )


def _breaches_source(program: Program) -> str:
    """Only its calls are needed, for the native loops that must test the asserts."""
    if not (asserts := breaches(program)):
        return "def _breaches_calls(*arguments: Any) -> Any:\n    return [], ()"
    driver = Driver(asserts, Routes(asserts.optimized, asserts.network), fallback="")
    return _source(driver, None, driver.listed_calls() or ["return None"])


def _source(driver: Driver, lines: list[str] | None, calls: list[str] | None) -> str:
    return render(
        "numba/program.py.j2",
        name=driver.program.name,
        parameters=driver.parameters,
        options=driver.options,
        lines=lines,
        calls=calls,
        kernels=driver.kernels.sources.values(),
    ).strip()
