"""What a new user waits for: the imports, and the demo before and after its kernels are compiled."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks._tools import seconds, show


def python(*arguments, **environment):
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
    )


def demo_times():
    with tempfile.TemporaryDirectory() as folder:
        demo = partial(python, "-m", "cytokit", "demo", "--out", NUMBA_CACHE_DIR=f"{folder}/kernels")
        return {run: seconds(partial(demo, f"{folder}/{run}"), repeats=1) for run in ("first", "second")}


if __name__ == "__main__":
    programs = "import anndata", "import cytokit", "import cytokit as ck; ck.io, ck.pp, ck.tl, ck.get"
    times = [{"code": code, "seconds": seconds(partial(python, "-c", code), repeats=7)} for code in programs]
    show("Imports", times)
    show("cytokit demo in three fresh installs, seconds", [demo_times() for _ in range(3)])
