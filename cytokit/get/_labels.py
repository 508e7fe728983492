"""What lies behind a column of named cells."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.errors import InputError
from cytokit._core.labellings import LabelModel, kept_model
from cytokit.methods.blocks.agreement import contingency

UNKNOWN = "(unknown)"


def label_model(adata: AnnData, key: str = "cell_type") -> LabelModel:
    """Get the model that named the cells, to save it or to apply it with ``ck.tl.assign_labels``.

    Parameters
    ----------
    adata
        Labelled by ``ck.tl.autogate``, ``annotate`` or ``transfer_labels``.
    key
        The column of labels.

    Returns
    -------
    The model. Its ``save(path)`` writes a file that ``ck.io.read_model`` opens.
    """
    model = kept_model(adata, key)
    if model.estimator is None:
        raise InputError(f"obs[{key!r}] came from another library's classifier, which cytokit cannot store.")
    return model


def marker_matches(adata: AnnData, key: str = "cell_type") -> pd.DataFrame:
    """List the markers that were paired with the reference's or the table's, and those that were dropped.

    Parameters
    ----------
    adata, key
        As in `label_model`.

    Returns
    -------
    A row for each marker: its name here (``marker``), its name there (``reference``), and the kind of
    ``match``: ``name``, ``spelling``, ``tag``, ``synonym``, ``copy``, ``channel``, ``map`` or ``dropped``.
    """
    return kept_model(adata, key).matches


def confusion(adata: AnnData, label_key: str, key: str) -> pd.DataFrame:
    """Count how the cells of each true population were labelled. Cells without a true label are left out.

    Parameters
    ----------
    adata
        Cells or supercells.
    label_key, key
        The columns of true labels and of those that were given.

    Returns
    -------
    Cells, as true populations x labels. Labels that are true populations come first and in the same order,
    and ``"(unknown)"`` last.
    """
    rows, columns = adapter.categorical(adata, label_key), adapter.categorical(adata, key)
    names = [*columns.categories, UNKNOWN]
    codes = np.where(columns.codes < 0, len(names) - 1, columns.codes.astype(int))
    counts = contingency(rows.codes, codes, adapter.weights(adata), max(len(rows.categories), len(names)))
    table = pd.DataFrame(counts[: len(rows.categories), : len(names)], rows.categories, names)
    table = table[table.any(axis=1)]
    others = [name for name in names[:-1] if name not in table.index and table[name].any()]
    others.sort(key=lambda name: table[name].argmax())  # beside the population that they mostly hold
    shared = [name for name in table.index if name in names]
    return table[[*shared, *others, UNKNOWN]].rename_axis(index=label_key, columns=key)
