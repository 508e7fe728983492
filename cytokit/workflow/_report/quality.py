"""What cleaning removed, and what should worry the reader."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get
from cytokit._core import adapter, colours, provenance, schema
from cytokit._core.errors import listing
from cytokit._core.log import logger
from cytokit._study.cuts import cut_groups
from cytokit._study.quality import FINDINGS
from cytokit.workflow._report.events import packed

if TYPE_CHECKING:
    from cytokit.workflow._report.page import Report

_EVENTS, _MOST_SUSPECTS, _MOST_PAIRS = 15_000, 4, 6


def removals(adata: AnnData, quality: pd.DataFrame) -> pd.DataFrame:
    """Tabulate what was read, what each filter removed, and the verdict. Suspects come first."""
    quality = quality.astype({schema.SAMPLE: str}).set_index(schema.SAMPLE)
    removed = _removed(adata).reindex(quality.index).fillna(0).astype(int)
    why = quality["reason"].where(quality["status"] == "suspect", quality["note"])
    columns = {
        **({"cuts of group": quality["cut_group"]} if "cut_group" in quality else {}),
        "read": quality["n_events"],
        **{f"−\N{NO-BREAK SPACE}{name}": counts for name, counts in removed.items()},
        "kept": quality["n_kept"],
        "% removed": quality["percent_removed"].round(1),
        "verdict": quality["status"],
        "why": why.mask(quality["status"] == "unordered", "Not stored in time order."),
    }
    table = pd.DataFrame(columns).sort_values("verdict", key=lambda it: it != "suspect", kind="stable")
    return table.reset_index()


def cleaning(report: "Report") -> dict[str, Any] | None:
    """Give the events and shares that show what each filter removed."""
    adata, events = report.analysis.adata, report.events
    if "quality" not in report.tables or provenance.stored(adata, "qc_filters") is None:
        return None
    read = report.tables["quality"].astype({schema.SAMPLE: str}).set_index(schema.SAMPLE)["n_events"]
    shares = (100 * _removed(adata).div(read, axis=0)).reindex(report.sheet.index)
    palette = colours.assign(FINDINGS)
    causes = [
        {"name": FINDINGS.get(name, name), "colour": palette.get(name, "#000"), "values": column.to_numpy()}
        for name, column in shares.items()
    ]
    if events.reasons is None:
        return {"causes": causes, "channels": [], "planes": [], "codes": "", "groups": [], "numbers": ""}
    chosen = np.arange(0, len(events.values), -(-len(events.values) // _EVENTS))
    planes = _planes(report, list(shares.columns))
    groups = cut_groups(adata)
    numbers = groups["cut_group"].reindex(np.asarray(events.samples[chosen], str), fill_value=1).to_numpy(int)
    captions = [
        (number, f"Group {number} ({listing(own.index, 4)}), which {own['cut_reason'].iloc[0]}.")
        for number, own in groups.groupby("cut_group")
    ]
    names = list(dict.fromkeys(name for plane in planes.values() for name in plane))
    return {
        "causes": causes,
        "channels": [report.axes.channel(adata.var_names.get_loc(name), chosen) for name in names],
        "planes": [
            [*map(names.index, plane), shares.columns.get_loc(name)] for name, plane in planes.items()
        ],
        "codes": packed(events.reasons[chosen].set_categories(shares.columns).codes + 1),
        "groups": captions or [(1, "Events from all samples.")],
        "numbers": packed(numbers),
    }


def warn_of_spillover(cells: AnnData, mask: adapter.Mask) -> None:
    """Name the pairs of channels that look over- or under-corrected."""
    if len(errors := get.spillover_errors(cells, mask_obs=mask)):
        pairs = errors["source"] + " into " + errors["target"] + " (" + errors["verdict"].astype(str) + ")"
        more = f", and {len(pairs) - _MOST_PAIRS} more" * (len(pairs) > _MOST_PAIRS)
        logger.warning("The compensation looks wrong for %s%s.", ", ".join(pairs[:_MOST_PAIRS]), more)


def worries(report: "Report") -> list[str]:
    """List what was warned of, the samples that look bad, and what limits the tests."""
    found = list(report.warnings)
    if (quality := report.tables.get("quality")) is not None:
        suspects = quality[quality["status"] == "suspect"]
        if len(suspects) > _MOST_SUSPECTS:
            found.append(f"{len(suspects)} samples look suspect: {listing(suspects[schema.SAMPLE], 6)}.")
        else:
            found += [f"{name}: {why}" for name, why in suspects[[schema.SAMPLE, "reason"]].to_numpy()]
        if len(suspects):
            found[-1] += " A flag never drops a sample."
    if report.batches and report.batches.worse:
        found.append(f"Batch correction moved the batches apart in {listing(report.batches.worse)}.")
    if report.unknown > 0.1:
        found.append(f"{report.unknown:.0%} of the cells have no cell type. The clusters include them.")
    if report.excluded:
        found.append(f"Left out on request: {', '.join(report.excluded)}.")
    if dropped := report.steps.get("names", {}).get("dropped"):
        found.append(f"{dropped:.1%} of the cells were dropped on request, and are in no denominator.")
    return list(dict.fromkeys(found))


def _removed(adata: AnnData) -> pd.DataFrame:
    """Count, for samples x filters, the events of the filters that removed any."""
    if provenance.stored(adata, "qc_filters") is None:
        return pd.DataFrame()
    filters = get.event_filters(adata).astype({schema.SAMPLE: str, "filter": str})
    removed = filters.pivot(index=schema.SAMPLE, columns="filter", values="n_removed").fillna(0)
    return removed[[name for name in filters["filter"].unique() if removed[name].any()]]


def _planes(report: "Report", filters: list[str]) -> dict[str, list[str]]:
    """Choose a biaxial plot for each filter that removed events, from the channels that it read."""
    table = report.axes.table
    used = report.steps.get("quality_control", {}).get("channels", {})
    size = [
        *table.index[table[schema.KIND].isin(["scatter", "dna"])],
        *table.index[table[schema.ROLE].isin(schema.MARKER_ROLES)],
    ]
    size = list(dict.fromkeys([*used.get("debris", []), *size]))
    planes = {}
    for name in filters:
        own = list(table.index[table[schema.KIND] == "time"]) if name == "flowcut" else used.get(name, [])
        if (
            name not in ("margin", "missing")
            and own
            and len(plane := list(dict.fromkeys([*own[:2], *size]))[:2]) == 2
        ):
            planes[name] = plane
    return planes
