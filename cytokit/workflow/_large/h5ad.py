"""The h5ad file of all the supercells, written a group at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, write_elem

from cytokit._core import adapter, hdf5, schema
from cytokit.tl._supercells import supercell_names
from cytokit.workflow._analysis import CELL_MEANS
from cytokit.workflow._large.group import Group
from cytokit.workflow._large.parts import Part
from cytokit.workflow._large.study import NAMED, LargeStudy
from cytokit.workflow._populations import Populations


def h5ad_writer(study: LargeStudy, found: Populations, old: Path | None) -> Callable[[Path], None]:
    """Note the stand-ins as they are now, for writing later. ``old`` is a file of the same supercells."""
    found = replace(found, supercells=Part.of(found.supercells).to_anndata())
    groups = list(study.groups_of(found).values())
    return partial(_write_renamed, found, groups, old) if old else partial(_write_all, found, groups)


def _write_all(found: Populations, groups: list[Group], path: Path) -> None:
    """Write every supercell that is left, with the labels, tables and steps of the stand-ins."""
    model, layers = Part.of(found.supercells), next(iter(found.results.values())).layer_names()
    total = found.count_supercells()
    with hdf5.writing_h5ad(AnnData(var=model.var, uns=model.uns), path) as file:
        obs, start = file["obs"], 0
        del obs["_index"]
        file.pop("X", None)  # anndata 0.12 writes a missing one as an empty value
        obs.attrs["column-order"] = list(model.obs.columns)
        for group in groups:
            part, rows = group.read(*layers)
            counts = {sample: files.n_supercells for sample, files in group.results.items()}
            names = supercell_names(counts, packed=True)[rows].to_numpy(object)
            _fill(obs, "_index", names, start, total)
            for name, column in part.obs.items():
                if column.dtype == "category":
                    _fill_labels(obs, name, column.array, model.obs[name].cat.categories, start, total)
                else:
                    _fill_column(obs, name, column.array, start, total)
            _fill(file, "X", part.layers.get(schema.CORRECTED, part.layers[part.scale]), start, total)
            for slot, arrays in ("layers", part.layers), ("obsm", part.obsm):
                for name in arrays.keys() - {CELL_MEANS}:
                    _fill(file[slot], name, arrays[name], start, total)
            start += len(rows)


def _write_renamed(found: Populations, groups: list[Group], old: Path, path: Path) -> None:
    """Copy the file of the same supercells, and give them their present labels."""
    model, places = Part.of(found.supercells), found.places()
    with hdf5.editing_copy(old, path) as file:
        obs, start, total = file["obs"], 0, len(file["X"])
        for name in NAMED:
            obs.pop(name, None)
        obs.attrs["column-order"] = list(model.obs.columns)
        write_elem(file, "uns", model.uns)
        for group in groups:
            parts = [np.append(places[it], -1)[found.results[it].stand_ins()] for it in group.results]
            rows = np.concatenate([part[part >= 0] for part in parts])
            for name in model.obs.columns.intersection(NAMED):
                labels = model.obs[name].array
                _fill_labels(obs, name, labels.take(rows), labels.categories, start, total)
            start += len(rows)


def _fill(parent: h5py.Group, name: str, values: np.ndarray, start: int, total: int) -> None:
    is_text = values.dtype == object
    if name not in parent:
        kind = h5py.string_dtype() if is_text else values.dtype
        attributes = parent.create_dataset(name, (total, *values.shape[1:]), kind).attrs
        attributes.update(
            {"encoding-type": "string-array" if is_text else "array", "encoding-version": "0.2.0"}
        )
    parent[name][start : start + len(values)] = values


def _fill_labels(
    obs: h5py.Group, name: str, labels: pd.Categorical, known: pd.Index, start: int, total: int
) -> None:
    """Write codes. A column such as the fine clusters may have labels that no stand-in bears."""
    if name not in obs:
        write_elem(obs, name, pd.Categorical([], known, labels.ordered))
        del obs[name]["codes"]
    known = pd.Index(read_elem(obs[name]["categories"]))
    if len(new := adapter.used_labels(labels).categories.difference(known, sort=False)):
        write_elem(obs[name], "categories", (known := known.append(new)).to_numpy())
    kind = np.int16 if name in NAMED else np.int32
    _fill(obs[name], "codes", labels.set_categories(known).codes.astype(kind), start, total)


def _fill_column(
    obs: h5py.Group, name: str, values: pd.api.extensions.ExtensionArray, start: int, total: int
) -> None:
    """Write numbers as anndata would: as one array or, if some may be missing, as values and a mask."""
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        return _fill(obs, name, values.to_numpy(), start, total)
    if name not in obs:
        write_elem(obs, name, values[:0])
        del obs[name]["values"], obs[name]["mask"]
    _fill(obs[name], "mask", values.isna(), start, total)
    return _fill(obs[name], "values", values.to_numpy(values.dtype.numpy_dtype, na_value=0), start, total)
