"""A study's cuts and flowCut's findings, applied to one sample."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cytokit._study.axes import Block
from cytokit._study.cuts import OWN_GATE, Cuts, filter_of, outside
from cytokit._study.quality import sample_quantiles
from cytokit.methods.gates import GateTree
from cytokit.methods.qc.confirm import FirstOpinion, second_opinion
from cytokit.methods.qc.filters import FILTERS, missing_values, piles_at_top
from cytokit.methods.qc.flowcut import KEPT
from cytokit.pp._qc.channels import Channels

REASONS = (*FILTERS, "flowcut", OWN_GATE)


@dataclass(frozen=True)
class File:
    """One sample's events. ``raw`` is from before compensation, which smears a pile at a detector's limit."""

    values: np.ndarray
    linear: np.ndarray
    raw: np.ndarray
    read: Block
    flowcut: FirstOpinion | None


class Tally(NamedTuple):
    """One filter's line in the report."""

    filter: str
    status: str
    n_marked: int
    n_removed: int
    note: str


@dataclass(frozen=True)
class Result:
    """What quality control made of one sample."""

    reasons: np.ndarray
    masks: dict[str, np.ndarray]
    tallies: list[Tally]
    facts: dict[str, Any]
    quantiles: np.ndarray


def screen(sample: str, file: File, channels: Channels, cuts: Cuts, all_piles: bool) -> Result:
    """Give each event the first filter that it fails. ``all_piles`` removes those at any detector's limit."""
    masks, held_back = (_failures(gates, sample, file) for gates in (cuts.gates, cuts.held_back))
    notes, columns = dict(cuts.group_of(sample).notes), np.array(channels.used_by("margin"), int)
    piles = piles_at_top(file.raw, columns) if len(columns) else {}
    off_scale = np.logical_or.reduce([np.zeros(len(file.raw), bool), *piles.values()])
    if "missing" in notes:
        masks["missing"] = missing_values(file.linear, np.array(channels.stains, int))
        notes["missing"] = "a marker has no value" if masks["missing"].any() else "every value is a number"
    if all_piles and piles:
        masks["margin"] = off_scale | masks.get("margin", False)
        notes["margin"] = f"at the limit of {', '.join(channels.names[column] for column in piles)}"

    reasons, tallies = np.full(len(file.values), KEPT, np.int8), []

    def remove(name: str, marked: np.ndarray) -> int:
        first = marked & (reasons == KEPT)
        np.putmask(reasons, first, REASONS.index(name))
        return int(np.count_nonzero(first))

    for name, note in notes.items():
        n_marked = int(np.count_nonzero(masks.get(name, False) | held_back.get(name, False)))
        status = "nothing found" if not n_marked else "applied" if np.any(masks.get(name)) else "held back"
        tallies.append(Tally(name, status, n_marked, remove(name, masks[name]) if name in masks else 0, note))
    opinion = file.flowcut and second_opinion(file.values, file.flowcut, channels.names)
    if file.flowcut and opinion:
        n_marked, n_removed = (
            int(np.count_nonzero(file.flowcut.reasons != KEPT)),
            remove("flowcut", opinion.removed),
        )
        tallies.append(Tally("flowcut", opinion.status, n_marked, n_removed, opinion.note))

    kept = np.flatnonzero(reasons == KEPT)
    facts = {
        "n_events": len(reasons),
        "n_kept": len(kept),
        "margin_share": float(off_scale.mean()),
        "margin_channel": channels.names[max(piles, key=lambda at: piles[at].sum())] if piles else "",
        "time_problem": opinion.problem if opinion else "",
        "time_note": opinion.note if opinion else "",
    }
    return Result(reasons, masks, tallies, facts, sample_quantiles(file.values, kept, channels.stains))


def _failures(gates: GateTree, sample: str, file: File) -> dict[str, np.ndarray]:
    """Mark, by filter, the events outside its gates."""
    masks: dict[str, np.ndarray] = {}
    if gates:
        for path, failed in outside(gates.gates_of(sample), file.read, len(file.values)).items():
            masks[filter_of(path)] = failed | masks.get(filter_of(path), False)
    return masks
