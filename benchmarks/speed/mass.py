"""Raw mass cytometry, on 50 channels."""

import tempfile
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks.speed._race import Race, case
from cytokit._vocabulary.isotopes import ISOTOPES, isotope
from tests import mass_runs as runs

KEY = runs.barcode_key()
_LANTHANIDES = {
    mass: element for element in ("Sm", "Dy", "Er", "Nd", "Gd", "Yb") for mass in ISOTOPES[element]
}


@lru_cache(1)
def counts(n_events):
    """One pool with beads. Further antibodies, each on a third of the cells, fill it up to 50 channels."""
    table, truth = runs.acquisition(
        min(n_events, 100_000), key=KEY, share=0.03, sensitivity=lambda t: 1.5**-t
    )
    rng, taken = np.random.default_rng(0), {isotope(name).mass for name in table if isotope(name)}
    for mass in sorted(_LANTHANIDES.keys() - taken)[: 50 - table.shape[1]]:
        means = 0.5 + rng.lognormal(4, 1, len(table)) * (rng.random(len(table)) < 0.3) * (truth != runs.BEAD)
        table[f"{_LANTHANIDES[mass]}{mass}Di"] = rng.poisson(means).astype(np.float32)
    table = table.iloc[np.arange(n_events) * len(table) // n_events]
    return table.assign(Time=np.arange(n_events, dtype=np.float32))


def pool(size):
    cells = runs.as_cells(pool=counts(size.cells))
    cells.layers["raw"] = cells.X.copy()
    return cells


def matrix(size):
    names = [name for name in counts(size.cells) if isotope(name)]
    reach = np.array([[isotope(to).mass in isotope(source).reach for to in names] for source in names])
    spill = np.eye(len(names)) + reach * np.random.default_rng(0).uniform(0, 0.03, reach.shape)
    return pd.DataFrame(spill, names, names)


@case("pp.normalize_beads")
def normalize_beads(size):
    return Race(partial(ck.pp.normalize_beads, pool(size)))


def debarcode(method, size):
    return Race(partial(ck.pp.debarcode, pool(size), KEY, method=method))


for method in "mixture", "catalyst":
    case(f"pp.debarcode, {method}")(partial(debarcode, method))


@case("pp.compensate, nnls", "a loop over scipy's nnls")
def nnls(size):
    from scipy.optimize import nnls

    cells, spill = pool(size), matrix(size)
    events, columns = (
        counts(size.cells)[spill.columns].to_numpy(float)[:: size.cells // 5000],
        spill.T.to_numpy(),
    )
    return Race(
        partial(ck.pp.compensate, cells, spill),
        lambda: [nnls(columns, event) for event in events],
        their_share=len(events) / size.cells,
    )


@case("pp.estimate_spillover, pooled beads")
def pooled_beads(size):
    spill, rng = matrix(size), np.random.default_rng(0)
    n = min(size.cells, 100_000)
    means = spill.to_numpy()[rng.integers(len(spill), size=n)] * rng.lognormal(6, 0.4, (n, 1)) + 0.3
    beads = np.tile(rng.poisson(means).astype(np.float32), (size.cells // n, 1))
    return Race(
        partial(ck.pp.estimate_spillover, runs.as_cells(beads=pd.DataFrame(beads, columns=spill.columns)))
    )


def afterwards(function, size):
    ck.pp.normalize_beads(cells := pool(size))
    ck.pp.debarcode(cells, KEY)
    return Race(partial(function, cells))


def drawn(plot, subject):
    import matplotlib.pyplot as plt

    plot(subject)
    plt.gcf().canvas.draw()
    plt.close()


for name in "beads", "bead_baseline", "barcodes":
    case(f"get.{name}")(partial(afterwards, getattr(ck.get, name)))
for name in "beads", "barcodes":
    case(f"pl.{name}")(partial(afterwards, partial(drawn, getattr(ck.pl, name))))


@case("pl.spillover", sizes=("10k",))
def spillover(size):
    return Race(partial(drawn, ck.pl.spillover, matrix(size)))


@case("workflow.preprocess_files")
def preprocess_files(size):
    folder = tempfile.TemporaryDirectory()
    raw = runs.save(Path(folder.name, "pool.fcs"), counts(size.cells))
    return Race(lambda: ck.workflow.preprocess_files(raw, out=tempfile.mkdtemp(dir=folder.name), key=KEY))
