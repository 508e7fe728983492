"""The cell types that the atlas found, and the grounds for each."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance
from cytokit._core.errors import InputError
from cytokit._core.labellings import LabelModel
from cytokit._study.atlas import atlas_labels, atlas_model, with_subsets
from cytokit.methods.annotate.atlas.panel import EITHER
from cytokit.methods.blocks.groups import group_sizes


def cell_types(adata: AnnData, key: str = "cell_type") -> pd.DataFrame:
    """Get the tree of the cell types that the atlas found, and what would take each further.

    Parameters
    ----------
    adata
        Cells or supercells, named by ``ck.tl.annotate`` without a table.
    key
        The column that it wrote.

    Returns
    -------
    A row for each type that has cells, parents first. ``parent`` is missing at the top, and ``n_cells``
    includes a type's subsets. ``lineage`` is its name in ``obs["lineage"]``. ``ontology`` and
    ``ontology_name`` give the nearest term of the Cell Ontology. ``definition`` has the markers that decided,
    ``deeper`` those that would tell more subsets, and ``source`` the literature. ``attrs["untested"]`` gives
    the markers that are lacking for each lineage that the panel cannot find at all.
    """
    model = _atlas_model(adata, key)
    types, layer = model.estimator.types_, provenance.steps(adata).get(f"annotate:{key}", {}).get("layer")
    codes = atlas_labels(adata, key, model.estimator, layer).codes
    sizes = with_subsets(types, group_sizes(codes, len(types), adapter.weights(adata)))
    evidence = _evidence(model)
    terms = (evidence["marker"] + evidence["level"]).groupby([evidence["cell_type"], evidence["definition"]])
    terms, ontology = terms.agg(" ".join), [text.partition(" ") for text in types["ontology"]]
    table = pd.DataFrame(
        {
            "parent": types["parent"].where(types["parent"] != ""),
            "lineage": types["lineage"],
            "n_cells": sizes.round().astype(int),
            "ontology": [identifier for identifier, _, _ in ontology],
            "ontology_name": [name for _, _, name in ontology],
            "definition": [" or ".join(terms.get(name, ["none of its siblings"])) for name in types.index],
            "deeper": types["deeper"],
            "source": types["source"],
        }
    )[sizes > 0]
    table.attrs["untested"] = {name: " and ".join(needs) for name, needs in model.estimator.untested_.items()}
    return table


def cell_type_evidence(adata: AnnData, key: str = "cell_type") -> pd.DataFrame:
    """List the markers and thresholds that decided each of the atlas's cell types.

    Parameters
    ----------
    adata, key
        As in `cell_types`.

    Returns
    -------
    A row for each ``marker`` of each ``definition`` of a ``cell_type``, with the ``level`` asked of it.
    The cells lie ``above`` a threshold, ``below`` one, or both, on the scale of the values that were named.
    A subset is exactly these gates within its parent. A lineage also weighs its other markers, so a few of
    its cells lie outside.
    """
    evidence = _evidence(_atlas_model(adata, key))
    return evidence[evidence["cell_type"].isin(cell_types(adata, key).index)].reset_index(drop=True)


def _evidence(model: LabelModel) -> pd.DataFrame:
    rows = model.estimator.evidence_.query("level != @EITHER", local_dict={"EITHER": EITHER})
    limits = rows[["low", "high"]].astype(float).replace([np.inf, -np.inf], np.nan)
    return pd.DataFrame(
        {
            "cell_type": model.populations[rows["type"].to_numpy(int)],
            "definition": rows["definition"].to_numpy(int) + 1,
            "marker": model.markers[rows["column"].to_numpy(int)].astype(object),
            "level": rows["level"].to_numpy(object),
            "above": limits["low"].to_numpy(),
            "below": limits["high"].to_numpy(),
        }
    )


def _atlas_model(adata: AnnData, key: str) -> LabelModel:
    if model := atlas_model(adata, key):
        return model
    raise InputError(
        f"obs[{key!r}] does not come from the atlas. Run ck.tl.annotate(adata), without a table."
    )
