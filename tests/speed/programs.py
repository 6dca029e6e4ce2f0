"""Runs a printed program beside the plain evaluation of its graph."""

import re
from typing import Any

import numpy as np
import scipy.special

from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate
from symgrad.targets.fixed_code import fixed_code
from symgrad.targets.helpers import helpers_for
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.numpy.target import print_programs
from symgrad.targets.program import Program


def programs_of(text, options=(), wrt=()):
    """value_and_grad's program, then predict's if there is one, then the extras'."""
    network = read(text)
    record = derive(network, wrt)
    rename = Identifiers(record)
    groups = [[*([record.loss] if record.loss else record.outputs), *record.gradients.values()]]
    groups += [record.outputs] * bool(record.outputs)
    groups += [extra.results.values() for option in options for extra in extras(record, option)]
    reserved, sizes = frozenset(rename.taken), tuple(network.sizes)
    return [Program("_run", tuple(group), network, rename, reserved, sizes) for group in groups]


def loaded(program):
    """The namespace of the printed program."""
    printed, scope = print_programs([program]), {"np": np, "special": scipy.special, "Any": Any}
    fixed = fixed_code(*printed.runtime).excerpt(printed.source, printed.settings)
    head = ["from __future__ import annotations", *fixed.imports, *helpers_for(printed.source)]
    exec("\n".join([*head, printed.source, fixed.source]), scope)
    scope["THREADS"] = 2
    return scope


def sizes_for(program, m):
    sizes = {name: 2 + number % 4 for number, name in enumerate(program.sizes)}
    for margin in (item.margin for item in program.network.requirements):
        while margin.subs({s: sizes[s.name] for s in margin.free_symbols}) < 0:
            sizes |= {s.name: sizes[s.name] + 1 for s in margin.free_symbols}
    return sizes | {str(program.network.examples): m} if program.network.examples else sizes


def draw(program, sizes, dtype=np.float64, order="C", seed=0):
    rng = np.random.default_rng(seed)
    values = {}
    for node in program.variables:
        shape = [
            int(size.subs({s: sizes[s.name] for s in size.free_symbols})) for size in node.shape
        ]
        value = rng.integers(2, size=shape) if node.kind == "int" else rng.uniform(0.1, 0.9, shape)
        if node.op.role in ("param", "seed") and shape:
            value = 2 * value - 1
        value = np.array(value, np.intp if node.kind == "int" else dtype, order=order)
        value.flags.writeable = False
        values[node.op.name] = value[()]
    return values


def run(scope, program, values, sizes, dtype=np.float64):
    with np.errstate(all="ignore"):
        return scope["_run"](*values.values(), *(sizes[name] for name in program.sizes), dtype)


def assert_agrees(program, m=11, block_bytes=(2**20, 1)):
    """In both float types and both layouts, whole and in blocks."""
    scope, sizes = loaded(program), sizes_for(program, m)
    for dtype, order, tolerance in [(np.float64, "C", 1e-10), (np.float32, "F", 2e-3)]:
        values = draw(program, sizes, dtype, order)
        expected = evaluate(program.results, values, sizes)
        for scope["BLOCK_BYTES"] in block_bytes:
            results = run(scope, program, values, sizes, dtype)
            for number, (node, result) in enumerate(zip(program.results, results, strict=True)):
                truth = np.asarray(expected[node])
                assert isinstance(result, np.ndarray if node.shape else np.generic)
                assert result.shape == truth.shape
                assert node.kind != "float" or result.dtype == dtype
                scale = np.abs(truth[np.isfinite(truth)].astype(float)).max(initial=1e-2)
                np.testing.assert_allclose(result, truth, rtol=tolerance, atol=tolerance * scale)
                if node.shape:
                    assert result.flags.writeable
                    others = [*values.values(), *results[:number]]
                    assert not any(np.shares_memory(result, other) for other in others)


def body_of(program):
    return re.sub(r"(?s).*def _run\(", "", print_programs([program]).source)
