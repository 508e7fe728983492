"""The tests' results in words, with the size of each change."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytokit.methods.scales import Scale
from cytokit.workflow._analysis import Comparison
from cytokit.workflow._report.populations import Population

FDR = 0.05


class Finding(NamedTuple):
    """One line of the first screen."""

    place: int  # of its population
    subject: str
    change: str
    contrast: str
    fdr: float
    marker: str = ""


def shown(value: object) -> str:
    """Write a value for a reader: three digits, and thousands apart."""
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    if isinstance(value, dict):
        return "; ".join(f"{name}: {shown(item)}" for name, item in value.items() if item not in (None, []))
    if isinstance(value, float):
        return (
            "" if value != value else f"{value:,.0f}" if abs(value) >= 1000 else f"{float(f'{value:.3g}'):g}"
        )
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def change_in_abundance(row: Mapping[str, Any], comparison: Comparison) -> str:
    """Say how large a population is in each group, the control first."""
    if row["share_of"] == "absolute":
        return _change(row, comparison, _rounded, "cells per sample")
    return _change(row, comparison, lambda share: f"{_rounded(100 * share)}%", f"of {row['denominator']}")


def abundance_findings(
    populations: list[Population], table: pd.DataFrame, asked: Comparison
) -> list[Finding]:
    """List the populations that differ, by the measure that the page plots, or else by their other one."""
    found, table = [], table[table["fdr"] < FDR]
    for place, one in enumerate(populations):
        if (rows := one.rows_of(table)).empty:
            continue
        rows = rows.sort_values(
            "denominator", key=lambda names, one=one: names != one.denominator, kind="stable"
        )
        for row in rows.drop_duplicates("contrast").to_dict("records") if not one.is_trunk else ():
            found.append(
                Finding(place, one.title, change_in_abundance(row, asked), row["contrast"], row["fdr"])
            )
    return sorted(found, key=lambda finding: finding.fdr)


def state_findings(
    populations: list[Population], table: pd.DataFrame, asked: Comparison, scales: Mapping[str, Scale]
) -> list[Finding]:
    """List the markers that differ within a population, in the instrument's units where those are known."""
    found, table = [], table[table["fdr"] < FDR]
    for place, one in enumerate(populations):
        for row in one.rows_of(table).to_dict("records") if not one.is_trunk else ():
            scale = scales.get(row["marker"])
            level = (
                _rounded if scale is None else lambda mean, scale=scale: _rounded(scale.inverse([mean])[0])
            )
            change = _change(row, asked, level, "in typical intensity" if scale else "on average")
            found.append(
                Finding(
                    place,
                    f"{row['marker']} in {one.title}",
                    change,
                    row["contrast"],
                    row["fdr"],
                    row["marker"],
                )
            )
    return sorted(found, key=lambda finding: finding.fdr)


def _change(row: Mapping[str, Any], comparison: Comparison, write: Any, unit: str) -> str:
    groups = comparison.contrasts[row["contrast"]]
    means = [row[f"mean_{group}"] for group in groups]
    if not groups or np.isnan(means).any():
        return (
            ""
            if np.isnan(row["effect"])
            else f"{'rises' if row['effect'] > 0 else 'falls'} (effect {shown(row['effect'])})"
        )
    if len(groups) == 2:
        return f"{write(means[0])} to {write(means[1])} {unit}"
    return ", ".join(f"{group} {write(mean)}" for group, mean in zip(groups, means, strict=True)) + f" {unit}"


def _rounded(value: float) -> str:
    return shown(float(f"{value:.3g}" if abs(value) >= 10 else f"{value:.2g}"))
