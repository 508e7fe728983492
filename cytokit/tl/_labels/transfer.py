"""Naming cells from a CITE-seq reference."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing
from cytokit._core.labellings import LabelModel
from cytokit._core.layers import spares_x
from cytokit._core.log import logger
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._study.positivity import marker_levels
from cytokit._study.same_scale import scales_of
from cytokit.methods.blocks.labelling import typical_rows
from cytokit.methods.blocks.positivity import Call
from cytokit.methods.transfer import METHODS, ProfileTransfer
from cytokit.methods.transfer.profiles import MOST_CELLS
from cytokit.methods.transfer.twins import SIMILAR, common_name
from cytokit.tl._labels.assign import own_estimator, write_labels
from cytokit.tl._labels.inputs import (
    MarkerMap,
    magnitude,
    reference_labels,
    require_transformed,
    shared_markers,
)
from cytokit.tl._labels.lineages import explain_lacking, find_lineages

_FEWEST_MARKERS = 3
_MOST_ANTIBODIES = 2000


@spares_x
def transfer_labels(
    adata: AnnData,
    reference: AnnData,
    label_key: str,
    *,
    method: Any = None,
    layer: str | None = None,
    reference_layer: str | None = None,
    markers: Markers = None,
    marker_map: MarkerMap = None,
    mask_obs: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name cytometry cells after the populations of an annotated CITE-seq reference.

    Parameters
    ----------
    adata
        Transformed cells or supercells. All samples are labelled together, so correct batches first.
    reference
        Raw antibody counts. If ``var["feature_types"]`` marks some as antibodies, only those are used.
    label_key
        The reference's column of populations.
    method
        ``"profiles"`` (the default), ``"harmony"`` (Korsunsky et al. 2019), ``"rpca"`` (Stuart et al. 2019),
        or a configured estimator from ``ck.methods.transfer``.
    layer, reference_layer
        The values to use instead of ``X``, in each object.
    markers, marker_map, mask_obs, key_added, rng, n_jobs, copy
        As in `autogate`.

    Returns
    -------
    The slots that `autogate` writes. Populations that the shared markers cannot tell apart get one name, such
    as ``CD8 T`` for ``naive CD8 T`` and ``memory CD8 T``, and a warning lists them. By default, cells of a
    lineage that the reference lacks stay unknown, and a warning names it.

    Examples
    --------
    >>> marrow, reference = ck.datasets.load("levine32"), ck.datasets.load("triana_abseq")
    >>> supercells = ck.tl.supercells(marrow)
    >>> ck.tl.transfer_labels(supercells, reference, "label", key_added="transferred")
    """
    labels, seed = reference_labels(reference, label_key), resolve_seed(rng)
    estimator = own_estimator(METHODS, method, seed)
    antibodies = _antibodies(reference)
    matches = shared_markers(adata, markers, list(reference.var_names[antibodies]), marker_map)
    pairs = matches.dropna()
    if len(pairs) < _FEWEST_MARKERS:
        raise InputError(
            f"The cells and the reference share only {listing(pairs['marker'])}, and label transfer needs "
            f"{_FEWEST_MARKERS} markers at the least. Pair more with marker_map=."
        )
    cells = adapter.select(adata, layer=layer, markers=pairs["marker"], mask_obs=mask_obs)
    require_transformed(cells.values)
    columns = antibodies[reference.var_names[antibodies].get_indexer(pairs["reference"])]
    labelled = labels.codes >= 0
    counts = adapter.select(
        reference[:, columns], layer=reference_layer, markers=pairs["reference"], mask_obs=labelled
    )
    if counts.values.min() < 0 or (counts.values.max() < 30 and (counts.values % 1).any()):
        raise InputError(
            "The reference looks normalised, but label transfer needs raw antibody counts. "
            "Name the layer that holds them with reference_layer=."
        )
    codes, names = labels.codes[labelled].astype(np.int32), labels.categories
    with use_cores(n_jobs):
        if isinstance(estimator, ProfileTransfer):
            drawn = typical_rows(cells.weights, MOST_CELLS, np.random.default_rng(seed))
            rows = drawn if isinstance(cells.rows, slice) else cells.rows[drawn]
            lineages = find_lineages(
                adata, rows, layer, markers, pairs, reference[:, antibodies], reference_layer, labels.codes
            )
            calls = [Call(*row) for row in marker_levels(adata, layer, cells.markers).itertuples(index=False)]
            estimator.fit(counts.values, codes, cells.values[drawn], lineages=lineages, calls=calls)
            if lineages:
                explain_lacking(lineages, estimator, cells.values[drawn])
            names = _name_twins(estimator, names)
        else:
            estimator.fit(counts.values, codes, cells.values, cells.weights)
    key = key_added or label_key
    model = LabelModel(
        estimator,
        key,
        names,
        matches,
        cells.markers,
        magnitude(cells.values),
        scales_of(adata, cells, layer),
    )
    params = {"label_key": label_key, "n_reference_cells": len(counts.values), "layer": layer, "seed": seed}
    return write_labels(adata, cells, model, "transfer_labels", n_jobs, copy, **params)


def _name_twins(estimator: ProfileTransfer, names: pd.Index) -> pd.Index:
    """Name the estimator's label numbers, and say which populations were joined or are easily confused."""
    joined, texts = estimator.joined_, names.astype(str)
    pairs = np.argwhere(np.triu((estimator.separations_ < SIMILAR) & (joined[:, None] != joined), 1))
    if len(pairs):
        logger.warning(
            "The shared markers hardly tell these populations apart, so count each pair together: %s.",
            listing([" and ".join(texts[pair]) for pair in pairs]),
        )
    if joined.max() + 1 == len(names):
        return names
    given: list[str] = []
    for own in joined == np.arange(joined.max() + 1)[:, None]:
        given.append(texts[own][0] if own.sum() == 1 else common_name(texts[own], [*texts[~own], *given]))
        if own.sum() > 1:
            logger.warning(
                "The shared markers cannot tell %s apart, so all are called %r.",
                listing(texts[own]),
                given[-1],
            )
    return pd.Index(given)


def _antibodies(reference: AnnData) -> np.ndarray:
    """Find the antibodies' columns: genes have the same names, and must not stand in for them."""
    columns = np.arange(reference.n_vars)
    if "feature_types" in reference.var:
        kinds = reference.var["feature_types"].astype(str)
        marked = np.flatnonzero(kinds.str.contains("antibody|adt|protein|^ab$", case=False))
        columns = marked if len(marked) else columns
    if len(columns) > _MOST_ANTIBODIES:
        raise InputError(
            f"The reference has {len(columns):,} features, which must be genes. Pass an AnnData of its "
            "antibody counts alone, with the same obs."
        )
    return columns
