"""Testing pipelines on subjects that no fitted step has seen."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, missing, require_count
from cytokit._core.log import logger
from cytokit._core.method import describe
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit.methods.outcome import FEATURES, METHODS, MODELS, Outcome, Pipeline
from cytokit.methods.outcome.evaluation import added_p_value, assess, percentiles, permutation_p
from cytokit.tl._outcome.covariates import Covariates
from cytokit.tl._outcome.holdout import (
    assign_folds,
    covariates_alone,
    held_out_scores,
    shuffle_within,
    shuffled_concordances,
)
from cytokit.tl._outcome.study import Data, Prepare
from cytokit.tl._outcome.subjects import StudyOptions
from cytokit.tl._outcome.target import OutcomeTarget
from cytokit.tl._outcome.task import Task, resolve_pipeline

_BASELINE = "covariates alone"


@dataclass(repr=False)
class OutcomeEvaluation:
    """The result of ``ck.tl.evaluate_outcome``.

    Attributes
    ----------
    summary
        A row per pipeline, and per class if each has a score.
    scores
        A row per held-out subject and row of ``summary``: ``method``, ``subject``, ``fold``, ``score``, its
        ``percentile`` in the fold, and the outcome as ``time`` and ``event``.
    """

    summary: pd.DataFrame
    scores: pd.DataFrame
    horizon: float | None = None
    n_tried: int = 1

    def __repr__(self) -> str:
        return self.summary.to_string(float_format="{:.3g}".format)

    def _repr_html_(self) -> str:
        return self.summary.to_html(float_format="{:.3g}".format)

    def held_out(self, method: str | None = None) -> tuple[np.ndarray, Outcome]:
        """Give one pipeline's percentiles and the outcomes; by default the first pipeline's."""
        names = self.scores["method"].unique()
        if method is not None and method not in names:
            raise missing("evaluated method", method, names)
        rows = self.scores["method"].array == (method or names[0])
        ranks, time, event = (self.scores[name].to_numpy()[rows] for name in ("percentile", "time", "event"))
        return ranks, Outcome(time, event)


def evaluate_outcome(
    adata: Data,
    time_key: str | None = None,
    event_key: str | None = None,
    *,
    label_key: str | None = None,
    positive: Any = None,
    covariates: Covariates = None,
    method: Any = None,
    test: float | str | Collection[str] | None = None,
    n_folds: int = 5,
    n_permutations: int = 0,
    n_tried: int | None = None,
    horizon: float | None = None,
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
) -> OutcomeEvaluation:
    """Test pipelines on held-out subjects, as FlowCAP-IV did (Aghaeepour et al. 2016).

    Populations, thresholds, selection, scaling and the model are all fitted on training subjects alone.

    Parameters
    ----------
    adata, time_key, event_key, label_key, positive
        As in `fit_outcome`.
    covariates
        Clinical columns, as in `fit_outcome`. Their effects are learnt within each fold. The summary gains a
        row for the ``covariates alone``, and ``p_added``, which tests whether the cells say anything more.
        The permutation test then asks that too.
    method
        One pipeline as in `fit_outcome`, a list of them, a dict of them by your own names, or ``"all"``.
    test
        Make one split, and test on these subjects: a share such as 0.5, their names, or a column of
        True and False or of "test" and "train". By default, cross-validate.
    n_folds
        The number of folds, which have equal shares of the events or classes.
    n_permutations
        The number of shuffled outcomes for a permutation test of the concordance. In cross-validation,
        each repeats the selection and the fit.
    n_tried
        The number of pipelines that you have tried on these subjects in all, if more than in this call.
    horizon
        The time at which the AUC of a survival score is taken; by default the median time of the events.
    groupby, subject_key, tube_key, reference_tube, layer, markers, mask_obs, panel, prepare, rng, n_jobs
        As in `fit_outcome`.

    Returns
    -------
    An object with the held-out ``scores`` and a ``summary`` by pipeline: ``concordance``; ``auc``;
    ``hazard_ratio`` per standard deviation; ``p_value`` of the two-sided Cox score (log-rank) test, or
    rank-sum test for classes; ``p_adjusted`` by Bonferroni for the pipelines tried; ``p_train``, the same
    test on the training subjects; and ``p_permutation``, also adjusted by the best pipeline of each shuffle.
    In cross-validation ``p_value`` is approximate: it allows for the overlap of the folds' training sets, and
    is 1 for a score that points the wrong way. The permutation test is exact.

    Examples
    --------
    >>> cells = ck.datasets.example(n_samples=20)
    >>> result = ck.tl.evaluate_outcome(cells, label_key="condition", groupby="label")
    >>> bool(result.summary["auc"].iloc[0] > 0.9)
    True
    """
    require_count("n_permutations", n_permutations or 1)
    seed = resolve_seed(rng)
    pipelines = _named_pipelines(method, seed, groupby)
    target = OutcomeTarget(time_key, event_key, label_key, positive, covariates=covariates)
    options = StudyOptions(subject_key, tube_key, reference_tube, layer, markers, mask_obs, panel, prepare)
    generator = np.random.default_rng(seed)
    with use_cores(n_jobs):
        task = Task.open(adata, list(pipelines.values()), target, options)
        task.check_horizon(horizon)
        folds = assign_folds(task, test, n_folds, generator)
        orders = shuffle_within(folds, n_permutations, generator)
        # In one split, only covariates can make the scores depend on the order.
        adjusted = target.covariates is not None
        held, notes = held_out_scores(
            task, pipelines, folds, orders if test is None or adjusted else orders[:1]
        )
    shown = held | ({_BASELINE: covariates_alone(task, folds)} if adjusted else {})
    scores = {name: each.scores[0] for name, each in shown.items()}
    result = summarise(task, scores, folds, horizon, {name: each.from_cells for name, each in held.items()})
    summary, result.n_tried = result.summary, max(n_tried or 0, len(pipelines)) * len(task.outcomes)
    summary["p_adjusted"] = np.minimum(1, summary["p_value"] * result.n_tried)
    summary["p_train"] = np.concatenate([np.median(each.p_train, axis=0) for each in shown.values()])
    if n_permutations:
        statistics = shuffled_concordances(task, [each.scores for each in held.values()], folds, orders)
        for name, p in zip(
            ("p_permutation", "p_permutation_adjusted"), permutation_p(statistics), strict=True
        ):
            summary[name] = pd.Series(p, summary.index[: len(p)])
    if notes:
        result.summary = (
            summary.reindex([*summary.index, *notes]).assign(note=pd.Series(notes)).fillna({"note": ""})
        )
    how = f"{n_folds} folds" if test is None else "a test set"
    logger.info("evaluate_outcome: %d of %d subjects held out in %s", (folds >= 0).sum(), len(folds), how)
    return result


def summarise(
    task: Task,
    scores: dict[str, np.ndarray],
    folds: np.ndarray,
    horizon: float | None,
    from_cells: dict[str, np.ndarray],
) -> OutcomeEvaluation:
    """Assess each pipeline's scores, outcomes x subjects, on the subjects whose fold is not negative."""
    tested, rows, tables = folds >= 0, {}, []
    horizon = None if task.outcomes[0].is_class else horizon
    for method, heads in scores.items():
        for head, (label, outcome) in enumerate(zip(task.target.scored, task.outcomes, strict=True)):
            name = f"{method}: {label}" if len(heads) > 1 else method
            score, outcome, fold = heads[head, tested], outcome[tested], folds[tested]
            rows[name] = {"n_subjects": len(score), "n_events": outcome.event.sum()}
            rows[name] |= assess(score, outcome, fold, horizon)
            if outcome.covariates is not None and method in from_cells:
                rows[name]["p_added"] = added_p_value(from_cells[method][head, tested], outcome, fold)
            table = {"method": name, "subject": task.subjects.names[tested], "fold": fold, "score": score}
            tables.append(
                table | {"percentile": percentiles(score, fold), "time": outcome.time, "event": outcome.event}
            )
    summary = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
    return OutcomeEvaluation(summary, pd.concat(map(pd.DataFrame, tables), ignore_index=True), horizon)


def _named_pipelines(method: Any, seed: int, groupby: str | None) -> dict[str, Pipeline]:
    if isinstance(method, Mapping) and method:
        return {str(name): resolve_pipeline(each, seed, groupby) for name, each in method.items()}
    methods = list(METHODS) if isinstance(method, str) and method == "all" else method
    pipelines: dict[str, Pipeline] = {}
    for each in methods if isinstance(methods, list | tuple) else [methods]:
        pipeline = resolve_pipeline(each, seed, groupby)
        name = pipeline.name if each is None or isinstance(each, str) else describe(each)["method"]
        if isinstance(each, str) and each in MODELS | FEATURES:  # a part, in the default pipeline
            name = each
        pipelines[f"{name} ({len(pipelines) + 1})" if name in pipelines else name] = pipeline
    if not pipelines:
        raise InputError("method= is empty. Name at least one pipeline, or leave it out.")
    return pipelines
