"""Reading FCS files and studies."""

import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd
from anndata import AnnData

from cytokit._core import schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import require_count
from cytokit._core.files import PathLike
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit._study.assemble import announce
from cytokit._study.cell_table import holds_cells
from cytokit._study.excerpt import capped_rows, channel_columns, read_capped, with_channels
from cytokit._study.line_up import Join, MatchBy
from cytokit._study.plan import StudyPlan, plan_study
from cytokit._study.sheet import FILE_COLUMNS, Study, not_excluded, read_sheet
from cytokit.io._cells import read_cells


def read_fcs(
    path: PathLike,
    *,
    dataset: int | None = None,
    panel: Table | None = None,
    channels: Markers = None,
    max_cells: int | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Read an FCS or LMD file, of version 2.0 to 3.2.

    Parameters
    ----------
    path
        The file.
    dataset
        Which of the file's data sets to read, counted from 0. By default the first, with a warning if
        there are more.
    panel
        Names and roles for the channels, as in `read_study`.
    channels, max_cells, rng
        To read only a part, as in `read_study`.
    n_jobs
        The number of threads; by default, every core.

    Returns
    -------
    Events x channels, in the file's order. ``X`` and ``layers["raw"]`` hold scale values: ``$PnE``, ``$PnG``
    and ``$TIMESTEP`` are applied, compensation is not. ``var`` has ``channel``, ``marker``, ``role`` and
    ``kind``, and ``obs["sample"]`` is the file's name. See ``ck.get.keywords`` and ``ck.get.spillover``.

    Examples
    --------
    >>> _ = ck.datasets.simulate("study", n_samples=2, n_cells=2000)  # writes FCS files
    >>> cells = ck.io.read_fcs("study/fcs/D01.fcs")
    >>> cells.var.loc["CD3", "channel"]
    'BUV395-A'
    """
    plan = plan_study(read_sheet([Path(path)])._replace(datasets=[dataset]), panel=panel)
    with use_cores(n_jobs):
        return _read(plan, channels, _checked_cap(max_cells, rng))


def read_study(
    sheet: Study,
    *,
    panel: Table | None = None,
    folder: PathLike | None = None,
    exclude: Collection[str] = (),
    match_by: MatchBy = "both",
    join: Join = "exact",
    channels: Markers = None,
    max_cells: int | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Read many files into one object. One error lists every missing file and differing channel.

    Parameters
    ----------
    sheet
        A folder, a list of files, or a sample sheet (CSV, TSV, Excel or DataFrame) with a column ``file``
        and, if samples are not named after their files, ``sample``. A sample may have several files if a
        column ``population`` or ``label`` tells them apart. The files are FCS, or tables with a row per
        cell. One such table for the whole study is read by `read_cells`.
    panel
        A table with ``channel``, ``marker`` and ``role``, or CATALYST's ``fcs_colname``, ``antigen`` and
        ``marker_class``; ``channel`` or ``marker`` alone will do. Stains that it leaves out get the role
        ``other``. A column ``cofactor`` is used by ``ck.pp.arcsinh``. If it shares a column such as
        ``batch`` with the sheet, each file takes its own rows.
    folder
        Where the files are. By default beside the sheet, or in a folder below it.
    exclude
        Samples to leave out.
    match_by
        ``"both"`` lines up files by detector and refuses differing labels; ``"channel"`` ignores the labels;
        ``"marker"`` goes by the markers' names, for panels in which they moved between detectors.
    join
        ``"exact"`` needs the same channels in every file; ``"inner"`` keeps those that all files have.
    channels
        The only channels to read, by marker or detector. Those that the files' spillover ties to them are
        read too, with the role ``other``. Quality control can only use the channels that were read.
    max_cells
        The most events to read of each sample. They are drawn at random from its whole run, and keep their
        order and their names. Shares stay unbiased, but counts are those of the draw.
    rng
        The seed of that draw. Each sample derives its own from its name.
    n_jobs
        The number of threads; by default, every core.

    Returns
    -------
    All events, laid out as by `read_fcs`, with ``obs["sample"]`` and the sheet's other columns. Each file
    keeps its own keywords and spillover.

    Examples
    --------
    >>> _ = ck.datasets.simulate("study", n_samples=2, n_cells=2000)  # writes FCS files
    >>> cells = ck.io.read_study("study/samples.csv")  # or the folder "study/fcs"
    >>> cells.obs["condition"].unique().tolist()
    ['healthy', 'disease']
    """
    cap = _checked_cap(max_cells, rng)
    with use_cores(n_jobs):
        if isinstance(sheet, str | os.PathLike | pd.DataFrame) and holds_cells(sheet, FILE_COLUMNS):
            cells = read_cells(sheet, panel=panel)
            wanted = not_excluded(cells.obs[schema.SAMPLE], exclude)
            wanted = wanted & capped_rows(cells, *cap) if cap else wanted
            columns = slice(None) if channels is None else channel_columns(cells, channels)
            return cells if wanted.all() and channels is None else cells[wanted, columns].copy()
        plan = plan_study(sheet, panel=panel, folder=folder, exclude=exclude, match_by=match_by, join=join)
        return _read(plan, channels, cap)


def _checked_cap(max_cells: int | None, rng: Rng) -> tuple[int, int] | None:
    if max_cells is None:
        return None
    require_count("max_cells", max_cells)
    return max_cells, resolve_seed(rng)


def _read(plan: StudyPlan, channels: Markers, cap: tuple[int, int] | None) -> AnnData:
    plan = plan if channels is None else with_channels(plan, channels)
    if cap is None:
        return announce(plan.read())
    return announce(read_capped(plan, *cap), max_cells=cap[0], seed=cap[1])
