"""Outcome prediction. Run all parts, or name some: python -m benchmarks.outcome screen real.

``simulated`` has 384 subjects with 2,000 cells and 10 markers each, and CD3+ CD4- CD27- sets the hazard. Half
of them train, and the others are ranked against their true risk. The default was designed on other seeds.
``shuffled`` measures the features once, since they see no outcome. Its test p-values should be uniform.
The peers are statsmodels and scikit-survival.
"""

import resource
import sys
import time
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks._tools import data_folder, show
from cytokit._core.parallel import use_cores
from cytokit.methods import outcome as methods
from cytokit.methods.outcome.cox import p_values
from tests.cohorts import KEYS, PHENOTYPE, clinical_cohort, side, simulate_cohort, true_concordance


def screen():
    """FloReMi's table at full size. Run it alone for a true figure of memory."""
    cells = simulate_cohort(191, 1000, event_rate=0.3, paired=True)
    cytokines = np.random.default_rng(0).normal(size=(cells.n_obs, 3)).astype(np.float32)
    var = pd.DataFrame({"role": ["type"] * 10 + ["state"] * 3}, [*cells.var_names, "IFNg", "TNFa", "IL2"])
    cells = AnnData(np.hstack([cells.X, cytokines]), cells.obs, var)
    start = time.process_time()
    model = ck.tl.fit_outcome(cells, **KEYS, subject_key="patient", method="floremi1", n_jobs=1)
    whole, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    from statsmodels.duration.hazard_regression import PHReg

    subjects = model.measurement.open(cells)
    table, (outcome,) = model.measurement.table(subjects), model.target.read(subjects)
    every, start = np.arange(table.shape[1]), time.process_time()
    with use_cores(1):
        statistics = methods.CoxScreen().statistics(table, outcome, every)
    ours = time.process_time() - start
    drawn = np.random.default_rng(0).choice(every[statistics > 0], 200, replace=False)
    values = pd.DataFrame(table.columns(drawn).astype(float))
    values = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # it diverges on a few sparse features
        fits = [
            PHReg(outcome.time, column[:, None], outcome.event, ties="efron").fit() for column in values.T
        ]
    loop = (time.process_time() - start) / len(drawn) * len(every)
    expected = np.array([2 * (fit.llf - fit.model.loglike([0])) for fit in fits])
    row = {"features": len(every), "screen s": ours, "statsmodels s (from 200)": loop, "ratio": loop / ours}
    row |= {"largest gap in p": np.nanmax(np.abs(p_values(expected) - p_values(statistics[drawn])))}
    show(
        "The Cox screen, 191 subjects, in CPU seconds on one core",
        [row | {"all of FloReMi.1 s": whole, "its peak GB": peak}],
    )


def simulated():
    rows = []
    for seed, (effect, event_rate) in enumerate([(1.5, 0.5), (1.5, 0.25), (1, 0.5), (1, 0.25)] * 2, 100):
        cells = simulate_cohort(384, 2000, effect=effect, event_rate=event_rate, seed=seed)
        train, test = side(cells, "train"), side(cells, "test")
        ours, theirs = (ck.tl.fit_outcome(train, **KEYS, method=name) for name in (None, "floremi1"))
        ranking = list(ours.populations.index)
        row = {
            "effect": effect,
            "events": event_rate,
            "rank": ranking.index(PHENOTYPE) + 1 if PHENOTYPE in ranking else np.nan,
        }
        row |= {
            "default": true_concordance(ours.predict(test), test),
            "floremi1": true_concordance(theirs.predict(test), test),
        }
        rows.append(row | {"first": ranking[0]})
    show("Concordance with true risk in 192 unseen subjects, and the planted phenotype's rank", rows)


def shuffled():
    from scipy.stats import kstest

    table, runs = ck.tl.sample_features(simulate_cohort(384, 500, 6, seed=200)), []
    for seed in range(200):
        order = np.random.default_rng(seed).permutation(table.n_obs)
        table.obs["time"], table.obs["event"] = (
            table.obs[key].to_numpy()[order] for key in ("time", "event")
        )
        runs.append(
            ck.tl.evaluate_outcome(table, **KEYS, method=[None, "floremi2"], test=0.5, rng=seed).summary
        )
    rows = [
        {
            "method": method,
            "training p < 0.05": (part["p_train"] < 0.05).mean(),
            "test p < 0.05": (part["p_value"] < 0.05).mean(),
            "Kolmogorov-Smirnov p": kstest(part["p_value"], "uniform").pvalue,
        }
        for method, part in pd.concat(runs).groupby("method")
    ]
    show("200 shuffles of the outcomes of 384 subjects", rows)


def real():
    def counts(path, n_described):
        rows = pd.read_csv(data_folder() / "data" / path, index_col=0).rename(index=str)
        return AnnData(rows.iloc[:, n_described:].astype(np.float32), rows.iloc[:, :n_described])

    aml = counts("flowcap2_aml_counts/counts.csv", 2)
    aucs = [
        ck.tl.evaluate_outcome(aml, label_key="condition", rng=seed).summary["auc"].item()
        for seed in range(10)
    ]
    show(
        "FlowCAP-II AML: AUC in 5 folds, over 10 seeds",
        [{"mean": np.mean(aucs), "min": min(aucs), "max": max(aucs)}],
    )
    hiv = counts("flowcap4_survival/cluster_counts.csv", 5)
    options = {"subject_key": "patient", "mask_obs": hiv.obs["time_days"] > 0}
    pipelines = ["default", "floremi1", "floremi2", "floremi3", "spadesnr", "rtomt", "gann", "kmeans"]
    summary = ck.tl.evaluate_outcome(hiv, "time_days", "event", method=pipelines, **options).summary
    show("FlowCAP-IV: selection and models on 100 given clusters, 5 folds", summary.reset_index())


def glioblastoma():
    """Real cells of 28 patients. Nothing in the default was chosen on them."""
    cells = ck.datasets.load("rapid_gbm")
    ck.pp.arcsinh(cells)
    rows = [ck.tl.evaluate_outcome(cells, **KEYS, rng=seed).summary.assign(seed=seed) for seed in range(10)]
    table = pd.concat(rows)[["seed", "concordance", "auc", "p_value"]]
    show("rapid_gbm: overall survival in 5 folds", table)
    show("Over the seeds", table.drop(columns="seed").agg(["mean", "min", "max"]).reset_index())
    show("The leading populations", ck.tl.fit_outcome(cells, **KEYS).populations.head(3))


def covariates():
    """Age and sex set the hazard, one population only follows age, and another may add to them."""
    rows = []
    for effect, n_cohorts in (0, 200), (0.6, 50):
        for seed in range(100, 100 + n_cohorts):
            table = clinical_cohort(100, effect, seed)
            plain, both = (
                ck.tl.evaluate_outcome(table, **KEYS, covariates=names).summary
                for names in (None, ["age", "sex"])
            )
            row = {"effect": effect, "C, cells": plain["concordance"].item()}
            row["C, both"], row["C, covariates"] = both["concordance"]
            rows.append(row | {"p_added < 0.05": both["p_added"].iloc[0] < 0.05})
    show("100 subjects in 5 folds", pd.DataFrame(rows).groupby("effect").mean().reset_index())


def forest():
    if not find_spec("sksurv"):
        print("\nInstall scikit-survival to compare survival forests.")
        return
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    rows = []
    for n_subjects, n_features in (192, 13), (192, 512), (600, 25):
        rng = np.random.default_rng(0)
        values = rng.normal(size=(2 * n_subjects, n_features))
        times, ends = (
            rng.exponential(np.exp(-values[:, 0] - (values[:, 1] > 0))),
            rng.exponential(1, len(values)),
        )
        outcome, train = (
            methods.Outcome(np.minimum(times, ends), times < ends),
            np.arange(len(values)) < n_subjects,
        )
        ours = methods.SurvivalForest(random_state=0)
        peer = RandomSurvivalForest(500, min_samples_leaf=3, n_jobs=-1, random_state=0)
        records = Surv.from_arrays(outcome.event[train], outcome.time[train])
        row = {"subjects": n_subjects, "features": n_features}
        for name, model, target in ("cytokit", ours, outcome[train]), ("scikit-survival", peer, records):
            model.fit(values[train], target)
            row[f"{name} C"] = methods.concordance(model.predict(values[~train]), outcome[~train])
        rows.append(row)
    show("Survival forests of 500 trees: concordance in as many unseen subjects", rows)


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (screen, simulated, shuffled, real, glioblastoma, covariates, forest)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
