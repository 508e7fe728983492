"""Naming cells with a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, colours, provenance
from cytokit._core.adapter import Mask, Selection
from cytokit._core.errors import InputError, listing
from cytokit._core.labellings import LabelModel, has_model, keep_model, lineage_key
from cytokit._core.log import logger
from cytokit._core.method import Registry, describe
from cytokit._core.parallel import map_samples, use_cores
from cytokit._study.atlas import atlas_model
from cytokit._study.same_scale import on_scales
from cytokit.methods.annotate.atlas.estimator import AtlasLabeller, Reading
from cytokit.methods.autogate import GateClassifier
from cytokit.methods.blocks.labelling import UNKNOWN, Labeller, Labels, likeliest
from cytokit.methods.transfer import ProfileTransfer
from cytokit.tl._labels.inputs import MarkerMap, find_channels, require_same_scale

_MANY_UNKNOWN = 0.25


def assign_labels(
    adata: AnnData,
    model: LabelModel,
    *,
    layer: str | None = None,
    marker_map: MarkerMap = None,
    mask_obs: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name the cells of new files with a model from `autogate`, `annotate` or `transfer_labels`.

    Parameters
    ----------
    adata
        Cells or supercells with all of the model's markers, transformed as those of the fit were.
    model
        From ``ck.get.label_model`` or ``ck.io.read_model``.
    layer, marker_map, mask_obs, n_jobs, copy
        As in `autogate`.
    key_added
        The column to write, if not the one that the model first wrote.

    Returns
    -------
    The slots that `autogate` writes.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> first, later = (cells[cells.obs["sample"] == name].copy() for name in ("D01", "D02"))
    >>> ck.tl.annotate(first)
    >>> ck.tl.assign_labels(later, ck.get.label_model(first, "cell_type"))
    """
    if not isinstance(model, LabelModel):
        raise InputError("model takes what ck.get.label_model or ck.io.read_model gives for a labelling.")
    matches = find_channels(adata, list(model.markers), marker_map)
    if len(lacking := matches["reference"][matches["marker"].isna()]):
        raise InputError(
            f"The model needs {listing(lacking)}, which these cells lack. "
            "Pair them with marker_map=, or fit again on the markers that both have."
        )
    cells = adapter.select(adata, layer=layer, markers=matches["marker"], mask_obs=mask_obs)
    cells = on_scales(adata, cells, layer, model.scales)
    require_same_scale(cells.values, model.magnitude)
    model = replace(model, key=key_added or model.key, matches=matches)
    return write_labels(adata, cells, model, "assign_labels", n_jobs, copy, layer=layer)


def own_estimator(methods: Registry, method: Any, seed: int) -> Any:
    """Resolve a method for a task that no other library's estimator can do."""
    estimator = methods.resolve(method, seed=seed)
    if not isinstance(estimator, tuple(methods.values())):
        classes = listing(kind.__name__ for kind in methods.values())
        raise InputError(f"method= takes one of {listing(methods)}, or a configured {classes}.")
    return estimator


def write_labels(
    adata: AnnData,
    cells: Selection,
    model: LabelModel,
    step: str,
    n_jobs: int | None,
    copy: bool,
    **params: object,
) -> AnnData | None:
    """Label the cells, then write the labels, their confidence, the model and the record of the step."""
    with use_cores(n_jobs):
        reading = model.estimator.read(cells.values) if isinstance(model.estimator, AtlasLabeller) else None
        codes, scores = _label(model.estimator, cells) if reading is None else reading[:2]
    if isinstance(model.estimator, GateClassifier | ProfileTransfer):
        _explain_unknown(cells, codes == UNKNOWN)
    codes[codes >= len(model.populations)] = UNKNOWN  # the class of ungated cells
    adata, key = adapter.writable(adata, copy, model.key), model.key
    labels, ours = cells.labels(codes, model.populations), _own_columns(adata, key)
    for column in [key] if reading is None else [key, lineage_key(key)]:
        if column in adata.obs and column not in ours:
            adata.obs[f"{column}_previous"] = adata.obs[column]
            logger.info("The obs[%r] that was there is now obs[%r]", column, f"{column}_previous")
    if reading is not None:
        labels = adapter.used_labels(labels)
        _write_lineages(adata, cells, model, reading)
    else:  # the atlas's other columns would no longer match
        for column in adata.obs.columns.intersection(ours[1:]):
            del adata.obs[column]
    colours.write_labels(adata, key, labels)
    adata.obs[f"{key}_score"] = cells.spread(scores, np.nan)
    keep_model(adata, key, model)

    shares = np.bincount(codes + 1, cells.weights, len(model.populations) + 1) / cells.weights.sum()
    if len(absent := model.populations[shares[1:] == 0]) and reading is None:
        # A reference is expected to hold populations that a sample lacks; a typed table is not.
        (logger.warning if step == "annotate" else logger.info)("No cell was given to %s", listing(absent, 5))
    dropped = model.matches[model.matches["match"] == "dropped"]
    provenance.record(
        adata,
        f"{step}:{key}",
        f"{len(model.populations) - len(absent)} populations from {len(model.markers)} markers in "
        f"obs[{key!r}]; {shares[0]:.1%} of the cells are unknown",
        **describe(model.estimator),
        markers=cells.markers,
        dropped_markers=[name for name in dropped[["marker", "reference"]].to_numpy().flat if pd.notna(name)],
        populations=model.populations,
        unknown=shares[0],
        **params,
    )
    return adata if copy else None


def _explain_unknown(cells: Selection, is_unknown: np.ndarray) -> None:
    """Warn of samples with many unknown cells, and say what their pattern points to."""
    shares = pd.Series(
        {
            name: np.average(is_unknown[rows], weights=cells.weights[rows])
            for name, rows in cells.by_sample.items()
        }
    )
    if len(many := shares[shares > _MANY_UNKNOWN]):
        cause = (
            "Most other samples are known, so check these for other staining or an unusual population."
            if len(many) < len(shares) / 2
            else "Probably the reference lacks a population, or debris and dead cells were gated out of it: "
            "pass mask_obs= to leave those out here too."
        )
        logger.warning(
            "Up to %.0f%% of the cells are unknown in %s. %s", 100 * many.max(), listing(many.index), cause
        )


def _own_columns(adata: AnnData, key: str) -> list[str]:
    """List the columns that an earlier labelling under this key wrote."""
    if not has_model(adata, key):
        return []
    return (
        [key, lineage_key(key), f"{lineage_key(key)}_score", f"{key}_doublet"]
        if atlas_model(adata, key)
        else [key]
    )


def _write_lineages(adata: AnnData, cells: Selection, model: LabelModel, reading: Reading) -> None:
    numbers, names = pd.factorize(model.estimator.types_["lineage"])
    lineages, key = cells.labels(np.append(numbers, UNKNOWN)[reading.types], names), lineage_key(model.key)
    colours.write_labels(adata, key, adapter.used_labels(lineages))
    adata.obs[f"{key}_score"] = cells.spread(reading.lineage_scores, np.nan)
    adata.obs[f"{model.key}_doublet"] = cells.spread(reading.doublets, False)


def _label(estimator: Any, cells: Selection) -> Labels:
    if not isinstance(estimator, Labeller):
        columns, scores = likeliest(estimator.predict_proba(cells.values))
        return estimator.classes_[columns].astype(np.int32), scores
    if not estimator.per_sample:
        return estimator.label(cells.values, cells.weights)
    found = map_samples(
        lambda _, rows: estimator.label(cells.values[rows], cells.weights[rows]),
        cells.by_sample,
        size=adapter.count_rows,
        title="Labelling",
    )
    codes, scores = np.empty(len(cells.values), np.int32), np.empty(len(cells.values), np.float32)
    for sample, rows in cells.by_sample.items():
        codes[rows], scores[rows] = found[sample]
    return codes, scores
