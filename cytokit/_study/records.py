"""What is kept about each file: one table in ``uns["cytokit"]``, which stays quick to save for any study."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._formats.fcs.dataset import channel_names
from cytokit._formats.fcs.spillover import parse_spillover

FILES = "files"
#: Keywords of `write_fcs`: the layer that was written, and the channels that hold results.
LAYER_KEYWORD = "CYTOKIT_LAYER"
RESULTS_KEYWORD = "CYTOKIT_RESULTS"


class FileRecord(NamedTuple):
    """A row of the table."""

    sample: str
    file: str
    dataset: int
    n_datasets: int
    n_events: int
    instrument: str
    keywords: str  # JSON
    renamed: str  # JSON: the study's names for detectors that this file calls otherwise

    def spillover(self) -> pd.DataFrame | None:
        """Give the file's matrix under the study's detector names, or raise what is wrong with it."""
        keywords, renamed = json.loads(self.keywords), json.loads(self.renamed)
        matrix = parse_spillover(keywords, channel_names(keywords)[0]) if keywords else None
        return matrix.rename(index=renamed, columns=renamed) if matrix is not None and renamed else matrix

    def written_layer(self) -> str:
        """Name the layer that `write_fcs` made the file from; any other file is raw."""
        keywords = json.loads(self.keywords) if LAYER_KEYWORD in self.keywords else {}
        return keywords.get(LAYER_KEYWORD, schema.RAW)


def store_records(adata: AnnData, records: Iterable[FileRecord]) -> None:
    """Keep the records of an object's files."""
    rows = list(records)
    provenance.store(adata, FILES, pd.DataFrame(rows, list(map(str, range(len(rows)))), FileRecord._fields))


def stored_records(adata: AnnData) -> list[FileRecord]:
    """List the records of every file that was read, whether or not its cells are still there."""
    table = provenance.stored(adata, FILES)
    if table is None:
        return []
    return [FileRecord(*row) for row in table.to_numpy(object).tolist()]


def join_records(target: AnnData, parts: Iterable[AnnData]) -> None:
    """Give ``target`` the keywords and spillover of the objects that it was joined from."""
    store_records(target, dict.fromkeys(record for part in parts for record in stored_records(part)))


def records_by_sample(adata: AnnData) -> dict[str, list[FileRecord]]:
    """Give the files of each sample that has cells. A sample that was not read by cytokit has none."""
    records, samples = stored_records(adata), adapter.samples(adata)
    present = samples.categories[pd.unique(samples.codes[adapter.run_starts(samples.codes)])].tolist()
    present = present or [record.sample for record in records]
    if len(present) == 1 == len({record.sample for record in records}):
        return {present[0]: records}  # whatever the one sample is called by now
    found: dict[str, list[FileRecord]] = {sample: [] for sample in present}
    for record in records:
        found.get(record.sample, []).append(record)
    return found


def sample_record(adata: AnnData, sample: str | None) -> FileRecord:
    """Give the first file of a sample, or of the only sample."""
    records = {name: files for name, files in records_by_sample(adata).items() if files}
    if not records:
        raise InputError("This object has no FCS keywords. Read it with ck.io.read_fcs or ck.io.read_study.")
    if sample is None and len(records) > 1:
        raise InputError(f"Each sample has its own keywords. Name one of {listing(records)} with sample=.")
    if sample is not None and str(sample) not in records:
        raise missing("sample", sample, records)
    return records[next(iter(records)) if sample is None else str(sample)][0]
