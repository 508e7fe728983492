"""What the files said about their acquisition, and the scales that were applied since."""

import json
from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from cytokit._core.errors import InputError
from cytokit._study.records import FileRecord, records_by_sample, sample_record
from cytokit._study.scale import linear_values


def files(adata: AnnData, keywords: str | Sequence[str] = ()) -> pd.DataFrame:
    """Tabulate the files that the cells were read from.

    Parameters
    ----------
    adata
        Cells or supercells.
    keywords
        FCS keywords to add as columns, such as ``["$DATE", "$CYT"]``.

    Returns
    -------
    A row per file: ``sample``, ``file``, which ``dataset`` of ``n_datasets``, the ``n_events`` that it held,
    and the ``instrument``: mass, conventional, spectral, or blank if the file does not show which.
    """
    records = [record for records in records_by_sample(adata).values() for record in records]
    table = pd.DataFrame(records, columns=list(FileRecord._fields))
    wanted = [keywords] if isinstance(keywords, str) else list(keywords)
    found = [json.loads(record.keywords) for record in records] if wanted else []
    extra = {name: [entries.get(name.upper()) for entries in found] for name in wanted}
    return table.drop(columns=["keywords", "renamed"]).assign(**extra)


def keywords(adata: AnnData, sample: str | None = None) -> dict[str, str]:
    """Give the keywords of a sample's FCS file.

    Parameters
    ----------
    adata
        Cells or supercells.
    sample
        Needed if there are several.

    Returns
    -------
    The TEXT and supplemental TEXT segments, with keywords in upper case: ``"$CYT"``, ``"TUBE NAME"``.
    """
    return json.loads(sample_record(adata, sample).keywords)


def spillover(adata: AnnData, sample: str | None = None) -> pd.DataFrame | None:
    """Give the spillover matrix in a sample's FCS file.

    Parameters
    ----------
    adata
        Cells or supercells.
    sample
        Needed if there are several.

    Returns
    -------
    The fraction of each row's dye that each column's detector sees, both named by detector; ``None`` if
    the file has no matrix. A damaged one is an error that says what is wrong with it.
    """
    record = sample_record(adata, sample)
    try:
        return record.spillover()
    except InputError as error:
        raise InputError(f"The spillover matrix of {record.file} cannot be used: {error}.") from None


def linear(adata: AnnData, *, layer: str | None = None) -> pd.DataFrame:
    """Undo the arcsinh, logicle or biexponential scale, also of batch-corrected values or of supercells.

    Parameters
    ----------
    adata
        Cells or supercells that cytokit has put on a scale.
    layer
        The values to turn back; by default ``X``.

    Returns
    -------
    Cells x channels as linear intensities.
    """
    return pd.DataFrame(linear_values(adata, layer), adata.obs_names, adata.var_names, copy=False)
