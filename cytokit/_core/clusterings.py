"""Where an AnnData keeps the fit behind a column of clusters."""

from typing import Any

import numpy as np
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit._core import provenance, storage
from cytokit._core.errors import InputError


def fine_key(key: str) -> str:
    """Name the column of a clustering's fine clusters."""
    return f"{key}_fine"


def number_key(key: str) -> str:
    """Name the column that keeps clusters' numbers once they have been given names."""
    return f"{key}_number"


def forget_numbers(adata: AnnData, key: str) -> None:
    """Drop the numbers of the clusters that a column held before."""
    if number_key(key) in adata.obs:
        del adata.obs[number_key(key)]


def cluster_labels(numbers: pd.Categorical, labels: pd.Categorical) -> dict[str, str | None]:
    """Give the label that each numbered cluster now has."""
    codes = np.full(len(numbers.categories) + 1, -1)
    codes[numbers.codes] = labels.codes
    names = [*labels.categories, None]
    own = dict(zip(numbers.categories, (names[code] for code in codes), strict=False))
    # A cluster without cells has nothing to show its label but its number.
    return {
        number: label or (number if number in labels.categories else None) for number, label in own.items()
    }


def fingerprint(labels: pd.Categorical) -> str:
    """Sum up which row is in which cluster, as text that no spreadsheet takes for a number."""
    return "k" + xxhash.xxh3_64_hexdigest(labels.codes.astype(np.int32).data)[:10]


def fingerprint_of(adata: AnnData, key: str) -> str | None:
    """Give the `fingerprint` that a column of clusters had when it was made."""
    return provenance.steps(adata).get(f"cluster:{key}", {}).get("fingerprint")


def keep_fit(adata: AnnData, key: str, model: storage.Storable | None) -> None:
    """Keep a fit as the bytes of its saved form. ``None`` forgets an earlier one."""
    saved = np.empty(0, np.uint8) if model is None else storage.to_array(model)
    provenance.store(adata, f"clustering:{key}", saved)


def has_fit(adata: AnnData, key: str) -> bool:
    """Tell whether a fit is kept for a column."""
    saved = provenance.stored(adata, f"clustering:{key}")
    return saved is not None and len(saved) > 0


def kept_fit(adata: AnnData, key: str) -> Any:
    """Return a copy of the fit behind a column."""
    if not has_fit(adata, key):
        raise InputError(
            f"No fit is kept for {key!r}. Run ck.tl.cluster with key_added={key!r} and a method of cytokit's."
        )
    return storage.from_array(provenance.stored(adata, f"clustering:{key}"))
