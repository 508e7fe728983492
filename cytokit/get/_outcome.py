"""The curves behind the plots of an outcome's evaluation."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError

if TYPE_CHECKING:
    from cytokit.tl import OutcomeEvaluation

_GROUPS = {2: ["low risk", "high risk"], 3: ["low risk", "medium risk", "high risk"]}


def kaplan_meier(
    evaluation: "OutcomeEvaluation", method: str | None = None, *, n_groups: int = 2
) -> pd.DataFrame:
    """Estimate the survival of held-out subjects, in groups of equal size by their predicted risk.

    Parameters
    ----------
    evaluation
        The result of ``ck.tl.evaluate_outcome``, or of a model's ``evaluate``.
    method
        A row of its summary; by default the first.
    n_groups
        The number of risk groups. Subjects with equal scores stay together.

    Returns
    -------
    A row per ``group`` and ``time``: the subjects ``at_risk``, ``events``, ``censored``, and ``survival``
    with its 95% limits ``ci_low`` and ``ci_high`` (Greenwood's variance, on the log-log scale).
    """
    percentiles, outcome = evaluation.held_out(method)
    if outcome.is_class:
        raise InputError("Classes have no survival curves. Use roc_curve.")
    if n_groups not in range(1, 11):
        raise InputError(f"n_groups must be from 1 to 10, not {n_groups!r}.")
    names = _GROUPS.get(n_groups, [f"risk group {number + 1}" for number in range(n_groups)])
    groups = (percentiles * n_groups).astype(int)
    curves = {names[group]: outcome[groups == group].kaplan_meier() for group in np.unique(groups)}
    return pd.concat(curves, names=["group"]).reset_index("group").reset_index(drop=True)


def roc_curve(evaluation: "OutcomeEvaluation", method: str | None = None) -> pd.DataFrame:
    """Trace how well held-out scores find the positive class, or the events up to the evaluation's horizon.

    Parameters
    ----------
    evaluation, method
        As in `kaplan_meier`.

    Returns
    -------
    The ``sensitivity`` and ``specificity`` of calling positive every score at or above each ``threshold``,
    which is a percentile within the fold.
    """
    from cytokit.methods.outcome import evaluation as measures

    return measures.roc_curve(*evaluation.held_out(method), evaluation.horizon)
