"""Batches and chunks, in models that sort, group or convolve."""

import numpy as np
import pytest
from support import compiled

HEADER = "X: input[m, 4]\ny: index[m]\nW: param[4, 4]\nZ = X @ W\nJ: loss = "
rng = np.random.default_rng(0)
X, y, PARAMS = rng.normal(size=(10, 4)), rng.integers(4, size=10), {"W": rng.normal(size=(4, 4))}


@pytest.mark.parametrize(
    "loss",
    [
        "cross_entropy(sort(Z, axis=1), y) + mean(median(Z, axis=1) * y)",
        "median((Z[:, 0] - y) ** 2) + sum(quantile(Z, 0.3, axis=0)) + median(Z)",
        "mean((sort(Z, axis=0) - sort(X, axis=0)) ** 2) + mean(cumsum(y[argsort(Z[:, 0])]))",
    ],
)
def test_a_loss_that_sorts_trains_in_batches_since_no_order_changes_it(loss):
    net = compiled(HEADER + loss)
    assert net.loss(PARAMS, X[::-1], y[::-1]) == pytest.approx(net.loss(PARAMS, X, y))
    assert len(net.train(PARAMS, X, y, epochs=1, batch_size=5)[1]) == 2


@pytest.mark.parametrize(
    "loss",
    [
        "sum(sort(Z, axis=0) * X)",
        "sum(argsort(X[:, 0]) * Z[:, 0])",
        "sum(sort(Z, axis=1)[0])",
        "sum(Z[arange(m), arange(m) % 4])",
        "sum(sort(X[:, 0])[y] * Z[:, 0])",
    ],
)
def test_positions_among_the_shuffled_examples_still_rule_out_batches(loss):
    with pytest.raises(ValueError, match="by their positions"):
        compiled(HEADER + loss).train(PARAMS, X, y, epochs=1, batch_size=5)


def test_a_convolution_runs_in_chunks():
    da = pytest.importorskip("dask.array")
    from symgrad import chunked

    net = compiled(HEADER + "mean(max_pool1d(conv1d(Z[:, None], W[:2, None, :2]), 2) ** 2)")
    loss, grads = chunked.value_and_grad(net, PARAMS, da.from_array(X, chunks=(4, 4)), y)
    expected, expected_grads = net.value_and_grad(PARAMS, X, y)
    assert loss == pytest.approx(expected)
    np.testing.assert_allclose(grads["W"], expected_grads["W"])
