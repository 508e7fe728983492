"""The table that goes into Prism or a spreadsheet: counts, percentages and intensities by sample."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, missing
from cytokit._core.log import logger
from cytokit._study.design import uncorrected_layer
from cytokit._study.positivity import marker_calls
from cytokit._study.tally import Tally, deviations, medians, tally
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.positivity import NEGATIVE, POSITIVE
from cytokit.methods.stats.spread import group_order_statistics

Statistic: TypeAlias = Literal[
    "median", "mean", "geometric_mean", "sd", "robust_sd", "cv", "percent_positive"
]

Thresholds: TypeAlias = Mapping[str, float] | pd.Series | pd.DataFrame | None

HEADINGS = {
    "median": "median",
    "mean": "mean",
    "geometric_mean": "geometric mean",
    "sd": "sd",
    "robust_sd": "robust sd",
    "cv": "CV",
    "percent_positive": "% positive",
}


def population_summary(
    adata: AnnData,
    groupby: str | Sequence[str],
    *,
    statistics: Sequence[Statistic] | None = None,
    markers: Markers = None,
    layer: str | None = None,
    thresholds: Thresholds = None,
    wide: bool = True,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Make the table for Prism or a spreadsheet: each population's count, percentages and MFIs by sample.

    Parameters
    ----------
    groupby
        ``"gate"`` for every gate of ``ck.tl.gate``, or one or more ``obs`` columns of populations, coarse
        to fine. A gate's parent is the gate above it. Any other population's is its label in the column
        before, else a cell type's lineage, else all cells.
    statistics
        What to report of each marker. By default all of these or, for supercells, which have kept nothing
        else, the mean. Pass ``()`` for counts and percentages alone.

        - ``"median"``, ``"mean"`` and ``"sd"``;
        - ``"geometric_mean"``, of the values above zero;
        - ``"robust_sd"``: 1.4826 times the median absolute deviation from the median;
        - ``"cv"``: the SD as a percentage of the mean, where that is above zero;
        - ``"percent_positive"``: the cells above the marker's threshold.
    markers
        By default every type and state marker.
    layer
        By default the instrument's units, as FlowJo reports them: the compensated values, or else the raw
        ones. Name ``"arcsinh"`` for values on that scale.
    thresholds
        Where each marker turns positive, on the scale of ``X`` before any batch correction. Markers that
        are not named get NaN. By default, the table of :func:`marker_calls`: one threshold a marker for the
        whole study. A marker whose cells are all of one kind gets 0 or 100, and one that is unclear NaN.
    wide
        ``False`` gives a row per sample and population, with a column per measurement.

    Returns
    -------
    A row per sample: the sheet's columns, then for each population ``CD4 T | count``,
    ``CD4 T | % of parent``, ``CD4 T | % of total`` and columns such as ``CD4 T | median pS6``. A name that
    occurs under several parents, or in several columns, is written with its parent, as ``CD4 T/Ki67+``, or
    its column. ``attrs`` has the ``layer`` and the ``thresholds``.
    """
    keys = [groupby] if isinstance(groupby, str) else list(groupby)
    if not keys:
        raise InputError("groupby is empty. Name at least one obs column of populations.")
    wanted = _statistics(adata, statistics)
    columns = adapter.marker_columns(adata, markers, schema.MARKER_ROLES) if wanted else np.empty(0, int)
    layer = layer or (_instrument_layer(adata) if wanted else None)
    cuts = positive_above(adata, columns, thresholds) if "percent_positive" in wanted else None
    measures = ["% of parent", "% of total"]
    measures += [f"{HEADINGS[name]} {marker}" for name in wanted for marker in adata.var_names[columns]]
    tables, taken = [], set()
    for key, coarser in zip(keys, [None, *keys], strict=False):
        cells = tally(adata, key, mask_obs, coarser=coarser)
        shares = 100 * np.dstack([cells.shares("parent"), cells.frequencies])
        values = np.dstack([shares, *_intensities(cells, wanted, columns, layer, cuts)])
        names = [f"{key}: {name}" if name in taken else name for name in cells.populations]
        taken.update(names)
        tables.append((_wide if wide else _long)(cells, names, measures, values))
    sheet = adapter.sample_table(adata).drop(columns=keys, errors="ignore").loc[cells.samples]
    if wide:
        table = pd.concat([sheet, *tables], axis=1)
    else:
        rows = pd.concat(tables)
        sheet = sheet.drop(columns=rows.columns, errors="ignore").loc[rows.index]
        table = pd.concat([sheet.reset_index(), rows.reset_index(drop=True)], axis=1)
    table.attrs.update(layer=layer, thresholds={} if cuts is None else cuts.dropna().to_dict())
    return table


def _statistics(adata: AnnData, statistics: Sequence[str] | None) -> list[str]:
    if statistics is None:
        return ["mean"] if (adapter.weights(adata) != 1).any() else list(HEADINGS)
    wanted = [statistics] if isinstance(statistics, str) else list(dict.fromkeys(statistics))
    if unknown := [name for name in wanted if name not in HEADINGS]:
        raise missing("statistic", unknown[0], HEADINGS)
    return wanted


def _instrument_layer(adata: AnnData) -> str | None:
    """Name the last layer before the values were put on a scale."""
    layer = layers.layer_before(adata, schema.SCALES[0])
    if layer is None and set(schema.SCALES) & set(adata.layers):
        logger.warning(
            "There is no raw or compensated layer, so intensities are on the scale of X, not MFIs."
        )
    return layer


def positive_above(adata: AnnData, columns: np.ndarray, given: Thresholds) -> pd.Series:
    """Give each marker its threshold: infinite if all cells are of one kind, and NaN if that is not known."""
    if given is None:
        given = marker_calls(adata, uncorrected_layer(adata))
    if isinstance(given, pd.DataFrame):
        if not {"call", "threshold"} <= set(given):
            raise InputError("A table of thresholds needs the columns 'call' and 'threshold', by marker.")
        given = given["threshold"].fillna(given["call"].map({NEGATIVE: np.inf, POSITIVE: -np.inf}))
    cuts = np.full(adata.n_vars, np.nan)
    places = {name: at for at, name in enumerate(adata.var_names)}
    for marker, value in given.items():
        if not isinstance(value, Real):
            raise InputError(f"The threshold of {marker!r} must be a number, not {value!r}.")
        cuts[places[marker] if marker in places else adapter.marker_columns(adata, str(marker))] = value
    return pd.Series(cuts[columns], adata.var_names[columns])


def _intensities(
    cells: Tally, wanted: list[str], columns: np.ndarray, layer: str | None, cuts: pd.Series | None
) -> list[np.ndarray]:
    """Give samples x populations x markers for each statistic."""
    if not wanted:
        return []
    values = adapter.matrix(cells.adata, layer)
    found = {"mean": cells.means(values, columns)}
    if others := [HEADINGS[name] for name in wanted if name != "mean"]:
        cells.warn_of_supercells(", ".join(others))
    if {"robust_sd", "geometric_mean"} & set(wanted):
        three = np.split(cells.reduce(values.take(columns, axis=1), group_order_statistics), 3, axis=2)
        found["median"], found["robust_sd"], found["geometric_mean"] = three
    elif "median" in wanted:
        found["median"] = cells.reduce(values.take(columns, axis=1), medians)
    if {"sd", "cv"} & set(wanted):
        found["sd"] = cells.reduce(values, deviations)[..., columns]
        found["cv"] = 100 * found["sd"] / np.where(found["mean"] > 0, found["mean"], np.nan)
    if cuts is not None:
        scaled = adapter.matrix(cells.adata, uncorrected_layer(cells.adata))
        limits = np.zeros(scaled.shape[1], scaled.dtype if scaled.dtype.kind == "f" else float)
        limits[columns] = cuts
        above = cells.reduce((scaled > limits).view(np.uint8), group_means)[..., columns]
        found["percent_positive"] = np.where(cuts.isna(), np.nan, 100 * above)
    return [found[name].swapaxes(0, 1) for name in wanted]


def _wide(cells: Tally, names: list[str], measures: list[str], values: np.ndarray) -> pd.DataFrame:
    """Lay samples x populations x measures side by side, with each population's whole count first."""
    count_titles = [f"{name} | count" for name in names]
    titles = [f"{name} | {measure}" for name in names for measure in measures]
    parts = (
        pd.DataFrame(cells.whole_counts, cells.samples, count_titles),
        pd.DataFrame(values.reshape(len(values), -1), cells.samples, titles),
    )
    population = np.arange(len(names))
    order = np.argsort(np.append(population, population.repeat(len(measures))), kind="stable")
    return pd.concat(parts, axis=1).iloc[:, order]


def _long(cells: Tally, names: list[str], measures: list[str], values: np.ndarray) -> pd.DataFrame:
    n_samples = len(cells.samples)
    first = {
        "population": names * n_samples,
        "parent": np.tile(cells.denominators("parent"), n_samples),
        "count": cells.whole_counts.ravel(),
    }
    parts = pd.DataFrame(first), pd.DataFrame(values.reshape(-1, len(measures)), columns=measures)
    return pd.concat(parts, axis=1).set_axis(cells.samples.repeat(len(names)))
