"""Controls, unmixing, and the tables and plots that judge them."""

from functools import lru_cache, partial

import anndata
import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks.speed._race import Race, Size, case
from benchmarks.speed.plots import SMALL, plot
from benchmarks.speed.reading import CHANNELS, SPILL, flow_study

DETECTORS = [f"{laser}{n}-A" for laser in ("UV", "V", "B", "R") for n in range(1, 17)]
PLACES = np.arange(64)
SPECTRA = pd.DataFrame(
    [np.exp(-np.abs(PLACES - peak) / 1.5) for peak in np.linspace(0, 63, 40)],
    [f"CD{n}" for n in range(1, 41)],
    DETECTORS,
)
MATRIX = pd.DataFrame(SPILL, CHANNELS, CHANNELS)


@lru_cache(2)
def raw(n_cells, stained=True):
    """Cells of 64 detectors with three kinds of glow, each with a quarter of the 40 dyes."""
    rng, n = np.random.default_rng(0), min(n_cells, 20_000)
    glows = np.array([np.exp(-(((PLACES - centre) / 12) ** 2)) for centre in (10, 20, 34)])
    light = rng.lognormal(7.5, 0.6, (n, 3)) @ glows
    light += stained * (rng.lognormal(9, 1, (n, 40)) * (rng.random((n, 40)) < 0.25)) @ SPECTRA.to_numpy()
    light += rng.normal(size=light.shape) * np.sqrt(200**2 + 10 * light)
    return anndata.AnnData(
        np.resize(light.astype(np.float32), (n_cells, 64)), var=pd.DataFrame(index=DETECTORS)
    )


@lru_cache(1)
def unmixed(size):
    return ck.pp.unmix(raw(size.cells), SPECTRA)


@lru_cache(1)
def controls(size):
    """Sixteen tubes, each half stained."""
    rng, tube = np.random.default_rng(0), np.arange(size.cells) * 16 // size.cells
    dye = rng.lognormal(9, 0.4, (size.cells, 1)) * rng.integers(2, size=(size.cells, 1))
    values = (dye * SPILL[tube, :16] + rng.normal(50, 30, (size.cells, 16))).astype(np.float32)
    cells = anndata.AnnData(values, var=pd.DataFrame(index=CHANNELS[:16]))
    cells.obs["sample"] = pd.Categorical.from_codes(tube, SPECTRA.index[:16])
    return cells


@case("pp.unmix, ols", "flowutils")
def unmix_ols(size):
    from flowutils.compensate import compensate_spectral_ols

    cells = raw(size.cells)
    theirs = partial(compensate_spectral_ols, cells.X.astype(float), SPECTRA.to_numpy(), list(range(64)))
    return Race(partial(ck.pp.unmix, cells, SPECTRA), theirs)


@case("pp.unmix")
def unmix(size):
    cells = raw(size.cells)
    return Race(partial(ck.pp.unmix, cells, ck.pp.fit_unmixing(cells, SPECTRA, unstained=raw(20_000, False))))


@case("pp.fit_unmixing", sizes=SMALL)
def fit_unmixing(size):
    return Race(partial(ck.pp.fit_unmixing, raw(size.cells), SPECTRA, unstained=raw(20_000, False)))


def timed(name, make, *arguments, sizes=SMALL, **options):
    space, function = name.partition(",")[0].split(".")

    @case(name, sizes=sizes)
    def prepare(size: Size):
        return Race(partial(getattr(getattr(ck, space), function), make(size), *arguments, **options))


BOTH = ("10k", "1M")
timed("pp.estimate_spillover", controls, sizes=BOTH)
timed("pp.estimate_spillover, autospill", controls, method="autospill")
timed("pp.estimate_spectra", controls, autofluorescence=False, sizes=BOTH)
timed("pp.edit_spillover", lambda size: MATRIX, "FL1-A", "FL2-A", 0.1)
timed("get.control_verdicts", controls, sizes=BOTH)
timed("get.spreading", controls, sizes=BOTH)
timed("get.stain_indices", controls, sizes=BOTH)
timed("get.similarity", lambda size: SPECTRA)
timed("get.complexity", lambda size: SPECTRA)
timed("get.dye_overlap", lambda size: SPECTRA)
timed("get.matrix_differences", lambda size: MATRIX, MATRIX.T)
timed("get.spillover_errors", unmixed, sizes=BOTH)

plot("spectra", lambda size: SPECTRA, lambda table: ck.pl.spectra(table), sizes=SMALL)
plot("similarity", lambda size: SPECTRA, lambda table: ck.pl.similarity(table), sizes=SMALL)
plot("spreading", controls, lambda cells: ck.pl.spreading(cells), sizes=SMALL)
plot("stain_indices", controls, lambda cells: ck.pl.stain_indices(cells), sizes=SMALL)
plot("matrix_differences", lambda size: MATRIX, lambda one: ck.pl.matrix_differences(one, one.T), sizes=SMALL)
plot("nxn", unmixed, lambda cells: ck.pl.nxn(cells))
plot("spillover_edit", flow_study, lambda cells: ck.pl.spillover_edit(cells, "CD1", "CD2", 0.1))
