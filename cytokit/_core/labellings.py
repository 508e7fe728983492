"""A fitted way of naming cells, and where an AnnData keeps the one behind a column."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from anndata import AnnData

from cytokit._core import provenance, storage
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike


@dataclass(repr=False)
class LabelModel(storage.Storable):
    """What ``ck.tl.autogate``, ``annotate`` or ``transfer_labels`` learnt, for ``ck.tl.assign_labels``.

    Attributes
    ----------
    estimator
        The fitted method.
    key
        The ``obs`` column that it writes.
    populations
        The names of its label numbers.
    matches
        How markers were paired with the reference's or the table's: see ``ck.get.marker_matches``.
    markers
        The markers that it reads, in order.
    magnitude
        How large their values were, by which values on another scale are noticed.
    scales
        The scale that each marker was on, where that was known.
    """

    estimator: Any
    key: str
    populations: pd.Index
    matches: pd.DataFrame
    markers: pd.Index
    magnitude: float
    scales: list[tuple | None] | None = None

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to a file that ``ck.io.read_model`` opens.

        Only ``overwrite`` replaces a file that cytokit did not write, or that was changed since.
        """
        storage.export(self, path, overwrite=overwrite)

    def __repr__(self) -> str:
        kind = type(self.estimator).__name__
        return f"LabelModel({kind}: {len(self.populations)} populations from {len(self.markers)} markers)"


def keep_model(adata: AnnData, key: str, model: LabelModel) -> None:
    """Keep a model as the bytes of its saved form. Of another library's estimator, only the rest is kept."""
    if not isinstance(model.estimator, storage.Storable):
        model = replace(model, estimator=None)
    provenance.store(adata, _slot(key), storage.to_array(model))


def has_model(adata: AnnData, key: str) -> bool:
    """Tell whether a column was written by a model."""
    return provenance.stored(adata, _slot(key)) is not None


def kept_model(adata: AnnData, key: str) -> LabelModel:
    """Return a copy of the model behind a column."""
    if not has_model(adata, key):
        raise InputError(f"obs[{key!r}] was not written by ck.tl.autogate, annotate or transfer_labels.")
    return storage.from_array(provenance.stored(adata, _slot(key)))


def lineage_key(key: str) -> str:
    """Name the column of lineages that the atlas writes beside a column of cell types."""
    return "lineage" if key == "cell_type" else f"{key}_lineage"


def _slot(key: str) -> str:
    return f"labelling:{key}"
