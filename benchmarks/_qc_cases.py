"""Hard cases for cleaning, made from real files.

A case is a table of linear values with the columns ``sample`` and ``kind``: ``junk``, ``cell``, or
``at risk`` for the cells that the change puts in danger. The kinds are the authors' where they gated, and
otherwise the verdicts of the defaults on the unchanged file.
"""

from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks._tools import data_folder
from cytokit.pp._qc.channels import find_channels, linear_layer

GATED = ("activation_mouse", "lyoplate_dc_mono_nk", "flowsom_mouse")
FILES = {
    "FACScan blood": "fcs/files/bd_facscan_little_endian.fcs",
    "FC500 blood": "fcs/files/beckman_fc500_pnb10.lmd",
    "xP5": "fcs/files/cytek_xp5_24bit.fcs",
    "FACSCalibur": "fcs/files/bd_facscalibur_empty_values.fcs",
    "Gating-ML": "gating/gatingml2_compliance/data1.fcs",
    "Aurora unmixed": "fcs/files/cytek_aurora_unmixed.fcs",
    "Aurora PBMC": "data/flowspecs/fcs/fullPanel.fcs",
    "Aurora unstained": "data/aurora_controls/fcs/ND050_15_Ctrl_Unstained.fcs",
}
SCATTER, DYE = ["FSC-A", "FSC-H", "SSC-A"], "Viability"
STAINS = ["CD2", "CD3", "CD4", "CD5", "CD7", "CD8"]
_EVENTS = 32_000


def prepared(name):
    """Read a study or a file, compensate it and clean it."""
    if name in GATED:
        folder = data_folder() / "data" / name
        panel = folder / "markers.csv"
        cells = ck.io.read_study(folder / "samples.csv", panel=panel if panel.exists() else None)
        labels = pd.read_parquet(folder / "labels.parquet")
        cells.obs["clean"], cells.obs["lineage"] = labels["clean"].to_numpy(bool), labels["lineage"].array
    else:
        cells = ck.io.read_fcs(data_folder() / FILES.get(name, name))
    for step in ck.pp.compensate, ck.pp.arcsinh, ck.pp.quality_control:
        step(cells)
    return cells


@cache
def real(name):
    """Give a source's events under common names, so that sources can be mixed."""
    cells = prepared(name)
    found, values = find_channels(cells, None), np.asarray(cells.layers.get(linear_layer(cells), cells.X))
    height = found.width if name == "flowsom_mouse" else found.height  # its names are swapped
    names = zip([*SCATTER, DYE], [found.forward, height, found.side, found.viability], strict=True)
    columns = {name: at[0] for name, at in names if at}
    columns |= dict(zip(STAINS, found.stains, strict=False))
    table = pd.DataFrame({name: values[:, at].astype(float) for name, at in columns.items()})
    is_good = cells.obs.get("clean", cells.obs["qc_pass"] | (cells.obs["qc_reason"] == "flowcut"))
    table["kind"] = np.where(is_good, "cell", "junk")
    table["sample"] = f"{name} " + cells.obs["sample"].astype(str).to_numpy(object)
    return table[:: -(-len(table) // _EVENTS)].reset_index(drop=True)


def removed(table):
    """Clean a case, and mark what goes."""
    cells = AnnData(table.drop(columns=["sample", "kind"]).astype(np.float32).rename(index=str))
    cells.obs["sample"] = pd.Categorical(table["sample"])
    ck.pp.arcsinh(cells)
    ck.pp.quality_control(cells, flowcut=False)
    return ~cells.obs["qc_pass"].to_numpy()


def percent_removed(table):
    return 100 * pd.Series(removed(table)).groupby(table["kind"].to_numpy()).mean()


def _on_scale(table):
    """Drop the pile at the top of forward scatter, which a change of size would move."""
    return table[table["FSC-A"] < table["FSC-A"].max()].reset_index(drop=True)


def _noise(table, column):
    """Give the SD of a channel's dimmest cells."""
    return np.ptp(table[column][table["kind"] != "junk"].quantile([0.02, 0.16]))


def _large_cells(table, factor, rng):
    """Make large cells of the commonest ones, as many as there are good cells."""
    cells = table[table["kind"] != "junk"]
    size = np.log(cells["FSC-A"].clip(1e-3))
    large = cells[(size - size.median()).abs() < 0.3].sample(len(cells), replace=True, random_state=rng)
    large[table.columns.intersection(SCATTER)] *= factor * rng.lognormal(0, 0.12, (len(large), 1))
    return large.assign(kind="cell")


def beside_large_cells(table, factor, share=1):
    """Wipe the stains, add stained cells ``factor`` times as large, and keep a ``share`` of the small."""
    rng, table = np.random.default_rng(0), _on_scale(table).replace({"kind": {"cell": "at risk"}})
    large = _large_cells(table, factor, rng)
    for column in table.columns.intersection(STAINS):
        table[column], large[column] = rng.normal(0, 50, len(table)), rng.lognormal(8, 0.5, len(large))
    small = table[(table["kind"] == "junk") | (rng.random(len(table)) < share)]
    return pd.concat([small, large]).sort_values("sample", kind="stable").reset_index(drop=True)


def bright_in_dye(table, cause, brightness):
    """Give a fifth of the small cells and the junk a marker, and ``brightness`` SDs more dye signal."""
    rng, table = np.random.default_rng(0), table.copy()
    is_small = table["SSC-A"] < table["SSC-A"][table["kind"] == "cell"].quantile(0.7)
    has = (rng.random(len(table)) < 0.2) & (is_small | (table["kind"] == "junk"))
    amount, other = has.to_numpy() * rng.lognormal(0, [[0.5], [0.3]], (2, len(table)))
    extra = {
        "spillover": amount,
        "over-compensation": -amount,
        "spread": rng.normal(0, 0.5 * np.sqrt(amount)),
        "dump, with a marker": other,
        "dump, no marker": other,
    }[cause]
    table[DYE] += brightness * _noise(table, DYE) * extra
    table["CD19"] = rng.normal(0, 60, len(table)) + (cause != "dump, no marker") * 20_000 * amount
    table.loc[has & (table["kind"] == "cell"), "kind"] = "at risk"
    return table


def with_gain(table, columns, factor):
    """Give the same events as other samples, with some channels multiplied."""
    table = table.assign(sample=table["sample"] + " again")
    table[table.columns.intersection(columns)] *= factor
    return table


def drifting(table, sd, n_samples=16):
    """Deal the events into samples whose two scatter gains vary with this log SD."""
    rng, numbers = np.random.default_rng(0), np.arange(len(table)) * n_samples // len(table)
    table = table.assign(sample=[f"s{number:02}" for number in numbers])
    for columns in SCATTER[:2], SCATTER[2:]:
        table[table.columns.intersection(columns)] *= rng.lognormal(0, sd, n_samples)[numbers, None]
    return table


def tumour(table):
    """Make samples of large, glowing cells, whose debris is as large as the source's lymphocytes."""
    table = with_gain(_on_scale(table), SCATTER, 3)
    table[table.columns.intersection(SCATTER)] *= np.random.default_rng(0).lognormal(0, 0.15, (len(table), 1))
    if DYE in table:
        table[DYE] += 20 * _noise(table, DYE) * np.random.default_rng(1).lognormal(0, 0.3, len(table))
    return table


def alone_and_together(*parts):
    """Give the percentages removed from each part of a study, alone and with the others."""
    stains = [name for name in STAINS if all(name in part for part in parts)]
    parts = [part.drop(columns=list(set(STAINS) - set(stains)), errors="ignore") for part in parts]
    whole = pd.concat(parts, keys=range(len(parts)))
    together = 100 * pd.Series(removed(whole.reset_index(drop=True)), whole.index)
    return [
        (percent_removed(part), together[at].groupby(part["kind"].to_numpy()).mean())
        for at, part in enumerate(parts)
    ]
