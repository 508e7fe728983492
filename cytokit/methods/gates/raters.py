"""Agreement between people, or programs, that labelled the same cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from cytokit._core.errors import missing
from cytokit.methods.blocks.agreement import adjusted_rand, cohen_kappa, contingency, kappa_by_label

MEASURES = ("mean_kappa", "kappa", "ari")


@dataclass(frozen=True)
class Votes:
    """Each rater's label number for each cell. The last number, ``len(names)``, stands for ungated."""

    codes: dict[str, np.ndarray]
    names: pd.Index

    @classmethod
    def of(cls, labels: Mapping[str, pd.Categorical]) -> Self:
        """Give labels of the same name the same number."""
        names = pd.Index(dict.fromkeys(name for column in labels.values() for name in column.categories))
        numbers = {
            rater: [*names.get_indexer(column.categories), len(names)] for rater, column in labels.items()
        }
        kind = np.min_scalar_type(-len(names) - 1)
        return cls({rater: np.array(numbers[rater], kind)[labels[rater].codes] for rater in labels}, names)

    def consensus(self, min_share: float) -> tuple[pd.Categorical, np.ndarray]:
        """Give each cell's commonest vote, unless that ties or is too rare, and its share of the votes."""
        votes = list(self.codes.values())
        winner, top = votes[0], np.zeros(len(votes[0]), np.int16)
        tied = np.zeros(len(top), bool)
        for vote in votes:
            support = sum((vote == other for other in votes), np.zeros_like(top))
            tied = np.where(support > top, False, tied | ((support == top) & (vote != winner)))
            winner, top = np.where(support > top, vote, winner), np.maximum(top, support)
        share = top / len(votes)
        undecided = tied | (share < min_share) | (winner == len(self.names))
        labels = pd.Categorical.from_codes(np.where(undecided, -1, winner), self.names)
        return labels, share.astype(np.float32)


@dataclass(frozen=True, repr=False)
class RaterAgreement:
    """How far each pair of raters agrees, after Liu et al. (2025), Briefings in Bioinformatics 26:bbae633.

    Attributes
    ----------
    pairs
        A row per ``layer`` and pair (``rater_a``, ``rater_b``): ``mean_kappa``, the paper's mean over
        populations; Cohen's ``kappa`` and the ``ari`` over all labels; and the ``percent_same`` of cells.
    populations
        A row per layer, pair and ``population``: ``kappa`` and ``ari`` of that population against all other
        cells, and its size for each rater (``n_a``, ``n_b``) and for both (``n_both``).
    """

    pairs: pd.DataFrame
    populations: pd.DataFrame

    @classmethod
    def of(cls, layers: Sequence[Votes], weights: np.ndarray) -> Self:
        """Compare the raters in each layer."""
        pairs, populations = [], []
        for layer, votes in enumerate(layers, 1):
            for a, b in combinations(votes.codes, 2):
                table = contingency(votes.codes[a], votes.codes[b], weights, len(votes.names) + 1)
                both, in_a, in_b, total = np.diag(table), table.sum(1), table.sum(0), table.sum()
                kappas = kappa_by_label(table)
                used = np.flatnonzero((in_a + in_b)[:-1])
                for at in used:
                    only_a, only_b = in_a[at] - both[at], in_b[at] - both[at]
                    ari = adjusted_rand(np.array([[both[at], only_a], [only_b, total - in_a[at] - only_b]]))
                    populations.append(
                        (layer, a, b, votes.names[at], kappas[at], ari, in_a[at], in_b[at], both[at])
                    )
                scores = pd.Series(kappas[used]).mean(), cohen_kappa(table), adjusted_rand(table)
                pairs.append((layer, a, b, *scores, 100 * both.sum() / total))
        keys = ["layer", "rater_a", "rater_b"]
        return cls(
            pd.DataFrame(pairs, columns=[*keys, *MEASURES, "percent_same"]),
            pd.DataFrame(populations, columns=[*keys, "population", "kappa", "ari", "n_a", "n_b", "n_both"]),
        )

    def matrix(self, layer: int = 1, measure: str = "mean_kappa") -> pd.DataFrame:
        """Give one measure as a table of raters by raters."""
        if measure not in MEASURES:
            raise missing("measure", measure, MEASURES)
        if (pairs := self.pairs[self.pairs["layer"] == layer]).empty:
            raise missing("layer", layer, self.pairs["layer"].unique())
        raters = pd.Index(pd.unique(pairs[["rater_a", "rater_b"]].to_numpy().ravel()))
        a, b = raters.get_indexer(pairs["rater_a"]), raters.get_indexer(pairs["rater_b"])
        square = np.eye(len(raters))
        square[a, b] = square[b, a] = pairs[measure]
        return pd.DataFrame(square, raters, raters)

    def linkage(self, layer: int = 1, measure: str = "mean_kappa") -> np.ndarray:
        """Cluster the raters of `matrix` by average linkage on 1 minus the measure, in scipy's form."""
        from scipy.cluster.hierarchy import linkage

        # A measure is undefined only where both raters give every cell the same label.
        distances = (1 - self.matrix(layer, measure).fillna(1).to_numpy()).clip(0)
        return linkage(distances[np.triu_indices(len(distances), 1)], "average", optimal_ordering=True)

    def __repr__(self) -> str:
        return self.pairs.to_string(index=False, float_format="{:.3f}".format)
