"""Quality control: what the defaults remove and flag.

python -m benchmarks.qc [authors] [removal] [flags] [small] [bright] [mixed]

``flags`` plants 40 faults of each kind, on the arcsinh scale, and compares samples within the groups that
``STUDIES`` names. On a file's own clock, flowCut also marks sparse stretches, so ``removal`` shuffles events
onto an even one. The last three parts change real files so as to put live cells at risk.
"""

import sys
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks import _qc_cases as cases
from benchmarks._tools import data_folder, show

STUDIES = {
    "bodenmiller_bcrxl": "condition",
    "krieg_pd1": "batch",
    "cytonorm_controls": None,
    "bendall_marrow": None,
}


def with_clock(values):
    time = np.cumsum(np.random.default_rng(0).exponential(size=len(values))) / 1000
    names = [*(f"M{number}" for number in range(values.shape[1])), "Time"]
    return AnnData(np.column_stack([values, time]).astype(np.float32), var=pd.DataFrame(index=names))


def study(name):
    folder = data_folder() / "data" / name
    sheet = folder / "samples.csv"
    cells = ck.io.read_study(sheet if sheet.exists() else folder / "fcs")
    ck.pp.arcsinh(cells)
    return cells


def labelled(name):
    """Clean a raw study, and add its authors' verdict and labels."""
    return cases.prepared(name).obs


def duplicate_gaps(obs):
    """Give the mean log2 ratio of the lineages' shares in duplicates: raw, cleaned, and as gated."""
    gaps = []
    for events in obs, obs[obs["qc_pass"]], obs[obs["clean"]]:
        counts = pd.crosstab(events["sample"], events["lineage"]).drop(columns="", errors="ignore")
        shares = np.log2(counts.div(events["sample"].value_counts().loc[counts.index], axis=0).to_numpy())
        gaps.append(np.abs(shares[::2] - shares[1::2]).mean())
    return gaps


def authors():
    rows = []
    for name in cases.GATED:
        obs = labelled(name)
        removed = 100 * (~obs["qc_pass"]).groupby(obs["clean"]).mean()
        gaps = duplicate_gaps(obs) if obs["sample"].nunique() > 1 else [np.nan] * 3
        row = {"study": name, "% of the rest removed": removed[False], "% of clean lost": removed[True]}
        rows.append(row | dict(zip(["duplicates differ: raw", "cleaned", "as gated"], gaps, strict=True)))
    show("Against the authors' gates for debris, doublets and dead cells", rows)


def removal():
    rows = []
    for name in *STUDIES, "himc_pbmc_mass", "flowatlas_tissues", "spectre_wnv_brain":
        cells = study(name)
        alone = ck.pp.flowcut(cells, copy=True).obs["flowcut_pass"]
        ck.pp.quality_control(cells)
        rows.append(
            {
                "study": name,
                "flowcut": 100 * (~alone).mean(),
                "quality_control": 100 * (~cells.obs["qc_pass"]).mean(),
            }
        )
    show("Percent removed from studies that were gated already", rows)

    rows = []
    flow = sorted((data_folder() / "reference/flowcut").rglob("*.fcs"))
    mass = [study(name) for name in ("bodenmiller_bcrxl", "krieg_pd1")]
    files = {
        "flow": [ck.io.read_fcs(path) for path in flow],
        "mass": [
            cells[cells.obs["sample"] == name] for cells in mass for name in cells.obs["sample"].unique()
        ],
    }
    for kind, samples in files.items():
        for spare_chance in True, False:
            lost = [
                shuffled_loss(cells, seed, spare_chance)
                for cells in samples
                if cells.n_obs > 1500
                for seed in range(3)
            ]
            rows.append(
                {
                    "files": kind,
                    "spare_chance": spare_chance,
                    "runs": len(lost),
                    "mean": np.mean(lost),
                    "most": max(lost),
                }
            )
    show("Percent removed from shuffled events on an even clock", rows)

    with TemporaryDirectory() as folder:
        cells = ck.datasets.simulate(folder)
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells)
    truth = cells.obs["artefact"].astype(object).fillna("good cell")
    show(
        "Percent removed from a simulated study",
        (100 * ~cells.obs["qc_pass"]).groupby(truth).mean().reset_index(),
    )


def shuffled_loss(cells, seed, spare_chance):
    markers = cells.X[:, (cells.var["role"] == "marker").to_numpy()]
    shuffled = with_clock(np.random.default_rng(seed).permutation(markers))
    ck.pp.flowcut(shuffled, spare_chance=spare_chance)
    return 100 * (~shuffled.obs["flowcut_pass"]).mean()


def flags(trials=40):
    """Plant a fault in one marker of one sample at a time. Both faults keep the order of the quantiles."""
    faults = {
        "+0.5": lambda x: x + 0.5,
        "+1": lambda x: x + 1,
        "gain x4": lambda x: np.arcsinh(4 * np.sinh(x)),
    }
    rng, rows = np.random.default_rng(1), []
    for name, groupby in list(STUDIES.items())[:3]:
        cells = study(name)
        ck.pp.quality_control(cells)
        summary, table = ck.get.quality_summary(cells), ck.get.sample_quality(cells, groupby=groupby)
        row = {"study": name, "samples": len(table), "shifted as it is": table["shifted"].sum()}
        sheet = AnnData(obs=cells.obs.drop_duplicates("sample"))
        for label, fault in faults.items():
            found = 0
            for at in rng.integers(len(summary["qc_quantiles"]), size=trials):
                quantiles = summary["qc_quantiles"].copy()
                quantiles[at] = fault(quantiles[at])
                ck.pp.store_quality(sheet, [summary | {"qc_quantiles": quantiles}])
                found += (
                    ck.get.marker_shifts(sheet, groupby=groupby).loc[tuple(summary["qc_markers"].iloc[at])]
                    > 3
                )
            row[label] = found / trials
        rows.append(row)
    show("Samples flagged for a marker, and the share of planted faults found", rows)


def small():
    rows = []
    for name in *cases.GATED, *cases.FILES:
        row = {"source": name}
        for factor, share in (2, 1), (3, 1), (5, 1), (8, 1), (5, 0.15):
            found = cases.percent_removed(cases.beside_large_cells(cases.real(name), factor, share))
            row[f"x{factor}" + ", few" * (share < 1)] = f"{found['at risk']:.1f} / {found['junk']:.0f}"
        rows.append(row)
    show("Unstained cells beside cells so many times as large: % of them lost / % of the junk removed", rows)


def bright():
    rows = []
    for cause in "spillover", "spread", "over-compensation", "dump, with a marker", "dump, no marker":
        for name in *cases.GATED, "Aurora unmixed":
            row = {"cause": cause, "source": name}
            for sds in 10, 30, 100:
                found = cases.percent_removed(cases.bright_in_dye(cases.real(name), cause, sds))
                row[f"{sds} SDs"] = f"{found['at risk']:.1f} / {found['junk']:.0f}"
            rows.append(row)
    show(
        "Small live cells that are bright in the dye's channel: % of them lost / % of the junk removed", rows
    )


def mixed():
    gains = {
        "scatter x1.25": (cases.SCATTER, 1.25),
        "scatter x1.6": (cases.SCATTER, 1.6),
        "scatter x0.4": (cases.SCATTER, 0.4),
        "pulse height x0.6": (["FSC-H"], 0.6),
        "dye x10": ([cases.DYE], 10),
    }
    studies, rows = {"the three gated studies": list(map(cases.real, cases.GATED))}, []
    for name in *cases.GATED, "FC500 blood":
        table = cases.real(name)
        studies[f"{name} + tumour"] = table, cases.tumour(table)
        for label, (columns, factor) in gains.items():
            if columns[0] in table:
                studies[f"{name} + {label}"] = table, cases.with_gain(table, columns, factor)
    for name, parts in studies.items():
        changes = pd.DataFrame([together - alone for alone, together in cases.alone_and_together(*parts)])
        rows.append(
            {
                "study": name,
                "more cells lost": changes["cell"].max(),
                "more junk kept": -changes["junk"].min(),
            }
        )
    show("Cleaned together against alone, in percentage points, in the part that fares worst", rows)

    rows = []
    for name in *cases.GATED, "FC500 blood":
        found = {sd: cases.percent_removed(cases.drifting(cases.real(name), sd)) for sd in (0, 0.1, 0.2, 0.4)}
        rows.append(
            {"source": name}
            | {f"SD {sd}": f"{it['cell']:.1f} / {it['junk']:.0f}" for sd, it in found.items()}
        )
    show("16 samples whose log scatter gains vary: % of the cells lost / % of the junk removed", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (authors, removal, flags, small, bright, mixed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
