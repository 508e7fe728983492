"""Writing files so that none is left half-written, and none that is the user's is lost.

A file counts as cytokit's own while it is byte for byte what cytokit wrote at that path. The proof is a hash
in the user's cache folder, so it serves every format and leaves nothing beside the data. Without the proof,
the file is the user's.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import gettempdir
from typing import TypeAlias
from uuid import uuid4

import numpy as np
import pandas as pd
import xxhash
from platformdirs import user_cache_path

from cytokit._core.errors import InputError, listing

PathLike: TypeAlias = str | os.PathLike[str]

_REMEDIES = {
    errno.EACCES: "Close it in Excel, FlowJo or whatever has it open, or name a place that you may write to.",
    errno.ENOSPC: "Free some space, or name another disk.",
    errno.EFBIG: "Name a disk that takes larger files.",
    errno.ENAMETOOLONG: "Name a shorter path.",
}
#: Windows says of a path of this length that it does not exist.
_LONG_ON_WINDOWS = 248

#: Inside `together`: each finished file's temporary name, and whether it may replace a file of the user's.
_pending: ContextVar[dict[Path, tuple[Path, bool]] | None] = ContextVar("pending", default=None)


class WriteError(InputError, OSError):
    """The system refused a write: the disk is full, or the file is locked or out of bounds."""


@contextmanager
def writing(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary name for a file that the user asked for, and put it in place if the block succeeds.

    A file that cytokit did not write, or that has changed since, is replaced only with ``overwrite``.
    """
    path = Path(path).expanduser().absolute()
    with together() as pending, _temporary(path) as temporary:
        yield temporary
        if path in pending:
            _discard(pending[path][0])
        pending[path] = temporary, overwrite


@contextmanager
def together() -> Iterator[dict[Path, tuple[Path, bool]]]:
    """Hold back what this thread is `writing` until the block ends. Then all files change, or none."""
    if (pending := _pending.get()) is not None:
        yield pending
        return
    token = _pending.set(pending := {})
    try:
        yield pending
        digests, guarded = {}, []
        for path, (temporary, overwrite) in pending.items():
            with explained(path):
                digests[path] = file_digest(temporary)
                is_same = path.is_file() and not overwrite and file_digest(path) == digests[path]
            guarded += [] if overwrite or is_same else [path]
        require_replaceable(guarded)
        swap({path: temporary for path, (temporary, _) in pending.items()})
        for path, digest in digests.items():
            _remember(path, digest)
    finally:
        _pending.reset(token)
        for temporary, _ in pending.values():
            _discard(temporary)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Do as `writing` without its guard, for working files in a folder that is cytokit's own."""
    with _temporary(Path(path)) as temporary:
        yield temporary
        temporary.replace(path)


@contextmanager
def staging_in(folder: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden folder for workers to write to. If the block succeeds, its files move up together."""
    staging = _hidden(folder / "files", "partial")
    try:
        with explained(folder):
            staging.mkdir(parents=True)
        yield staging
        changes = {folder / file.name: file for file in sorted(staging.glob("[!.]*"))}
        require_replaceable(changes, overwrite=overwrite)
        swap(changes)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def require_replaceable(paths: Iterable[PathLike], *, overwrite: bool = False) -> None:
    """Refuse paths that hold files of the user's. Call it before long work, so that the refusal is early."""
    if overwrite:
        return
    absolute = (Path(path).expanduser().absolute() for path in paths)
    if theirs := [path for path in absolute if not is_replaceable(path)]:
        raise InputError(
            f"That would overwrite {listing((path.name for path in theirs), 3)} in {theirs[0].parent}, which "
            "cytokit did not write there, or which changed since. Choose another name, or pass "
            "overwrite=True (--overwrite in a command)."
        )


def is_replaceable(path: Path) -> bool:
    """Tell whether nothing is lost with the file: it is absent, empty, or just as cytokit wrote it."""
    with explained(path):
        if not path.is_file():
            return not path.exists()
        known = [proof.read_bytes() for proof in _proofs(path) if os.access(proof, os.R_OK)]
        return path.stat().st_size == 0 or (bool(known) and file_digest(path).encode() in known)


def swap(changes: Mapping[Path, Path | None], aside: Callable[[Path], Path] | None = None) -> None:
    """Move each new file to its path, or remove the path for ``None``. If one step fails, undo them all.

    The old files wait under hidden names, or where ``aside`` says, until every new one is in place. The first
    path is the first to go and the last to come back.
    """
    if folders := [path for path in changes if path.is_dir()]:
        raise InputError(f"{folders[0]} is a folder. Name a file.")
    old = [path for path in changes if os.path.lexists(path)]
    if len(changes) == 1 and all(changes.values()):
        old = []  # one rename is all or nothing by itself
    waiting = {path: aside(path) if aside else _hidden(path, "old") for path in old}
    moves = [(path, hidden, path) for path, hidden in waiting.items()]
    moves += [(new, path, path) for path, new in reversed(list(changes.items())) if new]
    done = []
    try:
        for source, target, path in moves:
            with explained(path):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
            done.append((source, target))
    except BaseException:
        with suppress(OSError):
            for source, target in reversed(done):
                target.replace(source)
        raise
    for hidden in waiting.values():
        _discard(hidden)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write ``path`` into an error with a remedy."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Check the path and the disk.")
        if isinstance(error, FileNotFoundError) and len(str(error.filename)) >= _LONG_ON_WINDOWS:
            remedy = "Name a shorter path, or turn on long paths in Windows."
        cause = os.strerror(error.errno) if error.errno else error
        raise WriteError(f"Cannot write {path}: {cause}. {remedy}") from error


def file_digest(path: Path) -> str:
    """Hash a file's content."""
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def write_csv(table: pd.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table without its index, so that a spreadsheet shows its text as text."""
    text = csv_text(table)
    with writing(path, overwrite=overwrite) as temporary:
        # Excel reads UTF-8 only after a byte order mark, which some other programs trip over.
        temporary.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))


def csv_text(table: pd.DataFrame) -> str:
    """Give the text that `write_csv` writes."""
    cells = np.frompyfunc(as_text, 1, 1)(table.to_numpy(object))  # one block, however many columns
    return pd.DataFrame(cells, columns=table.columns.map(as_text), dtype=object).to_csv(index=False)


def as_text(value: object) -> object:
    """Mark text that a spreadsheet would take for a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    temporary = _hidden(path, "partial")
    try:
        with explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
    except BaseException:
        _discard(temporary)
        raise


def _hidden(path: Path, word: str) -> Path:
    return path.with_name(f".{word}-{uuid4().hex[:8]}{path.suffix}")


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _proofs(path: Path) -> list[Path]:
    """Give the places for the hash of what was written at ``path``. The second serves a read-only home."""
    name = xxhash.xxh3_128_hexdigest(os.fsencode(os.path.normcase(path.parent.resolve() / path.name)))
    return [user_cache_path("cytokit", False) / "written" / name, Path(gettempdir(), "cytokit-written", name)]


def _remember(path: Path, digest: str) -> None:
    if path.parent.name.startswith(".partial-"):  # it will not stay there
        return
    for proof in _proofs(path):
        with suppress(OSError):
            proof.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(proof) as temporary:
                temporary.write_bytes(digest.encode())
            return
