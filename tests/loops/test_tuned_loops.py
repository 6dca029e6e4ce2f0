"""The tuned NumPy functions of models with loops, against the same text run as Python."""

import numpy as np
import pytest
from loop_forms import FORMS, as_python, drawn

import symgrad
from symgrad.targets.evaluate import evaluate


def _split(network, values):
    params = {item.name: values[item.name] for item in network.declared("param")}
    return params, [values[item.name] for item in network.declared("input", "index")]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_agrees_with_python_and_with_the_readable_passes(name):
    model = symgrad.parse(FORMS[name])
    network, module = model.network, model.compile(check=False)
    for length, block_bytes in [(1, 2**23), (2, 2**23), (5, 2**23), (5, 64)]:
        module.BLOCK_BYTES = block_bytes
        values = drawn(network, length)
        params, inputs = _split(network, values)
        expected = as_python(FORMS[name], values)["J"]
        loss, grads = module.value_and_grad(params, *inputs)
        assert loss == pytest.approx(expected)
        assert module.loss(params, *inputs) == pytest.approx(expected)
        sizes = {size: values[size] for size in network.sizes}
        assert evaluate([network.loss], values, sizes)[network.loss] == pytest.approx(expected)
        readable = module.backward(params, module.forward(params, *inputs)[1])
        for key, gradient in readable.items():
            np.testing.assert_allclose(grads[key], gradient, atol=1e-12, strict=True)
        single = {key: value.astype(np.float32) for key, value in params.items()}
        loss, grads = module.value_and_grad(single, *inputs)
        assert {np.asarray(x).dtype.name for x in (loss, *grads.values())} == {"float32"}


@pytest.mark.parametrize("name", ["carry, sum and list", "filled", "nested carries"])
def test_the_handout_has_the_loops(name):
    model = symgrad.parse(FORMS[name])
    module, values = model.compile(minimal=True, check=False), drawn(model.network, 4)
    params, inputs = _split(model.network, values)
    expected = as_python(FORMS[name], values)
    assert module.forward(params, *inputs)[0] == pytest.approx(expected["J"])
    if model.network.outputs:
        np.testing.assert_allclose(module.predict(params, values["X"]), expected["H"])
