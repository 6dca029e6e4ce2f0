"""The models that are timed: each as symgrad's equations, as a loss for the peers, and its data."""

from benchmarks.workloads import held_out, listed, others, regressions

WORKLOADS = {
    workload.name: workload
    for workload in (
        *listed.WORKLOADS,
        *others.WORKLOADS,
        *held_out.WORKLOADS,
        regressions.LOGIT,
        listed.logistic("logistic", 32, 10_000),
    )
}
