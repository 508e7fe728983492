from io import StringIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import cytokit as ck
from tests.planted import planted_cells

PAIRED = {"design": "~ patient + condition", "contrast": ("condition", "treated", "control")}


@pytest.fixture
def cells():
    cells = planted_cells(200, n_samples=14)
    number = cells.obs["sample"].cat.rename_categories(lambda name: int(name[1:])).astype(int)
    cells.obs = cells.obs.assign(patient=number // 2, age=60 - number, arm=(number % 3).astype(str))
    cells.obs["truth"] = cells.obs["truth"].cat.rename_categories({"B": "_B $^$"})
    cells.X[(cells.obs["condition"] == "treated") & (cells.obs["truth"] == "CD8 T"), 4] += 1
    return cells


def words(texts):
    return [text.get_text() for text in texts]


def test_volcano_places_and_names_the_discoveries(cells):
    table = ck.tl.differential_state(cells, "truth", **PAIRED)
    saved = pd.read_csv(StringIO(table.to_csv()))
    ax = ck.pl.volcano(saved, fdr=1e-6, palette={"CD8 T": "red"}, ax=(mine := plt.subplots()[1]))
    best, (others, hits) = table.loc[table["p_value"].idxmin()], ax.collections
    np.testing.assert_allclose(hits.get_offsets(), [[best["effect"], -np.log10(best["p_value"])]])
    assert ax is mine and len(others.get_offsets()) == len(table) - 1
    assert (words(ax.texts), to_hex(hits.get_facecolor()[0])) == (["CD14/VIVID"], "#ff0000")


def test_volcano_of_nothing_is_empty(cells):
    ax = ck.pl.volcano(ck.tl.differential_state(cells, "truth", min_cells=999, **PAIRED))
    assert ax.get_title().startswith("0 of 0")


def test_abundance_draws_the_frequencies_and_joins_pairs(cells):
    table = ck.tl.differential_abundance(cells, "truth", **PAIRED)
    figure = ck.pl.abundance(
        cells, "truth", "condition", subject_key="patient", results=table, order=["treated", "control"]
    )
    panel, percent = figure.axes[0], 100 * ck.get.frequencies(cells, "truth")["CD4 T"]
    _, dots = panel.collections
    assert len(figure.axes) == 4 and words(panel.get_xticklabels()) == ["treated", "control"]
    assert f"FDR {table['fdr'][0]:.2g}" in panel.get_title()
    np.testing.assert_allclose(np.sort(dots.get_offsets()[:, 1]), np.sort(percent))
    np.testing.assert_allclose(panel.lines[0].get_ydata()[:3], [*percent[["s1", "s0"]], np.nan])


def test_composition_stacks_to_the_whole(cells):
    ax = ck.pl.composition(cells, "truth", "age", order=["_B $^$", "CD4 T"])
    samples = words(ax.get_xticklabels())
    heights = np.array(
        [[np.ptp(bar.vertices[:, 1]) for bar in layer.get_paths()] for layer in ax.collections]
    )
    assert samples == [f"s{number}" for number in range(13, -1, -1)]
    assert words(ax.get_legend().get_texts())[1:] == ["CD4 T", "other"]
    np.testing.assert_allclose(heights[1], 100 * ck.get.frequencies(cells, "truth").loc[samples, "CD4 T"])
    np.testing.assert_allclose(heights.sum(axis=0), 100)


def test_state_heatmap_shows_the_values_that_were_tested(cells):
    cells.layers["negated"] = -cells.X
    table = ck.tl.differential_state(cells, "truth", layer="negated", statistic="median", **PAIRED)
    ax = ck.pl.state_heatmap(cells, "truth", "condition", results=table, populations="CD8 T", max_rows=3)
    bulk = ck.get.pseudobulk(cells, "truth", layer="negated", statistic="median").loc["CD8 T"]
    bulk = bulk.loc[words(ax.get_xticklabels()), words(ax.get_yticklabels())]
    np.testing.assert_allclose(
        np.ma.compress_cols(ax.collections[1].get_array()).T, (bulk - bulk.mean()) / bulk.std()
    )
    assert bulk.columns[-1] == "CD14/VIVID" and words(ax.texts)[-1] == "***"


@pytest.mark.slow
@pytest.mark.parametrize("contrast", [("arm", "pairs"), ("arm", "any"), ("age", "slope")])
def test_every_kind_of_contrast_can_be_drawn(cells, contrast):
    design = {"design": "~ arm + age", "contrast": contrast}
    sizes, states = (
        test(cells, "truth", **design) for test in (ck.tl.differential_abundance, ck.tl.differential_state)
    )
    for drawn in (
        ck.pl.volcano(sizes, fdr=1),
        ck.pl.volcano(states, fdr=1),
        ck.pl.abundance(cells, "truth", contrast[0], results=sizes).axes[2],
        ck.pl.composition(cells, "truth", contrast[0]),
        ck.pl.state_heatmap(cells, "truth", contrast[0], results=states),
    ):
        drawn.figure.draw_without_rendering()
        assert drawn.has_data()


def test_mistakes_are_named(cells):
    table = ck.tl.differential_abundance(cells, "truth", **PAIRED)
    with pytest.raises(ck.InputError, match=r"'marker'.*differential_state"):
        ck.pl.state_heatmap(cells, "truth", "condition", results=table)
    with pytest.raises(ck.InputError, match="Did you mean 'treated'"):
        ck.pl.abundance(cells, "truth", "condition", order=["Treated"])
    with pytest.raises(ck.InputError, match="one axes for each population: 4, not 1"):
        ck.pl.abundance(cells, "truth", "condition", ax=plt.subplots()[1])


def test_crowded_bars_stack_to_the_frequencies():
    cells = planted_cells(20, n_samples=70)
    ax = ck.pl.composition(cells, "truth", "condition")
    tops = np.concatenate([shape.vertices[:70:2, 1] for shape in ax.collections[1].get_paths()])
    shares = ck.get.frequencies(cells, "truth").iloc[:, 0]
    np.testing.assert_allclose(np.sort(100 - tops), np.sort(100 * shares))


def test_volcano_has_the_colours_of_the_cells(cells):
    cells.uns["truth_colors"] = ["#111111", "#222222", "#333333", "#444444"]
    ax = ck.pl.volcano(ck.tl.differential_state(cells, "truth", **PAIRED), fdr=1e-6)
    assert to_hex(ax.collections[1].get_facecolor()[0]) == "#222222"


def test_volcano_draws_the_cutoff_where_the_fdr_puts_it(cells):
    table = ck.tl.differential_state(cells, "truth", **PAIRED)
    line = ck.pl.volcano(table, fdr=1e-6).lines[-1]
    assert 10 ** -line.get_ydata()[0] == pytest.approx(1e-6 / len(table))
