"""PyTorch: eager autograd, `torch.func`, and `torch.compile` of loss and gradient as one graph."""

from functools import partial

import torch
from torch.nn import functional

from benchmarks.arrays import Array, Arrays
from benchmarks.cases import DECLARED, Call, Calls, Case
from benchmarks.contenders.results import in_peer_layouts, loss_and_grads
from benchmarks.contenders.transforms import Transformed
from benchmarks.workloads.workload import Named, Problem, transposes


class TorchArrays(Arrays):
    relu = staticmethod(torch.relu)
    sigmoid = staticmethod(torch.sigmoid)
    silu = staticmethod(functional.silu)
    logsumexp_along = staticmethod(torch.logsumexp)
    log_softmax_along = staticmethod(torch.log_softmax)
    squared_error = staticmethod(functional.mse_loss)
    binary_cross_entropy = staticmethod(functional.binary_cross_entropy_with_logits)
    log_ndtr = staticmethod(torch.special.log_ndtr)

    def solve_lower(self, matrix: Array, vector: Array) -> Array:
        return torch.linalg.solve_triangular(matrix, vector[:, None], upper=False)[:, 0]

    def softplus(self, z: Array) -> Array:
        return functional.softplus(z, threshold=40)  # The default of 20 is only right to 2e-9.

    def affine(self, left: Array, right: Array, bias: Array) -> Array:
        return torch.addmm(bias, right, left) if self.transposed else torch.addmm(bias, left, right)

    def take(self, table: Array, indices: Array) -> Array:
        return table.index_select(0, indices)

    def layer_norm(self, rows: Array, gain: Array, shift: Array) -> Array:
        if self.transposed:
            return super().layer_norm(rows, gain, shift)
        return functional.layer_norm(rows, gain.shape, gain, shift)

    def cross_entropy(self, rows: Array, classes: Array) -> Array:
        if self.transposed:
            return functional.cross_entropy(rows[None], classes[None])
        return functional.cross_entropy(rows, classes)

    # A view with its channels first, of memory that has them last, is `torch.channels_last`.
    def convolve(self, images: Array, kernel: Array, bias: Array | None, **options: int) -> Array:
        convolve = functional.conv2d if images.ndim == 4 else functional.conv1d
        operands = self.channels_first(images), self.channels_first(kernel)
        return self.as_stored(convolve(*operands, bias, **options))

    def max_pool(self, images: Array, size: int) -> Array:
        pool = functional.max_pool2d if images.ndim == 4 else functional.max_pool1d
        return self.as_stored(pool(self.channels_first(images), size))

    def normalize_channels(self, images: Array, gain: Array, shift: Array) -> Array:
        images = self.channels_first(images)
        return self.as_stored(functional.batch_norm(images, None, None, gain, shift, training=True))


def tensors(arrays: Named) -> Named:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    if case.workload.torch_layer:
        return {DECLARED: recurrent_layer(case.workload.torch_layer, problem)}
    if contender == "torch.compile":
        torch.compiler.reset()
    return in_peer_layouts(case, problem, partial(make_call, contender, case))


def recurrent_layer(name: str, problem: Problem) -> Call:
    """One of torch.nn's, on sequences in its own layout. Its second bias stays 0."""
    params = tensors(transposes(problem.params))
    X, Y = (torch.tensor(x).transpose(0, 1).contiguous() for x in problem.inputs.values())
    v = params["v"].requires_grad_()
    layer = getattr(torch.nn, name)(X.shape[2], len(v), dtype=v.dtype)
    own = {"W": "weight_ih_l0", "U": "weight_hh_l0", "b": "bias_ih_l0"}
    state = {own[key]: params[key] for key in own}
    layer.load_state_dict(state | {"bias_hh_l0": torch.zeros_like(params["b"])})
    leaves = {key: getattr(layer, own[key]) for key in own} | {"v": v}

    def run() -> tuple:
        loss = functional.mse_loss(layer(X)[0] @ v, Y)
        return loss.detach(), *torch.autograd.grad(loss, list(leaves.values()))

    return Call(run, lambda result: transposes(dict(zip(["loss", *leaves], result, strict=True))))


def make_call(contender: str, case: Case, problem: Problem, transposed: bool) -> Call:
    model = Transformed(torch.func, TorchArrays(torch, transposed), case, problem)
    arguments = model.arguments(case.operation, problem, tensors)
    if case.operation != "value_and_grad":
        function = getattr(model, case.operation)
        return Call(partial(function, *arguments), model.unpack(case.operation))
    if contender == "torch.compile":
        compiled = torch.compile(
            torch.func.grad_and_value(model.loss), fullgraph=True, dynamic=False
        )
        return Call(partial(compiled, *arguments), lambda result: loss_and_grads(result[::-1]))

    params, inputs = arguments
    leaves = [tensor.requires_grad_() for tensor in params.values()]

    def run() -> tuple:
        loss = model.loss(params, inputs)
        return loss, torch.autograd.grad(loss, leaves)

    def unpack(result: tuple) -> Named:
        return loss_and_grads((result[0].detach(), dict(zip(params, result[1], strict=True))))

    return Call(run, unpack)
