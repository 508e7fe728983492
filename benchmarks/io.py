"""The float32 logicle beside flowutils' float64. Run with ``python -m benchmarks.io``."""

import numpy as np
from anndata import AnnData
from flowutils.transforms import logicle

import cytokit as ck
from benchmarks._tools import show
from benchmarks.speed.reading import light

if __name__ == "__main__":
    values = light(100_000)
    error = np.abs(ck.pp.logicle(AnnData(values), copy=True).X - logicle(values.astype(float), range(32)))
    show("Largest difference of logicle from flowutils", [{"error": error.max()}])
