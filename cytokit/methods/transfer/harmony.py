"""Harmony, then the nearest reference cell."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cytokit._core.seeds import resolve_seed
from cytokit.methods.blocks.groups import group_majority
from cytokit.methods.blocks.harmony import harmonise
from cytokit.methods.blocks.labelling import Labels
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.transfer.base import Integration

_WITNESSES = 15


@dataclass(kw_only=True)
class HarmonyNeighbours(Integration):
    """Harmony with the two technologies as batches, then the label of the nearest reference cell.

    The confidence is the share of the 15 nearest reference cells that have that label.

    Parameters
    ----------
    n_neighbors
        The reference cells that vote.
    standardise
        Z-score each side's markers first. The paper does not.
    min_score
        A cell with less confidence is unknown. The paper labels every cell.
    """

    name: ClassVar[str] = "harmony"
    citation: ClassVar[str] = (
        "Korsunsky et al. 2019, Nat Methods 16:1289, as used by Putri et al. 2024, Genome Biol 25:89"
    )

    n_neighbors: int = 1
    standardise: bool = False

    def _integrate(self, values: np.ndarray) -> Labels:
        from sklearn.preprocessing import scale

        sides = [
            scale(side.astype(float)) if self.standardise else side for side in (self.reference_, values)
        ]
        source = np.repeat([0, 1], [len(side) for side in sides])
        corrected = harmonise(np.vstack(sides), source, seed=resolve_seed(self.random_state))
        reference, cells = np.split(corrected, [len(self.reference_)])
        near = self.labels_[nearest_neighbours(reference, max(self.n_neighbors, _WITNESSES), cells)[0]]
        votes = near[:, : self.n_neighbors]
        voters = np.repeat(np.arange(len(cells)), votes.shape[1])
        labels, _ = group_majority(votes.ravel(), voters, len(cells))
        return labels.astype(np.int32), (near == labels[:, None]).mean(axis=1, dtype=np.float32)
