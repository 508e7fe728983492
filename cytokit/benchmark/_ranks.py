"""Rank sums, as Liu et al. 2025 use them for clustering and for auto-gating."""

from collections.abc import Iterable, Mapping

import pandas as pd


def rank_sums(methods: Iterable[str], criteria: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Rank within each column of each methods x trials table, again by the mean of those, and add up.

    A method without a score comes last. A trial or criterion in which none has one is passed over.
    """
    table = pd.DataFrame(index=pd.Index(list(methods), name="method"))
    for title, trials in criteria.items():
        if not (scored := trials.dropna(axis=1, how="all")).empty:
            table[title] = scored.round(9).rank(ascending=False, na_option="bottom").mean(axis=1).rank()
    table["rank_sum"] = table.sum(axis=1)
    table["overall"] = table["rank_sum"].rank(method="min").astype(int)
    return table.sort_values("overall", kind="stable")
