"""What the values in `forward` and `backward` are called."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

from symgrad.calculus.record import Derivation
from symgrad.calculus.workbench import is_gradient
from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Gather, OneHot
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.loops import Carry, Result
from symgrad.graph.node import Node, Size, show_shape
from symgrad.graph.reduction import Mean
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.traverse import topological
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.statements import Statement
from symgrad.targets.spelling import spell, spell_size

_WORDS = {
    "add": "plus",
    "sub": "minus",
    "mul": "times",
    "div": "over",
    "power": "to",
    "contract": "dot",
}


class ValueNames:
    """`names` has the code, usually an identifier, for each value that has been computed."""

    def __init__(self, derivation: Derivation, identifiers: Identifiers) -> None:
        self.identifiers = identifiers
        self.names: dict[Node, str] = {}
        # The model's names that values which are alive have.
        self.claimed: set[str] = set()
        # Where a step is to be written instead of into a variable of its own.
        self.places: dict[Node, str] = {}
        network = derivation.network
        self._declared = {*network.sizes, *(x.name for x in network.declarations)}
        self.is_backward = False
        self._gradients = {name_of(step.gradient): step.gradient for step in derivation.backward}
        # For each part of the forward pass, the first step whose formula shows it.
        self._forward_owners = {
            part: str(name_of(step.computed))
            for step in reversed(derivation.forward)
            for part in topological(step.computed.args, lambda x: bool(name_of(x)), _shown)
        }
        # For each invented part of a gradient, the step through which that has come.
        self._flows: dict[Node, str] = {}
        # Invented names that are too long or too vague to build further ones from.
        self._compounds: set[str] = set()
        self._wishes: Counter[str] = Counter()

    def claim(self, node: Node) -> str:
        """Its name's own identifier, unless another value that is alive has that."""
        name = str(name_of(node))
        is_taken = name in self.claimed or (node.turns and name in self._declared)
        self.claimed.add(name)
        return self.identifiers.fresh(name) if is_taken else self.identifiers(name)

    def invented(self, node: Node, owner: str) -> str:
        """A name that says what `node` is. `owner` is that of the value which it goes into."""
        parts = topological([node], lambda x: x in self.names or bool(name_of(x)))
        flows = (self._flows.get(x) or _step_of(x) for x in parts)
        if flow := next(filter(None, flows), ""):
            self._flows[node] = flow
        wish = _by_operands(node, self.names, self._compounds)
        name = self.fresh(wish or self._by_role(node, owner, parts))
        if not wish or _operation(node) in _WORDS:
            self._compounds.add(name)
        return name

    def _by_role(self, node: Node, owner: str, parts: Sequence[Node]) -> str:
        """Only a true term of a gradient is called after it, so that no `dW_...` misleads."""
        if node.kind == "bool":
            return "mask"
        if ew.function_of(node) is ew.cast and isinstance(node.args[0].op, OneHot):
            return "targets"
        word = _telling_word(node)
        if not self.is_backward or node in self._forward_owners:
            return f"{self._forward_owners.get(node, owner)}_{word or 'term'}"
        if owner in self._gradients and _is_addend(node, self._gradients[owner]):
            return f"{owner}_term"
        if node in self._flows:
            return f"via_{self._flows[node]}"
        steps = [name_of(x) for x in parts if isinstance(x.op, Step) and x.shape]
        return "_".join(filter(None, [word or "factor", *steps[:1]]))

    def fresh(self, wish: str) -> str:
        self._wishes[wish] += 1
        count = self._wishes[wish]
        return self.identifiers.fresh(f"{wish}_{count}" if count > 1 else wish)

    def spelled(self, node: Node) -> str:
        return spell(node, self.names, self.identifiers)

    def code(self, node: Node) -> str:
        return self.names.get(node) or self.spelled(node)

    def definition(self, node: Node, value: str, key: str = "") -> Statement:
        identifier, name = self.names[node], name_of(node)
        key = key or (name if name and self.identifiers(name) == identifier else identifier)
        shape = show_shape(node.shape, self.size) if node.shape else "scalar"
        return Statement(f"{identifier} = {value}", node, shape, identifier, key)

    def size(self, length: Size) -> str:
        if length.is_Symbol:
            return self.identifiers(length.name)
        return spell_size(length, self.identifiers)


def _by_operands(node: Node, names: Mapping[Node, str], compounds: Container[str]) -> str:
    """Such as `tanh_c` or `h_dot_V`; "" if that would be long or leave an operand out."""
    sources = [arg.args[0] if arg.op.is_view and arg not in names else arg for arg in node.args]
    operands = [names.get(source, "") for source in sources]
    if ew.function_of(node) is ew.sub and _is_mean_of(node.args[1], node.args[0]):
        return f"{operands[0]}_centred" if operands[0].isidentifier() else ""
    is_plain = all(x.isidentifier() and x not in compounds for x in operands)
    if not operands or not is_plain or len("".join(operands)) > 16 or may_be_view(node):
        return ""
    operation = _operation(node)
    infix = _WORDS.get(operation)
    return f"_{infix}_".join(operands) if infix else "_".join([operation, *operands])


def _step_of(gradient: Node) -> str:
    """The name of that whose gradient it is; "" for any other value."""
    is_carried = isinstance(gradient.op, Carry) and gradient.op.gradient_of
    return str(name_of(gradient)).removeprefix("d") if is_carried or is_gradient(gradient) else ""


def _shown(node: Node) -> tuple[Node, ...]:
    return () if isinstance(node.op, Result) else node.args


def _is_mean_of(mean: Node, x: Node) -> bool:
    return isinstance(mean.op, Mean) and mean.args[0] is x


def _operation(node: Node) -> str:
    function = ew.function_of(node)
    return function.name if function else type(node.op).__name__.lower()


def _telling_word(node: Node) -> str:
    """The last operation, if that says something of the value."""
    operation = _operation(node)
    is_dull = operation in (*_WORDS, "neg", "where") or may_be_view(node)
    return "" if is_dull else operation


def _is_addend(node: Node, gradient: Node) -> bool:
    def terms(part: Node) -> tuple[Node, ...]:
        return part.args if ew.function_of(part) in (ew.add, ew.sub, ew.neg) else ()

    return node in topological(gradient.args, operands=terms)


def may_be_view(node: Node) -> bool:
    return is_entry(node) or node.op.is_view or ew.function_of(node) in (ew.cast, stop_gradient)


def is_entry(node: Node) -> bool:
    """Such as `X[:, t]`."""
    return isinstance(node.op, Gather) and not any(index.shape for index in node.args[1:])
