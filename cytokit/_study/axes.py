"""The values behind a gate's axis, and the axis behind a layer's values."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.errors import InputError, missing
from cytokit._core.row_blocks import Rows
from cytokit._study.channels import detector_columns, detectors
from cytokit._study.compensation import came_compensated
from cytokit._study.records import records_by_sample
from cytokit._study.scale import channel_scales
from cytokit.methods.gates.axes import WORKING, Axis, Ratio, Spillover
from cytokit.methods.gates.kernels import combine
from cytokit.methods.scales import SCALES, Scale


class AxisReader:
    """Reads any axis of a study's cells, whatever compensation and scale their layers are on."""

    def __init__(self, adata: AnnData) -> None:
        self.adata = adata
        self.records = records_by_sample(adata)
        self._layers: dict[str | None, np.ndarray] = {}
        self.detectors = detectors(adata)
        #: So many rows fit a core's cache.
        self.block_size = max(8192, 2**20 // max(16, adata.n_vars))
        self._columns = {name: at for at, name in enumerate(self.detectors)}
        self._terms: dict[tuple[object, ...], tuple[np.ndarray, np.ndarray]] = {}
        self._scales: dict[str, dict[str, Scale]] = {}
        self._matrices: dict[str, Spillover | None] = {}

    def block(self, sample: str, rows: Rows) -> "Block":
        """Prepare to read some rows of one sample."""
        return Block(self, sample, rows)

    def layer(self, layer: str | None) -> np.ndarray:
        """Give the values that axes with this ``layer`` start from."""
        if layer not in self._layers:
            name = self._raw_layer if layer is None else None if layer == WORKING else layer
            self._layers[layer] = adapter.matrix(self.adata, name)
        return self._layers[layer]

    def terms(self, axis: Axis, channel: str, sample: str) -> tuple[np.ndarray, np.ndarray]:
        """Give the columns and weights whose sum is a channel, as an axis compensates it."""
        matrix = self.own_matrix(sample) if axis.compensation == "file" else axis.compensation
        key = (matrix, channel, axis.layer, axis.gain)
        if key not in self._terms:
            if axis.compensation == "file":
                channel = self.detectors[self.column(channel)]
            weights = matrix.unmix(channel) if isinstance(matrix, Spillover) else {channel: 1.0}
            columns = [self.column(name, by_marker=bool(axis.layer)) for name in weights]
            self._terms[key] = np.array(columns), np.array(list(weights.values())) * axis.gain
        return self._terms[key]

    def column(self, name: str, *, by_marker: bool = False) -> int:
        """Find a channel by its detector or its marker, in the spellings of other programs too."""
        if by_marker and name in self.adata.var_names:
            return list(self.adata.var_names).index(name)
        if name not in self._columns:
            (at,) = detector_columns(self.adata, [name])
            labels = list(self.adata.var.get(schema.MARKER, ()))
            if at < 0 and name not in labels:
                raise missing("channel", name, [*self.detectors, *self.adata.var_names])
            self._columns[name] = int(at) if at >= 0 else labels.index(name)
        return self._columns[name]

    def check(self, axis: Axis, sample: str) -> None:
        """Refuse an axis that cannot be read in a sample."""
        self.block(sample, slice(0, 0))(axis, np.arange(0))
        if isinstance(axis.compensation, Spillover) and sample in self._written_from_later_layers:
            raise InputError("It has its own matrix, but the file was written after compensation.")

    def own_matrix(self, sample: str) -> Spillover | None:
        """Give the matrix in a sample's files, if they have one and are not compensated yet."""
        if sample not in self._matrices:
            is_done = self._came_compensated or sample in self._written_from_later_layers
            is_done = is_done or sample in self._left_as_they_came
            records = [] if is_done else self.records.get(sample, [])
            tables = [record.spillover() for record in records]
            found = {
                None if table is None else Spillover(table.to_numpy(), table.columns) for table in tables
            }
            if len(found) > 1:
                raise InputError(
                    "Its files have different spillover matrices. Read them as separate samples."
                )
            self._matrices[sample] = next(iter(found), None)
        return self._matrices[sample]

    def state(self, sample: str) -> Hashable:
        """Give all that a sample's axes depend on. Samples that agree in it can be read together."""
        try:
            return self.own_matrix(sample), sample in self._written_from_later_layers
        except InputError:  # which matters only if a gate needs the matrix
            return sample

    def scale(self, layer: str, name: str) -> Scale | None:
        """Give the scale that cytokit put a channel on in a layer or ``X``."""
        if layer not in self._scales:
            found = self._working_layer if layer == WORKING else layer
            scales: dict[str, Scale] = {}
            with suppress(InputError):
                if found or not layers.layer_names(self.adata):  # else X was changed elsewhere
                    scales = channel_scales(self.adata, found)
            self._scales[layer] = scales
        return self._scales[layer].get(self.adata.var_names[self.column(name, by_marker=True)])

    def pin(self, axis: Axis) -> Axis:
        """Describe an axis that reads a layer by the compensation and scale that made it, if known."""
        if not axis.layer or axis.scale or isinstance(axis.channel, Ratio):
            return axis
        try:
            column = self.column(axis.channel, by_marker=True)
        except InputError:  # the gate is for other samples, with other channels
            return axis
        layer = (self._working_layer if axis.layer == WORKING else None) or axis.layer
        in_layer = replace(axis, scale=self.scale(layer, axis.channel), layer=layer)
        if schema.RAW not in self.adata.layers or schema.SUPERCELL_SIZE in self.adata.obs:
            return in_layer  # a supercell's scaled values are means, which its raw ones do not give
        from_raw = replace(in_layer, channel=self.detectors[column], layer=None)
        if layer == schema.TRANSFORMED:  # values that came on a scale, and were left as they are
            is_raw = np.array_equal(self.layer(layer)[:, column], self.layer(None)[:, column])
            return from_raw if is_raw else in_layer
        if layer in SCALES:
            layer = self._steps.get(layer, {}).get("layer")
        match layer, self._steps.get("compensate"):
            case schema.RAW, _:
                return from_raw
            case schema.COMPENSATED, {"method": "nnls"}:  # no matrix gives these values from the raw ones
                return in_layer
            case schema.COMPENSATED, {"layer": schema.RAW, "given": []} if any(self.records.values()):
                return replace(from_raw, compensation="file")
            case schema.COMPENSATED, {"layer": schema.RAW, "given": [{"sample": ""}]}:
                (given,) = self._steps["compensate"]["given"]
                if min(columns := detector_columns(self.adata, given["detectors"])) >= 0:
                    names = tuple(self.detectors[at] for at in columns)
                    return replace(from_raw, compensation=Spillover(given["matrix"], names))
        return in_layer

    @cached_property
    def _written_from_later_layers(self) -> set[str]:
        records = self.records.items()
        return {sample for sample, files in records if any(f.written_layer() != schema.RAW for f in files)}

    @cached_property
    def _left_as_they_came(self) -> set[str]:
        return set(self._steps.get("compensate", {}).get("left", ()))

    @cached_property
    def _came_compensated(self) -> bool:
        return came_compensated(self.adata)

    @cached_property
    def _steps(self) -> dict:
        return provenance.steps(self.adata)

    @cached_property
    def _working_layer(self) -> str | None:
        return layers.current_layer(self.adata)

    @cached_property
    def _raw_layer(self) -> str | None:
        if schema.RAW in self.adata.layers:
            return schema.RAW
        done = {*self._steps, *layers.layer_names(self.adata)}
        if done & {*schema.SCALES, schema.COMPENSATED, "compensate"}:
            raise InputError(
                "It is drawn on raw values, and layers['raw'] is gone. Gate the cells as they were read."
            )
        return None


class Block:
    """Some rows of one sample, as ``read(axis, rows among them)``."""

    def __init__(self, reader: AxisReader, sample: str, rows: Rows) -> None:
        self._reader, self._sample, self._rows = reader, sample, rows
        self._values: dict[str | None, np.ndarray] = {}

    def __call__(self, axis: Axis, rows: np.ndarray) -> np.ndarray:
        if axis.layer not in self._values:
            self._values[axis.layer] = np.ascontiguousarray(
                self._reader.layer(axis.layer)[self._rows], np.float32
            )

        def read(channel: str) -> np.ndarray:
            terms = self._reader.terms(axis, channel, self._sample)
            values = combine(self._values[axis.layer], rows, *terms)
            stored = self._reader.scale(axis.layer, channel) if axis.layer and axis.scale else None
            return stored.inverse(values) if stored else values

        ratio = axis.channel
        return ratio.of(read(ratio.x), read(ratio.y)) if isinstance(ratio, Ratio) else read(ratio)
