"""Written files behave in other software as the originals did."""

import json

import flowio
import numpy as np
import pytest

import cytokit as ck
from tests.fcs_files import CHANNELS, events, fcs_bytes, write_flow


def as_flowjo_reads(path):
    """Give keywords, values and the tops of axes as FlowJo and flowCore do: gain is not divided out."""
    data = flowio.FlowData(path, ignore_offset_error=True, use_header_offsets=True, nextdata_offset=0)
    text, values = data.text, data.as_array(preprocess=False).astype(float)
    tops = []
    for at in range(data.channel_count):
        decades, offset = map(float, text[f"p{at + 1}e"].split(","))
        tops.append(float(text[f"p{at + 1}r"]))
        if decades and data.data_type == "I":
            values[:, at] = (offset or 1) * 10 ** (decades * values[:, at] / tops[at])
            tops[at] = (offset or 1) * 10**decades
    return text, values, tops


@pytest.mark.filterwarnings("ignore:.*incorrect data offset")
def test_every_instrument_keeps_its_values_ranges_gains_and_hints(shared, tmp_path):
    files = json.loads((shared / "fcs/expected.json").read_text())["files"]
    compared = 0
    for name in (name for name, facts in files.items() if "channels" in facts):
        cells = ck.io.read_fcs(shared / "fcs/files" / name)
        ck.io.write_fcs(cells, tmp_path / "copy.fcs", layer="raw")
        again = ck.io.read_fcs(tmp_path / "copy.fcs")
        np.testing.assert_allclose(again.X, cells.X, 2e-7, err_msg=name)
        assert again.var.equals(cells.var), name
        old, new = ck.get.keywords(cells), ck.get.keywords(again)
        for n in range(1, cells.n_vars + 1):
            is_linear = not float(old.get(f"$P{n}E", "0").split(",")[0])
            for key in f"$P{n}D", f"P{n}DISPLAY", f"$P{n}V", f"$P{n}TYPE", *[f"$P{n}G"] * is_linear:
                assert not old.get(key) or new[key] == old[key], (name, key)
        if name.startswith(
            (
                "stratedigm",
                "bd_fortessa_blank",
                "partec_cyflow",
                "beckman_fc500_pnb10",
                "cytek_xp5",
                "cytof_wishbone",
            )
        ):
            continue  # flowio cannot read the original
        (_, values, tops), (_, copied, new_tops) = map(
            as_flowjo_reads, [shared / "fcs/files" / name, tmp_path / "copy.fcs"]
        )
        np.testing.assert_allclose(copied, values, 2e-7, err_msg=name)
        assert new_tops == pytest.approx(tops), name
        compared += 1
    assert compared == 40


@pytest.mark.parametrize(
    "workspace",
    [
        "gating/flowjo_flowsom_mouse/gating.wsp",
        "gating/flowjo_arcsinh/workspace.wsp",
        "gating/flowjo_simple_line/single_ellipse_51_events.wsp",
    ],
)
def test_a_workspace_gives_the_same_counts_on_the_copy(shared, tmp_path, workspace):
    tree, cells = ck.io.read_gates(shared / workspace), ck.io.read_study((shared / workspace).parent)
    ck.io.write_fcs(cells, tmp_path / "{sample}.fcs", layer="raw")
    copies = ck.io.read_study(tmp_path)
    for study in cells, copies:
        ck.tl.gate(study, tree)
    assert ck.get.gate_counts(copies).equals(ck.get.gate_counts(cells))


def test_logarithmic_channels_get_their_decades_whatever_the_events(tmp_path):
    stored = np.array([[512, 100, 700, 280, 1], [20, 0, 975, 3, 2]], ">u2")
    keywords = {f"$P{n}{key}": value for n in (2, 3, 4) for key, value in [("E", "4,0"), ("R", 1024)]}
    (tmp_path / "a.fcs").write_bytes(fcs_bytes(stored, CHANNELS, keywords=keywords))
    ck.io.write_fcs(ck.io.read_fcs(tmp_path / "a.fcs")[:, ::-1], tmp_path / "b.fcs")
    text, _, tops = as_flowjo_reads(tmp_path / "b.fcs")
    assert tops == [65536, 10_000, 10_000, 10_000, 65536]
    assert (text["p2d"], text["p2display"]) == ("Logarithmic,4,1", "LOG") and "p5d" not in text


def test_transformed_channels_get_one_range_for_the_study_and_no_hints(tmp_path):
    hints = {"P1DISPLAY": "LIN", "P2DISPLAY": "LOG", "$P2V": 450, "$P1G": 2, "$P2G": 2}
    for seed, name in enumerate("ab"):
        write_flow(tmp_path / f"in/{name}.fcs", events(30, seed).clip(max=10 ** (3 + 2 * seed)), **hints)
    cells = ck.io.read_study(tmp_path / "in")
    ck.pp.arcsinh(cells, cofactor=150)
    ck.io.write_fcs(cells, tmp_path / "out/{sample}.fcs")
    (text, values, tops), (*_, others) = (as_flowjo_reads(tmp_path / f"out/{name}.fcs") for name in "ab")
    assert tops == others and tops[:2] == [262_144, int(cells.X[:, 1].max()) + 1]
    assert text["p1display"] == "LIN" and text["p2v"] == "450" and not {"p2display", "p2g"} & set(text)
    np.testing.assert_array_equal(values[:, :2], cells.X[:30, :2] * [2, 1])
