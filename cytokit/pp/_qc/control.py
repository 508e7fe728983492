"""All the quality control of events in one call."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, log, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.layers import spares_x
from cytokit._core.parallel import map_samples
from cytokit._study.axes import AxisReader
from cytokit._study.cuts import OWN_GATE, Cuts, filter_of, gate_table, require_chain
from cytokit._study.quality import PARTS, Summary, quantile_parts, stack
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.logic import shapes
from cytokit.methods.qc.confirm import FirstOpinion
from cytokit.methods.qc.filters import ADJUSTABLE, FILTERS
from cytokit.pp._qc import flowcut as time_qc
from cytokit.pp._qc.channels import Channels, find_channels, linear_layer
from cytokit.pp._qc.events import Events
from cytokit.pp._qc.groups import learn
from cytokit.pp._qc.screen import REASONS, File, Result, Tally, screen


@spares_x
def quality_control(
    adata: AnnData,
    *,
    filters: str | Sequence[str] | None = None,
    force: str | Sequence[str] = (),
    viability: str | None = None,
    cutoffs: Mapping[str, float] | None = None,
    cuts: Cuts | GateTree | None = None,
    flowcut: bool | Mapping[str, Any] = True,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Mark the events that are not good single cells, and sum up each sample for the checks across samples.

    Run it after the transform, on the whole study. The cuts for debris, doublets and dead cells are learnt
    once, from some events of every sample, and then follow each sample's drift a little. Samples whose cells
    clearly lie elsewhere, as those of another tissue or instrument do, get cuts of their own. flowCut looks
    for clogs, and of its stretches only those go that differ from the rest of their file.

    Parameters
    ----------
    adata
        Single events. The filters read ``layers["compensated"]`` and ``layers["raw"]`` where they exist.
    filters
        Some of ``"missing"``, ``"margin"``, ``"bead"``, ``"low_dna"``, ``"debris"``, ``"doublet"``,
        ``"gaussian"`` and ``"dead"``; by default all that the channels support.
    force
        Filters that remove all that they find. Otherwise one that would take nearly all of the study is
        held back, and ``"margin"`` removes only clumps at the top of forward scatter, not the cells that
        saturate a marker or side scatter.
    viability
        The marker that is bright on dead cells, if its name does not show it.
    cutoffs
        Cuts to use instead of the learnt ones, by filter: linear intensities for ``bead``, ``low_dna``,
        ``debris`` and ``dead``; a ratio to the usual for ``doublet``; robust SDs for ``gaussian``.
    cuts
        Gates to apply instead of learning them, such as those of ``ck.get.cleaning_gates`` after editing.
        Each must lie inside the one before. Events outside a gate of your own get the reason ``"gate"``.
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
    has the counts, ``ck.get.cleaning_gates`` the cuts, and ``ck.get.sample_quality`` the verdict on each
    sample and the group whose cuts it has.

    Examples
    --------
    >>> cells = ck.datasets.simulate("study", n_samples=2, n_cells=2000)
    >>> ck.pp.compensate(cells)
    >>> ck.pp.arcsinh(cells)
    >>> ck.pp.quality_control(cells)
    >>> clean = cells[cells.obs["qc_pass"]].copy()
    """
    adata = adapter.writable(adata, copy)
    events, forced, cutoffs = Events(adata), _as_list(force), dict(cutoffs or {})
    channels = find_channels(adata, viability)
    cuts, reader = _decide(adata, channels, filters, forced, cutoffs, cuts), AxisReader(adata)
    opinions = _run_flowcut(events, channels, flowcut, n_jobs) if flowcut is not False else {}

    raw_layer = schema.RAW if schema.RAW in adata.layers else linear_layer(adata)
    values = {layer: events.values(layer) for layer in {None, linear_layer(adata), raw_layer}}
    scaled, linear, raw = values[None], values[linear_layer(adata)], values[raw_layer]
    work = {
        name: File(scaled[name], linear[name], raw[name], reader.block(name, rows), opinions.get(name))
        for name, rows in events.rows.items()
    }
    check = partial(screen, channels=channels, cuts=cuts, all_piles="margin" in forced)
    results = map_samples(
        check, work, size=lambda file: len(file.values), title="Event filters", n_jobs=n_jobs
    )

    reasons = REASONS if OWN_GATE in cuts.notes else REASONS[:-1]
    events.mark("qc", {sample: result.reasons for sample, result in results.items()}, reasons)
    for name in *FILTERS, OWN_GATE:
        if name in cuts.notes:
            mask = np.zeros(adata.n_obs, bool)
            for sample, rows in events.rows.items():
                mask[rows] = results[sample].masks.get(name, False)
            adata.obs[f"qc_{name}"] = mask
        elif f"qc_{name}" in adata.obs:
            del adata.obs[f"qc_{name}"]
    _store_summary(adata, results, [channels.names[column] for column in channels.stains], cuts)

    removed: Counter[str] = Counter()
    for tally in (tally for result in results.values() for tally in result.tallies):
        removed[tally.filter] += tally.n_removed
    causes = ", ".join(f"{name} {n / adata.n_obs:.2%}" for name, n in removed.most_common() if n)
    n_groups = len({group.number for group in cuts.groups.values()})
    provenance.record(
        adata,
        "quality_control",
        f"obs['qc_pass'] is False for {removed.total() / adata.n_obs:.2%} of the events ({causes or 'none'})"
        + f", with separate cuts for {n_groups} groups of samples" * (n_groups > 1),
        filters=list(cuts.notes),
        channels=cuts.channels,
        force=forced,
        cutoffs=cutoffs,
        flowcut=flowcut,
    )
    return adata if copy else None


def learn_cuts(
    probe: AnnData,
    *,
    filters: str | Sequence[str] | None = None,
    force: str | Sequence[str] = (),
    viability: str | None = None,
    cutoffs: Mapping[str, float] | None = None,
    cuts: Cuts | GateTree | None = None,
    flowcut: bool | Mapping[str, Any] = True,
) -> Cuts:
    """Decide from a study's prepared probe what `quality_control` would on all of its cells."""
    forced, cutoffs, channels = _as_list(force), dict(cutoffs or {}), find_channels(probe, viability)
    return _decide(probe, channels, filters, forced, cutoffs, cuts)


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

    Examples
    --------
    >>> cells = ck.datasets.simulate("study", n_samples=2, n_cells=2000)
    >>> summaries = []
    >>> for name in ("D01", "D02"):
    ...     one = ck.io.read_fcs(f"study/fcs/{name}.fcs")
    ...     ck.pp.compensate(one)
    ...     ck.pp.arcsinh(one, cofactor=150)
    ...     ck.pp.quality_control(one)
    ...     summaries.append(ck.get.quality_summary(one))
    >>> ck.pp.store_quality(cells, summaries)
    >>> verdicts = ck.get.sample_quality(cells)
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


def _decide(
    adata: AnnData,
    channels: Channels,
    filters: str | Sequence[str] | None,
    forced: list[str],
    cutoffs: Mapping[str, float],
    cuts: Cuts | GateTree | None,
) -> Cuts:
    if isinstance(cuts, Cuts):
        return cuts
    names = _chosen_filters(channels, filters, forced, cutoffs)
    if cuts is None:
        return learn(adata, channels, names, cutoffs, forced)
    if not isinstance(cuts, GateTree):
        raise InputError("cuts= takes gates, as ck.get.cleaning_gates gives them. Give numbers as cutoffs=.")
    if cutoffs or filters is not None:
        raise InputError(
            "With cuts=, the gates decide. Move or remove one instead of giving cutoffs= or filters=."
        )
    require_chain(cuts)
    reader, sample = AxisReader(adata), str(adapter.samples(adata)[0])
    used = {name: channels.used_by(name) for name in names if name in ("missing", *forced)}
    for path, gate in cuts.gates.items():
        for axis in (axis for shape in shapes(gate) for axis in shape.axes):
            reader.check(axis, sample)
            name = axis.channel if isinstance(axis.channel, str) else axis.channel.x
            used.setdefault(filter_of(path), []).append(reader.column(name, by_marker=bool(axis.layer)))
    markers = {name: [channels.names[at] for at in used[name]] for name in REASONS if name in used}
    return Cuts(
        cuts, {name: "" if name == "missing" else "outside the given gate" for name in markers}, markers
    )


def _store_summary(adata: AnnData, results: dict[str, Result], markers: list[str], cuts: Cuts) -> None:
    tallies = {
        sample: {name: [getattr(tally, name) for tally in result.tallies] for name in Tally._fields}
        for sample, result in results.items()
    }
    summary = {
        "qc_samples": stack({sample: result.facts for sample, result in results.items()}),
        "qc_filters": stack(tallies),
        "qc_gates": gate_table(cuts, results),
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
