"""Opening cells, files or a table of features as a cohort, and new ones in the same way."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger, quiet
from cytokit._core.storage import Storable
from cytokit._study.compensation import apply_compensation, choose_compensation
from cytokit._study.plan import StudyPlan, plan_study
from cytokit._study.preparation import choose_preparation
from cytokit._study.preparation import prepare as prepare_by_default
from cytokit._study.records import stored_records
from cytokit._study.same_scale import on_scales, scales_of
from cytokit._study.scale import estimated_cofactors
from cytokit._study.sheet import Study
from cytokit.methods.outcome.cohort import Cohort, Source, Tube
from cytokit.methods.scales import SCALES

Data: TypeAlias = AnnData | Study
Prepare: TypeAlias = Callable[[AnnData], AnnData | None] | None

#: More rows than this without ``obs["sample"]`` are surely cells, which must never count as subjects.
MAX_SUBJECTS = 20_000
#: New values this many times larger or smaller than those of the fit are on another scale.
_OTHER_SCALE = 20
#: Cleaning leaves at least this share of a typical file's events. With fewer, the cells were gated.
_UNGATED = 0.8
#: Stands for a gate that was given as an array, and so cannot be found again.
_UNNAMED = ""


@dataclass
class CohortReading(Storable):
    """How values are taken from a study. Opening the first study fills in the rest."""

    is_table: bool = False
    layer: str | None = None
    markers: Any = None
    groupby: str | None = None
    gate: str | None = None  # a column that chose cells within every sample
    scales: dict[str, tuple] = field(default_factory=dict)  # by marker: the scale's name and parameters
    compensated: bool = False
    repeatable: bool = True  # whether those two are all that was done to the files
    magnitudes: np.ndarray | None = None


class Opened(NamedTuple):
    """A cohort, its sheet with a row per sample, and the cells behind it if they are in memory."""

    cohort: Cohort
    sheet: pd.DataFrame
    reading: CohortReading
    cells: adapter.Selection | None = None
    per_cell: tuple[str, ...] = ()  # obs columns that vary within a sample


def is_table(data: Data) -> bool:
    """Tell a table with a row per sample from cells."""
    if not isinstance(data, AnnData) or schema.ROLE in data.var or schema.SUPERCELL_SIZE in data.obs:
        return False
    names = data.obs.get(schema.SAMPLE)
    return names is None or (names.iloc[:1000].is_unique and names.is_unique)  # cells repeat a name early


def open_study(
    data: Data,
    reading: CohortReading,
    mask_obs: adapter.Mask = None,
    panel: Any = None,
    prepare: Prepare = None,
) -> Opened:
    """Open a study, and check it against the one that ``reading`` was filled in from, if any."""
    if not isinstance(data, AnnData):
        return _open_files(plan_study(data, panel=panel), reading, mask_obs, prepare)
    if panel is not None or prepare is not None:
        raise InputError("panel= and prepare= are for a sample sheet or folder, not for an AnnData.")
    if reading.is_table:
        return _open_table(data, reading, mask_obs)
    return _open_cells(data, reading, mask_obs)


def _open_cells(adata: AnnData, reading: CohortReading, mask_obs: adapter.Mask) -> Opened:
    is_first = reading.magnitudes is None
    cells, labels = _select(adata, reading, mask_obs)
    sheet, reading = adapter.sample_table(adata), _noted(reading, adata, cells)
    if (
        is_first
        and mask_obs is not None
        and adapter.samples(adata).isin(cells.by_sample).sum() > len(cells.values)
    ):
        reading.gate = mask_obs if isinstance(mask_obs, str) else _UNNAMED
    elif reading.gate and mask_obs is None and len(empty := sheet.index.difference(list(cells.by_sample))):
        logger.warning("Left out %s, which have no cells in obs[%r].", listing(empty), reading.gate)
    sources = {}
    for name, rows in cells.by_sample.items():
        parts = cells.values[rows], cells.weights[rows], None if labels is None else labels[rows]
        sources[name] = Source(partial(Tube, name, *parts), adapter.count_rows(rows))
    cohort = _cohort(sources, adata, cells, labels)
    if labels is not None:
        positions = pd.Index(list(sources)).get_indexer(cells.samples.categories)
        everything = Tube("", cells.values, cells.weights, labels)
        cohort = replace(cohort, together=(everything, positions.take(cells.samples.codes)))
    per_cell = tuple(name for name in adata.obs if name not in sheet and name != schema.SAMPLE)
    return Opened(cohort, sheet.loc[list(sources)], reading, cells, per_cell)


def _open_table(table: AnnData, reading: CohortReading, mask_obs: adapter.Mask) -> Opened:
    if table.n_obs > MAX_SUBJECTS:
        raise InputError(
            f"This AnnData has {table.n_obs:,} rows and no sample with several of them. If they are cells, "
            f"name their samples in obs['sample']. A table may have at most {MAX_SUBJECTS:,} rows."
        )
    names = pd.Index(table.obs.get(schema.SAMPLE, table.obs_names), name=schema.SAMPLE).astype(str)
    for kind, labels in ("samples", names), ("features", table.var_names):
        if not labels.is_unique:
            raise InputError(f"The table repeats the {kind} {listing(labels[labels.duplicated()].unique())}.")
    rows = adapter.select(
        table, layer=reading.layer, markers=reading.markers, mask_obs=mask_obs, finite=False
    )
    if (infinite := np.isinf([np.fmin.reduce(rows.values), np.fmax.reduce(rows.values)]).any(axis=0)).any():
        raise InputError(
            f"The features {listing(rows.markers[infinite])} have infinite values. Make those NaN."
        )
    sheet = table.obs.drop(columns=schema.SAMPLE, errors="ignore").set_axis(names).iloc[rows.rows]
    sources = {
        name: Source(partial(Tube, name, rows.values[at : at + 1], np.ones(1)), 1)
        for at, name in enumerate(sheet.index)
    }
    return Opened(Cohort(sources, rows.markers, rows.markers), sheet, replace(reading, markers=rows.markers))


def _open_files(plan: StudyPlan, reading: CohortReading, mask_obs: adapter.Mask, prepare: Prepare) -> Opened:
    sheet = plan.samples
    if mask_obs is not None and not isinstance(mask_obs, str):
        raise InputError("With files, mask_obs= names a column: of the sheet, or one that prepare= writes.")
    if mask_obs in sheet:
        sheet, mask_obs = sheet.iloc[adapter.mask_rows(AnnData(obs=sheet), mask_obs)], None
    sizes = plan.n_events
    if empty := [name for name in sheet.index if sizes[name] == 0]:
        logger.warning("Left out %s, which have no events.", listing(empty))
        sheet = sheet.drop(empty)
    if len(sheet.index) == 0:
        raise InputError("There are no cells to work on. Check mask_obs and the files.")
    custom = prepare is not None
    prepare = prepare or _preparation(plan, reading)
    first = _read(plan.select(sheet.index[0]), prepare)
    cells, labels = _select(first, reading, mask_obs)
    reading = replace(_noted(reading, first, cells), gate=reading.gate or mask_obs, repeatable=not custom)
    sources = {
        name: Source(partial(_from_file, name, plan.select(name), prepare, reading, mask_obs), sizes[name])
        for name in sheet.index
    }
    return Opened(_cohort(sources, first, cells, labels), sheet, reading)


def _preparation(plan: StudyPlan, reading: CohortReading) -> Prepare:
    if reading.magnitudes is None:
        return partial(prepare_by_default, preparation=choose_preparation(plan.probe()))
    if not reading.repeatable:
        raise InputError(
            "The cells of the fit went through steps that are not repeated on files, such as gating, batch "
            "correction or your own prepare=. Pass prepare= here, or read and process the new cells first."
        )
    return partial(_repeat, reading)


def _repeat(reading: CohortReading, cells: AnnData) -> None:
    """Compensate and scale raw cells as those of the fit were."""
    if reading.compensated:
        apply_compensation(cells, choose_compensation(cells, cells.X, None), schema.RAW)
    for marker, (name, *parameters) in reading.scales.items():
        (column,) = adapter.marker_columns(cells, marker)
        cells.X[:, column] = SCALES[name](*parameters).forward(cells.X[:, column])
    if reading.layer and reading.layer not in cells.layers:
        cells.layers[reading.layer] = cells.X


def _read(plan: StudyPlan, prepare: Any) -> AnnData:
    with quiet():
        prepared = prepare(cells := plan.read())
    return prepared if isinstance(prepared, AnnData) else cells


def _from_file(
    name: str, plan: StudyPlan, prepare: Prepare, reading: CohortReading, mask: str | None
) -> Tube:
    try:
        cells, labels = _select(_read(plan, prepare), reading, mask)
    except InputError as error:
        raise InputError(f"In sample {name!r}: {error}") from error
    return Tube(name, cells.values, cells.weights, labels)


def _select(
    adata: AnnData, reading: CohortReading, mask_obs: adapter.Mask
) -> tuple[adapter.Selection, pd.Categorical | None]:
    if reading.gate == _UNNAMED and mask_obs is None:
        logger.warning("The fit used only some of each sample's cells. Choose them here too, with mask_obs=.")
    elif reading.gate and mask_obs is None:
        adapter.column(
            adata, reading.gate, "The fit used only the cells that it marks: add it, or give mask_obs=."
        )
        mask_obs = reading.gate
    elif reading.gate in adata.obs:
        rows = np.r_[adapter.mask_rows(adata, mask_obs), adapter.mask_rows(adata, reading.gate)]
        mask_obs = np.bincount(rows, minlength=adata.n_obs) == 2
    options = {"layer": reading.layer, "markers": reading.markers, "mask_obs": mask_obs}
    cells = adapter.select(adata, roles=schema.MARKER_ROLES, **options)
    if reading.scales:
        cells = on_scales(adata, cells, reading.layer, [reading.scales.get(name) for name in cells.markers])
    if reading.groupby is None:
        return cells, None
    remedy = "Label or cluster the cells first; for files, do so in prepare=."
    return cells, adapter.categorical(adata, reading.groupby, remedy)[cells.rows]


def _cohort(sources: dict, adata: AnnData, cells: adapter.Selection, labels: pd.Categorical | None) -> Cohort:
    states = adata.var_names[adapter.channel_roles(adata) == "state"]
    types = cells.markers[~cells.markers.isin(states)]
    return Cohort(sources, cells.markers, types, None if labels is None else labels.categories)


def _noted(reading: CohortReading, adata: AnnData, cells: adapter.Selection) -> CohortReading:
    """Note the markers and their scale or, if they are noted already, require the same of these cells."""
    found = zip(cells.markers, scales_of(adata, cells, reading.layer), strict=True)
    scales = {name: scale for name, scale in found if scale}
    magnitudes = np.abs(cells.values[:: max(1, len(cells.values) // 1000)]).mean(axis=0) + 1e-6
    if reading.magnitudes is None:
        return replace(
            reading,
            markers=cells.markers,
            scales=scales,
            magnitudes=magnitudes,
            compensated="compensate" in provenance.steps(adata),
            repeatable=_is_repeatable(adata, cells),
        )
    moved = set(adata.var_names[estimated_cofactors(adata)])  # to the fit's, as they were selected
    differing = [
        name
        for name, scale in scales.items()
        if (fitted := reading.scales.get(name, scale)) != scale
        and not (name in moved and fitted[0] == scale[0])
    ]
    ratio = np.median(magnitudes / reading.magnitudes)
    if differing or ratio > _OTHER_SCALE or (ratio < 1 / _OTHER_SCALE and len(cells.values) >= 100):
        name = differing[0] if differing else next(iter(reading.scales), None)
        hint = " ({} had {} {})".format(name, *reading.scales[name][:2]) if name else ""
        raise InputError(
            f"These cells are not on the scale of the fit{hint}. Transform them in the same way."
        )
    return reading


def _is_repeatable(adata: AnnData, cells: adapter.Selection) -> bool:
    """Tell whether the files, their own spillover and the same scale give these cells again."""
    steps = provenance.steps(adata)
    if steps.keys() & {"correct_batch", "unmix"} or steps.get("compensate", {}).get("spillover") == "given":
        return False
    events = Counter[str]()
    for file in stored_records(adata):
        events[file.sample] += file.n_events
    shares = [
        cells.weights[rows].sum() / events[name] for name, rows in cells.by_sample.items() if events[name]
    ]
    return not shares or bool(np.median(shares) >= _UNGATED)
