import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import cytokit as ck
from benchmarks.defaults import HIMC, cite_seq, part, raw_set
from cytokit.methods.annotate import Mondrian
from cytokit.methods.autogate import DeepCyTOF
from cytokit.methods.transfer import SeuratAnchors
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


def test_populations_that_the_markers_cannot_part_are_named(shared, caplog):
    reference = part(cite_seq(transformed=False), "study", "10X_pbmc_10k")
    names = reference.obs["label"].astype(object)
    reference.obs["label"] = names.mask((names == "NK") & (np.arange(len(names)) % 2 == 1), "twin")
    ck.tl.transfer_labels(part(cite_seq(), "study", "10X_pbmc_5k_v3"), reference, "label", key_added="found")
    assert "count each pair together: 'NK and twin'." in caplog.text


def test_real_marrow_is_named_from_abseq(shared):
    cells, reference = ck.datasets.load("levine32"), ck.datasets.load("triana_abseq")
    names = pd.read_csv(shared / "data/triana_abseq/label_map_levine32.csv", index_col="label")[
        "common_label"
    ]
    truth = cells.obs.pop("label").astype(str).replace(names)
    ck.tl.transfer_labels(cells, reference, "label")
    right = cells.obs["label"].astype(str).replace(names) == truth
    assert right.mean() > 0.8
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
