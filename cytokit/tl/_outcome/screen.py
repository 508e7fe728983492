"""Looking at features one by one: the Cox screen, and hierarchies of phenotypes."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit.methods.outcome.adjusted import fit_each_adjusted
from cytokit.methods.outcome.cox import log_p_scores, p_values, standardise
from cytokit.methods.outcome.phenotypes import spaced, terms_of
from cytokit.methods.outcome.selection.filters import best
from cytokit.methods.outcome.selection.rchyoptimyx import hierarchy, like
from cytokit.methods.stats import benjamini_hochberg
from cytokit.tl._outcome.covariates import Covariates
from cytokit.tl._outcome.features import TUBE_VIEWS
from cytokit.tl._outcome.study import Data, Prepare
from cytokit.tl._outcome.subjects import StudyOptions
from cytokit.tl._outcome.target import OutcomeTarget
from cytokit.tl._outcome.task import Task, resolve_pipeline


def screen_features(
    adata: Data,
    time_key: str,
    event_key: str,
    *,
    covariates: Covariates = None,
    features: Any = None,
    n_features: int | None = None,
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
) -> pd.DataFrame:
    """Fit a Cox model to each feature alone, with Efron's ties and missing values at the feature's mean.

    The p-values are large-sample ones: for a feature that is 0 in all but a few subjects, they are too small.

    Parameters
    ----------
    adata, time_key, event_key
        As in `fit_outcome`.
    covariates
        Clinical columns, as in `fit_outcome`. They are in every model, so the results are adjusted for them.
    features
        What to measure in cells, as ``method`` in `sample_features`.
    n_features
        Return only this many of the best features. ``fdr`` still counts them all.
    groupby, subject_key, tube_key, reference_tube, layer, markers, mask_obs, panel, prepare, rng, n_jobs
        As in `fit_outcome`.

    Returns
    -------
    A row per feature, best first: its ``population``, ``statistic`` and ``tube``; the ``coefficient`` and
    its ``standard_error``; the ``hazard_ratio`` per standard deviation; ``p_value`` and ``fdr`` of the
    likelihood-ratio test, and -log10 p as ``score``; and ``p_score_test``.

    Examples
    --------
    >>> counts = ck.datasets.load("flowcap4_survival")
    >>> counts = counts[counts.obs["time_days"] > 0].copy()
    >>> best = ck.tl.screen_features(counts, "time_days", "event", subject_key="patient", n_features=5)
    """
    pipeline = resolve_pipeline(None, resolve_seed(rng), groupby, features=features, tubes=TUBE_VIEWS)
    options = StudyOptions(subject_key, tube_key, reference_tube, layer, markers, mask_obs, panel, prepare)
    with use_cores(n_jobs):
        target = OutcomeTarget(time_key, event_key, None, covariates=covariates)
        task = Task.open(adata, [pipeline], target, options)
        table = task.measurement(pipeline).table(task.subjects)
        every = np.arange(table.shape[1])
        fits = table.map(
            lambda values: np.array(fit_each_adjusted(values, task.outcomes[0])), every, "Screening features"
        )
        top = best(fits[3], table, every, n_features or len(every))
        spread = table.map(lambda values: standardise(values)[2], top, "Describing features")
    coefficient, information, score_test, ratio = fits[:, top]
    logger.info("screen_features: %s Cox models of %d subjects", f"{len(every):,}", table.shape[0])
    return table.describe(top).assign(
        coefficient=coefficient,
        standard_error=np.where(score_test > 0, information**-0.5, np.nan),
        hazard_ratio=np.exp(coefficient * spread),
        p_value=p_values(ratio),
        fdr=benjamini_hochberg(p_values(fits[3]))[top],
        score=log_p_scores(ratio),
        p_score_test=p_values(score_test),
    )


def rchyoptimyx(
    scores: pd.DataFrame | pd.Series | Mapping[str, float],
    targets: str | Sequence[str] | None = None,
    *,
    n_paths: int = 1,
    max_depth: int | None = None,
    tolerance: int | None = None,
) -> pd.DataFrame:
    """Find the orders of gating that reach a high score with few markers (Aghaeepour, Jalali et al. 2012).

    Parameters
    ----------
    scores
        A score, higher being better, for phenotypes named like ``CD3+ CD4-``. Or a table from
        `screen_features`, of which the rows in the tube and statistic of the first are used.
    targets
        The phenotypes to gate towards; by default the best one.
    n_paths
        The number of paths to each target, ranked by the sum of their phenotypes' scores.
    max_depth
        Cut paths after this many markers.
    tolerance
        Cut a path where its score starts to fall, unless it recovers within this many further steps.

    Returns
    -------
    A row per step, for ``ck.pl.phenotype_hierarchy``: ``parent``, ``population``, the marker ``added``,
    ``n_markers``, the ``score`` and its ``change``.

    Examples
    --------
    >>> scores = {"CD4+": 1.0, "CD27-": 2.5, "CD4+ CD27-": 4.0}
    >>> ck.tl.rchyoptimyx(scores)["population"].tolist()
    ['CD27-', 'CD4+ CD27-']
    """
    if isinstance(scores, pd.DataFrame):
        if not {"population", "score"} <= set(scores) or scores.empty:
            raise InputError("A table of scores needs rows, and the columns 'population' and 'score'.")
        scores = like(scores, 0)["score"]
    given = pd.Series(scores, dtype=float)
    named = given.set_axis(spaced(given.index.astype(str)))
    if targets is None:
        targets = list(islice(filter(terms_of, named.sort_values(ascending=False, kind="stable").index), 1))
    if len(targets) == 0:
        raise InputError("There is no phenotype to gate towards. They are named like 'CD3+ CD4-'.")
    respelt = dict(zip(given.index.tolist(), named.index.tolist(), strict=True))
    targets = [respelt.get(name, name) for name in ([targets] if isinstance(targets, str) else targets)]
    return hierarchy(named, targets, n_paths, max_depth, tolerance)
