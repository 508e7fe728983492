"""Every combination of marker levels: their names, cell counts and medians.

Phenotypes come depth first: all cells, ``A-``, ``A- B-``, ``A- B+``, ``A+``, ... So each one follows its
parent, which lacks its last marker.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numba import types
from numba.extending import intrinsic

from cytokit._core.errors import InputError
from cytokit._core.parallel import map_chunks, map_threads
from cytokit.methods.blocks.jit import bare_kernel, frozen, inline

ALL_CELLS = "all cells"
_BETWEEN_TERMS = re.compile(r"(?<=[+-]) ")
#: Up to this many phenotypes of any size, a histogram gives them all faster than sets of cells give a few.
_MAX_LATTICE = 200_000


def sign(level: int) -> str:
    """Write a marker's level, counted from 0: ``-``, ``+``, ``++``."""
    return "+" * level or "-"


def terms_of(name: str) -> list[str]:
    """Split ``CD3+ HLA-DR-`` into its markers with their signs. Any other kind of name has none."""
    return _BETWEEN_TERMS.split(name) if name.endswith(("+", "-")) else []


def spaced(names: pd.Index) -> pd.Index:
    """Respell flowType's ``CD3+CD4-`` as ``CD3+ CD4-``, wherever each part is itself among the names."""
    listed = names.tolist()
    known = set(listed)

    def respell(name: str) -> str:
        parts, start = [], 0
        for found in re.finditer(r"[+-]+", name):
            if (part := name[start : found.end()]) != name and part in known:
                parts.append(part)
                start = found.end()
        return " ".join(parts) if start == len(name) else name

    return pd.Index([name if " " in name else respell(name) for name in listed], name=names.name)


def count_by_size(levels: Sequence[int]) -> list[int]:
    """Count the phenotypes of at most 0, 1, 2, ... markers."""
    sizes = np.array([1], object)
    for n_levels in levels:
        sizes = np.convolve(sizes, np.array([1, n_levels], object))
    return np.cumsum(sizes).tolist()


@dataclass(frozen=True)
class Phenotypes:
    """The phenotypes of at most ``max_markers`` of some markers, each of which has a number of levels.

    Methods take ``cuts``, markers x (levels - 1), padded with infinity. A value on a cut is below it.
    """

    markers: tuple[str, ...]
    levels: tuple[int, ...]
    max_markers: int

    @cached_property
    def names(self) -> pd.Index:
        """Name each phenotype."""
        markers = zip(self.markers, self.levels, strict=True)
        parts = [["", *(f" {marker}{sign(level)}" for level in range(n))] for marker, n in markers]
        return pd.Index([name[1:] or ALL_CELLS for name in self._combine(parts, object)])

    @cached_property
    def codes(self) -> pd.Index:
        """Give flowType's codes: a digit per marker, 0 to ignore it, 1 for its lowest level."""
        return pd.Index(self._combine([list(map(str, range(n + 1))) for n in self.levels], object))

    def count(self, values: np.ndarray, weights: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Count the cells of every phenotype."""
        if self.max_markers < len(self.levels) and math.prod(n + 1 for n in self.levels) > _MAX_LATTICE:
            values = _expand(values, weights)
            parts = map_chunks(lambda rows: self._walk(_levels(values[rows], cuts), False)[0], len(values))
            return np.sum(parts, axis=0, dtype=np.float64)
        counts = _histogram(frozen(values), frozen(weights, np.float64), cuts, self.levels)
        later = 1  # the phenotypes of the markers that come after this one
        for n_levels in self.levels[::-1]:
            by_level = counts.reshape(-1, n_levels, later)
            counts = np.concatenate([by_level.sum(axis=1, keepdims=True), by_level], axis=1)
            later *= n_levels + 1
        return counts.ravel()[self._lattice_positions]

    def medians(
        self, values: np.ndarray, weights: np.ndarray, cuts: np.ndarray, measured: np.ndarray
    ) -> np.ndarray:
        """Take the median of each column of ``measured`` in every phenotype; NaN where it has no cells."""
        levels = _levels(_expand(values, weights), cuts)

        def of_marker(column: np.ndarray) -> np.ndarray:
            order = np.argsort(column)
            _, lower, upper = self._walk(levels.take(order, axis=1), True)
            halves = np.append(column[order], np.nan) / 2
            return (halves[lower] + halves[upper]).astype(np.float32)

        return np.array(map_threads(of_marker, _expand(measured, weights).T))

    def members(self, values: np.ndarray, cuts: np.ndarray, phenotype: int) -> np.ndarray:
        """Mark the cells of one phenotype."""
        code = np.array([int(digit) for digit in self.codes[phenotype]])
        used = np.flatnonzero(code)
        return (_levels(values[:, used], cuts[used]) == code[used, None] - 1).all(axis=0)

    def _walk(self, levels: np.ndarray, locate: bool) -> np.ndarray:
        """Give each phenotype's count, and with ``locate`` the positions of its two middle cells."""
        sets = np.zeros((1 + sum(self.levels), -(-levels.shape[1] // 64) * 64), bool)
        sets[0, : levels.shape[1]] = True
        sets[1:, : levels.shape[1]] = [
            row == level
            for row, n_levels in zip(levels, self.levels, strict=True)
            for level in range(n_levels)
        ]
        bits = np.packbits(sets, axis=1, bitorder="little").view(np.uint64)
        found = np.full((3, len(self._tree[0])), -1)
        _walk(bits, *self._tree, np.tile(bits[0], (self.max_markers + 2, 1)), locate, found)
        return found

    @cached_property
    def _tree(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each phenotype's number of markers, and the set of cells that its last marker adds."""
        firsts = np.cumsum([1, *self.levels])
        sets = [[0, *range(first, first + n)] for first, n in zip(firsts, self.levels, strict=False)]
        return self._combine([[0] + [1] * n for n in self.levels], int), self._combine(sets, int, np.maximum)

    @cached_property
    def _lattice_positions(self) -> np.ndarray:
        strides = np.cumprod([1, *(n + 1 for n in self.levels[:0:-1])])[::-1]
        return self._combine([np.arange(n + 1) * at for n, at in zip(self.levels, strides, strict=True)], int)

    def _combine(self, parts: Sequence[Any], dtype: type, join: np.ufunc = np.add) -> np.ndarray:
        """Join, for every phenotype, each marker's part: the first if it is ignored, else its level's."""

        @cache
        def from_marker(marker: int, room: int) -> np.ndarray:
            if marker == len(parts):
                return np.array(["" if dtype is object else 0], dtype)
            own: np.ndarray = np.array(parts[marker], dtype)[:, None]
            rest = len(parts) - marker - 1
            without = join(own[0], from_marker(marker + 1, min(room, rest)))
            if room == 0:
                return without
            return np.concatenate(
                [without[:1], *join(own[1:], from_marker(marker + 1, room - 1)), without[1:]]
            )

        return from_marker(0, self.max_markers)


#: All samples and folds of a study share one enumeration.
phenotypes = lru_cache(maxsize=4)(Phenotypes)


def _levels(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Give the level of each marker (rows) in each cell."""
    return (np.ascontiguousarray(values.T)[:, None] > cuts[:, :, None]).sum(axis=1, dtype=np.uint8)


def _expand(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if (weights == 1).all():
        return values
    if (weights % 1).any():
        raise InputError("These phenotype features need whole numbers of cells in obs['supercell_size'].")
    return values.repeat(weights.astype(int), axis=0)


def _histogram(
    values: np.ndarray, weights: np.ndarray, cuts: np.ndarray, levels: Sequence[int]
) -> np.ndarray:
    strides = np.cumprod([1, *levels[:0:-1]])[::-1].copy()
    by_level = frozen(cuts.T)

    def count(rows: slice) -> np.ndarray:
        counts = np.zeros(np.prod(levels))
        _tally(values[rows], weights[rows], by_level, strides, counts)
        return counts

    return np.sum(map_chunks(count, len(values), 1 << 18), axis=0)


@bare_kernel
def _tally(
    values: np.ndarray, weights: np.ndarray, cuts: np.ndarray, strides: np.ndarray, counts: np.ndarray
) -> None:
    for row in range(len(values)):
        at = 0
        for level in range(len(cuts)):
            for marker in range(len(strides)):
                at += strides[marker] * (values[row, marker] > cuts[level, marker])
        counts[np.uintp(at)] += weights[row]


@intrinsic
def _ones(typing: Any, word: Any) -> Any:
    """Count the bits that are set."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@inline
def _position(word: np.uint64, rank: int) -> int:
    """Find the set bit that has ``rank`` others below it."""
    position = 0
    for step in range(6):
        width = 32 >> step
        position += width * (_ones(word << np.uint64(64 - position - width)) <= rank)
    return position


@bare_kernel
def _walk(
    bits: np.ndarray, depths: np.ndarray, sets: np.ndarray, stack: np.ndarray, locate: bool, found: np.ndarray
) -> None:
    """Intersect each phenotype's parent, which is on the stack, with one more set of cells."""
    n_words, run = bits.shape[1], 64
    for at in range(len(depths)):
        parent, own, added = np.uintp(depths[at]), np.uintp(depths[at] + 1), np.uintp(sets[at])
        count = 0
        for word in range(n_words):
            cells = stack[parent, word] & bits[added, word]
            stack[own, word] = cells
            count += _ones(cells)
        found[0, at] = count
        if not locate or count == 0:
            continue
        word, rank = 0, (count - 1) // 2
        while word + run < n_words:
            inside = 0
            for step in range(run):
                inside += _ones(stack[own, np.uintp(word + step)])
            if inside > rank:
                break
            word, rank = word + run, rank - inside
        for middle in range(1, 3):
            while _ones(stack[own, np.uintp(word)]) <= rank:
                word, rank = word + 1, rank - _ones(stack[own, np.uintp(word)])
            found[middle, at] = 64 * word + _position(stack[own, np.uintp(word)], rank)
            rank += 1 - count % 2
