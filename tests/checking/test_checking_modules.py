"""The check of generated modules raises no false alarm, and catches what is planted."""

import numpy as np
import pytest
from hard_models import MODELS, ZEROS
from planting import compiled, one_entry, one_percent, planted, with_gradient

import symgrad
from symgrad.checking.check import check_module
from symgrad.language.files import builtin_names, builtin_text

TWO_LAYER = builtin_text("two_layer")
EXTRAS = "hvp,hessian,hessian-diag,jacobian,per-example"
SMALL = """
X: input[m, n]; y: input[m]; w: param[n]; b: param
y_hat: output = tanh(X @ w + b)
J: loss = mean((y_hat - y)**2)
"""


def check(text, module=None, **options):
    return check_module(symgrad.parse(text).network, module or compiled(text), **options)


def failed(report):
    assert report.outcome == "failed"
    return [row.name for row in report.rows if row.outcome == "failed"]


@pytest.mark.parametrize("name", builtin_names())
@pytest.mark.costly
def test_a_built_in_model_passes(name):
    report = check(builtin_text(name))
    assert report.passed, report


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.costly
def test_a_hard_model_passes_and_one_wrong_entry_does_not(name):
    text = MODELS[name]
    # Depth makes the differences hard, and adds no route to those of a shallow network.
    module = compiled(text, minimal=name.endswith(" layers"))
    report = check(text, module)
    assert report.passed, report
    first = symgrad.parse(text).network.declared("param")[0].name
    assert failed(check(text, with_gradient(module, first, one_entry))) == [first]


@pytest.mark.parametrize(
    "fault",
    [
        np.negative,
        one_percent,
        np.zeros_like,
        lambda gradient: gradient.T.reshape(gradient.shape),
        lambda gradient: gradient * 7,
        lambda gradient: gradient * np.nan,
        lambda gradient: gradient * 1e200,
        lambda gradient: gradient * 1e-200,
    ],
    ids=["sign", "1%", "zero", "transposed", "lost 1/m", "nan", "huge", "tiny"],
)
def test_a_planted_fault_is_laid_to_its_parameter(fault):
    assert failed(check(TWO_LAYER, with_gradient(compiled(TWO_LAYER), "W1", fault))) == ["W1"]


@pytest.mark.parametrize("function", ["backward", "value_and_grad"])
def test_a_fault_in_one_route_names_it(function):
    report = check(TWO_LAYER, with_gradient(compiled(TWO_LAYER), "b2", one_percent, [function]))
    assert failed(report) == ["b2"] and report["b2"].note.startswith(function)


def test_a_wrong_forward_pass_fails_although_its_gradients_fit_it():
    report = check(SMALL, compiled(SMALL.replace("tanh", "sin")))
    assert {"loss J", "output y_hat"} <= set(failed(report))


def test_a_wrong_prediction():
    module = planted(compiled(SMALL), ["predict"], lambda y_hat: y_hat + 1e-6)
    assert failed(check(SMALL, module)) == ["output y_hat"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda grads: {**grads, "w": grads["w"][:, None]}, "has shape (3, 1), and should have"),
        (lambda grads: {"w": grads["w"]}, "should return w, b"),
        (lambda grads: 1 / 0, "backward raised ZeroDivisionError"),
    ],
)
def test_a_misbehaving_module_fails(spoil, words):
    report = check(SMALL, planted(compiled(SMALL), ["backward"], spoil))
    assert report.outcome == "failed" and words in str(report)


def test_a_term_behind_a_const_of_zero_is_seen():
    text = SMALL.replace("J:", "lambd: const = 0\nJ:") + "J += lambd * sum(w**2)"
    assert "w" in failed(check(text, compiled(text.replace("lambd * ", "lambd / 2 * "))))


def test_labels_are_soft():
    text = "Y: input[m]; z: param[m]\nassert 0 <= Y <= 1\nJ: loss = sum(softplus(z) - Y * z)"
    assert "z" in failed(check(text, compiled(text.replace("Y * z", "Y**2 * z"))))


@pytest.mark.parametrize("name", ZEROS)
def test_a_truly_zero_gradient_is_told_from_a_wrong_one(name):
    text = ZEROS[name]
    assert check(text)["idle"].note.startswith("zero")
    module = with_gradient(compiled(text), "idle", lambda gradient: gradient + 1e-6)
    assert failed(check(text, module)) == ["idle"]


@pytest.mark.parametrize(
    "term", ["relu(-exp(w))", "w * (w**2 < 0)", "maximum(sin(w), 2)", "tanh(1e9 + w**2)"]
)
def test_a_gradient_that_is_always_dead_passes_only_if_it_is_zero(term):
    text = f"w: param; b: param\nJ: loss = {term} + b**2"
    report = check(text)
    assert report.passed and "dead" in report["w"].note
    assert failed(check(text, with_gradient(compiled(text), "w", lambda x: x + 1e-6))) == ["w"]


def test_a_lost_gradient_far_down_does_not_pass():
    text = "x: input; w: param; b: param\nh = w * x\nfor _ in range(50):\n"
    text += "    h = sigmoid(h)\nJ: loss = (h - b)**2"
    module = compiled(text, minimal=True)
    assert check(text, module).passed
    assert not check(text, with_gradient(module, "w", np.zeros_like)).passed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("w: param\nJ: loss = log(-1 - w**2)", "`J` as written is not finite"),
        ("w: param\nassert w**2 < -1\nJ: loss = w", "assert w**2 < -1"),
    ],
)
def test_nothing_to_check_is_unverified(text, words):
    report = check(text)
    assert report.outcome == "unverified" and words in str(report)


def test_a_layer_with_two_outputs_and_awkward_names():
    text = "np: input[m]; cache: param[m]; params: const = 2; _v: input[m]\n"
    text += "dout: output = np * cache**2 * params\nb: output = sum(sin(cache) * _v)"
    assert check(text, compiled(text, extras="jacobian")).passed
    assert failed(check(text, with_gradient(compiled(text), "np", one_percent))) == ["np"]


def test_inputs_and_steps_on_request():
    text = "X: input[m, n]; W: param[n, n]\nh = X\nfor _ in range(2):\n    h = tanh(h @ W)\n"
    text += "J: loss = mean(h**2)"
    wrt = ("X", "h_2", "h")
    module = compiled(text, wrt=wrt)
    assert check(text, module, wrt=wrt).passed
    assert failed(check(text, with_gradient(module, "h_2", one_percent), wrt=wrt)) == ["h_2"]


def test_the_extra_functions_pass():
    report = check(SMALL, compiled(SMALL, extras=EXTRAS))
    assert report.passed, report
    assert len(report.rows) == 2 + 2 * 6 + 1


@pytest.mark.parametrize(
    "function",
    ["hvp", "hessian", "hessian_diag", "jacobian", "per_example_grads", "per_example_grad_norms"],
)
def test_one_wrong_entry_of_an_extra_function(function):
    def spoil(result):
        if isinstance(result, dict):
            return {**result, "w": one_entry(result["w"].copy())}
        return one_entry(result.copy())

    rows = failed(check(SMALL, planted(compiled(SMALL, extras=EXTRAS), [function], spoil)))
    assert rows[0].split()[0] == function


def test_curvature_at_large_literal_sizes():
    text = MODELS["12288 pixels"]
    module = compiled(text, extras="hvp")
    assert check(text, module).passed
    assert failed(check(text, with_gradient(module, "w", one_percent, ["hvp"]))) == ["hvp w"]


def test_the_report_repeats_exactly_and_has_a_line_for_each_parameter():
    messages = []
    text = str(check(TWO_LAYER, progress=messages.append))
    assert text == str(check(TWO_LAYER)) and messages
    lines = [line.split() for line in text.splitlines() if line.endswith(" ok")]
    assert [words[0] for words in lines] == ["loss", "output", "W1", "b1", "W2", "b2"]
