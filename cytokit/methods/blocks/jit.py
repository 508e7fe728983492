"""How kernels are compiled, and how arrays are handed to them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a function once per install. It releases the GIL, so that `map_threads` can spread it."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def bare_kernel(function: F) -> F:
    """Compile a kernel that makes no arrays, without the atomic refcounts that stall its inner loops."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function)


def summing_kernel(function: F) -> F:
    """Compile a kernel that may add in any order, so that its sums run in vectors."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})(function)


def inline(function: F) -> F:
    """Compile a small helper into each kernel that calls it, which spares the call and its refcounts."""
    return numba.njit(inline="always", error_model="numpy")(function)


def frozen(values: ArrayLike, dtype: DTypeLike = np.float32) -> np.ndarray:
    """View an input in the one form that kernels take: numba would compile again for every other."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
