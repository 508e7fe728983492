"""Which files are bad, and why."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import missing
from cytokit._study.quality import Summary, quality_summary
from cytokit.methods.qc import cohort

CHECKS = ("few_cells", "many_removed", "off_scale", "held_back", "unsteady", "shifted", "time_order")

#: What the events that each filter finds are called, in a sentence or a legend.
FINDINGS = {
    "missing": "missing values",
    "margin": "off-scale events",
    "bead": "beads",
    "low_dna": "events without DNA",
    "debris": "debris",
    "doublet": "doublets",
    "gaussian": "misshapen pulses",
    "dead": "dead cells",
    "flowcut": "unsteady flow",
    "gate": "events outside your gates",
}


def sample_quality(
    adata: AnnData, *, groupby: str | Sequence[str] | None = None, threshold: float = 3, min_cells: int = 100
) -> pd.DataFrame:
    """Say which samples look bad, and why. A flag drops nothing: the sample may differ biologically.

    The checks follow flowQ (Le Meur et al. 2007), with medians and MADs for its means and SDs.
    Those that compare samples need four or more.

    Parameters
    ----------
    adata
        Cells or supercells, best after ``ck.pp.quality_control``.
    groupby
        Columns of the sample sheet, such as the condition and the batch. Each sample is then compared with
        those like it, or with all if they are fewer than four.
    threshold
        The robust z-score past which a sample stands out.
    min_cells
        Flag a sample with fewer good cells, whatever the others have.

    Returns
    -------
    A row per sample. ``status`` is ``"ok"``, ``"suspect"``, or ``"unordered"`` if the only flag is that its
    events are not stored in time order. ``reason`` has the flags in words and ``note`` anything else.
    Then ``flagged``, ``n_events``, ``n_kept``, ``percent_removed``, ``percent_margin``, the ``worst_marker``
    and its ``worst_score``, and each check: ``few_cells``, ``many_removed``, ``off_scale``, ``held_back``,
    ``unsteady``, ``shifted`` and ``time_order``.
    """
    summary = quality_summary(adata)
    return judge(summary, peer_codes(adata, summary, groupby), threshold, min_cells)[0]


def marker_shifts(adata: AnnData, *, groupby: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Score how far each marker's distribution in each sample is from that in the other samples.

    Parameters
    ----------
    adata, groupby
        As in ``ck.get.sample_quality``.

    Returns
    -------
    Samples x markers: the mean robust z-score of 21 quantiles, negative where the sample is dimmer.
    """
    summary = quality_summary(adata)
    return _shifts(summary, peer_codes(adata, summary, groupby))


def peer_codes(adata: AnnData, summary: Summary, groupby: str | Sequence[str] | None) -> np.ndarray:
    """Give each summed-up sample the number of its group; -1 if it has none."""
    samples = summary["qc_samples"][schema.SAMPLE].astype(str)
    keys = [groupby] if isinstance(groupby, str) else list(dict.fromkeys(groupby or ()))
    if not keys:
        return np.zeros(len(samples), int)
    sheet = adapter.sample_table(adata)
    for key in set(keys) - set(sheet.columns):
        raise missing("column with one value per sample called", key, sheet.columns)
    return sheet.groupby(keys, observed=True).ngroup().reindex(samples).fillna(-1).to_numpy(int)


def judge(
    summary: Summary, groups: np.ndarray, threshold: float, min_cells: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Make the table of verdicts, and give the marker scores behind it too."""
    scores = _shifts(summary, groups)
    facts = summary["qc_samples"].set_axis(scores.index)
    n_kept, margin = facts["n_kept"].to_numpy(), facts["margin_share"].to_numpy()
    removed = 1 - n_kept / facts["n_events"].to_numpy()
    filters = summary.get(
        "qc_filters", pd.DataFrame(columns=[schema.SAMPLE, "filter", "status", "n_removed"])
    )
    held = filters[filters["status"] == "held back"]
    worst = scores.abs().fillna(0)
    table = pd.DataFrame(
        {
            "n_events": facts["n_events"],
            "n_kept": n_kept,
            "percent_removed": 100 * removed,
            "percent_margin": 100 * margin,
            "worst_marker": worst.idxmax(axis=1).where(worst.any(axis=1), ""),
            "worst_score": scores.abs().max(axis=1),
            "few_cells": (n_kept < min_cells)
            | cohort.far_above(-np.log1p(n_kept), groups, threshold, np.log(4)),
            "many_removed": (removed > 0.5) | cohort.far_above(removed, groups, threshold, 0.1),
            "off_scale": cohort.far_above(margin, groups, threshold, 0.03),
            "held_back": scores.index.isin(held[schema.SAMPLE]),
            "unsteady": facts["time_problem"] == "unsteady",
            "shifted": (worst > threshold).any(axis=1),
            "time_order": facts["time_problem"] == "order",
        }
    )
    is_suspect = table[list(CHECKS[:-1])].any(axis=1)
    filters_of, usual_count = filters.groupby(schema.SAMPLE, observed=True).indices, np.median(n_kept)
    reasons = []
    for sample, row, fact in zip(
        table.index, table.to_dict("records"), facts.to_dict("records"), strict=True
    ):
        sentences = []
        if is_suspect[sample]:
            sentences += _count_sentences(row | fact, filters.iloc[filters_of.get(sample, [])], usual_count)
            sentences += _shift_sentences(scores.loc[sample], threshold)
        reasons.append(" ".join([*sentences, fact["time_note"]] if fact["time_problem"] else sentences))
    verdicts = {
        "status": np.select([is_suspect, table["time_order"]], ["suspect", "unordered"], "ok"),
        "reason": reasons,
        "note": facts["time_note"].astype(str).where(facts["time_problem"] == "", ""),
        "flagged": is_suspect | table["time_order"],
    }
    return pd.DataFrame(verdicts, table.index).join(table), scores


def _shifts(summary: Summary, groups: np.ndarray) -> pd.DataFrame:
    facts, table = summary["qc_samples"], summary["qc_markers"]
    samples = pd.Index(facts[schema.SAMPLE].astype(str), name=schema.SAMPLE)
    columns, markers = pd.factorize(table["marker"].astype(str))
    quantiles = np.full((len(samples), len(markers), len(cohort.LEVELS)), np.nan)
    quantiles[samples.get_indexer(table[schema.SAMPLE].astype(str)), columns] = summary["qc_quantiles"]
    scores = np.empty((len(samples), len(markers)))
    for rows, peers in cohort.peer_groups(groups):
        scores[rows] = cohort.shifts(quantiles[rows], facts["n_kept"].to_numpy()[rows], quantiles[peers])
    return pd.DataFrame(scores, samples, pd.Index(markers, name="marker"))


def _count_sentences(row: dict[Any, Any], filters: pd.DataFrame, usual_count: float) -> list[str]:
    """Put into words the flags that come from counting one sample's events."""
    sentences = []
    if row["few_cells"]:
        comparison = f"; a typical sample has {usual_count:,.0f}" if usual_count > 2 * row["n_kept"] else ""
        sentences.append(f"Only {row['n_kept']:,} good cells{comparison}.")
    if row["many_removed"]:
        cause = (
            f", most often for {FINDINGS[filters['filter'].iloc[filters['n_removed'].argmax()]]}"
            if len(filters)
            else ""
        )
        sentences.append(f"{row['percent_removed']:.0f}% of its events were removed{cause}.")
    if row["off_scale"]:
        sentences.append(
            f"{row['percent_margin']:.0f}% of its events are off scale, chiefly in {row['margin_channel']}, "
            "which is more than in the other samples."
        )
    for held in filters[filters["status"] == "held back"].to_dict("records"):
        sentences.append(
            f"{held['n_marked'] / row['n_events']:.0%} of its events look like {FINDINGS[held['filter']]}. "
            f"That is too many to remove unasked, so they were kept; force={held['filter']!r} removes them."
        )
    return sentences


def _shift_sentences(scores: pd.Series, threshold: float) -> list[str]:
    """Name the markers that stand out in one sample, worst first."""
    sentences = []
    for direction, signed in ("brighter", scores), ("dimmer", -scores):
        if names := list(signed[signed > threshold].sort_values(ascending=False).index):
            *others, last = [*names[:3], f"{len(names) - 3} more markers"] if len(names) > 4 else names
            subject = f"{', '.join(others)} and {last} are" if others else f"{last} is"
            sentences.append(f"{subject} {direction} than in the other samples.")
    return sentences
