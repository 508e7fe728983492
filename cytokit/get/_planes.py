"""Cells on one or two axes, in pixels, with the gates that were drawn there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, missing
from cytokit._core.parallel import map_threads
from cytokit._core.row_blocks import Rows, row_blocks
from cytokit._core.schema import KIND
from cytokit._study.axes import AxisReader
from cytokit._study.gate_axes import GateAxes, Subject
from cytokit._study.instrument import COFACTORS, instrument_of, why_transformed
from cytokit._study.probe import spread_of_cells
from cytokit._vocabulary.channels import INTENSITIES, channel_kind
from cytokit.get._gates import gates, members
from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.gates import Arcsinh, Axis, GateTree, Ratio, display
from cytokit.methods.gates.axes import WORKING
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.membership import unpack
from cytokit.methods.gates.shapes import Path, Shape
from cytokit.methods.scales import SCALES, Scale

#: So many cells are enough to choose an axis's scale and ends.
_PROBE = 30_000


def biaxial(
    adata: AnnData,
    x: str,
    y: str,
    *,
    population: Name | None = None,
    sample: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    bins: int | None = None,
    key: str = "gate",
) -> pd.DataFrame:
    """Count cells on a grid of two channels.

    Parameters
    ----------
    adata, x, y, population, sample, layer, mask_obs, bins, key
        As in ``ck.pl.biaxial``.

    Returns
    -------
    The cells in each pixel, with ``y`` in rows and ``x`` in columns, each labelled by its middle in
    instrument units. Cells beyond the axes count on the border.
    """
    study = GatedStudy(adata, key, sample, mask_obs)
    parent = study.find(population)
    plane = study.plane(
        [study.subject(x), study.subject(y)], study.cells(parent), study.children(parent), layer, bins
    )
    middles = (np.arange(plane.bins) + 0.5) / plane.bins
    columns, rows = (
        pd.Index(display.from_fraction(axis, middles), name=title)
        for axis, title in zip(plane.shown, plane.titles, strict=True)
    )
    return pd.DataFrame(plane.counts.T, rows, columns)


@dataclass(frozen=True)
class Plane:
    """Some cells, placed on the axes of a plot."""

    shown: list[Axis]  # with the scale and ends of the plot
    titles: list[str]
    sources: dict[str, list[Axis]]  # what each sample's values are read from
    bins: int
    pixels: np.ndarray  # for every cell of the study; -1 for those not shown
    weights: np.ndarray | None

    @cached_property
    def counts(self) -> np.ndarray:
        """The cells in each pixel."""
        shape = (self.bins,) * len(self.shown)
        return group_sizes(self.pixels, int(np.prod(shape)), self.weights).reshape(shape)

    def label_counts(self, labels: np.ndarray, n_labels: int) -> np.ndarray:
        """Total the cells of each label number in each pixel. Negative numbers are left out."""
        groups = np.where((labels < 0) | (self.pixels < 0), -1, self.pixels * np.intp(n_labels) + labels)
        return group_sizes(groups, self.counts.size * n_labels, self.weights).reshape(*self.counts.shape, -1)

    def directions(self, shape: Shape, sample: str) -> list[int] | None:
        """Say which axis of the plot each of a gate's axes is; ``None`` if the gate is not on them."""
        sources = self.sources[sample]
        found = [sources.index(axis.source) for axis in shape.axes if axis.source in sources]
        return found if len(set(found)) == len(shape.axes) else None

    def fractions(self, points: np.ndarray, directions: list[int]) -> np.ndarray:
        """Place a gate's points, in instrument units, on a plot that runs from 0 to 1 both ways."""
        points = points if directions[0] == 0 else points[:, ::-1]
        axes = [*self.shown, Axis("height", ends=(0, 1))]
        return np.column_stack([display.to_fraction(axes[at], points[:, at]) for at in range(2)])


class Planes(GateAxes):
    """Puts a study's cells on the axes of its gates, or else on those of its working values."""

    def __init__(self, reader: AxisReader, tree: GateTree) -> None:
        super().__init__(reader, tree)
        self.blocks = row_blocks(adapter.samples(self.adata), reader.block_size)
        self.weights = adapter.weights(self.adata) if schema.SUPERCELL_SIZE in self.adata.obs else None

    def plane(
        self,
        subjects: Sequence[Subject],
        cells: np.ndarray,
        drawn: Sequence[Path],
        layer: str | None = None,
        bins: int | None = None,
        sample: str | None = None,
    ) -> Plane:
        """Place a mask's cells on axes that suit the ``drawn`` gates. A ``sample`` is shown even if empty."""
        if not self.blocks:
            raise InputError("There are no cells to show.")
        if bins is not None and not 2 <= bins <= 2048:
            raise InputError(f"bins= takes a number from 2 to 2048, not {bins}.")
        blocks = [
            block for block in self.blocks if block[0] == sample or cells[block[1]].any()
        ] or self.blocks[:1]
        axes = {
            sample: [self.axis(subject, sample, drawn, layer) for subject in subjects]
            for sample in dict(blocks)
        }
        shown = [self.fitted(subject, blocks[0][0], cells, drawn, layer) for subject in subjects]
        bins = bins or (
            256 if (n_cells := np.count_nonzero(cells)) > 200_000 else 160 if n_cells > 2000 else 96
        )
        edges = [display.from_fraction(axis, np.linspace(0, 1, bins + 1)) for axis in shown]
        pixels = np.full(len(cells), -1, np.int32)

        def fill(block: tuple[str, Rows]) -> None:
            sample, rows = block
            read, chosen, part = self.reader.block(sample, rows), np.flatnonzero(cells[rows]), pixels[rows]
            part[chosen] = display.find_pixels([read(axis, chosen) for axis in axes[sample]], edges)
            pixels[rows] = part

        map_threads(fill, blocks)
        sources = {sample: [axis.source for axis in own] for sample, own in axes.items()}
        titles = [self.title(subject, axis) for subject, axis in zip(subjects, shown, strict=True)]
        if self.matrix(first := blocks[0][0], list(self.tree.gates)):  # so other panels are compensated
            titles = [self.marked(title, axis, first) for title, axis in zip(titles, shown, strict=True)]
        return Plane(shown, titles, sources, bins, pixels, self.weights)

    def title(self, subject: Subject, axis: Axis | None = None) -> str:
        """Name an axis by its marker and its detector, or by the layer that holds its values."""
        if not isinstance(subject, int):
            return str(subject)
        marker, detector = str(self.adata.var_names[subject]), self.reader.detectors[subject]
        detail = axis.layer if axis and axis.layer not in (None, WORKING, *SCALES) else detector
        return marker if marker in str(detail) else f"{marker} ({detail})"

    def marked(self, title: str, axis: Axis, sample: str) -> str:
        """Say in an axis's title if its values lack the compensation that they need."""
        return f"{title}, uncompensated" if self.is_uncompensated(axis, sample) else title

    def fitted(
        self, subject: Subject, sample: str, cells: np.ndarray, drawn: Sequence[Path], layer: str | None
    ) -> Axis:
        """Give an axis a scale and ends. The whole study sets them, so that samples can be compared."""
        axis = self.axis(subject, sample, drawn, layer)
        if None not in axis.ends:
            return axis
        blocks = self.blocks[:: max(1, len(self.blocks) // 30)]
        probes = []
        for name, rows in blocks:
            read, own = self.reader.block(name, rows), self.axis(subject, name, drawn, layer)
            groups = np.arange(adapter.count_rows(rows)), np.flatnonzero(cells[rows])
            probes.append([read(own, spread_of_cells(group, _PROBE // len(blocks))) for group in groups])
        clouds = [np.concatenate(parts) for parts in zip(*probes, strict=True)]
        corners = [
            shape.outline()[:, at]
            for shape in self.shapes(sample, drawn)
            for at, own in enumerate(shape.axes)
            if own.source == axis.source and len(shape.axes) <= 2
        ]
        if not axis.scale:
            axis = replace(axis.source, scale=self._scale(subject, axis, clouds[0]))
        return display.with_ends(axis, clouds, np.concatenate([[], *corners]))

    def _scale(self, subject: Subject, axis: Axis, values: np.ndarray) -> Scale | None:
        if isinstance(subject, Ratio) or axis.layer not in (None, WORKING, *schema.LINEAR):
            return None
        if isinstance(subject, int):
            var, matrix = self.adata.var, self.reader.layer(axis.layer)
            kind = var[KIND].iloc[subject] if KIND in var else channel_kind(self.reader.detectors[subject])
            if kind not in INTENSITIES or why_transformed(self.adata, matrix):
                return None
            if instrument_of(self.adata, matrix) == "mass":
                return Arcsinh(COFACTORS["mass"])
        return display.biexponential_for(values)


class GatedStudy(Planes):
    """The chosen cells of a study, with the gates that ``ck.tl.gate`` applied, if it has run."""

    def __init__(self, adata: AnnData, key: str, sample: str | None, mask_obs: Mask) -> None:
        has_gates = provenance.stored(adata, f"{key}_tree") is not None and f"{key}_members" in adata.obsm
        super().__init__(AxisReader(adata), gates(adata, key=key) if has_gates else GateTree())
        self._packed = members(adata, self.tree, key) if has_gates else np.empty((0, 0))
        self._bits = {path: at for at, path in enumerate(self.tree.paths, 1)}
        self.chosen = np.zeros(adata.n_obs, bool)
        self.chosen[adapter.mask_rows(adata, mask_obs)] = True
        if sample is not None:
            if str(sample) not in dict(self.blocks):
                raise missing("sample", sample, dict(self.blocks))
            self.chosen &= np.asarray(adapter.samples(adata) == str(sample))

    def require_gates(self) -> None:
        """Refuse to go on without gates."""
        if not self.tree:
            raise InputError(
                "These cells have no gates. Run ck.tl.gate first, or give its key_added as key=."
            )

    def find(self, population: Name | None) -> Path:
        """Give a population's path; all cells have the empty one."""
        if population is None:
            return ()
        self.require_gates()
        return self.tree.find(population)

    def cells(self, path: Path) -> np.ndarray:
        """Tell which of the chosen cells are in a population."""
        return self.chosen & unpack(self._packed, self._bits[path]) if path else self.chosen

    def size(self, cells: np.ndarray) -> float:
        """Count the cells that a mask stands for."""
        return float(np.count_nonzero(cells) if self.weights is None else self.weights[cells].sum())

    def percent(self, path: Path, among: np.ndarray | bool = True) -> float:
        """Give a population's share of its parent, over the samples that have its gate."""
        parent = self.cells(path[:-1]) & among
        for sample, rows in self.blocks:
            if not self.tree.adjustments.get(sample, {}).get(path, True):
                parent[rows] = False
        if not path[:-1]:
            parent &= unpack(self._packed, 0)
        total = self.size(parent)
        return 100 * self.size(parent & self.cells(path)) / total if total else np.nan
