"""symgrad, through the public functions of a generated module, entry checks included."""

from functools import partial
from types import ModuleType

import numpy as np

from benchmarks.cases import REFERENCE, TRAIN_RATE, TRAIN_STEPS, TRAINING, Call, Calls, Case
from benchmarks.contenders.results import in_own_layouts, loss_and_grads, single
from benchmarks.modules import load_module
from benchmarks.workloads.workload import Problem

EXTRAS = {
    "hvp": ("hvp",),
    "hessian": ("hessian",),
    "jacobian": ("jacobian",),
    "per_example_grad_norms": ("per-example",),
}


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    if contender == "readable":
        return in_own_layouts(case, problem, partial(readable, load_module(case.workload, "numpy")))
    net = load_module(case.workload, contender, EXTRAS.get(case.operation, ()))
    calls = in_own_layouts(case, problem, partial(tuned, net, case))
    if case.suite == "interfaces":
        calls[REFERENCE] = reference(net, case)
    return calls


def reference(net: ModuleType, case: Case) -> Call:
    """`value_and_grad` on as many examples as a call or a step of the case sees."""
    _, batch_size = TRAINING.get(case.operation, (None, None))
    problem = case.workload.problem(case.dtype, batch_size)
    return Call(partial(net.value_and_grad, problem.params, *problem.inputs.values()), lambda _: {})


def readable(net: ModuleType, problem: Problem) -> Call:
    params, inputs = problem.params, tuple(problem.inputs.values())

    def run() -> tuple:
        loss, cache = net.forward(params, *inputs)
        return loss, net.backward(params, cache)

    return Call(run, loss_and_grads)


def tuned(net: ModuleType, case: Case, problem: Problem) -> Call:
    params, inputs = problem.params, tuple(problem.inputs.values())
    match case.operation:
        case "value_and_grad":
            return Call(partial(net.value_and_grad, params, *inputs), loss_and_grads)
        case "converted":
            *data, labels = inputs
            run = partial(net.value_and_grad, params, *data, labels.ravel().astype(np.int64))
            return Call(run, loss_and_grads)
        case "hvp":
            return Call(partial(net.hvp, params, problem.direction(), *inputs), dict)
        case "predict" | "jacobian":
            needed = [problem.inputs[name] for name in case.workload.output_inputs]
            return Call(partial(getattr(net, case.operation), params, *needed), single)
        case training if training in TRAINING:
            optimizer, batch_size = TRAINING[training]
            options = {"steps": TRAIN_STEPS, "learning_rate": TRAIN_RATE, "batch_size": batch_size}
            run = partial(net.train, params, *inputs, optimizer=optimizer, **options)
            return Call(run, lambda result: loss_and_grads(result[::-1]))
        case "objective":
            run = partial(*net.objective(params, *inputs))
            return Call(run, lambda result: {"loss": result[0], "gradient": result[1]})
    return Call(partial(getattr(net, case.operation), params, *inputs), single)
