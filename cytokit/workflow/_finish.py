"""From the samples' supercells to a run's results."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, io
from cytokit._core import adapter, provenance, schema, storage
from cytokit._core.clusterings import fingerprint_of
from cytokit._core.files import write_csv
from cytokit._formats.names import Names
from cytokit._study.plan import StudyPlan
from cytokit._study.preparation import Preparation
from cytokit.workflow._analysis import Analysis, Comparison, label_keys
from cytokit.workflow._folder import REPORT, STUDY, SUPERCELLS, RunFolder, key_of
from cytokit.workflow._intensities import Cells
from cytokit.workflow._large.h5ad import h5ad_writer
from cytokit.workflow._large.study import LargeStudy, is_large
from cytokit.workflow._loop import apply_names, find_populations
from cytokit.workflow._pooled import Preprocessed
from cytokit.workflow._populations import Labelling, Populations, write_supercells
from cytokit.workflow._report.events import Events
from cytokit.workflow._report.page import Report, quality_table
from cytokit.workflow._report.quality import warn_of_spillover
from cytokit.workflow._results import StudyRecord
from cytokit.workflow._sample import GATE_COUNTS, Outcome, SampleFiles
from cytokit.workflow._samples import probe_marks
from cytokit.workflow._summary import Wide, summarise


@dataclass
class StudyAtWork:
    """A run whose samples are done."""

    folder: RunFolder
    plan: StudyPlan
    probe: AnnData
    preparation: Preparation
    outcomes: dict[str, Outcome]
    excluded: list[str]
    warnings: list[str]
    client: Any
    raw: Preprocessed

    @cached_property
    def results(self) -> dict[str, SampleFiles]:
        """Where each sample's supercells are."""
        return {
            sample: SampleFiles(self.folder.samples, one.key).counted()
            for sample, one in self.outcomes.items()
        }

    def finish(
        self,
        labelling: Labelling,
        names: Names | None,
        parent: Sequence[str],
        comparison: Comparison | None,
        controls: dict[str, pd.DataFrame],
    ) -> None:
        """Label, count, test and report, and put the results in place."""
        folder, plan, results = self.folder, self.plan, self.results
        before = (folder.manifest() or {}).get("supercells", {})
        large = (
            LargeStudy(plan, results, folder.samples, self.client)
            if is_large(plan, results, labelling)
            else None
        )
        earlier = before.get("clustering")
        found, left = find_populations(plan, results, large, labelling, names, parent, earlier)
        cells = Cells(found, plan, self.preparation, self.client)
        apply_names(found, left, earlier)
        self.raw.describe(supercells := found.supercells)

        state = {
            "key": key_of(found.keys, names, plan.samples.to_csv()),
            "rows": key_of(found.keys, found.digest, plan.samples.to_csv()),
            "clustering": fingerprint_of(supercells, schema.CLUSTER),
        }
        is_intact = folder.is_intact(SUPERCELLS)
        is_current = is_intact and before == state
        with ThreadPoolExecutor(1) as writer:  # a large file is mostly the disk's work
            written, path = None, folder.staging / SUPERCELLS
            if large and not is_current:
                old = folder.path / SUPERCELLS if is_intact and before.get("rows") == state["rows"] else None
                written = writer.submit(copy_context().run, self._write_large, h5ad_writer(large, found, old))
            elif not is_current:
                write_supercells(found, path)
            marks_key = self._report(found, cells.measure(found), comparison, controls)
            if written:
                written.result()
        cached = {key for outcome in self.outcomes.values() for key in (outcome.key, outcome.cleaning)}
        keys = {*cached, *found.keys, cells.key, marks_key}
        folder.publish([SUPERCELLS] * is_current, keys, supercells=state)

    def _write_large(self, write: Callable[[Path], None]) -> None:
        write(path := self.folder.staging / SUPERCELLS)
        self.folder.digest(path)

    def _report(
        self,
        found: Populations,
        intensities: pd.DataFrame,
        comparison: Comparison | None,
        controls: dict[str, pd.DataFrame],
    ) -> str:
        """Stage the tables and the page, and give the key of a file that a later run can reuse."""
        supercells = found.supercells
        analysis = Analysis(supercells, label_keys(supercells), comparison)
        if found.parent_shares is not None:
            analysis = analysis.scaled_totals(found.parent_shares)
        tables = {"quality": quality_table(analysis), "names": found.names, **analysis.tables(), **controls}
        if (gate_counts := provenance.stored(supercells, GATE_COUNTS)) is not None:
            tables["gate_counts"] = gate_counts
        self._write(supercells, tables, summarise(analysis, intensities, self.plan))

        key = key_of([files.key for files in self.results.values()], [it.sample for it in self.plan.files])
        marks = probe_marks(self.probe, self.plan, self.results, self.folder.samples / f"{key}.probe.npz")
        rows, of_probe = np.full(self.probe.n_obs, -1), adapter.group_rows(adapter.samples(self.probe))
        for sample, places in found.places().items():
            own = of_probe[sample]
            rows[own] = found.results[sample].of_cells(np.append(places, -1), marks.supercells[own])
        warn_of_spillover(self.probe, rows >= 0)
        events = Events(self.probe.X, rows, marks.reasons, adapter.samples(self.probe))
        report = Report(analysis, tables, events, self.warnings, self.preparation.reason, self.excluded)
        report.write(self.folder.staging / REPORT)
        return key

    def _write(self, supercells: AnnData, tables: dict[str, pd.DataFrame], summary: pd.DataFrame) -> None:
        staging = self.folder.staging
        for name, table in tables.items():
            write_csv(table, staging / f"{name}.csv")
        if gates := get.cleaning_gates(supercells):
            io.write_gates(gates, staging / "cleaning_gates.json")
        (wide := Wide(summary)).write_csv(staging / "summary.csv")
        wide.write_workbook(staging / "summary.xlsx")
        record = StudyRecord.of(self.plan, self.preparation, self.outcomes, tables | {"summary": summary})
        storage.save(record, staging / STUDY, compress=False)
