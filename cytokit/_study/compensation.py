"""Whether a study has spillover to undo, and undoing it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._core.parallel import library_threads, map_threads
from cytokit._core.row_blocks import Rows, row_blocks
from cytokit._formats.matrices import read_spillover
from cytokit._formats.tables import Table
from cytokit._study.channels import detector_columns, detectors
from cytokit._study.instrument import instrument_of, why_transformed
from cytokit._study.metals import fit_to_metals, unmeasured_stains
from cytokit._study.probe import probe_rows
from cytokit._study.records import FileRecord, records_by_sample
from cytokit._vocabulary.tags import is_compensated
from cytokit.methods.mass.nnls import NonNegativeSolver
from cytokit.methods.spillover.evidence import count_evidence

Spillover: TypeAlias = Table | Mapping[str, Table]
Method: TypeAlias = Literal["inverse", "nnls"]

#: The columns that a matrix covers, and the matrix in their order.
_Matched: TypeAlias = tuple[np.ndarray | slice, np.ndarray]
_Solver: TypeAlias = Callable[[np.ndarray], np.ndarray]

_BLOCK = 2048


@dataclass(frozen=True)
class Compensation:
    """All samples but those ``left`` are compensated, by the given matrix or else by their own."""

    reason: str
    left: list[str] = field(default_factory=list)
    #: The user's matrices by sample; under ``""``, one for all.
    given: dict[str, pd.DataFrame] = field(default_factory=dict)
    method: Method = "inverse"


def choose_compensation(
    adata: AnnData, values: np.ndarray, spillover: Spillover | None, method: Method | None = None
) -> Compensation:
    """Decide from the files and some of their events. A matrix that the user gives is always applied."""
    if method not in (None, "inverse", "nnls"):
        raise missing("method", method, ["inverse", "nnls"])
    choice = _choose_samples(adata, values, spillover)
    if set(choice.left) >= set(records_by_sample(adata)):
        return choice
    for matrix in choice.given.values():
        if lacking := unmeasured_stains(adata, matrix):
            logger.warning("The spillover matrix lacks %s, whose spill stays in.", listing(lacking))
    # Ions are counted, so there are never fewer than none. Light has noise on both sides of zero.
    if (method or ("nnls" if _is_mass(adata, values) else "inverse")) == "nnls":
        return replace(choice, reason=f"{choice.reason}, without negative values", method="nnls")
    return choice


def _is_mass(adata: AnnData, values: np.ndarray) -> bool:
    known = {file.instrument for files in records_by_sample(adata).values() for file in files}
    return len(known - {""}) < 2 and instrument_of(adata, values) == "mass"


def _choose_samples(adata: AnnData, values: np.ndarray, spillover: Spillover | None) -> Compensation:
    records = records_by_sample(adata)
    if spillover is not None and not isinstance(spillover, Mapping):
        return Compensation("compensated by the given matrix", given={"": read_spillover(spillover)})
    given = {str(sample): read_spillover(table) for sample, table in (spillover or {}).items()}
    if unknown := given.keys() - records.keys():
        raise missing("sample", min(unknown), records)
    own = [sample for sample in records if sample not in given]
    if came_compensated(adata):
        return Compensation("compensated already, as the channels' names show", own, given)
    if evidence := why_transformed(adata, values):
        return Compensation(f"not compensated, as they are on a scale already: {evidence}", own, given)
    matrices = _own_matrices(adata, {sample: records[sample] for sample in own}, bool(given), values)
    matched = _matched(adata, matrices)
    if not matched and not given:
        return Compensation("not compensated, as the files hold no spillover to undo", own)
    done = _compensated_elsewhere(adata, values, matched)
    reason = "compensated by the given matrices" if given else "compensated by each file's own matrix"
    if done:
        which = "" if len(done) == len(matched) else f"{reason}, except {listing(done, 6)}: those are "
        reason = f"{which}compensated already, since their matrix would push cells far below zero"
    return Compensation(reason, [sample for sample in own if sample in done or sample not in matched], given)


def apply_compensation(adata: AnnData, choice: Compensation, source: str) -> None:
    """Write ``X`` and ``layers["compensated"]`` from a layer."""
    records, left = records_by_sample(adata), set(choice.left)
    matrices = {
        sample: choice.given.get(sample, choice.given.get("")) for sample in records if sample not in left
    }
    own = {sample: records[sample] for sample, matrix in matrices.items() if matrix is None}
    values = adapter.matrix(adata, source)
    work = _matched(adata, matrices | _own_matrices(adata, own, False, values))
    out = np.empty(adata.shape, np.float32) if work else values
    distinct = {id(spill): spill for _, spill in work.values()}
    solvers = {key: _solver(spill, choice.method) for key, spill in distinct.items()}

    def fill(task: tuple[str, Rows]) -> None:
        sample, rows = task
        block = values[rows].astype(np.float32)
        if sample in work:
            columns, spill = work[sample]
            block[:, columns] = solvers[id(spill)](block[:, columns])
        out[rows] = block

    if work:
        with library_threads(1):
            map_threads(fill, row_blocks(adapter.samples(adata), _BLOCK))
    layers.write_layer(adata, schema.COMPENSATED, out)
    provenance.record(
        adata,
        "compensate",
        f"X and layers['compensated']; {choice.reason}",
        spillover="given" if choice.given else "files",
        n_compensated=len(work),
        layer=source,
        given=[
            {"sample": sample, "detectors": matrix.columns, "matrix": matrix.to_numpy()}
            for sample, matrix in choice.given.items()
        ],
        reason=choice.reason,
        left=choice.left,
        method=choice.method,
    )


def _solver(spill: np.ndarray, method: Method) -> _Solver:
    if method == "nnls":
        return NonNegativeSolver(spill)
    inverse = np.linalg.inv(spill)
    return lambda values: values.astype(np.float64) @ inverse


def came_compensated(adata: AnnData) -> bool:
    """Tell from the channels' names whether the software that exported them applied the compensation."""
    return any(map(is_compensated, detectors(adata)))


def _compensated_elsewhere(adata: AnnData, values: np.ndarray, matched: dict[str, _Matched]) -> list[str]:
    """Find the samples whose values no longer show the spillover that their matrix describes."""
    rows = probe_rows(adata)
    votes = {
        sample: count_evidence(values[rows[sample]][:, columns], np.linalg.inv(spill))
        for sample, (columns, spill) in matched.items()
        if sample in rows
    }
    absent, present = np.sum([(0, 0), *votes.values()], axis=0)
    # The study decides. A file goes its own way only if several channels agree on that and none objects.
    if absent > 2 * present:
        return [sample for sample in matched if not _unanimous(*votes.get(sample, (0, 0))[::-1])]
    return [sample for sample, own in votes.items() if _unanimous(*own)]


def _unanimous(in_favour: int, against: int) -> bool:
    return in_favour >= 2 and not against


def _own_matrices(
    adata: AnnData, records: Mapping[str, Sequence[FileRecord]], others_have_one: bool, values: np.ndarray
) -> dict[str, pd.DataFrame | None]:
    """Give each sample's matrix, if any. If some files have spillover, one error names all without."""
    matrices: dict[str, pd.DataFrame | None] = {}
    faults: dict[str, list[str]] = {}
    for sample, files in records.items():
        try:
            matrices[sample] = _own_matrix(files) if files else _foreign_matrix(adata, len(records), values)
        except InputError as error:
            faults.setdefault(str(error), []).append(sample)
    if others_have_one or any(map(_spills, matrices.values())):
        for sample, matrix in matrices.items():
            if matrix is None and all(map(_needs_matrix, records[sample])):
                faults.setdefault("its file has no matrix, while others have one", []).append(sample)
    if faults:
        lines = [f"Sample {listing(names)} has no usable spillover: {why}." for why, names in faults.items()]
        remedy = (
            "Give a matrix with spillover=, or make one from controls with ck.pp.estimate_spillover. "
            "If the data were compensated on the instrument, leave this step out."
        )
        raise InputError("\n".join([*lines, remedy]))
    return matrices


def _spills(matrix: pd.DataFrame | None) -> bool:
    return matrix is not None and not np.allclose(matrix, np.eye(len(matrix)), atol=2e-6)


def _needs_matrix(file: FileRecord) -> bool:
    return file.written_layer() == schema.RAW and file.instrument not in ("mass", "spectral")


def _own_matrix(files: Sequence[FileRecord]) -> pd.DataFrame | None:
    if all(file.written_layer() != schema.RAW for file in files):
        return None
    first, *others = (file.spillover() for file in files)
    if any(first is not other and (first is None or not first.equals(other)) for other in others):
        raise InputError("its files have different matrices")
    return first


def _foreign_matrix(adata: AnnData, n_samples: int, values: np.ndarray) -> pd.DataFrame | None:
    """Find the matrix of an object that was read elsewhere: pytometry keeps one file's."""
    meta = adata.uns.get("meta")
    if n_samples == 1 and isinstance(meta, Mapping) and isinstance(meta.get("spill"), pd.DataFrame):
        return read_spillover(meta["spill"])
    if "read" not in provenance.steps(adata) and instrument_of(adata, values) != "mass":
        raise InputError("its FCS keywords are not in this object")
    return None


def _matched(adata: AnnData, matrices: Mapping[str, pd.DataFrame | None]) -> dict[str, _Matched]:
    """Match each distinct matrix once, and keep the samples whose matrix changes anything."""
    known: dict[Hashable, _Matched | None] = {}
    work = {}
    for sample, matrix in matrices.items():
        if matrix is not None:
            key = matrix.to_numpy().tobytes(), *matrix.columns.tolist()
            if key not in known:
                known[key] = _match(adata, matrix, sample) if _spills(matrix) else None
            if found := known[key]:
                work[sample] = found
    return work


def _match(adata: AnnData, matrix: pd.DataFrame, sample: str) -> _Matched:
    """Match a matrix to the channels, and check that it can be undone."""
    matrix = fit_to_metals(adata, matrix)
    spill, columns = matrix.to_numpy(), detector_columns(adata, matrix.columns.tolist())
    differs = spill != np.eye(len(spill))
    involved = differs.any(axis=0) | differs.any(axis=1)
    if (lacking := involved & (columns < 0)).any():
        raise InputError(
            f"The spillover matrix of sample {sample!r} needs {listing(matrix.columns[lacking])}, but the "
            f"channels are {listing(detectors(adata), 40)}. Compensate before you drop channels."
        )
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
    return slice(columns[0], columns[-1] + 1) if adjacent else columns, spill
