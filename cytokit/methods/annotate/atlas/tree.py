"""Growing the tree of cell types below each lineage, as far as the panel can test it."""

import numpy as np
import pandas as pd

from cytokit.methods.annotate.atlas.panel import ABSENT, EITHER, PRESENT, CellType, Conditions, Panel
from cytokit.methods.annotate.atlas.subsets import Limit, calls_within, choose, limits, rivals, with_rivals
from cytokit.methods.blocks.positivity import CLEAR, POSITIVE, UNKNOWN, VALLEY, Call

#: These stains often fail: CCR7 needs warmth, and frozen cells shed CD62L. If a lineage has hardly any
#: positive cells, its naive cells would pass for effectors, so the stain is not used.
_FRAGILE, _HARDLY_ANY = {("CD197",), ("CD62L",)}, 0.03


class Tree:
    """The types found so far, parents first. ``gates`` has each subset's gate, by the parent's number."""

    def __init__(self, panel: Panel, calls: pd.DataFrame) -> None:
        self._panel, self._is_fixed = panel, calls["fixed"].to_numpy()
        self._calls = [Call(*row) for row in calls[list(Call._fields)].itertuples(index=False)]
        self._types: list[tuple[str, ...]] = []
        self._evidence: list[tuple] = []
        self.gates: dict[int, dict[int, list[Limit]]] = {}

    def add_lineage(self, kind: CellType, definitions: list[Conditions], cells: np.ndarray) -> int:
        """Add a lineage with all its subsets, and give its number."""
        gates = [limits(conditions, self._calls) for conditions in definitions]
        panel = self._panel.within(kind)
        for at, column in enumerate(panel.columns):
            if column in _FRAGILE and _has_failed(cells[:, at], self._calls[at]):
                panel.columns[at] = ("",)
        return self._add(kind, kind.name, gates, cells, panel)

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Tabulate the types, and the conditions of their definitions."""
        columns = ["cell_type", "parent", "lineage", "ontology", "source", "deeper"]
        types = pd.DataFrame(self._types, columns=columns, dtype=object).set_index("cell_type")
        return types, pd.DataFrame(self._evidence, columns=["type", "definition", *Limit._fields])

    def _add(
        self, kind: CellType, lineage: str, definitions: list[list[Limit]], cells: np.ndarray, panel: Panel
    ) -> int:
        number, lineage = len(self._types), kind.name if kind.lineage else lineage
        children = panel.atlas.children(kind.name)
        self._types.append(
            (kind.name, kind.parent, lineage, kind.ontology, kind.source, _advice(children, panel))
        )
        self._evidence += [(number, at, *limit) for at, gate in enumerate(definitions) for limit in gate]
        gates = self._gates(children, cells, panel)
        chosen, _ = choose(cells, np.arange(len(cells)), [gate for _, gate in gates])
        for at, (child, gate) in enumerate(gates):
            added = self._add(child, lineage, [gate], cells[chosen == at], panel)
            self.gates.setdefault(number, {})[added] = gate
        return number

    def _gates(
        self, children: list[CellType], cells: np.ndarray, panel: Panel
    ) -> list[tuple[CellType, list[Limit]]]:
        """Gate the subsets whose markers are in the panel, and can be called among the parent's cells."""
        possible = [(child, gate) for child in children if (gate := panel.first_testable(child.forms[0]))]
        if not possible or not len(cells):
            return []
        wanted = panel.columns_for(child.forms[0] for child, _ in possible)
        calls = calls_within(cells, self._calls, [at for at in wanted if not self._is_fixed[at]])
        calls = with_rivals(cells, calls, [gate for _, gate in possible])
        # If rivals such as CD4 and CD8 are both on every cell, either may be background.
        if any(
            all(calls[at].call == POSITIVE for at in pair)
            for pair in rivals([gate for child, gate in possible if child.lineage])
        ):
            return []
        if any(child.lineage and _may_hold_most(gate, calls, cells) for child, gate in possible):
            return []
        unclear = [at for at, call in enumerate(calls) if call.call == UNKNOWN]
        unusable = {(at, level) for at in unclear for level in (*PRESENT, *ABSENT, EITHER)}
        found = [(child, panel.first_testable(child.forms[0], unusable=unusable)) for child, _ in possible]
        return [(child, limits(gate, calls, cells)) for child, gate in found if gate]


def _has_failed(values: np.ndarray, call: Call) -> bool:
    is_doubtful = call.call != POSITIVE and call.reason != VALLEY and not call.is_controlled
    positives = np.count_nonzero(values > min(call.threshold, call.zero + CLEAR * call.unit))
    return bool(is_doubtful and positives < _HARDLY_ANY * len(values))


def _may_hold_most(gate: Conditions, calls: list[Call], cells: np.ndarray) -> bool:
    """Tell whether a gate that cannot be placed may hold most cells, so that none of its siblings is sure."""
    unclear = [at for at, level in gate.items() if level == "+" and calls[at].call == UNKNOWN]
    return any(np.median(cells[:, at]) > calls[at].zero + 0.8 * calls[at].unit for at in unclear)


def _advice(children: list[CellType], panel: Panel) -> str:
    """Say which markers would give which further subsets, those that give the most first."""
    gains: dict[str, list[str]] = {}
    for child in children:
        if needs := panel.lacking(child.forms[0]):
            gains.setdefault(" and ".join(needs), []).append(child.name)
    best = sorted(gains, key=lambda markers: (markers.count(" and "), -len(gains[markers])))
    return "; ".join(f"{markers} ({' / '.join(gains[markers])})" for markers in best)
