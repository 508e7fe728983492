"""Quality control: what the defaults remove and flag.

python -m benchmarks.qc [authors] [removal] [flags]

``flags`` plants 40 faults of each kind, on the arcsinh scale, and compares samples within the groups that
``STUDIES`` names. On a file's own clock, flowCut also marks sparse stretches, so ``removal`` shuffles events
onto an even one.
"""

import sys
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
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
    folder = data_folder() / "data" / name
    panel = folder / "markers.csv"
    cells = ck.io.read_study(folder / "samples.csv", panel=panel if panel.exists() else None)
    for step in ck.pp.compensate, ck.pp.arcsinh, ck.pp.quality_control:
        step(cells)
    labels = pd.read_parquet(folder / "labels.parquet")
    return cells.obs.assign(clean=labels["clean"].to_numpy(bool), lineage=labels["lineage"].array)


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
    for name in "activation_mouse", "lyoplate_dc_mono_nk", "flowsom_mouse":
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


if __name__ == "__main__":
    for part in sys.argv[1:] or ["authors", "removal", "flags"]:
        {"authors": authors, "removal": removal, "flags": flags}[part]()
