"""Quality control, and each sample's distributions."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks.speed._race import ALL, Race, Size, case, study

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


def cleaning(function, size):
    """flowCut needs over 1,500 events, so 10k are 4 samples, and 1,000 have 2M."""
    import peacoqc
    import polars

    size = (
        Size(size.cells, 4)
        if size.cells < 16_000
        else Size(max(size.cells, 2000 * size.samples), size.samples)
    )
    cells = timed_events(size)
    markers, names = list(cells.var_names[:-1]), list(cells.var_names)
    frames = [polars.DataFrame(part, names, orient="row") for part in np.split(cells.X, size.samples)[:100]]
    ranges = {name: (cells.X[:, at].min(), cells.X[:, at].max()) for at, name in enumerate(markers)}
    return Race(
        lambda: function(cells),
        lambda: [peacoqc.run_qc(frame, markers, ranges) for frame in frames],
        their_share=len(frames) / size.samples,
    )


for name in "flowcut", "quality_control":
    case(f"pp.{name}", "peacoqc-rs", ALL)(partial(cleaning, getattr(ck.pp, name)))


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
