"""Random models, rich in the products, sums and broadcasts that the passes rearrange."""

import random

import pytest
from programs import assert_agrees, programs_of

SIZES = "mkn"
UNARY = [
    "-{}",
    "{} ** 2",
    "{} ** 3",
    "2 * {}",
    "{} / 3",
    "{} / m",
    "1 - {}",
    "tanh({})",
    "relu({} - 0.317)",
    "sigmoid({})",
    "softplus(-{})",
    "exp(-{} ** 2)",
    "sin({})",
    "cos({})",
    "abs({} - 0.219)",
    "leaky_relu({} - 0.413, 0.1)",
    "(1 + {} ** 2) ** -1.5",
    "clip({}, -0.4137, 0.6171)",
]
BINARY = [
    *["{} * {}"] * 5,
    "{} + {}",
    "{} - {}",
    "{} / (2 + {} ** 2)",
    "logaddexp({}, {})",
    "where({0} > 0.337, {0}, {1})",
    "where({0} > 0.337, {1}, 0)",
]


def random_model(seed):
    """Each value is a name and its axes, as a string of sizes."""
    rng = random.Random(seed)
    data = [("X", rng.choice(["mn", "nm"])), ("Y", rng.choice(["mk", "km", "mkn"])), ("t", "m")]
    params = [("W", rng.choice(["nk", "kn"])), ("u", "k"), ("v", "n"), ("c", "")]
    lines = [f"{name}: input[{', '.join(axes)}]" for name, axes in data] + ["y: index[m]"]
    lines += [f"{name}: param" + f"[{', '.join(axes)}]" * bool(axes) for name, axes in params]
    values = data + params

    def stretched(name, axes, out):
        if not axes or axes == out:
            return name
        order = [axes.index(size) for size in out if size in axes]
        name = f"transpose({name}, {tuple(order)})" if order != sorted(order) else name
        return f"{name}[{', '.join(':' if size in axes else 'None' for size in out)}]"

    for number in range(rng.randint(3, 9)):
        (a, axes), (b, other) = rng.choice(values[-2:]), rng.choice(values)
        union, kind = "".join(dict.fromkeys(axes + other)), rng.random()
        if kind < 0.25 or not union:
            code = rng.choice(UNARY).format(a)
        elif kind < 0.65 or not axes or not other:
            operands = [stretched(a, axes, union), stretched(b, other, union)]
            code, axes = rng.choice(BINARY).format(*rng.sample(operands, 2)), union
        elif kind < 0.8:
            out = "".join(size for size in union if rng.random() < (0.9 if size == "m" else 0.5))
            code, axes = f'einsum("{axes},{other}->{out}", {a}, {b})', out
        elif kind < 0.85 and "m" not in axes:
            code, axes = f"{a}[y]", "m" + axes[1:]
        elif kind < 0.9:
            function = rng.choice(["softmax", "log_softmax", "cumsum"])
            code = f"{function}({a}, axis={rng.randrange(len(axes))})"
        else:
            axis, function = rng.randrange(len(axes)), rng.choice(["sum", "mean", "logsumexp"])
            code, axes = f"{function}({a}, axis={axis})", axes[:axis] + axes[axis + 1 :]
        lines.append(f"s{number} = {code}")
        values.append((f"s{number}", axes))
    (last, _), (earlier, _) = values[-1], rng.choice(values[-4:])
    lines.append(f"out: output = 3 * {last}")
    loss = rng.choice(["mean({} ** 2)", "sum({})", "sqrt(1 + mean({} ** 2))"]).format(last)
    return "\n".join([*lines, f"J: loss = {loss} + 0.1 * mean({earlier})"])


@pytest.mark.parametrize("seed", range(40))
def test_random_program_agrees_with_its_graph(seed):
    options = [(), (), ("hvp",), ("jacobian",)][seed % 4]
    for program in programs_of(random_model(seed), options, wrt=["X"] * (seed % 3 == 0)):
        assert_agrees(program)
