"""Cutting cells into blocks that fit a core's cache and hold one sample each."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from cytokit._core.adapter import group_rows

Rows: TypeAlias = np.ndarray | slice


def row_blocks(samples: pd.Categorical, size: int, chosen: Rows = slice(None)) -> list[tuple[str, Rows]]:
    """Cut each sample's chosen rows into blocks of up to ``size``."""
    blocks: list[tuple[str, Rows]] = []
    for sample, rows in group_rows(samples[chosen]).items():
        if isinstance(chosen, np.ndarray):
            rows = chosen[rows]
        if isinstance(rows, slice):
            starts = range(rows.start, rows.stop, size)
            blocks += [(sample, slice(at, min(at + size, rows.stop))) for at in starts]
        else:
            blocks += [(sample, rows[at : at + size]) for at in range(0, len(rows), size)]
    return blocks
