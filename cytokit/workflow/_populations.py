"""From joined supercells to named populations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit import methods, pp, tl
from cytokit._core import adapter, hdf5, layers, schema, storage
from cytokit._core.errors import InputError, require_count
from cytokit._core.files import PathLike, file_digest
from cytokit._core.log import collecting, logger, recall
from cytokit._core.method import describe
from cytokit._study.design import condition_column
from cytokit.workflow._analysis import CELL_TYPE
from cytokit.workflow._folder import key_of
from cytokit.workflow._sample import SampleFiles
from cytokit.workflow._samples import join_layer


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
        """Cluster, and name the clusters."""
        options = {"method": self.cluster_method, "n_clusters": self.n_clusters, "rng": self.seed}
        tl.cluster(supercells, mask_obs=mask, **options)
        tl.name_clusters(supercells, key_added=schema.CLUSTER)


@dataclass
class StepResult(storage.Storable):
    """What a step added to the supercells."""

    obs: pd.DataFrame
    obsm: dict[str, np.ndarray]
    uns: dict[str, Any]
    corrected: np.ndarray | None
    warnings: list[str]


def once(step: Callable[[AnnData], None], supercells: AnnData, path: Path) -> None:
    """Do a step and keep what it adds in a file or, if that is there from an earlier run, add it again."""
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


def write_supercells(
    supercells: AnnData, rows: np.ndarray | slice, results: Mapping[str, SampleFiles], path: Path
) -> None:
    """Write the h5ad file, adding these rows of the samples' earlier layers one layer at a time."""
    packed = supercells.obs.index
    supercells.obs.index = packed.astype(str)
    with hdf5.writing_h5ad(supercells, path) as file:
        for layer in next(iter(results.values())).layer_names():
            if layer not in supercells.layers:
                anndata.io.write_elem(file["layers"], layer, join_layer(results, layer)[rows])
    supercells.obs.index = packed
