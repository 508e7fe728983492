"""How right controls, spillover matrices and unmixing are: ``python -m benchmarks.unmixing``."""

import logging

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks._tools import data_folder, show
from cytokit._study.linear_probe import linear_probe, negative_spreads
from cytokit.methods.spillover.autofluorescence import cosines, robust_sd
from cytokit.methods.spillover.residuals import find_residuals

STUDIES = "activation_mouse", "flowsom_mouse", "lyoplate_dc_mono_nk", "flowatlas_tissues", "spectre_wnv_brain"


def sheet_of(name):
    folder = data_folder() / "data" / name
    sheet = pd.read_csv(folder / "controls.csv")
    for column in sheet.columns.intersection(["file", "unstained", "twin"]):
        sheet[column] = sheet[column].map(lambda file: str(folder / file), na_action="ignore")
    return sheet


def twins(sheet):
    """The sheets of the cell controls that have a twin on beads, and of those twins."""
    paired = sheet.dropna(subset="twin").assign(dye=lambda it: it["marker"] + " " + it["dye"])
    return paired[paired["carrier"] == "cells"], paired[paired["carrier"] == "beads"]


def spectra_on_cells(sheet):
    cells, beads = (ck.pp.estimate_spectra(half, autofluorescence=False) for half in twins(sheet))
    found = pd.Series(np.diag(cosines(cells.to_numpy(), beads.loc[cells.index].to_numpy())), cells.index)
    show(
        f"Cosine to the bead twin: the lowest of {len(found)}", found.nsmallest(4).reset_index(name="cosine")
    )
    return beads.drop("CD14 Pacific Blue")


def spillover(sheet, beads):
    """Give each of 14 dyes its peak detector, as a conventional instrument would, and compare with beads."""
    peaks = beads.idxmax(axis=1).drop_duplicates().iloc[::2]
    halves = [half[half["dye"].isin(peaks.index)] for half in twins(sheet)]
    halves = [half.assign(detector=half["dye"].map(peaks)) for half in halves]
    methods, rows = ("median", "autospill"), []
    found = {method: [ck.pp.estimate_spillover(half, method=method) for half in halves] for method in methods}
    for method in methods:
        errors = 100 * np.abs(found[method][0] - found[method][1]).to_numpy()
        between = 100 * np.abs(found[method][1] - found["median"][1]).to_numpy()
        rows.append(
            {
                "method": method,
                "mean": errors.mean(),
                "largest": errors.max(),
                "on beads, from median": between.max(),
            }
        )
    show("Cell controls against bead controls, in percentage points", rows)


def as_a_sample(model):
    return lambda light: model.solver(light)(light)


def leak_in_a_population(solve, light, steps, usual):
    """A bright dye marks a third of the cells, and only those carry the faint one."""
    n, marked, leaks = len(steps), np.arange(len(light)) % 3 == 0, []
    for faint in range(n):
        bright = (faint + n // 2) % n
        before, after = (
            solve(light + np.outer(marked, 40 * steps[bright] + level * steps[faint]))[marked, :n]
            for level in (0, 1.5)
        )
        leaks.append(np.delete(np.abs((after - before).mean(axis=0)) / usual, faint).max())
    return np.median(leaks).round(3)


def unmixing(name, spectra, unstained, stained):
    """Learn on half of the unstained cells, and plant each dye in the other half at 3 SD."""
    learnt, held = unstained[::2].copy(), unstained[1::2].copy()
    light, n = held[:, list(spectra.columns)].X.astype(float), len(spectra)
    solvers = {
        method: as_a_sample(ck.pp.fit_unmixing(learnt, spectra, method=method, unstained=learnt))
        for method in ("ols", "wls", "percell", "denoised")
    }
    usual, rows = robust_sd(solvers["ols"](light))[:n], []
    steps = usual[:, None] * spectra.to_numpy()
    bright = []
    for tube in stained:
        amounts = solvers["ols"](tube)[:, :n]
        own = np.quantile(amounts, 0.99, axis=0).argmax()
        bright.append((tube[amounts[:, own] > 0.4 * np.quantile(amounts[:, own], 0.99)], own))
    for method, solve in solvers.items():
        empty = solve(light)[:, :n]
        planted, faint = (np.array([solve(light + k * step)[:, :n] for step in steps]) for k in (3, 1.5))
        own = np.einsum("jij->ij", planted)
        gains = np.median(own, axis=0) - np.median(empty, axis=0)
        leaks = np.abs(faint.mean(axis=1) - empty.mean(axis=0)) / usual * (1 - np.eye(n))
        together = np.median(solve(light + 3 * steps.sum(axis=0))[:, :n] - empty, axis=0) / (3 * usual)
        spreads = [
            np.delete(robust_sd(solve(it)) / robust_sd(solvers["ols"](it)), [at, n]) for it, at in bright
        ]
        widths = robust_sd(empty) / usual
        rows.append(
            {
                "method": method,
                "width": np.median(widths),
                "widest": widths.max(),
                "by plain SD": np.median(empty.std(axis=0) / solvers["ols"](light)[:, :n].std(axis=0)),
                "recovery off by %": 100 * np.abs(gains / (3 * usual) - 1).max().round(4),
                "all at once": 100 * np.abs(together - 1).max().round(4),
                "separation": np.median(2 * gains / (robust_sd(own) + robust_sd(empty)) / 3),
                "leak": np.median(leaks.max(axis=1)).round(3),
                "worst leak": leaks.max().round(3),
                "in a population": leak_in_a_population(solve, light, steps, usual),
                "width beside a stain": np.median(spreads),
            }
        )
    show(f"{name}, {n} dyes: relative to ordinary least squares", rows)


def real_unmixing(name, sheet, spectra, carrier):
    blanks = sheet[(sheet["dye"] == "unstained") & (sheet["carrier"] == "cells")]
    files = sheet["file"][
        sheet["unstained"].notna() & (sheet["carrier"] == carrier) & (sheet["dye"] != "Zombie NIR")
    ]
    stained = [ck.io.read_fcs(file)[:, list(spectra.columns)].X.astype(float) for file in files]
    unmixing(name, spectra, ck.io.read_study(list(blanks["file"])), stained)


def residuals():
    """Add or take 5% of one channel from another, where that moves the brightest cells by 5 SD."""
    rng, rows = np.random.default_rng(0), []
    for name in STUDIES:
        cells = ck.io.read_study(data_folder() / "data" / name / "samples.csv")
        ck.pp.compensate(cells)
        values = linear_probe(cells, None, None, 20_000)[0]
        spreads, tops = negative_spreads(values), np.quantile(values, 0.99, axis=0)
        before = {it[:2] for it in find_residuals(values, spreads)}
        pairs = [it for it in map(tuple, np.argwhere(0.05 * tops[:, None] > 5 * spreads)) if it[0] != it[1]]
        rows.append({"study": name, "pairs": len(tops) * (len(tops) - 1), "named as they are": len(before)})
        for slope in -0.05, 0.05:
            hits = 0
            for source, target in rng.choice([it for it in pairs if it not in before], 10):
                spoilt = values.copy()
                spoilt[:, target] += slope * values[:, source]
                hits += (source, target) in {
                    it[:2] for it in find_residuals(spoilt, negative_spreads(spoilt))
                }
            rows[-1][f"found of 10 at {slope:+.0%}"] = hits
    show("Pairs that look over- or under-corrected", rows)


if __name__ == "__main__":
    logging.getLogger("cytokit").setLevel(logging.ERROR)
    aurora, flowspecs = sheet_of("aurora_controls"), sheet_of("flowspecs")
    beads = spectra_on_cells(aurora)
    spillover(aurora, beads)
    real_unmixing("aurora_controls", aurora, beads, "cells")
    real_unmixing("flowspecs", flowspecs, ck.pp.estimate_spectra(flowspecs, autofluorescence=False), "beads")
    residuals()
