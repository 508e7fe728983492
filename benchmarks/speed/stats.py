"""Counts, pseudobulk and the differential tests.

With 500 patients pylimma is too slow to time for a correlation or for paired states, and is left out.
"""

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks.speed._race import ALL, Race, case, study

DESIGNS = {
    "two groups": "~ condition",
    "paired": "~ patient + condition",
    "block": "~ condition + (1 | patient)",
}
CONTRAST = "condition", "B", "A"


def crosstab(cells):
    return cells.obs.groupby(["sample", "label"], observed=False).size().unstack()


def shares(cells):
    counts = crosstab(cells)
    return counts.div(counts.sum(axis=1), axis=0)


def grouped(cells):
    return pd.DataFrame(cells.X, copy=False).groupby(
        [cells.obs["label"].array, cells.obs["sample"].array], observed=False
    )


@case("get.counts", "pandas", ALL)
def counts(size):
    cells = study(size)
    return Race(lambda: ck.get.counts(cells, "label"), lambda: crosstab(cells))


@case("get.frequencies", "pandas", ALL)
def frequencies(size):
    cells = study(size)
    return Race(lambda: ck.get.frequencies(cells, "label"), lambda: shares(cells))


for statistic in "mean", "median", "sd":

    @case(f"get.pseudobulk, {statistic}", "pandas", ALL)
    def pseudobulk(size, statistic=statistic):
        cells = study(size)
        return Race(
            lambda: ck.get.pseudobulk(cells, "label", statistic=statistic),
            lambda: grouped(cells).agg("std" if statistic == "sd" else statistic),
        )


@case("get.population_summary", "pandas", ALL)
def population_summary(size):
    def wide():
        groups = grouped(cells)
        markers = pd.concat({"median": groups.median(), "sd": groups.std()}, axis=1).unstack(0)
        return pd.concat([sheet_of(cells), crosstab(cells), 100 * shares(cells), markers], axis=1)

    cells = study(size)
    return Race(lambda: ck.get.population_summary(cells, "label", statistics=["median", "sd"]), wide)


@case("get.population_summary, every statistic")
def full_summary(size):
    cells = study(size)
    return Race(lambda: ck.get.population_summary(cells, "label"))


@case("tl.total_cells", "pandas")
def total_cells(size):
    def by_hand():
        groups = cells.obs.groupby("sample", observed=True)["beads"]
        cells.obs["total"] = 1000 * (groups.transform("size") / groups.transform("sum") - 1)

    cells = study(size)
    cells.obs["beads"] = np.arange(size.cells) % 10 == 0
    return Race(lambda: ck.tl.total_cells(cells, beads="beads", beads_added=1000), by_hand)


def sheet_of(cells):
    return cells.obs.drop_duplicates("sample").set_index("sample")


def limma(values, sheet, design, **options):
    import pylimma

    terms = sheet[["patient", "condition"] if design == "paired" else ["condition"]]
    dummies = pd.get_dummies(terms.apply(lambda term: term.cat.remove_unused_categories()), drop_first=True)
    matrix, blocking = np.column_stack([np.ones(len(sheet)), dummies]).astype(float), {}
    if design == "block":
        blocking["block"] = sheet["patient"].cat.codes.to_numpy()
        found = pylimma.duplicate_correlation(values.T, matrix, **blocking)
        blocking["correlation"] = found["consensus_correlation"]
    return pylimma.top_table(
        pylimma.e_bayes(pylimma.lm_fit(values.T, matrix, **blocking), **options), matrix.shape[1] - 1
    )


def propeller(cells, design):
    counts = crosstab(cells).to_numpy() + 0.5
    odds = counts / (counts.sum(axis=1, keepdims=True) - counts)
    return limma(np.log(odds), sheet_of(cells), design, robust=True)


def pseudobulk_limma(cells, design):
    groups, sheet = grouped(cells), sheet_of(cells)
    for _, means in groups.mean()[groups.size() >= 10].groupby(level=0, observed=True):
        if len(means) >= 7:
            limma(means.to_numpy(), sheet.loc[means.index.get_level_values(1)], design)


for test, peer, too_slow in (
    (ck.tl.differential_abundance, propeller, ["block"]),
    (ck.tl.differential_state, pseudobulk_limma, ["paired", "block"]),
):
    for design in DESIGNS:

        @case(f"tl.{test.__name__}, {design}", "pandas, pylimma", ALL)
        def differential(size, test=test, peer=peer, design=design, slow=design in too_slow):
            cells = study(size)
            return Race(
                lambda: test(
                    cells, "label", design=DESIGNS[design], contrast=CONTRAST, correlation="consensus"
                ),
                None if slow and size.samples > 100 else lambda: peer(cells, design),
            )


@case("tl.differential_state, mixed model", "statsmodels", ALL)
def mixed_model(size):
    """The peer fits five of the models."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    def five_models():
        matrix = np.column_stack([np.ones(len(sheet)), sheet["condition"] == "B"])
        for _, values in means.iloc[:, :5].items():
            MixedLM(values.to_numpy(float), matrix, sheet["patient"].cat.codes.to_numpy()).fit()

    cells = study(size)
    sheet, table = sheet_of(cells), ck.get.pseudobulk(cells, "label")
    means = table.loc[ck.get.counts(cells, "label").sum().idxmax()]
    return Race(
        lambda: ck.tl.differential_state(cells, "label", design=DESIGNS["block"], contrast=CONTRAST),
        five_models,
        their_share=5
        * len(sheet)
        / int((ck.get.counts(cells, "label") >= 10).to_numpy().sum())
        / cells.n_vars,
    )


for method in "negativebinomial", "binomialmixed":

    @case(f"tl.differential_abundance, {method}", sizes=ALL)
    def count_model(size, method=method):
        cells = study(size)
        cells.obs.pop("patient")
        return Race(
            lambda: ck.tl.differential_abundance(
                cells, "label", design="~ condition", contrast=CONTRAST, method=method
            )
        )
