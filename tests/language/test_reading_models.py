"""Statements, names, start values and files."""

import numpy as np
import pytest
from support import both_routes, compiled

from symgrad.graph.elementwise import function_of
from symgrad.graph.leaves import name_of
from symgrad.language.files import builtin_names, builtin_text, load_network
from symgrad.language.layered import ACTIVATIONS, LOSSES, layered_text
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate


def names(network):
    return [name_of(step) for step in network.steps]


def loss_of(text, sizes=None, **values):
    loss = read(text).loss
    return evaluate([loss], values, sizes or {})[loss]


def starts(text, **sizes):
    params = read(text).declared("param")
    computed = evaluate([param.start for param in params], {"c": 0.5}, sizes)
    return {param.name: np.asarray(computed[param.start]) for param in params}


def test_the_last_assignment_keeps_the_name():
    network = read(
        "x: input\nw: param\nh_1 = x\nx = x / 255\nh = x\n"
        "for _ in range(2):\n    h = tanh(w * h)\nJ: loss = h"
    )
    assert names(network) == ["h_1", "x_1", "h_2", "h_3", "h", "J"]
    assert [step.op.written for step in network.steps] == ["h_1", "x", "h", "h", "h", "J"]


def test_the_loss_is_the_last_value_of_its_name():
    assert loss_of("w: param\nJ: loss = w\nJ += 10\nJ *= 2", w=1) == 22


def test_a_loss_of_one_entry_is_a_scalar():
    assert read("w: param[n, 1]\nJ: loss = w.T @ w").loss.shape == ()


def test_outputs_come_in_declared_order():
    network = read("x: input\nb: output = x\na: output = 2 * x\nb = b + a")
    assert [name_of(output) for output in network.outputs] == ["b", "a"]
    assert network.loss is None


def test_size_arithmetic_is_not_a_step():
    network = read(
        "X: input[n, m]\nm = X.shape[1]\nrows, columns = X.shape\nhalf = rows // 2\neps = 1e-8\n"
        "assert X.shape == (n, m)\nJ: loss = sum(X[:half]) / columns + eps"
    )
    assert names(network) == ["eps", "J"]


def test_a_recurrence_with_a_list_of_states():
    text = """
        x: input[3]
        w: param
        h = 0
        states = []
        for t in range(3):
            h = w * h + x[t]
            if t > 0:
                states.append(h)
        first, second = stack(states)
        J: loss = first - 10 * second
    """
    assert loss_of(text, x=[1, 2, 3], w=2) == 4 - 10 * 11


def test_functions_take_defaults_keywords_and_functions():
    text = """
        from scipy.special import expit as squash
        import numpy
        w: param
        def twice(z, f=numpy.exp, *, scale=1):
            "Doubles."
            a = f(z)
            a += a
            return a * scale, offset
        offset = 100
        p, q = twice(w, squash, scale=3)
        J: loss = p + q + twice(z=w)[0]
    """
    assert loss_of(text, w=0) == 3 + 100 + 2
    assert names(read(text)) == ["offset", "p", "q", "J"]


def test_a_general_function_has_no_formula_of_its_own():
    network = read("def g(z): ...\nw: param\nJ: loss = g(w)")
    assert function_of(network.loss.args[0]).general_order == 0


@pytest.mark.parametrize(
    "name",
    "E I S N beta gamma x0 e θ params cache np dW pi var sum inf input size".split(),  # noqa: SIM905
)
def test_the_models_names_win(name):
    assert loss_of(f"w: param\n{name} = w + 1\nJ: loss = {name} * 2", w=2) == 6
    assert loss_of(f"{name}: param\nw: input\nJ: loss = {name} * w", w=2, **{name: 4}) == 8


@pytest.mark.parametrize("growth", ["k * k", "k**2", "k**k"])
def test_a_huge_power_of_a_size_overflows_like_a_float(growth):
    text = f"x: input[m]\nk = m\nfor _ in range(99):\n    k = {growth}\nJ: loss = k * sum(x)"
    assert loss_of(text, {"m": 2}, x=[1, 1]) == np.inf


def test_the_grouping_is_kept():
    assert loss_of("a: param\nJ: loss = log(1 - a + 1e-15)", a=1) == np.log(1e-15)


@pytest.mark.parametrize("difference", ["c[:, None] - u", "(2 * d) - u", "C - u[:, None]", "C - v"])
def test_a_spelled_axis_may_broadcast(difference):
    header = "c: input[m]\nC: input[m, 1]\nu: input[m]\nv: input[n]\nd = c[:, None]\n"
    assert read(f"{header}out: output = {difference}").outputs[0].ndim == 2


def test_asserts_become_facts_and_requirements():
    network = read(
        "Y: input[k, m]\ns: param\nlow = 0.1\nassert 0 <= Y <= 1, 'labels'\n"
        "assert np.allclose(Y.sum(0), 1) and (s > low).all()\nassert m >= 2\n"
        "J: loss = s * sum(Y[2])"
    )
    assert [function_of(fact.condition).name for fact in network.facts] == [
        *["less_equal"] * 2,
        "equal",
        "greater",
    ]
    assert network.facts[0].text == "0 <= Y <= 1"
    assert [(str(item.margin), item.text) for item in network.requirements] == [
        ("m - 2", "m >= 2"),
        ("k - 3", "Y[2] needs k >= 3"),
    ]


def test_halves_of_an_even_size_are_equal():
    text = "x: input[n]\nassert n % 2 == 0\nJ: loss = x[: n // 2] @ x[n // 2 :]"
    assert loss_of(text, {"n": 4}, x=[1, 2, 3, 4]) == 11
    (even,) = [item.margin for item in read(text).requirements if "multiple" in item.text]
    assert [even.subs(*even.free_symbols, n) >= 0 for n in (4, 5)] == [True, False]


def test_default_starts_follow_the_use():
    start = starts(
        """
        X: input[m, n]
        t: index[m]
        W: param[n, h]
        V: param[k, h]
        E: param[n, h]
        b: param[h]
        c2: param[h]
        scale: param[k]
        centres: param[j, 1, k]
        Z = scale * (tanh(b + c2 + X @ W + E[t]) @ V.T)
        J: loss = sum((2 * Z - centres) ** 2) + sum(b**2)
        """,
        n=400,
        h=100,
        k=300,
        j=2,
    )
    assert start["b"] == start["c2"] == 0
    for name, deviation in {"W": 0.05, "V": 0.1, "scale": 1, "centres": 1}.items():
        assert start[name].std() == pytest.approx(deviation, rel=0.2)


def test_default_starts_respect_asserts_and_domains():
    start = starts(
        "a: param[k]\nb: param[k]\nd: param[k]\np: param[k]\ns: param[k]\n"
        "assert a > 2\nassert -1 < b < 0\nassert d <= 0\nassert sum(p) == 1\n"
        "J: loss = sum(d * p + b + a + log(s))",
        k=50,
    )
    assert start["a"].min() > 2 and start["d"].max() < 0 and start["s"].min() > 0
    assert start["b"].min() > -1 and start["b"].max() < 0
    assert start["p"].sum() == pytest.approx(1)


def test_declared_starts():
    start = starts(
        "c: const = 1 / 2\na: param[n] = randn * c\nb: param[n] = np.random.randn(n)\n"
        "u: param[n] = rand()\nv: param[2, 1] = [1, 2]\nz: param[n] = ones\nJ: loss = sum(a)",
        n=500,
    )
    assert start["a"].std() == pytest.approx(0.5, rel=0.2)
    assert abs(np.corrcoef(start["a"], start["b"])[0, 1]) < 0.2
    assert start["u"].min() >= 0 and start["u"].max() < 1
    assert start["v"].tolist() == [[1], [2]] and start["z"] == 1


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" = ", "\t=\xa0"),
        lambda text: text.replace("-", "\N{MINUS SIGN}"),
        lambda text: "".join(f"\t{line}\n" for line in text.split("\n")),
    ],
)
def test_a_file_may_be_saved_in_many_ways(tmp_path, retype):
    plain = load_network("logistic_regression")
    (tmp_path / "cat.sg").write_bytes(retype(plain.text).encode())
    network = load_network(tmp_path / "cat.sg")
    assert (network.name, network.doc, network.loss) == ("cat", plain.doc, plain.loss)
    assert read(retype(plain.text)).loss is plain.loss


def test_a_docstring_stays_as_typed():
    doc = r'a − b """ \input{x} <script> {{ 7*7 }}'
    assert read(f"'''{doc}'''\nw: param\nJ: loss = w").doc == doc


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_model_reads(name):
    network = load_network(name)
    assert network.name == name and network.text == builtin_text(name)
    assert network.doc and "\n" not in network.doc


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_layered_network(activation, loss):
    network = read(layered_text([6, 5, 4, 3], activation, loss))
    assert [item.name for item in network.declarations] == "X Y W1 b1 W2 b2 W3 b3".split()  # noqa: SIM905
    assert network.sizes == {"n_x": 6, "n_1": 5, "n_2": 4, "n_y": 3, "m": None}
    assert function_of(network.steps[1].args[0]).name == activation


def test_a_single_output_unit_is_a_literal_one():
    assert read(layered_text([6, 1])).outputs[0].shape[0] == 1


def test_the_models_names_reach_the_module():
    steps = ["E", "I", "S", "N", "beta", "gamma", "x0", "e", "θ", "params", "cache", "np", "dW"]
    lines = [f"{name} = 2 * {last}" for name, last in zip(steps, ["W", *steps], strict=False)]
    net = compiled("\n".join(["W: param", *lines, "J: loss = dW"]))
    for loss, grads in both_routes(net, {"W": 3.0}):
        assert (loss, grads["W"]) == (3 * 2**13, 2**13)


def test_a_size_that_would_divide_by_zero_is_refused_on_entry():
    net = compiled("x: input[m]\nw: param\nJ: loss = sum(w * x) * (1 / (m - 1))")
    assert net.value_and_grad({"w": 1.0}, [1.0, 2.0])[0] == 3
    with pytest.raises(ValueError, match="dividing by m - 1"):
        net.value_and_grad({"w": 1.0}, [1.0])
