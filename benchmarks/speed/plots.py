"""Plots, from the call to the finished PNG. Peers make the same table with pandas."""

from functools import lru_cache
from importlib import import_module
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks.speed._race import ALL, USUAL, Race, case, study
from cytokit.methods.gates import GateTree, Range, Rectangle
from cytokit.pl._widget.editor import Editor

MARKERS = ["CD1", "CD2", "CD3", "CD4"]
QUESTION = {"design": "~ condition", "contrast": ("condition", "B", "A")}
#: For plots of results, whose size does not depend on the cells.
SMALL = ("10k",)


def rendered(draw, data):
    """Draw and save as a notebook does."""

    def run():
        draw(data)
        plt.gcf().savefig(BytesIO(), format="png", dpi=100, bbox_inches="tight")
        plt.close("all")

    return run


def plot(name, make, ours, peer="", theirs=None, sizes=USUAL):
    """Register a plot of what ``make`` gives for a size."""

    @case(f"pl.{name}", peer, sizes)
    def prepare(size):
        data = make(size)
        return Race(rendered(ours, data), theirs and rendered(theirs, data))


def sns():
    return import_module("seaborn")


def frame(cells, *columns):
    return cells.to_df().assign(**{name: cells.obs[name] for name in columns})


def with_map(size):
    cells = study(size)
    cells.obsm["X_umap"] = cells.X[:, :2].copy()
    return cells


def scanpy_embedding(cells):
    import scanpy as sc

    sc.pl.umap(cells[:: max(1, cells.n_obs // 100_000)].copy(), color="label", show=False)


def seaborn_heatmap(cells):
    medians = frame(cells, "label").groupby("label", observed=True).median()
    sns().heatmap((medians - medians.min()) / np.ptp(medians, axis=0), xticklabels=True, yticklabels=True)


def pytometry_density(cells):
    import pytometry

    pytometry.pl.scatter_density(cells, "CD1", "CD2", bins=256)


def sklearn_confusion(cells):
    from sklearn.metrics import ConfusionMatrixDisplay

    truth, found = (cells.obs[key].cat.codes for key in ("label", "found"))
    ConfusionMatrixDisplay.from_predictions(truth, found, normalize="true", values_format=".0%")


def relabelled(size):
    cells = study(size)
    cells.obs["found"] = cells.obs["label"].where(cells.X[:, 0] < 4, "p0")
    return cells


plot("heatmap", study, lambda cells: ck.pl.heatmap(cells, "label"), "seaborn", seaborn_heatmap)
plot(
    "embedding, of 100,000 at most",
    with_map,
    lambda cells: ck.pl.embedding(cells, "label"),
    "scanpy",
    scanpy_embedding,
)
plot("biaxial", study, lambda cells: ck.pl.biaxial(cells, "CD1", "CD2"), "pytometry", pytometry_density)
plot(
    "confusion",
    relabelled,
    lambda cells: ck.pl.confusion(cells, "label", "found"),
    "scikit-learn",
    sklearn_confusion,
)


def distribution(name, draw, share=1):
    @case(f"pl.{name}, 4 markers", "seaborn")
    def prepare(size):
        def theirs(cells):
            table = frame(cells[:, MARKERS], "sample")
            for marker, ax in zip(MARKERS, plt.subplots(1, 4, figsize=(10, 3))[1], strict=True):
                draw(table, x=marker, ax=ax)

        cells, part = study(size), share if size.cells > 100_000 else 1
        ours = rendered(lambda cells: getattr(ck.pl, name)(cells, MARKERS), cells)
        return Race(ours, rendered(theirs, cells[:: round(1 / part)].copy()), their_share=part)


distribution("ridge", lambda table, **where: sns().kdeplot(table, hue="sample", gridsize=128, **where), 1 / 2)
distribution("ecdf", lambda table, **where: sns().ecdfplot(table, hue="sample", **where), 1 / 4)
distribution("box", lambda table, **where: sns().boxplot(table, y="sample", showfliers=False, **where), 1 / 2)


def shares(cells):
    counts = cells.obs.groupby(["condition", "sample", "label"], observed=True).size().unstack(fill_value=0)
    return 100 * counts.div(counts.sum(axis=1), axis=0)


def seaborn_abundance(cells):
    table = shares(cells).stack().reset_index(name="percent")
    sns().catplot(table, x="condition", y="percent", col="label", col_wrap=8, height=2, sharey=False)


def pandas_composition(cells):
    table = shares(cells).droplevel("condition")
    table.plot.bar(stacked=True) if len(table) < 60 else table.plot.area(linewidth=0)


def seaborn_mds(cells):
    from sklearn.decomposition import PCA

    medians = frame(cells, "sample").groupby("sample", observed=True).median()
    places = PCA(2).fit_transform(medians)
    ax = sns().scatterplot(x=places[:, 0], y=places[:, 1])
    for name, place in zip(medians.index[:30], places, strict=False):
        ax.annotate(name, place)


def tested(size):
    cells = study(size)
    return cells, ck.tl.differential_state(cells, "label", min_cells=3, **QUESTION)


def seaborn_volcano(both):
    table = both[1].assign(y=-np.log10(both[1]["p_value"]))
    ax = sns().scatterplot(table, x="effect", y="y", hue=table["fdr"] < 0.9)
    for row in table[table["fdr"] < 0.9].nsmallest(15, "p_value").itertuples():
        ax.annotate(row.marker, (row.effect, row.y))


def seaborn_states(both):
    cells, results = both
    means = frame(cells, "label", "sample").groupby(["label", "sample"], observed=True).mean()
    rows = pd.MultiIndex.from_frame(results.nsmallest(40, "p_value")[["population", "marker"]])
    table = means.unstack("label").swaplevel(axis=1)[rows]
    sns().heatmap(((table - table.mean()) / table.std()).T, yticklabels=True)


def state_heatmap(both):
    ck.pl.state_heatmap(both[0], "label", "condition", results=both[1])


plot(
    "abundance, 25 panels",
    study,
    lambda cells: ck.pl.abundance(cells, "label", "condition"),
    "seaborn",
    seaborn_abundance,
    ALL,
)
plot(
    "composition",
    study,
    lambda cells: ck.pl.composition(cells, "label", "condition"),
    "pandas",
    pandas_composition,
    ALL,
)
plot("sample_mds", study, ck.pl.sample_mds, "scikit-learn, seaborn", seaborn_mds, ALL)
plot("volcano", tested, lambda both: ck.pl.volcano(both[1], fdr=0.9), "seaborn", seaborn_volcano, SMALL)
plot("state_heatmap", tested, state_heatmap, "seaborn", seaborn_states, ALL)


def clustered(method):
    def make(size):
        cells = study(size, 10)
        some = np.arange(size.cells) % (size.cells // 5000) == 0
        return ck.tl.cluster(cells, method=method, mask_obs=None if method == "flowsom" else some, copy=True)

    return make


@case("pl.cluster_tree", "flowsom")
def cluster_tree(size):
    cells = clustered("flowsom")(size)

    @lru_cache(1)
    def fitted():
        """Its nodes' medians are part of the fit, so its plot does not depend on the number of cells."""
        import flowsom

        return flowsom.FlowSOM(cells[:: size.cells // 5000].copy(), n_clusters=10, seed=0), flowsom.pl

    def theirs(fit, module):
        rendered(lambda fit: module.plot_marker(fit, np.array(["CD1"])), fit)()

    return Race(rendered(lambda cells: ck.pl.cluster_tree(cells, "CD1"), cells), theirs, their_setup=fitted)


plot("cluster_graph", clustered("phenograph"), ck.pl.cluster_graph)
plot("split_tree", clustered("cytometree"), ck.pl.split_tree, sizes=SMALL)
plot("cluster_evidence", clustered(None), ck.pl.cluster_evidence, sizes=SMALL)


def gated(size, cuts=(("gate", 1.5),)):
    cells = study(size)
    for key, cut in cuts:
        tree, parent = GateTree(), None
        for at in 1, 3, 5, 7:
            tree.add(f"high {at}", Range(f"CD{at}", cut), parent)
            parent = tree.add(
                f"low {at}", Rectangle({f"CD{at + step}": (None, cut) for step in (0, 1)}), parent
            )
        ck.tl.gate(cells, tree, key_added=key)
    return cells


def rated(size):
    cuts = {"first": 1.3, "second": 1.5, "third": 1.8}
    return ck.tl.compare_raters(gated(size, cuts.items()), list(cuts))


@case("pl.draw_gates, without the browser")
def draw_gates(size):
    cells = gated(size)
    return Race(lambda: Editor(cells, ck.get.gates(cells), None, None, None, None).view())


plot("gating_strategy, 8 panels", gated, ck.pl.gating_strategy)
plot("backgate", gated, lambda cells: ck.pl.backgate(cells, "low 7"))
plot("rater_agreement", rated, ck.pl.rater_agreement, sizes=SMALL)


def checked(size):
    """Cells in wells, with a clock and with scatter, after quality control."""
    cells, rng = study(size, 16), np.random.default_rng(0)
    cells.var_names = [*cells.var_names[:-4], "FSC-A", "FSC-H", "SSC-A", "Time"]
    cells.var["role"] = ["marker"] * 12 + ["scatter"] * 3 + ["time"]
    cells.X[:, -4:-1] = rng.normal(80_000, 9000, (size.cells, 1)) + rng.normal(0, 2000, (size.cells, 3))
    cells.X[:, -1] = np.arange(size.cells) / 1000
    samples = cells.obs["sample"].cat.codes.to_numpy()
    wells = [f"{row}{column}" for row in "ABCDEFGH" for column in range(1, 13)]
    cells.obs["well"] = pd.Categorical.from_codes(samples % 96, wells)
    cells.obs["plate"] = pd.Categorical(samples // 96)
    return ck.pp.quality_control(cells, copy=True)


def corrected(size):
    return ck.tl.evaluate_batch_correction(ck.pp.correct_batch(study(size), "batch", copy=True), "batch")


plot("flowcut, 12 markers", checked, lambda cells: ck.pl.flowcut(cells, "s0"))
plot("event_filters", checked, lambda cells: ck.pl.event_filters(cells, "s0"))
plot("sample_quality", checked, ck.pl.sample_quality, sizes=ALL)
plot("plate", checked, ck.pl.plate, sizes=ALL)
plot("batch_correction", corrected, ck.pl.batch_correction, sizes=SMALL)
plot("batch_emd", corrected, ck.pl.batch_emd, sizes=SMALL)


@lru_cache(1)
def cohort(size):
    """Phenotypes' shares in 200 subjects, whose survival follows one of them."""
    cells, rng = study(type(size)(size.cells * 4, 200), 4), np.random.default_rng(0)
    del cells.obs["patient"]
    table = ck.tl.sample_features(cells)
    table.obs = table.obs.assign(
        time=rng.exponential(np.exp(-3 * table.X[:, 0])), event=rng.random(200) < 0.7
    )
    return table


def evaluated(size):
    return ck.tl.evaluate_outcome(cohort(size), "time", "event", test=0.5)


def hierarchy(size):
    screen = ck.tl.screen_features(cohort(size), "time", "event")
    return ck.tl.rchyoptimyx(screen, max(screen["population"], key=len), n_paths=3)


for name in "kaplan_meier", "roc_curve", "train_test_p":
    plot(name, evaluated, lambda evaluation, name=name: getattr(ck.pl, name)(evaluation), sizes=SMALL)
plot("phenotype_hierarchy", hierarchy, ck.pl.phenotype_hierarchy, sizes=SMALL)


@case("get.embedding", "scanpy")
def embedding_table(size):
    def theirs():
        import_module("scanpy").get.obs_df(cells, ["CD1", "label"], [("X_umap", 0), ("X_umap", 1)])

    cells = with_map(size)
    return Race(lambda: ck.get.embedding(cells, ["CD1", "label"]), theirs)


plot("channels", study, ck.pl.channels, sizes=SMALL)
