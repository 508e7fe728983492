"""Which of a reference's populations can be meant by cells that the atlas has given a lineage.

The atlas reads all of the cells' markers on the instrument's own scale, so it needs no other cells to compare
with. The populations are held against its definitions too, on all of the reference's antibodies.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cytokit.methods.annotate.atlas.panel import EITHER, Conditions, Form, Panel
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.kmeans import kmeans

#: With an antibody's brightest population at 1, here negative ones end and positive ones begin.
_NEGATIVE, _POSITIVE = 0.25, 0.6
_RANGES = {
    "+": (_POSITIVE, 1), "hi": (_POSITIVE, 1), "dim": (_NEGATIVE, 1),
    "-": (0, _NEGATIVE), "lo": (0, _POSITIVE), EITHER: (0, 1),
}  # fmt: skip
#: A stain this weak will still do for a definition.
_WEAK = 0.35
#: In log counts: the least that is taken for a full stain, and how far a background may exceed the usual one.
_LEAST_STAIN, _MOST_BACKGROUND = 2, 0.5
#: A population may be of any lineage that misses it by this much more than the one that fits it best.
_MARGIN = 0.5
#: The log-odds against a population for each whole marker that it misses, and at the most.
_STRICTNESS, _MOST_DOUBT = 10, 7
#: A lineage that the reference cannot test is named by elimination, but only up to this share of the cells.
_BY_ELIMINATION = 0.4
#: What sets these apart among T cells. Other kinds of T cell, such as NKT, are seldom labelled apart.
_T_CELLS = {
    "CD4 T": {"CD4": "+", "CD8": "-"},
    "CD8 T": {"CD4": "-", "CD8": "+"},
    "gd T": {"CD4": "-", "CD8": "-"},
}
#: A label such as "T cells" holds several lineages, so each population is also judged in so many parts.
_PARTS = 6
#: Too small to show that the reference has a lineage: fewer cells, and parts with a smaller share of it.
_FEWEST, _LEAST_SHARE = 10, 0.02
#: Cells count as pre-gated if one lineage has this share of them.
_ONE_LINEAGE = 0.9


@dataclass
class Lineages:
    """Each cell's lineage; for each lineage, the ``odds`` of each population and if it is ``lacking``."""

    of_cells: pd.Categorical
    odds: np.ndarray
    lacking: np.ndarray
    #: The populations that fit no lineage, as leukaemic ones may not.
    aberrant: np.ndarray

    @classmethod
    def unknown(cls, n_cells: int, n_populations: int) -> Self:
        """Stand for cells of which nothing is known."""
        of_cells = pd.Categorical.from_codes(np.full(n_cells, -1), pd.Index([]))
        return cls(of_cells, np.ones((0, n_populations)), np.zeros(0, bool), np.zeros(n_populations, bool))

    @property
    def shares(self) -> np.ndarray:
        """Give each lineage's share of all cells."""
        return np.bincount(self.of_cells.codes + 1, minlength=len(self.odds) + 1)[1:] / len(self.of_cells)

    def are_one(self) -> bool | None:
        """Tell whether the cells are nearly all of one lineage, or ``None`` if most have none."""
        named = self.shares.sum()
        return bool(self.shares.max() > _ONE_LINEAGE * named) if named > 0.5 else None

    def at(self, rows: np.ndarray) -> Self:
        """Keep some of the cells."""
        return replace(self, of_cells=self.of_cells[rows])


def match_lineages(
    of_cells: pd.Categorical, panel: Panel, counts: np.ndarray, labels: np.ndarray, sizes: np.ndarray
) -> Lineages | None:
    """Hold the reference against the atlas, or give ``None`` if most of its populations are of no lineage.

    The ``counts`` may be a sample of each population, whose whole ``sizes`` are given.
    """
    telling = [at for at, column in enumerate(panel.columns) if panel.atlas.restricted.intersection(column)]
    if not telling:
        return None
    logs = np.log1p(counts)
    is_sound = sizes >= min(_FEWEST, sizes.sum() / 1000)
    whole, (parts, shares) = group_means(logs, labels, len(sizes)), _parts(logs, telling, labels)
    misses, meets, is_tested = _compare(_levels(whole, whole, is_sound), panel, _WEAK)
    # A part was chosen for being different, so a weak stain in it may be mere noise.
    in_parts = _compare(_levels(parts, whole, is_sound), panel, _POSITIVE)[1].mul(is_tested, axis=0) @ shares
    holds = (meets & is_sound) | (in_parts * sizes > _LEAST_SHARE * sizes.sum())
    holds.loc["gd T"] |= holds.loc["CD4 T"] & holds.loc["CD8 T"]  # a label for all T cells
    if holds.loc[is_tested, is_sound].any().mean() < 0.5:
        return None

    names = [name if name in holds.index else "T" for name in of_cells.categories]
    least = misses.min().to_numpy()
    doubts = np.minimum(_STRICTNESS * (misses.loc[names].to_numpy() - least), _MOST_DOUBT)
    odds = np.maximum(np.exp(-doubts), in_parts.loc[names].to_numpy())
    lacking = ~holds.loc[names].to_numpy().any(axis=1)
    found = Lineages(of_cells, odds / odds.max(axis=1, keepdims=True), lacking, least > _MARGIN)
    found.lacking |= ~is_tested[names].to_numpy() & (found.shares > _BY_ELIMINATION)
    return found


def _parts(logs: np.ndarray, telling: list[int], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the populations by some columns. Give the sizeable parts' means, and their shares of each."""
    parts, rng = labels * _PARTS, np.random.default_rng(0)
    for label in range(labels.max() + 1):
        parts[labels == label] += kmeans(logs[labels == label][:, telling], _PARTS, rng)[1]
    sizes, owners = np.bincount(parts), np.arange(parts.max() + 1) // _PARTS
    shares = sizes / np.bincount(labels)[owners]
    kept = sizes >= _FEWEST
    return group_means(logs, parts, len(sizes))[kept], (np.eye(labels.max() + 1)[owners] * shares[:, None])[
        kept
    ]


def _levels(means: np.ndarray, populations: np.ndarray, is_sound: np.ndarray) -> np.ndarray:
    """Put mean log counts on a scale from 0 at background to 1 at the brightest of the ``populations``."""
    # An antibody may stain every population, as CD3 does a reference of T cells.
    backgrounds = np.quantile(populations, 0.25, axis=0)
    backgrounds = np.minimum(backgrounds, np.median(backgrounds) + _MOST_BACKGROUND)
    stains = np.vstack([populations[is_sound], means]) - backgrounds
    stains -= np.quantile(stains, 0.3, axis=1, method="lower", keepdims=True).clip(0)  # sticky cells bind all
    sound, stains = np.split(stains, [is_sound.sum()])
    return (stains / np.maximum(sound.max(axis=0), _LEAST_STAIN)).clip(0, 1)


def _compare(
    levels: np.ndarray, panel: Panel, weakest: float
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Tell, by lineage, how far each row misses it and whether it meets it, and whether that was tested."""
    kinds = {kind.name: (kind, Conditions()) for kind in panel.atlas.children("")}
    for name, signs in _T_CELLS.items():
        own = {panel.columns.index((it,)): sign for it, sign in signs.items() if (it,) in panel.columns}
        kinds[name] = kinds["T"][0], own
    misses, meets, is_tested = {}, {}, {}
    for name, (kind, further) in kinds.items():
        forms = [(form, panel.first_testable(form) or {}) for form in kind.forms if not form.abundant]
        tested = [(form, conditions) for form, conditions in forms if conditions]
        gaps, within = zip(
            *(
                _hold(levels, panel, form, conditions | further, weakest)
                for form, conditions in tested or forms[:1]
            ),
            strict=True,
        )
        misses[name], meets[name], is_tested[name] = (
            np.min(gaps, axis=0),
            np.any(within, axis=0),
            bool(tested),
        )
    table = pd.DataFrame(misses).T
    return table, pd.DataFrame(meets).T & (table < table.min() + _MARGIN), pd.Series(is_tested)


def _hold(
    levels: np.ndarray, panel: Panel, form: Form, conditions: Conditions, weakest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sum how far each row lies from a form's levels, and tell whether it meets the ``conditions``."""
    usual = panel.levels(panel.atlas.profile(form), is_dumped=False)
    low, high = np.array([_RANGES[conditions.get(at, level)] for at, level in enumerate(usual)]).T
    within = (levels >= np.minimum(low, weakest)) & (levels <= np.maximum(high, _POSITIVE))
    return np.abs(levels - levels.clip(low, high)).sum(axis=1), within[:, list(conditions)].all(axis=1)
