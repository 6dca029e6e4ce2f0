"""The built-in blocks and the library's layers give PyTorch's numbers, and the networks learn.

pytorch_blocks.json holds PyTorch's results on these inputs, each array as its `fingerprint`. The
blocks' are those of TransformerEncoderLayer with a causal mask, and of conv2d with BatchNorm2d.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from support import TARGET, compiled

import symgrad
from symgrad.checking.check import check_module
from symgrad.errors import ModelError
from symgrad.language.files import builtin_text

PYTORCH = json.loads(Path(__file__).with_name("pytorch_blocks.json").read_text(encoding="utf-8"))
U_NET = """
X: input[m, c, h, w]; K: param[c, 2 * c, 3, 3]
half = avg_pool2d(X, 2)
quarter = avg_pool2d(half, 2)
joined = concatenate([interpolate(quarter, scale_factor=2), half], axis=1)
out: output = X + interpolate(conv2d(joined, K, padding=1), scale_factor=2)
J: loss = mse_loss(out, X)
"""


def fingerprint(array):
    return np.ravel(array) @ np.cos(np.arange(np.size(array)))


def assert_as_in_pytorch(name, arrays):
    found = {key: fingerprint(array) for key, array in arrays.items()}
    assert found == pytest.approx(PYTORCH[name], rel=1e-9)


def drawn(net, shape, **sizes):
    """Parameters, an input and its output's gradient."""
    rng = np.random.default_rng(0)
    params = {key: rng.normal(size=x.shape) / 2 for key, x in net.init_params(**sizes).items()}
    return params, *rng.normal(size=(2, *shape))


def test_the_transformer_block_is_pytorchs():
    net = compiled(builtin_text("transformer_block"))
    params, x, dout = drawn(net, (2, 4, 6), d=6, heads=2, d_k=3, d_ff=5)
    out, grads = net.value_and_grad(params, x, dout)
    assert_as_in_pytorch("transformer_block", {"out": out, **grads})


def test_the_residual_block_is_pytorchs():
    net = compiled(builtin_text("residual_block"))
    params, x, dout = drawn(net, (3, 2, 4, 5), c=2)
    out, grads, state = net.value_and_grad(params, net.init_state(params), x, dout)
    predicted = net.predict(params, state, x)
    assert_as_in_pytorch("residual_block", {"out": out, "predicted": predicted, **grads})


def test_the_layers_are_pytorchs():
    calls = list(PYTORCH["layers"])
    outputs = "".join(f"out{number}: output = {call}\n" for number, call in enumerate(calls))
    net = compiled(f"x: param[m, c, h, n]; w: param[c]; i: index[2, 2]\n{outputs}")
    rng = np.random.default_rng(0)
    params = {"x": rng.normal(size=(2, 3, 4, 6)), "w": rng.normal(size=3)}
    results = net.predict(params, [[2, 0], [0, 1]])
    assert_as_in_pytorch("layers", dict(zip(calls, results, strict=True)))


def test_the_padding_of_an_embedding_gets_no_gradient():
    net = compiled("i: index[m]; E: param[3, 1]\nJ: loss = sum(embedding(i, E, padding_idx=-1))")
    loss, grads = net.value_and_grad({"E": [[1.0], [2.0], [4.0]]}, [0, 2, 0])
    assert loss == 6 and grads["E"].tolist() == [[2], [0], [0]]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("A = adaptive_avg_pool2d(X, 2)", "must divide"),
        ("A = interpolate(X, size=14)", "whole scale_factor"),
        ("A = scaled_dot_product_attention(X, X, X, X > 0)", "attn_mask"),
        ("A, mu, mu = batch_norm(X, mu, mu)", "axis=-1"),
    ],
)
def test_refusals(step, words):
    with pytest.raises(ModelError, match=words):
        symgrad.parse(f"X: input[m, 7, 7, c]; mu: state[c]\n{step}\nJ: loss = sum(A)")


def test_a_transformer_block_learns_to_recall_the_first_token():
    net = compiled(
        builtin_text("transformer_block")
        + "first: index[m]; R: param[d, k]\nJ: loss = cross_entropy(out[:, -1] @ R, first)"
    )
    tokens = np.random.default_rng(0).integers(4, size=(600, 6))
    # Each token's one-hot class, and then its one-hot position.
    x = np.concatenate([np.eye(4)[tokens], np.tile(np.eye(6), (600, 1, 1))], axis=2)
    params = net.init_params(d=10, k=4)
    params, _ = net.train(params, x[:400], tokens[:400, 0], 200, optimizer="adam", batch_size=32)
    recalled = (net.predict(params, x[400:])[:, -1] @ params["R"]).argmax(axis=1)
    assert np.mean(recalled == tokens[400:, 0]) > 0.95


def test_a_residual_block_learns_to_move_an_image():
    net = compiled(
        builtin_text("residual_block") + "Y: input[m, c, h, w]\nJ: loss = mse_loss(out, Y)"
    )
    x = np.random.default_rng(0).uniform(size=(200, 4, 6, 6))
    y = x + np.pad(x[..., :-1], ((0, 0), (0, 0), (0, 0), (1, 0)))
    params = net.init_params(c=4)
    params, _, state = net.train(
        params, net.init_state(params), x[:150], y[:150], 300, 0.03, optimizer="adam", batch_size=25
    )
    assert np.mean((net.predict(params, state, x[150:]) - y[150:]) ** 2) < 0.25 * np.var(y - x)


def test_the_autoencoder_rebuilds_held_out_digits():
    net, x = compiled(builtin_text("variational_autoencoder")), load_digits().data / 16
    params = net.init_params(n=64)
    params, _ = net.train(params, x[:1400], 1000, optimizer="adam", batch_size=64, seed=0)
    error = np.mean((net.predict(params, x[1400:]) - x[1400:]) ** 2)
    assert error < 0.75 * np.mean(np.var(x, axis=0))


def test_a_loss_of_flattened_sequences_keeps_them_apart():
    model = symgrad.parse("""
        m: examples; x: index[m, T]; y: index[m, T]; E: param[V, V]
        J: loss = cross_entropy(E[x].reshape(-1, V), y.reshape(-1), label_smoothing=0.1)""")
    net = model.compile(TARGET, extras="per-example")
    params, (x, y) = net.init_params(V=5), np.random.default_rng(0).integers(5, size=(2, 3, 4))
    alone = net.value_and_grad(params, x[1:2], y[1:2])[1]
    np.testing.assert_allclose(net.per_example_grads(params, x, y)["E"][1], alone["E"])
    with pytest.raises(ValueError, match="y holds the index 5"):
        net.loss(params, x, np.full_like(y, 5))


def test_an_image_that_was_halved_and_doubled_meets_its_original():
    net = compiled(U_NET)
    assert check_module(symgrad.parse(U_NET).network, net).passed
    params = net.init_params(c=1)
    assert net.predict(params, np.ones((2, 1, 4, 12))).shape == (2, 1, 4, 12)
    with pytest.raises(ValueError, match="w must be a multiple of 4"):
        net.predict(params, np.ones((2, 1, 4, 10)))
    with pytest.raises(ModelError, match=r"cannot concatenate .*3\*\(h // 4\)"):
        symgrad.parse(U_NET.replace("quarter, scale_factor=2", "quarter, scale_factor=3"))
