"""From the samples' supercells to a run's results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, io
from cytokit._core import adapter, provenance, schema, storage
from cytokit._core.clusterings import fingerprint_of
from cytokit._core.files import file_digest, write_csv
from cytokit._formats.names import Names
from cytokit._study.plan import StudyPlan
from cytokit._study.preparation import Preparation
from cytokit.workflow._analysis import Analysis, Comparison, label_keys
from cytokit.workflow._folder import REPORT, STUDY, SUPERCELLS, RunFolder, key_of
from cytokit.workflow._loop import find_populations
from cytokit.workflow._pooled import Preprocessed
from cytokit.workflow._populations import Labelling, write_supercells
from cytokit.workflow._report.events import Events
from cytokit.workflow._report.page import Report, quality_table
from cytokit.workflow._report.quality import warn_of_spillover
from cytokit.workflow._results import StudyRecord
from cytokit.workflow._sample import GATE_COUNTS, Outcome, SampleFiles
from cytokit.workflow._samples import join_samples, probe_events
from cytokit.workflow._summary import summarise, wide, write_workbook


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
        return {sample: SampleFiles(self.folder.samples, one.key) for sample, one in self.outcomes.items()}

    def finish(
        self,
        labelling: Labelling,
        names: Names | None,
        parent: Sequence[str],
        comparison: Comparison | None,
        controls: dict[str, pd.DataFrame],
    ) -> None:
        """Label, count, test and report, and put the results in place."""
        folder, plan, manifest = self.folder, self.plan, self.folder.manifest() or {}
        joined, before = join_samples(plan, self.results), manifest.get("supercells", {})
        sizes = dict(zip(self.results, np.bincount(adapter.samples(joined).codes).tolist(), strict=True))
        key = labelling.key([files.key for files in self.results.values()], plan.samples)
        found = find_populations(
            joined, labelling, key, folder.samples, names, parent, before.get("clustering")
        )
        del joined
        supercells, places = found.supercells, found.places(sizes)
        self.raw.describe(supercells)

        state = {
            "key": key_of(found.keys, names, plan.samples.to_csv()),
            "clustering": fingerprint_of(supercells, schema.CLUSTER),
        }
        old = folder.path / SUPERCELLS
        is_current = (
            before == state and old.is_file() and file_digest(old) == manifest["results"].get(SUPERCELLS)
        )
        if not is_current:
            write_supercells(supercells, found.rows, self.results, folder.staging / SUPERCELLS)

        analysis = Analysis(supercells, label_keys(supercells), comparison)
        if found.parent_shares is not None:
            analysis = analysis.scaled_totals(found.parent_shares)
        tables = {"quality": quality_table(analysis), "names": found.names, **analysis.tables(), **controls}
        if (gate_counts := provenance.stored(supercells, GATE_COUNTS)) is not None:
            tables["gate_counts"] = gate_counts
        summary, summary_key = summarise(analysis, places, plan, self.preparation, self.results, self.client)
        self._write(supercells, tables, summary)

        events = Events(self.probe.X, *probe_events(self.probe, plan, self.results, places))
        warn_of_spillover(self.probe, events.rows >= 0)
        report = Report(analysis, tables, events, self.warnings, self.preparation.reason, self.excluded)
        report.write(folder.staging / REPORT)
        cached = {key for outcome in self.outcomes.values() for key in (outcome.key, outcome.cleaning)}
        folder.publish([SUPERCELLS] * is_current, {*cached, *found.keys, summary_key}, supercells=state)

    def _write(self, supercells: AnnData, tables: dict[str, pd.DataFrame], summary: pd.DataFrame) -> None:
        staging = self.folder.staging
        for name, table in (tables | {"summary": wide(summary)}).items():
            write_csv(table, staging / f"{name}.csv")
        if gates := get.cleaning_gates(supercells):
            io.write_gates(gates, staging / "cleaning_gates.json")
        write_workbook(summary, staging / "summary.xlsx")
        record = StudyRecord.of(self.plan, self.preparation, self.outcomes, tables | {"summary": summary})
        storage.save(record, staging / STUDY)
