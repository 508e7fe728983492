import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from benchmarks.unmixing import sheet_of
from cytokit._study.unmixing import read_spectra
from cytokit.methods.spillover.autofluorescence import robust_sd
from tests.fcs_files import CHANNELS, SPILL, write_flow
from tests.spectral import DETECTORS, SPECTRA, events, write, write_controls

DYES = list(SPECTRA.index)


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return write_controls(tmp_path_factory.mktemp("controls"))


@pytest.fixture(scope="module")
def spectra(sheet):
    return ck.pp.estimate_spectra(sheet)


@pytest.fixture
def blank(tmp_path):
    return ck.io.read_fcs(write(tmp_path / "blank.fcs", events(np.zeros((1500, 5)), seed=20)))


def dyes_of(cells, spectra, added=0, **options):
    cells = cells.copy()
    columns = cells.var_names.get_indexer(list(read_spectra(spectra).columns))
    cells.layers["raw"][:, columns] += np.float32(added)
    unmixed = ck.pp.unmix(cells, spectra, **options)
    return unmixed.X[:, unmixed.var["kind"].isin(["stain", "viability"]).to_numpy()]


def test_each_cell_loses_its_own_autofluorescence(blank, spectra):
    ordinary, own, default = (dyes_of(blank, spectra, method=it) for it in ("ols", "percell", None))
    assert np.median(own.std(axis=0) / ordinary.std(axis=0)) < 0.5
    assert (default.std(axis=0) < 1.02 * own.std(axis=0)).all()
    assert np.abs(default.mean(axis=0)).max() < 10
    assert ck.pp.unmix(blank, spectra)[:, "AF"].X.min() > 200


@pytest.mark.parametrize("level", [30, 300, 300_000])
def test_a_planted_dye_comes_back_whole_in_every_cell(blank, spectra, level):
    gained = dyes_of(blank, spectra, level * spectra.loc["FITC"].to_numpy()) - dyes_of(blank, spectra)
    assert np.quantile(np.abs(gained[:, 2] / level - 1), 0.99) < 0.01


@pytest.mark.parametrize("share", [1, 0.3])
def test_a_faint_dye_does_not_shift_the_mean_of_its_neighbour(tmp_path, spectra, share):
    """Only the second sample has it, on all its cells or on those with a bright dye."""
    tubes = [write(tmp_path / f"{n}.fcs", events(np.zeros((8000, 5)), seed=30)) for n in range(2)]
    cells = ck.io.read_study(tubes)
    spread = dyes_of(cells, spectra, method="percell").std(axis=0)
    is_marked, is_second = np.tile(np.arange(8000) < share * 8000, 2), np.arange(16_000) >= 8000
    added = np.outer(is_marked & is_second, 1.5 * spread[2] * spectra.loc["FITC"])
    dyes = dyes_of(cells, spectra, added + np.outer(is_marked, 5000 * spectra.loc["APC"]))
    shifts = (dyes[is_marked & is_second].mean(axis=0) - dyes[is_marked & ~is_second].mean(axis=0)) / spread
    np.testing.assert_allclose(shifts, [0, 0, 1.5, 0, 0], atol=0.06)


def test_a_viability_dye_in_two_detectors_is_no_spillover_error(shared):
    cells = ck.datasets.load("activation_mouse")[::4].copy()
    ck.pp.compensate(cells)
    assert ck.get.spillover_errors(cells).empty


def test_an_event_that_is_off_scale_in_some_detectors_keeps_its_dyes(tmp_path, spectra):
    amounts = np.outer(np.ones(300), [0, 0, 400_000, 0, 0])
    dyes = dyes_of(ck.io.read_fcs(write(tmp_path / "a.fcs", events(amounts, top=262_143))), spectra)
    np.testing.assert_allclose(np.median(dyes, axis=0), amounts[0], atol=8000)


def test_weighted_least_squares_has_one_set_of_weights(sheet, spectra):
    cells = ck.io.read_study(sheet)
    light = cells[:, DETECTORS].X.astype(float)
    model = ck.pp.fit_unmixing(cells, spectra, method="wls")
    np.testing.assert_allclose(model.weights[:28], 1 / light.mean(axis=0)[:28], rtol=1e-6)
    roots = np.sqrt(model.weights)
    expected = np.linalg.lstsq((spectra.to_numpy() * roots).T, (light * roots).T)[0].T
    np.testing.assert_allclose(ck.pp.unmix(cells, model).X[:, 3:], expected, rtol=1e-5, atol=0.01)


def test_a_saved_model_gives_the_same_on_any_part_and_cores(blank, spectra, tmp_path):
    ck.pp.fit_unmixing(blank, spectra).save(tmp_path / "model.npz")
    whole, part = (
        ck.pp.unmix(blank, spectra),
        ck.pp.unmix(blank[7:90], ck.io.read_model(tmp_path / "model.npz"), n_jobs=1),
    )
    np.testing.assert_allclose(part.X, whole.X[7:90], atol=0.05)
    assert list(part.obs_names) == list(blank.obs_names[7:90])
    assert ck.pp.unmix(blank[:0], spectra).shape == (0, 9)


def test_a_file_of_spectra_needs_the_unstained_cells_again(blank, sheet, spectra, tmp_path):
    spectra.to_csv(file := tmp_path / "spectra.csv")
    assert ck.pp.fit_unmixing(blank, file).method == "ols"
    with pytest.raises(ck.InputError, match="unstained="):
        ck.pp.unmix(blank, file, method="percell")
    again = dyes_of(blank, file, unstained=sheet.parent / "tube5.fcs")
    assert np.median(np.abs(again - dyes_of(blank, spectra))) < 1


def test_gain_changes_nothing_and_a_missing_value_spoils_one_event(blank, sheet, spectra):
    controls, before = ck.io.read_study(sheet), dyes_of(blank, spectra)
    for cells in controls, blank:
        cells.layers["raw"][:, 2:32] *= 16
    blank.layers["raw"][3, 5] = np.nan
    before[3] = np.nan
    np.testing.assert_allclose(dyes_of(blank, ck.pp.estimate_spectra(controls)) / 16, before, atol=0.5)


@pytest.mark.parametrize(("name", "limit"), [("aurora_controls", 0.7), ("flowspecs", 0.85)])
def test_real_negatives_are_narrower_and_dim_signals_clearer(shared, name, limit):
    sheet = sheet_of(name)
    is_blank = sheet["dye"] == "unstained"
    cells = ck.io.read_study(list(sheet["file"][is_blank & (sheet["carrier"] == "cells")]))
    stained = sheet[~is_blank].sort_values("carrier").drop_duplicates("dye")
    dyes = ck.pp.estimate_spectra(stained, autofluorescence=False)
    ordinary, default = (
        ck.pp.fit_unmixing(cells, dyes, method=it, unstained=cells[::2]) for it in ("ols", None)
    )
    usual, empty = robust_sd(dyes_of(cells[1::2], ordinary)), dyes_of(cells[1::2], default)
    assert np.median(robust_sd(empty) / usual) < limit
    assert (robust_sd(empty) / usual).max() < 1
    planted = dyes_of(cells[1::2], default, 3 * usual @ dyes.to_numpy())
    np.testing.assert_allclose(np.median(planted, axis=0), 3 * usual, rtol=0.13)


def test_the_known_error_of_a_real_panel_is_named(shared):
    folder = shared / "data/flowspecs"
    spectra = ck.pp.estimate_spectra(folder / "controls.csv")
    cells = ck.pp.unmix(ck.io.read_fcs(folder / "fcs/fullPanel.fcs"), spectra, name_by="marker")
    errors = ck.get.spillover_errors(cells)
    assert ["CD56", "IgM", "over-corrected"] in errors[["source", "target", "verdict"]].to_numpy().tolist()
    assert len(errors) <= 5
    ck.pp.arcsinh(cells)
    pd.testing.assert_frame_equal(ck.get.spillover_errors(cells), errors, rtol=0.02)
    assert len(ck.pl.nxn(cells).patches) == len(errors)


def test_measures_of_a_panel(sheet, spectra):
    two = pd.DataFrame([[1, 0, 0], [0.6, 0.8, 0]], ["a", "b"], ["x", "y", "z"])
    assert ck.get.similarity(two).loc["a", "b"] == pytest.approx(0.6)
    assert ck.get.complexity(two) == pytest.approx(np.linalg.cond([[1, 0], [0.75, 1]]))
    assert ck.get.dye_overlap(two)["noise_growth"].tolist() == pytest.approx([1.25, 1.25])
    indices, spread = ck.get.stain_indices(sheet), ck.get.spreading(sheet, spectra)
    assert list(indices.index) == list(indices.columns) == list(spread.columns) == DYES
    assert np.diag(indices).min() > 30
    assert np.abs(indices - np.diag(np.diag(indices))).max().max() < 0.5
    assert spread.loc["BV421"].idxmax() == "BV510"
    wrong = spectra.copy()
    wrong.loc["PE"] += 0.05 * spectra.loc["APC"]
    assert ck.get.stain_indices(sheet, wrong).loc["PE", "APC"] < -5
    first = ck.get.matrix_differences(spectra, wrong).iloc[0]
    assert (first["dye"], first["detector"], round(first["difference"], 3)) == ("PE", "V26-A", 0.05)

    assert [it.get_text() for it in ck.pl.spectra(spectra, other=wrong).get_yticklabels()][-1] == "APC"
    assert f"{ck.get.complexity(spectra):.1f}" in ck.pl.similarity(spectra).get_title()
    for ax, table in (ck.pl.spreading(sheet, spectra), spread), (ck.pl.stain_indices(sheet), indices):
        np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), table)
    assert ck.pl.matrix_differences(spectra, wrong).images[0].get_array().max() == pytest.approx(5)


def test_changing_one_entry_mends_the_pair_that_was_named(tmp_path):
    rng = np.random.default_rng(0)
    dyes = rng.lognormal(9, 0.5, (4000, 1)) * np.eye(4, 3)[rng.integers(4, size=4000)]
    light = dyes @ SPILL + rng.normal(0, 50, dyes.shape)
    written = SPILL + 0.1 * np.outer([1, 0, 0], [0, 1, 0])
    values = np.column_stack([np.ones(4000), light, np.arange(4000)]).astype("<f4")
    cells = ck.io.read_fcs(write_flow(tmp_path / "a.fcs", values, spill=written))
    ck.pp.compensate(cells)
    ((source, target, slope),) = ck.get.spillover_errors(cells)[
        ["source_channel", "target_channel", "slope"]
    ].to_numpy()
    assert [source, target] == CHANNELS[1:3]
    now, changed = (
        it.lines[0].get_ydata()[-1] for it in ck.pl.spillover_edit(cells, "CD3", target, 0.35 + slope).axes
    )
    assert now < -1
    assert abs(changed) < 0.3
    ck.pp.compensate(cells, ck.pp.edit_spillover(tmp_path / "a.fcs", source, target, 0.35 + slope))
    assert ck.get.spillover_errors(cells).empty
    with pytest.raises(ck.InputError, match=r"0\.12 for 12%"):
        ck.pp.edit_spillover(tmp_path / "a.fcs", source, target, 25)
