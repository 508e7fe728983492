"""Reading and checking the subjects' outcomes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing, missing
from cytokit._core.storage import Storable
from cytokit._vocabulary.columns import columns_for, is_control
from cytokit.methods.outcome.survival import Outcome
from cytokit.tl._outcome.covariates import CovariateCoding, Covariates
from cytokit.tl._outcome.subjects import Subjects, is_blank

MIN_SUBJECTS = 4
_RUN_OF_CELLS = 50
_EVENTS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "event", "dead", "death", "died", "deceased"), True)
_EVENTS |= dict.fromkeys(("0", "0.0", "false", "no", "n", "censored", "alive", "living"), False)


@dataclass
class OutcomeTarget(Storable):
    """The columns that hold the outcome, and for labels the classes that get a score."""

    time_key: str | None
    event_key: str | None
    label_key: str | None
    positive: Any = None
    classes: list | None = None
    covariates: Covariates | CovariateCoding = None  # their names, until the first study is read

    @property
    def scored(self) -> list:
        """Name each score: the event, the positive class, or with more than two classes each of them."""
        if self.classes is None:
            return [self.event_key]
        return self.classes if self.positive is None else [self.positive]

    def read(self, subjects: Subjects) -> list[Outcome]:
        """Read and check the outcome behind each score. The first study settles classes and covariates."""
        outcomes = self._read_outcomes(subjects)
        if self.covariates is not None and not isinstance(self.covariates, CovariateCoding):
            self._settle_covariates(subjects, self.covariates, outcomes)
        covariates = self.read_covariates(subjects)
        return [replace(outcome, covariates=covariates) for outcome in outcomes]

    def read_covariates(self, subjects: Subjects) -> np.ndarray | None:
        """Give subjects x columns, coded as in the first study."""
        return self.covariates.read(subjects) if isinstance(self.covariates, CovariateCoding) else None

    def _read_outcomes(self, subjects: Subjects) -> list[Outcome]:
        keys = [key is not None for key in (self.time_key, self.event_key, self.label_key)]
        if keys not in ([True, True, False], [False, False, True]):
            raise InputError(
                "Give both time_key= and event_key= for survival, or only label_key= for classes."
            )
        if len(subjects.names) < MIN_SUBJECTS:
            raise InputError(
                f"An outcome needs at least {MIN_SUBJECTS} subjects, but there are {len(subjects.names)}. "
                "Cells are grouped by obs['sample']."
            )
        _check_repeats(subjects, self.time_key)
        if self.label_key is None:
            return [_survival(subjects.column(str(self.time_key)), subjects.column(str(self.event_key)))]
        labels = subjects.column(self.label_key)
        _refuse({f"have no {self.label_key!r}": is_blank(labels)})
        if self.classes is None:
            self._settle_classes(labels)
        if unknown := set(labels) - set(self.classes or ()):
            raise missing("class in the fit called", unknown.pop(), self.classes or ())
        return [Outcome.of_class((labels == name).to_numpy(bool)) for name in self.scored]

    def _settle_covariates(self, subjects: Subjects, names: Covariates, outcomes: list[Outcome]) -> None:
        coding = CovariateCoding.find(subjects, names, (self.time_key, self.event_key, self.label_key))
        n_events = min(min(o.event.sum(), (~o.event).sum() if o.is_class else len(o)) for o in outcomes)
        if 2 * len(coding.names) > n_events:
            raise InputError(
                f"The covariates have {len(coding.names)} effects ({listing(coding.names, 4)}), but "
                f"{n_events} {'subjects in a class' if self.classes else 'events'} can support at most "
                f"{n_events // 2}. Use fewer covariates, or merge their levels."
            )
        self.covariates = coding if coding.levels else None

    def _settle_classes(self, labels: pd.Series) -> None:
        levels = pd.Categorical(labels).remove_unused_categories()
        sizes = levels.value_counts()
        if len(sizes) < 2 or sizes.min() < 2:
            raise InputError(
                f"{self.label_key!r} needs two or more classes, each of two or more subjects, but has "
                f"{listing(f'{name}: {size}' for name, size in sizes.items())}."
            )
        self.classes = levels.categories.tolist() if levels.ordered else sorted(levels.categories.tolist())
        if self.positive is not None and self.positive not in self.classes:
            raise missing("class", self.positive, self.classes)
        if self.positive is None and len(self.classes) == 2:
            first, last = self.classes
            self.positive = first if is_control(last) and not (levels.ordered or is_control(first)) else last


def _survival(time: pd.Series, event: pd.Series) -> Outcome:
    if pd.api.types.is_timedelta64_dtype(time):
        time = time / pd.Timedelta(days=1)
    times = pd.to_numeric(time.astype(object), errors="coerce").astype(float)
    events = event.astype(object).map(lambda value: _EVENTS.get(str(value).strip().lower()))
    if (odd := events.isna() & ~is_blank(event)).any():
        raise InputError(
            f"{event.name!r} must be 1 or True for an event and 0 or False for a censored time, but has "
            f"{listing(event[odd].unique())}. Recode it."
        )
    _refuse(
        {
            f"have no {time.name!r}": is_blank(time),
            f"have a {time.name!r} that is not a number": ~np.isfinite(times) & ~is_blank(time),
            f"have a {time.name!r} of zero or less, which leaves no time at risk": times <= 0,
            f"have no {event.name!r}": is_blank(event),
        }
    )
    outcome = Outcome(times.to_numpy(), events.to_numpy(bool))
    if outcome.event.sum() < 2 or not outcome.risk_sets.starts.any():
        raise InputError(
            f"{event.name!r} marks {outcome.event.sum()} events. It takes two, and someone who outlasts one."
        )
    return outcome


def _refuse(faults: dict[str, pd.Series]) -> None:
    found = [
        f"{bad.sum()} {fault}: {listing(bad.index[bad.to_numpy(bool)])}"
        for fault, bad in faults.items()
        if bad.any()
    ]
    if found:
        raise InputError(
            f"Some subjects have a missing or invalid outcome. {'; '.join(found)}. Correct their values, or "
            "leave them out with mask_obs=."
        )


def _check_repeats(subjects: Subjects, time_key: str | None) -> None:
    """Keep cells from passing for independent subjects."""
    sheet, subject_key = subjects.study.sheet, subjects.grouping.subject_key
    people = [name for name in sheet if columns_for("subject", [str(name)])]
    for name in filter(None, [subject_key, time_key, *people]):
        if subjects.study.reading.is_table and name in sheet:
            codes = pd.factorize(sheet[name])[0]
            runs = np.diff(np.flatnonzero(np.diff(codes, prepend=-2, append=-2)))
            if len(runs) > 1 and np.median(runs) >= _RUN_OF_CELLS:
                raise InputError(
                    f"Long runs of rows share their {name!r}, so they seem to be cells. Name their "
                    "samples in obs['sample']."
                )
