"""PyTorch on the workloads of the `sparse` suite, with sparse gradients."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

OPTIMIZERS = {"gd": torch.optim.SGD, "sparse_adam": torch.optim.SparseAdam}


def ratings(user: Any, item: Any, r: Any, U: Any, V: Any, batch: slice) -> Any:
    P, Q = (F.embedding(index[batch], x, sparse=True) for index, x in [(user, U), (item, V)])
    return F.mse_loss((P * Q).sum(1), r[batch])


def words(words: Any, counts: Any, y: Any, W: Any, batch: slice, sparse: bool = True) -> Any:
    weights = counts[batch]
    Z = F.embedding_bag(words[batch], W, mode="sum", sparse=sparse, per_sample_weights=weights)
    return F.cross_entropy(Z, y[batch])


def step_of(
    loss: Callable[..., Any],
    params: Mapping[str, Any],
    data: Sequence[Any],
    optimizer: str,
    rate: float,
    batch: int,
) -> Callable[[], None]:
    """Each call takes the next batch. Nothing is shuffled, which favours PyTorch."""
    tables = [torch.tensor(value, requires_grad=True) for value in params.values()]
    of_batch = partial(loss, *map(torch.from_numpy, data), *tables)
    rule, starts = OPTIMIZERS[optimizer](tables, lr=rate), itertools.count(step=batch)

    def step() -> None:
        start = next(starts)
        rule.zero_grad()
        of_batch(slice(start, start + batch)).backward()
        rule.step()

    return step


def words_gradient(W: Any, data: Sequence[Any]) -> Callable[[], Any]:
    W = torch.tensor(W, requires_grad=True)
    loss = partial(words, *map(torch.from_numpy, data), W, slice(None), sparse=False)
    return lambda: torch.autograd.grad(loss(), W)[0].numpy()
