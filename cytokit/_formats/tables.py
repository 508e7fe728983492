"""The one reader of tables that people type: sample sheets, panels, marker tables, templates, matrices."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from datetime import datetime, time
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias
from unicodedata import normalize
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._core.files import PathLike

Table: TypeAlias = PathLike | pd.DataFrame
Rows: TypeAlias = list[tuple[int, list[str]]]

#: Typed tables are small. A larger file is something else, given by mistake.
MAX_BYTES = 50_000_000
WORKBOOKS = (".xlsx", ".xlsm")
#: How spreadsheets and R spell a missing value.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null")

_INVISIBLE = re.compile("[\u200b\ufeff\x1a]")
_POINT = re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_COMMA = re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?")


class _Number(str):
    """A number in a workbook or a DataFrame. It has a point, whatever marks the cells of text have."""


def read_table(
    source: Table, *, what: str = "table", expect: Collection[str] = (), first_bytes: int | None = None
) -> pd.DataFrame:
    """Read a CSV, TSV or Excel table, or tidy a DataFrame, into stripped text with ``""`` for blanks.

    Titles above the header and empty rows and columns are dropped. The header is the first row with one of
    the ``expect`` names (as `simplify` compares them), else the first full row. A column without a name is
    called ``""`` if it comes first, as a DataFrame's labelled index does. The index gives each row's line
    in the file, and ``attrs["source"]`` names the table, for messages. ``first_bytes`` reads only the top
    of a text file.
    """
    if isinstance(source, pd.DataFrame):
        name, rows, separator = f"The {what}", _frame_rows(source), ""
    else:
        path = table_path(source, what)
        name = f"The {what} {path}"
        try:
            rows, separator = _file_rows(path, expect, first_bytes)
        except (OSError, ValueError, csv.Error) as error:
            raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
        rows = rows[header_position(rows, expect) :]
    if len(rows) < 2:
        raise InputError(f"{name} has no rows below its header.")
    marks = number_marks(rows, separator)
    if not separator:
        rows = [(line, [_plain_text(cell, marks) for cell in row]) for line, row in rows]
    table = _to_frame(rows, name)
    table.attrs = {"source": name, "marks": marks}
    return table


def table_path(source: object, what: str) -> Path:
    """Give the file of a table that is no DataFrame, or refuse what is neither."""
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise InputError(f"The {what} must be a file or a DataFrame, whose columns have names, not {kind}.")
    return Path(source).expanduser()


@lru_cache(maxsize=4096, typed=True)
def simplify(name: Hashable) -> str:
    """Reduce a name to its letters and digits in lower case, so that ``File Name`` is ``file_name``."""
    return "".join(filter(str.isalnum, normalize("NFKC", str(name)).casefold()))


def find_column(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    """Find the column that has the first of the names, whatever its case and punctuation."""
    columns = {simplify(column): column for column in reversed(table.columns)}
    found = (name if name in table else columns.get(simplify(name)) for name in names)
    return next(filter(None, found), None)


def as_numbers(cells: pd.Series | pd.DataFrame) -> np.ndarray | None:
    """Read cells of a `read_table` table as floats, NaN where missing; give ``None`` if some are text.

    The cells share one decimal mark. Where they could have either, the table's `number_marks` decide.
    """
    texts = cells.to_numpy(object)
    given = {text: _plain_number(text) for text in set(texts.flat) - set(MISSING)}
    point, comma = (all(map(pattern.fullmatch, given.values())) for pattern in (_POINT, _COMMA))
    if not point and not comma:
        return None
    if point and comma:
        known = cells.attrs.get("marks", ".")
        if unsure := sorted(text for text in given if set(text) & set(".,") - set(known)):
            raise InputError(
                f"{cells.attrs.get('source', 'The table')} has {unsure[0]!r}, which may be a decimal or "
                f"a thousand times that. Write decimals with {known[0]!r}, and no thousands separator."
            )
        point = known[0] == "."
    marks = str.maketrans({",": ""} if point else {".": "", ",": "."})
    values = {text: float(plain.translate(marks)) for text, plain in given.items()}
    return np.array([values.get(text, np.nan) for text in texts.flat]).reshape(texts.shape)


def number_marks(rows: Rows, separator: str) -> str:
    """Give a table's decimal mark and, only if some cell proves it, its thousands mark."""
    cells = {cell for _, row in rows[:200] for cell in row if not isinstance(cell, _Number)}
    texts = set(map(_plain_number, cells))
    fits = {(bool(_POINT.fullmatch(text)), bool(_COMMA.fullmatch(text))) for text in texts}
    point, comma = (True, False) in fits, (False, True) in fits
    if point and not comma:
        return ".,"
    if comma and not point and separator != ",":
        return ",."
    return "," if separator == ";" and not point else "."


def require_numbers(cells: pd.Series | pd.DataFrame) -> np.ndarray:
    """Do as `as_numbers`, but name the first cell that is not a number."""
    if (values := as_numbers(cells)) is not None:
        return values
    source = cells.attrs.get("source", "The table")
    for line, row in pd.DataFrame(cells).iterrows():
        for column, text in row.items():
            if text not in MISSING and not is_number(text):
                raise InputError(f"{source} needs a number in line {line}, column {column!r}, not {text!r}.")
    raise InputError(f"{source} mixes decimal points and decimal commas. Use one of them throughout.")


def is_number(text: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return bool(_POINT.fullmatch(plain := _plain_number(text)) or _COMMA.fullmatch(plain))


def decode(content: bytes) -> str:
    """Turn a file's bytes into text, from any encoding that spreadsheets save in."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError("it is not text. Save it as CSV (UTF-8) or .xlsx")
    return text


def split_rows(text: str, separator: str, limit: int | None = None) -> Rows:
    """Split text into its rows that hold anything, each with its line number."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    return list(islice(_filled((reader.line_num, row) for row in reader), limit))


def find_separator(text: str) -> str:
    """Choose the separator that gives the most rows of one width."""

    def score(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for _, row in split_rows(text[:100_000], separator, 200))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    # On a tie in rows, commas are decimal marks or parts of names.
    scores = {separator: score(separator) for separator in "\t;,|"}
    best = max(scores, key=lambda separator: scores[separator][0])
    return best if scores[best][0] else ","


def header_position(rows: Rows, expect: Collection[str] = ()) -> int:
    """Find the header among the first rows."""
    wanted, top = set(map(simplify, expect)), [row for _, row in rows[:50]]
    filled = [sum(bool(simplify(cell)) for cell in row) for row in top]
    usual = int(np.median(filled[len(filled) // 2 :])) if filled else 0
    # The corner above row names may be blank, and so may the heading of a column of remarks.
    full = [at for at, count in enumerate(filled) if count >= max(min(usual, 2), usual - 1)]
    named = [at for at, row in enumerate(top) if wanted.intersection(map(simplify, row))]
    return next(iter([at for at in named if at in full] or named or full), 0)


def _plain_number(text: str) -> str:
    return re.sub(r"(?<=\d)[ '’](?=\d{3})", "", normalize("NFKC", text)).replace("−", "-")


def _cell(value: Any, number_format: str | None = None) -> str:
    text = as_text(value, number_format)
    return _Number(text) if isinstance(value, float | np.floating) else text


def _plain_text(cell: str, marks: str) -> str:
    """Keep the number 2.838 from being read as thousands, where text has decimal commas."""
    is_ambiguous = isinstance(cell, _Number) and marks[0] == "," and "." in cell and _COMMA.fullmatch(cell)
    return f"{cell}0" if is_ambiguous else str(cell)


def _file_rows(path: Path, expect: Collection[str], first_bytes: int | None) -> tuple[Rows, str]:
    size = path.stat().st_size
    if size > MAX_BYTES and (not first_bytes or path.suffix.lower() in WORKBOOKS):
        raise InputError(f"it is larger than {MAX_BYTES // 10**6} MB, the limit for a typed table")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError("its format is not supported. Save it as .xlsx or CSV")
    if path.suffix.lower() in WORKBOOKS:
        sheets, wanted = _workbook_rows(path), set(map(simplify, expect))
        named = [s for s in sheets if wanted.intersection(map(simplify, s[header_position(s, expect)][1]))]
        return next(iter(named or sheets), []), ""
    with path.open("rb") as file:
        text = decode(file.read(first_bytes))
    if first_bytes and size > first_bytes:
        text = text.rpartition("\n")[0] or text
    separator = find_separator(text)
    return [(n, row) for n, row in split_rows(text, separator) if not row[0].startswith("sep=")], separator


def _workbook_rows(path: Path) -> list[Rows]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # formatting alone can stretch a sheet to a million rows
            cells = ([_cell(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())
            if sheet.sheet_state == "visible" and (rows := list(_filled(enumerate(cells, 1)))):
                sheets.append(rows)
    except (BadZipFile, KeyError, SyntaxError):
        raise InputError("it is not an Excel workbook, or it is damaged or protected by a password") from None
    return sheets


def _frame_rows(frame: pd.DataFrame) -> Rows:
    header, cells = list(frame.columns), frame.to_numpy(object)
    if frame.index.name not in header and (frame.index.name or frame.index.dtype.kind not in "iu"):
        header, cells = [frame.index.name, *header], np.column_stack([frame.index.to_numpy(object), cells])
    return list(_filled((n, list(map(_cell, row))) for n, row in enumerate([header, *cells], 1)))


def as_text(value: Any, number_format: str | None = None) -> str:
    """Write a cell's value as a person would have typed it."""
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    # Excel shows the number 7 as 007 under the format 000.
    padded = type(value) is int and number_format and not number_format.strip("0")
    return str(value).zfill(len(number_format or "") if padded else 0)


def tidy(cell: str) -> str:
    """Take out of a cell what cannot be seen in it."""
    return normalize("NFC", _INVISIBLE.sub("", cell)).replace("\xa0", " ").strip()


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    for line, row in rows:
        if any(map(simplify, row)):  # not a blank row, nor a rule of dashes
            yield line, [cell if isinstance(cell, _Number) else tidy(cell) for cell in row]


def _to_frame(rows: Rows, name: str) -> pd.DataFrame:
    (_, header), *body = rows
    body = [(line, row) for line, row in body if row != header]  # repeated where tables were pasted together
    if body and all(len(row) == len(header) + 1 and row[-1] for _, row in body):
        header = ["", *header]  # R writes no heading above row names
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"{name} has more cells in line {line} than its header has names: {listing(row)}. "
                "Name every column, and put quotes around text that holds the separator."
            )
    cells = [row[: len(header)] + [""] * (len(header) - len(row)) for _, row in body]
    table = pd.DataFrame(cells, [line for line, _ in body], range(len(header)), dtype=object)
    kept = [at for at, title in enumerate(header) if title or table[at].any()]
    names = [header[at] or (f"column {at + 1}" if at != kept[0] else "") for at in kept]
    if repeated := [title for title, count in Counter(names).items() if count > 1]:
        raise InputError(f"{name} has more than one column called {listing(repeated)}. Rename them.")
    return table[kept].set_axis(names, axis=1)
