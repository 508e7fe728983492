"""A second opinion on flowCut, for use where nobody looks at each file.

flowCut takes file order for time, and in a file that misses its limits it cuts the highest scores whether or
not they are higher than chance makes them. So it can delete a population from a file that was put together
gate by gate, and good segments from a small one.
"""

from dataclasses import dataclass

import numpy as np

from cytokit.methods.blocks.groups import group_means, group_sizes
from cytokit.methods.qc.cutoff import runs
from cytokit.methods.qc.flowcut import BESIDE, KEPT, LOW_DENSITY, OUTLYING
from cytokit.methods.qc.landmarks import thinned
from cytokit.methods.qc.report import UNORDERED

#: Events differ from the rest if, in some channel, they are off by this many SDs and standard errors.
_SMALLEST_EFFECT, _SMALLEST_Z = 0.2, 5.5
#: The sparse start and end of a good run are often a little brighter, so sparse times must differ by more.
_SPARSE_EFFECT = 0.5
#: Drift within one run stays below this many times that evidence.
_OTHER_EVENTS = 1.5


@dataclass(frozen=True)
class FirstOpinion:
    """What flowCut said of one file."""

    reasons: np.ndarray
    flags: str  # empty if it could not judge
    note: str
    columns: np.ndarray
    time_column: int | None
    segment: int


@dataclass(frozen=True)
class SecondOpinion:
    """What to make of it."""

    removed: np.ndarray
    status: str
    problem: str  # what is left: "order", "unsteady" or nothing
    note: str


def second_opinion(values: np.ndarray, first: FirstOpinion, names: list[str]) -> SecondOpinion:
    """Keep of flowCut's removals and flags those that the file bears out."""

    def not_checked(note: str, problem: str = "") -> SecondOpinion:
        return SecondOpinion(np.zeros(len(values), bool), "not checked", problem, note)

    if not first.flags:
        return not_checked(first.note.replace("Kept whole", "The run could not be checked"))
    if (
        first.time_column is not None
        and first.flags[0] == "F"
        and not _is_in_time_order(values[:, first.time_column], first.segment)
    ):
        return not_checked(f"{UNORDERED} No events were removed for it.", "order")

    removed = _confirmed(values, first.columns, first.reasons)
    if first.time_column is None and not _is_one_run(values, first, removed):
        return not_checked(
            "It has no usable time channel, and its events do not seem to be in the order of acquisition, so "
            "the run could not be checked."
        )
    n_spared = np.count_nonzero((first.reasons != KEPT) & ~removed)
    status = "applied" if removed.any() else "not confirmed" if n_spared else "nothing found"
    column = None
    if "F" in first.flags[1:]:
        column = _unsteady_column(values, first.columns, ~removed, first.segment)
    notes = []
    if removed.any():
        share = f"{removed.mean():.0%}" if removed.mean() >= 0.01 else "under 1%"
        notes.append(f"An unsteady part of the run, such as a clog, was cut out: {share} of the events.")
    elif n_spared:
        notes.append(f"{n_spared:,} events that flowCut marked look like the rest, and were kept.")
    if column is not None:
        notes.append(f"{names[column]} drifts or jumps during the run, even after cleaning.")
    if first.time_column is None:
        notes.append("It has no usable time channel, so it was checked in the order of its events.")
    return SecondOpinion(removed, status, "" if column is None else "unsteady", " ".join(notes))


def _is_in_time_order(time: np.ndarray, segment: int) -> bool:
    """Tell whether nearly all events are stored within a segment of their place in time."""
    displacement = np.argsort(time, kind="stable") - np.arange(len(time))
    return bool((np.abs(displacement) > segment).mean() < 0.01)


def _is_one_run(values: np.ndarray, first: FirstOpinion, removed: np.ndarray) -> bool:
    """Tell, without a clock, whether the events are in the order of acquisition.

    A clog interrupts a run, which then goes on as before. A file that was sorted, or joined from gates or
    tubes, does not come back to how it began.
    """
    if removed[0] or removed[-1]:
        return False
    if not removed.any() and "F" not in first.flags[1:]:
        return True
    kept = np.flatnonzero(~removed)
    segments = np.where(removed, -1, (np.cumsum(~removed) - 1) // first.segment)
    return bool(_evidence(values, first.columns, segments, kept).max() < _OTHER_EVENTS)


def _confirmed(values: np.ndarray, columns: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    """Mark those of flowCut's stretches that differ from the kept events.

    What was added beside a long run must differ on its own. All sparse times count as one stretch.
    """
    stretches = np.where(reasons == LOW_DENSITY, 0, -1)
    in_segments = np.flatnonzero(reasons != LOW_DENSITY)
    spans = [span for reason in (OUTLYING, BESIDE) for span in runs(reasons[in_segments] == reason)]
    for number, (start, stop) in enumerate(spans, 1):
        stretches[in_segments[start:stop]] = number
    if (stretches < 0).all() or (stretches >= 0).all():
        return stretches >= 0
    effects = np.r_[_SPARSE_EFFECT, np.full(len(spans), _SMALLEST_EFFECT)]
    differs = (_evidence(values, columns, stretches, np.flatnonzero(stretches < 0), effects) >= 1).any(axis=1)
    return np.append(differs, False)[stretches]


def _unsteady_column(values: np.ndarray, columns: np.ndarray, kept: np.ndarray, segment: int) -> int | None:
    """Find the channel whose segments differ most among the kept events, if any do beyond chance."""
    if not kept.any():
        return None
    segments = np.where(kept, (np.cumsum(kept) - 1) // segment, -1)
    evidence = _evidence(values, columns, segments, np.flatnonzero(kept)).max(axis=0)
    return int(columns[evidence.argmax()]) if evidence.max() >= 1 else None


def _evidence(
    values: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    usual: np.ndarray,
    effect: np.ndarray | float = _SMALLEST_EFFECT,
) -> np.ndarray:
    """Score each group and channel against the usual rows, by level and by spread. From 1 on, they differ."""
    reference = values[thinned(usual, 20_000)][:, columns]
    known = np.isfinite(reference)
    centre = reference.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1).astype(np.float32)
    reference = np.where(known, reference, centre)
    # Without its extremes, even a sparse channel has means that are close to normal.
    low, high = np.quantile(reference, [0.005, 0.995], axis=0).astype(np.float32)

    rows, n_groups = np.flatnonzero(groups >= 0), groups.max() + 1
    tested = np.empty((len(rows), len(columns)), values.dtype)
    for start in range(0, len(rows), 8192):  # at once, this would take two more copies of the file
        block = values[rows[start : start + 8192]].take(columns, axis=1)
        tested[start : start + 8192] = np.where(np.isnan(block), centre, block)
    errors = np.sqrt(1 / np.maximum(group_sizes(groups, n_groups), 1) + 1 / len(reference))
    needed = np.maximum(effect, _SMALLEST_Z * errors)[:, None]
    for part in tested, reference:
        np.subtract(part.clip(low, high, out=part), centre, out=part)

    def effects() -> np.ndarray:
        shift = np.abs(group_means(tested, groups[rows], n_groups) - reference.mean(axis=0, dtype=float))
        return np.nan_to_num(
            shift / np.where(high > low, reference.std(axis=0, dtype=float), np.inf).clip(1e-30)
        )

    by_level = effects()
    for part in tested, reference:
        np.abs(part, out=part)
    return np.maximum(by_level, effects()) / needed
