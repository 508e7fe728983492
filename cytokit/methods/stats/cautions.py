"""Designs that can be tested, but whose p-values would be too small."""

import numpy as np

from cytokit.methods.stats.design import Design
from cytokit.methods.stats.limma import Tests
from cytokit.methods.stats.precision import understatement

#: Compared groups whose typical samples differ this many times in cells are lopsided, however many they are.
_FOLD = 20


def lopsided_cells(design: Design, cells: np.ndarray) -> str:
    """Warn when one side of a contrast has much smaller samples, which are noisier and biased."""
    if not cells.any():
        return ""
    model = design.model(cells > 0)
    groups = {name: cells[members & (cells > 0)] for name, members in design.groups.items() if name}
    sizes = {name: np.median(each) for name, each in groups.items() if len(each)}
    far_apart = bool(sizes) and max(sizes.values()) >= _FOLD * min(sizes.values())
    if model.residual_df < 1 or not (far_apart or understatement(model, 1 / cells[cells > 0]) >= 2):
        return ""
    medians = ", ".join(f"{name!r} {size:,.0f}" for name, size in sizes.items())
    return (
        "Some samples that weigh much in this contrast have far fewer cells than the rest"
        f"{f' (medians: {medians})' if medians else ''}, so samples are weighted by their cells. "
        "Plain propeller (weigh_by_cells=False) would give rare populations too small p-values."
    )


def withhold_rare(
    tests: Tests,
    counts: np.ndarray,
    present: np.ndarray,
    design: Design,
    min_cells: int,
    min_samples: int | None,
) -> None:
    """Blank the tests of populations that too few of the compared samples have."""
    tests.notes[:, ~counts.any(axis=0)] = "no cells"
    for at, comparison in enumerate(design.comparisons):
        members = np.array(list(comparison.groups.values())) & present
        needed = max(2, members.sum(axis=1).min() // 2) if min_samples is None else min_samples
        rare = (counts[members.any(axis=0)] >= min_cells).sum(axis=0) < needed
        tests.withhold((at, rare), f"too rare: fewer than {needed} samples have {min_cells} cells or more")
