"""Fitting an outcome model, and using it."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import provenance, storage
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike
from cytokit._core.log import logger
from cytokit._core.method import describe
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit.methods.outcome.pipeline import Predictor
from cytokit.methods.outcome.table import FeatureTable
from cytokit.tl._outcome.covariates import CovariateCoding, Covariates
from cytokit.tl._outcome.evaluate import OutcomeEvaluation, summarise
from cytokit.tl._outcome.features import Measurement, stored_measurement
from cytokit.tl._outcome.study import Data, Prepare, is_table, open_study
from cytokit.tl._outcome.subjects import StudyOptions, Subjects
from cytokit.tl._outcome.target import OutcomeTarget
from cytokit.tl._outcome.task import Task, resolve_pipeline

_FINGERPRINTED = 32  # features


@dataclass(repr=False)
class OutcomeModel(storage.Storable):
    """A fitted pipeline, from ``ck.tl.fit_outcome`` or ``ck.io.read_model``.

    Attributes
    ----------
    populations
        The features behind the score, most important first: their ``population``, ``statistic`` and
        ``tube``, their ``importance``, and their ``direction``: 1 if more goes with a higher score.
    params
        The pipeline's name, parts and citation.
    """

    measurement: Measurement
    target: OutcomeTarget
    predictors: list[Predictor]
    populations: pd.DataFrame
    params: dict
    trained_on: pd.Index  # only numbers, once the model is saved
    origin: Measurement | None  # how the training table was measured, if cytokit did that
    fingerprints: tuple[str, ...] = ()  # by which a saved model knows its training subjects again

    def __repr__(self) -> str:
        aim = "the hazard of" if self.target.classes is None else f"{self.target.label_key} ="
        top = self.populations.head(5)[["importance", "direction"]].to_string(float_format="{:.3g}".format)
        return (
            f"OutcomeModel {self.params['method']!r} for {aim} {', '.join(map(repr, self.target.scored))}, "
            f"fitted on {len(self.trained_on):,} subjects\n{top}"
        )

    @property
    def features(self) -> Any:
        """The fitted feature method."""
        return self.measurement.features

    @property
    def selectors(self) -> list:
        """The fitted selection steps (of the first class, if each has its own)."""
        return self.predictors[0].selectors

    @property
    def estimator(self) -> Any:
        """The fitted model (of the first class, if each has its own)."""
        return self.predictors[0].model

    @property
    def covariates(self) -> pd.DataFrame:
        """What one unit of each clinical covariate adds to each score: for Cox models, a log hazard ratio."""
        coding = self.target.covariates
        names = pd.Index(coding.names if isinstance(coding, CovariateCoding) else [], name="covariate")
        effects = [each.covariate_effects for each in self.predictors]
        columns = self.target.scored if len(effects) > 1 else ["effect"]
        return pd.DataFrame(dict(zip(columns, effects, strict=True)), names, dtype=float)

    def predict(self, adata: Data, **options: Any) -> pd.Series:
        """Score new subjects; higher is more risk, or more like the positive class.

        With three or more classes and no positive one, give the likeliest class. It takes the options
        of `scores`.
        """
        if len(self.predictors) > 1:
            return self.classify(adata, **options)
        return self.scores(adata, **options).iloc[:, 0].rename("score")

    def scores(
        self,
        adata: Data,
        *,
        subject_key: str | None = None,
        mask_obs: Mask = None,
        panel: Table | None = None,
        prepare: Prepare = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Score cells, a table, a sample sheet or a folder: a row per subject, a column per scored class.

        Layer, markers, subjects and tubes are taken as in the fit, and so is a ``mask_obs`` column that
        gated every sample. Files get the compensation and scale that the training cells had.
        """
        with use_cores(n_jobs):
            subjects = self._open(adata, subject_key, mask_obs, panel, prepare)
            covariates = self.target.read_covariates(subjects)
            scores = self._score(self._measure(subjects), covariates)
        return pd.DataFrame(scores.T, subjects.names, self.target.scored, float)

    def classify(self, adata: Data, **options: Any) -> pd.Series:
        """Give each subject the class whose mean training score is nearest; options as in `scores`."""
        if (classes := self.target.classes) is None:
            raise InputError("This model predicts time to an event, not a class. Use predict.")
        low, high = np.array([predictor.anchors for predictor in self.predictors]).T
        likeness = (self.scores(adata, **options) - low) / np.maximum(high - low, 1e-12)
        if self.target.positive is not None:
            others = [name for name in classes if name != self.target.positive]
            likeness[others[0] if len(others) == 1 else f"not {self.target.positive}"] = 0.5
        return likeness.idxmax(axis=1).astype("category").rename(self.target.label_key)

    def evaluate(
        self,
        adata: Data,
        *,
        horizon: float | None = None,
        mask_obs: Mask = None,
        panel: Table | None = None,
        prepare: Prepare = None,
        n_jobs: int | None = None,
    ) -> OutcomeEvaluation:
        """Test the model on a new cohort whose outcomes are known; see ``ck.tl.evaluate_outcome``."""
        with use_cores(n_jobs):
            subjects = self._open(adata, None, mask_obs, panel, prepare)
            task = Task(subjects, self.target, self.target.read(subjects))
            task.check_horizon(horizon)
            values = self._measure(subjects)
            scores, from_cells = self._score(values, task.outcomes[0].covariates), self._score(values)
        is_known = np.isin(_fingerprints(subjects.names, values), self.fingerprints)
        if seen := (is_known | subjects.names.isin(self.trained_on)).sum():
            logger.warning(
                "%d subjects have the names of training subjects. If they are, this is no test.", seen
            )
        name, folds = self.params["method"], np.zeros(len(subjects.names), int)
        return summarise(task, {name: scores}, folds, horizon, {name: from_cells})

    def mask(self, adata: AnnData, population: str | int = 0, *, mask_obs: Mask = None) -> np.ndarray:
        """Mark the cells of a population, given by name or by its row in ``populations``."""
        measurement = self.origin or self.measurement
        if measurement.reading.is_table:
            raise InputError("This model was fitted to a table made elsewhere, so it knows no cells.")
        if not isinstance(population, str):
            if population not in range(-len(self.populations), len(self.populations)):
                raise InputError(f"populations has {len(self.populations)} rows, and no row {population!r}.")
            population = self.populations.index[population]
        population = dict(self.populations["population"].items()).get(population, population)
        names = measurement.features.populations
        if population not in names:
            raise missing("population", population, self.populations["population"].unique())
        study = open_study(adata, measurement.reading, mask_obs)
        if (cells := study.cells) is None:
            raise InputError("A mask is for cells in memory. Read the files first.")
        inside, number = np.zeros(len(cells.values), bool), int(np.argmax(names == population))
        found = study.cohort.map(lambda tube: measurement.features.members(number, tube), "Finding cells")
        for name, rows in cells.by_sample.items():
            inside[rows] = found[name]
        return cells.spread(inside, False)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model, without the names of its subjects, to a file that ``ck.io.read_model`` opens.

        Only ``overwrite`` replaces a file that cytokit did not write, or that was changed since.
        """
        nameless = replace(self, trained_on=pd.RangeIndex(len(self.trained_on)))
        storage.export(nameless, path, overwrite=overwrite)

    def _open(
        self, data: Data, subject_key: str | None, mask_obs: Mask, panel: Any, prepare: Prepare
    ) -> Subjects:
        measurement = self.measurement
        if measurement.reading.is_table and not is_table(data) and self.origin:
            data, mask_obs = self.origin.to_anndata(self.origin.open(data, mask_obs, panel, prepare)), None
            panel = prepare = None
        elif measurement.reading.is_table and not is_table(data):
            raise InputError("This model was fitted to a table of features, so it needs a table, not cells.")
        if subject_key is not None:
            grouping = replace(measurement.grouping, subject_key=subject_key)
            measurement = replace(measurement, grouping=grouping)
        return measurement.open(data, mask_obs, panel, prepare)

    def _measure(self, subjects: Subjects) -> np.ndarray:
        return self.measurement.columns(subjects, np.concatenate([each.features for each in self.predictors]))

    def _score(self, values: np.ndarray, covariates: np.ndarray | None = None) -> np.ndarray:
        features = [predictor.features for predictor in self.predictors]
        parts = np.split(values, np.cumsum(list(map(len, features)))[:-1], axis=1)
        pairs = zip(self.predictors, parts, strict=True)
        return np.array([each.score(part, covariates) for each, part in pairs], float)


def fit_outcome(
    adata: Data,
    time_key: str | None = None,
    event_key: str | None = None,
    *,
    label_key: str | None = None,
    positive: Any = None,
    covariates: Covariates = None,
    method: Any = None,
    features: Any = None,
    selection: Any = None,
    model: Any = None,
    groupby: str | None = None,
    subject_key: str | None = None,
    tube_key: str | None = None,
    reference_tube: str | None = None,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    panel: Table | None = None,
    prepare: Prepare = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> OutcomeModel:
    """Learn to predict survival or a class from each subject's cells.

    How well a model fits its own subjects says nothing: test the pipeline with `evaluate_outcome`.

    Parameters
    ----------
    adata
        Transformed cells or supercells, a sample sheet to read one file at a time, or a table with a
        row per sample such as `sample_features` gives. A table of cell counts is turned into shares.
    time_key, event_key
        The columns of each subject's time, above 0, and of whether it ended with the event.
    label_key
        The column of classes, instead of those two.
    positive
        The class that a high score stands for. Of two, by default, the one that is not named like a
        control, else the later in order. Three or more get a score each.
    covariates
        Clinical columns with one value a subject, such as ``["age", "sex"]``. The score then uses them too,
        and new subjects need them. Cox models and screens, as in the default, look for what the cells add to
        them. Any other model takes them as features that are always kept. For numbers that could be either,
        ``"C(stage)"`` means labels and ``"I(stage)"`` a quantity.
    method
        A pipeline: ours by default; ``"floremi1"``, ``"floremi2"``, ``"floremi3"``,
        ``"flowdensityflowtyperchyoptimyx"``, ``"borflowfp"``, ``"emmixflow"``, ``"spadesnr"``, ``"rtomt"``
        or ``"gann"`` from FlowCAP-IV (Aghaeepour et al. 2016); its baseline ``"kmeans"``; or a configured
        ``ck.methods.outcome.Pipeline``. A model or a classifier alone is used on the default features.
    features, selection, model
        Parts that replace the pipeline's own, by name or configured.
    groupby
        Use the frequencies of this ``obs`` column as the features.
    subject_key, tube_key, reference_tube, layer, markers, mask_obs, panel, prepare, rng, n_jobs
        As in `sample_features`. Without ``subject_key``, a column such as ``patient`` is taken if its
        samples share their outcome; otherwise every sample is a subject.

    Returns
    -------
    The model: ``predict(new_cells)`` gives a Series by subject, ``populations`` names what is behind the
    score, ``mask(cells)`` finds those cells, ``evaluate(new_cells)`` tests it, and ``save(path)`` stores it.

    Examples
    --------
    >>> cells = ck.datasets.example(n_samples=20)
    >>> model = ck.tl.fit_outcome(cells, label_key="condition", groupby="label")
    >>> model.populations["population"].iloc[0]
    'Non-classical monocytes'
    >>> scores = model.predict(ck.datasets.example(rng=1))
    """
    parts = {"features": features, "selection": selection, "model": model}
    pipeline = resolve_pipeline(method, resolve_seed(rng), groupby, **parts)
    target = OutcomeTarget(time_key, event_key, label_key, positive, covariates=covariates)
    options = StudyOptions(subject_key, tube_key, reference_tube, layer, markers, mask_obs, panel, prepare)
    with use_cores(n_jobs):
        task = Task.open(adata, [pipeline], target, options)
        measurement = task.measurement(pipeline)
        table = measurement.table(task.subjects)
        predictors = [pipeline.learn(table, outcome) for outcome in task.outcomes]
    populations = _leading_features(table, predictors, target.scored)
    logger.info(
        f"fit_outcome: {pipeline.name} for {listing(target.scored)} on {table.shape[0]:,} subjects and "
        f"{table.shape[1]:,} features, led by {populations.index[0]}"
    )
    params, origin = json.loads(provenance.to_json(describe(pipeline))), stored_measurement(adata)
    names, used = task.subjects.names, np.concatenate([predictor.features for predictor in predictors])
    prints = tuple(sorted(_fingerprints(names, table.columns(used[:_FINGERPRINTED]))))
    return OutcomeModel(measurement, target, predictors, populations, params, names, origin, prints)


def _fingerprints(names: pd.Index, values: np.ndarray) -> list[str]:
    """Hash each name with its subject's measurements, since a name alone could be found by guessing."""
    rows = zip(names, values[:, :_FINGERPRINTED].tolist(), strict=True)
    texts = (" ".join([str(name), *(f"{value + 0.0:.4g}" for value in row)]) for name, row in rows)
    return [hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts]


def _leading_features(table: FeatureTable, predictors: list[Predictor], classes: list) -> pd.DataFrame:
    """List the features that count in any score, most important first, and at least one."""
    described = []
    for name, predictor in zip(classes, predictors, strict=True):
        rows = table.describe(predictor.features).astype(str)
        rows = rows.assign(importance=predictor.model.importance_[: len(rows)], direction=predictor.direction)
        described.append(rows.assign(**{"class": name} if len(predictors) > 1 else {}))
    ranked = pd.concat(described).sort_values("importance", ascending=False, kind="stable")
    return ranked.iloc[: max(1, (ranked["importance"] > 0).sum())]
