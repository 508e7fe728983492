"""Groups of similar cells, which label transfer matches to populations."""

import numpy as np

from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.transfer.lineages import Lineages

#: A lineage with a smaller share of the cells says nothing about those that have none.
_TELLING = 0.1


class Groups:
    """The groups of several groupings of the ``cells``, each given as its centres and each cell's group.

    Attributes
    ----------
    log_odds
        What the lineages of each group's cells say of each population.
    named, lacking
        The share of each group that has a lineage, and that has one which the reference lacks.
    """

    def __init__(
        self, cells: np.ndarray, groupings: list[tuple[np.ndarray, np.ndarray]], lineages: Lineages
    ) -> None:
        self.centres = np.vstack([own for own, _ in groupings])
        self.sizes = np.concatenate([np.bincount(members, minlength=len(own)) for own, members in groupings])
        codes, n_populations = lineages.of_cells.codes, lineages.odds.shape[1]
        # Cells of no lineage may be anything.
        odds = np.vstack([lineages.odds, np.ones(n_populations)])[codes]
        by_cell = np.column_stack([odds, codes >= 0, _are_lacking(cells, lineages)])
        means = np.vstack([group_means(by_cell, members, len(own)) for own, members in groupings])
        means = np.nan_to_num(means)
        self.log_odds, self.named, self.lacking = np.log(means[:, :-2] + 1e-9), means[:, -2], means[:, -1]

    def free(self, chosen: np.ndarray) -> None:
        """Let some groups be any population, whatever their lineage."""
        self.log_odds[chosen], self.lacking[chosen] = 0, 0


def _are_lacking(cells: np.ndarray, lineages: Lineages) -> np.ndarray:
    """Mark the cells of lacking lineages, and the cells of none whose nearest large lineage is lacking."""
    codes, large = lineages.of_cells.codes.copy(), np.flatnonzero(lineages.shares > _TELLING)
    if lineages.lacking[large].any() and (strays := codes < 0).any():
        centres = np.array([cells[codes == code].mean(axis=0) for code in large])
        codes[strays] = large[nearest_centre(cells[strays], centres)[0]]
    return np.append(lineages.lacking, False)[codes]
