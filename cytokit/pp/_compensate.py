"""Compensation."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.parallel import library_threads, map_threads, use_cores
from cytokit._core.row_blocks import Rows, row_blocks
from cytokit.io._channels import is_compensated, is_mass
from cytokit.io._records import FileRecord, records_by_sample
from cytokit.io._spillover import read_spillover
from cytokit.io._tables import Table, simplify
from cytokit.pp._measurements import detectors

Spillover: TypeAlias = Table | Mapping[str, Table]

#: The columns that a matrix covers, and its inverse in their order.
_Inverse: TypeAlias = tuple[np.ndarray | slice, np.ndarray]

_BLOCK = 2048


def compensate(
    adata: AnnData,
    spillover: Spillover | None = None,
    *,
    layer: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Undo the spillover of dyes into each other's detectors.

    Matrices are matched to channels by detector, never by position. Mass cytometry files, and files that
    FlowJo exported compensated, need no matrix and stay as they are.

    Parameters
    ----------
    adata
        Cells with linear values.
    spillover
        By default each sample's own matrix, from its file. Else one for all samples, as a DataFrame (see
        `estimate_spillover`) or a file (see ``ck.io.read_spillover``); or a dict of those by sample, in
        which case the other samples keep their own.
    layer
        The values to start from; by default the raw ones.
    n_jobs
        The number of threads; by default, every core.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``X`` and ``layers["compensated"]``.
    """
    adata = adata.copy() if copy else adata
    matrices = sample_matrices(adata, spillover)
    inverses: dict[Hashable, _Inverse | None] = {}
    work: dict[str, _Inverse] = {}
    for sample, matrix in matrices.items():
        if matrix is not None:
            key = matrix.to_numpy().tobytes(), *matrix.columns.tolist()
            if key not in inverses:
                inverses[key] = _invert(adata, matrix, sample)
            if inverse := inverses[key]:
                work[sample] = inverse

    source = layers.input_layer(adata, schema.COMPENSATED, layer)
    values = adapter.matrix(adata, source)
    out = np.empty(adata.shape, np.float32) if work else values

    def fill(task: tuple[str, Rows]) -> None:
        sample, rows = task
        block = values[rows].astype(np.float32)
        if sample in work:
            columns, inverse = work[sample]
            block[:, columns] = block[:, columns].astype(np.float64) @ inverse
        out[rows] = block

    with use_cores(n_jobs):
        if work:
            with library_threads(1):
                map_threads(fill, row_blocks(adapter.samples(adata), _BLOCK))
        layers.write_layer(adata, schema.COMPENSATED, out)
    origin = "each file's own matrix" if spillover is None else "the given matrix"
    wrote = (
        f"{len(work)} of {len(matrices)} samples by {origin}" if work else "there was no spillover to undo"
    )
    provenance.record(
        adata,
        "compensate",
        f"X and layers['compensated']; {wrote}",
        spillover="files" if spillover is None else "given",
        n_compensated=len(work),
        layer=source,
        given=_given(spillover, matrices),
    )
    return adata if copy else None


def came_compensated(adata: AnnData) -> bool:
    """Tell from the channels' names whether the software that exported them applied the compensation."""
    return any(map(is_compensated, detectors(adata)))


def detector_columns(adata: AnnData, names: Sequence[str]) -> np.ndarray:
    """Find detectors among the channels, or else among the markers; -1 where there is none."""
    known = [detectors(adata), adata.var_names.tolist()]
    # R turns "PE-Cy7-A" into "PE.Cy7.A".
    places = {simplify(name): at for names in known[::-1] for at, name in enumerate(names)}
    exact = {name: at for names in known[::-1] for at, name in enumerate(names)}
    return np.array([exact.get(name, places.get(simplify(name), -1)) for name in names], int)


def sample_matrices(adata: AnnData, spillover: Spillover | None) -> dict[str, pd.DataFrame | None]:
    """Give each sample's matrix, ``None`` if it needs none, or raise one error for all that lack theirs."""
    records = records_by_sample(adata)
    if spillover is not None and not isinstance(spillover, Mapping):
        return dict.fromkeys(records, read_spillover(spillover))
    given = {str(sample): read_spillover(table) for sample, table in (spillover or {}).items()}
    if unknown := given.keys() - records.keys():
        raise missing("sample", min(unknown), records)
    exported = came_compensated(adata)
    matrices: dict[str, pd.DataFrame | None] = {}
    faults: dict[str, list[str]] = {}
    for sample, files in records.items():
        try:
            if sample in given or exported:
                matrices[sample] = given.get(sample)
            else:
                matrices[sample] = _own_matrix(files) if files else _foreign_matrix(adata, len(records))
        except InputError as error:
            faults.setdefault(str(error), []).append(sample)
    if faults:
        lines = [
            f"Sample {listing(samples)} has no usable spillover: {fault}."
            for fault, samples in faults.items()
        ]
        remedy = (
            "Give a matrix with spillover=, or make one from controls with ck.pp.estimate_spillover. "
            "If the data were compensated on the instrument, leave this step out."
        )
        raise InputError("\n".join([*lines, remedy]))
    return matrices


def _own_matrix(files: Sequence[FileRecord]) -> pd.DataFrame | None:
    if all(file.written_layer() != schema.RAW for file in files):
        return None
    first, *others = (file.spillover() for file in files)
    if any(first is not other and (first is None or not first.equals(other)) for other in others):
        raise InputError("its files have different matrices")
    if first is None and files[0].instrument not in ("mass", "spectral"):
        raise InputError("its file has no matrix")
    return first


def _foreign_matrix(adata: AnnData, n_samples: int) -> pd.DataFrame | None:
    """Find the matrix of an object that was read elsewhere: pytometry keeps one file's."""
    meta = adata.uns.get("meta")
    if n_samples == 1 and isinstance(meta, Mapping) and isinstance(meta.get("spill"), pd.DataFrame):
        return read_spillover(meta["spill"])
    if not is_mass(detectors(adata)):
        raise InputError("its FCS keywords are not in this object")
    return None


def _invert(adata: AnnData, matrix: pd.DataFrame, sample: str) -> _Inverse | None:
    """Match a matrix to the channels and invert it. Gives ``None`` if it changes nothing."""
    spill, columns = matrix.to_numpy(), detector_columns(adata, matrix.columns.tolist())
    differs = spill != np.eye(len(spill))
    involved = differs.any(axis=0) | differs.any(axis=1)
    if (lacking := involved & (columns < 0)).any():
        raise InputError(
            f"The spillover matrix of sample {sample!r} needs {listing(matrix.columns[lacking])}, but the "
            f"channels are {listing(detectors(adata), 40)}. Compensate before you drop channels."
        )
    if not involved.any():
        return None
    kept = np.flatnonzero(columns >= 0)
    kept = kept[np.argsort(columns[kept])]
    if len(set(columns[kept])) < len(kept):
        raise InputError(f"The spillover matrix of sample {sample!r} names one channel twice.")
    spill = spill[np.ix_(kept, kept)]
    if np.linalg.cond(spill, 1) > 1e8:
        raise InputError(
            f"The spillover matrix of sample {sample!r} is singular: two dyes look the same in it."
        )
    columns = columns[kept]
    adjacent = columns[-1] - columns[0] == len(columns) - 1  # numpy copies a slice far faster
    return slice(columns[0], columns[-1] + 1) if adjacent else columns, np.linalg.inv(spill)


def _given(
    spillover: Spillover | None, matrices: Mapping[str, pd.DataFrame | None]
) -> list[dict[str, object]]:
    """Describe the matrices that came from the user, since no file holds them."""
    if isinstance(spillover, Mapping):
        used = [(str(sample), matrices[str(sample)]) for sample in spillover]
    else:
        used = [] if spillover is None else [("", matrix) for matrix in list(matrices.values())[:1]]
    return [
        {"sample": sample, "detectors": matrix.columns, "matrix": matrix.to_numpy()}
        for sample, matrix in used
        if matrix is not None
    ]
