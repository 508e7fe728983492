"""`cytokit run` on large and on many files, its memory as a study grows, and a chain of peers.

Name parts on the command line to run only those. On two cores "large" takes 6 minutes and 23 GB of the
temporary folder, "many" 4 minutes and 8 GB, "growth" 5 minutes and 30 GB, and "peers" 4 minutes.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import cytokit as ck
from benchmarks._tools import mixture, seconds, show

METALS = [f"Nd{mass}Di" for mass in range(142, 174)]
#: Every so-manyth cell is of a rare population.
RARE = 10_000


def write_study(folder, n_files, n_cells):
    """Mass cytometry files of 32 markers in two conditions and two batches."""
    pool = mixture(max(2 * n_cells, 100_000))
    # They are cells of the largest population, with three of its markers changed.
    rare = pool.X[pool.obs["label"] == pool.obs["label"].mode()[0]][:10_000].copy()
    rare[:, np.argsort(rare.mean(axis=0))[:3]] += 4
    rows = []
    for number in range(n_files):
        rng, batch = np.random.default_rng(number), number // 2 % 2
        levels = pool.X[rng.permutation(pool.n_obs)[:n_cells]]
        levels[::RARE] = rng.choice(rare, len(levels[::RARE]))
        values = 5 * np.sinh(levels.clip(0)) * np.float32(1 + 0.4 * batch)
        events = ck.io.read_cells(pd.DataFrame(values, columns=METALS).assign(Time=np.arange(n_cells) / 500))
        events.var["marker"] = [*pool.var_names, ""]
        ck.io.write_fcs(events, folder / f"s{number}.fcs")
        rows.append({"file": f"s{number}.fcs", "condition": "AB"[number % 2], "batch": f"day{batch}"})
    return pd.DataFrame(rows)


def resident_bytes(process):
    """The memory of a process and its children together."""
    try:
        return sum(one.memory_info().rss for one in [process, *process.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


def timed(*arguments):
    """The seconds and the peak memory, in GB, of a command of cytokit's."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, "-m", "cytokit", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e9


def rare_f1(out):
    """How well the best cluster matches the rare population, in the first samples."""
    run = ck.workflow.open_run(out)
    clusters = [
        run.cells(sample, keep_removed=True).obs["cluster"].astype(object) for sample in run.samples[:4]
    ]
    sizes, hits = (pd.concat([own[::step] for own in clusters]).value_counts() for step in (1, RARE))
    return (2 * hits / (sizes + sum(len(own[::RARE]) for own in clusters))).max()


def timed_run(folder, sheet, *options, again=False):
    sheet.to_csv(folder / "samples.csv", index=False)
    reading = seconds(lambda: [ck.io.read_fcs(folder / file).n_obs for file in sheet["file"]], repeats=1)
    with tempfile.TemporaryDirectory() as out:
        command = ["run", folder / "samples.csv", "--out", out, *options]
        command += ["--design", "~ condition", "--contrast", "condition", "A", "B"]
        elapsed, peak = timed(*command)
        disk = sum(file.stat().st_size for file in Path(out).rglob("*"))
        row = {"files": len(sheet), "seconds": elapsed, "reading": reading, "x reading": elapsed / reading}
        row |= {"peak GB": peak, "disk GB": disk / 1e9}
        if again:
            row["F1 of 0.01%"] = rare_f1(out)
            for change, names in ("merging", "0,T\n1,T\n2,B"), ("dropping", "0,T\n1,T\n2,drop"):
                (folder / "names.csv").write_text(f"cluster,name\n{names}\n")
                row[f"{change}, s"] = timed(*command, "--names", folder / "names.csv")[0]
    return row


def chain_of_peers(folder, sheet):
    """Read, transform, clean, correct and cluster. It leaves out the tests and the report."""
    import anndata
    import cycombinepy
    import flowsom
    import peacoqc
    import polars
    import pytometry

    parts = []
    for row in sheet.itertuples():
        cells = pytometry.io.read_fcs(str(folder / row.file))
        time_of, cells = cells.X[:, -1], cells[:, : len(METALS)].copy()
        pytometry.tl.normalize_arcsinh(cells, cofactor=5)
        markers = list(cells.var_names)
        frame = polars.DataFrame(
            {**dict(zip(markers, cells.X.T.copy(), strict=True)), "Time": time_of.copy()}
        )
        ranges = {name: (frame[name].min(), frame[name].max()) for name in markers}
        cells.obs["batch"] = row.batch
        parts.append(cells[np.asarray(peacoqc.run_qc(frame, markers, ranges).good_cells)])
    cells = anndata.concat(parts, index_unique="-")
    cycombinepy.batch_correct(cells, batch_key="batch")
    cells.X = np.nan_to_num(cells.layers["cycombine_corrected"])  # flowsom cannot take its NaNs
    flowsom.FlowSOM(cells, n_clusters=20, seed=0)


def large(folder):
    sheet = write_study(folder, 100, 1_000_000)
    timed_run(folder, sheet[:12])  # compiles the kernels
    rows = [timed_run(folder, sheet[:count], again=True) for count in (10, 100)]
    show("Files of 1M cells x 32 markers", rows)


def peers(folder):
    """The same files through a run and through the chain, after both have compiled."""
    sheet = write_study(folder, 4, 500_000)
    timed_run(folder, sheet)
    ours = timed_run(folder, sheet)["seconds"]
    (small := folder / "small").mkdir()
    with suppress(ValueError):  # flowsom fails if a node is empty
        chain_of_peers(small, write_study(small, 4, 10_000))
    theirs = seconds(partial(chain_of_peers, folder, sheet), repeats=1)
    show("Seconds for 4 files of 500,000 cells", [{"cytokit": ours, "peers": theirs, "x": theirs / ours}])


def many(folder):
    (few := folder / "few").mkdir()
    together = timed_run(few, write_study(few, 20, 1_000_000))
    sheet = write_study(folder, 2000, 10_000)
    rows = [timed_run(folder, sheet[:count]) for count in (200, 2000)]
    rows[-1]["x large files"] = rows[-1]["seconds"] / together["seconds"]
    show("Files of 10,000 cells x 32 markers, and the same number of cells in 20 files", [*rows, together])


def growth(folder):
    """Only the supercells grow with a study, and these files have as many as files of a million cells."""
    sheet = write_study(folder, 400, 100_000)
    rows = [timed_run(folder, sheet[:count], "--gamma", "2") for count in (10, 30, 100, 400)]
    table = pd.DataFrame(rows).assign(supercells=lambda it: it["files"] * 50_000)
    show("Files of 100,000 cells at gamma=2", table[["files", "supercells", "seconds", "peak GB", "disk GB"]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, many, growth, peers)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
