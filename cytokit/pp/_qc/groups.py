"""One set of cuts for a study, or one for each group of samples that the others' cuts would clean badly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from anndata import AnnData

from cytokit._study.cuts import CutGroup, Cuts, filter_of
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.logic import shapes
from cytokit.methods.gates.shapes import Gate, Rectangle
from cytokit.methods.qc import landscapes
from cytokit.methods.qc.debris import has_cells
from cytokit.pp._qc.channels import Channels
from cytokit.pp._qc.learn import Learner
from cytokit.pp._qc.probe import Probe

#: Groups share their cuts unless that misjudges this share of either one's events, or loses it of its cells.
_TOLERATED = 0.02


def learn(
    adata: AnnData,
    channels: Channels,
    names: Sequence[str],
    cutoffs: Mapping[str, float],
    forced: Sequence[str],
) -> Cuts:
    """Learn the named filters' gates. Those that are ``forced`` or given a cut-off are never held back."""
    probe, fit = Probe(adata, channels), partial(Learner, names=names, cutoffs=cutoffs, forced=forced)
    is_learnt = {"debris", "doublet", "dead"} & set(names) - set(cutoffs)
    if len(probe.names) == 1 or not (channels.forward and channels.side and is_learnt):
        return fit(probe).cuts()
    cofactor = probe.cofactors[channels.viability[0]] if channels.viability else 1
    if len(similar := landscapes.similar_samples(_measures(probe), cofactor)) == 1:
        return fit(probe).cuts()

    alone = np.zeros(len(probe.samples), bool)
    groups: list[tuple[landscapes.Group, Learner, float]] = []
    for group in similar:
        own, changes = fit(probe.of(group.samples)), []
        alone[np.isin(probe.samples, group.samples)] = own.left
        for at, (other, _, change) in enumerate(groups):
            both = np.union1d(other.samples, group.samples)
            joint, rows = fit(probe.of(both)), np.isin(probe.samples, both)
            changes.append(_misjudged(joint, alone[rows], np.isin(probe.samples[rows], group.samples)))
            if changes[-1] <= _TOLERATED:
                groups[at] = other._replace(samples=both), joint, change
                break
        else:
            groups.append((group, own, min(changes, default=0)))
    if len(groups) == 1:
        return groups[0][1].cuts()
    reasons = ["is the one that the other groups are compared with"] + [
        f"{landscapes.difference(group, groups[0][0])}, "
        f"so that shared cuts would misjudge {change:.0%} of one group"
        for group, _, change in groups[1:]
    ]
    return _joined([learner for _, learner, _ in groups], reasons)


def _misjudged(joint: Learner, alone: np.ndarray, is_new: np.ndarray) -> float:
    """Give the share of a side's events that joint cuts judge otherwise, or of its cells that they lose."""
    # A sample that is nearly all debris cannot see where that ends, and the others may show it.
    is_small = is_new & alone & joint.removed.get("debris", False)
    if is_small.any() and not has_cells(*(measure.values[is_small] for measure in joint.scatter())):
        alone = alone & ~is_small
    sides = [(alone[side], joint.left[side]) for side in (is_new, ~is_new)]
    return max(
        max(np.mean(own != shared), np.sum(own & ~shared) / max(1, own.sum())) for own, shared in sides
    )


def _measures(probe: Probe) -> list[np.ndarray]:
    """Give each sample's events x ``landscapes.MEASURES``."""
    channels = probe.channels

    def values(columns: list[int]) -> np.ndarray:
        return probe[columns[0]].values if columns else np.full(len(probe.samples), np.nan)

    forward, pulse = values(channels.forward), values(channels.width)
    if channels.height:
        height = values(channels.height)
        pulse = forward / np.where(height > 0, height, np.inf)
    events = np.c_[forward, values(channels.side), pulse, values(channels.viability)]
    return np.split(events, np.flatnonzero(np.diff(probe.samples)) + 1)


def _joined(learners: list[Learner], reasons: list[str]) -> Cuts:
    """Make one chain of the groups' gates. It holds the first group's, and the others' as adjustments."""
    parts, gates, held_back = [learner.cuts() for learner in learners], GateTree(), GateTree()
    order = list(parts[0].notes)
    for tree, trees in (gates, [it.gates for it in parts]), (held_back, [it.held_back for it in parts]):
        found = {path[-1]: gate for own in reversed(trees) for path, gate in own.gates.items()}
        for name in sorted(found, key=lambda name: order.index(filter_of((name,)))):
            parent, opened = next(reversed(tree.gates), None) if tree is gates else None, _open(found[name])
            usual = _named(trees[0], name, None) or opened
            path = tree.add(name, usual, parent)
            for learner, own in zip(learners, trees, strict=True):
                for sample in learner.probe.names:
                    if (gate := _named(own, name, sample) or opened) is not usual:
                        tree.adjust(path, sample, gate)
    groups: dict[str, CutGroup] = {}
    for number, (learner, part, reason) in enumerate(zip(learners, parts, reasons, strict=True), 1):
        groups |= dict.fromkeys(learner.probe.names, CutGroup(number, reason, part.notes))
    return replace(parts[0], gates=gates, held_back=held_back, groups=groups)


def _named(tree: GateTree, name: str, sample: str | None) -> Gate | None:
    path = next((path for path in tree.gates if path[-1] == name), ())
    return tree.adjustments.get(sample or "", {}).get(path, tree.gates.get(path))


def _open(gate: Gate) -> Gate:
    """Make a gate on the same plot that keeps every event, for a group with nothing to cut there."""
    return Rectangle([(axis, (None, None)) for axis in shapes(gate)[0].axes])
