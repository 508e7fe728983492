"""The table for Prism: each population's counts and intensities, from the single cells of each sample."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from cytokit._core import schema
from cytokit._core.files import replacing
from cytokit._study.plan import StudyPlan
from cytokit.get._stats.summary import HEADINGS
from cytokit.workflow._analysis import Analysis

_COUNTS = ["count", "% of parent", "% of total"]
#: A worksheet ends here.
_MOST_COLUMNS = 16_384
#: A larger workbook is slow to write and to open, so of the intensities it then holds only medians.
_MOST_VALUES = 500_000


def summarise(analysis: Analysis, intensities: pd.DataFrame, plan: StudyPlan) -> pd.DataFrame:
    """Give a row per sample and population, with what `Cells.measure` found."""
    shares = pd.concat([_shares(analysis, kind) for kind in analysis.keys], ignore_index=True)
    rows = pd.MultiIndex.from_frame(shares[["labels", "population", schema.SAMPLE]])
    table = pd.concat([shares, intensities.reindex(rows).reset_index(drop=True)], axis=1)
    sheet = plan.samples.drop(columns=[schema.SAMPLE, *table.columns], errors="ignore")
    sheet = sheet.loc[table[schema.SAMPLE]].reset_index()
    return pd.concat([sheet, table.drop(columns=schema.SAMPLE)], axis=1)


def wide(summary: pd.DataFrame) -> pd.DataFrame:
    """Lay the populations side by side, with a row per sample, as `get.population_summary` does."""
    first = summary.columns.get_loc("labels")
    samples, names = summary.iloc[:, :first].drop_duplicates(schema.SAMPLE), _titles(summary)
    parts = [samples.reset_index(drop=True)]
    for name, rows in summary.groupby(names, sort=False):
        values = rows.set_index(schema.SAMPLE).loc[:, _COUNTS[0] :].reindex(samples[schema.SAMPLE])
        parts.append(values.add_prefix(f"{name} | ").reset_index(drop=True))
    return pd.concat(parts, axis=1)


def write_workbook(summary: pd.DataFrame, path: Path) -> None:
    """Write a sheet for each kind of measure, with samples in rows, ready to paste into Prism."""
    from xlsxwriter.exceptions import FileCreateError

    with replacing(path) as temporary:
        try:
            temporary.write_bytes(_workbook(summary))
        except FileCreateError as error:  # its wrapper around a full disk
            raise error.args[0] from None


def _workbook(summary: pd.DataFrame) -> bytes:
    from xlsxwriter import Workbook

    if summary.size > _MOST_VALUES:
        others = tuple(heading for name, heading in HEADINGS.items() if name != "median")
        is_other = summary.columns.str.startswith(others)
        summary = summary.loc[:, ~is_other | (np.arange(len(is_other)) < summary.columns.get_loc("labels"))]
    table, n_about = wide(summary), summary.columns.get_loc("labels")
    measures = table.columns[n_about:].str.rpartition(" | ").get_level_values(2)
    kinds = [
        next(kind for kind in (*_COUNTS, *HEADINGS.values()) if name.startswith(kind)) for name in measures
    ]
    cells = table.to_numpy(object, na_value=None)
    as_text = {"strings_to_formulas": False, "strings_to_urls": False}
    # Its temporary files end in tracebacks on a full disk, so only a very large table uses them.
    as_text["in_memory" if table.size < 2_000_000 else "constant_memory"] = True
    with Workbook(content := BytesIO(), as_text) as book:
        bold = book.add_format({"bold": True, "text_wrap": True, "valign": "top"})
        for kind in dict.fromkeys(kinds):
            columns, room = n_about + np.flatnonzero(np.array(kinds) == kind), _MOST_COLUMNS - n_about
            for part, start in enumerate(range(0, len(columns), room), 1):
                shown = np.r_[:n_about, columns[start : start + room]]
                sheet = book.add_worksheet(kind if part == 1 else f"{kind} {part}")
                sheet.set_column(0, len(shown) - 1, 16)
                sheet.freeze_panes(1, 1)
                sheet.write_row(0, 0, table.columns[shown], bold)
                for row, values in enumerate(cells[:, shown], 1):
                    sheet.write_row(row, 0, values)
    return content.getvalue()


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
