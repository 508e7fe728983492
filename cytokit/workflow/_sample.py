"""One sample, from its files to supercells: the only part of a run that sees single cells."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import is_zipfile

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, io, pp, tl
from cytokit._core import layers, provenance, schema, storage
from cytokit._core.errors import InputError, missing
from cytokit._core.files import WriteError, file_digest, replacing
from cytokit._core.log import collecting, recall
from cytokit._study.makeup import exact_slots
from cytokit._study.plan import StudyPlan
from cytokit._study.preparation import Preparation, prepare
from cytokit._study.records import FILES
from cytokit.methods.gates import GateTree
from cytokit.pp._qc.control import learn_cuts
from cytokit.workflow._folder import key_of

GATE_COUNTS = "gate_counts"
_QUALITY_OPTIONS = "filters", "force", "viability", "cutoffs", "cuts", "flowcut"
#: What only the single cells have use for.
_CELLS_ONLY = "flowcut_channels", "flowcut_segments", "supercell_tree"
_MARKS = schema.SUPERCELL, "qc_reason"


@dataclass(frozen=True)
class Recipe:
    """What is done to every sample."""

    preparation: Preparation
    quality_control: dict[str, Any]
    gates: GateTree | None
    gamma: float
    seed: int

    def of_sample(self, *samples: str) -> "Recipe":
        """Leave out what concerns only the other samples."""
        return replace(self, quality_control=for_sample(self.quality_control, *samples))

    def keys(self, plan: StudyPlan, digests: list[str]) -> tuple[str, str]:
        """Name a sample's cleaning and its result by all that they depend on, which is no file's date."""
        files = [file._asdict() | {"path": digest} for file, digest in zip(plan.files, digests, strict=True)]
        preparation = vars(self.preparation) | {"reason": ""}
        options = self.quality_control | {"cuts": self.quality_control["cuts"].to_json()}
        cleaning = key_of(preparation, options, files, plan.var.to_csv(), plan.table.to_csv())
        return cleaning, key_of(cleaning, self.gates and self.gates.to_json(), self.gamma, self.seed)


@dataclass
class Cleaning(storage.Storable):
    """What quality control found in a sample."""

    reasons: pd.Categorical
    uns: dict[str, Any]
    warnings: list[str]


@dataclass
class SampleSummary(storage.Storable):
    """All of a sample's result but its large arrays."""

    obs: pd.DataFrame
    var: pd.DataFrame
    uns: dict[str, Any]
    reasons: list[str]
    warnings: list[str]
    exact: dict[str, Any]


class SampleFiles(NamedTuple):
    """Where a sample's result is kept."""

    folder: Path
    key: str
    n_supercells: int = 0
    #: In a large study, the file that says which stand-in each supercell has, and where this sample starts.
    links: tuple[Path, int] | None = None

    @property
    def summary(self) -> Path:
        """The `SampleSummary`, which is written last."""
        return self.folder / f"{self.key}.summary.npz"

    @property
    def arrays(self) -> Path:
        """The supercells' layers, and each cell's ``supercell`` and ``qc_reason`` as numbers."""
        return self.folder / f"{self.key}.arrays.npz"

    def exist(self) -> bool:
        """Tell whether the result is there, whole."""
        return is_zipfile(self.summary) and is_zipfile(self.arrays)

    def write(self, arrays: dict[str, Any], summary: SampleSummary) -> None:
        """Keep a result."""
        with replacing(self.arrays) as temporary:
            np.savez(temporary, **arrays)
        storage.save(summary, self.summary, compress=False)

    def layer_names(self) -> list[str]:
        """List the supercells' layers."""
        with storage.open_arrays(self.arrays) as arrays:
            return [name for name in arrays if name not in _MARKS]

    def array(self, name: str) -> np.ndarray:
        """Read one of the arrays."""
        with storage.open_arrays(self.arrays) as arrays:
            return arrays[name]

    def counted(self) -> "SampleFiles":
        """Look up the number of supercells."""
        with storage.open_arrays(self.arrays) as arrays, arrays.zip.open(f"{arrays.files[0]}.npy") as layer:
            np.lib.format.read_magic(layer)
            return self._replace(n_supercells=np.lib.format.read_array_header_1_0(layer)[0][0])

    def stand_ins(self) -> np.ndarray:
        """Give each supercell the number of the sample's row that stands for it, which may be itself."""
        if self.links is None:
            return np.arange(self.n_supercells)
        with storage.open_arrays(self.links[0]) as arrays:
            return arrays["links"][self.links[1] :][: self.n_supercells]

    def of_cells(self, values: np.ndarray, supercells: np.ndarray | None = None) -> np.ndarray:
        """Hand a value for each of the sample's rows down to its cells. The last is for cells without any."""
        supercells = self.array(schema.SUPERCELL) if supercells is None else supercells
        return values[np.append(self.stand_ins(), -1)][supercells]


class Outcome(NamedTuple):
    """What a worker sends back: the key of the result that it wrote, or why there is none."""

    digests: list[str]
    key: str = ""
    cleaning: str = ""
    problem: str = ""
    reused: bool = False


def process_sample(folder: Path, sample: str, job: tuple[StudyPlan, Recipe]) -> Outcome:
    """Write one sample's result, unless it is there. A fault in the sample is returned, not raised."""
    plan, recipe = job
    try:
        digests = [file_digest(file.path) for file in plan.files]
    except OSError as error:
        return Outcome([], problem=f"{error.filename} cannot be read: {error.strerror}.")
    cleaning, key = recipe.keys(plan, digests)
    if (files := SampleFiles(folder, key)).exist():
        return Outcome(digests, key, cleaning, reused=True)
    try:
        with layers.sharing_x(), collecting() as warnings:
            cells, reasons = _cleaned_once(plan, recipe, cleaning_path(folder, cleaning))
            _write(files, cells, reasons, _condense(cells, reasons.isna(), recipe), warnings)
    except WriteError:  # no fault of the sample
        raise
    except InputError as error:
        return Outcome(digests, problem=f"{plan.files[0].path}: {error}")
    return Outcome(digests, key, cleaning)


def quality_options(choice: bool | Mapping[str, Any], probe: AnnData) -> dict[str, Any]:
    """Give the options of `pp.quality_control`, with the cuts that it learns from a study's prepared probe.

    Even without quality control, events with missing values must go.
    """
    if not isinstance(choice, Mapping):
        choice = {} if choice else {"filters": "missing", "flowcut": False}
    if unknown := choice.keys() - _QUALITY_OPTIONS:
        raise missing("quality control option", min(unknown), _QUALITY_OPTIONS)
    options = dict(choice)
    if isinstance(options.get("cuts"), str | os.PathLike):
        options["cuts"] = io.read_gates(options["cuts"])
    return options | {"cuts": learn_cuts(probe, **options)}


def for_sample(options: dict[str, Any], *samples: str) -> dict[str, Any]:
    """Keep only some samples' drift among the cuts."""
    return options | {"cuts": options["cuts"].of_sample(*samples)}


def read_prepared(plan: StudyPlan, preparation: Preparation) -> AnnData:
    """Read, compensate and transform one sample."""
    cells = plan.read(named=False)
    if cells.n_obs == 0:
        raise InputError("The file has no events.")
    prepare(cells, preparation)
    return cells


def clean_cells(plan: StudyPlan, preparation: Preparation, quality_control: dict[str, Any]) -> AnnData:
    """Do as `read_prepared`, and mark the bad events."""
    pp.quality_control(cells := read_prepared(plan, preparation), **quality_control)
    return cells


def _cleaned_once(plan: StudyPlan, recipe: Recipe, path: Path) -> tuple[AnnData, pd.Categorical]:
    """Give a sample's cells and why each is removed, from an earlier run if that cleaned them alike."""
    if is_zipfile(path):
        cells, found = read_prepared(plan, recipe.preparation), storage.load(path)
        cells.uns[schema.UNS] = found.uns | {FILES: provenance.stored(cells, FILES)}
        recall(found.warnings)
        return cells, found.reasons
    with collecting() as warnings:
        cells = clean_cells(plan, recipe.preparation, recipe.quality_control)
    recall(warnings)
    reasons = take_reasons(cells)
    storage.save(Cleaning(reasons, for_supercells(cells), warnings), path, compress=False)
    return cells, reasons


def cleaning_path(folder: Path, key: str) -> Path:
    """Say where a `Cleaning` is kept."""
    return folder / f"{key}.cleaning.npz"


def take_reasons(cells: AnnData) -> pd.Categorical:
    """Give why each event is removed, and rid the cells of the columns of quality control."""
    reasons = cells.obs["qc_reason"].array
    for name in [name for name in cells.obs if name.startswith(("qc_", "flowcut_"))]:
        del cells.obs[name]
    return reasons


def _condense(cells: AnnData, passed: np.ndarray, recipe: Recipe) -> AnnData:
    if recipe.gates is not None:
        tl.gate(cells, recipe.gates)
        provenance.store(cells, GATE_COUNTS, get.gate_counts(cells))
    if not passed.any():
        raise InputError("None of its events passes quality control.")
    # Supercells that lie within gates keep the gates' counts and means exact.
    within = () if recipe.gates is None else "gate"
    return tl.supercells(cells, gamma=recipe.gamma, within=within, mask_obs=passed, rng=recipe.seed)


def for_supercells(adata: AnnData) -> dict[str, Any]:
    """Give the stored tables and steps, but for those of use only with the single cells."""
    return {name: value for name, value in adata.uns[schema.UNS].items() if name not in _CELLS_ONLY}


def _write(
    files: SampleFiles, cells: AnnData, reasons: pd.Categorical, supercells: AnnData, warnings: list[str]
) -> None:
    arrays: dict[str, Any] = {name: supercells.layers[name] for name in layers.layer_names(supercells)}
    obs = supercells.obs.drop(columns=schema.SAMPLE).reset_index(drop=True)
    summary = SampleSummary(
        obs,
        supercells.var,
        for_supercells(supercells),
        list(reasons.categories),
        warnings,
        exact_slots(supercells),
    )
    arrays |= {schema.SUPERCELL: cells.obs[schema.SUPERCELL].array.codes, "qc_reason": reasons.codes}
    files.write(arrays, summary)
