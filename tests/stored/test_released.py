"""What the last release stored opens with today's code, and gives the results that it gave then."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytokit as ck

RELEASE = "51c6b02"  # 0.2.0

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("released")]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    code, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    command = ["git", "archive", "--format=zip", RELEASE, "cytokit"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This checkout has no commit {RELEASE}")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(code)
    script = shutil.copy(Path(__file__).with_name("store_forms.py"), code)  # it imports what lies beside it
    subprocess.run([sys.executable, script], cwd=folder, check=True, env=os.environ | {"NUMBA_OPT": "0"})
    assert '"version": "0.2.0"' in (folder / "run/run.json").read_text()
    return folder


def same_labels(found, expected):
    return found.astype(object).fillna("").tolist() == expected.astype(object).fillna("").tolist()


def same_table(found, path):
    expected = pd.read_csv(path)
    found = pd.read_csv(io.StringIO(found.to_csv(index=False)))
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)


def test_cells_keep_their_records(stored):
    cells, results = anndata.read_h5ad(stored / "cells.h5ad"), pd.read_parquet(stored / "results.parquet")
    same_table(ck.get.gate_counts(cells), stored / "gate_counts.csv")
    assert ck.get.keywords(cells, sample="D01")["$TIMESTEP"] == "0.01"
    assert_allclose(ck.get.linear(cells), cells.layers["compensated"], rtol=1e-4, atol=1e-2)
    assert same_labels(ck.tl.recut(cells, 3, copy=True).obs["cluster"], results["recut"])
    assert len(ck.get.label_model(cells, "learnt").populations) == cells.obs["truth"].nunique()
    quality, expected = ck.get.sample_quality(cells), pd.read_csv(stored / "quality.csv", index_col=0)
    assert quality["n_events"].tolist() == expected["n_events"].tolist()


@pytest.mark.parametrize("suffix", ["json", "xml"])
def test_gate_files_give_their_counts(stored, suffix):
    cells = ck.io.read_study(stored / "study/samples.csv", panel=stored / "study/panel.csv")
    ck.tl.gate(cells, ck.io.read_gates(stored / f"gates.{suffix}"))
    same_table(ck.get.gate_counts(cells), stored / "gate_counts.csv")


def test_models_give_their_results(stored):
    cells, results = anndata.read_h5ad(stored / "prepared.h5ad"), pd.read_parquet(stored / "results.parquet")
    clusters, labels, correction, outcome = (
        ck.io.read_model(stored / f"{name}.npz") for name in ("clusters", "labels", "correction", "outcome")
    )
    assert same_labels(ck.tl.assign_clusters(cells, clusters, copy=True).obs["cluster"], results["clusters"])
    assert same_labels(ck.tl.assign_labels(cells, labels, copy=True).obs["learnt"], results["labels"])
    assert_allclose(outcome.predict(cells), pd.read_csv(stored / "risks.csv")["score"], atol=1e-4)
    ck.pp.correct_batch(cells, "batch", method=correction)
    assert_allclose(cells.X, np.load(stored / "corrected.npy"), atol=1e-3)


def test_a_written_file_is_not_transformed_again(stored):
    cells = ck.io.read_fcs(stored / "scaled.fcs")
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    assert np.array_equal(cells.X, cells.layers["raw"]) and cells.var["role"].iloc[-1] == "other"


def test_a_run_gives_its_tables_and_cells(stored, tmp_path):
    run = ck.workflow.open_run(stored / "run")
    for name in "quality", "counts", "gate_counts", "abundance", "states":
        same_table(getattr(run, name), stored / f"run/{name}.csv")
    found, expected = run.cells("D02"), anndata.read_h5ad(stored / "run_cells.h5ad")
    assert_allclose(found.X, expected.X, atol=1e-4)
    assert all(same_labels(found.obs[name], expected.obs[name]) for name in ("cluster", "gate_layer1"))
    assert ck.get.counts(run.supercells, "cluster").loc["D02"].sum() == expected.obs["cluster"].count()
    run.export_fcs(tmp_path, "D02")
    assert ck.io.read_fcs(tmp_path / "D02.fcs").n_obs == expected.n_obs


def test_a_run_folder_is_run_again_unless_the_user_changed_it(stored, tmp_path):
    out = shutil.copytree(stored / "run", tmp_path / "run")
    (out / "states.csv").write_text("my notes")
    options = {"out": out, "batch": False, "cluster_method": "kmeans", "n_clusters": 4}
    with pytest.raises(ck.InputError, match=r"^'states\.csv' in .* changed"):
        ck.workflow.run(stored / "study/samples.csv", **options)
    (out / "states.csv").rename(out / "notes.csv")
    ck.workflow.run(stored / "study/samples.csv", **options)
    assert (out / "notes.csv").read_text() == "my notes"
