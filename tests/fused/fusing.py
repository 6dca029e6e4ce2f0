"""Compiles models for the Numba target, and compares their kernels with the readable passes."""

from functools import cache

import numpy as np

import symgrad


class Declined(Exception):
    """A kernel handed its work to NumPy."""


def decline(*arguments):
    raise Declined


@cache
def fused(text, **options):
    """The module, unable to fall back on NumPy."""
    net = symgrad.parse(text).compile(target="numba", check=False, **options)
    net.originals = {name: x for name, x in vars(net).items() if name.endswith("_numpy")}
    assert "_value_and_grad_numpy" in net.originals
    vars(net).update(dict.fromkeys(net.originals, decline))
    return net


def draw(text, dtype=np.float64, order="C", seed=0, labels=4, **sizes):
    """Parameters and inputs. Sizes that are not given are 5, 6, 7, ..."""
    network, rng = symgrad.parse(text).network, np.random.default_rng(seed)
    sizes = {name: 5 + number for number, name in enumerate(network.sizes)} | sizes
    params, inputs = {}, {}
    for item in network.declared("param", "input", "index"):
        shape = [int(n.subs({s: sizes[s.name] for s in n.free_symbols})) for n in item.shape]
        if item.role == "param":
            params[item.name] = np.array(0.4 * rng.normal(size=shape), dtype, order=order)
        elif item.role == "index":
            inputs[item.name] = np.array(rng.integers(labels, size=shape), order=order)
        else:
            inputs[item.name] = np.array(rng.uniform(0.1, 0.9, shape), dtype, order=order)
    for array in [*params.values(), *inputs.values()]:
        array.flags.writeable = False
    return params, inputs


def assert_agrees(net, params, inputs):
    loss, grads = net.value_and_grad(params, **inputs)
    exact = {name: np.asarray(value, np.float64) for name, value in params.items()}
    true_loss, saved = net.forward(exact, **inputs)
    truths = net.backward(exact, saved)
    dtype = np.result_type(*params.values())
    tolerance = 1e-11 if dtype == np.float64 else 3e-4
    for name, value, truth in [
        ("loss", loss, true_loss),
        *((x, grads[x], truths[x]) for x in truths),
    ]:
        assert (value.dtype, value.shape) == (dtype, truth.shape), name
        scale = np.abs(truth[np.isfinite(truth)]).max(initial=1e-3)
        np.testing.assert_allclose(value, truth, tolerance, tolerance * scale, err_msg=name)
