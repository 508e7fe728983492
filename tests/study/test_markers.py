import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytokit as ck
from cytokit._study.markers import match_markers


def pairs(*arguments):
    table = match_markers(*arguments).dropna()
    return dict(zip(table["wanted"], table["found"], strict=True))


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        ("HLA-DR", "HLA.DR", "spelling"),
        ("HLA-DR", "hladr", "spelling"),
        ("CD235ab", "CD235a-b", "spelling"),
        ("TCRgd", "TCR γ/δ", "spelling"),
        ("CD45RA", "CD45 RA", "spelling"),
        ("CD11b", "209Bi_CD11b", "tag"),
        ("CD3", "CD3(Cd110)Dd", "tag"),
        ("CD3", "110_114-CD3", "tag"),
        ("CD117", "111Cd_CD117", "tag"),
        ("CD4", "CD4 PerCP-Cy5.5", "tag"),
        ("CD8", "APC-H7 CD8", "tag"),
        ("CD19 BV421-A", "Nd142Di_CD19", "tag"),
        ("CD27", "CD27 Alexa Fluor 700", "tag"),
        ("CD14", "CD14_TotalSeqB", "tag"),
        ("CD56", "anti-human CD56", "tag"),
        ("CD3", "CD3:UCHT1|CD3E|AHS0231|pAbO", "tag"),
        ("CXCR4", "CD184", "synonym"),
        ("CCR7 PE", "159Tb_CD197", "synonym"),
        ("PD1", "CD279 (PD-1)", "synonym"),
        ("CD8", "CD8α", "synonym"),
        ("F4/80", "F480", "synonym"),
        ("CD4", "CD4-1", "copy"),
    ],
)
def test_one_antigen_under_two_names(one, other, kind):
    assert match_markers([one], ["CD999", other]).iloc[0].tolist() == [one, other, kind]
    assert pairs([other], [one]) == {other: one}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CD4", "CD45"),
        ("CD4", "CD41"),
        ("CD4.1", "CD41"),
        ("CD45", "CD45RA"),
        ("CD45", "CD45 RA"),
        ("CD45.1", "CD45.2"),
        ("CD11b", "CD11c"),
        ("CD8", "CD8b"),
        ("CD3", "CD3/CD19"),
        ("CD16", "CD16_32"),
        ("FITC-A", "PE-A"),
        ("FSC-A", "FSC-H"),
        ("CD3 FITC", "CD4 FITC"),
        ("STAT3", "pSTAT3"),
    ],
)
def test_different_antigens_stay_apart(one, other):
    assert pairs([one], [other]) == pairs([other], [one]) == {}


@given(st.integers(1, 371), st.integers(1, 371), st.sampled_from(["{}", "141Pr_{}", "{} BV605", "ADT-{}"]))
def test_cd_numbers_match_only_themselves(one, other, style):
    assert bool(pairs([f"CD{one}"], [style.format(f"CD{other}")])) == (one == other)
    assert pairs([f"CD{one}"], [style.format(f"CD{one}")])


def test_dropped_markers_of_both_sides_are_listed():
    table = match_markers(["CD3", "CD4"], ["CD8", "CD3"])
    assert table.values.tolist() == [
        ["CD3", "CD3", "name"],
        ["CD4", None, "dropped"],
        [None, "CD8", "dropped"],
    ]


def test_an_ambiguous_match_is_an_error_that_a_map_settles():
    panel = ["CD4 FITC", "CD4 PE"]
    for sides in (["CD4"], panel), (panel, ["CD4"]), (["CD4"], ["CD4", "CD4"]):
        with pytest.raises(ck.InputError, match="ambiguous"):
            match_markers(*sides)
    assert pairs(["CD4"], [*panel, "CD4"]) == {"CD4": "CD4"}
    for marker_map in {"CD4": "CD4 PE"}, {"CD4 PE": "CD4"}, {"CD4 FITC": None}:
        assert pairs(["CD4"], panel, marker_map) == {"CD4": "CD4 PE"}


@pytest.mark.parametrize(
    ("marker_map", "message"),
    [({"a": "z"}, "no marker 'z'"), ({"a": "b"}, "same panel"), ({"a": "c", "b": "c"}, "twice")],
)
def test_a_faulty_map_is_refused(marker_map, message):
    with pytest.raises(ck.InputError, match=message):
        match_markers(["a", "b"], ["c"], marker_map)
