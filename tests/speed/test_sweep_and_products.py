"""The helpers of the NumPy target: each route of the products, and the second thread."""

import itertools
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from programs import draw, loaded, programs_of, run

from symgrad.language.files import builtin_text


@pytest.fixture(scope="module")
def program():
    return programs_of(builtin_text("two_layer"))[0]


@pytest.fixture
def scope(program):
    return loaded(program)


@pytest.mark.parametrize(
    "sides",
    [
        (3, 4, 5),
        (1, 7, 9001),
        (6, 7, 20_003),
        (40, 64, 777),
        (5, 600, 700),
        (100, 100, 300),
        (3, 201, 10_001),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_sharing", [False, True])
def test_every_route_of_a_product(scope, sides, is_sharing):
    rng = np.random.default_rng(0)
    scope["THREADS"] = 2
    scope["_SHARING"].update([threading.get_ident()] * is_sharing)
    for rows, inner, columns in itertools.permutations(sides):
        a, b = rng.normal(size=(rows, inner)), rng.normal(size=(columns, inner)).T
        for dtype, order, tolerance in [(np.float64, "F", 1e-10), (np.float32, "C", 1e-2)]:
            product = scope["_matmul"](a.astype(dtype), b.astype(dtype), order)
            assert product.dtype == dtype
            assert product.flags[order]
            assert np.abs(product - a @ b).max() < tolerance


def sweep_with(scope, block, count=100_000):
    scope["BLOCK_BYTES"] = 2**14
    costs = {"held": 1, "usual": 1, "summed": 1, "weights": 0}
    return scope["_sweep"](block, (np.arange(count),), (0,), np.float64, **costs)


@pytest.mark.parametrize("threads", [1, 2])
def test_each_example_counts_once_on_so_many_threads(scope, threads):
    scope["THREADS"], seen = threads, set()
    met = threading.Barrier(threads, timeout=30)

    def block(x):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            met.wait()
        return (np.float64(x.sum()),)

    buffer_size = np.getbufsize()
    assert sweep_with(scope, block) == [sum(range(100_000))]
    assert len(seen) == threads
    assert (np.getbufsize(), scope["_SHARING"]) == (buffer_size, set())


def test_an_error_in_the_second_thread_reaches_the_caller(scope):
    caller, failed = threading.get_ident(), threading.Event()

    def block(x):
        if threading.get_ident() != caller:
            failed.set()
            raise ValueError("bad block")
        failed.wait(30)
        return (np.float64(0),)

    with pytest.raises(ValueError, match="bad block"):
        sweep_with(scope, block)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_results_repeat_exactly_across_callers_and_a_fork(scope, program):
    sizes = dict.fromkeys(program.sizes, 4) | {"m": 20_000}
    values = draw(program, sizes)
    scope["BLOCK_BYTES"] = 2**16

    def result(_=None):
        return b"".join(x.tobytes() for x in run(scope, program, values, sizes))

    first = result()
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(result, range(9))) == {first}
    forking = multiprocessing.get_context("fork")
    answers = forking.Queue()
    child = forking.Process(target=lambda: answers.put(result()), daemon=True)
    child.start()
    assert answers.get(timeout=30) == first
    child.join()
