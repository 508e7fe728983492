import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from benchmarks.mass import DRIFTS, drift_left, finck_errors
from tests import mass_runs as runs


def run(level=1.0, n=6000, **options):
    return runs.acquisition(n, sensitivity=lambda t: level + 0 * t, **options)[0]


def test_factors_are_the_matlab_normalisers(shared):
    for errors in finck_errors().values():
        # A few pairs are different events with one time.
        assert len(errors) > 1600 and errors.abs().median() < 0.001 and errors.abs().quantile(0.99) < 0.01


@pytest.mark.parametrize("name", ["V1", "V2"])
def test_factors_are_catalysts_given_its_beads_and_baseline(shared, name):
    cells = ck.io.read_fcs(shared / f"reference/catalyst/raw_data_{name}.fcs")
    expected = pd.read_parquet(shared / f"reference/catalyst/expected/raw_data_{name}_k50.parquet")
    counts = pd.DataFrame(cells.X.astype(float), columns=list(cells.var["channel"]))
    baseline = counts.loc[expected["is_bead"], list(runs.BEADS["eq4"])].mean()
    ck.pp.normalize_beads(cells, is_bead=expected["is_bead"].to_numpy(), baseline=baseline, window=50)
    np.testing.assert_allclose(cells.obs["bead_factor"], expected["factor"], rtol=1e-6)
    ck.pp.normalize_beads(cells)
    theirs = (expected["is_bead"] | expected["remove"]).to_numpy()
    assert cells.obs["is_bead"][theirs].all() and cells.obs["is_bead"].sum() <= theirs.sum() + 5


@pytest.mark.parametrize("drift", DRIFTS)
def test_a_threefold_drift_is_removed(drift):
    assert drift_left(DRIFTS[drift], n=30_000, share=0.2) < 0.02


@pytest.mark.parametrize("kind", runs.BEADS)
def test_each_kind_of_bead_is_found_and_only_masses_change(kind):
    counts, truth = runs.acquisition(6000, beads=kind, sensitivity=DRIFTS["straight"])
    ck.pp.normalize_beads(cells := runs.as_cells(a=counts))
    assert len(ck.get.bead_baseline(cells)) == len(runs.BEADS[kind])
    assert np.mean(cells.obs["is_bead"] != (truth == runs.BEAD)) < 0.001
    scaled = counts.mul(cells.obs["bead_factor"].to_numpy(), axis=0)
    np.testing.assert_array_equal(cells.X, scaled.assign(Time=counts["Time"], Event_length=20))


def test_a_saved_baseline_puts_a_later_batch_on_the_same_scale(tmp_path):
    ck.pp.normalize_beads(first := runs.as_cells(a=run(), b=run(1.2, rng=1)))
    ck.get.bead_baseline(first).to_csv(tmp_path / "baseline.csv")
    ck.pp.normalize_beads(later := runs.as_cells(c=run(0.4, rng=2)), baseline=tmp_path / "baseline.csv")
    medians = [np.median(cells[:, "Ir193Di"].X) for cells in (first, later)]
    assert medians[1] == pytest.approx(medians[0], rel=0.02)
    assert "as bright as the baseline" in ck.get.beads(later)["reason"]["c"]


def test_dim_few_and_missing_beads_are_flagged(caplog, tmp_path):
    stops = pd.concat([run(n=3000), run(n=3000, share=0)]).assign(Time=np.arange(6000, dtype=np.float32))
    cells = runs.as_cells(
        a=run(), b=run(rng=1), dim=run(0.3), few=run(share=0.01), no=run(share=0.002), gap=stops
    )
    ck.pp.normalize_beads(cells)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    reasons = ck.get.beads(cells := anndata.read_h5ad(tmp_path / "cells.h5ad"))["reason"]
    assert reasons["a"] == reasons["b"] == "" and "30% as bright" in reasons["dim"]
    assert "rest on only" in reasons["few"] and "without beads" in reasons["gap"]
    assert "not normalised" in reasons["no"] and "'no': It has only" in caplog.text
    assert (cells.obs["bead_factor"][cells.obs["sample"] == "no"] == 1).all()
    before, after = (np.nanmin(ax.lines[0].get_ydata()) for ax in ck.pl.beads(cells).axes)
    assert before < 0.35 * after


@pytest.mark.parametrize("name", ["bodenmiller_bcrxl", "himc_pbmc_mass"])
def test_cells_are_never_taken_for_beads(shared, name):
    # One of Bodenmiller's samples is barcoded in all five masses of beta beads.
    cells = ck.datasets.load(name)
    with pytest.raises(ck.InputError, match="fewer than 20 beads"):
        ck.pp.normalize_beads(cells, force=True)
    assert "normalized" not in cells.layers


def test_normalised_files_are_left_alone_and_set_the_scale(tmp_path):
    drifting = runs.acquisition(6000, sensitivity=DRIFTS["straight"])[0]
    done = runs.save(tmp_path / "a.fcs", drifting, FLUIDIGMNORMALIZED="True")
    ck.pp.normalize_beads(
        cells := ck.io.read_study([done, runs.save(tmp_path / "un-normalized.fcs", run(2))])
    )
    factors = cells.obs.groupby("sample", observed=True)["bead_factor"]
    assert (factors.get_group("a") == 1).all()
    assert factors.median().iloc[1] == pytest.approx(1 / 3, rel=0.1)
    ck.pp.normalize_beads(gated := ck.io.read_fcs(runs.save(tmp_path / "b_normalized.fcs", run(share=0))))
    np.testing.assert_array_equal(gated.layers["normalized"], gated.layers["raw"])
    ck.pp.normalize_beads(cells, force=True)
    assert (ck.get.beads(cells)["status"] == "normalized").all()


def test_later_steps_read_the_normalised_counts(tmp_path):
    cells = runs.as_cells(a=run(), b=run(2))
    ck.pp.arcsinh(cells)
    ck.pp.normalize_beads(cells)
    assert "arcsinh" not in cells.layers
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    ck.pp.normalize_beads(cells)
    np.testing.assert_allclose(
        cells[:, "CD3"].X, np.arcsinh(cells[:, "CD3"].layers["normalized"] / 5), rtol=1e-5
    )


def test_a_clock_that_starts_again_keeps_the_two_runs_apart():
    ck.pp.normalize_beads(cells := runs.as_cells(a=pd.concat([run(), run(0.5, rng=1)])))
    first, second = np.median(cells.obs["bead_factor"].to_numpy().reshape(2, -1), axis=1)
    assert second / first == pytest.approx(2, rel=0.02)
