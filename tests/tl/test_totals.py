"""Absolute numbers, and intensities in the instrument's units."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cytokit as ck
from cytokit._core.adapter import sample_table
from tests import simulated
from tests.fcs_files import fcs_bytes
from tests.planted import planted_cells
from tests.studies import brain, study_of

DESIGN = {"design": "~ condition", "contrast": ("condition", "treated", "control")}


@pytest.mark.parametrize("method", ["propeller", "negativebinomial"])
def test_per_brain_microglia_are_unchanged_and_neutrophils_rise(shared, method):
    cells, options = brain(shared), {"design": "~ condition", "contrast": ("condition", "WNV", "Mock")}
    table = ck.tl.differential_abundance(
        cells, "lineage", total_key="cells_per_sample", method=method, **options
    ).set_index("population")
    assert table.loc["microglia", "fdr"] > 0.1 and abs(table.loc["microglia", "effect"]) < np.log(1.5)
    assert table.loc["neutrophil", "fdr"] < 1e-3 and table.loc["neutrophil", "effect"] > np.log(4)
    numbers = ck.get.frequencies(cells, "lineage").mul(sample_table(cells)["cells_per_sample"], axis=0)
    np.testing.assert_allclose(table["mean_Mock"], numbers[:6].mean())


def test_beads_give_numbers_that_no_later_filter_changes():
    cells = planted_cells(1000, 6)
    cells.obs["tube"] = np.where(cells.obs["condition"] == "treated", 20_000, 10_000)
    ck.tl.total_cells(cells, beads="Mono/DC", beads_added="tube", volume=50, dilution=2)
    counts = ck.get.counts(cells, "truth")
    expected = counts.mul(np.resize([10_000, 20_000], 6) / counts["Mono/DC"] / 50 * 2, axis=0)
    np.testing.assert_allclose(
        sample_table(cells)["total_cells"], expected.drop(columns="Mono/DC").sum(axis=1)
    )
    for data in cells, cells[cells.obs["truth"] != "B"].copy(), ck.tl.supercells(cells):
        table = ck.tl.differential_abundance(data, "truth", total_key="total_cells", **DESIGN)
        assert table["mean_treated"][0] == pytest.approx(expected["CD4 T"][1::2].mean())
    panel = ck.pl.abundance(cells, "truth", "condition", results=table).axes[0]
    np.testing.assert_allclose(panel.collections[-1].get_offsets()[3:, 1], expected["CD4 T"][1::2])


def test_the_volume_comes_from_the_files(tmp_path):
    for name, keywords in {"a": {"$VOL": "50000"}, "b": {"$VOL": "2.5e4"}, "c": {}}.items():
        (tmp_path / f"{name}.fcs").write_bytes(
            fcs_bytes(np.ones((200, 2), "<f4"), ["FL1-A", "FL2-A"], keywords=keywords)
        )
    cells = ck.io.read_study(tmp_path)
    with pytest.raises(ck.InputError, match=r"'c' has no \$VOL"):
        ck.tl.total_cells(cells)
    cells = cells[cells.obs["sample"] != "c"].copy()
    cells.obs["flowcut_pass"] = np.arange(400) % 200 < 150  # these took a quarter of the volume with them
    cells.obs["live"] = cells.obs["flowcut_pass"] & (np.arange(400) % 2 == 0)
    ck.tl.total_cells(cells, mask_obs="live")
    assert cells.obs["total_cells"].unique().tolist() == [2, 4]


@pytest.mark.parametrize(
    ("value", "message"), [(0, "above 0"), (np.nan, "empty for sample 's0'"), ("many", "must be a number")]
)
def test_a_bad_total_names_its_sample(value, message):
    cells = planted_cells()
    cells.obs["total"] = [value if sample == "s0" else 1000 for sample in cells.obs["sample"]]
    with pytest.raises(ck.InputError, match=message):
        ck.tl.differential_abundance(cells, "truth", total_key="total", **DESIGN)


def test_a_summary_is_in_instrument_units(tmp_path):
    truth = simulated.write_study(tmp_path, n_samples=2, spill=simulated.SPILL)
    cells = ck.io.read_study(tmp_path / "samples.csv")
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    cells.obs["type"] = pd.Categorical(np.where(np.isin(truth, ["CD4 T", "CD8 T"]), "T", "other"))
    row = ck.get.population_summary(cells, "type").loc["s1"]
    own = ((cells.obs["sample"] == "s1") & (cells.obs["type"] == "T")).to_numpy()
    for marker in "CD3", "CD4":
        values = cells.to_df("compensated")[marker][own].astype(float)
        expected = {
            "median": values.median(),
            "mean": values.mean(),
            "geometric mean": stats.gmean(values[values > 0]),
            "sd": values.std(),
            "robust sd": stats.median_abs_deviation(values, scale="normal"),
            "CV": 100 * values.std() / values.mean(),
        }
        assert {name: row[f"T | {name} {marker}"] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert row["T | % positive CD4"] == pytest.approx(100 * (truth[own] == "CD4 T").mean(), abs=0.5)
    long = ck.get.population_summary(cells, "type", layer="arcsinh", thresholds={"CD3": -99}, wide=False)
    assert long[["sample", "population"]].to_numpy().tolist() == [
        ["s0", "T"],
        ["s0", "other"],
        ["s1", "T"],
        ["s1", "other"],
    ]
    assert long["median CD3"].max() < 6 and (long["% positive CD3"] == 100).all()
    assert long["% positive CD4"].isna().all()


def test_noisy_totals_do_not_pass_for_many_degrees_of_freedom():
    rng = np.random.default_rng(0)
    sheet = {"condition": ["treated", "control"] * 3, "total": rng.lognormal(12, 0.5, 6)}
    counts = rng.multinomial(10_000, np.full(20, 0.05), 6)
    table = ck.tl.differential_abundance(study_of(counts, sheet), "population", total_key="total", **DESIGN)
    logs = np.log((counts + 0.5) * sheet["total"][:, None])
    np.testing.assert_allclose(table["p_value"], stats.ttest_ind(logs[::2], logs[1::2]).pvalue)
