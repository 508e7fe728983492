"""Timing, test data and printing, shared by the benchmarks."""

import logging
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

logging.getLogger("cytokit").setLevel(logging.WARNING)


def data_folder():
    if "CYTOKIT_DATA" not in os.environ:
        raise SystemExit("Set CYTOKIT_DATA to the folder of real data; see docs/development.md.")
    return Path(os.environ["CYTOKIT_DATA"])


def seconds(function, setup=tuple, repeats=3, patience=5, clock=time.perf_counter, warm_up=False):
    """The best time of ``function(*setup())``. A call slower than ``patience`` is not repeated."""
    if warm_up:
        function(*setup())
    times = []
    while len(times) < repeats and min(times, default=0) < patience:
        arguments = setup()
        start = clock()
        function(*arguments)
        times.append(clock() - start)
    return min(times)


def mixture(n_cells, n_markers=32, n_populations=25, seed=0):
    """Unequal, overlapping populations on an arcsinh-like scale, with their labels in ``obs["label"]``."""
    rng = np.random.default_rng(seed)
    shape = n_populations, n_markers
    centres = (rng.uniform(1.5, 5, shape) * (rng.random(shape) < 0.35) + 0.3).astype(np.float32)
    spreads = rng.uniform(0.3, 0.7, shape).astype(np.float32)
    labels = rng.choice(n_populations, n_cells, p=rng.dirichlet(np.full(n_populations, 0.7)))
    values = rng.standard_normal((n_cells, n_markers), np.float32)
    for start in range(0, n_cells, 65_536):
        rows = slice(start, start + 65_536)
        values[rows] = values[rows] * spreads[labels[rows]] + centres[labels[rows]]
    cells = AnnData(values, var=pd.DataFrame(index=[f"CD{number + 1}" for number in range(n_markers)]))
    cells.obs["label"] = pd.Categorical.from_codes(labels, [f"p{number}" for number in range(n_populations)])
    return cells


def show(title, rows):
    """Print a DataFrame, or a list of dicts, under a title."""
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format)
    print(f"\n{title}\n{table}", flush=True)
