"""Purity against gamma, and accuracy against time."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.benchmark._scores import MEASURES
from tests.planted import planted_cells


def test_each_gamma_gives_the_purity_of_its_own_supercells():
    cells = planted_cells()
    cells.obs["truth"] = cells.obs["truth"].astype(object).mask(np.arange(cells.n_obs) % 10 == 0, "stray")
    used = np.arange(cells.n_obs) % 7 > 0
    result = ck.benchmark.compression(cells, "truth", gammas=[20, 1, 5], mask_obs=used)
    assert "supercell" not in cells.obs and result.summary.index.tolist() == [1, 5, 20]
    assert (result.populations[1] == 1).all() and result.summary.loc[1, "random"] == 1
    n_supercells = ck.tl.supercells(cells, gamma=20, mask_obs=used).n_obs
    row = result.summary.loc[20]
    assert row["n_supercells"] == n_supercells
    assert row["purity"] == pytest.approx(ck.get.purity(cells, "truth")["purity"].mean())
    assert row["random"] < 0.55 and row["by_cell"] == pytest.approx(0.9, abs=0.02)
    assert result.populations.loc["stray", 20] < 0.1 < 0.95 < result.populations.loc["B", 20]
    purity, _, worst = result.plot().lines
    np.testing.assert_allclose(purity.get_ydata(), result.summary["purity"])
    assert "stray" in worst.get_label()


@pytest.mark.parametrize("gammas", [[], [0], 20, [2.5]])
def test_bad_gammas_are_refused(gammas):
    with pytest.raises(ck.InputError, match="gammas"):
        ck.benchmark.compression(planted_cells(20), "truth", gammas=gammas)


def test_the_line_joins_the_methods_that_none_beats_and_names_stay_apart():
    runs = pd.DataFrame(
        {
            "method": list("abcde"),
            "seconds": [1, 10, 10.1, 100, np.nan],
            "ari": [0.5, 0.9, 0.899, 0.6, np.nan],
        }
    ).assign(dataset="cells", labels="gates", status="ok", n_found=3, f_rare=np.nan)
    runs = runs.assign(**dict.fromkeys(MEASURES.keys() - {"ari"}, runs["ari"]))
    result = ck.benchmark.ClusteringComparison(runs, pd.DataFrame())
    ax = result.plot_time()
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.5], [10, 0.9]]
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert len(boxes) == 4 and not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    with pytest.raises(ck.InputError, match="nothing to draw"):
        result.plot_time("f_rare")
