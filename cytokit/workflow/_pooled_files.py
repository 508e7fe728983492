"""The two passes over raw mass cytometry files, each of which holds one file at a time."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError
from cytokit._core.log import progress, quiet
from cytokit._core.parallel import map_chunks
from cytokit._formats.fcs.text import number
from cytokit._study import barcodes, beads
from cytokit._study.assemble import new_cells
from cytokit._study.channels import detectors, numbered
from cytokit._study.metals import columns_by_mass, metals, require_events
from cytokit._study.plan import StudyPlan, plan_study
from cytokit._study.pools import Acquisition
from cytokit._study.records import store_records, stored_records
from cytokit.io._write import write_events
from cytokit.methods.mass.drift import steady_clock

#: A code with fewer cells than this was not in the pool.
FEWEST_CELLS = 10


class Written(NamedTuple):
    """What became of the files."""

    #: No events, but the tables that ``get.beads`` and ``get.barcodes`` read.
    summary: AnnData
    n_cells: dict[str, int]
    #: What is in doubt about each sample, in words.
    doubts: dict[str, str]


class RawFiles:
    """Acquisitions whose headers fit their keys. Each keeps its own channels."""

    def __init__(self, acquisitions: list[Acquisition]) -> None:
        self.acquisitions = acquisitions
        self.plans: dict[str, StudyPlan] = {}
        self.done: dict[str, str] = {}
        masses, self._barcode_masses = [], set()
        first: dict[str, StudyPlan] = {}
        for one in acquisitions:
            self.plans[one.name] = plan = plan_study(one.sheet)
            with quiet():
                header = plan.probe()
            try:
                require_events(header)
                columns = barcodes.barcode_columns(header, one.key) if one.key else []
            except InputError as error:
                raise InputError(f"{one.sheet.paths[0]}: {error}") from None
            self.done[one.name] = beads.why_normalized(stored_records(header))
            self._barcode_masses |= {metal.mass for at, metal in metals(header).items() if at in columns}
            masses.append(set(columns_by_mass(header)))
            for sample in one.samples.values():
                if first.setdefault(sample, plan).files[0].channels != plan.files[0].channels:
                    raise InputError(
                        f"The sample {sample!r} is in {first[sample].files[0].path.name} and in "
                        f"{plan.files[0].path.name}, whose channels differ. Give it another name in each."
                    )
        self.masses = set.intersection(*masses)

    def choose_baseline(self, kinds: list[beads.Masses], given: pd.Series | None) -> pd.Series | None:
        """Make the first pass, which keeps only a sketch of each file's beads."""

        def look(name: str) -> dict[beads.Masses, beads.Sighting]:
            cells = self._read(name)
            channels, counts = beads.BeadChannels(cells), adapter.matrix(cells)
            return {kind: channels.sight(counts, kind, channels.find(counts, kind)) for kind in kinds}

        names = progress(self.plans, "Finding beads", unit="file") if kinds else ()
        return beads.choose_baseline({name: look(name) for name in names}, self.done, given)

    def write(
        self, targets: Mapping[str, Path], baseline: pd.Series | None, is_given: bool, method: str
    ) -> Written:
        """Make the second pass: normalise, debarcode, and write each sample that has cells."""
        facts, traces, tables = {}, {}, {}
        folder = next(iter(targets.values())).parent
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".parts-", dir=folder) as scratch:
            writer = _Writer(self.acquisitions, targets, Path(scratch))
            for one in progress(self.acquisitions, "Writing samples", unit="file"):
                cells = self._read(one.name)
                counts, is_bead, keywords = adapter.matrix(cells), None, {}
                if baseline is not None:
                    found = _normalize(cells, baseline, self.done[one.name])
                    facts[one.name], traces[one.name], is_bead = found.facts, found.trace, found.is_bead
                    if found.facts["status"] == "normalized":
                        keywords[beads.KEYWORD] = "; ".join(
                            f"{mass}: {it:.6g}" for mass, it in baseline.items()
                        )
                codes, labels = [""], np.zeros(len(counts), int) if is_bead is None else -1 * is_bead
                if one.key:
                    own = counts.take(barcodes.barcode_columns(cells, one.key), axis=1)
                    result = barcodes.sort_events(own, one.key, is_bead, method)
                    labels, tables[one.name] = result.labels, (result.table, result.histograms)
                    codes = list(one.key.codes.index)
                _label_barcodes(cells, self._barcode_masses)
                for code, sample in one.samples.items():
                    writer.add(
                        sample, cells, labels == codes.index(code), keywords, FEWEST_CELLS if code else 0
                    )
                del cells, counts  # or the next file would be read beside this one
        summary, doubts = AnnData(), {one.name: "" for one in self.acquisitions}
        if baseline is not None:
            table = beads.store_beads(summary, facts, traces, baseline, is_given)
            doubts = dict(zip(table[schema.SAMPLE], table["reason"], strict=True))
        if tables:
            barcodes.store_barcodes(summary, tables)
        by_sample: dict[str, list[str]] = {sample: [] for sample in targets}
        for one in self.acquisitions:
            words = " ".join(
                filter(None, [doubts[one.name], one.key and barcodes.pool_doubts(tables[one.name][0])])
            )
            for sample in one.samples.values() if words else ():
                by_sample[sample].append(f"From {one.name}: {words}" if one.key else words)
        return Written(
            summary, writer.n_cells, {sample: " ".join(words) for sample, words in by_sample.items()}
        )

    def _read(self, name: str) -> AnnData:
        with layers.sharing_x():
            return self.plans[name].read(named=False)


def _normalize(cells: AnnData, baseline: pd.Series, done: str) -> beads.Normalized:
    """Normalise the raw counts where they are."""
    channels, counts = beads.BeadChannels(cells), adapter.matrix(cells)
    found = channels.normalize(counts, channels.find(counts, tuple(baseline.index)), baseline, done)
    map_chunks(lambda rows: channels.scale(counts[rows], found.factors[rows], counts[rows]), len(counts))
    return found


def _label_barcodes(cells: AnnData, masses: Collection[int]) -> None:
    """Say in its label that a channel such as CD45 is a barcode, or it would be read as a marker."""
    labels, kinds = cells.var[schema.MARKER].tolist(), adapter.channel_kinds(cells)
    for column, metal in metals(cells).items():
        if metal.mass in masses and kinds[column] != "barcode":
            labels[column] = f"{labels[column]}_barcode".lstrip("_")
    cells.var = cells.var.assign(**{schema.MARKER: labels}).set_axis(numbered(detectors(cells)))


class _Writer:
    """Writes each sample when its last part arrives. Earlier parts wait on the disk."""

    def __init__(self, acquisitions: list[Acquisition], targets: Mapping[str, Path], scratch: Path) -> None:
        self._to_come = Counter(sample for one in acquisitions for sample in one.samples.values())
        self._targets, self._scratch = targets, scratch
        self.n_cells: dict[str, int] = {}

    def add(
        self, sample: str, cells: AnnData, chosen: np.ndarray, keywords: dict[str, str], fewest: int
    ) -> None:
        counts, waiting = adapter.matrix(cells), self._scratch / self._targets[sample].name
        counts = counts if chosen.all() else counts[chosen]
        self._to_come[sample] -= 1
        if self._to_come[sample] or waiting.exists():
            with waiting.open("ab") as file:
                counts.tofile(file)
            if self._to_come[sample]:
                return
            counts = np.fromfile(waiting, np.float32).reshape(-1, cells.n_vars)
            waiting.unlink()
            if (clock := beads.BeadChannels(cells).clock) is not None:
                counts[:, clock] = steady_clock(counts[:, clock], len(counts))
        if len(counts) < fewest:
            return
        obs = {schema.SAMPLE: pd.Categorical.from_codes(np.zeros(len(counts), np.int8), [sample])}
        part = new_cells(counts, counts, obs, pd.RangeIndex(len(counts)), cells.var)
        record = stored_records(cells)[0]
        keywords = json.loads(record.keywords) | keywords
        for n, top in enumerate(counts.max(axis=0, initial=0).tolist(), 1):
            if (
                (number(keywords.get(f"$P{n}R")) or np.inf) < top < np.inf
            ):  # some programs cut values off there
                keywords[f"$P{n}R"] = str(int(top) + 1)
        store_records(part, [record._replace(keywords=json.dumps(keywords))])
        with quiet():
            write_events(part, self._targets[sample], layer=schema.RAW, obs=[], overwrite=True)
        self.n_cells[sample] = len(counts)
