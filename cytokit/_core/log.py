"""One line per step, and a progress bar for long work."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

logger = logging.getLogger("cytokit")
_quiet = ContextVar("quiet", default=False)

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)

_handler = logging.StreamHandler()
# A program that has set up logging gets our lines through its own handlers, once.
_handler.addFilter(lambda record: not logging.getLogger().handlers)
logger.addHandler(_handler)
logger.addFilter(lambda record: record.levelno > logging.INFO or not _quiet.get())
logger.setLevel(logger.level or logging.INFO)


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back the lines and bars of steps that run as part of a larger one."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gather the warnings that are logged here, instead of in an enclosing block, for a report."""
    token = _warnings.set(found := list[str]())
    try:
        yield found
    finally:
        _warnings.reset(token)


def recall(warnings: Iterable[str]) -> None:
    """Add warnings that were logged in a worker or an earlier run to those being gathered."""
    if (found := _warnings.get()) is not None:
        found.extend(warnings)


def _note(record: logging.LogRecord) -> bool:
    """Gather a warning, and show it only the first time."""
    if record.levelno < logging.WARNING or (found := _warnings.get()) is None:
        return True
    is_new = (message := record.getMessage()) not in found
    found += [message] * is_new
    return is_new


logger.addFilter(_note)


def progress(items: Iterable[T], title: str, *, total: int | None = None, unit: str = "it") -> Iterable[T]:
    """Show a bar once the loop has taken two seconds."""
    if _quiet.get() or not logger.isEnabledFor(logging.INFO):
        return items
    return tqdm(items, desc=title, total=total, unit=unit, delay=2, leave=False)
