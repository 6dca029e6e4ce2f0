"""A text with loops means what Python makes of it, or else it is refused with the remedy."""

import os
import re
from random import Random

import numpy as np
import pytest
from loop_forms import SERIES, TABLE, as_python, assert_as_python, drawn
from random_loops import HEADER, random_program
from support import compiled
from typed_loops import APPLIED, EDGES

import symgrad
from symgrad import ModelError
from symgrad.graph.loops import Carry
from symgrad.graph.nesting import has_loops
from symgrad.graph.traverse import topological
from symgrad.language.files import load_network
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate

TYPED = APPLIED | EDGES
PROGRAMS = int(os.environ.get("SYMGRAD_EXAMPLES", 12))


def allows(network, values):
    margins = (requirement.margin for requirement in network.requirements)
    return all(x.subs({size: values[size.name] for size in x.free_symbols}) >= 0 for x in margins)


def loss_of(network, values):
    sizes = {name: values[name] for name in network.sizes}
    return evaluate([network.loss], values, sizes)[network.loss]


@pytest.mark.parametrize("name", TYPED)
def test_a_typed_loop_has_pythons_value_at_every_length(name):
    network = read(TYPED[name])
    for length in (3, 7) if name == "an autoregression" else (1, 2, 3, 7):
        values = drawn(network, length)
        assert allows(network, values)
        assert loss_of(network, values) == pytest.approx(as_python(TYPED[name], values)["J"])


@pytest.mark.parametrize("name", APPLIED)
def test_a_module_of_a_typed_loop_has_pythons_gradient(name):
    text = APPLIED[name]
    network = read(text)
    assert_as_python(text, network, compiled(text), drawn(network, 5))


def accepted_programs(rng):
    """Each with the values, at several lengths, that both Python and the model take."""
    declared = read(HEADER + "J: loss = a")
    while True:
        text, points = random_program(rng), []
        try:
            network = read(text)
        except ModelError:
            continue
        for values in (drawn(declared, length, rng.randrange(99)) for length in (1, 2, 3, 6)):
            try:
                as_python(text, values)
            except (IndexError, TypeError, ValueError, AttributeError):
                continue
            points += [values] * allows(network, values)
        if points:
            yield text, network, points


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program_agrees_with_python_and_with_its_unrolled_form(seed):
    text, network, points = next(accepted_programs(Random(seed)))
    for values in points:
        assert_as_python(text, network, compiled(text), values)
    unrolled = read(re.sub(r"\bT\b", str(values["T"]), text))
    assert loss_of(unrolled, values) == pytest.approx(loss_of(network, values))


LOOP = "for t in range(T):\n    "
# § marks the place.
REFUSED = {
    "s = u = zeros(T)\ns[0] = a\nJ = sum(§u)": "copy",
    "s, u = x, y\ns[0] = a\nJ = sum(§x)": "copy",
    "def same(z): return z\ns = same(x[::-1])\ns[0] = a\nJ = sum(§x)": "copy",
    "A = outer(x, y)\nrow = A[0]\nA[:, 0] = a\nJ = sum(§row)": "copy",
    "A = zeros((2, T))\n§A[0], A[1] = A[1], A[0]": "copy",
    f"h, hs = a * y, []\n{LOOP}h += x[t]\n    §hs.append(h)": "h = h + x",
    f"h, hs = a * y, []\n{LOOP}h[0] = x[t]\n    §hs.append(h)": "copy",
    f"hs = gs = []\n{LOOP}hs.append(a)\nJ = len(§gs)": "copy",
    f"A = zeros((T, 2))\n{LOOP}old = A[t]\n    A[t] = a\n    J = sum(§old)": "copy",
    "A = outer(x, y)\nfor row in §A:\n    row[0] = a": "copy",
    "def clear(z):\n    §z[0] = 0\n    return z\nJ = clear(x)": "caller's",
    f"hs = []\ndef keep(h):\n    §hs.append(h)\n    return h\n{LOOP}a = keep(a)": "caller's",
    f"hs = [[], []]\n{LOOP}§hs[0].append(a)": "a list with a name",
    f"hs = [a, b]\n{LOOP}§hs[t] = a": "array of zeros",
    f"h = None\n{LOOP}h = a if §h is None else h * a": "if t == 0",
    f"h = a\n{LOOP}h = None\nJ = §h": "passes on arrays",
    f"h = x\n{LOOP}h = concatenate([§h, x])": "keeps every shape",
    f"h = 0\n§{LOOP}h = y + sum(h + 1)": "full shape",
    f"J = 0\n{LOOP}J += sum(1 + (§y if t else 0))": "full shape",
    f"J = 0\n{LOOP}J += sum(§x[:t + 1:2])": "mask",
    f"hs = []\n{LOOP}§if x[t] > 0:\n        hs.append(a)": "Append in every turn",
    f"hs = [a]\n{LOOP}hs.append(§mean(hs))": "fixed distance",
    f"s = zeros(T + 1)\n{LOOP}s[t] += a\n    §s[t + 1] = s[t]": "square",
    f"s = a * y\n{LOOP}if x[t] > 0:\n        §s[t] = sum(s[t - 2:t])": "square",
    f"g = a * y\n{LOOP}if t == 0 or x[t] > 0:\n        g = 0\nJ = §g": "full shape",
    "A = zeros((2, T))\nrows = [A[i] for i in range(2)]\nA[0] = x\nJ = §rows[0]": "copy",
    f"{LOOP}§while h:\n        pass": "with `break`",
    f"{LOOP}§assert x[t] > 0": "before the loop",
    f"{LOOP}§w: param": "before the loop",
    "§while a > 0:\n    a = a - 1": "given number",
    "n: index[T]\nfor i in range(T):\n    for t in range(§n[i]):\n        a = a * b": "condition",
    f"def first():\n    §{LOOP}    return a\nJ = first()": "after the loop",
    "§T: examples = 3": "no value",
    "T: examples\n§m: examples": "Keep one",
    "w: param[T]\n§T: examples": "a parameter has",
    "§m: examples": "no input has",
}


@pytest.mark.parametrize(("marked", "remedy"), REFUSED.items())
def test_what_cannot_be_rolled_is_located_and_has_a_remedy(marked, remedy):
    before = (SERIES + marked.partition("§")[0]).split("\n")
    with pytest.raises(ModelError) as caught:
        read(SERIES + marked.replace("§", "") + "\nout: output = a")
    error = caught.value
    assert (error.line, error.column) == (len(before), len(before[-1]) + 1)
    assert error.remedy and remedy in f"{error.cause} {error.remedy}"


@pytest.mark.parametrize(
    "text",
    ["for t in range(1, T):\n    h = x[t] * a\nJ: loss = h",
     "h = 1\nfor t in range(1, T):\n    h = h * y\nJ: loss = a * sum(h)"],
)  # fmt: skip
def test_a_loop_that_must_have_a_turn_says_so_on_entry(text):
    with pytest.raises(ValueError, match="T - 1 >= 1"):
        compiled(SERIES + text).forward({"a": 1.0, "b": 1.0}, [1.0], [1.0])


def test_a_fill_under_a_condition_requires_room_in_every_turn():
    fill = "if x[t] > 9:\n        for j in range(p):\n            y[j] = a"
    network = read(f"{SERIES}p: size = 3\n{LOOP}{fill}\n    y = 2 * y\nJ: loss = sum(y)")
    assert allows(network, drawn(network, 3)) and not allows(network, drawn(network, 1))


@pytest.mark.parametrize(
    "name", sorted(set(TYPED) - {"copies that are accepted", "forward substitution"})
)
def test_no_carry_grows_with_the_length(name):
    steps = topological(read(TYPED[name]).steps)
    carries = [node for node in steps if isinstance(node.op, Carry)]
    for carry in carries:
        sizes = {size.name for length in carry.shape for size in length.free_symbols}
        assert "T" not in sizes or str(carry.op.turn.length) == "p", carry


def test_deep_nesting_stays_within_the_limits():
    """To read each body twice at every level would take thousands of readings."""
    loops = "".join(
        f"{'  ' * i}for t{i} in range(T):\n{'  ' * i}  h = sin(h + x[t{i}])\n" for i in range(12)
    )
    text = f"{SERIES}h = a\n{loops}J: loss = h"
    network = read(text)
    values = drawn(network, 1)
    assert loss_of(network, values) == pytest.approx(as_python(text, values)["J"])


def test_a_literal_loop_is_rolled_from_17_turns_and_its_steps_are_stacked():
    text = (
        "x: input[{0}]\na: param\nh = a\nfor t in range({0}):\n    h = sin(h + x[t])\nJ: loss = h"
    )
    assert not has_loops(read(text.format(16)).steps)
    assert compiled(text.format(17)).forward({"a": 1.0}, np.ones(17))[1]["h"].shape == (17,)


def test_a_short_loop_that_cannot_be_rolled_leaves_a_long_one_rolled():
    short = "for t in range(20):\n    h = h + x[:t + 1][-1]\n"
    text = f"x: input[20]\nh: param\n{short}for t in range(9000):\n    h = sin(h)\nJ: loss = h"
    assert len(read(text).steps) == 22


@pytest.mark.parametrize(
    "text",
    ["x: input[k]; W: param[T, k, k]; b: param[T, k]; g: param[T, k]; h: param[k]\n"
     "for t in range(T):\n    h = g[t] * tanh(W[t] @ h + b[t]) + x\nJ: loss = sum(h)",
     TABLE + "for row in X:\n    c = tanh(row @ W + c @ U)\nJ: loss = sum(c)"],
)  # fmt: skip
def test_start_values_see_through_a_loop(text):
    sizes = {"k": 4} | ({"n": 3} if "n]" in text else {})
    named = compiled(text).init_params(**sizes, **({} if "n]" in text else {"T": 3}), seed=0)
    literal = compiled(re.sub(r"\bT\b", "3", text)).init_params(**sizes, seed=0)
    for name, value in literal.items():
        np.testing.assert_array_equal(named[name], value)


def test_a_long_literal_kernel_counts_its_taps():
    loop = "z = 0\nfor j in range(25):\n    z = z + w[j] * x[j:j + 6]\nJ: loss = sum(z**2)"
    net = compiled(f"x: input[30]\nw: param[25]\n{loop}")
    assert 0.1 < net.init_params(seed=0)["w"].std() < 0.3


def test_the_examples_are_the_axis_that_no_loop_runs_over():
    text = (
        "X: input[T, S]\na: param\n{}h = 0\nfor x in X:\n    h = sin(a * h + x)\nJ: loss = sum(h)"
    )
    assert str(read(text.format("")).examples) == "S"
    assert str(read(text.format("T: examples\n")).examples) == "T"


def test_an_appended_item_is_named_after_its_list():
    text = f"{SERIES}hs = [a]\n{LOOP}hs.append(sin(hs[-1] + x[t]))\nJ: loss = hs[-1]"
    assert "hs_t" in read(text).named


def test_a_defs_names_are_steps_in_a_loop_and_pass_the_check():
    cell = "def cell(h, u):\n    z = a * h + u\n    gate = sigmoid(z)\n    return gate * h\n"
    text = f"{SERIES}{cell}z = b\n{LOOP}z = cell(cell(z, x[t]), y[t])\nJ: loss = z"
    model = symgrad.parse(text)
    assert list(model.network.named)[4:] == "z_1 z_2 gate_1 z_3 gate z J".split()  # noqa: SIM905
    assert model.check(wrt=["gate_1", "z_3"]).outcome == "passed"


@pytest.mark.parametrize(
    "name", ["rnn", "gru", "lstm", "garch", "kalman_filter", "hidden_markov", "lotka_volterra"]
)
def test_a_built_in_model_trains_from_its_start_values(name):
    network, rng = load_network(name), np.random.default_rng(0)
    net, sizes = compiled(network.text), dict.fromkeys(network.sizes, 3) | {"T": 20}
    inputs = []
    for item in network.declared("input", "index"):
        data = rng.integers(0, 3, [sizes.get(str(size)) or int(size) for size in item.shape])
        inputs.append(data if item.role == "index" else data + 0.5)
    told = {
        size.name
        for item in network.declared("param")
        for x in item.shape
        for size in x.free_symbols
    }
    params = net.init_params(**dict.fromkeys(told, 3), seed=0)
    losses = net.train(params, *inputs, optimizer="adam", learning_rate=0.01, steps=15)[1]
    assert losses[-1] < 0.99 * losses[0]
