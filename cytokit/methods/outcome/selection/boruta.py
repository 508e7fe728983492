"""Boruta."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core.errors import require_count
from cytokit._core.log import logger, progress
from cytokit.methods.outcome.cox import standardise
from cytokit.methods.outcome.models.importance import permutation_importance
from cytokit.methods.outcome.models.log_rank_trees import grow_forest
from cytokit.methods.outcome.selection.filters import Selector
from cytokit.methods.outcome.survival import Outcome
from cytokit.methods.outcome.table import FeatureTable

_FALLBACK = 5


@dataclass(kw_only=True)
class Boruta(Selector):
    """The features that matter more to a survival forest than any shuffled copy of a feature does.

    If none is confirmed, it warns and keeps the undecided ones, or else the five with the most hits.
    ``decisions_`` holds the verdict on every candidate.

    Parameters
    ----------
    n_trees
        The number of trees in each run's forest.
    max_runs
        The most forests.
    p_value
        The level of the binomial tests of a feature's hits, before Bonferroni's correction.
    """

    name = "boruta"
    citation = "Kursa & Rudnicki 2010, J Stat Softw 36(11)"

    n_trees: int = 500
    max_runs: int = 100
    p_value: float = 0.01
    random_state: int | None = None

    def select(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        from scipy.special import bdtr

        require_count("max_runs", self.max_runs)
        values = standardise(table.whole(candidates, 20_000, "Boruta"))[0]
        rng = np.random.default_rng(self.random_state)
        hits, verdicts = np.zeros(len(candidates), int), np.full(len(candidates), "undecided")
        total, level = np.zeros(len(candidates)), self.p_value / len(candidates)
        for run in progress(range(1, self.max_runs + 1), "Boruta", unit="forest"):
            alive = np.flatnonzero(verdicts != "rejected")
            shadows = rng.permuted(values[:, np.resize(alive, max(5, len(alive)))], axis=0)
            both = np.hstack([values[:, alive], shadows])
            importance = permutation_importance(
                *grow_forest(both, outcome, self.n_trees, rng), both, outcome, rng
            )
            hits[alive] += importance[: len(alive)] > importance[len(alive) :].max()
            total[alive] += importance[: len(alive)]
            undecided = verdicts == "undecided"
            verdicts[undecided & (bdtr(run - hits, run, 0.5) < level)] = "confirmed"
            verdicts[undecided & (bdtr(hits, run, 0.5) < level)] = "rejected"
            if "undecided" not in verdicts:
                break
        self.decisions_ = pd.DataFrame({"decision": verdicts, "hits": hits}, table.describe(candidates).index)
        ranking = np.lexsort((-total, -hits))
        kept = ranking[verdicts[ranking] == "confirmed"]
        if len(kept) == 0:
            kept = (
                ranking[verdicts[ranking] == "undecided"] if "undecided" in verdicts else ranking[:_FALLBACK]
            )
            logger.warning("Boruta confirmed no feature, so the model uses the %d likeliest.", len(kept))
        return candidates[kept]
