"""Which files are bad, and why."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import missing
from cytokit._study.beads import with_doubts
from cytokit._study.cuts import cut_groups
from cytokit._study.quality import FINDINGS, Summary, quality_summary
from cytokit.methods.qc import cohort
from cytokit.methods.qc.filters import FILTERS

CHECKS = ("few_cells", "many_removed", "off_scale", "held_back", "unsteady", "shifted", "time_order")

#: With this many cells, a population of 1% is still seen.
_AMPLE = 1000
#: The quantiles that a reason can quote, by their place in ``cohort.LEVELS``.
_QUOTED = {"10th percentile": 2, "median": 10, "90th percentile": 18, "98th percentile": 20}


def sample_quality(
    adata: AnnData, *, groupby: str | Sequence[str] | None = None, threshold: float = 3, min_cells: int = 200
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
        Flag a sample with fewer good cells, whatever the others have. One with under 1,000 is also flagged
        if that is under a quarter of the study's median, and any with under a tenth of its group's.

    Returns
    -------
    A row per sample. ``status`` is ``"ok"``, ``"suspect"``, or ``"unordered"`` if the only flag is that its
    events are not stored in time order. ``reason`` has the flags in words, each with what the sample was
    compared with, and ``note`` anything else. Then ``flagged``, ``n_events``, ``n_kept``,
    ``percent_removed``, ``percent_margin``, the ``worst_marker`` and its ``worst_score``, and each check:
    ``few_cells``, ``many_removed``, ``off_scale``, ``held_back``, ``unsteady``, ``shifted`` and
    ``time_order``. If groups of samples got cuts of their own, ``cut_group`` and ``cut_reason`` say which
    and why.
    """
    summary = quality_summary(adata)
    verdicts = with_doubts(
        judge(summary, peer_codes(adata, summary, groupby), threshold, min_cells)[0], adata
    )
    return verdicts.join(groups) if len(groups := cut_groups(adata)) else verdicts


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
    usual = {"n_kept": n_kept, "removed": removed, "margin": margin}
    usual = {name: cohort.typical(values, groups) for name, values in usual.items()}
    is_short = (n_kept < _AMPLE) & (n_kept < np.median(n_kept) / 4)
    # Where half of every sample is debris, that is the study's nature and no fault of one file.
    is_mostly_lost = (removed > 0.9) | ((removed > 0.5) & (len(removed) < cohort.FEWEST_SAMPLES))
    table = pd.DataFrame(
        {
            "n_events": facts["n_events"],
            "n_kept": n_kept,
            "percent_removed": 100 * removed,
            "percent_margin": 100 * margin,
            "worst_marker": worst.idxmax(axis=1).where(worst.any(axis=1), ""),
            "worst_score": scores.abs().max(axis=1),
            "few_cells": (n_kept < min_cells)
            | is_short
            | cohort.far_above(-np.log1p(n_kept), groups, threshold, np.log(10)),
            "many_removed": is_mostly_lost | cohort.far_above(removed, groups, threshold, 0.1),
            "off_scale": cohort.far_above(margin, groups, threshold, 0.03),
            "held_back": scores.index.isin(held[schema.SAMPLE]),
            "unsteady": facts["time_problem"] == "unsteady",
            "shifted": (worst > threshold).any(axis=1),
            "time_order": facts["time_problem"] == "order",
        }
    )
    is_suspect = table[list(CHECKS[:-1])].any(axis=1)
    filters_of, reasons = filters.groupby(schema.SAMPLE, observed=True).indices, []
    quantiles = _quantiles(summary)[0]
    peers_of: dict[int, tuple[int, np.ndarray]] = {}
    for rows, peers in cohort.peer_groups(groups) if is_suspect.any() else ():
        peers_of |= dict.fromkeys(rows.tolist(), (len(peers), cohort.median(quantiles[peers])))
    records = zip(table.index, table.to_dict("records"), facts.to_dict("records"), strict=True)
    for at, (sample, row, fact) in enumerate(records):
        sentences = []
        if is_suspect[sample]:
            n_peers, typical = peers_of[at]
            others = {name: values[at] for name, values in usual.items()}
            others |= {"whose": " of its group" * (n_peers < len(table)), "study": np.median(n_kept)}
            others |= {"least": min_cells, "is_alone": len(table) == 1}
            sentences += _count_sentences(row | fact, filters.iloc[filters_of.get(sample, [])], others)
            sentences += _shift_sentences(
                scores.loc[sample], threshold, quantiles[at], typical, others["whose"]
            )
        reasons.append(" ".join([*sentences, fact["time_note"]] if fact["time_problem"] else sentences))
    verdicts = {
        "status": np.select([is_suspect, table["time_order"]], ["suspect", "unordered"], "ok"),
        "reason": reasons,
        "note": facts["time_note"].astype(str).where(facts["time_problem"] == "", ""),
        "flagged": is_suspect | table["time_order"],
    }
    return pd.DataFrame(verdicts, table.index).join(table), scores


def _quantiles(summary: Summary) -> tuple[np.ndarray, pd.Index, pd.Index]:
    """Give samples x markers x levels of quantiles, with the names of the samples and markers."""
    facts, table = summary["qc_samples"], summary["qc_markers"]
    samples = pd.Index(facts[schema.SAMPLE].astype(str), name=schema.SAMPLE)
    columns, markers = pd.factorize(table["marker"].astype(str))
    quantiles = np.full((len(samples), len(markers), len(cohort.LEVELS)), np.nan)
    quantiles[samples.get_indexer(table[schema.SAMPLE].astype(str)), columns] = summary["qc_quantiles"]
    return quantiles, samples, pd.Index(markers, name="marker")


def _shifts(summary: Summary, groups: np.ndarray) -> pd.DataFrame:
    facts, (quantiles, samples, markers) = summary["qc_samples"], _quantiles(summary)
    scores = np.empty((len(samples), len(markers)))
    for rows, peers in cohort.peer_groups(groups):
        scores[rows] = cohort.shifts(quantiles[rows], facts["n_kept"].to_numpy()[rows], quantiles[peers])
    return pd.DataFrame(scores, samples, markers)


def _count_sentences(row: dict[Any, Any], filters: pd.DataFrame, others: dict[str, Any]) -> list[str]:
    """Put into words the flags that come from counting one sample's events."""
    sentences, typical = [], f"a typical sample{others['whose']}"
    if row["few_cells"]:
        if others["n_kept"] > 2 * row["n_kept"]:
            comparison = f"{typical} has {others['n_kept']:,.0f}"
        elif others["study"] > 2 * row["n_kept"]:
            comparison = f"a typical sample of the study has {others['study']:,.0f}"
        else:
            comparison = f"at least {others['least']:,} are needed"
        sentences.append(f"Only {row['n_kept']:,} good cells; {comparison}.")
    if row["many_removed"]:
        cause = (
            f", most often for {FINDINGS[filters['filter'].iloc[filters['n_removed'].argmax()]]}"
            if len(filters)
            else ""
        )
        comparison = "that is over half" if others["is_alone"] else f"{typical} loses {others['removed']:.0%}"
        sentences.append(f"{row['percent_removed']:.0f}% of its events were removed{cause}; {comparison}.")
    if row["off_scale"]:
        sentences.append(
            f"{row['percent_margin']:.0f}% of its events are off scale, chiefly in {row['margin_channel']}; "
            f"{typical} has {others['margin']:.0%}."
        )
    for held in filters[filters["status"] == "held back"].to_dict("records"):
        sentences.append(
            f"{held['n_marked'] / row['n_events']:.0%} of its events look like {FINDINGS[held['filter']]}. "
            f"The filter would take over {FILTERS[held['filter']]:.0%} of the study, which is too much "
            f"to remove unasked, so they were kept; force={held['filter']!r} removes them."
        )
    return sentences


def _shift_sentences(
    scores: pd.Series, threshold: float, own: np.ndarray, typical: np.ndarray, whose: str
) -> list[str]:
    """Name the markers that stand out in one sample, worst first, and quote a quantile of the worst."""
    sentences = []
    for direction, sign in ("brighter", 1), ("dimmer", -1):
        signed = sign * scores
        if names := list(signed[signed > threshold].sort_values(ascending=False).index):
            *others, last = [*names[:3], f"{len(names) - 3} more markers"] if len(names) > 4 else names
            subject = f"{', '.join(others)} and {last} are" if others else f"{last} is"
            column = list(scores.index).index(names[0])
            gaps = {name: sign * (own[column, at] - typical[column, at]) for name, at in _QUOTED.items()}
            name = "median" if 2 * gaps["median"] > max(gaps.values()) else max(gaps, key=gaps.__getitem__)
            sentences.append(
                f"{subject} {direction} than in the other samples{whose}: the {name} of {names[0]} is "
                f"{own[column, _QUOTED[name]]:.2f}, against {typical[column, _QUOTED[name]]:.2f}."
            )
    return sentences
