"""Gates from control tubes, and all Boolean combinations of gates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get
from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger, progress
from cytokit._study.axes import AxisReader
from cytokit._study.combinations import combined
from cytokit._study.gate_axes import GateAxes
from cytokit.methods.gates import And, Axis, GateTree, Not, Range
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.shapes import Path
from cytokit.methods.stimulation import combination_names, combinations, negative_edge
from cytokit.tl._stimulation.tubes import control_tubes, sheet_columns

_FMO_QUANTILE = 0.999
#: Fewer control cells than this say little of where the negative ones end.
_FEWEST = 100


def gates_from_controls(
    adata: AnnData,
    markers: Markers = None,
    *,
    control: tuple[str, object] | None = None,
    fmo: str | None = None,
    by: str | Sequence[str] | None = None,
    parent: Name | None = None,
    quantile: float | None = None,
    mask_obs: Mask = None,
    key: str = "gate",
) -> GateTree:
    """Place a gate for each marker above the cells of its FMO or of the unstimulated tubes.

    An FMO's gate is at its 99.9th percentile. An unstimulated tube holds some truly positive cells, so its
    gate is where the tail of its negative cells runs out, at about one in 10,000.

    Parameters
    ----------
    adata
        Cells, among them the controls'.
    markers
        The markers to gate. With ``fmo``, by default all that have one.
    control
        A column of the sample sheet and the value that marks unstimulated tubes: ``("stimulation", "none")``.
    fmo
        Or a column that names the marker which each FMO tube lacks, and is empty for the other tubes.
    by
        Columns such as ``"subject"`` or ``"batch"``: each group's controls place its gates. By default, all
        controls place one gate. A group with under 100 control cells gets the median of the others' gates.
    parent
        The population to gate within, from ``ck.tl.gate``. By default, all cells.
    quantile
        Cut at this quantile of the control cells instead, such as 0.995.
    mask_obs
        Use only these cells of the controls.
    key
        The ``key_added`` of ``ck.tl.gate``.

    Returns
    -------
    The gates that were applied, if any, with a population such as ``IFNg+`` for each marker. Pass it to
    ``ck.tl.gate``, or look it over in ``ck.pl.draw_gates``.

    Examples
    --------
    Here the healthy donors stand in for unstimulated tubes.

    >>> cells = ck.datasets.example()
    >>> tree = ck.tl.gates_from_controls(cells, ["pSTAT1"], control=("condition", "healthy"))
    >>> ck.tl.gate(cells, tree)
    >>> positive = ck.get.gate_mask(cells, "pSTAT1+")
    """
    if quantile is not None and not 0.5 <= quantile < 1:
        raise InputError(f"quantile= takes a share from 0.5 to below 1, such as 0.999, not {quantile}.")
    if schema.SUPERCELL_SIZE in adata.obs:
        raise InputError(
            "A gate is placed by the rarest control cells, which supercells hide. Give the cells."
        )
    is_gated = parent is not None or provenance.stored(adata, f"{key}_tree") is not None
    tree = get.gates(adata, key=key) if is_gated else GateTree()
    within = () if parent is None else tree.find(parent)
    sheet, axes = adapter.sample_table(adata), GateAxes(AxisReader(adata), tree)
    controls = _controls(adata, sheet, markers, control, fmo)
    groups = _groups(sheet, by)
    chosen = np.zeros(adata.n_obs, bool)
    chosen[adapter.mask_rows(adata, mask_obs)] = True
    if within:
        chosen &= get.gate_mask(adata, within, key=key).to_numpy()
    rows = adapter.group_rows(adapter.samples(adata))
    quantile = quantile or (_FMO_QUANTILE if fmo else None)

    for column, tubes in progress(controls.items(), "gates_from_controls", unit="marker"):
        name = f"{adata.var_names[column]}+"
        own = {sample: _axis(axes, column, sample, within) for sample in sheet.index}
        cuts = {}
        for group, samples in groups.items():
            parts = [
                axes.reader.block(sample, rows[sample])(own[sample], np.flatnonzero(chosen[rows[sample]]))
                for sample in samples
                if sample in tubes
            ]
            if not parts:
                raise InputError(
                    f"{group} has no control tube for {name}. Add one, or group more widely with by=."
                )
            cuts[group] = _cut(np.concatenate(parts), quantile)
        usual = _borrow(cuts, name)
        path = tree.add(name, Range(own[sheet.index[0]], usual), within or None)
        for group, samples in groups.items():
            for sample in samples:
                tree.adjustments.get(sample, {}).pop(path, None)
                if (gate := Range(own[sample], cuts[group])) != tree.gates[path]:
                    tree.adjust(path, sample, gate)
    logger.info("gates_from_controls: %d gates, placed in each of %d groups", len(controls), len(groups))
    return tree


def boolean_gates(gates: GateTree, populations: Sequence[Name], *, parent: Name | None = None) -> GateTree:
    """Add every Boolean combination of some gates, as FlowJo's combination gates do.

    ``ck.get.combination_counts`` counts the same cells without these gates, which are for plots and export.

    Parameters
    ----------
    gates
        A tree; it is copied.
    populations
        Up to 12 of its populations, as in ``["IFNg+", "IL2+", "TNF+"]``.
    parent
        The population to add them to. By default, the nearest that holds them all.

    Returns
    -------
    The tree with a population such as ``IFNg+ IL2- TNF+`` for each combination, for ``ck.tl.gate``.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> tree = ck.methods.gates.GateTree()
    >>> for marker in ("CD25", "CD69"):
    ...     _ = tree.add(f"{marker}+", ck.methods.gates.Rectangle({marker: (1.5, None)}))
    >>> ck.tl.gate(cells, ck.tl.boolean_gates(tree, ["CD25+", "CD69+"]))
    >>> only_cd25 = ck.get.gate_mask(cells, "CD25+ CD69-")
    """
    if not isinstance(gates, GateTree):
        raise InputError("gates= takes a GateTree, such as ck.get.gates(adata).")
    within, paths, names = combined(gates, populations, parent)
    if len(paths) < 2:
        raise InputError("Name at least two populations to combine.")
    signs, tree = combinations(len(paths)), gates.with_axes(lambda axis: axis)
    lacking = [sample for sample in gates.adjustments if not gates.gates_of(sample).keys() >= set(paths)]
    for name, row in zip(combination_names(names, signs), signs, strict=True):
        operands = (path if sign else Not(path) for path, sign in zip(paths, row, strict=True))
        new = tree.add(name, And(*operands), within or None)
        for sample, own in tree.adjustments.items():
            own.pop(new, None)
            if sample in lacking:
                own[new] = None
    return tree


def _controls(
    adata: AnnData, sheet: pd.DataFrame, markers: Markers, control: tuple[str, object] | None, fmo: str | None
) -> dict[int, set[str]]:
    """Name the control tubes of each marker's column."""
    if (control is None) == (fmo is None):
        raise InputError("Say which tubes are the controls, with control=(column, value) or else fmo=column.")
    if control is not None:
        if markers is None:
            raise InputError("Name the markers to gate, as in ['IFNg', 'IL2'].")
        tubes = set(sheet.index[control_tubes(sheet, control)])
        return {int(column): tubes for column in adapter.marker_columns(adata, markers)}
    found: dict[int, set[str]] = {}
    for sample, text in sheet[sheet_columns(sheet, fmo)[0]].dropna().astype(str).items():
        if text.strip().lower() not in ("", "none", "full", "no"):
            found.setdefault(int(adapter.marker_columns(adata, text.strip())[0]), set()).add(str(sample))
    wanted = list(found) if markers is None else adapter.marker_columns(adata, markers).tolist()
    if not wanted or (lacking := [adata.var_names[column] for column in wanted if column not in found]):
        raise InputError(
            f"The column {fmo!r} names no FMO tube" + (f" for {listing(lacking)}." if wanted else ".")
        )
    return {column: found[column] for column in wanted}


def _groups(sheet: pd.DataFrame, by: str | Sequence[str] | None) -> dict[str, list[str]]:
    """Give the samples of each group, under a name for messages."""
    groups: dict[str, list[str]] = {}
    columns = sheet_columns(sheet, by)
    for sample in sheet.index:
        values = sheet.loc[sample, columns]
        if values.isna().any():
            raise InputError(f"Sample {sample!r} has no {listing(columns)}. Fill that in, or leave it out.")
        name = ", ".join(f"{column} {str(value)!r}" for column, value in values.items())
        groups.setdefault(name or "The study", []).append(sample)
    return groups


def _axis(axes: GateAxes, column: int, sample: str, parent: Path) -> Axis:
    axis = replace(axes.axis(column, sample, axes.children(parent)), units="instrument")
    return replace(axis, compensation="file") if axes.is_uncompensated(axis, sample) else axis


def _cut(values: np.ndarray, quantile: float | None) -> float:
    values = values[np.isfinite(values)]
    if len(values) < _FEWEST:
        return np.nan
    cut = negative_edge(values) if quantile is None else np.quantile(values, quantile)
    # A gate takes in its minimum, and the cut may lie on a pile of equal values.
    return float(cut + max(abs(cut), 1) * 1e-6)


def _borrow(cuts: dict[str, float], name: str) -> float:
    """Give groups with too few cells the median cut, and return that."""
    sparse = [group for group, cut in cuts.items() if np.isnan(cut)]
    if len(sparse) == len(cuts):
        raise InputError(
            f"No controls have the {_FEWEST} cells needed to place {name}. Group more widely with by=, "
            "or choose a larger parent."
        )
    usual = float(np.nanmedian(list(cuts.values())))
    if sparse:
        cuts.update(dict.fromkeys(sparse, usual))
        logger.warning(
            "%s has the median gate in %s, with too few control cells.", name, "; ".join(sparse[:8])
        )
    return usual
