"""Reading cells that come as a table, or as a file for each gated population."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from cytokit._core import schema
from cytokit._core.errors import InputError, listing
from cytokit._core.files import PathLike
from cytokit._core.layers import layer_and_x
from cytokit._core.parallel import map_threads
from cytokit._formats.tables import Table
from cytokit._study.assemble import announce, cell_names, new_cells
from cytokit._study.cell_table import open_table
from cytokit._study.channels import describe_channels
from cytokit._study.columns import categories
from cytokit._study.panel import read_panel
from cytokit._study.plan import plan_study
from cytokit._study.sheet import fcs_files


def read_cells(path: Table, *, markers: Sequence[str] | None = None, panel: Table | None = None) -> AnnData:
    """Read a table with a row per cell.

    Parameters
    ----------
    path
        A CSV, TSV (either may be gzipped), Excel or parquet file, or a DataFrame. Without a column
        ``sample`` it is one sample.
    markers
        The columns that hold measurements. By default all numbers, except those with headings such as
        ``label``, ``cluster`` or ``batch`` and those that differ only between samples.
    panel
        Names and roles for the channels, as in `read_study`.

    Returns
    -------
    The cells in the table's order, laid out as by `read_fcs`, with the other columns in ``obs``.

    Examples
    --------
    >>> ck.datasets.example().to_df()[["CD3", "CD4", "CD8"]].to_csv("cells.csv", index=False)
    >>> cells = ck.io.read_cells("cells.csv")
    >>> list(cells.var_names)
    ['CD3', 'CD4', 'CD8']
    """
    source = open_table(path, [markers] if isinstance(markers, str) else markers)
    var, obs = describe_channels(source.channels, source.markers), source.obs
    if panel is not None:
        var, problems = read_panel(panel, pd.DataFrame()).apply(var)
        if problems:
            raise InputError(f"The panel does not fit the table: {'; '.join(problems)}.")
    if schema.SAMPLE not in obs:
        file = Path(schema.ONLY_SAMPLE if isinstance(path, pd.DataFrame) else path)
        name = Path(file.name.removesuffix(".gz")).stem
        obs.insert(0, schema.SAMPLE, categories([name]).repeat(len(obs)))
    if unnamed := obs[schema.SAMPLE].isna().sum():
        raise InputError(f"The table names no sample for {unnamed:,} cells. Fill in its column 'sample'.")
    samples = obs[schema.SAMPLE].array
    names = cell_names(samples, obs.groupby(samples.codes).cumcount().to_numpy())
    raw, x = layer_and_x((len(obs), len(var)))

    def fill(rows: slice) -> None:
        source.read(rows, raw[rows])
        x[rows] = raw[rows]

    map_threads(fill, source.blocks(slice(0, len(obs))))
    return announce(new_cells(raw, x, {name: column.array for name, column in obs.items()}, names, var))


def read_populations(folder: PathLike, *, pattern: str | None = None, panel: Table | None = None) -> AnnData:
    """Read a folder that holds an FCS file for each gated population.

    Parameters
    ----------
    folder
        The folder. By default it is one sample, or each of its subfolders is, and a population is called
        by the part in which its file's name differs from the others.
    pattern
        How the files are named instead, such as ``"export_{sample}_{label}"``, without the suffix. ``*``
        stands for anything. For other cases, give `read_study` a sheet with ``file``, ``sample`` and
        ``label``.
    panel
        Names and roles for the channels, as in `read_study`.

    Returns
    -------
    The cells, laid out as by `read_fcs`, with their population in ``obs["label"]``. A cell that is in
    several files is there several times.

    Examples
    --------
    >>> cells = ck.datasets.example(n_samples=1)
    >>> for name in ("B cells", "CD8 T cells"):  # as FlowJo exports them
    ...     key = ck.io.write_fcs(cells[cells.obs["label"] == name], f"gated/D01_{name}.fcs", layer="raw")
    >>> gated = ck.io.read_populations("gated", pattern="{sample}_{label}")
    >>> sorted(set(gated.obs["label"]))
    ['B cells', 'CD8 T cells']
    """
    paths = fcs_files(Path(folder).expanduser().absolute())
    sheet = pd.DataFrame({"file": paths, schema.SAMPLE: [path.parent.name for path in paths]})
    stems = pd.Series([path.stem for path in paths], dtype=object)
    if pattern is None:
        sheet["label"] = stems.groupby(sheet[schema.SAMPLE]).transform(_differing_parts)
    else:
        if pattern.count("{label}") != 1 or pattern.count("{sample}") > 1:
            raise InputError("pattern= needs {label} once, and may have {sample} once.")
        rule = re.sub(r"\\{(sample|label)\\}", r"(?P<\1>.+?)", re.escape(pattern)).replace(r"\*", ".*")
        parts = stems.str.extract(f"^{rule}$")
        if (odd := parts["label"].isna()).any():
            raise InputError(f"The files {listing(stems[odd])} are not named {pattern!r}.")
        sheet = sheet.assign(**parts)
    sheet["label"] = categories(sheet["label"])
    return announce(plan_study(sheet, panel=panel).read())


def _differing_parts(names: pd.Series) -> list[str]:
    """Drop what all names start and end with, up to an underscore: spaces belong to populations' names."""
    parts = [name.split("_") for name in names]
    spare = min(map(len, parts)) - 1

    def shared(positions: range) -> int:
        return next(
            (n for n, at in enumerate(positions) if len({words[at] for words in parts}) > 1), len(positions)
        )

    start = shared(range(spare))
    end = shared(range(-1, start - spare - 1, -1))
    return ["_".join(words[start : len(words) - end]) for words in parts]
