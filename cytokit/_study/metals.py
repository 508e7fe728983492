"""The metals of a mass cytometry study: which channel counts which, and a spillover matrix fitted to them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError, listing
from cytokit._study.channels import detectors
from cytokit._vocabulary.isotopes import Isotope, isotope


def metals(adata: AnnData) -> dict[int, Isotope]:
    """Give the isotope of each column that counts one, by its channel's name or else by its label."""
    labels = adata.var.get(schema.MARKER, adata.var_names).tolist()
    found = (
        isotope(name) or isotope(str(label)) for name, label in zip(detectors(adata), labels, strict=True)
    )
    return {column: metal for column, metal in enumerate(found) if metal}


def columns_by_mass(adata: AnnData) -> dict[int, int]:
    """Find the column of each mass. Channels of one mass count the same ions, so the first stands for all."""
    return {metal.mass: column for column, metal in reversed(metals(adata).items())}


def ion_counts(adata: AnnData, layer: str | None = None) -> np.ndarray:
    """Give a layer of counts: by default the normalised ones if there are any, else the raw ones."""
    return adapter.matrix(adata, layer or layers.layer_before(adata, schema.COMPENSATED))


def require_events(adata: AnnData) -> None:
    """Refuse anything but the single events of a mass cytometer."""
    if not metals(adata):
        raise InputError(
            f"This step is for mass cytometry, but none of {listing(detectors(adata))} is named after an "
            "isotope, such as Pd102Di."
        )
    if schema.SUPERCELL_SIZE in adata.obs or not adata.n_obs:
        raise InputError("This step needs single events. Run it on the cells as they were read.")


def reach(isotopes: Sequence[Isotope]) -> np.ndarray:
    """Mark, with a row for each isotope, those that it can spill into."""
    return np.array([np.isin([one.mass for one in isotopes], list(source.reach)) for source in isotopes])


def fit_to_metals(adata: AnnData, matrix: pd.DataFrame) -> pd.DataFrame:
    """Make a matrix square on all the mass channels of the cells, as CATALYST does.

    Channels that the cells lack are dropped, and those that the matrix lacks spill nothing. Another element
    at a known mass receives that mass's spill. A matrix whose names are no isotopes is left as it is.
    """
    theirs, ours = [isotope(name) for name in matrix.columns], metals(adata)
    if not ours or not all(theirs):
        return matrix
    spill = matrix.to_numpy()
    for row, column in np.argwhere((spill > 1.01) | (spill < -0.01))[:1]:
        raise InputError(
            f"The spillover matrix has {spill[row, column]:g} from {matrix.index[row]!r} into "
            f"{matrix.columns[column]!r}, but a metal's spill is a fraction from 0 to 1. Correct that entry."
        )
    rows = {metal: at for at, metal in enumerate(theirs)}
    columns = {metal.mass: at for at, metal in enumerate(theirs) if metal}
    masses = np.array([metal.mass for metal in ours.values()])
    if not columns.keys() & set(masses):
        raise InputError(
            f"The spillover matrix is for {listing(matrix.columns)}, but the channels are "
            f"{listing(detectors(adata), 40)}. Give the matrix of this panel."
        )
    fitted = np.pad(spill, (0, 1))[
        np.ix_([rows.get(metal, -1) for metal in ours.values()], [columns.get(mass, -1) for mass in masses])
    ]
    fitted = np.where(masses[:, None] == masses, np.eye(len(masses)), fitted)
    names = np.array(detectors(adata))[list(ours)]
    return pd.DataFrame(fitted, names, names)


def unmeasured_stains(adata: AnnData, matrix: pd.DataFrame) -> list[str]:
    """List the stains that a matrix of metals does not know, though they could spill into other stains."""
    known, is_stain = set(map(isotope, matrix.columns)), adapter.channel_kinds(adata) == "stain"
    stains = {column: metal for column, metal in metals(adata).items() if is_stain[column]}
    masses = {metal.mass for metal in stains.values()}
    lacking = [column for column, metal in stains.items() if metal not in known and metal.reach & masses]
    return [] if None in known else [detectors(adata)[column] for column in lacking]
