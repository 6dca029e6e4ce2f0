"""Prints programs as fused kernels, with the NumPy target's code to fall back on."""

from collections.abc import Sequence
from dataclasses import replace

from symgrad.targets.numba.breaches import breaches
from symgrad.targets.numba.driver import Driver
from symgrad.targets.numba.routes import routes_for
from symgrad.targets.numpy import target as numpy_target
from symgrad.targets.program import Printed, Program
from symgrad.targets.wrapping import wrap_source
from symgrad.templating import render

# The programs whose calls `train` and `objective` can bind once and repeat.
_GRADIENT = "_value_and_grad"
_REPEATED = _GRADIENT, "_grad_by_rows"
_ROW_OBJECTIVE = """def _row_objective(fun: Any, rule: Any) -> Any:
    return _KernelRowObjective(fun, rule)"""


def print_programs(programs: Sequence[Program]) -> Printed:
    plain, fused, has_shortcuts = [], [], False
    for program in programs:
        fallback = replace(program, name=f"{program.name}_numpy")
        # Kernels give only floats.
        drivers = [] if program.name == "_lookups" else _drivers(program, fallback)
        if not drivers or not drivers[0].routes.has_kernels:
            plain.append(program)
            continue
        is_driven = not drivers[0].routes.is_slight
        plain.append(fallback if is_driven else program)
        calls = drivers[0].listed_calls() if program.name in _REPEATED else None
        if is_driven or calls:
            fused.append(_source(drivers[0], [*drivers[0].lines()] if is_driven else None, calls))
        for driver in drivers[1:]:
            theirs = calls and (driver.listed_calls() or ["return None"])
            fused.append(_source(driver, [*driver.lines()], theirs))
        if calls and program.name == _GRADIENT:
            fused.append(_breaches_source(program))
            has_shortcuts = is_driven
        elif calls:
            fused.append(_ROW_OBJECTIVE)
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


def _drivers(program: Program, fallback: Program) -> list[Driver]:
    """A second one takes the loops whose arrays are too large to be unrolled."""
    routes = routes_for(fallback.optimized, program.network)
    names = [program.name, f"{program.name}_wide"]
    return [
        Driver(program, name, x, fallback.name, successor=names[1])
        for name, x in zip(names, routes, strict=False)
    ]


def _breaches_source(program: Program) -> str:
    """Only its calls are needed, for the native loops that must test the asserts."""
    if not (asserts := breaches(program)):
        return "def _breaches_calls(*arguments: Any) -> Any:\n    return [], ()"
    routes = routes_for(asserts.optimized, asserts.network)
    if not routes:
        return "def _breaches_calls(*arguments: Any) -> Any:\n    return None"
    driver = Driver(asserts, asserts.name, routes[-1], fallback="")
    return _source(driver, None, driver.listed_calls() or ["return None"])


def _source(driver: Driver, lines: list[str] | None, calls: list[str] | None) -> str:
    return render(
        "numba/program.py.j2",
        name=driver.name,
        parameters=driver.parameters,
        options=driver.options,
        lines=lines,
        calls=calls,
        kernels=driver.kernels.sources.values(),
    ).strip()
