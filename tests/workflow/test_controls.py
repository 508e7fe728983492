import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.workflow._cli import main
from tests import simulated
from tests.spectral import events, single, write, write_controls


def test_raw_spectral_files_are_unmixed_as_by_hand(tmp_path):
    controls, rng = write_controls(tmp_path / "controls"), np.random.default_rng(0)
    for name in "ab":
        amounts = np.eye(5)[rng.integers(5, size=1000)] * rng.lognormal(10, 0.3, (1000, 1))
        write(tmp_path / f"study/{name}.fcs", events(amounts, seed=ord(name)))
    panel = pd.DataFrame({"channel": ["BV421", "BV510", "FITC", "PE", "APC"], "marker": list("VWXYZ")})
    options = {"out": tmp_path / "out", "controls": controls, "panel": panel, "quality_control": False}
    ck.workflow.run(tmp_path / "study", **options)
    cells = ck.workflow.open_run(tmp_path / "out").cells()
    assert list(cells.var_names[3:]) == [*"VWXYZ", "AF"]
    by_hand = ck.pp.unmix(
        raw := ck.io.read_study(tmp_path / "study"), spectra := ck.pp.estimate_spectra(controls)
    )
    np.testing.assert_allclose(cells.layers["raw"], by_hand.X, atol=0.1)
    assert set(pd.read_csv(tmp_path / "out/controls.csv")["verdict"]) == {"good"}

    ck.pp.fit_unmixing(raw, spectra, method="ols").save(tmp_path / "model.npz")
    before = ck.workflow.open_run(tmp_path / "out").supercells.layers["raw"]
    after = ck.workflow.run(tmp_path / "study", **options | {"controls": tmp_path / "model.npz"}).supercells
    assert not np.array_equal(before, after.layers["raw"])

    write(tmp_path / "controls/tube4.fcs", single("none", seed=9))
    with pytest.raises(ck.InputError, match=r"'tube4.fcs': too dim"):
        ck.workflow.run(tmp_path / "study", **options)


@pytest.mark.slow
def test_uncompensated_files_get_their_controls_matrix(tmp_path):
    rng = np.random.default_rng(0)
    _, scatter, stains = simulated.draw(3000, rng)
    simulated.write_file(tmp_path / "a.fcs", scatter, stains @ simulated.SPILL)
    for at, row in enumerate(simulated.SPILL):
        light = np.outer(rng.lognormal(9, 0.3, 600) * (np.arange(600) % 2), row) + rng.normal(
            0, 60, (600, 10)
        )
        simulated.write_file(tmp_path / f"controls/beads {at}.fcs", scatter[:600], light)
    out = tmp_path / "out"
    main(["run", str(tmp_path / "a.fcs"), "--controls", str(tmp_path / "controls"), "--out", str(out)])
    np.testing.assert_allclose(ck.io.read_spillover(out / "spillover.csv"), simulated.SPILL, atol=0.004)
    assert ck.get.spillover_errors(ck.workflow.open_run(out).cells()).empty


@pytest.mark.slow
def test_a_real_spectral_study(shared, tmp_path):
    folder = shared / "data/flowspecs"
    cells = ck.workflow.run(
        folder / "fcs/fullPanel.fcs", out=tmp_path, controls=folder / "controls.csv"
    ).cells()
    positive = cells.to_df()[["CD3", "CD19", "CD14"]] > 2
    assert positive.mean().between([0.5, 0.02, 0.1], [0.75, 0.08, 0.3]).all()
    assert (positive.sum(axis=1) > 1).mean() < 0.02
