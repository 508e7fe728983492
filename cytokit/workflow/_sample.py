"""One sample, from its files to supercells: the only part of a run that sees single cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import is_zipfile

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, pp, tl
from cytokit._core import layers, provenance, schema, storage
from cytokit._core.errors import InputError, missing
from cytokit._core.files import replacing
from cytokit._study.plan import StudyPlan
from cytokit._study.preparation import Preparation, prepare
from cytokit.methods.gates import GateTree
from cytokit.workflow._folder import file_digest, key_of

GATE_COUNTS = "gate_counts"
_QUALITY_OPTIONS = "filters", "force", "viability", "cutoffs", "flowcut"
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

    def key(self, plan: StudyPlan, digests: list[str]) -> str:
        """Name a sample's result by all that it depends on, which is not its files' names or dates."""
        files = [file._asdict() | {"path": digest} for file, digest in zip(plan.files, digests, strict=True)]
        gates = self.gates and self.gates.to_json()
        recipe = vars(self.preparation) | {"reason": ""}, self.quality_control, gates, self.gamma, self.seed
        return key_of(recipe, files, plan.var.to_csv(), plan.table.to_csv())


@dataclass
class SampleSummary(storage.Storable):
    """All of a sample's result but its large arrays."""

    obs: pd.DataFrame
    var: pd.DataFrame
    uns: dict[str, Any]
    reasons: list[str]


class SampleFiles(NamedTuple):
    """Where a sample's result is kept."""

    folder: Path
    key: str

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

    def layer_names(self) -> list[str]:
        """List the supercells' layers."""
        with np.load(self.arrays) as arrays:
            return [name for name in arrays if name not in _MARKS]

    def array(self, name: str) -> np.ndarray:
        """Read one of the arrays."""
        with np.load(self.arrays) as arrays:
            return arrays[name]


class Outcome(NamedTuple):
    """What a worker sends back: the key of the result that it wrote, or why there is none."""

    digests: list[str]
    key: str = ""
    problem: str = ""
    reused: bool = False


def process_sample(recipe: Recipe, folder: Path, sample: str, plan: StudyPlan) -> Outcome:
    """Write one sample's result, unless it is there. A fault in the sample is returned, not raised."""
    try:
        digests = [file_digest(file.path) for file in plan.files]
    except OSError as error:
        return Outcome([], problem=f"{error.filename} cannot be read: {error.strerror}.")
    files = SampleFiles(folder, recipe.key(plan, digests))
    if files.exist():
        return Outcome(digests, files.key, reused=True)
    try:
        with layers.sharing_x():
            cells = clean_cells(plan, recipe.preparation, recipe.quality_control)
            _write(files, cells, _condense(cells, recipe))
    except InputError as error:
        return Outcome(digests, problem=f"{plan.files[0].path}: {error}")
    return Outcome(digests, files.key)


def quality_options(choice: bool | Mapping[str, Any]) -> dict[str, Any]:
    """Give the options of `pp.quality_control`. Even without it, events with missing values must go."""
    if not isinstance(choice, Mapping):
        return {} if choice else {"filters": "missing", "flowcut": False}
    if unknown := choice.keys() - _QUALITY_OPTIONS:
        raise missing("quality control option", min(unknown), _QUALITY_OPTIONS)
    return dict(choice)


def clean_cells(plan: StudyPlan, preparation: Preparation, quality_control: dict[str, Any]) -> AnnData:
    """Read, compensate and transform one sample, and mark its bad events."""
    cells = plan.read(named=False)
    if cells.n_obs == 0:
        raise InputError("The file has no events.")
    prepare(cells, preparation)
    pp.quality_control(cells, **quality_control)
    return cells


def _condense(cells: AnnData, recipe: Recipe) -> AnnData:
    if recipe.gates is not None:
        tl.gate(cells, recipe.gates)
        provenance.store(cells, GATE_COUNTS, get.gate_counts(cells))
    gate_layers = [name for name in cells.obs if name.startswith(schema.GATE_LAYER)]
    marks = {
        name: cells.obs.pop(name).array for name in list(cells.obs) if name.startswith(("qc_", "flowcut_"))
    }
    if not (passed := np.asarray(marks["qc_pass"])).any():
        raise InputError("None of its events passes quality control.")
    # Supercells that lie within gates keep the gates' counts and means exact.
    supercells = tl.supercells(
        cells, gamma=recipe.gamma, within=gate_layers, mask_obs=passed, rng=recipe.seed
    )
    cells.obs["qc_reason"] = marks["qc_reason"]
    return supercells


def _write(files: SampleFiles, cells: AnnData, supercells: AnnData) -> None:
    arrays: dict[str, Any] = {name: supercells.layers[name] for name in layers.layer_names(supercells)}
    summary = SampleSummary(
        supercells.obs.drop(columns=schema.SAMPLE).reset_index(drop=True),
        supercells.var,
        {name: value for name, value in supercells.uns[schema.UNS].items() if name not in _CELLS_ONLY},
        list(cells.obs["qc_reason"].cat.categories),
    )
    arrays |= {name: cells.obs[name].cat.codes.to_numpy() for name in _MARKS}
    with replacing(files.arrays) as temporary:
        np.savez(temporary, **arrays)
    storage.save(summary, files.summary, compress=False)
