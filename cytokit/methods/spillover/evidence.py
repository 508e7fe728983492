"""Whether values still show the spillover that a matrix describes."""

import numpy as np

_BRIGHTEST, _FEWEST = 0.03, 15


def count_evidence(values: np.ndarray, inverse: np.ndarray) -> tuple[int, int]:
    """Count the detectors in which the spillover is plainly absent, and those in which it is plainly there.

    Light only adds up. So the cells that should spill most into a detector cannot read much less there than
    that spill, unless it was taken out before. If they read much more they carry its dye, and tell nothing.
    """
    values = values[np.isfinite(values).all(axis=1)]
    count = max(_FEWEST, int(_BRIGHTEST * len(values)))
    if len(values) < 4 * count:
        return 0, 0
    spill = values - values @ inverse
    brightest = np.argpartition(spill, -count, axis=0)[-count:]
    spill, read = (np.take_along_axis(table, brightest, axis=0) for table in (spill, values))
    low, middle = np.quantile(read, [0.1, 0.4], axis=0)
    clear = (spill.min(axis=0) > 0) & (np.median(spill, axis=0) > 2 * np.maximum(-low, middle - low))
    share = np.quantile(read[:, clear] / spill[:, clear], 0.4, axis=0)
    return int((share < 0.25).sum()), int(((share > 0.6) & (share < 1.5)).sum())
