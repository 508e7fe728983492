"""What each batch correction removes and keeps, beside cycombinepy: python -m benchmarks.batch

No method sees the manual gates. Both sets were among those on which the default was developed.
"""

from functools import partial
from importlib.util import find_spec

import pandas as pd

import cytokit as ck
from benchmarks._tools import show
from tests.batches import gap, medians, separation

METHODS = ["align", "cycombine", "cytonorm", "harmony", "landmark"]


def cycombinepy(cells):
    from cycombinepy import batch_correct

    batch_correct(cells, markers=list(cells.var_names), out_layer="corrected")


def contenders(methods):
    ours = {name: partial(ck.pp.correct_batch, batch_key="batch", method=name) for name in methods}
    return ours | ({"cycombinepy": cycombinepy} if find_spec("cycombinepy") else {})


def labelled_sets():
    pbmc = ck.datasets.load("multicenter_pbmc")[::6].copy()
    ck.pp.arcsinh(pbmc, cofactor=5)
    yield "multicenter_pbmc", pbmc
    hipc = ck.datasets.load("hipc_tcell")[::3].copy()
    hipc.obs["batch"] = hipc.obs["center"]
    yield "hipc_tcell", hipc


def quality():
    for name, cells in labelled_sets():
        before = medians(cells)

        def measure(method, correct, cells=cells, before=before):
            correct(result := cells.copy())
            after = medians(result, "corrected")
            return {"method": method, "gap": gap(after), "separation": separation(after) / separation(before)}

        rows = [{"method": "uncorrected", "gap": gap(before), "separation": 1}]
        rows += [measure(*contender) for contender in contenders(METHODS).items()]
        seeds = [
            measure(seed, partial(ck.pp.correct_batch, batch_key="batch", rng=seed)) for seed in range(10)
        ]
        worst = pd.DataFrame(seeds).agg({"gap": "max", "separation": "min"})
        show(name, [*rows, {"method": "align, worst of ten seeds", **worst}])


if __name__ == "__main__":
    quality()
