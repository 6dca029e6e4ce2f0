"""symgrad, through the public functions of a generated module, entry checks included."""

from functools import partial
from types import ModuleType

from benchmarks.cases import TRAIN_RATE, TRAIN_STEPS, Call, Calls, Case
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
    return in_own_layouts(case, problem, partial(tuned, net, case))


def readable(net: ModuleType, problem: Problem) -> Call:
    params, inputs = problem.params, tuple(problem.inputs.values())

    def run() -> tuple:
        loss, cache = net.forward(params, *inputs)
        return loss, net.backward(params, cache)

    return Call(run, loss_and_grads)


def tuned(net: ModuleType, case: Case, problem: Problem) -> Call:
    function = getattr(net, case.operation)
    params, inputs = problem.params, tuple(problem.inputs.values())
    match case.operation:
        case "value_and_grad":
            return Call(partial(function, params, *inputs), loss_and_grads)
        case "hvp":
            return Call(partial(function, params, problem.direction(), *inputs), dict)
        case "predict" | "jacobian":
            needed = [problem.inputs[name] for name in case.workload.output_inputs]
            return Call(partial(function, params, *needed), single)
        case "train":
            run = partial(function, params, *inputs, steps=TRAIN_STEPS, learning_rate=TRAIN_RATE)
            return Call(run, lambda result: loss_and_grads(result[::-1]))
        case "objective":
            run = partial(*function(params, *inputs))
            return Call(run, lambda result: {"loss": result[0], "gradient": result[1]})
    return Call(partial(function, params, *inputs), single)
