"""Reading, writing, compensation and scales."""

from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks._tools import mixture
from benchmarks.speed._race import ALL, Race, Size, case
from cytokit._formats.fcs.write import write_dataset

CHANNELS, MARKERS = [f"FL{n}-A" for n in range(1, 33)], [f"CD{n}" for n in range(1, 33)]
SPILL = np.maximum(np.eye(32), (np.random.default_rng(0).random((32, 32)) ** 8 / 5).round(6))
#: As on a BD file, a dozen keywords a channel.
KEYWORDS = {"$CYT": "LSRII", "SPILL": ",".join(map(str, [32, *CHANNELS, *SPILL.ravel()]))}
KEYWORDS |= {f"P{n}{key}": "0" for n in range(1, 33) for key in ("DISPLAY", "BS", "MS", "V")}
ONCE = ("10k",)


@lru_cache(1)
def _scratch():
    return TemporaryDirectory()


def scratch(name):
    (path := Path(_scratch().name, name)).parent.mkdir(exist_ok=True)
    return path


def write(path, values):
    keywords = dict(KEYWORDS)
    for n, names in enumerate(zip(CHANNELS, MARKERS, strict=True), 1):
        keywords |= {
            f"$P{n}{key}": it for key, it in zip("NSBER", [*names, "32", "0,0", "262144"], strict=True)
        }
    with path.open("wb") as file:
        write_dataset(file, keywords, [values], values.shape)
    return path


@lru_cache(2)
def light(n_cells):
    return np.sinh(mixture(n_cells).X) * 150 @ SPILL.astype(np.float32)


@lru_cache
def files(size):
    parts = enumerate(np.array_split(light(size.cells), size.samples))
    return [write(scratch(f"{size.cells}_{size.samples}/{number}.fcs"), part) for number, part in parts]


@lru_cache(2)
def flow_study(size):
    return ck.io.read_study(files(size))


def fresh(size):
    """Set up cells that no step has run on. Steps replace X and add layers, so the arrays can be shared."""
    cells = flow_study(size)
    return lambda: (
        anndata.AnnData(cells.X, cells.obs, cells.var.copy(), dict(cells.uns), layers=cells.layers),
    )


def joined(paths):
    import pytometry

    return anndata.concat([pytometry.io.read_fcs(path) for path in paths], index_unique="-")


@case("io.read_fcs", "pytometry")
def read_fcs(size):
    import pytometry

    (path,) = files(Size(size.cells, 1))
    return Race(partial(ck.io.read_fcs, path), partial(pytometry.io.read_fcs, path))


@case("io.read_study", "pytometry and anndata.concat", ALL)
def read_study(size):
    paths = files(size)
    some = paths[:50]
    return Race(partial(ck.io.read_study, paths), partial(joined, some), their_share=len(some) / len(paths))


@case("io.read_study, 1,000 cells a sample")
def read_capped(size):
    return Race(partial(ck.io.read_study, files(size), max_cells=1000))


@case("io.read_populations", "pytometry and anndata.concat")
def read_populations(size):
    return Race(partial(ck.io.read_populations, files(size)[0].parent), partial(joined, files(size)))


def read_cells(suffix, size):
    import pyarrow.csv

    cells, path = flow_study(size), scratch(f"cells{suffix}")
    table = cells.to_df().round(2).assign(sample=cells.obs["sample"].cat.rename_categories("s{}".format))
    table = pyarrow.Table.from_pandas(table, preserve_index=False)
    if suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        table.to_pandas().to_parquet(path)

    def with_pandas():
        frame = pd.read_csv(path) if suffix == ".csv" else pd.read_parquet(path)
        return anndata.AnnData(frame[MARKERS].to_numpy(np.float32), frame[["sample"]].rename(index=str))

    return Race(partial(ck.io.read_cells, path), with_pandas)


case("io.read_cells, CSV", "pandas and AnnData")(lambda size: read_cells(".csv", size))
case("io.read_cells, parquet", "pandas and AnnData")(lambda size: read_cells(".parquet", size))


@case("io.write_fcs", "flowio", ALL)
def write_fcs(size):
    import flowio

    parts = np.array_split(light(size.cells), size.samples)[:100]

    def with_flowio():
        for number, part in enumerate(parts):
            with scratch(f"theirs/{number}.fcs").open("wb") as file:
                flowio.create_fcs(file, part.ravel(), CHANNELS, MARKERS, KEYWORDS)

    ours = partial(ck.io.write_fcs, flow_study(size), scratch("ours/{sample}.fcs"))
    return Race(ours, with_flowio, their_share=len(parts) / size.samples)


@case("io.read_spillover, 32 x 32", sizes=ONCE)
def read_spillover(size):
    pd.DataFrame(SPILL, CHANNELS, CHANNELS).to_csv(path := scratch("spillover.csv"))
    return Race(partial(ck.io.read_spillover, path))


@case("io.read_marker_table, 32 x 32", sizes=ONCE)
def read_marker_table(size):
    pd.DataFrame(np.sign(SPILL - 0.01), CHANNELS, MARKERS).to_csv(path := scratch("markers.csv"))
    return Race(partial(ck.io.read_marker_table, path))


@case("io.read_model, FlowSOM", sizes=ONCE)
def read_model(size):
    ck.methods.cluster.METHODS.resolve("flowsom", seed=0).fit(mixture(size.cells).X).save(
        scratch("model.npz")
    )
    return Race(partial(ck.io.read_model, scratch("model.npz")))


@case("pp.compensate", "flowutils", ALL)
def compensate(size):
    from flowutils.compensate import compensate, get_spill

    parts = np.array_split(light(size.cells).astype(float), size.samples)

    def with_flowutils(_):
        return [compensate(part, get_spill(KEYWORDS["SPILL"])[0]) for part in parts]

    return Race(ck.pp.compensate, with_flowutils, fresh(size))


@case("pp.arcsinh", "pytometry")
def arcsinh(size):
    from pytometry.tl import normalize_arcsinh

    return Race(partial(ck.pp.arcsinh, cofactor=150), partial(normalize_arcsinh, cofactor=150), fresh(size))


@case("pp.logicle", "flowutils")
def logicle(size):
    from flowutils.transforms import logicle

    values = light(size.cells)[:200_000].astype(float)
    return Race(
        ck.pp.logicle, lambda _: logicle(values, range(32)), fresh(size), None, len(values) / size.cells
    )


@case("pp.biexponential", "pytometry")
def biexponential(size):
    from pytometry.tl import normalize_biexp

    return Race(ck.pp.biexponential, normalize_biexp, fresh(size), lambda: (flow_study(size).copy(),))


@case("get.linear", "numpy")
def linear(size):
    ck.pp.arcsinh(cells := fresh(size)()[0], 150)
    return Race(partial(ck.get.linear, cells), lambda: np.sinh(cells.to_df()) * 150)


@case("get.linear, logicle", "flowutils")
def linear_logicle(size):
    from flowutils.transforms import logicle_inverse

    ck.pp.logicle(cells := fresh(size)()[0])
    return Race(partial(ck.get.linear, cells), partial(logicle_inverse, cells.X.astype(float), range(32)))


case("get.files", sizes=ALL)(lambda size: Race(partial(ck.get.files, flow_study(size), "$CYT")))
case("get.keywords", sizes=ALL)(lambda size: Race(partial(ck.get.keywords, flow_study(size), "0")))
case("get.spillover", sizes=ALL)(lambda size: Race(partial(ck.get.spillover, flow_study(size), "0")))


@case("get.channels")
def channel_table(size):
    return Race(partial(ck.get.channels, ck.pp.arcsinh(flow_study(size), copy=True)))
