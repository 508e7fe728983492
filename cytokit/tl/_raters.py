"""Several raters' labels for the same cells."""

from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import TypeAlias

from anndata import AnnData

from cytokit._core import adapter, colours, provenance
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit.methods.gates.raters import RaterAgreement, Votes

Raters: TypeAlias = Sequence[str] | Mapping[str, str | Sequence[str]]

MAX_LABELS = 2000


def compare_raters(adata: AnnData, raters: Raters, *, mask_obs: Mask = None) -> RaterAgreement:
    """Measure how far raters agree, as in Liu et al. (2025), Briefings in Bioinformatics 26:bbae633.

    Leaving a cell ungated is a decision too, so a missing label counts as a label. Kappa matches
    populations by name; the adjusted Rand index over all labels does not need the same names.

    Parameters
    ----------
    adata
        Cells or supercells.
    raters
        For each rater an ``obs`` column, or the ``key_added`` of their ``ck.tl.gate``, which stands for all
        its layers; or a dict from each rater to their columns, coarse to fine.
    mask_obs
        Compare only these cells, such as one sample's.

    Returns
    -------
    The tables ``pairs`` and ``populations``, with ``matrix()`` and ``linkage()`` of the raters.
    ``ck.pl.rater_agreement`` draws it.

    Examples
    --------
    Here the two "raters" are the true populations and the atlas.

    >>> cells = ck.datasets.example()
    >>> ck.tl.annotate(cells)
    >>> agreement = ck.tl.compare_raters(cells, ["label", "cell_type"])
    >>> pairs = agreement.pairs
    """
    rows = adapter.mask_rows(adata, mask_obs)
    if not len(weights := adapter.weights(adata)[rows]):
        raise InputError("There are no cells to compare. Check mask_obs.")
    layers = [
        Votes({rater: codes[rows] for rater, codes in votes.codes.items()}, votes.names)
        for votes in _votes(adata, raters)
    ]
    agreement = RaterAgreement.of(layers, weights)
    table = agreement.populations
    if len(lone := table["population"][(table["n_a"] == 0) | (table["n_b"] == 0)].unique()):
        logger.warning(
            "Not every rater has cells in %s, so kappa is 0 there. Are the names the same?", listing(lone)
        )
    return agreement


def consensus(
    adata: AnnData,
    raters: Raters,
    *,
    min_share: float = 0.5,
    key_added: str = "consensus",
    copy: bool = False,
) -> AnnData | None:
    """Label each cell by the raters' vote, in which leaving it ungated is a vote too.

    Parameters
    ----------
    adata, raters
        As in `compare_raters`.
    min_share
        The share of the raters that must agree; 1 keeps only unanimous labels. A tie never wins.
    key_added
        The name of the result.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``obs["consensus"]``, missing where no population won, and ``obs["consensus_score"]``, the share of
    the commonest vote. With several layers, ``obs["consensus_layer1"]``, ``["consensus_layer1_score"]``, ...

    Examples
    --------
    Three raters put the edge of one gate in different places.

    >>> cells = ck.datasets.example()
    >>> raters = {"ann": 1.5, "bo": 2.0, "cy": 3.5}
    >>> for rater, edge in raters.items():
    ...     tree = ck.methods.gates.GateTree()
    ...     _ = tree.add("T", ck.methods.gates.Rectangle({"CD3": (edge, None)}))
    ...     ck.tl.gate(cells, tree, key_added=rater)
    >>> ck.tl.consensus(cells, list(raters))
    """
    if not 0 <= min_share <= 1:
        raise InputError(f"min_share= takes a share from 0 to 1, not {min_share}.")
    adata = adapter.writable(adata, copy, key_added)
    layers = _votes(adata, raters)
    keys = [f"{key_added}_layer{n + 1}" for n in range(len(layers))] if len(layers) > 1 else [key_added]
    for key, votes in zip(keys, layers, strict=True):
        labels, shares = votes.consensus(min_share)
        colours.write_labels(adata, key, labels)
        adata.obs[f"{key}_score"] = shares
    wrote = f"{', '.join(f'obs[{key!r}]' for key in keys)}, by the vote of {len(raters)} raters"
    provenance.record(adata, f"consensus:{key_added}", wrote, raters=list(raters), min_share=min_share)
    return adata if copy else None


def _votes(adata: AnnData, raters: Raters) -> list[Votes]:
    """Gather the layers that every rater has."""
    named = raters if isinstance(raters, Mapping) else {key: key for key in raters}
    if isinstance(raters, str) or len(named) < 2:
        raise InputError("raters= takes two or more obs columns, as in ['rater1', 'rater2'].")
    columns = {
        str(rater): _layers(adata, keys) if isinstance(keys, str) else keys for rater, keys in named.items()
    }
    if len(depths := {len(keys) for keys in columns.values()}) > 1:
        logger.warning(
            "The raters have %d to %d layers; only those that all have are used.", min(depths), max(depths)
        )
    layers = [
        Votes.of({rater: adapter.categorical(adata, keys[at]) for rater, keys in columns.items()})
        for at in range(min(depths))
    ]
    if not layers or any(len(votes.names) > MAX_LABELS for votes in layers):
        raise InputError(
            f"Each rater needs a column of population names, with {MAX_LABELS} names at most in all."
        )
    return layers


def _layers(adata: AnnData, key: str) -> list[str]:
    layers = takewhile(adata.obs.__contains__, (f"{key}_layer{number}" for number in count(1)))
    return [key] if key in adata.obs else list(layers) or [key]
