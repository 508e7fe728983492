"""A methods paragraph, written from the steps that an object records."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from anndata import AnnData

from cytokit._core import provenance
from cytokit._study.cuts import cut_groups
from cytokit._study.unmixing import METHODS as UNMIXING

Step = Mapping[str, Any]

_FILTERS = {
    "margin": "events at the edge of the scale",
    "bead": "beads",
    "low_dna": "events with little DNA",
    "debris": "debris",
    "doublet": "doublets",
    "gaussian": "abnormal pulses",
    "dead": "dead cells",
    "gate": "events outside further gates",
}


class Flow(NamedTuple):
    """The samples whose flow was checked by their clock or their order, that lost events to it, and all."""

    timed: int
    ordered: int
    cut: int
    total: int


def methods_paragraph(steps: Mapping[str, Step], adata: AnnData, preparation: str = "") -> str:
    """Describe what happened, in order, and to how many samples."""
    writers: dict[str, Callable[[Step], str]] = _SENTENCES | {
        "compensate": partial(_compensation, preparation),
        "quality_control": lambda _: _filters(provenance.stored(adata, "qc_filters"), cut_groups(adata)),
        "flowcut": partial(_flowcut, _flow(adata)),
    }
    kinds = ((name.partition(":")[0], step) for name, step in steps.items())
    sentences = [writers[kind](step) for kind, step in kinds if kind in writers]
    if tests := [step for name, step in steps.items() if name.startswith("differential_")]:
        designs = " or ".join(dict.fromkeys(step["design"] for step in tests))
        sentences.append(
            f"Samples were the replicates, the design was {designs}, and p-values were adjusted by the "
            "method of Benjamini and Hochberg."
        )
    if any(step.get("model") == "mixed" for step in tests):
        sentences.append("Repeated samples were fitted by REML mixed models, with Satterthwaite's df.")
    if any(step.get("weighted") or step["options"].get("weigh_by_cells") for step in tests):
        sentences.append("Where few cells made them noisy, samples were weighted by their cells.")
    return " ".join(dict.fromkeys(filter(None, sentences)))


def citations(steps: Mapping[str, Step], adata: AnnData) -> list[str]:
    """List the publications that the steps follow."""
    flow = _flow(adata)
    used = [step for name, step in steps.items() if not name.startswith("flowcut") or not flow or flow.timed]
    cited = (part.strip() for step in used for part in step.get("citation", "").split(";"))
    return list(dict.fromkeys(filter(None, cited)))


def _method(step: Step) -> str:
    """Name a step's method, with the authors and year of its citation."""
    if step["method"] == "mixed":
        step = {**step, "method": "linear mixed models"}
    sources = [part.strip().partition(",")[0] for part in step.get("citation", "").split(";")]
    return (
        f"{step['method']} ({'; '.join(sources)})" if any(sources) else f"cytokit's {step['method']} method"
    )


def _arcsinh(step: Step) -> str:
    cofactor = step["cofactor"]
    how = "a cofactor for each channel" if isinstance(cofactor, dict) else f"a cofactor of {cofactor:g}"
    return f"Intensities were arcsinh-transformed with {how}."


def _compensation(preparation: str, step: Step) -> str:
    # A run's record of the step is that of its first sample, while its preparation speaks for all.
    reason = preparation.partition(", ")[2].rstrip(".") or step.get("reason", "compensated")
    return f"The files were {reason}."


def _filters(table: pd.DataFrame | None, groups: pd.DataFrame) -> str:
    if table is None:
        return ""
    n_samples, parts = table["sample"].nunique(), []
    for name, what in _FILTERS.items():
        if count := (table["n_removed"][table["filter"] == name] > 0).sum():
            parts.append(what if count == n_samples else f"{what} (in {count} of {n_samples} samples)")
    source = "from all samples together"
    if (n_groups := groups["cut_group"].nunique()) > 1:
        source = f"separately for {n_groups} groups of samples, found by their scatter and viability signals"
    return f"With cuts learnt {source}, these were removed: {', '.join(parts)}." if parts else ""


def _flow(adata: AnnData) -> Flow | None:
    table, clocks = (provenance.stored(adata, name) for name in ("qc_filters", "flowcut_samples"))
    if table is None or clocks is None:
        return None
    rows = table[table["filter"] == "flowcut"]
    checked = rows["sample"][rows["status"] != "not checked"]
    timed = checked.isin(clocks["sample"][clocks["time_channel"] != ""]).sum()
    return Flow(timed, len(checked) - timed, (rows["n_removed"] > 0).sum(), table["sample"].nunique())


def _flowcut(flow: Flow | None, step: Step) -> str:
    method = _method({**step, "method": "flowCut"})
    if flow is None:
        return f"Unsteady flow was marked with {method}."
    unchecked = flow.total - flow.timed - flow.ordered
    counts = {
        f"The flow was checked over time with {method} in {{}}.": flow.timed,
        "For want of a clock, clogs were sought only by the order of events in {}.": flow.ordered,
        "Clogs could not be sought in {}, whose events are too few or not in time order.": unchecked,
        "Unsteady stretches were removed from {}.": flow.cut,
    }
    return " ".join(text.format(f"{n} of {flow.total} samples") for text, n in counts.items() if n)


_SENTENCES: dict[str, Callable[[Step], str]] = {
    "normalize_beads": lambda step: "Counts were normalised by calibration beads (Finck et al. 2013).",
    "debarcode": lambda step: f"Pooled samples were debarcoded with {_method(step)}.",
    "unmix": lambda step: f"Spectra were unmixed by {UNMIXING[step.get('method', 'ols')]}.",
    "arcsinh": _arcsinh,
    "transformed": lambda step: "The files were already transformed.",
    "gate": lambda step: f"Manual gates defined {step['n_populations']} populations.",
    "supercells": lambda step: (
        f"Each sample's cells were grouped on {len(step['markers'])} markers into supercells of "
        f"{step['gamma']:g} cells on average with {_method(step)}; later steps weighted them by their size."
    ),
    "correct_batch": lambda step: (
        f"Batches were aligned with {_method(step)}, for defining populations only."
    ),
    "annotate": lambda step: (
        f"Cell types were named by {_method(step)}, which left {step['unknown']:.1%} of the cells unknown."
    ),
    "cluster": lambda step: f"Clustering with {_method(step)} gave {step['n_clusters']} clusters.",
    "transfer_labels": lambda step: (
        f"Cell types were transferred from a CITE-seq reference with {_method(step)}."
    ),
    "draw": lambda step: (
        f"The fit used {step['n_drawn']:,} of {step['n_supercells']:,} supercells, drawn and weighted so as "
        "to keep rare ones, and was then applied to all."
    ),
    "parent": lambda step: f"Only the cells of {' and '.join(step['populations'])} were analysed.",
    "names": lambda step: (
        "Populations were then renamed or merged"
        + (f", and {step['dropped']:.1%} of the cells were dropped." if step["dropped"] else ".")
    ),
    "differential_abundance": lambda step: (
        f"{'Absolute numbers' if step.get('total_key') else 'Abundances'} were compared with {_method(step)}."
    ),
    "differential_state": lambda step: (
        f"Mean marker levels within populations were compared with {_method(step)}."
    ),
}
