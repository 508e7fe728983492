"""The data from which the page's scripts draw."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cytokit import get
from cytokit._core import adapter, schema
from cytokit._core.files import csv_text
from cytokit._formats.names import CLUSTERING
from cytokit._study.design import uncorrected_layer
from cytokit.workflow._analysis import CELL_TYPE, GATE
from cytokit.workflow._report.events import cell_map, packed
from cytokit.workflow._report.findings import FDR, change_in_abundance
from cytokit.workflow._report.populations import TITLES, Population, pairs, telling_markers
from cytokit.workflow._report.quality import cleaning

if TYPE_CHECKING:
    from cytokit.workflow._report.page import Report

_FEATURED, _MOST_GROUPS = 6, 14
#: Larger tables are left to their files, so that the page stays small.
_MOST_CSV_ROWS, _MOST_POINTS = 40_000, 20_000
_CONTROL = re.compile(
    r"control|ctrl|mock|healthy|hd|hc|wt|wild.?type|naive|vehicle|placebo|sham|pbs|dmso|ref(erence)?|baseline"
    r"|un(stim|treat|infect)\w*|pre|before|none",
    re.IGNORECASE,
)


def page_data(report: "Report") -> dict[str, Any]:
    """Gather it all."""
    adata, axes, populations = report.analysis.adata, report.axes, report.populations
    chosen, n_fair = report.events.choose([one.members for one in populations])
    stains = adapter.marker_columns(adata, None, schema.MARKER_ROLES)
    values = pd.DataFrame(report.events.values[np.ix_(chosen, stains)], columns=adata.var_names[stains])
    for one in populations:
        one.members = one.members[chosen]
    is_type = np.isin(adapter.channel_roles(adata)[stains], schema.TYPE_ROLES)
    types = values.loc[:, is_type] if is_type.any() else values
    calls = get.marker_calls(adata, uncorrected_layer(adata))
    levels = _levels(report, types, calls)
    nodes = [_node(report, one, types, calls["threshold"].dropna()) for one in populations]
    plotted = {name for node in nodes for name in (*node["markers"], *sum(node["planes"], ()))}
    study = _study(report)
    return {
        "study": study,
        "order": np.argsort(study["groupOf"], kind="stable"),
        "channels": [
            axes.channel(at, chosen if name in plotted else None) | axes.decision(at)
            for at, name in enumerate(adata.var_names)
        ],
        "markers": list(types.columns),
        "nFair": n_fair,
        "map": cell_map(adata, report.events.rows[chosen]),
        "kinds": {kind: TITLES.get(kind, kind) for kind in report.kinds},
        "populations": [node | {"levels": own} for node, own in zip(nodes, levels, strict=True)],
        "featured": _featured(report),
        "volcanoes": {kind: _volcanoes(report, kind) for kind in report.kinds},
        "fdr": FDR,
        "names": _names(report),
        "cleaning": cleaning(report),
        "batches": report.batches and _batch_rows(report.batches.markers),
        "csv": {name: csv_text(table) for name, table in report.tables.items() if _fits(name, table)},
    }


def _fits(name: str, table: pd.DataFrame) -> bool:
    return name in ("abundance", "states", "quality", "channels") and len(table) <= _MOST_CSV_ROWS


def _study(report: "Report") -> dict[str, Any]:
    """Give the samples and their groups, with controls first."""
    sheet, asked = report.sheet, report.analysis.comparison
    groups = pd.Series("all samples", sheet.index, object)
    if asked and asked.groups:
        first = (
            [name for own in asked.contrasts.values() for name in own] if len(asked.contrasts) == 1 else []
        )
        levels = (
            first if " vs " in next(iter(asked.contrasts)) and first else _controls_first(list(asked.groups))
        )
        for name, samples in asked.groups.items():
            groups[groups.index.isin(samples)] = name
        levels += ["other"] * (not groups.isin(levels).all())
        groups = groups.where(groups.isin(levels), "other")
    elif report.condition and (column := sheet[report.condition]).nunique() <= _MOST_GROUPS:
        groups = column.astype(object).map(lambda value: "other" if pd.isna(value) else str(value))
        levels = _controls_first(list(groups[column.sort_values().index].unique()))
    else:
        levels = ["all samples"]
    return {
        "samples": list(sheet.index),
        "column": report.condition,
        "levels": levels,
        "groupOf": pd.Index(levels).get_indexer(groups),
        "subjectOf": pd.factorize(sheet[asked.pairing])[0] if asked and asked.pairing in sheet else None,
    }


def _controls_first(levels: list[str]) -> list[str]:
    return sorted(levels, key=lambda name: not _CONTROL.fullmatch(name))


def _levels(report: "Report", values: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
    """Put each population's medians between a marker's negative cells, at 0, and its brightest, at 1."""
    adata, tables = report.analysis.adata, {}
    for key in set(report.analysis.keys) - {GATE}:
        tables[key] = get.medians(
            adata, key, markers=values.columns, mask_obs=report.analysis.mask, scale="range"
        )
    low, high = values.quantile(0.05).clip(lower=0), values.quantile(0.995)
    return np.array(
        [
            ((values[one.members].median() - low) / (high - low).clip(lower=1.5))
            if one.key == GATE
            else tables[one.key].reindex([one.name]).iloc[0]
            for one in report.populations
        ]
    )


def _node(report: "Report", one: Population, values: pd.DataFrame, thresholds: pd.Series) -> dict[str, Any]:
    names, asked = report.analysis.adata.var_names, report.analysis.comparison
    markers = telling_markers(one, values)
    defined = [(x, y if x != y else next((it for it in markers if it != x), x)) for x, y in one.planes]
    planes = defined or pairs(markers[:6], markers[0])
    shown = {name: thresholds[name] for name in markers if name in thresholds} if one.key != GATE else {}
    tests, states = [], []
    if asked:
        rows = one.rows_of(report.tables["abundance"])
        rows = rows.sort_values("denominator", key=lambda names: names != one.denominator, kind="stable")
        tests = [
            {
                "contrast": row["contrast"],
                "change": change_in_abundance(row, asked),
                "note": row["note"] if pd.isna(row["p_value"]) else "",
            }
            | {name: np.array(row[name]) for name in ("effect", "p_value", "fdr")}
            for row in rows.to_dict("records")
        ]
        rows = one.rows_of(report.tables["states"]).dropna(subset="p_value").sort_values("p_value")[:60]
        states = [
            [row["marker"], row["contrast"], *(np.array(row[name]) for name in ("effect", "p_value", "fdr"))]
            for row in rows.to_dict("records")
        ]
    return {
        "name": one.title,
        "kind": one.kind,
        "parent": next((at for at, other in enumerate(report.populations) if other is one.parent), None),
        "depth": one.depth,
        "isLeaf": not any(other.parent is one for other in report.populations),
        "colour": one.colour,
        "percent": np.array(one.percent),
        "shares": one.shares,
        "values": one.values,
        "unit": one.unit,
        "about": one.about,
        "members": packed(np.packbits(one.members)),
        "markers": markers,
        "planes": planes[:6],
        "cuts": {
            name: report.axes.share(cut, names.get_loc(name)) for name, cut in (shown | one.cuts).items()
        },
        "keys": one.names,
        "tests": tests,
        "states": states,
    }


def _featured(report: "Report") -> list[int]:
    """Choose the populations whose sizes the first screen draws: those that differ, else the largest."""
    found = [one.place for kind in report.headline_kinds for one in report.found("abundance", kind)]
    found = [at for at in found if _differs_as_drawn(report.populations[at], report.tables["abundance"])]
    first = [
        at
        for at, one in enumerate(report.populations)
        if one.kind == report.headline_kinds[0] and not one.is_trunk
    ]
    largest = sorted(
        first,
        key=lambda at: (
            report.populations[at].kind != GATE and report.populations[at].depth,
            -report.populations[at].percent,
        ),
    )
    return list(dict.fromkeys(found or largest))[:_FEATURED]


def _differs_as_drawn(one: Population, abundance: pd.DataFrame) -> bool:
    rows = one.rows_of(abundance)
    return bool(((rows["denominator"] == one.denominator) & (rows["fdr"] < FDR)).any())


def _volcanoes(report: "Report", kind: str) -> list[tuple[str, list]]:
    if not report.analysis.comparison or report.tables["states"].empty:
        return []
    table = report.tables["states"].dropna(subset=["effect", "fdr"])
    table = pd.concat(
        [
            table[:0],
            *(one.rows_of(table) for one in report.populations if one.kind == kind and not one.is_trunk),
        ]
    )
    return [
        (
            f"{contrast}: difference on the transformed scale",
            [
                [f"{marker} in {name}" if fdr < FDR else "", round(effect, 4), float(f"{fdr:.3g}")]
                for marker, name, effect, fdr in rows[["marker", "population", "effect", "fdr"]].to_numpy()
            ],
        )
        for contrast, rows in list(table.nsmallest(_MOST_POINTS, "fdr").groupby("contrast", sort=False))[:6]
    ]


def _names(report: "Report") -> dict[str, Any] | None:
    """List the clusters, and the cell types too if a run will read the table."""
    if (table := report.tables.get("names")) is None:
        return None
    rows = [
        [key, name, suggested, np.array(percent)] for key, name, suggested, percent, _ in table.to_numpy()
    ]
    taken = {*table["name"], *table[schema.CLUSTER]}
    for one in report.populations if report.preparation else ():
        if one.kind == CELL_TYPE and one.name not in taken:
            rows.append([one.name, one.name, one.name, np.array(one.percent)])
            taken.add(one.name)
        elif one.kind == CELL_TYPE:  # it has its name from this table
            one.names[:] = table[schema.CLUSTER][table["name"] == one.name]
    return {"rows": rows, "clustering": table[CLUSTERING].iloc[0] or ""}


def _batch_rows(markers: pd.DataFrame) -> list[list]:
    table = markers[["before", "after"]].dropna().sort_values("before", ascending=False)[:60]
    return [[name, *row] for name, row in zip(table.index, table.to_numpy().tolist(), strict=True)]
