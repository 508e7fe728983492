"""Tables with a row per cell, as FlowJo, Cytobank, R and pandas export them."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytokit._core import schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._formats import tables
from cytokit._study.columns import SAMPLE_COLUMNS, storable_name, stray_text, typed_column
from cytokit._vocabulary.columns import is_identifier

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", *tables.WORKBOOKS)

#: Numbers under these headings say something about a cell; they were not measured on it.
_ANNOTATION = re.compile(
    r"(sample|file|label|population|cell.?type|(meta)?cluster|group|condition|individual|split|gate)"
    r"(s|[\W_]*(id|name|no|num|number|\d+))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CellTable:
    """A table's measurements and annotations. It stands in for a data set of an FCS file."""

    channels: tuple[str, ...]
    markers: tuple[str, ...]
    columns: list[np.ndarray]
    obs: pd.DataFrame
    keywords: dict[str, str] = field(default_factory=dict)
    n_datasets: int = 1
    notes: tuple[str, ...] = ()

    @property
    def n_events(self) -> int:
        return len(self.obs)

    def blocks(self, rows: slice) -> list[slice]:
        return [slice(at, min(at + 4096, rows.stop)) for at in range(rows.start, rows.stop, 4096)]

    def read(self, rows: slice | np.ndarray, out: np.ndarray) -> None:
        out[:] = np.array([column[rows] for column in self.columns], np.float32).T


def open_table(source: tables.Table, markers: Sequence[str] | None = None) -> CellTable:
    """Read a table and tell its measurements, by default the numbers that vary by cell, from the rest."""
    name = "The table" if isinstance(source, pd.DataFrame) else f"The table {source}"
    try:
        frame = (
            source if isinstance(source, pd.DataFrame) else _read(tables.table_path(source, "table"), name)
        )
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    # The labels are set on a shallow copy, because pandas 2 would copy the values for each change.
    frame = frame.copy(deep=False) if frame.index.name in (None, *frame.columns) else frame.reset_index()
    frame.index, frame.columns = pd.RangeIndex(len(frame)), list(map(str, frame.columns))
    if frame.columns.has_duplicates:
        raise InputError(
            f"{name} has more than one column {listing(frame.columns[frame.columns.duplicated()])}."
        )
    if sample := tables.find_column(frame, SAMPLE_COLUMNS):
        frame.columns = [schema.SAMPLE if title == sample else title for title in frame]
    measured = _measured(frame) if markers is None else list(markers)
    for title in measured:
        if title not in frame or not pd.api.types.is_numeric_dtype(frame[title]):
            raise missing("column of numbers", title, frame.select_dtypes("number").columns)
    if not measured:
        raise InputError(f"{name} has no measurements among its columns {listing(frame.columns)}.")
    if _ends_in_totals(frame, measured):
        logger.warning("%s ends in a row of totals, which is no cell and was left out.", name)
        frame = frame.iloc[:-1]
    obs = {
        storable_name(title or "cell"): _annotation(frame[title]) for title in frame.columns.drop(measured)
    }
    # FlowJo heads its columns "channel :: marker".
    names = [title.partition("::") for title in measured]
    return CellTable(
        tuple(channel.strip() for channel, _, _ in names),
        tuple(marker.strip() for _, _, marker in names),
        [frame[title].to_numpy(np.float32, na_value=np.nan) for title in measured],
        pd.DataFrame(obs, frame.index),
    )


def holds_cells(source: tables.Table, file_columns: Collection[str]) -> bool:
    """Tell a table of cells from a sample sheet: it has numbers, and no file or sample to each row."""
    if isinstance(source, pd.DataFrame):
        top = tables.read_table(source.head(200), what="sample sheet")
    else:
        path = Path(source).expanduser()
        if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
            return False
        if path.suffix.lower() in (".parquet", ".pq", ".gz"):
            return True
        top = tables.read_table(path, what="sample sheet", expect=file_columns, first_bytes=300_000)
    files = tables.find_column(top, file_columns) or next(
        (name for name in top if top[name].str.lower().str.endswith(".fcs").all()), None
    )
    naming = files or tables.find_column(top, SAMPLE_COLUMNS)
    if (files and len(top) < 50) or (naming and 2 * top[naming].nunique() > min(len(top), 50)):
        return False
    numeric = sum(top[name].map(tables.is_number).mean() > 0.5 for name in top if not _is_annotation(name))
    return numeric >= 2 and (len(top) >= 50 or 2 * numeric >= top.shape[1])


def _ends_in_totals(frame: pd.DataFrame, measured: list[str]) -> bool:
    """Tell whether the last row is the sum of the others in every channel, as a spreadsheet adds it."""

    def is_summed(title: str) -> bool:
        values = frame[title].to_numpy(float, na_value=np.nan)
        return bool(np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-4, atol=0))

    return len(frame) > 10 and all(map(is_summed, measured)) and bool(frame.iloc[-1][measured].any())


def _is_annotation(title: str) -> bool:
    return not title or bool(
        _ANNOTATION.fullmatch(title) or is_identifier(title) or schema.is_reserved(title)
    )


def _measured(frame: pd.DataFrame) -> list[str]:
    numbers = [title for title in frame if frame[title].dtype.kind in "fiu" and not _is_annotation(title)]
    if schema.SAMPLE not in frame or not 1 < frame[schema.SAMPLE].nunique() < len(frame) / 2:
        return numbers
    # An age or a dose differs between samples but not within one.
    codes = pd.factorize(frame[schema.SAMPLE], use_na_sentinel=False)[0]
    first = np.unique(codes, return_index=True)[1]

    def describes_samples(values: np.ndarray) -> bool:
        parts = (slice(100), slice(None))
        constant = all(
            np.array_equal(values[rows], values[first][codes[rows]], equal_nan=True) for rows in parts
        )
        return constant and len(np.unique(values[first])) > 1

    return [
        title for title in numbers if not describes_samples(frame[title].to_numpy(float, na_value=np.nan))
    ]


def _annotation(column: pd.Series) -> object:
    """Type a column for ``obs``, working on its distinct values only."""
    title = str(column.name)
    if column.dtype == "category":
        return column.cat.rename_categories(str).array
    if column.dtype.kind in "fiub" and (not _is_annotation(title) or title == schema.SUPERCELL_SIZE):
        return column.to_numpy()
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = pd.Series([tables.tidy(tables.as_text(value)) for value in distinct], name=title, dtype=object)
    if title == schema.SAMPLE:
        return pd.Categorical(texts, texts[texts != ""].unique()).take(codes)
    labels = _is_annotation(title) and title != schema.SUPERCELL_SIZE
    return typed_column(texts, as_labels=labels).take(codes)


def _read(path: Path, name: str) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".pq"):
        return pd.read_parquet(path)
    if path.suffix.lower() in tables.WORKBOOKS:
        cells = tables.read_table(path)
        table, marks = pa.Table.from_pandas(cells, preserve_index=False), cells.attrs["marks"]
    else:
        table, marks = _read_text(path)
    titles = table.column_names
    columns = {str(at): _typed(table[at], title, marks, name) for at, title in enumerate(titles)}
    frame = pa.table(columns).to_pandas(split_blocks=True)
    frame.columns = titles
    row_numbers = frame.columns[0] == "" and frame.iloc[:, 0].str.isdecimal().all()
    return frame.iloc[:, 1:] if row_numbers else frame


def _read_text(path: Path) -> tuple[pa.Table, str]:
    """Find the header and the marks of numbers as in any typed table, then let Arrow read the rest."""
    with pa.input_stream(path) as stream:
        text = tables.decode(stream.read())
    separator = tables.find_separator(text)
    top = tables.split_rows(text[:1_000_000], separator, 60)
    top = top[tables.header_position(top) :]
    if len(top) < 2:
        raise InputError(f"The table {path} has no rows below its header.")
    (line, header), (_, first) = top[:2]
    header = [""] * (len(first) == len(header) + 1 and bool(first[-1])) + header  # R's row names
    header = (header + [""] * len(first))[: len(first)]
    marks = tables.number_marks(top, separator)
    parse = partial(_parse, text.encode(), line, separator, marks[0])
    del text
    try:
        pairs = zip(header, first, strict=True)
        table = parse([tables.is_number(cell) and not _is_annotation(title) for title, cell in pairs])
    except pa.ArrowInvalid:  # some numbers are typed in ways that only `_typed` reads, or explains
        table = parse([False] * len(header))
    filled = [(pc.not_equal(it, "") if it.type == pa.string() else it.is_valid()).to_numpy() for it in table]
    kept = [at for at, title in enumerate(header) if title or filled[at].any()]
    table, used = (
        table.select(kept).rename_columns([header[at] for at in kept]),
        reduce(np.logical_or, filled),
    )
    return table if used.all() else table.filter(used), marks


def _parse(content: bytes, skip: int, separator: str, decimal: str, numeric: list[bool]) -> pa.Table:
    from pyarrow import csv

    types = {str(at): pa.float64() if is_numeric else pa.string() for at, is_numeric in enumerate(numeric)}
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=list(types), skip_rows=skip),
        csv.ParseOptions(
            delimiter=separator,
            invalid_row_handler=lambda row: "error" if re.search(r"\w", row.text) else "skip",
        ),
        csv.ConvertOptions(column_types=types, null_values=tables.MISSING, decimal_point=decimal),
    )


def _typed(column: pa.ChunkedArray, title: str, marks: str, name: str) -> pa.ChunkedArray:
    """Read a column as numbers, unless it is one of labels."""
    if _is_annotation(title) or column.type == pa.float64():
        return column
    if marks[0] == ".":
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64())
    distinct = column.unique()
    cells = pd.Series(distinct.to_pylist(), name=title, dtype=object).str.strip()
    cells.attrs = {"source": name, "marks": marks}
    numbers = tables.as_numbers(cells)
    if numbers is not None:
        return pa.array(numbers).take(pc.index_in(column, distinct))
    if odd := stray_text(cells):
        raise InputError(f"{name} has {listing(odd, 3)} among the numbers of its column {title!r}.")
    return column
