"""A simulated cohort, written as real FCS files."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import schema
from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, together, write_csv, writing
from cytokit._core.log import progress
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.fcs.spillover import format_spillover
from cytokit._formats.fcs.write import write_dataset
from cytokit.datasets import _blood as blood
from cytokit.io import read_study
from cytokit.pp import arcsinh, compensate

#: What the disease does. Everything else differs only by chance and by batch.
EXPANDED, FOLD = "Non-classical monocytes", 3
ACTIVATED, MARKER, RISE = "Classical monocytes", "pSTAT1", 1.0
EFFECTS = "disease triples non-classical monocytes, and raises pSTAT1 in classical ones; D03 has a clog."

_MARK = "Simulated by cytokit"
_NOTE = "SIMULATED.txt"
_TOP = 262_144
_EVENTS_A_SECOND = 500


def simulate(
    folder: PathLike, *, n_samples: int = 12, n_cells: int = 25_000, rng: Rng = 0, overwrite: bool = False
) -> AnnData:
    """Write a flow cytometry study of blood whose truth is known.

    Healthy and diseased donors are spread evenly over two batches, which differ in each dye's
    brightness. Disease triples the non-classical monocytes and raises pSTAT1 in classical monocytes.
    The files have spillover, debris, doublets and dead cells, the rarest population is 0.3%, and the
    third file has a clog.

    Parameters
    ----------
    folder
        A new or empty folder, or one that this function wrote. It gets ``fcs/``, ``samples.csv`` and
        ``panel.csv``.
    n_samples
        The number of donors, each with one file.
    n_cells
        The typical number of events in a file.
    rng
        The seed.
    overwrite
        Also replace files of an earlier simulation that were changed since.

    Returns
    -------
    The study as `ck.io.read_study` reads it, with the truth: ``obs["gate_layer1"]`` and
    ``obs["gate_layer2"]``, missing for events that are not single live cells, and ``obs["artefact"]``.
    """
    folder, seed = Path(folder).expanduser(), resolve_seed(rng)
    if n_samples < 1 or n_cells < 1:
        raise InputError("A cohort needs at least one sample, and one cell in each.")
    # An interrupted call leaves only its empty folder for the files, and hidden ones.
    if not (folder / _NOTE).exists() and (folder.is_file() or any(map(Path.is_file, folder.rglob("[!.]*")))):
        raise InputError(f"{folder} holds other files. Name a new or empty folder.")
    numbers = np.arange(n_samples)
    sheet = pd.DataFrame({schema.SAMPLE: [f"D{number + 1:02}" for number in numbers]})
    sheet["file"] = "fcs/" + sheet[schema.SAMPLE] + ".fcs"
    sheet["condition"] = np.where(numbers % 2, "disease", "healthy")
    sheet["batch"] = np.where(numbers < 2 * ((n_samples + 2) // 4), "A", "B")
    gains = {
        "A": np.ones(len(blood.PANEL)),
        "B": np.exp(np.random.default_rng(seed).normal(0, 0.3, len(blood.PANEL))),
    }

    truths = []
    with together():
        with writing(folder / _NOTE, overwrite=overwrite) as temporary:
            temporary.write_text(f"{_MARK}: these are not measurements.\n", "utf-8")
        for number, row in progress(list(enumerate(sheet.to_dict("records"))), "Simulating", unit="file"):
            own = np.random.default_rng([seed, number])
            events, *truth = _acquire(
                n_cells, row["condition"] == "disease", gains[row["batch"]], number == 2, own
            )
            _write(folder / row["file"], events, overwrite)
            truths.append(truth)
        write_csv(sheet, folder / "samples.csv", overwrite=overwrite)
        write_csv(blood.PANEL, folder / "panel.csv", overwrite=overwrite)

    cells = read_study(folder / "samples.csv", panel=folder / "panel.csv")
    population, artefact = np.hstack(truths)
    for depth, names in enumerate([blood.COARSE, blood.FINE], 1):
        labels = pd.Categorical(names, list(dict.fromkeys(names)))
        cells.obs[f"{schema.GATE_LAYER}{depth}"] = labels.take(population, allow_fill=True)
    cells.obs["artefact"] = pd.Categorical.from_codes(artefact, [*blood.ARTEFACTS, "clog"])
    return cells


def example(*, n_samples: int = 8, n_cells: int = 1000, rng: Rng = 0) -> AnnData:
    """Give a small simulated study of blood that is ready to analyse, for trying a function out.

    It is the study of `simulate`, compensated and on the arcsinh scale, with only its single live cells.

    Parameters
    ----------
    n_samples, n_cells, rng
        As in `simulate`.

    Returns
    -------
    The cells, with ``obs["condition"]`` (healthy or disease), ``obs["batch"]``, and their true population in
    ``obs["label"]``.
    """
    with TemporaryDirectory() as folder:
        cells = simulate(folder, n_samples=n_samples, n_cells=n_cells, rng=rng)
    compensate(cells)
    arcsinh(cells)
    cells.obs["label"] = cells.obs.pop(f"{schema.GATE_LAYER}2")
    del cells.obs[f"{schema.GATE_LAYER}1"]
    return cells[cells.obs.pop("artefact").isna().to_numpy()].copy()


def _acquire(
    n_cells: int, diseased: bool, gains: np.ndarray, clogs: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run one donor's tube: give its events, and each one's population and artefact."""
    shares = pd.Series(blood.SHARES * rng.lognormal(0, 0.15, len(blood.SHARES)), blood.FINE)
    levels = blood.LEVELS + rng.normal(0, 0.07, blood.LEVELS.shape)
    if diseased:
        shares[EXPANDED] *= FOLD
        levels.loc[ACTIVATED, MARKER] += RISE
    n_events = max(1, round(n_cells * rng.lognormal(0, 0.25)))
    scatter, dyes, population, artefact = blood.draw_events(
        n_events, shares.to_numpy(), levels.to_numpy(), rng
    )
    waits = rng.exponential(1 / _EVENTS_A_SECOND, n_events)
    if clogs:
        # The stream slows and strays from the lasers' focus.
        clog = slice(int(0.4 * n_events), int(0.48 * n_events))
        waits[clog] *= 3
        dyes[clog] *= 0.3
        artefact[clog] = len(blood.ARTEFACTS)
    events = np.column_stack([scatter, blood.detect(dyes * gains, rng)]).clip(max=_TOP - 1)
    return np.column_stack([events, 100 * waits.cumsum()]), np.where(artefact < 0, population, -1), artefact


def _write(path: Path, events: np.ndarray, overwrite: bool) -> None:
    keywords = {"$CYT": _MARK, "$TIMESTEP": "0.01", "$SPILLOVER": format_spillover(blood.spillover())}
    for n, channel in enumerate([*blood.SCATTER, *blood.PANEL["channel"], "Time"], 1):
        keywords |= {f"$P{n}N": channel, f"$P{n}B": "32", f"$P{n}E": "0,0", f"$P{n}R": str(_TOP)}
    keywords |= {f"$P{n}S": marker for n, marker in enumerate(blood.PANEL["marker"], len(blood.SCATTER) + 1)}
    with writing(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        write_dataset(file, keywords, [events], events.shape)
