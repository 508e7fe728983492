"""Models made of trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cytokit.methods.outcome.models.base import RiskModel
from cytokit.methods.outcome.models.importance import permutation_importance
from cytokit.methods.outcome.models.log_rank_trees import TreeArrays, grow_forest
from cytokit.methods.outcome.survival import Outcome, deal


@dataclass(kw_only=True)
class SurvivalForest(RiskModel):
    """A random survival forest. The score is mortality: the cumulative hazard, summed over event times.

    Trees grow on bootstrap samples and take the best log-rank split at any value. For classes, the
    score is the share of cases. A feature's importance is the z-score of its out-of-bag permutation test.

    Parameters
    ----------
    n_trees
        The number of trees.
    n_candidates
        The number of features tried at a node; by default, the square root of all.
    min_leaf
        The fewest subjects in a leaf.
    """

    name = "forest"
    citation = "Ishwaran et al. 2008, Ann Appl Stat 2:841"

    n_trees: int = 500
    n_candidates: int | None = None
    min_leaf: int = 3
    random_state: int | None = None

    def _fit(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        rng = np.random.default_rng(self.random_state)
        self.trees_, draws = grow_forest(
            scores, outcome, self.n_trees, rng, n_candidates=self.n_candidates, min_leaf=self.min_leaf
        )
        return np.maximum(permutation_importance(self.trees_, draws, scores, outcome, rng), 0)

    def _score(self, scores: np.ndarray) -> np.ndarray:
        return self.trees_.predict(scores)


@dataclass(kw_only=True)
class RegressionTree(RiskModel):
    """One least-squares tree, pruned by cross-validation, but never past its first split.

    Parameters
    ----------
    target
        A function of times and events that gives each subject one number, higher for more risk. By
        default the martingale residual. A model with a function of your own cannot be saved.
    min_leaf
        The fewest subjects in a leaf.
    n_folds
        The number of folds that choose the cost-complexity penalty.
    """

    name = "tree"
    citation = "Breiman et al. 1984, Classification and Regression Trees"

    target: Any = None
    min_leaf: int = 7
    n_folds: int = 10
    random_state: int | None = None

    def _fit(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        rule = self.target
        target = np.asarray(
            rule(outcome.time, outcome.event) if rule else outcome.martingale_residuals(), float
        )
        penalties, loss = target.var() * np.geomspace(1, 0.001, 30), np.zeros(30)
        folds = deal(outcome.event, self.n_folds, np.random.default_rng(self.random_state))
        for held in (folds == fold for fold in np.unique(folds)):
            tree = self._grow(scores[~held], target[~held])
            loss += [
                ((_prune(tree, at)[0].predict(scores[held]) - target[held]) ** 2).sum() for at in penalties
            ]
        self.trees_, gains = _prune(self._grow(scores, target), penalties[loss.argmin()])
        return np.bincount(self.trees_.feature[0], gains, scores.shape[1])

    def _score(self, scores: np.ndarray) -> np.ndarray:
        return self.trees_.predict(scores)

    def _grow(self, scores: np.ndarray, target: np.ndarray) -> Any:
        from sklearn.tree import DecisionTreeRegressor

        leaf = min(self.min_leaf, max(1, len(target) // 3))
        tree = DecisionTreeRegressor(min_samples_leaf=leaf, random_state=self.random_state)
        return tree.fit(scores, target).tree_


def _prune(tree: Any, penalty: float) -> tuple[TreeArrays, np.ndarray]:
    """Keep the splits of a scikit-learn tree that pay for their leaves, and give the error each removes."""
    left, right = tree.children_left, tree.children_right
    error = tree.impurity * tree.n_node_samples / tree.n_node_samples[0]
    cost, splits = error + penalty, np.zeros(tree.node_count, bool)
    for node in np.flatnonzero(left > 0)[::-1]:
        splits[node] = node == 0 or cost[left[node]] + cost[right[node]] < cost[node]
        cost[node] = min(cost[node], cost[left[node]] + cost[right[node]])
    nodes, child = [0], []
    for node in nodes:  # grows as it goes, with siblings side by side
        child.append(len(nodes) * splits[node])
        nodes += [left[node], right[node]] * int(splits[node])
    arrays = tree.feature[nodes].clip(0), np.array(child), tree.threshold[nodes], tree.value[nodes, 0, 0]
    gains = splits * (error - error[left] - error[right])
    return TreeArrays(*(array[None] for array in arrays)), gains[nodes]
