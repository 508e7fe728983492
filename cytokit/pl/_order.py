"""The user's choice and order of what is drawn."""

from collections.abc import Iterable

from pandas.api.types import is_list_like

from cytokit._core.errors import InputError, missing


def chosen(wanted: Iterable[object] | None, available: Iterable[str], kind: str) -> list[str]:
    """Check the names that the user has picked, or take all."""
    known = dict.fromkeys(available)
    if wanted is None:
        return list(known)
    names = list(dict.fromkeys(map(str, wanted if is_list_like(wanted) else [wanted])))
    if not names:
        raise InputError(f"The list of what to draw is empty. Name at least one {kind}, or leave it out.")
    for name in names:
        if name not in known:
            raise missing(kind, name, known)
    return names
