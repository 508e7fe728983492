import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import cytokit as ck
from benchmarks.defaults import cite_seq, part
from cytokit.methods.batch import PopulationAlignment
from cytokit.methods.batch.base import thin
from cytokit.methods.batch.curves import N_KNOTS, MarkerGrid
from cytokit.methods.batch.matching import pair_up
from cytokit.methods.batch.moving import Blend, move_cells
from tests.batches import CENTRES, USUAL, balanced, gap, medians, restained, separation, study


def corrected(cells, **options):
    ck.pp.correct_batch(cells, "batch", **options)
    return cells


def nearest_population(cells):
    """Label cells by the population medians of all batches together."""
    centres = cells.to_df().groupby(cells.obs["label"], observed=True).median()
    return centres.index[np.linalg.norm(cells.X[:, None] - centres.to_numpy(), axis=2).argmin(axis=1)]


@pytest.mark.parametrize(("batches", "seed"), [("AB", 0), ("AB", 1), ("ABCDE", 2)])
def test_batches_meet_and_populations_stay_apart(batches, seed):
    cells = corrected(study(balanced(batches), seed=seed))
    before, after = medians(cells, "measured"), medians(cells)
    assert gap(after) < 0.12 * gap(before)
    assert separation(after) > 0.97 * separation(before)


def test_without_a_batch_effect_little_changes_even_if_the_batches_hold_different_shares():
    skewed = {"CD4 T": 0.05, "CD8 T": 0.1, "B": 0.6, "Mono/DC": 0.05, "NK": 0.2}
    cells = corrected(study([("A", "control", USUAL), ("B", "control", skewed)] * 4, effect=0))
    assert np.abs(cells.X - cells.layers["truth"]).mean() < 0.02


def test_planted_abundance_survives_an_unbalanced_design():
    more = USUAL | {"B": 0.6}
    design = [("A", "control", USUAL)] * 3 + [("A", "treated", more), ("B", "control", USUAL)]
    cells = corrected(study(design + [("B", "treated", more)] * 3), condition_key=None)
    assert (nearest_population(cells) == cells.obs["label"].to_numpy()).mean() > 0.995


@pytest.mark.parametrize(("n_control", "condition_key"), [(2, None), (3, "condition"), (3, "auto")])
def test_planted_state_survives(n_control, condition_key):
    first = ["control"] * n_control + ["treated"] * (4 - n_control)
    other = {"control": "treated", "treated": "control"}
    design = [("A", name, USUAL) for name in first] + [("B", other[name], USUAL) for name in first]
    cells = corrected(study(design, state=0.8), condition_key=condition_key)
    cd4 = cells[cells.obs["label"] == "CD4 T"]
    means = cd4.to_df()["CD56"].groupby(cd4.obs["condition"], observed=True).mean()
    assert means["treated"] - means["control"] == pytest.approx(0.8, abs=0.12)


@pytest.mark.parametrize("share", [0.03, 0.4])
def test_population_of_one_batch_is_not_merged_with_its_neighbour(share):
    cells = corrected(study([("A", "control", USUAL | {"NKT": share}), ("B", "control", USUAL)] * 4))
    tables = medians(cells)
    planted = CENTRES.loc["NKT", "CD56"] - CENTRES.loc["CD8 T", "CD56"]
    for table in tables.values():
        assert tables["A"].loc["NKT", "CD56"] - table.loc["CD8 T", "CD56"] > 0.8 * planted
    assert gap(tables) < 0.08


def test_zeros_stay_zero_and_nothing_turns_negative():
    cells = study(balanced())
    cells.X = np.maximum(cells.X - 0.4, 0)
    before = cells.X.copy()
    corrected(cells)
    assert (cells.X[before == 0] == 0).all()
    assert cells.X.min() == 0
    assert gap(medians(cells)) < 0.2 * gap(medians(cells, "transformed"))


@pytest.mark.parametrize(("noise", "seed"), [(0, 0), (0.1, 0), (0.1, 1), (0.1, 3)])
def test_stain_that_failed_in_one_batch_is_not_erased_from_the_other(noise, seed):
    cells = study(balanced(), effect=0.5)
    failed = (cells.obs["batch"] == "B").to_numpy()
    cells.X = np.maximum(cells.X, 0)
    cells.X[failed, 3] = np.abs(np.random.default_rng(0).normal(0, noise, failed.sum()))
    tables = medians(corrected(cells, rng=seed))
    assert tables["A"].loc["B", "CD19"] > 3.5
    assert tables["B"]["CD19"].max() <= 3 * noise
    assert gap({name: table.drop(columns="CD19", index="B") for name, table in tables.items()}) < 0.06


def test_the_scale_of_the_values_does_not_matter():
    cells = study(balanced())
    large = cells.copy()
    large.X = large.X * 1024
    np.testing.assert_allclose(corrected(large).X / 1024, corrected(cells).X, atol=1e-3)


def test_batch_with_nothing_in_common_is_named(caplog):
    cells = study(
        [("A", "control", {"CD4 T": 1, "B": 1}), ("B", "control", {"NK": 1, "Mono/DC": 1})], effect=0
    )
    corrected(cells)
    assert "few populations in common" in caplog.text
    assert np.abs(cells.X - cells.layers["truth"]).mean() < 0.02


@pytest.mark.parametrize("option", [{"n_clusters": 0}, {"n_rounds": 1.5}, {"max_shift": 2}])
def test_bad_options_are_named(option):
    with pytest.raises(ck.InputError, match=next(iter(option))):
        corrected(study(balanced(), cells_per_sample=20), method=PopulationAlignment(**option))


def test_clusters_split_by_batch_are_joined_but_not_one_with_a_shared_neighbour():
    centres = np.array([[0.0], [0.1], [0.8], [0.9]])
    groups = pair_up(centres, np.array([[500, 0, 500, 300], [0, 500, 500, 0]]), 0.4)
    assert groups[0] == groups[1]
    assert len(set(groups)) == 3


@given(st.integers(0, 1000))
def test_curves_never_reorder_cells(seed):
    rng = np.random.default_rng(seed)
    grid = MarkerGrid(np.zeros(2), np.full(2, 5 / (N_KNOTS - 1)), np.array([True, False]))
    curves = grid.fit(rng.uniform(0, 5, (40, 2)), rng.normal(0, 3, (40, 2)), rng.uniform(0, 100, (40, 2)))
    line = np.linspace([0, -1], [6, 6], 200, dtype=np.float32)
    assert (np.diff(grid.move(line, grid.shifts(curves, line)), axis=0) >= 0).all()


@given(st.integers(1, 150), st.integers(1, 40), st.integers(1, 50))
def test_kernel_moves_cells_as_the_formula_does(n_cells, n_markers, n_clusters):
    rng = np.random.default_rng([n_cells, n_markers, n_clusters])
    values = rng.normal(2, 3, (n_cells, n_markers)).astype(np.float32)
    values[rng.random(values.shape) < 0.2] = 0
    grid = MarkerGrid(
        rng.normal(size=n_markers),
        rng.uniform(0.2, 0.5, n_markers),
        rng.random(n_markers) < 0.5,
        rng.choice([3, 20], n_markers),
    )
    curves, low = rng.normal(0, 0.3, (n_markers, N_KNOTS)), rng.normal(size=n_markers)
    slopes, shifts = rng.normal(size=(2, n_clusters, n_markers))
    blend = Blend((low, low + 5), slopes, rng.normal(size=n_clusters), shifts)
    rows, moved = np.flatnonzero(rng.random(n_cells) < 0.8), np.full_like(values, np.nan)
    move_cells(values, rows, grid, curves, blend, moved)

    along = grid.shifts(curves, values)
    shares = softmax(np.clip(values + along - low, 0, 5) @ slopes.T + blend.offsets, axis=1)
    np.testing.assert_allclose(moved[rows], grid.move(values, along + shares @ shifts)[rows], atol=1e-3)
    assert np.isnan(np.delete(moved, rows, axis=0)).all()


@pytest.mark.parametrize("n_rows", [10_000, 200_000])
def test_cells_are_picked_by_weight_even_if_their_order_has_a_period(n_rows):
    rows = np.arange(n_rows)
    picked = thin(rows, np.where(rows % 2, 3.0, 1), 2000, np.random.default_rng(0))
    assert len(picked) == 2000
    assert (picked % 2).mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("others", ["10X_pbmc_5k_v3", "granja", "hao|pbmc_10k", "granja|malt"])
def test_a_dim_batch_of_t_cells_alone_finds_the_t_cells_of_others(shared, others):
    cells = cite_seq()
    cells = cells[cells.obs["study"].str.contains(f"buus|{others}")].copy()
    sizes = cells.obs.groupby(["study", "label"], observed=True)["label"].transform("size")
    cells.obs.loc[sizes < 10, "label"] = None  # the median of the tumour's two monocytes is chance
    cells.obs["batch"] = cells.obs["study"]
    before, after = medians(cells), medians(corrected(cells))
    assert gap(after) < 0.2 * gap(before)
    assert separation(after) > 0.9 * separation(before)


@pytest.mark.parametrize("kept", [["CD4 T"], ["B"], ["NK"], ["CD8 T", "Mono/DC"]])
@pytest.mark.parametrize("gains", [(1 / 8, 1 / 3), (1 / 4, 4)])
def test_a_restained_batch_of_few_lineages_finds_its_own(kept, gains):
    cells = study([("A", "control", USUAL), ("B", "control", dict.fromkeys(kept, 1))] * 3, effect=0)
    cut = (cells.obs["batch"] == "B").to_numpy()
    cells.X[cut] = restained(cells.X[cut], gains, np.random.default_rng(0))
    before, after = medians(cells), medians(corrected(cells))
    assert gap(after) < 0.1 * gap(before)
    assert separation({"A": after["A"]}) == pytest.approx(separation({"A": before["A"]}), rel=0.12)


def test_shifts_larger_than_the_markers_ranges_are_removed():
    cells = study(balanced())
    cells.X[cells.obs["batch"] == "B"] += [8, -6, 5, 0, 12, -3]
    assert gap(medians(corrected(cells))) < 0.08


@pytest.mark.parametrize(("types", "others"), [(["B"], 0), (["CD4 T", "CD8 T"], 0.1), (["monocytes"], 0.1)])
def test_a_batch_of_other_types_is_not_forced_onto_the_known_ones(shared, types, others):
    cells = part(cite_seq(), "study", "10X_pbmc_10k")
    cells = cells[cells.obs["label"].notna()].copy()
    apart = cells.obs["label"].isin(types) | (np.random.default_rng(0).random(cells.n_obs) < others)
    cells.obs["batch"], before = apart.astype(str), cells.X.copy()
    assert np.abs(corrected(cells).X - before)[apart].mean() < 0.15


def test_multicenter_pbmc(shared):
    cells = ck.datasets.load("multicenter_pbmc")[::6].copy()
    ck.pp.arcsinh(cells, cofactor=5)
    before, after = medians(corrected(cells), "arcsinh"), medians(cells)
    assert gap(before) == pytest.approx(0.640, abs=0.001)
    assert gap(after) <= 0.12
    assert separation(after) >= 0.97 * separation(before)


@pytest.mark.slow
def test_five_centres_of_hipc_tcell(shared):
    cells = ck.datasets.load("hipc_tcell")
    before = medians(cells, batch="center")
    ck.pp.correct_batch(cells, "center")
    after = medians(cells, batch="center")
    assert gap(after) < 0.5 * gap(before)
    assert separation(after) >= 0.97 * separation(before)


@pytest.mark.slow
def test_krieg_pd1_with_its_tiny_samples(shared):
    cells = ck.datasets.load("krieg_pd1")
    ck.pp.arcsinh(cells)
    evidence = ck.tl.evaluate_batch_correction(corrected(ck.tl.supercells(cells)), "batch")
    assert evidence.scores.loc["emd", "after"] < 0.4 * evidence.scores.loc["emd", "before"]
    assert evidence.scores.loc["spread", "after"] > 0.9
