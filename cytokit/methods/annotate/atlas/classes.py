"""The classes that compete for a panel's cells: forms of lineages, doublets, and cells of no lineage."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cytokit.methods.annotate.atlas.panel import DUMP, EITHER, PRESENT, SCATTER, Conditions, Panel
from cytokit.methods.blocks.positivity import (
    NEGATIVE,
    SPLIT,
    TWO_PEAKS,
    VALLEY,
)

NOTHING, DOUBLET = "(nothing)", "(doublet)"


@dataclass
class Class:
    """A class of the mixture. Without ``conditions`` the panel cannot test it, and its cells stay unknown."""

    lineage: str
    usual: list[str]
    conditions: Conditions | None
    prior: float
    #: The factor on its learnt share, so that it wins only cells that the others fit badly.
    handicap: float = 1
    #: A rare lineage that exceeds this share of the cells shows that a dump lacks a marker that was assumed.
    most: float = 1
    least: float = 0
    #: A column without a valley, in which its cells must be clearly positive if no other form is found.
    must_be_clear: int | None = None
    is_large: bool = False

    @property
    def levels(self) -> list[str]:
        """Give its level in each column."""
        return [(self.conditions or {}).get(at, level) for at, level in enumerate(self.usual)]


def classes_for(panel: Panel, calls: pd.DataFrame) -> list[Class]:
    """List the classes that compete for the cells of a panel."""
    # Where a marker has one peak, no population can be known by being dimmer than the rest.
    flat = np.flatnonzero(~calls["reason"].isin([VALLEY, TWO_PEAKS])).tolist()
    unusable = {(at, "lo") for at in flat} | {(at, "dim") for at in flat if calls["call"].iloc[at] != SPLIT}
    classes, common = [], []
    for kind in panel.atlas.children(""):
        prior, own = 1 if kind.common else 0.02 if kind.rare else 0.1, list[Class]()
        for form in kind.forms:
            conditions = panel.first_testable(form, unusable)
            if conditions and all(conditions != other.conditions for other in own):
                usual = panel.levels(panel.atlas.profile(form), is_dumped=False)
                own.append(found := Class(kind.name, usual, conditions, prior / (3 if own else 1)))
                found.least = 0.1 * form.abundant
                found.is_large = form.usual.get(SCATTER) in PRESENT
                if not kind.common and any(DUMP in panel.columns[at] for at in conditions):
                    found.most = 0.15
                if kind.bright and len(conditions) == 1 and min(conditions) in flat:
                    found.must_be_clear = min(conditions)
        common += own[: kind.common]
        classes += own
        # A common lineage that the panel cannot test is still there, and must not be taken for another.
        if kind.common and not panel.first_testable(kind.forms[0], unusable):
            profile = panel.atlas.profile(kind.forms[0])
            classes.append(
                Class(kind.name, panel.levels(profile, is_dumped=panel.is_dumped(profile)), None, 0.3, 0.2)
            )
    classes += filter(None, (_doublet(*pair) for pair in combinations(common, 2)))
    for at, call in enumerate(calls.itertuples()):  # cells that are no leukocytes may have any other marker
        if panel.columns[at] == ("CD45",) and (call.reason == VALLEY or call.call == NEGATIVE):
            classes.append(Class(NOTHING, [EITHER] * len(calls), {at: "-"}, 1))
    blank = panel.levels(dict.fromkeys(panel.atlas.restricted - {SCATTER}, "-"), is_dumped=False)
    return [*classes, Class(NOTHING, blank, None, 0.3, 0.5)]


def _doublet(first: Class, second: Class) -> Class | None:
    """Join two lineages, if each is defined by a marker that the other lacks."""
    own = [
        {
            at: "+"
            for at, level in (one.conditions or {}).items()
            if level in PRESENT and other.levels[at] == "-"
        }
        for one, other in ((first, second), (second, first))
    ]
    pairs = [set(pair) for pair in zip(first.levels, second.levels, strict=True)]
    usual = ["+" if pair & set(PRESENT) else "-" if pair == {"-"} else EITHER for pair in pairs]
    return Class(DOUBLET, usual, own[0] | own[1], 0.005, 0.3) if all(own) else None
