"""Finding the same marker under the names that two panels give it."""

import re
from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from cytokit._core.errors import InputError, listing, missing
from cytokit._vocabulary.antigens import identity, spelling, untagged

_COPY_NUMBER = re.compile(r"(cd\d+[a-z]*)\.?[1-9]")


def match_markers(
    wanted: Iterable[str], available: Iterable[str], marker_map: Mapping[str, str | None] | None = None
) -> pd.DataFrame:
    """Pair each wanted marker with the available one that names the same antigen.

    The closest kind of match wins: the user's map, the same name, another spelling, a name without its
    metal or fluorochrome, a synonym, a numbered copy such as ``CD4-1``. Two equally close are an error.
    ``marker_map`` pairs names in either direction, and ``None`` leaves a marker out.

    The table has a row for each marker of either side: ``wanted``, ``found`` and ``match``.
    """
    wanted, available = _distinct(wanted), _distinct(available)
    pairs, barred = _from_map(marker_map or {}, wanted, available)
    for kind, same in _RULES.items():
        taken = barred | {found for found, _ in pairs.values()}
        left = [name for name in wanted if name not in pairs and name not in barred]
        for name, found in _pair_off(left, [name for name in available if name not in taken], same).items():
            pairs[name] = found, kind
    used = {found for found, _ in pairs.values()}
    rows = [(name, *pairs.get(name, (None, "dropped"))) for name in wanted]
    rows += [(None, name, "dropped") for name in available if name not in used]
    return pd.DataFrame(rows, columns=["wanted", "found", "match"], dtype=object)


def _without_copy_number(name: str) -> str:
    copy = _COPY_NUMBER.fullmatch(key := untagged(name))
    return identity(copy[1]) if copy and not key[-2].isdigit() else ""


Keys = tuple[Callable[[str], str], Callable[[str], str]]
_RULES: dict[str, list[Keys]] = {
    "name": [(str, str)],
    "spelling": [(spelling, spelling)],
    "tag": [(untagged, untagged)],
    "synonym": [(identity, identity)],
    "copy": [(identity, _without_copy_number), (_without_copy_number, identity)],
}


def _pair_off(wanted: list[str], available: list[str], same: list[Keys]) -> dict[str, str]:
    pairs = {}
    for key_of_wanted, key_of_available in same:
        offers = _grouped(available, key_of_available)
        for key, names in _grouped(wanted, key_of_wanted).items():
            if not key or key not in offers:
                continue
            if len(names) > 1 or len(offers[key]) > 1:
                raise InputError(
                    f"The match of {listing(names)} with {listing(offers[key])} is ambiguous. "
                    f"Choose, as in marker_map={{{names[0]!r}: {offers[key][0]!r}}}."
                )
            pairs[names[0]] = offers[key][0]
    return pairs


def _grouped(names: list[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return groups


def _distinct(names: Iterable[str]) -> list[str]:
    index = pd.Index([str(name) for name in names])
    if index.has_duplicates:
        twice = listing(index[index.duplicated()].unique())
        raise InputError(
            f"Matching is ambiguous: more than one marker is called {twice}. Rename or drop one."
        )
    return list(index)


def _from_map(
    marker_map: Mapping[str, str | None], wanted: list[str], available: list[str]
) -> tuple[dict[str, tuple[str, str]], set[str]]:
    pairs: dict[str, tuple[str, str]] = {}
    barred = set()
    for name, other in marker_map.items():
        for given in filter(None, (name, other)):
            if given not in wanted and given not in available:
                raise missing("marker", given, [*wanted, *available], "Check marker_map=.")
        if other is None:
            barred.add(name)
            continue
        if not (name in wanted and other in available):
            name, other = other, name
        if not (name in wanted and other in available):
            raise InputError(f"marker_map= pairs {other!r} with {name!r}, but both are in the same panel.")
        if name in pairs or (other, "map") in pairs.values():
            raise InputError(f"marker_map= uses {name!r} or {other!r} twice. Pair each marker once.")
        pairs[name] = other, "map"
    return pairs, barred
