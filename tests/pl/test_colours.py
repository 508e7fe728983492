import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgba_array
from scipy.spatial.distance import pdist

import cytokit as ck
from cytokit._core.colours import PALETTE, label_colours, write_labels
from tests.planted import planted_cells

#: Machado, Oliveira & Fernandes 2009, on linear RGB.
SIGHTS = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
}


def drawn(adata, key):
    ax = ck.pl.heatmap(adata, key)
    names = [text.get_text() for text in ax.get_yticklabels()]
    return dict(zip(names, map(to_hex, ax.collections[0].get_facecolors()), strict=True))


@pytest.mark.parametrize("sight", SIGHTS)
def test_no_two_colours_look_the_same(sight):
    linear = to_rgba_array(PALETTE)[:, :3] ** 2.2
    seen = 255 * (linear @ np.transpose(SIGHTS[sight])).clip(0, 1) ** (1 / 2.2)
    assert pdist(seen[:15]).min() > 30 and pdist(seen).min() > 10


def test_a_subset_keeps_its_colours_also_after_saving(tmp_path):
    cells = planted_cells(50)
    before = drawn(cells, "truth")
    cells[cells.obs["truth"] != "CD4 T"].copy().write_h5ad(tmp_path / "some.h5ad")
    after = drawn(anndata.read_h5ad(tmp_path / "some.h5ad"), "truth")
    assert len(after) == 3 and after.items() < before.items()


def test_a_name_keeps_its_colour_in_another_column():
    cells = planted_cells(50)
    before = label_colours(cells, "truth")
    cells.obs["mine"] = cells.obs["truth"].astype(str).replace("CD4 T", "Treg")
    view = cells[:]
    assert label_colours(view, "mine")["B"] == before["B"] and view.is_view
    assert len(set(label_colours(cells, "mine").values())) == 4


def test_rewritten_labels_keep_the_users_colours_and_share_none():
    cells = planted_cells(50)
    cells.uns["truth_colors"] = ["red", "green", "blue", "black"]
    before = label_colours(cells, "truth")
    labels = pd.Categorical(np.resize(["A", "B", "C"], cells.n_obs))
    write_labels(cells, "truth", labels, {"A": before["B"], "C": "pink"})
    assert label_colours(cells, "truth") == {"A": PALETTE[0], "B": before["B"], "C": "pink"}


def test_a_population_keeps_its_colour_through_an_analysis():
    cells = planted_cells(300)
    supercells = ck.tl.supercells(cells, gamma=5)
    ck.tl.cluster(supercells, method="kmeans", n_clusters=4)
    first = drawn(supercells, "cluster")
    ck.tl.name_clusters(supercells, {"3": "rare", "0": "merged", "1": "merged"})
    ck.tl.subcluster(supercells, "merged", groupby="cell_type", method="kmeans", n_clusters=3)
    ck.tl.expand(supercells, cells, "subcluster")
    last = drawn(cells[cells.obs["subcluster"] != "merged.0"], "subcluster")
    assert (last["rare"], last["2"]) == (first["3"], first["2"]) and len(set(last.values())) == 4


@pytest.mark.parametrize("palette", ["tab10", ["red"], {"B": "reddish"}])
def test_a_palette_that_is_not_colours_by_label_is_refused(palette):
    with pytest.raises(ck.InputError, match="colours by label"):
        ck.pl.heatmap(planted_cells(20), "truth", palette=palette)
