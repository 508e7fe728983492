"""A study as the feature methods see it: one sample at a time, wherever its cells are kept."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from cytokit._core.parallel import map_samples
from cytokit._core.seeds import sample_seed

R = TypeVar("R")


class Tube(NamedTuple):
    """One sample's cells."""

    name: str
    values: np.ndarray  # cells x markers, float32
    weights: np.ndarray
    labels: pd.Categorical | None = None

    def draw(self, size: int, seed: int) -> np.ndarray:
        """Draw at most ``size`` of the cells that the rows stand for, none twice."""
        ends = np.cumsum(self.weights)
        total = max(1, int(ends[-1]))
        rng = np.random.default_rng(sample_seed(seed, self.name))
        return self.values[np.searchsorted(ends, rng.choice(total, min(size, total), replace=False), "right")]


class Source(NamedTuple):
    """How to get a sample, and its size in any unit."""

    load: Callable[[], Tube]
    size: float


@dataclass(frozen=True)
class Cohort:
    """Samples that share their markers."""

    sources: Mapping[str, Source]
    markers: pd.Index
    type_markers: pd.Index
    labels: pd.Index | None = None  # the names in `Tube.labels`
    #: If all cells are in memory: those, and the position of each one's sample among the sources.
    together: tuple[Tube, np.ndarray] | None = None

    def subset(self, samples: Iterable[str]) -> Self:
        """Keep some samples."""
        return replace(self, sources={name: self.sources[name] for name in samples}, together=None)

    def map(self, function: Callable[[Tube], R], title: str) -> dict[str, R]:
        """Apply a function to every sample."""
        return map_samples(partial(_apply, function), self.sources, size=lambda item: item.size, title=title)

    def pool(self, size: int, seed: int, take: Callable[..., np.ndarray] = Tube.draw) -> np.ndarray:
        """Pool about ``size`` cells, equally many from each sample, whatever the order of the samples."""
        parts = self.map(partial(take, size=-(-size // len(self.sources)), seed=seed), "Pooling cells")
        return np.concatenate([parts[name] for name in sorted(parts)])


def _apply(function: Callable[[Tube], R], name: str, source: Source) -> R:
    return function(source.load())
