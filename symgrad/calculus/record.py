"""The record of a derivation. The code and every printout are made from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sympy

from symgrad.graph.network import Network
from symgrad.graph.node import Node, Size


@dataclass(frozen=True)
class Rewrite:
    """One stability rewrite: `before` equals `after`."""

    before: Node
    after: Node
    rule: str
    facts: tuple[str, ...] = ()


@dataclass(frozen=True)
class ForwardStep:
    """A named step as the model has it, and as the code computes it. Both are Step nodes."""

    written: Node
    computed: Node
    rewrites: tuple[Rewrite, ...] = ()


@dataclass(frozen=True)
class BackwardStep:
    """One line of the generated `backward`: `gradient` is a Step named like `dZ`.

    The true gradient of `target` is `scale * gradient`. What `backward` returns has scale 1.
    """

    target: str
    gradient: Node
    scale: sympy.Expr
    facts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Derivation:
    network: Network
    forward: tuple[ForwardStep, ...]
    # In the order of the code, and nothing that the gradients do not need.
    backward: tuple[BackwardStep, ...]
    # The computed Step nodes of the loss and the outputs.
    loss: Node | None
    outputs: tuple[Node, ...]
    # A layer's upstream gradients, one Variable per output.
    seeds: tuple[Node, ...]
    # True gradients by name, each in its target's shape: parameters first, in declared order.
    gradients: Mapping[str, Node]
    # The computed Step for each state that is assigned to.
    next_state: Mapping[str, Node] = field(default_factory=dict)
    # The forward pass of the network's `evaluation`, if it has one.
    evaluation: "Derivation | None" = None

    @property
    def predicting(self) -> "Derivation":
        """The one whose outputs `predict` returns."""
        return self.evaluation or self


@dataclass(frozen=True)
class Link:
    """One term of the chain rule: how a target reaches the loss through the step `via`."""

    # Or a recurrence, for what a loop as a whole, or the next turn, sends back.
    via: Node
    # The gradient of `via`: a Step or a seed, or a Constant such as the loss's own 1.
    upstream: Node
    # The derivative of `via` by the target, where the way between them is element-wise.
    factor: Node | None
    # The term itself, written with `upstream`. A step's terms add up to its gradient.
    product: Node
    # The sizes along which the target was broadcast, and which the term therefore sums.
    summed: tuple[Size, ...] = ()


@dataclass(frozen=True)
class ChainStep:
    """One gradient as a textbook derives it, on the equations as written."""

    target: Node
    links: tuple[Link, ...]
    # A Step, simplified. The true gradient is `scale * gradient`; it broadcasts to the target.
    gradient: Node
    scale: sympy.Expr
    # The same quantity in the code, or None where the code has no need of it.
    computed: BackwardStep | None


@dataclass(frozen=True)
class Extra:
    """A function on request, such as `hvp`, as graphs."""

    # The function's public name.
    name: str
    # Variables beyond the model's own, by the name of the parameter that each goes with.
    seeds: Mapping[str, Node]
    # Keyed like the parameters; or one array under the key "".
    results: Mapping[str, Node]
