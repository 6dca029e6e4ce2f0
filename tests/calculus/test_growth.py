"""A derivation grows with the model, and no faster."""

import pytest

from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras
from symgrad.graph.traverse import topological
from symgrad.language.reader import read


@pytest.mark.parametrize(
    "step", ["arcsin(clip(a * h, -1, 1))", "sqrt(a * h + b * x)", "h * a * x / (b + h)"]
)
def test_a_recurrence_twice_as_long(step):
    def nodes(turns):
        head = "x: input[m]\na: param\nb: param\nh = a * x\n"
        record = derive(read(head + f"h = {step}\n" * turns + "J: loss = sum(h)"))
        return len(topological(extras(record, "hvp")[0].results.values()))

    assert nodes(24) < 2.3 * nodes(12)
