"""From joined supercells to named populations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit import get, methods, pp, tl
from cytokit._core import adapter, hdf5, layers, schema, storage
from cytokit._core.errors import InputError, require_count
from cytokit._core.files import PathLike, file_digest
from cytokit._core.labellings import LabelModel
from cytokit._core.log import collecting, logger, recall
from cytokit._core.method import describe
from cytokit._study.design import condition_column
from cytokit.tl._labels.assign import write_labels
from cytokit.workflow._analysis import CELL_TYPE, LINEAGE, shared_gate
from cytokit.workflow._folder import key_of
from cytokit.workflow._sample import SampleFiles
from cytokit.workflow._samples import join_layer


@dataclass
class Populations:
    """A run's supercells, or their stand-ins, on their way from labels to what is analysed."""

    supercells: AnnData
    results: dict[str, SampleFiles]
    #: The rows that each sample had at first.
    sizes: dict[str, int]
    #: The keys of the files that a later run can reuse.
    keys: list[str]
    #: Which of those first rows are left.
    rows: np.ndarray | slice = field(default_factory=lambda: slice(None))
    #: The table of names for the next run.
    names: pd.DataFrame | None = None
    #: The share of each sample that the parent holds.
    parent_shares: pd.Series | None = None

    @classmethod
    def of(cls, supercells: AnnData, results: dict[str, SampleFiles], keys: list[str]) -> "Populations":
        """Start from rows that are in the order of their samples."""
        counts = adapter.samples(supercells).value_counts().to_dict()
        return cls(supercells, results, {sample: counts.get(sample, 0) for sample in results}, keys)

    def numbers(self) -> np.ndarray:
        """Say where the rows were at first."""
        return np.arange(sum(self.sizes.values()))[self.rows]

    def places(self) -> dict[str, np.ndarray]:
        """Say where each sample's first rows are now; -1 for those that are gone."""
        places = np.full(sum(self.sizes.values()), -1)
        places[self.rows] = np.arange(self.supercells.n_obs)
        return dict(zip(self.sizes, np.split(places, np.cumsum(list(self.sizes.values()))[:-1]), strict=True))

    def count_supercells(self) -> int:
        """Count the supercells that the rows stand for."""
        return sum(
            int(np.append(at >= 0, False)[self.results[sample].stand_ins()].sum())
            for sample, at in self.places().items()
        )

    @property
    def digest(self) -> str:
        """Sum up which supercells are left."""
        return "all" if isinstance(self.rows, slice) else xxhash.xxh3_128_hexdigest(self.rows.data)

    def keep(self, mask: np.ndarray) -> None:
        """Let go of the other supercells."""
        if not mask.any():
            raise InputError("That leaves no cells to analyse. Check names= and parent=.")
        if not mask.all():
            whole, self.rows = self.supercells, self.numbers()[mask]
            latest = layers.current_layer(whole)
            self.supercells = whole[mask].copy()
            self.supercells.X = self.supercells.layers[latest]


@dataclass(frozen=True)
class Fit:
    """What was learnt from some supercells, to label the others alike."""

    clustering: methods.cluster.Clusterer
    #: The columns that it writes, without rows.
    columns: pd.DataFrame
    cell_types: LabelModel | None = None
    batch_key: str | None = None
    correction: Any = None

    def apply(self, supercells: AnnData, mask: np.ndarray | None) -> None:
        """Correct, name the cell types, and give the numbers of the clusters."""
        if mask is not None and not mask.any():
            for name, column in self.columns.items():
                blank = False if column.dtype == bool else None
                supercells.obs[name] = column.reindex(supercells.obs_names, fill_value=blank)
            if self.batch_key:
                supercells.layers[schema.CORRECTED] = supercells.X
            return
        if self.batch_key:
            with layers.sharing_x():
                pp.correct_batch(supercells, self.batch_key, method=self.correction, mask_obs=mask)
        if model := self.cell_types:  # `assign_labels` would take a few unstained samples for another scale
            cells = adapter.select(supercells, markers=model.markers, mask_obs=mask)
            write_labels(supercells, cells, model, "assign_labels", n_jobs=None, copy=False)
        tl.assign_clusters(supercells, self.clustering, mask_obs=mask)


@dataclass(frozen=True)
class Labelling:
    """How supercells get their populations."""

    batch_key: str | None
    batch_method: Any
    cluster_method: Any
    n_clusters: int | None
    reference: AnnData | None
    marker_map: dict[str, str | None]
    atlas: PathLike | None
    seed: int

    def key(self, sample_keys: list[str], samples: pd.DataFrame) -> str:
        """Name the result by all that it depends on. Impossible options are refused here, before any work."""
        clustering = methods.cluster.METHODS.resolve(self.cluster_method, n_clusters=self.n_clusters)
        if self.n_clusters is not None:
            require_count("n_clusters", self.n_clusters, getattr(clustering, "most_clusters", np.inf))
        parts: list[object] = [sample_keys, describe(clustering), self.seed]
        if self.batch_key:
            correction = methods.batch.METHODS.resolve(self.batch_method)
            parts += [describe(correction), samples[self.batch_key], samples.get(condition_column(samples))]
        if self.reference is not None:
            counts = xxhash.xxh3_128_hexdigest(adapter.matrix(self.reference).tobytes())
            parts += [counts, self.reference.var_names, self.reference.obs.to_csv(), self.marker_map]
        if self.atlas is not None:
            if not (path := Path(self.atlas).expanduser()).is_file():
                raise InputError(f"There is no atlas {path}.")
            parts.append(file_digest(path))
        return key_of(*parts)

    @property
    def extends(self) -> bool:
        """Whether the methods can label supercells that they were not fitted on."""
        is_harmony = isinstance(methods.batch.METHODS.resolve(self.batch_method), methods.batch.Harmony)
        clustering = methods.cluster.METHODS.resolve(self.cluster_method)
        return isinstance(clustering, methods.cluster.Clusterer) and not (self.batch_key and is_harmony)

    def apply(self, supercells: AnnData, mask: np.ndarray | None) -> None:
        """Correct, name the cell types, and cluster."""
        options: dict[str, Any] = {"mask_obs": mask, "rng": self.seed}
        if self.batch_key:
            with layers.sharing_x():
                pp.correct_batch(supercells, self.batch_key, method=self.batch_method, **options)
        if self.reference is not None:
            tl.transfer_labels(supercells, self.reference, CELL_TYPE, marker_map=self.marker_map, **options)
        else:
            tl.annotate(supercells, atlas=self.atlas, **options)
        self.cluster(supercells, mask)

    def cluster(self, supercells: AnnData, mask: np.ndarray | None = None) -> None:
        """Cluster, with numbers for names."""
        options = {"method": self.cluster_method, "n_clusters": self.n_clusters, "rng": self.seed}
        tl.cluster(supercells, mask_obs=mask, **options)

    def fit(self, supercells: AnnData) -> Fit:
        """Do as `apply`, and keep what was learnt."""
        mask, before, method = shared_gate(supercells), list(supercells.obs), self.batch_method
        if self.batch_key and not getattr(method, "is_fitted", False):
            options: dict[str, Any] = {"method": method, "mask_obs": mask, "rng": self.seed}
            method = pp.fit_batch_correction(supercells, self.batch_key, **options)
        replace(self, batch_method=method).apply(supercells, mask=mask)
        columns, types = supercells.obs.drop(columns=before)[:0], get.label_model(supercells, CELL_TYPE)
        return Fit(get.clustering(supercells), columns, types, self.batch_key, method)

    def fit_clusters(self, supercells: AnnData) -> Fit:
        """Do as `cluster`, and keep what was learnt, with the columns that the new clusters may divide."""
        self.cluster(supercells)
        labels = [name for name in supercells.obs if name.startswith((LINEAGE, CELL_TYPE, schema.CLUSTER))]
        return Fit(get.clustering(supercells), supercells.obs[labels][:0])


@dataclass
class StepResult(storage.Storable):
    """What a step added to the supercells."""

    obs: pd.DataFrame
    obsm: dict[str, np.ndarray]
    uns: dict[str, Any]
    corrected: np.ndarray | None
    warnings: list[str]


def once(step: Callable[[AnnData], None], supercells: AnnData, path: Path) -> None:
    """Do a step that clusters, name the clusters, and keep all that in a file; or take it from there."""
    if is_zipfile(path):
        kept: StepResult = storage.load(path)
        for name, column in kept.obs.items():
            supercells.obs[name] = column.array
        supercells.obsm.update(kept.obsm)
        supercells.uns.update(kept.uns)
        if kept.corrected is not None:
            supercells.X = supercells.layers[schema.CORRECTED] = kept.corrected
        recall(kept.warnings)
        logger.info("populations: kept from an earlier run")
        return
    columns = [name for name in supercells.obs if not name.startswith(schema.CLUSTER)]
    arrays, was_corrected = set(supercells.obsm), schema.CORRECTED in supercells.layers
    with collecting() as warnings:
        step(supercells)
        tl.name_clusters(supercells, key_added=schema.CLUSTER)
    recall(warnings)
    result = StepResult(
        supercells.obs.drop(columns=columns).reset_index(drop=True),
        {name: values for name, values in supercells.obsm.items() if name not in arrays},
        dict(supercells.uns),
        None if was_corrected else supercells.layers.get(schema.CORRECTED),
        warnings,
    )
    storage.save(result, path, compress=False)


def read_reference(reference: AnnData | PathLike, label_key: str) -> AnnData:
    """Open a CITE-seq reference, keeping only its counts and labels."""
    if not isinstance(reference, AnnData):
        path = Path(reference).expanduser()
        if not h5py.is_hdf5(path):
            raise InputError(f"The reference {path} is missing, or is not an h5ad file.")
        reference = hdf5.read_h5ad(path)
    labels = adapter.column(reference, label_key, "Name the reference's labels with reference_key=.")
    return AnnData(reference.X, labels.to_frame(CELL_TYPE), reference.var)


def write_supercells(found: Populations, path: Path) -> None:
    """Write the h5ad file, adding the samples' earlier layers one layer at a time."""
    supercells, results, rows = found.supercells, found.results, found.rows
    packed = supercells.obs.index
    supercells.obs.index = packed.astype(str)
    with hdf5.writing_h5ad(supercells, path) as file:
        for layer in next(iter(results.values())).layer_names():
            if layer not in supercells.layers:
                anndata.io.write_elem(file["layers"], layer, join_layer(results, layer)[rows])
    supercells.obs.index = packed
