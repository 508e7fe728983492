"""The whole study, in order."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from anndata import AnnData
from pandas.api.types import is_list_like

from cytokit import get, io, tl
from cytokit._core import provenance, schema, storage
from cytokit._core.clusterings import fingerprint_of
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, file_digest, write_csv
from cytokit._core.layers import sharing_x
from cytokit._core.log import logger, quiet
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.names import NameSource, read_names
from cytokit._formats.tables import Table
from cytokit._study.batches import require_correctable
from cytokit._study.design import choose_batch, condition_column
from cytokit._study.line_up import Join, MatchBy
from cytokit._study.plan import StudyPlan, plan_study
from cytokit._study.preparation import Preparation, choose_preparation, prepare
from cytokit._study.sheet import Study
from cytokit.methods.gates import GateTree
from cytokit.workflow import _populations as populations
from cytokit.workflow._comparison import Comparison, plan_comparison, stack
from cytokit.workflow._folder import REPORT, STUDY, SUPERCELLS, RunFolder, key_of
from cytokit.workflow._loop import find_populations
from cytokit.workflow._report import Report
from cytokit.workflow._results import Run, StudyRecord
from cytokit.workflow._sample import GATE_COUNTS, Recipe, SampleFiles, quality_options
from cytokit.workflow._samples import join_samples, process_samples


def run(
    sheet: Study,
    *,
    out: PathLike,
    panel: Table | None = None,
    design: str | None = None,
    contrast: str | Sequence[str] | None = None,
    exclude: Collection[str] = (),
    match_by: MatchBy = "both",
    join: Join = "exact",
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
    reference_key: str = populations.CELL_TYPE,
    marker_map: Mapping[str, str | None] | None = None,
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
    design, contrast
        As for `ck.tl.differential_abundance`. Without them there are no tests.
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
    The finished run. ``out`` holds ``report.html``, ``supercells.h5ad``, ``quality.csv`` and ``counts.csv``,
    and with a design ``abundance.csv`` and ``states.csv``.
    """
    folder, seed = RunFolder(out, overwrite=overwrite, inputs=[names, panel]), resolve_seed(rng)
    folder.require_ours()
    for name, value, least in (
        ("gamma", gamma, 1),
        ("n_clusters", n_clusters, 1),
        ("cofactor", cofactor, 1e-9),
    ):
        if value is not None and not least <= value < math.inf:
            raise InputError(f"{name}= must be at least {least}, not {value}.")
    plan = plan_study(sheet, panel=panel, exclude=exclude, match_by=match_by, join=join, skip_unreadable=True)
    if not plan.var[schema.ROLE].isin(schema.TYPE_ROLES).any():
        raise InputError("No channel is a marker to cluster on. Give some the role 'type' in panel=.")
    batch_key = choose_batch(plan.samples, batch)
    probe = plan.probe()
    # With samples missing, the run ends by naming those, whatever the design.
    is_whole = not plan.unreadable and all(plan.n_events.values())
    comparison = plan_comparison(probe, design, contrast, batch_key or bool(batch)) if is_whole else None
    if batch_key and is_whole:
        require_correctable(plan.samples, batch_key)
    reference = None if reference is None else populations.read_reference(reference, reference_key)
    labelling = populations.Labelling(
        batch_key, batch_method, cluster_method, n_clusters, reference, dict(marker_map or {}), None, seed
    )
    labelling.key([], plan.samples)
    preparation = choose_preparation(probe, spillover=spillover, cofactor=cofactor)
    gates = gates if gates is None or isinstance(gates, GateTree) else io.read_gates(gates)
    given = None if names is None else read_names(names)
    parents = list(map(str, [] if parent is None else parent if is_list_like(parent) else [parent]))
    recipe = Recipe(preparation, quality_options(quality_control), gates, float(gamma), seed)
    logger.info("study: %s samples, %s events", len(plan.n_events), f"{sum(plan.n_events.values()):,}")

    with folder.claimed(), use_cores(n_jobs):
        outcomes = process_samples(plan, recipe, folder.samples, client)
        results = {sample: SampleFiles(folder.samples, outcome.key) for sample, outcome in outcomes.items()}
        before = (folder.manifest() or {}).get("supercells", {})
        key = labelling.key([files.key for files in results.values()], plan.samples)
        found = find_populations(
            join_samples(plan, results),
            labelling,
            key,
            folder.samples,
            given,
            parents,
            before.get("clustering"),
        )
        supercells = found.supercells
        state = {
            "key": key_of(found.keys, given, plan.samples.to_csv()),
            "clustering": fingerprint_of(supercells, schema.CLUSTER),
        }
        keep = [SUPERCELLS] if before == state and _is_intact(folder, SUPERCELLS) else []
        if not keep:
            populations.write_supercells(supercells, found.rows, results, folder.staging / SUPERCELLS)
        condition = comparison.condition if comparison else condition_column(plan.samples)
        peers = [key for key in (condition, batch_key) if key]
        tables = _tables(supercells, comparison, peers) | {"names": found.names}
        for name, table in tables.items():
            write_csv(table, folder.staging / f"{name}.csv")
        storage.save(StudyRecord.of(plan, preparation, outcomes, tables), folder.staging / STUDY)
        excluded = [exclude] if isinstance(exclude, str) else list(exclude)
        report = Report(supercells, tables, comparison, condition, batch_key, preparation.reason, excluded)
        report.write(
            folder.staging / REPORT, gated=None if gates is None else _first_gated(plan, preparation, gates)
        )
        cached = {key for outcome in outcomes.values() for key in (outcome.key, outcome.cleaning)}
        folder.publish(keep, cached | set(found.keys), supercells=state)
    logger.info("run: the report is %s", Path(out, REPORT))
    return Run(folder.path)


def _is_intact(folder: RunFolder, name: str) -> bool:
    path = folder.path / name
    return path.is_file() and file_digest(path) == (folder.manifest() or {}).get("results", {}).get(name)


def _first_gated(plan: StudyPlan, preparation: Preparation, gates: GateTree) -> AnnData:
    """Gate the first sample again, for the report's picture of the gates."""
    with quiet(), sharing_x():
        cells = plan.read(plan.files[0].sample)
        prepare(cells, preparation)
        tl.gate(cells, gates)
    return cells


def _tables(supercells: AnnData, comparison: Comparison | None, peers: list[str]) -> dict[str, pd.DataFrame]:
    counts = {
        key: get.counts(supercells, key).rename_axis(index=schema.SAMPLE, columns="population").stack()
        for key in populations.label_keys(supercells)
    }
    tables = {
        "quality": get.sample_quality(supercells, groupby=peers).reset_index(),
        "counts": stack({key: table.reset_index(name="count") for key, table in counts.items()}),
    }
    if (gate_counts := provenance.stored(supercells, GATE_COUNTS)) is not None:
        tables["gate_counts"] = gate_counts
    return tables | (comparison.test(supercells) if comparison else {})
