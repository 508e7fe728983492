"""The way into the widget, whose library is optional."""

from typing import TYPE_CHECKING

from anndata import AnnData

from cytokit._core import provenance
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike
from cytokit._core.log import logger
from cytokit.get._gates import gates as applied_gates
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.logic import Name
from cytokit.pl._widget.autosave import Autosave
from cytokit.pl._widget.editor import Editor

if TYPE_CHECKING:
    from cytokit.pl._widget.widget import GateWidget


def draw_gates(
    adata: AnnData,
    gates: GateTree | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    parent: Name | None = None,
    sample: str | None = None,
    save_to: PathLike | bool = True,
    key: str = "gate",
) -> "GateWidget":
    """Draw and edit gates with the mouse, in JupyterLab or another notebook that shows widgets.

    Choose two channels and a parent, draw a gate, and step through the samples to check its count. Drag a
    gate or its handles to change it, for all samples or for the one shown. Nothing is written to ``adata``.

    Parameters
    ----------
    adata
        Cells. New gates remember the compensation and scale that they are shown on, as in `biaxial`.
    gates
        A tree to start from; it is copied. By default, the gates that ``ck.tl.gate`` applied, if it has run.
    x, y, parent, sample
        What to show first.
    save_to
        Every change is saved at once, by default in the folder ``drawn_gates``, and the same call takes the
        work up again; Undo then leads back to ``gates``. Give a ``.json`` file to save there and to go on
        with what it holds, or ``False`` to start afresh and save nothing.
    key
        The ``key_added`` of ``ck.tl.gate``.

    Returns
    -------
    The widget. Its ``gates`` is the tree so far, for ``ck.tl.gate`` and ``ck.io.write_gates``, and its
    ``file`` is where that is saved.
    """
    try:
        from cytokit.pl._widget.widget import GateWidget
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Drawing gates needs anywidget: `pip install anywidget`, then restart Jupyter."
        ) from error
    if gates is None:
        is_gated = key != "gate" or provenance.stored(adata, f"{key}_tree") is not None
        gates = applied_gates(adata, key=key) if is_gated else GateTree()
    if not isinstance(gates, GateTree):
        raise InputError("gates= takes a GateTree, as from ck.io.read_gates(path).")
    autosave = Autosave(adata, gates, None if save_to is True else save_to) if save_to else None
    editor = Editor(adata, gates, x, y, parent, sample, autosave.resumed if autosave else None)
    if autosave and autosave.exists:
        logger.info("draw_gates: going on with the work in %s", autosave.path)
    return GateWidget(editor, autosave)
