"""Gates that combine populations, or other gates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.gates.axes import Axis, settle
from cytokit.methods.gates.shapes import Cells, Gate, Path, Shape

#: A population's name, as much of its path as makes it unique (``"CD4/IFNg+"``), or its whole path.
Name: TypeAlias = str | Path


@dataclass(frozen=True)
class Population(Gate):
    """The cells of another population in the tree, which are also in all of its ancestors."""

    path: Name

    def contains(self, cells: Cells) -> np.ndarray:
        return cells.members(tuple(self.path))

    def with_axes(self, change: Callable[[Axis], Axis]) -> Self:
        return self


@dataclass(frozen=True, init=False)
class Boolean(Gate):
    """A combination of populations, given by name, and of gates."""

    operands: tuple[Gate, ...]

    def __init__(self, *operands: Gate | Name) -> None:
        if not operands or not all(isinstance(operand, Gate | str | tuple) for operand in operands):
            raise InputError(f"{type(self).__name__} takes the names of populations, or gates.")
        settle(
            self, operands=tuple(item if isinstance(item, Gate) else Population(item) for item in operands)
        )

    def with_axes(self, change: Callable[[Axis], Axis]) -> Self:
        return type(self)(*(operand.with_axes(change) for operand in self.operands))

    def parts(self) -> Iterator[Gate]:
        yield self
        for operand in self.operands:
            yield from operand.parts()


class And(Boolean):
    """The cells in every operand, as in ``And("IFNg+", Not("IL2+"))``."""

    def contains(self, cells: Cells) -> np.ndarray:
        return np.logical_and.reduce([operand.contains(cells) for operand in self.operands])


class Or(Boolean):
    """The cells in any operand."""

    def contains(self, cells: Cells) -> np.ndarray:
        return np.logical_or.reduce([operand.contains(cells) for operand in self.operands])


class Not(Boolean):
    """The cells in no operand."""

    def contains(self, cells: Cells) -> np.ndarray:
        return ~np.logical_or.reduce([operand.contains(cells) for operand in self.operands])


def from_left(terms: Sequence[Gate | Name], signs: Sequence[str]) -> Gate:
    """Join terms by the ``&`` or ``|`` between them, from left to right, as FlowJo 9 and OpenCyto do."""
    kind: type[Boolean] = And
    joined = [terms[0]]
    for term, sign in zip(terms[1:], signs, strict=True):
        joiner = And if sign == "&" else Or
        kind, joined = joiner, [*(joined if joiner is kind or len(joined) < 2 else [kind(*joined)]), term]
    return kind(*joined)


def references(gate: Gate) -> list[Path]:
    """List the populations that a gate refers to."""
    return [tuple(part.path) for part in gate.parts() if isinstance(part, Population)]


def shapes(gate: Gate) -> list[Shape]:
    """List the regions that a gate is made of."""
    return [part for part in gate.parts() if isinstance(part, Shape)]


def with_references(gate: Gate, change: Callable[[Name], Path]) -> Gate:
    """Make the same gate with its references to populations changed."""
    if isinstance(gate, Population):
        return Population(change(gate.path))
    if isinstance(gate, Boolean):
        return type(gate)(*(with_references(operand, change) for operand in gate.operands))
    return gate
