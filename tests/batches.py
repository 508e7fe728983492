"""Studies with planted batch effects, and the measures of a correction that labels allow."""

from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import pdist

from tests.planted import MARKERS, POPULATIONS

CENTRES = (
    pd.DataFrame(POPULATIONS | {"NK": [0, 0, 1.5, 0, 0, 4], "NKT": [4, 0, 4, 0, 0, 2.5]}, MARKERS).T + 0.4
)
USUAL = {"CD4 T": 0.35, "CD8 T": 0.2, "B": 0.15, "Mono/DC": 0.2, "NK": 0.1}


def study(samples, *, effect=1.0, state=0.0, cells_per_sample=500, seed=0):
    """Make cells for ``(batch, condition, shares)`` samples, with the true values in ``layers["truth"]``.

    Each batch has its own gain and shift for each marker, and a smaller shift for each population.
    Treated CD4 T cells have ``state`` more CD56.
    """
    rng = np.random.default_rng(seed)
    effects = {
        batch: [
            effect * rng.normal(0, sd, shape) for sd, shape in ((0.1, 6), (0.5, 6), (0.15, CENTRES.shape))
        ]
        for batch in dict.fromkeys(batch for batch, _, _ in samples)
    }
    obs, truth, values = [], [], []
    for number, (batch, condition, shares) in enumerate(samples):
        chances = pd.Series(shares).reindex(CENTRES.index, fill_value=0)
        labels = rng.choice(len(CENTRES), cells_per_sample, p=chances / chances.sum())
        true = CENTRES.to_numpy()[labels] + rng.normal(0, 0.3, (len(labels), len(MARKERS)))
        true[:, -1] += state * (condition == "treated") * (labels == 0)
        gain, shift, local = effects[batch]
        truth.append(true), values.append(true * (1 + gain) + shift + local[labels])
        columns = {"sample": f"s{number}", "batch": batch, "condition": condition}
        obs.append(pd.DataFrame({**columns, "label": CENTRES.index[labels]}))
    obs = pd.concat(obs, ignore_index=True).rename(index=str).astype("category")
    values, truth = (np.vstack(parts).astype(np.float32) for parts in (values, truth))
    return AnnData(
        values, obs, pd.DataFrame(index=MARKERS), layers={"truth": truth, "measured": values.copy()}
    )


def balanced(batches="AB", treated=USUAL):
    conditions = ("control", USUAL), ("treated", treated)
    return [(batch, *condition) for batch in batches for condition in conditions for _ in range(2)]


def medians(cells, layer=None, label="label", batch="batch"):
    """Each batch's table of populations x markers."""
    table = cells.to_df(layer).groupby([cells.obs[batch], cells.obs[label]], observed=True).median()
    return {name: table.loc[name].reindex(table.index.unique(1)) for name in table.index.unique(0)}


def gap(tables):
    """The mean absolute difference between two batches' population medians."""
    return np.nanmean([np.abs(first - second) for first, second in combinations(tables.values(), 2)])


def separation(tables):
    """The mean distance between population medians within a batch."""
    return np.nanmean([pdist(table) for table in tables.values()])


def restained(values, gains, rng):
    """Multiply each marker's intensities, which are on an arcsinh scale, by a gain between two limits."""
    return np.arcsinh(np.sinh(values) * np.exp(rng.uniform(*np.log(gains), values.shape[1])))
