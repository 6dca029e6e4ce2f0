"""Steps on embedding tables, and gradients of a sparse input, beside the peers that can do them.

`python -m benchmarks.sparse` prints both tables. All is in float32.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from scipy.special import log_softmax

import symgrad
from benchmarks.cases import TARGETS
from benchmarks.tables import Table

Arrays = dict[str, Any]

RATINGS = """
user: index[m]
item: index[m]
r: input[m]
U: param[users, k]
V: param[items, k]
J: loss = mean((sum(U[user] * V[item], axis=1) - r) ** 2)
"""
WORDS = """
X: sparse[m, n]
y: index[m]
W: param[n, k]
J: loss = cross_entropy(X @ W, y)
"""
BATCH, STEPS, WIDTH, RATE = 256, 400, 32, 0.01
EXAMPLES, VOCABULARY, ENTRIES, CLASSES = BATCH * STEPS, 1_000_000, 50, 4
OPTIMIZERS = {"gd": torch.optim.SGD, "sparse_adam": torch.optim.SparseAdam}


def seconds(function: Callable[[], Any], calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def own_step(net: ModuleType, params: Arrays, data: Any, optimizer: str) -> float:
    """`train` begins with a copy of the parameters, so the clock starts at its first step.

    An earlier call compiles, and pages in the optimizer's sums.
    """
    clock: list[float] = []

    def rate(step: int) -> float:
        clock.append(time.perf_counter())
        return RATE

    train = partial(net.train, params, *data, optimizer=optimizer, batch_size=BATCH, resume={})
    train(steps=STEPS // 4)
    train(steps=2 * STEPS, learning_rate=rate)
    return (time.perf_counter() - clock[0]) / len(clock)


def torch_step(params: Arrays, loss: Callable[..., Any], optimizer: str) -> float:
    """`loss` takes the tables and a batch's slice. Nothing is shuffled, which favours PyTorch."""
    tables = [torch.tensor(value, requires_grad=True) for value in params.values()]
    rule, starts = OPTIMIZERS[optimizer](tables, lr=RATE), itertools.count(step=BATCH)

    def step() -> None:
        start = next(starts)
        rule.zero_grad()
        loss(*tables, slice(start, start + BATCH)).backward()
        rule.step()

    return seconds(step, STEPS // 2)


def embedding_table(rng: np.random.Generator) -> Table:
    nets = [symgrad.parse(RATINGS).compile(target, check=False) for target in TARGETS]
    rows = []
    for length in (1000, 1_000_000):
        params = {name: rng.random((length, WIDTH), np.float32) / WIDTH for name in "UV"}
        data = *rng.integers(length, size=(2, EXAMPLES)), rng.random(EXAMPLES, np.float32)
        loss: Any = partial(torch_ratings, *map(torch.from_numpy, data))
        for optimizer in OPTIMIZERS:
            times = [own_step(net, params, data, optimizer) for net in nets]
            times.append(torch_step(params, loss, optimizer))
            rows.append([f"{length:,} rows, `{optimizer}`", *(f"{1e6 * t:.0f}" for t in times)])
    title = f"A step on two tables of width {WIDTH}, with batches of {BATCH}, in µs"
    return Table(title, ["", *TARGETS, "PyTorch"], rows)


def torch_ratings(user: Any, item: Any, r: Any, U: Any, V: Any, batch: slice) -> Any:
    P, Q = (F.embedding(index[batch], x, sparse=True) for index, x in [(user, U), (item, V)])
    return F.mse_loss((P * Q).sum(1), r[batch])


def classifier_table(rng: np.random.Generator) -> Table:
    """Both targets leave a sparse input to SciPy, so one column stands for them."""
    words = np.sort(rng.integers(VOCABULARY, size=(EXAMPLES, ENTRIES), dtype=np.int32))
    counts, y = rng.random(words.shape, np.float32), rng.integers(CLASSES, size=EXAMPLES)
    starts = np.arange(0, words.size + 1, ENTRIES, dtype=np.int32)
    X = scipy.sparse.csr_array((counts.ravel(), words.ravel(), starts), (EXAMPLES, VOCABULARY))
    net = symgrad.parse(WORDS).compile(check=False)
    params = net.init_params(VOCABULARY, CLASSES, dtype=np.float32)
    loss: Any = partial(torch_words, *map(torch.from_numpy, (words, counts, y)))
    W = torch.tensor(params["W"], requires_grad=True)
    gradients = [
        lambda: net.value_and_grad(params, X, y)[1]["W"],
        lambda: torch.autograd.grad(loss(W, slice(None), sparse=False), W)[0].numpy(),
        lambda: scipy_gradient(params["W"], X, y)[1],
    ]
    ours, *theirs = (gradient() for gradient in gradients)
    for other in theirs:
        np.testing.assert_allclose(ours, other, atol=1e-9)
    rows = [["loss and gradient", *(f"{1e3 * seconds(x, 3):.0f}" for x in gradients)]]
    for optimizer in OPTIMIZERS:
        times = own_step(net, params, (X, y), optimizer), torch_step(params, loss, optimizer)
        rows.append([f"batch of {BATCH}, `{optimizer}`", *(f"{1e3 * t:.2f}" for t in times), ""])
    title = f"{EXAMPLES:,} × {VOCABULARY:,}, {ENTRIES} entries a row, {CLASSES} classes, in ms"
    return Table(title, ["", "symgrad", "PyTorch", "SciPy by hand"], rows)


def torch_words(words: Any, counts: Any, y: Any, W: Any, batch: slice, sparse: bool = True) -> Any:
    weights = counts[batch]
    Z = F.embedding_bag(words[batch], W, mode="sum", sparse=sparse, per_sample_weights=weights)
    return F.cross_entropy(Z, y[batch])


def scipy_gradient(W: Any, X: Any, y: Any) -> tuple[float, Any]:
    logp, labels = log_softmax(X @ W, axis=1), (np.arange(len(y)), y)
    dZ = np.exp(logp)
    dZ[labels] -= 1
    return -logp[labels].mean(), X.T @ (dZ / len(y))


if __name__ == "__main__":
    for measure in (embedding_table, classifier_table):
        print(measure(np.random.default_rng(0)).markdown())
