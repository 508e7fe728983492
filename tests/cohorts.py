"""Made-up cohorts in which the frequency of one phenotype of three markers sets the hazard."""

import numpy as np
import pandas as pd
from anndata import AnnData

MARKERS = ["CD3", "CD4", "CD27", "CD14/VIVID", "CD8", "CD57", "CD45RO", "CCR7", "CD107a", "CD154"]
PHENOTYPE = "CD3+ CD4- CD27-"
KEYS = {"time_key": "time", "event_key": "event"}


def simulate_cohort(
    n_subjects=384, n_cells=1000, n_markers=10, *, effect=1.0, event_rate=0.5, paired=False, noise=0.5, seed=0
):
    """Cells with ``time``, ``event``, ``patient``, ``split``, the true ``risk`` and ``planted`` membership.

    Cells come from 24 correlated lineages whose shares vary between subjects. ``effect`` is the log hazard
    ratio per standard deviation of the phenotype's log odds. If ``paired``, each subject has two tubes, and
    the phenotype follows the risk only in the stimulated one.
    """
    rng = np.random.default_rng(seed)
    lineages = rng.choice([0.05, 0.5, 0.95], (24, n_markers), p=[0.5, 0.2, 0.3])
    risk = rng.standard_normal(n_subjects)
    time = rng.exponential(1000 * np.exp(-effect * risk))
    follow_up = rng.uniform(0.2, 1, n_subjects)
    follow_up *= np.quantile(time / follow_up, event_rate)
    rows, blocks, planted = [], [], []
    for subject in range(n_subjects):
        shares = rng.dirichlet(np.full(24, 4.0))
        for tube in ("Stim", "Unstim") if paired else ("Stim",):
            odds = np.exp(-2.5 + 0.6 * (risk[subject] if tube == "Stim" else rng.standard_normal()))
            positive = rng.random((n_cells, n_markers)) < lineages[rng.choice(24, n_cells, p=shares)]
            positive[(positive[:, :3] == [True, False, False]).all(axis=1), 2] = True
            planted.append(rng.random(n_cells) < odds / (1 + odds))
            positive[planted[-1], :3] = True, False, False
            shift = rng.normal(0.5, 0.1, n_markers)
            blocks.append((3 * positive + shift + rng.normal(0, noise, positive.shape)).astype(np.float32))
            rows.append((subject, tube, f"P{subject:03}" + f"_{tube}" * paired))
    subject, tube, sample = map(np.array, zip(*rows, strict=True))
    sheet = pd.DataFrame(
        {
            "sample": pd.Categorical(sample),
            "patient": pd.Categorical([f"P{number:03}" for number in subject]),
            "condition": pd.Categorical(tube),
            "time": np.ceil(np.minimum(time, follow_up))[subject],
            "event": (time <= follow_up)[subject],
            "risk": risk[subject],
            "split": pd.Categorical(np.where(subject % 2, "test", "train")),
        }
    )
    obs = sheet.loc[sheet.index.repeat(n_cells)].assign(planted=np.concatenate(planted))
    obs.index = np.arange(len(obs)).astype(str)
    return AnnData(np.concatenate(blocks), obs, pd.DataFrame(index=MARKERS[:n_markers]))


def clinical_cohort(n=200, effect=0.6, seed=0):
    """A table in which ``age``, ``sex`` and the feature ``causal`` set the hazard; ``ageing`` follows age."""
    rng = np.random.default_rng(seed)
    age, male, values = rng.normal(size=n), rng.random(n) < 0.5, rng.normal(size=(n, 12))
    values[:, 0] = age + 0.4 * values[:, 0]
    risk = 1.2 * age + 0.7 * male + effect * values[:, 1]
    time, end = rng.exponential(np.exp(-risk)), rng.exponential(3, n)
    obs = {"time": np.ceil(20 * np.minimum(time, end)), "event": time < end, "risk": risk}
    obs |= {"age": 60 + 10 * age, "sex": np.where(male, "M", "F"), "stage": rng.integers(1, 4, n)}
    names = ["ageing", "causal", *(f"noise{at}" for at in range(10))]
    index = [f"P{seed}_{at}" for at in range(n)]
    return AnnData(values.astype(np.float32), pd.DataFrame(obs, index), pd.DataFrame(index=names))


def side(cells, split):
    return cells[cells.obs["split"] == split].copy()


def true_concordance(scores, cells):
    """The share of pairs of subjects that a score puts in the order of their true risk."""
    risk = cells.obs.groupby(scores.index.name, observed=True)["risk"].first()[scores.index].to_numpy()
    signs = np.sign(risk - risk[:, None]) * np.sign(scores.to_numpy() - scores.to_numpy()[:, None])
    return 0.5 + signs.sum() / (2 * len(risk) * (len(risk) - 1))
