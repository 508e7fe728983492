"""The table for Prism: each population's counts and intensities, as a table, a CSV file and a workbook.

It can have millions of numbers, so Arrow writes those, and the libraries for CSV and Excel only the text.
"""

import codecs
import csv
import os
import re
from collections.abc import Iterator
from functools import cached_property
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytokit._core import schema
from cytokit._core.files import as_text, replacing
from cytokit._core.parallel import map_threads
from cytokit._study.plan import StudyPlan
from cytokit.get._stats.summary import HEADINGS
from cytokit.workflow._analysis import Analysis

_COUNTS = ["count", "% of parent", "% of total"]
#: A worksheet ends here.
_MOST_COLUMNS = 16_384
#: A larger workbook is slow to open, so of the intensities it then holds only medians.
_MOST_VALUES = 500_000
_AT_A_TIME = 1_000_000


def summarise(analysis: Analysis, intensities: pd.DataFrame, plan: StudyPlan) -> pd.DataFrame:
    """Give a row per sample and population, with what `Cells.measure` found."""
    shares = pd.concat([_shares(analysis, kind) for kind in analysis.keys], ignore_index=True)
    rows = pd.MultiIndex.from_frame(shares[["labels", "population", schema.SAMPLE]])
    table = pd.concat([shares, intensities.reindex(rows).reset_index(drop=True)], axis=1)
    sheet = plan.samples.drop(columns=[schema.SAMPLE, *table.columns], errors="ignore")
    sheet = sheet.loc[table[schema.SAMPLE]].reset_index()
    return pd.concat([sheet, table.drop(columns=schema.SAMPLE)], axis=1)


class Wide:
    """The populations side by side, with a row per sample, as `get.population_summary` has them."""

    def __init__(self, summary: pd.DataFrame) -> None:
        first = summary.columns.get_loc("labels")
        self._about, self._size = summary.iloc[:, :first].drop_duplicates(schema.SAMPLE), summary.size
        self._numbers = summary.iloc[:, first:].loc[:, _COUNTS[0] :]
        samples, (populations, self._names) = (
            pd.factorize(summary[schema.SAMPLE])[0],
            _titles(summary).factorize(),
        )
        self._rows = np.full((len(self._about), len(self._names)), -1)
        self._rows[samples, populations] = np.arange(len(summary))

    def write_csv(self, path: Path) -> None:
        """Write everything, in the form that `write_csv` gives other tables."""
        line = csv.writer(SimpleNamespace(write=lambda text: text[:-2])).writerow
        measures = self._numbers.columns
        header = line(map(as_text, [*self._about, *self._headings(measures)]))
        starts = [line(map(as_text, [*row, None])) for row in self._about_rows]
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.write(b"" if "".join([header, *starts]).isascii() else codecs.BOM_UTF8)
            file.write((header + os.linesep).encode("utf-8", "replace"))
            for samples, texts in self._texts(measures):
                for at, numbers in zip(samples, _lines(texts, len(samples), ","), strict=True):
                    file.writelines([starts[at].encode("utf-8", "replace"), numbers, os.linesep.encode()])

    def write_workbook(self, path: Path) -> None:
        """Write a sheet for each kind of measure, with samples in rows, ready to paste into Prism."""
        kinds = [*_COUNTS, *(HEADINGS.values() if self._size <= _MOST_VALUES else ["median"])]
        columns, room, sheets = self._numbers.columns, _MOST_COLUMNS - self._about.shape[1], {}
        for kind in kinds:
            measures = columns[columns.str.startswith(kind)]
            each = max(1, room // len(measures))
            for part, start in enumerate(range(0, len(self._names), each), 1):
                sheets[kind if part == 1 else f"{kind} {part}"] = measures, slice(start, start + each)
        numbers = {f"xl/worksheets/sheet{at}.xml": it for at, it in enumerate(sheets.values(), 1)}
        with (
            ZipFile(self._without_numbers(sheets)) as bare,
            replacing(path) as temporary,
            ZipFile(temporary, "w", ZIP_DEFLATED, compresslevel=1) as book,
        ):
            for name in bare.namelist():
                with book.open(name, "w") as file:
                    content = bare.read(name)
                    file.writelines(self._filled(content, *numbers[name]) if name in numbers else [content])

    def _without_numbers(self, sheets: dict[str, tuple[pd.Index, slice]]) -> BytesIO:
        from xlsxwriter import Workbook

        options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
        with Workbook(content := BytesIO(), options) as book:
            bold = book.add_format({"bold": True, "text_wrap": True, "valign": "top"})
            for name, shown in sheets.items():
                sheet, headings = book.add_worksheet(name), [*self._about, *self._headings(*shown)]
                sheet.set_column(0, len(headings) - 1, 16)
                sheet.freeze_panes(1, 1)
                sheet.write_row(0, 0, headings, bold)
                for row, values in enumerate(self._about_rows, 1):
                    sheet.write_row(row, 0, values)
        return content

    def _filled(self, sheet: bytes, measures: pd.Index, populations: slice) -> Iterator[bytes]:
        """Add the numbers to the end of each row. A sheet's XML holds no text of the user's."""
        from xlsxwriter.utility import xl_col_to_name

        header, *rows, end = re.sub(rb' spans="\d+:\d+"', b"", sheet).split(b"</row>")
        first, width = self._about.shape[1], len(self._names[populations]) * len(measures)
        letters = pa.array([f'<c r="{xl_col_to_name(first + at)}' for at in range(width)])
        yield header + b"</row>"
        for samples, texts in self._texts(measures, populations):
            columns = letters.take(np.tile(np.arange(width), len(samples)))
            numbers = pa.array(samples + 2).cast(pa.string()).take(np.arange(len(samples)).repeat(width))
            cells = pc.binary_join_element_wise(columns, numbers, '"><v>', texts, "</v></c>", "")
            for at, line in zip(samples, _lines(cells, len(samples), ""), strict=True):
                yield rows[at] + line + b"</row>"
        yield end

    @cached_property
    def _about_rows(self) -> np.ndarray:
        return self._about.astype(object).where(self._about.notna(), None).to_numpy()

    def _headings(self, measures: pd.Index, populations: slice = slice(None)) -> list[str]:
        return [f"{name} | {measure}" for name in self._names[populations] for measure in measures.tolist()]

    def _texts(
        self, measures: pd.Index, populations: slice = slice(None)
    ) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Write the numbers of a few samples at a time, row by row. Those that are not finite are null."""
        rows, columns = self._rows[:, populations], [self._numbers[name].to_numpy() for name in measures]
        step = max(1, _AT_A_TIME // (rows.shape[1] * len(columns)))
        for samples in np.split(np.arange(len(rows)), range(step, len(rows), step)):
            own = rows[samples].ravel()
            parts = (pa.array(it[own], mask=(own < 0) | ~np.isfinite(it[own])) for it in columns)
            texts = pa.concat_arrays(map_threads(lambda part: part.cast(pa.string()), parts))
            yield samples, texts.take(np.arange(len(texts)).reshape(len(columns), -1).T.ravel())


def _lines(texts: pa.Array, count: int, separator: str) -> list[bytes]:
    edges = np.arange(count + 1, dtype=np.int32) * (len(texts) // count)
    rows = pa.ListArray.from_arrays(edges, texts.fill_null(""))
    return pc.binary_join(rows, separator).cast(pa.binary()).to_pylist()


def _titles(summary: pd.DataFrame) -> pd.Series:
    """Name each row's population, with its kind if an earlier kind has the name too."""
    is_first = summary["labels"] == summary.groupby("population")["labels"].transform("first")
    return summary["population"].where(is_first, summary["labels"] + ": " + summary["population"])


def _shares(analysis: Analysis, kind: str) -> pd.DataFrame:
    cells = analysis.tally(kind)
    n_samples, n_populations = cells.counts.shape
    values = cells.counts.round().astype(np.int64), 100 * cells.shares("parent"), 100 * cells.frequencies
    about = {
        schema.SAMPLE: np.tile(np.asarray(cells.samples, object), n_populations),
        "labels": kind,
        "population": np.asarray(cells.populations, object).repeat(n_samples),
        "parent": cells.denominators("parent").repeat(n_samples),
    }
    return pd.DataFrame(about | {name: it.T.ravel() for name, it in zip(_COUNTS, values, strict=True)})
