"""Saved models."""

from pathlib import Path
from typing import Any

from cytokit import methods
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike
from cytokit._core.storage import load


def read_model(path: PathLike) -> Any:
    """Open a fitted model that was written by its ``save`` method.

    Parameters
    ----------
    path
        The file. It holds only arrays and JSON, so opening it runs no code.

    Returns
    -------
    The model, as it was fitted.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.tl.annotate(cells)
    >>> ck.get.label_model(cells, "cell_type").save("model.npz")
    >>> model = ck.io.read_model("model.npz")  # for ck.tl.assign_labels
    """
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no file {path}.")
    return load(
        path, "cytokit.tl", "cytokit._study.unmixing", *(f"cytokit.methods.{task}" for task in methods.TASKS)
    )
