"""Testing populations whose denominators differ, as those of a tree do."""

from dataclasses import replace

import numpy as np

from cytokit._core.log import logger
from cytokit.methods.stats import cautions
from cytokit.methods.stats.counts import CountModel
from cytokit.methods.stats.design import Design
from cytokit.methods.stats.limma import Tests
from cytokit.methods.stats.propeller import Propeller


def test_by_denominator(
    method: Propeller | CountModel,
    counts: np.ndarray,
    totals: np.ndarray,
    design: Design,
    numbers: np.ndarray | None = None,
) -> Tests:
    """Test samples x populations, given a total for each sample or for each count.

    Populations are tested together if their denominators have cells in the same samples, and are alike in
    whether they are so lopsided that samples must be weighted.
    """
    columns = np.broadcast_to(totals.reshape(len(counts), -1), counts.shape).T
    undecided = isinstance(method, Propeller) and method.model.weigh_by_cells is None
    distinct = {column.tobytes(): column for column in columns}
    doubts = {
        key: cautions.lopsided_cells(design, column) if undecided else "" for key, column in distinct.items()
    }
    if doubt := max(doubts.values(), key=bool):
        logger.warning(doubt)
    families: dict[tuple[bytes, bool], list[int]] = {}
    for at, column in enumerate(columns):
        families.setdefault(((column > 0).tobytes(), bool(doubts[column.tobytes()])), []).append(at)
    tests = Tests.blank(len(design.comparisons), counts.shape[1])
    for (_, lopsided), members in sorted(families.items(), key=lambda family: len(family[1])):
        own = method
        if undecided and isinstance(method, Propeller):
            own = replace(method, model=replace(method.model, weigh_by_cells=lopsided))
        part = own.test(
            counts[:, members], totals if totals.ndim == 1 else totals[:, members], design, numbers
        )
        tests.statistics[:, members], tests.notes[:, members] = part.statistics, part.notes
        tests = replace(tests, correlation=part.correlation, weighted=tests.weighted or part.weighted)
    return tests
