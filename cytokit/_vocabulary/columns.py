"""What the heading of a sheet's column says it holds."""

import re
from collections.abc import Iterable
from typing import Literal

from cytokit._vocabulary.lists import entries, is_listed

#: The name of a group that lacks something.
_NEGATION = re.compile(r"0|false|no?|n\W?[rs]|u\W?s|non.*|.*(neg(ative)?\W*|[-−])", re.IGNORECASE)


def columns_for(purpose: Literal["subject", "condition", "batch"], headings: Iterable[object]) -> list[str]:
    """Find the columns called ``patient``, ``DonorID``, ``Condition`` and the like, the likeliest first."""
    subjects = {str(heading): _subject(str(heading)) for heading in headings}
    found = [name for word in _list(purpose) for name, subject in subjects.items() if subject == [word]]
    return found + [name for name in subjects if purpose == "subject" and _words(name) == ["id"]]


def is_identifier(heading: str) -> bool:
    """Tell whether numbers under a heading name things, so that no slope is fitted through them."""
    subject, naming = _subject(heading), _list("subject", "identifiers")
    return _words(heading)[-1:] == ["id"] or (len(subject) == 1 and subject[0] in naming)


def hint(heading: str) -> Literal["labels", "quantity", None]:
    """Say what a heading suggests of its numbers. The last telling word decides: ``patient_age``."""
    labels = _list("subject", "condition", "batch", "identifiers", "groups")
    for word in reversed(_words(heading)):
        if word in labels or word in _list("quantities"):
            return "labels" if word in labels else "quantity"
    return None


def is_occasion(heading: str) -> bool:
    """Tell whether a column says when or how a sample was taken, and not from whom."""
    words = set(_words(heading))
    return bool(words & set(_list("occasions"))) and not words & set(_list("subject"))


def is_control(level: object) -> bool:
    """Tell whether a group's name says that the others are compared with it."""
    return is_listed(str(level), "columns.controls") or bool(_NEGATION.fullmatch(str(level).strip()))


def controls_first(levels: Iterable[str]) -> list[str]:
    """Sort groups by name, but first those such as ``healthy``, and then those such as ``non-responder``."""
    return sorted(
        levels, key=lambda name: (not is_listed(name, "columns.controls"), not is_control(name), name)
    )


def _list(*names: str) -> list[str]:
    return [word for name in names for word in entries(f"columns.{name}")]


def _subject(heading: str) -> list[str]:
    return [word for word in _words(heading) if word not in _list("numbering")]


def _words(heading: str) -> list[str]:
    known, endings = _list("subject", "condition", "batch", "identifiers"), "|".join(_list("numbering"))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()
    return re.findall(r"[a-z]+|\d+", re.sub(rf"\b({'|'.join(known)})({endings})\b", r"\1 \2", text))
