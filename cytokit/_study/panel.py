"""The panel: the user's names and roles for channels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core import schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.schema import COFACTOR, KIND, REASON
from cytokit._formats.tables import MISSING, Table, find_column, read_table, require_numbers, simplify
from cytokit._study.channels import unique_names
from cytokit._study.columns import storable_name, typed_column
from cytokit._vocabulary.antigens import antigens_in, is_antigen
from cytokit._vocabulary.channels import (
    INTENSITIES,
    KINDS,
    NO_STAIN_NAMED,
    Channel,
    channel_kind,
    is_mass,
    nuclear_stains,
)

_COLUMNS = {
    "channel": ("channel", "fcs_colname", "channel_name", "detector", "parameter", "$PnN", "fcs_desc"),
    "name": ("antigen", "marker", "marker_name", "target", "antibody", "name", "$PnS"),
    "role": ("role", "marker_class", "class", "marker_type", "type"),
    COFACTOR: (COFACTOR, "cofactors"),
    KIND: (KIND,),
}
#: Stands for a marker that the panel gives as NA, as R writes it for a detector that was not used.
_NOT_USED = "\0"
_ROLES = {role: role for role in schema.ROLES} | {
    "none": "other",
    "ignore": "other",
    "lineage": "type",
    "functional": "state",
    "both": "marker",
}


@dataclass(frozen=True)
class Panel:
    """A row per channel, or per channel and batch."""

    rows: pd.DataFrame  # channel, name, role and cofactor, blank where not given; then the user's columns
    #: The sheet's columns that say which rows hold for a file.
    group_by: tuple[str, ...]
    #: Whether cytokit wrote it to be edited, so that its roles and kinds began as guesses.
    is_draft: bool = False

    @property
    def names_stains(self) -> bool:
        """Whether it has a column of markers."""
        return bool(self.rows["name"].any())

    def apply(self, var: pd.DataFrame, group: tuple[str, ...] = ()) -> tuple[pd.DataFrame, list[str]]:
        """Rename channels and set their roles. Also lists what does not fit."""
        rows = self.rows
        for column, value in zip(self.group_by, group, strict=True):
            rows = rows[rows[column].isin([value, ""])]
        if rows.empty:
            return var, [f"the panel has no rows for {listing(self.group_by)} {listing(group)}"]
        wanted = [channel or name for channel, name in zip(rows["channel"], rows["name"], strict=True)]
        found = [_positions(var, name, by_channel=bool(rows["channel"].any())) for name in wanted]
        problems = [
            f"the panel's {name!r} fits several channels: {listing(var[schema.CHANNEL].iloc[places])}"
            if places
            else f"no channel {name!r}, which the panel lists"
            for name, places in zip(wanted, found, strict=True)
            if len(places) != 1
        ]
        rows = rows[[len(places) == 1 for places in found]]
        rows = rows.set_axis([places[0] for places in found if len(places) == 1])
        if rows.index.has_duplicates:
            twice = var[schema.CHANNEL].iloc[rows.index[rows.index.duplicated()]]
            return var, [*problems, f"the panel lists {listing(twice)} more than once"]
        return self._describe(var, rows), problems

    def _describe(self, var: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        var, mass = var.copy(), is_mass(list(var[schema.CHANNEL]))
        columns = var[schema.CHANNEL], var.index, var[KIND], var[REASON]
        found = [Channel(*row) for row in zip(*columns, strict=True)]
        rows = _without_stale_guesses(rows, found, mass) if self.is_draft else rows
        # The panel says which channels to analyse; the rest are kept, but tools pass them over.
        roles = ["other" if role == "marker" else role for role in var[schema.ROLE]]
        for one in found:
            one.reason = "not in the panel" if one.kind == "stain" else one.reason
        for at, name, role, kind in zip(rows.index, rows["name"], rows["role"], rows[KIND], strict=True):
            roles[at] = _follow(found[at], name, role, kind, mass, self.names_stains)
        unstated = [found[at] for at in rows.index[rows[KIND] == ""]]
        for one in nuclear_stains([one for one in found if one.kind == "viability"]):
            if one in unstated:
                one.take_for("dna", "a DNA dye, and another dye shows viability")
        names, channels = [one.label for one in found], [one.channel for one in found]
        var[schema.ROLE] = pd.Categorical(roles, schema.ROLES)
        var[KIND], var[REASON] = (
            pd.Categorical([one.kind for one in found], KINDS),
            [one.reason for one in found],
        )
        if rows[COFACTOR].notna().any():
            var[COFACTOR] = rows[COFACTOR].reindex(range(len(var))).to_numpy()
        for column in rows.columns.drop([*_COLUMNS, *self.group_by]):
            var[column] = typed_column(rows[column].reindex(range(len(var)), fill_value=""))
        listed = np.isin(range(len(var)), rows.index)
        return var.set_axis(unique_names(names, channels, list(listed)))


def _without_stale_guesses(rows: pd.DataFrame, found: list[Channel], mass: bool) -> pd.DataFrame:
    """Let a name that was typed into a draft overrule the role and kind that were guessed without it."""
    rows, untouched, has_new_antigens = rows.copy(), [], False
    for at, name, role, kind in zip(rows.index, rows["name"], rows["role"], rows[KIND], strict=True):
        one = found[at]
        if (role, kind) != (one.role, one.kind) or kind not in INTENSITIES:
            continue
        if name in ("", _NOT_USED, one.channel):
            untouched += [at] * (one.reason == NO_STAIN_NAMED)
        elif name != one.label and (antigens_in(name) or channel_kind(one.channel, name, mass) != "stain"):
            rows.loc[at, ["role", KIND]] = ""
            has_new_antigens |= bool(antigens_in(name))
    if has_new_antigens:  # as in a file, detectors without a name are unused once others have one
        rows.loc[untouched, ["name", "role", KIND]] = _NOT_USED, "", ""
    return rows


def _follow(one: Channel, name: str, role: str, kind: str, mass: bool, names_stains: bool) -> str:
    """Describe a channel as its row of the panel says, and give its role."""
    is_intensity = one.kind in INTENSITIES
    is_blank = names_stains and not name and one.label == one.channel and not is_antigen(one.label)
    if (name == _NOT_USED or is_blank) and one.kind in ("stain", "empty", "duplicate", "viability"):
        one.take_for("empty", "the panel names no stain for it")
    elif name and name != _NOT_USED:
        one.label = name
        if is_intensity:
            one.take_for(channel_kind(one.channel, name, mass), "named in the panel")
    elif one.kind in ("stain", "empty", "duplicate"):
        one.take_for("stain", "listed in the panel")
    if role in schema.MARKER_ROLES and one.kind in INTENSITIES:
        one.take_for("stain", "a marker in the panel")
    elif role in ("scatter", "time") and is_intensity:
        one.take_for(role, "as the panel says")
    elif kind:
        one.take_for(kind, "as the panel says")
    elif role and one.kind == "stain":
        one.reason = "the panel gives it no role as a marker"
    # CATALYST's "none" covers scatter and time too.
    return one.role if not role or (role == "other" and one.role != "marker") else role


def read_panel(source: Table, sheet: pd.DataFrame) -> Panel:
    """Read a panel, given the sheet whose columns it may share."""
    cells = read_table(source, what="panel", expect=_COLUMNS["channel"] + _COLUMNS["name"])
    found = {key: find_column(cells, names) for key, names in _COLUMNS.items()}
    if not found["channel"] and "" in cells and not cells[""].str.isdecimal().all():
        cells, found["channel"] = cells.rename(columns={"": "channel"}), "channel"
    if not found["channel"] and not found["name"]:
        raise InputError(
            f"{cells.attrs['source']} needs a column 'channel' or 'marker' (or CATALYST's 'fcs_colname' and "
            f"'antigen'). Its columns are {listing(cells.columns)}."
        )
    rows = pd.DataFrame({key: cells[name] if name else "" for key, name in found.items()}, cells.index)
    not_used = rows["name"].isin(MISSING) & (rows["name"] != "") & ~rows["channel"].isin(MISSING)
    rows = rows.astype(object).mask(rows.isin(MISSING), "")
    rows.loc[not_used, "name"] = _NOT_USED
    kinds = {simplify(kind): kind for kind in KINDS}
    for line, word in rows["role"].items():
        if simplify(word) in kinds.keys() - _ROLES.keys() - {"stain"}:  # such as "viability"
            rows.loc[line, ["role", KIND]] = "other", word
        elif word and simplify(word) not in _ROLES:
            raise missing(
                "role", word, [*schema.ROLES, "none", "viability"], f"See line {line} of the panel."
            )
    for line, word in rows[KIND].items():
        if word and simplify(word) not in kinds:
            raise missing("kind", word, KINDS, f"See line {line} of the panel.")
    rows[KIND] = [kinds.get(simplify(word), "") for word in rows[KIND]]
    # Beside channels with a role, a blank says that the channel has none.
    blank = "other" if rows["role"].any() else ""
    rows["role"] = [_ROLES.get(simplify(word), blank) for word in rows["role"]]
    rows[COFACTOR] = require_numbers(cells[found[COFACTOR]]) if found[COFACTOR] else np.nan
    if unnamed := list(rows.index[(rows["channel"] == "") & (rows["name"] == "")]):
        raise InputError(f"{cells.attrs['source']} names no channel in line {listing(unnamed)}.")

    group_by = []
    for column in cells.columns.drop([*found.values(), ""], errors="ignore"):
        if shared := find_column(sheet, [column]):
            group_by.append(shared)
        if column not in (schema.MARKER, REASON, *_COLUMNS):
            rows[shared or storable_name(column)] = cells[column]
    # Rows that every batch repeats are one panel.
    once = rows.drop(columns=group_by).drop_duplicates()
    is_draft = REASON in cells
    if group_by and len(rows.drop_duplicates()) == len(once) * len(rows[group_by].drop_duplicates()):
        return Panel(once, (), is_draft)
    return Panel(rows.drop_duplicates(), tuple(group_by), is_draft)


def _positions(var: pd.DataFrame, name: str, by_channel: bool) -> list[int]:
    """Find a name among the detectors and the labels: as it is, else whatever its case and punctuation."""
    columns = [var[schema.CHANNEL], var.index, var[schema.MARKER]]
    for spell in str, simplify:
        for column in columns if by_channel else [*columns[1:], columns[0]]:
            if places := [at for at, known in enumerate(column) if known and spell(known) == spell(name)]:
                return places
    return []
