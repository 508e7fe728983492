"""From joined supercells to named populations, and the h5ad file that keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit import methods, pp, tl
from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, replacing
from cytokit._core.method import describe
from cytokit._study.design import condition_column
from cytokit.workflow._folder import key_of
from cytokit.workflow._sample import SampleFiles
from cytokit.workflow._samples import join_layer

CELL_TYPE = "cell_type"


@dataclass(frozen=True)
class Labelling:
    """How supercells get their populations."""

    batch_key: str | None
    batch_method: Any
    cluster_method: Any
    n_clusters: int | None
    reference: AnnData | None
    marker_map: dict[str, str | None]
    seed: int

    def key(self, sample_keys: list[str], samples: pd.DataFrame) -> str:
        """Name the result by all that it depends on. Unknown methods are refused here, before any work."""
        clustering = methods.cluster.METHODS.resolve(self.cluster_method, n_clusters=self.n_clusters)
        parts: list[object] = [sample_keys, describe(clustering), self.seed]
        if self.batch_key:
            correction = methods.batch.METHODS.resolve(self.batch_method)
            parts += [describe(correction), samples[self.batch_key], samples.get(condition_column(samples))]
        if self.reference is not None:
            counts = xxhash.xxh3_128_hexdigest(adapter.matrix(self.reference).tobytes())
            parts += [counts, self.reference.var_names, self.reference.obs.to_csv(), self.marker_map]
        return key_of(*parts)

    def apply(self, supercells: AnnData) -> None:
        """Correct, cluster and name."""
        if self.batch_key:
            with layers.sharing_x():
                pp.correct_batch(supercells, self.batch_key, method=self.batch_method, rng=self.seed)
        tl.cluster(supercells, method=self.cluster_method, n_clusters=self.n_clusters, rng=self.seed)
        tl.name_clusters(supercells, key_added=schema.CLUSTER)
        if self.reference is not None:
            tl.transfer_labels(
                supercells, self.reference, CELL_TYPE, marker_map=self.marker_map, rng=self.seed
            )


def read_reference(reference: AnnData | PathLike, label_key: str) -> AnnData:
    """Open a CITE-seq reference, keeping only its counts and labels."""
    if not isinstance(reference, AnnData):
        path = Path(reference).expanduser()
        if not h5py.is_hdf5(path):
            raise InputError(f"The reference {path} is missing, or is not an h5ad file.")
        reference = anndata.read_h5ad(path)
    labels = adapter.column(reference, label_key, "Name the reference's labels with reference_key=.")
    return AnnData(reference.X, labels.to_frame(CELL_TYPE), reference.var)


def label_keys(supercells: AnnData) -> list[str]:
    """List the columns that hold populations: gates from coarse to fine, cell types, then clusters."""
    gates = [name for name in supercells.obs if name.startswith(schema.GATE_LAYER)]
    return [*gates, *(name for name in (CELL_TYPE, schema.CLUSTER) if name in supercells.obs)]


def write_supercells(supercells: AnnData, results: Mapping[str, SampleFiles], path: Path) -> None:
    """Write the h5ad file, adding the earlier layers from the samples' results one at a time."""
    with replacing(path) as temporary:
        packed = supercells.obs.index
        supercells.obs.index = packed.astype(str)
        supercells.write_h5ad(temporary)
        supercells.obs.index = packed
        with h5py.File(temporary, "a") as file:
            for layer in next(iter(results.values())).layer_names():
                if layer not in supercells.layers:
                    anndata.io.write_elem(file["layers"], layer, join_layer(results, layer, supercells.shape))


def read_supercells(path: Path) -> AnnData:
    """Read back what `Labelling.apply` left in memory: all but the earlier layers."""
    with h5py.File(path) as file:
        obs, var, uns = (anndata.io.read_elem(file[name]) for name in ("obs", "var", "uns"))
        kept = [name for name in (*schema.SCALES, schema.CORRECTED) if name in file["layers"]]
        values = {name: file["layers"][name][()] for name in kept}
    return AnnData(values[kept[-1]], obs, var, uns, layers=values)
