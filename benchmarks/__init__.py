"""symgrad timed beside its peers: `python -m benchmarks`. docs/speed.md has the method."""
