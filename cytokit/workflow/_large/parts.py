"""Cutting, joining and keeping the supercells of some samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import layers, schema, storage
from cytokit._study.assemble import cell_names
from cytokit.workflow._samples import join_column


@dataclass
class Part(storage.Storable):
    """Supercells as plain data, without names. A column keeps the labels that it has no row of."""

    obs: pd.DataFrame
    var: pd.DataFrame
    uns: dict[str, Any]
    obsm: dict[str, np.ndarray]
    layers: dict[str, np.ndarray]

    @classmethod
    def of(cls, adata: AnnData) -> "Part":
        """Share an object's arrays."""
        values = {name: adata.layers[name] for name in layers.layer_names(adata)}
        return cls(adata.obs.reset_index(drop=True), adata.var, dict(adata.uns), dict(adata.obsm), values)

    @classmethod
    def joined(cls, parts: list["Part"]) -> "Part":
        """Put parts end to end, with the first one's ``uns``."""
        first, tables = parts[0], [part.obs for part in parts]
        obs = pd.DataFrame({name: join_column(tables, name) for name in first.obs})
        obsm = {name: np.concatenate([part.obsm[name] for part in parts]) for name in first.obsm}
        values = {name: np.concatenate([part.layers[name] for part in parts]) for name in first.layers}
        return cls(obs, first.var, first.uns, obsm, values)

    def take(self, rows: np.ndarray) -> "Part":
        """Copy some rows."""
        obsm, values = ({name: it[rows] for name, it in slot.items()} for slot in (self.obsm, self.layers))
        return Part(self.obs.take(rows).reset_index(drop=True), self.var, self.uns, obsm, values)

    def without(self, sheet: pd.DataFrame) -> "Part":
        """Leave out the sheet's columns, which the user may edit before the next run."""
        return replace(self, obs=self.obs.drop(columns=sheet.columns))

    def described(self, sheet: pd.DataFrame) -> "Part":
        """Undo `without`."""
        samples = self.obs[schema.SAMPLE].array
        columns = sheet.loc[samples.categories].take(samples.codes).reset_index(drop=True)
        return replace(self, obs=pd.concat([self.obs.iloc[:, :1], columns, self.obs.iloc[:, 1:]], axis=1))

    @property
    def scale(self) -> str:
        """The layer of transformed values."""
        return next(name for name in self.layers if name in schema.SCALES)

    def to_anndata(self) -> AnnData:
        """Wrap the arrays, with the latest layer as ``X``."""
        names = cell_names(self.obs[schema.SAMPLE].array, np.arange(len(self.obs)), packed=True)
        latest = self.layers.get(schema.CORRECTED, self.layers[self.scale])
        obs = self.obs.set_axis(names)
        return AnnData(latest, obs, self.var, dict(self.uns), obsm=dict(self.obsm), layers=dict(self.layers))


@dataclass
class Kept(storage.Storable):
    """Supercells, and what was warned of while they were made."""

    part: Part
    warnings: list[str]
