"""Reading a study's batches, conditions and controls, and refusing a layout that cannot be corrected."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Selection
from cytokit._core.errors import InputError, listing
from cytokit._study.design import condition_column
from cytokit.methods.batch import Correction, GaussNorm, Layout

AUTO = "auto"
MAX_BATCHES = 2000
#: A column of numbers with more values than this is a measurement, such as age, and not a set of groups.
_MOST_NUMBERED_GROUPS = 6
_NOT_A_CONTROL = {"", "-", "0", "0.0", "false", "n", "na", "n/a", "nan", "no", "none", "other"}


def read_batches(adata: AnnData, batch_key: str, rows: np.ndarray | slice) -> pd.Categorical:
    """Give the batch of some cells, all of which must have one."""
    batches = adapter.categorical(adata, batch_key)[rows]
    if (unnamed := batches.isna()).any():
        raise InputError(
            f"obs[{batch_key!r}] is missing for {unnamed.sum():,} cells, of sample "
            f"{listing(adapter.samples(adata)[rows][unnamed].unique())}. Name their batch, or use mask_obs=."
        )
    batches = adapter.used_labels(batches)
    if len(batches.categories) > MAX_BATCHES:
        raise InputError(
            f"obs[{batch_key!r}] has {len(batches.categories):,} values, and at most {MAX_BATCHES:,} batches "
            "can be corrected. Check that it is the column of batches."
        )
    return batches


def rows_by_label(labels: pd.Categorical) -> dict[str, np.ndarray]:
    """List the rows of each label that occurs."""
    groups = adapter.group_rows(labels).items()
    return {name: np.arange(at.start, at.stop) if isinstance(at, slice) else at for name, at in groups}


def read_layout(
    adata: AnnData, cells: Selection, batch_key: str, estimator: Correction, keys: dict[str, str | None]
) -> Layout:
    """Gather what an estimator can use. ``keys`` names the ``condition``, ``control`` and ``cluster``."""
    batches = read_batches(adata, batch_key, cells.rows)
    labels: dict[str, pd.Categorical] = {}
    for kind in "control", "cluster":
        if (key := keys[kind]) is not None:
            if kind not in estimator.accepts:
                raise InputError(f"The method {estimator.name!r} takes no {kind}_key=. Leave it out.")
            labels[kind] = adapter.categorical(adata, key)[cells.rows]
    if "control" in labels:
        names = labels["control"].categories
        labels["control"] = labels["control"].set_categories(
            [name for name in names if name.strip().lower() not in _NOT_A_CONTROL]
        )

    key, guessed = keys["condition"], keys["condition"] == AUTO
    if guessed:
        # Normalising sample by sample is a choice that no condition could ever pass.
        by_sample = batch_key == schema.SAMPLE or (
            isinstance(estimator, GaussNorm) and len(batches.categories) == len(cells.by_sample)
        )
        key = None if by_sample else condition_column(adata.obs.columns.drop(batch_key))
    if key is not None:
        conditions = adapter.used_labels(adapter.categorical(adata, key)[cells.rows])
        measured = _is_measured(adata.obs[key], conditions)
        if not estimator.is_fitted:
            _refuse_confounding(batches, conditions, measured, batch_key, key)
        if "condition" in estimator.accepts and not measured and (estimator.protects_unasked or not guessed):
            labels["condition"] = conditions

    roles = adapter.channel_roles(adata)[adapter.marker_columns(adata, cells.markers)]
    is_type = np.isin(roles, schema.TYPE_ROLES)
    lineage = is_type if 0 < is_type.mean() < 1 else slice(None)
    return Layout(batches, rows_by_label(batches), cells.weights, cells.markers, labels, lineage)


def require_correctable(samples: pd.DataFrame, batch_key: str) -> None:
    """Refuse, from the sheet alone, the batches that `read_layout` would refuse after all the files."""
    if batch_key != schema.SAMPLE and (key := condition_column(samples.columns.drop(batch_key))):
        batches, conditions = (
            pd.Categorical(samples[name]).remove_unused_categories() for name in (batch_key, key)
        )
        _refuse_confounding(batches, conditions, _is_measured(samples[key], conditions), batch_key, key)


def _is_measured(column: pd.Series, levels: pd.Categorical) -> bool:
    return pd.api.types.is_numeric_dtype(column) and len(levels.categories) > _MOST_NUMBERED_GROUPS


def _refuse_confounding(
    batches: pd.Categorical, conditions: pd.Categorical, measured: bool, batch_key: str, condition_key: str
) -> None:
    """Refuse conditions that no chain of shared batches links, or a measurement that no batch varies."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    if len(conditions.categories) < 2 or len(batches.categories) < 2:
        return
    known = conditions.codes >= 0
    shape = len(conditions.categories), len(batches.categories)
    occurs = csr_array((np.ones(known.sum(), bool), (conditions.codes[known], batches.codes[known])), shape)
    n_sets, sets = connected_components(occurs @ occurs.T, directed=False)
    if n_sets == 1 or (measured and n_sets < len(sets)):
        return
    apart = sets == np.bincount(sets).argmin()
    raise InputError(
        f"obs[{batch_key!r}] is confounded with obs[{condition_key!r}]: "
        f"{listing(conditions.categories[apart], 5)} occurs only in batch "
        f"{listing(batches.categories[apart @ occurs > 0], 5)}, which holds none of "
        f"{listing(conditions.categories[~apart], 5)}. A difference between those batches cannot be told "
        "from one between the conditions, and correcting it would erase both. Run the conditions together in "
        "a batch, or leave those samples out. If this is not the comparison that you will test, name the "
        "right column as condition_key=, or pass condition_key=None; in a run, "
        "batch=False corrects nothing."
    )
