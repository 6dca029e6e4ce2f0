"""Turns nodes into equations: picks matrix or index notation, and abbreviates what is too long."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from enum import Enum, auto
from functools import partial
from itertools import pairwise

from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import InverseGaps
from symgrad.graph.elementwise import Apply
from symgrad.graph.indexing import Diagonal, Gather
from symgrad.graph.leaves import Constant, Step, name_of
from symgrad.graph.loops import Carry, Stacked
from symgrad.graph.movement import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose, broadcast
from symgrad.graph.nesting import value_operands
from symgrad.graph.node import Node, Shape, Size, make, padded
from symgrad.graph.noise import Noise
from symgrad.graph.norm import Norm
from symgrad.graph.products import weighted_square
from symgrad.graph.reduction import AlongAxes, Reduce
from symgrad.graph.traverse import topological, users
from symgrad.graph.unit_axes import long_axes, only_adds_unit_axes
from symgrad.printout.algebra.expansion import as_reshape
from symgrad.printout.algebra.simplify import Algebra
from symgrad.printout.algebra.triangles import is_lower_half, under_tril, without_idle_mask
from symgrad.printout.blocks import Equation
from symgrad.printout.notation.cases import by_winner, rivals_in
from symgrad.printout.notation.formulas import BY_POSITION, Notation, traced
from symgrad.printout.notation.indices import Indices
from symgrad.printout.notation.matrices import (
    is_matrix_product,
    kronecker_factors,
)
from symgrad.printout.notation.parts import is_named, operands, parts, saved_value
from symgrad.printout.notation.reshapes import is_flattening, is_unflattening, merged_axes, regroups
from symgrad.printout.notation.stacks import is_stack_of_matrices, matrix_axes
from symgrad.printout.notation.typeset import Math
from symgrad.printout.notation.unguarded import asks_for_any, unguarded, without_test_for_any
from symgrad.printout.notation.windows import slid_array

# The lengths, in nodes, from which a part gets a name: if it stands twice in one equation,
# if it stands in several, and in any case.
_LONG_IF_REPEATED, _LONG_IF_SHARED, _TOO_LONG = 12, 20, 80
# A side that is no node, such as a derivative, given the indices of its equation.
Side = Callable[[Indices], Math]


class Form(Enum):
    ARRAYS = auto()  # whole arrays, unless only indices can say what is meant
    EXAMPLE = auto()  # one example, whose vectors stay whole
    MATRICES = auto()  # one example of a stack of matrices; see `is_stack_of_matrices`
    ENTRY = auto()  # one number


class Equations:
    """Writes the equations of one part of a document. An abbreviation is defined once in it."""

    def __init__(
        self, notation: Notation, steps: Sequence[Node], taken: int = 0, is_thorough: bool = False
    ) -> None:
        """The reader knows `steps` by name. Any other step is defined where it is first used.

        If `is_thorough`, each formula takes its shortest form, however unlike the code's.
        """
        self._typed = set(notation.typed)
        self._algebra = Algebra(notation.symmetry, self._text, self._typed, steps, is_thorough)
        # Then such a test may be the author's own, and no guard.
        self._asks_for_any = any(x.kind == "bool" and asks_for_any(x) for x in notation.typed)
        self._rivals = rivals_in(notation.typed)
        self.taken = taken
        self.notation = notation
        self._defined = {name_of(step) for step in steps}
        notation.turns.learn(steps)
        self._shared = {x for x, readers in users(topological(steps)).items() if len(readers) > 1}
        self._introduced: dict[Node, Node] = {}
        self._short: dict[Node, Node] = {}
        self._abbreviations: set[str] = set()
        self._pending: list[Node] = []
        self._stem = notation.symbols.unused_stem()

    def afresh(self, steps: Sequence[Node]) -> "Equations":
        """For a later part that stands alone. It reuses neither abbreviations nor their names."""
        return Equations(self.notation, steps, self.taken)

    def write(
        self,
        nodes: Sequence[Node],
        form: Form = Form.ARRAYS,
        left: Side | None = None,
        second: Side | None = None,
        shape: Shape | None = None,
    ) -> list[Equation]:
        """`nodes` set equal, then any new abbreviations.

        `left` and `second` are further sides, whose indices run over `shape`.
        """
        short = [self.shortened(node) for node in nodes]
        return [self._equation(short, form, left, second, shape), *self.definitions()]

    def equation(self, short: Node, left: Side) -> Equation:
        """`left` set equal to a node that is `shortened` already."""
        return self._equation([short], Form.ARRAYS, left)

    def carry(self, carry: Node, count: Size, value: Node) -> list[Equation]:
        """What the turn with this count finds in `carry`. Nothing, if its name says so already."""
        assert isinstance(carry.op, Carry)
        turn = carry.op.turn

        def left(indices: Indices) -> Math:
            with self.notation.in_turn(turn, count):
                return self.notation.at(carry, indices)

        lines = self.write([value], left=left, shape=carry.shape)
        return lines if len(lines[0].sides) > 1 else []

    def introduce(self, node: Node) -> list[Equation]:
        """From here on `node` goes by the next abbreviation."""
        step = make(Step(self._next_abbreviation()), self.shortened(node))
        self._introduced[node] = step
        return [self._equation([step, step.args[0]], Form.ARRAYS), *self.definitions()]

    def _next_abbreviation(self) -> str:
        self.taken += 1
        return f"{self._stem}_{self.taken}"

    def define(self, step: Node, form: Form = Form.ARRAYS) -> list[Equation]:
        return self._definition(step, self.shortened(step.args[0]), form) + self.definitions()

    def definitions(self) -> list[Equation]:
        """Of the abbreviations made since the last call."""
        found = []
        while self._pending:
            step = self._pending.pop()
            is_abbreviation = name_of(step) in self._abbreviations
            formula = step.args[0] if is_abbreviation else self.shortened(step.args[0])
            found += self._definition(step, formula, Form.ARRAYS)
        return found

    def _definition(self, step: Node, formula: Node, form: Form) -> list[Equation]:
        """Nothing, if the notation says it already."""
        self._defined.add(name_of(step))
        equation, turns = self._equation([step, formula], form), self.notation.turns
        if len(equation.sides) > 1 and name_of(step) in turns.filled:
            with turns.apart(step):
                equation = self._equation([step, formula], form)
        return [equation] if len(equation.sides) > 1 else []

    def _equation(
        self,
        nodes: Sequence[Node],
        form: Form,
        left: Side | None = None,
        second: Side | None = None,
        shape: Shape | None = None,
    ) -> Equation:
        notation = self.notation
        shape = shape or max((x.shape for x in nodes), key=lambda s: (len(long_axes(s)), len(s)))
        # A scalar has no entries to spell out, so its products can stay whole.
        products = (x for x in parts(nodes) if isinstance(x.op, Contract))
        is_whole = not long_axes(shape) and not any(map(self.needs_indices, products))
        expands = form is Form.ENTRY or not (is_whole or notation.keeps_products)
        if form is Form.MATRICES and not is_stack_of_matrices(nodes[-1], notation.examples):
            form = Form.ARRAYS
        is_plain = form is Form.MATRICES or all(self._is_entry_for_entry(x, shape) for x in nodes)
        if not is_plain and any(map(self.needs_indices, nodes)):
            form = Form.ENTRY
        example = notation.example_axis(shape)
        axes = [example] if form is not Form.ARRAYS and example is not None else []
        if form is Form.MATRICES:
            axes = [
                a for a in range(len(shape)) if a not in matrix_axes(nodes[-1], notation.examples)
            ]
        merged = (
            merged_axes(nodes, notation.examples)[nodes[-1]] if nodes[-1].shape == shape else {}
        )
        with (
            notation.over_heads() if form is Form.MATRICES else nullcontext(),
            notation.indexing(
                shape, None if form is Form.ENTRY else axes, nodes, merged
            ) as indices,
        ):
            write = notation.entry if form is Form.ENTRY and expands else notation.at
            there = partial(write, indices=indices)
            is_number = form is Form.ENTRY or not long_axes(shape)
            sides = [self.in_cases(x, there) if is_number else there(x) for x in nodes]
            first = left(indices) if left else sides.pop(0)
            sides = [second(indices), *sides] if second else sides
        # A side that the next one only reorders says nothing.
        kept = [a for a, b in pairwise(sides) if _letters(a) != _letters(b)] + sides[-1:]
        distinct = {side.latex: side for side in [first, *kept]}
        return Equation(tuple(distinct.values()), tuple(nodes))

    def in_cases(self, node: Node, write: Callable[[Node], Math]) -> Math:
        """One number, as two cases if it has the slope of a maximum for a factor."""
        return by_winner(node, self._rivals, write) or write(node)

    def _is_entry_for_entry(self, root: Node, shape: Shape) -> bool:
        """Whether all its arrays have this shape, so that their indices would say nothing."""
        if is_unflattening(root, self.notation.examples):
            return not self.needs_indices(root.args[0])
        return len(shape) > 2 and all(
            x.shape in ((), shape) and (is_named(x) or isinstance(x.op, Apply | Constant | Noise))
            for x in parts([root])
        )

    def needs_indices(self, root: Node) -> bool:
        """Whether matrix notation would leave the reader guessing which axis is which."""

        def stop(node: Node) -> bool:
            is_part_of_name = isinstance(node.op, Slice) and is_named(node.args[0])
            is_plain = is_named(node) or is_part_of_name or _is_one_turn(node)
            is_plain |= is_flattening(node, self.notation.examples) and is_named(node.args[0])
            return is_plain or is_lower_half(node) or bool(weighted_square(node) or arguments(node))

        def arguments(node: Node) -> list[Node]:
            """Of tr, tril, diag or ⊗. In a sum, the entries of a diagonal read better."""
            is_diag = isinstance(node.op, Diagonal) and node.ndim == 1 and bool(root.shape)
            matrix = node.args[0] if is_diag else traced(node) or under_tril(node)
            return [matrix] if matrix else kronecker_factors(node)

        if is_lower_half(root) or isinstance(root.op, InverseGaps):
            return True

        for node in parts([root], stop):
            op = node.op
            if saved_value(node) or (_is_one_turn(node) and node.ndim <= 2):
                continue
            if isinstance(op, Pad | Concatenate) and any(map(self._runs_over_turns, node.shape)):
                return True
            if matrices := arguments(node):
                if any(map(self.needs_indices, matrices)):
                    return True
                continue
            if is_lower_half(node):
                continue
            if (square := weighted_square(node)) and self.needs_indices(square[1]):
                return True
            # Axes of length 1 that a formula only passes through do not count.
            is_passing = not is_named(node) and not isinstance(op, Transpose)
            rank = len(long_axes(node.shape)) if is_passing else node.ndim
            if rank > 2 or isinstance(op, BY_POSITION):
                return True
            if isinstance(op, Contract) and not is_matrix_product(node):
                return True
            if isinstance(op, Reduce) and long_axes(node.shape):
                if isinstance(op, Norm):
                    return True
                summed = {node.args[0].shape[axis] for axis in op.axes}
                if not summed <= {1, self.notation.examples}:
                    return True
            is_softmax = isinstance(op, AlongAxes) and not isinstance(op, Reduce)
            if is_softmax and not self.notation.runs_over_one_example(node):
                return True
            if op.broadcasts and not is_named(node) and any(_is_turned(x, root) for x in node.args):
                return True
        return False

    def _text(self, node: Node) -> str | None:
        return None if self.needs_indices(node) else self.notation.whole(node).text

    def _runs_over_turns(self, size: Size) -> bool:
        return self.notation.counter_along(size) is not None

    def is_stack_of_matrices(self, root: Node) -> bool:
        return is_stack_of_matrices(self.simplified(root), self.notation.examples)

    def shortened(self, root: Node) -> Node:
        """`root` with names for its long parts, so that what is printed grows as the graph does."""

        def stop(node: Node) -> bool:
            return is_named(node) or node in self._short

        root = self.simplified(root)
        order = topological([root], stop, value_operands)
        uses = Counter(arg for node in order if not stop(node) for arg in node.args)
        entrywise = {*filter(is_lower_half, order), *filter(None, map(self._merged_entries, order))}
        entrywise.update(filter(None, (slid_array(node) for node in order if not stop(node))))
        new: dict[Node, Node] = {}
        length: dict[Node, int] = {}
        for node in order:
            new[node], length[node] = self._short.get(node, node), 1
            if not stop(node):
                new[node] = make(node.op, *(new.get(arg, arg) for arg in node.args))
                length[node] += sum(length.get(arg, 0) for arg in operands(node))
            limit = _LONG_IF_SHARED if node in self._shared else _TOO_LONG
            limit = _LONG_IF_REPEATED if uses[node] > 1 else limit
            is_gaps = isinstance(node.op, InverseGaps)
            is_long = length[node] > limit or ((is_gaps or node in entrywise) and not stop(node))
            if node is not root and is_long and not _is_bookkeeping(node):
                name = self.notation.name_of_gaps(node) if is_gaps else None
                name = name or self._next_abbreviation()
                new[node] = self._short[node] = make(Step(name), new[node])
                self._abbreviations.add(name)
                length[node] = 1
            op = new[node].op
            if isinstance(op, Step) and op.name not in self._defined and not saved_value(node):
                self._defined.add(op.name)
                self._pending.append(new[node])
        return new[root]

    def _merged_entries(self, node: Node) -> Node | None:
        """What a reshape is given, if only indices can say it and none can pass the reshape."""
        if not isinstance(node.op, Reshape) or only_adds_unit_axes(node) or kronecker_factors(node):
            return None
        (x,) = node.args
        if self.notation.reckons and regroups(node, self.notation.examples):
            return None
        return x if max(x.ndim, node.ndim) > 2 and self.needs_indices(x) else None

    def simplified(self, root: Node) -> Node:
        """`root` as it is to be printed, before anything is abbreviated."""
        plain = self._plain(root)
        simple = self._algebra.simplified(plain)
        # The algebra may have looked into a step, where there are guards again.
        return plain if simple is plain else self._plain(simple)

    def _plain(self, root: Node) -> Node:
        """`root` without guards and blank steps, and with the names that its parts were given."""
        turns, typed = self.notation.turns, self.notation.typed
        known = {x: y for x, y in turns.updates.items() if x is not root} | self._introduced
        self._defined |= set(map(name_of, known.values()))

        def stop(node: Node) -> bool:
            return (is_named(node) and not turns.is_blank(node)) or node in known

        new: dict[Node, Node] = {}
        for node in topological([root], stop, value_operands):
            if stop(node):
                new[node] = known.get(node, node)
            elif turns.is_blank(node):
                new[node] = new[node.args[0]]
            else:
                args = [new.get(arg, arg) for arg in node.args]
                if not node.op.broadcasts:  # a mask that is gone may have given the shape
                    args = [broadcast(x, old.shape) for x, old in zip(args, node.args, strict=True)]
                rebuilt = without_idle_mask(as_reshape(make(node.op, *args)))
                new[node] = rebuilt if node in typed else unguarded(rebuilt)
                if not self._asks_for_any:
                    new[node] = without_test_for_any(new[node])
            if node in self._shared:
                self._shared.add(new[node])
            if node in typed:
                self._typed.add(new[node])
        return new[root]


def _is_one_turn(node: Node) -> bool:
    """Such as X[:, t], where the index can travel down to the names."""
    if not isinstance(node.op, Gather) or any(key.shape for key in node.args[1:]):
        return False
    return (
        bool(node.turns)
        and not saved_value(node)
        and all(
            is_named(x) or isinstance(x.op, Apply | Constant | Transpose | Slice | Broadcast)
            for x in parts(node.args[:1])
        )
    )


def _is_bookkeeping(node: Node) -> bool:
    """What only stacks the turns or picks one out has no meaning of its own to name."""
    is_position = node.kind == "int" and not node.shape
    return is_position or isinstance(node.op, Stacked) or saved_value(node) is not None


def _letters(x: Math) -> list[str]:
    return sorted(re.sub(r"[ ()·]", "", x.text))


def _is_turned(operand: Node, root: Node) -> bool:
    """A vector that gets a new axis in order to stretch along it, as in `x[:, None] - x`."""
    if not isinstance(operand.op, Reshape) or not only_adds_unit_axes(operand):
        return False
    ndim = max(operand.ndim, operand.args[0].ndim)
    is_moved = padded(operand.shape, ndim) != padded(operand.args[0].shape, ndim)
    return is_moved and len(long_axes(operand.shape)) < len(long_axes(root.shape))
