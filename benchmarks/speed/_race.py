"""What a timed case is made of."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._tools import mixture


@dataclass(frozen=True)
class Size:
    cells: int
    samples: int


SIZES = {"10k": Size(10_000, 8), "1M": Size(1_000_000, 8), "1000 samples": Size(1_000_000, 1000)}
USUAL, ALL = ("10k", "1M"), tuple(SIZES)


@dataclass
class Race:
    """Two calls that do the same job. Each is given what its setup returns, which is not timed."""

    ours: Callable
    theirs: Callable | None = None
    setup: Callable = tuple
    their_setup: Callable | None = None  # the same as ours, by default
    #: For a peer that cannot take the whole size: the share of the work that it gets. Its time is scaled up.
    their_share: float = 1


@dataclass
class Case:
    name: str
    peer: str
    sizes: tuple[str, ...]
    prepare: Callable[[Size], Race]
    area: str


CASES: list[Case] = []


def case(name, peer="", sizes=USUAL):
    """Register a maker of a `Race`. ``name`` is like "tl.cluster" or "tl.cluster, flowsom"."""
    area = Path(inspect.currentframe().f_back.f_code.co_filename).stem

    def register(prepare):
        CASES.append(Case(name, peer, sizes, prepare, area))
        return prepare

    return register


def study(size, n_markers=32):
    """Fresh cells on an arcsinh scale, with ``label``, ``sample``, ``patient``, ``condition``, ``batch``."""
    return _study(size, n_markers).copy()


@lru_cache(2)
def _study(size, n_markers):
    cells = mixture(size.cells, n_markers)
    sample = np.arange(size.cells) * size.samples // size.cells
    for column, codes, names in (
        ("sample", sample, [f"s{number}" for number in range(size.samples)]),
        ("patient", sample // 2, [f"d{number}" for number in range((size.samples + 1) // 2)]),
        ("condition", sample % 2, ["A", "B"]),
        ("batch", sample // 2 % 2, ["day1", "day2"]),
    ):
        cells.obs[column] = pd.Categorical.from_codes(codes, names)
    return cells
