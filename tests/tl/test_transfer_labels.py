import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import cytokit as ck
from benchmarks.defaults import HIMC, cite_seq, part, raw_set
from cytokit.methods.annotate import Mondrian
from cytokit.methods.autogate import DeepCyTOF
from cytokit.methods.transfer import ProfileTransfer, SeuratAnchors
from cytokit.methods.transfer.twins import common_name
from tests.labelled import TABLE, agreement, planted_citeseq
from tests.planted import planted_cells


@pytest.fixture
def cells():
    return planted_cells(150)


@pytest.mark.parametrize("method", ["profiles", "harmony", "rpca"])
def test_planted_populations_are_found(cells, method):
    ck.tl.transfer_labels(cells, planted_citeseq(), "cell_type", method=method)
    assert agreement(cells, "cell_type") > 0.97
    assert cells.obs["cell_type_score"].between(0, 1).all()


def test_a_population_that_the_reference_lacks_is_unknown(cells):
    reference = planted_citeseq()
    ck.tl.transfer_labels(cells, reference[reference.obs["cell_type"] != "B"], "cell_type")
    is_b = cells.obs["truth"] == "B"
    assert cells.obs["cell_type"][is_b].isna().mean() > 0.9
    assert agreement(cells[~is_b], "cell_type") > 0.98


def test_genes_do_not_stand_in_for_antibodies(cells):
    antibodies, genes = planted_citeseq(), planted_citeseq(seed=1)
    genes.var_names = cells.var_names
    both = anndata.concat([genes, antibodies], axis=1)
    both.obs, both.X = antibodies.obs, csr_matrix(both.X)
    both.var["feature_types"] = ["Gene Expression"] * 6 + ["Antibody Capture"] * 6
    ck.tl.transfer_labels(cells, both, "cell_type")
    assert agreement(cells, "cell_type") > 0.97


def test_unusable_input_is_refused(cells):
    reference = planted_citeseq()
    with pytest.raises(ck.InputError, match="3 markers at the least"):
        ck.tl.transfer_labels(cells, reference[:, :2], "cell_type")
    with pytest.raises(ck.InputError, match="k_weight"):
        ck.tl.transfer_labels(cells[:30].copy(), reference, "cell_type", method="rpca")
    reference.layers["counts"], reference.X = reference.X, np.log1p(reference.X)
    with pytest.raises(ck.InputError, match="raw antibody counts"):
        ck.tl.transfer_labels(cells, reference, "cell_type")
    ck.tl.transfer_labels(cells, reference, "cell_type", reference_layer="counts")


@pytest.mark.parametrize("study", ["hao_2020", "10X_pbmc_5k_v3"])
def test_one_of_two_similar_populations_does_not_take_both(shared, study):
    cells, reference = (
        raw_set("himc_pbmc_mass")[::2].copy(),
        part(cite_seq(transformed=False), "study", study),
    )
    truth = cells.obs["label"].map(HIMC)
    ck.tl.transfer_labels(cells, reference, "fine_label")
    found = cells.obs["fine_label"].astype(str)
    recall = (found == truth.astype(str)).groupby(truth, observed=True).mean()
    assert recall[["naive B", "naive CD4", "memory CD4", "naive CD8", "memory CD8"]].min() > 0.8
    assert recall["memory B"] > 0.05


def test_populations_that_the_markers_cannot_part_get_their_common_name(cells, caplog, tmp_path):
    reference = planted_citeseq()
    names = reference.obs["cell_type"].astype(object)
    halves = np.where(np.arange(len(names)) % 2, "naive B", "memory B")
    reference.obs["cell_type"] = names.mask(names == "B", halves)
    ck.tl.transfer_labels(cells, reference, "cell_type")
    assert agreement(cells, "cell_type") > 0.97
    assert cells.obs["cell_type_score"][cells.obs["truth"] == "B"].median() > 0.9
    assert "cannot tell 'memory B', 'naive B' apart, so all are called 'B'." in caplog.text

    ck.get.label_model(cells, "cell_type").save(tmp_path / "model.npz")
    ck.tl.assign_labels(cells, ck.io.read_model(tmp_path / "model.npz"), key_added="again")
    assert cells.obs["again"].equals(cells.obs["cell_type"])

    ck.tl.transfer_labels(cells, reference, "cell_type", method=ProfileTransfer(min_separation=0))
    assert {"naive B", "memory B"} < set(cells.obs["cell_type"].cat.categories)
    assert "count each pair together: 'memory B and naive B'." in caplog.text


@pytest.mark.parametrize(
    ("twins", "others", "expected"),
    [
        (["naive CD8", "memory CD8"], ["naive CD4"], "CD8"),
        (["CD4 T, naive", "CD4 T, memory"], ["CD8 T, naive"], "CD4 T"),
        (["CD8+ naive T cells", "CD8+ memory T cells"], ["CD4+ T cells"], "CD8+ T cells"),
        (["naive B", "memory B"], ["B"], "naive B or memory B"),
        (["CD4 naive", "CD4 memory"], ["CD4 Treg"], "CD4 naive or CD4 memory"),
        (["NK cells", "T cells"], ["monocytes"], "NK cells or T cells"),
        (["1", "2"], ["3"], "1 or 2"),
    ],
)
def test_a_common_name_describes_no_other_population(twins, others, expected):
    assert common_name(twins, others) == expected


def test_without_cd45ra_naive_and_memory_cells_are_one(shared):
    cells = part(cite_seq(), "study", "10X_pbmc_5k_nextgem")
    reference = part(cite_seq(transformed=False), "study", "10X_pbmc_5k_v3")
    ck.tl.transfer_labels(cells, reference, "fine_label", markers=cells.var_names.drop("CD45RA"))
    assert (cells.obs["fine_label"][cells.obs["label"] == "CD8 T"] == "CD8").mean() > 0.9


def test_one_lineage_alone_gets_its_name_or_none(shared):
    mass, reference = raw_set("himc_pbmc_mass"), part(cite_seq(transformed=False), "study", "hao_2020")[::3]
    for lineage in "NK", "monocyte", "B":
        found = ck.tl.transfer_labels(part(mass, "lineage", lineage), reference, "label", copy=True).obs[
            "label"
        ]
        right = found.astype(str).str.startswith(lineage)
        assert right.mean() > 0.85 and (right | found.isna()).mean() > 0.9


def test_a_few_cells_of_other_lineages_are_not_taken_for_pre_gating(shared):
    cells = ck.datasets.load("levine32")
    is_monocyte = cells.obs["label"] == "Monocytes"
    cells = cells[is_monocyte | (np.arange(cells.n_obs) % 13 == 0)][::3].copy()
    reference = part(cite_seq(transformed=False), "study", "hao_2020")[::3]
    ck.tl.transfer_labels(cells, reference, "label", key_added="found")
    assert (cells.obs["found"][cells.obs["label"] == "Monocytes"] == "monocytes").mean() > 0.8


@pytest.mark.parametrize("present", [["B"], ["CD8 T"], ["B", "CD4 T"]])
def test_a_pre_gated_lineage_that_the_reference_lacks_is_unknown_and_named_in_a_warning(present, caplog):
    cells, reference = planted_cells(500), planted_citeseq()
    cells = cells[cells.obs["truth"].isin(present)].copy()
    ck.tl.transfer_labels(cells, reference[reference.obs["cell_type"] != present[0]], "cell_type")
    is_lacking = cells.obs["truth"] == present[0]
    assert cells.obs["cell_type"].isna().eq(is_lacking).mean() > 0.98
    assert f"of the lineage {present[0]!r}" in caplog.text


def test_real_lineages_that_the_reference_lacks_get_no_other_name(shared):
    mass, reference = raw_set("himc_pbmc_mass"), part(cite_seq(transformed=False), "study", "hao_2020")[::3]
    for lineage, label in ("CD8 T", "CD8 T"), ("NK", "NK"), ("monocyte", "monocytes"):
        is_gated = mass.obs["lineage"].isin([lineage, "B"]) & (np.arange(mass.n_obs) % 4 == 0)
        cells = mass[is_gated].copy()
        ck.tl.transfer_labels(cells, reference[reference.obs["label"] != label], "label", key_added="found")
        found = cells.obs.groupby("lineage", observed=True)["found"]
        assert found.get_group(lineage).isna().mean() > 0.9
        assert (found.get_group("B") == "B").mean() > 0.95


def test_monocytes_with_dim_cd14_are_known_by_markers_that_the_reference_lacks(shared):
    cells = part(ck.datasets.load("levine32")[::4], "label", "Monocytes")
    reference = part(cite_seq(transformed=False), "study", "hao_2020")[::3]
    ck.tl.transfer_labels(cells, reference, "label", key_added="found")
    assert (cells.obs["found"] == "monocytes").mean() > 0.9


def test_one_label_for_all_t_cells_holds_both_kinds(shared):
    cells = raw_set("himc_pbmc_mass")[::6].copy()
    reference = part(cite_seq(transformed=False), "study", "10X_pbmc_5k_v3")
    reference.obs["coarse"] = reference.obs["label"].astype(object).replace(["CD4 T", "CD8 T"], "T")
    ck.tl.transfer_labels(cells, reference, "coarse")
    is_t = (cells.obs["coarse"] == "T").groupby(cells.obs["lineage"], observed=True).mean()
    assert is_t[["CD4 T", "CD8 T"]].min() > 0.95


def test_a_population_of_no_lineage_keeps_its_name(cells):
    reference = planted_citeseq()
    cells.X[cells.obs["truth"] == "Mono/DC", 3] += 4  # CD19 beside CD14, as a leukaemia may have
    reference.X[reference.obs["cell_type"] == "Mono/DC", 3] *= 55
    ck.tl.transfer_labels(cells, reference, "cell_type")
    assert agreement(cells, "cell_type") > 0.97


def test_real_marrow_is_named_from_abseq(shared):
    cells, reference = ck.datasets.load("levine32"), ck.datasets.load("triana_abseq")
    names = pd.read_csv(shared / "data/triana_abseq/label_map_levine32.csv", index_col="label")[
        "common_label"
    ]
    truth = cells.obs.pop("label").astype(str).replace(names)
    ck.tl.transfer_labels(cells, reference, "label")
    right = cells.obs["label"].astype(str).replace(names) == truth
    assert right.mean() > 0.85
    assert right.groupby(truth).mean().mean() > 0.7
    assert len(ck.get.marker_matches(cells, "label").dropna()) == 23


@pytest.mark.parametrize(
    ("verb", "method"),
    [
        *[("autogate", method) for method in ("forest", "lda", DeepCyTOF(epochs=2))],
        *[("annotate", method) for method in ("signs", "acdc", Mondrian(n_steps=30))],
        *[("transfer_labels", method) for method in ("profiles", "harmony", SeuratAnchors(k_weight=20))],
    ],
)
def test_a_saved_model_labels_new_files_as_the_fit_did(cells, verb, method, tmp_path):
    sources = {
        "autogate": (planted_cells(seed=1), "truth"),
        "transfer_labels": (planted_citeseq(), "cell_type"),
    }
    new = cells[:, ::-1].copy()
    new.var_names = new.var_names.str.lower()
    getattr(ck.tl, verb)(cells, *sources.get(verb, [TABLE]), method=method, key_added="found")
    ck.get.label_model(cells, "found").save(tmp_path / "model.npz")
    model = ck.io.read_model(tmp_path / "model.npz")
    ck.tl.assign_labels(new, model)
    pd.testing.assert_frame_equal(new.obs, cells.obs)
    with pytest.raises(ck.InputError, match="needs 'CD3'"):
        ck.tl.assign_labels(new[:, :-1].copy(), model)
