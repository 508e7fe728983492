"""A methods paragraph, written from the steps that an object records."""

from collections.abc import Callable, Mapping
from typing import Any

Step = Mapping[str, Any]

_FILTERS = {
    "margin": "events at the edge of the scale",
    "bead": "beads",
    "low_dna": "events with little DNA",
    "debris": "debris",
    "doublet": "doublets",
    "gaussian": "abnormal pulses",
    "dead": "dead cells",
}


def methods_paragraph(steps: Mapping[str, Step]) -> str:
    """Describe the steps in the order in which they ran."""
    kinds = ((name.partition(":")[0], step) for name, step in steps.items())
    sentences = (_SENTENCES[kind](step) for kind, step in kinds if kind in _SENTENCES)
    return " ".join(dict.fromkeys(filter(None, sentences)))


def citations(steps: Mapping[str, Step]) -> list[str]:
    """List the publications that the steps follow."""
    cited = (part.strip() for step in steps.values() for part in step.get("citation", "").split(";"))
    return list(dict.fromkeys(filter(None, cited)))


def _method(step: Step) -> str:
    """Name a step's method, with the authors and year of its citation."""
    sources = [part.strip().partition(",")[0] for part in step.get("citation", "").split(";")]
    return (
        f"{step['method']} ({'; '.join(sources)})" if any(sources) else f"cytokit's {step['method']} method"
    )


def _arcsinh(step: Step) -> str:
    cofactor = step["cofactor"]
    how = "a cofactor for each channel" if isinstance(cofactor, dict) else f"a cofactor of {cofactor:g}"
    return f"Intensities were arcsinh-transformed with {how}."


def _filters(step: Step) -> str:
    sought = [_FILTERS[name] for name in step["filters"] if name in _FILTERS]
    return f"Where a file clearly showed them, these were removed: {', '.join(sought)}." if sought else ""


def _test(step: Step, what: str) -> str:
    weighted = step.get("weighted") or step["options"].get("weigh_by_cells")
    return (
        f"{what} with {_method(step)}, with samples as replicates and the design {step['design']}; "
        "p-values were adjusted by the method of Benjamini and Hochberg."
    ) + (" Where few cells made them noisy, samples were weighted by their cells." if weighted else "")


_SENTENCES: dict[str, Callable[[Step], str]] = {
    "compensate": lambda step: (
        "Each file was compensated with its own spillover matrix."
        if step["spillover"] == "files"
        else "The files were compensated with a supplied spillover matrix."
    ),
    "arcsinh": _arcsinh,
    "transformed": lambda step: "The files were already transformed.",
    "flowcut": lambda step: (
        f"Each file's run was checked with {_method({**step, 'method': 'flowCut'})}, and the stretches that "
        "it marked were removed if they differed from the rest of the file."
    ),
    "quality_control": _filters,
    "gate": lambda step: f"Manual gates defined {step['n_populations']} populations.",
    "supercells": lambda step: (
        f"Each sample's cells were grouped on {len(step['markers'])} markers into supercells of "
        f"{step['gamma']:g} cells on average with {_method(step)}; later steps weighted them by their size."
    ),
    "correct_batch": lambda step: (
        f"Batches were aligned with {_method(step)}, for defining populations only."
    ),
    "cluster": lambda step: f"Clustering with {_method(step)} gave {step['n_clusters']} clusters.",
    "transfer_labels": lambda step: (
        f"Cell types were transferred from a CITE-seq reference with {_method(step)}."
    ),
    "differential_abundance": lambda step: _test(step, "Abundances were compared"),
    "differential_state": lambda step: _test(step, "Mean marker levels within populations were compared"),
}
