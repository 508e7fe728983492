"""The chain of layers: each step reads the layer before its own, so running it twice changes nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from anndata import AnnData

from cytokit._core import provenance, schema
from cytokit._core.adapter import matrix
from cytokit._core.log import logger
from cytokit._core.parallel import map_chunks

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
    adata.X = values if _sharing.get() else _copy(values)


def fill_layer(adata: AnnData, layer: str, fill: Callable[[slice, np.ndarray], None]) -> None:
    """Do as `write_layer` in one pass over memory: ``fill(rows, out)`` writes some rows' result."""
    values, x = layer_and_x(adata.shape)

    def fill_both(rows: slice) -> None:
        fill(rows, values[rows])
        if x is not values:
            x[rows] = values[rows]

    # Chunks span several huge pages, so that threads seldom wait for the same one.
    map_chunks(fill_both, len(values), 65_536)
    _keep(adata, layer, values)
    adata.X = x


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
