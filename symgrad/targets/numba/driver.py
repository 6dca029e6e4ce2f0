"""The function that runs a program: it calls the kernels, with NumPy's statements between them."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import name_of
from symgrad.graph.movement import transposed_code
from symgrad.graph.node import Axes, Node, Size, count, show_shape
from symgrad.targets.numba.jobs import Job
from symgrad.targets.numba.kernel import Kernels, is_data
from symgrad.targets.numba.loops import SWEPT
from symgrad.targets.numba.lowering.rules import STANDALONE
from symgrad.targets.numba.naming import Names
from symgrad.targets.numba.phases import Kernel, Plan
from symgrad.targets.numba.routes import Part, Routes
from symgrad.targets.program import Program
from symgrad.targets.spelling import spell, spell_size, tidy
from symgrad.targets.wrapping import INDENT, indented, listed, tupled

_TYPES = {"float": "dtype", "int": "np.intp"}


@dataclass
class _Scope:
    """What a run of statements has at hand."""

    # The code for each value. The scalars that kernels gave are `boxed` in arrays of one entry.
    codes: dict[Node, str]
    boxed: set[Node] = field(default_factory=set)
    # The values in memory of their own, which can be returned as they are.
    fresh: set[Node] = field(default_factory=set)
    # Inside the function for one block: the identifier of its length.
    block_length: str = ""


class Driver:
    """It hands over to the function `fallback` when a kernel declines.

    Sizes that are out of the routes' bounds go to the driver `successor`.
    """

    def __init__(
        self, program: Program, name: str, routes: Routes, fallback: str, successor: str = ""
    ) -> None:
        self.program, self.name, self.routes, self.successor = program, name, routes, successor
        self.names = Names(program, routes.graph)
        self.kernels = Kernels(name, self.names, routes.graph)
        self._variables = {node: program.rename(str(name_of(node))) for node in program.variables}
        self.parameters = [*self._variables.values(), *map(program.rename, program.sizes), "dtype"]
        # What else the NumPy route takes: symgrad.chunked passes its own loop over the examples.
        self.options = self.names.unique("each_block")
        self._retreat = f"return {fallback}({', '.join(self.parameters)}, *{self.options})"

    def lines(self) -> Iterator[str]:
        routes, retreat = self.routes, self._retreat
        yield from self._if_sparse(retreat)
        if routes.bounds or routes.flat:
            yield f"if {self._is_out_of_bounds()}:"
            yield f"{INDENT}return {self.successor}({', '.join(self.parameters)}, *{self.options})"
        if routes.few:
            yield f"if {self._is_few()} and not {self.options}:"
            yield from indented(self._route([Part(routes.few)], retreat))
        yield f"if {' or '.join([self.options, *self._limits()])}:"
        yield INDENT + retreat
        if routes.is_blocked:
            yield "try:"
            yield from indented(self._route(routes.parts, "raise _DeclinedError"))
            yield from ("except _DeclinedError:", INDENT + retreat)
        else:
            yield from self._route(routes.parts, retreat)

    def listed_calls(self) -> list[str] | None:
        """Lines that only prepare the kernels' calls, for a caller that repeats them natively.

        None unless kernels do all the work that depends on the arguments.
        """
        (part, *others), routes = self.routes.parts, self.routes
        exports = {job.node for kernel in part.plan.kernels for job in kernel.exports}
        if others or part.stage or any(job.wholes for job in part.plan.by_numpy):
            return None
        if not exports.issuperset(part.plan.results):
            return None
        reasons = [f"({self._is_few()})", *self._limits()] if routes.few else self._limits()
        # A converted copy would not follow its argument from call to call.
        converted = self._needing_conversion(part.plan)
        reasons += [f"{self.names(x)}.dtype != {_TYPES[x.kind]}" for x in converted]
        lines = [f"if {' or '.join(reasons)}:", f"{INDENT}return None"] if reasons else []
        if routes.bounds or routes.flat:
            lines[:0] = [f"if {self._is_out_of_bounds()}:", INDENT + self._successors_calls]
        scope, calls = self._start(), []
        for phase in part.plan.phases:
            if isinstance(phase, Job):
                lines += self._by_numpy(phase.node, scope)
            else:
                lines += self._allocations(phase, scope)
                calls.append(f"({self._arguments(phase, part.plan, scope)})")
        results = [self.names(x) + "[0, ...]" * (x in scope.boxed) for x in part.plan.results]
        lines[:0] = self._if_sparse("return None")
        return [*lines, f"return [{', '.join(calls)}], {tupled(results)}"]

    def _if_sparse(self, line: str) -> list[str]:
        test = self.program.are_dense()
        return [f"if {tidy(f'not ({test})')}:", INDENT + line] if test else []

    def _start(self) -> _Scope:
        return _Scope(dict(self._variables))

    def _size(self, size: Size, scope: _Scope | None = None) -> str:
        length, swept = scope.block_length if scope else "", str(self.routes.axis.size)
        rename = self.program.rename
        return spell_size(size, lambda name: length if length and name == swept else rename(name))

    @property
    def _successors_calls(self) -> str:
        return f"return {self.successor}_calls({', '.join(self.parameters)})"

    def _is_out_of_bounds(self) -> str:
        if self.routes.flat:
            return f"{self._size(self.routes.kept)} > 4 * BLOCK_BYTES"
        return " or ".join(f"{self._size(a)} > {self._size(b)}" for a, b in self.routes.bounds)

    def _is_few(self) -> str:
        positions, work = self._size(self.routes.axis.size), self._size(self.routes.work)
        least = "8 * BLOCK_BYTES" if self.routes.sums_over_turns else "BLOCK_BYTES // 128"
        return f"{positions} <= {self.routes.most_few} and {work} > {least}"

    def _limits(self) -> list[str]:
        return [f"{self._size(a)} > {self._size(b)}" for a, b in self.routes.limits()]

    def _route(self, parts: Sequence[Part], retreat: str) -> Iterator[str]:
        scope = self._start()
        for part in parts:
            if part.stage:
                yield from self._blocks(part, scope, retreat)
            else:
                yield from self._phases(part.plan, scope, retreat)
        results = [self._result(node, scope) for node in self.routes.graph.results]
        yield f"return {listed(results) if len(results) > 1 else tupled(results)}"

    def _phases(self, plan: Plan, scope: _Scope, retreat: str) -> Iterator[str]:
        for node in self._needing_conversion(plan):
            yield f"{self.names(node)} = np.asarray({self.names(node)}, {_TYPES[node.kind]})"
        for phase, spent in zip(plan.phases, plan.spent(), strict=True):
            if isinstance(phase, Job):
                yield from self._by_numpy(phase.node, scope)
            else:
                yield from self._allocations(phase, scope)
                yield f"if not _run({self._arguments(phase, plan, scope)}):"
                yield INDENT + retreat
            # The next array then gets memory that is still in the cache.
            for line in textwrap.wrap(
                ", ".join(map(self.names, spent)), 72, break_long_words=False
            ):
                yield f"del {line.rstrip(',')}"

    def _blocks(self, part: Part, outer: _Scope, retreat: str) -> Iterator[str]:
        """An inner function for one block of examples, and the call that runs it on all."""
        assert part.stage is not None
        names, sums, stores = self.names, part.stage.sums, part.stage.stores
        length, block = names.unique("length"), names.unique("block", sums + stores)
        scope = replace(outer, codes=dict(outer.codes), boxed=set(outer.boxed), block_length=length)
        slices = {node: names.unique(f"{names(node)}_out") for node in stores}
        parameters = [*(slices.get(node, names(node)) for node, _ in part.axes), length, "_"]
        yield ""
        yield f"def {block}({': Any, '.join(parameters)}: Any) -> tuple[Any, ...]:"
        yield from indented(self._phases(part.plan, scope, retreat))
        yield from (f"{INDENT}{slices[node]}[...] = {scope.codes[node]}" for node in stores)
        yield f"{INDENT}return {tupled(self._result(node, scope) for node in sums)}"
        yield ""
        for node in stores:
            kind = _TYPES.get(node.kind, "bool")
            yield f"{names(node)} = np.empty({show_shape(node.shape, self._size)}, {kind})"
        arrays = (count(node.shape) for node in (*part.plan.whole, *stores))
        held = sympy.Add(1, *arrays).subs(self.routes.axis.size, 1)
        arguments = [
            block,
            tupled(names(node) for node, _ in part.axes),
            tupled(str(axis) for _, axis in part.axes),
            "dtype",
            f"held={self._size(held)}",
            "weights=0",
        ]
        call = f"_sweep({', '.join(arguments)})"
        yield f"{listed(map(names, sums))} = {call}" if sums else call
        outer.codes |= {node: names(node) for node in sums + stores}
        outer.fresh.update(sums + stores)

    def _needing_conversion(self, plan: Plan) -> list[Node]:
        """Data comes in the user's type. A sweep converts what lies in its lanes by itself."""
        swept = (x for kernel in plan.kernels for job in kernel.sweep for x in job.statements)
        factors = [x for statement in swept if statement.volume for x in statement.reads]
        nodes = [node for job in plan.by_numpy for node in job.wholes]
        nodes += [factor.array.node for factor in factors if not factor.mentions(SWEPT)]
        examples = self.program.network.examples
        return [node for node in dict.fromkeys(nodes) if is_data(node) and examples in node.shape]

    def _spelled(self, node: Node, scope: _Scope) -> str:
        return spell(node, scope.codes, self.program.rename, lambda x: self._size(x, scope))

    def _by_numpy(self, node: Node, scope: _Scope) -> Iterator[str]:
        name = self.names(node)
        line = f"{name} = {self._spelled(node, scope)}"
        operands = (scope.codes.get(arg) or self._spelled(arg, scope) for arg in node.args)
        if routine := STANDALONE.get(type(node.op)):
            yield f"{name} = {routine}({', '.join(operands)})"
            yield from (f"if {name} is None:", INDENT + line)
        elif matmul := _as_matrix_product(node):
            codes = [code if code.isidentifier() else f"({code})" for code in operands]
            factors = map(transposed_code, codes[::-1] if matmul[0] else codes, matmul[1:])
            yield f"{name} = _matrix_product({', '.join(factors)})"
        else:
            yield line
        scope.codes[node] = name
        # Anything else may share memory with an operand.
        if not node.op.is_view and not node.op.moves and node.shape:
            scope.fresh.add(node)

    def _allocations(self, kernel: Kernel, scope: _Scope) -> Iterator[str]:
        for job in kernel.exports:
            node, name = job.node, self.names(job.node)
            shape = show_shape(node.shape, lambda x: self._size(x, scope)) if node.shape else 1
            if job.node in kernel.kept_as_tiles:
                lengths = kernel.length, count([node.shape[axis] for axis in job.array.axes])
                sizes = ", ".join(self._size(length, scope) for length in lengths)
                yield f"{name} = _room_for_tiles({sizes}, dtype)"
            else:
                yield f"{name} = np.empty({shape}, dtype)"
            scope.codes[node] = name if node.shape else f"{name}[0]"
            scope.fresh.add(node)
            if not node.shape:
                scope.boxed.add(node)

    def _arguments(self, kernel: Kernel, plan: Plan, scope: _Scope) -> str:
        def length(size: Size) -> str:
            code = self._size(size, scope)
            return f"_fixed({code})" if plan.axis.is_fixed(size) else code

        source = self.kernels.source(kernel, plan, scope.boxed, length)
        return ", ".join([source.name, "dtype", *source.arguments])

    def _result(self, node: Node, scope: _Scope) -> str:
        code = scope.codes.get(node) or self._spelled(node, scope)
        is_fresh = node in scope.fresh
        scope.fresh.discard(node)
        if is_fresh:
            return code
        kind = _TYPES.get(node.kind, "np.bool_")
        return f"np.array({code}, {kind})" if node.shape else f"{kind}({code})"


def _as_matrix_product(node: Node) -> tuple[bool, Axes, Axes] | None:
    is_of_matrices = all(x.ndim == 2 and x.kind == "float" for x in (node, *node.args))
    return node.op.as_matmul() if isinstance(node.op, Contract) and is_of_matrices else None
