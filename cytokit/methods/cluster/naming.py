"""Names for clusters, from the markers that set them apart."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.cluster.typical_cells import NEGATIVE, POSITIVE

_SIGNS = ("-", "dim", "+")
#: The share of all cells from which a pile at a detector's limit is a bright population.
_BRIGHT = 0.05


def marker_names(levels: np.ndarray, markers: Sequence[str]) -> list[str]:
    """Give each cluster a unique name such as ``CD20+ IgM+ CD3-``.

    ``levels`` is clusters x markers, as `profiles` scales them. A name starts with
    up to three positive markers, the most specific first, and then takes the markers that tell the cluster
    from every other one that the name would fit too.
    """
    signs = np.digitize(levels, [NEGATIVE, POSITIVE])
    return _numbered([_name(cluster, levels, signs, markers) for cluster in range(len(levels))])


def type_names(
    types: Sequence[str | None], sizes: np.ndarray, levels: np.ndarray, markers: Sequence[str]
) -> list[str]:
    """Name clusters by their cell types, with the markers that tell apart those of one type.

    A cluster without a type is named by its markers alone.
    """
    signs, names = np.digitize(levels, [NEGATIVE, POSITIVE]), []
    for cluster, kind in enumerate(types):
        if kind is None:
            names.append(_name(cluster, levels, signs, markers))
            continue
        alike = np.array([other == kind and at != cluster for at, other in enumerate(types)])
        alike &= sizes > sizes[cluster] / 10  # a far smaller one says how it differs
        words = _written(_telling_apart(cluster, alike, levels, signs, {}, 3), markers)
        names.append(f"{kind} ({words})" if words else kind)
    return _numbered(names)


def pile_names(
    values: np.ndarray, groups: np.ndarray, weights: np.ndarray, markers: Sequence[str]
) -> dict[int, str]:
    """Name the clusters that are mostly events with no signal, or at the top of a marker's scale."""
    piles = {f"off scale in {markers[at]}": values[:, at] == top for at, top in enumerate(values.max(axis=0))}
    # One or two rows are at the top of any scale.
    piles = {
        name: rows
        for name, rows in piles.items()
        if rows.sum() > 2 and weights @ rows < _BRIGHT * weights.sum()
    }
    piles["no signal"] = ~values.any(axis=1)
    halves = group_sizes(groups, groups.max() + 1, weights) / 2
    return {
        int(cluster): name
        for name, rows in piles.items()
        for cluster in np.flatnonzero(group_sizes(groups[rows], len(halves), weights[rows]) > halves)
    }


def _numbered(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    for cluster, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            names[cluster] = f"{name} ({seen[name]})"
    return names


def _name(cluster: int, levels: np.ndarray, signs: np.ndarray, markers: Sequence[str]) -> str:
    own, sign = levels[cluster], signs[cluster]
    # Brightness counts as well as specificity: CD3 belongs in a T cell's name even among many T cells.
    merit = own - 0.75 * levels.mean(axis=0)
    telling = (sign == 2) & ((signs == 2).sum(axis=0) <= max(1, 0.75 * len(levels)))  # not CD45
    words = {at: "+" for at in np.argsort(-merit, kind="stable") if telling[at]}
    words = dict(list(words.items())[:3])
    alike = np.arange(len(levels)) != cluster
    alike &= (signs[:, list(words)] == 2).all(axis=1)
    words = _telling_apart(cluster, alike, levels, signs, words, 5)
    for at in np.argsort(merit, kind="stable"):  # fill a short name with what the cluster most lacks
        if len(words) < 3 and sign[at] < 2:
            words.setdefault(at, _SIGNS[sign[at]])
    return _written(words, markers) or "all positive"


def _telling_apart(
    cluster: int, alike: np.ndarray, levels: np.ndarray, signs: np.ndarray, words: dict, most: int
) -> dict[int, str]:
    """Add the markers that tell a cluster from some that are alike, until there are ``most`` words."""
    own, sign = levels[cluster], signs[cluster]
    while alike.any() and len(words) < most:
        gaps = np.abs(levels[alike] - own)
        differs = (signs[alike] != sign) & (gaps > 0.15)
        if not differs.any():
            # Degrees are told only of a marker that the cluster has: "hi" among negatives would mislead.
            least = gaps.min(axis=0) * (sign > 0)
            if least[at := int(least.argmax())] > 0.05:
                above = own[at] > levels[alike, at]
                words[at] = "hi" if above.all() else "int" if above.any() else "lo"
            break
        at = int((gaps * differs).sum(axis=0).argmax())
        words[at] = _SIGNS[sign[at]]
        alike[alike] = ~differs[:, at]
    return words


def _written(words: Mapping[int, str], markers: Sequence[str]) -> str:
    ordered = sorted(words.items(), key=lambda word: word[1] == "-")
    return " ".join(f"{markers[at]}{suffix}" for at, suffix in ordered)
