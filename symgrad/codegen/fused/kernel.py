"""Prints one kernel."""

from collections.abc import Iterator
from dataclasses import replace

import sympy

from symgrad.codegen.fused.entries import TOKEN, Access, Entries
from symgrad.codegen.fused.nests import Nest, fused
from symgrad.codegen.fused.phases import Kernel
from symgrad.codegen.fused.signature import Signature
from symgrad.codegen.fused.statements import Lowering, Statement
from symgrad.codegen.fused.storage import storage
from symgrad.codegen.plumbing import words_in
from symgrad.codegen.schedule import Schedule
from symgrad.codegen.spelling import tidy
from symgrad.codegen.wrapping import INDENT
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import ScatterAdd
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node, Shape, count
from symgrad.graph.traverse import dependents, topological

_STARTS = {"sum": "0", "cumsum": "0", "max": "-np.inf", "min": "np.inf"}
_ACROSS = {"sum": "_total", "max": "_largest", "min": "_smallest"}
# What an element-wise function costs, in additions. Any other takes about twenty.
_COSTS = dict.fromkeys([ew.add, ew.sub, ew.mul, ew.neg, ew.cast, fn.absolute, fn.where], 1)
_COSTS |= {ew.div: 5, fn.maximum: 2, fn.minimum: 2}


class KernelPrinter:
    """`lines` is the kernel's body; printing it fills in the signature."""

    def __init__(self, kernel: Kernel, plan: Schedule, signature: Signature) -> None:
        self.kernel, self.signature = kernel, signature
        # Without a sweep, the examples' axis is like any other.
        self.plan = plan = plan if kernel.sweep.nodes else replace(plan, examples=None, axis={})
        self.sums = set(kernel.sweep.sums)
        inputs = [
            node
            for node in (*kernel.sweep.reads, *kernel.sweep.stores)
            if isinstance(node.op, Variable) and node in plan.axis and node.kind == "float"
        ]
        sections = [
            [node for node in nodes if node not in kernel.inlined]
            for nodes in (kernel.prologue, (*inputs, *kernel.sweep.nodes), kernel.epilogue)
        ]
        own = [node for nodes in sections for node in nodes]
        inlined = set(topological(own, stop=signature.is_given)) - set(own)
        inlined = {node for node in inlined if not signature.is_given(node)}
        self.entries = Entries(inlined, set(own), plan.axis, signature.size, signature.number)
        self.lowering = Lowering(self.entries, plan.examples, signature.loop, signature.tile)
        self.shapes = {node: self._long_shape(node) for node in own}

        statements = [[x for node in nodes for x in self._lowered(node)] for nodes in sections]
        for node in kernel.exports:
            statements[1 if node in plan.axis else 2].append(self.lowering.export(node))
        self.reads = reads = {x: self._reads(x) for section in statements for x in section}
        read = {access.node for found in reads.values() for access in found}
        statements[1] = [x for x in statements[1] if x.node in read or x.node not in inputs]
        # Sums of parameters, such as a penalty, get loops of their own: see `_only_exports`.
        after = dependents(kernel.epilogue, self.sums)
        apart = [x.node for x in statements[2] if x.mode in _ACROSS and x.node not in after]
        early = set(topological(apart, stop=signature.is_given) if self.sums else ())
        first = [x for x in statements[2] if x.node in early and x.mode != "export"]
        statements[2] = [x for x in statements[2] if x not in first]
        self.nests = [fused(section, reads, self.sums) for section in statements]
        self.nests[2][:0] = fused(first, reads, self.sums)
        every = [nest for section in self.nests for nest in section]
        named = {node for node in plan.names if not isinstance(node.op, Variable)}
        self.streams = {node for node in inputs if self._can_stream(node)}
        self.storage = storage(every, reads, self.shapes, named, set(plan.axis) - self.streams)
        self.arrays = {node for nodes in self.storage.arrays for node in nodes} | self.sums
        self.calls = {x.node: x for x in statements[1] if x.mode == "call"}
        self.work = sympy.Add(*map(_work, statements[1]))

    def lines(self) -> list[str]:
        prologue, sweep, epilogue = (
            [line for nest in nests for line in self._nest(nest, is_once=section != 1)]
            for section, nests in enumerate(self.nests)
        )
        size = self.signature.size
        if self.plan.examples is None:
            return [*self._declarations(), "_begin()", *epilogue]
        return [
            *self._declarations(),
            f"_begin(examples={size(self.plan.examples)}, work={size(self.work)})",
            *prologue,
            f"for {self.signature.tile} in _tiles({self._spacing()}):",
            *(INDENT + line for line in sweep),
            *epilogue,
        ]

    def _spacing(self) -> str:
        """Tiles may shrink to suit an input only if products with it are all their real work."""
        statements = [x for nest in self.nests[1] for x in nest.statements]
        if any(self.shapes[x.node] for x in statements if x.node in self.plan.axis):
            return ""
        found = (a for x in statements if x.volume for a in self.entries.within(x.value))
        source = next(
            (
                a.node
                for a in found
                if a.is_external and ":0" in a.index and a.node in self.plan.axis
            ),
            None,
        )
        return f"{self.signature.namer(source)}.strides[{self.plan.axis[source]}]" if source else ""

    def _long_shape(self, node: Node) -> Shape:
        return tuple(node.shape[axis] for axis in self.lowering.long_axes(node.shape))

    def _lowered(self, node: Node) -> Iterator[Statement]:
        for statement in self.lowering.statements(node):
            loops = {self.signature.loop(depth) for depth in range(len(statement.extents))}
            is_trivial = self._places(statement) == sorted(loops, key=self.signature.depth)
            is_trivial &= statement.extents == self.shapes[node] and node not in self.sums
            reduces = statement.mode in _ACROSS
            yield replace(statement, mode="set") if reduces and is_trivial else statement

    def _places(self, statement: Statement) -> list[str]:
        return [statement.target[axis] for axis in self.lowering.long_axes(statement.node.shape)]

    def _reads(self, statement: Statement) -> list[Access]:
        is_call = statement.mode == "call"
        code = " ".join([statement.value, *(() if is_call else statement.target)])
        accesses = (x for x in self.entries.within(code) if not x.is_external)
        return [x for x in accesses if x.node is not statement.node or statement.mode == "export"]

    def _is_plain_product(self, statement: Statement | None) -> bool:
        return bool(statement and len(statement.volume) == 2 and not statement.extents)

    def _can_stream(self, node: Node) -> bool:
        """Whether an input is only ever one factor of a plain matrix product."""
        return len(self.shapes[node]) == 1 and all(
            self._is_plain_product(statement)
            and sum(isinstance(access.node.op, Variable) for access in found) == 1
            for statement, found in self.reads.items()
            if any(access.node is node for access in found)
        )

    def _declarations(self) -> Iterator[str]:
        arrays = [nodes for nodes in self.storage.arrays if nodes[0] not in self.sums]
        for node, *heirs in [*arrays, *([node] for node in self.kernel.sweep.sums)]:
            operands = list(map(self.signature.size, self.shapes[node]))
            kind = "_Stream" if node in self.streams else "_Tile"
            if node not in self.plan.axis:
                kind = "_Sum" if node in self.sums else "_scratch"
            if node in self.sums and (node in self.calls or isinstance(node.op, ScatterAdd)):
                kind = "_Table"
            if kind == "_Table" and self._is_plain_product(self.calls.get(node)):
                factors = [access.node for access in self.reads[self.calls[node]]]
                along = [f"along={i}" for i, x in enumerate(factors) if x in self.streams]
                kind, operands = "_StreamTable" if along else "_Table", operands + along
            name = self.signature.local(node)
            yield f"{name} = {kind}({', '.join(operands)})"
            yield from (f"{self.signature.local(heir)} = {name}" for heir in heirs)

    def _only_exports(self, nest: Nest) -> bool:
        """Whether threads can divide its rows: it follows a sweep, and keeps nothing for later."""
        is_late = bool(self.nests[1]) and nest in self.nests[2] and len(nest.extents) > 1
        return is_late and all(
            x.mode == "export" or (x.mode == "set" and x.node not in self.arrays)
            for x in nest.statements
        )

    def _nest(self, nest: Nest, is_once: bool) -> Iterator[str]:
        """Where the examples are absent, the innermost loop runs along the lanes."""
        depth = len(nest.extents)
        loops = [self.signature.loop(level) for level in range(depth)]
        before: list[list[str]] = [[] for _ in range(depth + 1)]
        after: list[list[str]] = [[] for _ in range(depth + 1)]
        body: list[str] = []
        for statement in nest.statements:
            node, mode = statement.node, statement.mode
            if self.storage.merged.get(node) is statement:
                continue
            value, places = self._code(statement.value), self._places(statement)
            if mode == "call":
                body.append(value)
                continue
            place = self._access(Access(node, statement.target, mode == "export"))
            if mode not in _STARTS or node in self.sums:
                is_sum = mode == "sum"
                body.append(f"{tidy(place)} {'+=' if is_sum else '='} {value}")
                continue
            if is_once and loops and loops[-1] not in words_in(" ".join(places)):
                value = f"{_ACROSS[mode]}({value})"
            level = depth - 1 if mode == "cumsum" else len(places)
            is_prefix = places == loops[:level] and self.shapes[node] == nest.extents[:level]
            name, start = self.signature.local(node), _STARTS[mode]
            if mode != "cumsum" and not is_prefix:
                before[0].append(f"{name}.fill({start})")
                combined = f"+= {value}" if mode == "sum" else f"= _v{mode}imum({place}, {value})"
                body.append(f"{tidy(place)} {combined}")
                continue
            running = self.signature.fresh(f"{name}_so_far") if places or is_once else name
            before[level].append(
                f"{running} = _Running({f'_double({start})' if is_once else start})"
            )
            is_sum = mode in ("sum", "cumsum")
            update = f" += {value}" if is_sum else f".update(_v{mode}imum({running}, {value}))"
            body.append(running + update)
            if running != name:
                final = f"_real({running})" if is_once else running
                (body if mode == "cumsum" else after[level]).append(f"{tidy(place)} = {final}")
        for level in range(depth):
            walk = "_runs" if is_once and level == depth - 1 else "_range"
            walk = "_share" if level == 0 and self._only_exports(nest) else walk
            header = f"for {loops[level]} in {walk}({self.signature.size(nest.extents[level])}):"
            yield from (INDENT * level + line for line in [*before[level], header])
        for level in range(depth, -1, -1):
            lines = [*before[depth], *body] if level == depth else []
            yield from (INDENT * level + line for line in [*lines, *after[level]])

    def _code(self, code: str) -> str:
        accesses = self.entries.accesses
        return tidy(TOKEN.sub(lambda match: f"({self._access(accesses[int(match[1])])})", code))

    def _access(self, access: Access) -> str:
        node, index = access.node, access.index
        if access.is_external:
            name, index = self.signature.external(node, index)
        elif node in self.storage.merged:
            return self._code(self.storage.merged[node].value)
        elif node not in self.arrays:
            return self.signature.local(node)
        else:
            name = self.signature.local(node)
            index = tuple(index[axis] for axis in self.lowering.long_axes(node.shape))
            if not index:
                return f"{name}[()]"
        whole = [place for place in index if place.startswith(":")]
        places = [":" if place in whole else self._code(place) for place in index]
        subscript = f"[{', '.join(places)}]" * (len(whole) < len(index))
        return name + subscript + ".T" * (whole != sorted(whole))


def _work(statement: Statement) -> sympy.Expr:
    function = ew.function_of(statement.node)
    cost = _COSTS.get(function, 20) if function and statement.mode == "set" else 1
    return cost * count([*statement.extents, *statement.volume])
