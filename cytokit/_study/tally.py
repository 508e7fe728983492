"""Cells sorted by sample and population, and their summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._study.makeup import Pieces, mixed_labels, pieces
from cytokit._study.populations import Parent, Populations, find_parent, find_populations, slots_behind
from cytokit.methods.blocks.groups import group_means, group_quantiles, group_sizes
from cytokit.methods.stats.spread import group_deviations

__all__ = ["ALL_CELLS", "Parent", "ShareOf", "Tally", "tally"]

ShareOf: TypeAlias = Literal["all", "parent"]
#: Reduces ``(values, slot_of, n_slots, weights)`` to slots x columns.
Reducer: TypeAlias = Callable[[np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]

ALL_CELLS = "all cells"
STATISTICS = ("mean", "median", "sd")


@dataclass(frozen=True)
class Tally:
    """The cells of each population in each sample. A cell counts in every population that holds it."""

    adata: AnnData
    samples: pd.Index
    sample_of: np.ndarray  # of each row; left-out rows have -1
    pieces: Pieces
    piece_sample: np.ndarray
    found: Populations
    whole: str = ALL_CELLS  # the name of what `totals` counts

    @cached_property
    def populations(self) -> pd.Index:
        """The populations' names."""
        return self.found.names.rename("population")

    @cached_property
    def weights(self) -> np.ndarray:
        """The cells that each row stands for."""
        return adapter.weights(self.adata)

    @cached_property
    def counts(self) -> np.ndarray:
        """The cells of samples x populations."""
        atoms = self._crosstab[:, 1:]
        return atoms if self.found.holds is None else atoms @ self.found.holds

    @property
    def whole_counts(self) -> np.ndarray:
        """The counts for a table: integers where they all are, and NaN where a sample has no such gate."""
        counts = np.where(self.defined, self.counts, np.nan)
        return counts.astype(np.int64) if (counts % 1 == 0).all() else counts

    @property
    def totals(self) -> np.ndarray:
        """The cells of each sample, or of the population that the tally was confined to, labelled or not."""
        return self._crosstab.sum(axis=1)

    @cached_property
    def defined(self) -> np.ndarray:
        """Samples x populations: false where a workspace has no such gate for the sample."""
        defined, tree = np.ones(self.counts.shape, bool), self.found.tree
        for at, sample in enumerate(self.samples) if tree else ():
            if tree and sample in tree.adjustments:
                labels = tree.labels
                defined[at] = self.populations.isin([labels[path] for path in tree.gates_of(sample)])
        return defined

    @property
    def frequencies(self) -> np.ndarray:
        """The counts as shares of the totals; NaN for a sample without the parent population."""
        return self.shares("all")

    def wholes(self, share_of: ShareOf) -> np.ndarray:
        """Give the denominators of samples x populations."""
        wholes = self.totals[:, None] * self.defined
        if (own := self.denominators(share_of) != self.whole).any():
            wholes[:, own] = (self._crosstab[:, 1:] @ self.found.parent_holds * self.defined)[:, own]
        return wholes

    def denominators(self, share_of: ShareOf) -> np.ndarray:
        """Name what each population is a share of."""
        if share_of not in ("all", "parent"):
            raise missing("share_of", share_of, ("all", "parent"))
        parents = self.found.parents if share_of == "parent" else None
        return np.array(
            [name or self.whole for name in ([""] * len(self.populations) if parents is None else parents)],
            object,
        )

    def shares(self, share_of: ShareOf) -> np.ndarray:
        """Give the counts as shares of all cells or of their parents; NaN where those are absent."""
        wholes = self.wholes(share_of)
        return self.counts / np.where(wholes > 0, wholes, np.nan)

    def table(self, values: np.ndarray) -> pd.DataFrame:
        """Name the rows and columns of samples x populations."""
        return pd.DataFrame(values, self.samples, self.populations)

    def summarise(self, statistic: str, columns: np.ndarray, layer: str | None) -> np.ndarray:
        """Reduce markers to populations x samples x markers; NaN where there are no cells."""
        if statistic not in STATISTICS:
            raise missing("statistic", statistic, STATISTICS)
        values = adapter.matrix(self.adata, layer)
        means = self.means(values, columns)
        if statistic == "mean":
            return means
        self.warn_of_supercells(statistic)
        everything = np.array_equal(columns, np.arange(values.shape[1]))
        return self.reduce(
            values if everything else values.take(columns, axis=1),
            medians if statistic == "median" else deviations,
        )

    def means(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Average some channels, and refuse values that are not finite."""
        if self.pieces.kinds is not None:
            logger.warning(
                "Some supercells mix these populations. Their counts are exact, but each cell has its "
                "supercell's marker values. For exact means, make the supercells with within=."
            )
        # Averaging every channel in place is quicker than first copying out the wanted ones.
        means = self.reduce(values, group_means)[..., columns]
        self._require_finite(means.reshape(self.counts.size, len(columns)), columns)
        return means

    def reduce(self, values: np.ndarray, reducer: Reducer) -> np.ndarray:
        """Reduce rows x columns to populations x samples x results."""
        values, weights, n_samples = values[self.pieces.rows], self.pieces.weights, len(self.samples)
        parts, order = [], list[int]()
        for numbers, places in self.found.partitions():
            slots = (places * n_samples).astype(np.int32)[self.found.atom_of] + self.piece_sample
            slots[(slots < 0) | (self.piece_sample < 0)] = -1
            parts.append(
                reducer(values, slots, len(numbers) * n_samples, weights).reshape(len(numbers), n_samples, -1)
            )
            order.extend(numbers)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[np.argsort(order)]

    def warn_of_supercells(self, statistic: str) -> None:
        """Say that supercells have kept only their cells' means."""
        if schema.SUPERCELL_SIZE in self.adata.obs and (self.weights != 1).any():
            logger.warning(
                "The %s is that of the supercells' means, which vary less than their cells. "
                "For the cells' own, use the cells, labelled by ck.tl.expand.",
                statistic,
            )

    def sheet(self, columns: Sequence[str]) -> pd.DataFrame:
        """Tabulate ``obs`` columns by sample, and refuse one that varies within a sample."""
        table, runs = {}, adapter.SampleRuns(self.sample_of)
        for name in columns:
            column = adapter.column(self.adata, name)
            table[name] = column.array[runs.firsts]
            if (strays := runs.strays(column) & (self.sample_of >= 0)).any():
                mixed = np.unique(self.sample_of[strays])
                raise InputError(
                    f"Column {name!r} varies within sample {listing(self.samples[mixed], 6)}: the first has "
                    f"{listing(column[self.sample_of == mixed[0]].unique(), 6)}. It must have one value per "
                    "sample. If a file pools several samples, give each its own name in obs['sample']."
                )
        return pd.DataFrame(table, self.samples)

    def whole_sheet(self) -> pd.DataFrame:
        """Tabulate every column of the user's that has one value in each sample."""
        runs, counted, table = adapter.SampleRuns(self.sample_of), self.sample_of >= 0, {}
        start = slice(runs.firsts[0], runs.firsts[0] + 100)
        for name, column in self.adata.obs.items():
            if name == schema.SAMPLE or schema.is_reserved(str(name)):
                continue
            # Most columns that vary do so at once.
            if (
                len(column.array[start][self.sample_of[start] == 0].unique()) == 1
                and not (runs.strays(column) & counted).any()
            ):
                table[name] = column.array[runs.firsts]
        return pd.DataFrame(table, self.samples)

    @cached_property
    def _crosstab(self) -> np.ndarray:
        """Count in one pass: samples x atoms, after a first column of unlabelled cells."""
        width = self.found.n_atoms + 1
        slots = np.multiply(self.piece_sample, width, dtype=np.intp)
        slots += self.found.atom_of
        slots += width + 1  # left-out rows fall in a first row, which is dropped
        if self.found.counted is not None:
            slots *= self.found.counted
        weights = self.pieces.weights if schema.SUPERCELL_SIZE in self.adata.obs else None
        table = np.bincount(slots, weights, (len(self.samples) + 1) * width)
        return table.reshape(-1, width)[1:].astype(float)

    def _require_finite(self, means: np.ndarray, columns: np.ndarray) -> None:
        bad = ~np.isfinite(means) & (self.counts.T.reshape(-1, 1) > 0)
        if bad.any():
            markers = self.adata.var_names[columns[bad.any(axis=0)]]
            samples = self.samples[bad.any(axis=1).reshape(-1, len(self.samples)).any(axis=0)]
            raise InputError(
                f"There are NaN or infinite values in {listing(markers)} of sample {listing(samples)}. "
                "Leave out those cells with mask_obs=, or those markers with markers=."
            )


def medians(values: np.ndarray, slot_of: np.ndarray, n_slots: int, weights: np.ndarray) -> np.ndarray:
    """Reduce to medians."""
    return group_quantiles(values, slot_of, n_slots, 0.5, weights)


def deviations(values: np.ndarray, slot_of: np.ndarray, n_slots: int, weights: np.ndarray) -> np.ndarray:
    """Reduce to standard deviations."""
    means = group_means(values, slot_of, n_slots, weights)
    return group_deviations(values, slot_of, weights, means, group_sizes(slot_of, n_slots, weights))


def tally(
    adata: AnnData,
    groupby: str | pd.Categorical | None,
    mask_obs: adapter.Mask = None,
    parent: Parent = None,
    coarser: str | None = None,
) -> Tally:
    """Sort the cells in the mask. Samples without any are dropped, as are populations outside the parent.

    ``coarser`` is a column of parents, by which the populations are split.
    """
    named = mask_obs if isinstance(mask_obs, str) else None
    cells = pieces(adata, [*slots_behind(adata, groupby), named, coarser] if parent is None else None)
    samples = adapter.samples(adata)
    sample_of, piece_sample = samples.codes, samples.codes[cells.rows]
    if mask_obs is not None:
        rows, sample_of = adapter.mask_rows(adata, mask_obs), np.full_like(sample_of, -1)
        if named and cells.kinds is not None and named in mixed_labels(adata):
            inside = np.asarray(cells.labels(named).isin(["True"]))
            rows, piece_sample = np.asarray(cells.rows)[inside], np.where(inside, piece_sample, -1)
            sample_of[rows] = samples.codes[rows]
        else:
            sample_of[rows] = samples.codes[rows]
            piece_sample = sample_of[cells.rows]
    present = group_sizes(sample_of[adapter.run_starts(sample_of)], len(samples.categories)) > 0
    if not present.any():
        raise InputError("There are no cells to count. Check mask_obs and the filters before this step.")
    if not present.all():
        renumbered = np.append(np.cumsum(present) - 1, -1).astype(sample_of.dtype)
        sample_of, piece_sample = renumbered[sample_of], renumbered[piece_sample]
    found, whole = find_populations(cells, groupby, coarser), ALL_CELLS
    if parent is not None:
        inside, lineage = find_parent(cells, parent)
        found, whole = found.within(inside), str(parent[1] if isinstance(parent, tuple | list) else parent)
        if found.tree is not None and groupby not in adata.obs:
            found = found.only(~found.names.isin(lineage))
        found = found.under(lineage)
    if found.names.empty:
        among = "" if parent is None else f" of {parent!r}"
        raise InputError(f"No cell{among} has a label in {groupby!r}. Label them first.")
    names = samples.categories[present].rename(schema.SAMPLE)
    return Tally(adata, names, sample_of, cells, piece_sample, found, whole)
