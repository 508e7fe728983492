"""Cells sorted by sample and population, and their summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit.methods.blocks.groups import group_means, group_quantiles, group_sizes
from cytokit.methods.stats.spread import group_deviations

#: A population's name, a column and a name, or the name of a boolean column.
Parent: TypeAlias = str | tuple[str, str] | None

#: Past this, ``groupby`` is a column of measurements or of cell names, given by mistake.
MAX_POPULATIONS = 10_000
STATISTICS = ("mean", "median", "sd")


@dataclass(frozen=True)
class Tally:
    """Each row's sample and population, by number. Left-out rows have -1."""

    adata: AnnData
    samples: pd.Index
    populations: pd.Index
    sample_of: np.ndarray
    population_of: np.ndarray
    in_parent: np.ndarray | None

    @cached_property
    def weights(self) -> np.ndarray:
        """The cells that each row stands for."""
        return adapter.weights(self.adata)

    @cached_property
    def slot_of(self) -> np.ndarray:
        """Each row's place in a flattened table of populations x samples."""
        slots = self.population_of.astype(np.int32) * len(self.samples) + self.sample_of
        slots[(self.population_of < 0) | (self.sample_of < 0)] = -1
        return slots

    @property
    def counts(self) -> np.ndarray:
        """The cells of samples x populations."""
        return self._crosstab[:, 1:]

    @property
    def totals(self) -> np.ndarray:
        """The cells of each sample's parent population, labelled or not."""
        return self._crosstab.sum(axis=1)

    @property
    def frequencies(self) -> np.ndarray:
        """The counts as shares of the totals; NaN for a sample without the parent population."""
        return self.counts / np.where(self.totals > 0, self.totals, np.nan)[:, None]

    def table(self, values: np.ndarray) -> pd.DataFrame:
        """Name the rows and columns of samples x populations."""
        return pd.DataFrame(values, self.samples, self.populations)

    def summarise(self, statistic: str, columns: np.ndarray, layer: str | None) -> np.ndarray:
        """Reduce markers to populations x samples x markers; NaN where there are no cells."""
        if statistic not in STATISTICS:
            raise missing("statistic", statistic, STATISTICS)
        values, n_slots = adapter.matrix(self.adata, layer), self.counts.size
        # Averaging every channel in place is quicker than first copying out the wanted ones.
        means = group_means(values, self.slot_of, n_slots, self.weights)
        result = means[:, columns]
        self._require_finite(result, columns)
        if statistic != "mean" and (self.weights != 1).any():
            logger.warning(
                "The %s is that of the supercells' means, which vary less than their cells. "
                "For the cells' own, use the cells, labelled by ck.tl.expand.",
                statistic,
            )
        if statistic == "median":
            everything = np.array_equal(columns, np.arange(values.shape[1]))
            wanted = values if everything else values.take(columns, axis=1)
            result = group_quantiles(wanted, self.slot_of, n_slots, 0.5, self.weights)
        elif statistic == "sd":
            sizes = self.counts.T.ravel()
            result = group_deviations(values, self.slot_of, self.weights, means, sizes)[:, columns]
        return result.reshape(len(self.populations), len(self.samples), len(columns))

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

    @cached_property
    def _crosstab(self) -> np.ndarray:
        """Count in one pass: samples x populations, after a first column of unlabelled cells."""
        width = len(self.populations) + 1
        slots = np.multiply(self.sample_of, width, dtype=np.intp)
        slots += self.population_of
        slots += width + 1  # left-out rows fall in a first row, which is dropped
        if self.in_parent is not None:
            slots *= self.in_parent
        weights = self.weights if schema.SUPERCELL_SIZE in self.adata.obs else None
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


def tally(
    adata: AnnData, groupby: str | pd.Categorical | None, mask_obs: adapter.Mask = None, parent: Parent = None
) -> Tally:
    """Sort the cells in the mask. Samples without any are dropped, as are populations outside the parent."""
    samples = adapter.samples(adata)
    sample_of = samples.codes
    if mask_obs is not None:
        rows, sample_of = adapter.mask_rows(adata, mask_obs), np.full_like(sample_of, -1)
        sample_of[rows] = samples.codes[rows]
    present = group_sizes(sample_of[adapter.run_starts(sample_of)], len(samples.categories)) > 0
    if not present.any():
        raise InputError("There are no cells to count. Check mask_obs and the filters before this step.")
    if not present.all():
        sample_of = np.append(np.cumsum(present) - 1, -1).astype(sample_of.dtype)[sample_of]
    labels = _labels(adata, groupby)
    in_parent = None if parent is None else _parent_mask(adata, parent)
    if in_parent is not None:
        labels = pd.Categorical.from_codes(np.where(in_parent, labels.codes, -1), labels.categories)
        labels = labels.remove_unused_categories()
    if labels.categories.empty:
        among = "" if parent is None else f" of {parent!r}"
        raise InputError(f"No cell{among} has a label in {groupby!r}. Label them first.")
    names = samples.categories[present].rename(schema.SAMPLE)
    return Tally(adata, names, labels.categories.rename("population"), sample_of, labels.codes, in_parent)


def _labels(adata: AnnData, groupby: str | pd.Categorical | None) -> pd.Categorical:
    if groupby is None:
        return pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), ["all"])
    if isinstance(groupby, pd.Categorical):
        return groupby
    labels = adapter.categorical(adata, groupby)
    if len(labels.categories) > MAX_POPULATIONS:
        raise InputError(
            f"obs[{groupby!r}] has {len(labels.categories):,} values, and at most {MAX_POPULATIONS:,} "
            "populations are tabulated. Name a column of clusters, gates or cell types."
        )
    return labels


def _parent_mask(adata: AnnData, parent: str | tuple[str, str]) -> np.ndarray:
    """Find a population's cells, in whichever column of labels has its name."""
    if isinstance(parent, tuple | list):
        if len(parent) != 2:
            raise InputError(f"parent= takes one population, or a column and a population, not {parent!r}.")
        key, name = parent
        labels = adapter.categorical(adata, key)
        if str(name) not in labels.categories:
            raise missing(f"{key!r} population", name, labels.categories)
        return labels == str(name)
    parent = str(parent)  # clusters are named by numbers
    if parent in adata.obs and pd.api.types.is_bool_dtype(adata.obs[parent]):
        return adata.obs[parent].to_numpy(bool, na_value=False)
    levels = {
        key: pd.Categorical(column).categories.astype(str)
        for key, column in adata.obs.items()
        if column.dtype.kind == "O" and key not in (schema.SAMPLE, schema.SUPERCELL)
    }
    masks = {key: _parent_mask(adata, (key, parent)) for key, names in levels.items() if parent in names}
    if not masks:
        raise missing("population", parent, (name for names in levels.values() for name in names[:200]))
    first, *others = masks.values()
    if any((other != first).any() for other in others):
        raise InputError(
            f"The columns {listing(masks)} each have a population {parent!r}. "
            f"Say which, as in parent={(next(iter(masks)), parent)!r}."
        )
    return first
