"""Each printed update rule, read from its text, does what `train` does."""

import re
from collections import ChainMap
from functools import cache

import numpy as np
import pytest
from reading import Reader

import symgrad
from symgrad.cli import main
from symgrad.errors import SymgradError
from symgrad.printout.blocks import equations_in
from symgrad.printout.notation.typeset import BECOMES

MODEL = symgrad.parse(
    "x: input[m]; y: input[m]; w: param[n]\nJ: loss = sum((sum(w**3) * x - y)**2)"
)
DATA, RATE, STEPS = ([1.0, 2.0], [2.0, -1.0]), 0.01, 4
compiled = cache(MODEL.compile)


class Pencil:
    """The values of the symbols of a rule."""

    examples = None

    def __init__(self, values):
        self.values, self.names = values, {name: name for name in values}
        self.pattern = "|".join(sorted(values, key=len, reverse=True))

    def value(self, name, place, at):
        return self.values[name]


@pytest.mark.parametrize("decay", [None, 0.3])
@pytest.mark.parametrize(
    "optimizer", ["gd", "sgd", "momentum", "rmsprop", "adam", "adamw", "sparse_adam"]
)
def test_the_printed_rule_is_that_of_train(optimizer, decay):
    document, net = MODEL.derivation(optimizer=optimizer, brief=True), compiled()
    rule = [x for x in equations_in(document.blocks) if x.sign is BECOMES]
    defaults = re.findall(r"(β.|ε|λ) = ([\d.e-]*\d)", " ".join(document.text.split()))
    values = {name: float(number) for name, number in defaults} | {"α": RATE}
    values |= {line.sides[0].text: 0.0 for line in rule} | ({"λ": decay} if decay else {})
    name, start = rule[-1].sides[0].text, np.array([0.7, -0.4, 1e-5])
    values[name] = start[:, None]
    for step in range(1, STEPS + 1):
        gradient = net.value_and_grad({"w": values[name][:, 0]}, *DATA)[1]["w"][:, None]
        penalty = decay * values[name] if decay and optimizer != "adamw" else 0
        values |= {"t": step, f"d{name}": gradient + penalty}
        for line in rule:
            left, right = (side.text for side in line.sides)
            values[left] = Reader(right, Pencil(values)).compute(ChainMap())
    options = {"optimizer": optimizer, "weight_decay": decay, "learning_rate": RATE}
    trained, _ = net.train({"w": start}, *DATA, steps=STEPS, **options)
    np.testing.assert_allclose(values[name][:, 0], trained["w"], rtol=1e-10)


def test_the_rule_keeps_clear_of_the_model_s_names():
    text = "theta: param; v: param; beta1: param; t: input\nJ: loss = theta * v * beta1 * t"
    assert "u := γ₁ u + (1 - γ₁) dφ" in symgrad.parse(text).derivation(optimizer="adam").text


def test_the_command_and_its_refusals(capsys):
    assert main(["derive", "neuron", "--optimizer", "rmsprop"]) == 0
    assert "RMSProp divides" in capsys.readouterr().out
    assert main(["derive", "x @ x", "--optimizer", "adam"]) == 2
    with pytest.raises(SymgradError, match=r"one of .*adamw.*not 'lion'"):
        MODEL.derivation(optimizer="lion")
    with pytest.raises(SymgradError, match="a loss and parameters"):
        symgrad.load("layer_norm").derivation(optimizer="adam")
