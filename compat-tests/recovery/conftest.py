"""Fixtures that other suites define."""

from cluster.conftest import new_cluster

__all__ = ["new_cluster"]
