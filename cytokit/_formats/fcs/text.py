"""The TEXT segment: keywords and values between delimiters."""

import re
from collections.abc import Mapping
from math import isfinite

_STANDARD = re.compile(r"\s*\$[A-Za-z][A-Za-z0-9]*\s*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def parse_text(segment: bytes) -> dict[str, str]:
    """Split a segment, whose first byte is the delimiter, into upper-case keywords and stripped values."""
    try:
        text = segment.decode()
    except UnicodeDecodeError:  # only FCS 3.1 and later prescribe UTF-8
        text = segment.decode("latin-1")
    if not text:
        return {}
    delimiter = text[0]
    fields = text[1:].rstrip(" \0".replace(delimiter, "")).removesuffix(delimiter).split(delimiter)
    if "" in fields or len(fields) % 2 or "\0$" in "\0".join(fields[1::2]):
        fields = _mend(fields, delimiter)
    return dict(zip(map(str.upper, map(str.strip, fields[::2])), map(str.strip, fields[1::2]), strict=True))


def format_text(keywords: Mapping[str, str]) -> bytes:
    """Join keywords with a delimiter that none of them holds: readers disagree about escaped ones."""
    fields = [field or " " for pair in keywords.items() for field in pair]
    fields = [field if field.isprintable() else _CONTROL.sub(" ", field) for field in fields]
    delimiter = "\f" if "|" in "".join(fields) else "|"
    return delimiter.join(["", *fields, ""]).encode(errors="replace")


def number(value: str | None) -> float | None:
    """Read a finite number, written with a decimal point or a decimal comma."""
    if not value:
        return None
    try:
        result = float(value.replace(",", "."))
    except ValueError:
        return None
    return result if isfinite(result) else None


def integer(value: str | None) -> int | None:
    """Read a count or an offset."""
    result = number(value)
    return int(result) if result is not None and result >= 0 and result.is_integer() else None


def multiplier(value: str | None) -> float:
    """Read a gain or a time step, for which writers put 0, nothing or a word when they mean 1."""
    result = number(value)
    return result if result and result > 0 else 1.0


def _mend(fields: list[str], delimiter: str) -> list[str]:
    """Pair up fields that hold escaped delimiters, empty values or delimiters that were not escaped.

    A doubled delimiter is an empty value straight after a keyword, and an escaped one inside a value.
    """
    pairs: list[list[str]] = []  # a keyword, then the pieces of its value
    at, fields = 0, [*fields, ""]
    while at < len(fields) - 1:
        keyword, value = fields[at : at + 2]
        if not keyword and pairs:
            pairs[-1].append(value)
        elif _STANDARD.fullmatch(value) and not _STANDARD.fullmatch(keyword):
            # A standard keyword in a value's place: what came before it belongs to the last value.
            if pairs:
                pairs[-1].append(keyword)
            at -= 1
        else:
            pairs.append([keyword, value])
        at += 2
    return [field for keyword, *pieces in pairs for field in (keyword, delimiter.join(pieces))]
