"""Naming cells from gated samples."""

from typing import Any, Literal

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, missing
from cytokit._core.labellings import LabelModel
from cytokit._core.layers import spares_x
from cytokit._core.method import weight_argument
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._study.same_scale import on_scales, scales_of
from cytokit.methods.autogate import METHODS, GateClassifier
from cytokit.tl._labels.assign import write_labels
from cytokit.tl._labels.inputs import (
    MarkerMap,
    magnitude,
    reference_labels,
    require_same_scale,
    shared_markers,
)


@spares_x
def autogate(
    adata: AnnData,
    reference: AnnData,
    label_key: str,
    *,
    method: Any = None,
    ungated: Literal["ignore", "learn"] = "ignore",
    layer: str | None = None,
    markers: Markers = None,
    marker_map: MarkerMap = None,
    mask_obs: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Learn populations from gated samples, and name the cells of others.

    Parameters
    ----------
    adata
        Cells or supercells to name. Each sample is labelled by itself.
    reference
        Gated cells, transformed in the same way.
    label_key
        The reference's column of populations, such as ``"gate_layer2"``.
    method
        ``"forest"`` (the default), ``"lda"`` (Abdelaal et al. 2019), ``"deepcytof"`` (Li et al. 2017), or a
        configured classifier of ours or of scikit-learn's.
    ungated
        ``"learn"`` takes the cells that a gated sample left without a label as a class of their own, whose
        members are unknown. That reproduces the gates' edges, and so their frequencies.
    layer
        The values to use instead of ``X``, in both objects.
    markers
        The markers to use, if the reference has them, instead of those whose role is ``type`` or ``marker``.
    marker_map
        Pairs of names for markers that do not match by themselves. ``None`` leaves a marker out.
    mask_obs
        The cells to name. The others get no label.
    key_added
        The column to write, if not ``label_key``.
    rng
        The seed.
    n_jobs
        The cores to use. The result does not depend on them.
    copy
        Return a changed copy instead.

    Returns
    -------
    ``obs[key]``, missing where a cell is unknown, and its confidence from 0 to 1 in ``obs[key + "_score"]``.
    A column of that name from elsewhere is kept as ``obs[key + "_previous"]``. ``ck.get.label_model`` gives
    the fitted model and ``ck.get.marker_matches`` the markers that were used and dropped.

    Examples
    --------
    Learn from one gated sample, and name the cells of all.

    >>> cells = ck.datasets.example()
    >>> gated = cells[cells.obs["sample"] == "D01"]
    >>> ck.tl.autogate(cells, gated, "label", key_added="learnt")
    >>> agreement = ck.get.confusion(cells, "label", "learnt")
    """
    if ungated not in ("ignore", "learn"):
        raise missing("choice of ungated=", ungated, ["ignore", "learn"])
    labels, key = reference_labels(reference, label_key), key_added or label_key
    if reference is adata and key == label_key and not copy:
        raise InputError(f"The result would replace the gates in obs[{key!r}]. Name another with key_added=.")
    seed = resolve_seed(rng)
    estimator = METHODS.resolve(method, seed=seed)
    if not isinstance(estimator, GateClassifier) and not hasattr(estimator, "predict_proba"):
        raise InputError(f"{type(estimator).__name__} has no predict_proba, so it cannot give a confidence.")
    matches = shared_markers(adata, markers, _measured(reference, markers), marker_map)
    pairs = matches.dropna()
    cells = adapter.select(adata, layer=layer, markers=pairs["marker"], mask_obs=mask_obs)

    codes = labels.codes.astype(np.int32)
    if ungated == "learn":
        samples = adapter.samples(reference).codes
        codes[(codes < 0) & np.isin(samples, np.unique(samples[codes >= 0]))] = len(labels.categories)
    mask = None if (codes >= 0).all() else codes >= 0
    gated = adapter.select(reference, layer=layer, markers=pairs["reference"], mask_obs=mask)
    cells = on_scales(adata, cells, layer, scales := scales_of(reference, gated, layer))
    model = LabelModel(
        estimator, key, labels.categories, matches, cells.markers, magnitude(gated.values), scales
    )
    require_same_scale(cells.values, model.magnitude)
    with use_cores(n_jobs):
        if isinstance(estimator, GateClassifier):
            estimator.fit(gated.values, codes[gated.rows], gated.weights, gated.samples.codes)
        else:
            estimator.fit(gated.values, codes[gated.rows], **weight_argument(estimator, gated.weights))
    params = {"label_key": label_key, "n_reference_cells": gated.weights.sum(), "ungated": ungated}
    return write_labels(adata, cells, model, "autogate", n_jobs, copy, **params, layer=layer, seed=seed)


def _measured(reference: AnnData, markers: Markers) -> list[str]:
    """List the reference's stains, and its other channels too if the user chooses what to use."""
    stains = np.isin(adapter.channel_roles(reference), schema.MARKER_ROLES)
    return list(reference.var_names[stains | (markers is not None)])
