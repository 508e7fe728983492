"""CCAST."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Self

import numpy as np

from cytokit._core.errors import InputError, require_count
from cytokit._core.storage import Storable
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.hierarchy import ward_linkage

if TYPE_CHECKING:
    from cytokit.methods.gates import GateTree

_ROUNDS = 10


@dataclass(kw_only=True)
class CCAST(Clusterer):
    """Ward clusters, turned into a tree of one-marker gates that is refitted until its leaves are pure.

    The tree is a conditional-inference tree (Hothorn et al. 2006). It is learnt from ``max_cells`` cells and
    labels all of them, also those that purification set aside; ``kept_`` lists the rows that it kept. The
    leaves are the fine clusters, and `gates` gives them as a gating strategy.

    Parameters
    ----------
    n_clusters
        The number of Ward clusters. One that is the majority of no leaf is lost.
    max_cells
        The most cells that are clustered.
    max_depth
        The most gates above a leaf. The tree stops at the first depth where every cluster has a leaf.
    min_leaf
        The fewest of those cells in a leaf. A small sample lowers it to half of the mean cluster.
    """

    name = "ccast"
    citation = "Anchang et al. 2014, PLoS Comput Biol 10:e1003664"
    scaling = "Fits 20,000 cells; its gates label the rest"
    verified = "Original not run. Its Ward cut and tree equal R's hclust and party on the 6 panel sets"

    n_clusters: int = 20
    max_cells: int = 20_000
    max_depth: int = 15
    min_leaf: int = 100

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_count("max_depth", self.max_depth, 50)
        rows, weights = subsample(weights, self.max_cells, rng)
        cells = values[rows]
        labels = cut_tree(ward_linkage(cells, weights), self.n_clusters)
        least = min(self.min_leaf, weights.sum() / (2 * self.n_clusters))

        def grow(kept: np.ndarray, level: float, depth: int) -> Iterator[InferenceNode]:
            return islice(grow_tree(cells[kept], labels[kept], weights[kept], least, level), depth + 1)

        def has_every_label(tree: InferenceNode) -> bool:
            return len({leaf.label for leaf in tree.leaves()}) > labels.max()

        kept, depth = np.arange(len(cells)), -1
        for tree in grow(kept, 0.05, self.max_depth):
            depth += 1
            if has_every_label(tree):
                break
        for _ in range(_ROUNDS):
            pure = np.array([leaf.label for leaf in tree.leaves()])[tree.apply(cells[kept])] == labels[kept]
            if pure.all() or not has_every_label(tree):
                break
            *_, refitted = grow(kept[pure], 0.02, depth)
            if not has_every_label(refitted):
                break
            tree, kept = refitted, kept[pure]
        self.tree_, self.kept_ = tree, rows[kept]
        return self._assign(values)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return self.tree_.apply(values)

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        return np.unique([leaf.label for leaf in self.tree_.leaves()], return_inverse=True)[1]

    def recut(self, n_clusters: int) -> Self:
        raise InputError("ccast's gates are made for one number of clusters. Cluster again.")

    def gates(self, markers: Sequence[str] | None = None, layer: str | None = None) -> "GateTree":
        """Give the tree as a gating strategy, for ``ck.tl.gate``, ``ck.pl.gating_strategy`` or export.

        ``markers`` names the columns if the fit was not made by ``ck.tl.cluster``, and ``layer`` is the one
        that was clustered if not ``X``. A gate whose cells all belong to one cluster is not split further.
        """
        from cytokit.methods.gates import Axis, GateTree, Range

        names = list(getattr(self, "markers_", ()) if markers is None else markers)
        if len(names) != self.n_features_in_:
            raise InputError(f"markers= needs a name for each of the fit's {self.n_features_in_} columns.")
        cluster_of = dict(zip((leaf.label for leaf in self.tree_.leaves()), self.merging_, strict=True))
        strategy = GateTree()

        def add_children(node: InferenceNode, parent: tuple[str, ...] | None) -> None:
            marker, at = names[node.marker], node.threshold
            axis = marker if layer is None else Axis(marker, layer=layer)
            sides = (("<", Range(axis, None, at)), ("≥", Range(axis, at, None)))
            for child, (sign, gate) in zip(node.children, sides, strict=False):
                name = f"{marker} {sign} {at:.3g}"
                if len(found := {cluster_of[leaf.label] for leaf in child.leaves()}) == 1:
                    strategy.add(f"{name} (cluster {found.pop()})", gate, parent)
                else:
                    add_children(child, strategy.add(name, gate, parent))

        add_children(self.tree_, None)
        return strategy


@dataclass
class InferenceNode(Storable):
    """A node and its commonest label. Cells under the threshold go to the first of its children."""

    label: int
    marker: int = 0
    threshold: float = 0
    children: tuple["InferenceNode", ...] = ()

    def leaves(self) -> list["InferenceNode"]:
        """List the leaves from left to right."""
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Give each row's place among the leaves."""
        found, waiting, number = np.empty(len(values), np.int32), [(self, np.arange(len(values)))], 0
        while waiting:
            node, rows = waiting.pop()
            if node.children:
                below = values[rows, node.marker] < node.threshold
                waiting += [(node.children[1], rows[~below]), (node.children[0], rows[below])]
            else:
                found[rows], number = number, number + 1
        return found


def grow_tree(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, min_leaf: float, level: float
) -> Iterator[InferenceNode]:
    """Grow a conditional-inference tree as R's party does, and yield its root again at every depth."""

    def leaf(rows: np.ndarray) -> tuple[InferenceNode, np.ndarray]:
        return InferenceNode(int(np.bincount(labels[rows], weights[rows]).argmax())), rows

    growing = [leaf(np.arange(len(values)))]
    root = growing[0][0]
    while growing:
        yield root
        parents, growing = growing, []
        for node, rows in parents:
            if split := _best_split(values[rows], labels[rows], weights[rows], min_leaf, level):
                node.marker, node.threshold = split
                below = values[rows, node.marker] < node.threshold
                growing += [leaf(rows[below]), leaf(rows[~below])]
                node.children = growing[-2][0], growing[-1][0]


def _best_split(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, min_leaf: float, level: float
) -> tuple[int, float] | None:
    """Take the marker most associated with the labels, if that is significant, and its best threshold."""
    from scipy.special import chdtri

    total, present = weights.sum(), np.flatnonzero(np.bincount(labels))
    if len(present) < 2 or total < 2 * min_leaf:
        return None
    members = (labels == present[:, None]) * weights
    sizes, centred = members.sum(axis=1), values - weights @ values / total
    between, spread = (1 / sizes) @ (members @ centred) ** 2, weights @ centred**2
    association = (total - 1) * between / np.where(np.ptp(values, axis=0) > 0, spread, np.inf)
    critical = chdtri(len(present) - 1, 1 - (1 - level) ** (1 / values.shape[1]))
    # As in party, neither side may be under a hundredth of the node.
    least = max(min_leaf, np.floor(0.01 * total + 1))
    for marker in np.argsort(-association, kind="stable")[: np.count_nonzero(association > critical)][:3]:
        order = np.argsort(values[:, marker])
        ordered, below = values[order, marker], weights[order].cumsum()[:-1]
        allowed = (below >= least) & (total - below >= least) & (ordered[:-1] < ordered[1:])
        if allowed.any():
            excess = np.abs((members - np.outer(sizes / total, weights))[:, order].cumsum(axis=1)[:, :-1])
            statistic = (excess / np.sqrt(sizes * (total - sizes))[:, None]).max(axis=0)
            at = np.where(allowed, statistic / np.sqrt(below * (total - below)), -1).argmax()
            middle = (ordered[at] + ordered[at + 1]) / 2
            return int(marker), float(middle if middle > ordered[at] else ordered[at + 1])
    return None
