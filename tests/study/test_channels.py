import os
import subprocess
import sys

import pytest

import cytokit as ck
from cytokit._study.channels import describe_channels, numbered
from cytokit._vocabulary.channels import clean_marker, instrument_type


@pytest.mark.parametrize(
    ("channel", "label", "name"),
    [
        ("Bi209Di", "209Bi_CD11b", "CD11b"),
        ("Nd142Di", "Nd142_CD19 (v)", "CD19"),
        ("(Ho165)Di", "EGFR-165 (v) (v2)", "EGFR"),
        ("Nd142Di", "142Nd", ""),
        ("CD45(In115)Dd", "", "CD45"),
        ("Gd(155.922)-Dual", "156-pZAP70/Syk", "pZAP70/Syk"),
        ("Sm152Di", "4-1BB", "4-1BB"),
        ("PE-A", "CD110", "CD110"),
        ("PE-A", "pCD3z Y142", "pCD3z Y142"),
        ("PE-A", "HLA-A", "HLA-A"),
        ("FL2-A", "CD8 PerCP-Cy5.5-A", "CD8"),
        ("V450-A", "CD14/VIVID", "CD14/VIVID"),
        ("FL1-H", "FL1-Height", ""),
        ("FL1-A", "CD4 Cy5", "CD4"),
        ("FL1-A", "CD4 cFluor V450", "CD4"),
        ("Ta181Di", "CD45_181Ta", "CD45"),
        ("FL1-A", "CD8 Brilliant Violet 605™", "CD8"),
        ("FL1-A", "Pacific Blue CD3", "CD3"),
        ("FL9 INT LOG", "CD19-APCA750", "CD19"),
        ("FL1-A", "CD4 NovaFluor Blue 610-70S", "CD4"),
        ("FL1-A", "CD27 (Spark NIR 685)", "CD27"),
        ("PE-A", "Granzyme A", "Granzyme A"),
        ("PE-A", "p38", "p38"),
        ("PE-A", "B220 PE", "B220"),
        ("PE-A", "pSTAT1 Y701", "pSTAT1 Y701"),
        ("PE-A", "Cd117", "Cd117"),
        ("CD4 FITC-A", "", "CD4"),
    ],
)
def test_clean_names(channel, label, name):
    assert clean_marker(label, channel) == name


@pytest.mark.parametrize(
    ("channels", "labels", "kinds"),
    [
        (["FL1-A", "FL1-H", "FL1-W", "BSC-A"], ["CD3"] * 4, ["stain", "duplicate", "width", "scatter"]),
        (["FL1 Lin", "FL1 Log"], ["", ""], ["duplicate", "stain"]),
        (["PE-A", "Comp-PE-A"], ["CD3", "CD3"], ["duplicate", "stain"]),
        (
            ["PE-A", "APC-A", "GFP-A", "AF-A"],
            ["CD3", "", "", ""],
            ["stain", "empty", "stain", "autofluorescence"],
        ),
        (["Eu151Di", "Eu153Di"], ["151Eu_CD123_Bead", "153Eu_Bead"], ["stain", "bead"]),
    ],
)
def test_kinds(channels, labels, kinds):
    var = describe_channels(channels, labels)
    assert list(var["kind"]) == kinds and var.index.is_unique


def test_many_filters_do_not_make_a_spectral_instrument():
    filters = [
        f"{laser}{wavelength}-A" for laser in ("UV", "V", "B", "R") for wavelength in range(450, 800, 50)
    ]
    assert instrument_type("FACSymphony", filters) == "conventional"
    assert instrument_type("", [f"B{n}-A" for n in range(1, 15)]) == "spectral"


def test_numbering_avoids_names_in_use():
    assert numbered(["a", "a", "a_2", "a"]) == ["a", "a_3", "a_2", "a_4"]


def kind_of(label):
    return describe_channels(["FL1-A", "FL2-A"], [label, "CD3"])["kind"].iloc[0]


@pytest.mark.parametrize(
    "label",
    [
        "PI-9",
        "DNA-PKcs",
        "FSCN1",
        "Clusterin",
        "Sortilin",
        "PI3K",
        "Livin",
        "LDLR",
        "Aquaporin",
        "BCL6",
        "BCMA",
        "TIM-3",
        "SSEA-4",
        "Bead-like CD4",
        "Drosha",
        "CD14/VIVID",
        "EQTN",
        "DNAM-1",
        "Timeless",
        "PI16",
        "FS7",
        "NaV1.5",
    ],
)
def test_stains_that_only_sound_like_something_else(label):
    assert kind_of(label) == "stain"
    if label != "FS7":  # as the name of a channel too, as in a table
        assert describe_channels([label, "CD3"], ["", ""])["kind"].iloc[0] == "stain"


@pytest.mark.parametrize(
    "label",
    [
        "Aqua",
        "ViViD",
        "LDNIR",
        "Fixable Blue",
        "cisPt1",
        "Hoechst-405",
        "L/D",
        "l_d aqua",
        "Live/Dead NIR",
        "Zombie UV",
        "FVS780",
        "FVS440UV",
        "FVD eF780",
        "eF780 viability",
        "7AAD",
        "DAPI",
        "Ghost Red 780",
        "ViaKrome 808",
        "LD",
        "Dump/LD",
    ],
)
def test_viability_dyes(label):
    assert kind_of(label) == "viability"


def test_dapi_shows_the_nucleus_beside_another_viability_dye():
    assert list(describe_channels(["A", "B"], ["DAPI", "Zombie NIR"])["kind"]) == ["dna", "viability"]


@pytest.mark.parametrize(
    ("name", "instrument", "markers"),
    [
        ("cytoflex", "conventional", ["FITC-A", "PE-A", "APC-A"]),
        ("sony_sa3800", "spectral", ["GFP"]),
        ("biorad_s3e", "conventional", ["FL1-AREA"]),
        ("ze5", "conventional", ["CD39", "CD25"]),
        ("bd_s8_dye_names", "spectral", ["FITC-A", "PE-A"]),
        ("mass_suffix", "mass", ["CD4", "CD19"]),
    ],
)
def test_instruments_and_their_markers(shared, name, instrument, markers):
    cells = ck.io.read_fcs(shared / f"faults/files/{name}.fcs")
    assert ck.get.files(cells)["instrument"].item() == instrument
    assert list(cells.var_names[cells.var["role"] == "marker"]) == markers


def test_users_extend_the_vocabulary(tmp_path):
    (own := tmp_path / "own.toml").write_text('[labels.viability]\nnames = ["Reaper ###"]')
    code = "from cytokit._vocabulary.channels import channel_kind as kind;"
    code += "print(kind('FL1', 'Reaper 520'), kind('FL1', 'PI'))"
    environment = os.environ | {"CYTOKIT_VOCABULARY": str(own)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [b"viability"] * 2
    )
