"""The statements of `forward` and `backward`: one for each named step of the derivation."""

from collections import Counter
from dataclasses import dataclass

from symgrad.calculus.record import Derivation
from symgrad.codegen.identifiers import Identifiers
from symgrad.codegen.spelling import spell, spell_size
from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Constant, Step, Variable, name_of
from symgrad.graph.movement import Broadcast
from symgrad.graph.node import Node, show_shape
from symgrad.graph.traverse import topological

# An expression's weight counts its arithmetic as 1, and a function or a product as several.
_ELEMENTARY, _COSTLY = 3, 5
# The weight from which a shared expression gets a name, and from which any expression does.
_REPEAT_LIMIT, _LINE_LIMIT = 4, 60
_WORDS = {ew.add: "plus", ew.sub: "minus", ew.mul: "times", ew.div: "over", ew.power: "to_the"}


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
        steps = [step.shipped for step in derivation.forward]
        forward = topological([*steps, *derivation.outputs, *filter(None, [derivation.loss])])
        results = list(derivation.gradients.values())
        order = topological([*forward, *(step.gradient for step in derivation.backward), *results])
        self.names: dict[Node, str] = {}
        self._name(order, results)
        self.forward = self._statements(order[: len(forward)])
        self.backward = self._statements(order[len(forward) :])
        self._shared = set(forward)

    def expression(self, node: Node) -> str:
        return self.names.get(node) or spell(node, self.names, self.identifiers)

    def result(self, node: Node) -> str:
        """An expression for `node` in memory of its own, which no later result may share."""
        code = self.expression(node)
        if not node.shape:
            return f"dtype({code})" if ew.is_static(node) or node.kind != "float" else code
        source, is_fresh = node, True
        while _may_be_view(source) and source.args[0].shape:
            is_fresh &= isinstance(source.op, Step) or not isinstance(source.op, Broadcast)
            source = source.args[0]
        is_fresh &= not (_may_be_view(source) and not ew.is_static(source.args[0]))
        is_fresh &= not isinstance(source.op, Variable)
        is_fresh &= node in self._shared or source not in self._shared
        is_fresh &= source not in self._returned
        self._returned.add(source)
        return code if is_fresh else f"np.array({code})"

    def _name(self, order: list[Node], results: list[Node]) -> None:
        self._returned: set[Node] = set()
        uses = Counter([*results, *(arg for node in order for arg in node.args)])
        owners: dict[Node, str] = {}
        for node in reversed(order):
            owners.update(dict.fromkeys(node.args, name_of(node) or owners.get(node, "result")))
        weights: dict[Node, int] = {}
        claimed: set[str] = set()
        for node in order:
            name = name_of(node)
            weight = _weight(node) + sum(weights[arg] for arg in node.args)
            is_whole_step = uses[node] == 1 and weight < 2 * _LINE_LIMIT
            if name is not None:
                give = self.identifiers.fresh if name in claimed else self.identifiers
                self.names[node] = give(name)
                claimed.add(name)
            elif weight >= (_REPEAT_LIMIT if uses[node] > 1 else _LINE_LIMIT) and not is_whole_step:
                wish = self._description(node) or f"{owners.get(node, 'result')}_term"
                self.names[node] = self.identifiers.fresh(wish)
            weights[node] = 0 if node in self.names else weight
        # A step's own value needs no second name.
        for node in order:
            if isinstance(node.op, Step) and name_of(node.args[0]) is None:
                self.names.setdefault(node.args[0], "")
        self.names = {node: name for node, name in self.names.items() if name}

    def _description(self, node: Node) -> str:
        """A name that says what `node` is, if it is near enough to named values to have one."""
        parts = topological([node], stop=self.names.__contains__)
        operands = [self.names[part] for part in parts if part in self.names]
        function = ew.function_of(node)
        if not 1 <= len(operands) <= 2 or sum(map(len, operands)) > 20:
            return ""
        if function in _WORDS:
            is_plain = len(operands) == 2 and all(arg in self.names for arg in node.args)
            return f"_{_WORDS[function]}_".join(operands) if is_plain else ""
        operation = function.name if function else type(node.op).__name__.lower()
        if operation == "contract":
            return "_dot_".join(operands * (3 - len(operands)))
        return "" if function is ew.neg or _may_be_view(node) else "_".join([operation, *operands])

    def _statements(self, nodes: list[Node]) -> list[Statement]:
        def size(length: object) -> str:
            return spell_size(length, self.identifiers)

        return [
            Statement(
                node,
                self.names[node],
                spell(node, self.names, self.identifiers),
                show_shape(node.shape, size) if node.shape else "scalar",
            )
            for node in nodes
            if node in self.names and not isinstance(node.op, Variable)
        ]


def _may_be_view(node: Node) -> bool:
    return node.op.is_view or ew.function_of(node) is ew.cast


def _weight(node: Node) -> int:
    function = ew.function_of(node)
    if isinstance(node.op, Constant | Variable | Step):
        return 0
    if node.op.is_view or (function and (function.family != "real" or function.spelling)):
        return 1
    return _ELEMENTARY if function else _COSTLY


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
