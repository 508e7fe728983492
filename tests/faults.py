"""Failing each write, rename and delete in turn."""

import errno
import io
import os
from contextlib import contextmanager
from itertools import count

import pytest


def contents(folder, hidden=False):
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in files.items()
        if hidden or not any(part.startswith(".") for part in name.parts)
    }


@contextmanager
def failing(folder, step, lasting=False):
    """Fail the change to the folder with this number and, if ``lasting``, all after it. Yield those tried."""
    tried = []

    def guarded(function, changes=lambda *arguments, **options: True):
        def call(path, *arguments, **options):
            is_inside = str(path).startswith(str(folder)) or options.get("dir_fd")
            if is_inside and changes(*arguments, **options):
                tried.append(path)
                if len(tried) == step or (lasting and len(tried) > step):
                    raise PermissionError(errno.EACCES, "Another process has the file", str(path))
            return function(path, *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in "replace", "rename", "unlink":
            patch.setattr(os, name, guarded(getattr(os, name)))
        patch.setattr(io, "open", guarded(io.open, lambda mode="r", *_, **__: "w" in mode))
        yield tried


def each_fault(folder, prepare, work, lasting=False):
    """For every step of ``work`` that can fail, yield what ``prepare`` gave, and the error or ``None``."""
    for step in count(1):
        state, error = prepare(), None
        with failing(folder, step, lasting) as tried:
            try:
                work()
            except OSError as caught:
                error = caught
        yield state, error
        if len(tried) < step:
            return
