"""Outcomes, and the estimates that need no model."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd


class RiskSets(NamedTuple):
    """Subjects from the longest time to the shortest, so that everyone at risk of an event precedes it."""

    order: np.ndarray  # among equal times, the censored come first
    events: np.ndarray  # positions of the events in that order
    starts: np.ndarray  # for each event, where the events tied with it start
    stops: np.ndarray  # and where they stop


@dataclass(frozen=True, eq=False)
class Outcome:
    """Each subject's ``time``, and whether it ended with the ``event`` or was censored.

    ``covariates``, as subjects x columns, is what else is known of them. Only the fits of `adjusted` use it.
    """

    time: np.ndarray
    event: np.ndarray
    covariates: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "time", np.asarray(self.time, np.float64))
        object.__setattr__(self, "event", np.asarray(self.event, bool))

    @classmethod
    def of_class(cls, is_case: np.ndarray) -> Self:
        """State two classes as one visit, at which the cases have the event.

        Concordance is then the area under the ROC curve, a log-rank test is a chi-squared test, and a
        cumulative hazard is the share of cases. So every survival method also serves for classes.
        """
        return cls(np.ones(len(is_case)), is_case)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray) -> Self:
        covariates = None if self.covariates is None else self.covariates[rows]
        return type(self)(self.time[rows], self.event[rows], covariates)

    @property
    def is_class(self) -> bool:
        """Tell whether times say nothing beyond the event."""
        return bool(np.ptp(self.time) == 0)

    @cached_property
    def risk_sets(self) -> RiskSets:
        """Lay the subjects out for sums over those at risk."""
        order = np.lexsort((self.event, -self.time))
        events, falling = np.flatnonzero(self.event[order]), -self.time[order]
        starts = events[np.searchsorted(falling[events], falling[events])]
        return RiskSets(order, events, starts, np.searchsorted(falling, falling[events], "right"))

    def martingale_residuals(self) -> np.ndarray:
        """Give each subject's event minus the Nelson-Aalen cumulative hazard at their time."""
        slots, at_risk, events = self._by_time()[1:]
        return self.event - np.cumsum(events / at_risk)[slots]

    def kaplan_meier(self) -> pd.DataFrame:
        """Estimate survival at each time, with Greenwood's 95% interval on the log-log scale."""
        times, slots, at_risk, events = self._by_time()
        survival = np.cumprod(1 - events / at_risk)
        with np.errstate(divide="ignore", invalid="ignore"):
            error = np.sqrt(np.cumsum(events / (at_risk * (at_risk - events)))) / -np.log(survival)
        widen = np.exp(1.959964 * error)
        table = {"time": times, "at_risk": at_risk, "events": events, "censored": np.bincount(slots) - events}
        limits = {"ci_low": survival**widen, "ci_high": survival ** (1 / widen)}
        return pd.DataFrame(table | {"survival": survival} | limits)

    def extremes(self, cutoff: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Mark those with the event by ``cutoff`` and those known to be free of it then.

        The default cutoff is the median time of the events.
        """
        cutoff = float(np.median(self.time[self.event])) if cutoff is None else cutoff
        early = self.event & (self.time <= cutoff)
        return early, ~early & (self.time >= cutoff)

    def _by_time(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        times, slots, leaving = np.unique(self.time, return_inverse=True, return_counts=True)
        events = np.bincount(slots[self.event], minlength=len(times))
        return times, slots, leaving[::-1].cumsum()[::-1], events


def deal(strata: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal subjects at random into folds that have equal shares of each stratum."""
    folds = np.empty(len(strata), int)
    folds[np.lexsort((rng.random(len(strata)), strata))] = np.arange(len(strata)) % n_folds
    return folds


def concordance(scores: np.ndarray, outcome: Outcome) -> float:
    """Give Harrell's C: the chance that the higher scoring of two subjects has the event first."""
    order, events, starts, _ = outcome.risk_sets
    scores = np.asarray(scores, np.float64)[order]
    margin = sum(
        np.sign(scores[row] - scores[:start]).sum() for row, start in zip(events, starts, strict=True)
    )
    return float(0.5 + margin / starts.sum() / 2) if starts.any() else np.nan
