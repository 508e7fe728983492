"""Per-sample features and outcome prediction. The cells are dealt to 100 subjects, or to 1,000."""

from importlib.util import find_spec

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks.speed._race import ALL, Race, Size, case, study
from benchmarks.speed.stats import grouped, shares, sheet_of
from cytokit.methods.outcome import FlowType

KEYS = "time", "event"


def cohort(size):
    """Cells of 10 markers, whose subjects' hazard follows the share of one population."""
    cells = study(Size(size.cells, max(100, size.samples)), n_markers=10)
    rng, table = np.random.default_rng(0), shares(cells)
    risk = table[table.mean().idxmax()].to_numpy()
    times, ends = rng.exponential(np.exp((risk.mean() - risk) / risk.std())), rng.exponential(1, len(risk))
    sample = cells.obs["sample"].cat.codes
    del cells.obs["patient"]
    cells.obs["time"], cells.obs["event"] = np.minimum(times, ends)[sample], (times < ends)[sample]
    return cells


def cox(values, sheet):
    from statsmodels.duration.hazard_regression import PHReg

    return PHReg(sheet["time"], values, sheet["event"], ties="efron").fit()


@case("tl.sample_features, frequencies", "pandas", ALL)
def frequencies(size):
    cells = cohort(size)
    return Race(
        lambda: ck.tl.sample_features(cells, groupby="label"), lambda: (shares(cells), sheet_of(cells))
    )


@case("tl.sample_features, medians", "pandas", ALL)
def medians(size):
    cells = cohort(size)
    return Race(
        lambda: ck.tl.sample_features(cells, "medians", groupby="label"),
        lambda: (grouped(cells).median().unstack(0), sheet_of(cells)),
    )


@case("tl.sample_features, 50 clusters", "scikit-learn, pandas", ALL)
def clusters(size):
    def kmeans():
        from sklearn.cluster import KMeans

        pool = cells.X[:: max(1, cells.n_obs // (1000 * cells.obs["sample"].nunique()))]
        labels = KMeans(50, random_state=0).fit(pool).predict(cells.X)
        return cells.obs.groupby(["sample", labels], observed=False).size().unstack()

    cells = cohort(size)
    return Race(lambda: ck.tl.sample_features(cells, "clusters"), kmeans)


@case("tl.sample_features, 59,049 phenotypes", "", ALL)
def phenotypes(size):
    cells = cohort(size)
    return Race(lambda: ck.tl.sample_features(cells, FlowType()))


@case("tl.screen_features, 4,521 phenotypes", "statsmodels, given the table", ALL)
def screen(size):
    cells = cohort(size)
    table = ck.tl.sample_features(cells)
    columns = table.X[:, 1:21].T.astype(float)
    return Race(
        lambda: ck.tl.screen_features(cells, *KEYS),
        lambda: [cox(column[:, None], table.obs) for column in columns],
        their_share=len(columns) / table.n_vars,
    )


@case("tl.rchyoptimyx, 59,049 phenotypes", "", ["1M"])
def rchyoptimyx(size):
    scores = ck.tl.screen_features(cohort(size), *KEYS, features=FlowType())
    return Race(lambda: ck.tl.rchyoptimyx(scores, n_paths=10))


@case("tl.fit_outcome", "", ALL)
def fit(size):
    cells = cohort(size)
    return Race(lambda: ck.tl.fit_outcome(cells, *KEYS))


@case("tl.fit_outcome, then only predict", "", ALL)
def predict(size):
    cells = cohort(size)
    model = ck.tl.fit_outcome(cells, *KEYS)
    return Race(lambda: model.predict(cells))


@case("tl.fit_outcome, Cox", "pandas, statsmodels", ALL)
def fit_cox(size):
    cells = cohort(size)
    return Race(
        lambda: ck.tl.fit_outcome(cells, *KEYS, groupby="label", model="cox"),
        lambda: cox(shares(cells).to_numpy()[:, 1:], sheet_of(cells)),
    )


@case("tl.fit_outcome, forest of classes", "pandas, scikit-learn", ALL)
def fit_classes(size):
    def forest():
        from sklearn.ensemble import RandomForestClassifier

        RandomForestClassifier(500, min_samples_leaf=3, n_jobs=-1).fit(
            shares(cells), sheet_of(cells)["event"]
        )

    cells = cohort(size)
    return Race(lambda: ck.tl.fit_outcome(cells, label_key="event", groupby="label", model="forest"), forest)


@case("tl.fit_outcome, survival forest", "scikit-survival, if it is installed", ALL)
def fit_forest(size):
    def forest():
        from sksurv.ensemble import RandomSurvivalForest
        from sksurv.util import Surv

        outcome = Surv.from_dataframe("event", "time", sheet_of(cells))
        RandomSurvivalForest(n_trees, min_samples_leaf=3, n_jobs=-1).fit(shares(cells), outcome)

    cells, n_trees = cohort(size), 500 if size.samples < 1000 else 25
    return Race(
        lambda: ck.tl.fit_outcome(cells, *KEYS, groupby="label", model="forest"),
        forest if find_spec("sksurv") else None,
        their_share=n_trees / 500,
    )


@case("tl.evaluate_outcome", "", ALL)
def evaluate(size):
    cells = cohort(size)
    return Race(lambda: ck.tl.evaluate_outcome(cells, *KEYS))


@case("tl.evaluate_outcome, Cox", "pandas, statsmodels", ALL)
def evaluate_cox(size):
    def cross_validate():
        values, sheet = shares(cells).to_numpy()[:, 1:], sheet_of(cells)
        folds, scores = np.arange(len(sheet)) % 5, np.empty(len(sheet))
        for held in folds == np.arange(5)[:, None]:
            scores[held] = values[held] @ cox(values[~held], sheet[~held]).params
        return cox(scores[:, None], sheet).pvalues

    cells = cohort(size)
    return Race(lambda: ck.tl.evaluate_outcome(cells, *KEYS, groupby="label", method="cox"), cross_validate)


@case("get.kaplan_meier", "statsmodels", ["10k", "1000 samples"])
def kaplan_meier(size):
    def curves():
        from statsmodels.duration.survfunc import SurvfuncRight

        groups = result.scores.groupby(result.scores["percentile"] >= 0.5)
        return pd.concat(
            {high: SurvfuncRight(rows["time"], rows["event"]).summary() for high, rows in groups}
        )

    result = ck.tl.evaluate_outcome(cohort(size), *KEYS, groupby="label")
    return Race(lambda: ck.get.kaplan_meier(result), curves)


@case("get.roc_curve", "scikit-learn", ["10k", "1000 samples"])
def roc_curve(size):
    def curve():
        from sklearn.metrics import roc_curve

        return pd.DataFrame(np.transpose(roc_curve(result.scores["event"], result.scores["percentile"])))

    result = ck.tl.evaluate_outcome(cohort(size), label_key="event", groupby="label")
    return Race(lambda: ck.get.roc_curve(result), curve)
