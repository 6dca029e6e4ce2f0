"""A loop prints once, and each of its equations is true in every turn, as its text reads."""

import re
import sys
from collections import ChainMap, defaultdict
from contextlib import ExitStack
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pytest
import sympy
from loop_forms import FORMS

import symgrad
from symgrad.calculus.derive import derive
from symgrad.errors import SymgradError
from symgrad.graph.leaves import Variable, name_of
from symgrad.graph.loops import Carry, LoopVariable, final, turn_of
from symgrad.graph.nesting import has_loops
from symgrad.graph.traverse import topological
from symgrad.language.files import builtin_names, builtin_text
from symgrad.printout.blocks import equations_in
from symgrad.printout.document import Document
from symgrad.printout.narrative.point import Point
from symgrad.printout.notation.parts import carried, for_all_turns, in_one_turn, recurrences
from symgrad.printout.notation.turns import direction, ends
from symgrad.printout.notation.typeset import EQUALS
from symgrad.printout.picture import picture

sys.path.insert(0, str(Path(__file__).parents[1] / "printout"))
from reading import Reader, comparable, picked

TEXTS = FORMS | {name: builtin_text(name) for name in builtin_names()}
MODELS = {name: x for name, x in TEXTS.items() if has_loops(symgrad.parse(x).network.steps)}
# The reader knows neither Python's slices nor matrices made of blocks.
UNREADABLE = re.compile(r"∂|\[\[|\[[^\]]*(\w:|:[\w-])|reshape|concatenate")


class Series:
    """A model at one point, with the value of each symbol in each turn, such as "h⟨2⟩"."""

    def __init__(self, text):
        self.derivation = derive(symgrad.parse(text).network)
        network, document = self.derivation.network, Document(self.derivation)
        self.notation = document.notation
        self.equations = [x for x in equations_in(document.blocks) if self.is_about_model(x)]
        others = [size for size in network.sizes if size != "T"]
        sizes = {size: length for length, size in enumerate(others, 2)} | {"T": len(others) + 5}
        self.point, rng = Point({}, sizes), np.random.default_rng(0)
        self.examples = sizes.get(str(self.notation.examples))
        self.classes = sizes.get("k")
        for item in network.declarations:
            shape = self.point.shape(item.node)
            is_index = item.role == "index"
            value = rng.integers(0, 2, shape) if is_index else rng.uniform(0.1, 0.5, shape)
            self.point.values[item.name] = value
        self.values = {self.notation.size(sympy.Symbol(x)).text: sizes[x] for x in network.sizes}
        self.time_axes, self.names = {}, {symbol: symbol for symbol in self.values}
        self.fill([*network.steps, *(node for x in self.equations for node in x.nodes)])
        self.pattern = "|".join(map(re.escape, sorted(self.names, key=len, reverse=True)))

    def is_about_model(self, equation):
        """The glossary's equations have a z of their own, and a range is no equation."""
        roles = [x.op.role for x in topological(equation.nodes) if isinstance(x.op, Variable)]
        return equation.sign is EQUALS and "seed" not in roles

    def fill(self, roots):
        self.loops = {}
        for loop in recurrences([*roots, *self.derivation.gradients.values()]):
            self.loops.setdefault(turn_of(loop), loop)
        named = [x for x in topological(roots) if name_of(x) and not isinstance(x.op, LoopVariable)]
        carries = [carry for loop in self.loops.values() for carry, _, _ in carried(loop)]
        wanted = {}
        for node in [*named, *carries]:
            if in_one_turn(node) is node and not self.notation.turns.is_blank(node):
                wanted[node, None] = node
            if isinstance(node.op, Carry):
                wanted[node, node.op.turn] = final(self.loops[node.op.turn], node)
        stacks = {key: for_all_turns(node, self.loops) for key, node in wanted.items()}
        computed = self.point.compute(stacks.values())
        for (node, ended), value in wanted.items():
            stack = np.asarray(computed[stacks[node, ended]])
            turns = self.notation.turns.enclosing(value.turns)
            if stack.ndim != len(turns) + node.ndim:
                continue  # an inner loop that the backward pass runs again
            for place in np.ndindex(stack.shape[: len(turns)]):
                counts = {
                    x: self.point.length(x.start) + p for x, p in zip(turns, place, strict=True)
                }
                if ended:
                    counts[ended] = self.point.length(ends(ended)[1]) + direction(ended)
                self.record(node, counts, stack[place])

    def record(self, node, counts, value):
        """Whatever is written alike must be alike, in the chain rule and in the code."""
        with ExitStack() as scopes:
            for turn, count in counts.items():
                scopes.enter_context(self.notation.in_turn(turn, sympy.Integer(count)))
            symbol = self.notation.symbol(node)
        marks = tuple(self.point.length(self.notation.formula(x)) for x in symbol.turns)
        name = re.sub("⟨.*", "", symbol.at().text)
        for one_example in (False, True):
            text = self.notation.symbol(node, one_example).at().text
            self.names[re.sub("⟨.*", "", text)] = name
        known = self.values.setdefault((name, *marks) if marks else name, value)
        np.testing.assert_allclose(*np.broadcast_arrays(known, value), atol=1e-12, err_msg=name)
        if not marks:
            self.time_axes[name] = self.notation.time_axis(node)

    def value(self, name, place, at):
        key = (name, *(int(turn(at)) for turn in place.turns))
        if place.turns and key in self.values:
            return picked(self.values[key], place, at)
        if place.turns and (len(key) > 2 or self.time_axes.get(name) is None):
            raise IndexError(key)
        return picked(self.values[name], place, at, self.time_axes.get(name))

    def counts(self, equation):
        """Each turn of the loops whose counters the equation shows."""
        marks = "".join(re.findall("⟨.*?⟩", equation.sides[0].text))
        around = [x for node in equation.nodes for x in node.turns]
        turns = self.notation.turns.enclosing(around or (x for x in self.loops if x.name in marks))
        ranges = [
            range(self.point.length(x.start), self.point.length(x.start + x.length)) for x in turns
        ]
        return [dict(zip((x.name for x in turns), each, strict=True)) for each in product(*ranges)]


def read(texts, series, counts):
    """The value of each text. A free index takes the next position when it is first read."""
    for positions in ([1, 0], [0, 1]):
        at = defaultdict(cycle(positions).__next__, counts)
        yield comparable([Reader(text, series).compute(ChainMap({}, at)) for text in texts])


def assert_true(texts, series, counts):
    for values in read(texts, series, counts):
        for value in values[1:]:
            a, b = np.broadcast_arrays(values[0], value)
            np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-11, err_msg=" = ".join(texts))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.costly
def test_every_equation_is_true_in_every_turn(name):
    series, checked = Series(MODELS[name]), 0
    for equation in dict.fromkeys(series.equations):
        texts = [side.text for side in equation.sides if not UNREADABLE.search(side.text)]
        assert len(equation.sides) > 1
        checked += len(texts) > 1
        counts = series.counts(equation)
        for each in [*counts[:2], *counts[-1:]] if len(texts) > 1 else []:
            assert_true(texts, series, each)
    assert checked >= 2


@pytest.mark.parametrize("wrong", ["β ds²⟨t-1⟩", "β δs²⟨t⟩", "β ds²ₜ"])
def test_a_wrong_turn_would_be_caught(wrong):
    series = Series(builtin_text("garch"))
    assert_true(["δs²⟨t-1⟩", "β ds²⟨t⟩"], series, {"t": 2})
    with pytest.raises(AssertionError, match="Not equal"):
        assert_true(["δs²⟨t-1⟩", wrong], series, {"t": 2})


def words(text):
    return " ".join(text.split())


def test_a_recurrence_reads_like_the_lecture():
    text = """
x: input[T, n]; y: input[k]; W_aa: param[k, k]; W_ax: param[k, n]
a = zeros(k)
for t in range(T):
    a = tanh(W_aa @ a + W_ax @ x[t])
J: loss = a @ y"""
    text = words(symgrad.parse(text).derivation().text)
    parts = [
        "a⟨-1⟩ = 0 For t = 0, …, T - 1: z⟨t⟩ = W_aa a⟨t-1⟩ + W_ax x⟨t⟩ a⟨t⟩ = tanh(z⟨t⟩)",
        "δa⟨T-1⟩ = y",
        "dz⟨t⟩ = da⟨t⟩ ⊙ (1 - (a⟨t⟩)²)",
        "δa⟨t-1⟩ = W_aaᵀ dz⟨t⟩",
        "dW_aa = Σₜ dz⟨t⟩ a⟨t-1⟩ᵀ",
        "t = T - 1, …, 0 for t in reversed(range(T)):",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_a_filled_array_has_its_start_and_each_equation_its_line():
    text = words(symgrad.load("garch").derivation(brief=True).text)
    assert "s²⟨0⟩ = (1/T) Σₜ" in text
    assert "dβ = Σ[t = 1, …, T - 1] s²⟨t-1⟩ ds²⟨t⟩ dbeta +=" in text


def test_the_size_does_not_depend_on_the_length():
    def lines(turns):
        text = FORMS["a long literal loop"].replace("20", str(turns))
        return symgrad.parse(text).derivation().text.count("\n")

    assert lines(20) == lines(90)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.costly
def test_worked_numbers_and_the_picture(name):
    derivation = derive(symgrad.parse(MODELS[name]).network)
    network = derivation.network
    at = {x.name: int(x.role == "index") or 0.5 for x in network.declarations}
    at |= dict.fromkeys(network.sizes, 3)
    assert "Coming back" in Document(derivation, at, brief=True).text
    outermost = [loop for loop in recurrences(network.steps) if not loop.turns]
    assert picture(derivation, "dot", at).decode().count("#e9f5e4") == len(outermost)


def test_worked_numbers_go_turn_by_turn():
    text = "x: input[T]; a: param\nh = 0\nfor t in range(T):\n    h = a * h + x[t]\nJ: loss = h"
    model = symgrad.parse(text)
    worked = words(model.derivation(at={"x": [1, 2, 3], "a": 2}).text)
    assert "h⟨0⟩ = 1 h⟨1⟩ = 4 h⟨2⟩ = 11 J = h⟨T-1⟩ = 11" in worked
    assert "dh⟨2⟩ = 1 dh⟨1⟩ = 2 dh⟨0⟩ = 4 da = Σₜ h⟨t-1⟩ dh⟨t⟩ = 6" in worked
    with pytest.raises(SymgradError, match="too long for a worked example"):
        model.derivation(at={"x": 1, "a": 2, "T": 10**5}).render()
