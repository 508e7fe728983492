"""Made-up cells on an arcsinh scale, from each population's share and the levels of the markers it has."""

import numpy as np
import pandas as pd
from anndata import AnnData

BLOOD = {
    "CD4 T, naive": (0.17, "CD45 5, CD3 4.2, CD4 4, CD45RA 4, CCR7 3.5"),
    "CD4 T, central memory": (0.12, "CD45 5, CD3 4.2, CD4 4, CCR7 3.2"),
    "CD8 T, naive": (0.08, "CD45 5, CD3 4.2, CD8 4.6, CD45RA 4, CCR7 3.5"),
    "CD8 T, effector memory": (0.08, "CD45 5, CD3 4.2, CD8 4.6"),
    "B": (0.08, "CD45 5, CD19 3.8, CD20 4, HLA-DR 4, CD45RA 4, CCR7 3"),
    "NK": (0.08, "CD45 5, CD56 3.2, CD16 4, CD45RA 4"),
    "monocyte": (0.1, "CD45 4.6, CD14 4.5, HLA-DR 3.7, CD11c 4, CD4 2, CD3 0.9, CD19 0.9, SSC-A 2.7"),
    "neutrophil": (0.27, "CD45 4, CD16 5, CD11c 2.5, CD3 0.6, SSC-A 7"),
    "pDC": (0.02, "CD45 4.5, CD123 4.6, HLA-DR 3.9, CD4 2.6, CD45RA 4"),
}
SPLEEN = {
    "CD4 T, naive": (0.15, "CD45 5, TCRb 3.5, CD4 4, CD62L 4, CD44 2.6"),
    "CD4 T, effector memory": (0.05, "CD45 5, TCRb 3.5, CD4 4, CD44 5"),
    "CD8 T, naive": (0.1, "CD45 5, TCRb 3.5, CD8a 4, CD62L 4, CD44 2.4"),
    "CD8 T, central memory": (0.04, "CD45 5, TCRb 3.5, CD8a 4, CD62L 4, CD44 5, Ly6C 4"),
    "B": (0.5, "CD45 5, B220 4, I-A/I-E 4, CD62L 3, CD44 3"),
    "NK": (0.04, "CD45 5, NK1.1 3.2, CD11b 2.5, CD62L 3, CD44 4"),
    "monocyte, classical": (0.04, "CD45 5, CD11b 4, Ly6C 5, CD44 5"),
    "neutrophil": (0.05, "CD45 4.6, CD11b 4.6, Ly6G 4, Ly6C 3.4, CD44 5"),
    "DC": (0.03, "CD45 5, CD11c 4, I-A/I-E 4.5, CD44 4.5"),
}


def stained(populations, panel=None, n_cells=4000, seed=0):
    """A channel such as "CD3/CD19" holds both antigens, and "Dump=CD3/CD19" is called Dump."""
    levels = pd.DataFrame(
        {name: dict(map(str.split, text.split(", "))) for name, (_, text) in populations.items()}, dtype=float
    ).T.fillna(0)
    rng, shares = np.random.default_rng(seed), np.array([share for share, _ in populations.values()])
    truth = rng.choice(levels.index, n_cells, p=shares / shares.sum())
    columns = {}
    for channel in levels.columns if panel is None else panel.split():
        antigens = [channel] if channel in levels else channel.rpartition("=")[2].split("/")
        level = levels.reindex(columns=antigens, fill_value=0).max(axis=1)[truth].to_numpy()
        noise = rng.normal(0, 0.35, n_cells)
        is_scatter = channel == "SSC-A"
        columns[channel.partition("=")[0]] = (
            2e4 * level.clip(1) * np.exp(noise / 2) if is_scatter else level + noise
        )
    cells = AnnData(pd.DataFrame(columns, map(str, range(n_cells)), dtype=np.float32))
    cells.var["role"] = np.where(cells.var_names == "SSC-A", "scatter", "marker")
    cells.obs["truth"] = pd.Categorical(truth)
    return cells
