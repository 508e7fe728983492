"""Stimulation assays: cuts from control tubes, combinations of gates, and tests of a response."""

from collections.abc import Sequence

import numpy as np

from cytokit._core.errors import InputError

#: More gates than this would give thousands of combinations, nearly all of them empty.
MOST_GATES = 12


def negative_edge(values: np.ndarray) -> float:
    """Find where the negative cells of an unstimulated tube end, in linear units.

    A high quantile would land among the few cells that are positive without a stimulus. So the tail is
    followed from further in, as if it fell exponentially, to where one cell in 10,000 is left. It is
    followed from the 90th and 99th percentiles, and from the 50th and 90th, which up to a tenth of positive
    cells cannot move far; the lower answer holds.
    """
    lowest, median, tenth, hundredth = np.quantile(values, [0.25, 0.5, 0.9, 0.99])
    edge = hundredth + 2 * (hundredth - tenth)
    if median > lowest:  # else most cells are a pile of zeros, which says nothing of the tail
        edge = min(edge, tenth + (tenth - median) * np.log(1000) / np.log(5))
    return float(edge)


def combinations(n_gates: int) -> np.ndarray:
    """Give every combination of gates as a row of truth values, from all positive to all negative."""
    if not 1 <= n_gates <= MOST_GATES:
        raise InputError(f"Combine from 1 to {MOST_GATES} gates, not {n_gates}.")
    return (np.arange(2**n_gates)[:, None] >> np.arange(n_gates)[::-1]) % 2 == 0


def combination_names(markers: Sequence[str], signs: np.ndarray) -> list[str]:
    """Name combinations as in ``IFNg+ IL2-``."""
    stems = [marker.removesuffix("+").rstrip() for marker in markers]
    return [
        " ".join(stem + "-+"[sign] for stem, sign in zip(stems, row, strict=True)) for row in signs.tolist()
    ]


def read_combinations(names: Sequence[str]) -> tuple[list[str], np.ndarray] | None:
    """Read markers and signs from names such as ``IFN-g+IL-2-``, in which only the signs differ."""
    if len(set(map(len, names))) != 1:
        return None
    letters = np.array([list(name) for name in names])
    ends = np.flatnonzero((letters != letters[0]).any(axis=0))
    if not len(ends) or not np.isin(letters[:, ends], ["+", "-"]).all():
        return None
    markers = [names[0][start:end].strip() for start, end in zip([0, *ends + 1], ends, strict=False)]
    return markers, letters[:, ends] == "+"


def fisher_greater(
    count: np.ndarray, total: np.ndarray, control_count: np.ndarray, control_total: np.ndarray
) -> np.ndarray:
    """Give Fisher's exact p-values for a larger share than the control's; NaN if neither has such cells."""
    from scipy.stats import hypergeom

    p_values = np.full(count.shape, np.nan)
    at = (count + control_count > 0) & (total > 0) & (control_total > 0)
    p_values[at] = hypergeom.sf(
        count[at] - 1, (total + control_total)[at], (count + control_count)[at], total[at]
    )
    return p_values


def difference_interval(
    count: np.ndarray, total: np.ndarray, control_count: np.ndarray, control_total: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the 95% interval of a difference of shares that Newcombe (1998) builds from Wilson's."""
    from statsmodels.stats.proportion import confint_proportions_2indep

    with np.errstate(invalid="ignore", divide="ignore"):
        return confint_proportions_2indep(count, total, control_count, control_total, method="newcomb")
