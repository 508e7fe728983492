import re

import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit._formats.atlas import SPECIES, read_atlas
from cytokit._vocabulary.antigens import antigens_in
from tests.stained import BLOOD, SPLEEN, stained


def named(cells, **options):
    return ck.tl.annotate(cells, copy=True, **options)


def commonest(cells, key="lineage", at_least=0.9):
    """Each population's label, which nearly all of its cells must have."""
    shares = pd.crosstab(cells.obs["truth"], cells.obs[key].astype(object).fillna("?"), normalize="index")
    assert shares.max(axis=1).min() >= at_least, shares.round(2)
    return shares.idxmax(axis=1).to_dict()


def lineages(populations, **instead):
    return {
        name: instead.get(name.split(",")[0].replace(" ", "_"), name.split(",")[0]) for name in populations
    }


@pytest.fixture(scope="module")
def blood():
    return named(stained(BLOOD))


def test_human_blood_is_named_as_deep_as_the_panel_goes(blood):
    assert commonest(blood) == lineages(BLOOD)
    expected = dict(zip(BLOOD, BLOOD, strict=True)) | {"NK": "NK, CD16+", "monocyte": "monocyte, classical"}
    assert commonest(blood, "cell_type") == expected
    assert (blood.obs["cell_type_score"] <= blood.obs["lineage_score"]).all()


def test_a_mouse_panel_is_recognised():
    cells = named(stained(SPLEEN))
    assert commonest(cells) == lineages(SPLEEN)
    found = commonest(cells, "cell_type", 0.85)
    assert all(found[name] == name for name in SPLEEN if " T" in name)


@pytest.mark.parametrize(
    ("panel", "instead"),
    [
        ("CD45 CD3 CD4 CD8 CD19 CD16/CD56 SSC-A", {"pDC": "?"}),
        ("CD3 CD14/CD19 CD4 CD8", dict.fromkeys(["B", "NK", "monocyte", "neutrophil", "pDC"], "?")),
        (
            "Lin=CD3/CD19/CD20 CD14 CD16 CD56 CD11c CD123 HLA-DR SSC-A",
            dict.fromkeys(["CD4_T", "CD8_T", "B"], "?"),
        ),
        ("CD3 CD19 CD14 CD56", {"CD4_T": "T", "CD8_T": "T", "neutrophil": "?", "pDC": "?"}),
        ("CD45 CD3 CD20/CD4 CD8 CD19/TCRgd CD56 CD14 CD123 HLA-DR", {"neutrophil": "?"}),
    ],
)
def test_dumps_shared_channels_and_scatter(panel, instead):
    assert commonest(named(stained(BLOOD, panel)), at_least=0.85) == lineages(BLOOD, **instead)


@pytest.mark.parametrize(
    "population", ["CD4 T, naive", "CD8 T, effector memory", "B", "NK", "monocyte", "pDC"]
)
def test_one_population_alone_is_named_as_within_the_whole(blood, population):
    part = blood[blood.obs["truth"] == population]
    alone = named(part).obs["lineage"].astype(object)
    assert (alone == part.obs["lineage"].astype(object)).mean() > 0.9


@pytest.mark.parametrize(
    ("lineage", "levels"),
    [
        ("B", "CD45 5, CD19 1.9, HLA-DR 4"),
        ("monocyte", "CD45 5, CD64 2, CD11c 3, CD11b 3, HLA-DR 3"),
        ("progenitor", "CD45 3, CD34 2, HLA-DR 3"),
        ("CD4 T", "CD45 5, CD3 2, CD4 4"),
        ("T", "CD45 5, CD3 4, CD4 3.5, CD8 4"),
        ("CD4 T", "CD45 5, CD3 4, CD4 4, CD8 1.2"),
    ],
)
def test_sorted_cells_are_named_despite_a_dim_stain_or_raised_background(lineage, levels):
    cells = stained(
        {lineage: (1, levels)}, "CD45 CD3 CD4 CD8 CD19 CD14 CD16 CD34 CD64 CD11b CD11c HLA-DR CD56"
    )
    assert commonest(named(cells), at_least=0.95) == {lineage: lineage}


def test_a_contaminated_channel_is_set_aside(caplog):
    cells = stained({name: (share, f"{levels}, CD19 4.5") for name, (share, levels) in BLOOD.items()})
    assert commonest(named(cells)) == lineages(BLOOD)
    assert "CD19 is positive even on cells that should lack it" in caplog.text


def test_a_failed_ccr7_stain_does_not_make_effectors_of_naive_cells():
    failed = {name: (share, re.sub(r"CCR7 [\d.]+", "CCR7 0", text)) for name, (share, text) in BLOOD.items()}
    found = commonest(named(stained(failed)), "cell_type")
    assert [found[name] for name in list(BLOOD)[:4]] == [
        "CD4 T, naive",
        "CD4 T, memory",
        "CD8 T",
        "CD8 T, memory",
    ]


def test_naive_cells_that_shed_cd62l_are_known_by_cd27():
    thawed = {
        "kept": (0.1, "CD3 4, CD8 4, CD45RA 4, CD27 4, CD62L 4"),
        "shed": (0.5, "CD3 4, CD8 4, CD45RA 4, CD27 4"),
        "effector": (0.1, "CD3 4, CD8 4, CD45RA 4"),
        "CD4 T": (0.2, "CD3 4, CD4 4, CD27 4"),
        "B": (0.1, "CD19 4, CD45RA 4"),
    }
    found = commonest(named(stained(thawed)), "cell_type")
    assert [found[name] for name in list(thawed)[:3]] == ["CD8 T, naive", "CD8 T, naive", "CD8 T, TEMRA"]


def test_thymocytes_are_named_without_cd3():
    thymus = {
        "T, double positive": (0.8, "CD45 5, CD4 4, CD8a 4, CD44 1"),
        "CD4 T": (0.13, "CD45 5, CD3 4, CD4 4"),
        "CD8 T": (0.07, "CD45 5, CD3 4, CD8a 4"),
    }
    assert commonest(named(stained(thymus)), "cell_type") == {name: name for name in thymus}


def test_linear_scatter_beside_one_stain_is_not_taken_for_untransformed_values():
    cells = stained({"T": (1, "CD3 4, SSC-A 1"), "other": (1, "SSC-A 1")})
    cells.X = cells.X * np.column_stack([np.ones(4000), np.random.default_rng(0).lognormal(0, 2, 4000)])
    assert commonest(named(cells)) == {"T": "T", "other": "?"}


def test_cells_that_glow_in_every_channel_are_not_positive():
    cells = stained({"glowing": (1, "CD3 1.7, CD19 1.7, CD56 1.7, CD14 1.7")})
    cells.X = np.vstack([np.full(4, -0.1), cells.X[1:]])  # below zero, as only fluorescence can be
    assert "all positive" not in set(ck.get.marker_calls(cells)["call"])


def test_channels_without_the_stains_names_get_a_remedy(caplog):
    named(stained({"a": (1, "FITC-A 4"), "b": (1, "PE-A 4")}))
    assert "No cell type can be named from 'FITC-A'" in caplog.text


def test_one_population_alone_with_a_table(blood):
    signs = [[1, -1, -1, -1], [-1, 1, -1, -1], [-1, -1, 1, -1], [-1, -1, -1, 1]]
    table = pd.DataFrame(signs, ["T", "B", "NK", "monocyte"], ["CD3", "CD19", "CD56", "CD14"])
    alone = named(blood[blood.obs["truth"] == "NK"], marker_table=table)
    assert (alone.obs["cell_type"] == "NK").mean() > 0.97
    assert "lineage" not in alone.obs


def test_doublets_are_flagged_and_unknown():
    pair = {"T and B": (0.03, "CD45 5, CD3 4.2, CD4 4, CD19 3.8, CD20 4, HLA-DR 4, CD45RA 4, CCR7 3")}
    obs = named(stained(BLOOD | pair)).obs
    assert (obs["cell_type_doublet"] == (obs["truth"] == "T and B")).mean() > 0.995
    assert obs["cell_type"][obs["cell_type_doublet"]].isna().all()


@pytest.mark.parametrize(
    "populations",
    [
        {"a": (1, "GFP 4"), "b": (1, "mCherry 4")},
        {"a": (1, "CD56 4, CD44 4"), "b": (1, "CD34 4, HLA-DR 3"), "c": (1, "CD15 4, CD117 3, EGFR 4")},
        {"a": (1, "CD45 0, CD3 0, CD19 0, CD14 0, CD56 4, EpCAM 4"), "b": (1, "EpCAM 4")},
    ],
)
def test_cells_that_are_not_immune_get_no_name(populations):
    cells = named(stained(populations, n_cells=1000))
    assert cells.obs[["cell_type", "lineage"]].isna().all(axis=None)
    assert ck.get.cell_types(cells).empty
    assert ck.get.cell_type_evidence(cells).empty
    assert ck.get.cluster_names(cells, "truth").is_unique


@pytest.mark.parametrize("n_cells", [1, 5, 40])
def test_a_handful_of_cells(blood, n_cells):
    assert named(blood[:n_cells]).obs["cell_type_score"].between(0, 1).all()


def test_labels_do_not_depend_on_gain_or_on_supercells():
    found = []
    for gain in 1, 20:
        cells = stained(BLOOD, "CD3 CD4 CD8 CD19 CD56 CD14")
        cells.X = np.sinh(cells.X) * 150 * gain
        ck.pp.arcsinh(cells)
        found.append(named(cells).obs["cell_type"].cat.codes)
    assert (found[0] == found[1]).all()
    supercells = named(ck.tl.supercells(cells))
    assert commonest(supercells) == lineages(BLOOD, neutrophil="?", pDC="?")


def test_the_tree_and_its_evidence_survive_saving(blood, tmp_path):
    blood.copy().write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    tree, evidence = ck.get.cell_types(cells), ck.get.cell_type_evidence(cells)
    assert tree.loc["CD4 T", ["parent", "ontology", "definition"]].tolist() == [
        "T",
        "CL:0000624",
        "CD4+ CD8-",
    ]
    assert tree["n_cells"]["CD4 T"] == (cells.obs["lineage"] == "CD4 T").sum()
    assert "FoxP3 (Treg)" in tree["deeper"]["CD4 T"]
    assert tree.attrs["untested"]["progenitor"] == "CD34"
    (cut,) = evidence.query("cell_type == 'CD8 T' and marker == 'CD8'")["above"]
    assert cells[cells.obs["lineage"] == "CD8 T", "CD8"].X.min() > cut
    panels = ck.pl.cell_type_evidence(cells, "CD8 T, naive").axes
    assert [ax.get_title().split("\n")[0] for ax in panels] == ["T", "CD8 T", "CD8 T, naive"]
    assert panels[1].lines[0].get_xdata()[0] == cut


def test_a_saved_model_names_new_cells(blood, tmp_path):
    ck.get.label_model(blood).save(tmp_path / "model.npz")
    cells = stained(BLOOD, seed=1)
    cells.obs["lineage"] = "mine"
    ck.tl.assign_labels(cells, ck.io.read_model(tmp_path / "model.npz"))
    assert commonest(cells) == lineages(BLOOD)
    assert (cells.obs["lineage_previous"] == "mine").all()


def test_masks_keys_and_maps():
    cells = stained(BLOOD, "T=CD3 CD19 CD14")
    mask = np.arange(cells.n_obs) % 2 == 0
    ck.tl.annotate(cells, mask_obs=mask, key_added="mine", marker_map={"T": "CD3"})
    assert cells.obs["mine_lineage"][~mask].isna().all()
    assert set(cells.obs["mine_lineage"].cat.categories) == {"T", "B", "monocyte"}


def test_clusters_take_the_names_of_their_types():
    senescent = {"CD57": (0.05, BLOOD["CD8 T, effector memory"][1] + ", CD57 4")}
    cells = stained(BLOOD | senescent)
    names = ck.get.cluster_names(cells, "truth")
    assert names["CD57"] == "CD8 T, effector memory (CD57+)"
    assert names["CD8 T, effector memory"] == "CD8 T, effector memory (CD57-)"
    assert names["pDC"] == "pDC"
    ck.tl.annotate(cells)
    tree = ck.get.cell_types(cells)
    ck.tl.name_clusters(cells, groupby="truth")
    assert ck.get.cluster_names(cells, "truth").equals(names)
    assert ck.get.cell_types(cells).equals(tree)


def test_a_file_adds_and_replaces_types(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        '[types."CD8 T, gut"]\nparent = "CD8 T"\nhuman = ["a4b7+ CCR7-"]\n'
        '[types.tumour]\nhuman = "EpCAM+ CD45-"\n[types."CD4 T, naive"]\nhuman = []\n'
    )
    more = {"tumour": (0.1, "EpCAM 4"), "gut": (0.05, BLOOD["CD8 T, effector memory"][1] + ", a4b7 4")}
    found = commonest(named(stained(BLOOD | more), atlas=path), "cell_type")
    assert [found[name] for name in ("tumour", "gut", "CD4 T, naive")] == ["tumour", "CD8 T, gut", "CD4 T"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("population,CD3\nT,+", "must be a TOML file"),
        ('[mine]\nhuman = ["CD3+"]', "Begin each cell type"),
        ('[types.mine]\nhuman = ["CD3"]', "each ending in"),
        ('[types.mine]\nhuman = ["CD3+CD4-"]', "spaces between"),
        ('[types.mine]\nhuman = ["CD3-CD4+"]', "spaces between"),
        ('[types.mine]\nparent = "T"', "needs a definition"),
        ('[types.mine]\nparent = "CD4"\nhuman = ["CD3+"]', "CD4 T"),
        ('[types.mine]\nhumans = ["CD3+"]', "humans"),
        ('[types.T]\nparent = "CD4 T"', "descend from themselves"),
    ],
)
def test_mistakes_in_a_file_are_explained(blood, tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ck.InputError, match=message):
        named(blood, atlas=tmp_path / "mine.toml")


@pytest.mark.parametrize("species", SPECIES)
def test_the_atlas_is_complete(species):
    atlas = read_atlas([], species)
    assert all(
        (re.fullmatch(r"CL:\d{7} .+", kind.ontology) and "20" in kind.source) or "1999" in kind.source
        for kind in atlas.types
    )
    assert [name for name in atlas.antigens() - {"SSC"} if antigens_in(name) != (name,)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["flowsom_mouse", "lyoplate_dc_mono_nk", "spectre_wnv_brain", "himc_pbmc_mass"]
)
def test_real_lineages_from_the_raw_files(shared, name):
    from benchmarks import naming

    cells = naming.load(name)
    found = naming.named(cells)["lineage"]
    assert naming.f1_scores(cells.obs["truth"], found).mean() > 0.85
    if name == "himc_pbmc_mass":
        alone = naming.named(cells[cells.obs["truth"] == "NK"].copy())["lineage"]
        assert (alone == "NK").mean() > 0.9
        assert (alone.dropna() != "NK").mean() < 0.02
    if name == "spectre_wnv_brain":
        assert 0.01 < (found == "neutrophil").mean() < 0.04
