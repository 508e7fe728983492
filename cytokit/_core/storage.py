"""Fitted models on disk: one versioned ``.npz`` of plain arrays and JSON, never a pickle."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, replacing, writing
from cytokit._core.version import __version__

FORMAT_VERSION = 2
#: Attributes that had another name in format 1.
_RENAMED = {"n_neighbours": "n_neighbors"}
_INLINE = 64  # so few numbers are quicker to read from the header than from an entry of their own

_DAMAGE = (
    BadZipFile,
    EOFError,
    KeyError,
    RuntimeError,
    TokenError,
    TypeError,
    ValueError,
    zlib.error,
    OSError,
)

_classes: dict[str, type] = {}


class Storable:
    """An object whose attributes can be saved. Files name it by its class, so that name is for keeps."""

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("cytokit."):
            known = _classes.setdefault(cls.__name__, cls)
            if known.__module__ != cls.__module__:
                raise TypeError(f"Two storable classes are called {cls.__name__}.")


def save(model: Storable, path: PathLike, *, compress: bool = True) -> None:
    """Write a working file made of storable objects, arrays, tables, containers, numbers and text."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        _write(model, file, compress)


def export(model: Storable, path: PathLike, *, overwrite: bool) -> None:
    """Do as `save`, to a path that the user named."""
    with writing(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        _write(model, file, compress=True)


def load(path: PathLike, *packages: str) -> Any:
    """Read what `save` wrote, given the packages that define storable classes."""
    for package in packages:
        import_module(package)
    try:
        with Path(path).open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


@contextmanager
def open_arrays(path: Path) -> Iterator[Any]:
    """Open an ``.npz`` of plain arrays, and name the file if it turns out to be damaged."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            yield arrays
    except _DAMAGE as error:
        raise InputError(f"{path} is missing or damaged. Delete it, and run the study again.") from error


def to_array(model: Storable) -> np.ndarray:
    """Give the bytes that `save` would write, to keep in an AnnData."""
    _write(model, buffer := BytesIO(), compress=True)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def from_array(saved: np.ndarray) -> Any:
    """Undo `to_array`."""
    return _read(BytesIO(saved.tobytes()), "The stored fit")


def _write(model: Storable, file: BinaryIO, compress: bool) -> None:
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT_VERSION, "version": __version__, "model": _encode(model, arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    (np.savez_compressed if compress else np.savez)(file, **arrays)


def _read(file: BinaryIO, name: str) -> Any:
    try:
        arrays = dict(np.load(file, allow_pickle=False))
        header = json.loads(arrays["header"].tobytes())
        if header["format"] <= FORMAT_VERSION:
            return _decode(header["model"], arrays)
    except _DAMAGE as error:
        raise InputError(f"{name} is damaged, or cytokit did not save it. Copy or make it again.") from error
    raise InputError(f"{name} was saved by cytokit {header['version']}. Upgrade cytokit to open it.")


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    def each(*items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(*value)
        case tuple():
            return {"tuple": each(*value)}
        case dict():
            return {"dict": [each(*item) for item in value.items()]}
        case np.ndarray() if value.dtype == object:
            items = value.tolist()
            return {"objects": items if set(map(type, items)) <= {str} else each(*items)}
        case np.ndarray() if value.ndim == 1 and value.size <= _INLINE and value.dtype.kind in "bif":
            return {"numbers": [value.dtype.name, value.tolist()]}
        case np.ndarray():
            arrays[key := f"array{len(arrays)}"] = value
            return {"array": key}
        case pd.Categorical():
            return {"labels": each(value.codes, value.categories, value.ordered)}
        case pd.Index():
            return {"index": each(value.to_numpy(), value.name)}
        case pd.Series():
            return {"series": each(_column(value), value.index, value.name)}
        case pd.DataFrame():
            return {"table": each([_column(part) for _, part in value.items()], value.index, value.columns)}
        case Storable() if _classes.get(type(value).__name__) is type(value):
            return {"object": each(type(value).__name__, vars(value))}
    raise InputError(f"A {type(value).__name__} cannot be saved: only cytokit's own methods can.")


def _column(series: pd.Series) -> np.ndarray | pd.Categorical:
    return series.array if series.dtype == "category" else series.to_numpy()


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind, _decode(content, arrays):
        case "tuple", items:
            return tuple(items)
        case "dict", items:
            return dict(items)
        case "objects", items:
            return np.array(items, object)
        case "numbers", [dtype, items]:
            return np.array(items, dtype)
        case "array", key:
            return arrays[key]
        case "labels", [codes, categories, ordered]:
            return pd.Categorical.from_codes(codes, categories, ordered)
        case "index", [labels, name]:
            return pd.Index(labels, name=name)
        case "series", [values, index, name]:
            return pd.Series(values, index, name=name)
        case "table", [parts, index, columns]:
            table = pd.DataFrame(dict(enumerate(parts)), index, copy=False)
            table.columns = columns
            return table
        case "object", [name, attributes]:
            model: Any = object.__new__(_classes[name])
            vars(model).update({_RENAMED.get(key, key): item for key, item in attributes.items()})
            return model
    raise ValueError(f"unknown kind {kind!r}")
