"""The medians and spreads of populations, which need each sample's single cells once more."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import is_zipfile

import numpy as np
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit import get
from cytokit._core import adapter, layers, schema, storage
from cytokit._core.clusterings import number_key
from cytokit._core.files import replacing
from cytokit._core.log import progress
from cytokit._core.parallel import map_samples
from cytokit._study.design import uncorrected_layer
from cytokit._study.makeup import MEMBERS, Pieces, combinations, row_labels
from cytokit._study.plan import StudyPlan
from cytokit._study.populations import find_populations
from cytokit._study.preparation import Preparation, compensate
from cytokit.get._stats.summary import HEADINGS, positive_above
from cytokit.methods.blocks.ordered import STATISTICS, Ordered
from cytokit.workflow._analysis import GATE, label_keys
from cytokit.workflow._folder import key_of
from cytokit.workflow._populations import Populations
from cytokit.workflow._sample import SampleFiles
from cytokit.workflow._samples import choose_workers, lots_of

#: A study of so many cells, in files of so many, keeps some quantiles, so that new names need no reading.
_MANY_CELLS, _LARGE_FILE, _QUANTILES = 10_000_000, 200_000, 256


class Job(NamedTuple):
    """One sample's result, the atom of each of its rows, and where to keep its quantiles, if anywhere."""

    files: SampleFiles
    atoms: np.ndarray
    quantiles: Path | None


@dataclass
class Intensities(storage.Storable):
    """Samples x populations x statistics x markers."""

    values: np.ndarray


class Cells:
    """A study's cells, sorted into atoms: the sets that no population divides, whatever names they get."""

    def __init__(self, found: Populations, plan: StudyPlan, preparation: Preparation, client: Any) -> None:
        """Start from the populations as they were found, before the user's names."""
        supercells, keys = found.supercells, label_keys(found.supercells)
        slots = [key + MEMBERS if key == GATE else key for key in (*keys, number_key(schema.CLUSTER))]
        atoms, self._examples = combinations([row_labels(supercells, slot).codes for slot in slots])
        self._as_found = _holds(supercells, keys, self._examples)[1]
        self._rows = found.numbers()[self._examples]
        self._atoms = {
            sample: np.append(atoms, -1).astype(np.int32)[at]
            for sample, at in found.places().items()
            if (at >= 0).any()
        }
        self._columns = adapter.marker_columns(supercells, None, schema.MARKER_ROLES)
        calls = get.marker_calls(supercells, uncorrected_layer(supercells))
        cuts = positive_above(supercells, self._columns, calls)
        if preparation.cofactor is not None:
            cofactors = supercells.var["arcsinh_cofactor"].to_numpy(float)[self._columns]
            cuts = cuts.where(np.isnan(cofactors), cofactors * np.sinh(cuts))
        self._cuts, self._plan, self._preparation, self._client = cuts, plan, preparation, client
        self._results, sizes = found.results, plan.n_events.values()
        self._is_large = sum(sizes) > _MANY_CELLS and np.mean(list(sizes)) > _LARGE_FILE
        self._identity = (
            [files.key for files in self._results.values()],
            found.keys,
            _digest(self._atoms.values()),
        )
        #: The name of the files that a later run can reuse.
        self.key = ""

    def measure(self, found: Populations) -> pd.DataFrame:
        """Give a row for each kind, population and sample, with a column for each statistic of a marker."""
        places = np.searchsorted(rows := found.numbers(), self._rows).clip(max=len(rows) - 1)
        names, holds = _holds(found.supercells, label_keys(found.supercells), places)
        holds &= (rows[places] == self._rows)[:, None]  # names drop whole atoms
        measured = self._as_found if self._is_large else holds
        values = self._from_files(measured)
        known = {column.tobytes(): at for at, column in enumerate(measured.T)}
        sources = np.array([known.get(column.tobytes(), -1) for column in holds.T])
        values = values[:, sources]
        if (is_new := sources < 0).any():
            for own, sample in zip(values, progress(self._atoms, "Intensities", unit="sample"), strict=True):
                with storage.open_arrays(self._quantiles(sample)) as arrays:
                    atoms, ordered = arrays["atoms"], Ordered(*(arrays[name] for name in Ordered._fields))
                own[is_new] = ordered.describe(holds[atoms][:, is_new])
        values[:, :, STATISTICS.index("percent_positive"), self._cuts.isna().to_numpy()] = np.nan
        index = pd.MultiIndex.from_tuples([(*name, sample) for sample in self._atoms for name in names])
        titles = [f"{HEADINGS[name]} {marker}" for name in STATISTICS for marker in self._cuts.index]
        return pd.DataFrame(values.reshape(len(index), -1), index, titles, copy=False)

    def _from_files(self, holds: np.ndarray) -> np.ndarray:
        self.key = key_of(self._identity, self._cuts, holds.shape, _digest([holds]), self._is_large)
        path = self._folder / f"{self.key}.intensities.npz"
        if all(map(is_zipfile, [path, *(map(self._quantiles, self._atoms) if self._is_large else ())])):
            return storage.load(path).values
        jobs = {
            sample: Job(self._results[sample], atoms, self._quantiles(sample) if self._is_large else None)
            for sample, atoms in self._atoms.items()
        }
        lots = lots_of(self._plan, list(jobs))
        parts = map_samples(
            partial(_measure, self._preparation, self._columns, self._cuts.to_numpy(), holds),
            {lot[0]: (self._plan.select(lot), {sample: jobs[sample] for sample in lot}) for lot in lots},
            size=lambda lot: sum(lot[0].n_events.values()),
            title="Intensities",
            unit="sample" if len(lots) == len(jobs) else "group",
            client=self._client,
            max_workers=choose_workers(self._plan, 0)["max_workers"],
        )
        storage.save(found := Intensities(np.concatenate(list(parts.values()))), path, compress=False)
        return found.values

    @property
    def _folder(self) -> Path:
        return next(iter(self._results.values())).folder

    def _quantiles(self, sample: str) -> Path:
        return self._folder / f"{self.key}.{self._results[sample].key}.npz"


def _holds(
    supercells: AnnData, keys: list[str], rows: np.ndarray
) -> tuple[list[tuple[str, str]], np.ndarray]:
    """List every kind's populations, and say which of them hold some rows."""
    names, parts = [], []
    for key in keys:
        found = find_populations(Pieces(supercells, rows), key)
        holds = np.eye(found.n_atoms, dtype=bool) if found.holds is None else found.holds
        parts.append(np.vstack([holds, np.zeros(holds.shape[1], bool)])[found.atom_of])
        names += [(key, name) for name in found.names]
    return names, np.hstack(parts)


def _digest(arrays: Iterable[np.ndarray]) -> list[str]:
    return [xxhash.xxh3_128_hexdigest(array.tobytes()) for array in arrays]


def _measure(
    preparation: Preparation,
    columns: np.ndarray,
    cuts: np.ndarray,
    holds: np.ndarray,
    name: str,
    lot: tuple[StudyPlan, dict[str, Job]],
) -> np.ndarray:
    plan, jobs = lot
    with layers.sharing_x():
        compensate(cells := plan.read(named=False), preparation)
    rows, found = adapter.group_rows(adapter.samples(cells)), []
    for sample, job in jobs.items():
        atoms = np.unique(job.atoms[job.atoms >= 0])
        numbers = np.append(np.where(job.atoms < 0, -1, np.searchsorted(atoms, job.atoms)), -1)
        groups = job.files.of_cells(numbers.astype(np.int32))
        ordered = Ordered.of(cells.X[rows[sample]], columns, groups, len(atoms), cuts)
        if job.quantiles:
            with replacing(job.quantiles) as temporary:
                np.savez(temporary, atoms=atoms, **ordered.thinned(_QUANTILES)._asdict())
        found.append(ordered.describe(holds[atoms]))
    return np.array(found, np.float32)
