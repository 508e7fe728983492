import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from tests import mass_runs as runs

KEY = runs.barcode_key(runs.CD45, (2,)).iloc[::3]


@pytest.fixture(autouse=True)
def _no_pictures(request, monkeypatch):
    if "numbers" not in request.node.name:
        monkeypatch.setattr("cytokit.workflow._pooled._draw", lambda *_: None)


@pytest.fixture
def study(tmp_path):
    """Three pools of four samples, the last with a third of the sensitivity."""
    for n, level in enumerate([1, 1.2, 0.33], 1):
        counts, _ = runs.acquisition(4000, key=KEY, sensitivity=lambda t, top=level: top * 1.3**-t, rng=n)
        runs.save(tmp_path / f"pool{n}.fcs", counts)
    KEY.assign(condition=["a", "b"] * 2).to_csv(tmp_path / "key.csv")
    sheet = pd.DataFrame({"file": [f"pool{n}.fcs" for n in (1, 2, 3)], "key": "key.csv", "site": list("xxy")})
    sheet.to_csv(tmp_path / "pools.csv", index=False)
    return tmp_path


def test_the_files_hold_the_numbers_of_the_two_steps(study):
    table = ck.workflow.preprocess_files(study / "pools.csv", out=study / "out")
    ck.pp.normalize_beads(raw := ck.io.read_study(study))
    ck.pp.debarcode(raw, KEY)
    written = ck.io.read_study(study / "out/samples.csv")
    assert len(table) == 12 and list(table.loc["pool3_S04", ["site", "condition", "pool"]]) == [
        "y",
        "b",
        "pool3",
    ]
    for name in table.index:
        pool, code = name.split("_")
        own = raw.X[((raw.obs["sample"] == pool) & (raw.obs["barcode"] == code)).to_numpy()]
        np.testing.assert_array_equal(written.X[(written.obs["sample"] == name).to_numpy()], own)
    assert list(table["reason"].str.contains("as bright")) == [False] * 8 + [True] * 4
    assert (written.var.set_index("channel")["kind"][runs.CD45] == "barcode").all()
    assert {"beads.png", "barcodes_pool2.png", "bead_baseline.csv"} < {
        path.name for path in (study / "out").iterdir()
    }
    ck.pp.normalize_beads(written)
    assert (written.obs["bead_factor"] == 1).all()


def test_a_pool_in_several_files_gives_each_sample_one(study):
    apart = ck.workflow.preprocess_files(study, out=study / "a/b", key=KEY)
    pd.read_csv(study / "pools.csv").assign(pool="P", site="x").to_csv(study / "pools.csv", index=False)
    joined = ck.workflow.preprocess_files(study / "pools.csv", out=study / "a/b")
    assert list(joined.index) == list(KEY.index) and joined["n_cells"].sum() == apart["n_cells"].sum()
    assert (np.diff(ck.io.read_fcs(joined["file"].iloc[0])[:, "Time"].X.ravel()) >= 0).all()
    assert len(list((study / "a/b").glob("*.fcs"))) == 4


def test_a_sheet_may_have_a_row_for_each_sample(study):
    rows = (
        "pool1.fcs,key.csv,S01,ann,1\npool1.fcs,,s04,bob/2,2\npool2.fcs,key.csv,S01,cy,3\npool3.fcs,,,dee,4\n"
    )
    (study / "rows.csv").write_text(f"file,key,barcode,sample,age\n{rows}")
    table = ck.workflow.preprocess_files(study / "rows.csv", out=study / "out", exclude=["cy"])
    assert table["age"].to_dict() == {"ann": 1, "bob/2": 2, "dee": 4} and table["n_cells"]["dee"] > 3500
    (study / "rows.csv").write_text(f"file,key,barcode,sample,age\n{rows.replace('cy', 'ann')}")
    with pytest.raises(ck.InputError, match=r"'ann' is in several files.*'age'"):
        ck.workflow.preprocess_files(study / "rows.csv", out=study / "out")


def test_work_is_reused_and_the_users_is_never_lost(study):
    def again(**options):
        ck.workflow.preprocess_files(study / "pools.csv", out=study / "out", **options)
        return (study / "out/pool1_S01.fcs").stat().st_ino

    first = again()
    KEY.assign(condition="c").to_csv(study / "key.csv")
    assert again() == first and set(pd.read_csv(study / "out/samples.csv")["condition"]) == {"c"}
    assert again(exclude=["pool3"]) != first and not list((study / "out").glob("pool3*"))
    (study / "out/samples.csv").write_text("mine")
    with pytest.raises(ck.InputError, match=r"samples\.csv"):
        again()
    with pytest.raises(ck.InputError, match="overwrite the raw data"):
        ck.workflow.preprocess_files(study, out=study, overwrite=True)


def test_a_code_without_cells_is_left_out_and_a_failure_writes_nothing(study, caplog):
    full = runs.barcode_key(runs.CD45, (2,))
    assert len(ck.workflow.preprocess_files(study / "pool1.fcs", out=study / "out", key=full)) == 4
    assert "Left out 'S02'" in caplog.text
    with pytest.raises(ck.InputError, match="No sample of the key has cells"):
        ck.workflow.preprocess_files(study / "pool1.fcs", out=study / "none", key=full.drop(KEY.index))
    assert not list((study / "none").glob("*"))


@pytest.mark.slow
def test_many_files_need_no_more_memory_than_two(tmp_path):
    counts, _ = runs.acquisition(40_000, key=KEY)
    files, peaks = [runs.save(tmp_path / f"{n}.fcs", counts) for n in range(12)], []
    for n in 1, 2, 12:
        gc.collect()
        tracemalloc.start()
        ck.workflow.preprocess_files(files[:n], out=tmp_path / f"out{n}", key=KEY, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.slow
def test_a_run_takes_pools_and_flags_dim_beads(study):
    from cytokit.workflow._cli import main

    arguments = ["run", str(study / "pools.csv"), "--out", str(study / "run"), "--exclude", "pool1_S01"]
    assert main([*arguments, "--design", "~ pool + condition", "--contrast", "condition", "b", "a"]) == 0
    quality = pd.read_csv(study / "run/quality.csv", keep_default_na=False)
    assert list(quality["reason"].str.contains("as bright")) == [False] * 7 + [True] * 4
    assert (quality["status"][7:] == "suspect").all()
    assert "debarcoded" in (study / "run/report.html").read_text("utf-8")
    written, run = (
        (study / "run/preprocessed/pool2_S01.fcs").stat().st_ino,
        ck.workflow.open_run(study / "run"),
    )
    assert len(ck.get.beads(run.supercells)) == 3 and run.cells("pool2_S01").n_obs > 300
    assert main(arguments) == 0 and (study / "run/preprocessed/pool2_S01.fcs").stat().st_ino == written


@pytest.mark.slow
def test_a_run_normalises_raw_files_that_have_no_key(study):
    def spread(**options):
        cells = ck.workflow.run(sorted(study.glob("*.fcs")), out=study / "run", **options).supercells
        dna = cells.to_df("raw")["Ir193Di"].groupby(cells.obs["sample"], observed=True).median()
        assert list(dna.index) == ["pool1", "pool2", "pool3"]
        return dna.max() / dna.min()

    assert spread() < 1.05 and spread(normalize=False) > 3
