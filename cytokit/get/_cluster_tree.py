"""The spanning tree of fine clusters."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.clusterings import fine_key, kept_fit
from cytokit._core.errors import InputError
from cytokit.methods.blocks.groups import group_sizes


def cluster_tree(adata: AnnData, key: str = schema.CLUSTER) -> pd.DataFrame:
    """Lay out FlowSOM's minimum spanning tree of nodes, or that of another method's finest clusters.

    Parameters
    ----------
    adata
        Clustered by ``ck.tl.cluster``.
    key
        The column that it wrote.

    Returns
    -------
    A row for each fine cluster: ``x`` and ``y`` in a Kamada-Kawai layout, the ``parent`` that it is joined
    to (the root names itself), and the ``n_cells`` in it here.
    """
    import igraph
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree, shortest_path
    from scipy.spatial.distance import cdist

    model = kept_fit(adata, key)
    if len(getattr(model, "centres_", ())) < 3:
        raise InputError(f"{model.name} kept too few centres for a tree. Use method='flowsom'.")
    column = fine_key(key) if model.has_fine_clusters else key
    centres = model.centres_ if model.has_fine_clusters else model.centres_[np.argsort(model.merging_)]
    apart = cdist(centres, centres, getattr(model, "tree_metric", "euclidean"))
    tree = minimum_spanning_tree(apart / (apart.max() or 1) + 1e-3)  # a length of 0 would mean no edge
    parents = np.maximum(breadth_first_order(tree, 0, directed=False)[1], 0)
    # Classical scaling of the paths gives a start from which branches do not cross.
    paths = shortest_path(tree, directed=False, unweighted=True) ** 2
    centred = paths - paths.mean(axis=0) - paths.mean(axis=1)[:, None] + paths.mean()
    spreads, axes = np.linalg.eigh(-centred / 2)
    jitter = np.random.default_rng(0).normal(0, 0.1, (len(axes), 2))
    start = axes[:, -2:] * np.sqrt(np.abs(spreads[-2:])) + jitter
    edges = tree.tocoo()
    graph = igraph.Graph(len(parents), np.column_stack([edges.row, edges.col]).tolist())
    x, y = np.array(graph.layout_kamada_kawai(seed=start.tolist(), weights=edges.data.tolist()).coords).T
    fine = adapter.categorical(adata, column, "Run ck.tl.cluster again.")
    names = pd.Index(np.arange(len(parents)).astype(str), name=column)
    if not fine.categories.isin(names).all():
        raise InputError(f"obs[{column!r}] has been renamed. Cluster again, and put names in another column.")
    sizes = group_sizes(fine.set_categories(names).codes, len(names), adapter.weights(adata))
    return pd.DataFrame({"x": x, "y": y, "parent": names[parents], "n_cells": sizes}, names)
