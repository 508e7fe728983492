"""Quorum, the default clustering: many trees of merges agree on one, which is cut at valleys."""

from cytokit.methods.cluster.quorum.estimator import Quorum

__all__ = ["Quorum"]
