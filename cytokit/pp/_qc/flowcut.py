"""flowCut on each sample of an AnnData."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.layers import spares_x
from cytokit._core.parallel import map_samples
from cytokit._study.channels import detectors
from cytokit._study.quality import stack
from cytokit.methods.qc import flowcut as method
from cytokit.methods.qc import report
from cytokit.methods.qc.segments import MEASURES
from cytokit.pp._qc.events import Events

# R takes any upper-case FS or SS for scatter, and so loses CFSE.
_SCATTER = r"(?i:fsc|ssc|[fs]s lin)|(?<![A-Za-z])[FS]S(?:LIN|LOG|INT)?(?![A-Z])"
_BOOKKEEPING = r"(?i:pulse|width|length|count|sort classifier|event|phenograph|barcode)"


@spares_x
def flowcut(
    adata: AnnData,
    *,
    segment: int = 500,
    markers: Markers = None,
    channels: Sequence[str] | Sequence[int] | None = None,
    max_contin: float = 0.1,
    mean_of_means: float = 0.13,
    max_of_means: float = 0.15,
    max_valley_hgt: float = 0.1,
    max_perc_cut: float = 0.3,
    low_density_removal: float = 0.1,
    gate_line_force: float | None = None,
    use_only_worst_channels: bool = False,
    amount_mean_range_keep: int = 1,
    amount_mean_sd_keep: int = 2,
    allow_flagged_rerun: bool = True,
    unif_time_check: float = 0.22,
    remove_multi_sd: float = 7,
    always_clean: bool = False,
    ignore_monotonic: bool = False,
    monotonic_fix: float | None = None,
    measures: Sequence[str] | Sequence[int] = MEASURES,
    spare_chance: bool = True,
    layer: str | None = None,
    mask_obs: Mask = None,
    key_added: str = "flowcut",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Mark the events recorded during clogs, bubbles and drifts, by flowCut (Meskas et al. 2023).

    Each sample is cut into segments in the order of its events, and segments that differ from the rest are
    marked. Compensate and transform first. Nothing is removed from the object, and a sample that cannot be
    judged is kept whole. Missing values are skipped.

    Parameters
    ----------
    adata
        Single events, in the order of their files.
    segment
        Events in a segment.
    markers
        The markers to follow. By default, and at most, every channel but scatter, time and the
        instrument's bookkeeping, such as pulse width.
    channels
        The same choice as R spells it: patterns to find in ``var["marker"]``, or positions from 1.
    max_contin
        Flag a sample whose neighbouring segment means differ by this share of a channel's spread, which
        is the distance from its 2nd to its 98th percentile.
    mean_of_means, max_of_means
        Flag a sample whose segment means range over this share of the spread, on average over the
        channels or in any one.
    max_valley_hgt
        Where the scores have one main peak, prefer to cut at a valley below this share of its height.
    max_perc_cut
        Where they have several, cut off at most this share of the segments, before long runs are extended.
    low_density_removal
        Mark the events recorded at less than this share of the highest rate; 0 marks none.
    gate_line_force
        Cut at this score instead.
    use_only_worst_channels, amount_mean_range_keep, amount_mean_sd_keep
        Score only the worst channels: so many by the range of their means, and so many by their SD.
    allow_flagged_rerun
        Clean a flagged sample a second time.
    unif_time_check
        Do not judge a sample whose mean time is this share of the run away from its middle.
    remove_multi_sd
        In a sample that is within the limits already, mark only the segments this many SDs from the mean.
    always_clean
        Look for a cut even in such a sample.
    ignore_monotonic
        Do not flag a sample for being out of time order.
    monotonic_fix
        Undo each fall of the clock that is larger than this, in the units of the time channel.
    measures
        What to score in each segment: names from the default, or their positions from 1 as in R.
    spare_chance
        Cut no segments from a sample in which they differ no more than shuffled events would. R has no
        such test, and can cut good segments from a small or sparsely stained file; ``False`` does as R.
    layer
        Read this layer instead of ``X``.
    mask_obs
        Look at these events only. The others do not pass, for the reason ``"masked"``.
    key_added
        The start of the names of the columns.
    n_jobs
        Cores to use; all by default.
    copy
        Work on a copy, and return it.

    Returns
    -------
    Sets ``obs["flowcut_pass"]``, and ``obs["flowcut_reason"]`` for the events that do not pass.
    ``ck.get.flowcut`` gives the report, with a row per sample, and ``ck.pl.flowcut`` draws it.

    Examples
    --------
    The third simulated file has a clog.

    >>> cells = ck.datasets.simulate("study", n_samples=3, n_cells=20_000)
    >>> ck.pp.compensate(cells)
    >>> ck.pp.arcsinh(cells)
    >>> ck.pp.flowcut(cells)
    >>> ck.get.flowcut(cells)["percent_removed"].idxmax()
    'D03'
    """
    options = method.Options(
        segment=segment,
        max_contin=max_contin,
        mean_of_means=mean_of_means,
        max_of_means=max_of_means,
        max_valley_hgt=max_valley_hgt,
        max_perc_cut=max_perc_cut,
        low_density_removal=low_density_removal,
        gate_line_force=gate_line_force,
        use_only_worst_channels=use_only_worst_channels,
        amount_mean_range_keep=amount_mean_range_keep,
        amount_mean_sd_keep=amount_mean_sd_keep,
        allow_flagged_rerun=allow_flagged_rerun,
        unif_time_check=unif_time_check,
        remove_multi_sd=remove_multi_sd,
        always_clean=always_clean,
        ignore_monotonic=ignore_monotonic,
        monotonic_fix=monotonic_fix,
        measures=_measure_positions(measures),
        spare_chance=spare_chance,
    )
    if key_added == "qc":
        raise InputError(
            "key_added='qc' would overwrite the results of ck.pp.quality_control. Choose another."
        )
    adata = adapter.writable(adata, copy, key_added)
    events = Events(adata, mask_obs)
    columns, time_columns = followed_columns(adata, markers, channels)
    clean = partial(_clean, columns=columns, time_columns=time_columns, options=options)
    results = map_samples(clean, events.values(layer), size=len, title="flowCut", n_jobs=n_jobs)

    events.mark(key_added, {sample: result.reasons for sample, result in results.items()}, method.REASONS)
    rows = _store_tables(adata, results, key_added)
    share = sum(row["n_removed"] for row in rows) / sum(row["n_events"] for row in rows)
    counts = ", ".join(f"{n} {status}" for status, n in Counter(row["status"] for row in rows).items())
    provenance.record(
        adata,
        f"flowcut:{key_added}",
        f"obs['{key_added}_pass'] is False for {share:.2%} of the events; samples: {counts}",
        **asdict(options) | {"measures": [MEASURES[position] for position in options.measures]},
        markers=adata.var_names[columns],
        layer=layer,
        citation=method.CITATION,
    )
    return adata if copy else None


def _store_tables(adata: AnnData, results: dict[str, method.Result], key: str) -> list[dict[str, Any]]:
    """Keep the tables of samples, channels and segments, and give back the rows of the first."""
    names = adata.var_names.tolist()
    rows = {sample: report.summary_row(result, names) for sample, result in results.items()}
    provenance.store(adata, f"{key}_samples", stack(rows))
    judged = {sample: result for sample, result in results.items() if result.runs}
    channels = stack({name: report.channel_table(one, names) for name, one in judged.items()})
    provenance.store(adata, f"{key}_channels", channels)
    segments = stack({name: report.segment_table(one) for name, one in judged.items()})
    provenance.store(adata, f"{key}_segments", segments)
    return list(rows.values())


def followed_columns(
    adata: AnnData, markers: Markers = None, channels: Sequence[str] | Sequence[int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the channels to follow and the clocks, by R's rules for names and by any roles."""
    names = detectors(adata)
    descriptions = list(map(str, adata.var.get(schema.MARKER, adata.var_names).tolist()))
    roles = adapter.channel_roles(adata)
    is_time = _found("(?i)time|hdr-t", names) | _found("(?i)time", descriptions)
    if schema.ROLE in adata.var:
        is_time = (is_time & ~np.isin(roles, schema.MARKER_ROLES)) | (roles == "time")
    eligible = ~(is_time | (roles == "scatter") | _found(_SCATTER, names) | _found(_BOOKKEEPING, names))
    columns = np.flatnonzero(eligible)
    if markers is not None:
        columns = np.intersect1d(columns, adapter.marker_columns(adata, markers))
    if channels is not None:
        columns = np.intersect1d(columns, _columns_as_in_r(channels, descriptions))
    if len(columns) == 0 and eligible.any():
        choices = listing(adata.var_names[eligible], 40)
        raise InputError(f"flowCut follows none of the chosen channels. Choose among {choices}.")
    clocks = np.flatnonzero(is_time)
    return columns, clocks[np.argsort(roles[clocks] != "time", kind="stable")]


def _clean(
    sample: str, values: np.ndarray, columns: np.ndarray, time_columns: np.ndarray, options: method.Options
) -> method.Result:
    return method.flowcut(values, columns, time_columns, options)


def _found(pattern: str, names: list[str]) -> np.ndarray:
    return np.array([re.search(pattern, name) is not None for name in names], bool)


def _columns_as_in_r(channels: Sequence[str] | Sequence[int], descriptions: list[str]) -> list[int]:
    columns: list[int] = []
    for channel in np.atleast_1d(np.array(channels, object)):
        if isinstance(channel, str):
            try:
                matches = _found(f"(?i){channel}", descriptions)
            except re.error as error:
                raise InputError(
                    f"{channel!r} is no pattern ({error}). Give exact names as markers=."
                ) from None
        else:
            matches = np.arange(1, len(descriptions) + 1) == channel
        if not matches.any():
            raise missing("channel that matches", channel, descriptions)
        columns.extend(np.flatnonzero(matches))
    return columns


def _measure_positions(measures: Sequence[str] | Sequence[int]) -> list[int]:
    positions = {key: at for at, name in enumerate(MEASURES) for key in (name, at + 1)}
    chosen = list(np.atleast_1d(np.array(measures, object)))
    if not chosen or any(measure not in positions for measure in chosen):
        raise InputError(
            f"measures= takes some of {listing(MEASURES)}, or the numbers 1 to 8, not {measures!r}."
        )
    return [positions[measure] for measure in chosen]
