"""Where on a plate each sample was."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._formats.tables import simplify
from cytokit.get._acquisition import files
from cytokit.get._qc.samples import sample_quality

_KEYWORDS = {
    "well": ("$WELLID", "WELL ID", "BDPM$WELL", "GTI$WELL"),
    "plate": ("$PLATENAME", "PLATE NAME", "$PLATEID", "PLATE ID"),
}


def plate(
    adata: AnnData,
    *,
    well_key: str | None = None,
    plate_key: str | None = None,
    groupby: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Place the samples in their wells, with their quality.

    Parameters
    ----------
    adata
        Cells or supercells.
    well_key, plate_key
        Columns of the sample sheet. By default those called well and plate, else the files' keywords.
        Wells are named as ``B7`` or ``B07``, on plates of up to 384.
    groupby
        As in ``ck.get.sample_quality``.

    Returns
    -------
    A row per sample whose well is known: its ``plate``, its ``row`` and ``column`` counted from 1, and the
    columns of ``ck.get.sample_quality`` and of the sample sheet.
    """
    quality, sheet = sample_quality(adata, groupby=groupby), adapter.sample_table(adata)
    wells = _look_up(adata, sheet, "well", well_key).dropna()
    if wells.empty:
        raise InputError(
            "No sample has a known well. Add a column 'well' to the sheet, or name one with well_key=."
        )
    parts = wells.str.upper().str.extract(r"^([A-P])[\s_:-]*0*([1-9]|1\d|2[0-4])$")
    if (odd := parts[0].isna()).any():
        raise InputError(
            f"{listing(wells[odd])} of sample {listing(wells.index[odd])} cannot be read as wells. "
            "Name them from A1 to P24."
        )
    plates = _look_up(adata, sheet, "plate", plate_key).reindex(wells.index).fillna("")
    table = pd.DataFrame(
        {"plate": plates, "row": parts[0].map(ord) - ord("A") + 1, "column": parts[1].astype(int)}
    )
    if (shared := table.duplicated(keep=False)).any():
        raise InputError(
            f"Samples {listing(table.index[shared])} share wells. Tell their plates apart with a column "
            "'plate' in the sheet, or with plate_key=."
        )
    table = table.join(quality)
    return table.join(sheet.drop(columns=table.columns, errors="ignore"))


def _look_up(adata: AnnData, sheet: pd.DataFrame, what: str, key: str | None) -> pd.Series:
    """Read each sample's well or plate as text, from the sheet or else from its first file."""
    if key is not None and key not in sheet:
        raise missing("column with one value per sample called", key, sheet.columns)
    key = key or next((name for name in sheet if simplify(str(name)) in (what, f"{what}id")), None)
    if key is not None:
        sources = sheet[[key]]
    else:
        table = files(adata, _KEYWORDS[what]).drop_duplicates(schema.SAMPLE)
        sources = table.set_index(schema.SAMPLE)[list(_KEYWORDS[what])]
    found = [
        next(
            (text for value in row if pd.notna(value) and (text := str(value).strip()) not in ("", "NA")),
            None,
        )
        for row in sources.to_numpy(object)
    ]
    return pd.Series(found, sources.index, "string")
