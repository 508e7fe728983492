"""The run folder: who may write to it, and how its results change all at once."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from cytokit._core.errors import InputError, listing
from cytokit._core.files import PathLike, replacing
from cytokit._core.files import file_digest as file_digest
from cytokit._core.provenance import to_json
from cytokit._core.version import __version__

FORMAT_VERSION = 1

MANIFEST = "run.json"
STUDY = "study.npz"
SUPERCELLS = "supercells.h5ad"
REPORT = "report.html"
TABLES = ("quality", "counts", "gate_counts", "abundance", "states")
RESULTS = (STUDY, SUPERCELLS, REPORT, *(f"{name}.csv" for name in TABLES))

_KIND = "cytokit run"


class RunFolder:
    """The paths of one run. Results are prepared in ``staging``, and moved up only when all are there."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser().absolute()
        self.samples = self.path / "samples"
        self.staging = self.path / ".staging"

    def manifest(self) -> dict[str, Any] | None:
        """Read what the last run noted, or give ``None`` if this is not a run folder."""
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if not isinstance(manifest, dict) or manifest.get("kind") != _KIND:
            return None
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by cytokit {manifest['version']}. Upgrade cytokit.")
        return manifest

    def note(self, **entries: Any) -> None:
        """Add to the manifest."""
        header = {"kind": _KIND, "format": FORMAT_VERSION, "version": __version__}
        with replacing(self.path / MANIFEST) as temporary:
            temporary.write_text(to_json(header | (self.manifest() or {}) | entries | header, indent=1))

    def require_ours(self) -> None:
        """Refuse a folder that holds anything but a run."""
        if self.manifest() is None:
            require_empty(self.path)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. The lock ends with its process, however that ends."""
        self.require_ours()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another run is writing to {self.path}. Wait, or name another folder."
            ) from None
        with lock:
            self._clear_leftovers()
            self.note()
            try:
                yield
            finally:
                self._clear_leftovers()

    def publish(self, keep: Collection[str], sample_keys: Collection[str], **entries: Any) -> None:
        """Replace the results, but for those to ``keep``, with the staged ones, and drop outdated samples."""
        self.note(finished=False, **entries)
        for name in set(RESULTS) - set(keep):  # so that old and new results are never seen together
            (self.path / name).unlink(missing_ok=True)
        for staged in list(self.staging.iterdir()):
            staged.replace(self.path / staged.name)
        self.note(finished=True)
        for file in self.samples.glob("?" * 32 + ".*.npz"):
            if file.name.partition(".")[0] not in sample_keys:
                file.unlink()

    def _clear_leftovers(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        for file in [*self.path.glob(".partial-*"), *self.samples.glob(".partial-*")]:
            file.unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    """Refuse a folder that has visible files in it."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a new or empty folder for the results.")
    if others := sorted(file.name for file in folder.glob("[!.]*")):
        raise InputError(f"{folder} holds other files ({listing(others, 3)}). Name a new or empty folder.")


def key_of(*parts: object) -> str:
    """Hash everything that a result depends on."""
    return xxhash.xxh3_128_hexdigest(to_json([__version__, *parts]).encode())
