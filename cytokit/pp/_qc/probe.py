"""The events that a study's cuts are learnt from, and the way from a learnt region to a gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._study.axes import AxisReader
from cytokit._study.instrument import COFACTORS, TOP_OF_SCALES
from cytokit._study.linear_probe import negative_spreads
from cytokit._study.probe import probe_rows
from cytokit.methods.gates import Axis
from cytokit.methods.gates.axes import WORKING
from cytokit.methods.gates.shapes import Gate, Polygon, Rectangle
from cytokit.methods.qc.landmarks import FEWEST_EVENTS, thinned
from cytokit.methods.scales import Arcsinh
from cytokit.methods.scales.cofactors import estimate_cofactors
from cytokit.pp._qc.channels import Channels, linear_layer

#: So many events place a cut well, and so many of each sample show its drift.
_EVENTS, _EACH = 60_000, 2000


@dataclass(frozen=True)
class Measure:
    """A channel's values in the probe, and the axis on which its gates lie."""

    axis: Axis
    read: np.ndarray
    #: For values that came on an unknown scale: how far they rise for a factor of e, by its usual span.
    unit: float | None = None
    #: What a value in that unit is worth, in linear units.
    factor: float = 1.0

    @cached_property
    def values(self) -> np.ndarray:
        """The values in linear units."""
        return self.linear(self.read)

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Undo the unknown scale, if there is one."""
        return values if self.unit is None else self.factor * np.sinh(np.clip(values / self.unit, -50, 50))

    def places(self, linear: np.ndarray) -> np.ndarray:
        """Put linear values on the axis, beyond its ends too."""
        values = linear if self.unit is None else self.unit * np.arcsinh(linear / self.factor)
        return np.asarray(self.axis.scale.forward(values) if self.axis.scale else values, float)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """Places that hold all but stray events between them."""
        known = np.append(self.values[np.isfinite(self.values)], 0)
        low, high = np.quantile(known, [0.001, 0.999])
        low, high = self.places(np.array([max(known.min(), 3 * min(low, 0)), min(known.max(), 3 * high)]))
        return float(low), float(max(high, low + 1e-6))


def as_gate(x: Measure, y: Measure, corners: np.ndarray) -> Gate:
    """Make the gate of a region in linear units."""
    places = np.c_[x.places(corners[:, 0]), y.places(corners[:, 1])]
    if len(corners) == 2:
        ranges = {y.axis: places[:, 1].tolist(), x.axis: places[:, 0].tolist()}
        return Rectangle(
            [(x.axis, ranges[x.axis]), (y.axis, ranges[y.axis])] if x is not y else [_both(x, places)]
        )
    # A polygon has no open sides, so its axes end, and events beyond an end count as on it.
    for column, measure in zip(places.T, (x, y), strict=True):
        finite = np.r_[column[np.isfinite(column)], measure.ends]
        column.clip(finite.min(), finite.max(), out=column)
    return Polygon(replace(x.axis, ends=x.ends), replace(y.axis, ends=y.ends), places)


def _both(measure: Measure, places: np.ndarray) -> tuple[Axis, tuple[float, float]]:
    """Give the range of a box whose two sides are one channel."""
    return measure.axis, (places[0].max(), places[1].min())


class Probe:
    """Some events of every sample of a study."""

    def __init__(
        self, adata: AnnData, channels: Channels, whole: "Probe | None" = None, samples: Sequence[int] = ()
    ) -> None:
        """Take all samples, or those of a ``whole`` probe with these ascending numbers."""
        self.adata, self.channels = adata, channels
        self._measures: dict[int, Measure] = {}
        self._reads: dict[Axis, np.ndarray] = {}
        self._reader: AxisReader = whole._reader if whole else AxisReader(adata)
        self._whole = whole and (whole, np.isin(whole.samples, samples))
        if whole:
            self.rows: dict[str, np.ndarray] = {
                whole.names[at]: whole.rows[whole.names[at]] for at in samples
            }
        else:
            rows = probe_rows(adata)
            self.rows = {name: thinned(own, max(_EACH, _EVENTS // len(rows))) for name, own in rows.items()}
        self.names: list[str] = list(self.rows)
        self.samples: np.ndarray = np.repeat(np.arange(len(self.rows)), list(map(len, self.rows.values())))

    def of(self, samples: np.ndarray) -> "Probe":
        """Take some of the samples, without reading them again."""
        return Probe(self.adata, self.channels, self, samples.tolist())

    def __getitem__(self, column: int) -> Measure:
        if column not in self._measures:
            self._measures[column] = self._measure(column)
        return self._measures[column]

    @cached_property
    def cofactors(self) -> dict[int, float]:
        """The reach of each stain's and dye's noise. The user's own scale has no say in the cuts."""
        columns = self.channels.stains + self.channels.viability
        if self.channels.is_mass or not self.channels.is_linear:
            return dict.fromkeys(columns, COFACTORS["mass"] if self.channels.is_mass else 1.0)
        values = self._linear(thinned(self._all_rows, 10_000), columns)
        return {
            column: _without_spread(own, cofactor.value)
            if column in self.channels.viability
            else cofactor.value
            for column, own, cofactor in zip(columns, values.T, estimate_cofactors(values), strict=True)
        }

    @cached_property
    def stains(self) -> np.ndarray:
        """Events x markers, linear and in units of their cofactors."""
        columns = self.channels.stains
        values = self._linear(self._all_rows, columns)
        if not self.channels.is_linear:
            return np.sinh(np.clip(values / self._stain_unit, -50, 50))
        return values / np.array([self.cofactors[column] for column in columns], np.float32)

    @cached_property
    def _stain_unit(self) -> float:
        return _unit(self._linear(self._all_rows, self.channels.stains))

    @cached_property
    def _all_rows(self) -> np.ndarray:
        return np.concatenate(list(self.rows.values()))

    def _linear(self, rows: np.ndarray, columns: list[int]) -> np.ndarray:
        values = (
            adapter.matrix(self.adata, linear_layer(self.adata))[rows]
            .take(columns, axis=1)
            .astype(np.float32, copy=False)
        )
        for at, column in enumerate(columns):
            if column in self.channels.inverses:
                values[:, at] = self.channels.inverses[column](values[:, at])
        return values

    def _read(self, axis: Axis) -> np.ndarray:
        if self._whole:
            return self._whole[0]._read(axis)[self._whole[1]]
        if axis not in self._reads:
            rows = self.rows.items()
            read = np.concatenate(
                [self._reader.block(name, own)(axis, np.arange(len(own))) for name, own in rows]
            )
            self._reads[axis] = np.where(np.isinf(read), np.nan, read)
        return self._reads[axis]

    def _measure(self, column: int) -> Measure:
        channels, layer = self.channels, linear_layer(self.adata)
        is_dye = column in channels.viability + channels.stains
        is_ion = channels.is_mass and column not in channels.length + channels.gaussian
        if not (is_dye or is_ion) and schema.RAW in self.adata.layers:
            layer = schema.RAW  # compensation leaves scatter as it is
        axis = Axis(channels.names[column], layer=layer or WORKING)
        if layer is None or layer == schema.RAW or not channels.is_mass:
            axis = self._reader.pin(axis)
        read = self._read(axis)
        if is_dye or is_ion:
            if not channels.is_linear:
                if is_ion:
                    return Measure(axis, read, 1.0, COFACTORS["mass"])
                return Measure(axis, read, _unit(read) if column in channels.viability else self._stain_unit)
            return Measure(replace(axis, scale=Arcsinh(self.cofactors.get(column, COFACTORS["mass"]))), read)
        known = np.append(read[np.isfinite(read)], 0)
        if not channels.is_linear and not channels.is_mass and known.max() <= TOP_OF_SCALES:
            return Measure(axis, read, 1.0)
        # Scatter that spans decades was recorded for a logarithmic axis.
        low, middle, high = np.quantile(known, [0.05, 0.5, 0.995])
        if high > 20 * middle > 0 and not channels.is_mass:
            axis = replace(axis, scale=Arcsinh(float(max(abs(low), middle / 10))))
        return Measure(axis, read)


def _without_spread(dye: np.ndarray, cofactor: float) -> float:
    """Measure a dye's noise again without the cells that another dye pushes far below zero."""
    dye = dye[np.isfinite(dye)]
    reach = 2.5 * negative_spreads(dye[:, None])[0]
    while 0.01 < np.sum(dye < -1.5 * reach) / max(len(dye), FEWEST_EVENTS) < 0.7:
        dye = dye[dye >= -1.5 * reach]
        cofactor = estimate_cofactors(dye[:, None])[0].value
        reach = min(reach, cofactor)
    return cofactor


def _unit(values: np.ndarray) -> float:
    """Guess the unit of a scale from its top: a display spans about 7 factors of e above the noise."""
    top = float(np.max(values, where=np.isfinite(values), initial=0))
    return 1.0 if top <= TOP_OF_SCALES else top / 7
