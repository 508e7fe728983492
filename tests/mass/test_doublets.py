import numpy as np

import cytokit as ck
from tests.mass_runs import acquisition, save


def test_fused_ion_clouds_go_and_dividing_cells_stay(tmp_path):
    counts = acquisition(5000, share=0)[0]
    kind = np.random.default_rng(0).choice(["single", "dividing", "fused"], 5000, p=[0.85, 0.07, 0.08])
    counts.loc[kind != "single", ["Ir191Di", "Ir193Di"]] *= 2
    counts["Event_length"] += np.random.default_rng(1).integers(-3, 4, 5000) + 18 * (kind == "fused")
    save(tmp_path / "run.fcs", counts.astype(np.float32))
    cells = ck.io.read_fcs(tmp_path / "run.fcs")
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells)
    removed = cells.obs["qc_doublet"].groupby(kind).mean()
    assert removed["fused"] > 0.85 and removed[["single", "dividing"]].max() < 0.01
