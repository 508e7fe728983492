"""From a sheet of samples to subjects and their tubes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cytokit._core import schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._core.storage import Storable
from cytokit._formats.tables import Table
from cytokit._vocabulary import columns
from cytokit.methods.outcome.table import TubeViews
from cytokit.tl._outcome.study import CohortReading, Data, Opened, Prepare, open_study


class StudyOptions(NamedTuple):
    """How to read a study and group its samples: the options that all public functions here share."""

    subject_key: str | None
    tube_key: str | None
    reference_tube: str | None
    layer: str | None
    markers: Markers
    mask_obs: Mask
    panel: Table | None
    prepare: Prepare

    def open(
        self, data: Data, *, is_table: bool, groupby: str | None, outcome: Sequence[str] = ()
    ) -> "Subjects":
        """Open the study that features will be fitted to, or a model of the columns ``outcome``."""
        reading = CohortReading(is_table, self.layer, self.markers, groupby)
        study = open_study(data, reading, self.mask_obs, self.panel, self.prepare)
        subject_key = self.subject_key or _repeated_subjects(study.sheet, outcome)
        return SubjectGrouping.find(study, subject_key, self.tube_key, self.reference_tube).subjects(study)


def _repeated_subjects(sheet: pd.DataFrame, outcome: Sequence[str]) -> str | None:
    """Find the subjects that have several samples and one outcome. Apart, those would leak across folds."""
    for name in sheet if outcome and set(outcome) <= set(sheet) else ():
        if columns.columns_for("subject", [str(name)]) and sheet[name].dropna().duplicated().any():
            outcomes = sheet[list(outcome)].groupby(sheet[name], observed=True).nunique()
            if len(outcomes) > 1 and (outcomes <= 1).all(axis=None):
                logger.info("Samples that share a %r are one subject.", name)
                return str(name)
    return None


def sheet_column(study: Opened, key: str) -> pd.Series:
    """Return a column with one value for each sample."""
    if key == schema.SAMPLE:
        return study.sheet.index.to_series()
    if key in study.per_cell:
        raise InputError(
            f"obs[{key!r}] differs between the cells of a sample, but must describe whole samples."
        )
    if key not in study.sheet:
        raise missing("column", key, study.sheet.columns)
    return study.sheet[key]


@dataclass
class SubjectGrouping(Storable):
    """Which samples belong together, and which tube each is. The first tube is the reference."""

    subject_key: str | None
    tube_key: str | None
    tubes: list[str]

    @classmethod
    def find(cls, study: Opened, subject_key: str | None, tube_key: str | None, reference: Any) -> Self:
        """Work out the grouping of a study. Without ``tube_key``, look for a column that can only be it."""
        if subject_key is None:
            if tube_key is not None or reference is not None:
                raise InputError("Tubes are compared within a subject. Name the subjects with subject_key=.")
            return cls(None, None, [])
        subjects = _complete(sheet_column(study, subject_key))
        if (tube_key := tube_key or _tube_column(study.sheet, subjects)) is None:
            if reference is not None:
                raise InputError("No column was found that tells the tubes apart. Name it with tube_key=.")
            if not subjects.is_unique:
                logger.info(
                    "The samples of each %r are averaged. To keep tubes apart, pass tube_key=.", subject_key
                )
            return cls(subject_key, None, [])
        tubes = columns.controls_first(set(_complete(sheet_column(study, tube_key))))
        if reference is not None and str(reference) not in tubes:
            raise missing("tube", reference, tubes)
        tubes.sort(key=lambda tube: tube != str(reference))
        logger.info("Tubes are told apart by %r, with %r as the reference.", tube_key, tubes[0])
        return cls(subject_key, tube_key, tubes)

    def subjects(self, study: Opened) -> "Subjects":
        """Group a study's samples."""
        key = self.subject_key or schema.SAMPLE
        owners, names = pd.factorize(_complete(sheet_column(study, key)))
        tubes = np.zeros(len(owners), int)
        if self.tube_key is not None:
            labels = _complete(sheet_column(study, self.tube_key))
            tubes = pd.Index(self.tubes).get_indexer(pd.Index(labels))
            if (tubes < 0).any():
                raise missing("tube in the fit called", labels[tubes < 0].iloc[0], self.tubes)
            held = pd.Series(tubes).groupby(owners).nunique().to_numpy()
            if len(lacking := names[held < len(self.tubes)]):
                logger.warning("%s lack a tube, so the features that need it are missing.", listing(lacking))
        return Subjects(study, pd.Index(names, name=key), owners, tubes, self)


class Subjects(NamedTuple):
    """The subjects of a study, and each sample's subject and tube."""

    study: Opened
    names: pd.Index
    owners: np.ndarray
    tubes: np.ndarray
    grouping: SubjectGrouping

    def views(self, kinds: Any) -> dict:
        """Build the matrices that combine each subject's samples."""
        return TubeViews(self.grouping.tubes, kinds).matrices(self.owners, self.tubes)

    def samples_of(self, chosen: np.ndarray, kinds: Any) -> pd.Index:
        """Name the samples that the views of some subjects draw on."""
        used = np.concatenate(
            [matrix[np.flatnonzero(chosen)].indices for matrix in self.views(kinds).values()]
        )
        return self.study.sheet.index[np.unique(used)]

    def column(self, key: str) -> pd.Series:
        """Return a column with one value for each subject. It may be blank in some of their samples."""
        values = sheet_column(self.study, key)
        if len(values) == len(self.names):
            return values.set_axis(self.names)
        groups = values.groupby(self.owners)
        if len(mixed := self.names[groups.nunique().to_numpy() > 1]):
            raise InputError(
                f"{key!r} differs between the samples of {listing(mixed)}. A subject needs one value."
            )
        return groups.first().set_axis(self.names)

    def sheet(self) -> pd.DataFrame:
        """Tabulate the columns that have one value for each subject."""
        table = self.study.sheet
        if len(table) > len(self.names):
            groups = table.groupby(self.owners)
            table = groups.first().loc[:, (groups.nunique() <= 1).all()]
        return table.set_axis(self.names).assign(**{str(self.names.name): self.names})


def is_blank(values: pd.Series) -> pd.Series:
    """Mark missing values and empty text."""
    return values.isna() | np.array([not str(value).strip() for value in values.tolist()], bool)


def _complete(values: pd.Series) -> pd.Series:
    if (blank := is_blank(values)).any():
        raise InputError(
            f"{values.name!r} is missing for the samples {listing(values.index[blank])}. Fill it in."
        )
    return values.astype(str)


def _tube_column(sheet: pd.DataFrame, subjects: pd.Series) -> str | None:
    """Find a column with as many levels as a subject has samples, and never the same twice in a subject."""
    most = subjects.value_counts().max()
    found: dict[bytes, str] = {}  # columns that say the same count once
    for name, values in sheet.items():
        codes, levels = pd.factorize(values)
        if (
            len(levels) == most > 1
            and codes.min() >= 0
            and pd.MultiIndex.from_arrays([subjects, codes]).is_unique
        ):
            found.setdefault(codes.tobytes(), name)
    named = [name for name in found.values() if any(map(columns.is_control, sheet[name].unique()))] or [
        *found.values()
    ]
    if len(named) > 1:
        raise InputError(
            f"A subject's samples differ in {listing(named)}. Name the tubes' column with tube_key=."
        )
    return str(named[0]) if named else None
