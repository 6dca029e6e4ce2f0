"""The statements of `forward` and `backward`: one for each named step of the derivation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from symgrad.calculus.record import Derivation
from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Constant, Step, Variable, name_of
from symgrad.graph.movement import Broadcast
from symgrad.graph.node import Node, Size, show_shape
from symgrad.graph.traverse import topological, users
from symgrad.targets.identifiers import Identifiers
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


@dataclass(frozen=True)
class Statement:
    node: Node
    identifier: str
    value: str
    shape: str

    @property
    def code(self) -> str:
        return f"{self.identifier} = {self.value}"


class Listing:
    """Both passes as statements. Shared, costly parts of steps have statements of their own."""

    def __init__(self, derivation: Derivation, identifiers: Identifiers) -> None:
        self.identifiers = identifiers
        steps = [step.computed for step in derivation.forward]
        roots = [*steps, *derivation.outputs, *filter(None, [derivation.loss])]
        results = list(derivation.gradients.values())
        backward = [*(step.gradient for step in derivation.backward), *results]
        forward = topological(roots)
        computed = set(forward)
        self.names: dict[Node, str] = {}
        self._claimed: set[str] = set()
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
            code = self.names.get(node) or spell(node, self.names, self.identifiers)
            source, is_read_only = node, False
            while _may_be_view(source) and not ew.is_static(source.args[0]):
                is_read_only |= isinstance(source.op, Broadcast | Diagonal)
                source = source.args[0]
            if ew.is_static(node):
                code = f"dtype({code})"
            elif node.shape and (is_read_only or source in held or isinstance(source.op, Variable)):
                code = f"np.array({code})"
            held.add(source)
            expressions.append(code)
        return expressions

    def _statements(self, roots: list[Node], wanted: set[Node]) -> list[Statement]:
        """One pass. `wanted` are the values that a later pass needs."""
        order = topological(roots, stop=self.names.__contains__)
        order = [node for node in order if node not in self.names]
        readers = users(order)
        owners: dict[Node, str] = {}
        for node in reversed(order):
            owners.update(dict.fromkeys(node.args, name_of(node) or owners.get(node, "result")))
        returned = Counter(roots)
        weights: dict[Node, int] = {}
        statements = []
        for node in order:
            weights[node] = _weight(node) + sum(weights.get(arg, 0) for arg in node.args)
            is_repeated = len(readers[node]) + returned[node] > 1 and not ew.is_static(node)
            limit = _REPEATED if is_repeated else _RECOMPUTED if node in wanted else _LONGEST
            is_whole_step = bool(readers[node]) and isinstance(readers[node][0].op, Step)
            if name := name_of(node):
                give = self.identifiers.fresh if name in self._claimed else self.identifiers
                self.names[node] = give(name)
                self._claimed.add(name)
            elif weights[node] >= limit and not is_whole_step:
                self.names[node] = self._invented(node, owners.get(node, "result"))
            else:
                continue
            weights[node] = 0
            if not isinstance(node.op, Variable):
                value = spell(node, self.names, self.identifiers)
                shape = show_shape(node.shape, self._size) if node.shape else "scalar"
                statements.append(Statement(node, self.names[node], value, shape))
            # Later uses of a step's whole value go by the step's name.
            if isinstance(node.op, Step) and weights.get(node.args[0], 0) >= _REPEATED:
                self.names[node.args[0]], weights[node.args[0]] = self.names[node], 0
        return statements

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
    return node.op.is_view or ew.function_of(node) is ew.cast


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
        if isinstance(statement.node.op, Step):
            lines.setdefault(statement.node.op.name, []).extend(pending)
            pending = []
    return lines
