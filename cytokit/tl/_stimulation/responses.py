"""Each subject's response to a stimulus, above their own background."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core.errors import InputError, listing, missing, require_positive
from cytokit._core.log import logger
from cytokit._formats.tables import Table, simplify
from cytokit._vocabulary.columns import columns_for
from cytokit.methods import stimulation
from cytokit.methods.stats.moderated import benjamini_hochberg
from cytokit.tl._stimulation.tubes import Tubes, control_tubes, read_tubes, sheet_columns

#: A background is remarked on if it is above this percentage, and so many times that of the median subject.
_HIGH_BACKGROUND, _HIGH_FOLD = 5, 10


def responses(
    counts: AnnData | Table,
    *,
    control: tuple[str, object],
    subject_key: str | Sequence[str] | None = None,
    by: Literal["marker", "combination", "any", "degree"] = "marker",
    markers: str | Sequence[str] | None = None,
    fdr: float = 0.05,
    min_fold: float = 2,
) -> pd.DataFrame:
    """Subtract each subject's background from their stimulated tubes, and test who responds.

    A subject responds if a one-sided Fisher's exact test against their own control passes the false
    discovery rate, taken over the whole table, and the share is at least ``min_fold`` times the background.
    The test knows only the error of counting cells; the fold guards against other differences between tubes.

    Parameters
    ----------
    counts
        From ``ck.get.combination_counts``. Or a table or file with a row for each tube and combination: a
        column of 0 and 1 for each marker, ``count``, ``total``, and columns that describe the tube.
    control
        The column of stimuli and the value of its unstimulated tubes, as in ``("stimulation", "none")``.
    subject_key
        The columns that match tubes with their controls, such as ``["donor", "visit"]``. By default, the one
        that is named like a subject. Replicate tubes are added up.
    by
        What to test: the cells with each ``"marker"``, with each exact ``"combination"``, with ``"any"``
        marker, or with each number of markers, their ``"degree"``.
    markers
        Use only these markers, and ignore the signs of the others.
    fdr, min_fold
        What a responder must pass.

    Returns
    -------
    A row for each subject, stimulus and ``population``, with the columns that describe those: ``percent``,
    ``background`` and their difference ``net_percent``, which may be negative, with its 95% interval
    ``ci_low`` to ``ci_high`` (Newcombe 1998); ``p_value``, ``fdr``, ``responder``, the counts and a ``note``.

    Examples
    --------
    >>> counts = ck.datasets.fetch("compass_tb_counts") / "counts.csv"
    >>> table = ck.tl.responses(counts, control=("stimulation", "Unstimulated"))
    >>> responders = table.query("responder and population == 'IFNg+'")["subject"]
    """
    require_positive("fdr", fdr, 1)
    require_positive("min_fold", min_fold)
    tubes = read_tubes(counts, [*np.ravel(np.array(control, object))[:1], *np.ravel(subject_key or [])])
    is_control = control_tubes(tubes.sheet, control)
    keys = sheet_columns(tubes.sheet, subject_key) or columns_for("subject", tubes.sheet.columns)[:1]
    if not keys or control[0] in keys:
        raise InputError(
            f"Name the column of subjects with subject_key=: one of {listing(tubes.sheet.columns)}."
        )
    names, takes = _populations(tubes, by, markers)
    cells = np.column_stack([tubes.counts @ takes, tubes.totals]).astype(np.int64)
    described, stimulated, resting = _pair(tubes.sheet, cells, keys, control[0], is_control)

    count, control_count = stimulated[:, :-1].ravel(), resting[:, :-1].ravel()
    total, control_total = (part[:, -1].repeat(len(names)) for part in (stimulated, resting))
    numbers = {"count": count, "total": total, "control_count": control_count, "control_total": control_total}
    table = pd.DataFrame({"population": pd.Categorical(names * len(described), names)})
    table["percent"] = 100 * pd.Series(count) / total
    table["background"] = 100 * pd.Series(control_count) / control_total
    table["net_percent"] = table["percent"] - table["background"]
    table["ci_low"], table["ci_high"] = 100 * np.array(stimulation.difference_interval(**numbers))
    table["p_value"] = stimulation.fisher_greater(**numbers)
    table["fdr"] = benjamini_hochberg(table["p_value"].to_numpy())
    passes = (table["fdr"] <= fdr) & (table["percent"] >= min_fold * table["background"])
    table["responder"] = passes.astype("boolean").mask(table["net_percent"].isna())
    table = table.assign(
        **numbers, note=_notes(tubes, markers, described[keys], keys, is_control).repeat(len(names))
    )
    table.loc[control_total == 0, "note"] = "no control cells"
    table.loc[total == 0, "note"] = "no stimulated cells"

    described = described.drop(columns=table.columns, errors="ignore")
    table = described.iloc[np.arange(len(described)).repeat(len(names))].reset_index(drop=True).join(table)
    table.attrs["stimulus_key"] = control[0]
    logger.info("responses: %d responders in %d rows", table["responder"].sum(), len(table))
    return table


def _populations(tubes: Tubes, by: str, markers: str | Sequence[str] | None) -> tuple[list[str], np.ndarray]:
    """Name what is tested, and say which combinations each takes in."""
    chosen = _chosen(tubes, markers)
    names, signs = [tubes.markers[at] for at in chosen], tubes.signs[:, chosen]
    match by:
        case "marker":
            return [f"{name.removesuffix('+')}+" for name in names], signs
        case "any":
            return ["any"], signs.any(axis=1, keepdims=True)
        case "degree":
            degrees = np.arange(1, len(names) + 1)
            return [f"{n} of {len(names)}" for n in degrees], signs.sum(axis=1)[:, None] == degrees
        case "combination":
            wanted = stimulation.combinations(len(names))[:-1]
            return stimulation.combination_names(names, wanted), (signs[:, None] == wanted).all(axis=2)
    raise missing("choice of by=", by, ["marker", "combination", "any", "degree"])


def _chosen(tubes: Tubes, markers: str | Sequence[str] | None) -> list[int]:
    known = {name.removesuffix("+"): at for at, name in enumerate(tubes.markers)}
    names = [markers] if isinstance(markers, str) else list(known if markers is None else markers)
    for name in names or [""]:
        if name.removesuffix("+") not in known:
            raise missing("marker", name, known)
    return list(dict.fromkeys(known[name.removesuffix("+")] for name in names))


def _pair(
    sheet: pd.DataFrame, cells: np.ndarray, keys: list[str], stimulus: str, is_control: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Add up replicates. Describe each subject's stimuli, and give their cells and their controls'."""
    is_assayed = sheet[stimulus].notna().to_numpy()  # FMOs and the like have no stimulus
    if sheet.loc[is_assayed, keys].isna().any(axis=None):
        raise InputError(f"Some tubes have no {listing(keys)}. Fill that in, or leave those tubes out.")
    subjects = sheet.groupby(keys, observed=True, sort=False).ngroup().fillna(-1).to_numpy(int)
    given = is_assayed & ~is_control
    if not given.any():
        raise InputError(f"All tubes are controls. Give the stimulated ones too, named in {stimulus!r}.")
    groups = sheet[given].groupby([*keys, stimulus], observed=True, sort=False)
    mixed = groups.nunique(dropna=False).max() > 1
    for name in mixed.index[mixed]:
        # A column that splits the controls just as it splits the stimulated tubes pairs them: a visit, say.
        own, theirs = (
            set(zip(subjects[rows], sheet[name][rows], strict=True)) for rows in (given, is_control)
        )
        if own <= theirs and not simplify(name).startswith(("rep", "well", "tube")):
            raise InputError(
                f"A subject's tubes and controls differ in {name!r}. Use subject_key={[*keys, name]} to keep "
                "those apart, or drop that column to add them up."
            )
    numbers = groups.ngroup().to_numpy()
    firsts = np.flatnonzero(given)[np.unique(numbers, return_index=True)[1]]
    stimulated, resting = (np.zeros((n, cells.shape[1]), np.int64) for n in (len(firsts), subjects.max() + 1))
    np.add.at(stimulated, numbers, cells[given])
    np.add.at(resting, subjects[is_control], cells[is_control])
    described = sheet.iloc[firsts][[*keys, stimulus, *mixed.index[~mixed]]]
    if len(alone := described[resting[subjects[firsts], -1] == 0]):
        logger.warning("%s have no control cells, so they are not tested.", listing(alone[keys[0]].unique()))
    return described, stimulated, resting[subjects[firsts]]


def _notes(
    tubes: Tubes,
    markers: str | Sequence[str] | None,
    rows: pd.DataFrame,
    keys: list[str],
    is_control: np.ndarray,
) -> np.ndarray:
    """Remark on subjects whose controls are so often positive that a gate is probably wrong."""
    names, takes = _populations(tubes, "marker", markers)
    cells = pd.DataFrame(np.column_stack([tubes.counts @ takes, tubes.totals]))[is_control]
    cells = cells.groupby([tubes.sheet[key] for key in keys], observed=True).sum()
    shares = 100 * cells.iloc[:, :-1].div(cells.iloc[:, -1], axis=0).set_axis(names, axis=1)
    high = shares[shares.gt(np.maximum(_HIGH_BACKGROUND, _HIGH_FOLD * shares.median()))].dropna(how="all")
    notes = {
        subject: "high background: "
        + ", ".join(f"{name} {share:.0f}%" for name, share in row.dropna().items())
        for subject, row in high.iterrows()
    }
    if notes:
        logger.warning("Check the gates of %s, whose background is high; see the notes.", listing(notes))
    return np.array(
        [notes.get(row if len(keys) > 1 else row[0], "") for row in rows.itertuples(False, None)], object
    )
