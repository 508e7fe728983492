"""The file that the editor saves to after every change, and finding it again when the cell is run anew."""

import json
import os
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from time import time_ns
from typing import Any

from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, writing
from cytokit._study.channels import detectors
from cytokit.methods.gates import GateTree

FOLDER = "drawn_gates"


class Autosave:
    """A file of gates that also says which study it is for, and which trees the work grew from.

    Without a ``path``, the newest file in `FOLDER` is taken up whose study has these channels and one of
    these samples, and whose work began with ``start`` or passed through it.
    """

    def __init__(self, adata: AnnData, start: GateTree, path: PathLike | None) -> None:
        self._about: dict[str, Any] = {
            "channels": sorted(map(str, detectors(adata))),
            "samples": list(adapter.group_rows(adapter.samples(adata))),
            "origins": [_digest(start)],
        }
        self.path = self._find() if path is None else Path(path).expanduser().absolute()
        if self.path.suffix.lower() != ".json":
            raise InputError(f"save_to= takes a name that ends in .json, not {self.path.name!r}.")
        self._text = self._read()
        #: The work that the file holds.
        self.resumed: GateTree | None = None
        if self._text is not None:
            try:
                self.resumed = GateTree.from_json(self._text)
            except InputError as error:
                raise InputError(f"Cannot go on with {self.path}. {error} Name another file.") from None
            earlier = json.loads(self._text).get("editor", {})
            self._about["origins"] = sorted({*self._about["origins"], *earlier.get("origins", [])})

    @property
    def exists(self) -> bool:
        return self._text is not None

    def save(self, tree: GateTree) -> None:
        """Write the tree. If something else has written the file since, that is kept and a new one begun."""
        if _content(self._read()) not in (None, _content(self._text)):
            self.path = _new_file(self.path.parent)
        self._write(json.loads(tree.to_json()))

    def add_origins(self, *trees: GateTree) -> None:
        """Note trees that were handed out, since the cell may next be run with one of them."""
        known = set(self._about["origins"])
        self._about["origins"] = sorted(known | set(map(_digest, trees)))
        with suppress(OSError):  # the next change will say that it cannot be saved
            if self._text and self._text == self._read() and len(self._about["origins"]) > len(known):
                self._write(json.loads(self._text), changed=self.path.stat().st_mtime_ns)

    def _write(self, content: dict[str, Any], changed: int | None = None) -> None:
        text = json.dumps(content | {"editor": self._about}).encode()
        with writing(self.path, overwrite=True) as temporary:
            temporary.write_bytes(text)
            # The newest work is told by this time, which a file system would take from a coarser clock.
            os.utime(temporary, ns=(changed or time_ns(),) * 2)
        self._text = text

    def _read(self) -> bytes | None:
        return self.path.read_bytes() if self.path.is_file() else None

    def _find(self) -> Path:
        folder, ours = Path(FOLDER).absolute(), self._about
        for path in sorted(folder.glob("[!.]*.json"), key=lambda path: -path.stat().st_mtime_ns):
            with suppress(OSError, ValueError, LookupError, TypeError):  # not one of ours
                theirs = json.loads(path.read_bytes())["editor"]
                shares = [not set(theirs[key]).isdisjoint(ours[key]) for key in ("samples", "origins")]
                if all(shares) and theirs["channels"] == ours["channels"]:
                    return path
        return _new_file(folder)


def _new_file(folder: Path) -> Path:
    stem = f"gates_{datetime.now():%Y-%m-%d_%H%M%S}"
    names = (folder / f"{stem}{f'_{n}' * (n > 1)}.json" for n in range(1, 10_000))
    return next(path for path in names if not path.exists())


def _content(text: bytes | None) -> object:
    """Give a file's gates alone, which are the same if the user has written them over it."""
    with suppress(ValueError, TypeError):
        return json.loads(text or b"") | {"editor": None}
    return text


def _digest(tree: GateTree) -> str:
    return sha256(tree.to_json().encode()).hexdigest()[:16]
