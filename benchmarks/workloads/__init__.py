"""The models that are timed: each as symgrad's equations, as a loss for the peers, and its data."""

from benchmarks.workloads import assorted, dense, held_out, listed, others, regressions, science

HELD_OUT = "held out"
GROUPS = {
    "classic": listed.WORKLOADS,
    "dense and tiny": dense.WORKLOADS,
    "other kinds": (*others.WORKLOADS, *assorted.WORKLOADS, *science.WORKLOADS),
    HELD_OUT: held_out.WORKLOADS,
}
# These have no row in the gradient's tables.
UNGROUPED = (regressions.LOGIT, listed.logistic("logistic", 32, 10_000), science.POSE)

WORKLOADS = {each.name: each for group in (*GROUPS.values(), UNGROUPED) for each in group}
