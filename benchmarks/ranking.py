"""The evaluation of Liu et al. 2025 on the gated panel, for every registered clustering method.

python -m benchmarks.ranking             print the scores and ranks; --write puts them in the docs
python -m benchmarks.ranking --table     only rewrite the docs' table of methods from the registry
python -m benchmarks.ranking --million   time methods on 1,000,000 x 32 simulated cells
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks._panel import panel
from benchmarks._tools import mixture, show

PAGE = Path(__file__).parents[1] / "docs" / "clustering-methods.md"
PAPER_RANKS = {
    "pacman": "1",
    "ccast": "2",
    "flowsom": "3",
    "flowclust": "4",
    "depeche": "4",
    "flock": "6",
    "accense": "21",
    "immunoclust": "22",
    "swift": "not ranked",
}
#: The coarse layer: a population belongs to the first lineage whose pattern its name fits, else to its own.
LINEAGES = {
    "CD4": r"^CD4 (?!T)",
    "CD8": r"^CD8 (?!T)",
    "T": r"T( cells)?$",
    "B": r"\bB\b|Plasma [cC]",
    "NK": "NK",
    "Monocytes": "Monocyte|Macrophage",
    "Dendritic": "DC",
    "Granulocytes": "phils|Myelocyte",
    "Progenitors": "HS|MPP|CMP|GMP|MEP|CLP",
    "Megakaryocytes": "Megakaryocyte|Platelet",
}


def lineage(population):
    return next((name for name, pattern in LINEAGES.items() if re.search(pattern, population)), population)


def layered_panel(n_cells):
    sets = {}
    for name, cells in panel().items():
        cells = sets[name] = cells[
            np.sort(np.random.default_rng(0).permutation(cells.n_obs)[:n_cells])
        ].copy()
        cells.obs["fine"] = cells.obs["label"]
        cells.obs["coarse"] = cells.obs["label"].map(lineage, na_action="ignore")
    return sets


def method_table():
    return markdown(
        {
            "method": f"`{name}`",
            "what it does": method.__doc__.partition("\n")[0].rstrip("."),
            "takes k": "yes" if "n_clusters" in method().get_params() else "no",
            "many cells": method.scaling,
            "verified by": method.verified,
            "citation": method.citation or "cytokit's own",
        }
        for name, method in sorted(ck.methods.cluster.METHODS.items())
    )


def rank_table(result):
    ranks, fine = result.ranks(), result.runs.query("labels == 'fine'").groupby("method")
    means, unfinished = fine.mean(numeric_only=True), result.summary["unfinished"]
    return markdown(
        {
            "rank": f"{row['overall']:g}",
            "in the paper": PAPER_RANKS.get(method, ""),
            "method": f"`{method}`",
            **{criterion: f"{rank:g}" for criterion, rank in row.iloc[:-2].items()},
            "mean ARI": f"{means.loc[method, 'ari']:.2f}",
            "mean F": f"{means.loc[method, 'f_best']:.2f}",
            "mean rare F": f"{means.loc[method, 'f_rare']:.2f}",
            "clusters": f"{means.loc[method, 'n_found']:.0f}",
            "unfinished": str(unfinished[method] or ""),
        }
        for method, row in ranks.iterrows()
    )


def markdown(rows):
    table = pd.DataFrame(rows)
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def rewrite(section, text):
    before, start, rest = PAGE.read_text("utf-8").partition(f"<!-- {section} -->\n")
    PAGE.write_text(before + start + text + rest[rest.index("\n<!-- end -->") :], "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in "--write", "--table", "--million":
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--cells", type=int, default=20_000, help="the most cells of each set")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--time-limit", type=float, default=30, help="seconds for one run")
    options = parser.parse_args()
    if options.table:
        return rewrite("methods", method_table())
    how = {"methods": options.methods, "time_limit": options.time_limit}
    if options.million:
        runs = ck.benchmark.scaling(mixture(1_000_000), sizes=[1_000_000], **how).runs
        return show("1,000,000 x 32", runs.drop(columns="note"))
    result = ck.benchmark.clustering(
        layered_panel(options.cells), ["coarse", "fine"], n_repeats=options.seeds, **how
    )
    show("Means over the sets and layers", result.summary.reset_index())
    show("ARI on the fine layer", result.spread()["mean"][:, "fine"].unstack(0).reset_index())
    print(table := rank_table(result))
    if options.write:
        rewrite("ranks", table)


if __name__ == "__main__":
    main()
