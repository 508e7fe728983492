"""Reading the workspaces of FACSDiva, FlowJo 9 and unusual FlowJo 10 files."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from cytokit.io._gates.elements import operand
from cytokit.methods import gates as g
from tests.fcs_files import SPILL, events, write_flow


def counts(cells, tree):
    return ck.get.gate_counts(ck.tl.gate(cells, tree, copy=True)).set_index("path")["count"]


def read_text(folder, text, **options):
    (path := folder / "gates.xml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ck.io.read_gates(path, **options)


@pytest.fixture
def tube(tmp_path):
    write_flow(tmp_path / "tube.fcs", events(2000))
    cells = ck.io.read_fcs(tmp_path / "tube.fcs")
    values = pd.DataFrame(cells.X.astype(float), columns=cells.var["channel"])
    return (
        cells,
        values,
        pd.DataFrame(values.iloc[:, 1:4].to_numpy() @ np.linalg.inv(SPILL), columns=values.columns[1:4]),
    )


def test_polygons_on_arcsinh_axes_have_flowjos_counts(shared):
    folder = shared / "gating/flowjo_arcsinh"
    tree = ck.io.read_gates(folder / "workspace.wsp")
    stored = {source.counts[()]: source.counts for source in tree.files.values()}
    for path in folder.glob("*.fcs"):
        found = counts(cells := ck.io.read_fcs(path), tree)
        assert found.to_dict() == {"/".join(path): n for path, n in stored.pop(cells.n_obs).items() if path}
    assert not stored


@pytest.mark.parametrize(
    ("workspace", "fcs", "population", "count"),
    [
        ("boolean_renamed_parent.wsp", "no_labels.fcs", "new name/a or b", 133),
        ("no_namespaces.wsp", "comp_gate.fcs", "PE+", 113),
        ("template.wspt", "no_labels.fcs", "A", 145),
        ("biex_width0.wsp", "no_labels.fcs", "A", pytest.approx(187, abs=2)),
    ],
)
def test_unusual_workspaces(shared, workspace, fcs, population, count):
    folder = shared / "faults/files"
    assert counts(ck.io.read_fcs(folder / fcs), ck.io.read_gates(folder / workspace))[population] == count


def test_control_characters_and_a_wrong_encoding_are_mended(shared, tmp_path):
    text = (shared / "faults/files/no_namespaces.wsp").read_text()
    text = text.replace("<Keywords>", '<Keywords><Keyword name="A" value="\x01&#2;&#x1F;"/>').replace(
        "PE+", "µ"
    )
    assert list(read_text(tmp_path, f"\n{text}".encode("cp1252"))) == ["µ"]


def test_a_boolean_finds_its_nearest_operand_but_not_a_deleted_ones_namesake():
    paths = [("L",), ("L", "T"), ("L", "T", "a"), ("L", "B"), ("L", "B", "a"), ("L", "B", "x/y"), ("L", "NK")]
    paths = {"/".join(path): path for path in paths}
    assert operand("old/T/a", ("L", "B", "or"), paths) == ("L", "T", "a")
    assert operand("L/old/a", ("L", "B", "or"), paths) == ("L", "B", "a")
    assert operand("/x/y", ("L", "T", "or"), paths) == ("L", "B", "x/y")
    assert operand("L/NK/a", ("L", "T", "or"), paths) is None
    assert operand("old/a", ("L", "NK", "or"), paths) is None


def test_a_template_has_the_scales_of_its_workspace(shared, tmp_path):
    path = shared / "gating/flowjo_8color_no_fcs/8_color_ics.wsp"
    start, _, rest = path.read_text("utf-8").partition("<SampleList>")
    template = read_text(tmp_path, start + rest.partition("</SampleList>")[2], group="DEN")
    workspace = ck.io.read_gates(path, group="DEN")
    assert template.paths == workspace.paths and not template.files
    assert [axis.scale for axis in template["CD4+"].axes] == [axis.scale for axis in workspace["CD4+"].axes]
    assert {axis.compensation for axis in template["CD4+"].axes} == {"file"}


def test_curly_quadrants_share_out_the_cells_and_bend_away_from_the_axes(tmp_path):
    def dimension(name, sign):
        return f'<dimension {"min" if sign == "+" else "max"}="64"><fcs-dimension name="{name}"/></dimension>'

    gates = {x + y: dimension("x", x) + dimension("y", y) for x, y in ("--", "-+", "+-", "++")}
    nodes = "".join(
        f'<Population name="{name}"><Gate><CurlyQuad>{gate}</CurlyQuad></Gate></Population>'
        for name, gate in gates.items()
    )
    scales = "".join(
        f'<linear minRange="0" maxRange="256"><parameter name="{name}"/></linear>' for name in "xy"
    )
    text = f"""<Workspace><SampleList><Sample><Transformations>{scales}</Transformations><SampleNode name="s">
        <Subpopulations>{nodes}</Subpopulations></SampleNode></Sample></SampleList></Workspace>"""
    # A hundred channels out, an arm has risen by twelve.
    known = [(164, 75.5), (164, 76.5), (75.5, 164), (76.5, 164)]
    cells = AnnData(np.float32([*known, *np.random.default_rng(0).uniform(-50, 300, (2000, 2))]))
    cells.var_names = ["x", "y"]
    ck.tl.gate(cells, read_text(tmp_path, text).of_sample("s"))
    assert ck.get.gate_counts(cells)["count"].sum() == cells.n_obs
    assert cells.obs["gate_layer1"][:4].tolist() == ["+-", "++", "-+", "++"]


def test_diva_tubes_bring_their_gates_counts_and_matrix(shared):
    folder = shared / "gating/diva"
    tree, stored = ck.io.read_gates(folder / "facsdiva_example_2.xml"), pd.read_csv(folder / "counts.csv")
    stored = stored[stored["type"] != "Composite_Classifier"]
    paths = [tuple(name.split("/")[1:]) for name in stored["population"]]
    assert tree.files[stored["file"][0]].counts == dict(zip(paths, stored["count"], strict=True))
    assert sum(bool(source.counts) for source in tree.files.values()) == 1

    quadrants = g.GateTree({(name,): tree[name] for name in ("Q1", "Q2", "Q3", "Q4")})
    detectors = sorted({*tree["Q1"].axes[0].compensation.detectors, "AmCyan-A", "PE-Cy7-A"})
    cells = AnnData(
        np.float32(np.sinh(np.random.default_rng(0).uniform(-6, 9, (3000, len(detectors)))) * 100)
    )
    cells.var_names = detectors
    assert counts(cells, quadrants).sum() == pytest.approx(cells.n_obs, abs=1)

    first = folder / "facsdiva_example_1.xml"
    assert len(ck.io.read_gates(first)) == 6 and len(ck.io.read_gates(first, group="Global Sheet1")) == 9


def diva_gate(name, kind="Region", inputs=("All Events",), region=None, axes=(), points=()):
    body = "<parent>All Events</parent>" + "".join(f"<input>{entry}</input>" for entry in inputs)
    for key, (_, is_log, below_zero) in zip("xy", axes, strict=False):
        body += f"<is_{key}_parameter_log>{str(is_log).lower()}</is_{key}_parameter_log>"
        body += f"<is_{key}_parameter_scaled>{str(bool(below_zero)).lower()}</is_{key}_parameter_scaled>"
        body += f"<{key}_parameter_scale_value>{below_zero}</{key}_parameter_scale_value>"
    if region:
        names = " ".join(f'{key}parm="{axis[0]}"' for key, axis in zip("xy", axes, strict=False))
        corners = "".join(f'<point x="{x}" y="{y}"/>' for x, y in points)
        body += f'<region {names} type="{region}_REGION"><points>{corners}</points></region>'
    return f'<gate fullname="All Events\\{name}" type="{kind}_Classifier">{body}</gate>'


def test_diva_scales_booleans_and_compensation(tube, tmp_path):
    cells, raw, compensated = tube
    box = [(100, 2050), (2100, 2050), (2100, 4095), (100, 4095)]
    gates = [
        diva_gate("log", region="INTERVAL", axes=[("PE-A", True, 0)], points=[(2.5, 9), (3.5, 9)]),
        diva_gate("box", region="RECTANGLE", axes=[("FSC-A", False, 0), ("FITC-A", True, 500)], points=box),
        diva_gate("both", "AND", ["All Events\\log", "All Events\\box"]),
        diva_gate("rest", "RestOf", ["All Events\\log", "All Events\\box"]),
    ]
    settings = "".join(
        f'<parameter name="{name}"><compensation>'
        + "".join(f"<compensation_coefficient>{weight}</compensation_coefficient>" for weight in weights)
        + "</compensation></parameter>"
        for name, weights in zip(compensated, np.linalg.inv(SPILL).T, strict=True)
    )
    text = f"""<bdfacs><experiment><specimen name="s"><tube name="t"><data_filename>tube.fcs</data_filename>
        <instrument_settings><compensation_enabled>true</compensation_enabled>{settings}</instrument_settings>
        </tube></specimen><worksheet_template name="w"><gates>{"".join(gates)}</gates></worksheet_template>
        </experiment></bdfacs>"""
    for values, enabled in (compensated, "true"), (raw, "false"):
        found = counts(cells, read_text(tmp_path, text.replace("enabled>true", f"enabled>{enabled}")))
        middle = g.Logicle(262144, (4.5 - np.log10(262144 / 500)) / 2).inverse(0.5)
        log, box = (
            values["PE-A"].between(10**2.5, 10**3.5),
            (raw["FSC-A"] < 3072) & (values["FITC-A"] >= middle),
        )
        assert found.tolist() == [log.sum(), box.sum(), (log & box).sum(), (~log & ~box).sum()]


def test_flowjo_9_matches_a_renamed_file_and_uses_its_matrix(shared):
    folder = shared / "gating/flowjo9"
    tree = ck.io.read_gates(folder / "20180919 Workspace.xml")
    assert len(tree.files) == 30 and tree["P1"].x.scale == g.Biexponential(-10, 0, 4.5, 262144)
    found = counts(ck.io.read_fcs(next(folder.glob("*.fcs"))), tree)
    # The file was exported from the first gate, and the other four hardly overlap.
    assert found.iloc[0] == 27552 and 0.8 * 27552 < found.iloc[1:].sum() < 27552


@pytest.mark.parametrize(
    ("version", "samples", "name", "matrix", "detector", "spill"),
    [
        ("2.0", "SampleList", "name", "name", "name", "value"),
        ("3.0", "Samples", "nodeName", "matrixName", "fluorName", "spillValue"),
    ],
)
def test_both_versions_of_flowjo_9(tube, tmp_path, version, samples, name, matrix, detector, spill):
    cells, raw, compensated = tube
    scale = g.Biexponential(-30, 0, 4.5, 262144)

    def shape(label, tag, axes, points, more=""):
        names = " ".join(f'{key}AxisName="{axis}"' for key, axis in zip("xy", axes, strict=False))
        vertices = "".join(f'<Vertex x="{x}" y="{y}"/>' for x, y in points)
        gate = f"<PolygonGate><{tag} {names} {more}><Polygon>{vertices}</Polygon></{tag}></PolygonGate>"
        return f'<Population {name}="{label}">{gate}</Population>'

    both = ["[FITC-A]", "[PE-A]"]
    nodes = [
        shape("a", "Range", ["[PE-A]"], [(300, 0), (9e5, 0)]),
        shape("b", "PolyRect", ["FITC-A", "[PE-A]"], [(500, -900), (5000, 100)], 'negated="1"'),
        shape("c", "Polygon", both, [(10, 10), (1e4, 1e4), (1e4, 10)]),
        shape(
            "d", "Ellipse", both, scale.inverse(np.array([(1e3, 2e3), (3e3, 2e3), (2e3, 15e2), (2e3, 25e2)]))
        ),
        f'<Population {name}="e"><BooleanGate specification="G0 | ! G1 &amp; G2"><GatePaths><StringArray>'
        '<String>/a</String><String>/b</String><QuotedString>"/c "</QuotedString></StringArray></GatePaths>'
        "</BooleanGate></Population>",
    ]
    rows = "".join(
        "<Channel>"
        + "".join(
            f'<ChannelValue {detector}="{key}" {spill}="{x}"/>'
            for key, x in zip(compensated, row, strict=True)
        )
        + "</Channel>"
        for row in SPILL
    )
    table = ",".join(f"{at},{value}" for at, value in enumerate(scale.inverse(np.arange(4097.0))))
    parameters = "".join(
        f'<Parameter name="{key}" log="1" highValue="262144" decades="5"/>' for key in compensated
    )
    tables = "".join(f'<Table name="m {axis}" biexponentialDecades="0">{table}</Table>' for axis in both)
    text = f"""<Workspace version="{version}"><{samples}><Sample sampleID="1" compensationID="1">{parameters}
        <SampleNode {name}="tube.fcs">{"".join(nodes)}</SampleNode></Sample></{samples}>
        <CompensationMatrices><CompensationMatrix {matrix}="m" prefix="[" suffix="]">{rows}
        </CompensationMatrix></CompensationMatrices>
        <CalibrationTables>{tables}</CalibrationTables></Workspace>"""
    x, y = compensated["FITC-A"], compensated["PE-A"]
    a, b, c = (
        y.between(300, 9e5),
        ~(raw["FITC-A"].between(500, 5000) & (y <= 100)),
        (x <= 1e4) & y.between(10, x),
    )
    d = np.hypot(scale.forward(x.to_numpy()) / 1000 - 2, scale.forward(y.to_numpy()) / 500 - 4) <= 1
    expected = [mask.sum() for mask in (a, b, c, d, (a | ~b) & c)]
    np.testing.assert_allclose(counts(cells, read_text(tmp_path, text)), expected, atol=1)
