"""The chain of layers: each step reads the layer before its own, so running it twice changes nothing."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from anndata import AnnData

from cytokit._core import provenance, schema
from cytokit._core.adapter import matrix
from cytokit._core.log import logger
from cytokit._core.parallel import map_chunks

F = TypeVar("F", bound=Callable[..., Any])

#: A matrix of fewer values is not worth sparing.
_LARGE = 2**20
_sharing = ContextVar("sharing", default=False)


def layer_names(adata: AnnData) -> list[str]:
    """List the named layers. Newer anndata also keeps ``X`` among them, under ``None``."""
    return [name for name in adata.layers if name is not None]


def layer_before(adata: AnnData, layer: str) -> str | None:
    """Name the most recently written layer of a stage before ``layer``'s, if there is one."""
    stage = next(at for at, names in enumerate(schema.STAGES) if layer in names)
    earlier = _present(adata, schema.STAGES[:stage])
    return next((name for name in reversed([*earlier, *_written(adata)]) if name in earlier), None)


def current_layer(adata: AnnData) -> str | None:
    """Name the latest layer of the chain that ``X`` equals, judged by a spread of rows."""
    rows = slice(None, None, max(1, adata.n_obs // 256))
    probe = matrix(adata)[rows]
    chain = reversed(_present(adata, schema.STAGES))
    return next((name for name in chain if np.array_equal(probe, matrix(adata, name)[rows], True)), None)


def input_layer(adata: AnnData, output: str, layer: str | None = None) -> str:
    """Name the layer that the step writing ``output`` reads: the user's ``layer``, else the one before.

    Values that exist only in ``X`` are first kept as a layer, because the step will replace ``X``.
    """
    if layer is not None:
        matrix(adata, layer)
        return layer
    source = layer_before(adata, output)
    if source is not None and current_layer(adata):
        return source
    if output in schema.CORRECTIONS and source not in (*schema.SCALES, *schema.CORRECTIONS):
        source = schema.TRANSFORMED
    elif source is None:
        source = schema.RAW
    else:
        logger.warning(
            "X was changed outside cytokit, but this step reads layers[%r]. To start from X instead, "
            "copy it to a layer and pass that as layer=.",
            source,
        )
        return source
    _keep(adata, source, _copy(matrix(adata)))
    return source


def write_layer(adata: AnnData, layer: str, values: np.ndarray) -> None:
    """Store a step's result as its layer, and a copy of it as ``X``."""
    values = values.astype(np.float32, copy=False)
    _keep(adata, layer, values)
    adata.X = values  # which frees the old X before the new one is made
    if not _sharing.get():
        adata.X = _copy(values)


def fill_layer(adata: AnnData, layer: str, fill: Callable[[slice, np.ndarray], None]) -> None:
    """Do as `write_layer`, where ``fill(rows, out)`` writes some rows' result."""
    values = np.empty(adata.shape, np.float32)
    # Chunks span several huge pages, so that threads seldom wait for the same one.
    map_chunks(lambda rows: fill(rows, values[rows]), len(values), 65_536)
    write_layer(adata, layer, values)


def layer_and_x(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Make room for a layer and for ``X``, which under `sharing_x` are one array."""
    values = np.empty(shape, np.float32)
    return values, values if _sharing.get() else np.empty_like(values)


@contextmanager
def sharing_x() -> Iterator[None]:
    """Let ``X`` be the latest layer itself, for callers that are short of memory and never write to ``X``."""
    token = _sharing.set(True)
    try:
        yield
    finally:
        _sharing.reset(token)


def spares_x(step: F) -> F:
    """Let a step work in the memory of ``X``, for one that needs its own copy of the markers.

    ``X`` is mostly a copy of the latest layer. It is then that layer itself while the step runs, and is
    copied again afterwards. The step must not write into ``X``.
    """

    @wraps(step)
    def run(adata: AnnData, *args: Any, **options: Any) -> Any:
        twin = _release_x(adata)
        try:
            return step(adata, *args, **options)
        finally:
            if twin is not None and adata.X is twin:
                adata.X = _copy(twin)

    return cast(F, run)


def _release_x(adata: AnnData) -> np.ndarray | None:
    """Put the layer that equals ``X`` in its place, if that frees much memory, and give that layer."""
    if not isinstance(adata, AnnData) or adata.is_view or adata.isbacked or not _is_large_and_plain(adata.X):
        return None
    name = current_layer(adata)
    twin = adata.layers[name] if name else None
    if twin is None or twin is adata.X or not _is_large_and_plain(twin) or not _same_bits(twin, adata.X):
        return None
    former, adata.X = weakref.ref(adata.X), twin
    if (held := former()) is None:
        return twin
    adata.X = held  # the user has a name for it, so it must stay X
    return None


def _is_large_and_plain(values: object) -> bool:
    return (
        type(values) is np.ndarray
        and values.dtype == np.float32
        and values.base is None
        and values.size >= _LARGE
    )


def _same_bits(first: np.ndarray, second: np.ndarray) -> bool:
    first, second = first.view(np.int32), second.view(np.int32)
    return all(map_chunks(lambda rows: np.array_equal(first[rows], second[rows]), len(first), 8192))


def _copy(values: np.ndarray) -> np.ndarray:
    copy = np.empty_like(values)
    map_chunks(lambda rows: np.copyto(copy[rows], values[rows]), len(values))
    return copy


def _keep(adata: AnnData, layer: str, values: np.ndarray) -> None:
    adata.layers[layer] = values
    order = [name for name in _written(adata) if name != layer]
    provenance.store(adata, "layers", " ".join([*order, layer]))


def _written(adata: AnnData) -> list[str]:
    return (provenance.stored(adata, "layers") or "").split()


def _present(adata: AnnData, stages: Iterable[Iterable[str]]) -> list[str]:
    present = layer_names(adata)
    return [name for names in stages for name in names if name in present]
