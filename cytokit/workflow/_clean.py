"""Quality control alone: cleaned FCS files, for analysis elsewhere."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from cytokit import get, io, pp
from cytokit._core import layers, schema
from cytokit._core.errors import InputError, listing
from cytokit._core.files import PathLike, staging_in, write_csv
from cytokit._core.log import logger
from cytokit._core.parallel import map_samples
from cytokit._formats.tables import Table
from cytokit._study.design import condition_column
from cytokit._study.line_up import Join, MatchBy
from cytokit._study.plan import StudyPlan, plan_study
from cytokit._study.preparation import Preparation, choose_preparation
from cytokit._study.sheet import Study
from cytokit.io._file_names import file_stems
from cytokit.workflow._folder import require_empty
from cytokit.workflow._sample import clean_cells, for_sample, quality_options
from cytokit.workflow._samples import choose_workers, unusable_samples

#: To slice, anndata changes one of pandas' global options and puts it back, which threads would muddle.
_SLICING = Lock()


def clean_files(
    sheet: Study,
    *,
    out: PathLike,
    panel: Table | None = None,
    exclude: Collection[str] = (),
    match_by: MatchBy = "both",
    join: Join = "exact",
    spillover: Table | Literal[False] | None = None,
    cofactor: float | None = None,
    quality_control: bool | Mapping[str, Any] = True,
    n_jobs: int | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write each sample's events that pass `ck.pp.quality_control`, with their values as read.

    Parameters
    ----------
    sheet, panel, exclude, match_by, join
        The study, as `ck.io.read_study` takes it.
    out
        A new or empty folder.
    spillover, cofactor, quality_control
        As for `run`. The first two shape what the filters see, not what is written.
    n_jobs
        The cores to use; all by default.
    overwrite
        Also take a folder that holds files, and replace those of the same names. The study's own files are
        never replaced.

    Returns
    -------
    The verdict on each sample, which ``out`` holds as ``quality.csv`` beside an FCS file for each.
    """
    folder = Path(out).expanduser()
    if not overwrite:
        require_empty(folder)
    plan = plan_study(sheet, panel=panel, exclude=exclude, match_by=match_by, join=join, skip_unreadable=True)
    preparation = choose_preparation(probe := plan.probe(), spillover=spillover, cofactor=cofactor)
    targets = {sample: folder / f"{stem}.fcs" for sample, stem in file_stems(plan.n_events).items()}
    there = [target for target in targets.values() if target.exists()]
    if own := [target for target in there if any(target.samefile(file.path) for file in plan.files)]:
        raise InputError(f"That would overwrite the study's own {listing(own, 3)}. Name another folder.")
    with staging_in(folder, overwrite=overwrite) as staging:
        results = map_samples(
            partial(_clean, preparation, quality_options(quality_control, probe)),
            {sample: (plan.select(sample), staging / target.name) for sample, target in targets.items()},
            size=lambda job: sum(job[0].n_events.values()),
            title="Cleaning",
            n_jobs=n_jobs,
            **choose_workers(plan, len(targets)),
        )
        summaries = {sample: result for sample, result in results.items() if not isinstance(result, str)}
        problems = plan.unreadable | {sample: why for sample, why in results.items() if isinstance(why, str)}
        if summaries:
            study = AnnData(
                obs=plan.samples.loc[list(summaries)].reset_index().rename(index=str), var=plan.var
            )
            pp.store_quality(study, summaries.values())
            table = get.sample_quality(study, groupby=condition_column(plan.samples))
            write_csv(table.reset_index(), staging / "quality.csv")
    if summaries:
        logger.info("clean_files: %s files and quality.csv in %s", len(summaries), out)
    if problems:
        raise unusable_samples(problems, "The others were cleaned.")
    return table


def _clean(
    preparation: Preparation, options: dict[str, Any], sample: str, job: tuple[StudyPlan, Path]
) -> dict[str, pd.DataFrame] | str:
    plan, target = job
    try:
        with layers.sharing_x():
            cells = clean_cells(plan, preparation, for_sample(options, sample))
    except InputError as error:
        return f"{plan.files[0].path}: {error}"
    with _SLICING:
        good = cells[cells.obs["qc_pass"].to_numpy()]
    io.write_fcs(good, target, layer=schema.RAW, obs=[])
    return get.quality_summary(cells)
