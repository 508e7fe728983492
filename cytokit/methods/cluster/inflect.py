"""INFLECT."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from cytokit._core.log import progress
from cytokit.methods.blocks.merging import cut_tree, line_residuals
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.dip import is_unimodal
from cytokit.methods.cluster.flowsom import FlowSOM


@dataclass(kw_only=True)
class Inflect(FlowSOM):
    """FlowSOM's map, cut by Ward's method where further clusters stop making markers unimodal.

    Parameters
    ----------
    n_clusters
        The number of metaclusters, if INFLECT is not to choose it.
    max_clusters
        The most that are tried, within nine tenths of the nodes. The fewest is 5.
    max_spread
        The interquartile range from which a marker fails in a cluster; 2 suits arcsinh values.
    max_cells
        The most cells that are tested. Supercells are drawn by size, and then count once each.
    grid, passes, max_steps, importance
        As in `FlowSOM`.
    """

    name = "inflect"
    citation = "Verhoeff, Abeln & Garcia-Vallejo 2022, BMC Bioinformatics 23:487"
    scaling = "FlowSOM's; tests 50,000 cells"
    verified = "Follows INFLECT 0.2.1; dip equal to the diptest package; planted populations"

    n_clusters: int | None = None
    max_clusters: int = 150
    max_spread: float = 2.0
    max_cells: int = 50_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import pdist

        nodes = super()._fit(values, weights, rng)
        self.tree_ = linkage(pdist(self.centres_), "ward")
        if self.n_clusters is None:
            rows, _ = subsample(weights, self.max_cells, rng)
            self.evidence_ = self._weigh(values[rows], nodes[rows])
        return nodes

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        if n_clusters is None:
            n_clusters = _inflection(
                self.evidence_["n_clusters"].to_numpy(), self.evidence_["fit"].to_numpy()
            )
        return cut_tree(self.tree_, n_clusters)

    def _weigh(self, values: np.ndarray, nodes: np.ndarray) -> pd.DataFrame:
        @cache  # the cuts are nested, so most clusters recur
        def passing(members: tuple[int, ...]) -> float:
            return float(np.mean([self._passes(marker) for marker in values[np.isin(nodes, members)].T]))

        def unimodality(n_clusters: int) -> float:
            labels = cut_tree(self.tree_, n_clusters)
            clusters = [tuple(np.flatnonzero(labels == label)) for label in range(n_clusters)]
            return 100 * float(np.mean([passing(members) for members in clusters]))

        most = min(self.max_clusters, int(0.9 * len(self.centres_)))
        tried = np.arange(min(5, most), most + 1)
        scores = np.array([unimodality(k) for k in progress(tried.tolist(), "Testing unimodality")])
        return pd.DataFrame({"n_clusters": tried, "unimodality": scores, "fit": _log_logistic(tried, scores)})

    def _passes(self, values: np.ndarray) -> bool:
        positive = values[values > 0]
        positive = np.pad(positive, (0, max(0, 5 - len(positive))))
        return np.ptp(np.quantile(positive, [0.25, 0.75])) < self.max_spread and is_unimodal(positive)


def _log_logistic(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from scipy.optimize import least_squares
    from scipy.special import expit

    def curve(parameters: np.ndarray) -> np.ndarray:
        low, high, slope, middle = parameters
        return low + (high - low) * expit(slope * (np.log(x) - middle))

    return curve(least_squares(lambda guess: curve(guess) - y, [y.min(), y.max(), 2, np.log(2 * x[0])]).x)


def _inflection(x: np.ndarray, y: np.ndarray) -> int:
    """Break the curve into two lines with the least length-weighted error: the L-method."""

    def error(at: int) -> float:
        parts = slice(at + 1), slice(at + 1, None)
        return sum(len(x[part]) * line_residuals(x[part], y[part]).std() for part in parts)

    return int(x[min(range(1, len(x) - 2), key=error, default=0)])
