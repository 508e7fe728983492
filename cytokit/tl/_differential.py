"""Tests between groups of samples: of how large each population is, and of its markers."""

from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger, progress
from cytokit._study.design import Block, plan_test, uncorrected_layer
from cytokit._study.same_scale import mend_joined
from cytokit._study.tally import Parent, ShareOf, Tally, tally
from cytokit.methods.stats import BinomialMixed, Design, Limma, NegativeBinomial, Propeller, mixed
from cytokit.methods.stats.contrast import Contrast
from cytokit.methods.stats.counts import CountModel
from cytokit.tl._shares import compare_shares
from cytokit.tl._test_tables import FDR_FAMILIES, record_tests, results_table

_COUNT_MODELS = {"negativebinomial": NegativeBinomial, "binomialmixed": BinomialMixed}


def differential_abundance(
    adata: AnnData,
    groupby: str,
    *,
    design: str,
    contrast: Contrast,
    block: Block = None,
    correlation: Literal["each", "consensus"] = "each",
    batch: str | bool = True,
    method: Literal["propeller", "negativebinomial", "binomialmixed"] = "propeller",
    parent: Parent = None,
    share_of: Literal["all", "parent", "both"] | None = None,
    total_key: str | None = None,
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
        The ``obs`` column of populations, or ``"gate"`` for every gate of ``ck.tl.gate``.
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
        One or more columns whose samples are correlated, such as the patient when patients are also compared
        with each other; ``"+ (1 | patient)"`` in the design says the same. A subject column that repeats
        within a group is added by itself, unless this is ``False``.
    correlation
        With a block, ``"each"`` fits every test its own linear mixed model, by REML with Satterthwaite's
        degrees of freedom and no moderation. ``"consensus"`` is limma's duplicate correlation: one for all,
        which gives too small p-values where subjects differ in some markers only.
    batch
        A column of batches, which is added to the design unless that accounts for it already. By default it
        is the one that ``ck.pp.correct_batch`` used. Groups that are confounded with it, with the instrument
        or with its gain are refused. ``False`` adds and checks none of this.
    method
        ``"propeller"``; or one of diffcyt's models of counts: ``"negativebinomial"``, edgeR's likelihood
        ratio test, or ``"binomialmixed"``, a logistic model with a random intercept for each sample. With
        few samples, these two give too many small p-values, as they do in R.
    parent
        The denominator, if not all cells: a population's name in any column of labels, a pair of column
        and name, or the name of a boolean column. Cells without a label in ``groupby`` count towards it.
    share_of
        Where populations form a tree, test each as a share of its own ``"parent"``, of ``"all"`` cells, or
        ``"both"``. A gate's parent is the gate above it, and a cell type's is its lineage. The default is
        ``"parent"`` for gates, and ``"all"`` for other populations.
    total_key
        Test absolute numbers: each sample's shares times this sample column, which counts all its cells or,
        with ``parent``, those of the parent. :func:`total_cells` makes one from beads or the volume. The
        effect is then the natural logarithm of a fold change, and the group means are numbers of cells.
        The variances are not moderated, because all populations share the noise of the totals.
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
    each group's mean proportion as ``mean_<level>``, and ``n_samples``. ``share_of`` is ``"all"``,
    ``"parent"`` or ``"absolute"``, and ``denominator`` names those cells, or the column of totals.
    Where there is no p-value, ``note``
    says why. It also says if samples share a subject that the design did not name.
    The parameters are recorded in ``uns["cytokit"]``.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> question = {"design": "~ batch + condition", "contrast": ("condition", "disease", "healthy")}
    >>> table = ck.tl.differential_abundance(cells, "label", **question)
    >>> table.query("fdr < 0.05")["population"].tolist()
    ['Non-classical monocytes']
    """
    cells = tally(adata, groupby, mask_obs, parent)
    checked = plan_test(cells, design, contrast, block, batch)
    kinds = _denominators(cells, share_of, total_key)
    model = Limma(
        robust=robust,
        trend=trend,
        min_effect=min_effect,
        weigh_by_cells=weigh_by_cells,
        correlation=correlation,
    )
    tester = _abundance_method(method, model, transform, min_cells=min_cells, min_samples=min_samples)
    tests, table = compare_shares(cells, tester, checked, kinds, total_key)
    options = asdict(tester)
    if "model" in options:
        options |= options.pop("model") | {"weigh_by_cells": any(part.weighted for part in tests)}
    details: dict[str, Any] = {
        "method": method,
        "citation": tester.citation,
        "options": options,
        "parent": parent,
    }
    details["model"] = _linear_model(checked, model) if method == "propeller" else method
    details |= {"share_of": kinds, "total_key": total_key}
    return record_tests(adata, "differential_abundance", groupby, table, checked, tests, details)


def _abundance_method(name: str, model: Limma, transform: str, **limits: Any) -> Propeller | CountModel:
    if name == "propeller":
        return Propeller(model=model, transform=transform, **limits)
    if name not in _COUNT_MODELS:
        raise missing("method", name, ["propeller", *_COUNT_MODELS])
    if transform != "logit" or model != Limma(robust=True, weigh_by_cells=None, correlation="each"):
        raise InputError(
            "transform, robust, trend, min_effect, weigh_by_cells and correlation are options of propeller. "
            f"Leave them out with method={name!r}."
        )
    return _COUNT_MODELS[name](**limits)


def _linear_model(design: Design, model: Limma) -> str:
    return "mixed" if design.random and model.correlation == "each" else "limma"


def _denominators(cells: Tally, share_of: str | None, total_key: str | None) -> list[ShareOf]:
    choices: dict[str | None, list[ShareOf]] = {
        "all": ["all"],
        "parent": ["parent"],
        "both": ["parent", "all"],
    }
    if share_of is None:
        return ["parent" if cells.found.tree is not None and total_key is None else "all"]
    if share_of not in choices:
        raise missing("share_of", share_of, choices)
    if total_key is not None and share_of != "all":
        raise InputError(
            "An absolute number is no share of a parent. Pass total_key= or share_of=, not both."
        )
    # Without a tree, both denominators are the same.
    return (
        ["all"]
        if share_of == "both" and (cells.denominators("parent") == cells.whole).all()
        else choices[share_of]
    )


def differential_state(
    adata: AnnData,
    groupby: str | None,
    *,
    design: str,
    contrast: Contrast,
    block: Block = None,
    correlation: Literal["each", "consensus"] = "each",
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
        The ``obs`` column of populations, ``"gate"``, or ``None`` for all cells together.
    design, contrast, block, correlation, batch, robust, trend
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

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> question = {"design": "~ batch + condition", "contrast": ("condition", "disease", "healthy")}
    >>> table = ck.tl.differential_state(cells, "label", **question)
    >>> table.loc[table["p_value"].idxmin(), ["population", "marker"]].tolist()
    ['Classical monocytes', 'pSTAT1']
    """
    if fdr_family not in FDR_FAMILIES:
        raise missing("fdr_family", fdr_family, FDR_FAMILIES)
    mend_joined(adata)
    cells, layer = tally(adata, groupby, mask_obs), layer or uncorrected_layer(adata)
    checked = plan_test(cells, design, contrast, block, batch)
    columns = adapter.marker_columns(adata, markers, schema.STATE_ROLES)
    values = cells.summarise(statistic, columns, layer)
    usable = np.where(cells.counts >= min_cells, cells.counts, 0).T
    model = Limma(
        robust=robust,
        trend=trend,
        min_effect=min_effect,
        weigh_by_cells=weigh_by_cells,
        correlation=correlation,
    )
    populations = progress(range(len(values)), "Testing", unit="population")
    tests = [model.test(values[at], checked, usable[at]) for at in populations]
    names = {
        "population": cells.populations.to_numpy()[:, None],
        "marker": adata.var_names[columns].to_numpy(),
    }
    table = results_table(names, checked, tests, values, usable[..., None] > 0, fdr_family)
    options = asdict(model) | {"statistic": statistic, "min_cells": min_cells, "fdr_family": fdr_family}
    details = {"method": "limma", "citation": model.citation, "options": options, "layer": layer}
    details["model"] = _linear_model(checked, model)
    if details["model"] == "mixed":
        details |= {"method": "mixed", "citation": mixed.CITATION}
    details["weighted"] = weighted = cells.populations[[part.weighted for part in tests]].tolist()
    if weighted and weigh_by_cells is None:
        logger.info(
            "Samples were weighted by their cells in %s, where the smaller group is noisier.",
            listing(weighted),
        )
    return record_tests(adata, "differential_state", groupby, table, checked, tests, details)
