"""Spectral unmixing."""

from typing import Literal

from anndata import AnnData

from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._core.parallel import use_cores
from cytokit._formats.tables import Table
from cytokit._study.control_tubes import Controls
from cytokit._study.plan import plan_study
from cytokit._study.unmixing import Unmixing, apply_unmixing, choose_unmixing, unmixed_channels, warn_of_gains


def unmix(
    adata: AnnData,
    spectra: Table | Unmixing,
    *,
    method: str | None = None,
    unstained: Controls | None = None,
    name_by: Literal["dye", "marker"] = "dye",
    layer: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Split each event's raw spectrum into the amounts of its dyes.

    Parameters
    ----------
    adata
        Cells with raw detectors.
    spectra
        Dyes x detectors, as a DataFrame (see `estimate_spectra`) or a file; or a model from `fit_unmixing`.
        Detectors are matched by name. A row ``AF`` takes the autofluorescence out of the dyes, and gets the
        role ``other``.
    method, unstained
        As in `fit_unmixing`.
    name_by
        ``"marker"`` names the channels after the column ``marker`` of the sheet of controls.
    layer
        The values to start from; by default the raw ones.
    n_jobs
        The number of threads; by default, every core.

    Returns
    -------
    A new AnnData, as if an unmixed file had been read: scatter, time and any other channels that the
    spectra do not cover, then a channel for each dye, in ``X`` and ``layers["raw"]``.

    Examples
    --------
    >>> folder = ck.datasets.fetch("flowspecs")
    >>> raw = ck.io.read_fcs(folder / "fcs/fullPanel.fcs")
    >>> cells = ck.pp.unmix(raw, ck.pp.estimate_spectra(folder / "controls.csv"), name_by="marker")
    >>> ck.pp.arcsinh(cells)
    """
    if not isinstance(spectra, Unmixing):
        spectra = fit_unmixing(adata, spectra, method=method, unstained=unstained, layer=layer)
    elif method not in (None, spectra.method) or unstained is not None:
        raise InputError("A fitted model has its method and its unstained cells. Give those to fit_unmixing.")
    if spectra.verdicts is not None and not (used := spectra.verdicts["used"]).all():
        lacking = set(spectra.verdicts["dye"][~used]) - set(spectra.spectra.index)
        if lacking:
            logger.warning(
                "There is no spectrum of %s, whose light goes to other dyes.", listing(sorted(lacking))
            )
    warn_of_gains(adata, spectra)
    with use_cores(n_jobs):
        return apply_unmixing(adata, spectra, unmixed_channels(adata.var, spectra, name_by), layer)


def fit_unmixing(
    adata: AnnData,
    spectra: Table,
    *,
    method: str | None = None,
    unstained: Controls | None = None,
    layer: str | None = None,
) -> Unmixing:
    """Fit one unmixing for all the samples of a study, and for later ones.

    The two per-cell methods are cytokit's own. Like AutoSpectral (Burton et al.) they give each cell one
    autofluorescence from a library, but they choose it by the light that no dye explains.

    Parameters
    ----------
    adata
        Cells with raw detectors. Only ``"wls"`` looks at their values.
    spectra
        Dyes x detectors, as a DataFrame (see `estimate_spectra`) or a file.
    method
        ``"ols"`` is ordinary least squares. ``"wls"`` weighs each detector by one over its mean in the
        study. ``"percell"`` gives each cell the likeliest autofluorescence from a library learnt on unstained
        cells, and fits by generalised least squares. ``"denoised"`` also takes out of each dye the noise that
        the cell's absent dyes show, and keeps the means of each sample's populations as ``"percell"`` has
        them. It is the default if there are unstained cells, and else ``"ols"`` is.
    unstained
        Unstained cells of the same tissue, as an AnnData or files. By default those that were among the
        controls: the DataFrame from `estimate_spectra` carries their library, but a CSV file of it does not.
    layer
        The values to start from; by default the raw ones.

    Returns
    -------
    A model for `unmix`, with ``spectra``, ``method``, the controls' ``verdicts`` and ``save(path)``.

    Examples
    --------
    >>> folder = ck.datasets.fetch("flowspecs")
    >>> raw = ck.io.read_fcs(folder / "fcs/fullPanel.fcs")
    >>> model = ck.pp.fit_unmixing(raw, ck.pp.estimate_spectra(folder / "controls.csv"))
    >>> model.save("unmixing.npz")
    >>> cells = ck.pp.unmix(raw, model)
    """
    if unstained is not None and not isinstance(unstained, AnnData):
        unstained = plan_study(unstained, match_by="channel").probe()
    return choose_unmixing(adata, spectra, method, unstained, layer)
