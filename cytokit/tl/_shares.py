"""Testing the sizes of populations against each of their denominators."""

import numpy as np
import pandas as pd

from cytokit._study.tally import ShareOf, Tally
from cytokit._study.totals import numbers_of_cells
from cytokit.methods.stats import Design, Propeller
from cytokit.methods.stats.abundance import test_by_denominator
from cytokit.methods.stats.counts import CountModel
from cytokit.methods.stats.limma import Tests
from cytokit.tl._test_tables import results_table


def compare_shares(
    cells: Tally, method: Propeller | CountModel, design: Design, kinds: list[ShareOf], total_key: str | None
) -> tuple[list[Tests], pd.DataFrame]:
    """Give the tests for each kind of denominator, and one table of them all."""
    numbers = None if total_key is None else numbers_of_cells(cells, total_key)
    parts = cells.found.disjoint and cells.defined.all()
    tests = {
        "all": test_by_denominator(
            method, cells.counts, cells.totals if parts else cells.wholes("all"), design, numbers
        )
    }
    top = cells.denominators("parent") == cells.whole
    if "parent" in kinds:
        own = (
            tests["all"]
            if top.all()
            else test_by_denominator(method, cells.counts, cells.wholes("parent"), design)
        )
        # One question has one answer, in whichever table it stands.
        own.statistics[:, top], own.notes[:, top] = (
            tests["all"].statistics[:, top],
            tests["all"].notes[:, top],
        )
        tests["parent"] = own
    tables, names = [], {"population": cells.populations.to_numpy()}
    for kind in kinds:
        values = cells.shares(kind) * (1 if numbers is None else numbers[:, None])
        table = results_table(names, design, [tests[kind]], values[None], cells.wholes(kind)[None] > 0, "all")
        table["share_of"] = "absolute" if total_key else kind
        table["denominator"] = total_key or np.resize(cells.denominators(kind), len(table))
        tables.append(table)
    return [tests[kind] for kind in kinds], pd.concat(tables, ignore_index=True)
