"""Stabilizes a network, derives its gradients, and records the steps."""
