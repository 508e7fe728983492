import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import cytokit as ck
from tests.planted import planted_cells

PLOTS = [ck.pl.ridge, ck.pl.box, ck.pl.ecdf]


@pytest.fixture
def cells():
    return planted_cells()


def test_quantiles_skip_missing_values_and_labels(cells):
    cells.X[::7, 4] = np.nan
    cells.obs.loc[cells.obs_names[:50], "truth"] = np.nan
    table = ck.get.marker_quantiles(cells, groupby=["truth", "batch"], q=[0.1, 0.5])
    chosen = cells[(cells.obs["truth"] == "Mono/DC") & (cells.obs["batch"] == "A"), "CD14/VIVID"].X
    np.testing.assert_allclose(
        table.loc["Mono/DC", "A", "CD14/VIVID"], np.nanquantile(chosen, [0.1, 0.5]), 1e-6
    )
    assert len(table) == 4 * 2 * 6


@pytest.mark.parametrize("table", [ck.get.marker_quantiles, ck.get.marker_densities, ck.get.sample_mds])
def test_supercells_count_by_their_size(cells, table):
    sizes = np.random.default_rng(0).integers(1, 6, cells.n_obs)
    rows = np.repeat(np.arange(cells.n_obs), sizes)
    expanded = AnnData(
        cells.X[rows], cells.obs.iloc[rows].set_axis(np.arange(len(rows)).astype(str)), cells.var
    )
    cells.obs["supercell_size"] = sizes
    pd.testing.assert_frame_equal(table(cells), table(expanded))


def test_densities_hold_all_the_cells(cells):
    curve = ck.get.marker_densities(cells, "CD3").loc["s1"]
    assert np.trapezoid(curve["density"], curve["value"]) == pytest.approx(1, abs=0.02)


def test_mds_keeps_the_distances_between_medians():
    cells = planted_cells(n_samples=3)
    medians = cells.to_df().groupby(cells.obs["sample"], observed=True).median()
    table = ck.get.sample_mds(cells)
    np.testing.assert_allclose(pdist(table[["MDS1", "MDS2"]]), pdist(medians) / np.sqrt(6), rtol=1e-4)
    assert list(table["condition"]) == ["control", "treated", "control"]
    with pytest.raises(ck.InputError, match="at least two"):
        ck.get.sample_mds(cells[:10])


@pytest.mark.parametrize("plot", PLOTS)
def test_order_palette_and_axes(cells, plot):
    ax = plt.subplots()[1]
    assert plot(cells, "CD3", groupby="truth", order=["B", "CD4 T"], palette={"B": "red"}, ax=ax) is ax
    colours = ax.collections[0].get_edgecolor()
    assert len(colours) == 2 and to_hex(colours[0]) == "#ff0000"
    assert isinstance(plot(cells, ["CD3", "CD4"], groupby="truth", color="batch"), Figure)
    with pytest.raises(ck.InputError, match="Did you mean 'CD4 T'"):
        plot(cells, "CD3", groupby="truth", order=["CD4T"])
    with pytest.raises(ck.InputError, match="one axes for each marker"):
        plot(cells, ax=ax)


def test_boxes_are_drawn_at_the_medians(cells):
    ax = ck.pl.box(cells, "CD4", groupby="truth")
    drawn = [line[0, 0] for line in ax.collections[-1].get_segments()]
    np.testing.assert_allclose(drawn, ck.get.marker_quantiles(cells, "CD4", groupby="truth")[0.5])
    assert [text.get_text() for text in ax.get_yticklabels()] == list(cells.obs["truth"].cat.categories)


@pytest.mark.parametrize("plot", PLOTS)
def test_a_bare_object_with_a_constant_marker_is_drawn(plot):
    ax = plot(AnnData(np.zeros((1, 1), np.float32), var=pd.DataFrame(index=["$x^$"])))
    ax.figure.canvas.draw()
    assert np.isfinite(ax.get_xlim()).all()


@pytest.mark.parametrize("color", [None, "batch", "sample", "n_cells"])
def test_mds_plot(cells, color):
    ax = ck.pl.sample_mds(cells, color=color)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), ck.get.sample_mds(cells)[["MDS1", "MDS2"]])
    with pytest.raises(ck.InputError, match="one value per sample"):
        ck.pl.sample_mds(cells, color="truth")


@pytest.mark.parametrize("plot", PLOTS)
def test_ticks_are_in_instrument_units(cells, plot):
    cells.X = 150 * np.sinh(cells.X)
    ck.pp.arcsinh(cells, cofactor=150)
    ax = plot(cells, "CD3")
    ticks = {label.get_text(): at for label, at in zip(ax.get_xticklabels(), ax.get_xticks(), strict=True)}
    assert ticks["0"] == 0 and ticks["10³"] == pytest.approx(np.arcsinh(1000 / 150))
