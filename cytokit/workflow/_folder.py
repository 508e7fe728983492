"""The run folder: who may write to it, and how its results change all at once."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from cytokit._core import hdf5, storage
from cytokit._core.errors import InputError, listing
from cytokit._core.files import PathLike, WriteError, csv_text, explained, replacing, swap
from cytokit._core.files import file_digest as file_digest
from cytokit._core.provenance import to_json
from cytokit._core.version import __version__

FORMAT_VERSION = 1

MANIFEST = "run.json"
STUDY = "study.npz"
SUPERCELLS = "supercells.h5ad"
REPORT = "report.html"

_FIRST_TABLES = ("quality", "counts", "gate_counts", "abundance", "states")
_FIRST_RESULTS = (STUDY, SUPERCELLS, REPORT, *(f"{name}.csv" for name in _FIRST_TABLES))
_LARGE = 2e8  # bytes
_KIND = "cytokit run"
_LITTER = ("desktop.ini", "thumbs.db", "icon\r")  # what Windows and macOS put into empty folders


class RunFolder:
    """The paths of one run. Results are prepared in ``staging``, and moved up only when all are there.

    The manifest has a hash of every result. One that no longer fits it holds the user's work, and is replaced
    only with ``overwrite``. If it is among the run's ``inputs``, it simply stays as the user left it.
    """

    def __init__(self, path: PathLike, *, overwrite: bool = False, inputs: Iterable[object] = ()) -> None:
        self.path = Path(path).expanduser().absolute()
        self.samples = self.path / "samples"
        self.staging = self.path / ".staging"
        self._previous = self.path / ".previous"
        self._overwrite = overwrite
        self._inputs = {Path(it).expanduser().resolve() for it in inputs if isinstance(it, str | os.PathLike)}
        self._digests: dict[str, str] = {}

    def manifest(self) -> dict[str, Any] | None:
        """Read what the last run noted, or give ``None`` if this is not a run folder."""
        if self._is_mid_swap():
            with self._locked():
                self._recover()
        return _read_manifest(self.path)

    def digest(self, path: Path) -> str:
        """Hash a file. A large one is read only if it was touched since this run or the last one read it."""
        if not (stamp := _stamp(path)):
            return file_digest(path)
        if stamp not in self._digests:
            known = (_read_manifest(self.path) or {}).get("stamps", {})
            self._digests[stamp] = known.get(stamp) or file_digest(path)
        return self._digests[stamp]

    def is_intact(self, name: str) -> bool:
        """Tell whether a result is as the last run wrote it."""
        path, written = self.path / name, (self.manifest() or {}).get("results", {})
        return path.is_file() and self.digest(path) == written.get(name)

    def require_ours(self) -> None:
        """Refuse a folder that holds anything but a run, or results that the user has changed."""
        if self.manifest() is None:
            require_empty(self.path)
        else:
            written = self._written()
            self._refuse(self._changed(written, written))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. The lock ends with its process, however that ends."""
        if self.manifest() is None:
            require_empty(self.path)
        with self._locked():
            self.require_ours()
            self._clear_leftovers()
            if self.manifest() is None:
                _write_manifest(self.path, {})
            try:
                yield
            finally:
                with suppress(OSError):  # the next run tries again
                    self._clear_leftovers()

    def publish(self, keep: Collection[str], sample_keys: Collection[str], **entries: Any) -> None:
        """Put in place all that is staged, and remove the last run's other results but for those to ``keep``.

        Everything changes or nothing does. The work on samples that are not in ``sample_keys`` is dropped.
        """
        old, new = self._written(), {name: self.digest(self.staging / name) for name in _files(self.staging)}
        names = sorted(new.keys() | (old.keys() - set(keep)))
        changed = self._changed(names, old)
        self._refuse(changed)
        # With overwrite, what the user changed gives way to a new result, but is never just deleted.
        spared = {name for name in changed if name not in new or self._is_input(name)}
        results = {name: old[name] for name in old if name in keep or name in spared & new.keys()}
        results |= {name: digest for name, digest in new.items() if name not in spared}
        before = self.manifest() or {}
        stamps = {stamp: digest for stamp, digest in self._digests.items() if digest in results.values()}
        entries |= {"finished": True, "results": results, "stamps": stamps}
        _write_manifest(self.staging, before | entries)
        changes = {
            self.path / name: self.staging / name if name in new or name == MANIFEST else None
            for name in (MANIFEST, *names)
            if name not in spared
        }
        swap(changes, lambda path: self._previous / path.relative_to(self.path))
        for file in self.samples.glob("?" * 32 + ".*.npz"):
            if file.name.partition(".")[0] not in sample_keys:
                with suppress(OSError):
                    file.unlink()

    def _written(self) -> dict[str, str]:
        """Give the hash of each result, as the last run wrote it."""
        manifest = self.manifest() or {}
        if "results" in manifest or "finished" not in manifest:
            return manifest.get("results", {})
        # cytokit 0.2.0 hashed only the supercells, but kept a second copy of its tables.
        found = {
            name: file_digest(self.path / name) for name in _FIRST_RESULTS if (self.path / name).exists()
        }
        if manifest["finished"]:
            found[SUPERCELLS] = manifest["supercells"]["digest"]
            with suppress(InputError):
                for name, table in storage.load(self.path / STUDY).tables.items():
                    found[f"{name}.csv"] = xxhash.xxh3_128_hexdigest(csv_text(table).encode())
        return found

    def _changed(self, names: Iterable[str], written: Mapping[str, str]) -> list[str]:
        """Find the files whose content is the user's. A damaged file is nobody's, and is made again."""
        changed = []
        for name in names:
            with explained(path := self.path / name):
                if name == STUDY or not path.is_file() or self.digest(path) == written.get(name):
                    continue
                if path.stat().st_size and not (name == SUPERCELLS and hdf5.is_cut_short(path)):
                    changed.append(name)
        return changed

    def _refuse(self, changed: list[str]) -> None:
        if (theirs := [name for name in changed if not self._is_input(name)]) and not self._overwrite:
            raise InputError(
                f"{listing(theirs, 4)} in {self.path} changed after the last run, and a new run would "
                "overwrite that work. Move or rename what you want to keep, name another folder, or pass "
                "overwrite=True (--overwrite in a command)."
            )

    def _is_input(self, name: str) -> bool:
        return (self.path / name).resolve() in self._inputs

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with explained(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(self.path / ".lock").acquire(blocking=False)
            except Timeout:
                raise InputError(
                    f"Another run is writing to {self.path}. Wait, or name another folder."
                ) from None
        with lock:
            yield

    def _is_mid_swap(self) -> bool:
        """Tell from the manifest, which is the first file to leave and the last to arrive."""
        return (self._previous / MANIFEST).exists() and not (self.path / MANIFEST).exists()

    def _recover(self) -> None:
        """Bring back the old results, if a run was killed while it replaced them."""
        if not self._is_mid_swap():
            return
        before, after = (_read_manifest(folder) or {} for folder in (self._previous, self.staging))
        with explained(self.path):
            for name, digest in after.get("results", {}).items():
                is_new = not (self.staging / name).exists() and digest != before.get("results", {}).get(name)
                is_new &= name != SUPERCELLS or digest != before.get("supercells", {}).get("digest")
                if is_new and (path := self.path / name).is_file() and file_digest(path) == digest:
                    path.replace(self.staging / name)
            for name in sorted(_files(self._previous), key=MANIFEST.__eq__):
                (self._previous / name).replace(self.path / name)

    def _clear_leftovers(self) -> None:
        self._recover()
        for folder in self._previous, self.staging:
            shutil.rmtree(folder, ignore_errors=True)
            if _files(folder):  # they would be taken for the next run's
                raise WriteError(f"Cannot clear {folder}. Close the files in it, or delete it.")
        for file in [*self.path.glob(".partial-*"), *self.samples.glob(".partial-*")]:
            with suppress(OSError):
                file.unlink()


def _stamp(path: Path) -> str:
    """Describe a large file by what changes when it is written to or replaced, but not when it is moved."""
    state = path.stat()
    return f"{state.st_size} {state.st_mtime_ns} {state.st_ino}" if state.st_size > _LARGE else ""


def _files(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("[!.]*") if file.is_file())


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if not isinstance(manifest, dict) or manifest.get("kind") != _KIND:
        return None
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(f"{folder} was written by cytokit {manifest['version']}. Upgrade cytokit.")
    # A run removes the files that are named here, so no name may lead out of the folder.
    if any(
        PureWindowsPath(n).anchor or ".." in PureWindowsPath(n).parts for n in manifest.get("results", ())
    ):
        raise InputError(f"{folder / MANIFEST} is damaged. Name another folder.")
    return manifest


def _write_manifest(folder: Path, entries: dict[str, Any]) -> None:
    header = {"kind": _KIND, "format": FORMAT_VERSION, "version": __version__}
    with replacing(folder / MANIFEST) as temporary:
        temporary.write_text(to_json(header | entries | header, indent=1), "utf-8")


def require_empty(folder: Path) -> None:
    """Refuse a folder that has visible files in it."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a new or empty folder for the results.")
    if others := sorted(file.name for file in folder.glob("[!.]*") if file.name.lower() not in _LITTER):
        raise InputError(f"{folder} holds other files ({listing(others, 3)}). Name a new or empty folder.")


def key_of(*parts: object) -> str:
    """Hash everything that a result depends on."""
    return xxhash.xxh3_128_hexdigest(to_json([__version__, *parts]).encode())
