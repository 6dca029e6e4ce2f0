"""Dense layers of every middling width, and models so small that a call is mostly overhead."""

from benchmarks.workloads.listed import logistic, network

WORKLOADS = (
    logistic("small-logistic", 3, 40),
    network("micro", (4, 4, 1), "tanh", 64),
    network("dense-16", (16, 16, 16, 1), "tanh", 1024),
    network("dense-48", (32, 48, 48, 10), "relu", 512),
    network("dense-128", (64, 128, 128, 10), "relu", 256),
    network("dense-300", (100, 300, 1), "tanh", 128),
)
