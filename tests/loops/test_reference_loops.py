"""The reference runs loops as Python does, and knows which assignment makes which step."""

import numpy as np
import pytest
from loops.loop_forms import FORMS, as_python, drawn

from symgrad.checking.points.point import lengths
from symgrad.checking.reference.arithmetic import ComplexStep, Precise
from symgrad.checking.reference.interpreter import run
from symgrad.language.reader import read


@pytest.mark.parametrize("form", FORMS)
def test_the_reference_has_pythons_meaning(form):
    network = read(FORMS[form])
    for length, arithmetic in [(1, ComplexStep()), (2, Precise(30)), (5, ComplexStep())]:
        values = drawn(network, length)
        sizes = {name: values[name] for name in network.sizes}
        arrays = {item.name: np.asarray(values[item.name]) for item in network.declarations}
        with arithmetic.active():
            numbers = {k: x if x.dtype == int else arithmetic.real(x) for k, x in arrays.items()}
            steps = run(network, arithmetic, sizes, numbers, {})
        assert arithmetic.floats(steps["J"]) == pytest.approx(as_python(FORMS[form], values)["J"])
        for name, value in steps.items():
            assert np.shape(value) == lengths(network.named[name].shape, sizes)
