"""Holding subjects out, and scoring them with pipelines fitted to the others."""

from collections.abc import Collection
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytokit._core import provenance
from cytokit._core.errors import InputError, missing
from cytokit._core.log import progress, quiet
from cytokit._core.method import describe
from cytokit.methods.outcome import Outcome, Pipeline, concordance
from cytokit.methods.outcome.adjusted import covariate_effects
from cytokit.methods.outcome.evaluation import p_value, percentiles
from cytokit.methods.outcome.survival import deal
from cytokit.methods.outcome.table import FeatureTable
from cytokit.tl._outcome.task import Task

_SIDES = dict.fromkeys(("true", "1", "1.0", "test", "validation"), True) | dict.fromkeys(
    ("false", "0", "0.0", "train", "training"), False
)


class HeldOut(NamedTuple):
    """What one pipeline says of the subjects that it was not fitted to."""

    scores: np.ndarray  # orders x outcomes x subjects
    from_cells: np.ndarray  # outcomes x subjects: the scores if all had the same covariates
    p_train: np.ndarray  # folds x outcomes

    @classmethod
    def blank(cls, task: Task, folds: np.ndarray, n_orders: int) -> "HeldOut":
        """Make room for the results."""
        shape = len(task.outcomes), len(folds)
        return cls(
            np.full((n_orders, *shape), np.nan), np.zeros(shape), np.empty((folds.max() + 1, shape[0]))
        )


def assign_folds(task: Task, test: Any, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Give the fold in which each subject is tested, or -1 for one who is only trained on."""
    names, events = task.subjects.names, np.array([outcome.event for outcome in task.outcomes])
    strata, order = np.arange(1, len(events) + 1) @ events, np.argsort(names)
    folds = np.empty(len(names), int)
    if test is None:
        fewest = min(
            min(o.event.sum(), (~o.event).sum() if o.is_class else len(o) // 2) for o in task.outcomes
        )
        if not isinstance(n_folds, int | np.integer) or not 2 <= n_folds <= fewest:
            raise InputError(
                f"n_folds is {n_folds}, but must be from 2 to {fewest}, so that every fold can be tested."
            )
        folds[order] = deal(strata[order], n_folds, rng)
        return folds
    if isinstance(test, float):
        position = deal(strata[order], len(names), rng)
        folds[order] = np.floor((position + 1) * test) > np.floor(position * test)
    elif isinstance(test, str):
        sides = (
            task.subjects.column(test).astype(object).map(lambda side: _SIDES.get(str(side).strip().lower()))
        )
        if sides.isna().any():
            raise InputError(f"{test!r} must be True or False, or 'test' or 'train', for every subject.")
        folds[:] = sides.to_numpy(bool)
    elif not isinstance(test, Collection) or pd.api.types.is_bool_dtype(test):
        raise InputError("test= takes a share between 0 and 1, the name of a column, or subjects' names.")
    elif unknown := set(map(str, test)) - set(names):
        raise missing("subject", min(unknown), names)
    else:
        folds[:] = names.isin(list(map(str, test)))
    for side, word in (folds == 0, "training"), (folds == 1, "test"):
        if not all(side.any() and outcome[side].risk_sets.starts.any() for outcome in task.outcomes):
            raise InputError(
                f"The {side.sum()} {word} subjects have no event to compare with another. Change test=."
            )
    return folds - 1


def shuffle_within(folds: np.ndarray, n_shuffles: int, rng: np.random.Generator) -> np.ndarray:
    """Give orders of the subjects: their own, then shuffles within each fold that is tested."""
    orders = np.tile(np.arange(len(folds)), (1 + n_shuffles, 1))
    for fold in range(folds.max() + 1):
        orders[1:, folds == fold] = rng.permuted(orders[1:, folds == fold], axis=1)
    return orders


def held_out_scores(
    task: Task, pipelines: dict[str, Pipeline], folds: np.ndarray, orders: np.ndarray
) -> tuple[dict[str, HeldOut], dict[str, str]]:
    """Score the subjects with their outcomes in each order, and say why any pipeline failed."""
    n_folds, notes = folds.max() + 1, {}
    results = {name: HeldOut.blank(task, folds, len(orders)) for name in pipelines}
    # Pipelines with the same features share a table, and so do folds if the features learn nothing.
    recipes = {
        name: provenance.to_json([describe(task.features(p)), p.tubes]) for name, p in pipelines.items()
    }
    work = sorted((recipes[name], fold, name) for name in pipelines for fold in range(n_folds))
    table, measured = None, None
    for recipe, fold, name in progress(work, "Evaluating", unit="fit"):
        pipeline, training = pipelines[name], folds != fold
        key = recipe, fold * task.features(pipeline).learns
        try:
            with quiet():
                if table is None or key != measured:
                    table = None  # frees the last one first
                    table, measured = task.measurement(pipeline, training).table(task.subjects), key
                _score_fold(results[name], pipeline, table, task.outcomes, folds, fold, orders)
        except InputError as error:
            notes[name] = str(error)
            if len(notes) == len(pipelines):
                raise
    return {name: each for name, each in results.items() if name not in notes}, notes


def _score_fold(
    result: HeldOut,
    pipeline: Pipeline,
    table: FeatureTable,
    outcomes: list[Outcome],
    folds: np.ndarray,
    fold: int,
    orders: np.ndarray,
) -> None:
    """Covariates are shuffled with the outcomes, which breaks only their tie to the cells."""
    training = folds != fold
    seen = table.subset(np.flatnonzero(training))
    for (head, true), (at, order) in product(enumerate(outcomes), enumerate(orders)):
        outcome = true[order]
        if at == 0 or folds.max() > 0:  # the training set of a single split is never shuffled
            predictor = pipeline.learn(seen, outcome[training])
            values = table.columns(predictor.features)
        everyone = predictor.score(values, outcome.covariates)
        result.scores[at, head, ~training] = everyone[~training]
        if at == 0:
            result.p_train[fold, head] = p_value(everyone[training], outcome[training])
            if outcome.covariates is not None:
                result.from_cells[head, ~training] = predictor.score(values[~training])


def covariates_alone(task: Task, folds: np.ndarray) -> HeldOut:
    """Score the subjects with a Cox model of their covariates, which the cells have to beat."""
    result = HeldOut.blank(task, folds, 1)
    for fold, (head, outcome) in product(range(folds.max() + 1), enumerate(task.outcomes)):
        training = folds != fold
        everyone = outcome.covariates @ covariate_effects(outcome[training])
        result.scores[0, head, ~training] = everyone[~training]
        result.p_train[fold, head] = p_value(everyone[training], outcome[training])
    return result


def shuffled_concordances(
    task: Task, scores: list[np.ndarray], folds: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """Give orders x (pipelines and outcomes), from `held_out_scores` for every order or only the first."""
    tested, columns = folds >= 0, []
    for each, (head, outcome) in product(scores, enumerate(task.outcomes)):
        ranks = cycle([percentiles(row[tested], folds[tested]) for row in each[:, head]])
        columns.append([concordance(next(ranks), outcome[order[tested]]) for order in orders])
    return np.transpose(columns)
