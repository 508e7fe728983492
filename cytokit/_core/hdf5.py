"""h5ad files that neither crash on a full disk nor fail without a cause."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import anndata
import h5py
from anndata import AnnData

from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, replacing


class _Spilling(io.RawIOBase):
    """A file that goes on in memory once the disk refuses: HDF5 crashes the process if a write fails."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)  # type: ignore[attr-defined]

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        length = len(rest)
        while rest:
            try:
                rest = rest[self._file.write(rest) :]
            except OSError as error:
                self._spill(error)
        return length

    def truncate(self, size: int | None = None) -> int:
        try:
            return self._file.truncate(size)
        except OSError as error:
            self._spill(error)
            return self._file.truncate(size)

    def _spill(self, error: OSError) -> None:
        position = self._file.tell()
        self._file.seek(0)
        self._file, self.error = io.BytesIO(self._file.read()), error
        self._file.seek(position)


@contextmanager
def writing_h5ad(adata: AnnData, path: PathLike) -> Iterator[h5py.File]:
    """Write a working file as ``write_h5ad`` would, and yield it open, for more elements to be added."""
    adata.strings_to_categoricals()
    with replacing(path) as temporary, _opened(temporary, "w") as file:
        anndata.io.write_elem(file, "/", adata)
        if adata.raw is None:
            file.pop("raw", None)  # an empty one, which older readers refuse
        yield file


@contextmanager
def editing_copy(source: Path, path: PathLike) -> Iterator[h5py.File]:
    """Copy a file to a working file, and yield that open, for its elements to be changed."""
    with replacing(path) as temporary, _opened(shutil.copyfile(source, temporary), "r+") as file:
        yield file


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[h5py.File]:
    with path.open("w+b" if mode == "w" else "r+b", buffering=0) as disk:
        with h5py.File(spilling := _Spilling(disk), mode) as file:
            yield file
        if spilling.error:
            raise spilling.error


@contextmanager
def reading(path: PathLike) -> Iterator[h5py.File]:
    """Open an h5ad file, and say what is wrong with it if opening or reading fails."""
    with _explained(Path(path)), h5py.File(path) as file:
        yield file


def read_h5ad(path: PathLike) -> AnnData:
    """Read a whole h5ad file, or say what is wrong with it."""
    with _explained(Path(path)):
        return anndata.read_h5ad(path)


def is_cut_short(path: Path) -> bool:
    """Tell whether HDF5 refuses a file for its content. One that is only locked may be sound."""
    try:
        h5py.File(path).close()
    except OSError as error:
        return "truncated file" in str(error) or "signature not found" in str(error)
    return False


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Copy it back, or make it again.") from None
    except (BlockingIOError, PermissionError) as error:
        raise InputError(f"Cannot read {path}. Close the notebook or program that has it open.") from error
    except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or cut short. Copy it again, or make it again.") from error
