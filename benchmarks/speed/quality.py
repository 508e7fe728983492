"""Quality control, and each sample's distributions."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks.speed._race import ALL, Race, Size, case, study
from benchmarks.speed.plots import rendered

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def timed_events(size):
    """Add an even clock, wells, and a clog that lifts a quarter of the markers in 3% of each sample."""
    cells = study(size)
    each = size.cells // size.samples
    place = np.arange(size.cells) % each
    values = np.column_stack([cells.X, place + np.random.default_rng(0).random(size.cells)])
    values[(place > 0.3 * each) & (place < 0.33 * each), : cells.n_vars // 4] += 1.5
    wells = np.arange(size.cells) // each
    cells.obs["plate"] = pd.Categorical(wells // 96)
    cells.obs["well"] = pd.Categorical.from_codes(
        wells % 96, [f"{r}{c + 1}" for r in "ABCDEFGH" for c in range(12)]
    )
    return AnnData(values.astype(np.float32), cells.obs, pd.DataFrame(index=[*cells.var_names, "Time"]))


def raw_events(size):
    """Make four of the channels scatter and a viability dye, with debris, doublets and dead cells."""
    cells, rng = timed_events(size), np.random.default_rng(0)
    kind = rng.choice(4, size.cells, p=[0.7, 0.15, 0.05, 0.1])
    height = np.array([60e3, 10e3, 65e3, 45e3])[kind] * rng.lognormal(0, 0.15, size.cells)
    area = height * np.where(kind == 2, 2, 1.15) * rng.lognormal(0, 0.03, size.cells)
    side, dye = area * rng.lognormal(-1, 0.2, size.cells), rng.normal(np.where(kind == 3, 5, 0.5), 0.4)
    cells.X[:, -5:-1] = np.c_[area, height, side, dye]
    cells.var_names = [*cells.var_names[:-5], "FSC-A", "FSC-H", "SSC-A", "Zombie", "Time"]
    return cells


def cleaning(function, size, events=timed_events):
    """flowCut needs over 1,500 events, so 10k are 4 samples, and 1,000 have 2M."""
    import peacoqc
    import polars

    size = (
        Size(size.cells, 4)
        if size.cells < 16_000
        else Size(max(size.cells, 2000 * size.samples), size.samples)
    )
    cells = events(size)
    names = list(cells.var_names)
    markers = [name for name in names[:-1] if "SC-" not in name]
    frames = [polars.DataFrame(part, names, orient="row") for part in np.split(cells.X, size.samples)[:100]]
    ranges = {name: (cells.X[:, at].min(), cells.X[:, at].max()) for at, name in enumerate(names[:-1])}
    return Race(
        lambda: function(cells),
        lambda: [peacoqc.run_qc(frame, markers, ranges) for frame in frames],
        their_share=len(frames) / size.samples,
    )


for name in "flowcut", "quality_control":
    case(f"pp.{name}", "peacoqc-rs", ALL)(partial(cleaning, getattr(ck.pp, name)))

case("pp.quality_control, raw flow", "peacoqc-rs", ALL)(
    partial(cleaning, ck.pp.quality_control, events=raw_events)
)


@case("get.cleaning_gates", sizes=ALL)
def cleaning_gates(size):
    ck.pp.quality_control(cells := raw_events(size), flowcut=False)
    return Race(lambda: ck.get.cleaning_gates(cells))


@case("pl.cleaning_gates")
def drawn_gates(size):
    ck.pp.quality_control(cells := raw_events(size), flowcut=False)
    return Race(rendered(ck.pl.cleaning_gates, cells))


def after_cleaning(function, size):
    ck.pp.quality_control(cells := timed_events(size))
    return Race(lambda: function(cells))


for name in "flowcut", "event_filters", "quality_summary", "sample_quality", "marker_shifts", "plate":
    case(f"get.{name}", sizes=ALL)(partial(after_cleaning, getattr(ck.get, name)))


@case("pp.store_quality", sizes=ALL)
def store_quality(size):
    ck.pp.quality_control(cells := timed_events(size))
    summary = ck.get.quality_summary(cells)
    return Race(lambda: ck.pp.store_quality(cells, [summary]))


def by_sample(cells):
    return cells.to_df().groupby(cells.obs["sample"].array, observed=True)


@case("get.marker_quantiles", "numpy", ALL)
def marker_quantiles(size):
    cells = study(size)
    return Race(
        lambda: ck.get.marker_quantiles(cells),
        lambda: [np.quantile(part, LEVELS, axis=0) for _, part in by_sample(cells)],
    )


@case("get.marker_densities", "statsmodels", ALL)
def marker_densities(size):
    from statsmodels.nonparametric.api import KDEUnivariate

    cells = study(size)
    parts = np.split(cells.X.astype(float), size.samples)[:100]
    return Race(
        lambda: ck.get.marker_densities(cells),
        lambda: [KDEUnivariate(values).fit(gridsize=512) for part in parts for values in part.T],
        their_share=len(parts) / size.samples,
    )


@case("get.sample_mds", "pandas, scikit-learn", ALL)
def sample_mds(size):
    from sklearn.decomposition import PCA

    cells = study(size)
    return Race(lambda: ck.get.sample_mds(cells), lambda: PCA(2).fit_transform(by_sample(cells).median()))
