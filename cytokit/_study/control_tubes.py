"""A set of controls: which tube holds which dye, on beads or on cells, and which are unstained."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._formats.fcs.dataset import FCS_SUFFIXES, channel_names
from cytokit._formats.fcs.text import number
from cytokit._formats.tables import MISSING, find_column, read_table, simplify
from cytokit._study.channels import describe_channels, detectors, intensity_columns
from cytokit._study.columns import SAMPLE_COLUMNS
from cytokit._study.plan import StudyPlan, plan_study
from cytokit._study.records import FileRecord, records_by_sample, stored_records
from cytokit._study.sheet import DATASET_COLUMN, FILE_COLUMNS, Study, read_sheet
from cytokit._vocabulary.channels import is_mass, is_raw_spectral
from cytokit._vocabulary.tags import pulse
from cytokit.methods.spillover.autofluorescence import robust_sd
from cytokit.methods.spillover.controls import Control

Controls: TypeAlias = AnnData | Study

BEADS, CELLS = "beads", "cells"
_UNSTAINED = re.compile(r"unstain|unlabel|no.?stain|blank|negative", re.IGNORECASE)
_COLUMNS = {
    "dye": ("dye", "fluorochrome", "fluorophore", "fluor"),
    "unstained": ("unstained", "universal_negative", "negative"),
    "marker": ("marker", "antigen"),
    "carrier": ("carrier", "control_type"),
    "detector": ("detector", "channel"),
}
_MOST_EVENTS = 200_000


@dataclass
class Tube:
    """One control. What neither the sheet nor the names say is blank."""

    name: str
    file: str
    dye: str  # blank if it is unstained
    marker: str = ""
    detector: str = ""
    carrier: str = ""
    #: The name of its own unstained tube.
    unstained: str = ""
    #: Whether the user said that it is an unstained tube of the cells under study.
    is_of_study: bool = False
    gains: dict[str, float] = field(default_factory=dict)
    #: Whether a sheet gave the dye's name, which then names its channel just as it is.
    is_named: bool = False


class ControlSource(NamedTuple):
    """Controls in memory, or their files with a sample of their events."""

    cells: AnnData
    plan: StudyPlan | None
    #: Each sample's row of the sheet.
    sheet: dict[str, dict[str, str]]

    def everything(self) -> AnnData:
        """Give all the events."""
        return self.plan.read(named=False) if self.plan else self.cells


def open_controls(controls: Controls) -> ControlSource:
    """Check the controls' files and their sheet."""
    if isinstance(controls, AnnData):
        return ControlSource(controls, None, _obs_sheet(controls))
    plan, sheet = _plan(controls)
    return ControlSource(plan.probe(), plan, sheet)


class Tubes:
    """Controls whose events are read one tube at a time."""

    def __init__(
        self,
        source: ControlSource,
        *,
        unstained: str | None = None,
        names: Mapping[str, str] | None = None,
        detectors: adapter.Markers = None,
    ) -> None:
        self.cells, self._plan, sheet = source
        self._columns, self._scatter, self.detectors = _channels(self.cells, detectors)
        records = records_by_sample(self.cells)
        for record in stored_records(self.cells) if self._plan else ():
            records.setdefault(record.sample, [record])  # an empty file
        if unstained is not None and unstained not in records:
            raise missing("sample", unstained, records)
        tubes = {name: _tube(name, files, sheet.get(name, {})) for name, files in records.items()}
        for tube in tubes.values():
            blank = _find(tube.unstained or tube.name, tubes)
            if blank is tube:  # its own negative events will have to do
                tube.unstained = ""
            elif blank.dye and blank.is_named:
                raise InputError(
                    f"The sheet gives {blank.file!r} the dye {blank.dye!r}, and also makes it the unstained "
                    f"tube of {tube.file!r}. Correct one of the two."
                )
            else:
                tube.unstained, blank.dye = blank.name, ""
                blank.carrier = blank.carrier or (BEADS if tube.carrier == BEADS else "")
        if unstained is not None:
            for tube in tubes.values():
                tube.is_of_study, tube.unstained = tube.name == unstained, tube.unstained or unstained
            tubes[unstained].dye = ""
        self.stained = {name: tube for name, tube in tubes.items() if tube.dye}
        self.blanks = {name: tube for name, tube in tubes.items() if not tube.dye}
        if not self.stained:
            raise InputError("There are no stained controls. Give one sample for each dye.")
        for name, dye in (names or {}).items():
            self.require(name).dye = str(dye)
        _require_once(list(self.stained.values()))

    @property
    def are_spectral(self) -> bool:
        """Whether they call for unmixing. No instrument that is compensated has 40 detectors of light."""
        return is_raw_spectral(self.detectors) or (len(self.detectors) >= 40 and not is_mass(self.detectors))

    def require(self, name: str) -> Tube:
        """Find a stained control that the user names."""
        if str(name) not in self.stained:
            raise missing("stained control", name, self.stained)
        return self.stained[str(name)]

    def detector(self, name: str) -> int:
        """Find the place among the detectors of one that the user names."""
        column = adapter.marker_columns(self.cells, name)[0]
        if column not in self._columns:
            raise missing("detector", name, self.detectors)
        return list(self._columns).index(column)

    def events(self, tube: Tube) -> Control:
        """Read a tube."""
        if self._plan:
            values = raw_values(self._plan.read(tube.name, named=False))
        else:
            values = raw_values(self.cells)[adapter.group_rows(adapter.samples(self.cells))[tube.name]]
        values = values[:: max(1, -(-len(values) // _MOST_EVENTS))]
        return Control(*(values.take(at, axis=1).astype(np.float32) for at in (self._columns, self._scatter)))


def raw_values(adata: AnnData) -> np.ndarray:
    """Give the values as they were read."""
    return adapter.matrix(adata, schema.RAW if schema.RAW in adata.layers else None)


def carrier_by_scatter(events: Control) -> str:
    """Tell beads by their even size: even sorted lymphocytes vary by more than a tenth. Blank if unclear."""
    if events.scatter.shape[1] < 2 or not len(events.scatter):
        return ""
    variation = robust_sd(events.scatter) / np.median(events.scatter, axis=0).clip(1e-9)
    return (
        BEADS if variation.min() < 0.08 and variation.max() < 0.12 else CELLS * bool(variation.max() > 0.25)
    )


def gains_of(record: FileRecord) -> dict[str, float]:
    """Give the voltage or gain of each channel that has one."""
    keywords = json.loads(record.keywords)
    channels = channel_names(keywords)[0] if keywords else ()
    found = {channel: number(keywords.get(f"$P{n}V")) for n, channel in enumerate(channels, 1)}
    return {channel: float(gain) for channel, gain in found.items() if gain}


def other_gains(own: Mapping[str, float], theirs: Mapping[str, float], among: list[str]) -> str:
    """Describe the largest difference between two sets of gains, if there is one above half a per cent."""
    changes = {name: abs(own[name] / theirs[name] - 1) for name in among if name in own and name in theirs}
    worst = max(changes, key=changes.__getitem__, default="")
    return f"{worst} {own[worst]:g}, not {theirs[worst]:g}" if changes.get(worst, 0) > 0.005 else ""


def _plan(controls: Study) -> tuple[StudyPlan, dict[str, dict[str, str]]]:
    """Check the files, and give each sample's row of the sheet."""
    path = Path(controls).expanduser() if isinstance(controls, str | os.PathLike) else None
    is_sheet = path is not None and path.is_file() and path.suffix.lower() not in (*FCS_SUFFIXES, ".parquet")
    if not is_sheet and not isinstance(controls, pd.DataFrame):
        return plan_study(controls, match_by="channel"), {}  # each control labels its own detector only
    cells = read_table(controls, what="sheet of controls", expect=FILE_COLUMNS, first_bytes=2**20)  # type: ignore[arg-type]
    if not (file_column := find_column(cells, FILE_COLUMNS)):
        return plan_study(controls, match_by="channel"), {}
    if len(lines := cells.index[cells[file_column] == ""]):
        raise InputError(
            f"{cells.attrs['source']} names no file in line {listing(lines)}. Give each control's."
        )
    folder, rows = path.parent if path else None, _sheet_rows(cells)
    own = filter(
        None, [file_column, find_column(cells, SAMPLE_COLUMNS), find_column(cells, [DATASET_COLUMN])]
    )
    sheet = read_sheet(cells[list(own)], folder)
    if sheet.problems:
        raise InputError("\n".join(sheet.problems))
    samples = dict(zip(sheet.table[schema.SAMPLE].tolist(), rows, strict=True))
    # An unstained tube need not have a row of its own.
    for row in rows:
        if (blank := row.get("unstained")) and blank not in samples:
            (found,) = read_sheet(pd.DataFrame({"file": [blank]}), folder).paths
            places = [at for at, known in enumerate(sheet.paths) if known.resolve() == found.resolve()]
            row["unstained"] = list(samples)[places[0]] if places else blank
            if not places:
                samples[blank] = {"dye": "unstained"}
                sheet.paths.append(found)
                sheet.datasets.append(None)
    table = pd.DataFrame({schema.SAMPLE: pd.Categorical(list(samples), list(samples))})
    return plan_study(sheet._replace(table=table), match_by="channel"), samples


def _sheet_rows(cells: pd.DataFrame) -> list[dict[str, str]]:
    found = {key: column for key, names in _COLUMNS.items() if (column := find_column(cells, names))}
    rows = (row for _, row in cells.iterrows())
    return [{key: "" if row[it] in MISSING else row[it] for key, it in found.items()} for row in rows]


def _obs_sheet(adata: AnnData) -> dict[str, dict[str, str]]:
    table = adapter.sample_table(adata).astype(object).map(lambda it: "" if pd.isna(it) else str(it))
    return dict(zip(table.index, _sheet_rows(table), strict=True))


def _tube(name: str, files: list[FileRecord], row: dict[str, str]) -> Tube:
    keywords = [json.loads(record.keywords) for record in files]
    file = files[0].file if files else name
    titles = " ".join(
        [name, *(entries.get(key, "") for entries in keywords for key in ("TUBE NAME", "TUBENAME"))]
    )
    dye = row.get("dye", re.sub(r"[ _]*\((Beads|Cells)\)$", "", name))
    is_blank = _UNSTAINED.search(dye if "dye" in row else titles) or simplify(dye) in ("af", "none")
    said = (row.get("carrier") or f"{titles} {file}").lower()
    carrier = BEADS if "bead" in said else CELLS if re.search(r"cells?\b|pbmc", said) or not dye else ""
    return Tube(
        name,
        file,
        "" if is_blank else dye,
        row.get("marker", ""),
        row.get("detector", ""),
        carrier,
        row.get("unstained", ""),
        is_of_study=not dye,
        gains=gains_of(files[0]) if files else {},
        is_named="dye" in row,
    )


def _find(name: str, tubes: dict[str, Tube]) -> Tube:
    file = Path(name.replace("\\", "/")).name
    found = tubes.get(name) or next((it for it in tubes.values() if file in (it.file, it.name)), None)
    if found is None:
        raise missing("unstained tube", name, tubes)
    return found


def _require_once(tubes: list[Tube]) -> None:
    by_dye: dict[str, list[Tube]] = {}
    for tube in tubes:
        by_dye.setdefault(simplify(tube.dye), []).append(tube)
    faults = [
        f"The dye {twins[0].dye!r} is given more than once, by {listing(it.file for it in twins)}."
        for twins in by_dye.values()
        if len(twins) > 1
    ]
    if faults:
        raise InputError("\n".join([*faults, "Keep one control for each dye."]))


def _channels(cells: AnnData, wanted: adapter.Markers) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Find the detectors, one measure each of forward and side scatter, and the detectors' names."""
    channels = detectors(cells)
    kinds = describe_channels(channels, [""] * len(channels))[schema.KIND].to_numpy()
    columns = intensity_columns(cells, wanted)
    columns = columns[kinds[columns] != "duplicate"] if wanted is None else columns
    measures = [(pulse(channels[at]).measure, at) for at in np.flatnonzero(kinds == "scatter")]
    ranked = [at for measure, at in sorted(measures, key=lambda it: it[0] != "area") if measure != "width"]
    sides = {channels[at].upper().startswith("F"): at for at in reversed(ranked)}
    return columns, np.array(list(sides.values()), int), [channels[at] for at in columns]
