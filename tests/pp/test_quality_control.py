import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st

import cytokit as ck


def blood(n=6000, seed=0):
    """Linear values of clean lymphocytes, and of monocytes: larger, wider and more autofluorescent."""
    rng = np.random.default_rng(seed)
    large = rng.random(n) < 0.3
    height = np.where(large, 140_000, 50_000) * rng.lognormal(0, 0.1, n)
    columns = {
        "FSC-A": height * np.where(large, 1.5, 1.1) * rng.lognormal(0, 0.03, n),
        "FSC-H": height,
        "SSC-A": np.where(large, 80_000, 20_000) * rng.lognormal(0, 0.2, n),
        "CD3": np.where(large, 0, 9000) * rng.lognormal(0, 0.3, n) + rng.normal(0, 80, n),
        "CD14/VIVID": np.where(large, 9000, 0) * rng.lognormal(0, 0.3, n) + rng.normal(0, 80, n),
        "Zombie": np.where(large, 500, 100) + rng.normal(0, 60, n),
        "Time": np.arange(n) / 100,
    }
    return pd.DataFrame(columns, np.arange(n).astype(str), dtype=np.float32)


def checked(table, **options):
    cells = AnnData(table)
    ck.pp.arcsinh(cells, 150)
    ck.pp.quality_control(cells, **options)
    return cells


def tally(cells, name):
    return ck.get.event_filters(cells).set_index("filter").loc[name]


def test_clean_blood_stays_whole():
    assert checked(blood()).obs["qc_pass"].all()


def test_each_planted_fault_gets_its_own_reason():
    table, truth = blood(), np.full(6000, "", object)
    rows = {name: slice(at, None, 30) for at, name in enumerate(["debris", "doublet", "dead", "margin"])}
    table.iloc[rows["debris"], :5] = np.float32(
        [9000, 8000, 3000, 9, 9] * np.random.default_rng(0).lognormal(0, 0.2, (200, 1))
    )
    table.iloc[rows["doublet"], 0] *= 1.8
    table.iloc[rows["dead"], 5] = np.random.default_rng(0).lognormal(10, 0.4, 200).astype(np.float32)
    table.iloc[rows["margin"], 0] = 2**20
    table.iloc[10, 4], truth[10] = np.nan, "missing"
    for name, where in rows.items():
        truth[where] = name
    cells = checked(table)
    np.testing.assert_array_equal(cells.obs["qc_reason"].astype(object).fillna(""), truth)
    for name in rows:
        assert cells.obs[f"qc_{name}"][truth == name].all()
        assert tally(cells, name)["n_removed"] == 200
    titles = [panel.get_title() for panel in ck.pl.event_filters(cells).axes]
    assert titles == [f"{name}: 3.3%" for name in ("Off-scale events", "Debris", "Doublets", "Dead cells")]


def test_a_population_off_the_scale_goes_only_if_asked():
    table = blood().clip(upper=pd.Series({"SSC-A": 105_000, "CD14/VIVID": 9000}), axis=1)
    cells = checked(table)
    assert cells.obs["qc_pass"].all()
    assert ck.get.sample_quality(cells)["percent_margin"].iloc[0] > 14
    assert checked(table, filters="margin").obs["qc_pass"].all()
    assert tally(checked(table, force="margin"), "margin")["percent_removed"] > 14


def test_a_filter_that_would_take_most_cells_is_held_back_and_flagged():
    table = blood()
    table.iloc[np.arange(6000) % 100 < 92, 5] += 30_000
    cells = checked(table)
    assert cells.obs["qc_pass"].all()
    assert "92% of its events look like dead cells" in ck.get.sample_quality(cells)["reason"].iloc[0]
    for options in {"force": "dead"}, {"cutoffs": {"dead": 5000}}:
        assert checked(table, **options).obs["qc_dead"].mean() == 0.92


def test_a_wide_negative_population_is_not_split_into_live_and_dead():
    table = blood().assign(Zombie=np.random.default_rng(0).normal(0, 3000, 6000).astype(np.float32))
    assert checked(table).obs["qc_pass"].all()


def test_doublets_by_width_and_a_dye_by_name():
    table = blood().rename(columns={"Zombie": "APC-Cy7"})
    table.iloc[::20, 0] *= 1.8
    table.iloc[1::20, 5] += 30_000
    table["FSC-W"] = 65_536 * table["FSC-A"] / table.pop("FSC-H")
    counts = checked(table, viability="APC-Cy7").obs["qc_reason"].value_counts()
    assert (counts["doublet"], counts["dead"], counts.sum()) == (300, 300, 600)


def test_a_clog_goes_but_a_population_stored_out_of_time_order_stays():
    table = blood(20_000)
    table.iloc[8000:9000, 3:5] *= 0.05
    cells = checked(table)
    assert list(np.flatnonzero(~cells.obs["qc_pass"])) == list(range(8000, 9000))
    assert "clog, was cut out: 5%" in ck.get.sample_quality(cells)["note"].iloc[0]
    table["Time"] = np.random.default_rng(0).permutation(table["Time"])
    cells = checked(table)
    assert cells.obs["qc_pass"].all() and not cells.obs["flowcut_pass"].all()


def test_without_a_clock_a_clog_goes_only_from_events_in_the_order_of_acquisition():
    table = blood(20_000).drop(columns="Time")
    by_gate = table.iloc[np.argsort(table["FSC-H"].to_numpy() > 90_000, kind="stable")].copy()
    for events in table, by_gate:
        events.iloc[8000:9000, 3:5] *= 0.05
    assert list(np.flatnonzero(~checked(table).obs["qc_pass"])) == list(range(8000, 9000))
    cells = checked(by_gate)
    assert cells.obs["qc_pass"].all() and tally(cells, "flowcut")["status"] == "not checked"


def test_flowcuts_cuts_in_a_steady_file_are_not_confirmed():
    cells = checked(blood(20_000), flowcut={"gate_line_force": 18})
    assert tally(cells, "flowcut")["status"] == "not confirmed" and cells.obs["qc_pass"].all()


def test_a_second_run_replaces_the_first():
    cells = checked(blood())
    ck.pp.quality_control(cells, filters=[], flowcut=False)
    assert "qc_doublet" not in cells.obs and ck.get.event_filters(cells).empty
    assert ck.get.sample_quality(cells)["status"].iloc[0] == "ok"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": "doublets"}, "Did you mean 'doublet'"),
        ({"filters": "bead"}, "no channels for the filter 'bead'"),
        ({"viability": "Zombi"}, "Did you mean 'Zombie'"),
        ({"cutoffs": {"margin": 1}}, "no cut-off"),
        ({"cutoffs": {"doublet": 0.5}}, "cannot be"),
        ({"flowcut": {"copy": True}}, "cannot set"),
        ({"flowcut": {"max_cut": 1}}, "max_perc_cut"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ck.InputError, match=message):
        checked(blood(200), **options)


@given(
    st.integers(1, 300),
    st.dictionaries(st.integers(0, 6), st.sampled_from([0, -5, 1e6, np.nan, np.inf])),
    st.integers(1, 3),
)
def test_any_file_gets_a_verdict(n, faults, step):
    table = blood(n)
    for column, value in faults.items():
        table.iloc[::step, column] = value
    cells = AnnData(table)
    ck.pp.quality_control(cells, flowcut={"segment": 20})
    assert ck.get.sample_quality(cells)["n_kept"].iloc[0] == cells.obs["qc_pass"].sum()
    assert ck.get.event_filters(cells)["n_removed"].sum() == (~cells.obs["qc_pass"]).sum()


@pytest.mark.filterwarnings("ignore:.*(zarr|Zarr|shard|Consolidated)")
@pytest.mark.parametrize("n", [pytest.param(50, marks=pytest.mark.slow), 3000])
def test_results_survive_saving(tmp_path, n):
    cells = checked(blood(n))
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells.write_zarr(tmp_path / "cells.zarr")
    for reloaded in anndata.read_h5ad(tmp_path / "cells.h5ad"), anndata.read_zarr(tmp_path / "cells.zarr"):
        for table in ck.get.sample_quality, ck.get.event_filters, ck.get.flowcut:
            assert table(reloaded).to_csv() == table(cells).to_csv()


def test_raw_mass_cytometry(shared):
    cells = ck.io.read_fcs(shared / "fcs/files/cytof_helios_gaussian.fcs")
    raw = cells.to_df()
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells)
    # Holmium is a bead's mass that the filter does not look at.
    np.testing.assert_array_equal(cells.obs["qc_bead"], raw["Bead_Ho165Di"] > 100)
    kept = raw[cells.obs["qc_pass"]]
    assert kept["DNA1"].min() > 100 and kept["Center"].min() > 0
    typical = raw["DNA1"].between(1200, 2200) & raw["Event_length"].between(20, 40) & ~cells.obs["qc_bead"]
    assert cells.obs["qc_pass"][typical].mean() > 0.97

    without_layers = AnnData(cells.to_df().set_axis(cells.var["channel"].to_numpy(), axis=1))
    ck.pp.quality_control(without_layers)
    assert (without_layers.obs["qc_pass"] == cells.obs["qc_pass"]).mean() > 0.999


@pytest.mark.parametrize(
    ("name", "most"), [("bodenmiller_bcrxl", 0.01), ("krieg_pd1", 0.001), ("bendall_marrow", 0.01)]
)
def test_gated_studies_stay_nearly_whole(shared, name, most):
    cells = ck.io.read_study(shared / "data" / name / "fcs")
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells)
    assert 1 - cells.obs["qc_pass"].mean() < most
    if name == "bodenmiller_bcrxl":
        assert ck.get.flowcut(cells)["note"].str.contains("not stored in time order").all()
        assert ck.get.sample_quality(cells)["reason"].str.contains("not stored in time order").all()


def test_a_clog_in_a_file_with_no_clock(shared):
    cells = ck.io.read_fcs(shared / "faults/files/clog_no_time.fcs")
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells)
    assert list(np.flatnonzero(~cells.obs["qc_pass"])) == list(range(9000, 10_000))


def test_events_without_dna_go_where_the_stain_is_broad(shared):
    cells = ck.io.read_fcs(shared / "reference/catalyst/raw_data_V1.fcs")
    dna = cells.to_df()["DNA2"]
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells)
    assert cells.obs["qc_low_dna"][dna < 10].all() and not cells.obs["qc_low_dna"][dna > 40].any()
    assert cells.obs["qc_pass"][dna > 40].mean() > 0.8


@pytest.mark.slow
def test_every_instruments_file_keeps_most_of_its_events(shared):
    for path in sorted((shared / "fcs/files").glob("*")):
        if not path.name.startswith("broken"):
            cells = ck.io.read_fcs(path)
            ck.pp.quality_control(cells)
            # Two thirds of this one file lie at the origin of both scatters.
            least = 0.3 if path.name == "partec_cube8_mixed_widths.fcs" else 0.5
            assert cells.obs["qc_pass"].mean() > least, path.name
