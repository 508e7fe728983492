"""A raw flow study is right with no options, by every path."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from sklearn.metrics import adjusted_rand_score

import cytokit as ck
from cytokit.workflow._cli import main
from tests.fcs_files import fcs_bytes
from tests.simulated import DYES, SPILL, STAINS, draw, write_file, write_study

QUESTION = {"design": "~ condition", "contrast": ("condition", "a", "b")}
RAW_PANEL = {
    "activation_mouse": 6,
    "flowsom_mouse": 9,
    "lyoplate_dc_mono_nk": 7,
    "flowatlas_tissues": 19,
    "spectre_wnv_brain": 9,
    "himc_pbmc_mass": 37,
}


def prepared(study, **options):
    cells = ck.io.read_study(study, **options)
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    return cells


def real(shared, name):
    panel = shared / "data" / name / "markers.csv"
    return prepared(shared / "data" / name / "samples.csv", panel=panel if panel.exists() else None)


def clustered(cells):
    supercells = ck.tl.supercells(cells)
    ck.tl.cluster(supercells)
    ck.tl.expand(supercells, cells, ["cluster"])
    return cells.obs["cluster"].cat.codes.to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {"noise": 15, "spill": SPILL},
        {"noise": 400, "positive": 20_000},
        {"noise": 15, "top": 2**24},
        {"noise": 400, "positive": 20_000, "gain": 64, "top": 2**24, "spill": SPILL},
    ],
)
def test_a_run_finds_seven_populations_at_any_noise_and_range(tmp_path, options):
    truth = write_study(tmp_path / "study", **options)
    assert main(["run", str(tmp_path / "study/samples.csv"), "--out", str(tmp_path / "out")]) == 0
    found = ck.workflow.open_run(tmp_path / "out").cells(keep_removed=True).obs["cluster"].cat
    assert len(found.categories) == 7 and adjusted_rand_score(truth, found.codes) > 0.95


def test_gain_changes_no_label(tmp_path):
    for gain in 1, 20:
        write_study(tmp_path / str(gain), gain=gain, spill=SPILL)
    np.testing.assert_array_equal(*(clustered(prepared(tmp_path / gain)) for gain in ("1", "20")))


@pytest.mark.parametrize("name", RAW_PANEL)
def test_the_raw_panel_has_its_markers_one_peak_of_negatives_and_stable_cofactors(shared, name):
    cells = real(shared, name)
    markers = cells.var["role"] == "marker"
    assert markers.sum() == RAW_PANEL[name]
    half = ck.pp.arcsinh(cells[::2].copy(), copy=True)
    np.testing.assert_allclose(*(it.var["arcsinh_cofactor"][markers] for it in (cells, half)), rtol=0.2)
    for values in cells.X[:, markers].T if "mass" not in name else ():
        density = gaussian_filter1d(np.histogram(values, 120, (-3, 3))[0].astype(float), 3)
        peaks = find_peaks(density, prominence=0.05 * density.max())[0]
        assert (np.abs(peaks - 60) < 25).sum() <= 1


def test_nk_cells_of_the_brain_by_a_textbook_table(shared):
    cells = real(shared, "spectre_wnv_brain")
    rows = {
        "microglia": {"CD11b": 1, "CD45": -1, "Ly6C": -1, "Ly6G": -1, "NK11": -1},
        "monocyte": {"CD11b": 1, "CD45": 1, "Ly6C": 1, "Ly6G": -1, "NK11": -1, "CD3": -1},
        "neutrophil": {"CD11b": 1, "Ly6G": 1},
        "NK": {"NK11": 1, "CD3": -1, "Ly6G": -1},
        "T": {"CD3": 1, "CD11b": -1, "NK11": -1},
    }
    ck.tl.annotate(cells, pd.DataFrame(rows).T.fillna(0))
    assert 0.05 < (cells.obs["cell_type"] == "NK").mean() < 0.12


def test_positives_stand_apart_on_a_sony(shared):
    assert np.quantile(prepared(shared / "faults/files/sony_sa3800.fcs")[:, "GFP"].X, 0.95) > 1.5


def test_one_scale_for_a_study_whatever_one_file_holds(tmp_path):
    rng = np.random.default_rng(0)
    for name, brightness in ("a", 100), ("b", 50_000):
        values = np.c_[rng.lognormal(1.5, 0.5, 2000), brightness * rng.lognormal(0, 0.5, 2000)].astype("<f4")
        (tmp_path / f"{name}.fcs").write_bytes(fcs_bytes(values, ["FL1-H", "FL2-H"], ["CD3", "CD4"]))
    run = ck.workflow.run(tmp_path, out=tmp_path / "out", n_clusters=2)
    a, b = (run.cells(name).var["arcsinh_cofactor"]["CD3"] for name in "ab")
    assert a == b == prepared(tmp_path).var["arcsinh_cofactor"]["CD3"] < 15


def test_transformed_values_are_left_as_they_are(shared):
    path = shared / "faults/files/transformed_with_matrix.fcs"
    channels = ck.io.read_fcs(path).var.query("role == 'marker'")["channel"]
    for panel in None, pd.DataFrame({"channel": channels, "cofactor": 150}):
        cells = prepared(path, panel=panel)
        np.testing.assert_array_equal(cells.X, cells.layers["raw"])


@pytest.mark.parametrize("done", [[0, 1, 2], [1], []])
def test_files_that_were_compensated_elsewhere_are_not_compensated_again(tmp_path, done):
    rng, truths = np.random.default_rng(0), []
    for number in range(3):
        _, scatter, stains = draw(2000, rng)
        write_file(
            tmp_path / f"{number}.fcs", scatter, stains if number in done else stains @ SPILL, spill=SPILL
        )
        truths.append(stains)
    np.testing.assert_allclose(
        prepared(tmp_path)[:, STAINS].layers["compensated"], np.vstack(truths), atol=0.1
    )
    run = ck.workflow.run(tmp_path, out=tmp_path / "out", n_clusters=2)
    np.testing.assert_allclose(ck.get.linear(run.cells("1", keep_removed=True))[STAINS], truths[1], atol=0.5)


@pytest.mark.parametrize("name", ["activation_mouse", "flowsom_mouse", "lyoplate_dc_mono_nk"])
def test_real_files_are_compensated_once(shared, name):
    cells = real(shared, name)
    once = cells.layers["compensated"]
    assert not np.array_equal(once, cells.layers["raw"])
    cells.layers["raw"] = once
    np.testing.assert_array_equal(ck.pp.compensate(cells, copy=True).layers["compensated"], once)


def test_linear_values_are_never_clustered_unawares(tmp_path):
    write_study(tmp_path, spill=SPILL, n_samples=2)
    cells, late = prepared(tmp_path), ck.io.read_study(tmp_path)
    for step in ck.tl.cluster, ck.tl.supercells:
        with pytest.raises(ck.InputError, match="arcsinh"):
            step(late)
    ck.pp.arcsinh(late)
    for _ in range(2):
        ck.pp.compensate(late)
        np.testing.assert_array_equal(late.X, cells.X)


def test_a_panel_leaves_out_detectors_without_a_marker(tmp_path):
    write_file(tmp_path / "a.fcs", *draw(100, np.random.default_rng(0))[1:], labels=[])
    (tmp_path / "panel.csv").write_text(
        f"Channel,Marker\nFSC-A,NA\n{DYES[0]},CD3\n{DYES[1]},NA\n{DYES[2]},\n"
    )
    var = ck.io.read_fcs(tmp_path / "a.fcs", panel=tmp_path / "panel.csv").var
    assert list(var.index[var["role"] == "marker"]) == ["CD3"] and var["role"]["FSC-A"] == "scatter"


@pytest.mark.parametrize("name", ["activation_mouse", "flowsom_mouse", "himc_pbmc_mass"])
def test_roles_are_found_again_after_a_join(shared, name):
    cells = real(shared, name)[:3000].copy()
    joined = anndata.concat([cells[:1000], cells[1000:]])
    assert list(ck.get.channels(joined)["role"]) == list(cells.var["role"])


def test_studies_that_were_scaled_apart_get_one_scale_when_joined(tmp_path):
    truth = [write_study(tmp_path / str(noise), noise=noise, n_samples=2, seed=noise) for noise in (40, 120)]
    studies = {name: prepared(tmp_path / name) for name in ("40", "120")}
    joined = anndata.concat(studies, label="sample", index_unique="-")
    assert adjusted_rand_score(np.concatenate(truth), clustered(joined)) > 0.95
    np.testing.assert_allclose(ck.get.linear(joined), joined.layers["raw"], rtol=1e-4, atol=0.01)


@pytest.mark.parametrize("gain", [1, 20])
def test_models_follow_another_studys_cofactors(tmp_path, gain):
    truth = write_study(tmp_path / "old", n_samples=2)
    new_truth = write_study(tmp_path / "new", n_samples=2, seed=1, noise=80, gain=gain)
    old, new = prepared(tmp_path / "old"), prepared(tmp_path / "new")
    old.obs["truth"] = truth
    ck.tl.cluster(old, n_clusters=7)
    ck.tl.assign_clusters(new, ck.get.clustering(old))
    ck.tl.autogate(new, old, "truth", method="lda")
    assert adjusted_rand_score(new_truth, new.obs["cluster"]) > 0.99
    assert (new.obs["truth"] == new_truth).mean() > 0.97


def test_a_model_without_scales_gets_the_customary_cofactor(tmp_path):
    write_study(tmp_path, n_samples=2, noise=200)
    estimated = prepared(tmp_path)
    customary = ck.pp.arcsinh(estimated, 150, copy=True)
    ck.tl.cluster(customary, method="kmeans", n_clusters=30)
    del (model := ck.get.clustering(customary)).scales_
    ck.tl.assign_clusters(estimated, model)
    assert (estimated.obs["cluster"] == customary.obs["cluster"]).mean() > 0.99


def test_info_writes_a_panel_that_changes_nothing(shared, tmp_path, capsys):
    study, panel = shared / "data/flowsom_mouse/samples.csv", tmp_path / "panel.csv"
    assert main(["info", str(study), "--write-panel", str(panel), "--plot", str(tmp_path / "a.png")]) == 0
    assert "viability dye" in capsys.readouterr().out and (tmp_path / "a.png").stat().st_size > 10_000
    plain, again = prepared(study), prepared(study, panel=panel)
    np.testing.assert_array_equal(plain.X, again.X)
    pd.testing.assert_frame_equal(*(ck.get.channels(it).drop(columns="reason") for it in (plain, again)))
    panel.write_text("edited")
    assert main(["info", str(study), "--write-panel", str(panel)]) == 2


def test_the_figure_shows_each_channel_with_its_kind_and_cofactor(shared):
    titles = [ax.get_title() for ax in ck.pl.channels(real(shared, "lyoplate_dc_mono_nk")).axes]
    assert len(titles) == 10 and titles[2].startswith("Live\nviability, cofactor ")


def test_a_run_and_a_notebook_give_the_same_numbers(tmp_path):
    ck.datasets.simulate(tmp_path, n_samples=8, n_cells=2500)
    sheet = pd.read_csv(tmp_path / "samples.csv").rename(columns={"condition": "Condition"})
    sheet.assign(batch=list("AAABABBB")).to_csv(tmp_path / "samples.csv", index=False)
    question = {"design": "~ Condition", "contrast": ("Condition", "disease", "healthy")}
    run = ck.workflow.run(tmp_path / "samples.csv", out=tmp_path / "out", **question)

    cells = prepared(tmp_path / "samples.csv")
    ck.pp.quality_control(cells)
    supercells = ck.tl.supercells(cells, mask_obs="qc_pass")
    ck.pp.correct_batch(supercells, "batch")
    ck.tl.cluster(supercells)
    np.testing.assert_allclose(run.supercells.X, supercells.X, rtol=1e-4, atol=1e-4)
    for found, test in (run.abundance, ck.tl.differential_abundance), (run.states, ck.tl.differential_state):
        expected = test(supercells, "cluster", **question)
        assert expected.attrs["design"] == "~ Condition + C(batch)"
        found = found[found["labels"] == "cluster"]
        np.testing.assert_allclose(found["p_value"], expected["p_value"], rtol=1e-3)

    supercells.obs["batch"] = supercells.obs["Condition"]
    with pytest.raises(ck.InputError, match=r"confounded.*'Condition'"):
        ck.pp.correct_batch(supercells, "batch")


def test_corrected_batches_hold_the_level_in_unbalanced_null_splits(shared):
    folder = shared / "data/krieg_pd1"
    supercells = ck.tl.supercells(prepared(folder / "samples.csv", panel=folder / "panel.csv"))
    del supercells.obs["condition"]
    ck.pp.correct_batch(supercells, "batch")
    ck.tl.cluster(supercells, n_clusters=8)
    batches, n_with_hits = supercells.obs.groupby("sample", observed=True)["batch"].first(), 0
    for seed in range(200):
        chance = np.where(batches == batches.iloc[0], 0.8, 0.2)
        groups = pd.Series(
            np.where(np.random.default_rng(seed).random(len(chance)) < chance, "a", "b"), batches.index
        )
        supercells.obs["condition"] = groups[supercells.obs["sample"]].to_numpy()
        n_with_hits += (ck.tl.differential_state(supercells, "cluster", **QUESTION)["fdr"] < 0.05).any()
    assert n_with_hits <= 16  # 10 are expected at an FDR of 5%, give or take 3


@pytest.mark.parametrize(
    ("gain", "model", "copied", "cause"),
    [
        (16, "CytoFLEX", False, "between the instruments"),
        (16, "LSRFortessa", False, r"\d\d times as bright"),
        (1, "LSRFortessa", True, "'s1', 's3', 's5' hold identical cells"),
    ],
)
def test_groups_that_cannot_be_compared_are_refused(tmp_path, gain, model, copied, cause):
    write_study(tmp_path, n_events=1000)
    for number in 1, 3, 5:
        _, scatter, stains = draw(1000, np.random.default_rng(9 if copied else number))
        write_file(tmp_path / f"s{number}.fcs", scatter, gain * stains, model=model)
    with pytest.raises(ck.InputError, match=cause):
        ck.workflow.run(tmp_path / "samples.csv", out=tmp_path / "out", **QUESTION)
    assert not (tmp_path / "out").exists()
    supercells = ck.tl.supercells(prepared(tmp_path / "samples.csv"))
    with pytest.raises(ck.InputError, match=cause):
        ck.tl.differential_state(supercells, None, **QUESTION)


def test_names_typed_into_a_written_panel_overrule_its_guesses(shared, tmp_path):
    """Without names, the detector 7-AAD passes for viability. It holds CD69, and Hoechst shows the dead."""
    folder, draft = shared / "data/activation_mouse", tmp_path / "panel.csv"
    assert main(["info", str(folder / "samples.csv"), "--write-panel", str(draft)]) == 0
    names, panel = pd.read_csv(folder / "markers.csv", index_col=0)["Marker"], pd.read_csv(draft)
    panel["marker"] = panel["channel"].map(names).fillna(panel["marker"])
    edited, authors = (
        ck.io.read_fcs(folder / "fcs/Activation_1.fcs", panel=it).var[["role", "kind"]]
        for it in (panel, folder / "markers.csv")
    )
    pd.testing.assert_frame_equal(edited, authors)
    assert edited.loc[["CD69", "Hoechst-405"], "kind"].tolist() == ["stain", "viability"]
