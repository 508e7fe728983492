"""What the methods that name cells have in common."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import ClassVar, TypeAlias

import numpy as np

from cytokit._core.errors import require_count
from cytokit._core.method import Method
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.sampling import draw_cells

UNKNOWN = -1

#: Each cell's population number, or `UNKNOWN`, and a confidence between 0 and 1.
Labels: TypeAlias = tuple[np.ndarray, np.ndarray]


@dataclass(kw_only=True)
class Labeller(Method):
    """A method that, once fitted, names cells."""

    #: Whether it adapts to each sample, and so must be given one at a time.
    per_sample: ClassVar[bool] = False

    random_state: int | None = None

    def __post_init__(self) -> None:
        for option in fields(self):
            if option.type is int:
                require_count(option.name, getattr(self, option.name))

    def label(self, values: np.ndarray, sample_weight: np.ndarray | None = None) -> Labels:
        """Give each cell's population number, -1 if it is unknown, and a confidence between 0 and 1."""
        return self._label(np.asarray(values, np.float32), weights_or_ones(values, sample_weight))

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Give each cell's population number, or -1 if it is unknown."""
        return self.label(values)[0]

    def _label(self, values: np.ndarray, weights: np.ndarray) -> Labels:
        raise NotImplementedError

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.random_state)


def weights_or_ones(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Let each row stand for one cell, unless it has a weight."""
    return np.ones(len(values)) if weights is None else np.asarray(weights, np.float64)


def likeliest(probabilities: np.ndarray, at_least: float = 0) -> Labels:
    """Choose each row's largest column, or `UNKNOWN` if that is below ``at_least``."""
    labels = probabilities.argmax(axis=1)
    scores = np.minimum(probabilities[np.arange(len(labels)), labels], 1, dtype=np.float32)
    return np.where(scores < at_least, UNKNOWN, labels).astype(np.int32), scores


def label_chunks(label: Callable[[np.ndarray], Labels], values: np.ndarray) -> Labels:
    """Label cells on threads, in chunks that stay in the cache."""
    labels, scores = zip(*map_chunks(lambda rows: label(values[rows]), len(values), 8192), strict=True)
    return np.concatenate(labels), np.concatenate(scores)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn each row of log-odds into probabilities, in place."""
    # On rows this short, numpy's max and sum take several times as long as these.
    logits -= logits[np.arange(len(logits)), logits.argmax(axis=1), None]
    np.exp(np.maximum(logits, -60, out=logits), out=logits)  # subnormal results would be very slow
    logits /= np.einsum("ij->i", logits)[:, None]
    return logits


def typical_rows(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw at most ``size`` rows that need no weights: a supercell comes up as often as its cells would."""
    if weights.min() < weights.max():
        return np.sort(draw_cells(weights, min(size, int(np.ceil(weights.sum()))), rng))
    return np.sort(rng.choice(len(weights), min(size, len(weights)), replace=False))


def rows_by_class(labels: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw at most ``size`` `typical_rows` of each class, so that rare ones are kept whole."""
    order = np.argsort(labels.astype(np.int16), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(labels))[:-1])
    return np.concatenate([rows[typical_rows(weights[rows], size, rng)] for rows in members if len(rows)])
