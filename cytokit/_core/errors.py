"""Errors that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class MissingError(InputError, KeyError):
    """A column, layer, marker or level was asked for by a name that does not exist."""

    __str__ = ValueError.__str__  # KeyError would wrap the message in quotes


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Quote items for a message, and count those past the limit."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest if names else "none"


def missing(kind: str, name: object, choices: Iterable[object], remedy: str = "") -> MissingError:
    """Build the error for an unknown name, with the closest spelling and the choices."""
    known = {str(choice).lower(): str(choice) for choice in choices}
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = remedy or (f"Did you mean {known[close[0]]!r}?" if close else "")
    parts = [f"There is no {kind} {str(name)!r}.", hint, f"Available: {listing(known.values(), 40)}."]
    return MissingError(" ".join(filter(None, parts)))


def require_count(option: str, value: object, most: float = inf, limit: str = "the limit") -> None:
    """Refuse an option that is not a whole number from 1 to ``most``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{option} must be a whole number of at least 1, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{option} is {value:,}, but can be at most {most:,}, {limit}.")


def require_positive(option: str, value: object, most: float = 1e15) -> None:
    """Refuse an option that is not a number above 0, and at most ``most``."""
    if not isinstance(value, Real) or not 0 < float(value) <= most:
        raise InputError(f"{option} must be a number above 0 and at most {most:g}, not {value!r}.")
