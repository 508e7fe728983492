"""The cuts of the event filters: gates that are learnt once for a study, and applied to each sample."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import provenance, schema
from cytokit._core.errors import InputError, listing
from cytokit._study.axes import Block
from cytokit.methods.gates import Axis, GateTree
from cytokit.methods.gates.logic import shapes
from cytokit.methods.gates.shapes import Gate, Path

#: What each filter's gate is called. Those of ``gaussian`` go on with the name of their parameter.
GATE_NAMES = {
    "margin": "On scale",
    "bead": "Not beads",
    "low_dna": "Nucleated",
    "debris": "Cells",
    "doublet": "Singlets",
    "gaussian": "Gaussian",
    "dead": "Live",
}
#: The reason of events outside a gate that the user added or renamed.
OWN_GATE = "gate"
_VERSION = 1


class CutGroup(NamedTuple):
    """Samples that have cuts of their own."""

    number: int
    #: Why, as the rest of a sentence that begins with the group.
    reason: str
    notes: dict[str, str]


@dataclass(frozen=True)
class Cuts:
    """What was decided about a study's events."""

    #: A chain of gates, with each sample's drift as its adjustments.
    gates: GateTree
    #: The grounds for the cut of each filter that was tried, or for its having none.
    notes: dict[str, str]
    #: The markers that each filter reads.
    channels: dict[str, list[str]]
    #: The gates that would take too much of the study. What they find is counted, and kept.
    held_back: GateTree = field(default_factory=GateTree)
    #: Each sample's group, if the study has several. The gates and notes above are then the first group's.
    groups: dict[str, CutGroup] = field(default_factory=dict)

    def of_sample(self, *samples: str) -> "Cuts":
        """Leave out the other samples' drift, for a worker or a cache key."""
        gates, held_back = (
            GateTree(
                tree.gates, {name: tree.adjustments[name] for name in samples if name in tree.adjustments}
            )
            for tree in (self.gates, self.held_back)
        )
        groups = {name: self.groups[name] for name in samples if name in self.groups}
        return replace(self, gates=gates, held_back=held_back, groups=groups)

    def group_of(self, sample: str) -> CutGroup:
        """Give a sample's group."""
        return self.groups.get(sample, CutGroup(1, "", self.notes))

    def to_json(self) -> str:
        """Write the cuts as versioned JSON."""
        parts = {name: it.to_json() if isinstance(it, GateTree) else it for name, it in vars(self).items()}
        return json.dumps({"cytokit_cuts": _VERSION, **parts})


def filter_of(path: Path) -> str:
    """Name the filter that a gate stands for."""
    name = "Gaussian" if path[-1].startswith("Gaussian ") else path[-1]
    return next((key for key, own in GATE_NAMES.items() if own == name), OWN_GATE)


def require_chain(gates: GateTree) -> None:
    """Refuse gates that branch, since no event could pass them all."""
    for parent, child in pairwise(gates.paths):
        if child[:-1] != parent:
            beside = [path[-1] for path in gates.paths if path[:-1] == child[:-1]]
            raise InputError(
                f"Gates for cleaning must each lie inside the one before, but {listing(beside)} lie side by "
                "side. Remove those that name cell types, and apply them with ck.tl.gate."
            )


def outside(gates: dict[Path, Gate], read: Block, n_events: int) -> dict[Path, np.ndarray]:
    """Find the events outside each gate, whatever the gates before it say.

    An event with no value on a gate's axes is not judged by it: its file may lack the channel.
    """
    events, found = _Events(read, n_events), {}
    for path, gate in gates.items():
        failed = ~gate.contains(events)
        for axis in {axis for shape in shapes(gate) for axis in shape.axes}:
            failed &= ~np.isnan(events.values(axis))
        found[path], events.passed[path] = failed, events.passed[path[:-1]] & ~failed
    return found


def gate_table(cuts: Cuts, samples: Iterable[str]) -> pd.DataFrame:
    """Put each sample's gates in a row of their own, so that the tables of single files can be joined."""
    rows = [
        (sample, cuts.of_sample(sample).gates.to_json() if cuts.gates else "", *cuts.group_of(sample)[:2])
        for sample in samples
    ]
    return pd.DataFrame(rows, columns=[schema.SAMPLE, "gates", "cut_group", "cut_reason"])


def cut_groups(adata: AnnData) -> pd.DataFrame:
    """Give each sample's ``cut_group`` and ``cut_reason``; no rows if all samples share their cuts."""
    table, columns = provenance.stored(adata, "qc_gates"), ["cut_group", "cut_reason"]
    if table is None or "cut_group" not in table or not (table["cut_group"] > 1).any():
        return pd.DataFrame(columns=columns)
    table = table.dropna(subset=columns).astype({schema.SAMPLE: str, "cut_group": int, "cut_reason": str})
    return table.set_index(schema.SAMPLE)[columns]


def cleaning_gates(adata: AnnData) -> GateTree:
    """Give the cuts of ``ck.pp.quality_control`` as gates, to inspect, edit and apply again.

    Parameters
    ----------
    adata
        Cells after ``ck.pp.quality_control``, or the supercells made from them or by a run.

    Returns
    -------
    A chain of gates such as ``Cells``, ``Singlets`` and ``Live``, adjusted to each sample's drift.
    ``ck.pl.draw_gates`` edits them, and ``ck.pp.quality_control(cells, cuts=gates)`` applies them.
    """
    table = provenance.stored(adata, "qc_gates")
    if table is None:
        raise InputError("This object holds no cleaning gates. Run ck.pp.quality_control on the cells first.")
    rows = zip(table[schema.SAMPLE].astype(str), table["gates"].astype(str), strict=True)
    trees = {sample: GateTree.from_json(text) if text else GateTree() for sample, text in rows}
    joined = GateTree({path: gate for tree in trees.values() for path, gate in tree.gates.items()})
    for sample, tree in trees.items():
        joined.set_gates(sample, tree.gates_of(sample))
    return joined


class _Events:
    """One sample's events, as gates ask about them."""

    def __init__(self, read: Block, n_events: int) -> None:
        self._read, self._rows = read, np.arange(n_events)
        self._known: dict[Axis, np.ndarray] = {}
        self.passed: dict[Path, np.ndarray] = {(): np.ones(n_events, bool)}

    def values(self, axis: Axis) -> np.ndarray:
        # Only an axis that reads a layer has values that depend on its scale.
        key = axis if axis.layer else axis.source
        if key not in self._known:
            self._known[key] = self._read(axis, self._rows)
        return self._known[key]

    def members(self, path: Path) -> np.ndarray:
        if path not in self.passed:
            raise InputError(f"A gate for cleaning can refer only to those above it, not to {path[-1]!r}.")
        return self.passed[path]
