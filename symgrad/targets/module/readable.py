"""The statements of `forward` and `backward`: one for each named step of the derivation."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from symgrad.calculus.record import Derivation
from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Diagonal, Gather
from symgrad.graph.leaves import Constant, Step, Variable, name_of
from symgrad.graph.loops import Final, Result, Stacked, in_each_turn
from symgrad.graph.movement import Broadcast
from symgrad.graph.nesting import OUTSIDE, Loop, Within, nested_order
from symgrad.graph.node import Node, Size, show_shape
from symgrad.graph.traverse import topological, users
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.loop_lines import collecting, empty_result, header
from symgrad.targets.module.statements import Statement
from symgrad.targets.spelling import spell, spell_size

# An expression's weight counts arithmetic as 1, a function as 3, and a product or a sum as more.
_ELEMENTARY, _COSTLY = 3, 12
# The weight from which an expression gets a name: if one pass uses it twice, if `backward` would
# compute it again, and in any case.
_REPEATED, _RECOMPUTED, _LONGEST = 5, _COSTLY, 80
_WORDS = {
    "add": "plus",
    "sub": "minus",
    "mul": "times",
    "div": "over",
    "power": "to",
    "contract": "dot",
}


class Listing:
    """Both passes as statements. Shared, costly parts of steps have statements of their own."""

    def __init__(self, derivation: Derivation, identifiers: Identifiers) -> None:
        self.identifiers = identifiers
        steps = [step.computed for step in derivation.forward]
        roots = [*steps, *derivation.outputs, *filter(None, [derivation.loss])]
        results = list(derivation.gradients.values())
        backward = [*(step.gradient for step in derivation.backward), *results]
        backward = [node for node in backward if not node.turns]
        # What `backward` needs of each turn, the forward loop must save.
        loops = set(topological(roots))
        saved = (
            x for x in topological(backward) if isinstance(x.op, Stacked) and x.args[0] in loops
        )
        roots += [node for node in saved if not node.turns]
        forward = topological(roots)
        computed = set(forward)
        self.names: dict[Node, str] = {}
        self._claimed: set[str] = set()
        self._declared = {
            *derivation.network.sizes,
            *(x.name for x in derivation.network.declarations),
        }
        self._parts: Counter[str] = Counter()
        self.forward = self._statements(
            roots, wanted=set(topological(backward, computed.__contains__))
        )
        self.backward = self._statements(backward, wanted=set())
        self.predictions = self._owned(derivation.outputs, ())
        self.outputs = self._owned([derivation.loss], ()) if derivation.loss else self.predictions
        owned = self._owned(results, forward)
        self.gradients = dict(zip(derivation.gradients, owned, strict=True))

    def _owned(self, results: Sequence[Node], others: Iterable[Node]) -> list[str]:
        """Expressions for `results` that share no memory with arguments, `others` or each other."""
        held, expressions = set(others), []
        for node in results:
            code = self._code(node)
            source, is_read_only = node, False
            while _may_be_view(source) and not ew.is_static(source.args[0]):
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
        self, roots: list[Node], wanted: set[Node], within: Within = OUTSIDE
    ) -> list[Statement]:
        """One pass, or one turn of a loop. `wanted` are the values that a later pass needs."""
        items = nested_order(roots, within, stop=self.names.__contains__)
        order = [x for x in items if isinstance(x, Node) and x not in self.names]
        looped = {read for x in items if isinstance(x, Loop) for read in x.reads}
        readers = users(order)
        owners: dict[Node, str] = {}
        for node in reversed(topological(roots, self.names.__contains__)):
            owners.update(dict.fromkeys(node.args, name_of(node) or owners.get(node, "result")))
        returned = Counter(roots)
        weights: dict[Node, int] = {}
        statements = []
        for item in items:
            if isinstance(item, Loop):
                statements += self._loop(item, readers)
                continue
            if (node := item) in self.names:
                continue
            weights[node] = _weight(node) + sum(weights.get(arg, 0) for arg in node.args)
            is_repeated = len(readers[node]) + returned[node] > 1 and not ew.is_static(node)
            limit = _REPEATED if is_repeated else _RECOMPUTED if node in wanted else _LONGEST
            limit = _ELEMENTARY if is_repeated and within else limit
            is_whole_step = bool(readers[node]) and isinstance(readers[node][0].op, Step)
            is_hoisted = (
                node in looped and weights[node] > _may_be_view(node) and not ew.is_static(node)
            )
            if name := name_of(node):
                self.names[node] = self._claim(name, node)
            elif is_hoisted or (weights[node] >= limit and not is_whole_step):
                self.names[node] = self._invented(node, owners.get(node, "result"))
            else:
                continue
            weights[node] = 0
            if not isinstance(node.op, Variable):
                statements.append(self._definition(node, spell(node, self.names, self.identifiers)))
            # Later uses of a step's whole value go by the step's name.
            if isinstance(node.op, Step) and weights.get(node.args[0], 0) >= _REPEATED:
                self.names[node.args[0]], weights[node.args[0]] = self.names[node], 0
        return statements

    def _claim(self, name: str, node: Node) -> str:
        """The name's own identifier, unless another value that is alive has it."""
        is_taken = name in self._claimed or (node.turns and name in self._declared)
        self._claimed.add(name)
        return self.identifiers.fresh(name) if is_taken else self.identifiers(name)

    def _definition(self, node: Node, value: str, key: str = "") -> Statement:
        identifier, name = self.names[node], name_of(node)
        key = key or (name if name and self.identifiers(name) == identifier else identifier)
        shape = show_shape(node.shape, self._size) if node.shape else "scalar"
        return Statement(f"{identifier} = {value}", node, shape, identifier, key)

    def _code(self, node: Node) -> str:
        return self.names.get(node) or spell(node, self.names, self.identifiers)

    def _loop(self, loop: Loop, readers: Mapping[Node, list[Node]]) -> list[Statement]:
        before, after = [], []
        for result in loop.results:
            step = next((x for x in readers[result] if isinstance(x.op, Step)), None)
            self.names[result] = self._result_name(result, step)
            self.names[step or result] = self.names[result]
            if not isinstance(result.op, Final):
                value = empty_result(result, self._size)
                before.append(self._definition(step or result, value, step and name_of(step) or ""))
            else:
                after.append((result, step or result))
        outer_names, outer_claims = dict(self.names), set(self._claimed)
        for variable in [loop.turn.counter, *loop.carried]:
            self.names[variable] = self._claim(str(name_of(variable)), variable)
        for carry, (start, _) in loop.carried.items():
            before.append(replace(self._definition(carry, self._code(start)), identifier=""))
        body = self._statements(loop.body, set(), loop.inside)
        position = self._code(loop.turn.position)
        for result in loop.results:
            if not isinstance(result.op, Final):
                value = self._code(result.args[1])
                body.append(
                    Statement(collecting(result, self.names[result], position, value), result)
                )
        if loop.carried:
            updates = ", ".join(self._code(update) for _, update in loop.carried.values())
            body.append(
                Statement(
                    f"{', '.join(map(self._code, loop.carried))} = {updates}", loop.recurrence
                )
            )
        lines = [
            *before,
            Statement(
                header(loop.turn, self.names[loop.turn.counter], self._size), loop.turn.counter
            ),
            *(statement.indented() for statement in body),
            *(self._definition(named, self.names[result.args[1]]) for result, named in after),
        ]
        self.names, self._claimed = outer_names, outer_claims
        return lines

    def _result_name(self, result: Node, step: Node | None) -> str:
        """`h_all` for the stack of h, `h_last` for its last value; or the step that it is."""
        if step and in_each_turn(step) is step:
            return self._claim(str(name_of(step)), step)
        value = result.args[1]
        while isinstance(value.op, Result):
            value = value.args[1]
        stem = name_of(value) or self._invented(value, "turn")
        if isinstance(result.op, Final):
            return self.identifiers.fresh(re.sub(r"_(prev|next)$", "", stem) + "_last")
        return self.identifiers.fresh(
            f"{stem}_{'all' if isinstance(result.op, Stacked) else 'total'}"
        )

    def _invented(self, node: Node, owner: str) -> str:
        """A name that says what `node` is, or else which step it is a part of."""
        function = ew.function_of(node)
        operation = function.name if function else type(node.op).__name__.lower()
        sources = [
            arg.args[0] if arg.op.is_view and arg not in self.names else arg for arg in node.args
        ]
        operands = [self.names.get(source, "") for source in sources]
        infix = _WORDS.get(operation)
        if operands and all(operands) and len("".join(operands)) <= 16 and not _may_be_view(node):
            wish = f"_{infix}_".join(operands) if infix else "_".join([operation, *operands])
        else:
            is_telling = not (infix or _may_be_view(node) or operation == "neg")
            wish = f"{owner}_{operation if is_telling else 'term'}"
        self._parts[wish] += 1
        return self.identifiers.fresh(
            f"{wish}_{self._parts[wish]}" if self._parts[wish] > 1 else wish
        )

    def _size(self, length: Size) -> str:
        return (
            self.identifiers(length.name)
            if length.is_Symbol
            else spell_size(length, self.identifiers)
        )


def _may_be_view(node: Node) -> bool:
    is_entry = isinstance(node.op, Gather) and not any(index.shape for index in node.args[1:])
    return is_entry or node.op.is_view or ew.function_of(node) is ew.cast


def _weight(node: Node) -> int:
    function = ew.function_of(node)
    if isinstance(node.op, Constant | Variable | Step):
        return 0
    if (
        node.op.is_view
        or not node.args
        or (function and (function.family != "real" or function.spelling))
    ):
        return 1
    return _ELEMENTARY if function or node.op.moves else _COSTLY


def code_lines(derivation: Derivation) -> dict[str, list[str]]:
    """Each step's statements, as in `forward` or `backward`, by its name: "Z", "dZ"."""
    listing = Listing(derivation, Identifiers(derivation))
    lines: dict[str, list[str]] = {}
    pending: list[str] = []
    for statement in listing.forward + listing.backward:
        pending.append(statement.code)
        if statement.node and isinstance(statement.node.op, Step):
            lines.setdefault(statement.node.op.name, []).extend(pending)
            pending = []
    return lines
