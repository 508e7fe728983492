"""Strategies for a sort, scored on unseen cells. Run with ``python -m benchmarks.find_gates``.

With ``--hypergate``, R's package of that name runs on the same cells, which takes a minute more.
"""

import logging
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks._panel import panel
from benchmarks._tools import data_folder, show

#: hypergate's time grows with the square of the cells, so the comparison fits no more than these.
FEW = 2000
HYPERGATE = """
folder <- commandArgs(TRUE)[1]
read <- function(name) as.matrix(read.csv(file.path(folder, name)))
fit <- read("fit.csv"); test <- read("test.csv")
for (label in setdiff(sort(unique(c(fit[, 1], test[, 1]))), -1)) {
  time <- system.time(gate <- hypergate::hypergate(fit[, -1], fit[, 1], label))
  inside <- hypergate::subset_matrix_hg(gate, test[, -1]); truth <- test[, 1] == label
  cat(2 * sum(inside & truth) / (sum(inside) + sum(truth)), time[["user.self"]], "\\n")
}
"""


def example():
    table = pd.read_parquet(data_folder() / "reference/hypergate/cells.parquet")
    cells = AnnData(table.iloc[:, :36].to_numpy(np.float32))
    cells.var_names = table.columns[:36]
    cells.obs["label"] = pd.Categorical(table["label"].astype(str).where(table["label"] >= 0))
    return cells


def halves(cells, most=None):
    """Give cells to fit and cells to test, and the populations that hold at least 1% of all."""
    order, shares = np.random.default_rng(0).permutation(cells.n_obs), cells.obs["label"].value_counts()
    fit, test = np.array_split(order, 2)
    return cells[fit[:most]].copy(), cells[test].copy(), sorted(shares.index[shares >= cells.n_obs / 100])


def ours(fit, test, labels):
    for label in labels:
        start = time.process_time()
        tree = ck.tl.find_gates(fit, "label", label)
        seconds = time.process_time() - start
        ck.tl.gate(test, tree)
        inside, truth = np.asarray(ck.get.gate_mask(test, label)), (test.obs["label"] == label).to_numpy()
        yield 2 * (inside & truth).sum() / (inside.sum() + truth.sum()), seconds


def hypergate(fit, test, labels):
    with TemporaryDirectory() as folder:
        for name, cells in ("fit.csv", fit), ("test.csv", test):
            codes = pd.Index(labels).get_indexer(cells.obs["label"].astype(object))
            pd.DataFrame(np.column_stack([codes, cells.X])).to_csv(Path(folder, name), index=False)
        (script := Path(folder, "run.R")).write_text(HYPERGATE)
        output = subprocess.run(
            ["Rscript", script, folder], capture_output=True, text=True, check=True
        ).stdout
    return np.array(output.split(), float).reshape(-1, 2)


def compare(name, cells):
    fit, test, labels = halves(cells, FEW)
    row = {"set": name, "populations": len(labels)}
    row["F1, half of the cells"], row["s"] = np.mean(list(ours(*halves(cells))), axis=0)
    row[f"F1, up to {FEW}"], row["s "] = np.mean(list(ours(fit, test, labels)), axis=0)
    if "--hypergate" in sys.argv:
        row["hypergate F1"], row["hypergate s"] = np.mean(hypergate(fit, test, labels), axis=0)
    return row


if __name__ == "__main__":
    logging.getLogger("cytokit").setLevel(logging.WARNING)
    ck.tl.find_gates(example(), "label", "5")  # loads the kernels
    table = pd.DataFrame([compare(*entry) for entry in panel().items()])
    mean = {**table.mean(numeric_only=True), "set": "mean", "populations": table["populations"].sum()}
    rows = [*table.to_dict("records"), mean, compare("hypergate's example", example())]
    show("Mean F1 on the other half of the cells, and CPU time for a population", rows)
