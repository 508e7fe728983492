"""flowCut (Meskas et al. 2023): remove the stretches of a file in which the signal is off."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.qc import clock, segments
from cytokit.methods.qc.cutoff import extend_long_runs, find_cutoff

CITATION = "Meskas et al. 2023, Cytometry A 103:71"

#: Why an event was removed, by its code. A kept event has the code -1.
REASONS = ("low density", "outlying segment", "beside outlying segments")
KEPT, LOW_DENSITY, OUTLYING, BESIDE = -1, 0, 1, 2
#: The gating of a file whose highest scores were spared, because shuffled events would reach them too.
CHANCE = "Chance"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The parameters of ``ck.pp.flowcut``, which documents them. ``measures`` count from 0."""

    segment: int
    max_contin: float
    mean_of_means: float
    max_of_means: float
    max_valley_hgt: float
    max_perc_cut: float
    low_density_removal: float
    gate_line_force: float | None
    use_only_worst_channels: bool
    amount_mean_range_keep: int
    amount_mean_sd_keep: int
    allow_flagged_rerun: bool
    unif_time_check: float
    remove_multi_sd: float
    always_clean: bool
    ignore_monotonic: bool
    monotonic_fix: float | None
    measures: list[int]
    spare_chance: bool

    def __post_init__(self) -> None:
        ranges = {
            **dict.fromkeys(["max_valley_hgt", "max_perc_cut", "low_density_removal"], 1),
            **dict.fromkeys(["max_contin", "mean_of_means", "max_of_means", "remove_multi_sd"], np.inf),
            "unif_time_check": 0.5,
            **({} if self.monotonic_fix is None else {"monotonic_fix": np.inf}),
        }
        for name, highest in ranges.items():
            if not 0 <= (value := getattr(self, name)) <= highest:
                allowed = "0 or more" if highest == np.inf else f"between 0 and {highest}"
                raise InputError(f"{name}= must be {allowed}, not {value}.")
        for name, lowest in ("segment", 1), ("amount_mean_range_keep", 0), ("amount_mean_sd_keep", 0):
            if not isinstance(value := getattr(self, name), int | np.integer) or value < lowest:
                raise InputError(f"{name}= must be a whole number, {lowest} or more, not {value!r}.")


@dataclass(frozen=True)
class Run:
    """One pass over the events that are left."""

    channels: np.ndarray  # the columns that were followed
    scored: np.ndarray  # for each of them, whether it counted in the scores
    before: segments.Trend
    after: segments.Trend  # its means are those after the removal, and so is its spread
    scores: np.ndarray
    cutoff: float
    gating: str
    outlying: np.ndarray  # the segments past the cut-off
    removed: np.ndarray  # those, and the ones added beside them
    flags: str

    def jump(self) -> np.ndarray:
        """Give each channel's largest remaining jump, as a share of its spread before the removal."""
        return replace(self.before, means=self.after.means).jump()


@dataclass
class Result:
    """What flowCut made of one file."""

    reasons: np.ndarray  # a code for each event
    time_column: int | None = None
    runs: list[Run] = field(default_factory=list)
    unjudged: str = ""  # why there was no run


def flowcut(values: np.ndarray, columns: np.ndarray, time_columns: np.ndarray, options: Options) -> Result:
    """Clean one file, given as events x channels in file order, by following the given columns."""
    time, time_column = clock.time_axis(values, time_columns)
    result = Result(np.full(len(values), KEPT, np.int8), time_column)
    channels = dict(zip(columns, segments.by_channel(values, columns), strict=True))
    has_structure = cache(partial(segments.differ_beyond_chance, list(channels.values()), options.segment))
    events = np.arange(len(values))
    while True:
        time = clock.unwrap(time, options.monotonic_fix)
        channels = {column: row for column, row in channels.items() if not clock.never_falls(row)}
        obstacle = _obstacle(time, len(channels), options)
        if not result.runs:
            result.unjudged = obstacle
        if obstacle:
            return result
        run, reasons = _run(channels, time, options, has_structure)
        result.runs.append(run)
        result.reasons[events] = reasons
        if run.flags == "TTTT" or not options.allow_flagged_rerun or len(result.runs) == 2:
            return result
        if (kept := reasons == KEPT).all():
            result.runs.append(run)  # the same events would give the same run
            return result
        events, time = events[kept], time[kept]
        if options.spare_chance:
            has_structure()  # now, for the kept events move up within the rows that it reads
        for column, row in channels.items():
            row[: len(events)] = row[kept]
            channels[column] = row[: len(events)]


def limited_statistics(drift: np.ndarray, jump: np.ndarray) -> tuple[float, float, float]:
    """Give the largest jump, the mean drift and the largest drift, rounded as they are for the flags."""
    drift = drift[~np.isnan(drift)]
    mean, largest = (drift.mean(), drift.max()) if len(drift) else (np.nan, np.nan)
    return round(float(np.fmax.reduce(jump, initial=0)), 3), round(float(mean), 3), round(float(largest), 3)


def _obstacle(time: np.ndarray, n_channels: int, options: Options) -> str:
    if len(time) <= 3 * options.segment:
        return f"it is too short: {len(time):,} events, where more than {3 * options.segment:,} are needed"
    no_channels = "" if n_channels else "it has no marker channel that varies"
    return clock.time_fault(time, options.unif_time_check) or no_channels


def _run(
    channels: dict[int, np.ndarray], time: np.ndarray, options: Options, has_structure: Callable[[], bool]
) -> tuple[Run, np.ndarray]:
    rows = list(channels.values())
    sparse = clock.sparse_events(time, options.low_density_removal, options.segment)
    measures, before = segments.measure(rows, ~sparse if sparse.any() else None, options.segment)
    scored = _worst_channels(before, options) if options.use_only_worst_channels else np.ones(len(rows), bool)
    scores = np.nansum(np.abs(_z_scores(measures[scored][:, options.measures])), axis=(0, 1))

    is_forced = options.gate_line_force is not None or options.always_clean
    if not is_forced and all(_within_limits(before.drift(), before.jump(), options)):
        reach = options.remove_multi_sd * scores.std(ddof=1)
        cutoff, gating = scores.mean() + reach, f"{options.remove_multi_sd:g}SD"
        outlying = np.abs(scores - scores.mean()) > reach
    else:
        cutoff, gating = find_cutoff(scores, options.max_valley_hgt, options.max_perc_cut)
        cutoff = cutoff if options.gate_line_force is None else options.gate_line_force
        if (scores > cutoff).any() and options.spare_chance and not is_forced and not has_structure():
            cutoff, gating = np.nan, CHANCE
        outlying = scores > cutoff
    removed = extend_long_runs(outlying, before.means)

    reasons = np.full(len(time), LOW_DENSITY, np.int8)
    sizes = np.diff(segments.segment_edges(int((~sparse).sum()), options.segment))
    reasons[~sparse] = np.select([outlying, removed], [OUTLYING, BESIDE], KEPT).astype(np.int8).repeat(sizes)
    after = segments.trend(rows, reasons == KEPT, options.segment) if removed.any() else before
    run = Run(np.array(list(channels)), scored, before, after, scores, cutoff, gating, outlying, removed, "")
    passed = (
        options.ignore_monotonic or clock.never_falls(time),
        *_within_limits(after.drift(), run.jump(), options),
    )
    return replace(run, flags="".join("T" if flag else "F" for flag in passed)), reasons


def _within_limits(drift: np.ndarray, jump: np.ndarray, options: Options) -> np.ndarray:
    limits = options.max_contin, options.mean_of_means, options.max_of_means
    return np.less(limited_statistics(drift, jump), limits)


def _z_scores(measures: np.ndarray) -> np.ndarray:
    """Standardise along the last axis. A constant measure, or a segment without numbers, gives NaN."""
    known = ~np.isnan(measures)
    shifted = measures - np.fmin.reduce(measures, axis=-1, keepdims=True)  # a constant becomes exactly 0
    counts = known.sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        centred = shifted - shifted.sum(axis=-1, where=known, keepdims=True) / counts
        return centred / np.sqrt((centred**2).sum(axis=-1, where=known, keepdims=True) / (counts - 1))


def _worst_channels(trend: segments.Trend, options: Options) -> np.ndarray:
    """Choose the channels of largest drift, and those whose segment means vary most."""
    chosen = np.zeros(len(trend.means), bool)
    for badness, amount in (
        (trend.drift(), options.amount_mean_range_keep),
        (trend.means.std(axis=1), options.amount_mean_sd_keep),
    ):
        if amount <= np.count_nonzero(~np.isnan(badness)):
            chosen[np.argsort(-badness, kind="stable")[:amount]] = True
    return chosen
