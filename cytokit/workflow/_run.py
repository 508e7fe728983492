"""The whole study, in order."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from anndata import AnnData
from pandas.api.types import is_list_like

from cytokit import io
from cytokit._core import schema
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike
from cytokit._core.log import collecting, logger
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.names import NameSource, read_names
from cytokit._formats.tables import Table
from cytokit._study.batches import require_correctable
from cytokit._study.beads import Baseline
from cytokit._study.control_tubes import Controls
from cytokit._study.design import choose_batch
from cytokit._study.line_up import Join, MatchBy
from cytokit._study.sheet import Study
from cytokit._study.unmixing import Unmixing
from cytokit.methods.gates import GateTree
from cytokit.workflow import _populations as populations
from cytokit.workflow._analysis import CELL_TYPE, plan_comparison
from cytokit.workflow._controls import plan_reading
from cytokit.workflow._finish import StudyAtWork
from cytokit.workflow._folder import REPORT, RunFolder
from cytokit.workflow._pooled import preprocess_for_run
from cytokit.workflow._results import Run
from cytokit.workflow._sample import Recipe, quality_options
from cytokit.workflow._samples import process_samples


def run(
    sheet: Study,
    *,
    out: PathLike,
    panel: Table | None = None,
    design: str | None = None,
    contrast: str | Sequence[str] | None = None,
    total_key: str | None = None,
    exclude: Collection[str] = (),
    match_by: MatchBy = "both",
    join: Join = "exact",
    normalize: bool | None = None,
    baseline: Baseline = None,
    controls: Controls | Unmixing | None = None,
    spillover: Table | Literal[False] | None = None,
    cofactor: float | None = None,
    quality_control: bool | Mapping[str, Any] = True,
    gates: GateTree | PathLike | None = None,
    gamma: float = 20,
    batch: str | bool = True,
    batch_method: Any = None,
    cluster_method: Any = None,
    n_clusters: int | None = None,
    reference: AnnData | PathLike | None = None,
    reference_key: str = CELL_TYPE,
    marker_map: Mapping[str, str | None] | None = None,
    atlas: PathLike | None = None,
    names: NameSource | None = None,
    parent: str | Sequence[str] | None = None,
    overwrite: bool = False,
    rng: Rng = 0,
    n_jobs: int | None = None,
    client: Any = None,
) -> Run:
    """Take a study from FCS files to a report, holding only a few files' cells at a time.

    Each file is compensated, transformed, cleaned and condensed into supercells. Those are corrected for
    batch, clustered and named, and the populations are tested. Called again with the same ``out``, it
    redoes only what a changed file or argument affects, and finishes a run that was interrupted.

    Parameters
    ----------
    sheet, panel, exclude, match_by, join
        The study, as `ck.io.read_study` takes it.
    out
        A new or empty folder, or that of an earlier run.
    design, contrast, total_key
        As for `ck.tl.differential_abundance`. Without a design and a contrast, the groups of a column
        called ``condition``, ``group`` or ``treatment`` are compared, if there is one. The column of totals
        counts a sample's good cells; with ``parent``, the run works out that population's part.
    normalize, baseline
        For mass cytometry, as in `preprocess_files`, which a run does first if the sheet has barcode keys or
        raw files have beads. By default files that come with ``gates`` are not normalised, unless pooled.
    controls
        Single-stain controls, as `ck.pp.estimate_spectra` takes them, or a model from `ck.pp.fit_unmixing` or
        its file. Raw spectral files are unmixed, and the panel then names the dyes; others are compensated.
    spillover
        One matrix for all samples instead of each file's own, or ``False`` for no compensation.
    cofactor
        The arcsinh cofactor of channels that the panel gives none. By default as in `ck.pp.arcsinh`.
    quality_control
        Whether to leave out the events that `ck.pp.quality_control` marks, or a dict of its options.
    gates
        Manual gates, or a file for `ck.io.read_gates`. They are tested too, and the cells are clustered
        inside the gates that all the others share.
    gamma
        The number of cells in a supercell.
    batch
        The sheet's column of batches; by default ``batch`` if there is one, else the instrument if there were
        several, and ``False`` for no correction. Corrected values define the populations. Tests read
        uncorrected ones, with the batch in the design.
    batch_method, cluster_method, n_clusters
        As for `ck.pp.correct_batch` and `ck.tl.cluster`.
    reference, reference_key, marker_map
        For `ck.tl.transfer_labels`: a CITE-seq AnnData or h5ad file, its column of labels, and pairs of
        markers whose names do not show that they are the same.
    atlas
        Your own cell types, for `ck.tl.annotate`, which names the cells unless there is a reference.
    names
        Rename, merge or drop populations, in any form that `ck.tl.name_clusters` takes: by a cluster's number
        or name, or by the name of a cell type. ``"drop"`` leaves cells out of every denominator. Start from
        the ``names.csv`` that a run writes. Names that were made for other clusters are refused.
    parent
        Analyse only this gate, lineage, cell type or cluster, or several of them. Its cells are clustered
        anew, and are the denominator.
    overwrite
        Also replace results in ``out`` that you have changed since the last run.
    rng
        The seed.
    n_jobs
        The cores of this machine to use; all by default.
    client
        A Dask client, whose workers then do the files. They must see the files and ``out`` at the same paths.

    Returns
    -------
    The finished run. ``out`` holds ``report.html``, ``supercells.h5ad``, ``quality.csv``, ``counts.csv``,
    ``summary.csv``, ``summary.xlsx`` and ``names.csv``, and with tests ``abundance.csv`` and
    ``states.csv``.
    """
    with collecting() as warnings:
        cuts = quality_control.get("cuts") if isinstance(quality_control, Mapping) else None
        folder, seed = RunFolder(out, overwrite=overwrite, inputs=[names, panel, cuts]), resolve_seed(rng)
        folder.require_ours()
        for name, value, least in (
            ("gamma", gamma, 1),
            ("n_clusters", n_clusters, 1),
            ("cofactor", cofactor, 1e-9),
        ):
            if value is not None and not least <= value < math.inf:
                raise InputError(f"{name}= must be at least {least}, not {value}.")
        with use_cores(n_jobs):
            raw = preprocess_for_run(
                sheet, folder, exclude, normalize, gates is not None, baseline, overwrite
            )
        reading = plan_reading(
            raw.sheet,
            controls,
            spillover,
            panel,
            exclude=raw.exclude,
            match_by=match_by,
            join=join,
            skip_unreadable=True,
        )
        plan = reading.plan
        if not plan.var[schema.ROLE].isin(schema.TYPE_ROLES).any():
            raise InputError("No channel is a marker to cluster on. Give some the role 'type' in panel=.")
        batch_key = choose_batch(plan.samples, batch)
        probe = plan.probe()
        # With samples missing, the run ends by naming those, whatever the design.
        is_whole = not plan.unreadable and all(plan.n_events.values())
        comparison = (
            plan_comparison(probe, design, contrast, batch_key or bool(batch), total_key)
            if is_whole
            else None
        )
        if batch_key and is_whole:
            require_correctable(plan.samples, batch_key)
        reference = None if reference is None else populations.read_reference(reference, reference_key)
        labelling = populations.Labelling(
            batch_key,
            batch_method,
            cluster_method,
            n_clusters,
            reference,
            dict(marker_map or {}),
            atlas,
            seed,
        )
        labelling.key([], plan.samples)
        preparation = reading.prepare(probe, cofactor)
        gates = gates if gates is None or isinstance(gates, GateTree) else io.read_gates(gates)
        given = None if names is None else read_names(names)
        parents = list(map(str, [] if parent is None else parent if is_list_like(parent) else [parent]))
        recipe = Recipe(preparation, quality_options(quality_control, probe), gates, float(gamma), seed)
        logger.info("study: %s samples, %s events", len(plan.n_events), f"{sum(plan.n_events.values()):,}")

        with folder.claimed(), use_cores(n_jobs):
            outcomes = process_samples(plan, recipe, folder.samples, client)
            excluded = [exclude] if isinstance(exclude, str) else list(exclude)
            study = StudyAtWork(folder, plan, probe, preparation, outcomes, excluded, warnings, client, raw)
            study.finish(labelling, given, parents, comparison, reading.tables)
    logger.info("run: the report is %s", Path(out, REPORT))
    return Run(folder.path)
