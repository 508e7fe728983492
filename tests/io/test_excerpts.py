import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from benchmarks.memory import measure, tracing
from tests.fcs_files import CHANNELS, MARKERS, SPILL, events, fcs_bytes, write_flow


@pytest.fixture
def folder(tmp_path):
    write_flow(tmp_path / "s1.fcs", events(3000, 1))
    write_flow(tmp_path / "s2.fcs", events(200, 2)[:, ::-1], CHANNELS[::-1], MARKERS[::-1])
    write_flow(tmp_path / "s3.fcs", events(10, 3))
    return tmp_path


def assert_part_of(part, whole):
    expected = whole[whole.obs_names.isin(part.obs_names), part.var_names].copy()
    np.testing.assert_array_equal(part.X, expected.X)
    pd.testing.assert_frame_equal(part.obs, expected.obs)


def test_a_cap_draws_from_each_samples_whole_run_whatever_the_other_samples(folder):
    part = ck.io.read_study(folder, max_cells=100)
    assert part.obs["sample"].value_counts().to_dict() == {"s1": 100, "s2": 100, "s3": 10}
    assert_part_of(part, ck.io.read_study(folder))
    numbers = [int(name.split("_")[1]) for name in part.obs_names[:100]]
    assert np.histogram(numbers, 4, (0, 3000))[0].min() > 10
    assert list(ck.io.read_fcs(folder / "s2.fcs", max_cells=100).obs_names) == list(part.obs_names[100:200])
    assert list(ck.io.read_study(folder, max_cells=100, rng=1).obs_names) != list(part.obs_names)
    assert ck.get.files(part)["n_events"].tolist() == [3000, 200, 10]


def test_a_sample_in_several_files_keeps_their_shares(folder):
    sheet = pd.DataFrame({"file": ["s1.fcs", "s2.fcs", "s3.fcs"], "sample": "one", "label": list("abc")})
    part = ck.io.read_study(sheet, folder=folder, max_cells=321)
    assert part.n_obs == 321 and 8 < (part.obs["label"] == "b").sum() < 35
    assert_part_of(part, ck.io.read_study(sheet, folder=folder))


def test_tables_give_the_cells_that_files_do(folder, tmp_path_factory):
    whole, tables = ck.io.read_study(folder), tmp_path_factory.mktemp("tables")
    table = whole.to_df().assign(sample=whole.obs["sample"]).reset_index(drop=True)
    for name, own in table.groupby("sample", observed=True):
        own.drop(columns="sample").assign(label="x").to_parquet(tables / f"{name}.parquet")
    for study in table, sorted(tables.iterdir()):
        part = ck.io.read_study(study, max_cells=50, channels=["CD19", "FSC-A"])
        assert list(part.obs_names) == list(ck.io.read_study(folder, max_cells=50).obs_names)
        np.testing.assert_array_equal(part.X, whole[part.obs_names, ["FSC-A", "CD19"]].X)


@pytest.mark.parametrize("most", [1, 7, 50_000])
@pytest.mark.parametrize("kind", ["<f4", ">f8", ">u2"])
def test_scattered_events_are_decoded_as_the_others(tmp_path, kind, most):
    (path := tmp_path / "s.fcs").write_bytes(fcs_bytes(np.abs(events(60_000)).astype(kind)))
    assert_part_of(ck.io.read_fcs(path, max_cells=most), ck.io.read_fcs(path))


def test_a_part_of_every_real_file_equals_the_whole(shared):
    n_read = 0
    for path in sorted((shared / "fcs").rglob("*.fcs")):
        try:
            whole = ck.io.read_fcs(path)
        except ck.InputError:
            continue
        assert_part_of(ck.io.read_fcs(path, max_cells=3, channels=whole.var_names[-1]), whole)
        n_read += 1
    assert n_read > 40


def test_chosen_channels_are_compensated_as_in_the_whole(folder, caplog):
    assert list(ck.io.read_study(folder, channels=["Time", "FSC-A"]).var_names) == ["FSC-A", "Time"]
    values = events(3000)
    values[:, 1:4] = values[:, 1:4] @ SPILL
    write_flow(path := folder / "s1.fcs", values)
    whole, part = ck.io.read_fcs(path), ck.io.read_fcs(path, channels=CHANNELS[1])
    assert part.var["role"].to_dict() == {"CD3": "marker", "CD14/VIVID": "other", "CD19": "other"}
    assert "compensation needs them" in caplog.text
    ck.pp.compensate(part), ck.pp.compensate(whole)
    assert_part_of(part, whole)
    np.testing.assert_allclose(part.X, events(3000)[:, 1:4], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"channels": ["CD33"]}, "CD33"), ({"channels": []}, "empty"), ({"max_cells": 0.5}, "whole number")],
)
def test_bad_choices_are_named(folder, options, message):
    with pytest.raises(ck.InputError, match=message):
        ck.io.read_study(folder, **options)


def test_a_part_costs_only_its_own_memory(tmp_path):
    (path := tmp_path / "s.fcs").write_bytes(fcs_bytes(events(400_000, width=32).astype(np.float32)))
    channels = ck.io.read_fcs(path, max_cells=1).var_names[:2]

    def peak(**options):
        with tracing():
            cost = measure(lambda: ck.io.read_fcs(path, n_jobs=1, **options))
        return cost.stored + cost.above

    whole = peak()
    assert peak(max_cells=4000) < 0.04 * whole
    assert peak(channels=channels) < 0.45 * whole  # most of which is the cells' names
