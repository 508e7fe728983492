"""The vocabulary's lists, and how they are matched against a name."""

import os
import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

#: Names a TOML file of the user's, laid out like ours, whose entries are added to them.
EXTENSION = "CYTOKIT_VOCABULARY"

GAP = r"[\W_]*"
START, END = r"(?<![^\W_])", r"(?![^\W_])"

_PIECES = re.compile(r"\{colour\}|###|[#*]|\((?=\*)|[^\W\d_]+|\d+")
_WILD = {"###": r"[3-8]\d\d", "#": r"\d+", "(": r"\("}


@cache
def _tables() -> dict[str, Any]:
    tables: dict[str, Any] = {}
    own = [Path(path).expanduser()] if (path := os.environ.get(EXTENSION)) else []
    for file in [*sorted(Path(__file__).parent.glob("*.toml")), *own]:
        try:
            _merge(tables, tomllib.loads(file.read_text(encoding="utf-8-sig")))
        except (OSError, TypeError, ValueError) as error:
            raise ValueError(f"The vocabulary {file} cannot be read: {error}. Mend it.") from None
    return tables


def _merge(tables: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict):
            _merge(tables.setdefault(key, {}), value)
        else:
            tables[key] = tables.get(key, []) + value


def entries(path: str) -> Any:
    """Give a list or table by its dotted name, such as ``"tags.metals"``. One that is not there is empty."""
    found = _tables()
    for key in path.split("."):
        found = found.get(key, {})
    return found


@cache
def pattern(*paths: str) -> str:
    """Write a regular expression for any entry of some lists."""
    return _either(entry for path in paths for entry in entries(path))


def is_listed(name: str, *paths: str) -> bool:
    """Tell whether a whole name is in one of the lists."""
    return bool(compiled(f"{GAP}{pattern(*paths)}{GAP}").fullmatch(name))


def has_word(name: str, *paths: str) -> bool:
    """Tell whether some whole words of a name are in one of the lists."""
    return bool(compiled(f"{START}{pattern(*paths)}{END}").search(name))


@cache
def compiled(expression: str) -> re.Pattern[str]:
    """Compile an expression, which then ignores letter case."""
    return re.compile(expression, re.IGNORECASE)


def _either(names: Iterable[str]) -> str:
    choices = sorted(map(_spelt, names), key=len, reverse=True)
    return f"(?:{'|'.join(choices) or '(?!)'})"


def _spelt(entry: str) -> str:
    pieces = _PIECES.findall(entry)
    return GAP.join(_piece(piece, at == 0) for at, piece in enumerate(pieces))


def _piece(piece: str, is_first: bool) -> str:
    if piece == "*":  # which never continues a word: "Sort *" is not "Sortilin"
        return ".+?" if is_first else f"{START}.+"
    return pattern("tags.colours") if piece == "{colour}" else _WILD.get(piece, piece)
