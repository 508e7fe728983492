from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytokit as ck
from cytokit.methods import outcome as methods
from cytokit.methods.outcome import MODELS, SELECTORS, Outcome, concordance
from cytokit.methods.outcome.models.log_rank_trees import grow_forest
from cytokit.methods.outcome.table import FeatureTable
from tests.methods.outcome.subjects import OUTCOME, VALUES


def planted(n_subjects=240, n_features=12, seed=0):
    """Feature 3 raises the hazard."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_subjects, n_features))
    time, end = rng.exponential(np.exp(-1.5 * values[:, 3])), rng.exponential(3, n_subjects)
    return values, Outcome(np.minimum(time, end), time < end)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "sum"])
@pytest.mark.parametrize("classes", [False, True])
def test_models_learn_a_planted_effect_despite_gaps(name, classes):
    values, outcome = planted(n_features=5)
    values[::9, 1], values[:, 2] = np.nan, 7
    outcome = Outcome.of_class(outcome.time < 0.4) if classes else outcome
    model = MODELS[name]()
    model.random_state = 0
    model.fit(values[:160], outcome[:160])
    assert concordance(model.predict(values[160:]), outcome[160:]) > 0.65
    assert name == "network" or model.used_[model.importance_.argmax()] == 3


def test_a_tree_takes_survdiffs_best_split_and_leaves_hold_mortality():
    trees = grow_forest(VALUES, OUTCOME, 1, np.random.default_rng(0), n_candidates=3, bootstrap=False)[0]
    assert (trees.feature[0, 0], trees.threshold[0, 0]) == (0, pytest.approx(-0.46764815307))
    side = OUTCOME[VALUES[:, 0] > trees.threshold[0, 0]]
    times = np.unique(OUTCOME.time[OUTCOME.event])
    hazards = [(side.event & (side.time == time)).sum() / max(1, (side.time >= time).sum()) for time in times]
    assert trees.value[0, 2] == pytest.approx(np.cumsum(hazards).sum())


def test_the_forest_agrees_with_ranger():
    # Mortality of the first 20 subjects in R's ranger: 3,000 trees, mtry 2, leaves of 3.
    expected = [
        20.1,
        6.8,
        26.9,
        18.2,
        24.8,
        5.4,
        19.5,
        18.2,
        5.4,
        8.5,
        27.5,
        7.1,
        5.9,
        23.1,
        20.7,
        3.4,
        25.2,
        20.2,
        18.6,
        7.3,
    ]
    forest = methods.SurvivalForest(n_trees=1000, random_state=0).fit(VALUES, OUTCOME)
    assert np.corrcoef(forest.predict(VALUES[:20]), expected)[0, 1] > 0.98
    assert list(np.argsort(-forest.importance_)) == [0, 1, 2]


def test_the_default_model_finds_two_effects_and_pools_many_small_ones():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 200))
    two = Outcome(rng.exponential(np.exp(values[:, 5] - values[:, 9])), np.ones(400))
    model = methods.AveragedCox().fit(values, two)
    assert list(model.used_[model.importance_ > 0.01]) == [5, 9]
    assert_allclose(model.weights_[model.importance_ > 0.01], [-1, 1], atol=0.2)
    risk = values[:, :60].sum(axis=1) / 5
    many = Outcome(rng.exponential(np.exp(-risk)), np.ones(400))[:300]
    fits = (methods.AveragedCox(diffuse=diffuse).fit(values[:300, :60], many) for diffuse in (True, False))
    both, sparse = (np.corrcoef(fit.predict(values[300:, :60]), risk[300:])[0, 1] for fit in fits)
    assert both > 0.8 > sparse


@pytest.mark.parametrize(
    "selector",
    [
        methods.CoxScreen(n_features=1),
        methods.CoxScreen(n_features=1, test="score"),
        methods.SignalToNoise(n_features=1, groups="early"),
        methods.Boruta(n_trees=60, max_runs=25),
        methods.GeneticSelection(n_features=2, n_runs=4, population=60),
    ],
    ids=repr,
)
def test_selection_puts_the_planted_feature_first(selector):
    values, outcome = planted(120)
    chosen = SELECTORS.resolve(selector, seed=0).select(FeatureTable.of(values), outcome, np.arange(1, 12))
    assert chosen[0] == 3 and len(chosen) <= 2


def test_floremis_filters():
    values, outcome = planted()
    values[:, 4] = values[:, 3] + values[:, 4] / 2
    values[outcome.event.argmax(), 5] = values[outcome.event.argmin(), 6] = np.nan
    table = FeatureTable.of(values)
    ranked = methods.CoxScreen(complete=True).select(table, outcome, np.arange(12))
    assert list(ranked[:2]) == [3, 4] and 5 not in ranked and 6 in ranked
    kept = methods.CorrelationFilter(n_features=5).select(table, outcome, ranked)
    assert kept[0] == 3 and 4 not in kept and len(kept) == 5


def test_rchyoptimyx_paths_are_the_best_of_all_orders():
    terms, rng = ["CD3+", "HLA-DR-", "Ki 67++", "CD8-"], np.random.default_rng(0)
    orders = [
        [" ".join(sorted(order[:n], key=terms.index)) for n in range(1, 5)] for order in permutations(terms)
    ]
    scores = {name: rng.random() for name in sorted({name for path in orders for name in path})}
    best = sorted(orders, key=lambda path: -sum(map(scores.get, path)))[:3]
    steps = ck.tl.rchyoptimyx(scores, " ".join(terms), n_paths=3)
    expected = {step for path in best for step in zip(["all cells", *path], path, strict=False)}
    assert set(zip(steps["parent"], steps["population"], strict=True)) == expected
    del scores["CD3+ CD8-"]
    with pytest.raises(ck.InputError, match=r"'CD3\+ CD8-' lies on the way"):
        ck.tl.rchyoptimyx(scores, " ".join(terms))


def test_rchyoptimyx_trims_paths_and_reads_flowtypes_spelling():
    scores = pd.Series({"A+": 5, "B-": 0, "C-D+": 0, "A+B-": 4, "A+C-D+": 0, "B-C-D+": 0, "A+B-C-D+": 9})
    assert list(ck.tl.rchyoptimyx(scores)["added"]) == ["A+", "B-", "C-D+"]
    assert list(ck.tl.rchyoptimyx(scores)["change"]) == [5, -1, 5]
    lengths = [
        len(ck.tl.rchyoptimyx(scores, **cut))
        for cut in ({"tolerance": 0}, {"tolerance": 1}, {"max_depth": 2})
    ]
    assert lengths == [1, 3, 2]
