import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from tests.fcs_files import CHANNELS, SPILL, write_flow

DETECTORS = [f"V{n}-A" for n in range(1, 31)]


def bump(centre, width=3):
    return np.exp(-(((np.arange(30) - centre) / width) ** 2))


def tube(spectrum, glow, share, seed, top=262143):
    """Small dim cells and large glowing ones; the stain is on a ``share`` of the large ones."""
    rng = np.random.default_rng(seed)
    large = rng.random(4000) < 0.4
    dye = rng.lognormal(9.5, 1, 4000) * large * (rng.random(4000) < share)
    light = np.outer(dye, spectrum) + np.outer(np.where(large, 1500, 200), glow)
    light += rng.normal(size=light.shape) * np.sqrt(900 + light)
    scatter = rng.normal(np.where(large, 120_000, 50_000), 5000)
    return np.column_stack([scatter, light.clip(max=top), np.arange(4000)]).astype("<f4")


@pytest.mark.parametrize("share", [0.05, 0.5, 1])
def test_spillover_despite_autofluorescence_saturation_and_rare_positives(tmp_path, share):
    glow = np.array([1, 0.8, 0.2])
    for name, row in zip("cab", range(3), strict=True):
        write_flow(
            tmp_path / f"{name}.fcs", tube(SPILL[row], glow, share, row, 60_000), markers=[], spill=None
        )
    write_flow(
        tmp_path / "x.fcs", tube(SPILL[0], glow, 0, 9), markers=[], **{"TUBE NAME": "Unstained Control"}
    )
    matrix = ck.pp.estimate_spillover(tmp_path)
    assert list(matrix.index) == list(matrix.columns) == CHANNELS[1:4]
    np.testing.assert_allclose(matrix, SPILL, atol=0.004)


def test_controls_that_cannot_be_used(tmp_path):
    for name, share in ("a", 0.5), ("b", 0.5), ("x", 0):
        write_flow(tmp_path / f"{name}.fcs", tube(SPILL[2], np.ones(3), share, 0))
    with pytest.raises(ck.InputError, match=r"'a.fcs', 'b.fcs' are brightest in 'APC-A'"):
        ck.pp.estimate_spillover(tmp_path, unstained="x")
    with pytest.raises(ck.InputError, match=r"(?s)'x.fcs'.*unstained="):
        ck.pp.estimate_spillover([tmp_path / "x.fcs"])


def test_spillover_of_real_controls_is_near_the_published_one(shared):
    """The matrix that flowCore ships with these controls."""
    theirs = [
        [1, 0.24, 0.032, 0.001],
        [0.008, 1, 0.14, 0.003],
        [0.009, 0.17, 1, 0.21],
        [0.001, 0.001, 0.003, 1],
    ]
    files = sorted((shared / "fcs/files").glob("bd_facscalibur_comp_control_*"))
    matrix = ck.pp.estimate_spillover(files, unstained=files[0].stem)
    assert list(matrix) == ["FL1-H", "FL2-H", "FL3-H", "FL4-H"]
    np.testing.assert_allclose(matrix.iloc[[0, 1, 3]], np.delete(theirs, 2, axis=0), atol=0.007)
    # 7-AAD is dim, and its ratios fall with brightness, so they depend on the gate.
    np.testing.assert_allclose(matrix.iloc[2], theirs[2], atol=0.1)
    robust = ck.pp.estimate_spillover(files, unstained=files[0].stem, method="autospill")
    np.testing.assert_allclose(robust, matrix, atol=0.01)


def test_unmixing_recovers_dyes_and_takes_out_autofluorescence(tmp_path):
    spectra = pd.DataFrame([bump(5), bump(8), bump(22), bump(9, 10)], ["CD3 BV421", "CD4 BV510", "PE", "AF"])
    channels = ["FSC-A", *DETECTORS, "Time"]
    for seed, (name, spectrum) in enumerate(spectra.iterrows()):
        values = tube(spectrum, spectra.loc["AF"], 0.5 * (name != "AF"), seed)
        write_flow(
            tmp_path / f"controls/{name.replace('AF', 'Unstained')} (Cells).fcs", values, channels, [], None
        )
    found = ck.pp.estimate_spectra(tmp_path / "controls")
    np.testing.assert_allclose(found.loc[spectra.index[:3]], spectra[:3], atol=0.01)

    amounts = np.random.default_rng(0).lognormal([9, 9, 9, 8], 0.3, (200, 4)) * [1, 0, 1, 1]
    values = np.column_stack([np.arange(200), amounts @ spectra.to_numpy(), np.arange(200)]).astype("<f4")
    cells = ck.io.read_fcs(write_flow(tmp_path / "cells.fcs", values[:, ::-1], channels[::-1], [], None))
    found.to_csv(tmp_path / "spectra.csv")
    unmixed = ck.pp.unmix(cells, tmp_path / "spectra.csv")
    assert unmixed.var["role"].to_dict() == {
        "Time": "time",
        "FSC-A": "scatter",
        "CD3": "marker",
        "CD4": "marker",
        "PE": "marker",
        "AF": "other",
    }
    np.testing.assert_allclose(unmixed.X[:, 2:5], amounts[:, :3], rtol=0.01, atol=150)
    assert ck.pp.unmix(cells, found.drop("AF")).X[:, 3].mean() > 2000
    ck.pp.compensate(unmixed)
    ck.pp.arcsinh(unmixed)
    assert list(unmixed.var["arcsinh_cofactor"].dropna().index) == ["CD3", "CD4", "PE", "AF"]
    unmixed.write_h5ad(tmp_path / "unmixed.h5ad")
    with pytest.raises(ck.InputError, match="'PE', 'again' cannot be told apart"):
        ck.pp.unmix(cells, pd.concat([found, found.loc[["PE"]].set_axis(["again"])]))


def test_spectra_of_real_beads(shared):
    def study(name, dyes):
        cells = ck.io.read_study(sorted((shared / "fcs/files").glob(f"cytek_aurora_set_{name}_*")))
        names = {f"cytek_aurora_set_{name}_{dye.lower()}_beads": dye for dye in dyes}
        return cells, ck.pp.estimate_spectra(cells, names=names)

    cells, spectra = study("b", ["APC", "BV421", "PE"])
    assert spectra.idxmax(axis=1)[:3].to_dict() == {"APC": "R1-A", "BV421": "V1-A", "PE": "YG1-A"}
    assert spectra.loc["PE"].corr(study("a", ["PE", "SBUV605"])[1].loc["PE"]) > 0.99
    dyes = ck.pp.unmix(cells, spectra).to_df()[["APC", "BV421", "PE"]]
    for dye in dyes:
        medians = dyes[dyes[dye] > 100_000].median() - dyes[dyes.max(axis=1) < 5000].median()
        assert (medians.drop(dye).abs() < 0.002 * medians[dye]).all()
