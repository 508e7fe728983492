"""The one door between AnnData and the methods: it picks values and weights, and writes results back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import issparse

from cytokit._core import schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.parallel import map_chunks
from cytokit._vocabulary.channels import Channel, read_channels, read_names

Markers: TypeAlias = str | Sequence[str] | pd.Index | None
Mask: TypeAlias = str | np.ndarray | pd.Series | None


@dataclass(frozen=True)
class Selection:
    """The cells and markers that a method works on."""

    values: np.ndarray  # cells x markers: float32, C order, read-only
    markers: pd.Index
    weights: np.ndarray  # float64: the cells that each row stands for
    samples: pd.Categorical
    rows: np.ndarray | slice  # where the cells are in the AnnData
    n_obs: int

    @cached_property
    def by_sample(self) -> dict[str, np.ndarray | slice]:
        """Each sample's positions in ``values``."""
        return group_rows(self.samples)

    def spread(self, result: np.ndarray, fill: float) -> np.ndarray:
        """Give a result one row per row of the AnnData, with ``fill`` for cells that were left out."""
        if isinstance(self.rows, slice):
            return result
        full = np.full((self.n_obs, *result.shape[1:]), fill, result.dtype)
        full[self.rows] = result
        return full

    def labels(self, codes: np.ndarray, names: Sequence[str] | pd.Index | None = None) -> pd.Categorical:
        """Turn label numbers into an ``obs`` column. Noise (-1) and cells left out are missing."""
        if names is None:
            names = [str(code) for code in range(codes.max(initial=-1) + 1)]
        return pd.Categorical.from_codes(self.spread(codes, -1), names)


def select(
    adata: AnnData,
    *,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    roles: Sequence[str] = schema.TYPE_ROLES,
    finite: bool = True,
) -> Selection:
    """Pick a method's input, copying only if cells or markers are left out.

    Without ``markers``, channels are chosen by ``roles``. With ``finite``, NaN and infinity are refused.
    """
    columns = marker_columns(adata, markers, roles)
    rows = mask_rows(adata, mask_obs)
    if not isinstance(rows, slice) and adata.n_obs < 2**31:
        rows = rows.astype(np.int32)  # on a narrow panel, each further byte of a cell counts
    values = _gather(matrix(adata, layer), rows, columns).view()
    if len(values) == 0:
        raise InputError("There are no cells to work on. Check mask_obs and the filters before this step.")
    values.flags.writeable = False
    sizes = weights(adata)[rows] if schema.SUPERCELL_SIZE in adata.obs else np.ones(len(values))
    selection = Selection(values, adata.var_names[columns], sizes, samples(adata)[rows], rows, adata.n_obs)
    if finite:
        _require_finite(selection)
    return selection


def writable(adata: AnnData, copy: bool, key_added: str | None = None) -> AnnData:
    """Give the object that a step writes to. A key that could not be saved is refused before any work."""
    if key_added is not None and (not isinstance(key_added, str) or {"/", "\\"} & set(key_added)):
        raise InputError(f"{key_added!r} could not be saved as a key. Give a key_added without slashes.")
    if not adata.isbacked:
        return adata.copy() if copy else adata
    if copy:
        return adata.to_memory(copy=True)
    if adata.is_view:
        raise InputError(
            "This is a part of an AnnData that is backed by a file. Call .to_memory() on it first."
        )
    adata.filename = None  # X comes into memory, and the user's file stays as it is
    return adata


def matrix(adata: AnnData, layer: str | None = None) -> np.ndarray:
    """Return ``X`` or a layer as a dense array."""
    if layer is not None and layer not in adata.layers:
        raise missing("layer", layer, filter(None, adata.layers))
    values = adata.X if layer is None else adata.layers[layer]
    if values is None:
        raise InputError("This AnnData has no X. Name one of its layers with layer=.")
    return values.toarray() if issparse(values) else np.asarray(values)


def channel_roles(adata: AnnData) -> np.ndarray:
    """Return each channel's role. In an AnnData made elsewhere, every channel is a marker.

    `anndata.concat` drops ``var`` but keeps our layers. The roles are then found again from the names.
    """
    if schema.ROLE in adata.var:
        return adata.var[schema.ROLE].to_numpy(str)
    if any(name in adata.layers for name in schema.LINEAR):
        return np.array([channel.role for channel in _by_name(adata)])
    return np.full(adata.n_vars, "marker")


def channel_kinds(adata: AnnData) -> np.ndarray:
    """Return what each channel measures, as reading found or else as its name shows."""
    if schema.KIND in adata.var:
        return adata.var[schema.KIND].to_numpy(str)
    return np.array([channel.kind for channel in _by_name(adata)])


def _by_name(adata: AnnData) -> list[Channel]:
    names = list(map(str, adata.var_names))
    if schema.CHANNEL in adata.var:
        return read_channels(list(map(str, adata.var[schema.CHANNEL])), names)
    return read_names(tuple(names))


def marker_columns(adata: AnnData, markers: Markers, roles: Sequence[str] = schema.TYPE_ROLES) -> np.ndarray:
    """Find the columns of markers given by name or by channel, else of those with one of the roles."""
    if markers is None:
        columns = np.flatnonzero(np.isin(channel_roles(adata), roles))
        if len(columns) == 0:
            raise InputError(f"No channel has a role among {listing(roles)}. Set var['role'], or markers=.")
        return columns
    names = [markers] if isinstance(markers, str) else list(markers)
    if not names:
        raise InputError("markers= is empty. Name at least one marker, or leave it out.")
    labels = list(adata.var.get(schema.MARKER, ()))
    position = {name: at for at, name in enumerate(labels) if name and labels.count(name) == 1}
    for known in adata.var.get(schema.CHANNEL, ()), adata.var_names:
        position |= {name: at for at, name in enumerate(known)}
    for name in names:
        if name not in position:
            raise missing("marker", name, adata.var_names)
    return pd.unique(np.array([position[name] for name in names]))


def mask_rows(adata: AnnData, mask_obs: Mask) -> np.ndarray | slice:
    """Find the rows chosen by a boolean array or by the name of a boolean column."""
    if mask_obs is None:
        return slice(None)
    mask = column(adata, mask_obs) if isinstance(mask_obs, str) else mask_obs
    mask = mask if isinstance(mask, pd.Series) else pd.Series(mask)
    if not pd.api.types.is_bool_dtype(mask) or len(mask) != adata.n_obs:
        raise InputError(
            f"mask_obs needs True or False for each of the {adata.n_obs:,} cells, "
            f"but has {len(mask):,} values of type {mask.dtype}."
        )
    return np.flatnonzero(mask.to_numpy(bool, na_value=False))


def column(adata: AnnData, key: str, remedy: str = "") -> pd.Series:
    """Return an ``obs`` column, or say which columns there are."""
    if key not in adata.obs:
        raise missing("obs column", key, adata.obs.columns, remedy)
    return adata.obs[key]


def categorical(adata: AnnData, key: str, remedy: str = "") -> pd.Categorical:
    """Return an ``obs`` column as labels whose names are text."""
    labels = pd.Categorical(column(adata, key, remedy))
    return labels if labels.categories.inferred_type == "string" else labels.rename_categories(str)


def weights(adata: AnnData) -> np.ndarray:
    """Count the cells that each row stands for: a supercell's size, else 1."""
    if schema.SUPERCELL_SIZE not in adata.obs:
        return np.ones(adata.n_obs)
    # By way of the array, because pandas 2 would hash every name in the Series' index.
    sizes = adata.obs[schema.SUPERCELL_SIZE].array.to_numpy(np.float64, na_value=np.nan, copy=True)
    if not (sizes > 0).all():
        raise InputError(f"obs[{schema.SUPERCELL_SIZE!r}] must be above 0 in every row; single cells have 1.")
    return sizes


def samples(adata: AnnData) -> pd.Categorical:
    """Return each row's sample. An AnnData without ``obs["sample"]`` is one sample."""
    if schema.SAMPLE not in adata.obs:
        return pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [schema.ONLY_SAMPLE])
    labels = categorical(adata, schema.SAMPLE)
    if unnamed := labels.isna().sum():
        raise InputError(f"obs['sample'] is missing for {unnamed:,} cells. Name their sample, or drop them.")
    return labels


def grouping(adata: AnnData, key: str) -> pd.Categorical:
    """Return a column that groups cells, which for ``"sample"`` need not exist."""
    return samples(adata) if key == schema.SAMPLE else categorical(adata, key)


def run_starts(codes: np.ndarray) -> np.ndarray:
    """Find the rows that differ from the row before. A sample's cells are mostly adjacent, so few do."""
    return np.flatnonzero(np.append(len(codes) > 0, codes[1:] != codes[:-1]))


def group_rows(labels: pd.Categorical) -> dict[str, np.ndarray | slice]:
    """Find the rows of each label that occurs. Adjacent rows come as a slice, which copies nothing."""
    starts = run_starts(labels.codes)
    if len(starts) <= len(labels.categories) and pd.Index(labels.codes[starts]).is_unique:  # one run each
        names, codes = labels.categories.tolist(), labels.codes[starts].tolist()
        runs = map(slice, starts.tolist(), [*starts[1:].tolist(), len(labels)])
        return {names[code]: rows for code, rows in sorted(zip(codes, runs, strict=True)) if code >= 0}
    order = np.argsort(labels.codes, kind="stable")
    # In the codes' own type, or numpy would widen every one of them.
    numbers = np.arange(len(labels.categories) + 1, dtype=labels.codes.dtype)
    edges = np.searchsorted(labels.codes[order], numbers)
    groups: dict[str, np.ndarray | slice] = {}
    for name, start, stop in zip(labels.categories, edges[:-1], edges[1:], strict=True):
        if len(rows := order[start:stop]):
            adjacent = rows[-1] - rows[0] == len(rows) - 1
            groups[name] = slice(int(rows[0]), int(rows[-1]) + 1) if adjacent else rows
    return groups


def used_labels(labels: pd.Categorical) -> pd.Categorical:
    """Drop unused labels by counting: pandas would sort every cell."""
    used = np.bincount(labels.codes.astype(np.intp) + 1, minlength=len(labels.categories) + 1)[1:] > 0
    return labels if used.all() else labels.set_categories(labels.categories[used])


def count_rows(rows: np.ndarray | slice) -> int:
    """Count the rows of one group from `group_rows`."""
    return rows.stop - rows.start if isinstance(rows, slice) else len(rows)


class SampleRuns:
    """The stretches of rows that share a sample's number, to check columns without looking up each row."""

    def __init__(self, sample_of: np.ndarray) -> None:
        starts = run_starts(sample_of)
        self._lengths = np.diff(starts, append=len(sample_of))
        numbers, first_runs, self._owners = np.unique(
            sample_of[starts], return_index=True, return_inverse=True
        )
        self._firsts = starts[first_runs]
        #: The samples that occur, and the first row of each. Negative numbers are no sample.
        self.present, self.firsts = numbers[numbers >= 0], self._firsts[numbers >= 0]

    def strays(self, column: pd.Series) -> np.ndarray:
        """Mark the rows whose value is not that of their sample's first row."""
        if column.dtype == "category":
            values = column.array.codes
        else:
            plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
            values = column.to_numpy() if plain else pd.factorize(column)[0]
        expected = values[self._firsts][self._owners].repeat(self._lengths)
        if values.dtype.kind == "f":
            return (values != expected) & ~(np.isnan(values) & np.isnan(expected))
        return values != expected


def sample_table(adata: AnnData) -> pd.DataFrame:
    """Tabulate, with a row per sample, the ``obs`` columns that are constant within every sample."""
    labels = samples(adata)
    runs = SampleRuns(labels.codes)
    names = [name for name in adata.obs if name != schema.SAMPLE and not schema.is_reserved(str(name))]
    table = adata.obs.iloc[runs.firsts][[name for name in names if not runs.strays(adata.obs[name]).any()]]
    return table.set_axis(pd.Index(labels.categories[runs.present], name=schema.SAMPLE))


def _gather(values: np.ndarray, rows: np.ndarray | slice, columns: np.ndarray) -> np.ndarray:
    """Copy some rows and columns in one pass, or none of them if all are wanted as they are."""
    if isinstance(rows, slice) and np.array_equal(columns, np.arange(values.shape[1])):
        return np.ascontiguousarray(values, np.float32)
    result = np.empty((len(values) if isinstance(rows, slice) else len(rows), len(columns)), np.float32)
    adjacent = slice(columns[0], columns[-1] + 1) if (np.diff(columns) == 1).all() else None

    def fill(part: slice) -> None:
        block = values[part if isinstance(rows, slice) else rows[part]]
        result[part] = block[:, adjacent] if adjacent else block.take(columns, axis=1)

    map_chunks(fill, len(result), 8192)
    return result


def _require_finite(cells: Selection) -> None:
    if np.isfinite(cells.values.min()) and np.isfinite(cells.values.max()):
        return
    bad = ~np.isfinite(cells.values)
    rows = bad.any(axis=1)
    raise InputError(
        f"{rows.sum():,} cells have NaN or infinite values, in {listing(cells.markers[bad.any(axis=0)])} "
        f"of sample {listing(cells.samples[rows].unique())}. Leave out those cells with mask_obs=, "
        "or those markers with markers=."
    )
