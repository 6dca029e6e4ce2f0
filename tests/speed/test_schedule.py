"""Which computations split over the examples, and into how many sweeps."""

import pytest
from programs import programs_of

from symgrad.graph.leaves import name_of
from symgrad.graph.separation import separate
from symgrad.language.reader import read
from symgrad.optimize.schedule import schedule

HEAD = "X: input[n, m]\ny: input[m]\nw: param[n]\nz = w @ X\n"


def separation_of(steps):
    network = read(HEAD + steps)
    return separate([network.loss], network.examples)


def test_the_examples_are_followed_through_moves():
    split = separation_of("R = (X * z).T\nS = R[None, :, :]\nJ: loss = mean(S) + sum(w**2)")
    named = {name_of(node): axis for node, axis in split.axis.items() if name_of(node)}
    assert named == {"X": 1, "z": 0, "R": 0, "S": 1}
    assert (len(split.sums), split.coupling, split.feedback) == (1, "", "")


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("cumsum(z)", "q needs all the examples at once"),
        ("softmax(z)", "q needs all the examples at once"),
        ("z[:, None] - y", "q relates the examples to each other"),
        ("z[1:] - z[:-1]", "q regroups the examples"),
        ("z * arange(m)", "q depends on the examples' positions"),
    ],
)
def test_coupling_names_the_step(step, reason):
    assert separation_of(f"q = {step}\nJ: loss = sum(q**2)").coupling.startswith(reason)


def test_feedback_names_the_step():
    split = separation_of("q = z - mean(z)\nJ: loss = sum(q**2)")
    assert (split.coupling, split.feedback) == ("", "q depends on a sum over all the examples")


@pytest.mark.parametrize(
    ("loss", "sweeps"),
    [
        ("mean((z - y) ** 2) + sum(w**2)", 1),
        ("sqrt(mean((z - y) ** 2))", 1),
        ("sum(y * z**2) / sum(y)", 1),
        ("mean(tanh(z - mean(y)))", 2),
        ("mean(tanh((z - mean(z)) / std(z)))", 0),
        ("max(z)", 0),
    ],
)
def test_number_of_sweeps(loss, sweeps):
    plan = schedule(programs_of(f"{HEAD}J: loss = {loss}")[0].optimized)
    assert sum(stage.blocked for stage in plan.stages) == sweeps
    assert bool(plan.obstacle) == (not sweeps)
    for stage in plan.stages:
        if stage.blocked:
            assert all(node in plan.axis or node in stage.sums for node in stage.nodes)
