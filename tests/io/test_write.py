import json

import flowio
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import cytokit as ck
from cytokit.io._file_names import file_stems
from tests.fcs_files import CHANNELS, SPILL, events, write_flow


@pytest.fixture
def cells(tmp_path):
    write_flow(tmp_path / "in/a.fcs", events(30, 1), **{"$OP": "Kim", "$TIMESTEP": 0.01, "$P2G": 2})
    write_flow(tmp_path / "in/b.fcs", events(20, 2), spill=SPILL.T, **{"$OP": "Kim", "$TIMESTEP": 0.01})
    return ck.io.read_study(tmp_path / "in")


def test_results_become_channels_with_a_key(cells, tmp_path):
    cells.obs["cluster"] = pd.Categorical(["0", "12"] * 25)
    cells.obs["cell_type"] = pd.Categorical(
        ["T/NK|B", "=1+1", None, "T/NK|B", "=1+1"] * 10, ["T/NK|B", "=1+1"]
    )
    cells.obs["condition"] = "constant"
    cells.obsm.update(X_umap=events(50, width=2), X_pca=events(50, width=10))
    key = ck.io.write_fcs(cells, tmp_path / "out.fcs")

    theirs = flowio.FlowData(tmp_path / "out.fcs")
    assert theirs.version == "3.1" and theirs.text["op"] == "Kim"
    table = pd.DataFrame(theirs.as_array(), columns=theirs.pnn_labels)
    assert list(table) == [*CHANNELS, "sample", "cluster", "cell_type", "UMAP1", "UMAP2"]
    np.testing.assert_allclose(table[CHANNELS], cells.X, rtol=1e-7)
    np.testing.assert_array_equal(table[["UMAP1", "UMAP2"]], cells.obsm["X_umap"])
    assert table["cluster"][:2].tolist() == [0, 12] and table["cell_type"][:3].tolist() == [1, 2, -1]
    for channel, entries in key.groupby("channel"):
        labels = table[channel].map(entries.set_index("number")["label"])
        assert labels.fillna("").tolist() == cells.obs[channel].astype(object).fillna("").tolist()
    assert json.loads(theirs.text["cytokit_key"]) == key.to_numpy().tolist()
    assert "'=1+1" in (tmp_path / "out_key.csv").read_text()
    assert set(ck.io.read_fcs(tmp_path / "out.fcs").var["role"][5:]) == {"other"}


def test_raw_files_by_sample_keep_their_own_matrices(cells, tmp_path):
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    ck.io.write_fcs(cells, tmp_path / "out/{sample}.fcs", layer="raw")
    again = ck.io.read_study(tmp_path / "out")
    ck.pp.compensate(again)
    ck.pp.arcsinh(again)
    np.testing.assert_array_equal(again.X, cells.X)


@pytest.mark.parametrize("linear", [False, True])
def test_written_values_are_not_compensated_or_transformed_twice(cells, tmp_path, linear):
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    ck.io.write_fcs(cells, tmp_path / "out.fcs", linear=linear)
    again = ck.io.read_fcs(tmp_path / "out.fcs")
    ck.pp.compensate(again)
    ck.pp.arcsinh(again)
    np.testing.assert_allclose(again.X[:, :5], cells.X, rtol=1e-5)


def test_a_folder_for_each_sample(cells, tmp_path):
    cells.obs["cluster"] = pd.Categorical(["x", "y"] * 25)
    cells.obs["sample"] = cells.obs["sample"].cat.rename_categories(["../a", "b/1"])
    ck.io.write_fcs(cells, tmp_path / "out/tube_{sample}/cells.fcs")
    written = sorted(
        path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.glob("out/**/*.[fc][cs]?")
    )
    assert written == ["cells_key.csv", "tube__._a/cells.fcs", "tube_b_1/cells.fcs"]


@pytest.mark.parametrize(
    "stems",
    [
        {"a/b": "a_b_3", "a_b": "a_b", "a_b_2": "a_b_2"},
        {"Ctrl": "Ctrl", "ctrl": "ctrl_2", "CON": "CON_", "control": "control", "day 1.": "day 1_"},
        {"é" * 200: "é" * 90, "{sample}": "_sample_"},
    ],
)
def test_no_sample_gets_the_file_of_another(stems):
    assert file_stems(stems) == stems


def test_a_failed_call_leaves_the_old_file(cells, tmp_path):
    path = write_flow(tmp_path / "out.fcs")
    before = path.read_bytes()
    with pytest.raises(ck.InputError, match="X_umap"):
        ck.io.write_fcs(cells, path, obsm="X_umap", overwrite=True)
    assert path.read_bytes() == before


NAME = st.text("abXY/|\\,; µγ=", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(NAME, min_size=1, max_size=6, unique=True), st.data())
def test_any_values_and_names_round_trip(tmp_path_factory, names, data):
    values = data.draw(arrays(np.float32, (data.draw(st.integers(0, 5)), len(names))))
    var = pd.DataFrame({"channel": [f"FL{n}-A" for n in range(len(names))]}, names)
    path = tmp_path_factory.getbasetemp() / "round.fcs"
    ck.io.write_fcs(AnnData(values, var=var), path)
    again = ck.io.read_fcs(path)
    np.testing.assert_array_equal(again.X, values)
    assert list(again.var["marker"]) == names
    if len(values):
        assert flowio.FlowData(path).pns_labels == names


@pytest.mark.slow
def test_a_file_too_large_for_the_headers_offsets(tmp_path):
    values = np.random.default_rng(0).random((800_000, 32), np.float32)
    ck.io.write_fcs(AnnData(values), tmp_path / "large.fcs")
    with (tmp_path / "large.fcs").open("rb") as file:
        assert file.read(42)[26:].split() == [b"0", b"0"]
    assert np.array_equal(ck.io.read_fcs(tmp_path / "large.fcs").X, values)
    assert np.array_equal(np.frombuffer(flowio.FlowData(tmp_path / "large.fcs").events, "f4"), values.ravel())
