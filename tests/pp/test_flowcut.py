import json
import re
from functools import cache

import anndata
import flowio
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st

import cytokit as ck
from cytokit.methods.qc import segments
from cytokit.methods.qc.cutoff import extend_long_runs

FILES = [
    *("frame1_gvhd_s9a06", "frame2_gvhd_s5a07", "frame3_macrophages_oatp", "frame4_b6_lsk"),
    *("more/peacoqc_111", "more/flowsom_68983", "more/flowdensity_sample1"),
]


@cache
def as_stored(path):
    """Read the values as R had them, without ``$TIMESTEP`` applied."""
    file = flowio.FlowData(str(path))
    var = pd.DataFrame({"channel": file.pnn_labels, "marker": file.pns_labels}, file.pnn_labels)
    return AnnData(np.reshape(file.events, (-1, len(var))).astype(np.float32), var=var)


def in_snake_case(params):
    return {re.sub("(?<=[a-z])(?=[A-Z])|(?<=SD)(?=K)", "_", name).lower(): params[name] for name in params}


def removed_by_r(case):
    removed = np.zeros(case["n_events"], bool)
    for start, stop in case["removed"]:
        removed[start:stop] = True
    return removed


def run(cells, **options):
    cells = ck.pp.flowcut(cells, copy=True, **options)
    return ~cells.obs["flowcut_pass"].to_numpy(), ck.get.flowcut(cells).iloc[0], cells


@pytest.fixture
def frame1(shared):
    return as_stored(shared / "reference/flowcut/frame1_gvhd_s9a06.fcs").copy()


@pytest.mark.parametrize("name", FILES)
def test_same_events_flags_and_report_as_r(shared, name):
    path = shared / "reference/flowcut" / name
    for setting, case in json.loads((path.parent / f"expected/{path.name}.json").read_text()).items():
        removed, row, cells = run(as_stored(path.with_suffix(".fcs")), **in_snake_case(case["params"]))
        assert row["flags"] == case["flags"], setting
        if (name, setting) == ("frame3_macrophages_oatp", "measures_shape"):
            # R also removes two unrelated segments here, for the left side of a second long run.
            assert removed.sum() == 38_981
            continue
        np.testing.assert_array_equal(removed, removed_by_r(case), setting)
        if not case["flags"]:
            assert row["status"] == "not judged"
            continue
        report = case["report"]
        assert row["gating"] == report["Type of Gating"], setting
        assert row["worst_channel"] == report["Worst channel"]
        assert row["n_runs"] == 1 + (report["Was the file run twice"] == "Yes")
        assert row["n_segments_removed"] == int(report["How many segments have been removed"])
        assert row["percent_removed"] == pytest.approx(float(report["% of events removed"]), abs=0.011)
        assert row["max_jump"] == float(report["Largest continuous jump"])
        assert row["mean_drift"] == float(report["Mean of % of range of means divided by range of data"])
        assert row["max_drift"] == float(report["Max of % of range of means divided by range of data"])
        scores = [score for one in case["passes"] for score in one["summed_measures"]]
        np.testing.assert_allclose(ck.get.flowcut(cells, per="segment")["score"], scores, rtol=1e-9)


def altered(cells, name):
    time, fl2 = cells.X[:, cells.var_names.get_loc("Time")], cells.X[:, cells.var_names.get_loc("FL2-A")]
    match name.split("_"):
        case ["no", "time", "channel"]:
            return cells[:, cells.var_names != "Time"].copy()
        case ["only", "scatter"]:
            return cells[:, ["FSC-H", "SSC-H", "Time"]].copy()
        case ["events", count]:
            return cells[: int(count)].copy()
        case ["time", "wraps", *_]:
            time[10_000:] -= 500
        case ["time", "coarse"]:
            time //= 100
        case ["time", "skewed"]:
            time **= 4
        case ["constant", "channel"]:
            fl2[:] = 1
        case ["zero", "spread", "channel"]:
            fl2[:] = np.arange(len(fl2)) % 73 == 0
    return cells


def test_edge_cases_as_r(shared, frame1):
    cases = json.loads((shared / "reference/flowcut/expected/edge_cases_frame1.json").read_text())
    cases = {name: case for name, case in cases.items() if not case.get("error")}
    assert len(cases) == 14
    for name, case in cases.items():
        removed, row, _ = run(altered(frame1.copy(), name), **in_snake_case(case["params"]))
        np.testing.assert_array_equal(removed, removed_by_r(case), name)
        assert row["flags"] == case["flags"], name
        assert case["flags"] or row["note"].startswith("Kept whole, because")


def steady(n_events=6000, names=("CD3", "CD14/VIVID"), seed=0):
    values = np.random.default_rng(seed).normal(size=(n_events, len(names) + 1))
    values[:, -1] = np.arange(n_events) / 100
    return AnnData(values.astype(np.float32), var=pd.DataFrame(index=[*names, "Time"]))


@pytest.mark.parametrize("name", ["CFSE", "CFSE-A", "SSEA4"])
def test_a_marker_is_not_taken_for_scatter(name):
    cells = steady(names=[name, "FSC-A", "SS Lin", "FS-H"])
    cells.X[2000:2500, 0] += 3
    removed, _, cells = run(cells)
    assert list(ck.get.flowcut(cells, per="channel")["marker"]) == [name]
    assert removed[2000:2500].all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", [(5000, 2), (5000, -1), (slice(None), 5)], ids=["one", "time", "channel"])
def test_missing_values_are_skipped(frame1, where, bad):
    frame1.X[where] = bad
    removed, row, _ = run(frame1)
    assert (removed.sum(), row["flags"]) == (2883, "TTTT")


def test_a_constant_clock_gives_way_to_the_next_or_to_the_event_number(frame1):
    with_dead_clock = anndata.concat([AnnData(np.full((frame1.n_obs, 1), 7, np.float32)), frame1], axis=1)
    with_dead_clock.var_names = ["Time 0", *frame1.var_names]
    assert run(with_dead_clock)[0].sum() == 2883
    frame1.X[:, -1] = 7
    removed, row, _ = run(frame1)
    assert removed.sum() == 2000 and "no usable time channel" in row["note"]


def test_a_second_long_run_grows_on_its_own_left_side():
    means = np.tile([0.0, 0.01], 30)[None]
    marked = np.zeros(60, bool)
    marked[5:10] = marked[40:45] = True
    means[0, marked], means[0, 37:40] = 5, [2, 3, 4]
    assert list(np.flatnonzero(extend_long_runs(marked, means))) == [*range(4, 11), *range(37, 46)]


@pytest.mark.parametrize(
    "name",
    [
        "reference/flowcut/more/peacoqc_111.fcs",
        "data/bodenmiller_bcrxl/fcs/PBMC8_30min_patient8_Reference.fcs",
    ],
)
def test_shuffled_events_stay(shared, name):
    cells = ck.io.read_fcs(shared / name)
    if "bcrxl" in name:
        ck.pp.arcsinh(cells)
    lost_by_r = 0
    for seed in range(4):
        cells.X = np.random.default_rng(seed).permutation(cells.X)
        cells.X[:, cells.var_names.get_loc("Time")] = np.arange(cells.n_obs)
        assert run(cells)[0].mean() < 0.01
        lost_by_r += run(cells, spare_chance=False)[0].sum()
    assert lost_by_r > 0 or "bcrxl" in name


def test_samples_are_judged_apart_wherever_their_rows_are(frame1):
    cells = AnnData(np.zeros((2 * frame1.n_obs, frame1.n_vars), np.float32), var=frame1.var)
    cells.X[::2] = cells.X[1::2] = frame1.X
    cells.obs["sample"] = ["a/1", "b"] * frame1.n_obs
    mask = (np.arange(cells.n_obs) < 2000) | (cells.obs["sample"] == "b")
    ck.pp.flowcut(cells, mask_obs=mask, n_jobs=2)
    np.testing.assert_array_equal(~cells.obs["flowcut_pass"][1::2], run(frame1)[0])
    assert (
        cells.obs["flowcut_pass"][:2000:2].all() and (cells.obs["flowcut_reason"][2000::2] == "masked").all()
    )
    assert "too short: 1,000 events" in ck.get.flowcut(cells).loc["a/1", "note"]


@given(
    st.integers(1, 400),
    st.integers(1, 40),
    st.sampled_from([None, -1, 8]),
    st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 99), st.sampled_from([0, 9, 1e30, np.nan])), max_size=3
    ),
)
def test_any_file_gets_a_consistent_verdict(n_events, segment, gate, faults):
    cells = steady(n_events)
    for at, (start, length, value) in enumerate(faults):
        cells.X[start : start + length, at] = value
    removed, row, cells = run(cells, segment=segment, gate_line_force=gate)
    assert row["n_removed"] == removed.sum() == cells.obs["flowcut_reason"].notna().sum()
    assert row["status"] == "passed" or row["note"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_perc_cut": 30}, "between 0 and 1"),
        ({"segment": 0.5}, "whole number"),
        ({"measures": [0]}, "numbers 1 to 8"),
        ({"markers": "CD33"}, "Did you mean 'CD3'"),
        ({"markers": "Time"}, "none of the chosen"),
        ({"channels": ["CD3("]}, "markers="),
        ({"channels": [9]}, "no channel"),
    ],
)
def test_bad_options_are_named_and_change_nothing(options, message):
    cells = steady()
    with pytest.raises(ck.InputError, match=message):
        ck.pp.flowcut(cells, **options)
    assert cells.obs.empty and not cells.uns


def test_supercells_are_refused():
    cells = steady()
    cells.obs["supercell_size"] = 20
    with pytest.raises(ck.InputError, match="single events"):
        ck.pp.flowcut(cells)


def test_the_figure_shows_the_report(frame1):
    cells = run(frame1)[2]
    figure = ck.pl.flowcut(cells)
    assert "passed TTTT, 17.36% removed" in figure.get_suptitle()
    kept, removed, sparse, *_ = figure.axes[0].lines
    assert [len(line.get_xdata()) for line in (kept, removed, sparse)] == [16_606 - 2883, 2000, 883]
    assert figure.axes[-1].lines[1].get_xdata()[0] == ck.get.flowcut(cells, per="segment")["cutoff"].iloc[0]
    with pytest.raises(ck.InputError, match="before removing"):
        ck.pl.flowcut(cells[cells.obs["flowcut_pass"]].copy())
    assert "not judged" in ck.pl.flowcut(run(steady(100))[2]).get_suptitle()


@pytest.mark.parametrize("n_events", [2, 49, 2001, 60_000])
@pytest.mark.parametrize("n_levels", [2, 30, 10**6])
def test_a_channels_spread_is_exact_with_ties_and_gaps(n_events, n_levels):
    values = np.random.default_rng(0).integers(n_levels, size=n_events + 1).astype(np.float32)
    values[1] = np.nan
    for channel in values, np.sort(values):
        found = segments.trend([channel], None, 500)
        expected = np.nanquantile(channel.astype(float), [0.02, 0.98])
        np.testing.assert_allclose([*found.low, *found.high], expected)
