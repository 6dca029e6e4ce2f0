"""What the bodies of one program share: names, memory orders and the spelling of sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import sympy

from symgrad.graph.leaves import Variable
from symgrad.graph.nesting import Loop
from symgrad.graph.node import Node, Size, SizeSpeller, size_symbol
from symgrad.graph.traverse import topological
from symgrad.optimize.graph import HINT, UNSCALED
from symgrad.optimize.schedule import Schedule
from symgrad.optimize.segments import Segment, segmented
from symgrad.targets.identifiers import unused
from symgrad.targets.loop_lines import TYPES
from symgrad.targets.naming import Namer
from symgrad.targets.numpy.memory_order import AS_IT_COMES, Group, groups, pair_arrays
from symgrad.targets.program import Program
from symgrad.targets.spelling import spell_size

# Of a statement, before it is indented.
LONGEST_LINE = 80


@dataclass(frozen=True)
class Context:
    program: Program
    plan: Schedule

    @cached_property
    def namer(self) -> Namer:
        segments = self.segments.values()
        wholes = {
            part: whole for x in segments for whole, part in (*x.parts.items(), *x.updates.items())
        }
        namer = Namer(self.program, self.names, self.plan.results, wholes)
        for size in self._segment_sizes if segments else ():
            namer.fresh(size.name)
        return namer

    @cached_property
    def _segment_sizes(self) -> tuple[sympy.Symbol, sympy.Symbol]:
        first, span = (unused(name, self.program.reserved) for name in ("first", "span"))
        return sympy.Symbol(first, integer=True, nonnegative=True), size_symbol(span)

    @cached_property
    def segments(self) -> dict[Loop, Segment]:
        """For each loop that some work can leave."""
        loops = (loop for stage in self.plan.stages for loop in stage.loops.values())
        segments = (segmented(loop, *self._segment_sizes, self.plan.names) for loop in loops)
        return {segment.loop: segment for segment in segments if segment.pays}

    @cached_property
    def names(self) -> dict[Node, str]:
        in_segments = {x: name for item in self.segments.values() for x, name in item.names.items()}
        return in_segments | dict(self.plan.names)

    @cached_property
    def named(self) -> frozenset[Node]:
        """The model's own steps: they keep their names and their statements."""
        names = self.names.items()
        return frozenset(x for x, name in names if name[0] != HINT and not name.endswith(UNSCALED))

    @cached_property
    def _all_groups(self) -> list[Group]:
        return groups(topological(self.plan.results), self.plan.axis)

    @cached_property
    def groups(self) -> list[Group]:
        return [x for x in self._all_groups if x.is_free]

    @cached_property
    def leaders(self) -> dict[Node, str]:
        """The inputs in rows whose layout may decide their group's, and the variable for that."""
        axis = self.plan.axis
        in_rows = (x for x in self.groups if x.inputs and not any(map(axis.get, x.nodes)))
        return {group.inputs[0]: self.namer.fresh("order") for group in in_rows}

    @cached_property
    def orders(self) -> dict[Node, str]:
        """Code for each array's memory order."""
        orders = dict.fromkeys(pair_arrays(topological(self.plan.results), self.plan.axis), '"F"')
        for group in self.groups:
            chosen = self.leaders.get(group.inputs[0]) if group.inputs else None
            for node in group.nodes:
                if node in group.inputs or not isinstance(node.op, Variable):
                    orders[node] = chosen or ('"C"' if self.plan.axis[node] else '"F"')
        images = (node for group in self._all_groups if group.has_images for node in group.nodes)
        for node in images:
            is_rows = node.ndim == 2 and not self.plan.axis[node] and not node.turns
            if not isinstance(node.op, Variable):
                orders[node] = '"F"' if is_rows else AS_IT_COMES
        return orders

    @cached_property
    def empty(self) -> str:
        """The variable that stands in for np.empty."""
        return self.namer.fresh("empty")

    @cached_property
    def length(self) -> str:
        """The variable for the number of examples in a block."""
        return self.namer.fresh("length")

    @cached_property
    def part_names(self) -> list[str]:
        """For the arguments of a lambda."""
        return [self.namer.fresh(name) for name in ("part", "other")]

    def size(self, size: Size) -> str:
        return spell_size(size, self.program.rename)

    def size_in_part(self, length: str) -> SizeSpeller:
        """Spells sizes for some of the examples, whose number is the code `length`."""
        examples, rename = str(self.plan.examples), self.program.rename
        return partial(spell_size, rename=lambda name: length if name == examples else rename(name))

    def scalars(self) -> list[str]:
        """In a loop, an array without axes would be ten times slower than a NumPy scalar."""
        reads = (
            x for stage in self.plan.stages for loop in stage.loops.values() for x in loop.reads
        )
        names = dict.fromkeys(
            self.namer(x) for x in reads if isinstance(x.op, Variable) and not x.shape
        )
        return [f"{', '.join(names)} = {', '.join(f'{x}[()]' for x in names)}"] if names else []

    def conversions(self, used: Sequence[Node]) -> list[str]:
        """Inputs that hold the examples come in the user's type and layout."""
        codes = {}
        for node in used:
            is_data = isinstance(node.op, Variable) and node.op.role != "seed"
            if is_data and self.plan.examples in node.shape:
                name, order = self.namer(node), self.orders.get(node)
                option = f", order={order}" if order else ""
                codes[name] = f"np.asarray({name}, {TYPES[node.kind]}{option})"
                if self.program.sparse.covers(node):
                    codes[name] = f"{name}.astype(dtype{option}, copy=False)"
        together = f"{', '.join(codes)} = {', '.join(codes.values())}"
        if codes and len(together) < LONGEST_LINE:
            return [together]
        return [f"{name} = {code}" for name, code in codes.items()]
