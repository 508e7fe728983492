"""Putting the page together. What is read is in its HTML; what is drawn is data that its scripts draw."""

import gzip
import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, tl
from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError, listing
from cytokit._core.files import PathLike, replacing, require_replaceable, writing
from cytokit._core.log import collecting, logger, quiet
from cytokit._core.version import __version__
from cytokit._study.design import condition_column
from cytokit.workflow._analysis import CELL_TYPE, GATE, Analysis, label_keys, plan_comparison
from cytokit.workflow._loop import table_of_names
from cytokit.workflow._report import findings
from cytokit.workflow._report.data import page_data
from cytokit.workflow._report.events import Axes, Events
from cytokit.workflow._report.findings import FDR, Finding, shown
from cytokit.workflow._report.methods import citations, methods_paragraph
from cytokit.workflow._report.populations import TITLES, Population, list_populations
from cytokit.workflow._report.quality import removals, warn_of_spillover, worries

_SCRIPTS = "draw.js", "charts.js", "take.js", "page.js"
_MOST_ROWS = 1500
_HEADINGS = {"ci_low": "95% CI from", "ci_high": "to", "p_value": "p", "fdr": "FDR", "n_samples": "samples"}


def report(
    adata: AnnData,
    path: PathLike,
    *,
    design: str | None = None,
    contrast: str | Sequence[str] | None = None,
    groupby: str | Sequence[str] | None = None,
    batch: str | bool = True,
    total_key: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the report of a run for any labelled cells or supercells.

    Parameters
    ----------
    adata
        Transformed cells or supercells. Those that failed ``ck.pp.quality_control`` are not counted.
    path
        The HTML file.
    design, contrast, batch, total_key
        As for `ck.tl.differential_abundance`. Without a design and a contrast, as for `run`.
    groupby
        The ``obs`` columns of populations. By default the gates, cell types and clusters that there are.
    overwrite
        Also replace a file that cytokit did not write, or that was changed since.

    Returns
    -------
    The path of the report. The tests are recorded in ``uns["cytokit"]``.
    """
    require_replaceable([path], overwrite=overwrite)
    keys = [groupby] if isinstance(groupby, str) else list(groupby or label_keys(adata))
    if not keys and not (keys := [name for name in ("label", "population") if name in adata.obs]):
        raise InputError(
            "These cells have no populations. Run ck.tl.annotate or ck.tl.cluster, or name one of "
            f"{listing(adata.obs.columns)} with groupby=."
        )
    mask = "qc_pass" if "qc_pass" in adata.obs and not adata.obs["qc_pass"].all() else None
    with collecting() as warnings, quiet():
        analysis = Analysis(adata, keys, plan_comparison(adata, design, contrast, batch, total_key), mask)
        tables = analysis.tables()
        if provenance.stored(adata, "qc_samples") is not None:
            tables["quality"] = quality_table(analysis)
        if schema.CLUSTER in keys:
            tables["names"] = table_of_names(adata)
        if schema.SUPERCELL_SIZE not in adata.obs:
            warn_of_spillover(adata, mask)
        page = Report(analysis, tables, Events.of(adata, mask), warnings)
        with writing(path, overwrite=overwrite) as temporary:
            page.write(temporary)
    logger.info("report: %s", path)
    return Path(path).expanduser()


def quality_table(analysis: Analysis) -> pd.DataFrame:
    """Judge each sample beside those of its condition and batch."""
    sheet = adapter.sample_table(analysis.adata)
    batch_key = provenance.steps(analysis.adata).get("correct_batch", {}).get("batch_key")
    peers = [key for key in (_condition(analysis, sheet), batch_key) if key and key in sheet]
    return get.sample_quality(analysis.adata, groupby=peers).reset_index()


@dataclass
class Report:
    """What the page shows. The template calls the methods."""

    analysis: Analysis
    tables: dict[str, pd.DataFrame]
    events: Events
    warnings: list[str]
    #: What only a run knows: how the files were prepared, and which samples were left out.
    preparation: str = ""
    excluded: list[str] = field(default_factory=list)

    def write(self, path: Path) -> None:
        """Write the page. Whatever the user named is escaped or travels as data, and stays text."""
        folder, adata = Path(__file__).parent, self.analysis.adata
        pages = jinja2.Environment(loader=jinja2.FileSystemLoader(folder), autoescape=True)
        pages.undefined, pages.trim_blocks, pages.lstrip_blocks = jinja2.StrictUndefined, True, True
        pages.filters |= {
            "shown": shown,
            "probability": lambda value: "< 1e-300" if value == 0 else shown(value),
            "brief": lambda value: "< 1e-300" if value == 0 else f"{value:.2g}",
            "heading": lambda name: _HEADINGS.get(name, str(name).replace("_", " ")),
        }
        script = "\n".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS)
        with quiet():
            data = json.dumps(page_data(self), default=_plain, allow_nan=False, separators=(",", ":"))
            page = pages.get_template("page.html").render(
                report=self,
                comparison=self.analysis.comparison,
                tables=self.tables,
                steps=(steps := self.steps),
                methods=methods_paragraph(steps, adata, self.preparation),
                citations=citations(steps, adata),
                style=(folder / "page.css").read_text(encoding="utf-8"),
                script=script,
                script_hash=b64encode(sha256(script.encode()).digest()).decode(),
                data=b64encode(gzip.compress(data.encode(), 4, mtime=0)).decode(),
                version=__version__,
                titles=TITLES,
                fdr=FDR,
                most_rows=_MOST_ROWS,
            )
        with replacing(path) as temporary:  # as bytes, or Windows would change the script's hash
            temporary.write_bytes(page.encode("utf-8", "replace"))

    @cached_property
    def steps(self) -> dict[str, dict[str, Any]]:
        """The recorded steps, without tests of other questions."""
        asked = self.analysis.keys if self.analysis.comparison else ()
        steps = provenance.steps(self.analysis.adata).items()
        return {
            name: step
            for name, step in steps
            if not name.startswith("differential_") or name.partition(":")[2] in asked
        }

    @cached_property
    def sheet(self) -> pd.DataFrame:
        """A row per sample."""
        return adapter.sample_table(self.analysis.adata)

    @cached_property
    def condition(self) -> str | None:
        """The column that samples are grouped by."""
        return _condition(self.analysis, self.sheet)

    @cached_property
    def axes(self) -> Axes:
        """The channels' axes."""
        return Axes(self.analysis.adata, self.events)

    @cached_property
    def populations(self) -> list[Population]:
        """The nodes of all the trees."""
        return list_populations(self.analysis, self.events, self.sheet.index)

    @cached_property
    def kinds(self) -> list[str]:
        """The trees."""
        return list(dict.fromkeys(one.kind for one in self.populations))

    @cached_property
    def headline_kinds(self) -> list[str]:
        """The trees that the first screen speaks of: the user's gates and the cell types, else the rest."""
        named = [one for one in self.populations if one.kind != schema.CLUSTER and not one.is_trunk]
        covered = sum(one.percent for one in named if one.parent is None and one.kind != GATE)
        kinds = list(dict.fromkeys(one.kind for one in named))
        return kinds if kinds and (covered > 50 or GATE in kinds) else self.kinds

    @cached_property
    def unknown(self) -> float:
        """The share of the cells that have no cell type, if any have one."""
        if CELL_TYPE not in self.analysis.keys:
            return 0.0
        cells = self.analysis.tally(CELL_TYPE)
        return float(1 - cells.counts.sum() / cells.totals.sum())

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        """What differs, by test."""
        if (asked := self.analysis.comparison) is None:
            return {"abundance": [], "states": []}
        return {
            "abundance": findings.abundance_findings(self.populations, self.tables["abundance"], asked),
            "states": findings.state_findings(
                self.populations, self.tables["states"], asked, self.axes.scales
            ),
        }

    def found(self, test: str, kind: str) -> list[Finding]:
        """List one tree's findings."""
        found = [one for one in self.findings[test] if self.populations[one.place].kind == kind]
        # A subset that is nearly all of its parent only repeats the parent's finding.
        said = {(id(self.populations[one.place]), one.marker, one.contrast) for one in found}
        return [
            one
            for one in found
            if not ((own := self.populations[one.place]).parent and own.percent > 0.9 * own.parent.percent)
            or (id(own.parent), one.marker, one.contrast) not in said
        ]

    @cached_property
    def batches(self) -> Any:
        """The evidence on a correction, unless there was none or the batches share too few cells."""
        adata = self.analysis.adata
        if (step := self.steps.get("correct_batch")) and schema.CORRECTED in adata.layers:
            groupby = schema.CLUSTER if schema.CLUSTER in adata.obs else None
            with suppress(InputError):
                return tl.evaluate_batch_correction(adata, step["batch_key"], groupby=groupby)
        return None

    def worries(self) -> list[str]:
        """List what a reader should know before trusting the findings."""
        return worries(self)

    def removals(self) -> pd.DataFrame:
        """Tabulate what was read and removed, and the verdict."""
        return removals(self.analysis.adata, self.tables["quality"])

    def results(self, test: str) -> pd.DataFrame:
        """Give a test's rows, strongest first, without cleaning gates or columns that say nothing."""
        table = self.tables[test]
        table = pd.concat([table[:0], *(one.rows_of(table) for one in self.populations if not one.is_trunk)])
        kinds = table["labels"].str.replace(r"_layer\d+$", "", regex=True).str.replace("_", " ")
        table = table.drop(columns=["labels", "share_of", "statistic"], errors="ignore")
        table.insert(1, "kind", kinds)
        table["note"] = table["note"].where(
            table["p_value"].isna(), ""
        )  # the others' stand on the first screen
        empty = [name for name, values in table.items() if (values.isna() | (values == "")).all()]
        alike = [
            name
            for name in ("contrast", "kind", "denominator")
            if name in table and table[name].nunique() <= 1
        ]
        return table.sort_values(["fdr", "p_value"], kind="stable").drop(columns=[*empty, *alike])


def _condition(analysis: Analysis, sheet: pd.DataFrame) -> str | None:
    return analysis.comparison.condition if analysis.comparison else condition_column(sheet)


def _plain(value: Any) -> Any:
    """Write NumPy's values for JSON, with null for NaN and no more digits than a figure needs."""
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array.tolist()
    rounded = np.array(
        [float(f"{it:.6g}") if np.isfinite(it) else None for it in array.ravel().tolist()], object
    )
    return rounded.reshape(array.shape).tolist()
