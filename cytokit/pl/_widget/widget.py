"""The link between the editor in Python and its page in the browser."""

import os
from pathlib import Path
from typing import Any

import traitlets
from anywidget import AnyWidget

from cytokit._study.sample_gates import for_study
from cytokit.methods.gates import GateTree
from cytokit.pl._widget.autosave import Autosave
from cytokit.pl._widget.editor import Editor

#: A widget is one module, so these are joined. Each uses what those before it define.
_SCRIPTS = ("geometry.js", "drawing.js", "plot.js", "panels.js", "page.js")


class GateWidget(AnyWidget):
    """See `cytokit.pl.draw_gates`. The browser sends commands, and shows whatever comes back."""

    _esm = "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in _SCRIPTS)
    _css = Path(__file__).with_name("page.css").read_text("utf-8")

    view = traitlets.Dict().tag(sync=True)
    pictures = traitlets.Dict().tag(sync=True)
    medians = traitlets.Dict().tag(sync=True)
    saved = traitlets.Dict().tag(sync=True)

    def __init__(self, editor: Editor, autosave: Autosave | None) -> None:
        super().__init__()
        self._editor, self._autosave = editor, autosave
        if self.file:
            self.saved = {"file": _short(self.file), "resumed": True}
        self._show()
        self._show_medians()
        self.on_msg(self._receive)

    @property
    def gates(self) -> GateTree:
        """A copy of the tree as it is now."""
        tree = self._editor.snapshot()
        if self._autosave:
            self._autosave.add_origins(tree, for_study(tree, self._editor.document.reader)[0])
        return tree

    @property
    def file(self) -> Path | None:
        """The file that holds the work, once there is any; ``ck.io.read_gates`` reads it."""
        return self._autosave.path if self._autosave and self._autosave.exists else None

    def __repr__(self) -> str:
        return f"GateWidget with {len(self._editor.document.tree)} populations; it needs a running notebook."

    def _receive(self, _widget: object, command: dict[str, Any], _buffers: object) -> None:
        try:
            if command["action"] != "ping":
                changed = self._editor.run(command)
                self._show()
                if changed:
                    self._save()
                self._show_medians()
        finally:
            self.send({"answered": True})

    def _show(self) -> None:
        with self.hold_sync():
            self.pictures = self._editor.scene.pictures
            self.view = self._editor.view()

    def _show_medians(self) -> None:
        self.medians = {"revision": self.view["revision"], "rows": self._editor.scene.medians()}

    def _save(self) -> None:
        if self._autosave:
            try:
                self._autosave.save(self._editor.snapshot())
                self.saved = {"file": _short(self._autosave.path)}
            except OSError as error:
                self.saved = {"problem": f"Your changes are not saved. {error}"}


def _short(path: Path) -> str:
    return os.fspath(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
