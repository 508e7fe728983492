"""RchyOptimyx: the best orders in which to gate towards a phenotype."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, require_count
from cytokit.methods.outcome.cox import log_p_scores
from cytokit.methods.outcome.phenotypes import ALL_CELLS, terms_of
from cytokit.methods.outcome.selection.filters import CoxScreen, Selector, best
from cytokit.methods.outcome.survival import Outcome
from cytokit.methods.outcome.table import FeatureTable

MAX_MARKERS = 16


def hierarchy(
    scores: Mapping[str, float] | pd.Series,
    targets: Iterable[str],
    n_paths: int = 1,
    max_depth: int | None = None,
    tolerance: int | None = None,
) -> pd.DataFrame:
    """Merge, for each target, the paths from all cells whose phenotypes' scores have the largest sums.

    With ``tolerance``, a path ends at its best score so far once more steps than that fail to beat it.
    The result has a row per step.
    """
    require_count("n_paths", n_paths)
    known = {
        frozenset(terms): (name, score) for name, score in scores.items() if (terms := terms_of(str(name)))
    }
    known[frozenset()] = ALL_CELLS, scores.get(ALL_CELLS, 0.0)
    steps = {}
    for target in targets:
        for path in _best_paths(known, target, n_paths):
            path = path[: None if max_depth is None else max_depth + 1]
            if tolerance is not None:
                path = path[: _peak([known[node][1] for node in path], tolerance) + 1]
            for start, stop in pairwise(path):
                (parent, before), (name, score), (added,) = known[start], known[stop], stop - start
                steps[start, stop] = parent, name, added, len(stop), score, score - before
    columns = ["parent", "population", "added", "n_markers", "score", "change"]
    return pd.DataFrame(list(steps.values()), columns=columns)


def _best_paths(known: dict, target: str, n_paths: int) -> list[tuple[frozenset, ...]]:
    """Keep the best partial paths at every node, level by level, which is exact on this graph."""
    terms = terms_of(target)
    if not 1 <= len(terms) <= MAX_MARKERS:
        raise InputError(f"{target!r} is not a phenotype of 1 to {MAX_MARKERS} markers, such as 'CD3+ CD4-'.")
    level: dict[frozenset, list] = {frozenset(): [(0.0, (frozenset(),))]}
    for _ in terms:
        arriving: dict[frozenset, list] = {}
        for node, paths in level.items():
            for term in terms:
                if term not in node:
                    arriving.setdefault(node | {term}, []).extend(paths)
        level = {}
        for node, paths in arriving.items():
            if not np.isfinite(score := known.get(node, ("", np.nan))[1]):
                name = " ".join(term for term in terms if term in node)
                raise InputError(f"{name!r} lies on the way to {target!r}, but has no score. Give it one.")
            leaders = nlargest(n_paths, paths, key=lambda path: path[0])
            level[node] = [(total + score, (*path, node)) for total, path in leaders]
    return [path for _, path in level[frozenset(terms)]]


def _peak(scores: list[float], tolerance: int) -> int:
    peak = 1
    for step in range(2, len(scores)):
        if scores[step] >= scores[peak]:
            peak = step
        elif step - peak > tolerance:
            break
    return peak


def like(features: pd.DataFrame, row: int) -> pd.DataFrame:
    """Keep the features that have the tube and statistic of one row, and index them by population."""
    kinds = features.filter(["statistic", "tube"]).astype(str)
    return features[(kinds == kinds.iloc[row]).all(axis=1)].set_index("population")


@dataclass(kw_only=True)
class RchyOptimyx(Selector):
    """The shortest phenotype that keeps the score of the best ones, -log10 p of a Cox model.

    It needs flowType's phenotypes as features. ``hierarchy_`` holds the paths, for
    ``ck.pl.phenotype_hierarchy``. All are in the tube, and of the statistic, of the best feature.

    Parameters
    ----------
    n_targets
        The number of best phenotypes to gate towards.
    n_paths
        The number of paths to each.
    keep
        The share of the best score that a shorter phenotype must reach.
    """

    name = "rchyoptimyx"
    citation = "Aghaeepour, Jalali et al. 2012, Cytometry A 81:1022"

    n_targets: int = 3
    n_paths: int = 3
    keep: float = 0.8

    def select(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        candidates = candidates[table.complexity(candidates) > 0]
        if len(candidates) == 0:
            raise InputError(
                "RchyOptimyx needs features named as phenotypes, such as flowType's 'CD3+ CD4-'."
            )
        screen, size = CoxScreen(), len(table.populations)
        statistics = screen.statistics(table, outcome, candidates)
        leader = candidates[best(statistics, table, candidates, 1)[0]]
        # Steps on the way need scores even if an earlier screen dropped them.
        family = leader - leader % size + np.arange(size)
        rows = like(table.describe(family).assign(number=family), leader % size)
        rows["score"] = log_p_scores(screen.statistics(table, outcome, rows["number"].to_numpy()))
        allowed = rows[rows["number"].isin(candidates)]
        targets = best(allowed["score"].to_numpy(), table, allowed["number"].to_numpy(), self.n_targets)
        self.hierarchy_ = steps = hierarchy(rows["score"], allowed.index[targets], self.n_paths)
        good = steps[steps["score"] >= min(self.keep, 1) * steps["score"].max()]
        shortest = good.sort_values(["n_markers", "score"], ascending=[True, False])["population"].iloc[0]
        return rows.loc[[shortest], "number"].to_numpy()
