"""The axis on which to show or gate a channel, so that it agrees with the gates that a study has."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from cytokit._core import schema
from cytokit._core.errors import InputError
from cytokit._study.axes import AxisReader
from cytokit.methods.gates import Axis, GateTree, Ratio, Spillover
from cytokit.methods.gates.axes import WORKING, Compensation
from cytokit.methods.gates.logic import shapes
from cytokit.methods.gates.shapes import Path, Shape

#: What an axis measures, whatever its compensation and scale: a column of the study, or else a name.
Subject: TypeAlias = int | Ratio | str


class GateAxes:
    """Finds axes among a tree's gates, whose adjustments are under the study's sample names."""

    def __init__(self, reader: AxisReader, tree: GateTree) -> None:
        self.reader, self.tree, self.adata = reader, tree, reader.adata

    def children(self, parent: Path) -> list[Path]:
        """List the populations that are cut from one."""
        return [path for path in self.tree.gates if path[:-1] == parent]

    def subject(self, axis: Axis | str) -> Subject:
        """Say what an axis or a marker's name measures."""
        if isinstance(axis, str):
            return self.reader.column(axis, by_marker=True)
        if isinstance(axis.channel, str):
            matrix = axis.compensation
            name = matrix.detector(axis.channel) if isinstance(matrix, Spillover) else axis.channel
            with suppress(InputError):  # an unmixed dye has no column
                return self.reader.column(name, by_marker=bool(axis.layer))
        return axis.channel

    def axis(self, subject: Subject, sample: str, first: Sequence[Path], layer: str | None = None) -> Axis:
        """Find a subject's axis among a sample's gates, starting with the ``first`` populations.

        A channel that has no gate is shown as in ``X``, but through the matrix that the gates use.
        """
        paths = [*first, *self.tree.gates] if layer is None else []
        for shape in self.shapes(sample, paths):
            for axis in shape.axes:
                if self.subject(axis) == subject:
                    return axis
        if not isinstance(subject, int):
            raise InputError(f"Sample {sample!r} has no gate on {subject}, so it cannot be shown there.")
        working = self.reader.pin(Axis(str(self.adata.var_names[subject]), layer=layer or WORKING))
        if working.layer and schema.RAW in self.adata.layers and working.layer != schema.RAW:
            return working  # values that no matrix gives, such as corrected ones
        matrix = self.matrix(sample, paths)
        if isinstance(matrix, Spillover):
            axes = (replace(working, channel=dye, layer=None, compensation=matrix) for dye in matrix.dyes)
            return next((axis for axis in axes if self.subject(axis) == subject), working)
        if matrix and not (working.layer or working.compensation) and self._has_spillover(subject, sample):
            return replace(working, compensation=matrix)
        return working

    def matrix(self, sample: str, paths: Sequence[Path]) -> Compensation:
        """Give the first matrix that these populations' gates use in a sample."""
        used = (axis.compensation for shape in self.shapes(sample, paths) for axis in shape.axes)
        return next(filter(None, used), None)

    def is_uncompensated(self, axis: Axis, sample: str) -> bool:
        """Tell whether an axis shows a detector as it was read, although there is a matrix for it."""
        subject = self.subject(axis)
        if axis.compensation or axis.layer or not isinstance(subject, int):
            return False
        return self._has_spillover(subject, sample, self.matrix(sample, list(self.tree.gates)))

    def shapes(self, sample: str, paths: Sequence[Path]) -> Iterator[Shape]:
        """Yield the regions of these populations' gates in a sample."""
        own = self.tree.adjustments.get(sample, {})
        for path in paths:
            yield from shapes(own.get(path) or self.tree.gates[path])

    def _has_spillover(self, column: int, sample: str, matrix: Compensation = None) -> bool:
        with suppress(InputError):  # the sample's files have different matrices
            matrix = matrix if isinstance(matrix, Spillover) else self.reader.own_matrix(sample)
        if not isinstance(matrix, Spillover):
            return False
        dyes = [dye for dye in matrix.dyes if self.subject(Axis(dye, compensation=matrix)) == column]
        return any(len(matrix.unmix(dye)) > 1 for dye in dyes)
