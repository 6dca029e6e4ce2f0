"""Prints programs as fused kernels, with the NumPy target's code for what they leave."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node, Size, show_shape
from symgrad.optimize.schedule import Schedule, schedule
from symgrad.targets.identifiers import unused
from symgrad.targets.naming import Namer
from symgrad.targets.numba.kernel import KernelPrinter
from symgrad.targets.numba.kernel_plan import Layout
from symgrad.targets.numba.phases import Kernel, Phase, phases
from symgrad.targets.numba.routes import reasons_for_numpy
from symgrad.targets.numba.runtime import imports_for, runtime_for, runtime_sources
from symgrad.targets.numba.signature import Signature
from symgrad.targets.numpy import target as numpy_target
from symgrad.targets.program import Printed, Program
from symgrad.targets.spelling import spell, spell_size
from symgrad.targets.wrapping import listed, tupled, wrap_source
from symgrad.templating import render

# Enough for a batch norm inside a network. Each sweep computes the forward pass again.
MOST_SWEEPS = 5


def print_programs(programs: Sequence[Program]) -> Printed:
    plain, drivers = [], []
    for program in programs:
        plan = schedule(program.optimized, MOST_SWEEPS)
        if found := phases(plan):
            plain.append(replace(program, name=f"{program.name}_numpy"))
            drivers.append(_Driver(program, plan, plain[-1].name).source(found))
        else:
            plain.append(program)
    printed = numpy_target.print_programs(plain)
    if not drivers:
        return printed
    kernels = wrap_source("\n\n".join(drivers))
    runtime = runtime_for(kernels)
    source = render("numba/target.py.j2", numpy=printed.source, runtime=runtime, kernels=kernels)
    return replace(printed, source=source, imports=tuple(imports_for(runtime)))


def _is_data(node: Node) -> bool:
    return isinstance(node.op, Variable) and node.op.role in ("input", "index") and node.ndim > 0


class _Driver:
    """The function that calls a program's kernels, and hands over to `fallback` if one declines."""

    def __init__(self, program: Program, plan: Schedule, fallback: str) -> None:
        reserved = {*program.reserved, *runtime_sources(), fallback}

        def rename(name: str) -> str:
            identifier = program.rename(name)
            is_ours = identifier in runtime_sources() or identifier.startswith(f"{program.name}_")
            return unused(f"x{identifier}", reserved) if is_ours else identifier

        self.program = replace(program, rename=rename, reserved=frozenset(reserved))
        self.plan, self.rename = plan, rename
        self.namer = Namer(self.program, plan.names, plan.results)
        # The values that the function holds so far.
        self.names = {node: self.namer(node) for node in program.variables}
        self.parameters = [*self.names.values(), *map(rename, program.sizes), "dtype"]
        # What else the NumPy route takes: symgrad.chunked passes its own loop over the examples.
        self.options = self.namer.fresh("each_block")
        self.retreat = f"return {fallback}({', '.join(self.parameters)}, *{self.options})"
        self.kernels: list[dict[str, object]] = []
        self.fresh: set[Node] = set()

    def source(self, found: list[Phase]) -> str:
        reasons = [self.options, *reasons_for_numpy(self.plan, self._size)]
        lines = [f"if {' or '.join(reasons)}:", f"    {self.retreat}"]
        for phase in found:
            lines += self._call(phase) if isinstance(phase, Kernel) else self._numpy(phase)
        lines.append(f"return {tupled(map(self._result, self.plan.results))}")
        return render(
            "numba/program.py.j2",
            name=self.program.name,
            parameters=[*self.parameters, f"*{self.options}"],
            lines=lines,
            kernels=self.kernels,
        )

    def _size(self, size: Size) -> str:
        return spell_size(size, self.rename)

    def _numpy(self, nodes: tuple[Node, ...]) -> Iterator[str]:
        for node in nodes:
            yield f"{self.namer(node)} = {spell(node, self.names, self.rename)}"
            self.names[node] = self.namer(node)
            # Anything else may share memory with an argument.
            if not node.op.is_view and not node.op.moves:
                self.fresh.add(node)

    def _call(self, kernel: Kernel) -> Iterator[str]:
        signature = Signature(self.namer, self.rename, set(self.names), kernel.exports)
        body = KernelPrinter(Layout(kernel, self.plan, signature)).lines()
        # These may keep the type in which the user passed them.
        inputs = [x for x in signature.operands if _is_data(x)]
        arrays = [node for node in kernel.exports if node.shape]
        passed = {self.namer(x): self.namer(x) for x in [*inputs, *signature.operands]}
        passed |= dict(sorted(signature.numbers.items()))
        for node in arrays:
            shape = show_shape(node.shape, self._size)
            passed[self.namer(node)] = self.namer(node)
            yield f"{self.namer(node)} = np.empty({shape}, dtype)"
        if scalars := signature.scalars_name:
            passed[scalars] = scalars
            yield f"{scalars} = np.empty({len(signature.scalars)}, dtype)"
        name = f"{self.program.name}_kernel{f'_{len(self.kernels) + 1}' * bool(self.kernels)}"
        roles = ['"input"' if node.kind == "float" else '"index"' for node in inputs]
        self.kernels.append({"name": name, "roles": roles, "parameters": [*passed], "body": body})
        dtypes = tupled(["dtype", *(f"{self.namer(node)}.dtype" for node in inputs)])
        yield f"if not {name}({', '.join([dtypes, *passed.values()])}):"
        yield f"    {self.retreat}"
        if len(signature.scalars) == 1:
            yield f"{self.namer(signature.scalars[0])} = {scalars}[0]"
        elif scalars:
            yield f"{listed(map(self.namer, signature.scalars))} = {scalars}"
        self.names |= {node: self.namer(node) for node in kernel.exports}
        self.fresh.update(kernel.exports)

    def _result(self, node: Node) -> str:
        code = self.names.get(node) or spell(node, self.names, self.rename)
        is_fresh = node in self.fresh
        self.fresh.discard(node)
        if is_fresh:
            return code
        return f"np.array({code}, dtype)" if node.shape else f"dtype({code})"
