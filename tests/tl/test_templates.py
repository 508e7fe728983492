import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from cytokit.methods.gates import Ellipse, GateTree, Range
from tests.planted import planted_cells

COLUMNS = [
    "alias",
    "pop",
    "parent",
    "dims",
    "gating_method",
    "gating_args",
    "collapseDataForGating",
    "groupBy",
    "preprocessing_method",
    "preprocessing_args",
]
T_CELLS = ("T", "+", "root", "CD3", "gate_mindensity")


def template(*rows):
    return pd.DataFrame([[*row, *[""] * (len(COLUMNS) - len(row))] for row in rows], columns=COLUMNS)


@pytest.fixture
def cells():
    """Each sample is shifted by more than any one gate could bear."""
    cells = planted_cells(600)
    cells.X += 1.5 * cells.obs["sample"].cat.codes.to_numpy()[:, None].astype(np.float32)
    return cells


def holds(cells, population, *truth):
    return (ck.get.gate_mask(cells, population) == cells.obs["truth"].isin(truth)).mean() > 0.995


@pytest.mark.parametrize("method", ["mindensity", "flowDensity", "flowClust"])
def test_gates_follow_each_sample_and_make_an_ordinary_tree(cells, method):
    rows = template(("*", "+/-+/-", "T", "cd4, CD8", method), ("T", "+", "root", "CD3", method))
    again = cells.copy()
    ck.tl.template_gate(cells, rows)
    assert holds(cells, "T", "CD4 T", "CD8 T") and holds(cells, "cd4+CD8-", "CD4 T")
    ck.tl.gate(again, GateTree.from_json(ck.get.gates(cells).to_json()))
    pd.testing.assert_frame_equal(again.obs, cells.obs)
    cuts = ck.get.gate_placements(cells).query("population == 'T'")["threshold"]
    np.testing.assert_allclose(cuts, 2.3 + 1.5 * np.arange(4), atol=1)


def test_references_booleans_and_fixed_limits(cells):
    rows = template(
        T_CELLS,
        ("B", "+", "root", "CD19", "mindensity"),
        ("neither", "--", "root", "CD3,CD19", "refGate", "T:B"),
        ("lymph", "+", "root", "", "boolGate", "T | /B"),
        ("other", "-", "root", "", "boolGate", "lymph&!B"),
        ("box", "+", "root", "CD3,CD4", "boundary", "min=c(1, -Inf), max=c(5, 6)"),
        ("top", "+", "root", "CD56", "quantileGate", "probs=0.9"),
    )
    ck.tl.template_gate(cells, rows)
    assert holds(cells, "neither", "Mono/DC") and holds(cells, "other", "B", "Mono/DC")
    box = (cells.X[:, 0] >= 1) & (cells.X[:, 0] < 5) & (cells.X[:, 1] < 6)
    np.testing.assert_array_equal(ck.get.gate_mask(cells, "box"), box)
    assert ck.get.gate_counts(cells).query("population == 'top'")["count"].tolist() == [60] * 4


@pytest.mark.parametrize(("group_by", "n_gates"), [("batch", 2), ("3", 2), ("", 1), ("batch:condition", 4)])
def test_pooled_samples_share_a_gate(cells, group_by, n_gates):
    ck.tl.template_gate(cells, template(("top", "+", "root", "CD56", "quantile", "", "TRUE", group_by)))
    assert ck.get.gate_placements(cells)["threshold"].nunique() == n_gates


def test_scatter_gates_drop_doublets_and_enclose_the_target():
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 3000, p=[0.6, 0.35, 0.05])
    area = rng.normal(np.array([6e4, 12e4, 13e4])[kind], 6e3)
    height = area * np.where(kind == 2, 0.55, 0.9) + rng.normal(0, 1e3, len(kind))
    side = rng.normal(np.array([2e4, 7e4, 4e4])[kind], 4e3)
    cells = AnnData(np.float32([area, height, side]).T, var=pd.DataFrame(index=["FSC-A", "FSC-H", "SSC-A"]))
    rows = template(
        ("singlets", "+", "root", "FSC-A,FSC-H", "singletGate"),
        ("large", "+", "singlets", "FSC-A,SSC-A", "flowClust", "K=2, target=c(1e5, 6e4)"),
    )
    ck.tl.template_gate(cells, rows)
    assert (ck.get.gate_mask(cells, "singlets") == (kind < 2)).mean() > 0.98
    large = np.asarray(ck.get.gate_mask(cells, "large"))
    assert (kind[large] == 1).all() and large[kind == 1].mean() > 0.85


def test_doubtful_gates_are_reported(cells, caplog):
    few = (cells.obs["sample"] != "s3") | (np.arange(cells.n_obs) % 100 == 0)
    rows = template(T_CELLS, ("NK", "+", "root", "CD56", "mindensity", "adjust=6"))
    ck.tl.template_gate(cells, rows, mask_obs=few)
    assert "In 's3', 'T' has too few cells" in caplog.text and "'NK' has no valley" in caplog.text
    cuts = ck.get.gate_placements(cells).query("population == 'T'")["threshold"]
    assert cuts.iloc[3] == cuts.iloc[:3].median()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "+", "Tt", "CD4", "mindensity"), "no population 'Tt'"),
        (("a", "+", "a", "CD4", "mindensity"), "defined by each other"),
        (T_CELLS, "called 'T' already"),
        (("a", "+", "T", "CD45", "mindensity"), "no marker or channel 'CD45'"),
        (("a", "+", "T", "CD4", "mindensty"), "Did you mean 'mindensity'"),
        (("a", "+", "T", "CD4,CD8", "mindensity"), "a sign for each"),
        (("a,b,c", "+/-", "T", "CD4", "mindensity"), "makes 2 populations"),
        (("a", "+", "T", "CD4", "mindensity", "range=c(1,2)"), "Did you mean 'gate_range'"),
        (("a", "+", "T", "CD4", "mindensity", "gate_range=3"), "cannot use"),
        (("a", "+", "T", "CD4", "mindensity", "adjust=print(1)"), "Cannot read the arguments"),
        (("a", "+", "T", "CD4", "mindensity", "min=99"), "No sample has"),
        (("a", "+", "T", "CD4", "refGate", "T"), "cuts 'CD4'"),
        (("a", "+", "T", "CD4", "quantile", "", "TRUE", "site"), "'site'"),
        (("a", "+", "T", "CD4", "mindensity", "", "", "", "warpSet"), "'warpSet' is not available"),
        (("a", "+", "T", "CD4", "flowClust", "trans=1"), "trans can only be 0"),
        (("a", "+", "T", "CD4", "flowClust", "K=2,neg=2"), "none beyond it"),
        (("a", "+", "T", "CD4", "flowClust", "K=3", "", "", "prior_flowClust", "K=2"), "the same K"),
        (("*", "+/-", "T", "CD4", "mindensity", "positive=FALSE"), "both sides"),
        (("a", "+", "T", "", "polyFunctions", ":".join("T" * 30)), "2 to 8 populations"),
    ],
)
def test_a_faulty_row_is_named_and_nothing_is_written(cells, row, message):
    with pytest.raises(ck.InputError, match=f"line 3: .*{message}"):
        ck.tl.template_gate(cells, template(T_CELLS, row))
    assert "gate_layer1" not in cells.obs


def curves():
    rng = np.random.default_rng(0)
    two = np.r_[rng.normal(0.5, 0.3, 700), rng.normal(2.6, 0.4, 300)]
    three = np.r_[rng.normal(0, 0.3, 500), rng.normal(1.6, 0.3, 100), rng.normal(3.4, 0.4, 400)]
    values = np.float32([two, three, rng.gamma(4, 0.25, 1000)]).T
    return AnnData(values, var=pd.DataFrame(index=["two", "three", "skewed"]))


def thresholds(cells, *rows):
    ck.tl.template_gate(cells, template(*rows))
    return ck.get.gate_placements(cells)["threshold"].to_numpy()


@pytest.mark.parametrize(
    ("method", "arguments", "from_r"),
    [
        ("mindensity", "", [1.70118, 1.76856, 0.14261]),
        ("gate_mindensity", "gate_range=c(1,3), positive=FALSE", [1.70118, 1.76856, 3]),
        ("mindensity2", "", [1.70118, 1.76856, 2.41040]),
        ("gate_mindensity2", "gate_range=c(0,2), peaks=2", [1.70118, 1.76856, 1.82964]),
        ("tailgate", "", [1.51181, 0.95863, 3.29986]),
        ("cytokine", "tol=0.05, adjust=2, side='left'", [-0.77810, -1.37793, -0.42311]),
    ],
)
def test_cuts_are_those_of_opencytos_r_functions(method, arguments, from_r):
    rows = [(name, "+", "root", name, method, arguments) for name in curves().var_names]
    np.testing.assert_allclose(thresholds(curves(), *rows), from_r, atol=2e-3)


def test_positive_false_takes_the_cells_below_and_a_minus_the_rest():
    rows = [(pop, pop, "root", "two", "mindensity", "positive=FALSE") for pop in "+-"]
    ck.tl.template_gate(cells := curves(), template(*rows, ("ref", "+", "root", "two", "refGate", "+")))
    assert ck.get.gate_counts(cells)["count"].tolist() == pytest.approx([700, 300, 300], abs=5)


@pytest.mark.parametrize("preprocessing", ["", "prior_flowClust"])
@pytest.mark.parametrize(
    ("marker", "arguments", "cut"),
    [
        ("three", "K=3, pos=1", 0.9),
        ("three", "neg=2, pos=1", 2.3),
        ("three", "K=3, cutpoint_method='min_density', cutpoint_max=0.5", 0.5),
        ("three", "K=3, neg=2, cutpoint_method='posterior_mean'", 1.6),
        ("skewed", "neg=1, pos=0, quantile=0.5", 0.95),
    ],
)
def test_mixtures_have_the_components_asked_for(marker, arguments, cut, preprocessing):
    row = ("a", "+", "root", marker, "flowClust", arguments, "", "", preprocessing)
    assert thresholds(curves(), row) == pytest.approx(cut, abs=0.15)


def test_a_prior_carries_a_gate_to_a_sample_that_lacks_the_population():
    rng = np.random.default_rng(0)
    is_bright = np.r_[rng.random(3000) < 0.3, np.zeros(1000, bool)]
    cells = AnnData(np.float32(rng.normal(4 * is_bright, 0.4))[:, None], var=pd.DataFrame(index=["x"]))
    cells.obs["sample"] = pd.Categorical(np.arange(4000) // 1000)
    row = (
        "a",
        "+",
        "root",
        "x",
        "flowClust",
        "K=2, cutpoint_method='prior_density'",
        "",
        "",
        "prior_flowClust",
    )
    assert thresholds(cells, row) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("group_by", ["", "batch"])
def test_a_standardised_tail_does_not_depend_on_the_units(cells, group_by):
    row = ("a", "+", "root", "CD19", "tailgate", "", "", group_by, "standardize_flowset")
    cuts = thresholds(cells, row)
    cells.X *= 1000
    np.testing.assert_allclose(thresholds(cells, row), 1000 * cuts, rtol=1e-3)
    assert holds(cells, "a", "B")


@pytest.mark.parametrize(
    ("method", "arguments"), [("quadGate.seq", "gFunc='mindensity'"), ("quadGate.tmix", "K=4")]
)
def test_quadrants_share_out_their_parent(method, arguments):
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 3000, p=[0.3, 0.1, 0.3, 0.3])
    values = rng.normal(np.array([(0, 4), (2.5, 3), (4, 0), (0, 0)])[truth], 0.3)
    cells = AnnData(np.float32(values), var=pd.DataFrame(index=["x", "y"]))
    ck.tl.template_gate(cells, template(("0,1,2,3", "*", "root", "x,y", method, arguments)))
    assert ck.get.gate_counts(cells)["count"].sum() == cells.n_obs
    assert (cells.obs["gate_layer1"].astype(int) == truth).mean() > 0.97


@pytest.mark.parametrize(
    ("angle", "corner"), [("", (9, 9)), ("2.4", (-9, 9)), ("3.9", (-9, -9)), ("5.5", (9, -9))]
)
def test_a_transitional_gate_takes_one_corner(angle, corner):
    values = np.random.default_rng(0).multivariate_normal([0, 0], [[2, 1], [1, 2]], 2000)
    corners = [(9, 9), (-9, 9), (-9, -9), (9, -9)]
    cells = AnnData(np.float32([*corners, *values]), var=pd.DataFrame(index=["x", "y"]))
    arguments = f"K=1, transitional=TRUE, translation=0.1, transitional_angle={angle or 'NULL'}"
    ck.tl.template_gate(cells, template(("a", "+", "root", "x,y", "flowClust", arguments)))
    inside = np.asarray(ck.get.gate_mask(cells, "a"))
    assert inside[:4].tolist() == [point == corner for point in corners] and 0.25 < inside.mean() < 0.5


def test_rows_expand_as_in_opencyto(cells):
    rows = template(
        ("ignored", "+/-", "root", "<CD3>", "mindensity", "subSample=0.5, plot=FALSE"),
        ("helper", "+-", "root", "CD4,CD8", "mindensity"),
        ("B", "+", "<CD3>+,<CD3>-", "CD19", "quantile", "probs=0.5"),
        ("mixed", "+", "root", "", "boolGate", "helper|CD8+&!<CD3>+"),
        ("all", "+", "root", "", "polyFunctions", "<CD3>+:CD8+"),
    )
    ck.tl.template_gate(cells, rows)
    assert {"<CD3>+/B", "<CD3>-/B", "CD8+"} < set(ck.get.gates(cells)) and "CD4+" not in ck.get.gates(cells)
    helper, cd8, cd3 = (np.asarray(ck.get.gate_mask(cells, name)) for name in ("helper", "CD8+", "<CD3>+"))
    np.testing.assert_array_equal(ck.get.gate_mask(cells, "mixed"), (helper | cd8) & ~cd3)
    np.testing.assert_array_equal(ck.get.gate_mask(cells, "<CD3>+&!CD8+"), cd3 & ~cd8)
    assert holds(cells, "<CD3>+&CD8+", "CD8 T")


def test_thresholds_are_warped_from_the_gated_sample(cells, caplog):
    tree = GateTree()
    tree.add("T", Range("CD3", 3.8))
    tree.add_quadrants("CD4", "CD8", (3.8, 3.8), parent="T")
    tree.add("blob", Ellipse(["CD3", "CD4"], [0, 0], np.eye(2)))
    with pytest.raises(ck.InputError, match="gated="):
        ck.tl.transfer_gates(cells, tree)
    ck.tl.transfer_gates(cells, tree, "s1")
    assert holds(cells, "T", "CD4 T", "CD8 T") and holds(cells, "CD4- CD8+", "CD8 T")
    assert ck.get.gates(cells).gates_of("s1") == tree.gates
    assert "'blob' is not a threshold" in caplog.text


def test_each_sample_follows_its_most_similar_gated_one(cells):
    cells.X -= 1.4 * (cells.obs["condition"] == "treated").to_numpy()[:, None].astype(np.float32)
    first, second = ck.get.prototype_samples(cells, 2)
    assert first in ("s0", "s1") and second in ("s2", "s3")
    tree = GateTree()
    tree.add("T", Range("CD3", 0))
    tree.adjust("T", "s0", Range("CD3", 2.3))
    tree.adjust("T", "s3", Range("CD3", 5.3))
    ck.tl.transfer_gates(cells, tree)
    assert ck.get.gate_placements(cells)["rule"].tolist() == ["warped from s0", "warped from s3"]


def test_density_thresholds_name_their_rule(cells):
    table = ck.get.density_thresholds(cells, ["CD3", "CD56"], upper=True, adjust_dens=3)
    assert table["rule"].tolist() == ["valley", "tail"] * 4
