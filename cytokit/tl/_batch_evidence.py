"""What a batch correction removed, and what it kept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get
from cytokit._core import adapter, colours, layers, provenance, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._core.parallel import map_threads, use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._study.batches import read_batches, rows_by_label
from cytokit.methods.batch import scores
from cytokit.methods.batch.base import thin
from cytokit.methods.cluster import FlowSOM

STAGES = ("before", "after")
_CELLS, _LEAST_PER_BATCH, _CLUSTERS = 60_000, 1000, 20
#: Each sample's medians are taken on its share of 200,000 cells, within these bounds.
_MDS_CELLS, _CELLS_PER_SAMPLE = 200_000, (200, 1000)
#: A marker got worse if its EMD rose by more than a tenth, and by more than this share of its spread.
_NOTICEABLE = 0.02


@dataclass(frozen=True, repr=False)
class BatchEvidence:
    """Tables that compare a study before and after batch correction; ``ck.pl.batch_correction`` draws them.

    Attributes
    ----------
    emd
        For each ``population`` and ``marker``, the earth mover's distance between two batches, averaged over
        the pairs, ``before`` and ``after``. It is in the marker's units; times 10 gives the papers' bins.
    markers
        For each marker, those distances averaged over the cells; the share of its ``spread`` that is
        left, in the batch that lost most; and whether it got ``worse``.
    scores
        Measures of the whole, ``before`` and ``after``, each with its ``meaning``.
    mds
        The samples' places at each ``stage``. It is empty if there is one sample.
    densities
        Each marker's density in each ``batch`` at each ``stage``.
    batch_key, colours
        The column of batches, and the colour of each.
    """

    emd: pd.DataFrame
    markers: pd.DataFrame
    scores: pd.DataFrame
    mds: pd.DataFrame
    densities: pd.DataFrame
    batch_key: str
    colours: dict[str, str]

    @property
    def worse(self) -> list[str]:
        """The markers in which the batches are further apart than before."""
        return list(self.markers.index[self.markers["worse"]])

    def summary(self) -> str:
        """Say in a few sentences what the correction did."""
        before, after = (self.scores[stage] for stage in STAGES)
        squashed = self.markers.index[self.markers["spread"] < 0.5]
        sentences = [
            f"Within populations, the mean distance between batches (EMD) went from {before['emd']:.3g} to "
            f"{after['emd']:.3g}. Markers kept {after['spread']:.0%} of their spread, and the clusterings "
            f"before and after agree with an ARI of {after['ari']:.2f}.",
            f"These markers got worse: {', '.join(self.worse)}." if self.worse else "No marker got worse.",
            f"These lost over half of their spread in some batch: {', '.join(squashed)}."
            if len(squashed)
            else "",
        ]
        return " ".join(filter(None, sentences))

    def __repr__(self) -> str:
        return f"{self.summary()}\n\n{self.scores.to_string(float_format='{:.3f}'.format, justify='left')}"


def evaluate_batch_correction(
    adata: AnnData,
    batch_key: str,
    *,
    groupby: str | None = None,
    layer: str | None = None,
    corrected_layer: str = schema.CORRECTED,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> BatchEvidence:
    """Compare the batches, and the structure of the data, before and after correction.

    The measures follow cyCombine (Pedersen et al. 2022) and SuperCellCyto (Putri et al. 2024). Read them
    together: the EMD alone rewards squashing the data, and the others reward doing nothing. They are taken
    on about 60,000 cells, shared equally between the batches.

    Parameters
    ----------
    adata
        Corrected cells or supercells.
    batch_key
        The ``obs`` column of batches.
    groupby
        The populations within which batches are compared. Labels that the correction never saw, such as
        gates, are the sternest test. By default, 20 FlowSOM clusters of the corrected values.
    layer
        The uncorrected values, instead of the layer that ``ck.pp.correct_batch`` read.
    corrected_layer
        The corrected values, which may come from another tool.
    markers
        By default, those that were corrected.
    mask_obs
        The cells to judge.
    rng
        The seed.
    n_jobs
        The cores to use.

    Returns
    -------
    The tables ``emd``, ``markers``, ``scores``, ``mds`` and ``densities``; the list of markers that got
    ``worse``; and a ``summary()`` in words.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.pp.correct_batch(cells, "batch")
    >>> evidence = ck.tl.evaluate_batch_correction(cells, "batch", groupby="label")
    >>> verdict = evidence.summary()
    """
    if corrected_layer == schema.CORRECTED:
        step = provenance.steps(adata).get("correct_batch", {})
        layer = layer or step.get("layer")
        if markers is None:
            markers = [name for name in step.get("markers", ()) if name in adata.var_names] or None
    layer = layer or layers.layer_before(adata, schema.CORRECTED)
    if layer is None or corrected_layer not in adata.layers:
        raise InputError("Run ck.pp.correct_batch first, or name two layers as layer= and corrected_layer=.")
    rows = np.arange(adata.n_obs)[adapter.mask_rows(adata, mask_obs)]
    batches, weights = read_batches(adata, batch_key, rows), adapter.weights(adata)[rows]
    seed = resolve_seed(rng)
    if len(batches.categories) < 2:
        raise InputError(f"There must be two batches to compare, but there is {listing(batches.categories)}.")
    columns = adapter.marker_columns(adata, markers, schema.MARKER_ROLES)
    samples, generator = adapter.samples(adata)[rows], np.random.default_rng(seed)

    def draw(groups: pd.Categorical, limit: int) -> tuple[AnnData, np.ndarray]:
        parts = rows_by_label(groups).values()
        at = np.concatenate([thin(part, weights, limit, generator) for part in parts])
        obs = pd.DataFrame({schema.SAMPLE: samples[at], "batch": batches[at]}, list(map(str, range(len(at)))))
        values = (
            adapter.matrix(adata, name)[rows[at]].take(columns, axis=1) for name in (layer, corrected_layer)
        )
        var = pd.DataFrame({schema.ROLE: "marker"}, adata.var_names[columns])
        return AnnData(obs=obs, var=var, layers=dict(zip(STAGES, values, strict=True))), rows[at]

    cells, picked = draw(batches, max(_LEAST_PER_BATCH, _CELLS // len(batches.categories)))
    labels = None if groupby is None else adapter.categorical(adata, groupby)[picked]
    is_type = np.isin(adapter.channel_roles(adata)[columns], schema.TYPE_ROLES)
    with use_cores(n_jobs):
        emd, by_marker, overall = _measure(cells, labels, is_type | ~is_type.any(), seed)
        densities = {stage: get.marker_densities(cells, groupby="batch", layer=stage) for stage in STAGES}
        each = np.clip(_MDS_CELLS // len(samples.categories), *_CELLS_PER_SAMPLE)
        mds = _sample_places(draw(samples, each)[0])
    curves = pd.concat(densities, names=["stage"]).reset_index()
    evidence = BatchEvidence(
        emd, by_marker, overall, mds, curves, batch_key, colours.label_colours(adata, batch_key)
    )
    if evidence.worse:
        logger.warning("The batches are further apart than before in %s.", listing(evidence.worse))
    return evidence


def _measure(
    cells: AnnData, labels: pd.Categorical | None, lineage: np.ndarray, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Build the tables by population and marker, by marker, and overall."""
    values = [adapter.select(cells, layer=stage).values for stage in STAGES]
    batches = cells.obs["batch"].cat.codes.to_numpy()

    def cluster(part: np.ndarray) -> np.ndarray:
        flowsom = FlowSOM(n_clusters=min(_CLUSTERS, len(part)), max_steps=200_000, random_state=seed)
        return flowsom.fit_predict(part[:, lineage])

    clusters = map_threads(cluster, values)
    populations = pd.Categorical(clusters[1]).rename_categories(str) if labels is None else labels
    emd = _emd_table(values, batches, populations, cells.var_names)
    totals = emd[list(STAGES)].mul(emd["n_cells"], axis=0).groupby(emd["marker"], sort=False).sum()
    markers = totals / (emd["n_cells"].sum() / cells.n_vars)
    spreads = [scores.spread_within(part, batches) for part in values]
    kept = np.divide(spreads[1], spreads[0], out=np.ones_like(spreads[0]), where=spreads[0] > 0)
    slack = np.maximum(markers["before"] / 10, _NOTICEABLE * spreads[0].mean(axis=0))
    markers = markers.assign(spread=kept.min(axis=0), worse=markers["after"] > markers["before"] + slack)

    def of_stage(stage: int) -> dict[str, float]:
        own, on_lineage = clusters[stage], values[stage][:, lineage]
        found = {
            "emd": markers[STAGES[stage]].mean(),
            "batch_nmi": scores.agreement(own, batches)[1],
            "spread": spreads[stage].sum() / (spreads[0].sum() or np.nan),
            **dict(zip(("ari", "nmi"), scores.agreement(clusters[0], own), strict=True)),
            "silhouette": scores.silhouette(on_lineage, own, seed),
        }
        if labels is not None:
            found["label_ari"], found["label_nmi"] = scores.agreement(labels.codes, own)
            found["label_silhouette"] = scores.silhouette(on_lineage, labels.codes, seed)
        return found

    overall = pd.DataFrame({name: of_stage(stage) for stage, name in enumerate(STAGES)})
    return emd, markers, overall.assign(meaning=pd.Series(_MEANINGS))


def _emd_table(
    values: list[np.ndarray], batches: np.ndarray, populations: pd.Categorical, markers: pd.Index
) -> pd.DataFrame:
    tables = []
    for population, rows in adapter.group_rows(populations).items():
        quantiles = [scores.batch_quantiles(part[rows], batches[rows]) for part in values]
        if len(quantiles[0]) > 1:
            distances = dict(zip(STAGES, map(scores.mean_emd, quantiles), strict=True))
            sizes = {"n_cells": adapter.count_rows(rows), "n_batches": len(quantiles[0])}
            tables.append(pd.DataFrame({"population": population, "marker": markers, **distances, **sizes}))
    if not tables:
        raise InputError(
            f"No population has {scores.MIN_CELLS} cells in each of two batches, so the batches cannot be "
            "compared. Pass coarser populations as groupby=."
        )
    return pd.concat(tables, ignore_index=True)


def _sample_places(cells: AnnData) -> pd.DataFrame:
    columns = ["stage", schema.SAMPLE, "batch", "MDS1", "MDS2"]
    if cells.obs[schema.SAMPLE].nunique() < 2:
        return pd.DataFrame(columns=columns)
    places = pd.concat({stage: get.sample_mds(cells, layer=stage) for stage in STAGES}, names=["stage"])
    return places.reset_index().reindex(columns=columns)


_MEANINGS = {
    "emd": "distance between batches within populations; lower is better",
    "batch_nmi": "how much the clusters follow the batches; lower is better",
    "spread": "share of the markers' spread within batches that is left",
    "ari": "agreement with the clusters of the uncorrected values",
    "nmi": "the same, as normalised mutual information",
    "silhouette": "how distinct the clusters are, from 0 to 1",
    "label_ari": "agreement of the clusters with the given populations",
    "label_nmi": "the same, as normalised mutual information",
    "label_silhouette": "how distinct the given populations are, from 0 to 1",
}
