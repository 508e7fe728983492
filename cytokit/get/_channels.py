"""What each channel was taken for."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._study.channels import detectors


def channels(adata: AnnData) -> pd.DataFrame:
    """Tabulate what each channel was taken for, its cofactor, and why.

    Saved as a CSV file without its index, the table is a panel: edit it and pass it as ``panel=``.

    Parameters
    ----------
    adata
        Cells or supercells, best after ``ck.pp.arcsinh``.

    Returns
    -------
    A row per ``channel``: the ``marker``, its ``role`` and ``kind``, the arcsinh ``cofactor`` if it has one,
    and the ``reason`` for them.
    """
    var, blank = adata.var, [""] * adata.n_vars
    kinds, scale_reasons = adapter.channel_kinds(adata), var.get("arcsinh_reason", blank)
    if "transformed" in provenance.steps(adata):
        scale_reasons = np.where(kinds == "stain", "none, as the values were on a scale already", "")
    reasons = [
        "; ".join(filter(None, [taken, scale and f"cofactor: {scale}"]))
        for taken, scale in zip(var.get(schema.REASON, blank), scale_reasons, strict=True)
    ]
    columns = {
        schema.CHANNEL: detectors(adata),
        schema.MARKER: list(adata.var_names),
        schema.ROLE: adapter.channel_roles(adata),
        schema.KIND: kinds,
        schema.COFACTOR: np.asarray(var.get("arcsinh_cofactor", np.full(adata.n_vars, np.nan))),
        schema.REASON: reasons,
    }
    return pd.DataFrame(columns, adata.var_names.copy())
