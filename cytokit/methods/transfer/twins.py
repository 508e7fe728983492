"""Populations that the shared markers cannot tell apart, and what to call them."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from cytokit.methods.blocks.gaussians import class_covariances
from cytokit.methods.blocks.groups import group_means

#: At so many SDs apart, a quarter of two populations' cells are confused even in the reference.
SIMILAR = 1.4


def separations(reference: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Measure how far apart each two populations lie, in SDs along the line that best parts them."""
    sizes = np.bincount(labels)
    means = np.nan_to_num(group_means(reference, labels, len(sizes)))
    spreads = class_covariances(reference, labels, means) + 1e-3 * np.eye(reference.shape[1])
    squares = np.zeros((len(sizes), len(sizes)))
    for one in range(len(sizes)):
        gaps = (means[:one] - means[one])[..., None]
        squares[one, :one] = (gaps * np.linalg.solve((spreads[:one] + spreads[one]) / 2, gaps)).sum(
            axis=(1, 2)
        )
    return np.sqrt(squares + squares.T)


def join_twins(distances: np.ndarray, least: float) -> np.ndarray:
    """Give each population a number, in order. Those that all lie closer than ``least`` share one."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if not least or len(distances) < 2:
        return np.arange(len(distances))
    groups = fcluster(linkage(squareform(distances), "complete"), least, "distance")
    return np.unique((groups[:, None] == groups).argmax(axis=1), return_inverse=True)[1]


def common_name(twins: Sequence[str], others: Sequence[str]) -> str:
    """Name twins by the words that they all begin or end with, unless that would describe others too."""
    words = [_words(name) for name in twins]
    start, end = _common_start(words), _common_start([own[::-1] for own in words])[::-1]
    shared = [*start, *(word for word in end if word not in start)]
    telling = set(shared) - {"cell", "cells"}
    if telling and not any(telling <= set(_words(name)) for name in others):
        return " ".join(shared)
    return " or ".join(twins)


def _common_start(lists: list[list[str]]) -> list[str]:
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s,_|]+", name)
