"""The few numbers per sample from which the checks across samples are made."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError
from cytokit.methods.qc.cohort import LEVELS
from cytokit.methods.qc.landmarks import thinned
from cytokit.methods.qc.marker_curves import channel_quantiles
from cytokit.methods.qc.segments import by_channel

#: ``qc_quantiles`` is an array, with a row for each row of ``qc_markers``. The others are tables.
PARTS = ("qc_samples", "qc_filters", "qc_gates", "qc_markers", "qc_quantiles", "flowcut_samples")
Summary: TypeAlias = Mapping[str, Any]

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
    "flowcut": "events in unsteady flow",
    "gate": "events outside your gates",
}

_MOST_CELLS = 100_000


def quality_summary(adata: AnnData) -> dict[str, Any]:
    """Give the small tables that quality control left, to keep when the cells are let go.

    Parameters
    ----------
    adata
        Cells or supercells. If ``ck.pp.quality_control`` has not been run, they are summed up as they
        stand, with the result of ``ck.pp.flowcut`` if there is one.

    Returns
    -------
    Small tables and an array of quantiles, by name, for ``ck.pp.store_quality``.
    """
    tables = {name: table for name in PARTS if (table := provenance.stored(adata, name)) is not None}
    return tables if "qc_samples" in tables else tables | _as_they_stand(adata, tables.get("flowcut_samples"))


def event_filters(adata: AnnData) -> pd.DataFrame:
    """Count what each filter of ``ck.pp.quality_control`` did to each sample.

    Parameters
    ----------
    adata
        Cells or supercells. The counts outlive the removal of the events.

    Returns
    -------
    A row per ``sample`` and ``filter``: its ``status`` (applied, nothing found or held back; for flowCut
    also not confirmed or not checked), the events that it found (``n_marked``), those that it was the first
    to remove (``n_removed``, ``percent_removed``), and a ``note`` on its cut.
    """
    table = provenance.stored(adata, "qc_filters")
    if table is None:
        raise InputError("No event filters have been run on this object. Run ck.pp.quality_control first.")
    totals = provenance.stored(adata, "qc_samples").set_index(schema.SAMPLE)["n_events"]
    table = table.copy()
    table.insert(5, "percent_removed", 100 * table["n_removed"] / totals[table[schema.SAMPLE]].to_numpy())
    return table


def uneven_removal(adata: AnnData, groups: Mapping[str, Sequence[str]]) -> str:
    """Say which filters removed clearly more from one group of samples than from another; "" if none did."""
    if (table := provenance.stored(adata, "qc_filters")) is None or table.empty:
        return ""
    table = event_filters(adata).astype({schema.SAMPLE: str, "filter": str})
    shares = table.pivot(index=schema.SAMPLE, columns="filter", values="percent_removed").fillna(0)
    parts = {name: shares[shares.index.isin(list(map(str, samples)))] for name, samples in groups.items()}
    clauses = []
    for name in (name for name in FINDINGS if name in shares):
        pairs = [
            (parts[more][name].mean(), parts[less][name].mean(), more, less)
            for more, less in permutations(parts, 2)
            if _is_clearly_more(parts[more][name].to_numpy(), parts[less][name].to_numpy())
        ]
        if pairs:
            high, low, more, less = max(pairs, key=lambda pair: pair[0] - pair[1])
            clauses.append(
                f"{FINDINGS[name]}, {high:.1f}% of the events in {more} against {low:.1f}% in {less}"
            )
    if not clauses:
        return ""
    return (
        f"Cleaning removed more from one group than from another: {'; '.join(clauses)}. If some kinds of "
        "cell were lost more than others, that alone can make the groups differ."
    )


def _is_clearly_more(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare percentages: by 5 points, or by 2 and a factor of 2, and by 3 standard errors."""
    if not len(first) or not len(second):
        return False
    gap = first.mean() - second.mean()
    error = np.sqrt(sum(part.var(ddof=1) / len(part) for part in (first, second) if len(part) > 1))
    is_large = gap >= 5 or (gap >= 2 and first.mean() >= 2 * second.mean())
    is_apart = min(len(first), len(second)) >= 4 and first.min() > second.max()
    return bool(is_large and (gap > 3 * error or is_apart))


def sample_quantiles(
    values: np.ndarray, rows: np.ndarray, columns: Sequence[int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Take columns x levels of quantiles in one sample, from an even spread of its rows if they are many."""
    rows = thinned(rows, _MOST_CELLS)
    channels = by_channel(values[rows], np.array(columns, int))
    return channel_quantiles(channels, LEVELS, None if weights is None else weights[rows]).astype(np.float32)


def quantile_parts(markers: Sequence[str], quantiles: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Join the samples' quantiles into their two parts of a summary."""
    return {
        "qc_markers": stack({sample: {"marker": markers} for sample in quantiles}),
        "qc_quantiles": np.concatenate(list(quantiles.values())),
    }


def stack(parts: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """Make one table from each sample's columns, or single values, with the sample first."""
    columns = {
        name: [np.atleast_1d(part[name]) for part in parts.values()]
        for name in next(iter(parts.values()), ())
    }
    sizes = [len(values) for values in next(iter(columns.values()), ())]
    samples = np.repeat(np.array(list(parts), str), sizes)
    return pd.DataFrame(
        {schema.SAMPLE: samples} | {name: np.concatenate(pieces) for name, pieces in columns.items()},
        copy=False,
    )


def _as_they_stand(adata: AnnData, flowcut: pd.DataFrame | None) -> dict[str, Any]:
    cells = adapter.select(adata, roles=schema.MARKER_ROLES, finite=False)
    passed = np.asarray(adata.obs.get(schema.FLOWCUT_PASS, np.ones(adata.n_obs)), bool)
    reports = {} if flowcut is None else {row[schema.SAMPLE]: row for row in flowcut.to_dict("records")}
    samples, distributions = {}, {}
    for sample, rows in cells.by_sample.items():
        weights, kept, report = cells.weights[rows], np.flatnonzero(passed[rows]), reports.get(sample, {})
        flags = report.get("flags", "")
        samples[sample] = {
            "n_events": report.get("n_events", round(weights.sum())),
            "n_kept": round(weights[kept].sum()),
            "margin_share": np.nan,
            "margin_channel": "",
            "time_problem": "order" if flags.startswith("F") else "unsteady" if "F" in flags else "",
            "time_note": report.get("note", ""),
        }
        distributions[sample] = sample_quantiles(cells.values[rows], kept, range(len(cells.markers)), weights)
    return {"qc_samples": stack(samples), **quantile_parts(list(cells.markers), distributions)}
