"""The table that both differential tests give, and its record."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import provenance
from cytokit._core.log import logger
from cytokit._study.populations import population_colours
from cytokit.methods.stats import Design, benjamini_hochberg
from cytokit.methods.stats.limma import STATISTICS, Tests

#: From the widest to the narrowest: each fixes one more axis of contrasts x populations x markers.
FDR_FAMILIES = ("all", "contrast", "population")


def results_table(
    names: dict[str, np.ndarray],
    design: Design,
    tests: list[Tests],
    values: np.ndarray,
    present: np.ndarray,
    family: str,
) -> pd.DataFrame:
    """List the results of models x samples x features. Columns broadcast to contrasts x models x features."""
    statistics = np.stack([part.statistics for part in tests], axis=1)
    shape = statistics.shape[:-1]
    contrasts = np.array([test.name for test in design.comparisons], object)
    columns = names | {"contrast": contrasts[:, None, None]}
    columns |= {name: statistics[..., at] for at, name in enumerate(STATISTICS)}
    family_size = prod(shape[FDR_FAMILIES.index(family) :])
    families = columns["p_value"].reshape(-1, family_size)
    columns["fdr"] = np.reshape([benjamini_hochberg(p_values) for p_values in families], shape)
    for group, members in design.groups.items():
        used = present[:, members]
        totals, sizes = values[:, members].sum(axis=1, where=used), used.sum(axis=1)
        columns[f"mean_{group}" if group else "mean"] = totals / np.where(sizes, sizes, np.nan)
    columns["n_samples"] = present.sum(axis=1)
    columns["note"] = np.stack([part.notes for part in tests], axis=1)
    return pd.DataFrame({name: np.broadcast_to(column, shape).ravel() for name, column in columns.items()})


def record_tests(
    adata: AnnData,
    step: str,
    groupby: str | None,
    table: pd.DataFrame,
    design: Design,
    tests: list[Tests],
    details: dict[str, Any],
) -> pd.DataFrame:
    details = {
        "groupby": groupby,
        "design": str(design.formula),
        "contrast": [comparison.name for comparison in design.comparisons],
        "slopes": design.slopes,
        **details,
    }
    details["cautions"] = design.cautions
    for caution in design.cautions:
        logger.warning("In this test, %s.", caution)
    if design.cautions:
        table.loc[table["note"] == "", "note"] = "; ".join(design.cautions)
    if design.random:
        details["block_correlation"] = [
            None if np.isnan(part.correlation) else part.correlation for part in tests
        ]
    table.attrs.update(details, colours=population_colours(adata, groupby))
    slopes = f", with a slope for {', '.join(design.slopes)}" if design.slopes else ""
    outcome = (
        f"{table['p_value'].count():,} of {len(table):,} rows tested on {len(design.samples):,} samples by "
        f"{design.formula}{slopes}; {(table['fdr'] < 0.05).sum():,} at FDR < 0.05"
    )
    if adata.is_view:  # a record would turn it into a copy
        logger.info("%s: %s", step, outcome)
    else:
        provenance.record(adata, f"{step}:{groupby}", outcome, **details)
    return table
