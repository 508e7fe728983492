"""What each step of a notebook stores, and how far above that it peaks: ``python -m benchmarks.memory``.

The unit is one matrix: the study's cells x channels in float32. The studies are real ones, whose files are
filled up with jittered copies of their events. The allocations of Python, numpy, numba and Arrow are counted.
On Linux, the last column is the peak of the process's resident memory, which also has what was freed but
not yet handed back. A study takes about 40 seconds.
"""

import argparse
import re
import tempfile
import tracemalloc
import warnings
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow

import cytokit as ck
from benchmarks._tools import data_folder, show

STUDIES = {"himc_pbmc_mass": 1_500_000, "flowatlas_tissues": 3_000_000, "spectre_wnv_brain": 3_000_000}
#: A pool must outlive the arrays that it made.
_POOLS = []


class Cost(NamedTuple):
    result: Any
    #: In bytes: what the call added for good, and its peak above what is held before or after it.
    stored: int
    above: int
    resident_above: float


@contextmanager
def tracing():
    """Trace allocations. What a step frees only counts if it was made in here."""
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


def resident_peak():
    """Give the peak of resident memory since the last call."""
    with suppress(OSError):
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
        Path("/proc/self/clear_refs").write_text("5")
        return peak
    return np.nan


def measure(function):
    """Call a function under `tracing`. Arrow's peak is added to the others', even if it came earlier."""
    usual = pyarrow.default_memory_pool()
    _POOLS.append(pool := pyarrow.proxy_memory_pool(usual))
    pyarrow.set_memory_pool(pool)
    resident_peak()
    resident, before = resident_peak(), tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    try:
        result = function()
    finally:
        pyarrow.set_memory_pool(usual)
    after, peak = tracemalloc.get_traced_memory()
    stored = after - before + pool.bytes_allocated()
    above = peak - max(before, after) + pool.max_memory() - pool.bytes_allocated()
    return Cost(result, stored, above, resident_peak() - resident - max(stored, 0))


def enlarge(name, folder, n_cells, n_samples):
    """Write a study of some size from the files of a real one, and give its sheet."""
    source, rng = data_folder() / "data" / name, np.random.default_rng(0)
    files, rows = pd.read_csv(source / "samples.csv")["file"], []
    for number in range(n_samples):
        cells = ck.io.read_fcs(source / files[number % len(files)])
        with warnings.catch_warnings(action="ignore"):  # about repeated names
            cells = cells[np.sort(rng.integers(cells.n_obs, size=n_cells // n_samples))].copy()
        jitter = np.where(cells.var["role"] == "time", 0, 0.02).astype(np.float32)
        cells.layers["raw"] *= 1 + jitter * rng.standard_normal(cells.shape, np.float32)
        ck.io.write_fcs(cells, folder / f"s{number}.fcs", layer="raw")
        rows.append({"file": f"s{number}.fcs", "batch": "AB"[number % 2], "group": "xy"[number // 2 % 2]})
    pd.DataFrame(rows).to_csv(folder / "samples.csv", index=False)
    return folder / "samples.csv"


DESIGN = {"design": "~ group", "contrast": ("group", "x", "y")}
STEPS = {
    "compensate": ck.pp.compensate,
    "arcsinh": ck.pp.arcsinh,
    "quality_control": ck.pp.quality_control,
    "correct_batch": partial(ck.pp.correct_batch, batch_key="batch", mask_obs="qc_pass"),
    "supercells": partial(ck.tl.supercells, mask_obs="qc_pass"),
    "cluster": partial(ck.tl.cluster, mask_obs="qc_pass"),
    "annotate": partial(ck.tl.annotate, mask_obs="qc_pass"),
    "differential_abundance": partial(ck.tl.differential_abundance, groupby="cluster", **DESIGN),
    "differential_state": partial(ck.tl.differential_state, groupby="cluster", **DESIGN),
    "medians": partial(ck.get.medians, groupby="cluster"),
    "umap": partial(ck.tl.umap, mask_obs="qc_pass"),
}


def costs(sheet, steps=STEPS):
    """Measure each step in turn, in matrices, after a run on a few cells that loads the code."""
    few = ck.io.read_study(sheet, max_cells=2000)
    for step in steps.values():
        step(few)
    markers = few.var_names[few.var["role"] == "marker"]
    with tracing():
        found = {
            "read, 10,000 cells a sample": measure(partial(ck.io.read_study, sheet, max_cells=10_000)),
            "read, 3 markers": measure(partial(ck.io.read_study, sheet, channels=markers[:3])),
        }
        found = {name: cost[1:] for name, cost in found.items()}
        cells, *found["read"] = measure(partial(ck.io.read_study, sheet))
        for name, step in steps.items():
            found[name] = measure(partial(step, cells))[1:]
    table = pd.DataFrame.from_dict(found, "index", columns=["stores", "peaks above", "resident above"])
    return (table / cells.X.nbytes).round(2), cells.shape


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=STUDIES, help=f"such as {', '.join(STUDIES)}")
    parser.add_argument("--cells", type=int)
    parser.add_argument("--samples", type=int, default=8)
    options = parser.parse_args()
    for name in options.studies:
        with tempfile.TemporaryDirectory() as folder:
            sheet = enlarge(
                name, Path(folder), options.cells or STUDIES.get(name, 2_000_000), options.samples
            )
            table, shape = costs(sheet)
        size = f"{shape[0]:,} cells x {shape[1]} channels, {4 * shape[0] * shape[1] / 1e6:.0f} MB"
        show(f"{name}: {size}", table.reset_index(names="step"))
