"""All the quality control of events in one call."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import log, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.parallel import map_samples
from cytokit._study.quality import PARTS, Summary, quantile_parts, sample_quantiles, stack
from cytokit.methods.qc.confirm import FirstOpinion, second_opinion
from cytokit.methods.qc.flowcut import KEPT
from cytokit.methods.qc.screen import ADJUSTABLE, FILTERS, Channels, Tally, screen
from cytokit.pp._qc import flowcut as time_qc
from cytokit.pp._qc.channels import find_channels, linear_layer
from cytokit.pp._qc.events import Events

_REASONS = (*FILTERS, "flowcut")


def quality_control(
    adata: AnnData,
    *,
    filters: str | Sequence[str] | None = None,
    force: str | Sequence[str] = (),
    viability: str | None = None,
    cutoffs: Mapping[str, float] | None = None,
    flowcut: bool | Mapping[str, Any] = True,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Mark the events that are not good single cells, and sum up each sample for the checks across samples.

    Run it after the transform. It applies the event filters that the channels support, and flowCut.
    It errs towards keeping cells: a filter needs clear evidence, and of flowCut's stretches only those go
    that differ from the rest of their file. A file that has no clock, or is not stored in time order,
    loses nothing to flowCut.

    Parameters
    ----------
    adata
        Single events. The filters read ``layers["compensated"]`` and ``layers["raw"]`` where they exist.
    filters
        Some of ``"missing"``, ``"margin"``, ``"bead"``, ``"low_dna"``, ``"debris"``, ``"doublet"``,
        ``"gaussian"`` and ``"dead"``; by default all that the channels support.
    force
        Filters that remove all that they find. Otherwise one that would take a suspiciously large share is
        held back and the sample flagged, and ``"margin"`` spares side scatter and piles of over 5%.
    viability
        The marker that is bright on dead cells, if its name does not show it.
    cutoffs
        Cuts to use instead of the learnt ones, by filter: linear intensities for ``bead``, ``low_dna``,
        ``debris`` and ``dead``; a ratio to the usual for ``doublet``; robust SDs for ``gaussian``.
    flowcut
        Whether to run flowCut, or options for ``ck.pp.flowcut``.
    n_jobs
        Cores to use; all by default.
    copy
        Work on a copy, and return it.

    Returns
    -------
    Sets ``obs["qc_pass"]``; ``obs["qc_reason"]``, the first test that an event failed; and for each filter
    a mask of what it found, such as ``obs["qc_doublet"]``. Nothing is removed. ``ck.get.event_filters``
    has the counts, and ``ck.get.sample_quality`` the verdict on each sample.
    """
    adata = adata.copy() if copy else adata
    events, forced, cutoffs = Events(adata), _as_list(force), dict(cutoffs or {})
    channels = find_channels(adata, viability)
    names = _chosen_filters(channels, filters, forced, cutoffs)
    opinions = _run_flowcut(events, channels, flowcut, n_jobs) if flowcut is not False else {}

    raw_layer = schema.RAW if schema.RAW in adata.layers else linear_layer(adata)
    values = {layer: events.values(layer) for layer in {None, linear_layer(adata), raw_layer}}
    scaled, linear, raw = values[None], values[linear_layer(adata)], values[raw_layer]
    work = {name: _File(scaled[name], linear[name], raw[name], opinions.get(name)) for name in events.rows}
    check = partial(_check, channels=channels, names=names, cutoffs=cutoffs, forced=forced)
    results = map_samples(
        check, work, size=lambda file: len(file.values), title="Event filters", n_jobs=n_jobs
    )

    events.mark("qc", {sample: result.reasons for sample, result in results.items()}, _REASONS)
    for name in FILTERS:
        if name in names:
            mask = np.zeros(adata.n_obs, bool)
            for sample, rows in events.rows.items():
                mask[rows] = results[sample].masks.get(name, False)
            adata.obs[f"qc_{name}"] = mask
        elif f"qc_{name}" in adata.obs:
            del adata.obs[f"qc_{name}"]
    _store_summary(adata, results, [channels.names[column] for column in channels.stains])

    removed: Counter[str] = Counter()
    for tally in (tally for result in results.values() for tally in result.tallies):
        removed[tally.filter] += tally.n_removed
    causes = ", ".join(f"{name} {n / adata.n_obs:.2%}" for name, n in removed.most_common() if n)
    provenance.record(
        adata,
        "quality_control",
        f"obs['qc_pass'] is False for {removed.total() / adata.n_obs:.2%} of the events ({causes or 'none'})",
        filters=names,
        channels={name: [channels.names[at] for at in channels.used_by(name)] for name in names},
        force=forced,
        cutoffs=cutoffs,
        flowcut=flowcut,
    )
    return adata if copy else None


def store_quality(adata: AnnData, summaries: Iterable[Summary]) -> None:
    """Give an object the quality control of files that were checked one at a time.

    Parameters
    ----------
    adata
        The whole study, as cells or supercells.
    summaries
        What ``ck.get.quality_summary`` gave for each file.

    Returns
    -------
    Sets the tables in ``uns["cytokit"]`` that ``ck.get.sample_quality`` and its relatives read.
    """
    summaries = list(summaries)
    if not summaries:
        raise InputError(
            "There are no summaries to store. Make one for each file with ck.get.quality_summary."
        )
    samples = pd.Index([name for summary in summaries for name in summary["qc_samples"][schema.SAMPLE]])
    if samples.has_duplicates:
        repeated = listing(samples[samples.duplicated()].unique())
        raise InputError(f"Several summaries are of sample {repeated}. Give each file its own obs['sample'].")
    for name in PARTS:
        if parts := [summary[name] for summary in summaries if name in summary]:
            filled = [part for part in parts if len(part)] or parts[:1]
            is_array = isinstance(parts[0], np.ndarray)
            provenance.store(
                adata, name, np.concatenate(filled) if is_array else pd.concat(filled, ignore_index=True)
            )


@dataclass(frozen=True)
class _File:
    values: np.ndarray
    linear: np.ndarray
    raw: np.ndarray
    flowcut: FirstOpinion | None


@dataclass(frozen=True)
class _Result:
    reasons: np.ndarray
    masks: dict[str, np.ndarray]
    tallies: list[Tally]
    facts: dict[str, Any]
    quantiles: np.ndarray


def _store_summary(adata: AnnData, results: dict[str, _Result], markers: list[str]) -> None:
    tallies = {
        sample: {name: [getattr(tally, name) for tally in result.tallies] for name in Tally._fields}
        for sample, result in results.items()
    }
    summary = {
        "qc_samples": stack({sample: result.facts for sample, result in results.items()}),
        "qc_filters": stack(tallies),
        **quantile_parts(markers, {sample: result.quantiles for sample, result in results.items()}),
    }
    for name, part in summary.items():
        provenance.store(adata, name, part)


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _chosen_filters(
    channels: Channels, filters: str | Sequence[str] | None, forced: list[str], cutoffs: Mapping[str, float]
) -> list[str]:
    named = [*_as_list(filters), *forced, *cutoffs]
    for name, cutoff in cutoffs.items():
        if name not in ADJUSTABLE:
            raise missing("cut-off for", name, ADJUSTABLE)
        if not np.isfinite(cutoff) or (name in ("doublet", "gaussian") and cutoff <= 1):
            raise InputError(f"{cutoff} cannot be the cut-off for {name!r}; see cutoffs= in the help.")
    supported = [name for name in FILTERS if channels.used_by(name)]
    for name in named:
        if name not in FILTERS:
            raise missing("filter", name, FILTERS)
        if name not in supported:
            remedy = (
                "Name the dye with viability=" if name == "dead" else f"They support {listing(supported)}"
            )
            raise InputError(f"These files have no channels for the filter {name!r}. {remedy}.")
    return [name for name in supported if filters is None or name in named]


def _run_flowcut(
    events: Events, channels: Channels, options: bool | Mapping[str, Any], n_jobs: int | None
) -> dict[str, FirstOpinion]:
    adata, chosen = events.adata, dict(options) if isinstance(options, Mapping) else {}
    for option in chosen.keys() - (known := signature(time_qc.flowcut).parameters.keys() - {"adata"}):
        raise missing("flowCut option", option, sorted(known))
    if fixed := chosen.keys() & {"layer", "mask_obs", "key_added", "copy"}:
        raise InputError(f"flowcut= cannot set {listing(fixed)} here. Call ck.pp.flowcut itself for that.")
    # Empty channels have next to no spread, so any file would miss the limits in them.
    markers = [channels.names[column] for column in channels.stains] or None
    with log.quiet():
        time_qc.flowcut(adata, **{"markers": markers, "n_jobs": n_jobs, **chosen})
    step = provenance.steps(adata)["flowcut:flowcut"]
    position = {name: at for at, name in enumerate(channels.names)}
    columns = np.array([position[name] for name in step["markers"]], int)
    codes, report = adata.obs["flowcut_reason"].array.codes, provenance.stored(adata, "flowcut_samples")
    rows = zip(
        *(report[name].tolist() for name in (schema.SAMPLE, "flags", "note", "time_channel")), strict=True
    )
    return {
        sample: FirstOpinion(
            codes[events.rows[sample]], flags, note, columns, position.get(clock), step["segment"]
        )
        for sample, flags, note, clock in rows
    }


def _check(
    sample: str,
    file: _File,
    channels: Channels,
    names: list[str],
    cutoffs: Mapping[str, float],
    forced: list[str],
) -> _Result:
    screening = screen(file.linear, file.raw, channels, names, cutoffs, forced)
    masks, rows = dict(screening.masks), list(screening.rows)
    opinion = file.flowcut and second_opinion(file.values, file.flowcut, channels.names)
    if opinion:
        masks["flowcut"] = opinion.removed
    reasons = np.full(len(file.values), KEPT, np.int8)
    for name in reversed(masks):
        reasons[masks[name]] = _REASONS.index(name)
    if file.flowcut and opinion:
        n_marked = int((file.flowcut.reasons != KEPT).sum())
        n_removed = int((reasons == _REASONS.index("flowcut")).sum())
        rows.append(Tally("flowcut", opinion.status, n_marked, n_removed, opinion.note))

    kept = np.flatnonzero(reasons == KEPT)
    facts = {
        "n_events": len(reasons),
        "n_kept": len(kept),
        "margin_share": screening.margin_share,
        "margin_channel": max(screening.off_scale, key=screening.off_scale.__getitem__, default=""),
        "time_problem": opinion.problem if opinion else "",
        "time_note": opinion.note if opinion else "",
    }
    return _Result(reasons, masks, rows, facts, sample_quantiles(file.values, kept, channels.stains))
