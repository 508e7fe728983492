"""The fitted atlas: a lineage for each cell, then the gates down to its finest subset."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from cytokit._core.parallel import library_threads, map_chunks
from cytokit.methods.annotate.atlas.classes import DOUBLET, NOTHING, classes_for
from cytokit.methods.annotate.atlas.lineages import Mixture, sum_table
from cytokit.methods.annotate.atlas.panel import SCATTER, Panel
from cytokit.methods.annotate.atlas.subsets import choose
from cytokit.methods.annotate.atlas.tree import Tree
from cytokit.methods.blocks.labelling import UNKNOWN, Labeller, Labels, likeliest, softmax
from cytokit.methods.blocks.positivity import FEWEST, POSITIVE, SPLIT, TWO_PEAKS

#: Side scatter, as a multiple of the lymphocytes', at which monocytes begin, and granulocytes.
_MONOCYTES, _GRANULOCYTES = 1.8, 4.5
_LYMPHOCYTES = ("T", "B")
#: A channel is set aside if this share of the cells is positive in it, and of lineages that never are.
_CONTRADICTING = 0.3


class Reading(NamedTuple):
    """What the atlas says of each cell. A type is a row of ``types_``, or -1."""

    types: np.ndarray
    scores: np.ndarray
    lineage_scores: np.ndarray
    doublets: np.ndarray


@dataclass(kw_only=True)
class AtlasLabeller(Labeller):
    """The types of an atlas that one panel can tell, with the thresholds that were found for them.

    Attributes
    ----------
    types_
        A row for each type, parents first, with its ``parent``, ``lineage``, ``ontology`` and ``source``, and
        the antigens that would go ``deeper``.
    evidence_
        A row for each condition of each ``definition`` of a type: its ``column``, ``level`` and range.
    untested_
        For each lineage that the panel cannot test, the antigens that it would need.
    """

    name: ClassVar[str] = "atlas"

    def fit(self, cells: np.ndarray, panel: Panel, calls: pd.DataFrame) -> Self:
        """Fit to cells that need no weights, given each column's antigens and its `Call`."""
        self.species_, self.markers_ = panel.atlas.species, calls.index
        mixture = _fit_lineages(cells, panel, calls.assign(fixed=False))
        self.low_, self.width_, self.table_ = mixture.low, mixture.width, mixture.table
        self.log_prior_ = mixture.log_prior
        names = [
            NOTHING if kind.conditions is None or is_absent else kind.lineage
            for kind, is_absent in zip(mixture.classes, mixture.is_absent, strict=True)
        ]
        roots = [kind for kind in panel.atlas.children("") if kind.name in names]
        outcomes = [*(kind.name for kind in roots), DOUBLET, NOTHING]
        self.outcomes_ = np.equal.outer(np.array(names), np.array(outcomes)).astype(np.float32)
        found, tree = (mixture.chances @ self.outcomes_).argmax(axis=1), Tree(panel, mixture.calls)
        self.roots_ = []
        for at, kind in enumerate(roots):
            forms = [form for form, name in zip(mixture.classes, names, strict=True) if name == kind.name]
            self.roots_.append(
                tree.add_lineage(kind, [form.conditions or {} for form in forms], cells[found == at])
            )
        self.types_, self.evidence_, self.gates_ = *tree.tables(), tree.gates
        tested = {kind.lineage for kind in mixture.classes if kind.conditions}
        others = [(kind.name, kind.forms[0]) for kind in panel.atlas.children("") if kind.name not in tested]
        self.untested_ = {name: needs for name, form in others if (needs := panel.lacking(form))}
        return self

    def read(self, values: np.ndarray) -> Reading:
        """Name cells."""
        with library_threads(1):
            parts = map_chunks(lambda rows: self._read(values[rows]), len(values), 32_768)
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))

    def _read(self, cells: np.ndarray) -> Reading:
        chances = softmax(sum_table(cells, self.low_, self.width_, self.table_, self.log_prior_))
        outcomes, lineage_scores = likeliest(chances @ self.outcomes_)
        types = np.array([*self.roots_, UNKNOWN, UNKNOWN], np.int32)[outcomes]
        lineage_scores[types == UNKNOWN] = 0
        types = types.astype(np.int16)  # quicker to search
        scores, lineages = lineage_scores.copy(), self.types_["lineage"].to_numpy()
        for parent, gates in sorted(self.gates_.items()):
            rows = np.flatnonzero(types == parent)
            chosen, sure = choose(cells, rows, list(gates.values()))
            types[rows] = np.array([*gates, parent])[chosen]
            scores[rows] *= sure
            if (lineages[list(gates)] != lineages[parent]).any():
                lineage_scores[rows] = scores[rows]
        return Reading(types, scores, lineage_scores, outcomes == len(self.roots_))

    def _label(self, values: np.ndarray, weights: np.ndarray) -> Labels:
        return self.read(values)[:2]


def _fit_lineages(cells: np.ndarray, panel: Panel, calls: pd.DataFrame) -> Mixture:
    """Fit the mixture. Side scatter counts only if there are lymphocytes to measure it against."""
    if (SCATTER,) in panel.columns:
        at = panel.columns.index((SCATTER,))
        calls.loc[calls.index[at], "fixed"] = True
        panel.columns[at] = ("",)
        first = Mixture(cells, classes_for(panel, calls), calls)
        first.fit(rounds=1)
        is_lymphocyte = np.array([kind.lineage in _LYMPHOCYTES for kind in first.classes], np.float32)
        small = first.chances @ is_lymphocyte > 0.9
        if small.sum() >= max(FEWEST, 0.01 * len(cells)) and (size := float(np.median(cells[small, at]))) > 0:
            panel.columns[at] = (SCATTER,)
            levels = ["call", "threshold", "bright", "unit"]
            calls.loc[calls.index[at], levels] = SPLIT, _MONOCYTES * size, _GRANULOCYTES * size, 1.5 * size
    mixture = Mixture(cells, classes_for(panel, calls), calls)
    mixture.fit()
    if stuck := _on_every_cell(mixture):
        for at in stuck:
            panel.columns[at] = ("",)
        mixture = Mixture(cells, classes_for(panel, calls), calls)
        mixture.fit()
    return mixture


def _on_every_cell(mixture: Mixture) -> list[int]:
    """Find the channels that are positive even on the lineages that lack them, as a contaminated one is."""
    shares = mixture.chances.mean(axis=0)
    named = [
        (kind.levels, share)
        for kind, share in zip(mixture.classes, shares, strict=True)
        if kind.conditions and kind.lineage not in (DOUBLET, NOTHING)
    ]
    return [
        at
        for at in np.flatnonzero(
            (mixture.calls["call"] == POSITIVE) & (mixture.calls["reason"] != TWO_PEAKS)
        ).tolist()
        if sum(share for levels, share in named if levels[at] == "-") > _CONTRADICTING
    ]
