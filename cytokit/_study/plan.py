"""A study as its files' headers describe it, from which any of its samples can be read."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import schema
from cytokit._core.adapter import count_rows
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike
from cytokit._core.layers import layer_and_x
from cytokit._core.log import logger, progress
from cytokit._core.parallel import map_threads
from cytokit._formats.fcs.dataset import DataSet, open_dataset
from cytokit._formats.fcs.text import integer
from cytokit._formats.tables import Table, simplify
from cytokit._study.assemble import Events, names_by_file, without_values
from cytokit._study.cell_table import TABLE_SUFFIXES, CellTable, open_table
from cytokit._study.channels import describe_channels
from cytokit._study.columns import categories
from cytokit._study.line_up import Join, MatchBy, match_channels
from cytokit._study.panel import read_panel
from cytokit._study.probe import stretches
from cytokit._study.records import RESULTS_KEYWORD, FileRecord, store_records
from cytokit._study.sheet import DATASET_COLUMN, Sheet, Study, keep_rows, read_sheet
from cytokit._vocabulary.channels import instrument_type

Source: TypeAlias = DataSet | CellTable


class PlannedFile(NamedTuple):
    """One file of a study."""

    sample: str
    path: Path
    dataset: int
    n_events: int
    instrument: str
    channels: tuple[str, ...]
    columns: tuple[int, ...]  # where the study's channels are in the file


@dataclass(frozen=True)
class StudyPlan:
    """The files of a study, checked against each other. It holds no events and no keywords."""

    files: tuple[PlannedFile, ...]
    #: A row per file: ``sample`` and the sheet's other columns, as they go into ``obs``.
    table: pd.DataFrame
    var: pd.DataFrame
    #: The samples that were left out because a file cannot be read, each with the reason.
    unreadable: dict[str, str] = field(default_factory=dict)

    @property
    def n_events(self) -> dict[str, int]:
        """Count each sample's events, in the order of the sheet."""
        counts: dict[str, int] = defaultdict(int)
        for file in self.files:
            counts[file.sample] += file.n_events
        return dict(counts)

    @property
    def samples(self) -> pd.DataFrame:
        """Tabulate, with a row per sample, the sheet's columns that do not vary within a sample."""
        groups = self.table.groupby(schema.SAMPLE, observed=True, sort=False)
        constant = [name for name, counts in groups.nunique(dropna=False).items() if (counts == 1).all()]
        first = self.table.drop_duplicates(schema.SAMPLE)
        return first[constant].set_axis(pd.Index(list(first[schema.SAMPLE]), name=schema.SAMPLE))

    def select(self, samples: str | Iterable[str]) -> "StudyPlan":
        """Keep some samples. Columns keep the study's categories, so that the parts join up again."""
        wanted = {samples} if isinstance(samples, str) else set(samples)
        if unknown := wanted - self._rows.keys():
            raise missing("sample", min(unknown), self._rows)
        rows = sorted(row for sample in wanted for row in self._rows[sample])
        files = tuple(self.files[row] for row in rows)
        columns = {name: column.array.take(rows) for name, column in self.table.items()}
        columns[schema.SAMPLE] = categories(file.sample for file in files)
        return StudyPlan(files, pd.DataFrame(columns, copy=False), self.var)

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, file in enumerate(self.files):
            rows[file.sample].append(row)
        return dict(rows)

    def read(self, sample: str | None = None, *, named: bool = True) -> AnnData:
        """Read every file, or one sample's.

        Cells that no user will see need not be ``named``, which takes longer than reading them.
        """
        plan = self if sample is None else self.select(sample)
        return plan.read_events([[slice(0, file.n_events)] for file in plan.files], named=named)

    def probe(self) -> AnnData:
        """Read the events on which the study's decisions rest, with all the keywords."""
        totals, seen, chosen = self.n_events, Counter[str](), []
        n_samples = max(1, sum(map(bool, totals.values())))
        for file in self.files:
            first, seen[file.sample] = seen[file.sample], seen[file.sample] + file.n_events
            parts = stretches(totals[file.sample], n_samples)
            own = (slice(max(part.start - first, 0), min(part.stop - first, file.n_events)) for part in parts)
            chosen.append([part for part in own if part.start < part.stop])
        return self.read_events(chosen, named=False)

    def read_events(self, chosen: Sequence[Sequence[Events]], *, named: bool) -> AnnData:
        """Read some events of each file straight into their place in the result."""
        counts = [sum(map(count_rows, parts)) for parts in chosen]
        # The cells come first, so that the memory which making them takes is free again for their values.
        samples, sizes = self.table[schema.SAMPLE].array, [file.n_events for file in self.files]
        names = names_by_file(samples, sizes, chosen) if named else pd.RangeIndex(sum(counts))
        obs = {name: column.array.repeat(counts) for name, column in self.table.items()}
        cells = without_values(obs, names, self.var)
        raw, x = layer_and_x(cells.shape)
        channels, records = tuple(self.var[schema.CHANNEL].tolist()), []

        def fill(task: tuple[Source, Events, tuple[int, ...], int]) -> None:
            source, rows, columns, start = task
            place = slice(start, start + count_rows(rows))
            if columns == tuple(range(len(source.channels))):
                source.read(rows, raw[place])
            else:
                block = np.empty((count_rows(rows), len(source.channels)), np.float32)
                source.read(rows, block)
                raw[place] = block.take(columns, axis=1)
            if x is not raw:
                x[place] = raw[place]

        start, tasks, annotations = 0, [], []
        for file, parts in progress(list(zip(self.files, chosen, strict=True)), "Reading", unit="file"):
            source = _open(file.path, file.dataset)
            if (source.n_events, source.channels) != (file.n_events, file.channels):
                raise InputError(f"{file.path} has changed since its header was read. Read the study again.")
            records.append(_record(file, source, channels))
            for part in parts:
                if isinstance(source, CellTable):
                    annotations.append(source.obs.iloc[part].set_axis(range(start, start + count_rows(part))))
                for rows in _blocks(source, part):
                    tasks.append((source, rows, file.columns, start))
                    start += count_rows(rows)
            if len(tasks) >= 64 or file is self.files[-1]:
                map_threads(fill, tasks)
                tasks = []
        for name, column in (pd.concat(annotations) if annotations else {}).items():
            values = column if column.dtype.kind in "fiub" else column.astype("category")
            cells.obs[name] = obs.get(name, values.reindex(range(len(raw))).array)
        cells.X, cells.layers[schema.RAW] = x, raw
        store_records(cells, records)
        return cells


def _blocks(source: Source, events: Events) -> Sequence[Events]:
    if isinstance(events, slice):
        return source.blocks(events)
    return [events[places] for places in source.blocks(slice(0, len(events)))]


def plan_study(
    sheet: Study | Sheet,
    *,
    panel: Table | None = None,
    folder: PathLike | None = None,
    exclude: Collection[str] = (),
    match_by: MatchBy = "both",
    join: Join = "exact",
    skip_unreadable: bool = False,
) -> StudyPlan:
    """Check a study from its files' headers, and raise one error that lists all that does not fit.

    The arguments are `read_study`'s. With ``skip_unreadable``, a sample whose file exists but cannot be
    read is listed in the plan's ``unreadable`` instead.
    """
    sheet = sheet if isinstance(sheet, Sheet) else read_sheet(sheet, folder, exclude)
    rules = None if panel is None else read_panel(panel, sheet.table)
    problems = list(sheet.problems)
    headers, unreadable = _read_headers(sheet, rules.group_by if rules else (), problems, skip_unreadable)
    if not headers:
        raise _mismatch([*problems, *unreadable.values()] or ["The study has no samples left to read."])

    uses = [header.layout for header in headers]
    layouts: dict[Hashable, pd.DataFrame] = {}
    faults: dict[Hashable, list[str]] = {}
    for layout in dict.fromkeys(uses):
        var = describe_channels(layout.channels, layout.markers, layout.declared)
        layouts[layout], faults[layout] = rules.apply(var, layout.group) if rules else (var, [])
    if match_by == "both" and rules and rules.group_by:
        match_by = "marker"  # the panel says where each batch has each marker
    match = match_channels(layouts, uses, match_by, join)

    differing, notes = defaultdict(list), defaultdict(list)
    for header in headers:
        for fault in faults[header.layout] + match.differences[header.layout]:
            differing[fault].append(header.file.path.name)
        for note in header.notes:
            notes[note].append(header.file.path.name)
    for fault, names in differing.items():
        where = "every file" if len(names) == len(headers) > 1 else listing(names, len(names))
        problems.append(f"In {where}: {fault}.")
    if problems:
        raise _mismatch(problems, any(match.differences.values()))
    for note, names in notes.items():
        logger.warning("%s: %s.", listing(names), note)

    table = keep_rows(sheet.table, [header.row for header in headers]) if unreadable else sheet.table
    models = [header.model for header in headers]
    if all(models) and len(set(map(simplify, models))) > 1 and schema.CYTOMETER not in table:
        table = table.assign(**{schema.CYTOMETER: categories(models)})
    files = tuple(header.file._replace(columns=match.columns[header.layout]) for header in headers)
    return StudyPlan(files, table, match.var, unreadable)


class _Layout(NamedTuple):
    """All that a file's ``var`` depends on. Most studies have just one."""

    channels: tuple[str, ...]
    markers: tuple[str, ...]
    declared: tuple[str, ...]
    group: tuple[str, ...]  # which of the panel's rows hold


class _Header(NamedTuple):
    row: int
    file: PlannedFile
    layout: _Layout
    notes: list[str]
    model: str


def _read_headers(
    sheet: Sheet, group_by: tuple[str, ...], problems: list[str], skip_unreadable: bool
) -> tuple[list[_Header], dict[str, str]]:
    """Open every file. One that fails is added to ``problems``, or its sample is set aside as unreadable."""
    groups = [sheet.table[name].astype(str).tolist() for name in group_by]
    headers, unreadable, instrument_of = [], {}, cache(instrument_type)
    for row, sample in enumerate(progress(sheet.table[schema.SAMPLE].tolist(), "Checking", unit="file")):
        path, dataset = sheet.paths[row], sheet.datasets[row]
        try:
            source = _open(path, dataset or 0)
        except InputError as error:
            if skip_unreadable and path.is_file():
                unreadable[sample] = str(error)
            else:
                problems.append(str(error))
            continue
        channels, group = source.channels, tuple(values[row] for values in groups)
        instrument = instrument_of(model := source.keywords.get("$CYT", ""), channels)
        file = PlannedFile(sample, path.absolute(), dataset or 0, source.n_events, instrument, channels, ())
        layout = _Layout(channels, source.markers, _declared_types(source), group)
        headers.append(_Header(row, file, layout, _notes(source, chosen=dataset is not None), model))
    return [header for header in headers if header.file.sample not in unreadable], unreadable


def _open(path: Path, dataset: int) -> Source:
    return open_table(path) if path.suffix.lower() in TABLE_SUFFIXES else open_dataset(path, dataset)


def _mismatch(problems: list[str], channels_differ: bool = False) -> InputError:
    lines = problems
    if len(problems) > 1:
        lines = [f"The study has {len(problems)} problems:", *(f"- {problem}" for problem in problems)]
    remedy = (
        "Leave out samples with exclude=, or keep only the channels that all files have with join='inner'. "
        "If the labels differ but the stains are the same, pass match_by='channel'; if markers moved to "
        "other detectors, match_by='marker'."
    )
    return InputError("\n".join(lines + [remedy] * channels_differ))


def _notes(source: Source, chosen: bool) -> list[str]:
    notes = list(source.notes)
    if source.n_datasets > 1 and not chosen:
        notes.append(
            f"holds {source.n_datasets} data sets, and only the first was read. Choose one with "
            f"read_fcs(dataset=) or a sheet column {DATASET_COLUMN!r}"
        )
    return notes if source.n_events else [*notes, "has no events"]


def _declared_types(source: Source) -> tuple[str, ...]:
    """Give each channel's ``$PnTYPE``; the results that `write_fcs` adds are classifications."""
    count = len(source.channels)
    measured = count - (integer(source.keywords.get(RESULTS_KEYWORD)) or 0)
    declared = [source.keywords.get(f"$P{n}TYPE", "") for n in range(1, measured + 1)]
    return (*declared, *["Classification"] * (count - len(declared)))


def _record(file: PlannedFile, source: Source, channels: tuple[str, ...]) -> FileRecord:
    pairs = zip((source.channels[at] for at in file.columns), channels, strict=True)
    renamed = {own: common for own, common in pairs if own != common}
    return FileRecord(
        file.sample,
        file.path.name,
        file.dataset,
        source.n_datasets,
        file.n_events,
        file.instrument,
        json.dumps(source.keywords),
        json.dumps(renamed),
    )
