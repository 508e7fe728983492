"""An atlas's cell types, and which of their definitions a panel can test."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from cytokit._vocabulary.antigens import antigens_in, identity

SCATTER, DUMP, EITHER = "SSC", "Lineage", "+/-"
#: The levels that a cell without the marker cannot have, and those that it can.
PRESENT, ABSENT = ("+", "hi", "dim"), ("-", "lo")


class Term(NamedTuple):
    """A level of the first of some antigens that is measured."""

    antigens: tuple[str, ...]
    level: str


Definition: TypeAlias = tuple[Term, ...]
#: A definition on a panel: the level of each column.
Conditions: TypeAlias = dict[int, str]


class Form(NamedTuple):
    """One way in which the cells of a type look."""

    definitions: tuple[Definition, ...]
    usual: dict[str, str]
    #: Whether it counts only as a large share of the cells, because a few such events are artefacts.
    abundant: bool = False


@dataclass(frozen=True)
class CellType:
    """An entry of the atlas, in one species."""

    name: str
    parent: str
    ontology: str
    source: str
    forms: tuple[Form, ...]
    lineage: bool = False
    #: Whether it is often a large share of a sample, or is seldom found at all.
    common: bool = False
    rare: bool = False
    #: Whether its first marker always stains brightly, so that a faint signal alone does not show it.
    bright: bool = False


@dataclass(frozen=True)
class Atlas:
    """The cell types of one species, parents first."""

    species: str
    types: tuple[CellType, ...]
    #: The antigens that a lineage lacks unless it says otherwise, and those that an unnamed dump holds.
    restricted: frozenset[str]
    dump: frozenset[str]

    def children(self, parent: str) -> list[CellType]:
        """List the subsets of a type, or the lineages for ``""``."""
        return [kind for kind in self.types if kind.parent == parent]

    def profile(self, form: Form) -> dict[str, str]:
        """Give the level of every antigen that is known of a lineage's form."""
        return dict.fromkeys(self.restricted, "-") | form.usual

    def antigens(self) -> set[str]:
        """List every antigen that is mentioned."""
        forms = [form for kind in self.types for form in kind.forms]
        terms = [term for form in forms for definition in form.definitions for term in definition]
        return {*self.restricted, DUMP}.union(
            *(term.antigens for term in terms), *(form.usual for form in forms)
        )


def antigens_of(marker: str) -> tuple[str, ...]:
    """Name what a channel is stained for. A marker that the vocabulary lacks stands for itself."""
    return antigens_in(marker) or (identity(marker),)


class Panel:
    """The antigens in each column, of which a dump or a shared channel has several."""

    def __init__(
        self, atlas: Atlas, columns: Sequence[tuple[str, ...]], lineage: CellType | None = None
    ) -> None:
        self.atlas, self.columns = atlas, list(columns)
        self._lineage = atlas.profile(lineage.forms[0]) if lineage else None
        named = {antigen for column in columns for antigen in column}
        self._dumped = atlas.dump - named
        #: The antigens that are the first sign of some lineage, which no channel can share with another's.
        self._telling = {
            antigen
            for kind in atlas.children("")
            for antigen, level in kind.forms[0].usual.items()
            if kind.common and level in PRESENT
        }

    def within(self, lineage: CellType) -> "Panel":
        """Read the panel among one lineage's cells, where a shared channel may hold just one antigen."""
        return Panel(self.atlas, self.columns, lineage)

    def first_testable(self, form: Form, unusable: Collection[tuple[int, str]] = ()) -> Conditions | None:
        """Put a form's first definition on the columns, without some levels of some columns."""
        for definition in form.definitions:
            found = [(self._column(term, form, unusable), term.level) for term in definition]
            conditions = {column: level for column, level in found if column is not None}
            # One dump may stand for several absent markers, but not for one present and one absent.
            if all(column is not None and conditions[column] == level for column, level in found):
                return conditions
        return None

    def lacking(self, form: Form) -> list[str]:
        """Name the fewest antigens that would let the panel test a form."""
        needs = [
            [term.antigens[0] for term in definition if self._column(term, form) is None]
            for definition in form.definitions
        ]
        return min(needs, key=len)

    def columns_for(self, forms: Iterable[Form]) -> list[int]:
        """Find the columns that any definition of some forms might read."""
        terms = [term for form in forms for definition in form.definitions for term in definition]
        wanted = {antigen for term in terms for antigen in term.antigens}
        return [at for at, column in enumerate(self.columns) if wanted.intersection(column)]

    def levels(self, profile: dict[str, str], *, is_dumped: bool) -> list[str]:
        """Give the level that a lineage usually has in each column."""
        levels = []
        for column in self.columns:
            own = [profile.get(antigen, EITHER) for antigen in column]
            if DUMP in column:
                levels.append("+" if is_dumped else "-")
            elif len(own) == 1:
                levels.append(own[0])
            else:
                levels.append("+" if set(own) & set(PRESENT) else "-" if set(own) == {"-"} else EITHER)
        return levels

    def is_dumped(self, profile: dict[str, str]) -> bool:
        """Tell whether an unnamed dump is likely to hold one of a lineage's markers."""
        return any(profile.get(antigen) in PRESENT for antigen in self._dumped)

    def _column(self, term: Term, form: Form, unusable: Collection[tuple[int, str]] = ()) -> int | None:
        for antigen in term.antigens:
            holding = [at for at, column in enumerate(self.columns) if antigen in column]
            if not holding and term.level == "-" and antigen in self._dumped and self._lineage is None:
                holding = [at for at, column in enumerate(self.columns) if DUMP in column]
            for at in sorted(holding, key=lambda at: len(self.columns[at])):
                others = [other for other in self.columns[at] if other not in (antigen, DUMP)]
                if (at, term.level) not in unusable and all(self._may_share(term, it, form) for it in others):
                    return at
        return None

    def _may_share(self, term: Term, other: str, form: Form) -> bool:
        """Tell whether a term can be read from a channel that also holds another antigen."""
        if self._lineage is not None:
            return self._lineage.get(other) in ABSENT
        level = self.atlas.profile(form).get(other, EITHER)
        if term.level in ABSENT:
            return level not in PRESENT
        is_apart = (
            form.usual.get(SCATTER) == "hi" and (SCATTER,) in self.columns
        )  # granulocytes, in CD16/CD56
        return term.level == "+" and (level not in ABSENT or other not in self._telling or is_apart)
