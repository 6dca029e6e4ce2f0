"""The bundled library: a model's names win, and the library never sees them."""

import pytest
from support import TARGET

import symgrad
from symgrad.errors import ModelError
from symgrad.language.library import library_functions, library_text
from symgrad.language.reader import read
from symgrad.language.table import PRIMITIVES
from symgrad.targets.evaluate import evaluate

SHADOWING = """
from math import *
w: param
def square(z): return 10 * z
def maximum(a, b): return a
def _either(a, b): return 99
x = low = 5
J: loss = square(w) + np.square(w) + clip(w, min=4) + logit(w / 6)
"""


def test_names_of_the_model_and_of_the_library_stay_apart():
    loss = read(SHADOWING).loss
    assert evaluate([loss], {"w": 3}, {})[loss] == 30 + 9 + 4 + 0
    assert symgrad.parse(SHADOWING).check(target=TARGET).outcome == "passed"


def test_no_function_is_defined_twice():
    assert not set(library_functions()) & set(PRIMITIVES)
    assert len(library_functions()) == library_text().count("\ndef ")


def test_a_fault_inside_it_is_shown_at_the_models_call():
    with pytest.raises(ModelError) as caught:
        read("a: param[n]\nb: input[m]\nJ: loss = 1 + vdot(a, b)", file="net.sg")
    assert str(caught.value).startswith("net.sg:3:15: cannot multiply (n,) by (m,)")
