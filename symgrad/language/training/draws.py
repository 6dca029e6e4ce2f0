"""Reads noise, and the name `training`."""

import ast
from dataclasses import dataclass, field

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Variable, as_node
from symgrad.graph.network import Draw, Fact
from symgrad.graph.node import Node, Shape, make
from symgrad.graph.noise import Distribution, Noise, Seed, positions
from symgrad.graph.origins import Site, site_of
from symgrad.graph.traverse import topological
from symgrad.language.creation import DRAWS, draw
from symgrad.language.derivatives import Derivatives
from symgrad.language.loops.rolling import Policy
from symgrad.language.source import Source
from symgrad.language.values import Builtin, Refusal, Scope, Value, describe

_DROPOUT_MASK = "_dropout_mask"


@dataclass
class Mode:
    """A text is read for training, and again for `predict` if it can tell the two apart."""

    is_training: bool = True
    # Those of training, which keep their numbers.
    draws: dict[Site, Draw] = field(default_factory=dict)


class Draws(Derivatives):
    def __init__(self, source: Source, policy: Policy, mode: Mode) -> None:
        super().__init__(source, policy)
        self.mode, self.draws = mode, dict(mode.draws)
        self.has_two_modes = False
        # The model's own call behind each draw, by the draw's number.
        self.draw_calls: dict[int, ast.Call] = {}
        self.facts: list[Fact] = []
        self.seed = make(Seed(self.unused_name("seed"), "index", ()))
        # The shape of the variable whose start value is being read.
        self.start_shape: Shape | None = None

    def unused_name(self, wish: str) -> str:
        while wish in self._identifiers:
            wish += "_"
        return wish

    def _named(self, name: str, scope: Scope, is_called: bool) -> Value:
        if name == "training" and name not in scope:
            self.has_two_modes = True
            return self.mode.is_training
        if name == _DROPOUT_MASK and self.source is not self.model:
            return Builtin(name)
        return super()._named(name, scope, is_called)

    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        if callee == Builtin(_DROPOUT_MASK):
            return self._dropout_mask(tree, *args)
        if not isinstance(callee, Builtin) or callee.name not in DRAWS:
            return super().call(tree, callee, args, keywords)
        stays = keywords.get("training", self.mode.is_training)
        if set(keywords) - {"training"} or not (stays is True or stays is self.mode.is_training):
            raise Refusal(
                f"{callee.name} takes only sizes, and training=True to draw in predict too",
                f"Write it as in {callee.name}(m, k).",
            )
        shape = self.context.shape(args[0] if len(args) == 1 else args)
        if self.start_shape is not None:
            return draw(self.context, callee.name, shape if args else self.start_shape)
        self.has_two_modes = True
        return self._noise(tree, "rand" if callee.name == "rand" else "randn", shape, stays is True)

    def _noise(
        self, tree: ast.Call, distribution: Distribution, shape: Shape, stays: bool, *own: Node
    ) -> Node:
        """Unless it `stays`, a draw that training makes too gives way to its mean outside it."""
        path, turns = [*self.turns, tree], list(self.context.counters.ends)
        site = site_of(path)
        number = self.draws[site].number if site in self.draws else len(self.draws)
        is_quiet = site in self.mode.draws and not stays
        self.draws[site] = Draw(number, (*(x.length for x in turns), *shape), is_quiet)
        self.draw_calls[number] = next(x for x in path if isinstance(x, ast.Call))
        places = [*(turn.counter for turn in turns), *positions(shape)]
        return make(Noise(distribution, number), *own, self.seed, *places)

    def _dropout_mask(self, tree: ast.Call, rate: Value, is_kept: bool, shape: Value) -> Node:
        context = self.context
        if self.start_shape is not None:
            raise Refusal("a start value takes no dropout", "Write a mask, as in (rand < 0.8).")
        rate = ew.as_float(context.array(rate))
        if rate.shape:
            raise Refusal(
                f"dropout's rate must be one number, not {describe(rate)}",
                "For a rate of each entry, write A * (rand_like(A) < keep_prob) / keep_prob.",
            )
        self._require_probability(rate)
        keep_prob = rate if is_kept else context.apply(ew.sub, 1, rate)
        if not is_kept and (number := context.exact(keep_prob)) is not None:
            keep_prob = as_node(number)
        return self._noise(tree, "dropout_mask", context.shape(shape), True, keep_prob)

    def _require_probability(self, rate: Node) -> None:
        """A number is tested now, and a formula of consts on entry."""
        number = self.context.number(rate)
        if number is not None and not 0 <= number <= 1:
            raise Refusal(f"dropout's rate must lie between 0 and 1, and it is {number:g}")
        roles = {x.op.role for x in topological([rate]) if isinstance(x.op, Variable)}
        if roles and roles <= {"const", "input"}:
            rate, known = self.context.inlined(rate), {fact.condition for fact in self.facts}
            text = f"0 <= the rate of {self.context.text} <= 1"
            conditions = ew.less_equal(0, rate), ew.less_equal(rate, 1)
            self.facts += [Fact(x, text) for x in conditions if x not in known]
