"""The models that are timed: each as symgrad's equations, as a loss for the peers, and its data."""

from dataclasses import replace

from benchmarks.workloads import (
    assorted,
    convolutional,
    dense,
    held_out,
    held_out_convolutional,
    held_out_loops,
    listed,
    others,
    physics,
    recurrent,
    regressions,
    science,
    series,
)

HELD_OUT = "held out"
GROUPS = {
    "classic": listed.WORKLOADS,
    "dense and tiny": dense.WORKLOADS,
    "other kinds": (*others.WORKLOADS, *assorted.WORKLOADS, *science.WORKLOADS, *physics.WORKLOADS),
    HELD_OUT: held_out.WORKLOADS,
}
# These have no row in the gradient's tables.
UNGROUPED = (regressions.LOGIT, listed.logistic("logistic", 32, 10_000), science.POSE)

_LOOPS = {"series": series, "recurrent networks": recurrent, HELD_OUT: held_out_loops}
LOOP_GROUPS = {
    group + ending: [
        replace(x, name=x.name + suffix, examples=times * x.examples, has_two_layouts=False)
        for x in module.WORKLOADS
    ]
    for ending, suffix, times in (("", "", 1), (", ten times as long", "-long", 10))
    for group, module in _LOOPS.items()
}

CONVOLUTION_GROUPS = {
    "small networks": convolutional.WORKLOADS,
    HELD_OUT: held_out_convolutional.WORKLOADS,
}

WORKLOADS = {
    each.name: each
    for group in (*GROUPS.values(), *LOOP_GROUPS.values(), *CONVOLUTION_GROUPS.values(), UNGROUPED)
    for each in group
}
