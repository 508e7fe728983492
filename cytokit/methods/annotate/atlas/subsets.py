"""Subsets of a lineage: gates, whose thresholds are looked for again among the parent's own cells."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cytokit.methods.annotate.atlas.panel import EITHER, Conditions
from cytokit.methods.blocks.positivity import (
    CLEAR,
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


def calls_within(cells: np.ndarray, study: list[Call], columns: list[int]) -> list[Call]:
    """Call some markers again among one population's cells, and keep what shows more than the whole study."""
    calls = list(study)
    if len(cells) < _FEWEST:
        return calls
    zeros, units = np.array([(call.zero, call.unit) for call in study]).T
    for at, own in zip(columns, call_on_axes(cells, zeros, units, columns=columns), strict=True):
        whole = study[at]
        if whole.is_controlled:
            continue
        if own.reason == VALLEY and own.negative > max(whole.threshold, whole.zero + 2 * whole.unit):
            calls[at] = whole._replace(bright=own.threshold)  # both peaks are positive
        elif own.call == SPLIT and (own.reason == VALLEY or whole.reason != VALLEY):
            calls[at] = own
        elif own.reason == TWO_PEAKS:
            calls[at] = whole._replace(bright=own.bright, reason=own.reason)
        elif whole.call == UNKNOWN and own.call in (NEGATIVE, POSITIVE):
            calls[at] = own
    return calls


def rivals(gates: list[Conditions]) -> list[tuple[int, int]]:
    """Find the ordered pairs of columns that define two subsets by one without the other."""
    pairs = [
        {level: column for column, level in gate.items()}
        for gate in gates
        if sorted(gate.values()) == ["+", "-"]
    ]
    return [(pair["+"], pair["-"]) for pair in pairs if {"+": pair["-"], "-": pair["+"]} in pairs]


def with_rivals(cells: np.ndarray, calls: list[Call], gates: list[Conditions]) -> list[Call]:
    """Where no valley shows, let rivals such as CD4 and CD8 T cells be each other's negative control."""
    calls = list(calls)
    for own, rival in rivals(gates):
        call, is_rival = calls[own], cells[:, rival] > calls[rival].threshold
        is_clear = calls[rival].call == SPLIT and calls[rival].positive > calls[rival].zero + 2 * call.unit
        if call.reason == VALLEY or call.is_controlled:
            continue
        if is_rival.mean() > 0.97 and call.call != POSITIVE and calls[rival].call in (SPLIT, POSITIVE):
            # All the cells are the rival's, as after a sort, so whatever is not clear is their background.
            if (
                np.median(cells[:, own])
                < (clear := call.zero + CLEAR * call.unit)
                < np.median(cells[:, rival])
            ):
                calls[own] = call._replace(call=NEGATIVE, threshold=max(call.threshold, clear))
        elif is_clear and min(is_rival.sum(), (~is_rival).sum()) >= FEWEST:
            negative, most, end = np.quantile(cells[is_rival, own], [0.5, 0.8, 0.95])
            end = min(end, negative + 2 * (most - negative))  # double positives are no part of the control
            if (positive := np.quantile(cells[~is_rival, own], 0.7)) > max(end, negative + 0.7 * call.unit):
                cut = max(end, (2 * negative + positive) / 3, call.zero + 0.4 * call.unit)
                calls[own] = call._replace(call=SPLIT, threshold=float(cut))
    return calls


def limits(conditions: Conditions, calls: list[Call], parent: np.ndarray | None = None) -> list[Limit]:
    """Turn levels into ranges. If many of a ``parent``'s cells have a marker, bright is above their bulk."""
    found = []
    for column, level in conditions.items():
        cut, bright = calls[column].threshold, max(calls[column].bright, calls[column].threshold)
        if level == "hi" and parent is not None and (has := parent[:, column] > cut).mean() > 0.3:
            bright = max(bright, np.median(parent[has, column]) + 0.9 * calls[column].unit)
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
