"""The statements of `forward` and `backward`: one for each named step of the derivation."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from symgrad.calculus.record import Derivation
from symgrad.graph import elementwise as ew
from symgrad.graph.decompositions import Part
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Constant, Step, Variable, is_invented, name_of
from symgrad.graph.loops import Final, Stacked
from symgrad.graph.movement import Broadcast
from symgrad.graph.nesting import OUTSIDE, Loop, Within, has_loops, nested_order
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological, users
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.readable_loops import LoopWriter
from symgrad.targets.module.saved_values import Readers, SavedValues, is_constant, start_of
from symgrad.targets.module.statements import Statement
from symgrad.targets.module.value_names import ValueNames, is_entry, may_be_view
from symgrad.targets.spelling import tidy

# An expression's weight counts arithmetic as 1, a function as 3, and a product or a sum as more.
_ELEMENTARY, _COSTLY = 3, 12
# The weight from which an expression gets a name: if one pass uses it twice, if `backward` would
# compute it again, and in any case.
_REPEATED, _RECOMPUTED, _LONGEST = 5, _COSTLY, 80
_REPEATED_IN_TURN = 2


class Listing:
    """Both passes as statements. Shared, costly parts of steps have statements of their own."""

    def __init__(self, derivation: Derivation, identifiers: Identifiers) -> None:
        self.identifiers = identifiers
        self._values = ValueNames(derivation, identifiers)
        self.names = self._values.names
        steps = [step.computed for step in derivation.forward if not is_invented(step.computed)]
        states = list(derivation.next_state.values())
        returned = [*derivation.outputs, *filter(None, [derivation.loss]), *states]
        results = list(derivation.gradients.values())
        self._gradient_steps = [step.gradient for step in derivation.backward]
        backward = [node for node in [*self._gradient_steps, *results] if not node.turns]
        readers = users(topological([*steps, *returned, *backward]))
        saved = SavedValues(steps, readers)
        self._loops = LoopWriter(self._values, saved, self._statements)

        if has_loops(steps):
            steps = [x for x in steps if readers[x] or not _is_superseded(x, saved)]
        # What `backward` needs of each turn, the forward loop must save.
        loops = set(topological([*steps, *returned]))
        stacks = [
            x
            for x in topological(backward)
            if isinstance(x.op, Stacked) and x.args[0] in loops and not x.turns
        ]
        roots = [*steps, *returned, *(x for x in stacks if x not in saved.unsaved)]
        forward = topological(roots)
        wanted = topological([*backward, *map(start_of, saved.unsaved)], set(forward).__contains__)
        self.forward = self._statements(roots, wanted=wanted)
        self.names |= dict.fromkeys(saved.unsaved, "")
        self._values.is_backward = True
        self.backward = self._statements(backward)
        self.predictions = self._owned(derivation.outputs, ())
        self.outputs = self._owned([derivation.loss], ()) if derivation.loss else self.predictions
        self.next_state = dict(zip(derivation.next_state, self._owned(states, ()), strict=True))
        owned = self._owned(results, forward)
        self.gradients = dict(zip(derivation.gradients, owned, strict=True))

    def _owned(self, results: Sequence[Node], others: Iterable[Node]) -> list[str]:
        """Expressions for `results` that share no memory with arguments, `others` or each other."""
        held, expressions = set(others), []
        for node in results:
            code = self._values.code(node)
            source, is_read_only = node, False
            while may_be_view(source) and not ew.is_static(source.args[0]):
                is_read_only |= isinstance(source.op, Broadcast | Diagonal)
                source = source.args[0]
            if ew.is_static(node):
                code = f"dtype({code})"
            elif node.shape and (
                is_read_only or source in held or isinstance(source.op, Variable | Final)
            ):
                code = f"np.array({code})"
            held.add(source)
            expressions.append(code)
        return expressions

    def _statements(
        self,
        roots: Sequence[Node],
        within: Within = OUTSIDE,
        purposes: Mapping[Node, str] | None = None,
        wanted: Iterable[Node] = (),
    ) -> list[Statement]:
        """One pass, or one turn of a loop.

        `purposes` name what the roots are for, and `wanted` are the values that a later pass needs.
        """
        values, names, wanted = self._values, self.names, set(wanted)
        pending = topological(roots, names.__contains__)
        # A backward turn goes from step to step, as a pass does.
        present = set(nested_order(roots, within, names.__contains__)) if within else set()
        first = [x for x in self._gradient_steps if x in present]
        items = nested_order([*first, *roots], within, stop=names.__contains__)
        readers = users(x for x in items if isinstance(x, Node) and x not in names)
        loops = [x for x in items if isinstance(x, Loop)]
        looped = {x for loop in loops for x in topological(loop.body, loop.is_read)}
        returned = Counter([*roots, *(start for x in loops for start, _ in x.carried.values())])
        owners = dict(purposes or {})
        for node in reversed(pending):
            owner = name_of(node) or owners.get(node, "result")
            owners |= {x: owner for x in node.args if x not in (purposes or ())}
        weights: dict[Node, int] = {}
        statements = []
        for item in items:
            if isinstance(item, Loop):
                statements += self._loops.statements(item, readers, owners)
                continue
            if (node := item) in names:
                continue
            if together := self._decomposition(node, readers, wanted, owners):
                statements += together[:1] if within else together
                continue
            weights[node] = _weight(node) + sum(weights.get(arg, 0) for arg in node.args)
            is_repeated = len(readers[node]) + returned[node] > 1 and not ew.is_static(node)
            limit = _REPEATED if is_repeated else _RECOMPUTED if node in wanted else _LONGEST
            limit = _REPEATED_IN_TURN if is_repeated and within else limit
            is_whole_step = bool(readers[node]) and isinstance(readers[node][0].op, Step)
            is_slight = may_be_view(node) or not node.shape
            is_hoisted = node in looped and weights[node] > is_slight and not node.static
            if is_entry(node) and node.args[0] in names:
                weights[node] = 0  # x[t - 1] is as clear as any name
            if name_of(node):
                names[node] = values.places.get(node) or values.claim(node)
            elif (is_hoisted or weights[node] >= limit) and not is_whole_step:
                names[node] = values.invented(node, owners.get(node, "result"))
            else:
                continue
            weights[node] = 0
            if name_of(node) and node in values.places:
                statements += self._loops.written(node)
            elif not isinstance(node.op, Variable):
                statements.append(values.definition(node, values.spelled(node)))
                # Later uses of a step's whole value go by the step's name.
                whole = node.args[0] if isinstance(node.op, Step) else node
                if weights.get(whole, 0) >= (1 if whole in looped else _REPEATED):
                    names[whole], weights[whole] = names[node], 0
        return statements

    def _decomposition(
        self, node: Node, readers: Readers, wanted: Set[Node], owners: Mapping[Node, str]
    ) -> list[Statement]:
        """`w, V = eigh(K)`, if several results are needed. The further statements have no code."""
        if not isinstance(node.op, Part):
            return []
        values, names, parts = self._values, self.names, node.op.siblings(node)
        needed = [x for x in parts if (x in readers or x in wanted) and x not in names]
        if len(needed) < 2:
            return []
        defined = []
        for part in needed:
            steps = (x for x in readers.get(part, ()) if name_of(x) and x not in values.places)
            named = next(steps, part)
            name = values.claim(named) if name_of(named) else values.invented(part, owners[node])
            names[part] = names[named] = name
            defined.append(values.definition(named, ""))
        targets = ", ".join(names[x] if x in needed else "_" for x in parts)
        call = tidy(node.op.joint_code(node, [values.code(node.args[0])], values.size))
        shapes = ", ".join(item.shape for item in defined)
        first = replace(defined[0], code=f"{targets} = {call}", shape=shapes)
        return [first, *(replace(item, code="", shape="") for item in defined[1:])]


def _is_superseded(step: Node, saved: SavedValues) -> bool:
    """The 0 from which a sum starts, or the rows of a filled array as a step of their own."""
    assert isinstance(step.op, Step)
    is_start = is_constant(step.args[0]) and step.op.name != step.op.written
    return is_start or step.args[0] in saved.filled


def _weight(node: Node) -> int:
    function = ew.function_of(node)
    if isinstance(node.op, Constant | Variable | Step):
        return 0
    if (
        node.op.is_view
        or is_entry(node)
        or not node.args
        or (function and (function.family != "real" or function.spelling))
    ):
        return 1
    return _ELEMENTARY if function or node.op.moves else _COSTLY
