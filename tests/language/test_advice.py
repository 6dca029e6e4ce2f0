"""Advice never leads to a valid but different model."""

import importlib.util
import warnings

import pytest

from symgrad.errors import ModelError
from symgrad.language.advice import undefined_function
from symgrad.language.layered import layered_text
from symgrad.language.namespace import function_names
from symgrad.language.reader import read

HEADER = "x: input[m]\nbeta1: param\nW_in: param\nweight: param\n"
PACKAGES = """
numpy numpy.linalg numpy.random numpy.fft numpy.ma math scipy.special scipy.linalg scipy.stats
scipy.signal scipy.ndimage scipy.spatial.distance torch torch.nn torch.nn.functional torch.linalg
torch.special jax jax.nn jax.lax jax.numpy jax.random jax.scipy.special
"""


def remedy(expression):
    with pytest.raises(ModelError) as caught:
        read(f"{HEADER}J: loss = {expression}")
    return caught.value.remedy


def test_no_real_function_is_corrected_to_another():
    ours, real = function_names(), set()
    for package in PACKAGES.split():
        # PyTorch and JAX come only with the benchmark.
        if importlib.util.find_spec(package.partition(".")[0]):
            with warnings.catch_warnings(action="ignore"):
                real.update(dir(importlib.import_module(package)))
    # A closing _ is PyTorch's sign for the same function in place.
    names = [x for x in real - set(ours) if not x.startswith("_") and not x.endswith("_")]
    assert len(names) > 1000
    corrected = {name for name in names if "Did you mean" in undefined_function(name, ours).remedy}
    # Names such as LayerNorm and erf_inv are other spellings of our functions.
    same = {name.replace("_", "") for name in ours}
    assert [name for name in corrected if name.lower().replace("_", "") not in same] == []


@pytest.mark.parametrize(
    "call",
    "logm conv4d rrelu softmin cummax np.sort_complex stats.t.moment stats.zipf.logpmf "  # noqa: SIM905
    "torch.unique jnp.exp F.fold x.sort_complex special.airy zeta weigth".split(),
)
def test_something_called_is_never_a_variable_or_another_function(call):
    advice = remedy(f"{call}(x)")
    assert "def" in advice
    assert not any(word in advice for word in ("Did you mean", "param", "input"))


@pytest.mark.parametrize("name", ["beta2", "beta", "W_out", "sigma", "means", "W_on"])
def test_a_variable_is_not_taken_for_its_sibling_or_a_function(name):
    assert "Did you mean" not in remedy(f"2 * {name}")


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "sigmod(x)": "sigmoid",
        "tahn(x)": "tanh",
        "sofmax(x)": "softmax",
        "ReLU(x)": "relu",
        "np.log_sum_exp(x)": "logsumexp",
        "x.meann()": "mean",
        "sum(x, keepdim=True)": "keepdims",
        "weigth": "weight",
        "X.sum()": "x",
    }.items(),
)
def test_a_slip_is_corrected(typed, meant):
    assert f"Did you mean {meant}?" in remedy(typed)


@pytest.mark.parametrize(
    ("typed", "told"),
    {
        "F.relu(x)": "Write relu(...) without the prefix.",
        "torch.var(x)": "ddof=1",
        "torch.cat([x, x])": "concatenate",
        "nn.Conv2d(1, 2, 3)": "conv2d(...)",
        "nn.CrossEntropyLoss()": "cross_entropy(...)",
        "nn.MSELoss()": "mse_loss(...)",
        "x.view(-1)": "x.reshape",
        "x.masked_fill(x > 0, 0)": "where(mask, value, x)",
        "0\nimport torch.nn.functional as F": "bare names",
    }.items(),
)
def test_pytorchs_spelling_is_told_ours(typed, told):
    assert told in remedy(typed)


def test_another_activation_is_not_a_slip():
    with pytest.raises(ModelError) as caught:
        layered_text([3, 2, 1], "selu")
    assert "Did you mean" not in caught.value.remedy
