"""Studies for the differential tests: from a table of counts, without any effect, and a real one."""

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck


def study_of(counts, sheet, values=None):
    """One supercell for each sample and population with a count. ``values`` has a third axis of markers."""
    counts = np.asarray(counts)
    sample, population = np.nonzero(counts)
    obs = pd.DataFrame(sheet).iloc[sample].set_axis(np.arange(len(sample)).astype(str))
    obs["sample"] = pd.Categorical.from_codes(sample, [f"s{at}" for at in range(counts.shape[0])])
    obs["population"] = pd.Categorical.from_codes(population, [f"p{at}" for at in range(counts.shape[1])])
    obs["supercell_size"] = counts[sample, population]
    values = np.zeros((*counts.shape, 1)) if values is None else values
    markers = pd.DataFrame(index=[f"m{at}" for at in range(values.shape[2])])
    return AnnData(values[sample, population].astype(np.float32), obs, markers)


def null_study(treated, control, seed):
    """Two groups that do not differ, each given as its samples and their fewest and most cells.

    The 20 populations run from 26% to 0.1%. Shares and 14 markers vary by individual and by sampling.
    """
    rng = np.random.default_rng(seed)
    logs = [rng.uniform(np.log(fewest), np.log(most), n) for n, fewest, most in (treated, control)]
    sizes, condition = (
        np.exp(np.hstack(logs)).astype(int),
        ["treated"] * treated[0] + ["control"] * control[0],
    )
    shares = np.geomspace(0.3, 0.001, 20) * rng.lognormal(0, 0.4, (len(sizes), 20))
    counts = rng.multinomial(sizes, shares / shares.sum(axis=1, keepdims=True))
    spread = np.sqrt(rng.uniform(0.03, 0.2, 14) ** 2 + 0.5 / np.maximum(counts, 1)[..., None])
    return study_of(counts, {"condition": condition}, rng.normal(2, spread))


def bcrxl(shared):
    """Bodenmiller's stimulated and unstimulated samples, with a ``lineage`` from fixed thresholds."""
    folder = shared / "data" / "bodenmiller_bcrxl"
    cells = ck.io.read_study(folder / "samples.csv", panel=folder / "panel.csv")
    ck.pp.arcsinh(cells, cofactor=5)
    cd3, cd4, cd7, cd20, dr = cells[:, ["CD3", "CD4", "CD7", "CD20", "HLA-DR"]].X.T
    gates = {
        "B": cd20 > 2,
        "CD4 T": (cd3 > 2) & (cd4 > 2),
        "other T": cd3 > 2,
        "NK": (cd3 < 1) & (cd7 > 2),
        "myeloid": dr > 2,
    }
    cells.obs["lineage"] = pd.Categorical.from_codes(
        np.select(list(gates.values()), range(5), -1), list(gates)
    )
    return cells


def brain(shared):
    """The cells of mock and infected mouse brains that their authors labelled, with ``lineage``."""
    folder = shared / "data/spectre_wnv_brain"
    cells, labels = ck.io.read_study(folder / "samples.csv"), pd.read_parquet(folder / "labels.parquet")
    events = pd.MultiIndex.from_arrays(
        [cells.obs["sample"], cells.obs.groupby("sample", observed=True).cumcount()]
    )
    cells.obs["lineage"] = (
        labels.set_index(["sample", "event"])["lineage"].reindex(events).replace("", None).array
    )
    return cells[cells.obs["lineage"].notna()].copy()
