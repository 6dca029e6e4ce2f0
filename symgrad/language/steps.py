"""The named steps of a model, from their making to their final names."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from symgrad.graph.leaves import Step
from symgrad.graph.local_names import LocalName, formulas
from symgrad.graph.loops import in_each_turn, stacked, turn_of
from symgrad.graph.node import Node, make
from symgrad.graph.origins import Origin
from symgrad.graph.reduction import Reduce
from symgrad.graph.traverse import dependents, rewrite, topological
from symgrad.language import limits
from symgrad.language.kinds import HeldAs
from symgrad.language.values import Refusal, Value


@dataclass
class Made:
    node: Node
    written: str
    origin: Origin
    # A name in a def, which gives way to the model's own.
    is_local: bool
    # A sum that a loop is still adding to has no value of its own in each turn.
    is_partial_sum: bool = False


class Steps:
    def __init__(self) -> None:
        self.made: list[Made] = []
        self._locals: dict[Node, LocalName] = {}
        # The same by their formulas, once the steps have their final names.
        self.local_names: dict[Node, LocalName] = {}

    def add(self, name: str, value: Node, origin: Origin, is_local: bool) -> Node:
        if len(self.made) == limits.STEPS:
            raise Refusal(
                f"the model passes the limit of {limits.STEPS:,} steps once its loops are unrolled",
                "Use fewer turns, or operate on whole arrays instead of looping.",
            )
        # Which assignment is the last, and keeps the name, shows only at the end.
        step = make(Step(f"{len(self.made)}", name), value)
        self.made.append(Made(step, name, origin, is_local))
        return step

    def note_locals(
        self, given: Mapping[str, Value], assigned: Sequence[tuple[str, Node]], is_library: bool
    ) -> None:
        """A call's names. Of the library, only a function that normalizes shows its workings."""
        if is_library and not any(isinstance(x.op, Reduce) and x.op.keepdims for _, x in assigned):
            return
        self._locals |= {value: LocalName(name) for name, value in assigned if name != "_"}
        for name, value in given.items():
            if isinstance(value, Node) and not is_library:
                self._locals.setdefault(value, LocalName(name, "parameter"))

    def note_result(self, function: str, value: Value) -> None:
        if isinstance(value, Node):
            self._locals.setdefault(value, LocalName(function, "result"))

    def kept(self, first: int = 0) -> list[Made]:
        return [step for step in self.made[first:] if not step.is_partial_sum]

    def end_loop(self, loop: Node, first: int, sums: Sequence[Node]) -> None:
        """Each step from the `first` on now stands for its values in all the turns, stacked."""
        turn = turn_of(loop)
        inside = [step for step in self.kept(first) if turn in step.node.turns]
        order = topological([step.node for step in inside], lambda node: not node.turns)
        partial_sums = dependents(order, sums)
        for step in inside:
            node, step.is_partial_sum = step.node, step.node in partial_sums
            values = node if in_each_turn(node) is node else node.args[0]
            step.node = make(node.op, stacked(loop, values))
            step.origin = replace(step.origin, stacked=(turn, *step.origin.stacked))

    def renamed(self, declared: Collection[str], others: Collection[str]) -> list[Node]:
        """The kept steps. The last assignment keeps a name, and earlier ones are h_1, h_2, ..."""
        last = {x.written: x for x in self.kept() if x.is_local and x.written not in others}
        last |= {step.written: step for step in self.kept() if not step.is_local}
        taken = {*declared, *others, *last}
        numbers: Counter[str] = Counter()
        names = []
        for step in self.made:
            unique = name = step.written
            if not step.is_partial_sum and (step is not last.get(name) or name in declared):
                while unique in taken:
                    numbers[name] += 1
                    unique = f"{name}_{numbers[name]}"
                taken.add(unique)
            names.append(unique)

        def rename(node: Node) -> Node | None:
            if isinstance(node.op, HeldAs):
                return node.args[0]
            if not isinstance(node.op, Step):
                return None
            return make(Step(names[int(node.op.name)], node.op.written), *node.args)

        nodes = [step.node for step in self.kept()]
        new = rewrite(nodes, rename)
        used = {new[value]: name for value, name in self._locals.items() if value in new}
        typed = formulas(used)
        self.local_names = {typed[value]: name for value, name in used.items()}
        return [new[node] for node in nodes]
