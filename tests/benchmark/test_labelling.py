import numpy as np
import pytest
from sklearn.metrics import f1_score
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
