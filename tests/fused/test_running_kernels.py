"""Threads, forks, the cache, unusual arrays, other processors, and the generated text."""

import ast
import itertools
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fusing import Declined, assert_agrees, draw, fused

import symgrad
from symgrad.runtime.numba import linking

LINE = "x: input[m]\nw: param\nJ: loss = mean(exp(w * x))"
NETWORK = """
X: input[m, n]
y: input[m]
W: param[n, h]
v: param[h]
J: loss = mean((tanh(X @ W) @ v - y)**2)
"""
REGRESSION = "X: input[m, n]\ny: input[m]\nw: param[n]\nJ: loss = mean((X @ w - y)**2 * (1 + y))"


def flat(net, params, inputs):
    loss, grads = net.value_and_grad(params, **inputs)
    return np.append(net.flatten(grads), loss)


def python(code, folder, **environment):
    inherited = {name: x for name, x in os.environ.items() if not name.startswith("NUMBA_")}
    environment = inherited | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path):
    """It holds the module `line`."""
    (tmp_path / "line.py").write_text(symgrad.parse(LINE).source("numba"))
    return tmp_path


@pytest.mark.parametrize("threads", [1, 2, 5, 40])
def test_results_repeat_exactly_also_from_several_callers(threads, monkeypatch):
    net = fused(NETWORK)
    monkeypatch.setattr(net, "KERNEL_THREADS", threads)
    points = [draw(NETWORK, seed=0, m=20_000), draw(NETWORK, seed=1, m=500, n=450, h=50)]
    for point in points:
        assert_agrees(net, *point)
    alone = [flat(net, *point) for point in points]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda point: flat(net, *point), points * 15))
    for ours, truth in zip(together, alone * 15, strict=True):
        np.testing.assert_array_equal(ours, truth)


@pytest.mark.parametrize("text", [NETWORK, REGRESSION])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_products_of_any_size_and_layout(text, dtype, monkeypatch):
    net, rng = fused(text), np.random.default_rng(0)
    lengths = [*range(1, 22), 31, 32, 33, 48, 63, 64, 65, 127, 128, 129, 257, 300]
    for order, threads in itertools.product("CF" * 15, [1, 3]):
        monkeypatch.setattr(net, "KERNEL_THREADS", threads)
        m, n, h = rng.choice(lengths[4:]), *rng.choice(lengths, 2)
        assert_agrees(net, *draw(text, dtype, order, m=m, n=n, h=h))


@pytest.mark.parametrize("m", [2048, 2049, 4096, 3_000_000])
def test_long_sums_keep_their_digits_in_float32(m, monkeypatch):
    net = fused(NETWORK)
    monkeypatch.setattr(net, "KERNEL_THREADS", 1)
    params, inputs = draw(NETWORK, np.float32, m=4)
    repeated = {name: np.broadcast_to(x[0], (m, *x.shape[1:])) for name, x in inputs.items()}
    few = {name: x[:4] for name, x in repeated.items()}
    np.testing.assert_allclose(flat(net, params, repeated), flat(net, params, few), 2e-6)


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


UNUSUAL = {
    "bools of any byte": lambda x: ((x > 0.5) * (255 * x)).astype(np.uint8).view(bool),
    "unsigned": lambda x: (255 * x).astype(np.uint8),
    "signed": lambda x: (9 * x - 4).astype(np.int16),
    "unaligned": unaligned,
    "backwards": np.flip,
    "every other": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "one example repeated": lambda x: np.broadcast_to(x[:1], x.shape),
    "one number repeated": lambda x: np.broadcast_to(x.flat[0], x.shape),
}


@pytest.mark.parametrize("text", [NETWORK, REGRESSION])
@pytest.mark.parametrize("kind", UNUSUAL)
def test_unusual_arrays_are_read_where_they_lie(text, kind):
    net = fused(text)
    for order, n in itertools.product("CF", [3, 20, 140]):
        params, inputs = draw(text, order=order, m=70, n=n)
        inputs = {name: UNUSUAL[kind](x) for name, x in inputs.items()}
        if inputs["X"].dtype == float:
            params = {name: UNUSUAL[kind](x) for name, x in params.items()}
        plain = {name: np.array(x, float) for name, x in inputs.items()}
        np.testing.assert_allclose(flat(net, params, inputs), flat(net, params, plain), 1e-9, 1e-9)
        assert_agrees(net, params, plain)


def test_swapped_bytes_are_never_read_as_they_lie(monkeypatch):
    net, x = fused(LINE), np.linspace(0, 1, 100)
    truth = net.value_and_grad({"w": 1.0}, x)
    with pytest.raises(Declined):
        net._value_and_grad(np.float64(1), x.astype(">f8"), 100, np.float64)
    monkeypatch.setattr(net, "_value_and_grad_numpy", net.originals["_value_and_grad_numpy"])
    assert net.value_and_grad({"w": 1.0}, x.astype(">f8"))[0] == pytest.approx(truth[0], 1e-14)


def test_a_written_module_is_cached_and_survives_a_fork(folder):
    code = """if True:
        import os, numpy as np, line as net
        compiled, original = [], net._Backend.compile
        net._Backend.compile = lambda *arguments: compiled.append(1) or original(*arguments)
        x = np.linspace(0, 1, 200_000)
        before = net.value_and_grad({"w": 1.0}, x)
        if hasattr(os, "fork"):
            if not os.fork():
                os._exit(int(net.value_and_grad({"w": 1.0}, x) != before))
            assert os.wait()[1] == 0
        print(bool(compiled), net.KERNEL_THREADS, round(before[0], 4))
    """
    assert python(code, folder, NUMBA_NUM_THREADS="3") == "True 3 1.7183\n"
    assert python(code, folder, NUMBA_NUM_THREADS="2") == "False 2 1.7183\n"
    for number, file in enumerate(folder.glob("__pycache__/symgrad-kernels/*")):
        file.write_bytes(file.read_bytes()[: 100 * number])
    assert python(code, folder, NUMBA_NUM_THREADS="2") == "True 2 1.7183\n"


def test_a_full_cache_loses_only_files_that_it_wrote(tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "_MOST_CACHED", 6)
    foreign = [tmp_path / "main.o", tmp_path / f"theirs_{0:032x}.o"]
    for path in foreign:
        path.write_bytes(b"not ours")
        os.utime(path, (0, 0))
    for number in range(20):
        linking._write_cached(tmp_path / f"_kernel_{number:032x}.o", b"code")
    assert all(path.exists() for path in foreign)
    assert 3 <= len(list(tmp_path.glob("_kernel_*"))) <= 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_child_can_compile_though_another_thread_was_compiling_at_the_fork(folder):
    code = """if True:
        import os, signal, threading, time, line
        def compile_slowly():
            with line._compiler_lock:
                began.set()
                time.sleep(0.2)
        began = threading.Event()
        threading.Thread(target=compile_slowly).start()
        began.wait()
        if not os.fork():
            signal.alarm(60)
            os._exit(int(line.value_and_grad({"w": 0.0}, [1.0, 3.0])[1]["w"] != 2))
        print(os.wait()[1])
    """
    assert python(code, folder) == "0\n"


def test_no_process_runs_the_kernel_of_an_earlier_text(tmp_path):
    """The old process compiles after the file has changed, whose size and time stay the same."""
    for name, factor in [("line", 2), ("later", 3)]:
        text = f"x: input[m]\nw: param\nJ: loss = sum(exp({factor} * sin(w * x)))"
        (tmp_path / f"{name}.py").write_text(symgrad.parse(text).source("numba"))
    replace = """if True:
        import os, line
        before = os.stat("line.py")
        os.replace("later.py", "line.py")
        os.utime("line.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert os.stat("line.py").st_size == before.st_size
    """
    slope = "\nimport line; print(line.value_and_grad({'w': 0.0}, [1.0] * 9)[1]['w'])"
    assert python(replace + slope, tmp_path, PYTHONDONTWRITEBYTECODE="1") == "18.0\n"
    assert python(slope, tmp_path) == "27.0\n"


def test_a_module_runs_where_no_cache_can_be_written(folder):
    (blocked := folder / "__pycache__").touch()
    code = "import line; print(line.value_and_grad({'w': 0.0}, [1.0, 3.0])[1]['w'])"
    assert python(code, folder, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "2.0\n"


# Stand-ins for functions of Python's C API, which the native code of a new process calls.
NO_THREAD_STARTS = """
def stand_in(*arguments):
    calls.append(1)
    return -1
name, kind = "PyThread_start_new_thread", CFUNCTYPE(c_long, c_void_p, c_void_p)
"""
LOCKS_FAIL_AT_RANDOM = """
real = CFUNCTYPE(c_int, c_void_p, c_longlong, c_int)(("PyThread_acquire_lock_timed", pythonapi))
def stand_in(lock, microseconds, flag):
    calls.append(1)
    return 0 if len(calls) % 3 else real(lock, min(microseconds, 1000), flag)
name, kind = "PyThread_acquire_lock_timed", type(real)
"""


@pytest.mark.parametrize("fault", [NO_THREAD_STARTS, LOCKS_FAIL_AT_RANDOM], ids=["start", "lock"])
def test_no_result_depends_on_a_thread_or_a_lock(fault, folder):
    code = f"""from ctypes import *
import os, time, weakref, llvmlite.binding, numpy as np, line
calls = []
{fault}
function = kind(stand_in)
llvmlite.binding.add_symbol(name, cast(function, c_void_p).value)
losses = set()
for turn in range(100):
    x = np.linspace(0, 1, 200_000)
    losses.add(line.value_and_grad({{"w": 1.0}}, x)[0])
    time.sleep(turn % 3 / 1000)
kept, x = weakref.ref(x), None
print(len(losses), round(losses.pop(), 4), bool(calls), kept(), flush=True)
os._exit(0)
"""
    assert python(code, folder, NUMBA_NUM_THREADS="4") == "1 1.7183 True None\n"


PROCESSORS = {"generic": "", "haswell": "+avx,+avx2,+fma"}


@pytest.mark.parametrize("name", PROCESSORS)
@pytest.mark.costly
def test_processors_with_narrower_registers(name, tmp_path):
    code = """if True:
        import numpy as np, pytest, test_running_kernels as kernels, test_lane_functions as lanes
        for text, dtype in [(kernels.NETWORK, np.float32), (kernels.REGRESSION, np.float64)]:
            kernels.test_products_of_any_size_and_layout(text, dtype, pytest.MonkeyPatch())
        for name in ("exp", "log10", "sin", "erfc", "power", "rint"):
            assert max(lanes.error_of(name, dtype, 200) for dtype in lanes.DTYPES) <= 4, name
    """
    features = getattr(np._core._multiarray_umath, "__cpu_features__", {})
    if name == "generic" or features.get("AVX2"):
        python(code, tmp_path, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=PROCESSORS[name])


def test_memory_is_flat_from_a_memmap_of_bytes(tmp_path):
    net, m = fused(NETWORK), 2_000_000
    params = draw(NETWORK, n=4)[0]
    X, y = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(m, 4)), np.zeros(m, np.uint8)
    net.value_and_grad(params, X[:9], y[:9])
    tracemalloc.start()
    net.value_and_grad(params, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < m


def test_generated_text_is_clean_and_holds_only_what_it_uses(folder):
    rare = "x: input[m]\nw: param\nJ: loss = sum(gammaln(w * x) + log_ndtr(w * x) + sin(x)**w)"
    for name, text in [("network", NETWORK), ("rare", rare)]:
        source = symgrad.parse(text).source("numba")
        (folder / f"{name}.py").write_text(source)
        imports = [x for x in ast.parse(source).body if hasattr(x, "names")]
        modules = [getattr(x, "module", None) or x.names[0].name for x in imports]
        packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
        assert packages <= {"numpy", "numba", "scipy"}
    assert "def _vsin" not in (folder / "network.py").read_text()
    rules = ["--isolated", "--line-length=100", "--select=E,F,W,I,B,UP,SIM,C4,RET"]
    for command in [
        ("ruff", "check", "--isolated", "."),
        ("ruff", "check", *rules, "."),
        ("mypy", "--ignore-missing-imports", "network.py"),
    ]:
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout
