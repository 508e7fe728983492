"""The fitted atlas: a lineage for each cell, then the gates down to its finest subset."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from cytokit._core.parallel import map_chunks
from cytokit.methods.annotate.atlas.lineages import DOUBLET, Mixture, classes_for, sum_table
from cytokit.methods.annotate.atlas.panel import EITHER, SCATTER, CellType, Panel
from cytokit.methods.annotate.atlas.subsets import Limit, calls_within, choose, limits, with_rivals
from cytokit.methods.blocks.labelling import UNKNOWN, Labeller, Labels, likeliest, softmax
from cytokit.methods.blocks.positivity import FEWEST, SPLIT, Call
from cytokit.methods.blocks.positivity import UNKNOWN as UNCALLED

#: Side scatter, as a multiple of the lymphocytes', at which monocytes begin, and granulocytes.
_MONOCYTES, _GRANULOCYTES = 1.8, 4.5
_LYMPHOCYTES = ("T", "B")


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
        self._types: list[dict] = []
        self._evidence: list[tuple] = []
        self.gates_: dict[int, dict[int, list]] = {}
        names = [
            "" if kind.conditions is None or is_absent else kind.lineage
            for kind, is_absent in zip(mixture.classes, mixture.is_absent, strict=True)
        ]
        roots = [kind for kind in panel.atlas.children("") if kind.name in names]
        outcomes = [*(kind.name for kind in roots), DOUBLET, ""]
        self.outcomes_ = np.equal.outer(np.array(names), np.array(outcomes)).astype(np.float32)
        found, self.roots_ = (mixture.chances @ self.outcomes_).argmax(axis=1), []
        calls = [Call(*row) for row in mixture.calls[list(Call._fields)].itertuples(index=False)]
        for at, kind in enumerate(roots):
            forms = [form for form, name in zip(mixture.classes, names, strict=True) if name == kind.name]
            gates = [limits(form.conditions or {}, calls) for form in forms]
            profile = panel.atlas.profile(kind.forms[0]) | {"subset": ""}
            self.roots_.append(
                self._add(kind, kind.name, gates, cells[found == at], panel, mixture.calls, profile)
            )
        tested = {kind.lineage for kind in mixture.classes if kind.conditions}
        others = [(kind.name, kind.forms[0]) for kind in panel.atlas.children("") if kind.name not in tested]
        self.untested_ = {name: needs for name, form in others if (needs := panel.lacking(form, form.usual))}
        columns = ["cell_type", "parent", "lineage", "ontology", "source", "deeper"]
        self.types_ = pd.DataFrame(vars(self).pop("_types"), columns=columns, dtype=object).set_index(
            "cell_type"
        )
        self.evidence_ = pd.DataFrame(
            vars(self).pop("_evidence"), columns=["type", "definition", *Limit._fields]
        )
        return self

    def _add(
        self,
        kind: CellType,
        lineage: str,
        definitions: list[list[Limit]],
        cells: np.ndarray,
        panel: Panel,
        study: pd.DataFrame,
        profile: dict[str, str],
    ) -> int:
        """Add a type, and gate its cells into the subsets that the panel can test."""
        number, lineage = len(self._types), kind.name if kind.lineage else lineage
        self._evidence += [(number, at, *limit) for at, gate in enumerate(definitions) for limit in gate]
        children = panel.atlas.children(kind.name)
        calls = calls_within(cells, study) if children else []
        possible = [panel.first_testable(child.forms[0], profile) for child in children]
        calls = with_rivals(cells, calls, [gate for gate in possible if gate])
        unusable = {
            (at, level)
            for at, call in enumerate(calls)
            for level in ("+", "-", "hi", "lo", "dim", EITHER)
            if call.call == UNCALLED
        }
        gates, deeper = {}, []
        for child in children:
            if conditions := panel.first_testable(child.forms[0], profile, unusable):
                gates[child.name] = limits(conditions, calls)
            elif needs := panel.lacking(child.forms[0], profile):
                deeper.append((child.name, needs))
        self._types.append(
            {"cell_type": kind.name, "parent": kind.parent, "lineage": lineage, "ontology": kind.ontology}
            | {"source": kind.source, "deeper": deeper}
        )
        chosen, _ = choose(cells, np.arange(len(cells)), list(gates.values()))
        for at, child in enumerate(child for child in children if child.name in gates):
            gate = gates[child.name]
            added = self._add(child, lineage, [gate], cells[chosen == at], panel, study, profile)
            self.gates_.setdefault(number, {})[added] = gate
        return number

    def read(self, values: np.ndarray) -> Reading:
        """Name cells."""
        parts = map_chunks(lambda rows: self._read(values[rows]), len(values), 32_768)
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))

    def _read(self, cells: np.ndarray) -> Reading:
        chances = softmax(sum_table(cells, self.low_, self.width_, self.table_, self.log_prior_))
        outcomes, lineage_scores = likeliest(chances @ self.outcomes_)
        types = np.array([*self.roots_, UNKNOWN, UNKNOWN], np.int32)[outcomes]
        lineage_scores[types == UNKNOWN] = 0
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
        small = (
            first.chances @ np.array([kind.lineage in _LYMPHOCYTES for kind in first.classes], np.float32)
            > 0.9
        )
        if small.sum() >= max(FEWEST, 0.01 * len(cells)) and (size := float(np.median(cells[small, at]))) > 0:
            panel.columns[at] = (SCATTER,)
            levels = ["call", "threshold", "bright", "unit"]
            calls.loc[calls.index[at], levels] = SPLIT, _MONOCYTES * size, _GRANULOCYTES * size, 1.5 * size
    mixture = Mixture(cells, classes_for(panel, calls), calls)
    mixture.fit()
    return mixture
