"""The spillover matrix among a file's keywords."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._formats.fcs.text import integer, number

KEYWORDS = ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL")


def parse_spillover(keywords: dict[str, str], channels: Sequence[str]) -> pd.DataFrame | None:
    """Read the matrix, with dyes in rows and detectors in columns, or say what is wrong with it."""
    problems = []
    for keyword in KEYWORDS:
        if keywords.get(keyword, "0") not in ("", "0"):
            try:
                if (matrix := _parse(keywords[keyword], tuple(channels))) is not None:
                    return matrix.copy()
            except InputError as error:
                problems.append(f"{keyword} {error}")
    if problems:
        raise InputError(problems[0])
    return None


def format_spillover(matrix: pd.DataFrame) -> str:
    """Write a matrix as the value of ``$SPILLOVER``."""
    return ",".join([str(len(matrix)), *matrix.columns, *map(repr, matrix.to_numpy().ravel().tolist())])


@lru_cache(maxsize=16)
def _parse(text: str, channels: tuple[str, ...]) -> pd.DataFrame | None:
    head, *fields = (field.strip() for field in text.rstrip(", ").split(","))
    size = integer(head)
    if not size or size > len(fields):
        raise InputError(f"does not start with its number of detectors and their names: {text[:40]!r}")
    names, fields = fields[:size], fields[size:]
    if not fields:
        return None  # names alone are how Miltenyi says that there is no matrix
    if len(fields) > size**2:
        fields = _join_decimal_commas(fields, size)
    values = [number(field) for field in fields]
    if len(values) != size**2 or None in values:
        found = sum(value is not None for value in values)
        raise InputError(f"has {found:,} numbers where {size} detectors need {size**2:,}")
    matrix = np.array(values, float).reshape(size, size)
    try:
        names = _detectors(names, channels)
    except InputError:
        if np.allclose(matrix, np.eye(size), atol=2e-6):
            return None  # a placeholder, which would change nothing
        raise
    return pd.DataFrame(matrix, names, names)


def _detectors(names: list[str], channels: tuple[str, ...]) -> list[str]:
    """Match a matrix's names to channels. Some writers give channel numbers, and some swap / for _."""

    def loose(name: str) -> str:
        return re.sub(r"[\s/_]", "", name).casefold()

    by_number = {str(n): channel for n, channel in enumerate(channels, 1)}
    known = by_number | {loose(channel): channel for channel in channels}
    found = [name if name in channels else known.get(loose(name), "") for name in names]
    if unknown := [name for name, channel in zip(names, found, strict=True) if not channel]:
        raise InputError(f"names detectors that the file lacks: {listing(unknown)}")
    if len(set(found)) < len(found) or any(channels.count(channel) > 1 for channel in found):
        raise InputError("names a detector that is there twice")
    return found


def _join_decimal_commas(fields: list[str], size: int) -> list[str]:
    """Rejoin numbers that were written with decimal commas, if only one reading gives a unit diagonal."""
    if len(fields) == 2 * size**2:
        return [f"{whole}.{fraction}" for whole, fraction in zip(fields[::2], fields[1::2], strict=True)]
    # Whole numbers come without a fraction, so "0,1" is 0.1, or 0 and then 1. Follow both readings.
    readings: dict[int, list[tuple]] = {0: [()]}  # by fields used; each a linked list of numbers
    for entry in range(size**2):
        following: dict[int, list[tuple]] = {}
        for at, paths in readings.items():
            for used in (1, 2):
                value = ".".join(fields[at : at + used])
                left, to_come = len(fields) - at - used, size**2 - entry - 1
                if to_come <= left <= 2 * to_come and _is_entry(value, entry % (size + 1) == 0):
                    known = following.setdefault(at + used, [])
                    known += [(value, path) for path in paths[: 2 - len(known)]]
        readings = following
        if len(readings) > 64:
            break
    complete = readings.get(len(fields), [])
    if len(complete) != 1:
        raise InputError(f"has {len(fields):,} fields for {size**2:,} numbers, and no one way to read them")
    values, path = [], complete[0]
    while path:
        value, path = path
        values.append(value)
    return values[::-1]


def _is_entry(value: str, on_diagonal: bool) -> bool:
    # A writer that drops the fraction of whole numbers drops trailing zeros too.
    if on_diagonal:
        return value == "1"
    return bool(re.fullmatch(r"0|-?\d\.\d*[1-9]([eE]-?\d+)?|-?\d[eE]-\d+", value))
