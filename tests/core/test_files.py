"""No write destroys a user's file, and a failure at any point leaves things as they were."""

import errno
import shutil
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit._core import hdf5, storage
from cytokit._core.files import write_csv
from cytokit.methods import gates as g
from tests.cohorts import KEYS, simulate_cohort
from tests.faults import contents, each_fault
from tests.fcs_files import events, write_flow
from tests.planted import planted_cells


@pytest.fixture
def cells(tmp_path):
    for seed, name in enumerate("ab"):
        write_flow(tmp_path / f"data/{name}.fcs", events(30, seed))
    cells = ck.io.read_study(tmp_path / "data")
    cells.obs["label"] = pd.Categorical(["x", "y"] * 30)
    return cells


def write_gates(path, **options):
    tree = g.GateTree()
    tree.add("T", g.Range("CD3", 1, None))
    ck.io.write_gates(tree, path, **options)


def save_clustering(path, **options):
    ck.tl.cluster(cells := planted_cells(20), method="kmeans", n_clusters=2)
    ck.get.clustering(cells).save(path, **options)


def save_outcome(path, **options):
    ck.tl.fit_outcome(simulate_cohort(12, 40, 4), **KEYS, model="cox", features="kmeans").save(
        path, **options
    )


WRITERS = {
    "x.csv": lambda path, **options: write_csv(pd.DataFrame({"a": [1]}), path, **options),
    "x.fcs": lambda path, **options: ck.io.write_fcs(planted_cells(5, 1), path, obs=[], **options),
    "x.json": write_gates,
    "clusters.npz": save_clustering,
    "outcome.npz": save_outcome,
}


@pytest.mark.parametrize("name", WRITERS)
def test_only_our_own_unchanged_file_is_replaced_unasked(name, tmp_path):
    write, path = WRITERS[name], tmp_path / name
    path.write_text("mine")
    with pytest.raises(ck.InputError, match=f"{name}.*overwrite=True"):
        write(path)
    assert contents(tmp_path, hidden=True) == {name: b"mine"}
    write(path, overwrite=True)
    write(path)
    path.write_bytes(edited := path.read_bytes() + b" ")
    with pytest.raises(ck.InputError, match="overwrite=True"):
        write(path)
    assert contents(tmp_path, hidden=True) == {name: edited}


def test_a_study_and_its_backup_are_never_written_over(cells, tmp_path):
    shutil.copytree(tmp_path / "data", tmp_path / "backup")
    ck.io.write_fcs(cells, tmp_path / "ours/{sample}.fcs")
    ck.io.write_fcs(cells[::2], tmp_path / "ours/{sample}.fcs")
    ck.datasets.simulate(tmp_path / "simulated", n_samples=1, n_cells=50)
    before = contents(tmp_path)
    for subset, path in [
        (cells[::2], "data/{sample}.fcs"),
        (cells[::2], "backup/{sample}.fcs"),
        (cells[::2], "simulated/fcs/D01.fcs"),
        (ck.io.read_study(tmp_path / "ours")[::2], "ours/{sample}.fcs"),
    ]:
        with pytest.raises(ck.InputError, match="original data"):
            ck.io.write_fcs(subset, tmp_path / path)
    assert contents(tmp_path) == before


def test_simulating_again_spares_an_edited_sheet(tmp_path):
    ck.datasets.simulate(tmp_path, n_samples=2, n_cells=50)
    ck.datasets.simulate(tmp_path, n_samples=2, n_cells=60)
    (tmp_path / "samples.csv").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ck.InputError, match=r"samples\.csv"):
        ck.datasets.simulate(tmp_path, n_samples=2, n_cells=70)
    assert contents(tmp_path) == before


def test_several_files_change_together_whichever_step_fails(cells, tmp_path):
    out, outcomes = tmp_path / "out", []
    ck.io.write_fcs(cells[1::2], out / "{sample}.fcs", obs="label")
    new = contents(out)

    def prepare():
        ck.io.write_fcs(cells[::2], out / "{sample}.fcs", obs="label", overwrite=True)
        return contents(out)

    for old, error in each_fault(
        out, prepare, lambda: ck.io.write_fcs(cells[1::2], out / "{sample}.fcs", obs="label")
    ):
        assert contents(out) == (old if error else new)
        assert error is None or isinstance(error, ck.InputError)
        outcomes.append(error)
    assert sum(map(bool, outcomes)) >= 9


def test_greek_letters_are_marked_for_excel_and_read_back(tmp_path):
    table = pd.DataFrame({"population": ["γδ T"]})
    write_csv(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(tmp_path / "t.csv").equals(table)


def test_long_paths_and_names(cells, tmp_path):
    folder = tmp_path.joinpath(*["a long folder ü" * 4] * 5)
    ck.io.write_fcs(cells, folder / f"{'n' * 240}.fcs")
    assert ck.io.read_study(folder).n_obs == 60
    with pytest.raises(ck.InputError, match="shorter"):
        ck.io.write_fcs(cells, folder / f"{'n' * 300}.fcs")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a process's files")
def test_hdf5_survives_a_full_disk(tmp_path):
    script = """
import resource, anndata, numpy
from cytokit._core import hdf5
resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
try:
    with hdf5.writing_h5ad(anndata.AnnData(numpy.ones((5000, 20))), %r):
        pass
except OSError as error:
    print(error.__cause__.errno)
"""
    result = subprocess.run([sys.executable, "-c", script % str(tmp_path / "x.h5ad")], capture_output=True)
    assert (result.returncode, int(result.stdout), result.stderr) == (0, errno.EFBIG, b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_files_that_were_cut_short_are_named(tmp_path, share):
    planted_cells(20).write_h5ad(tmp_path / "x.h5ad")
    save_clustering(tmp_path / "x.npz")
    for name, read in [
        ("x.h5ad", hdf5.read_h5ad),
        ("x.npz", ck.io.read_model),
        ("x.npz", lambda path: storage.open_arrays(path).__enter__()),
    ]:
        content = (tmp_path / name).read_bytes()
        (cut := tmp_path / f"cut_{name}").write_bytes(content[: int(share * len(content))])
        with pytest.raises(ck.InputError, match=f"{name}.*damaged"):
            read(cut)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_backed_anndata_works_and_its_file_stays_as_it_is(cells, tmp_path, mode):
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(path, backed=mode)
    with pytest.raises(ck.InputError, match="to_memory"):
        ck.pp.arcsinh(backed[:10])
    copied = ck.pp.arcsinh(backed, copy=True)
    ck.pp.arcsinh(backed)
    np.testing.assert_array_equal(anndata.read_h5ad(path).X, cells.X)
    ck.pp.arcsinh(cells)
    np.testing.assert_array_equal([backed.X, copied.X], [cells.X] * 2)
