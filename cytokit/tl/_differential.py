"""Tests between groups of samples: of how large each population is, and of its markers."""

from dataclasses import asdict
from math import prod
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, colours, provenance, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import listing, missing
from cytokit._core.log import logger, progress
from cytokit._study.design import plan_test, uncorrected_layer
from cytokit._study.same_scale import mend_joined
from cytokit._study.tally import Parent, tally
from cytokit.methods.stats import Design, Limma, Propeller, benjamini_hochberg, cautions
from cytokit.methods.stats.contrast import Contrast
from cytokit.methods.stats.limma import STATISTICS, Tests

#: From the widest to the narrowest: each fixes one more axis of contrasts x populations x markers.
FDR_FAMILIES = ("all", "contrast", "population")


def differential_abundance(
    adata: AnnData,
    groupby: str,
    *,
    design: str,
    contrast: Contrast,
    block: str | None = None,
    batch: str | bool = True,
    parent: Parent = None,
    transform: Literal["logit", "arcsine"] = "logit",
    robust: bool = True,
    trend: bool = False,
    min_effect: float = 0.0,
    weigh_by_cells: bool | None = None,
    min_cells: int = 3,
    min_samples: int | None = None,
    mask_obs: Mask = None,
    layer: str | None = None,
) -> pd.DataFrame:
    """Test whether each population's share of the cells differs between samples, by propeller.

    Each sample's proportions are transformed and tested with limma's moderated linear model (Phipson et
    al. 2022, Bioinformatics 38:4720). Samples are the replicates. Counts are of cells, also on supercells.

    Parameters
    ----------
    groupby
        The ``obs`` column of populations.
    design
        A formula over ``obs`` columns that are constant within each sample: ``"~ patient + condition"``.
    contrast
        What to test, in words:

        - ``("condition", "treated", "control")``: the first level minus the second;
        - ``("condition", "pairs")``: each pair of levels;
        - ``("condition", "any")``: any difference among the levels, by an F-test;
        - ``("age", "slope")``: the change per unit of a quantity;
        - ``"condition:genotype"``: an interaction;
        - ``("condition", "treated", "control", "genotype", "KO", "WT")``: a difference of differences;
        - ``("condition", "treated", "control", "genotype", "KO")``: a difference within one level.
    block
        A column whose samples are correlated, such as the patient when patients are also compared with
        each other. It is fitted by duplicate correlation; ``"+ (1 | patient)"`` in the design says the same.
    batch
        A column of batches, which is added to the design unless that accounts for it already. By default it
        is the one that ``ck.pp.correct_batch`` used. Groups that are confounded with it, with the instrument
        or with its gain are refused. ``False`` adds and checks none of this.
    parent
        The denominator, if not all cells: a population's name in any column of labels, a pair of column
        and name, or the name of a boolean column. Cells without a label in ``groupby`` count towards it.
    transform
        The log odds, or the arcsine of the square root.
    robust, trend
        Guard the moderation against outlying variances, and let it follow the mean.
    min_effect
        Test that the effect exceeds this size, on the transformed scale (TREAT).
    weigh_by_cells
        Give each count less weight the fewer cells are expected in it, as far as the residuals show that it
        is noisier, and take out the bias of small counts. This is cytokit's own addition. By default it is
        made only if one side of the contrast has far fewer cells than the other, where propeller's
        p-values are too small; ``False`` never makes it.
    min_cells, min_samples
        A population is tested if it has ``min_cells`` in ``min_samples`` of the compared samples: by
        default half as many as the smallest group has, and at least 2. Unless ``min_samples`` is given,
        it is also not tested if the zeros of small samples would mimic an effect of one standard error.
    mask_obs
        The cells to use. A sample without any is left out.
    layer
        Counts depend on no layer. It is accepted so that both tests can take the same arguments.

    Returns
    -------
    A row per ``population`` and ``contrast``: the ``effect`` on the transformed scale with its 95% limits
    ``ci_low`` and ``ci_high``, the moderated t or F ``statistic``, ``p_value``, ``fdr`` over the whole table,
    each group's mean proportion as ``mean_<level>``, and ``n_samples``. Where there is no p-value, ``note``
    says why. The parameters are recorded in ``uns["cytokit"]``.
    """
    cells = tally(adata, groupby, mask_obs, parent)
    checked = plan_test(cells, design, contrast, block, batch)
    if weigh_by_cells is None and (doubt := cautions.lopsided_cells(checked, cells.totals)):
        logger.warning(doubt)
        weigh_by_cells = True
    model = Limma(robust=robust, trend=trend, min_effect=min_effect, weigh_by_cells=bool(weigh_by_cells))
    method = Propeller(model=model, transform=transform, min_cells=min_cells, min_samples=min_samples)
    tests = method.test(cells.counts, cells.totals, checked)
    names = {"population": cells.populations.to_numpy()}
    table = _table(names, checked, [tests], cells.frequencies[None], cells.totals[None] > 0, "all")
    options = asdict(model) | {"transform": transform, "min_cells": min_cells, "min_samples": min_samples}
    details = {"method": "propeller", "citation": method.citation, "options": options, "parent": parent}
    return _record(adata, "differential_abundance", groupby, table, checked, [tests], details)


def differential_state(
    adata: AnnData,
    groupby: str | None,
    *,
    design: str,
    contrast: Contrast,
    block: str | None = None,
    batch: str | bool = True,
    statistic: Literal["mean", "median"] = "mean",
    min_cells: int = 10,
    fdr_family: Literal["all", "population", "contrast"] = "all",
    robust: bool = False,
    trend: bool = False,
    min_effect: float = 0.0,
    weigh_by_cells: bool | None = None,
    markers: Markers = None,
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Test whether each marker differs between samples within each population, by pseudobulk limma.

    A marker is reduced to one value per sample and population. Each population then gets its own linear
    model, with variances moderated across its markers (Smyth 2004, Stat Appl Genet Mol Biol 3:3).

    Parameters
    ----------
    groupby
        The ``obs`` column of populations, or ``None`` for all cells together.
    design, contrast, block, batch, robust, trend
        As for :func:`differential_abundance`.
    statistic
        A sample's value. On supercells the mean is that of their cells, but the median is not.
    min_cells
        A sample with fewer cells of a population is left out of that population's tests.
    fdr_family
        The tests that the FDR is taken over: the whole table, each population's markers for each
        contrast, or all tests of each contrast.
    min_effect
        Test that the effect exceeds this size, on the scale of the values (TREAT).
    weigh_by_cells
        Give samples with few cells less weight, as far as the residuals show that they are noisier. By
        default this is done only in a population whose errors would otherwise be much too small, because
        its noisy samples are those of the smaller group; the log names it. ``False`` is plain limma.
    markers
        By default the state markers.
    layer
        By default ``X`` or, after ``ck.pp.correct_batch``, the values from before it: correction makes
        samples depend on each other, and would give false findings.

    Returns
    -------
    A row per ``population``, ``marker`` and ``contrast``, with the columns of :func:`differential_abundance`.
    The ``effect`` is the first level minus the second, on the scale of ``X`` or the layer.
    """
    if fdr_family not in FDR_FAMILIES:
        raise missing("fdr_family", fdr_family, FDR_FAMILIES)
    mend_joined(adata)
    cells, layer = tally(adata, groupby, mask_obs), layer or uncorrected_layer(adata)
    checked = plan_test(cells, design, contrast, block, batch)
    columns = adapter.marker_columns(adata, markers, schema.STATE_ROLES)
    values = cells.summarise(statistic, columns, layer)
    usable = np.where(cells.counts >= min_cells, cells.counts, 0).T
    model = Limma(robust=robust, trend=trend, min_effect=min_effect, weigh_by_cells=weigh_by_cells)
    populations = progress(range(len(values)), "Testing", unit="population")
    tests = [model.test(values[at], checked, usable[at]) for at in populations]
    names = {
        "population": cells.populations.to_numpy()[:, None],
        "marker": adata.var_names[columns].to_numpy(),
    }
    table = _table(names, checked, tests, values, usable > 0, fdr_family)
    options = asdict(model) | {"statistic": statistic, "min_cells": min_cells, "fdr_family": fdr_family}
    details = {"method": "limma", "citation": model.citation, "options": options, "layer": layer}
    details["weighted"] = weighted = cells.populations[[part.weighted for part in tests]].tolist()
    if weighted and weigh_by_cells is None:
        logger.info(
            "Samples were weighted by their cells in %s, where the smaller group is noisier.",
            listing(weighted),
        )
    return _record(adata, "differential_state", groupby, table, checked, tests, details)


def _table(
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
        used = present[:, members, None]
        totals, sizes = values[:, members].sum(axis=1, where=used), used.sum(axis=1)
        columns[f"mean_{group}" if group else "mean"] = totals / np.where(sizes, sizes, np.nan)
    columns["n_samples"] = present.sum(axis=1, keepdims=True)
    columns["note"] = np.stack([part.notes for part in tests], axis=1)
    return pd.DataFrame({name: np.broadcast_to(column, shape).ravel() for name, column in columns.items()})


def _record(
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
    if design.blocks is not None:
        details["block_correlation"] = [
            None if np.isnan(part.correlation) else part.correlation for part in tests
        ]
    table.attrs.update(details, colours=colours.label_colours(adata, groupby) if groupby else {})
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
