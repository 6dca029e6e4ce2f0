"""The check takes every route of the tuned code, and sees a fault in any of them."""

import ast
import functools
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from planting import compiled, one_percent, planted, with_gradient

import symgrad
import symgrad.runtime.numpy
from symgrad.checking.check import check_module

SQUARES = "X: input[m, n]; y: input[m]; w: param[n]\nJ: loss = mean((X @ w - y)**2)"
NETWORK = """
X: input[m, n]; y: input[m]; W: param[n, h]; v: param[h]
J: loss = mean((tanh(X @ W) @ v - y)**2)
"""
SERIES = """
x: input[T]; a: param
h, J = 0, 0
for t in range(T):
    h = sin(a * h + exp(a * x[t]))
    J += log1p(h**2)
J: loss = J
"""
# Between them, these use all of the NumPy target's fixed code: models, with their extras.
USERS = [
    (SQUARES.replace("(X @ w - y)**2", "softplus(X @ w) - y * (X @ w)"), "hessian"),
    (
        "t: index[m]; y: index[m]; E: param[k, d]; W: param[d, c]\n"
        "J: loss = -mean(log_softmax(relu(E[t]) @ W, axis=1)[arange(m), y])",
        "",
    ),
    ("X: input[m, n]; w: param[n]\nZ = X @ w\nJ: loss = sum(where(Z > 0, sqrt(Z), 0))", ""),
    ("X: input[m, n]; w: param[n]\nJ: loss = sum(cumsum(sin(X @ w))**2)", ""),
    ("X: input[m, n]; w: param[n]\nJ: loss = sum(sin(X * w)**2)", ""),
    (SERIES, ""),
    (
        "X: input[m, 2, 8]; U: param[2, 2, 2]; V: param[2, 2, 3]\n"
        "A = conv1d(max_pool1d(conv1d(X, U), 2, 1), V, padding=1)\n"
        "J: loss = mean(avg_pool1d(conv1d(A, U, stride=2), 2) ** 2)",
        "",
    ),
    (
        "E: input[T, k]; A: param[k, k]\na = zeros(k)\nfor t in range(T):\n"
        "    a = logsumexp(a[:, None] + A, axis=0) + E[t]\nJ: loss = a @ a",
        "",
    ),
]
FIXED = {
    node.name: node
    for file in sorted(Path(symgrad.runtime.numpy.__file__).parent.glob("*.py"))
    for node in ast.parse(file.read_text()).body
    if isinstance(node, ast.FunctionDef)
}


def statements(function):
    """In an order that the copy in a module shares. A docstring is none."""
    found = [node for node in ast.walk(function) if isinstance(node, ast.stmt)][1:]
    return [
        x
        for x in found
        if not isinstance(getattr(x, "value", None), ast.Constant) or not isinstance(x, ast.Expr)
    ]


class Watched(ast.NodeTransformer):
    """Reports each statement of the fixed code to `reach`, and hands what it returns to `alter`."""

    def __init__(self, tree):
        functions = [x for x in tree.body if isinstance(x, ast.FunctionDef) and x.name in FIXED]
        self.keys = {x: (f.name, i) for f in functions for i, x in enumerate(statements(f))}

    def visit(self, node):
        node = self.generic_visit(node)
        if node not in self.keys or isinstance(node, ast.Nonlocal):
            return node
        key = ast.Constant(self.keys[node])
        if isinstance(node, ast.Return) and node.value:
            node.value = ast.Call(ast.Name("alter", ast.Load()), [key, node.value], [])
        return [ast.Expr(ast.Call(ast.Name("reach", ast.Load()), [key], [])), node]


def loaded(code, **names):
    module = ModuleType("planted")
    vars(module).update(names)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        exec(code, vars(module))
    return module


@functools.cache
def watched(text, extras):
    tree = ast.parse(symgrad.parse(text).source(extras=extras))
    return compile(ast.fix_missing_locations(Watched(tree).visit(tree)), "<watched>", "exec")


def check(text, module):
    return check_module(symgrad.parse(text).network, module)


def spoiled(value):
    """Float arrays 1% too large, also in a list; anything else as it is."""
    if isinstance(value, list | tuple):
        return type(value)(map(spoiled, value))
    is_float = isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f"
    return value * value.dtype.type(1.01) if is_float else value


@pytest.fixture(scope="module")
def reached():
    """For each statement that the check runs, the first model that leads it there."""
    found = {}
    for user in USERS:
        reach = functools.partial(lambda user, key: found.setdefault(key, user), user)
        report = check(user[0], loaded(watched(*user), reach=reach, alter=lambda _, value: value))
        assert report.passed, report
    return found


def test_the_check_runs_every_line_of_the_numpy_target(reached):
    missed = [
        f"{name}: {ast.unparse(statement)}"
        for name, function in FIXED.items()
        for index, statement in enumerate(statements(function))
        if (name, index) not in reached and not isinstance(statement, ast.Nonlocal)
    ]
    assert not missed


# These choose where and in which order numbers are stored, and compute none.
STORAGE = ("_pooled_empty", "_order", "_loop_segments", "_tiling")
RETURNS = [
    (name, index)
    for name, function in FIXED.items()
    for index, statement in enumerate(statements(function))
    if isinstance(statement, ast.Return) and name not in STORAGE
]


@pytest.mark.parametrize("route", RETURNS, ids=str)
def test_a_fault_in_any_route_of_the_numpy_target(route, reached):
    def alter(key, value):
        return spoiled(value) if key == route else value

    user = reached[route]
    module = loaded(watched(*user), reach=lambda key: None, alter=alter)
    assert check(user[0], module).outcome == "failed"


def test_a_turn_lost_between_the_segments_of_a_loop():
    module = symgrad.parse(SERIES).compile(check=False)
    right = module._loop_segments
    module._loop_segments = lambda *sizes: [
        (first + (first > 0), length - (first > 0)) for first, length in right(*sizes)
    ]
    assert check(SERIES, module).outcome == "failed"


@pytest.mark.parametrize(
    ("function", "spoil"),
    [
        ("loss", one_percent),
        ("update", lambda params: {**params, "W": params["W"] * 1.0001}),
        ("train", lambda result: ({**result[0], "v": result[0]["v"] * 1.0001}, result[1])),
        ("train", lambda result: (result[0], result[1] * 1.0001)),
        ("objective", lambda result: (lambda x: (result[0](x)[0], result[0](-x)[1]), result[1])),
    ],
)
def test_a_fault_in_a_wrapper_is_laid_to_it(function, spoil):
    report = check(NETWORK, planted(compiled(NETWORK), [function], spoil))
    notes = [row.note for row in report.rows if row.outcome == "failed"]
    assert notes and all(note.startswith(function) for note in notes), report


@pytest.mark.parametrize("function", ["value_and_grad", "hvp", "hessian_diag", "per_example_grads"])
@pytest.mark.parametrize("form", ["float32", "BLOCK_BYTES=1,", "THREADS=3"])
def test_a_fault_in_one_form_names_it(function, form):
    def change(gradient):
        forms = {
            "float32": "float32" in str(np.asarray(gradient).dtype),
            "BLOCK_BYTES=1,": module.BLOCK_BYTES == 1,
            "THREADS=3": module.THREADS == 3,
        }
        return gradient * (1.001 if forms[form] else 1)

    right = compiled(SQUARES, extras="hvp,hessian-diag,per-example")
    settings = right.BLOCK_BYTES, right.THREADS
    module = with_gradient(right, "w", change, [function])
    module.THREADS = 2
    (note,) = (row.note for row in check(SQUARES, module).rows if row.outcome == "failed")
    assert note.startswith(function) and form in note
    assert (module.BLOCK_BYTES, module.THREADS) == (settings[0], 2)


def test_a_fault_in_one_layout():
    right, module = compiled(SQUARES), planted(compiled(SQUARES), [], None)

    @functools.wraps(right.value_and_grad)
    def value_and_grad(params, X, y):
        return right.value_and_grad(params, X.ravel("K").reshape(X.shape), y)

    module.value_and_grad = value_and_grad
    assert "F order" in check(SQUARES, module)["w"].note


@pytest.mark.parametrize(
    "types", [(np.float64, np.float32), (np.float64, np.uint8), (np.float32, np.float64)]
)
def test_a_fault_with_data_of_another_type(types):
    right, module = compiled(SQUARES), planted(compiled(SQUARES), [], None)

    @functools.wraps(right.value_and_grad)
    def value_and_grad(params, X, y):
        is_hit = (params["w"].dtype, X.dtype) == types
        # Too little for float32 to show, unless the parameters have that type.
        error = 1e-3 if types[0] is np.float32 else 1e-7
        return right.value_and_grad(params, X.astype(float) * (1 + error * is_hit), y)

    module.value_and_grad = value_and_grad
    assert check(SQUARES, module).outcome == "failed"


def test_a_forward_pass_that_loses_digits_which_the_equations_keep():
    text = "a: param; z: param\nJ: loss = log1p(a * exp(z)) / a"
    right, module = compiled(text, minimal=True), planted(compiled(text, minimal=True), [], None)

    def forward(params):
        value, cache = right.forward(params)
        a, z = params["a"], params["z"]
        return (np.log(1 + a * np.exp(z)) / a if abs(z) < 50 else value), cache

    assert check(text, right).passed
    module.forward = forward
    assert "float32" in check(text, module)["loss J"].note


def test_a_matrix_that_only_rounding_makes_indefinite_is_no_fault():
    """The dead unit sends the check to ever larger values."""
    text = "X: input[2, m]; w: param[m]\nL = cholesky(X.T @ X + eye(m))\n"
    text += "J: loss = sum(where(L > 0, 1, 0) * relu(-(w**2)))"
    assert check(text, compiled(text)).outcome != "failed"


def test_a_result_that_is_wrong_only_now_and_then():
    calls = iter(range(10**6))

    def change(gradient):
        return gradient * (1.01 if module.THREADS == 3 and next(calls) % 4 == 0 else 1)

    module = with_gradient(compiled(SQUARES), "w", change, ["value_and_grad"])
    module.THREADS = 1
    assert check(SQUARES, module).outcome == "failed"


def test_a_shortcut_that_keeps_old_values():
    right, module, seen = compiled(SQUARES), planted(compiled(SQUARES), [], None), []

    @functools.wraps(right.loss)
    def loss(params, X, y):
        if not isinstance(X, np.ndarray):  # a sparse matrix
            return right.loss(params, X, y)
        seen.append((X.shape, X.strides, module.BLOCK_BYTES, X))
        is_third = len(seen) > 2 and len({call[:3] for call in seen[-3:]}) == 1
        return right.loss(params, seen[-2][3] if is_third else X, y)

    module.loss = loss
    assert check(SQUARES, module)["loss J"].note.startswith("loss")


def test_a_changed_argument():
    right, module = compiled(SQUARES), planted(compiled(SQUARES), [], None)

    @functools.wraps(right.loss)
    def loss(params, X, y):
        result = right.loss(params, X, y)
        X[0] = 0
        return result

    module.loss = loss
    assert "loss changed its argument X" in str(check(SQUARES, module))


def test_a_kink_that_only_float32_crosses_is_no_fault():
    """In float32 the sum rounds to 1, so the unit is dead; a little way off, the types agree."""
    text = "w: param = 1e-9; b: param = 1\nJ: loss = relu(w + b - 1) + b**2"
    assert check(text, compiled(text)).passed


class TestNumba:
    @pytest.fixture
    def module(self):
        return compiled(NETWORK, "numba")

    def test_the_right_module_passes(self, module):
        assert check(NETWORK, module).passed

    @pytest.mark.parametrize("dtype", [np.float64, np.float32])
    @pytest.mark.parametrize("kernel", ["_value_and_grad_kernel", "_value_and_grad_kernel_for_few"])
    def test_a_fault_in_a_kernel(self, module, kernel, dtype, monkeypatch):
        def run(chosen, working_type, *arguments, usual=module._run):
            is_done = usual(chosen, working_type, *arguments)
            if chosen.__name__ == kernel and working_type == dtype:
                arguments[-1][...] *= 1.01
            return is_done

        monkeypatch.setattr(module, "_run", run)
        assert check(NETWORK, module).outcome == "failed"

    def test_a_fault_where_numpy_is_chosen(self, module, monkeypatch):
        usual = module._value_and_grad_numpy
        monkeypatch.setattr(module, "_value_and_grad_numpy", lambda *x: spoiled(usual(*x)))
        assert check(NETWORK, module).outcome == "failed"

    @pytest.mark.parametrize(
        ("right", "wrong"),
        [
            (
                "_share(_trace.examples, _trace.parts)",
                "_share(_trace.examples - _where(_trace.parts > 1, 1, 0), _trace.parts)",
            ),
            (
                "_share(_trace.examples, _trace.parts)",
                "_share(_trace.examples - _where(_integer(spacing) > 8192, 1, 0), _trace.parts)",
            ),
            ("total.take_back()", "pass"),
            ("_Round(_trace.sharers, 1)", "_Round(_integer(1), 1)"),
        ],
        ids=["threads", "long rows", "long sums in float32", "large sums shared"],
    )
    @pytest.mark.costly
    def test_a_fault_in_a_route_inside_the_kernels(self, right, wrong):
        text = SQUARES if "spacing" in wrong else NETWORK
        source = symgrad.parse(text).source("numba")
        assert source.count(right) == 1
        assert check(text, loaded(source.replace(right, wrong))).outcome == "failed"
