"""Calibration and the published result of the differential tests.

``python -m benchmarks.stats [calibration] [repeated] [counts] [agreement] [published] [absolute]``
"""

import logging
import sys
from itertools import combinations

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks._tools import data_folder, show
from tests.repeated import GROUPS, beside_r, repeated_study
from tests.studies import bcrxl, brain, null_study

PAIRED = {"design": "~ patient + condition", "contrast": ("condition", "treated", "control")}
UNPAIRED = PAIRED | {"design": "~ condition"}
DEFAULTS = {"abundance": (ck.tl.differential_abundance, {}), "state": (ck.tl.differential_state, {})}
OTHERS = {
    "plain propeller": (ck.tl.differential_abundance, {"min_samples": 0, "weigh_by_cells": False}),
    "plain limma": (ck.tl.differential_state, {"weigh_by_cells": False}),
}


def false_positives(studies, groupby, test, options):
    p_values = pd.concat(test(cells, groupby, **UNPAIRED, **options)["p_value"] for cells in studies)
    return 100 * (p_values.dropna() < 0.05).mean()


def splits(cells):
    first, *others = cells.obs["sample"].unique()
    for chosen in combinations(others, 3):
        cells.obs["condition"] = pd.Categorical.from_codes(
            cells.obs["sample"].isin([first, *chosen]).astype(int), ["control", "treated"]
        )
        yield cells


def calibration():
    logging.getLogger("cytokit").addFilter(lambda record: "far fewer cells" not in record.getMessage())
    cells = bcrxl(data_folder())
    cells = cells[cells.obs["condition"] == "Ref"].copy()
    ck.tl.cluster(cells, method="flowsom", n_clusters=20)
    rows = [
        {"populations": key}
        | {title: false_positives(splits(cells), key, *call) for title, call in DEFAULTS.items()}
        for key in ("lineage", "cluster")
    ]
    show("% of p < 0.05 over the 35 splits of the unstimulated BCR-XL samples", rows)

    rows = []
    for n_treated, n_control in (4, 4), (10, 10), (4, 12):
        for name, treated, control in [
            ("200 to 100,000 at random", (200, 100_000), (200, 100_000)),
            ("10 times fewer in the first group", (500, 2000), (5000, 20_000)),
            ("150 times fewer in the first group", (50, 200), (5000, 50_000)),
        ]:
            studies = [null_study((n_treated, *treated), (n_control, *control), seed) for seed in range(200)]
            rows.append({"groups": f"{n_treated} v {n_control}", "cells": name})
            for title, (test, options) in (DEFAULTS | OTHERS).items():
                rows[-1][title] = false_positives(studies, "population", test, options)
    show("% of p < 0.05 over 200 simulated studies without an effect", rows)


def published():
    cells = bcrxl(data_folder())
    design = PAIRED | {"contrast": ("condition", "BCRXL", "Ref")}
    states = ck.tl.differential_state(cells, "lineage", **design)
    wanted = states["population"].isin(["CD4 T", "NK"]) & states["marker"].isin(["pBtk", "pSlp76", "pNFkB"])
    show(
        "BCR-XL against reference",
        states[wanted][["population", "marker", "effect", "ci_low", "ci_high", "fdr"]],
    )
    strict = ck.tl.differential_state(
        cells, "lineage", min_effect=np.log2(1.1), fdr_family="population", **design
    )
    hits = strict[strict["fdr"] < 0.05].groupby("population")["marker"].agg(", ".join)
    show("With the published threshold, TREAT at log2(1.1)", hits.reset_index())

    supercells = ck.tl.supercells(cells)
    ck.tl.cluster(supercells, method="flowsom", n_clusters=20)
    ck.tl.expand(supercells, cells, "cluster")
    rows = []
    for test in ck.tl.differential_abundance, ck.tl.differential_state:
        gap = (
            test(supercells, "cluster", **design)["p_value"] - test(cells, "cluster", **design)["p_value"]
        ).abs()
        rows.append({"test": test.__name__, "largest difference in p": gap.max()})
    show("Supercells against their cells", rows)


def repeated():
    logging.getLogger("cytokit").setLevel(logging.ERROR)
    mixed, rows = "~ group + (1 | patient)", []
    for name, study, options in [
        ("10 patients x 3", {}, {"design": mixed}),
        ("the same, consensus correlation", {}, {"design": mixed, "correlation": "consensus"}),
        ("6 patients x 2", {"n_patients": 6, "n_visits": 2}, {"design": mixed}),
        ("donors differ little", {"donor_sd": 0.06}, {"design": mixed}),
        ("crossed with runs", {"batch_sd": 0.2}, {"design": mixed + " + (1 | run)"}),
        ("subject left out, column 'xq'", {"column": "xq"}, {"design": "~ group"}),
        ("the same, block=False", {"column": "xq"}, {"design": "~ group", "block": False}),
    ]:
        studies = [repeated_study(seed, **study) for seed in range(60)]
        states, shares = (
            pd.concat(test(cells, "population", contrast=GROUPS, **options) for cells in studies)
            for test in (ck.tl.differential_state, ck.tl.differential_abundance)
        )
        small, differ = states["p_value"] < 0.05, states["marker"].isin(["m0", "m1", "m2", "m3"])
        rates = small[differ].mean(), small[~differ].mean(), (shares["p_value"] < 0.05).mean()
        rows.append(
            {"study": name}
            | dict(zip(["donors' markers", "other markers", "abundance"], 100 * np.array(rates), strict=True))
        )
    show("% of p < 0.05 over 60 simulated studies of repeated patients without an effect", rows)


def counts():
    rows = []
    for n in 4, 10:
        studies = [null_study((n, 2000, 20_000), (n, 2000, 20_000), seed) for seed in range(50)]
        rows.append({"groups": f"{n} v {n}"})
        for method in "propeller", "negativebinomial", "binomialmixed":
            rows[-1][method] = false_positives(
                studies, "population", ck.tl.differential_abundance, {"method": method}
            )
    show("% of p < 0.05 over 50 simulated studies without an effect", rows)


def agreement():
    logging.getLogger("cytokit").setLevel(logging.ERROR)
    table = beside_r()
    table["effect"] = abs(table["effect"] - table["our_effect"])
    table["statistic, %"] = 100 * abs(table["our_statistic"] / table["statistic"] - 1)
    table["p_value"] = abs(table["p_value"] - table["our_p_value"])
    gaps = table.groupby("model")[["effect", "statistic, %", "p_value"]].max().map("{:.1g}".format)
    show("The largest differences from lmerTest, glmer and edgeR", gaps.reset_index())


def absolute():
    cells = brain(data_folder())
    options = {"design": "~ condition", "contrast": ("condition", "WNV", "Mock")}
    tables = [
        ck.tl.differential_abundance(cells, "lineage", total_key=key, **options)
        for key in (None, "cells_per_sample")
    ]
    table = pd.concat(tables).assign(
        fold=lambda table: np.exp(table["effect"]), fdr=lambda table: table["fdr"].map("{:.1g}".format)
    )
    show(
        "Infected against mock brains, by the authors' labels",
        table[["population", "share_of", "fold", "fdr"]],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calibration, repeated, counts, agreement, published, absolute)}
    for name in sys.argv[1:] or parts:
        parts[name]()
