"""What the values in `forward` and `backward` are called."""

from collections import Counter
from collections.abc import Container, Mapping

from symgrad.calculus.record import Derivation
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.loops import in_each_turn
from symgrad.graph.node import Node, Size, show_shape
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
        steps = (in_each_turn(step.computed) for step in derivation.forward)
        self._activations = {str(name_of(step)) for step in steps if _is_activation(step)}
        self._wishes: Counter[str] = Counter()

    def claim(self, node: Node) -> str:
        """Its name's own identifier, unless another value that is alive has that."""
        name = str(name_of(node))
        is_taken = name in self.claimed or (node.turns and name in self._declared)
        self.claimed.add(name)
        return self.identifiers.fresh(name) if is_taken else self.identifiers(name)

    def invented(self, node: Node, owner: str) -> str:
        raw = _raw_gradient(node, self._activations) if node.turns else ""
        return self.fresh(raw or _described(node, owner, self.names))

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


def _described(node: Node, owner: str, names: Mapping[Node, str]) -> str:
    """A name that says what `node` is, or else which step it is a part of."""
    function = ew.function_of(node)
    operation = function.name if function else type(node.op).__name__.lower()
    sources = [arg.args[0] if arg.op.is_view and arg not in names else arg for arg in node.args]
    operands = [names.get(source, "") for source in sources]
    infix, is_short = _WORDS.get(operation), len("".join(operands)) <= 16
    is_plain = all(x.isidentifier() and not (node.turns and "_dot_" in x) for x in operands)
    if operands and is_plain and is_short and not may_be_view(node):
        return f"_{infix}_".join(operands) if infix else "_".join([operation, *operands])
    if node.turns and node.kind == "bool":
        return "mask"
    is_telling = not (infix or may_be_view(node) or operation == "neg")
    is_telling &= not (node.turns and function is fn.where)
    return f"{owner}_{operation if is_telling else 'term'}"


def _is_activation(step: Node) -> bool:
    """Whether it is a function of one operand, which has no name."""
    value = step.args[0]
    function = ew.function_of(value)
    is_real = function is not None and function.family == "real"
    return is_real and len(value.args) == 1 and not name_of(value.args[0])


def _raw_gradient(node: Node, activations: Container[str]) -> str:
    """`dh_raw` for `dh` times a slope, if h is one of the activations. Else ""."""

    def factors(part: Node) -> tuple[Node, ...]:
        function = ew.function_of(part)
        return part.args if function in (ew.mul, fn.where) else ()

    steps = [x for x in topological([node], operands=factors) if isinstance(x.op, Step)]
    gradients = [x for x in steps if isinstance(x.op, Step) and x.op.gradient_of in activations]
    is_own = len(gradients) == 1 and gradients[0].shape == node.shape
    return f"{name_of(gradients[0])}_raw" if is_own else ""


def may_be_view(node: Node) -> bool:
    return is_entry(node) or node.op.is_view or ew.function_of(node) in (ew.cast, stop_gradient)


def is_entry(node: Node) -> bool:
    """Such as `X[:, t]`."""
    return isinstance(node.op, Gather) and not any(index.shape for index in node.args[1:])
