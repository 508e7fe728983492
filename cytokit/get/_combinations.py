"""The cells with each combination of some gates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._study.combinations import combined
from cytokit.get._gates import gated_pieces, gates
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.membership import unpack
from cytokit.methods.stimulation import combination_names, combinations


def combination_counts(
    adata: AnnData, populations: Sequence[Name], *, parent: Name | None = None, key: str = "gate"
) -> AnnData:
    """Count each sample's cells with every combination of some gates, such as those of cytokines.

    Parameters
    ----------
    adata
        Cells after ``ck.tl.gate``, or their supercells.
    populations
        Up to 12 gated populations, as in ``["IFNg+", "IL2+", "TNF+"]``.
    parent
        The population to count within. By default, the nearest that holds them all.
    key
        The ``key_added`` of ``ck.tl.gate``.

    Returns
    -------
    An AnnData of samples by combinations, named as in ``IFNg+ IL2- TNF+``, for ``ck.tl.responses``. Its
    ``obs`` has the sample sheet and ``total``, the parent's cells. Samples that lack a gate are left out.
    """
    tree, samples = gates(adata, key=key), adapter.samples(adata)
    within, paths, names = combined(tree, populations, parent)
    signs, bits = combinations(len(paths)), [(), *tree.paths]
    cells, packed = gated_pieces(adata, tree, key)
    inside = np.flatnonzero(unpack(packed, bits.index(within)))
    places, packed = samples.codes[cells.rows][inside].astype(np.intp), packed[inside]
    for path in paths:
        places = 2 * places + ~unpack(packed, bits.index(path))
    counts = np.bincount(places, cells.weights[inside], len(samples.categories) * len(signs)).reshape(
        -1, len(signs)
    )
    sheet = adapter.sample_table(adata)
    sheet = sheet.loc[[sample for sample in sheet.index if tree.gates_of(sample).keys() >= set(paths)]]
    counts = counts[samples.categories.get_indexer(sheet.index)].round().astype(np.int64)
    obs = sheet.reset_index().assign(total=counts.sum(axis=1))
    obs.index = pd.Index(obs[schema.SAMPLE].to_list())
    return AnnData(counts, obs, pd.DataFrame(index=combination_names(names, signs)))
