"""A finished run, opened from a notebook."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Self

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, tl
from cytokit._core import adapter, colours, hdf5, provenance, schema, storage
from cytokit._core.clusterings import fine_key, number_key
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike, file_digest, require_replaceable, together, write_csv
from cytokit._core.layers import layer_names
from cytokit._core.log import logger, progress, quiet
from cytokit._study.plan import PlannedFile, StudyPlan
from cytokit._study.preparation import Preparation, prepare
from cytokit._study.records import join_records
from cytokit.io._file_names import file_stems
from cytokit.io._write import write_events
from cytokit.tl._supercells import supercell_names
from cytokit.workflow._analysis import CELL_TYPE, GATE, LINEAGE
from cytokit.workflow._controls import RawSpectra, raw_spectra, with_raw_spectra
from cytokit.workflow._folder import REPORT, STUDY, SUPERCELLS, RunFolder
from cytokit.workflow._sample import Outcome, SampleFiles
from cytokit.workflow._samples import join_column

_LABELS = schema.GATE_LAYER, LINEAGE, CELL_TYPE, schema.CLUSTER
_MEMBERS, _TREE = f"{GATE}_members", f"{GATE}_tree"


@dataclass
class StudyRecord(storage.Storable):
    """What a run read and found, as plain data."""

    files: list[dict]
    sheet: pd.DataFrame
    var: pd.DataFrame
    preparation: dict
    keys: dict[str, str]
    digests: dict[str, list[str]]
    tables: dict[str, pd.DataFrame]
    raw: RawSpectra | None = None

    @classmethod
    def of(
        cls,
        plan: StudyPlan,
        prepared: Preparation,
        outcomes: dict[str, Outcome],
        tables: dict[str, pd.DataFrame],
    ) -> Self:
        """Note a run."""
        files = [file._asdict() | {"path": str(file.path)} for file in plan.files]
        keys = {sample: outcome.key for sample, outcome in outcomes.items()}
        digests = {sample: outcome.digests for sample, outcome in outcomes.items()}
        return cls(files, plan.table, plan.var, vars(prepared), keys, digests, tables, raw_spectra(plan))


class Run:
    """The results in a run folder. `run` and `open_run` make one.

    Attributes
    ----------
    report
        The path of the report.
    samples
        The samples' names.
    quality, counts, gate_counts, summary, names, abundance, states
        The tables that the CSV files hold; ``None`` where the run had no gates or no design.
    """

    def __init__(self, path: PathLike, fcs_folder: PathLike | None = None) -> None:
        self._folder = RunFolder(path)
        manifest = self._folder.manifest()
        if manifest is None:
            raise InputError(f"{path} is not the folder of a run. Name the one that was given as out=.")
        if not manifest.get("finished"):
            raise InputError(f"The run in {path} has not finished. Start it again, and it will go on.")
        self._record: StudyRecord = storage.load(self._folder.path / STUDY)
        self._fcs_folder = fcs_folder
        self.report, self.samples = self._folder.path / REPORT, list(self._record.keys)
        tables = self._record.tables
        self.quality, self.counts = tables["quality"], tables["counts"]
        self.gate_counts, self.names = tables.get("gate_counts"), tables.get("names")
        self.summary = tables.get("summary")
        self.abundance, self.states = tables.get("abundance"), tables.get("states")

    def __repr__(self) -> str:
        return f"Run({self._folder.path.name!r}, {len(self.samples):,} samples)"

    @cached_property
    def supercells(self) -> AnnData:
        """The supercells, read on first use. Labels that you add to them reach `cells` and `export_fcs`."""
        return hdf5.read_h5ad(self._folder.path / SUPERCELLS)

    def cells(
        self,
        samples: str | Sequence[str] | None = None,
        *,
        population: str | Sequence[str] | None = None,
        groupby: str | None = None,
        keep_removed: bool = False,
    ) -> AnnData:
        """Read single cells from the FCS files, transformed as in the run and with their supercells' labels.

        Parameters
        ----------
        samples
            The samples to read; by default all, one at a time.
        population
            Keep only the cells with these labels.
        groupby
            The supercells' column that has those labels, if several have.
        keep_removed
            Also give the events that quality control removed, that were dropped or that lie outside the
            parent. They have no labels.

        Returns
        -------
        The cells, with ``obs["supercell"]``, ``obs["qc_pass"]``, ``obs["qc_reason"]`` and the labels. Their
        values are not corrected for batch.
        """
        wanted = [population] if isinstance(population, str) else population
        column = None if wanted is None else self._column_with(wanted, groupby)
        parts = []
        for sample in progress(self._chosen(samples), "Reading", unit="sample"):
            cells = self._read(sample)
            with quiet():
                prepare(cells, Preparation(**self._record.preparation))
            keep = (
                self._members(cells, column, wanted or ()) if column else self._analysed(cells) | keep_removed
            )
            parts.append(cells if keep.all() else cells[keep].copy())
        return parts[0] if len(parts) == 1 else _joined(parts, self._labels)

    def export_fcs(
        self,
        folder: PathLike,
        samples: str | Sequence[str] | None = None,
        *,
        keep_removed: bool = False,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Write each sample's events as they were read, with the labels as extra channels, for FlowJo.

        Parameters
        ----------
        folder
            Where the files go, named after their samples.
        samples, keep_removed
            As for `cells`.
        overwrite
            Also replace files that cytokit did not write, or that were changed since. Never the study's own.

        Returns
        -------
        The key to the labels' numbers, which is the same for all files.
        """
        out, stems = Path(folder).expanduser(), file_stems(self.samples)
        targets = {sample: out / f"{stems[sample]}.fcs" for sample in self._chosen(samples)}
        originals = {file.path.resolve() for file in self._plan.files}
        if clashes := [target for target in targets.values() if target.resolve() in originals]:
            raise InputError(
                f"That would overwrite the study's own {listing(clashes, 3)}. Name another folder."
            )
        require_replaceable([*targets.values(), out / "key.csv"], overwrite=overwrite)
        with together():
            for sample, target in progress(targets.items(), "Exporting", unit="sample"):
                cells = self._read(sample)
                cells = cells if keep_removed else cells[self._analysed(cells)]
                with quiet():
                    channels = [*self._label_columns(), *["qc_pass"] * keep_removed]
                    key = write_events(cells, target, layer=schema.RAW, obs=channels, overwrite=overwrite)
            write_csv(key, out / "key.csv", overwrite=overwrite)
        logger.info("export_fcs: %s files and key.csv in %s", len(targets), folder)
        return key

    @cached_property
    def _plan(self) -> StudyPlan:
        files = [PlannedFile(**file)._replace(path=Path(file["path"])) for file in self._record.files]
        if self._fcs_folder is not None:
            by_name = defaultdict(list)
            for path in Path(self._fcs_folder).expanduser().rglob("*"):
                by_name[path.name].append(path)
            digests = {sample: iter(own) for sample, own in self._record.digests.items()}
            files = [
                file._replace(path=_moved(file.path, next(digests[file.sample]), by_name)) for file in files
            ]
        return with_raw_spectra(
            StudyPlan(tuple(files), self._record.sheet, self._record.var), self._record.raw
        )

    @cached_property
    def _saved_labels(self) -> AnnData:
        with hdf5.reading(self._folder.path / SUPERCELLS) as file:
            palettes = {
                key: anndata.io.read_elem(it) for key, it in file["uns"].items() if key.endswith("_colors")
            }
            labels = AnnData(obs=anndata.io.read_elem(file["obs"]), uns=palettes)
            if f"obsm/{_MEMBERS}" in file:
                labels.obsm[_MEMBERS] = file["obsm"][_MEMBERS][()]
                provenance.store(labels, _TREE, anndata.io.read_elem(file["uns"][schema.UNS][_TREE]))
            return labels

    @property
    def _labels(self) -> AnnData:
        """The supercells if the user has them, who may have added labels; else only the saved labels."""
        return self.supercells if "supercells" in vars(self) else self._saved_labels

    def _members(self, cells: AnnData, column: str, wanted: Sequence[str]) -> np.ndarray:
        if column.startswith(schema.GATE_LAYER) and _MEMBERS in cells.obsm:  # gates may overlap
            return np.any([get.gate_mask(cells, name) for name in wanted], axis=0)
        return cells.obs[column].isin(wanted).to_numpy()

    def _analysed(self, cells: AnnData) -> np.ndarray:
        links = cells.obs[schema.SUPERCELL].array
        return np.append(self._labels.obs_names.get_indexer(links.categories) >= 0, False)[links.codes]

    def _label_columns(self) -> list[str]:
        others = [
            *self._record.sheet,
            schema.SUPERCELL_SIZE,
            fine_key(schema.CLUSTER),
            number_key(schema.CLUSTER),
        ]
        return list(self._labels.obs.columns.drop(others, errors="ignore"))

    def _chosen(self, samples: str | Sequence[str] | None) -> list[str]:
        chosen = self.samples if samples is None else [samples] if isinstance(samples, str) else list(samples)
        if unknown := set(chosen) - set(self.samples):
            raise missing("sample", min(unknown), self.samples)
        if not chosen:
            raise InputError("samples= is empty. Name at least one sample, or leave it out.")
        return list(dict.fromkeys(chosen))

    def _column_with(self, wanted: Sequence[str], groupby: str | None) -> str:
        keys = (
            [groupby]
            if groupby
            else [
                name
                for name in self._labels.obs
                if name.startswith(_LABELS) and name in self._label_columns() and not name.endswith("_score")
            ]
        )
        levels = {key: adapter.categorical(self._labels, key).categories for key in keys}
        for label in wanted:
            if not any(label in names for names in levels.values()):
                raise missing("population", label, [name for names in levels.values() for name in names])
        holders = [key for key, names in levels.items() if set(wanted) <= set(names)]
        # A cluster may be called after its cell type, and that after its lineage. The widest is meant.
        if holders and holders[0] in (LINEAGE, CELL_TYPE):
            return holders[0]
        if len(holders) != 1:
            raise InputError(f"Name the column that has {listing(wanted)} with groupby=: {listing(keys)}.")
        return holders[0]

    def _read(self, sample: str) -> AnnData:
        """Read one sample's events, with their marks and labels."""
        plan = self._plan.select(sample)
        for file, digest in zip(plan.files, self._record.digests[sample], strict=True):
            if not file.path.exists():
                raise InputError(f"{file.path} is gone. If it has moved, pass fcs_folder= to open_run.")
            if file_digest(file.path) != digest:
                raise InputError(f"{file.path} has changed since the run. Run the study again.")
        cells, files = plan.read(), SampleFiles(self._folder.samples, self._record.keys[sample])
        summary = storage.load(files.summary)
        names = supercell_names({sample: len(summary.obs)})
        cells.obs[schema.SUPERCELL] = pd.Categorical.from_codes(files.array(schema.SUPERCELL), names)
        cells.obs["qc_reason"] = pd.Categorical.from_codes(files.array("qc_reason"), summary.reasons)
        cells.obs["qc_pass"] = np.asarray(cells.obs["qc_reason"].isna())
        labels, links = self._labels, cells.obs[schema.SUPERCELL].array
        arrays = [name for name, it in labels.obsm.items() if name != _MEMBERS and isinstance(it, np.ndarray)]
        if self._analysed(cells).any():
            with quiet():
                tl.expand(labels, cells, [*self._label_columns(), *arrays])
        else:  # the sample has no cells in the parent
            for name in self._label_columns():
                cells.obs[name] = labels.obs[name][:0].reindex(cells.obs_names)
            for name in arrays:
                cells.obsm[name] = np.full((cells.n_obs, labels.obsm[name].shape[1]), np.nan, np.float32)
        if _MEMBERS in labels.obsm:
            rows = np.append(labels.obs_names.get_indexer(links.categories), -1)[links.codes]
            cells.obsm[_MEMBERS] = labels.obsm[_MEMBERS][rows] * (rows >= 0)[:, None].astype(np.uint8)
            provenance.store(cells, _TREE, provenance.stored(labels, _TREE))
        return cells


def _moved(old: Path, digest: str, by_name: dict[str, list[Path]]) -> Path:
    """Find a file that has moved, perhaps from another system. Its content tells it from its namesakes."""
    fits = by_name.get(PureWindowsPath(old).name) or [old]
    return next((path for path in fits if len(fits) == 1 or file_digest(path) == digest), fits[0])


def _joined(parts: list[AnnData], supercells: AnnData) -> AnnData:
    """Join samples that have the same slots. `anndata.concat` takes time in the square of their number."""
    first, tables = parts[0], [part.obs for part in parts]
    names = first.obs_names.append([part.obs_names for part in parts[1:]])
    obs = pd.DataFrame({name: join_column(tables, name) for name in first.obs}, names)
    joined = AnnData(np.concatenate([part.X for part in parts]), obs, first.var, first.uns)
    for name in layer_names(first):
        joined.layers[name] = np.concatenate([part.layers[name] for part in parts])
    for name in first.obsm:
        joined.obsm[name] = np.concatenate([part.obsm[name] for part in parts])
    # Each sample has only some of the labels. They get the supercells' order and colours again.
    for name in obs:
        if f"{name}_colors" in supercells.uns:
            known, found = colours.label_colours(supercells, name), adapter.categorical(joined, name)
            order = [label for label in known if label in found.categories]
            joined.obs[name] = found.reorder_categories(order)
            joined.uns[f"{name}_colors"] = [known[label] for label in order]
    join_records(joined, parts)
    return joined


def open_run(folder: PathLike, *, fcs_folder: PathLike | None = None) -> Run:
    """Open the folder of a finished run.

    Parameters
    ----------
    folder
        What `run` was given as ``out``.
    fcs_folder
        Where the FCS files are now, if they have moved. Only single cells need them.

    Returns
    -------
    The run: its supercells, its tables, and the way to its single cells.
    """
    return Run(folder, fcs_folder)
