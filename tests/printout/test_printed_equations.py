"""Every printed equation is true: as nodes, and as the text that a reader sees."""

import re
import sys
from collections import ChainMap, defaultdict
from contextlib import contextmanager
from functools import cache
from itertools import cycle

import numpy as np
import pytest
from reading import Reader, comparable, picked

import symgrad
from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras
from symgrad.graph.elementwise import as_float, function_of
from symgrad.graph.indexing import OneHot
from symgrad.graph.leaves import Step, Variable, name_of, variable
from symgrad.graph.nesting import has_loops
from symgrad.graph.node import make
from symgrad.graph.noise import Noise
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.traverse import substitute, topological
from symgrad.graph.windows import MaxPool, OverlapAdd, PoolMask, Sliding
from symgrad.language.files import builtin_names, builtin_text
from symgrad.printout.algebra.symmetry import asserted_symmetric
from symgrad.printout.blocks import equations_in
from symgrad.printout.document import Document
from symgrad.printout.narrative.point import Point
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.parts import is_named
from symgrad.printout.notation.typeset import EQUALS

OTHER_MODELS = {
    "labels": """
        X: input[m, n]; y: index[m]; W: param[n, c]; b: param[c]
        logp = log_softmax(X @ W + b, axis=1)
        J: loss = -mean(logp[arange(m), y])""",
    "tokens": """
        t: index[m, T]; y: input[m]; E: param[V, d]; w: param[d]
        H = mean(E[t], axis=1)
        J: loss = mean(abs(H @ w - y))""",
    "outer": """
        R: input[a, b]; u: param[a]; v: param[b]
        D = R - outer(u, v) - u[:, None]
        J: loss = sum(where(D > 0, D**2, -D / 3)) + max(v)""",
    "running": """
        x: input[n]; w: param[n]
        c = cumsum(w * x)
        J: loss = sum(-c * -tanh(c - (x - w)) / (2 * n) / (1 + w**2) ** -0.5)""",
    "tied": """
        X: input[n, m]; W: param[h, n]
        H = tanh(W @ X)
        J: loss = sum((W.T @ H - X) ** 2) / (2 * m) + trace(W @ W.T)""",
    "diagonal": """
        S: param[n, n]
        J: loss = -sum(diag(log_softmax(S, axis=0)))""",
    "normalized": """
        X: input[m, n]; Y: input[m, n]; W: param[n, d]
        def f(x): return x @ W / sqrt(sum((x @ W) ** 2, axis=1))[:, None]
        J: loss = sum(tanh(sum((f(X) - f(Y)) ** 2, axis=1)))""",
    "quadratic": """
        x: param[n]; B: param[n, n]; X: param[k, n]; c: param[n]
        J: loss = x.T @ B @ x + x @ X.T @ X @ c + c @ solve(B + 3 * eye(n), x)""",
    "traces": """
        A: input[k, n]; X: param[n, n]; B: input[n, k]
        J: loss = trace(A @ X @ B) + trace(X @ X @ X)""",
    "rows": """
        X: input[m, n]; W: param[n, k]; b: param[1, k]; c: param[k]; s: param[m]
        H = tanh(X @ W + b) * c
        J: loss = sum((H - mean(H, axis=0)) ** 2 * s[:, None])""",
    "norms": """
        A: input[k, n]; X: param[n, d]; B: input[k, d]; v: param[n]
        f = norm(A @ X - B)
        J: loss = f + sum(norm(X, axis=1)) + norm(v, 3)""",
    "ties": """
        a: param[n]; b: param[n]
        c = maximum(a, 1.1 * b)
        J: loss = sum(c**2) + max(a)""",
    "tied_on_an_interval": """
        r: param[n]; a: input[n]
        J: loss = sum(minimum(r * a, clip(r, 0.05, 0.9) * a))""",
    "probit": """
        X: input[m, n]; y: input[m]; w: param[n]
        z = X @ w
        J: loss = -sum(y * log(ndtr(z)) + (1 - y) * log(1 - ndtr(z)))""",
    "rolled": """
        x: input[n]; w: param[n]
        J: loss = sum(tanh(w * x - roll(w, 2)) * x)""",
    "hazards": """
        X: input[m, n]; event: input[m]; beta: param[n]
        risk = exp(X @ beta)
        J: loss = -sum(event * log(risk / cumsum(risk)))""",
    "heads": """
        X: input[m, T, d]; W_Q: param[d, 3 * k]; W_O: param[3 * k, d]
        Q = (X @ W_Q).reshape(m, T, 3, k).transpose(0, 2, 1, 3)
        A = softmax(Q @ Q.mT, axis=-1)
        C = (A @ Q).transpose(0, 2, 1, 3).reshape(m, T, 3 * k)
        out: output = C @ W_O""",
    "groups": """
        X: input[m, 11, 6]; W: param[3, 3, 4]; U: param[3, 3, 4]
        Z = conv1d(X, W, stride=2, padding=2, dilation=2, groups=2, layout="NLC")
        Y = conv_transpose1d(Z, U, stride=2, padding=1, layout="NLC")
        P = max_pool1d(Y, 3, stride=2, padding=1, layout="NLC")
        A = avg_pool1d(P, 3, stride=1, padding=1, count_include_pad=False, layout="NLC")
        B = avg_pool1d(A, 2, layout="NLC")
        J: loss = sum(B**2)""",
    "filter": """
        v: param[k]; x: input[n]
        a = convolve(x, v)
        J: loss = sum(correlate(a, v) ** 2)""",
    "tobit": """
        X: input[m, n]; y: input[m]; w: param[n]; log_s: param; sigma2: param
        mu = X @ w
        s = exp(log_s)
        ll = where(y > 0.5, stats.norm.logpdf(y, mu, s), stats.norm.logcdf(-mu / s))
        prior = sum(stats.norm.logpdf(w, scale=sqrt(sigma2))) + stats.t.logpdf(log_s, 3)
        J: loss = -sum(ll) - prior""",
    "noisy": """
        X: input[m, n]; W: param[n, k]
        D = rand(m, k) < 0.8
        A = dropout(X @ W, p=0.25) * D + randn(m, k)
        J: loss = mean((A + stop_gradient(round(A) - A)) ** 2)""",
    "shared": """
        x: input[m]; a: param; b: param
        def f(z): return tanh(a * z + b) * z - sin(z) / (2 + cos(b * z))
        J: loss = mean(f(f(f(x))))""",
}


WITHOUT_LOOPS = [x for x in builtin_names() if not has_loops(symgrad.load(x).network.steps)]


class World:
    """One model at one point, where every size differs. Values are the generated module's."""

    def __init__(self, name, options=()):
        text = name if "\n" in name else OTHER_MODELS.get(name) or builtin_text(name)
        self.model = symgrad.parse(text)
        network = self.network = self.model.network
        self.derivation = derive(network)
        wanted = [extra for option in options for extra in extras(self.derivation, option)]
        self.equations = equations_in(Document(self.derivation, extras=wanted).blocks)
        network = self.network = self.derivation.network
        self.is_total = bool(options)
        sizes = {size: length for length, size in enumerate(network.sizes, 2)}
        self.examples = sizes.get(str(Notation(network).examples))
        self.point = Point({}, sizes)
        self.values = self.point.values
        rng = np.random.default_rng(0)
        for node in [*(item.node for item in network.declarations), *self.derivation.seeds]:
            shape = self.point.shape(node)
            value = (
                rng.integers(0, 2, shape) if node.kind == "int" else rng.uniform(0.2, 0.8, shape)
            )
            self.values[name_of(node)] = value
        for item in network.declared("param"):
            # Small weights keep deep sigmoids away from 1, where differences fail.
            self.values[item.name] = self.values[item.name] / 2
        for name in map(name_of, asserted_symmetric(network.facts)):
            self.values[name] = (self.values[name] + self.values[name].T) / 2
        if any("sum(Y" in fact.text for fact in network.facts):
            self.values["Y"] /= self.values["Y"].sum(axis=0)

        # The glossary's equations are about a z of their own.
        self.equations = [e for e in self.equations if e.sign is EQUALS and self.is_about_model(e)]
        self.computed = self.point.compute(node for e in self.equations for node in e.nodes)
        self.from_code = self.run_module()
        self.named = {name_of(node): node for node in self.computed if is_named(node)}
        self.named |= {name_of(node): node for node in network.steps}
        self.values = {n: np.asarray(self.computed[x]) for n, x in self.named.items()}
        self.values |= self.from_code | {size: np.float64(n) for size, n in sizes.items()}
        notation = Notation(network)
        symbols = notation.symbols
        self.has_windows = any(isinstance(x.op, Sliding) for x in self.computed)
        self.differences = {}
        labels = [x for x in self.computed if isinstance(x.op, OneHot)]
        self.classes = labels and self.point.shape(labels[0])[labels[0].op.axis]
        self.names = {symbols.named(size).at().text: size for size in sizes}
        for name, node in self.named.items():
            self.names |= {symbols.of(node, one).at().text: name for one in (False, True)}
        for draw in (x for x in self.computed if isinstance(x.op, Noise)):
            name = notation.whole(draw).text
            self.values.setdefault(self.names.setdefault(name, name), self.computed[draw])
        longest_first = sorted(self.names, key=len, reverse=True)
        self.pattern = "|".join(map(re.escape, longest_first))

    def value(self, name, place, at):
        return picked(self.values[name], place, at)

    def pool_mask(self, name):
        """As an image where the windows do not overlap, and else with axes for the taps."""
        pool = next(
            x for x in self.computed if isinstance(x.op, MaxPool) and name_of(x.args[0]) == name
        )
        mask = make(PoolMask(pool.op.slides), *pool.args)
        if all(x.stride == x.taps and not x.is_padded for x in pool.op.slides):
            mask = make(OverlapAdd(pool.op.slides, pool.args[0].shape), as_float(mask))
        return 1.0 * self.point.compute([mask])[mask]

    def is_about_model(self, equation):
        variables = [x for x in topological(equation.nodes) if isinstance(x.op, Variable)]
        return all(x.op.role != "seed" or x in self.derivation.seeds for x in variables)

    def run_module(self):
        module, declared = self.model.compile(check=False), self.network.declared

        def given(*roles):
            return {item.name: self.values[item.name] for item in declared(*roles)}

        params, seeds = given("param"), [self.values[name_of(x)] for x in self.derivation.seeds]
        first = [params, *filter(None, [given("state")])]
        data = given("input", "index", "const") | ({"seed": 0} if self.network.seed else {})
        cache = module.forward(*first, **data)[1]
        lines = {}

        def watch(frame, event, arg):
            if event == "return" and frame.f_code.co_name in ("forward", "backward"):
                lines.update(frame.f_locals)

        with profiled(watch):
            module.forward(*first, **data)
            module.backward(params, cache, *seeds)
        steps = [step.computed for step in self.derivation.forward]
        steps += [step.gradient for step in self.derivation.backward]
        return {name_of(step): np.asarray(lines[name_of(step)]) for step in steps}

    def derivative(self, top, bottom, at):
        """By central differences. In the chain rule the other names stand still."""
        (name, place), step = top, 1e-4
        root = self.named[name].args[0]
        stopped = [x for x in topological([root], is_named) if function_of(x) is stop_gradient]
        held = {x: variable(f"held{n}", "input", x.shape) for n, x in enumerate(stopped)}
        self.values |= {name_of(y): self.computed[x] for x, y in held.items()}
        root = substitute([root], held)[root] if held else root
        moving = [
            x for x in topological([root], None if self.is_total else is_named) if is_named(x)
        ]
        free = {
            x: variable(name_of(x), "index" if x.kind == "int" else "input", x.shape)
            for x in moving
        }
        if not self.is_total:
            free = {x: y if x.kind != "bool" else x for x, y in free.items()}
            root = substitute([root], free)[root]

        def difference(values, remaining):
            if not remaining:
                return np.asarray(Point(values, self.point.sizes).compute([root])[root])
            (moved, where), ends = remaining[0], []
            for sign in (1, -1):
                array = np.array(values[moved], float)
                array[where(array.shape, at)] += sign * step
                ends.append(difference(values | {moved: array}, remaining[1:]))
            return (ends[0] - ends[1]) / (2 * step)

        key = name, str([(x, where(np.shape(self.values[x]), at)) for x, where in bottom])
        if key not in self.differences:
            self.differences[key] = difference(self.values, bottom)
        return self.differences[key][place(self.differences[key].shape, at)]


@contextmanager
def profiled(function):
    sys.setprofile(function)
    try:
        yield
    finally:
        sys.setprofile(None)


world = cache(World)


def assert_equal(values, label, tolerance):
    squeezed = comparable(values)
    for value in squeezed[1:]:
        a, b = np.broadcast_arrays(squeezed[0], value)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=label)


def assert_reads_true(equation, model):
    assert len(equation.sides) > 1
    for positions in ([1, 0], [1], [0, 1]):
        # A free index takes the next position when it is first read.
        at = defaultdict(cycle(positions).__next__)
        with np.errstate(all="ignore"):
            values = [Reader(side.text, model).compute(ChainMap({}, at)) for side in equation.sides]
        assert_equal(values, " = ".join(side.text for side in equation.sides), 1e-5)


@pytest.mark.parametrize("name", [*WITHOUT_LOOPS, *OTHER_MODELS])
@pytest.mark.costly
def test_every_side_has_the_value_that_the_module_computes(name):
    model, compared = world(name), set()
    for equation in model.equations:
        values = [model.computed[node] for node in equation.nodes]
        first = equation.nodes[0].op
        if isinstance(first, Step) and first.name in model.from_code:
            compared.add(first.name)
            values.append(model.from_code[first.name])
        for value in values[1:]:
            a, b = np.broadcast_arrays(values[0], value)
            np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-12, err_msg=equation.sides[0].text)
    draws = {name_of(x) for x in model.network.steps if isinstance(x.args[0].op, Noise)}
    assert compared == set(model.from_code) - draws


@pytest.mark.parametrize("name", [*WITHOUT_LOOPS, *OTHER_MODELS])
def test_every_equation_is_true_as_its_text_reads(name):
    for equation in dict.fromkeys(world(name).equations):
        assert_reads_true(equation, world(name))


@pytest.mark.parametrize("name", ["logistic_regression", "softmax_classifier", "curve_fit"])
def test_closed_forms_are_true_as_their_text_reads(name):
    model = World(name, ["hessian", "hessian-diag", "jacobian"])
    ordinary = {equation.sides for equation in world(name).equations}
    closed = [equation for equation in model.equations if equation.sides not in ordinary]
    assert len(closed) >= 7
    for equation in closed:
        if "ᵀ" in equation.sides[0].text:
            value = Reader(equation.sides[1].text, model).compute(ChainMap())
            assert_equal([value, model.computed[equation.nodes[0]]], name, 1e-9)
        else:
            assert_reads_true(equation, model)


@pytest.mark.parametrize(
    "wrong", ["Y - A", "A ⊙ (1 - A)", "(1/m) (A - Y)", "dA ⊙ A ⊙ 1 - A", "-(A + Y)"]
)
def test_a_misprint_would_be_caught(wrong):
    model = world("logistic_regression")
    with pytest.raises(AssertionError, match="Not equal"):
        assert_equal(
            [Reader(text, model).compute(ChainMap()) for text in ("dZ", wrong)], wrong, 1e-5
        )
