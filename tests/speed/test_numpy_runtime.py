"""The fixed code of the NumPy target: blocks, threads, the workspace and the faster operations."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from programs import draw, loaded, programs_of, run

import symgrad
from symgrad.language.files import builtin_text
from symgrad.runtime.numpy import blocks
from symgrad.runtime.numpy.operations import _gram, _inner, _keep, _pick_rows, _scatter_rows
from symgrad.runtime.numpy.workspace import _pooled_empty

COUNT = 100_000


@pytest.fixture
def sweep(monkeypatch):
    """Runs a block function over the numbers up to COUNT, in about 800 blocks."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**14)

    def over_numbers(block, threads, weights=1):
        monkeypatch.setattr(blocks, "THREADS", threads)
        arrays = (np.arange(COUNT),)
        return blocks._sweep(lambda x, *_: (block(x),), arrays, (0,), np.float64, 1, weights)[0]

    return over_numbers


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_example_counts_once_and_no_thread_outlives_the_call(sweep, threads):
    seen, met, before = set(), threading.Barrier(threads, timeout=30), threading.active_count()

    def block(x):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            met.wait()
        return x.sum()

    assert sweep(block, threads) == sum(range(COUNT))
    assert (len(seen), threading.active_count()) == (threads, before)


def test_wide_products_are_left_to_the_threads_of_blas(sweep):
    assert sweep(lambda x: threading.current_thread() is not threading.main_thread(), 4, 100) == 0


@pytest.mark.parametrize("allowed", [0, 1])
def test_a_thread_that_cannot_start_does_not_fail_the_call(sweep, monkeypatch, allowed):
    start, started = threading.Thread.start, []

    def limited(thread):
        if len(started) == allowed:
            raise RuntimeError("can't start new thread")
        started.append(start(thread))

    monkeypatch.setattr(threading.Thread, "start", limited)
    assert sweep(np.sum, 3) == sum(range(COUNT))


def test_an_error_in_a_thread_reaches_the_caller(sweep):
    def block(x):
        if x[-1] == COUNT - 1:
            raise ValueError("bad block")
        return x.sum()

    with pytest.raises(ValueError, match="bad block"):
        sweep(block, 2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_results_repeat_exactly_for_any_threads_callers_and_a_fork():
    program = programs_of(builtin_text("two_layer"))[0]
    scope, sizes = loaded(program), dict.fromkeys(program.sizes, 2) | {"m": 20_000}
    values = draw(program, sizes)
    scope["BLOCK_BYTES"] = 2**16

    def result(_=None):
        return b"".join(x.tobytes() for x in run(scope, program, values, sizes))

    first = result()
    for scope["THREADS"] in (1, 3, 7):
        assert result() == first
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(result, range(6))) == {first}
    if "fork" in multiprocessing.get_all_start_methods():
        forking = multiprocessing.get_context("fork")
        answers = forking.Queue()
        child = forking.Process(target=lambda: answers.put(result()), daemon=True)
        child.start()
        assert answers.get(timeout=30) == first
        child.join()


USE = """
import atexit, threading, tracemalloc, numpy as np
def state():
    return np.getbufsize(), np.geterr(), threading.active_count()
before = state()
tracemalloc.start()
import net
print(tracemalloc.get_traced_memory()[1] < 10e6)
tracemalloc.stop()
net.THREADS, net.BLOCK_BYTES = 3, 2**16
arguments = net.init_params(n_x=2, n_h=2), np.ones((2, 20_000)), np.ones((1, 20_000))
loss, _ = net.value_and_grad(*arguments)
print(state() == before)
atexit.register(lambda: print(net.value_and_grad(*arguments)[0] == loss))
"""


def test_a_module_leaves_the_process_as_it_was_and_works_at_exit(tmp_path):
    (tmp_path / "net.py").write_text(symgrad.load("two_layer").source(), encoding="utf-8")
    printed = subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path, text=True)
    assert printed.split() == ["True"] * 3


def test_a_workspace_is_one_allocation_cut_without_overlap():
    empty = _pooled_empty(30_000, np.float32)
    first, second = empty((100, 200), np.float32), empty((50, 200), np.float32, order="F")
    assert first.base is second.base and not np.shares_memory(first, second)
    assert first.flags.c_contiguous and second.flags.f_contiguous and second.shape == (50, 200)


@pytest.mark.parametrize("length", [5, 5000])
@pytest.mark.parametrize("odd", [-1.0, np.inf, -np.inf, np.nan])
def test_keep_is_where_to_the_bit(length, odd):
    values, condition = np.linspace(-1, 2, length, dtype=np.float32), np.arange(length) % 2 == 0
    values[:2] = odd
    with np.errstate(invalid="ignore"):
        assert _keep(condition, values).tobytes() == np.where(condition, values, 0).tobytes()


@pytest.mark.parametrize("shape", [(7,), (5001,), (3, 2000), (2000, 3)])
@pytest.mark.parametrize("orders", ["CC", "FF", "CF", "FC"])
def test_inner_product_in_any_layout(shape, orders):
    rng = np.random.default_rng(0)
    a, b = (np.asarray(rng.normal(size=shape), order=order) for order in orders)
    assert _inner(a, b) == pytest.approx((a * b).sum(), rel=1e-10)


@pytest.mark.parametrize("width", [3, 70])
@pytest.mark.parametrize("low", [-1, 0])
def test_gram_is_symmetric_for_weights_of_any_sign(width, low):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(50, width)), rng.uniform(low, 1, 50)
    product = _gram(rows, weights)
    np.testing.assert_array_equal(product, product.T)
    np.testing.assert_allclose(product, rows.T @ np.diag(weights) @ rows, atol=1e-12)


@pytest.mark.parametrize("order", "CF")
def test_picking_and_scattering(order):
    values, rows = np.asarray(np.arange(12.0).reshape(4, 3), order=order), np.array([3, 0, 3, 1])
    assert _pick_rows(values, rows[:3]).tolist() == [9, 1, 11]
    assert _scatter_rows(values, rows, (5, 3))[:, 1].tolist() == [4, 10, 0, 8, 0]
    assert _scatter_rows(values, rows % 2, (2, 3))[:, 1].tolist() == [4, 18]
