"""Which cells are positive for each marker, decided once for the whole study."""

import re
from contextlib import suppress
from hashlib import sha256

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError
from cytokit._study.probe import probe_rows, spread_of_cells
from cytokit._study.same_scale import looks_linear
from cytokit._study.scale import channel_scales
from cytokit._vocabulary.antigens import antigens_in, identity
from cytokit.methods.blocks.positivity import FEWEST, NEGATIVE, POSITIVE, SPLIT, Call, call_markers
from cytokit.methods.scales.cofactors import estimate_cofactors

_CELLS = 60_000
#: The share of a control's cells that its threshold leaves below.
_CONTROL_SHARE = 0.995
_FMO = re.compile(r"(?<![a-z])fmo(?![a-z])|fmo(?=cd\d)|(?<=\d)fmo", re.IGNORECASE)
_UNSTAINED = re.compile(r"(?<![a-z])(un[\W_]?stained|no[\W_]?stain)(?![a-z])", re.IGNORECASE)
#: Recent calls, by a digest of the cells, which themselves are not kept.
_known_calls: dict[tuple, list[Call]] = {}


def marker_calls(adata: AnnData, layer: str | None = None) -> pd.DataFrame:
    """Tell, for each marker, where its negative cells end, or that the cells are all of one kind.

    A threshold comes from a fluorescence-minus-one (FMO) tube, an unstained tube, a valley, a shoulder, or a
    tail of cells that the other markers set apart. A single peak is never cut.

    Parameters
    ----------
    adata
        Cells or supercells. Those that failed quality control are left out. A sample is a control if its
        name or a column of the sheet says ``unstained``, or ``FMO`` with a marker, as in ``FMO CD25``.
    layer
        The values to use instead of ``X``.

    Returns
    -------
    A row for each marker, with the ``call`` (``split``, ``all negative``, ``all positive`` or ``unknown``),
    the ``threshold`` on the scale of the values (missing unless split), and the ``reason``.
    """
    table = marker_levels(adata, layer)[["call", "threshold", "reason"]]
    return table.assign(threshold=table["threshold"].where(table["call"] == SPLIT))


def marker_levels(adata: AnnData, layer: str | None = None, markers: Markers = None) -> pd.DataFrame:
    """Give every field of each `Call`. A stain's call does not depend on which markers are asked for."""
    stains = np.flatnonzero(np.isin(adapter.channel_roles(adata), schema.MARKER_ROLES))
    asked = stains if markers is None else adapter.marker_columns(adata, markers)
    rows, controls = typical_cells(adata)
    parts = [
        _levels(adata, layer, columns, rows, controls)
        for columns in (stains, *np.setdiff1d(asked, stains)[:, None])
        if len(columns) and len(rows)
    ]
    if not parts:
        raise InputError(
            "There are no stained cells to judge the markers by. Check var['role'] and the filters."
        )
    return pd.concat(parts).loc[adata.var_names[asked]].rename_axis("marker")


def stain_calls(adata: AnnData, layer: str | None, markers: pd.Index) -> dict[int, Call]:
    """Give the calls of those of some markers that are stains, by their position."""
    is_stain = np.isin(
        adapter.channel_roles(adata)[adapter.marker_columns(adata, markers)], schema.MARKER_ROLES
    )
    if not is_stain.any():
        return {}
    rows = marker_levels(adata, layer, markers[is_stain]).itertuples(index=False)
    return {at: Call(*row) for at, row in zip(np.flatnonzero(is_stain).tolist(), rows, strict=True)}


def typical_cells(adata: AnnData) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Choose rows of the stained samples, and of the controls by the marker they lack ("" for all)."""
    chosen, lacking = probe_rows(adata), _controls(adata)
    if "qc_pass" in adata.obs and (passed := adata.obs["qc_pass"].to_numpy(bool, na_value=False)).any():
        chosen = {sample: rows[passed[rows]] for sample, rows in chosen.items()}
    if len(lacking) == len(chosen):
        lacking = {}
    groups: dict[str | None, list[np.ndarray]] = {None: [np.arange(0)]}
    for sample, rows in chosen.items():
        groups.setdefault(lacking.get(sample), []).append(rows)
    stained = spread_of_cells(np.concatenate(groups.pop(None)), _CELLS)
    return stained, {str(marker): np.concatenate(rows) for marker, rows in groups.items()}


def _levels(
    adata: AnnData, layer: str | None, columns: np.ndarray, rows: np.ndarray, controls: dict[str, np.ndarray]
) -> pd.DataFrame:
    matrix, names = adapter.matrix(adata, layer), adata.var_names[columns]
    values = np.nan_to_num(matrix[rows][:, columns].astype(float), posinf=0, neginf=0)
    scales = {}
    with suppress(InputError, KeyError):  # put on their scale elsewhere
        scales = channel_scales(adata, layer)
    is_arcsinh = all(name in scales and scales[name].name == "arcsinh" for name in names)
    graded = np.array([antigens_in(name) == ("CD45",) for name in names])
    if not is_arcsinh and looks_linear(values):
        cofactors = [found.value for found in estimate_cofactors(values)]
        calls = list(
            map(_linear, call_markers(np.arcsinh(values / cofactors), graded, arcsinh=True), cofactors)
        )
    else:
        calls = _calls(values, graded, is_arcsinh)
    for at, name in enumerate(names):
        tube = name if name in controls else ""
        if len(controls.get(tube, ())) >= FEWEST:
            calls[at] = _by_control(
                calls[at], values[:, at], matrix[controls[tube], columns[at]], is_fmo=bool(tube)
            )
    return pd.DataFrame(calls, names)


def _calls(values: np.ndarray, graded: np.ndarray, is_arcsinh: bool) -> list[Call]:
    """Call the markers once, though names, heatmaps and tables each ask about the same cells."""
    key = sha256(np.ascontiguousarray(values).data).digest(), *graded.tolist(), is_arcsinh
    if (calls := _known_calls.get(key)) is None:
        if len(_known_calls) >= 16:
            _known_calls.clear()
        calls = _known_calls[key] = call_markers(values, graded, arcsinh=is_arcsinh)
    return list(calls)


def _linear(call: Call, cofactor: float) -> Call:
    levels = ("threshold", "negative", "positive", "bright", "zero")
    return call._replace(unit=cofactor, **{name: cofactor * np.sinh(getattr(call, name)) for name in levels})


def _by_control(call: Call, stained: np.ndarray, control: np.ndarray, *, is_fmo: bool) -> Call:
    """Let a control overrule a call. An unstained tube lacks the spread from other dyes, so it is a floor."""
    negative, end = map(float, np.nanquantile(control, [0.5, _CONTROL_SHARE]))
    reason, share = f"the {'FMO' if is_fmo else 'unstained'} control", (stained > end).mean()
    if share < 2 * (1 - _CONTROL_SHARE) and (is_fmo or call.call != SPLIT or call.positive < end):
        return call._replace(
            call=NEGATIVE, threshold=max(end, call.threshold), reason=f"no brighter than {reason}"
        )
    if not is_fmo and call.call == SPLIT and call.threshold >= end:
        return call
    positive = float(np.median(stained[stained > end]))
    found = call._replace(threshold=end, negative=negative, positive=positive, bright=max(call.bright, end))
    if share > 0.98:
        return found._replace(call=POSITIVE, reason=f"brighter than {reason}")
    return found._replace(call=SPLIT, reason=f"the end of {reason}") if is_fmo or call.call == SPLIT else call


def _controls(adata: AnnData) -> dict[str, str]:
    """Find the samples that the sheet marks as controls, and the marker that each lacks ("" for all)."""
    if schema.SAMPLE not in adata.obs:
        return {}
    markers, found = {identity(name): name for name in adata.var_names}, {}
    for sample, row in adapter.sample_table(adata).to_dict("index").items():
        texts = [sample]
        for heading, text in row.items():
            if _UNSTAINED.search(str(heading)):  # a mark, or else the name of this sample's control
                texts += ["unstained"] * (str(text).lower() in ("true", "yes", "x", "1", "1.0"))
            elif isinstance(text, str):
                texts.append(f"FMO {text}" if _FMO.search(str(heading)) else text)
        if any(map(_UNSTAINED.search, texts)):
            found[sample] = ""
        elif any(map(_FMO.search, texts)):
            # The marker may stand beside the word, or alone in another column.
            rests = [_FMO.sub(" ", text) for text in sorted(texts, key=lambda text: not _FMO.search(text))]
            named = [identity(name) for rest in rests for name in (rest, *antigens_in(rest))]
            if marker := next((markers[name] for name in named if name in markers), None):
                found[sample] = marker
    return found
