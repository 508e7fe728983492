import time

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import adjusted_rand_score, f1_score
from sklearn.neighbors import KNeighborsClassifier

import cytokit as ck
from tests.labelled import TABLE, planted_citeseq
from tests.planted import planted_cells


def test_whole_samples_are_held_out():
    cells = planted_cells()
    cells.obs["truth"] = np.random.default_rng(0).permutation(cells.obs["truth"])
    result = ck.benchmark.labelling(cells, "truth", methods={"memory": KNeighborsClassifier(1)}, n_folds=2)
    assert result.scores["held_out"].tolist() == ["s0, s2", "s1, s3"]
    assert (result.scores["accuracy"] < 0.4).all()
    assert result.confusions["memory"].to_numpy().sum() == cells.n_obs


def test_scores_equal_scikit_learns_with_unknown_cells_as_errors():
    cells, table = planted_cells(n_samples=1), TABLE.drop("B")
    result = ck.benchmark.labelling(cells, "truth", methods=["signs"], marker_table=table)
    found = np.asarray(ck.tl.annotate(cells, table, copy=True).obs["cell_type"], str)
    expected = f1_score(cells.obs["truth"], found, labels=sorted(TABLE.index), average=None)
    np.testing.assert_allclose(result.populations["f1"], expected)
    assert result.summary.loc["signs", "unknown"] == pytest.approx((found == "nan").mean())


def test_all_three_tasks_are_compared_under_common_names():
    result = ck.benchmark.labelling(
        planted_cells(),
        "truth",
        methods=["lda", "signs", "profiles"],
        hold_out_key="batch",
        marker_table=TABLE,
        reference=planted_citeseq(),
        reference_key="cell_type",
        label_map={"CD4 T": "T", "CD8 T": "T"},
    )
    assert (result.summary["accuracy"] > 0.98).all()
    ax = result.plot_confusion("lda")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["B", "Mono/DC", "T", "(unknown)"]
    np.testing.assert_allclose(ax.images[0].get_array(), 100 * np.eye(3, 4), atol=1)


def test_joined_populations_take_the_new_name_that_they_share():
    reference = planted_citeseq()
    names = reference.obs["cell_type"].astype(object)
    reference.obs["truth"] = names.mask(names == "B", np.where(np.arange(len(names)) % 2, "FO", "MZ"))

    def recall(**label_map):
        options = {"methods": ["profiles"], "reference": reference, "label_map": label_map}
        result = ck.benchmark.labelling(planted_cells(n_samples=1), "truth", **options)
        return result.populations.set_index("population").loc["B", "recall"]

    assert recall(FO="B", MZ="B") > 0.98
    assert recall(FO="B") == 0


@pytest.mark.parametrize(
    ("method", "message"), [("lda", "two groups"), ("acdc", "marker_table="), ("x", "no method")]
)
def test_a_method_says_what_it_lacks(method, message):
    with pytest.raises(ck.InputError, match=message):
        ck.benchmark.labelling(planted_cells(n_samples=1), "truth", methods=[method])


def test_confusions_count_the_cells_of_supercells():
    cells = planted_cells(20)
    cells.obs["supercell_size"] = 3
    cells.obs["found"] = cells.obs["truth"].cat.remove_categories("B")
    table = ck.get.confusion(cells, "truth", "found")
    assert table.loc["B", "(unknown)"] == 3 * (cells.obs["truth"] == "B").sum()
    ax = ck.pl.confusion(cells, "truth", "found", order=["B", "CD8 T"])
    np.testing.assert_array_equal(ax.images[0].get_array(), [[0, 0, 0, 100], [100, 0, 0, 0]])


def test_repeats_ari_and_rank_sums():
    cells = planted_cells()
    methods = {"guess": DummyClassifier(strategy="stratified"), "lda": "lda", "no B": "signs"}
    options = {"marker_table": TABLE.drop("B"), "n_folds": 2, "n_repeats": 3}
    result = ck.benchmark.labelling(cells, "truth", methods=methods, **options)
    assert len(result.scores) == 18 and result.confusions["lda"].to_numpy().sum() == pytest.approx(
        cells.n_obs
    )
    spread = result.spread("accuracy").loc["s0, s2"]
    assert spread.loc["guess", "std"] > 0 == spread.loc["lda", "std"]
    table = result.confusions["no B"].round().to_numpy(int)
    truth, found = (at.repeat(table[table > 0]) for at in np.nonzero(table))
    assert result.summary.loc["no B", "ari"] == pytest.approx(adjusted_rand_score(truth, found), abs=0.01)
    assert result.ranks().loc["guess"].tolist() == [3, 3, 6, 3]
    assert result.ranks()["Macro F1"].to_dict() == {"lda": 1, "no B": 2, "guess": 3}
    dots = result.plot_time().collections[0].get_offsets()
    np.testing.assert_allclose(dots, result.summary.sort_values("seconds")[["seconds", "macro_f1"]])
    assert len(result.plot_scores().axes) == 2 and result.plot_ranks().images[0].get_array().shape == (3, 3)


@pytest.mark.slow
def test_scaling_times_each_size_and_drops_a_method_that_is_too_slow():
    class Slow(DummyClassifier):
        def predict_proba(self, values):
            time.sleep(0.6)
            return super().predict_proba(values)

    cells, methods = planted_cells(n_samples=1), {"slow": Slow(), "signs": "signs"}
    result = ck.benchmark.labelling_scaling(
        cells, "truth", methods=methods, sizes=[200, 100], time_limit=0.5, marker_table=TABLE
    )
    assert result.runs["status"].tolist()[:3] == ["ok", "skipped", "ok"]
    assert result.seconds.loc["slow", 100] > 0.6 and "found" not in cells.obs
