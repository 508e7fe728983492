"""The table for Prism: each population's counts and intensities, from the single cells of each sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import is_zipfile

import numpy as np
import pandas as pd
import xxhash

from cytokit import get
from cytokit._core import layers, provenance, schema, storage
from cytokit._core.files import replacing
from cytokit._core.parallel import map_samples
from cytokit._study.design import uncorrected_layer
from cytokit._study.plan import StudyPlan
from cytokit._study.preparation import Preparation
from cytokit.get._stats.summary import HEADINGS
from cytokit.workflow._analysis import GATE, Analysis
from cytokit.workflow._folder import key_of
from cytokit.workflow._sample import SampleFiles, read_prepared
from cytokit.workflow._samples import choose_workers

_COUNTS = ["count", "% of parent", "% of total"]
_MEMBERS = f"{GATE}_members"
#: A worksheet ends here.
_MOST_COLUMNS = 16_384
#: A larger workbook is slow to write and to open, so of the intensities it then holds only medians.
_MOST_VALUES = 500_000


class Job(NamedTuple):
    """One sample's files, and the populations of each of its supercells."""

    plan: StudyPlan
    files: SampleFiles
    analysed: np.ndarray
    labels: dict[str, np.ndarray]  # numbers, or the bits of gates


@dataclass
class Intensities(storage.Storable):
    """A row per sample, kind and numbered population, with a column per measure."""

    table: pd.DataFrame


def summarise(
    analysis: Analysis,
    places: Mapping[str, np.ndarray],
    plan: StudyPlan,
    preparation: Preparation,
    results: Mapping[str, SampleFiles],
    client: Any,
) -> tuple[pd.DataFrame, str]:
    """Give a row per sample and population, and the key of the file from which a later run can take it.

    ``places`` has, for each sample, where its supercells are among those analysed. Supercells keep only
    means, so medians and spreads need the files once more. A mere renaming does not.
    """
    supercells = analysis.adata
    # Numbered as they first appear, which does not depend on their names.
    numbered = {key: pd.factorize(supercells.obs[key].array) for key in analysis.keys if key != GATE}
    labels = {key: codes.astype(np.int16) for key, (codes, _) in numbered.items()}
    labels |= {GATE: supercells.obsm[_MEMBERS]} if GATE in analysis.keys else {}
    thresholds = get.marker_calls(supercells, uncorrected_layer(supercells))
    digests = [xxhash.xxh3_128_hexdigest(it.tobytes()) for it in (*labels.values(), *places.values())]
    key = key_of([files.key for files in results.values()], digests, thresholds.to_csv())
    path = next(iter(results.values())).folder / f"{key}.intensities.npz"
    if not is_zipfile(path):
        jobs = {
            sample: Job(
                plan.select(sample), results[sample], at >= 0, {k: it[at] for k, it in labels.items()}
            )
            for sample, at in places.items()
            if (at >= 0).any()
        }
        measure = partial(_measure, preparation, provenance.stored(supercells, f"{GATE}_tree"), thresholds)
        parts = map_samples(
            measure,
            jobs,
            size=lambda job: sum(job.plan.n_events.values()),
            title="Intensities",
            client=client,
            **choose_workers(plan, len(jobs)),
        )
        storage.save(Intensities(pd.concat(parts.values(), ignore_index=True)), path, compress=False)
    found = storage.load(path).table
    for kind, (_, names) in numbered.items():
        own = found["labels"] == kind
        found.loc[own, "population"] = np.asarray(names, object)[found["population"][own].astype(int)]
    shares = pd.concat([_shares(analysis, kind) for kind in analysis.keys], ignore_index=True)
    table = shares.merge(found, "left", [schema.SAMPLE, "labels", "population"])
    sheet = plan.samples.drop(columns=[schema.SAMPLE, *table.columns], errors="ignore")
    sheet = sheet.loc[table[schema.SAMPLE]].reset_index()
    return pd.concat([sheet, table.drop(columns=schema.SAMPLE)], axis=1), key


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


def _measure(
    preparation: Preparation, tree: str | None, thresholds: pd.DataFrame, sample: str, job: Job
) -> pd.DataFrame:
    with layers.sharing_x():
        cells = read_prepared(job.plan, preparation)
    links = job.files.array(schema.SUPERCELL)
    mask, parts = np.append(job.analysed, False)[links], []
    for kind, labels in job.labels.items():
        if kind == GATE:
            cells.obsm[_MEMBERS] = labels[links]
            provenance.store(cells, f"{GATE}_tree", tree)
        elif (labels[job.analysed] >= 0).any():
            cells.obs["population"] = pd.Categorical.from_codes(labels[links], np.arange(labels.max() + 1))
        else:
            continue
        groupby = GATE if kind == GATE else "population"
        table = get.population_summary(cells, groupby, thresholds=thresholds, wide=False, mask_obs=mask)
        measures = table.iloc[:, table.columns.get_loc(_COUNTS[-1]) + 1 :].astype(np.float32)
        about = {schema.SAMPLE: sample, "labels": kind, "population": table["population"].to_numpy(object)}
        parts.append(pd.concat([pd.DataFrame(about), measures], axis=1))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
