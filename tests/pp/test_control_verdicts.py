import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from benchmarks.unmixing import sheet_of, twins
from cytokit.methods.spillover.autofluorescence import cosines
from tests.spectral import SPECTRA, events, single, write, write_controls


@pytest.fixture
def sheet(tmp_path):
    return write_controls(tmp_path)


def test_a_sheet_names_the_dyes_and_their_channels(sheet):
    spectra = ck.pp.estimate_spectra(sheet)
    assert list(spectra.index) == [*SPECTRA.index, "AF"]
    np.testing.assert_allclose(spectra[:5], SPECTRA, atol=0.004)
    assert set(ck.get.control_verdicts(spectra)["verdict"]) == {"good"}
    cells = ck.io.read_study(sheet)
    pd.testing.assert_frame_equal(ck.pp.estimate_spectra(cells), spectra)
    assert list(ck.pp.unmix(cells, spectra).var_names[3:]) == list(spectra.index)
    assert list(ck.pp.unmix(cells, spectra, name_by="marker").var_names[3:5]) == ["CD3", "CD4"]


def test_an_unstained_tube_needs_no_row(sheet):
    pd.read_csv(sheet)[:5].rename(columns={"dye": "Fluorochrome"}).to_csv(sheet, sep=";", index=False)
    assert list(ck.pp.estimate_spectra(sheet).index) == [*SPECTRA.index, "AF"]
    (sheet.parent / "tube5.fcs").unlink()
    with pytest.raises(ck.InputError, match=r"tube5\.fcs"):
        ck.pp.estimate_spectra(sheet)


@pytest.mark.parametrize(
    ("values", "volts", "verdict", "used"),
    [
        (single("APC", level=220), 300, "too dim", True),
        (single("none", seed=9), 300, "too dim", False),
        (single("APC", share=0.01), 300, "too few positives", True),
        (single("none", glow=30), 300, "like autofluorescence", False),
        (single("APC", top=35_000), 300, "saturated", True),
        (single("APC", level=1e6, top=35_000), 300, "saturated", False),
        (
            events(3e4 * np.eye(10, 5)[np.arange(1500) % 10]),
            300,
            "more than one colour",
            True,
        ),
        (single("APC"), 330, "other gains", True),
        (single("APC")[:0], 300, "too few events", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_control_is_named_and_hides_no_other(sheet, caplog, values, volts, verdict, used):
    write(sheet.parent / "tube4.fcs", values, volts)
    spectra = ck.pp.estimate_spectra(sheet)
    table = ck.get.control_verdicts(spectra)
    assert verdict in table.loc["tube4", "verdict"]
    assert any("tube4.fcs" in line and verdict in line for line in caplog.messages)
    assert used == ("APC" in spectra.index)
    assert set(table["verdict"].drop("tube4")) == {"good"}
    np.testing.assert_allclose(spectra[:4], SPECTRA[:4], atol=0.004)


@pytest.mark.parametrize(
    ("typed", "slip", "message"),
    [("tube1.fcs", "", "no file in line '3'"), ("CD4,tube5", "CD4,tube0", "also makes it")],
)
def test_slips_in_the_sheet(sheet, typed, slip, message):
    sheet.write_text(sheet.read_text().replace(typed, slip))
    with pytest.raises(ck.InputError, match=message):
        ck.pp.estimate_spectra(sheet)


def test_samples_of_other_gains(sheet, caplog):
    cells = ck.io.read_fcs(write(sheet.parent / "late.fcs", events(np.zeros((50, 5))), volts=350))
    assert ck.get.control_verdicts(sheet, samples=cells)["verdict"].str.contains("V3-A 300, not 350").all()
    ck.pp.unmix(cells, ck.pp.estimate_spectra(sheet))
    assert "'late' had other gains than the controls" in caplog.text


def test_a_dye_given_twice_names_both_files(sheet):
    write(sheet.parent / "again.fcs", single("PE", seed=8))
    table = sheet.read_text()
    sheet.write_text(f"{table}again.fcs,pe,,tube5.fcs\n")
    with pytest.raises(ck.InputError, match=r"'tube3.fcs', 'again.fcs'"):
        ck.pp.estimate_spectra(sheet)
    sheet.write_text(f"{table}again.fcs,CD20 PE,,tube5.fcs\n")
    spectra = ck.pp.estimate_spectra(sheet)
    assert ck.get.control_verdicts(spectra).loc["again", "verdict"] == "the same spectrum as tube3.fcs"
    with pytest.raises(ck.InputError, match=r"cannot be told apart.*'tube3.fcs', 'again.fcs'"):
        ck.pp.unmix(ck.io.read_study(sheet), spectra)


def test_carry_over_in_the_unstained_tube_is_passed_over(sheet):
    write(sheet.parent / "tube5.fcs", single("PE", share=0.01, seed=5))
    spectra = ck.pp.estimate_spectra(sheet)
    assert set(ck.get.control_verdicts(spectra)["verdict"]) == {"good"}
    np.testing.assert_allclose(spectra[:5], SPECTRA, atol=0.004)


@pytest.mark.slow
def test_every_real_cell_control_is_like_its_bead_twin(shared):
    cells, beads = (ck.pp.estimate_spectra(half) for half in twins(sheet_of("aurora_controls")))
    assert len(beads) == 29
    assert np.diag(cosines(cells.loc[beads.index].to_numpy(), beads.to_numpy())).min() > 0.97


def test_hard_real_controls_in_a_folder(shared):
    folder = shared / "data/aurora_controls/fcs"
    dyes = "CD25 PE-Cy5", "CD26 PerCP-Cy5.5", "CCR4 BUV615", "CD7 BV711", "VD2 BUV661"
    blanks = sorted(folder.glob("*Unstained*"))
    cells, beads = (
        ck.pp.estimate_spectra([*(folder / f"DR_{dye} ({carrier}).fcs" for dye in dyes), *blanks])
        for carrier in ("Cells", "Beads")
    )
    assert np.diag(cosines(cells.to_numpy(), beads.to_numpy())).min() > 0.97
    assert set(ck.get.control_verdicts(cells)["verdict"]) == {"good"}
    assert ck.get.control_verdicts(beads)["verdict"].str.startswith("other gains").all()


def test_unstained_beads_give_no_autofluorescence_whatever_their_name(shared, tmp_path, caplog):
    folder = shared / "data/flowspecs/fcs"
    for name, file in ("PE", "Beads_PE_X"), ("unstained", "Beads_unstained"):
        ck.io.write_fcs(ck.io.read_fcs(folder / f"{file}.fcs"), tmp_path / f"{name}.fcs")
    assert list(ck.pp.estimate_spectra(tmp_path).index) == ["PE"]
    assert "no unstained tube of cells" in caplog.text


def test_pooled_metal_beads(shared):
    folder = shared / "reference/catalyst"
    matrix, theirs = (
        ck.pp.estimate_spillover(folder / "ss_exp.fcs"),
        pd.read_csv(folder / "expected/spillover.csv", index_col=0),
    )
    np.testing.assert_allclose(matrix.loc[theirs.index, theirs.columns], theirs, atol=0.002)
