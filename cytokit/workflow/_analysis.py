"""The counts and tests of each kind of population."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, tl
from cytokit._core import adapter, schema
from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._study.design import evident_question, plan_test
from cytokit._study.tally import Tally, tally
from cytokit._study.totals import numbers_of_cells
from cytokit.methods.gates import GateTree

GATE, LINEAGE, CELL_TYPE = "gate", "lineage", "cell_type"

#: A large study's layer of the means of all the cells that each row stands in for.
CELL_MEANS = "cell_means"

_NO_STATES = ["population", "marker", "effect", "ci_low", "ci_high", "statistic", "p_value", "fdr", "note"]


@dataclass(frozen=True)
class Comparison:
    """A design and a contrast that the samples can answer."""

    design: str
    contrast: Any
    batch: str | bool
    total_key: str | None
    formula: str  # the design, with what the tests add to it
    condition: str  # the column that the plots group by
    pairing: str | None
    groups: dict[str, list[str]]  # the samples of each compared group
    contrasts: dict[str, list[str]]  # the groups of each test, the control first


def plan_comparison(
    cells: AnnData,
    design: str | None,
    contrast: str | Sequence[str] | None,
    batch: str | bool = True,
    total_key: str | None = None,
) -> Comparison | None:
    """Put the question to some cells of each sample, to refuse at once what the tests would refuse."""
    if design is None and contrast is None:
        if question := evident_question(tally(cells, None).whole_sheet()):
            return _unasked(cells, *question, batch, total_key)
        if total_key is None:
            return None
    if design is None or contrast is None:
        raise InputError("Tests need both design= and contrast=. Give both, or no option of the tests.")
    checked = plan_test(samples := tally(cells, None), design, contrast, batch=batch)
    if total_key is not None:
        numbers_of_cells(samples, total_key)
    groups = {name: list(samples.samples[members]) for name, members in checked.groups.items() if name}
    contrasts = {test.name: [name for name in test.groups if name] for test in checked.comparisons}
    contrasts = {name: own[::-1] if " vs " in name else own for name, own in contrasts.items()}
    formula, condition = str(checked.formula), checked.tested[0]
    return Comparison(
        design, contrast, batch, total_key, formula, condition, checked.pairing, groups, contrasts
    )


def _unasked(
    cells: AnnData, design: str, contrast: Sequence[str], batch: str | bool, total_key: str | None
) -> Comparison | None:
    """Compare the sheet's groups. Nobody asked for that, so samples that cannot answer stop nothing."""
    try:
        comparison = plan_comparison(cells, design, contrast, batch, total_key)
    except InputError as error:
        if total_key is not None:
            raise
        logger.warning("The groups of %r are not compared. %s", contrast[0], error)
        return None
    logger.info("No design was given, so the groups of %r are compared.", contrast[0])
    return comparison


def trunk(tree: GateTree) -> tuple[str, ...]:
    """Give the path of the last gate that all the others pass through, such as the live cells."""
    path: tuple[str, ...] = ()
    while len(children := [child for child in tree.paths if child[:-1] == path]) == 1:
        path = children[0]
    return path


def label_keys(adata: AnnData) -> list[str]:
    """List what holds populations: the gates, lineages, cell types and clusters."""
    columns = [name for name in (LINEAGE, CELL_TYPE, schema.CLUSTER) if name in adata.obs]
    return [GATE] * (f"{GATE}_members" in adata.obsm) + [
        name for name in columns if adata.obs[name].notna().any()
    ]


def shared_gate(supercells: AnnData) -> np.ndarray | None:
    """Mark the supercells in the `trunk` of their gates, if they have one."""
    if GATE not in label_keys(supercells) or not (path := trunk(get.gates(supercells))):
        return None
    return get.gate_mask(supercells, path).to_numpy()


@dataclass(frozen=True)
class Analysis:
    """Labelled cells or supercells, and what is asked of them."""

    adata: AnnData
    keys: list[str]
    comparison: Comparison | None
    mask: str | None = None

    @property
    def tree(self) -> GateTree:
        """The gates, of which there may be none."""
        return get.gates(self.adata) if GATE in self.keys else GateTree()

    def within(self, key: str) -> tuple[str, str] | None:
        """Name the gate whose cells are the whole for a kind of population, if it is not all of them."""
        tree = self.tree
        if not (path := trunk(tree)) or (key == GATE and len(path) == len(tree)):
            return None
        if key != GATE and self.adata.obs[key][~get.gate_mask(self.adata, path).to_numpy()].notna().any():
            return None
        return GATE, tree.labels[path]

    def tally(self, key: str) -> Tally:
        """Count a kind of population."""
        return tally(self.adata, key, self.mask, self.within(key))

    def scaled_totals(self, shares: pd.Series) -> "Analysis":
        """Let the column of totals, which counts whole samples, count only a parent with these shares."""
        if not (self.comparison and (key := self.comparison.total_key)):
            return self
        samples = adapter.samples(self.adata)
        totals = pd.to_numeric(self.adata.obs[key].astype(object)).to_numpy(float)
        self.adata.obs[own := f"{key}_in_parent"] = (
            totals * shares[samples.categories].to_numpy()[samples.codes]
        )
        return replace(self, comparison=replace(self.comparison, total_key=own))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Count the populations and, if there is a comparison, test their abundance and state."""
        counts = {
            key: get.counts(self.adata, key, mask_obs=self.mask)
            .rename_axis(index=schema.SAMPLE, columns="population")
            .stack()
            .reset_index(name="count")
            for key in self.keys
        }
        tables = {"counts": self._stack(counts)}
        if asked := self.comparison:
            options: dict[str, Any] = {
                "design": asked.design,
                "contrast": asked.contrast,
                "batch": asked.batch,
            }
            options["mask_obs"] = self.mask
            tables["abundance"] = self._stack({key: self._abundance(key, options) for key in self.keys})
            states = {schema.CLUSTER: pd.DataFrame(columns=_NO_STATES)}
            if np.isin(adapter.channel_roles(self.adata), schema.STATE_ROLES).any():
                options["layer"] = CELL_MEANS if CELL_MEANS in self.adata.layers else None
                states = {key: tl.differential_state(self.adata, key, **options) for key in self.keys}
            tables["states"] = self._stack(states)
        return tables

    def _abundance(self, key: str, options: dict[str, Any]) -> pd.DataFrame:
        assert self.comparison is not None
        total_key = self.comparison.total_key
        whole: dict[str, Any] = {"total_key": total_key} if total_key else {"share_of": "both"}
        table = tl.differential_abundance(self.adata, key, parent=self.within(key), **whole, **options)
        if key != GATE:  # their shares of all cells are what is usually asked for
            table = table.sort_values("share_of", kind="stable")
        return table.drop_duplicates(["population", "contrast", "denominator"])

    def _stack(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Join the tables of several kinds of population, with a column ``labels`` that tells them apart."""
        layers = {label: f"{schema.GATE_LAYER}{len(path)}" for path, label in self.tree.labels.items()}
        parts = [
            table.assign(labels=table["population"].map(layers) if key == GATE else key)
            for key, table in tables.items()
        ]
        for part in parts:
            part.attrs = {}
        return pd.concat(parts, ignore_index=True)
