"""Threads, forks, the cache, other processors, and the generated text."""

import ast
import itertools
import os
import subprocess
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fusing import assert_agrees, draw, fused
from test_kernels import COLUMNS, MODELS, ROWS
from test_lane_functions import MODEL as EVERY_FUNCTION

import symgrad
from symgrad.targets.numba.runtime import runtime_sources
from symgrad.targets.plumbing import definitions, plumbing_sources
from symgrad.templating import template_folder

LINE = "x: input[m]\nw: param\nJ: loss = mean(exp(w * x))"


def flat(net, params, inputs):
    loss, grads = net.value_and_grad(params, **inputs)
    return np.append(net.flatten(grads), loss)


def python(code, folder, **environment):
    paths = os.pathsep.join(sys.path)
    environment = os.environ | {"PYTHONPATH": paths} | environment
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_repeat_exactly_also_from_several_callers(threads, monkeypatch):
    net = fused(COLUMNS)
    monkeypatch.setattr(net, "KERNEL_THREADS", threads)
    points = [draw(COLUMNS, seed=seed, m=20_000) for seed in range(3)]
    assert_agrees(net, *points[0])
    for text, m in itertools.product([COLUMNS, ROWS], [500, 2000]):
        monkeypatch.setattr(fused(text), "KERNEL_THREADS", threads)
        assert_agrees(fused(text), *draw(text, n=450, h=50, k=50, m=m))
    alone = [flat(net, *point) for point in points]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda point: flat(net, *point), points * 20))
    np.testing.assert_array_equal(together, alone * 20)
    assert threads == 1 or net._pool[threads - 1]


def test_a_written_module_is_cached_and_survives_a_fork(tmp_path):
    (tmp_path / "line.py").write_text(symgrad.parse(LINE).source("numba"))
    code = """if True:
        import importlib.util, os, numpy as np
        spec = importlib.util.spec_from_file_location("unregistered", "line.py")
        net = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(net)
        traced, emit = [], net._emit
        net._emit = lambda *arguments: traced.append(1) or emit(*arguments)
        x = np.linspace(0, 1, 200_000)
        before = net.value_and_grad({"w": 1.0}, x)
        if not os.fork():
            os._exit(int(net.value_and_grad({"w": 1.0}, x) != before))
        print(len(traced), os.wait()[1], net.KERNEL_THREADS, round(before[0], 4))
    """
    assert python(code, tmp_path, NUMBA_NUM_THREADS="3") == "1 0 3 1.7183\n"
    assert python(code, tmp_path, NUMBA_NUM_THREADS="2") == "0 0 2 1.7183\n"


def test_a_module_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "line.py").write_text(symgrad.parse(LINE).source("numba"))
    (blocked := tmp_path / "__pycache__").touch()
    code = "import line; print(line.value_and_grad({'w': 0.0}, [1.0, 3.0])[1]['w'])"
    assert python(code, tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "2.0\n"


def test_a_processor_with_narrow_registers_and_no_fused_multiply(tmp_path):
    code = """if True:
        import test_kernels as kernels, test_lane_functions as lanes
        kernels.test_any_sizes_in_either_layout(kernels.ROWS, lanes.np.float32)
        x, y = lanes.arguments(lanes.np.float64, 500)
        outputs = lanes.fused(lanes.MODEL).predict({"w": 1.0}, x, y)
        for name, results in zip(lanes.FUNCTIONS, outputs):
            assert lanes.worst_error(name, results, x, y) <= 4, name
    """
    python(code, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_memory_is_flat_from_a_memmap_of_bytes(tmp_path):
    net, m = fused(COLUMNS), 2_000_000
    params = draw(COLUMNS, n=4)[0]
    X, Y = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(4, m)), np.zeros((1, m), bool)
    net.value_and_grad(params, X[:, :9], Y[:, :9])
    tracemalloc.start()
    net.value_and_grad(params, X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < m


def test_the_runtime_shares_no_name_with_the_rest_of_a_module():
    templates = [f"numpy/{path.name}" for path in (template_folder() / "numpy").iterdir()]
    others = {*plumbing_sources(), *definitions(templates)}
    assert not others & runtime_sources().keys()


def test_generated_text_is_clean_and_holds_only_what_it_uses(tmp_path):
    texts = [COLUMNS, ROWS, EVERY_FUNCTION, *MODELS.values()]
    for number, text in enumerate(texts):
        source = symgrad.parse(text).source("numba")
        (tmp_path / f"model_{number}.py").write_text(source)
        body = ast.parse(source).body
        assert max(Counter(x.name for x in body if hasattr(x, "name")).values()) == 1
        modules = [
            getattr(x, "module", None) or x.names[0].name for x in body if hasattr(x, "names")
        ]
        packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
        assert packages <= {"numpy", "numba", "scipy"}
    assert "def _vsin" not in (tmp_path / "model_0.py").read_text()
    rules = ["--isolated", "--line-length=100", "--select=E,F,W,I,B,UP,SIM,C4,RET"]
    for command in [
        ("ruff", "check", *rules, "."),
        ("mypy", "--ignore-missing-imports", "."),
    ]:
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout
