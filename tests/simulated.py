"""Flow studies of 7 blood populations and 10 stains, as FCS files whose truth is known."""

import numpy as np
import pandas as pd

from tests.fcs_files import fcs_bytes, spill_text

STAINS = ["CD3", "CD4", "CD8", "CD19", "CD56", "CD16", "CD14", "HLA-DR", "CD11c", "CD123"]
DYES = [f"{dye}-A" for dye in "FITC PE PerCP PE-Cy7 APC APC-Cy7 BV421 BV510 BV605 BV711".split()]  # noqa: SIM905
POPULATIONS = {
    "CD4 T": (0.35, ["CD3", "CD4"]),
    "CD8 T": (0.22, ["CD3", "CD8"]),
    "B": (0.12, ["CD19", "HLA-DR"]),
    "NK": (0.10, ["CD56", "CD16"]),
    "monocyte": (0.16, ["CD14", "HLA-DR", "CD11c"]),
    "DC": (0.03, ["HLA-DR", "CD11c"]),
    "pDC": (0.02, ["HLA-DR", "CD123"]),
}
SHARES = np.array([share for share, _ in POPULATIONS.values()])
EXPRESSED = np.array([np.isin(STAINS, stains) for _, stains in POPULATIONS.values()])
SPILL = np.eye(10) + 0.15 * np.eye(10, k=1) + 0.04 * np.eye(10, k=-1)


def draw(n_events, rng, noise=60, positive=6000, background=0):
    """Give each event's population, its scatter and its stains."""
    shares = SHARES * rng.lognormal(0, 0.15, len(SHARES))
    truth = rng.choice(len(shares), n_events, p=shares / shares.sum())
    stains = EXPRESSED[truth] * positive * rng.lognormal(0, 0.3, (n_events, 10))
    stains += rng.normal(background, noise, stains.shape)
    forward = np.where(truth < 4, 70e3, 110e3) * rng.lognormal(0, 0.1, n_events)
    side = np.where(truth < 4, 25e3, 60e3) * rng.lognormal(0, 0.18, n_events)
    return truth, np.c_[forward, 0.85 * forward * rng.lognormal(0, 0.02, n_events), side], stains


def write_file(path, scatter, stains, *, spill=None, top=2**18, model="LSRFortessa", labels=STAINS):
    values = np.c_[scatter, stains, np.linspace(0, 60, len(stains))].astype("<f4")
    keywords = {"$CYT": model, "$SPILLOVER": None if spill is None else spill_text(spill, DYES)}
    keywords |= {f"$P{n}R": top for n in range(1, 15)}
    channels = ["FSC-A", "FSC-H", "SSC-A", *DYES, "Time"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(fcs_bytes(values, channels, ["", "", "", *labels], keywords=keywords))
    return path


def write_study(folder, *, n_samples=6, n_events=3000, seed=0, gain=1, spill=None, top=2**18, **brightness):
    """Write the files and ``samples.csv``, and give each event's population in the order of reading."""
    rng, truths = np.random.default_rng(seed), []
    for number in range(n_samples):
        truth, scatter, stains = draw(n_events, rng, **brightness)
        stains = stains if spill is None else stains @ spill
        write_file(folder / f"s{number}.fcs", gain * scatter, gain * stains, spill=spill, top=top)
        truths.append(truth)
    sheet = pd.DataFrame({"file": [f"s{number}.fcs" for number in range(n_samples)]})
    sheet.assign(condition=np.resize(["a", "b"], n_samples)).to_csv(folder / "samples.csv", index=False)
    return np.array(list(POPULATIONS))[np.concatenate(truths)]
