"""Which columns name the subject, the batch and the condition, and the design that a test then needs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal, TypeAlias

import pandas as pd
from anndata import AnnData

from cytokit._core import layers, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._study.quality import uneven_removal
from cytokit._study.replicates import require_distinct, require_one_gain
from cytokit._study.subjects import allow_for_subjects
from cytokit._study.tally import Tally
from cytokit._vocabulary.columns import columns_for, controls_first
from cytokit.methods.stats import Design
from cytokit.methods.stats.contrast import ANY, PAIRS, Contrast
from cytokit.methods.stats.formula import parse_formula

#: Columns for random intercepts. ``False`` also keeps any from being added.
Block: TypeAlias = str | Sequence[str] | Literal[False] | None
_MOST_IN_PAIRS = 4


def condition_column(headings: Iterable[object]) -> str | None:
    """Name the column that holds the groups under study, if its heading shows it."""
    return next(iter(columns_for("condition", headings)), None)


def evident_question(samples: pd.DataFrame) -> tuple[str, tuple[str, ...]] | None:
    """Give the design and contrast that compare a sheet's groups, if its headings show them."""
    if (column := condition_column(samples)) is None:
        return None
    groups = controls_first(map(str, samples[column].dropna().unique()))
    if not 1 < len(groups) < len(samples):
        return None
    design = f"~ {_quoted(column)}"
    for subject in columns_for("subject", samples)[:1]:
        is_paired = samples.groupby(subject, observed=True)[column].nunique() > 1
        if is_paired.any() and samples[subject].notna().all():
            design += f" + C({_quoted(subject)})" if is_paired.all() else f" + (1 | {_quoted(subject)})"
    if len(groups) == 2:
        return design, (column, *groups[::-1])
    return design, (column, PAIRS if len(groups) <= _MOST_IN_PAIRS else ANY)


def _quoted(column: str) -> str:
    return column if column.isidentifier() else f"`{column}`"


def choose_batch(samples: pd.DataFrame, batch: str | bool) -> str | None:
    """Name the sheet's column of batches, if there are several to correct."""
    if batch is True:
        batch = next((name for name in columns_for("batch", samples) if samples[name].nunique() > 1), False)
    if not batch:
        return None
    if batch not in samples:
        raise missing("sheet column", batch, samples.columns)
    if (unknown := samples[batch].isna()).any() and not unknown.all():
        raise InputError(f"Column {batch!r} is empty for {listing(samples.index[unknown])}. Fill it in.")
    return str(batch) if samples[batch].nunique() > 1 else None


def uncorrected_layer(adata: AnnData) -> str | None:
    """Name the values that tests read: those before batch correction, which makes samples dependent."""
    if layers.current_layer(adata) != schema.CORRECTED:
        return None
    source = provenance.steps(adata).get("correct_batch", {}).get("layer")
    return source if source in layers.layer_names(adata) else layers.layer_before(adata, schema.CORRECTED)


def plan_test(
    cells: Tally, design: str, contrast: Contrast, block: Block = None, batch: str | bool = True
) -> Design:
    """Check a design, add the batch, instrument and subject if needed, and refuse false replicates."""
    adata = cells.adata
    formula = parse_formula(design, adata.obs.columns, block or None)
    checked = Design(cells.sheet(formula.columns), formula, contrast)
    technical = _technical_columns(cells, batch)
    for name in technical:
        checked = _adjusted(checked, cells.sheet([*checked.columns, name]), name)
    require_distinct(cells)
    if batch is not False and not technical and not columns_for("batch", checked.columns):
        require_one_gain(cells, checked.groups)
    sheet = cells.whole_sheet()
    checked = allow_for_subjects(
        checked, sheet.drop(columns=technical, errors="ignore"), amend=block is not False
    )
    groups = {name: list(cells.samples[members]) for name, members in checked.groups.items() if name}
    if uneven := uneven_removal(adata, groups):
        checked.cautions.append(uneven[0].lower() + uneven[1:].rstrip("."))
    return checked


def _technical_columns(cells: Tally, batch: str | bool) -> list[str]:
    """List the batch that was named or corrected for, and the instrument if there were several."""
    adata = cells.adata
    if batch is False:
        return []
    if isinstance(batch, str):
        cells.sheet([batch])
    elif schema.CORRECTED not in adata.layers:
        batch = ""
    else:
        guess = next(iter(columns_for("batch", adata.obs.columns)), "")
        batch = provenance.steps(adata).get("correct_batch", {}).get("batch_key", guess)
    usable = []
    for name in dict.fromkeys([str(batch), schema.CYTOMETER]):
        with suppress(InputError):  # it is not there, or does not describe whole samples
            column = cells.sheet([name])[name]
            # Aligning each sample by itself leaves no batches to account for.
            if 1 < column.nunique() < len(column) and column.notna().all():
                usable.append(name)
    return usable


def _adjusted(design: Design, samples: pd.DataFrame, name: str) -> Design:
    effect = Design(samples, design.formula, design.contrast).adding(name)
    if effect == "confounded":
        what = "instruments" if name == schema.CYTOMETER else "batches"
        tally = pd.crosstab(samples[design.tested[0]], samples[name])
        raise InputError(
            f"{name!r} is confounded with the contrast, so a difference between the groups cannot be told "
            f"from one between the {what}. Samples in each:\n{tally}\n"
            "To test regardless, uncorrected, pass batch=False."
        )
    return Design(samples, design.formula.plus_labels(name), design.contrast) if effect == "fine" else design
