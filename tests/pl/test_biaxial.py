import numpy as np
import pytest

import cytokit as ck
from cytokit.methods import gates as g
from tests.planted import planted_cells


@pytest.fixture(scope="module")
def mouse(shared):
    folder = shared / "gating/flowjo_flowsom_mouse"
    return ck.tl.gate(
        ck.io.read_fcs(folder / "68983.fcs"), ck.io.read_gates(folder / "gating.wsp"), copy=True
    )


@pytest.fixture
def cells():
    cells, tree = planted_cells(), g.GateTree()
    cells.obs["supercell_size"] = np.arange(cells.n_obs) % 4 + 1
    tree.add("$T$", g.Rectangle({"CD3": (2, None), "CD19": (None, 2)}))
    tree.adjust("$T$", "s1", g.Rectangle({"CD3": (4.3, None), "CD19": (None, 2)}))
    tree.add("CD4", g.Range("CD4", 2), parent="$T$")
    tree.add("rest", g.Not("CD4"), parent="$T$")
    return ck.tl.gate(cells, tree, copy=True)


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_the_table_counts_every_cell_by_its_weight(cells):
    table = ck.get.biaxial(cells, "CD4", "CD8", population="$T$", sample="s0", bins=40)
    chosen = cells[ck.get.gate_mask(cells, "$T$") & (cells.obs["sample"] == "s0")]
    edges = [
        np.r_[-np.inf, (middles[1:] + middles[:-1]) / 2, np.inf] for middles in (table.index, table.columns)
    ]
    expected, *_ = np.histogram2d(chosen.X[:, 2], chosen.X[:, 1], edges, weights=chosen.obs["supercell_size"])
    np.testing.assert_array_equal(table, expected)


def test_axes_are_in_instrument_units_with_the_gates_compensation(mouse):
    ax = ck.pl.biaxial(mouse, "CD8", "CD4", population="ab T cells")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["−10³", "0", "10³", "10⁴", "10⁵"]
    assert ax.get_xticks().tolist() == [-1e3, 0, 1e3, 1e4, 1e5]
    assert "CD4 T cells\n81.4%" in texts(ax) and ax.get_title() == "ab T cells, n = 9,188"
    # The workspace has CD4 on x, so the outline is turned.
    corners = (ax.transAxes - ax.transData).transform(ax.lines[0].get_xydata())
    np.testing.assert_allclose(corners[0], [-392.377, 1932.59], rtol=1e-4)
    table = ck.get.biaxial(mouse, "CD8", "CD4", population="ab T cells")
    assert table.loc[1932:, :454].to_numpy().sum() == pytest.approx(7480, abs=20)
    assert not ck.pl.biaxial(mouse, "CD8", "CD4", population="ab T cells", layer="raw").lines


def test_transformed_cells_and_supercells_are_shown_in_instrument_units_too(mouse):
    scaled = ck.pp.arcsinh(ck.pp.compensate(mouse, copy=True), copy=True)
    del scaled.obsm["gate_members"]
    linear = ck.get.linear(scaled)["CD3"]
    for sizes in None, 2:
        if sizes:
            scaled.obs["supercell_size"], scaled.layers["raw"] = sizes, np.zeros(scaled.shape, np.float32)
        table = ck.get.biaxial(scaled, "CD3", "CD19", bins=512).sum()
        assert table[table.index > 1000].sum() / table.sum() == pytest.approx(
            (linear > 1000).mean(), abs=0.002
        )


def test_pooled_samples_show_each_form_of_a_gate_and_one_percentage(cells):
    ax = ck.pl.biaxial(cells, "CD3", "CD19")
    counts = ck.get.gate_counts(cells).query("population == '$T$'")
    assert len(ax.lines) == 2
    assert texts(ax) == [f"\\$T\\$\n{100 * counts['count'].sum() / cells.obs['supercell_size'].sum():.3g}%"]
    assert len(ck.pl.biaxial(cells, "CD3", "CD19", sample="s1").lines) == 1


def test_colour_by_label(cells):
    ax = ck.pl.biaxial(cells, "CD4", "CD8", color="truth", order=["CD8 T", "B"], palette={"B": "#ff0000"})
    assert [text.get_text() for text in ax.get_legend().texts] == ["CD8 T", "B"]
    image = ax.images[-1]
    assert set(image.get_array().compressed()) == {0, 1} and image.cmap(1) == (1, 0, 0, 1)


def test_pixels_lie_at_their_values_on_a_curved_axis(mouse):
    ax, table = ck.pl.biaxial(mouse, "CD3", "CD19"), ck.get.biaxial(mouse, "CD3", "CD19")
    ax.set_xlim(0, 1e4)
    left, right, bottom, top = ax.images[0].get_extent()
    middle = (np.array([100, 40]) + 0.5) / len(table) * [right - left, top - bottom] + [left, bottom]
    place = ax.transData.inverted().transform(ax.images[0].get_transform().transform(middle))
    np.testing.assert_allclose(place, [table.columns[100], table.index[40]], rtol=1e-4)
    np.testing.assert_array_equal(ax.images[0].get_array().mask, table == 0)


def test_the_strategy_shows_every_population_once(mouse, cells):
    figure = ck.pl.gating_strategy(mouse)
    expected = [
        f"{row.population}\n{row.percent_of_parent:.3g}%" for row in ck.get.gate_counts(mouse).itertuples()
    ]
    assert len(figure.axes) == 8 and sorted(text for ax in figure.axes for text in texts(ax)) == sorted(
        expected
    )
    plane, histogram, listed = ck.pl.gating_strategy(cells, sample="s0").axes
    assert plane.images and histogram.get_ylabel() == "Cells" and texts(listed)[0].startswith("rest: ")


def test_back_gating(mouse, cells):
    titles = [ax.get_title().partition(",")[0] for ax in ck.pl.backgate(mouse, "NK cells").axes]
    assert titles == ["All cells", "Lymphocytes", "Singlets", "Singlets2", "NK1_1+"]
    (only,) = ck.pl.backgate(cells, "B", "truth").axes
    assert texts(only) == ["\\$T\\$\n0%"]
    assert (
        len(ck.pl.backgate(planted_cells(), "B", "truth", pairs=[("CD3", "CD19"), ("CD4", "CD8")]).axes) == 2
    )


def test_empty_constant_and_missing_values_draw(cells):
    cells.X[:, 5], cells.X[::2, 4] = 0, np.nan
    assert (
        ck.get.biaxial(cells, "CD56", "CD14/VIVID").to_numpy().sum()
        == cells.obs["supercell_size"][1::2].sum()
    )
    figure = ck.pl.gating_strategy(cells, mask_obs=np.zeros(cells.n_obs, bool))
    figure.canvas.draw()
    assert figure.axes[0].get_title() == "All cells, n = 0"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"sample": "s9"}, "no sample"), ({"y": "CD99"}, "no channel"), ({"population": "NK"}, "no population")],
)
def test_unknown_names_are_refused(cells, options, cause):
    with pytest.raises(ck.InputError, match=cause):
        ck.pl.biaxial(cells, "CD3", **options)


def test_overlaid_histograms_are_smooth_and_scale_to_the_mode(cells):
    curves = {}
    for normalize in "count", "mode", "area":
        ax = ck.pl.biaxial(cells, "CD3", color="truth", normalize=normalize, gates=False)
        curves[normalize] = np.array([line.get_ydata() for line in ax.lines])
    np.testing.assert_allclose(
        curves["count"].sum(axis=1), cells.obs.groupby("truth", observed=True)["supercell_size"].sum()
    )
    np.testing.assert_allclose(curves["mode"][:, 1:-1].max(axis=1), 100)
    np.testing.assert_allclose(curves["area"].sum(axis=1), 100)
    assert np.abs(np.diff(curves["mode"][:, 1:-1], 2)).max() < 15
