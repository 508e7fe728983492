"""Manual gates beside FlowKit: counts and exports. Run with ``python -m benchmarks.gates``."""

import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import flowkit
import numpy as np
from lxml import etree

import cytokit as ck
from benchmarks._tools import data_folder, show
from tests.drawn_gates import every_kind

GATING = data_folder() / "gating"
MOUSE = GATING / "flowjo_flowsom_mouse"
COMPLIANCE = GATING / "gatingml2_compliance"


def flowjo_counts():
    for name, workspace in json.loads((GATING / "flowjo_counts.json").read_text()).items():
        for sample in (sample for sample in workspace["samples"] if sample.get("fcs_file")):
            cells = ck.io.read_fcs((GATING / name).with_name(sample["fcs_file"]))
            ck.tl.gate(cells, ck.io.read_gates(GATING / name))
            ours = ck.get.gate_counts(cells).set_index("path")["count"]
            rows = [row for row in sample["populations"] if row["flowjo_count"] >= 0]
            if rows:
                yield {
                    "workspace": Path(name).name,
                    "populations": len(rows),
                    "cytokit": sum(abs(ours["/".join(row["path"])] - row["flowjo_count"]) for row in rows),
                    "FlowKit": sum(abs(row["flowkit_1.3.2_count"] - row["flowjo_count"]) for row in rows),
                }


def exports(folder):
    """Validate the export of every file against the schema, and let FlowKit apply those that have data."""
    schema = etree.XMLSchema(file=str(Path(flowkit.__file__).parent / "_resources/Gating-ML.v2.0.xsd"))
    sources = sorted(path for path in GATING.rglob("*") if path.suffix in (".xml", ".wsp"))
    valid = equal = 0
    for source in sources:
        ck.io.write_gates(tree := ck.io.read_gates(source), folder / "export.xml")
        valid += schema.validate(etree.parse(folder / "export.xml"))
        equal += ck.io.read_gates(folder / "export.xml") == tree
    print(f"\nOf {len(sources)} exports, {valid} validate and {equal} read back equal.")
    for source, fcs in (
        (COMPLIANCE / "gml/gml_all_gates.xml", "../data1.fcs"),
        (MOUSE / "gating.wsp", "68983.fcs"),
    ):
        cells = ck.tl.gate(ck.io.read_fcs(source.parent / fcs), tree := ck.io.read_gates(source), copy=True)
        ck.io.write_gates(tree, folder / "export.xml")
        strategy = flowkit.parse_gating_xml(str(folder / "export.xml"))
        theirs = strategy.gate_sample(flowkit.Sample(str(source.parent / fcs))).report
        theirs = theirs[~theirs["gate_name"].str.contains("_part")]["count"]
        apart = np.abs(np.sort(theirs) - np.sort(ck.get.gate_counts(cells)["count"])).max()
        print(f"FlowKit's counts from the export of {source.name} differ from ours by at most {apart}.")


def workspace_cases():
    """Yield files with the workspace that holds their gates, or with none if gates are to be drawn here."""
    tissues, files = data_folder() / "data/flowatlas_tissues", data_folder() / "fcs/files"
    for name, paths in {
        "Fortessa, 5 files": sorted(tissues.glob("fcs/*.fcs")),
        "LSR II": [MOUSE / "68983.fcs"],
        "Helios": [files / "cytof_helios_gaussian.fcs"],
        "FACSCalibur": [COMPLIANCE / "data1.fcs"],
    }.items():
        yield f"drawn here, {name}", None, paths
    yield "FlowJo 10, flowatlas_tissues", tissues / "workspace.wsp", sorted(tissues.glob("fcs/*.fcs"))
    for name, source in {
        "mouse": MOUSE / "gating.wsp",
        "arcsinh": GATING / "flowjo_arcsinh/workspace.wsp",
    }.items():
        yield f"FlowJo 10, {name}", source, sorted(source.parent.glob("*.fcs"))
    yield "FlowJo 9", next(GATING.glob("flowjo9/*.xml")), list(GATING.glob("flowjo9/*.fcs"))


def workspaces(folder, cases):
    """Write workspaces, and compare the counts that cytokit and FlowKit get from them with those stored."""
    for name, source, paths in cases:
        cells = ck.io.read_study(paths)
        if source is None:
            ck.pp.compensate(cells)
            ck.pp.arcsinh(cells)
        markers = cells.var_names[cells.var["role"] == "marker"][-3:]
        tree = every_kind(cells, markers) if source is None else ck.io.read_gates(source)
        ck.io.write_gates(tree, path := folder / "study.wsp", cells)
        written = ck.io.read_gates(path)
        again = ck.get.gate_counts(ck.tl.gate(cells, written, copy=True)).set_index(["sample", "path"])[
            "count"
        ]
        theirs = flowkit.Workspace(str(path), fcs_samples=list(map(str, paths)))
        theirs.analyze_samples(use_mp=False)
        apart = []
        for sample, (file, stored) in zip(cells.obs["sample"].unique(), written.files.items(), strict=True):
            report = theirs.get_gating_results(file).report
            found = {(*row.gate_path[1:], row.gate_name): row.count for row in report.itertuples()}
            apart += [
                (abs(again[sample, "/".join(path)] - count), abs(found[path] - count))
                for path, count in stored.counts.items()
                if path
            ]
        ours, flowkits = np.transpose(apart)
        yield {
            "gates": name,
            "counts": len(apart),
            "cytokit equal": (ours == 0).sum(),
            "cytokit, most apart": ours.max(),
            "FlowKit equal": (flowkits == 0).sum(),
            "FlowKit, most apart": flowkits.max(),
        }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="flowkit")
    show("Events away from FlowJo's counts, summed over populations", list(flowjo_counts()))
    with TemporaryDirectory() as scratch:
        show("Workspaces that cytokit writes, read again", list(workspaces(Path(scratch), workspace_cases())))
        exports(Path(scratch))
