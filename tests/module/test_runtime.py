"""The fixed code of modules, imported as the plain Python that it is."""

from fractions import Fraction

import numpy as np
import pytest

from symgrad.runtime.helpers.softmax import logsumexp
from symgrad.runtime.module.arguments import _array, _declared_shape, _Given
from symgrad.runtime.module.asserts import _extent
from symgrad.runtime.module.batches import _Batches
from symgrad.runtime.module.model import _EXAMPLES
from symgrad.runtime.module.optimizers import _Optimizer
from symgrad.targets.fixed_code import fixed_code
from symgrad.targets.identifiers import reserved_names


@pytest.mark.parametrize(
    ("passed", "axes", "expected"),
    [
        ((5,), (1, "m"), (1, 5)),
        ((5, 1), (1, "m"), (1, 5)),
        ((1, 1), ("m",), (1,)),
        ((1,), (), ()),
        ((), (1, 1), (1, 1)),
        ((2, 5, 1), ("n", 1, "m"), (2, 1, 5)),
        ((1, 5, 1), (1, "n", "m"), (1, 5, 1)),
        ((1, 5, 1), ("n", "m"), None),
        ((5,), ("n", "m"), None),
        ((2, 3), ("n", "n"), None),
        ((2, 3), (6,), None),
        ((), ("m",), None),
    ],
)
def test_a_shape_is_accepted_if_it_has_one_reading(passed, axes, expected):
    if expected is None:
        with pytest.raises(ValueError, match="x has shape"):
            _declared_shape("x", passed, axes, {})
    else:
        assert _declared_shape("x", passed, axes, {}) == expected


def test_objects_convert_only_if_they_are_numbers():
    np.testing.assert_equal(_array("x", [Fraction(1, 2), 10**30]), [0.5, 1e30])
    for bad in [1, b"2"], [Fraction(1), "2"], [Fraction(1), 2j], [10**400]:
        with pytest.raises(ValueError, match="^x "):
            _array("x", bad)


@pytest.mark.parametrize("size", [3, 2**17])
def test_the_extent_passes_over_nan(size):
    array = np.zeros(size)
    array[:3] = np.nan, 2, -1
    assert _extent(array) == (-1, 2) == _extent(array[1:])


def test_batches_drawn_together_are_those_drawn_singly():
    singly, together = (_Batches(_Given({_EXAMPLES: 10}), 4, 0, {}) for _ in range(2))
    for _ in range(2):
        epoch = np.concatenate([singly.next_batches(1) for _ in range(3)])
        np.testing.assert_equal(together.next_batches(7), epoch)
        assert sorted(epoch) == list(range(10))


def test_adams_first_step_has_the_length_of_the_rate():
    x = np.zeros(2)
    rule = _Optimizer("adam", 0.1, None, None, None, x, None)
    rule.move(x, np.array([3.0, -0.01]), np.zeros(2), np.zeros(2), rule.numbers(0))
    np.testing.assert_allclose(x, [-0.1, 0.1], rtol=1e-5)


def test_logsumexp_keeps_an_infinite_result():
    with np.errstate(divide="ignore"):
        found = logsumexp(np.array([[-np.inf, -np.inf], [1000, 1000]]), axis=1)
    np.testing.assert_allclose(found, [-np.inf, 1000 + np.log(2)])


def test_the_packages_fit_in_one_namespace():
    assert {"_Given", "softmax", "_sweep"} <= fixed_code(
        "module", "helpers", "numpy", "numba"
    ).names


def test_only_what_the_models_part_can_use_is_reserved():
    assert {"np", "sigmoid", "scatter_add", "max", "BLOCK_BYTES"} <= reserved_names()
    assert reserved_names().isdisjoint({"time", "loss", "update", "exit", "os"})
