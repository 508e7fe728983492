"""Studies with several samples of each patient: one without any effect, and one that R has analysed."""

from pathlib import Path

import numpy as np
import pandas as pd

import cytokit as ck
from tests.studies import study_of

REFERENCE = Path(__file__).parent / "methods/stats/reference"
GROUPS = "group", "b", "a"


def repeated_study(seed, n_patients=10, n_visits=3, column="patient", donor_sd=0.3, batch_sd=0.0):
    """Two groups of patients that do not differ. Donors differ in shares and in markers m0 to m3 of 12."""
    rng, patient = np.random.default_rng(seed), np.arange(n_patients).repeat(n_visits)
    batch = rng.permutation(len(patient)) % 5
    sheet = {
        column: [f"P{number}" for number in patient],
        "group": np.where(patient % 2, "b", "a"),
        "visit": np.resize([f"v{number}" for number in range(n_visits)], len(patient)),
    } | ({"run": [f"r{number}" for number in batch]} if batch_sd else {})
    shares = np.geomspace(0.3, 0.02, 7) * rng.lognormal(0, 0.4, (n_patients, 7))[patient]
    shares *= rng.lognormal(0, 0.15, shares.shape)
    counts = rng.multinomial(5000, shares / shares.sum(axis=1, keepdims=True))
    values = rng.normal(2, 0.1, (*counts.shape, 12)) + rng.normal(0, batch_sd, (5, 7, 12))[batch]
    values[..., :4] += rng.normal(0, donor_sd, (n_patients, 7, 4))[patient]
    return study_of(counts, sheet, values)


def beside_r():
    """Give R's results, with ours beside them as ``our_effect`` and so on."""
    table = pd.read_csv(REFERENCE / "models_input.csv")
    counts, values = table.filter(like="count.").to_numpy(), table.filter(like="value.").to_numpy()
    sheet = table[["patient", "group", "visit", "batch"]]
    cells = study_of(counts, sheet)
    markers = study_of(np.full((len(sheet), 1), 100), sheet, values[:, None])
    expected, parts = (
        pd.concat(pd.read_csv(REFERENCE / f"models_{name}.csv") for name in ("lme4", "edgeR")),
        [],
    )
    for (model, design, contrast), rows in expected.groupby(["model", "design", "contrast"]):
        options = {"design": design, "contrast": contrast.split(), "block": False}
        if model == "mixed":
            ours = ck.tl.differential_state(markers, None, **options)
        else:
            ours = ck.tl.differential_abundance(cells, "population", method=model, **options)
        ours = ours.iloc[rows["feature"] - 1][["effect", "statistic", "p_value"]].add_prefix("our_")
        parts.append(pd.concat([rows.reset_index(drop=True), ours.reset_index(drop=True)], axis=1))
    return pd.concat(parts, ignore_index=True)
