"""Clustering cells, and using a clustering again."""

from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, colours, provenance, schema
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.clusterings import fine_key, fingerprint, forget_numbers, has_fit, keep_fit, kept_fit
from cytokit._core.errors import InputError
from cytokit._core.layers import spares_x
from cytokit._core.method import describe, weight_argument
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._study.same_scale import on_scales, scales_of, select_scaled
from cytokit.methods.cluster import METHODS, Clusterer


@spares_x
def cluster(
    adata: AnnData,
    *,
    method: Any = None,
    n_clusters: int | None = None,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    key_added: str = schema.CLUSTER,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells or supercells on their type markers.

    Parameters
    ----------
    adata
        Transformed values.
    method
        A name from ``ck.methods.table()``, or a configured estimator of ours or of scikit-learn's.
    n_clusters
        The number of clusters. Without it, the default method chooses one: see ``ck.pl.cluster_evidence``.
    layer
        The values to use instead of ``X``.
    markers
        The markers to use instead of those whose role is ``type`` or ``marker``.
    mask_obs
        The cells to cluster. The others get no label.
    key_added
        The column to write.
    rng
        The seed.
    n_jobs
        The cores to use. The result does not depend on them.
    copy
        Return a changed copy instead.

    Returns
    -------
    ``obs[key_added]``, numbered by size from ``"0"`` and missing for noise. A method that merges fine
    clusters also writes ``obs[key_added + "_fine"]``. ``ck.get.clustering`` gives the fitted method.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.tl.cluster(cells)  # chooses the number of clusters
    >>> ck.tl.cluster(cells, method="flowsom", n_clusters=8, key_added="flowsom")
    >>> medians = ck.get.medians(cells, "cluster")
    """
    adata = adapter.writable(adata, copy, key_added)
    cells = select_scaled(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    seed = resolve_seed(rng)
    estimator = METHODS.resolve(method, seed=seed, n_clusters=n_clusters)
    with use_cores(n_jobs):
        labels = cells.labels(fit_labels(estimator, cells))
    ours = isinstance(estimator, Clusterer)
    fine = cells.labels(estimator.fine_labels_) if ours and estimator.has_fine_clusters else None
    if ours:
        estimator.markers_, estimator.scales_ = cells.markers, scales_of(adata, cells, layer)
    _write(adata, key_added, labels, fine, estimator if ours else None)
    found = len(labels.categories)
    provenance.record(
        adata,
        f"cluster:{key_added}",
        f"{found} clusters on {len(cells.markers)} markers in obs[{key_added!r}]",
        **describe(estimator),
        n_clusters=found,
        fingerprint=fingerprint(labels),
        markers=cells.markers,
        layer=layer,
        seed=seed,
    )
    return adata if copy else None


def recut(
    adata: AnnData,
    n_clusters: int,
    *,
    key: str = schema.CLUSTER,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Change the number of clusters at once, by merging the same fine clusters anew.

    Parameters
    ----------
    adata
        Clustered by the default method, FlowSOM or another that keeps fine clusters.
    n_clusters
        The new number.
    key
        The clustering to change.
    key_added
        The column to write, if not ``key`` itself.
    copy
        Return a changed copy instead.

    Returns
    -------
    The slots that `cluster` writes.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.tl.cluster(cells)
    >>> ck.tl.recut(cells, 4, key_added="coarse")
    """
    adata = adapter.writable(adata, copy, key_added)
    key_added = key_added or key
    model = kept_fit(adata, key).recut(n_clusters)
    fine = adapter.categorical(adata, fine_key(key), "Run ck.tl.cluster again.")
    numbers = np.append(fine.categories.astype(int), -1)[fine.codes]
    labels = _numbered(model.merged(numbers), model)
    _write(adata, key_added, labels, fine, model)
    before = provenance.steps(adata).get(f"cluster:{key}", {})
    found = len(labels.categories)
    params = before | describe(model) | {"n_clusters": found, "fingerprint": fingerprint(labels)}
    provenance.record(adata, f"cluster:{key_added}", f"{found} clusters in obs[{key_added!r}]", **params)
    return adata if copy else None


@spares_x
def assign_clusters(
    adata: AnnData,
    clustering: Clusterer,
    *,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    key_added: str = schema.CLUSTER,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Put a new cohort's cells into the clusters of an earlier fit, which stays as it is.

    Parameters
    ----------
    adata
        Cells or supercells, transformed and corrected as those of the fit were.
    clustering
        From ``ck.get.clustering`` or ``ck.io.read_model``.
    markers
        What the fit's markers are called here, in the fit's order, if their names differ.
    layer, mask_obs, key_added, n_jobs, copy
        As in `cluster`.

    Returns
    -------
    The slots that `cluster` writes, with every cluster of the fit as a category.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> first, later = (cells[cells.obs["sample"] == name].copy() for name in ("D01", "D02"))
    >>> ck.tl.cluster(first)
    >>> ck.tl.assign_clusters(later, ck.get.clustering(first))
    """
    if not isinstance(clustering, Clusterer):
        raise InputError("clustering takes a fitted method, from ck.get.clustering or ck.io.read_model.")
    adata = adapter.writable(adata, copy, key_added)
    markers = getattr(clustering, "markers_", None) if markers is None else markers
    cells = select_scaled(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    cells = on_scales(adata, cells, layer, getattr(clustering, "scales_", None))
    with use_cores(n_jobs):
        fine = clustering.predict_fine(cells.values)
    labels = _numbered(cells.spread(clustering.merged(fine), -1), clustering)
    _write(adata, key_added, labels, cells.labels(fine) if clustering.has_fine_clusters else None, clustering)
    provenance.record(
        adata,
        f"cluster:{key_added}",
        f"the {len(labels.categories)} clusters of an earlier fit in obs[{key_added!r}]",
        **describe(clustering),
        n_clusters=len(labels.categories),
        markers=cells.markers,
        layer=layer,
        fitted_elsewhere=True,
    )
    return adata if copy else None


def fit_labels(estimator: Any, cells: Selection) -> np.ndarray:
    """Fit one of our clusterers or of scikit-learn's, and give the cells' label numbers.

    A ``fit`` that has a ``samples`` argument is given each cell's sample number.
    """
    extra = weight_argument(estimator, cells.weights)
    if "samples" in signature(estimator.fit).parameters:
        extra["samples"] = cells.samples.codes
    estimator.fit(cells.values, **extra)
    labels = getattr(estimator, "labels_", None)
    if labels is None and not hasattr(estimator, "predict"):
        raise InputError(f"{type(estimator).__name__} does not label cells. Give method= a clusterer.")
    return np.maximum(estimator.predict(cells.values) if labels is None else labels, -1)


def _numbered(codes: np.ndarray, model: Clusterer) -> pd.Categorical:
    n_clusters = max(codes.max(), model.merging_[model.fine_sizes_ > 0].max(initial=-1)) + 1
    return pd.Categorical.from_codes(codes, [str(number) for number in range(n_clusters)])


def _write(
    adata: AnnData, key: str, labels: pd.Categorical, fine: pd.Categorical | None, model: Clusterer | None
) -> None:
    if fine is not None:
        adata.obs[fine_key(key)] = fine
    elif has_fit(adata, key) and fine_key(key) in adata.obs:  # an earlier fit's, so now stale
        del adata.obs[fine_key(key)]
    colours.write_labels(adata, key, labels)
    forget_numbers(adata, key)
    keep_fit(adata, key, model and model.without_cells())
