"""Simulated acquisitions of a mass cytometer, whose truth is known."""

from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._formats.fcs.write import write_dataset
from cytokit._study.channels import describe_channels

PALLADIUM = ["Pd102Di", "Pd104Di", "Pd105Di", "Pd106Di", "Pd108Di", "Pd110Di"]
CD45 = ["Y89Di", "Cd111Di", "Cd112Di", "Cd114Di", "Cd116Di"]
BEADS = {
    "eq4": {"Ce140Di": 2200, "Eu151Di": 1900, "Eu153Di": 2400, "Ho165Di": 2300, "Lu175Di": 2900},
    "eq6": {"Y89Di": 500, "In115Di": 900, "Ce140Di": 1500, "Tb159Di": 2500, "Lu175Di": 2200, "Bi209Di": 1200},
    "beta": {"La139Di": 80, "Pr141Di": 55, "Tb159Di": 680, "Tm169Di": 540, "Lu175Di": 370},
}
#: Each antibody's counts in T cells, B cells and monocytes. Most sit on the masses of some bead.
STAINS = {
    "Er170Di": ("CD3", 300, 0, 0), "Nd142Di": ("CD19", 0, 200, 0), "Lu175Di": ("CD14", 0, 0, 400),
    "Eu151Di": ("CD123", 0, 3, 40), "Eu153Di": ("HLA-DR", 0, 300, 300), "Ho165Di": ("CD16", 0, 0, 80),
    "Tb159Di": ("CD11c", 0, 0, 250), "Tm169Di": ("CD33", 0, 0, 120), "Pr141Di": ("CD4", 150, 0, 30),
    "In115Di": ("CD45", 200, 200, 150), "Bi209Di": ("CD11b", 0, 0, 100),
}  # fmt: skip
DOUBLET, DEBRIS, BEAD = -1, -2, -3


def barcode_key(channels=PALLADIUM, positives=(3,)):
    codes = [code for size in positives for code in combinations(range(len(channels)), size)]
    rows = [np.isin(range(len(channels)), code) * 1 for code in codes]
    return pd.DataFrame(rows, [f"S{n + 1:02}" for n in range(len(rows))], channels)


def barcoded(key, n, *, doublets=0.1, debris=0.02, dim=1.0, spread=0.5, level=600, rng=0):
    """Give barcode counts, and each event's row of the key. The second channel is ``dim`` times as bright."""
    rng = np.random.default_rng(rng)
    gains = rng.lognormal(0, 0.2, key.shape[1]) * np.where(np.arange(key.shape[1]) == 1, dim, 1)
    staining, shares = rng.lognormal(0, 0.3, len(key)), rng.dirichlet(np.full(len(key), 5))

    def cells():
        codes = rng.choice(len(key), n, p=shares)
        sizes = level * staining[codes, None] * rng.lognormal(0, spread, (n, 1))
        own = key.to_numpy()[codes] * gains * rng.lognormal(0, 0.2, (n, key.shape[1]))
        return codes, sizes * (own + 0.005 * rng.lognormal(0, 0.7, own.shape))

    (truth, means), (partners, more), fate = cells(), cells(), rng.random(n)
    is_pair, is_debris = fate < doublets, fate > 1 - debris
    means[is_pair] += more[is_pair]
    means[is_debris] = rng.lognormal(0, 1, means[is_debris].shape)
    truth[is_pair & (partners != truth)], truth[is_debris] = DOUBLET, DEBRIS
    return rng.poisson(means).astype(np.float32), truth


def acquisition(n=20_000, *, beads="eq4", share=0.1, sensitivity=lambda t: 1 + 0 * t, key=None, rng=0):
    """Give counts by channel, and each event's truth: its code, or 0, or what else it is.

    ``sensitivity`` is a function of the share of the run that has passed. A fifth of the beads are on a cell.
    """
    rng = np.random.default_rng(rng)
    kinds, truth = rng.choice(3, n, p=[0.55, 0.15, 0.3]), np.zeros(n, int)
    means = pd.DataFrame(0.2, range(n), ["Y89Di", "La139Di", "Ce140Di", *STAINS, "Ir191Di", "Ir193Di"])
    for channel, (_, *levels) in STAINS.items():
        means[channel] += np.take(levels, kinds) * rng.lognormal(0, 0.4, n)
    means[["Ir191Di", "Ir193Di"]] += np.outer(rng.lognormal(0, 0.1, n), [600, 1100])
    if key is not None:
        means[list(key.columns)], truth = barcoded(key, n, rng=rng)
        means = means.astype(float)
    fate = rng.random(n)
    means[fate < 0.8 * share] = 0.3
    means.loc[fate < share, list(BEADS[beads])] += np.outer(
        rng.lognormal(0, 0.08, np.sum(fate < share)), list(BEADS[beads].values())
    )
    truth[fate < share] = BEAD
    passed = np.sort(rng.random(n))
    counts = pd.DataFrame(rng.poisson(means.mul(sensitivity(passed), axis=0)), columns=means.columns)
    return counts.assign(Time=passed * 600_000, Event_length=20).astype(np.float32), truth


def labels(counts):
    return [
        STAINS[name][0] if name in STAINS else "CD45" if name in CD45 and CD45[1] in counts else ""
        for name in counts
    ]


def save(path, counts, **keywords):
    for n, (name, label) in enumerate(zip(counts, labels(counts), strict=True), 1):
        keywords |= {f"$P{n}N": name, f"$P{n}B": "32", f"$P{n}E": "0,0", f"$P{n}R": "4096"}
        keywords |= {f"$P{n}S": label} if label else {}
    with path.open("wb") as file:
        write_dataset(file, keywords | {"$CYT": "DVSSCIENCES-CYTOF-7.0"}, [counts.to_numpy()], counts.shape)
    return path


def as_cells(**runs):
    """Join acquisitions as if they had been read, but for their keywords."""
    counts = pd.concat(runs.values())
    obs = pd.DataFrame(
        {"sample": pd.Categorical(np.repeat(list(runs), list(map(len, runs.values()))), list(runs))}
    )
    return AnnData(
        np.ascontiguousarray(counts), obs.rename(index=str), describe_channels(list(counts), labels(counts))
    )
