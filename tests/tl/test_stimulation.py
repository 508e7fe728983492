import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import fisher_exact

import cytokit as ck
from cytokit.methods import gates as g
from cytokit.methods.stimulation import negative_edge

CYTOKINES, POSITIVE = ["IFN-g", "IL2"], ["IFN-g+", "IL2+"]
CONTROL, UNSTIMULATED = ("stimulus", "none"), ("stimulation", "Unstimulated")


@pytest.fixture
def cells():
    """Four donors at different gains, with 0.4% background. The first two respond, with 2% more."""
    rng, parts, n = np.random.default_rng(0), [], 6000
    for number in range(4):
        for stimulus in "none", "peptide":
            share = 0.004 + 0.02 * (stimulus == "peptide" and number < 2)
            truth = rng.random((n, 3)) < [0.8, share, share]
            values = np.where(truth, rng.lognormal(8.5, 0.4, (n, 3)), rng.normal(0, 60, (n, 3)))
            values[:, 1:] *= 3**number
            names = {"sample": f"d{number} {stimulus}", "donor": f"d{number}", "stimulus": stimulus}
            obs = pd.DataFrame(truth, [f"{names['sample']} {row}" for row in range(n)], ["T", *POSITIVE])
            parts.append((values, obs.assign(**names)))
    values, obs = zip(*parts, strict=True)
    cells = AnnData(
        np.vstack(values).astype(np.float32), pd.concat(obs), pd.DataFrame(index=["CD3", *CYTOKINES])
    )
    ck.tl.gate(cells, g.GateTree({("T",): g.Range("CD3", 500)}))
    return cells


@pytest.fixture
def gated(cells):
    ck.tl.gate(cells, ck.tl.gates_from_controls(cells, CYTOKINES, control=CONTROL, by="donor", parent="T"))
    return cells


@pytest.fixture
def tb(shared):
    return pd.read_csv(shared / "data/compass_tb_counts/counts.csv")


@pytest.mark.parametrize("positive", [0, 0.003, 0.03])
@pytest.mark.parametrize("spread", ["normal", "skewed"])
def test_the_edge_of_the_negatives_is_not_moved_by_positive_cells(spread, positive):
    rng, n = np.random.default_rng(0), 50_000
    negatives = rng.normal(0, 60, n) + (rng.lognormal(4, 0.6, n) if spread == "skewed" else 0)
    positives = rng.lognormal(8.5, 0.7, int(positive * n))
    edge = negative_edge(np.concatenate([negatives, positives]))
    assert np.mean(negatives > edge) < 0.001 and edge < 1000


def test_gates_from_each_donors_unstimulated_tube_find_the_planted_cells(gated):
    for name in POSITIVE:
        truth, found = gated.obs[name] & gated.obs["T"], ck.get.gate_mask(gated, name)
        assert found[truth].all() and found[~truth].mean() < 3e-4
    table = ck.tl.responses(ck.get.combination_counts(gated, POSITIVE), control=CONTROL)
    assert list(table["population"]) == POSITIVE * 4
    assert list(table["responder"]) == [True] * 4 + [False] * 4
    np.testing.assert_allclose(table["net_percent"], [2] * 4 + [0] * 4, atol=0.5)


def test_each_marker_takes_its_own_fmo(cells):
    cells.obs["fmo"] = cells.obs["sample"].map({"d0 none": "IFN-g", "d1 none": "IL2"})
    tree = ck.tl.gates_from_controls(cells, fmo="fmo")
    for marker, sample in ("IFN-g", "d0 none"), ("IL2", "d1 none"):
        expected = np.quantile(cells[cells.obs["sample"] == sample, marker].X, 0.999)
        assert tree[f"{marker}+"].ranges[0][1] == (pytest.approx(expected, rel=1e-4), None)
    assert not tree.adjustments
    with pytest.raises(ck.InputError, match="donor 'd1' has no control tube for IFN-g"):
        ck.tl.gates_from_controls(cells, fmo="fmo", by="donor")
    with pytest.raises(ck.InputError, match="no FMO tube for 'CD3'"):
        ck.tl.gates_from_controls(cells, "CD3", fmo="fmo")


def test_a_donor_with_few_control_cells_borrows_a_gate(cells, caplog):
    keep = (cells.obs["sample"] != "d0 none") | (np.arange(cells.n_obs) < 50)
    tree = ck.tl.gates_from_controls(cells, "IL2", control=CONTROL, by="donor", mask_obs=keep)
    assert tree.gates_of("d0 peptide") == tree.gates_of("d2 peptide") and "donor 'd0'" in caplog.text


def test_gates_on_real_files_do_not_depend_on_the_steps_that_ran(shared):
    cells = ck.io.read_study(shared / "data/activation_mouse/samples.csv")
    found = []
    for step in lambda _: None, ck.pp.compensate, ck.pp.arcsinh:
        step(cells)
        tree = ck.tl.gates_from_controls(cells, "7-AAD-A", control=("ova_concentration", 0))
        found.append(ck.get.gate_counts(ck.tl.gate(cells, tree, copy=True))["count"].to_numpy())
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1)
    assert found[0][-2:].min() > found[0][:2].max()  # CD69, at the highest dose and at none


def test_boolean_gates_hold_the_cells_that_are_counted_also_on_supercells(gated):
    tree = ck.tl.boolean_gates(ck.get.gates(gated), POSITIVE)
    counts = ck.get.combination_counts(gated, POSITIVE)
    assert list(counts.var_names) == ["IFN-g+ IL2+", "IFN-g+ IL2-", "IFN-g- IL2+", "IFN-g- IL2-"]
    ck.tl.gate(gated, tree)
    table = ck.get.gate_counts(gated).pivot(index="sample", columns="population", values="count")
    np.testing.assert_array_equal(counts.X, table.loc[counts.obs_names, counts.var_names])
    np.testing.assert_array_equal(counts.obs["total"], table.loc[counts.obs_names, "T"])
    gated.X = np.arcsinh(gated.X / 150)
    np.testing.assert_array_equal(ck.get.combination_counts(ck.tl.supercells(gated), POSITIVE).X, counts.X)


def test_a_sample_without_one_of_the_gates_has_no_combinations(gated):
    tree = ck.get.gates(gated)
    tree.adjustments.setdefault("d3 none", {})["T", "IL2+"] = None
    ck.tl.gate(gated, ck.tl.boolean_gates(tree, POSITIVE, parent="T"))
    table = ck.tl.responses(ck.get.combination_counts(gated, POSITIVE), control=CONTROL, by="any")
    assert list(table["responder"].isna()) == [False] * 3 + [True]
    assert table["note"].iloc[-1] == "no control cells"


def test_tuberculosis_responses_match_a_plain_calculation(tb):
    table = ck.tl.responses(tb, control=UNSTIMULATED)
    shares = tb.query("IFNg == 1").groupby(["subject", "stimulation", "total"])["count"].sum().reset_index()
    wide = shares.set_index(["subject", "stimulation"])
    for row in table.query("population == 'IFNg+'").itertuples():
        (n, k), (m, j) = wide.loc[row.subject, "ESAT6/CFP10"], wide.loc[row.subject, "Unstimulated"]
        assert 0 < row.net_percent == pytest.approx(100 * (k / n - j / m))
        assert row.ci_low < row.net_percent < row.ci_high
        assert row.p_value == pytest.approx(fisher_exact([[k, n - k], [j, m - j]], "greater").pvalue)
    assert table.query("population == 'IFNg+'")["responder"].sum() == 19
    assert set(table.query("note != ''")["subject"]) == {"SC001", "SC067", "SC100", "SC153"}
    counts = ck.datasets.load("compass_tb_counts")
    np.testing.assert_array_equal(ck.tl.responses(counts, control=UNSTIMULATED)["fdr"], table["fdr"])
    swapped = [
        ck.tl.responses(counts, control=("stimulation", "ESAT6/CFP10"), min_fold=fold) for fold in (2, 1)
    ]
    assert [each["responder"].sum() for each in (table, *swapped)] == [97, 1, 7]


def test_combinations_and_degrees_add_up_to_any(tb):
    tb = tb.query("subject < 'SC050'")
    options = {"control": UNSTIMULATED, "markers": ["IFNg", "IL2", "TNF"]}
    whole = ck.tl.responses(tb, by="any", **options)["net_percent"]
    for by, n in ("combination", 7), ("degree", 3):
        parts = ck.tl.responses(tb, by=by, **options)["net_percent"].to_numpy().reshape(-1, n)
        np.testing.assert_allclose(parts.sum(axis=1), whole)


def test_replicates_are_added_up_and_visits_are_not(tb):
    tb = tb.query("count > 0 and subject in ['SC001', 'SC021']").assign(
        share=lambda t: t["count"] / t["total"]
    )
    once = ck.tl.responses(tb, control=UNSTIMULATED)
    twice = pd.concat([tb.assign(replicate=1), tb.assign(replicate=2)])
    np.testing.assert_array_equal(ck.tl.responses(twice, control=UNSTIMULATED)["total"], 2 * once["total"])
    visits = twice.rename(columns={"replicate": "visit"})
    with pytest.raises(ck.InputError, match=r"subject_key=\['subject', 'visit'\]"):
        ck.tl.responses(visits, control=UNSTIMULATED)
    assert len(ck.tl.responses(visits, control=UNSTIMULATED, subject_key=["subject", "visit"])) == 2 * len(
        once
    )
    # Tubes of one size, with a column of 0 and 1 that is no marker.
    level = ck.tl.responses(
        tb.assign(total=10**5, female=(tb["subject"] == "SC001") * 1), control=UNSTIMULATED
    )
    assert list(level["count"]) == list(once["count"]) and "female" in level


def test_bad_input_names_its_remedy(cells, tb):
    tb = tb.query("subject == 'SC001'")
    for source, options, message in [
        (cells, {}, "combination_counts"),
        (tb.assign(count=tb["count"] / 7), {}, "whole counts"),
        (tb.assign(total=tb["total"] // 2), {}, "more cells than its total"),
        (tb.assign(TNF=tb["TNF"].mask(tb.index == 5)), {}, "'' for 'TNF' in line"),
        (tb.assign(subject=tb["subject"].mask(tb.index == 5, "SC01")), {}, "'SC001', 'SC01' as 'subject'"),
        (tb.drop(columns="total"), {}, "'total'"),
        (tb.rename(columns={"subject": "who"}), {}, "subject_key="),
        (tb, {"control": ("stimulation", "unstimulated")}, "Did you mean 'Unstimulated'"),
        (tb, {"markers": ["IFN"]}, "Did you mean 'IFNg'"),
    ]:
        with pytest.raises(ck.InputError, match=message):
            ck.tl.responses(source, **{"control": UNSTIMULATED} | options)
    many = g.GateTree({(f"m{n}",): g.Range("CD3", n) for n in range(30)})
    with pytest.raises(ck.InputError, match="12 gates"):
        ck.tl.boolean_gates(many, list(many))


def test_the_plot_shows_every_subject_over_the_signs_of_its_combination(tb):
    table = ck.tl.responses(tb, control=UNSTIMULATED, by="combination", markers=["IFNg", "TNF"])
    ax = ck.pl.responses(table, order=["IFNg- TNF+", "IFNg+ TNF+"])
    dots, last = ax.collections[0], table.query("population == 'IFNg+ TNF+'")
    x, y = dots.get_offsets().T
    np.testing.assert_allclose(y[x > 0.5], last["net_percent"])
    assert list(dots.get_facecolors()[x > 0.5, 0] < 1) == list(last["responder"])
    assert [list(line.get_xdata()) for line in ax.lines if line.get_color() == "black"] == [[1], [0, 1]]
    assert [text.get_text() for text in ax.texts] == ["IFNg", "TNF"]
    two = pd.concat([table, table.assign(stimulation="CMV")])
    assert len(ck.pl.responses(two, color="group").axes) == 2
