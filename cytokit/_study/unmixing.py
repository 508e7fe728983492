"""One unmixing for all the samples of a study."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema, storage
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike
from cytokit._core.log import logger
from cytokit._core.parallel import library_threads, map_threads
from cytokit._core.row_blocks import Rows, row_blocks
from cytokit._formats.fcs.dataset import FCS_SUFFIXES
from cytokit._formats.matrices import read_labelled_numbers, read_spillover
from cytokit._formats.tables import Table
from cytokit._study.assemble import new_cells
from cytokit._study.channels import (
    AUTOFLUORESCENCE,
    describe_channels,
    detector_columns,
    detectors,
    numbered,
)
from cytokit._study.control_tubes import gains_of, other_gains, raw_values
from cytokit._study.controls import SAME_DYE, notes_of
from cytokit._study.instrument import top_of_range
from cytokit._study.probe import probe
from cytokit._study.records import join_records, stored_records
from cytokit.methods.spillover import unmixing
from cytokit.methods.spillover.autofluorescence import FEWEST_CELLS, AutofluorescenceLibrary, cosines
from cytokit.methods.spillover.controls import Control

METHODS = {
    "denoised": "generalised least squares, with each cell's own autofluorescence and shared noise taken out",
    "percell": "generalised least squares, with each cell's own autofluorescence",
    "wls": "weighted least squares",
    "ols": "ordinary least squares",
}
#: The most cells of a sample on which the means of its populations are taken.
_AVERAGED_CELLS = 20_000
_GLOW = re.compile(r"(AF|auto.?fluo[a-z]*)([ _-]?\d\d?)?(-A)?", re.IGNORECASE)


@dataclass(repr=False)
class Unmixing(storage.Storable):
    """A fitted unmixing, from ``ck.pp.fit_unmixing``, for ``ck.pp.unmix``."""

    #: Dyes x detectors.
    spectra: pd.DataFrame
    method: str
    weights: np.ndarray | None
    library: AutofluorescenceLibrary | None
    #: The verdicts and gains of the controls, if the spectra came from some.
    verdicts: pd.DataFrame | None
    gains: dict[str, float]

    def __repr__(self) -> str:
        return "<Unmixing of {} channels from {} detectors, by {}>".format(
            *self.spectra.shape, METHODS[self.method]
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to a file that ``ck.io.read_model`` opens."""
        storage.export(self, path, overwrite=overwrite)

    def solver(self, sample: np.ndarray | None = None) -> unmixing.Solver:
        """Give the function from detectors to dyes, for the sample that some events x detectors come from."""
        spectra = self.spectra.to_numpy()
        if self.library is None:
            return unmixing.least_squares(spectra, self.weights)
        return unmixing.per_cell(spectra[:-1], spectra[-1], self.library, self.method == "denoised", sample)


def read_spectra(spectra: Table | Unmixing) -> pd.DataFrame:
    """Give dyes x detectors from a model, a DataFrame or a file. A spillover matrix is such a table too."""
    if isinstance(spectra, str | os.PathLike) and Path(spectra).suffix.lower() in FCS_SUFFIXES:
        return read_spillover(spectra)
    table = (
        spectra.spectra
        if isinstance(spectra, Unmixing)
        else read_labelled_numbers(spectra, "table of spectra")
    )
    if table.empty or not np.isfinite(table.to_numpy()).all():
        raise InputError("The spectra need a number for each dye, in rows, and each detector, in columns.")
    if len(table) == table.shape[1] and (
        set(table.index) == set(table.columns) or all(map(str.isdecimal, table.index))
    ):
        with suppress(InputError):  # it may be in per cent, or have no names on its rows
            table = read_spillover(table)
    return pd.DataFrame(table.to_numpy(), table.index, table.columns)


def choose_unmixing(
    adata: AnnData,
    spectra: Table,
    method: str | None = None,
    unstained: AnnData | None = None,
    layer: str | None = None,
) -> Unmixing:
    """Fit the given method, else the best that the spectra and the unstained cells allow."""
    if method is not None and method not in METHODS:
        raise missing("method", method, METHODS)
    table, notes = read_spectra(spectra), notes_of(spectra)
    columns, verdicts = _columns(adata, table), notes.verdicts if notes else None
    is_glow = np.array([bool(_GLOW.fullmatch(dye)) for dye in table.index])
    if is_glow.all():
        raise InputError(f"The spectra have only {listing(table.index)}. Give a row for each dye.")
    library = weights = None
    if unstained is not None:
        light = raw_values(unstained)[:, _columns(unstained, table)]
        light = Control(light, light[:, :0]).on_scale().light
        if len(light) < FEWEST_CELLS:
            raise InputError(f"unstained= has {len(light)} cells on scale. Give at least {FEWEST_CELLS}.")
        library, glow = (
            AutofluorescenceLibrary.learn(light, table[~is_glow].to_numpy()),
            np.median(light, axis=0),
        )
        table = table[~is_glow].copy()
        table.loc[AUTOFLUORESCENCE] = glow / glow.max()
    elif notes and notes.library and is_glow.sum() == 1 and set(table.columns) <= set(notes.detectors):
        library = notes.library.on_detectors(pd.Index(notes.detectors).get_indexer(table.columns))
        table = table.iloc[np.argsort(is_glow, kind="stable")]
    _require_distinct(table, verdicts)
    method = method or ("denoised" if library else "ols")
    if method == "wls":
        if not adata.n_obs:
            raise InputError("There are no cells to take the weights from. Use method='ols'.")
        weights = unmixing.poisson_weights(probe(adata, _values(adata, layer))[:, columns])
    if method in ("ols", "wls"):
        library = None
    elif library is None:
        raise InputError(
            f"The method {method!r} needs at least {FEWEST_CELLS} unstained cells. Give them as unstained=, "
            "or put their tube among the controls of ck.pp.estimate_spectra."
        )
    return Unmixing(table, method, weights, library, verdicts, notes.gains if notes else {})


def warn_of_gains(adata: AnnData, model: Unmixing) -> None:
    """Name the samples that were measured with other gains than the controls."""
    among = list(model.spectra.columns)
    records = stored_records(adata) if model.gains else []
    changes = {
        it.sample: change for it in records if (change := other_gains(gains_of(it), model.gains, among))
    }
    if changes:
        logger.warning(
            "%s had other gains than the controls (%s), so the spectra do not quite fit.",
            listing(changes, 4),
            next(iter(changes.values())),
        )


def unmixed_channels(var: pd.DataFrame, model: Unmixing, name_by: Literal["dye", "marker"]) -> pd.DataFrame:
    """Describe the channels that the spectra do not cover, and then the dyes as the instrument would."""
    if name_by not in ("dye", "marker"):
        raise missing("name_by option", name_by, ["dye", "marker"])
    empty = AnnData(var=var)
    channels = np.delete(np.array(detectors(empty), object), _columns(empty, model.spectra)).tolist()
    kept = describe_channels(channels, [""] * len(channels))
    # The heights of the raw detectors are left over, and would pass for stains.
    is_raw = kept[schema.ROLE] == "marker"
    if is_raw.any():
        covered = describe_channels(detectors(empty), [""] * len(var))[schema.KIND]
        twins = is_raw & np.isin(channels, np.array(detectors(empty))[covered == "duplicate"])
        kept.loc[twins, [schema.ROLE, schema.KIND, schema.REASON]] = "other", "duplicate", "a raw detector"
    sheet = pd.DataFrame(columns=["dye", "marker", "named"]) if model.verdicts is None else model.verdicts
    markers, named = (
        dict(zip(sheet["dye"], sheet["marker"], strict=True)),
        set(sheet["dye"][sheet["named"].astype(bool)]),
    )
    parts = [kept]
    for dye in model.spectra.index:
        marker = markers.get(dye, "")
        label = AUTOFLUORESCENCE if _GLOW.fullmatch(dye) and dye.lower().startswith("auto") else marker or dye
        part = describe_channels([f"{dye}-A"], [f"{label};"]).assign(marker=dye)  # alone, as none is unused
        parts.append(part.set_axis([dye]) if dye in named and not (marker and name_by == "marker") else part)
    described = pd.concat(parts)
    return described.set_axis(numbered(list(described.index)))


def apply_unmixing(adata: AnnData, model: Unmixing, var: pd.DataFrame, layer: str | None = None) -> AnnData:
    """Make the cells that an unmixed file would hold, with the channels from `unmixed_channels`."""
    columns, values = _columns(adata, model.spectra), _values(adata, layer)
    kept = np.setdiff1d(np.arange(adata.n_vars), columns)
    raw, x = layers.layer_and_x((adata.n_obs, len(var)))

    spectra, top = model.spectra.to_numpy(), top_of_range(adata)

    def light(rows: Rows) -> np.ndarray:
        return unmixing.restore_clipped(values[rows].take(columns, axis=1), spectra, top)

    def solver(rows: Rows) -> unmixing.Solver:
        step = max(1, -(-adapter.count_rows(rows) // _AVERAGED_CELLS))
        some = np.arange(rows.start, rows.stop, step) if isinstance(rows, slice) else rows[::step]
        return model.solver(light(some))

    def fill(task: tuple[str, Rows]) -> None:
        solve, rows = solvers[task[0]], task[1]
        raw[rows, : len(kept)] = values[rows].take(kept, axis=1)
        with np.errstate(invalid="ignore"):  # an event that lacks a value lacks them all
            raw[rows, len(kept) :] = solve(light(rows))
        x[rows] = raw[rows]

    with library_threads(1):
        samples = adapter.samples(adata)
        by_sample = adapter.group_rows(samples)
        solvers = dict(zip(by_sample, map_threads(solver, by_sample.values()), strict=True))
        map_threads(fill, row_blocks(samples, 4096))
    obs = {name: column.array.copy() for name, column in adata.obs.items()}
    cells = new_cells(raw, x, obs, adata.obs.index, var)
    join_records(cells, [adata])
    provenance.store(cells, "steps", provenance.to_json(provenance.steps(adata)))
    table = model.spectra
    wrote = f"{len(table)} channels from {len(columns)} detectors, by {METHODS[model.method]}"
    used = {"dyes": table.index, "detectors": table.columns, "spectra": spectra}
    provenance.record(cells, "unmix", wrote, method=model.method, weights=model.weights, **used)
    return cells


def _values(adata: AnnData, layer: str | None) -> np.ndarray:
    return adapter.matrix(adata, layer) if layer else raw_values(adata)


def _columns(adata: AnnData, spectra: pd.DataFrame) -> np.ndarray:
    columns = detector_columns(adata, list(spectra.columns))
    if (columns < 0).any():
        raise InputError(
            f"The spectra need {listing(spectra.columns[columns < 0])}, but the channels are "
            f"{listing(detectors(adata), 40)}. Give dyes in rows and detectors in columns."
        )
    if len(set(columns)) < len(columns):
        raise InputError("The spectra name one detector twice. Give each one column.")
    return columns


def _require_distinct(spectra: pd.DataFrame, verdicts: pd.DataFrame | None) -> None:
    values = spectra.to_numpy()
    if len(values) > values.shape[1]:
        raise InputError(f"{values.shape[1]} detectors cannot tell {len(values)} dyes apart.")
    unit = values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-300)
    combinations, sizes, _ = np.linalg.svd(unit, full_matrices=False)
    is_dye = np.array([not _GLOW.fullmatch(dye) for dye in spectra.index])
    alike = is_dye & (cosines(unit, unit) - np.eye(len(unit)) > SAME_DYE)[:, is_dye].any(axis=1)
    if sizes[-1] < 1e-4 * sizes[0]:
        alike |= np.abs(combinations[:, -1]) > 0.1
    if alike.any():
        dyes = spectra.index[alike]
        files = [] if verdicts is None else verdicts["file"][verdicts["dye"].isin(dyes)]
        source = f" They come from {listing(files)}." if len(files) else ""
        raise InputError(
            f"The spectra of {listing(dyes)} cannot be told apart.{source} Leave one of them out."
        )
