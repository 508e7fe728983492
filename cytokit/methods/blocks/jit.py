"""How kernels are compiled, and how arrays are handed to them."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
import xxhash
from numpy.typing import ArrayLike, DTypeLike

F = TypeVar("F", bound=Callable[..., Any])

_OWN_SOURCE = Path(__file__).read_bytes()
#: By module, a hash of all that its compiled code rests on.
_stamps: dict[str, str] = {}


def kernel(function: F) -> F:
    """Compile a function once per install. It releases the GIL, so that `map_threads` can spread it."""
    return _cached(function)


def bare_kernel(function: F) -> F:
    """Compile a kernel that makes no arrays, without the atomic refcounts that stall its inner loops."""
    return _cached(function, _nrt=False)


def summing_kernel(function: F) -> F:
    """Compile a kernel that may add in any order, so that its sums run in vectors."""
    return _cached(function, fastmath={"reassoc"})


def inline(function: F) -> F:
    """Compile a small helper into each kernel that calls it, which spares the call and its refcounts."""
    _stamp(function.__globals__)
    return numba.njit(inline="always", error_model="numpy")(function)


def frozen(values: ArrayLike, dtype: DTypeLike = np.float32) -> np.ndarray:
    """View an input in the one form that kernels take: numba would compile again for every other."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def _cached(function: F, **options: Any) -> F:
    """Compile with a cache on disk that cannot go stale.

    numba watches only the kernel's own file, though helpers and constants from other files are compiled into
    it. It finds the cache by the function's name, so a hash of all of those goes into the name.
    """
    function.__qualname__ += f"_{_stamp(function.__globals__)}"
    return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)


def _stamp(namespace: dict[str, Any]) -> str:
    """Hash a module's source, its constants, and the modules that it takes compiled code from."""
    own = namespace["__name__"]
    _stamps[own] = ""  # ends a circle of imports
    digest = xxhash.xxh32(_OWN_SOURCE)
    if (source := Path(namespace.get("__file__", ""))).is_file():
        digest.update(source.read_bytes())
    for value in list(namespace.values()):
        home = _home(value)
        if home and home != own and home.partition(".")[0] == own.partition(".")[0]:
            digest.update((_stamps[home] if home in _stamps else _stamp(vars(sys.modules[home]))).encode())
        digest.update(_constant(value))
    _stamps[own] = digest.hexdigest()
    return _stamps[own]


def _home(value: object) -> str:
    """Name the module behind a global that compiled code could call into."""
    if isinstance(value, ModuleType):
        return "" if hasattr(value, "__path__") else value.__name__
    return value.__module__ if type(value).__module__.startswith("numba.") else ""


def _constant(value: object) -> bytes:
    """Give the content of a global that numba would freeze into a kernel."""
    if isinstance(value, np.ndarray | np.generic | int | float):
        return b"" if (array := np.asarray(value)).dtype == object else array.tobytes()
    if isinstance(value, tuple):
        return b"".join(map(_constant, value))
    return " ".join(getattr(value, "_fields", ())).encode() if isinstance(value, type) else b""
