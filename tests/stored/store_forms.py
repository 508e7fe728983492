"""Store every form in the working folder, with its results. This runs under the released cytokit."""

import numpy as np
import pandas as pd

import cytokit as ck
from cytokit.methods import gates as g

cells = ck.datasets.simulate("study", n_samples=8, n_cells=1200)
ck.pp.compensate(cells)
ck.pp.arcsinh(cells)
cells.obs["time"] = (cells.obs["sample"].cat.codes * 37 % 11 + 1).astype(float)
cells.obs["event"] = True
cells.obs["truth"] = cells.obs.pop("gate_layer1")
del cells.obs["gate_layer2"]
cells.write_h5ad("prepared.h5ad")
results = {}

tree = g.GateTree()
tree.add("T", g.Rectangle({"CD3": (2, None), "CD19": (None, 1.5)}))
tree.add_quadrants("CD4", "CD8", at=(2, 2), parent="T")
tree.add("single", g.Or("CD4+ CD8-", "CD4- CD8+"), parent="T")
tree.add("B", g.Polygon("CD3", "CD19", [(-2, 2), (1.5, 2), (1.5, 7), (-2, 7)]))
tree.adjust("T", "D03", g.Rectangle({"CD3": (2.6, None), "CD19": (None, 1.5)}))
ck.tl.gate(cells, tree)
for suffix in "json", "xml":
    ck.io.write_gates(ck.get.gates(cells), f"gates.{suffix}")
ck.get.gate_counts(cells).to_csv("gate_counts.csv", index=False)

ck.pp.quality_control(cells)
ck.get.sample_quality(cells).to_csv("quality.csv")

ck.tl.cluster(cells)
ck.get.clustering(cells).save("clusters.npz")
results["recut"] = ck.tl.recut(cells, 3, copy=True).obs["cluster"]
results["clusters"] = ck.tl.assign_clusters(cells, ck.io.read_model("clusters.npz"), copy=True).obs["cluster"]

ck.tl.autogate(cells, cells[::3].copy(), "truth", key_added="learnt")
ck.get.label_model(cells, "learnt").save("labels.npz")
results["labels"] = cells.obs["learnt"]

correction = ck.pp.fit_batch_correction(cells, "batch")
correction.save("correction.npz")
np.save("corrected.npy", ck.pp.correct_batch(cells, "batch", method=correction, copy=True).X)

outcome = ck.tl.fit_outcome(cells, "time", "event", markers=["CD3", "CD4", "CD8", "CD14"])
outcome.save("outcome.npz")
outcome.predict(cells).to_csv("risks.csv")

ck.io.write_fcs(cells[cells.obs["sample"] == "D01"], "scaled.fcs", obs="cluster")
cells.write_h5ad("cells.h5ad")
pd.DataFrame(results).to_parquet("results.parquet")

run = ck.workflow.run(
    "study/samples.csv",
    out="run",
    panel="study/panel.csv",
    design="~ condition",
    contrast=("condition", "disease", "healthy"),
    gates="gates.json",
)
run.cells("D02").write_h5ad("run_cells.h5ad")
