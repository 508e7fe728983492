"""Whole studies, from Python. ``benchmarks.workflow`` times the command line and the chain of peers."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import cytokit as ck
from benchmarks.speed._race import ALL, Race, case
from benchmarks.workflow import write_study

QUESTION = {"design": "~ condition", "contrast": ("condition", "A", "B")}
SCRATCH = TemporaryDirectory()


def new_folder():
    return [Path(mkdtemp(dir=SCRATCH.name))]


@cache
def sheet(size):
    (folder,) = new_folder()
    write_study(folder, size.samples, size.cells // size.samples).to_csv(folder / "samples.csv", index=False)
    return folder / "samples.csv"


@cache
def finished(size):
    return ck.workflow.run(sheet(size), out=new_folder()[0], **QUESTION).report.parent


@case("workflow.run", sizes=ALL)
def run(size):
    path = sheet(size)
    return Race(lambda out: ck.workflow.run(path, out=out, **QUESTION), setup=new_folder)


@case("workflow.clean_files", sizes=ALL)
def clean_files(size):
    path = sheet(size)
    return Race(lambda out: ck.workflow.clean_files(path, out=out), setup=new_folder)


@case("workflow.open_run, and all its cells", sizes=ALL)
def open_run(size):
    folder = finished(size)
    return Race(lambda: ck.workflow.open_run(folder).cells())


@case("datasets.simulate")
def simulate(size):
    options = {"n_samples": size.samples, "n_cells": size.cells // size.samples}
    return Race(lambda folder: ck.datasets.simulate(folder, **options), setup=new_folder)


@case("datasets.example")
def example(size):
    return Race(ck.datasets.example)


@case("workflow.report", sizes=ALL)
def report(size):
    supercells = ck.workflow.open_run(finished(size)).supercells
    return Race(lambda out: ck.workflow.report(supercells, out / "report.html", **QUESTION), setup=new_folder)
