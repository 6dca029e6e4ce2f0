"""What fuses, what is left to NumPy, and that memory stays flat either way."""

import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import sympy
from fusing import Declined, assert_agrees, draw, fused
from tangled import tangled_model

import symgrad
from symgrad.calculus.derive import derive
from symgrad.graph import elementwise as ew
from symgrad.graph.node import Op, make
from symgrad.language.reader import read
from symgrad.language.table import PRIMITIVES
from symgrad.targets.module.assembly import module_programs
from symgrad.targets.numba.phases import Kernel
from symgrad.targets.numba.routes import routes_for
from symgrad.targets.numba.vector_forms import is_operator, routine_for

FILES = {x.stem: x for x in sorted((Path(symgrad.__file__).parent / "models").glob("*.sg"))}
for path in sorted((Path(__file__).parent.parent / "literature").glob("*.sg")):
    FILES[f"{path.stem}_from_literature" if path.stem in FILES else path.stem] = path
# The gradient of any other model is one kernel. Arrays that are typed out are not counted.
PHASES = {
    "batch_norm": "kernel kernel kernel kernel kernel",
    "contrastive": "kernel kernel kernel kernel kernel",
    "convnet": "kernel kernel kernel kernel",
    "cox": "kernel kernel",
    "factor_analysis": "Contract kernel Inverse Contract Contract Apply Apply LogDet Contract "
    "Contract Contract kernel",
    "gaussian_process": "kernel Solve LogDet Inverse Solve kernel",
    "graph_convolution": "kernel Contract Contract kernel kernel kernel",
    "residual_block": " ".join(["kernel"] * 7),
    "sparse_autoencoder": "kernel kernel kernel",
    "t_sne": "kernel kernel kernel",
}
CUBE_ROOTS = """
    X: input[m, n]
    W: param[n, h]
    v: param[h]
    out: output = tanh(root3(softplus(X @ W))) @ v
    J: loss = mean(out**2)
"""
GRAVITY = """
    mass: input[n]
    P: param[n, 3]
    J: loss = -sum(mass[:, None] * mass / sqrt(sum((P[:, None] - P) ** 2, axis=2) + 0.01))
"""
LAYERS = """
    X: input[n, m]
    W: param[h, n]
    V: param[h, k]
    b: param[k]
    J: loss = mean(log_softmax(tanh(W @ X).T @ V + b, axis=1) ** 2)
"""


def routes_of(text):
    program = module_programs(derive(read(text)))[0]
    assert program.name == "_value_and_grad"
    return routes_for(program.optimized, program.network)[0]


def phases_of(text):
    phases = (phase for part in routes_of(text).parts for phase in part.plan.phases)
    shown = (x for x in phases if isinstance(x, Kernel) or x.node.args)
    return " ".join("kernel" if isinstance(x, Kernel) else type(x.node.op).__name__ for x in shown)


def peak_bytes(net, params, inputs):
    net.value_and_grad(params, **inputs)
    tracemalloc.start()
    try:
        net.value_and_grad(params, **inputs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def cube_root(monkeypatch):
    function = ew.Function("root3", sympy.cbrt, "np.cbrt")
    monkeypatch.setitem(PRIMITIVES, "root3", lambda context, x: function(x))


@pytest.mark.parametrize("name", FILES)
def test_which_parts_of_each_model_fuse(name):
    assert phases_of(FILES[name].read_text()) == PHASES.get(name, "kernel")


def test_every_function_has_a_vector_form_or_a_definition():
    computed = [x for x in ew.FUNCTIONS if x.general_order is None and not x.definition]
    left_to_scipy = ("gammainc", "betainc", "jv", "yv", "iv", "kve", "ellip", "lambertw")
    computed = [
        x for x in computed if not x.name.startswith((*left_to_scipy, "exp1", "expi", "dawsn"))
    ]
    assert [x.name for x in computed if not (is_operator(x) or routine_for(x))] == []


@pytest.mark.usefixtures("cube_root")
def test_kernels_stand_around_a_function_with_no_vector_form(monkeypatch):
    assert phases_of(CUBE_ROOTS).startswith("kernel Apply kernel")
    assert symgrad.parse(CUBE_ROOTS).left_to_numpy() == "Left to NumPy: root3 (no kernel form)."
    net = fused(CUBE_ROOTS)
    monkeypatch.setattr(net, "BLOCK_BYTES", 2**16)
    params, inputs = draw(CUBE_ROOTS, m=100_000)
    inputs["X"] = (9 * inputs["X"]).astype(np.uint8)
    assert_agrees(net, params, inputs)
    np.testing.assert_allclose(
        net.predict(params, **inputs), net.forward(params, **inputs)[1]["out"]
    )
    assert peak_bytes(net, params, inputs) < 100_000 * 8


def test_an_operation_that_no_rule_knows_runs_between_kernels(monkeypatch):
    @dataclass(frozen=True)
    class Flip(Op):
        def code(self, node, args, size):
            return f"np.flip({args[0]})"

        def pullback(self, node, index, gradient):
            return make(self, gradient)

    monkeypatch.setitem(PRIMITIVES, "backwards", lambda context, x: make(Flip(), x))
    text = "X: input[m, n]\nw: param[n]\nJ: loss = sum(tanh(backwards(sin(X @ w)) * (X @ w)))"
    assert phases_of(text) == "kernel Flip kernel Flip kernel"
    assert_agrees(fused(text), *draw(text, m=70))


def test_quotients_round_down(monkeypatch):
    # The language itself has these only for single whole numbers.
    for name, function in [("quotient", ew.floor_divide), ("rest", ew.mod)]:
        monkeypatch.setitem(PRIMITIVES, name, lambda context, a, b, f=function: f(a, b))
    text = """
        x: input[m]
        a: param
        k = arange(m) - 20
        whole = quotient(k, 3) + rest(k, -7) + quotient(50, k) + rest(50, k)
        J: loss = sum(sin(a * whole + quotient(9 * x, -0.7) + rest(9 * x - 4, 0.7)))
    """
    assert phases_of(text) == "kernel"
    with np.errstate(divide="ignore"):
        assert_agrees(fused(text), *draw(text, m=45))


def test_a_kernel_that_declines_one_block_leaves_the_call_to_numpy():
    text = "y: index[m]\nE: param[v, 2, 2]\nJ: loss = sum(logdet(E[y] + 3 * eye(2)))"
    params, inputs = draw(text, m=50)
    assert_agrees(fused(text), params, inputs)
    with pytest.raises(Declined):
        fused(text).value_and_grad(params, inputs["y"] + 100)


def test_the_note_names_what_is_left_and_why():
    assert symgrad.parse(LAYERS).left_to_numpy() == ""
    note = symgrad.parse(FILES["factor_analysis"].read_text()).left_to_numpy()
    assert "\n" not in note
    assert "products (BLAS is faster)" in note
    assert "inverse and logdet (only for large matrices" in note


@pytest.mark.parametrize("name", ["contrastive", "t_sne"])
def test_pairs_are_never_built_whole(name):
    routes = routes_of(FILES[name].read_text())
    assert not any(routes.axis.holds_pairs(x) for part in routes.parts for x in part.plan.whole)


def test_the_size_of_the_pairs_is_swept_though_another_has_more_work():
    text = """
        X: param[n, d]
        W: param[d, h]
        J: loss = sum(exp(-sum((X[:, None] - X) ** 2, axis=2))) + sum(tanh(sin(W) * W) ** 3)
    """
    assert str(routes_of(text).axis.size) == "n"


def test_an_energy_of_all_pairs_takes_memory_in_proportion_to_the_particles():
    net = fused(GRAVITY)
    assert_agrees(net, *draw(GRAVITY, n=131))
    assert peak_bytes(net, *draw(GRAVITY, n=5000)) < 5000 * 1000


def test_a_mixture_keeps_no_tile_of_components_by_features():
    text = FILES["gaussian_mixture"].read_text()
    assert "_Tile(k, d)" not in symgrad.parse(text).source("numba")
    assert_agrees(fused(text), *draw(text, k=90, d=90, m=200))


def test_few_examples_in_a_large_model_have_a_kernel_of_their_own(monkeypatch):
    monkeypatch.setattr(net := fused(LAYERS), "_value_and_grad_kernel", None)
    for m, order in [(1, "C"), (2, "C"), (2, "F")]:
        assert_agrees(net, *draw(LAYERS, order=order, m=m, n=700, h=801, k=35))


def test_few_sequences_are_swept_along_their_positions(monkeypatch):
    text = FILES["attention"].read_text() + "J: loss = sum(out**2)\n"
    assert str(routes_of(text).few.axis.size) == "T"
    monkeypatch.setattr(net := fused(text), "_value_and_grad_kernel", None)
    assert_agrees(net, *draw(text, m=3, T=40, d=20))


def test_no_graph_is_too_large_to_fuse():
    assert phases_of(symgrad.mlp([3] * 90, activation="tanh").network.text) == "kernel"


def test_a_long_chain_of_masks_splits_and_agrees():
    masks = "".join(f"keep = keep & (sin({k} * x) < 0.99)\n" for k in range(1, 25))
    text = f"x: input[m]\na: param\nkeep = x > 0\n{masks}J: loss = sum(keep * tanh(a * x))"
    assert_agrees(fused(text), *draw(text, m=70))


@pytest.mark.parametrize("seed", range(5))
def test_tangled_models_agree(seed, monkeypatch):
    text = tangled_model(seed)
    net = fused(text)
    assert_agrees(net, *draw(text, m=75, d=5, h=6, labels=2))
    monkeypatch.setattr(net, "BLOCK_BYTES", 1)
    assert_agrees(net, *draw(text, order="F", m=2, d=5, h=6, labels=2))
