import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cytokit as ck
from cytokit.methods import outcome as methods
from tests.cohorts import KEYS, PHENOTYPE, side, simulate_cohort, true_concordance


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort(120, 200, 4, effect=2)


@pytest.fixture(scope="module")
def table(cohort):
    return ck.tl.sample_features(cohort)


def small(**options):
    return simulate_cohort(16, 60, 4, **options)


def test_the_default_names_masks_and_saves_the_planted_phenotype(cohort, tmp_path):
    train, test = side(cohort, "train"), side(cohort, "test")
    model = ck.tl.fit_outcome(train, **KEYS)
    assert model.populations.index[0] == PHENOTYPE and model.populations["direction"].iloc[0] == 1
    assert PHENOTYPE in repr(model)
    assert (model.mask(test) == test.obs["planted"]).mean() > 0.99
    assert_array_equal(model.mask(test, "CD4+"), test.X[:, 1] > model.features.thresholds_.loc["CD4", 0])
    scores = model.predict(test)
    assert true_concordance(scores, test) > 0.85
    assert model.evaluate(test).summary["p_value"].item() < 1e-4
    model.save(tmp_path / "model.npz")
    pd.testing.assert_series_equal(ck.io.read_model(tmp_path / "model.npz").predict(test), scores)
    # A subject's score depends on nobody else.
    assert model.predict(test[test.obs["sample"] == "P001"]).item() == pytest.approx(scores["P001"])


@pytest.mark.slow
def test_the_default_beats_floremi_on_a_full_cohort():
    cells = simulate_cohort(384, 1000, 7, effect=1.5, paired=True, seed=1)
    train, test = side(cells, "train"), side(cells, "test")
    ours, theirs = (
        ck.tl.fit_outcome(train, **KEYS, subject_key="patient", method=name) for name in (None, "floremi1")
    )
    assert ours.populations.index[0] == f"{PHENOTYPE} [Stim]"
    assert true_concordance(ours.predict(test), test) > max(
        0.85, true_concordance(theirs.predict(test), test)
    )


@pytest.mark.parametrize("name", list(methods.METHODS))
def test_every_pipeline_scores_paired_tubes_the_same_after_saving(name, tmp_path):
    from tests.contracts.outcome import quick

    cells = small(paired=True)
    model = ck.tl.fit_outcome(cells, **KEYS, subject_key="patient", method=quick(name))
    model.save(tmp_path / "model.npz")
    loaded, scores = ck.io.read_model(tmp_path / "model.npz"), model.predict(cells)
    pd.testing.assert_series_equal(loaded.predict(cells), scores)
    assert (
        scores.index.name == "patient"
        and scores.corr(cells.obs.groupby("patient", observed=True)["event"].first()) > 0
    )
    assert 0 < loaded.mask(cells).sum() <= cells.n_obs
    # Predicting measures only the features in use, which must equal those of the whole table.
    whole = model.measurement.table(model.measurement.open(cells))
    assert_allclose(scores, model.predictors[0].predict(whole), rtol=1e-5)


def test_a_model_of_our_own_table_takes_tables_and_cells(cohort):
    cells = simulate_cohort(40, 100, 3, effect=2, paired=True)
    features = ck.tl.sample_features(cells, subject_key="patient")
    model = ck.tl.fit_outcome(features, **KEYS, selection="rchyoptimyx", model="cox")
    assert model.populations["tube"].item() == "Stim"
    assert model.populations["population"].item() in set(model.selectors[0].hierarchy_["population"])
    assert_allclose(model.predict(cells), model.predict(features[:, ::-1]))
    assert model.mask(cells)[cells.obs["planted"]].mean() > 0.95


def test_the_screen_ranks_the_phenotype_first(table):
    screen = ck.tl.screen_features(table, **KEYS)
    assert screen.index[0] == PHENOTYPE and screen["p_value"].is_monotonic_increasing
    assert screen.loc["all cells", "p_value"] == 1
    pd.testing.assert_frame_equal(ck.tl.screen_features(table, **KEYS, n_features=3), screen.head(3))
    assert ck.tl.rchyoptimyx(screen)["population"].iloc[-1] == PHENOTYPE


def test_any_scikit_learn_classifier_works_and_is_saved_without_pickles(table, tmp_path):
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import RobustScaler
    from sklearn.svm import SVC

    table = table.copy()
    table.obs["group"] = np.where(table.obs["risk"] > 0, "AML", "Healthy")
    train, test = side(table, "train"), side(table, "test")
    for classifier in ExtraTreesClassifier(20), make_pipeline(RobustScaler(), SVC()):
        model = ck.tl.fit_outcome(
            train, label_key="group", method=classifier, selection=methods.CoxScreen(n_features=5)
        )
        model.save(tmp_path / "model.npz")
        loaded = ck.io.read_model(tmp_path / "model.npz")
        pd.testing.assert_series_equal(loaded.predict(test), model.predict(test))
        assert true_concordance(loaded.predict(test), test) > 0.7
        assert (loaded.classify(test) == test.obs["group"].to_numpy()).mean() > 0.7
    with pytest.raises(ck.InputError, match="predicts classes"):
        ck.tl.fit_outcome(train, **KEYS, method=SVC())


def test_three_classes_get_a_score_each():
    rng = np.random.default_rng(0)
    labels = np.tile(["a", "b", "c"], 20)
    table = anndata.AnnData(rng.normal(size=(60, 6)) + 4 * (labels[:, None] == list("abcxyz")))
    table.obs["kind"] = labels
    model = ck.tl.fit_outcome(table[:45], label_key="kind")
    assert list(model.predict(table[45:])) == list(labels[45:]) and list(model.scores(table)) == [
        "a",
        "b",
        "c",
    ]
    summary = ck.tl.evaluate_outcome(table, label_key="kind", n_folds=2).summary
    assert list(summary.index) == ["default: a", "default: b", "default: c"] and (summary["auc"] > 0.95).all()


def write_study(cells, folder):
    raw = cells.copy()
    raw.X = np.sinh(raw.X) * 150
    sheet = cells.obs.drop_duplicates("sample")[["sample", "patient", "condition", "time", "event"]]
    for name in sheet["sample"]:
        ck.io.write_fcs(
            anndata.AnnData(raw[raw.obs["sample"] == name].X.copy(), var=raw.var), folder / f"{name}.fcs"
        )
    sheet.assign(file=sheet["sample"].astype(str) + ".fcs").to_csv(folder / "samples.csv", index=False)
    return folder / "samples.csv"


def test_files_give_the_same_as_cells_in_memory(tmp_path):
    sheet = write_study(small(paired=True), tmp_path)
    cells = ck.io.read_study(sheet)
    ck.pp.arcsinh(cells)
    assert_array_equal(ck.tl.sample_features(sheet, "flowfp").X, ck.tl.sample_features(cells, "flowfp").X)
    streamed, held = (ck.tl.fit_outcome(data, **KEYS, subject_key="patient") for data in (sheet, cells))
    pd.testing.assert_series_equal(streamed.predict(sheet), held.predict(cells))

    # Files get the training cells' own scale, and cells on another one are refused.
    ck.pp.arcsinh(cells, 40)
    model = ck.tl.fit_outcome(cells, **KEYS, subject_key="sample", layer="arcsinh")
    assert_allclose(model.predict(tmp_path)[model.trained_on], model.predict(cells), atol=1e-5)
    for other in cells, ck.io.read_study(sheet):
        with pytest.raises(ck.InputError, match="not on the scale"):
            held.predict(other)


def test_files_can_be_gated_by_a_function(tmp_path):
    def prepare(cells):
        ck.pp.arcsinh(cells, 150)
        cells.obs["t_cell"] = cells.X[:, 0] > 2

    sheet = write_study(small(), tmp_path)
    prepare(cells := ck.io.read_study(sheet))
    streamed = ck.tl.fit_outcome(sheet, **KEYS, prepare=prepare, mask_obs="t_cell")
    held = ck.tl.fit_outcome(cells, **KEYS, mask_obs="t_cell")
    assert_allclose(streamed.predict(sheet, prepare=prepare), held.predict(cells))
    assert not held.mask(cells)[~cells.obs["t_cell"]].any()
    for model in streamed, held:
        with pytest.raises(ck.InputError, match="prepare="):
            model.predict(sheet)
    # The gate holds when samples are chosen too, and is never dropped silently.
    some = held.predict(cells, mask_obs=cells.obs["sample"] != "P000")
    assert_allclose(some, held.predict(cells).drop("P000"))
    del cells.obs["t_cell"]
    with pytest.raises(ck.InputError, match="only the cells that it marks"):
        held.predict(cells)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("time", 0, "zero or less.*'P003'.*mask_obs"),
        ("time", -3, "zero or less.*'P003'"),
        ("time", np.nan, "have no 'time': 'P003'"),
        ("time", ">24", "not a number: 'P003'"),
        ("event", None, "have no 'event': 'P003'"),
        ("event", 2, "must be 1 or True.*'2'"),
    ],
)
def test_bad_outcomes_are_named(column, value, message):
    cells = small()
    bad = cells.obs["patient"] == "P003"
    cells.obs[column] = cells.obs[column].astype(object).mask(bad, value)
    with pytest.raises(ck.InputError, match=message):
        ck.tl.fit_outcome(cells, **KEYS)
    assert len(ck.tl.fit_outcome(cells, **KEYS, mask_obs=~bad, model="cox").trained_on) == 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_key": "time"}, "both time_key= and event_key="),
        ({"label_key": "planted"}, "differs between the cells of a sample"),
        ({"label_key": "condition", "subject_key": "patient"}, "differs between the samples of 'P000'"),
        ({"label_key": "sample"}, "two or more subjects"),
        ({"label_key": "condition", "tube_key": "condition"}, "subject_key="),
        (KEYS | {"model": "forrest"}, "Did you mean 'forest'"),
        (KEYS | {"features": "frequencies"}, "Label or cluster the cells first"),
        (KEYS | {"features": "flowfp", "selection": "rchyoptimyx"}, "named as phenotypes"),
    ],
)
def test_misuse_is_explained(options, message):
    with pytest.raises(ck.InputError, match=message):
        ck.tl.fit_outcome(small(paired=True), **options)


def test_samples_of_one_patient_are_one_subject_unless_their_outcomes_differ():
    cells, features = small(paired=True), methods.FlowType(max_markers=1)
    assert len(ck.tl.fit_outcome(cells, **KEYS, features=features).predict(cells)) == 16
    assert len(ck.tl.fit_outcome(cells, label_key="condition", features=features).predict(cells)) == 32


def test_a_fitted_model_explains_misuse(cohort):
    model = ck.tl.fit_outcome(cohort, **KEYS, features=methods.FlowType(max_markers=1))
    with pytest.raises(ck.InputError, match="needs events before it"):
        model.evaluate(cohort, horizon=1e9)
    with pytest.raises(ck.InputError, match="no row 500"):
        model.mask(cohort, 500)


def test_events_may_be_words():
    cells = small()
    expected = ck.tl.fit_outcome(cells, **KEYS).predict(cells)
    cells.obs["event"] = pd.Categorical(np.where(cells.obs["event"], "Dead", " alive"))
    pd.testing.assert_series_equal(ck.tl.fit_outcome(cells, **KEYS).predict(cells), expected)


@pytest.mark.parametrize(
    ("case", "other"),
    [("aml", "control"), ("HIV+", "HIV-"), ("Responder", "Non-responder"), (True, False), (2, 1), ("b", "a")],
)
def test_a_high_score_means_the_class_that_is_not_the_control(case, other):
    table = anndata.AnnData(np.arange(8.0)[:, None])
    table.obs["group"] = [other] * 4 + [case] * 4
    assert ck.tl.fit_outcome(table, label_key="group").predict(table).is_monotonic_increasing
    assert ck.tl.fit_outcome(table, label_key="group", positive=other).predict(table).is_monotonic_decreasing


def test_cells_without_samples_never_count_as_subjects():
    cells = small()
    cells.obs = cells.obs[["time", "event"]]
    with pytest.raises(ck.InputError, match="seem to be cells"):
        ck.tl.fit_outcome(cells, **KEYS)


@pytest.mark.parametrize(
    "method", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in list(methods.METHODS)[1:])]
)
def test_a_saved_model_has_no_names_but_knows_its_subjects(method, tmp_path, caplog):
    cells = simulate_cohort(24, 60, 4, paired=True)
    model = ck.tl.fit_outcome(cells, **KEYS, subject_key="patient", method=method)
    model.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        content = b"".join(array.tobytes() for array in arrays.values()).replace(b"\0", b"")
    assert b"patient" in content and not any(name.encode() in content for name in model.trained_on)
    ck.io.read_model(tmp_path / "model.npz").evaluate(cells)
    assert "24 subjects have the names of training subjects" in caplog.text
