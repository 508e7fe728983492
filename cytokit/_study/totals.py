"""The numbers of cells that turn shares into absolute counts."""

import numpy as np
import pandas as pd

from cytokit._core import provenance
from cytokit._core.errors import InputError, listing
from cytokit._study.tally import Tally
from cytokit.methods.stats.variables import as_numbers, require_values


def numbers_of_cells(cells: Tally, total_key: str) -> np.ndarray:
    """Give the number that each sample's shares are multiplied by."""
    numbers = amounts(cells, total_key, "total_key")
    known = provenance.steps(cells.adata).get(f"total_cells:{total_key}", {}).get("total_and_per_event", {})
    written, each = np.array([known.get(sample, [np.nan] * 2) for sample in cells.samples]).T
    # What an event stands for does not change when others are left out.
    return np.where(np.isclose(written, numbers, 1e-6, 0), each * cells.totals, numbers)


def amounts(cells: Tally, value: float | str, name: str) -> np.ndarray:
    """Give each sample a positive number, from a sample column or a number for all."""
    if isinstance(value, str):
        column = cells.sheet([value])[value]
        require_values(column)
    else:
        column = pd.Series(value, cells.samples, name=name)
    numbers = as_numbers(column, f"{name} must be a number for each sample.")
    if (numbers <= 0).any():
        raise InputError(
            f"{name}={value!r} must be above 0, but is not for sample {listing(cells.samples[numbers <= 0])}."
        )
    return numbers.copy()
