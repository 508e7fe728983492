"""Raw spectral tubes of 30 detectors, with two kinds of autofluorescence."""

import numpy as np
import pandas as pd

from tests.fcs_files import write_flow

DETECTORS = [f"V{n}-A" for n in range(1, 31)]
CHANNELS = ["FSC-A", "SSC-A", *DETECTORS, "Time"]


def bump(centre, width=3):
    return np.exp(-(((np.arange(30) - centre) / width) ** 2))


SPECTRA = pd.DataFrame(map(bump, (3, 6, 13, 16, 25)), ["BV421", "BV510", "FITC", "PE", "APC"], DETECTORS)


def events(amounts, seed=0, top=4e6, glow=1):
    """Small cells of one glow and large ones of another, with the given cells x dyes on them."""
    rng, n = np.random.default_rng(seed), len(amounts)
    large = rng.random((n, 1)) < 0.3
    light = glow * np.where(large, 3 * bump(14, 9), bump(8, 8)) * rng.lognormal(7, 0.25, (n, 1))
    light += amounts @ SPECTRA.to_numpy()
    light += rng.normal(size=light.shape) * np.sqrt(3600 + light)
    scatter = np.where(large, [120e3, 70e3], [60e3, 20e3]) * rng.lognormal(0, 0.15, (n, 2))
    return np.column_stack([scatter, light.clip(max=top), np.arange(n)]).astype("<f4")


def single(dye, share=0.4, level=30_000, n=1500, seed=0, **options):
    rng = np.random.default_rng(seed + 100)
    amounts = level * rng.lognormal(0, 0.3, n) * (rng.random(n) < share)
    return events(np.outer(amounts, SPECTRA.index == dye), seed, **options)


def write(path, values, volts=300):
    return write_flow(path, values, CHANNELS, [], None, **{"$CYT": "Aurora", "$P5V": volts})


def write_controls(folder):
    """Write a good control for each dye, an unstained tube, and their sheet."""
    for seed, dye in enumerate([*SPECTRA.index, "none"]):
        write(folder / f"tube{seed}.fcs", single(dye, seed=seed))
    sheet = {
        "file": [f"tube{n}.fcs" for n in range(6)],
        "dye": [*SPECTRA.index, ""],
        "marker": ["CD3", "CD4", "CD8", "CD19", "CD14", ""],
        "unstained": ["tube5.fcs"] * 5 + [""],
    }
    pd.DataFrame(sheet).to_csv(folder / "controls.csv", index=False)
    return folder / "controls.csv"
