import hashlib
import threading
from copy import deepcopy
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.datasets import _public


def test_every_listed_file_has_its_checksum(shared):
    files = {
        shared / entry["folder"] / path: file["sha256"]
        for entry in _public._manifest().values()
        for path, file in entry.get("files", {}).items()
        if not {"table", "converted"} & entry.keys() or (shared / entry["folder"] / path).exists()
    }
    assert len(files) > 90
    assert {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files} == files
    assert ck.datasets.table().notna().all(axis=None)


@pytest.mark.parametrize(
    ("name", "n_obs"),
    [
        ("samusik01", 10_000),
        ("bendall_marrow", 103_757),
        ("flowcap2_aml_counts", 359),
        ("compass_tb_counts", 42),
        ("rapid_gbm", 131_880),
    ],
)
def test_each_kind_of_set_loads(shared, name, n_obs):
    data = ck.datasets.load(name)
    assert data.n_obs == n_obs and data.X.dtype == np.float32 and "sample" in data.obs


def test_the_authors_labels_land_on_their_events(shared):
    cells = ck.datasets.load("spectre_wnv_brain")
    cd45 = cells.to_df()["CD45"].groupby(cells.obs["label_lineage"], observed=True).median()
    assert cells.obs["label"].notna().sum() == 20_000 and cd45.idxmin() == "microglia"


@pytest.fixture
def name():
    return "bodenmiller_bcrxl"


@pytest.fixture
def mirror(shared, name, monkeypatch, tmp_path):
    """The manifest, with one set's addresses on a local server and an empty cache."""
    manifest = deepcopy(_public._manifest())
    entry = manifest[name]
    handler = partial(SimpleHTTPRequestHandler, directory=shared / entry["folder"])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for path, file in entry["files"].items():
            file["url"] = f"http://127.0.0.1:{server.server_port}/{quote(path)}"
        monkeypatch.setattr(_public, "_manifest", lambda: manifest)
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield entry
        server.shutdown()


@pytest.mark.parametrize(
    "name", ["bodenmiller_bcrxl", "triana_abseq", "flowcap4_survival", "compass_tb_counts"]
)
def test_a_download_reads_as_the_local_copy_does(mirror, name, monkeypatch):
    local = ck.datasets.load(name)
    monkeypatch.delenv("CYTOKIT_DATA")
    downloaded = ck.datasets.load(name)
    np.testing.assert_array_equal(downloaded.X, local.X)
    pd.testing.assert_frame_equal(downloaded.var, local.var)
    pd.testing.assert_frame_equal(downloaded.obs, local.obs[downloaded.obs.columns])


@pytest.mark.parametrize("name", ["bendall_marrow"])
def test_a_download_has_its_marker_table_and_keeps_the_users_edits(mirror, name, shared, monkeypatch):
    monkeypatch.delenv("CYTOKIT_DATA")
    path = ck.datasets.fetch(name) / "marker_table.csv"
    assert pd.read_csv(path).equals(pd.read_csv(shared / mirror["folder"] / path.name))
    path.write_text("mine")
    assert (ck.datasets.fetch(name) / path.name).read_text() == "mine"


def test_a_changed_download_is_refused(mirror, monkeypatch, tmp_path):
    monkeypatch.delenv("CYTOKIT_DATA")
    next(iter(mirror["files"].values()))["sha256"] = "0" * 64
    with pytest.raises(ck.InputError, match="SHA256"):
        ck.datasets.fetch("bodenmiller_bcrxl")
    assert not list(tmp_path.rglob("*.fcs"))


def test_a_table_without_a_local_copy_says_where_it_is_from(monkeypatch):
    monkeypatch.delenv("CYTOKIT_DATA", raising=False)
    with pytest.raises(ck.InputError, match=r"CytoDMLMJ.*CYTOKIT_DATA"):
        ck.datasets.load("levine13")


def test_the_simulated_cohort_holds_its_truth(tmp_path):
    cells = ck.datasets.simulate(tmp_path, n_samples=4, n_cells=4000)
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    obs = cells.obs.assign(pSTAT1=cells.to_df()["pSTAT1"])
    assert pd.crosstab(obs["batch"], obs["condition"]).gt(0).all(axis=None)
    assert (obs["gate_layer2"].isna() == obs["artefact"].notna()).all()
    assert set(obs["sample"][obs["artefact"] == "clog"]) == {"D03"}
    shares = pd.crosstab(obs["condition"], obs["gate_layer2"], normalize="index")["Non-classical monocytes"]
    assert shares["disease"] > 2 * shares["healthy"]
    levels = (
        obs[obs["gate_layer2"] == "Classical monocytes"].groupby("condition", observed=True)["pSTAT1"].mean()
    )
    assert levels["disease"] - levels["healthy"] == pytest.approx(1, abs=0.25)


def test_simulating_never_overwrites_a_study(tmp_path):
    (tmp_path / "samples.csv").write_text("mine")
    with pytest.raises(ck.InputError, match="other files"):
        ck.datasets.simulate(tmp_path)
    assert (tmp_path / "samples.csv").read_text() == "mine"
