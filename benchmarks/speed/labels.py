"""Batch correction, naming cells, and gates that are placed from the data."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks.speed._race import ALL, SIZES, Race, Size, case, study
from cytokit.methods.gates import GateTree, Range

SMALL = ("10k",)


def given(prepare, **options):
    return lambda size: prepare(size, **options)


def fresh(cells):
    return lambda: [cells.copy()]


def thinned(cells, limit):
    """The part of a `Race` that gives a slow peer about ``limit`` evenly spread cells."""
    step = max(1, cells.n_obs // limit)
    return {"their_setup": fresh(cells[::step]), "their_share": 1 / step}


def with_batch_effect(size):
    cells, rng = study(size), np.random.default_rng(1)
    second = (cells.obs["batch"] == "day2").to_numpy()
    gains, shifts = rng.normal([[1], [0]], [[0.1], [0.3]], (2, cells.n_vars)).astype(np.float32)
    cells.X[second] = cells.X[second] * gains + shifts
    cells.obs["control"] = cells.obs["patient"].isin(["d0", "d1"])
    return cells


def cycombinepy(cells):
    from cycombinepy import batch_correct

    batch_correct(cells, markers=list(cells.var_names), out_layer="corrected")


def harmonypy(cells):
    from harmonypy import run_harmony

    return run_harmony(cells.X, cells.obs, "batch", verbose=False).Z_corr


def correction(size, peer, **options):
    cells = with_batch_effect(size)
    ours = partial(ck.pp.correct_batch, batch_key="batch", **options)
    return Race(ours, peer, fresh(cells), **thinned(cells, 100_000))


case("pp.correct_batch", "cycombinepy")(given(correction, peer=cycombinepy))
case("pp.correct_batch, cycombine", "cycombinepy")(given(correction, peer=cycombinepy, method="cycombine"))
case("pp.correct_batch, harmony", "harmonypy", SMALL)(given(correction, peer=harmonypy, method="harmony"))
for name, options in {"cytonorm": {}, "landmark": {}, "cytofruv": {"control_key": "control"}}.items():
    case(f"pp.correct_batch, {name}")(given(correction, peer=None, method=name, **options))


@case("pp.fit_batch_correction")
def _(size):
    return Race(partial(ck.pp.fit_batch_correction, with_batch_effect(size), "batch"))


@case("tl.evaluate_batch_correction", "cycombinepy", ALL)
def _(size):
    def theirs(cells):
        from cycombinepy.evaluate import compute_emd, compute_mad

        for layer in "transformed", "corrected":
            compute_emd(cells, "label", layer=layer), compute_mad(cells, "label", layer=layer)

    cells = ck.pp.correct_batch(with_batch_effect(size), "batch", copy=True)
    ours = partial(ck.tl.evaluate_batch_correction, cells, "batch", groupby="label")
    return Race(ours, theirs, **thinned(cells, 100_000))


@case("pp.correct_cell_size", "scikit-learn and statsmodels", ALL)
def _(size):
    def theirs(first):
        from sklearn.covariance import MinCovDet
        from statsmodels.api import RLM, add_constant, robust

        scatter = first.X[:, :2]
        main = first.X[MinCovDet(random_state=0).fit(scatter[:500]).mahalanobis(scatter) <= 1][:8000]
        design, biweight = add_constant(main[:, 0]), robust.norms.TukeyBiweight()
        slopes = [RLM(column, design, biweight).fit().params[1] for column in main.T[2:]]
        first.X[:, 2:] -= np.outer(scatter[:, 0] - np.median(main[:, 0]), slopes)

    cells = study(size)
    ours = partial(ck.pp.correct_cell_size, scatter=["CD1", "CD2"])
    return Race(ours, theirs, fresh(cells), fresh(cells[cells.obs["sample"] == "s0"]), 1 / size.samples)


def codes(cells):
    return cells.obs["label"].cat.codes.to_numpy()


def lda():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return LinearDiscriminantAnalysis()


def autogating(size, method):
    cells = study(size)
    ours = partial(ck.tl.autogate, cells, cells, "label", method=method, key_added="found")
    if method == "deepcytof":
        return Race(ours)
    return Race(ours, lambda: lda().fit(cells.X, codes(cells)).predict_proba(cells.X))


case("tl.autogate", "scikit-learn LDA", ALL)(given(autogating, method=None))
case("tl.autogate, lda", "scikit-learn LDA")(given(autogating, method="lda"))
case("tl.autogate, deepcytof", sizes=SMALL)(given(autogating, method="deepcytof"))


def autogated(size):
    return ck.tl.autogate(study(size), study(SIZES["10k"]), "label", key_added="found", copy=True)


@case("tl.assign_labels", "scikit-learn forest", ALL)
def _(size):
    from sklearn.ensemble import RandomForestClassifier

    cells, gated = autogated(size), study(SIZES["10k"])
    forest = RandomForestClassifier(16, n_jobs=-1, random_state=0).fit(gated.X, codes(gated))
    ours = partial(ck.tl.assign_labels, cells, ck.get.label_model(cells, "found"))
    return Race(ours, partial(forest.predict_proba, cells.X))


@case("benchmark.labelling", "scikit-learn")
def _(size):
    from sklearn.metrics import classification_report
    from sklearn.model_selection import GroupKFold, cross_val_predict

    def theirs(cells):
        donors = cells.obs["sample"].cat.codes
        found = cross_val_predict(lda(), cells.X, codes(cells), groups=donors, cv=GroupKFold(5))
        classification_report(codes(cells), found)

    cells = study(size)
    ours = partial(ck.benchmark.labelling, cells, "label", methods=["lda"])
    return Race(ours, theirs, **thinned(cells, 250_000))


def annotation(size, method):
    cells = study(size, n_markers=16)
    table = np.sign(cells.to_df().groupby(cells.obs["label"], observed=True).mean() - 1.2).drop_duplicates()
    return Race(partial(ck.tl.annotate, cells, table, method=method))


case("tl.annotate")(given(annotation, method=None))
case("tl.annotate, acdc")(given(annotation, method="acdc"))
case("tl.annotate, mondrian", sizes=SMALL)(given(annotation, method="mondrian"))

BLOOD_MARKERS = [
    "CD3",
    "CD4",
    "CD8",
    "CD19",
    "CD20",
    "CD14",
    "CD16",
    "CD56",
    "CD11c",
    "CD123",
    "HLA-DR",
    "CD45RA",
    "CCR7",
    "CD27",
    "CD25",
    "CD127",
    "CD38",
    "IgD",
    "TCRgd",
    "CD33",
    "CD57",
    "CD161",
    "CXCR5",
    "PD-1",
    "CD66b",
    "CD34",
    "CD64",
    "CD11b",
    "CD7",
    "CD5",
    "CD69",
    "CD103",
]


def blood(size, annotated=True):
    """The usual populations, with the markers of a blood panel and the levels of its main lineages."""
    cells = study(size)
    cells.var_names = BLOOD_MARKERS
    lineages = [
        "CD3 CD4 CD7 CD5",
        "CD3 CD8 CD7 CD5",
        "CD19 CD20 HLA-DR",
        "CD56 CD16 CD7",
        "CD14 CD33 CD11c HLA-DR",
    ]
    restricted = [*BLOOD_MARKERS[:11], "TCRgd", "CD33", *BLOOD_MARKERS[24:30]]
    levels = np.array([4 * np.isin(restricted, lineage.split()) for lineage in lineages])
    noise = np.random.default_rng(0).normal(0, 0.4, (cells.n_obs, len(restricted)))
    cells.X[:, cells.var_names.get_indexer(restricted)] = levels[codes(cells) % len(lineages)] + noise
    if annotated:
        ck.tl.annotate(cells)
    return cells


case("tl.annotate, atlas")(lambda size: Race(partial(ck.tl.annotate, blood(size, annotated=False))))
case("get.marker_calls")(lambda size: Race(partial(ck.get.marker_calls, study(size))))
case("get.cell_types")(lambda size: Race(partial(ck.get.cell_types, blood(size))))
case("get.cell_type_evidence")(lambda size: Race(partial(ck.get.cell_type_evidence, blood(size))))


@case("pl.cell_type_evidence")
def _(size):
    cells = blood(size)
    return Race(lambda: ck.pl.cell_type_evidence(cells).canvas.draw())


def transfer(size, method):
    def theirs(cells):
        from sklearn.neighbors import KNeighborsClassifier

        both = AnnData(np.vstack([np.log1p(counts / np.exp(np.log1p(counts).mean(axis=0))), cells.X]))
        both.obs["batch"] = np.repeat(["reference", "cells"], [len(counts), len(cells)])
        known, new = np.split(harmonypy(both), [len(counts)])
        KNeighborsClassifier(1).fit(known, codes(reference)).predict(new)

    cells, reference = study(size), study(Size(5000, 1))
    counts = np.random.default_rng(0).poisson(3 * np.exp(reference.X))
    reference.X = counts.astype(np.float32)
    ours = partial(ck.tl.transfer_labels, cells, reference, "label", method=method, key_added="found")
    return Race(ours, None if method == "rpca" else theirs, **thinned(cells, 100_000))


case("tl.transfer_labels", "harmonypy and kNN")(given(transfer, method=None))
case("tl.transfer_labels, harmony", "harmonypy and kNN", SMALL)(given(transfer, method="harmony"))
case("tl.transfer_labels, rpca", sizes=SMALL)(given(transfer, method="rpca"))


@case("get.confusion", "pandas")
def _(size):
    cells = autogated(size)
    return Race(
        partial(ck.get.confusion, cells, "label", "found"),
        partial(pd.crosstab, cells.obs["label"], cells.obs["found"]),
    )


case("get.label_model")(lambda size: Race(partial(ck.get.label_model, autogated(size), "found")))
case("get.marker_matches")(lambda size: Race(partial(ck.get.marker_matches, autogated(size), "found")))

TEMPLATE = pd.DataFrame(
    [
        ("A", "+", "root", "CD1", "mindensity"),
        ("B", "-", "root", "CD2", "flowDensity"),
        ("*", "+/-+/-", "B", "CD3,CD4", "mindensity"),
    ],
    columns=["alias", "pop", "parent", "dims", "gating_method"],
)


@case("tl.template_gate", sizes=ALL)
def _(size):
    return Race(partial(ck.tl.template_gate, study(size), TEMPLATE))


@case("get.gate_placements", sizes=ALL)
def _(size):
    return Race(partial(ck.get.gate_placements, ck.tl.template_gate(study(size), TEMPLATE, copy=True)))


@case("tl.transfer_gates", sizes=ALL)
def _(size):
    gates = GateTree()
    gates.add("A", Range("CD1", None, 1.5))
    gates.add("B", Range("CD2", 1.5, None), "A")
    return Race(partial(ck.tl.transfer_gates, study(size), gates, "s0"))


@case("get.prototype_samples", sizes=ALL)
def _(size):
    return Race(partial(ck.get.prototype_samples, study(size), 2, markers=["CD1", "CD2", "CD3", "CD4"]))


@case("get.density_thresholds", "statsmodels and SciPy", ALL)
def _(size):
    def theirs():
        from scipy.signal import find_peaks
        from statsmodels.nonparametric.kde import KDEUnivariate

        for column in first.T:
            curve = KDEUnivariate(column).fit(gridsize=512)
            curve.support[find_peaks(-curve.density)[0]]

    cells = study(size, n_markers=8)
    first = cells.X[cells.obs["sample"] == "s0"].astype(float)
    return Race(partial(ck.get.density_thresholds, cells), theirs, their_share=1 / size.samples)
