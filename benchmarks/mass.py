"""Raw mass cytometry beside the originals and beside a known truth: ``python -m benchmarks.mass``."""

import logging
from itertools import product

import numpy as np
import pandas as pd

import cytokit as ck
from tests import mass_runs as runs

DRIFTS = {
    "straight": lambda t: 1 - 2 * t / 3,
    "exponential": lambda t: 3.0**-t,
    "wave": lambda t: 3 ** (np.cos(2 * np.pi * t) / 2),
    "step": lambda t: np.where(t < 0.5, 1, 1 / 3),
}
SCHEMES = {
    "palladium, 3 of 6": runs.barcode_key(),
    "palladium, 7 codes used": runs.barcode_key().iloc[::3],
    "CD45, 2 of 5": runs.barcode_key(runs.CD45, (2,)),
    "CD45, 1 or 2 of 5": runs.barcode_key(runs.CD45, (1, 2)),
}


def finck_errors():
    """Give our factor over the MATLAB normaliser's, less 1, for each day's beads."""
    folder = ck.datasets.fetch("finck_beads")
    files = pd.read_csv(folder / "files.csv")
    cells = ck.io.read_study([folder / name for name in files["raw_beads"]])
    ck.pp.normalize_beads(cells)

    def by_time(events):
        counts = pd.Series(events.X[:, list(events.var["channel"]).index("CD11c(Tb159)Di")], events.X[:, 0])
        return counts[~counts.index.duplicated(keep=False)]

    days = zip(files["day"], cells.obs["sample"].cat.categories, files["normalised"], strict=True)
    return {
        day: (
            by_time(cells[cells.obs["sample"] == sample]) / by_time(ck.io.read_fcs(folder / theirs))
        ).dropna()
        - 1
        for day, sample, theirs in days
    }


def drift_left(drift, kind="eq4", n=50_000, share=0.05, rng=0):
    """Give the worst error of the factors among 20 stretches of a run, against the planted sensitivity."""
    counts, _ = runs.acquisition(n, beads=kind, share=share, sensitivity=drift, rng=rng)
    ck.pp.normalize_beads(cells := runs.as_cells(a=counts))
    left = cells.obs["bead_factor"].to_numpy() * drift(counts["Time"].to_numpy() / 600_000)
    return np.abs(np.median(left.reshape(20, -1), axis=1) / np.median(left) - 1).max()


def against_catalyst():
    """Give the share of CATALYST's events that the default finds, the agreement on those, and its count."""
    folder = ck.datasets.fetch("catalyst")
    ck.pp.debarcode(cells := ck.io.read_fcs(folder / "sample_ff.fcs"), folder / "sample_key.csv")
    theirs = pd.read_parquet(folder / "expected/sample_ff_debarcoded.parquet")["final"].to_numpy(str)
    ours, found = cells.obs["barcode"].to_numpy(), cells.obs["barcode"].notna().to_numpy()
    return found[theirs != "0"].mean(), (ours == theirs)[found & (theirs != "0")].mean(), found.sum()


def yield_and_error(key, method, n=20_000, **options):
    """Give the share of single cells that get their sample, and that of assigned events that are wrong."""
    counts, truth = runs.barcoded(key, n, **options)
    ck.pp.debarcode(cells := runs.as_cells(a=pd.DataFrame(counts, columns=key.columns)), key, method=method)
    codes = cells.obs["barcode"].cat.codes.to_numpy()
    return np.mean((codes == truth)[truth >= 0]), np.mean((codes != truth)[codes >= 0])


def main():
    logging.getLogger("cytokit").setLevel("ERROR")
    for day, errors in finck_errors().items():
        off = errors.abs()
        print(f"Finck {day}: median {off.median():.2%}, 99th percentile {off.quantile(0.99):.2%} from MATLAB")
    for (name, drift), share in product(DRIFTS.items(), (0.05, 0.2)):
        left = {
            kind: max(drift_left(drift, kind, share=share, rng=seed) for seed in (1, 2, 3))
            for kind in runs.BEADS
        }
        print(
            f"Threefold drift, {name}, {40_000 * share:,.0f} beads:",
            ", ".join(f"{kind} {value:.1%} left" for kind, value in left.items()),
        )
    print("Of CATALYST's events: {:.1%} found, {:.2%} agree; {:,} kept in all".format(*against_catalyst()))
    for name, key in SCHEMES.items():
        for dim in 0.2, 0.05:
            line = f"{name}, a channel {1 / dim:.0f} times dimmer:"
            for method in "mixture", "catalyst":
                found, wrong = np.mean(
                    [yield_and_error(key, method, dim=dim, rng=seed) for seed in (1, 2, 3)], 0
                )
                line += f"  {method} {found:.2%} yield, {wrong:.2%} wrong;"
            print(line)


if __name__ == "__main__":
    main()
