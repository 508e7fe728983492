"""Bead normalisation."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, listing, require_count
from cytokit._core.log import logger
from cytokit._core.parallel import map_threads, use_cores
from cytokit._study import beads as study
from cytokit._study.beads import Baseline, Beads
from cytokit._study.metals import require_events
from cytokit._study.records import records_by_sample


def normalize_beads(
    adata: AnnData,
    *,
    beads: Beads = None,
    baseline: Baseline = None,
    window: int | None = None,
    is_bead: Mask = None,
    force: bool = False,
    layer: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Undo a mass cytometer's changes in sensitivity, by the beads in each sample (Finck et al. 2013).

    Beads are found without a gate, and every mass channel is multiplied by the factor that brings the beads
    of that moment to one baseline. Files that were normalised before are left alone. A sample with fewer than
    20 beads is left alone and flagged; if no sample has that many, it is an error.

    Parameters
    ----------
    adata
        Raw events with their beads, a sample for each acquisition.
    beads
        ``"eq4"``, ``"eq6"``, ``"beta"``, or a list of masses. By default the kind that the events show.
    baseline
        The counts that beads are to have: the table of ``ck.get.bead_baseline`` or its file, or a dict by
        mass. Give it to put a later batch on the scale of an earlier one. By default the median of all beads.
    window
        The number of beads in a plain running median, as in CATALYST. By default 201, or fewer where the
        drift is too fast for that, and a clear trend is followed to the ends of the run.
    is_bead
        Your own gate of single beads, as a boolean array or the name of such a column.
    force
        Normalise also the files that were normalised before.
    layer
        The counts to start from; by default the raw ones.
    n_jobs
        The number of threads; by default, every core.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``X``, ``layers["normalized"]``, ``obs["bead_factor"]`` and ``obs["is_bead"]``, which marks beads
    and the cells that they stick to. No event is removed. See ``ck.get.beads`` and ``ck.pl.beads``.

    Examples
    --------
    >>> files = sorted(ck.datasets.fetch("finck_beads").glob("fcs/*found_beads.fcs"))
    >>> events = ck.io.read_study(files)
    >>> ck.pp.normalize_beads(events)
    >>> report = ck.get.beads(events)
    """
    adata = adata.copy() if copy else adata
    require_events(adata)
    if window is not None:
        require_count("window", window)
    given, channels = study.read_baseline(baseline), study.BeadChannels(adata)
    kinds = study.bead_kinds(channels.by_mass, beads, given)
    samples = adapter.group_rows(adapter.samples(adata))
    done = {
        name: "" if force else study.why_normalized(files) for name, files in records_by_sample(adata).items()
    }
    source = layer or layers.layer_before(adata, schema.NORMALIZED)
    counts = adapter.matrix(adata, source)
    gate = None if is_bead is None else np.zeros(adata.n_obs, bool)
    if gate is not None:
        gate[adapter.mask_rows(adata, is_bead)] = True

    def look(sample: str) -> tuple[dict, dict]:
        own = counts[samples[sample]]
        rows = {kind: channels.find(own, kind) for kind in kinds}
        if gate is not None and kinds:
            rows = {_brightest(channels, counts[gate], kinds): np.flatnonzero(gate[samples[sample]])}
        return rows, {kind: channels.sight(own, kind, found) for kind, found in rows.items()}

    with use_cores(n_jobs):
        seen = dict(zip(samples, map_threads(look, samples), strict=True))
        target = study.choose_baseline({name: sighted for name, (_, sighted) in seen.items()}, done, given)
        if target is None and not all(done.values()):
            raise study.no_beads([name for name in samples if not done[name]], kinds)
        target = pd.Series(dtype=float) if target is None else target

        def normalize(sample: str) -> study.Normalized:
            rows = seen[sample][0].get(tuple(target.index), np.arange(0))
            return channels.normalize(counts[samples[sample]], rows, target, done[sample], window)

        results = dict(zip(samples, map_threads(normalize, samples), strict=True))
        factors, marks = np.empty(adata.n_obs, np.float32), np.empty(adata.n_obs, bool)
        for sample, rows in samples.items():
            factors[rows], marks[rows] = results[sample].factors, results[sample].is_bead
        source = layers.input_layer(adata, schema.NORMALIZED, layer)
        _write(adata, channels, counts, factors)
    adata.obs[schema.BEAD_FACTOR], adata.obs[schema.BEAD] = factors, marks
    facts, traces = ({name: getattr(it, part) for name, it in results.items()} for part in ("facts", "trace"))
    table = study.store_beads(adata, facts, traces, target, given is not None)
    wrote = f"X and layers['normalized']; factors of {factors.min():.2f} to {factors.max():.2f}"
    wrote += f" from {table['n_beads'].sum():,} beads"
    if before := [name for name in samples if done[name]]:
        wrote += f"; {listing(before, 3)} left alone, since {done[before[0]]} (force=True overrules that)"
    provenance.record(
        adata,
        "normalize_beads",
        wrote,
        baseline=target,
        citation=study.CITATION,
        window=window,
        force=force,
        layer=source,
    )
    return adata if copy else None


def _brightest(channels: study.BeadChannels, gated: np.ndarray, kinds: list[study.Masses]) -> study.Masses:
    """Choose the kind of bead whose dimmest channel is brightest in the user's gate."""
    if not len(gated):
        raise InputError("is_bead= marks no event. Leave it out, and the beads are found without a gate.")
    return max(kinds, key=lambda kind: np.median(gated[:, channels.columns(kind)], axis=0).min())


def _write(adata: AnnData, channels: study.BeadChannels, counts: np.ndarray, factors: np.ndarray) -> None:
    later = [name for stage in schema.STAGES[2:] for name in stage if name in adata.layers]
    before = adata.layers.get(schema.NORMALIZED, counts)
    latest = layers.current_layer(adata)
    layers.fill_layer(
        adata, schema.NORMALIZED, lambda rows, out: channels.scale(counts[rows], factors[rows], out)
    )
    if later and not np.array_equal(before, adata.X, equal_nan=True):
        for name in later:
            del adata.layers[name]
        logger.warning(
            "Dropped the layers %s, which rest on the counts as they were. Make them again.", listing(later)
        )
    elif latest in later:
        for name in later[: later.index(str(latest)) + 1]:
            layers.write_layer(adata, name, adata.layers[name])
