"""A whole model as a graph: what the reader hands to every later stage."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy

from symgrad.graph.leaves import Role, Variable, name_of
from symgrad.graph.local_names import LocalName
from symgrad.graph.loops import Recurrence
from symgrad.graph.node import Node, Shape, Size, size_symbol
from symgrad.graph.origins import Origin, Place, Rolled, Site
from symgrad.graph.traverse import topological
from symgrad.graph.windows import slid_sizes


@dataclass(frozen=True)
class Declaration:
    """An input, index, param, const or state."""

    node: Node
    # A start value (of Random draws, sizes, consts and, for a state, params; it broadcasts to the
    # variable's shape), or a const's default.
    start: Node | None = None
    start_is_declared: bool = False

    @property
    def variable(self) -> Variable:
        assert isinstance(self.node.op, Variable)
        return self.node.op

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def role(self) -> Role:
        return self.variable.role

    @property
    def shape(self) -> Shape:
        return self.node.shape


@dataclass(frozen=True)
class Fact:
    """One condition of an assert, true at every entry. `0 <= Y <= 1` gives two, with one text."""

    condition: Node
    text: str


@dataclass(frozen=True)
class Requirement:
    """`margin >= 0` must hold of the sizes, as for `x[2]` or `x[:k]` on an axis of named length."""

    margin: Size
    text: str


@dataclass(frozen=True)
class Draw:
    """One call that gives noise."""

    number: int
    # Of each loop around it that was read as a loop, and then of each axis.
    lengths: Shape
    # Whether its mean stands in for it, as outside training.
    is_quiet: bool = False


@dataclass(frozen=True)
class Network:
    name: str
    doc: str
    text: str
    tree: ast.Module
    # Every named size, in order of first mention, with its default.
    sizes: Mapping[str, int | None]
    declarations: tuple[Declaration, ...]
    # Step nodes, in the order of assignment. The outputs and the loss are among them.
    steps: tuple[Node, ...]
    outputs: tuple[Node, ...]
    loss: Node | None
    facts: tuple[Fact, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    # The size that `B: examples` names.
    declared_examples: str | None = None
    # Each step's origin by its name, and the loops that stay loops by what they go through.
    origins: Mapping[str, Origin] = field(default_factory=dict)
    rolled: Mapping[Place, Rolled] = field(default_factory=dict)
    # What the defs call those of their values that are no steps, by each value's formula.
    local_names: Mapping[Node, LocalName] = field(default_factory=dict)
    # The inputs that are declared as `X: sparse[m, n]`.
    declared_sparse: tuple[str, ...] = ()
    # The value of `training` with which the text was read.
    is_training: bool = True
    # The same text with `training` False, if that can make a difference.
    evaluation: "Network | None" = None
    # The last step of each state that is assigned to.
    next_state: Mapping[str, Node] = field(default_factory=dict)
    draws: Mapping[Site, Draw] = field(default_factory=dict)
    # The variables that noise reads, in either mode.
    seed: Declaration | None = None
    example_ids: Declaration | None = None

    @property
    def implicit(self) -> tuple[Declaration, ...]:
        return tuple(filter(None, [self.seed, self.example_ids]))

    @property
    def results(self) -> tuple[Node, ...]:
        """The steps that leave the model."""
        return (*self.outputs, *filter(None, [self.loss]), *self.next_state.values())

    def with_steps(self, steps: Iterable[Node]) -> "Network":
        """The same model on rewritten steps, among which its results are found by their names.

        `evaluation` is a network of its own, and stays as it is.
        """
        steps = tuple(steps)
        named = {name_of(step): step for step in steps}
        return replace(
            self,
            steps=steps,
            outputs=tuple(named[name_of(output)] for output in self.outputs),
            loss=self.loss and named[name_of(self.loss)],
            next_state={key: named[name_of(step)] for key, step in self.next_state.items()},
        )

    def rebuilt(self, new: Mapping[Node, Node]) -> "Network":
        return self.with_steps(new[step] for step in self.steps)

    def declared(self, *roles: Role) -> tuple[Declaration, ...]:
        return tuple(item for item in self.declarations if item.role in roles)

    @cached_property
    def named(self) -> dict[str, Node]:
        """Each variable in declared order, then each step, by its name."""
        nodes = [item.node for item in self.declarations] + list(self.steps)
        return {str(name_of(node)): node for node in nodes}

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name that the model uses, sizes included."""
        return frozenset([*self.named, *self.sizes, *(item.name for item in self.implicit)])

    def nominal(self, size: Size) -> int:
        """A likely value of a size, for choices that are made before it is known."""
        guesses = {
            symbol: 4096
            if symbol == self.examples
            else min(self.sizes.get(symbol.name) or 48, 4096)
            for symbol in size.free_symbols
        }
        return max(int(size.xreplace(guesses)), 1)

    @cached_property
    def examples(self) -> sympy.Symbol | None:
        """Unless declared, the size that every array input has and no parameter has.

        Of several, it is the one that no loop runs over and no window slides along. Failing
        just one, it is m, which an input such as class weights or a fixed mask may lack.
        """
        if self.declared_examples:
            return size_symbol(self.declared_examples)
        inputs = [item.shape for item in self.declared("input", "index") if item.shape]
        in_params = sympy.Tuple(*(size for item in self.declared("param") for size in item.shape))
        free = [size for size in map(size_symbol, self.sizes) if not in_params.has(size)]
        common = [size for size in free if inputs and all(size in shape for shape in inputs)]
        m = [x for x in free if x.name == "m" and any(x in shape for shape in inputs)]
        walked = self.looped_sizes | slid_sizes(topological(self.steps))
        apart = [[x for x in sizes if x not in walked] for sizes in (common, m)]
        return next((sizes[0] for sizes in [*apart, common, m] if len(sizes) == 1), None)

    @cached_property
    def looped_sizes(self) -> frozenset[sympy.Symbol]:
        """The sizes on which the length of a loop depends."""
        loops = (node.op for node in topological(self.steps) if isinstance(node.op, Recurrence))
        return frozenset(size for loop in loops for size in loop.turn.length.free_symbols)
