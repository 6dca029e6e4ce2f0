"""Works out a kernel's statements, loops and arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Gather, ScatterAdd
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node, count
from symgrad.graph.traverse import dependents, topological
from symgrad.optimize.schedule import Schedule
from symgrad.targets.numba.entries import Access, Entries
from symgrad.targets.numba.nests import Nest, fused
from symgrad.targets.numba.phases import Kernel
from symgrad.targets.numba.signature import Signature
from symgrad.targets.numba.statements import REDUCTIONS, Lowering, Statement
from symgrad.targets.numba.storage import storage

# What an element-wise function costs, in additions. Any other takes about twenty.
_COSTS = dict.fromkeys([ew.add, ew.sub, ew.mul, ew.neg, ew.cast, fn.absolute, fn.where], 1)
_COSTS |= {ew.div: 5, fn.maximum: 2, fn.minimum: 2}


class Layout:
    """`prologue`, `sweep` and `epilogue` are nests of loops. `storage` says where values live."""

    def __init__(self, kernel: Kernel, plan: Schedule, signature: Signature) -> None:
        # Without a sweep, the examples' axis is like any other.
        self.examples, self.axis = (plan.examples, plan.axis) if kernel.sweep.nodes else (None, {})
        self.signature, self.sums = signature, kernel.sweep.sums
        inputs = [
            node
            for node in kernel.sweep.reads
            if isinstance(node.op, Variable) and node in self.axis and node.kind == "float"
        ]
        own = [node for node in (*inputs, *kernel.nodes) if node not in kernel.inlined]
        stored = set(own)
        below = topological(own, stop=lambda x: signature.is_given(x) and x not in stored)
        inlined = {node for node in below if not signature.is_given(node)} - stored
        self.entries = Entries(inlined, stored, self.axis, signature.size, signature.number)
        self.lowering = Lowering(self.entries, self.examples, signature.loop, signature.tile)
        self.shapes = {node: self.long(node, node.shape) for node in own}

        before, during, after = (
            [x for node in nodes if node in self.shapes for x in self._lowered(node)]
            for nodes in (kernel.prologue, (*inputs, *kernel.sweep.nodes), kernel.epilogue)
        )
        for node in kernel.exports:
            (during if node in self.axis else after).append(self.lowering.export(node))
        self.reads = {x: self._reads(x) for x in (*before, *during, *after)}
        # An input that routines read where it lies needs no tile.
        unread = set(inputs) - {access.node for found in self.reads.values() for access in found}
        during = [statement for statement in during if statement.node not in unread]
        self.prologue, self.sweep = self._fused(before), self._fused(during)
        self.epilogue = [nest for part in self._divided(after) for nest in self._fused(part)]

        self.calls = {x.node: x for x in during if x.mode == "call"}
        self.streams = {node for node in inputs if self._can_stream(node)}
        named = {node for node in plan.names if not isinstance(node.op, Variable)}
        nests, tiles = [*self.prologue, *self.sweep, *self.epilogue], set(self.axis) - self.streams
        self.storage = storage(nests, self.reads, self.shapes, named, tiles)
        self.arrays = {*self.sums, *(node for nodes in self.storage.arrays for node in nodes)}
        self.work = sympy.Add(*map(_work, during))

    def long(self, node: Node, per_axis: Sequence) -> tuple:
        """The items for the axes that the kernel's own copy of the node has."""
        return tuple(per_axis[axis] for axis in self.lowering.long_axes(node.shape))

    def streamed_axis(self, node: Node) -> int | None:
        """The axis of a sum of outer products that comes from a streamed input."""
        factors = self.reads[self.calls[node]] if node in self.calls and node in self.sums else []
        return next((axis for axis, x in enumerate(factors) if x.node in self.streams), None)

    def shared_loop(self, nest: Nest) -> int | None:
        """The depth of a loop that threads can divide, in a nest that keeps nothing for later."""
        only_exports = all(
            x.mode == "export" or (x.mode == "set" and x.node not in self.arrays)
            for x in nest.statements
        )
        if not (self.sweep and only_exports and len(nest.extents) > 1 and nest in self.epilogue):
            return None
        # Each thread then reads the part of a streamed sum that it wrote.
        axes = [self.streamed_axis(a.node) for x in nest.statements for a in self.reads[x]]
        return len(nest.extents) - 1 if 1 in axes else 0

    def sole_input(self) -> Node | None:
        """An input whose products with vectors are all the sweep's real work, if there is one."""
        statements = [statement for nest in self.sweep for statement in nest.statements]
        if any(self.shapes[x.node] for x in statements if x.node in self.axis):
            return None
        accesses = (a for x in statements if x.volume for a in self.entries.within(x.value))
        return next((x.node for x in accesses if x.node in self.axis and ":0" in x.index), None)

    def _lowered(self, node: Node) -> Iterator[Statement]:
        """A reduction with one term for each entry is an assignment."""
        for statement in self.lowering.statements(node):
            loops = tuple(map(self.signature.loop, range(len(statement.extents))))
            is_single = self.long(node, statement.target) == loops and node not in self.sums
            is_single &= statement.extents == self.shapes[node] and statement.mode in REDUCTIONS
            yield replace(statement, mode="set") if is_single else statement

    def _reads(self, statement: Statement) -> list[Access]:
        code = " ".join([statement.value, *(() if statement.mode == "call" else statement.target)])
        accesses = (x for x in self.entries.within(code) if not x.is_external)
        return [x for x in accesses if x.node is not statement.node or statement.mode == "export"]

    def _fused(self, statements: Sequence[Statement]) -> list[Nest]:
        return fused(statements, self.reads, set(self.sums))

    def _divided(self, epilogue: list[Statement]) -> tuple[list[Statement], list[Statement]]:
        """Sums of parameters, such as a penalty, go first, so that other loops can be shared."""
        late = dependents([statement.node for statement in epilogue], self.sums)
        roots = [x.node for x in epilogue if x.mode in REDUCTIONS and x.node not in late]
        early = set(topological(roots if self.sums else [], stop=self.signature.is_given))
        first = [x for x in epilogue if x.node in early and x.mode != "export"]
        return first, [statement for statement in epilogue if statement not in first]

    def _can_stream(self, node: Node) -> bool:
        """Whether an input is only ever one factor of a plain matrix product."""
        return len(self.shapes[node]) == 1 and all(
            (len(statement.volume), statement.extents) == (2, ())
            and sum(isinstance(access.node.op, Variable) for access in found) == 1
            for statement, found in self.reads.items()
            if any(access.node is node for access in found)
        )


def _work(statement: Statement) -> sympy.Expr:
    function, op = ew.function_of(statement.node), statement.node.op
    cost = _COSTS.get(function, 20) if function and statement.mode == "set" else 1
    if isinstance(op, Variable | Gather | ScatterAdd):
        cost = 4 if isinstance(op, Variable) else 10
    return cost * count([*statement.extents, *statement.volume])
