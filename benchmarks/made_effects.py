"""Whether cleaning makes differences between groups whose live cells are alike.

python -m benchmarks.made_effects [cohorts] [scenario ...]

Each cohort goes from FCS files through the whole run, with no options. Its two groups differ only in what
cleaning should remove, or should leave alone. So about 5% of the p-values should be under 0.05.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks._tools import show
from tests.fcs_files import fcs_bytes
from tests.simulated import DYES, POPULATIONS, STAINS, draw

TOP = 2**18 - 1
CHANNELS = ["FSC-A", "FSC-H", "SSC-A", *DYES, "BUV496-A", "Time"]
LABELS = ["", "", "", *STAINS, "Zombie UV", ""]
MONOCYTE, PDC = (list(POPULATIONS).index(name) for name in ("monocyte", "pDC"))


@dataclass(frozen=True)
class Tube:
    """The usual state of a group's samples."""

    debris: float = 0.1
    dead: float = 0.05
    doublets: float = 0.03
    #: The share of events whose CD123, on pDCs, runs off the scale.
    saturated: float = 0.0
    #: The live monocytes' signal in the viability channel. Lymphocytes have 150.
    glow: float = 400
    #: The gain of both scatter detectors.
    gain: float = 1
    #: The fraction of CD19 that is left in the viability channel.
    spillover: float = 0


SCENARIOS = {
    "debris": (Tube(debris=0.05), Tube(debris=0.45)),
    "dead": (Tube(dead=0.02), Tube(dead=0.4)),
    "doublets": (Tube(doublets=0.01), Tube(doublets=0.1)),
    "saturation": (Tube(saturated=0.2), Tube(saturated=0.95)),
    "autofluorescence": (Tube(dead=0, glow=800), Tube(dead=0, glow=1500)),
    "all at once": (Tube(0.05, 0.02, 0.01, 0.2, 800), Tube(0.3, 0.3, 0.06, 0.95, 1500)),
    "scatter gain": (Tube(debris=0.3), Tube(debris=0.3, gain=0.4)),
    "spillover into the dye": (Tube(), Tube(spillover=0.5)),
}


def events(tube, n_cells, rng):
    """Draw a file with so many live single cells, and say what each event is."""
    shares = np.array([tube.debris, tube.dead, tube.doublets]) * rng.lognormal(0, 0.15, 3)
    counts = np.r_[n_cells, n_cells * shares / max(0.1, 1 - shares.sum())].astype(int)
    kind = rng.permutation(np.repeat(["cell", "debris", "dead", "doublet"], counts))
    truth, scatter, stains = draw(len(kind), rng)
    dye = np.where(truth == MONOCYTE, tube.glow, 150) * rng.lognormal(0, 0.3, len(kind))
    values = np.c_[scatter, stains, dye + rng.normal(0, 60, len(kind))]

    rows = np.flatnonzero(kind == "doublet")
    partners = values[rng.integers(len(kind), size=len(rows))]
    overlap = np.ones_like(partners)
    overlap[:, 1] = rng.uniform(0, 0.25, len(rows))  # two cells in a row give a longer pulse, hardly a taller
    values[rows] += partners * overlap

    rows = np.flatnonzero(kind == "dead")
    values[rows, :2] *= rng.lognormal(np.log(0.75), 0.12, (len(rows), 1))
    values[rows, 2] *= 1.2
    values[rows, -1] = rng.lognormal(np.log(15_000), 0.45, len(rows))

    rows = np.flatnonzero(kind == "debris")
    size = 5000 + rng.exponential(6000, (len(rows), 1))
    values[rows, :3] = size * [1, 0.9, 0.5] * rng.lognormal(0, [0.02, 0.04, 0.5], (len(rows), 3))
    values[rows, 3:] = 0.03 * values[rows, 3:] + rng.normal(0, 60, (len(rows), 11))

    if tube.saturated:
        # The cells are equally bright in both groups on a plot: just below the limit, or on it.
        rows = np.flatnonzero((truth == PDC) & (kind != "debris"))
        below = rng.uniform(0.98, 1, len(rows))
        values[rows, 12] = TOP * np.where(rng.random(len(rows)) < tube.saturated, 1, below)
    values[:, :2] *= rng.lognormal(0, 0.05)
    values[:, :3] *= tube.gain
    values[:, -1] += tube.spillover * values[:, 3 + STAINS.index("CD19")]
    values = np.c_[values.clip(max=TOP), np.linspace(0, 60, len(kind))]
    return values.astype("<f4"), kind, truth


def write_cohort(folder, tubes, seed, n_samples=12, n_cells=2000):
    """Write the files and their sheet, and give each event's kind and population in the order of reading."""
    rng, files, truths = np.random.default_rng(seed), [f"s{at:02}.fcs" for at in range(n_samples)], []
    keywords = {"$CYT": "LSRFortessa"} | {f"$P{at + 1}R": TOP + 1 for at in range(len(CHANNELS))}
    for at, file in enumerate(files):
        values, kind, truth = events(tubes[at % 2], n_cells, rng)
        (folder / file).write_bytes(fcs_bytes(values, CHANNELS, LABELS, keywords=keywords))
        truths.append(pd.DataFrame({"kind": kind, "population": np.array(list(POPULATIONS))[truth]}))
    pd.DataFrame({"file": files, "condition": np.resize(["a", "b"], n_samples)}).to_csv(
        folder / "samples.csv", index=False
    )
    return pd.concat(truths, ignore_index=True)


def p_values(tubes, seed):
    """Run one cohort, and give the p-values of abundance and of state."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_cohort(folder, tubes, seed)
        contrast = ("condition", "b", "a")
        ck.workflow.run(folder / "samples.csv", out=folder / "run", design="~ condition", contrast=contrast)
        tables = (pd.read_csv(folder / "run" / f"{name}.csv") for name in ("abundance", "states"))
        return [table["p_value"].dropna().to_numpy() for table in tables]


def main(n_cohorts=2, *names):
    found = {}
    for number, name in enumerate(SCENARIOS):
        if name in (names or SCENARIOS):
            runs = [p_values(SCENARIOS[name], [number, seed]) for seed in range(int(n_cohorts))]
            found[name] = [np.concatenate(part) for part in zip(*runs, strict=True)]
    found["total"] = [np.concatenate(part) for part in zip(*found.values(), strict=True)]
    rows = [
        {
            "groups differ in": name,
            "abundance tests": len(abundance),
            "% under 0.05": 100 * np.mean(abundance < 0.05),
            "state tests": len(states),
            "% of those": 100 * np.mean(states < 0.05),
            "% of all": 100 * np.mean(np.r_[abundance, states] < 0.05),
        }
        for name, (abundance, states) in found.items()
    ]
    show(f"False positives in {n_cohorts} cohorts of 6 against 6 samples for each row", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
