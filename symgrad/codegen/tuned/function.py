"""One program as a function: what runs once, and an inner function for each sweep."""

from collections import Counter
from collections.abc import Mapping, Sequence

import sympy

from symgrad.codegen.naming import Namer
from symgrad.codegen.program import Program
from symgrad.codegen.schedule import Schedule, Stage
from symgrad.codegen.spelling import spell_size, tidy
from symgrad.codegen.tuned.body import Body, Context
from symgrad.codegen.tuned.layout import is_matrix_product, memory_orders
from symgrad.codegen.tuned.memory import Memory
from symgrad.codegen.wrapping import INDENT, listed, tupled
from symgrad.graph.elementwise import cast, function_of, is_static
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node, count, show_shape
from symgrad.graph.traverse import topological, users

_TYPES = {"float": "dtype", "int": "np.intp", "bool": "bool"}


def function_lines(program: Program, plan: Schedule) -> list[str]:
    return _Function(program, plan).lines()


class _Function:
    def __init__(self, program: Program, plan: Schedule) -> None:
        self.program, self.plan = program, plan
        order = topological(plan.results)
        self.readers = users(order)
        self.namer = Namer(program, plan.names, plan.results)
        self.context = Context(program, plan, self.namer, memory_orders(order, plan.axis))
        # A sweep stands among the outer nodes as its first result, which reads all that it does.
        self.sweeps: dict[Node, Stage] = {}
        nodes: list[Node] = []
        operands: dict[Node, Sequence[Node]] = {}
        for stage in plan.stages:
            if stage.blocked:
                made = stage.sums + stage.stores
                self.sweeps[made[0]] = stage
                nodes += made
                operands |= dict.fromkeys(made, ()) | {made[0]: stage.reads}
            else:
                nodes += _eager(stage.nodes, plan.axis)
                operands |= {node: node.args for node in stage.nodes}
        self.swept = {x for stage in self.sweeps.values() for x in stage.sums + stage.stores}
        shared = [x for stage in self.sweeps.values() for x in stage.reads]
        memory = Memory(
            nodes,
            operands,
            plan.results,
            {*self.context.named, *shared, *self.swept},
            given=self.swept,
        )
        self.outer = Body(self.context, memory, {}, lambda size: spell_size(size, program.rename))

    def lines(self) -> list[str]:
        program, outer = self.program, self.outer
        arguments = [
            f"{program.rename(x.op.name)}: Array"
            for x in program.variables
            if isinstance(x.op, Variable)
        ]
        arguments += [f"{program.rename(size)}: int" for size in program.sizes] + ["dtype: Any"]
        self.sweep = self.namer.fresh("sweep")
        arguments += [f"{self.sweep}: Any = _sweep"] * bool(self.sweeps)
        whole = [x for x in outer.memory.nodes if x not in self.swept]
        lines = self._conversions(
            [*(arg for node in whole for arg in node.args), *self.plan.results]
        )
        lines += outer.lines(
            {
                node: self._sweep(self.sweeps[node]) if node in self.sweeps else []
                for node in outer.memory.nodes
                if node in self.swept
            }
        )
        lines.append(
            f"return {listed(self._returned())}"
            if len(self.plan.results) > 1
            else f"return {tupled(self._returned())}"
        )
        head = f"def {program.name}({', '.join(arguments)}) -> tuple[Array, ...]:"
        return [head, *_indented(lines)]

    def _conversions(self, used: Sequence[Node]) -> list[str]:
        """Inputs come in the user's type and layout."""
        lines = []
        for node in dict.fromkeys(used):
            op = node.op
            if (
                isinstance(op, Variable)
                and op.role in ("input", "index")
                and self.plan.examples in node.shape
            ):
                order = self.context.orders.get(node) if self._is_read_entrywise(node) else None
                option = f', order="{order}"' if order else ""
                lines.append(
                    f"{self.namer(node)} = np.asarray({self.namer(node)}, {_TYPES[node.kind]}{option})"
                )
        return lines

    def _is_read_entrywise(self, node: Node) -> bool:
        return any(
            self._is_read_entrywise(x)
            if x.op.is_view
            else function_of(x) or not is_matrix_product(x) and type(x.op).__name__ != "Gram"
            for x in self.readers[node]
        )

    def _returned(self) -> list[str]:
        """Each result in memory of its own."""
        memory, seen, returned = self.outer.memory, set(), []
        for node in self.plan.results:
            code, base = self.outer.operand(node), memory.base.get(node, node)
            is_whole = base in memory.position and count(base.shape) == count(node.shape)
            if not node.shape:
                is_scalar = (
                    function_of(node) not in (cast, None)
                    and not is_static(node)
                    and function_of(node).family != "select"
                )
                if not is_scalar and node not in self.swept:
                    code = f"{_TYPES[node.kind].replace('bool', 'np.bool_')}({code})"
            elif base in seen or not is_whole or not memory.is_rearranged(node):
                code = f"{code}.copy()"
            seen.add(base)
            returned.append(tidy(code))
        return returned

    def _sweep(self, stage: Stage) -> list[str]:
        plan, namer, outer = self.plan, self.namer, self.outer
        inputs = [node for node in stage.reads if node in plan.axis]
        nodes = _eager(stage.nodes, plan.axis)
        placed = [node for node in stage.stores]
        memory = Memory(
            nodes,
            {x: x.args for x in nodes},
            stage.sums + stage.stores,
            self.context.named,
            placed=placed,
        )
        length = namer.fresh("length")
        used_length: list[bool] = []

        def size(value: sympy.Expr) -> str:
            def rename(name: str) -> str:
                if name == str(plan.examples):
                    used_length.append(True)
                    return length
                return self.program.rename(name)

            return spell_size(value, rename)

        known = {node: outer.name(node) for node in (*stage.reads, *stage.sums, *stage.stores)}
        body = Body(self.context, memory, known, size, stage)
        statements = body.lines({})
        arrays = [*inputs, *stage.stores]
        names = [known[node] for node in arrays]
        start = self._conversions(inputs)
        if used_length:
            start.insert(0, f"{length} = {names[0]}.shape[{plan.axis[arrays[0]]}]")
        sums = [known[node] for node in stage.sums]
        block = namer.fresh("block")
        lines = [
            f"def {block}({', '.join(f'{name}: Array' for name in names)}) -> tuple[Array, ...]:",
            *_indented(
                [*start, *statements, f"return {listed(sums) if len(sums) > 1 else tupled(sums)}"]
            ),
            "",
        ]
        for node in stage.stores:
            option = ', order="F"' * (self.context.orders.get(node) == "F")
            shape = show_shape(node.shape, outer.calls.size)
            lines.append(f"{known[node]} = np.empty({shape}, {_TYPES[node.kind]}{option})")
        shapes = memory.peak(plan.axis) + Counter(node.shape for node in arrays)
        width = sum(times * count(shape) / plan.examples for shape, times in shapes.items())
        summed = sympy.Add(*(count(node.shape) for node in stage.sums))
        call = f"{self.sweep}({block}, {tupled(names)}, {tupled(str(plan.axis[x]) for x in arrays)}, dtype, width={outer.calls.size(sympy.expand(width))}, summed={outer.calls.size(summed)})"
        targets = listed(sums) if len(sums) > 1 else tupled(sums)
        return ["", *lines, f"{targets} = {call}" if sums else call]


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def _eager(nodes: Sequence[Node], axis: Mapping[Node, int]) -> list[Node]:
    """Each sum over the examples follows its last operand, which then can be overwritten sooner."""
    place: dict[Node, tuple[int, int]] = {}
    for index, node in enumerate(nodes):
        is_sum = node not in axis and any(arg in axis for arg in node.args)
        after = max((place[arg][0] for arg in node.args if arg in place), default=index)
        place[node] = (after if is_sum else index, index)
    return sorted(nodes, key=place.__getitem__)
