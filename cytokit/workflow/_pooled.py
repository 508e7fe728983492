"""Raw mass cytometry files in; a normalised, debarcoded file for each sample out."""

import gc
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema, storage
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike, file_digest, require_replaceable, together, write_csv, writing
from cytokit._core.log import logger, progress, quiet
from cytokit._core.parallel import use_cores
from cytokit._core.version import __version__
from cytokit._formats.tables import Table
from cytokit._study import barcodes, beads
from cytokit._study.beads import Baseline, Beads
from cytokit._study.plan import plan_study
from cytokit._study.pools import Pools, has_keys, read_pools
from cytokit._study.records import stored_records
from cytokit._study.sheet import Study, read_sheet
from cytokit.io._file_names import file_stems
from cytokit.workflow._folder import RunFolder, key_of
from cytokit.workflow._pooled_files import FEWEST_CELLS, RawFiles

#: Where a run keeps the files, below ``out``.
FOLDER = "preprocessed"
_SHEET, _STATE = "samples.csv", ".preprocessed.npz"
_TABLES = {beads.BEADS: "beads.csv", beads.BASELINE: "bead_baseline.csv", barcodes.BARCODES: "barcodes.csv"}
_FILES_TO_TRY = 5


@dataclass
class PreprocessedFiles(storage.Storable):
    """What a folder holds, and a hash of all that it was made from."""

    key: str
    digests: dict[str, str]
    n_cells: dict[str, int]
    doubts: dict[str, str]
    uns: dict[str, Any]


class Preprocessed(NamedTuple):
    """The study to go on with."""

    sheet: Study
    exclude: Collection[str] = ()
    files: PreprocessedFiles | None = None

    def describe(self, supercells: AnnData) -> None:
        """Give a run's supercells the tables of beads and barcodes, the doubts, and these first steps."""
        if self.files is None:
            return
        for slot, table in self.files.uns.items():
            provenance.store(supercells, slot, table)
        beads.store_doubts(supercells, self.files.doubts)
        steps = {
            "normalize_beads": beads.BEADS in self.files.uns and {"citation": beads.CITATION},
            "debarcode": barcodes.BARCODES in self.files.uns and {"method": "mixture"},
        }
        done = {name: step | {"version": __version__} for name, step in steps.items() if step}
        provenance.store(supercells, "steps", provenance.to_json(done | provenance.steps(supercells)))


def preprocess_files(
    sheet: Study,
    *,
    out: PathLike,
    key: Table | None = None,
    exclude: Collection[str] = (),
    normalize: bool = True,
    beads: Beads = None,
    baseline: Baseline = None,
    method: str = "mixture",
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Write a normalised, debarcoded FCS file for each sample, holding one raw file at a time.

    The numbers are those of `ck.pp.normalize_beads` and `ck.pp.debarcode`. Beads and unassigned events are
    left out. Called again with nothing changed, it keeps the files that it wrote.

    Parameters
    ----------
    sheet
        A folder, a list of files, or a sheet with a column ``file`` and, for barcoded files, a column ``key``
        that names the key's file. Files with the same ``pool`` are parts of one pool. With a column
        ``barcode``, each row is one sample, which the column ``sample`` names.
    out
        The folder to write to.
    key
        The barcode key of all files for which the sheet names none. Files without any are only normalised.
    exclude
        Samples or pools to leave out.
    normalize
        Whether to normalise by beads. Barcoded files that have no beads are only debarcoded.
    beads, baseline
        As for `ck.pp.normalize_beads`.
    method
        As for `ck.pp.debarcode`.
    overwrite
        Also replace a file that cytokit did not write, or that was changed since.
    n_jobs
        The cores to use; all by default.

    Returns
    -------
    A row per sample: its ``file``, what sheet and key say of it, ``n_cells``, and the ``reason`` for any
    doubt. ``out`` holds the files, their sheet ``samples.csv``, ``beads.csv``, ``bead_baseline.csv``,
    ``barcodes.csv``, and pictures of beads and barcodes.
    """
    if method not in barcodes.METHODS:
        raise missing("method", method, barcodes.METHODS)
    with use_cores(n_jobs):
        done = _preprocess(
            read_pools(sheet, key, exclude), Path(out), normalize, beads, baseline, method, overwrite
        )
    assert isinstance(done.sheet, pd.DataFrame) and done.files
    table = done.sheet.set_index(schema.SAMPLE)
    return table.assign(n_cells=pd.Series(done.files.n_cells), reason=pd.Series(done.files.doubts))


def preprocess_for_run(
    sheet: Study,
    folder: RunFolder,
    exclude: Collection[str],
    normalize: bool | None,
    is_gated: bool,
    baseline: Baseline,
    overwrite: bool,
) -> Preprocessed:
    """Preprocess a study that has barcode keys, or raw files with beads. Any other is left as it is.

    Gates that come with the files were drawn on their values, so those are normalised only on request.
    """
    if isinstance(sheet, Iterator):
        sheet = list(sheet)
    is_pooled = has_keys(sheet)
    if normalize is None:
        normalize = is_pooled or baseline is not None or (not is_gated and _shows_beads(sheet, exclude))
    if not is_pooled and not normalize:
        return Preprocessed(sheet, exclude)
    pools = read_pools(sheet, None, exclude)
    with folder.claimed():
        return _preprocess(pools, folder.path / FOLDER, normalize, None, baseline, "mixture", overwrite)


def _shows_beads(sheet: Study, exclude: Collection[str]) -> bool:
    """Tell from a few files whether most of those that are not normalised yet have beads."""
    votes: list[bool] = []
    with suppress(InputError), quiet():  # the run itself says what is wrong
        if plan_study(read_sheet(sheet, None, exclude).paths[:1]).files[0].instrument != "mass":
            return False
        acquisitions = read_pools(sheet, None, exclude).acquisitions
        # Spread over the study first, since its batches may differ in this.
        step = max(1, len(acquisitions) // _FILES_TO_TRY)
        for one in (one for start in range(step) for one in acquisitions[start::step]):
            plan = plan_study(one.sheet)
            if len(votes) == _FILES_TO_TRY:
                break
            if not beads.why_normalized(stored_records(cells := plan.probe())):
                channels, counts = beads.BeadChannels(cells), adapter.matrix(cells)
                found = [
                    len(channels.find(counts, kind))
                    for kind in beads.bead_kinds(channels.by_mass, None, None)
                ]
                share = cells.n_obs / max(plan.files[0].n_events, 1)
                votes.append(max(found, default=0) >= max(beads.FEWEST * min(2 * share, 1), 5))
    return bool(votes) and 2 * sum(votes) >= len(votes)


def _preprocess(
    pools: Pools, out: Path, normalize: bool, kind: Beads, baseline: Baseline, method: str, overwrite: bool
) -> Preprocessed:
    out, given = out.expanduser().absolute(), beads.read_baseline(baseline)
    if not normalize and not any(one.key for one in pools.acquisitions):
        raise InputError("There is nothing to do without normalisation and without a barcode key. Give key=.")
    files = RawFiles(pools.acquisitions)
    targets = {
        sample: out / f"{stem}.fcs" for sample, stem in file_stems(pools.samples[schema.SAMPLE]).items()
    }
    sources = [one.sheet.paths[0].resolve() for one in pools.acquisitions]
    if same := set(sources) & {path.resolve() for path in targets.values()}:
        raise InputError(
            f"That would overwrite the raw data in {listing(sorted(same), 3)}. Name another folder."
        )
    recipe = [
        (one.name, one.sheet.datasets, one.key and one.key.codes, one.samples) for one in pools.acquisitions
    ]
    key = key_of(recipe, list(map(file_digest, sources)), normalize, kind, given, method)
    before = _read_state(out)
    intact = {
        name
        for name, digest in before.digests.items()
        if (out / name).is_file() and file_digest(out / name) == digest
    }

    def claim(path: Path) -> Path:
        if path.name not in intact:
            require_replaceable([path], overwrite=overwrite)
        return path

    with together() as pending:
        claim(out / _SHEET)
        if before.key == key and intact >= before.digests.keys() - {_SHEET}:
            state = before
            logger.info("preprocess: kept the files of %s samples from before", len(state.n_cells))
        else:
            for path in *targets.values(), *(out / name for name in _TABLES.values()):
                claim(path)
            state = PreprocessedFiles(
                key, {}, *_process(files, targets, normalize, kind, given, method, claim)
            )
        if absent := [sample for sample in targets if sample not in state.n_cells]:
            logger.warning("Left out %s: fewer than %d events have the code.", listing(absent), FEWEST_CELLS)
        sheet = pools.samples[pools.samples[schema.SAMPLE].isin(list(state.n_cells))].reset_index(drop=True)
        sheet.insert(0, "file", [targets[sample].name for sample in sheet[schema.SAMPLE]])
        write_csv(sheet, out / _SHEET, overwrite=True)
        state.digests |= {path.name: file_digest(temporary) for path, (temporary, _) in pending.items()}
    storage.save(state, out / _STATE)
    for name in intact - state.digests.keys():
        (out / name).unlink()
    return Preprocessed(sheet.assign(file=[str(out / name) for name in sheet["file"]]), (), state)


def _read_state(out: Path) -> PreprocessedFiles:
    with suppress(InputError, OSError):
        state = storage.load(out / _STATE)
        if all(name == Path(name).name for name in state.digests):
            return state
    return PreprocessedFiles("", {}, {}, {}, {})


def _process(
    files: RawFiles,
    targets: dict[str, Path],
    normalize: bool,
    kind: Beads,
    given: pd.Series | None,
    method: str,
    claim: Callable[[Path], Path],
) -> tuple[dict[str, int], dict[str, str], dict[str, Any]]:
    """Write the samples' files, and the tables and pictures that say how that went."""
    kinds = beads.bead_kinds(files.masses, kind, given) if normalize else []
    baseline = files.choose_baseline(kinds, given)
    if normalize and baseline is None and (raw := [name for name, why in files.done.items() if not why]):
        if kind is not None or given is not None or not any(one.key for one in files.acquisitions):
            raise beads.no_beads(raw, kinds)
        logger.warning("Found no beads in %s, so the counts stay as they are.", listing(raw, 3))
    written = files.write(targets, baseline, given is not None, method)
    if not written.n_cells:
        raise InputError("No sample of the key has cells. Check that the key belongs to these files.")
    out = next(iter(targets.values())).parent
    for slot, name in _TABLES.items():
        if (table := provenance.stored(written.summary, slot)) is not None:
            write_csv(table, out / name, overwrite=True)
    _draw(written.summary, lambda name: claim(out / name))
    n_cells = f"{sum(written.n_cells.values()):,}"
    logger.info("preprocess: %s cells of %s samples", n_cells, len(written.n_cells))
    return written.n_cells, written.doubts, written.summary.uns.get(schema.UNS, {})


def _draw(summary: AnnData, place: Callable[[str], Path]) -> None:
    import matplotlib.pyplot as plt

    from cytokit import pl

    pictures: dict[str, Callable] = {}
    if provenance.stored(summary, beads.BEADS) is not None:
        pictures["beads.png"] = pl.beads
    if (table := provenance.stored(summary, barcodes.BARCODES)) is not None:
        stems = file_stems(table[barcodes.POOL].unique())
        pictures |= {f"barcodes_{stem}.png": partial(pl.barcodes, pool=pool) for pool, stem in stems.items()}
    for name, draw in progress(pictures.items(), "Drawing", unit="picture"):
        with writing(place(name), overwrite=True) as temporary:
            (figure := draw(summary)).savefig(temporary, dpi=110)
        plt.close(figure)
        del figure
        gc.collect()  # a figure is full of cycles, and would stay until Python next looks for them
