from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytokit as ck
from cytokit._core import provenance
from cytokit.methods.stats import benjamini_hochberg
from tests.planted import planted_cells
from tests.studies import bcrxl, null_study, study_of

PLAIN = {"design": "~ condition", "contrast": ("condition", "treated", "control")}
PAIRED = PLAIN | {"design": "~ patient + condition"}
SHEET = {"patient": np.repeat(np.arange(6), 2), "condition": ["control", "treated"] * 6}
abundance, state = ck.tl.differential_abundance, ck.tl.differential_state
both = pytest.mark.parametrize("test", [abundance, state])


def made_up(seed=0):
    """p0 doubles with treatment, and m1 rises by 0.5 in p2, against larger differences between patients."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(np.repeat(rng.uniform(30, 200, (6, 6)), 2, axis=0))
    counts[1::2, 0] *= 2
    values = rng.normal(0, 0.05, (12, 6, 4)) + np.repeat(rng.normal(2, 1, (6, 6, 4)), 2, axis=0)
    values[1::2, 2, 1] += 0.5
    return counts, values


@pytest.fixture
def study():
    counts, values = made_up()
    return study_of(counts, SHEET, values)


@pytest.mark.parametrize("design", [PAIRED, PLAIN | {"block": "patient"}])
def test_planted_changes_are_found_with_their_sign(study, design):
    best = abundance(study, "population", **design).sort_values("p_value").iloc[0]
    assert best["population"] == "p0" and best["ci_low"] < np.log(2) < best["ci_high"] and best["fdr"] < 0.002
    hits = state(study, "population", **design).query("fdr < 0.001")
    assert hits[["population", "marker"]].to_numpy().tolist() == [["p2", "m1"]]
    assert hits["effect"].item() == pytest.approx(0.5, abs=0.06)
    assert hits["effect"].item() == pytest.approx((hits["mean_treated"] - hits["mean_control"]).item())


@both
def test_supercells_equal_their_cells_in_any_order(study, test):
    rows = np.random.default_rng(0).permutation(
        np.repeat(np.arange(study.n_obs), study.obs["supercell_size"])
    )
    obs = study.obs.iloc[rows].drop(columns="supercell_size").set_axis(np.arange(len(rows)).astype(str))
    cells = anndata.AnnData(study.X[rows], obs, study.var)
    pd.testing.assert_frame_equal(
        test(cells, "population", **PAIRED), test(study, "population", **PAIRED), rtol=1e-9
    )


@both
def test_a_mask_equals_a_subset_and_a_view_stays_a_view(study, test):
    study.obs.loc[study.obs["patient"] == 0, "condition"] = None
    keep = (study.obs["patient"] != 0) & (study.obs["population"] != "p5")
    masked, view = test(study, "population", mask_obs=keep, **PAIRED).query("population != 'p5'"), study[keep]
    pd.testing.assert_frame_equal(masked, test(view, "population", **PAIRED))
    assert view.is_view and (masked["n_samples"] == 10).all()


@both
def test_a_column_that_varies_within_a_sample_is_named(study, test):
    study.obs.loc["8", "condition"] = "control"
    with pytest.raises(ck.InputError, match=r"'condition' varies within sample 's1'.*'treated', 'control'"):
        test(study, "population", **PLAIN)


@both
def test_the_step_is_recorded_and_survives_saving(test, tmp_path):
    cells = planted_cells()
    table = test(cells, "truth", **PLAIN)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    step = provenance.steps(anndata.read_h5ad(tmp_path / "cells.h5ad"))[f"{test.__name__}:truth"]
    assert step["contrast"] == table.attrs["contrast"] == ["treated vs control"] and step["citation"]


def test_rare_populations_stay_with_a_reason_and_change_no_other_p_value():
    counts = np.column_stack([made_up()[0], np.eye(12)[3] * 2, np.zeros(12), [0, 40] * 6])
    study = study_of(counts, {"condition": SHEET["condition"]})
    table = abundance(study, "population", **PLAIN)
    assert table["note"].str[:8].tolist() == [""] * 6 + ["too rare", "no cells", ""]
    assert table.loc[6:7, ["effect", "p_value", "fdr"]].isna().all(axis=None) and table["fdr"][8] < 0.001
    lenient = abundance(study, "population", min_samples=0, **PLAIN)
    np.testing.assert_array_equal(table["p_value"].dropna(), lenient["p_value"].drop([6, 7]))


@pytest.mark.parametrize("transform", ["logit", "arcsine"])
def test_zeros_of_small_samples_are_not_a_discovery(transform):
    study = null_study((10, 50, 100), (10, 20_000, 50_000), seed=0)
    as_in_r = abundance(
        study, "population", transform=transform, min_samples=0, weigh_by_cells=False, **PLAIN
    )
    table = abundance(study, "population", transform=transform, **PLAIN)
    assert (as_in_r["fdr"] < 0.05).any() and not (table["fdr"] < 0.05).any()
    assert table["note"][:6].eq("").all() and "smallest samples" in table["note"][19]


def test_small_samples_are_not_diluted_by_many_populations():
    """Half a cell for each of 100 populations is a third of a small sample."""
    shares = np.append(0.5, np.full(99, 0.5 / 99))
    counts = np.random.default_rng(0).multinomial([100, 20_000] * 6, shares)
    study = study_of(counts, SHEET)
    assert abundance(study, "population", weigh_by_cells=False, **PLAIN)["p_value"][0] < 1e-3
    assert abs(abundance(study, "population", **PLAIN)["effect"][0]) < 0.15


def test_a_parent_may_be_a_cluster_number(study):
    study.obs["cluster"] = np.where(study.obs["population"].isin(["p1", "p2"]), "3", "0")
    assert abundance(study, "population", parent=3, **PLAIN)["population"].tolist() == ["p1", "p2"]
    with pytest.raises(ck.InputError, match="takes one population"):
        abundance(study, "population", parent=["p1", "p2", "p3"], **PLAIN)


def test_the_denominator_is_all_cells_or_the_parent(study):
    study.obs["lineage"] = np.where(study.obs["population"].isin(["p1", "p2", "p3"]), "T cells", "other")
    inside = abundance(study[study.obs["lineage"] == "T cells"], "population", **PAIRED)
    pd.testing.assert_frame_equal(
        abundance(study, "population", parent="T cells", **PAIRED), inside.assign(denominator="T cells")
    )
    whole = abundance(study, "population", **PAIRED)
    study.obs["population"] = study.obs["population"].cat.remove_categories("p5")
    np.testing.assert_allclose(abundance(study, "population", **PAIRED)["effect"], whole["effect"][:5])


def test_one_population_is_tested_only_if_there_are_other_cells(study):
    study.obs["only"] = "everything"
    assert abundance(study, "only", **PLAIN)["note"].item() == "the same value in every sample"
    study.obs["only"] = study.obs["only"].where(study.obs["population"] == "p0")
    assert abundance(study, "only", **PAIRED)["p_value"].item() < 0.001


def test_samples_with_too_few_cells_are_left_out_of_one_population():
    counts, values = made_up()
    counts[0, 1], counts[1:10:2, 3], counts[[0, 2, 4, 7, 9, 11], 4] = 9, 9, 9
    values[:, 0, 3] = 0
    study = study_of(counts, SHEET, values)
    table = state(study, "population", **PAIRED).set_index(["population", "marker"])
    without = state(study[study.obs["sample"] != "s0"], "population", **PAIRED).set_index(
        ["population", "marker"]
    )
    np.testing.assert_allclose(table.loc["p1", "p_value"], without.loc["p1", "p_value"])
    assert table.loc[("p1", "m0"), "n_samples"] == 11
    assert table.loc[("p3", "m0"), "note"] == "fewer than 2 replicates with enough cells in treated"
    assert table.loc[("p4", "m0"), "note"].startswith("too few samples")
    assert table.loc[("p0", "m3"), "note"] == "the same value in every sample"


@given(st.integers(0, 10_000), st.sampled_from([PLAIN, PAIRED, PLAIN | {"block": "patient"}]), st.booleans())
def test_every_row_of_a_sparse_study_has_a_p_value_or_a_note(seed, design, fancy):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.choice([0.1, 2, 10, 12], 12), (12, 12)) + np.eye(12, dtype=int)[0]
    study = study_of(counts, SHEET, rng.poisson(rng.choice([0.05, 3], 11), (12, 12, 11)))
    for test in abundance, state:
        table = test(study, "population", robust=fancy, trend=fancy, weigh_by_cells=fancy, **design)
        reasons = table["note"].replace(table.attrs["cautions"], "")
        assert (table["p_value"].between(0, 1) == (reasons == "")).all()


def test_state_reads_the_layer_the_roles_and_the_statistic():
    cells = planted_cells()
    cells.var["role"] = ["type"] * 4 + ["state"] * 2
    cells.layers["doubled"] = 2 * cells.X
    table = state(cells, None, statistic="median", layer="doubled", **PLAIN)
    medians = cells.to_df("doubled").groupby(cells.obs["sample"], observed=True).median()
    assert table["marker"].tolist() == ["CD14/VIVID", "CD56"]
    np.testing.assert_allclose(table["mean_treated"], medians.iloc[1::2, 4:].mean(), rtol=1e-6)
    cells.X[5, 4] = np.nan
    with pytest.raises(ck.InputError, match="'CD14/VIVID' of sample 's0'"):
        state(cells, "truth", **PLAIN)


@pytest.mark.parametrize(
    ("family", "keys"),
    [("all", ["note"]), ("contrast", ["contrast"]), ("population", ["contrast", "population"])],
)
def test_fdr_families(study, family, keys):
    study.obs["arm"] = (study.obs["patient"] % 3).astype(str)
    table = state(study, "population", design="~ arm", contrast=("arm", "pairs"), fdr_family=family)
    expected = table.groupby(keys)["p_value"].transform(lambda p: benjamini_hochberg(p.to_numpy()))
    np.testing.assert_allclose(table["fdr"], expected)


def test_min_effect_keeps_only_larger_changes(study):
    assert (state(study, "population", min_effect=0.3, **PAIRED)["fdr"] < 0.05).sum() == 1
    assert (state(study, "population", min_effect=0.6, **PAIRED)["fdr"] < 0.05).sum() == 0


def test_doubtful_designs_are_flagged(study, caplog):
    state(study, "population", **PAIRED)
    assert "WARNING" not in caplog.text
    abundance(null_study((4, 500, 600), (12, 9000, 9900), 0), "population", **PLAIN)
    assert "far fewer cells than the rest (medians: 'treated' 5" in caplog.text


def test_state_weighs_samples_only_where_plain_errors_are_too_small():
    lopsided = null_study((4, 500, 600), (12, 90_000, 99_000), 0)
    table, plain, weighted = (
        state(lopsided, "population", weigh_by_cells=w, **PLAIN) for w in (None, False, True)
    )
    chosen = table["population"].isin(table.attrs["weighted"])
    assert "p5" in table.attrs["weighted"] and not plain.attrs["weighted"]
    np.testing.assert_array_equal(table["p_value"], np.where(chosen, weighted["p_value"], plain["p_value"]))
    assert (table["p_value"] < 0.05).sum() < (plain["p_value"] < 0.05).sum() / 2
    balanced = null_study((6, 500, 600), (6, 90_000, 99_000), 0)
    assert not state(
        balanced, "population", min_cells=1, mask_obs=balanced.obs["population"] == "p5", **PLAIN
    ).attrs["weighted"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "treated", "control"),
    [
        (abundance, (4, 200, 100_000), (4, 200, 100_000)),
        (abundance, (4, 50, 200), (12, 5000, 50_000)),
        (state, (4, 200, 100_000), (4, 200, 100_000)),
        (state, (4, 500, 2000), (12, 5000, 20_000)),
    ],
)
def test_false_positives_with_very_unequal_cell_numbers(test, treated, control):
    seeds = range(200 if test is abundance else 30)
    tables = [test(null_study(treated, control, seed), "population", **PLAIN) for seed in seeds]
    assert 0.035 < (pd.concat(tables)["p_value"].dropna() < 0.05).mean() <= 0.065


@pytest.fixture(scope="module")
def real(shared):
    return bcrxl(shared)


def test_bcrxl_changes_as_published(real):
    table = state(real, "lineage", design="~ patient + condition", contrast=("condition", "BCRXL", "Ref"))
    hits = table[table["fdr"] < 0.05].set_index(["population", "marker"])["effect"]
    assert (hits["CD4 T"][["pBtk", "pNFkB"]] < 0).all()
    assert (hits["NK"][["pBtk", "pSlp76", "pNFkB"]] < 0).all()
    assert (hits["B"][["pS6", "pPlcg2", "pErk", "pAkt"]] > 0).all()


@both
def test_false_positives_over_splits_of_unstimulated_donors(real, test):
    cells = real[real.obs["condition"] == "Ref"].copy()
    first, *others = cells.obs["patient"].unique()
    tables = []
    for chosen in combinations(others, 3):
        cells.obs["half"] = cells.obs["patient"].isin([first, *chosen])
        tables.append(test(cells, "lineage", design="~ half", contrast=("half", True, False)))
    assert (pd.concat(tables)["p_value"] < 0.05).mean() <= 0.065
