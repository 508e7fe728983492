"""What cytokit makes of a study, before any work on it."""

from pathlib import Path
from typing import Any, Literal

from anndata import AnnData

import cytokit as ck
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, require_replaceable, write_csv, writing
from cytokit._formats.tables import Table
from cytokit._study.cell_table import TABLE_SUFFIXES
from cytokit._study.plan import plan_study
from cytokit._study.preparation import choose_preparation
from cytokit._study.sheet import Study, read_sheet


def describe_study(
    study: Study,
    dataset: int | None,
    panel_file: PathLike | None,
    picture: PathLike | None,
    *,
    spillover: Table | Literal[False] | None = None,
    cofactor: float | None = None,
    exclude: tuple[str, ...] = (),
    overwrite: bool = False,
    **reading: Any,
) -> tuple[AnnData, list[str]]:
    """Give the prepared sample of a study's events and the lines that describe it, and write the files."""
    require_replaceable(filter(None, [panel_file, picture]), overwrite=overwrite)
    if picture and Path(picture).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"Cannot draw to {picture}. Name a .png, .pdf or .svg file.")
    # Any one file is an FCS file, whatever its suffix, unless it is a table.
    is_fcs = isinstance(study, str) and Path(study).is_file() and not _is_table(study)
    sheet = read_sheet([Path(str(study))] if is_fcs else study, exclude=exclude)
    if dataset is not None:
        sheet = sheet._replace(datasets=[dataset] * len(sheet.paths))
    plan = plan_study(sheet, **reading)
    probe = plan.probe()
    try:
        decided = choose_preparation(probe, spillover=spillover, cofactor=cofactor).reason
    except InputError as error:  # the channels are still worth seeing
        decided = f"A run would stop here: {error}"
    files, table = ck.get.files(probe, ["$CYT", "$DATE"]), ck.get.channels(probe)
    name = plan.files[0].path.name if len(plan.files) == 1 else f"{len(plan.n_events):,} samples"
    facts = [f"{sum(plan.n_events.values()):,} events", *files["instrument"], *files["$CYT"].dropna()]
    facts += list(files["$DATE"].dropna()) if len(files) == 1 else []
    lines = [f"{name}: {', '.join(filter(None, dict.fromkeys(facts)))}", decided, ""]
    shown = table.assign(cofactor=[f"{float(f'{it:.3g}'):g}" if it > 0 else "" for it in table["cofactor"]])
    padded = [
        column.str.ljust(column.str.len().max()) for _, column in shown.T.reset_index().T.astype(str).items()
    ]
    lines += ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    if panel_file:
        write_csv(table, panel_file, overwrite=overwrite)
    if picture:
        from cytokit.pl._panels import figure_of

        with writing(picture, overwrite=overwrite) as temporary:
            figure_of(ck.pl.channels(probe)).savefig(temporary, dpi=130)
    return probe, lines


def _is_table(path: str) -> bool:
    return Path(path).suffix.lower() in TABLE_SUFFIXES
