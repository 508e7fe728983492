"""Tables that judge controls, spectra, spillover matrices, and what they leave in the samples."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, listing
from cytokit._formats.tables import Table, simplify
from cytokit._study.channels import AUTOFLUORESCENCE, detectors
from cytokit._study.control_tubes import Controls, Tubes, open_controls, raw_values
from cytokit._study.controls import MeasuredControls, notes_of
from cytokit._study.instrument import instrument_of
from cytokit._study.linear_probe import linear_probe, negative_spreads
from cytokit._study.unmixing import Unmixing, read_spectra
from cytokit.methods.spillover import measures
from cytokit.methods.spillover.autofluorescence import cosines
from cytokit.methods.spillover.residuals import Residual, find_residuals
from cytokit.methods.spillover.unmixing import least_squares


def control_verdicts(
    controls: Controls | Unmixing, *, samples: AnnData | None = None, unstained: str | None = None
) -> pd.DataFrame:
    """Judge each single-stain control.

    Parameters
    ----------
    controls
        What ``ck.pp.estimate_spectra`` takes; or the matrix or model that was made from them.
    samples
        The cells that the controls are for. Without them, gains are compared with the unstained cells'.
    unstained
        The unstained sample, if its name does not say so.

    Returns
    -------
    A row for each stained control. ``verdict`` is ``good``, or lists what is wrong: ``too dim``, ``too few
    positives``, ``like autofluorescence``, ``saturated``, ``other gains``. ``used`` says whether it gave a
    spectrum. The evidence is in ``peak``, ``positives``, ``stain_index`` (in the peak detector),
    ``separation`` (1 is the edge of the unstained events), ``like_autofluorescence`` (a cosine) and
    ``saturated`` (events).
    """
    known = controls if isinstance(controls, Unmixing) else notes_of(controls)
    if known is None:
        table = MeasuredControls(Tubes(open_controls(controls), unstained=unstained), samples).verdicts  # type: ignore[arg-type]
    elif known.verdicts is None or samples is not None:
        raise InputError("This needs the controls themselves. Give their folder or their sheet.")
    else:
        table = known.verdicts
    return table.drop(columns="named")


def similarity(spectra: Table | Unmixing) -> pd.DataFrame:
    """Give the cosine between each two spectra: 0 if they share no detector, 1 if they are the same.

    Parameters
    ----------
    spectra
        Dyes x detectors, as a DataFrame, a file or a model. A spillover matrix serves too.

    Returns
    -------
    Dyes x dyes.
    """
    table = read_spectra(spectra)
    return pd.DataFrame(cosines(table.to_numpy(), table.to_numpy()), table.index, table.index)


def complexity(spectra: Table | Unmixing) -> float:
    """Give a panel's complexity: the largest singular value of its spectra over the smallest.

    Parameters
    ----------
    spectra
        Dyes x detectors. Each row is scaled to a peak of 1, and a row ``AF`` counts like a dye.

    Returns
    -------
    1 for dyes that share no detector, and more the harder they are to tell apart.
    """
    values = read_spectra(spectra).to_numpy()
    return float(np.linalg.cond(values / np.abs(values).max(axis=1, keepdims=True).clip(1e-30)))


def dye_overlap(spectra: Table | Unmixing) -> pd.DataFrame:
    """Say for each dye what the rest of the panel costs it.

    Parameters
    ----------
    spectra
        Dyes x detectors, as a DataFrame, a file or a model.

    Returns
    -------
    A row for each dye, with its ``peak`` detector, the ``likest`` other dye and their ``similarity``, and
    ``noise_growth``: how many times wider its negatives are than if it were alone.
    """
    table, alike = read_spectra(spectra), similarity(spectra)
    others = alike - 2 * np.eye(len(alike))
    found = {"peak": table.idxmax(axis=1), "likest": others.idxmax(axis=1), "similarity": others.max(axis=1)}
    growth = np.sqrt(np.diag(np.linalg.inv(alike + 1e-12 * np.eye(len(alike)))))
    return pd.DataFrame(found).assign(noise_growth=growth).rename_axis("dye")


def spreading(
    controls: Controls, matrix: Table | Unmixing | None = None, *, unstained: str | None = None
) -> pd.DataFrame:
    """Give the spillover spreading matrix (Nguyen et al. 2013).

    Parameters
    ----------
    controls
        Single stains, as ``ck.pp.estimate_spectra`` takes them.
    matrix
        The spillover matrix or spectra to apply by least squares, or a fitted unmixing. By default the
        controls' own.
    unstained
        The unstained sample, if its name does not say so.

    Returns
    -------
    The spread that each row's dye adds to each column's channel, over the root of its own signal.
    """
    return _by_control(controls, matrix, unstained, measures.spreading)


def stain_indices(
    controls: Controls, matrix: Table | Unmixing | None = None, *, unstained: str | None = None
) -> pd.DataFrame:
    """Give each control's stain index in every channel, after compensation or unmixing.

    Parameters
    ----------
    controls, matrix, unstained
        As in `spreading`.

    Returns
    -------
    Dyes x channels: the shift of the positive events, in twice the robust SD of the negative ones. In a dye's
    own channel, higher is better. Elsewhere it should be near 0: it is positive if the pair is
    under-corrected, and negative if it is over-corrected.
    """
    return _by_control(controls, matrix, unstained, lambda *groups: measures.stain_index(*groups[:2]))


def matrix_differences(first: Table | Unmixing, second: Table | Unmixing) -> pd.DataFrame:
    """Compare two spillover matrices, or two sets of spectra, on the dyes and detectors that they share.

    Parameters
    ----------
    first, second
        DataFrames, tables in files, FCS files or models.

    Returns
    -------
    A row for each entry, largest change first: ``dye``, ``detector``, ``first``, ``second`` and
    ``difference``, which is the second less the first.
    """
    one, other = read_spectra(first), read_spectra(second)
    spelling = {simplify(name): name for name in [*one.index, *one.columns]}
    other = other.rename(index=(respell := lambda it: spelling.get(simplify(it), it)), columns=respell)
    if any(axis.has_duplicates for table in (one, other) for axis in table.axes):
        raise InputError("A matrix names a dye or a detector twice. Give each one row or column.")
    shared = [
        axis.intersection(theirs, sort=False) for axis, theirs in zip(one.axes, other.axes, strict=True)
    ]
    if not all(map(len, shared)):
        raise InputError(
            f"The matrices have no entry in common. One has the rows {listing(one.index)} and the other "
            f"{listing(other.index)}. Name their rows and columns alike."
        )
    table = pd.MultiIndex.from_product(shared, names=["dye", "detector"]).to_frame(index=False)
    table["first"], table["second"] = (it.loc[shared[0], shared[1]].to_numpy().ravel() for it in (one, other))
    table["difference"] = table["second"] - table["first"]
    return table.sort_values("difference", key=np.abs, ascending=False, kind="stable")


def spillover_errors(
    adata: AnnData, *, markers: adapter.Markers = None, mask_obs: adapter.Mask = None
) -> pd.DataFrame:
    """Name the pairs of channels that look over- or under-corrected in stained samples.

    The test is cytokit's own. A pair is over-corrected if the cells that are brightest in one channel fall
    below zero in the other. It is under-corrected if they rise along a line that is proportional to the first
    channel and too tight for two markers on one cell.

    Parameters
    ----------
    adata
        Compensated or unmixed cells, on any scale. Up to 50,000 from all the samples are used.
    markers
        The channels to test; by default the markers and the viability dye.
    mask_obs
        The cells to draw from, such as ``"qc_pass"``.

    Returns
    -------
    A row for each pair, worst first: ``source`` and ``target`` with their ``source_channel`` and
    ``target_channel``; ``verdict``; ``slope``, the fraction of the source that is left in the target, which
    is about what to add to that entry of the matrix; and ``shift``, how far the brightest cells are moved,
    in standard deviations of the target's negatives. It is empty for mass cytometry, and for values whose
    scale cannot be undone.
    """
    found, columns = [], np.arange(0)
    if schema.TRANSFORMED not in adata.layers and instrument_of(adata, raw_values(adata)) != "mass":
        values, columns = linear_probe(adata, markers, mask_obs, 50_000)
        # A viability dye may be read in two detectors on purpose, as Hoechst is.
        is_viability = adapter.channel_kinds(adata)[columns] == "viability"
        found = find_residuals(values, negative_spreads(values))
        found = [pair for pair in found if not (is_viability[pair.source] and is_viability[pair.target])]
    pairs = pd.DataFrame(found, columns=list(Residual._fields)).astype(float)
    sources, targets = (columns[pairs[side].to_numpy(int)] for side in ("source", "target"))
    channels = np.array(detectors(adata))
    table = {
        "source": adata.var_names[sources],
        "target": adata.var_names[targets],
        "verdict": np.where(pairs["slope"] < 0, "over-corrected", "under-corrected"),
        "slope": pairs["slope"],
        "shift": pairs["shift"],
        "source_channel": channels[sources],
        "target_channel": channels[targets],
    }
    return pd.DataFrame(table).sort_values("shift", key=np.abs, ascending=False, ignore_index=True)


def _by_control(
    controls: Controls,
    matrix: Table | Unmixing | None,
    unstained: str | None,
    measure: Callable[[np.ndarray, np.ndarray, int], np.ndarray],
) -> pd.DataFrame:
    """Apply the matrix to each control's positive and negative events, and measure them."""
    named = None if matrix is None else list(read_spectra(matrix).columns)
    measured = MeasuredControls(Tubes(open_controls(controls), unstained=unstained, detectors=named))
    if matrix is None:
        matrix = (
            measured.spectra(bool(measured.unstained_cells))
            if measured.tubes.are_spectral
            else measured.spillover()
        )
    table = read_spectra(matrix)
    columns = [measured.tubes.detector(name) for name in table.columns]
    solve = matrix.solver() if isinstance(matrix, Unmixing) else least_squares(table.to_numpy())
    rows = {}
    for name, stain in measured.stains.items():
        own = int(cosines(stain.signal[columns], table.to_numpy()).argmax())
        dye = measured.tubes.stained[name].dye
        own = list(table.index).index(dye) if dye in table.index else own
        rows[own, dye] = measure(solve(stain.positive[:, columns]), solve(stain.negative[:, columns]), own)
    order = sorted(rows)
    is_one_each = len({own for own, _ in order}) == len(order)
    names = [table.index[own] if is_one_each else dye for own, dye in order]
    return pd.DataFrame([rows[key] for key in order], names, table.index).drop(
        columns=AUTOFLUORESCENCE, errors="ignore"
    )
