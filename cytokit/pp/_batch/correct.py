"""Batch correction."""

from typing import Any

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.errors import InputError, listing
from cytokit._core.layers import spares_x
from cytokit._core.log import logger
from cytokit._core.method import describe
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._study.batches import AUTO, read_layout
from cytokit._study.same_scale import changes_of_cofactor, mend_joined, rescaled, scales_of
from cytokit.methods.batch import METHODS, Correction, Layout


@spares_x
def correct_batch(
    adata: AnnData,
    batch_key: str,
    *,
    method: Any = None,
    condition_key: str | None = AUTO,
    control_key: str | None = None,
    cluster_key: str | None = None,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Remove the differences in intensity between batches.

    Populations are then defined on the corrected values, while the differential tests read the uncorrected
    ones, with the batch in the design. ``ck.tl.evaluate_batch_correction`` shows what was removed and what
    was kept.

    Parameters
    ----------
    adata
        Transformed cells or supercells.
    batch_key
        The ``obs`` column of batches.
    method
        ``"align"`` (the default, which needs no controls), ``"cycombine"``, ``"cytonorm"``, ``"cytofruv"``,
        ``"harmony"`` or ``"landmark"``; a configured estimator from `ck.methods.batch`; or one that
        `fit_batch_correction` has fitted, which is applied as it is.
    condition_key
        The ``obs`` column that will be tested. Batches confounded with it are refused, and ``"align"`` and
        ``"cycombine"`` keep its effect where the batches are unbalanced. By default a column called
        condition, group or treatment is checked, if there is one, and ``"align"`` protects it. ``None`` does
        neither.
    control_key
        The column that names the specimen of samples that were run in several batches, and is empty or
        false for the rest. ``"cytofruv"`` needs it; ``"cytonorm"`` and ``"cycombine"`` can use it.
    cluster_key
        Clusters for those three methods to work in, instead of their own.
    layer
        The values to correct, instead of the transformed layer.
    markers
        The markers to correct, instead of all type and state markers.
    mask_obs
        The cells to correct. The others keep their values.
    rng
        The seed.
    n_jobs
        The cores to use. The result does not depend on them.
    copy
        Return a changed copy instead.

    Returns
    -------
    ``X`` and ``layers["corrected"]``. The uncorrected values stay in their layer.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.pp.correct_batch(cells, "batch")
    """
    adata = adapter.writable(adata, copy)
    keys = {"condition": condition_key, "control": control_key, "cluster": cluster_key}
    estimator = _estimator(method, seed := resolve_seed(rng))
    if fitted := estimator.is_fitted:
        if markers is not None:
            raise InputError("A fitted correction has its own markers. Leave out markers=.")
        markers = estimator.markers_
    source, cells, layout = _read(adata, batch_key, estimator, keys, layer, markers, mask_obs)
    with use_cores(n_jobs):
        if fitted:
            ratios = changes_of_cofactor(adata, cells, source, getattr(estimator, "scales_", None))
            corrected = rescaled(estimator.transform(rescaled(cells.values, ratios), layout), 1 / ratios)
        else:
            corrected = estimator.fit_transform(cells.values, layout)
    names, rows = cells.markers, cells.rows
    del cells  # it may be a copy, and the largest studies cannot spare one
    corrected = among_the_rest(adata, source, corrected, rows, adapter.marker_columns(adata, names))
    layers.write_layer(adata, schema.CORRECTED, corrected)
    provenance.record(
        adata,
        "correct_batch",
        f"{len(names)} markers in {len(layout.batches.categories)} batches; X and layers['corrected']",
        **describe(estimator),
        batch_key=batch_key,
        **{f"{kind}_key": key for kind, key in keys.items()},
        uses=list(layout.labels),
        markers=names,
        layer=source,
        seed=seed,
    )
    return adata if copy else None


def fit_batch_correction(
    adata: AnnData,
    batch_key: str,
    *,
    method: Any = None,
    condition_key: str | None = AUTO,
    control_key: str | None = None,
    cluster_key: str | None = None,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> Correction:
    """Learn a correction, to apply it to the cells of these supercells or to later samples of these batches.

    Parameters
    ----------
    adata, batch_key, method, condition_key, control_key, cluster_key, layer, markers, mask_obs, rng, n_jobs
        As in `correct_batch`. Harmony alone cannot be fitted.

    Returns
    -------
    The fitted method. Pass it to `correct_batch` as ``method=``; ``save`` writes it for ``ck.io.read_model``.

    Examples
    --------
    Learn the correction on the first samples, and apply it to later ones of the same batches.

    >>> cells = ck.datasets.example()
    >>> first = cells[cells.obs["sample"].isin(["D01", "D02", "D05", "D06"])].copy()
    >>> correction = ck.pp.fit_batch_correction(first, "batch")
    >>> ck.pp.correct_batch(cells, "batch", method=correction)
    """
    keys = {"condition": condition_key, "control": control_key, "cluster": cluster_key}
    estimator = _estimator(method, resolve_seed(rng))
    estimator = type(estimator)(**estimator.get_params())
    source, cells, layout = _read(adata, batch_key, estimator, keys, layer, markers, mask_obs)
    estimator.scales_ = scales_of(adata, cells, source)
    with use_cores(n_jobs):
        return estimator.fit(cells.values, layout)


def among_the_rest(
    adata: AnnData, layer: str, values: np.ndarray, rows: np.ndarray | slice, columns: np.ndarray
) -> np.ndarray:
    """Put new values for some cells and markers into a copy of a layer."""
    if values.shape == adata.shape and (np.diff(columns) > 0).all():
        return values
    whole = adapter.matrix(adata, layer).astype(np.float32)
    whole[rows if isinstance(rows, slice) else rows[:, None], columns] = values
    return whole


def _estimator(method: Any, seed: int) -> Correction:
    estimator = METHODS.resolve(method, seed=seed)
    if not isinstance(estimator, Correction):
        raise InputError(f"{type(estimator).__name__} is no batch correction. Use one of {list(METHODS)}.")
    return estimator


def _read(
    adata: AnnData,
    batch_key: str,
    estimator: Correction,
    keys: dict[str, str | None],
    layer: str | None,
    markers: Markers,
    mask_obs: Mask,
) -> tuple[str, Selection, Layout]:
    if layer == schema.CORRECTED:
        raise InputError(
            "layers['corrected'] is about to be replaced. Copy it to another layer, and name that."
        )
    mend_joined(adata)
    source = layers.input_layer(adata, schema.CORRECTED, layer)
    cells = adapter.select(adata, layer=source, markers=markers, mask_obs=mask_obs, roles=schema.MARKER_ROLES)
    layout = read_layout(adata, cells, batch_key, estimator, keys)
    if layer is None and source in schema.LINEAR:
        logger.warning("layers[%r] is being corrected. If it is linear, run ck.pp.arcsinh first.", source)
    if len(layout.batches.categories) < 2 and not estimator.is_fitted:
        raise InputError(
            f"All cells are in batch {listing(layout.batches.categories)} of obs[{batch_key!r}], "
            "so there is nothing to correct."
        )
    return source, cells, layout
