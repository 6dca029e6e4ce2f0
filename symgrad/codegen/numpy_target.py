"""Prints programs as NumPy."""

from collections.abc import Sequence

from symgrad.codegen.optimize.passes import optimize
from symgrad.codegen.program import Printed, Program
from symgrad.codegen.spelling import spell
from symgrad.graph.elementwise import is_static
from symgrad.graph.leaves import name_of


def print_programs(programs: Sequence[Program]) -> Printed:
    return Printed("\n\n\n".join(["BLOCK_BYTES = 2**20", *map(_function, programs)]) + "\n")


def _function(program: Program) -> str:
    graph = optimize(program)
    names = {node: program.rename(name_of(node) or "") for node in program.variables}
    arguments = [f"{name}: Any" for name in [*names.values(), *map(program.rename, program.sizes)]]
    lines = [f"{x} = np.asarray({x}, dtype)" for node, x in names.items() if node.kind == "float"]
    for node in graph.order:
        if node not in names and not is_static(node):
            name = f"value_{len(names)}_"
            lines.append(f"{name} = {spell(node, names, program.rename)}")
            names[node] = name
    results = [names.get(node) or spell(node, names, program.rename) for node in graph.results]
    lines.append(f"return ({''.join(f'np.array({x}, dtype)[()], ' for x in results)})")
    head = f"def {program.name}({', '.join([*arguments, 'dtype: Any'])}) -> tuple[Any, ...]:"
    return "\n    ".join([head, *lines])
