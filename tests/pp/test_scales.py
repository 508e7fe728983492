import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit._core import layers, provenance
from cytokit._study.plan import plan_study
from cytokit._study.preparation import choose_preparation, prepare
from cytokit.methods.scales import Logicle
from tests.fcs_files import SPILL, events, write_flow

RAW = events(400) - np.float32(300)
SPILLED = np.c_[RAW[:, :1], RAW[:, 1:4] @ SPILL, RAW[:, 4:]].astype(np.float32)
MASS = ["Event_length", "Nd142Di", "Ir191Di", "Center", "Time"]


@pytest.fixture
def cells(tmp_path):
    return ck.io.read_fcs(write_flow(tmp_path / "a.fcs", RAW))


def test_arcsinh_leaves_scatter_and_time_and_can_run_twice(cells):
    expected = RAW.copy()
    expected[:, 1:4] = np.arcsinh(RAW[:, 1:4] / 150)
    for _ in range(2):
        ck.pp.arcsinh(cells, 150)
        np.testing.assert_allclose(cells.X, expected, rtol=1e-6)
    np.testing.assert_array_equal(cells.var["arcsinh_cofactor"], [np.nan, 150, 150, 150, np.nan])
    cells.X *= 0
    np.testing.assert_allclose(cells.layers["arcsinh"], expected, rtol=1e-6)
    np.testing.assert_array_equal(cells.layers["raw"], RAW)


@pytest.mark.parametrize("hold", [lambda x: x, lambda x: x[:], lambda x: anndata.AnnData(x).X])
def test_values_that_the_user_still_holds_are_not_overwritten(cells, hold):
    held = hold(cells.X)
    ck.pp.compensate(cells)
    np.testing.assert_array_equal(held, RAW)
    before, held = cells.X.copy(), hold(cells.X)
    ck.pp.arcsinh(cells)
    np.testing.assert_array_equal(held, before)


def test_a_view_leaves_its_parent_alone(cells):
    with pytest.warns(anndata.ImplicitModificationWarning):
        ck.pp.arcsinh(part := cells[:100], 150)
    np.testing.assert_array_equal(cells.X, RAW)
    np.testing.assert_array_equal(part.X, ck.pp.arcsinh(cells, 150, copy=True).X[:100])


@pytest.mark.parametrize(
    "cofactor",
    [
        {"CD3": 10, "PE-A": 20, "CD19": 150},
        pd.Series({"CD14/VIVID": 20, "CD3": 10, "APC-A": 150}),
        [10, 20, 150],
        [1, 10, 20, 150, 1],
    ],
)
def test_a_cofactor_for_each_channel(cells, cofactor):
    ck.pp.arcsinh(cells, cofactor)
    np.testing.assert_allclose(cells.X[:, 1:4], np.arcsinh(RAW[:, 1:4] / [10, 20, 150]), rtol=1e-6)


def test_cofactors_from_the_panel(tmp_path):
    panel = pd.DataFrame({"marker": ["CD3", "CD19"], "cofactor": [500, None]})
    cells = ck.pp.arcsinh(ck.io.read_fcs(write_flow(tmp_path / "a.fcs"), panel=panel), copy=True)
    estimated = ck.pp.arcsinh(cells, "estimate", copy=True).var["arcsinh_cofactor"].dropna().tolist()
    assert cells.var["arcsinh_cofactor"].dropna().tolist() == [500, *estimated[1:]] != estimated


@pytest.mark.parametrize(
    ("cofactor", "cause"),
    [
        ({"CD33": 5}, "Did you mean 'CD3'"),
        ({"CD19": -1}, "'CD19'.*above 0"),
        ([1, 2], "each of the 5"),
        ("x", "'x'"),
    ],
)
def test_bad_cofactors_change_nothing(cells, cofactor, cause):
    with pytest.raises(ck.InputError, match=cause):
        ck.pp.arcsinh(cells, cofactor)
    np.testing.assert_array_equal(cells.X, RAW)


@pytest.mark.parametrize(
    ("scale", "options"),
    [
        ("arcsinh", {"cofactor": "estimate"}),
        ("logicle", {"w": "estimate"}),
        ("logicle", {"w": {"CD3": 1}, "markers": ["CD3", "FSC-A"]}),
        ("biexponential", {"width": -500, "max_value": 1e7, "positive": 6}),
    ],
)
def test_stored_parameters_undo_the_scale(cells, tmp_path, scale, options):
    ck.pp.arcsinh(cells, 7)
    getattr(ck.pp, scale)(cells, **options)
    assert np.abs(cells.X[:, 1]).max() < 4097 < RAW[:, 1].max()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    again = anndata.read_h5ad(tmp_path / "cells.h5ad")[:, ::-1]
    np.testing.assert_allclose(ck.get.linear(again), RAW[:, ::-1], rtol=2e-5, atol=0.02)
    assert provenance.steps(again)[scale]["layer"] == "raw"


def test_logicle_starts_from_the_compensated_values(cells):
    ck.pp.compensate(cells, ck.get.spillover(cells))
    ck.pp.logicle(cells, w=1)
    expected = Logicle(w=1).forward(RAW[:, 1:4] @ np.linalg.inv(SPILL))
    np.testing.assert_allclose(cells.X[:, 1:4], expected, atol=1e-6)


def test_values_changed_elsewhere_have_no_inverse(cells):
    ck.pp.arcsinh(cells)
    cells.X = cells.X - cells.X.mean(axis=0)
    with pytest.raises(ck.InputError, match="layer="):
        ck.get.linear(cells)
    cells.layers["centred"] = cells.X
    with pytest.raises(ck.InputError, match="no record of the scale"):
        ck.get.linear(cells, layer="centred")


@pytest.mark.parametrize(
    ("options", "instrument", "compensate", "cofactors"),
    [
        ({"values": SPILLED}, "conventional", True, 3),
        ({"spill": np.eye(3), "$CYT": "Aurora"}, "spectral", False, 3),
        ({"spill": None, "$CYT": None, "channels": MASS, "markers": []}, "mass", False, 2),
        ({"values": np.arcsinh(RAW / 150)}, "conventional", False, 0),
    ],
)
def test_defaults_for_a_study(tmp_path, options, instrument, compensate, cofactors):
    for name in "ab":
        write_flow(tmp_path / f"{name}.fcs", **options)
    plan = plan_study(tmp_path)
    choice = choose_preparation(plan.probe())
    assert (choice.instrument, choice.compensate) == (instrument, compensate)
    lean, full = plan.read("b"), plan.read("b")
    prepare(full, choice)
    with layers.sharing_x():
        prepare(lean, choice)
    np.testing.assert_array_equal(lean.X, full.X)
    assert lean.X is lean.layers["arcsinh" if cofactors else "transformed"]
    assert lean.var.get("arcsinh_cofactor", pd.Series()).count() == cofactors


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spill": None}, "'b' has no usable spillover"),
        ({"values": np.arcsinh(RAW / 150)}, "'b'.*transformed already"),
        ({"$CYT": "Aurora"}, "different types of instrument"),
    ],
)
def test_a_study_whose_files_need_different_handling(tmp_path, options, cause):
    write_flow(tmp_path / "a.fcs")
    write_flow(tmp_path / "b.fcs", **options)
    with pytest.raises(ck.InputError, match=cause):
        choose_preparation(plan_study(tmp_path).probe())


def test_transformed_values_need_an_explicit_cofactor(caplog):
    values = np.arcsinh(RAW / 150)
    np.testing.assert_array_equal(ck.pp.arcsinh(anndata.AnnData(values), copy=True).X, values)
    assert "give cofactor=" in caplog.text
    np.testing.assert_allclose(
        ck.pp.arcsinh(anndata.AnnData(values), 5, copy=True).X, np.arcsinh(values / 5), 1e-6
    )


@pytest.mark.parametrize(
    ("pattern", "cofactor"),
    [
        *(
            (f"data/{name}/cells.parquet", None)
            for name in ("levine13", "samusik01", "flowcap1_dlbcl", "hipc_tcell")
        ),
        ("data/itn_tcell/cells.parquet", 10),
        ("data/multicenter_pbmc/cells.parquet", 5),
        ("fcs/files/cytof_wishbone_double.fcs", None),
        ("fcs/files/bd_facscan_little_endian.fcs", 5),
        ("fcs/files/miltenyi_macsquant_fcs2.fcs", 1),
        ("fcs/files/bd_lsrii_peacoqc_111.fcs", 300),
        ("fcs/files/cytek_aurora_unmixed.fcs", 3000),
    ],
)
def test_defaults_on_real_data(shared, pattern, cofactor):
    found = choose_preparation(ck.io.read_study(shared / pattern)).cofactor
    assert found is None if cofactor is None else cofactor / 2.5 < np.nanmedian(found) < cofactor * 2.5
