import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from tests.stained import BLOOD, stained


def calls_of(**markers):
    return ck.get.marker_calls(anndata.AnnData(pd.DataFrame(markers, dtype=np.float32).rename(index=str)))


@pytest.mark.parametrize("n_cells", [200, 5000, 50_000])
def test_one_peak_is_never_split(n_cells):
    rng = np.random.default_rng(n_cells)
    calls = calls_of(
        dark=rng.normal(0, 0.4, n_cells),
        heavy=np.arcsinh(0.4 * rng.standard_t(4, n_cells)),
        ions=np.arcsinh(rng.poisson(1.5, n_cells) / 5),
        bright=rng.normal(4, 0.6, n_cells),
        dim=rng.normal(1.9, 0.45, n_cells),
        between=rng.normal(1.5, 0.65, n_cells),
        skewed=rng.gamma(3, 0.5, n_cells),
    )
    assert calls["call"].tolist() == ["all negative"] * 3 + ["all positive"] * 2 + ["unknown"] * 2
    assert calls["threshold"].isna().all()


@pytest.mark.parametrize("share", [0.003, 0.5, 0.98])
def test_two_peaks_are_split_between_them(share):
    rng = np.random.default_rng(0)
    is_positive = rng.random(20_000) < share
    values = rng.normal(4 * is_positive, 0.4)
    assert ((values > calls_of(CD3=values)["threshold"]["CD3"]) == is_positive).mean() > 0.999


@pytest.mark.parametrize(
    "scale", [lambda x: x, lambda x: 900 + 500 * x, lambda x: 150 * np.sinh(x), lambda x: x / 7 + 0.1]
)
def test_calls_are_the_same_on_any_scale(scale):
    cells = stained(BLOOD, "CD45 CD3 CD8 CD19 CD56 CD34")
    cells.X = scale(cells.X)
    calls = ck.get.marker_calls(cells)
    assert calls["call"].tolist() == ["all positive", *["split"] * 4, "all negative"]
    assert scale(1.5) < calls["threshold"]["CD3"] < scale(3.3)  # above the monocytes' autofluorescence


@pytest.mark.parametrize("depth", [0.3, 1, 3])
def test_over_corrected_cells_do_not_hide_the_positive_ones(depth):
    cells = stained(BLOOD, "CD3 CD8 CD19 CD16 CD14")
    linear = 150 * np.sinh(cells.to_df())
    linear["CD19"] -= depth * linear["CD16"].clip(lower=0) * np.sinh(3.8) / np.sinh(5)
    cut = calls_of(**linear)["threshold"]["CD19"]
    assert ((linear["CD19"] > cut) == (cells.obs["truth"] == "B")).mean() > 0.99


@pytest.mark.parametrize("spread", [3, 10, 30])
def test_cells_that_compensation_spreads_both_ways_are_not_positive(spread):
    cells = stained(BLOOD, "CD3 CD8 CD34 CD16 CD14")
    linear = 150 * np.sinh(cells.to_df())
    linear.loc[cells.obs["truth"] == "neutrophil", "CD34"] *= spread
    assert calls_of(**linear)["call"]["CD34"] == "all negative"


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("sample", ["a", "CD69_FMO"]),
        ("control", ["", "FMO CD69"]),
        ("fmo", ["", "CD69"]),
        ("sample", ["a", "FMO-CD69"]),
    ],
)
def test_an_fmo_tube_sets_the_threshold(column, values):
    full = stained({"resting": (1, "CD3 4, CD69 0.3"), "active": (1, "CD3 4, CD69 0.9")})
    control = stained({"resting": (1, "CD3 4, CD69 0.3")})
    assert ck.get.marker_calls(full)["call"]["CD69"] != "split"
    cells = anndata.concat({"a": full, "b": control}, label="sample", index_unique="-")
    cells.obs[column] = pd.Categorical(np.repeat(values, full.n_obs))
    call = ck.get.marker_calls(cells).loc["CD69"]
    assert call["threshold"] == pytest.approx(np.quantile(control[:, "CD69"].X, 0.995), rel=1e-5)
    assert "FMO" in call["reason"]


def test_an_unstained_tube_tells_autofluorescence_from_staining():
    tubes = {
        "a": stained({"x": (1, "CD3 2, CD4 2")}),
        "Unstained": stained({"x": (1, "CD3 2, CD4 0")}, seed=1),
    }
    cells = anndata.concat(tubes, label="sample", index_unique="-")
    assert ck.get.marker_calls(cells)["call"].tolist() == ["all negative", "all positive"]


def test_a_marker_on_every_cell_is_painted_bright_and_one_on_none_dark():
    table = ck.get.medians(stained(BLOOD, "CD45 CD3 CD19 CD34"), "truth", scale="range")
    assert table["CD45"].min() > 0.6
    assert table["CD34"].max() < 0.1
    assert table["CD19"]["monocyte"] < 0.3 < 0.8 < table["CD19"]["B"]
