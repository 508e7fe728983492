"""Subsets of a lineage: gates, whose thresholds are looked for again among the parent's own cells."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from cytokit.methods.annotate.atlas.panel import EITHER, Conditions
from cytokit.methods.blocks.positivity import (
    FEWEST,
    NEGATIVE,
    POSITIVE,
    SPLIT,
    TWO_PEAKS,
    UNKNOWN,
    VALLEY,
    Call,
    call_on_axes,
)

#: How gradually, in steps of the scale, the confidence in a gate grows with the distance from its edge.
_SOFTNESS = 0.25
_FEWEST = 200


class Limit(NamedTuple):
    """The range of one column that a gate accepts."""

    column: int
    level: str
    low: float
    high: float
    unit: float


def calls_within(cells: np.ndarray, study: pd.DataFrame) -> list[Call]:
    """Call the markers among one population's cells, where those show more than the whole study does."""
    calls = [Call(*row) for row in study[list(Call._fields)].itertuples(index=False)]
    if len(cells) < _FEWEST:
        return calls
    found = call_on_axes(cells, study["zero"].to_numpy(), study["unit"].to_numpy())
    for at, (own, whole) in enumerate(zip(found, calls, strict=True)):
        cut, bright = own.threshold, own.bright
        if study["fixed"].iloc[at] or "control" in whole.reason:
            continue
        if own.call == SPLIT and (own.reason == VALLEY or whole.reason != VALLEY):
            calls[at] = whole._replace(call=SPLIT, threshold=cut, bright=bright, reason=own.reason)
        elif own.reason == TWO_PEAKS:
            calls[at] = whole._replace(bright=bright)
        elif whole.call == UNKNOWN and own.call in (NEGATIVE, POSITIVE):
            calls[at] = whole._replace(call=own.call, threshold=cut, bright=bright)
    return calls


def with_rivals(cells: np.ndarray, calls: list[Call], gates: list[Conditions]) -> list[Call]:
    """Let rival subsets, such as CD4 and CD8 T cells, be each other's negative control where no valley shows."""
    pairs = [
        {level: column for column, level in gate.items()}
        for gate in gates
        if sorted(gate.values()) == ["+", "-"]
    ]
    calls = list(calls)
    for own, rival in [(pair["+"], pair["-"]) for pair in pairs if {"+": pair["-"], "-": pair["+"]} in pairs]:
        call, is_rival = calls[own], cells[:, rival] > calls[rival].threshold
        if call.reason == VALLEY or "control" in call.reason or calls[rival].call != SPLIT:
            continue
        if min(is_rival.sum(), (~is_rival).sum()) >= FEWEST:
            negative, end = np.quantile(cells[is_rival, own], [0.5, 0.95])
            if (positive := np.median(cells[~is_rival, own])) > max(end, negative + 0.8 * call.unit):
                calls[own] = call._replace(
                    call=SPLIT, threshold=float(max(end, (2 * negative + positive) / 3))
                )
    return calls


def limits(conditions: Conditions, calls: list[Call]) -> list[Limit]:
    """Turn levels into ranges."""
    found = []
    for column, level in conditions.items():
        cut, bright = calls[column].threshold, max(calls[column].bright, calls[column].threshold)
        ends = {"+": (cut, np.inf), "-": (-np.inf, cut), "hi": (bright, np.inf), "lo": (-np.inf, bright)}
        low, high = (ends | {"dim": (cut, bright), EITHER: (-np.inf, np.inf)})[level]
        found.append(Limit(column, level, float(low), float(high), float(calls[column].unit)))
    return found


def choose(cells: np.ndarray, rows: np.ndarray, gates: list[list[Limit]]) -> tuple[np.ndarray, np.ndarray]:
    """Give some rows the number of the first gate that holds them, or -1, and a confidence."""
    columns = {column: cells[rows, column] for column in {limit[0] for gate in gates for limit in gate}}
    chosen, margins = np.full(len(rows), -1, np.int32), np.full(len(rows), 50, np.float32)
    for number, gate in enumerate(gates):
        inside = np.full(len(rows), 50, np.float32)
        for column, _, low, high, unit in gate:
            np.minimum(inside, np.minimum(columns[column] - low, high - columns[column]) / unit, out=inside)
        is_open = chosen < 0
        np.minimum(margins, np.abs(inside), out=margins, where=is_open)
        chosen[is_open & (inside > 0)] = number
    return chosen, expit(margins / _SOFTNESS)
