"""A whole study in one call, one file at a time; the ``cytokit`` command does the same."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cytokit.workflow._clean import clean_files
    from cytokit.workflow._pooled import preprocess_files
    from cytokit.workflow._report.page import report
    from cytokit.workflow._results import Run, open_run
    from cytokit.workflow._run import run

__all__ = ["Run", "clean_files", "open_run", "preprocess_files", "report", "run"]

_HOMES = {
    "Run": "_results",
    "clean_files": "_clean",
    "open_run": "_results",
    "report": "_report.page",
    "preprocess_files": "_pooled",
    "run": "_run",
}


def __getattr__(name: str) -> Any:
    # The command line lives here too, and its help must not wait for these to load.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
