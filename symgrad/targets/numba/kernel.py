"""Prints the body of a kernel."""

from collections.abc import Iterator

from symgrad.graph.indexing import ScatterAdd
from symgrad.graph.node import Node
from symgrad.targets.numba.entries import TOKEN, Access
from symgrad.targets.numba.kernel_plan import Layout
from symgrad.targets.numba.nests import Nest
from symgrad.targets.numba.statements import Statement
from symgrad.targets.plumbing import words_in
from symgrad.targets.spelling import tidy
from symgrad.targets.wrapping import INDENT

_STARTS = {"sum": "0", "cumsum": "0", "max": "-np.inf", "min": "np.inf"}
_ACROSS_LANES = {"sum": "_total", "max": "_largest", "min": "_smallest"}


class KernelPrinter:
    """Printing fills in the layout's signature."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.signature = layout, layout.signature

    def lines(self) -> list[str]:
        layout, size = self.layout, self.signature.size
        prologue, sweep, epilogue = (
            [line for nest in nests for line in self._nest(nest, nests is not layout.sweep)]
            for nests in (layout.prologue, layout.sweep, layout.epilogue)
        )
        if layout.examples is None:
            return [*self._declarations(), "_begin()", *epilogue]
        source = layout.sole_input()
        spacing = f"{self.signature.namer(source)}.strides[{layout.axis[source]}]" if source else ""
        return [
            *self._declarations(),
            f"_begin(examples={size(layout.examples)}, work={size(layout.work)})",
            *prologue,
            f"for {self.signature.tile} in _tiles({spacing}):",
            *(INDENT + line for line in sweep),
            *epilogue,
        ]

    def _declarations(self) -> Iterator[str]:
        layout = self.layout
        arrays = [nodes for nodes in layout.storage.arrays if nodes[0] not in layout.sums]
        for node, *heirs in [*arrays, *([node] for node in layout.sums)]:
            operands = list(map(self.signature.size, layout.shapes[node]))
            if (along := layout.streamed_axis(node)) is not None:
                operands.append(f"along={along}")
            name = self.signature.local(node)
            yield f"{name} = {self._array_type(node)}({', '.join(operands)})"
            yield from (f"{self.signature.local(heir)} = {name}" for heir in heirs)

    def _array_type(self, node: Node) -> str:
        layout = self.layout
        if node in layout.axis:
            return "_Stream" if node in layout.streams else "_Tile"
        if node not in layout.sums:
            return "_scratch"
        if layout.streamed_axis(node) is not None:
            return "_StreamTable"
        return "_Table" if node in layout.calls or isinstance(node.op, ScatterAdd) else "_Sum"

    def _nest(self, nest: Nest, is_once: bool) -> Iterator[str]:
        """Where the examples are absent, the innermost loop runs along the lanes."""
        depth, shared = len(nest.extents), self.layout.shared_loop(nest)
        # The lines before each loop, then the body, then the lines after each loop.
        places: list[list[str]] = [[] for _ in range(2 * depth + 1)]
        for statement in nest.statements:
            if self.layout.storage.merged.get(statement.node) is not statement:
                for position, line in self._statement(statement, is_once):
                    places[position].append(line)
        for level, extent in enumerate(map(self.signature.size, nest.extents)):
            walk = "_runs" if is_once and level == depth - 1 else "_range"
            bounds = f"*_share({extent})" if level == shared else extent
            places[level].append(f"for {self.signature.loop(level)} in {walk}({bounds}):")
        for position, lines in enumerate(places):
            yield from (INDENT * min(position, 2 * depth - position) + line for line in lines)

    def _statement(self, statement: Statement, is_once: bool) -> Iterator[tuple[int, str]]:
        """Its lines, each with its position in the nest."""
        node, mode, depth = statement.node, statement.mode, len(statement.extents)
        value = self._code(statement.value)
        if mode == "call":
            yield depth, value
            return
        place = tidy(self._access(Access(node, statement.target, mode == "export")))
        if mode not in _STARTS or node in self.layout.sums:
            yield depth, f"{place} {'+=' if mode == 'sum' else '='} {value}"
            return
        loops = tuple(map(self.signature.loop, range(depth)))
        kept = self.layout.long(node, statement.target)
        if is_once and loops and loops[-1] not in words_in(" ".join(kept)):
            value = f"{_ACROSS_LANES[mode]}({value})"
        name, start, adds = self.signature.local(node), _STARTS[mode], mode in ("sum", "cumsum")
        level = depth - 1 if mode == "cumsum" else len(kept)
        is_outermost = (kept, self.layout.shapes[node]) == (
            loops[:level],
            statement.extents[:level],
        )
        if mode != "cumsum" and not is_outermost:
            yield 0, f"{name}.fill({start})"
            yield (
                depth,
                f"{place} += {value}" if adds else f"{place} = _v{mode}imum({place}, {value})",
            )
            return
        # The inner loops give one entry, which can stay in registers.
        total = self.signature.fresh(f"{name}_so_far") if kept or is_once else name
        yield level, f"{total} = _Running({f'_double({start})' if is_once else start})"
        yield (
            depth,
            f"{total} += {value}" if adds else f"{total}.update(_v{mode}imum({total}, {value}))",
        )
        if total != name:
            position = depth if mode == "cumsum" else 2 * depth - level
            yield position, f"{place} = {f'_real({total})' if is_once else total}"

    def _code(self, code: str) -> str:
        accesses = self.layout.entries.accesses
        return tidy(TOKEN.sub(lambda match: f"({self._access(accesses[int(match[1])])})", code))

    def _access(self, access: Access) -> str:
        layout, node = self.layout, access.node
        if access.is_external:
            name, index = self.signature.external(node, access.index)
        elif node in layout.storage.merged:
            return self._code(layout.storage.merged[node].value)
        elif node not in layout.arrays:
            return self.signature.local(node)
        else:
            name, index = self.signature.local(node), layout.long(node, access.index)
            if not index:
                return f"{name}[()]"
        whole = [place for place in index if place.startswith(":")]
        places = [":" if place in whole else self._code(place) for place in index]
        subscript = f"[{', '.join(places)}]" * (len(whole) < len(index))
        return name + subscript + ".T" * (whole != sorted(whole))
