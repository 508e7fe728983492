"""Putting intensities on a scale."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._core.parallel import map_threads, use_cores
from cytokit.io._panel import COFACTOR
from cytokit.methods.scales import Arcsinh, Biexponential, LayerScale, Logicle
from cytokit.pp._measurements import (
    default_cofactor,
    intensity_columns,
    top_of_range,
    why_transformed,
)

#: One number for all channels, numbers by marker or channel, or a number for each channel in order.
PerChannel: TypeAlias = float | Mapping[str, float] | pd.Series | Sequence[float] | np.ndarray

#: Estimates need no more cells than this.
_ESTIMATE_CELLS = 200_000


def arcsinh(
    adata: AnnData,
    cofactor: PerChannel | Literal["estimate"] | None = None,
    *,
    markers: Markers = None,
    layer: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Transform intensities by ``arcsinh(x / cofactor)``.

    Parameters
    ----------
    adata
        Cells with linear values.
    cofactor
        One number, numbers by marker, or ``"estimate"`` to set each channel's from the spread of its
        negative cells. Channels without one take the panel's, else the instrument's: 5 for mass, 150 for
        conventional (5 on four-decade analogue instruments) and 6000 for spectral cytometry. Without a
        cofactor, values that are on a scale already are left as they are, with a warning.
    markers
        The channels to transform. By default all intensities: not scatter, time, event length and the like.
    layer
        The values to start from. By default the compensated ones if there are any, else the raw ones.
    n_jobs
        The number of threads; by default, every core.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``X``, ``layers["arcsinh"]`` and ``var["arcsinh_cofactor"]``. ``ck.get.linear`` is the inverse.
    """
    step = _Step(adata, Arcsinh, markers, layer, n_jobs, copy)
    if (
        cofactor is None
        and COFACTOR not in adata.var
        and (reason := why_transformed(step.adata, step.values))
    ):
        logger.warning("Left the values as they are, because %s. To transform them, give cofactor=.", reason)
        keep_scale(step.adata, reason, step.source)
        return step.result
    cofactors = step.per_channel("cofactor", None if _is_estimate(cofactor, "cofactor") else cofactor)
    if _is_estimate(cofactor, "cofactor"):
        from cytokit.methods.scales.cofactors import estimate_cofactor

        usual = default_cofactor(step.adata, step.values)
        cofactors = step.estimate(lambda values, _: estimate_cofactor(values, usual))
    if COFACTOR in adata.var:
        cofactors = np.where(
            np.isnan(cofactors), adata.var[COFACTOR].to_numpy(float)[step.columns], cofactors
        )
    if np.isnan(cofactors).any():
        cofactors[np.isnan(cofactors)] = default_cofactor(step.adata, step.values)
    return step.finish(cofactor=cofactors)


def logicle(
    adata: AnnData,
    *,
    t: PerChannel | None = None,
    w: PerChannel | Literal["estimate"] = 0.5,
    m: PerChannel = 4.5,
    a: PerChannel = 0.0,
    markers: Markers = None,
    layer: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Put intensities on the logicle scale (Parks et al. 2006), from 0 to 1 as in Gating-ML 2.0.

    Parameters
    ----------
    adata
        Cells with linear values.
    t
        The top of the scale: 262144, or the instrument's range if that is larger and ``w`` is estimated.
        Like the other parameters, it is one number or numbers by marker.
    w
        The nearly linear decades. ``"estimate"`` sets each channel's so that the scale starts at the fifth
        percentile of its negative values, over all samples.
    m
        The decades in all.
    a
        Further negative decades.
    markers, layer, n_jobs, copy
        As in `arcsinh`.

    Returns
    -------
    Sets ``X``, ``layers["logicle"]``, and ``logicle_t``, ``logicle_w``, ``logicle_m`` and ``logicle_a`` in
    ``var``. ``ck.get.linear`` is the inverse.
    """
    step = _Step(adata, Logicle, markers, layer, n_jobs, copy)
    estimated = _is_estimate(w, "w")
    tops = step.per_channel("t", t, max(Logicle.t, top_of_range(adata)) if estimated else Logicle.t)
    decades, extra = step.per_channel("m", m, Logicle.m), step.per_channel("a", a, Logicle.a)
    if estimated:
        widths = step.estimate(lambda x, at: Logicle.estimate(x, t=tops[at], m=decades[at], a=extra[at]).w)
    else:
        widths = step.per_channel("w", w, Logicle.w)
    return step.finish(t=tops, w=widths, m=decades, a=extra)


def biexponential(
    adata: AnnData,
    *,
    width: PerChannel = Biexponential.width,
    negative: PerChannel = Biexponential.negative,
    positive: PerChannel = Biexponential.positive,
    max_value: PerChannel = Biexponential.max_value,
    markers: Markers = None,
    layer: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Put intensities on FlowJo's biexponential scale, from 0 to 4096.

    As in FlowJo, values beyond the ends of the scale are put on them.

    Parameters
    ----------
    adata
        Cells with linear values.
    width, negative, positive, max_value
        FlowJo's width basis, extra negative decades, positive decades and top of the scale. Each is one
        number or numbers by marker.
    markers, layer, n_jobs, copy
        As in `arcsinh`.

    Returns
    -------
    Sets ``X``, ``layers["biexponential"]``, and ``biexponential_width`` and so on in ``var``.
    ``ck.get.linear`` is the inverse.
    """
    step = _Step(adata, Biexponential, markers, layer, n_jobs, copy)
    given = {"width": width, "negative": negative, "positive": positive, "max_value": max_value}
    return step.finish(
        **{key: step.per_channel(key, given[key], getattr(Biexponential, key)) for key in given}
    )


def keep_scale(adata: AnnData, reason: str, source: str) -> None:
    """Mark values that came on a scale as ready for analysis."""
    layers.write_layer(adata, schema.TRANSFORMED, adapter.matrix(adata, source))
    provenance.record(adata, "transformed", f"values kept as they are: {reason}", reason=reason)


def _is_estimate(value: object, option: str) -> bool:
    if isinstance(value, str) and value not in ("estimate", "auto"):
        raise InputError(f"{option}= takes a number, numbers by marker or 'estimate', not {value!r}.")
    return isinstance(value, str)


class _Step:
    """The part that all scales share: choosing the input, and writing the result with its parameters."""

    def __init__(
        self,
        adata: AnnData,
        kind: type[LayerScale],
        markers: Markers,
        layer: str | None,
        n_jobs: int | None,
        copy: bool,
    ) -> None:
        self.adata = adata.copy() if copy else adata
        self.result = self.adata if copy else None
        self.kind, self.n_jobs = kind, n_jobs
        self.columns = intensity_columns(adata, markers)
        self.source = layers.input_layer(self.adata, kind.name, layer)
        self.values = adapter.matrix(self.adata, self.source)

    def per_channel(self, option: str, value: object, default: float = np.nan) -> np.ndarray:
        """Spell a parameter out for each of the step's columns."""
        full = np.full(self.adata.n_vars, default, float)
        try:
            if isinstance(value, Mapping | pd.Series):
                for name, item in value.items():
                    full[adapter.marker_columns(self.adata, str(name))] = item
            elif value is not None:
                given = np.asarray(value, float)
                full[self.columns if given.size == len(self.columns) < len(full) else slice(None)] = given
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(
                f"{option}= takes a number, numbers by marker, or one for each of the {len(full)} channels."
            ) from None
        return full[self.columns]

    def estimate(self, function: Callable[[np.ndarray, int], float]) -> np.ndarray:
        """Estimate a parameter from each column's values and its number among the step's columns."""
        totals = np.cumsum(adapter.weights(self.adata))  # a supercell is drawn as often as its cells would be
        total = totals[-1] if len(totals) else 0
        cells = self.values[np.searchsorted(totals, np.arange(0.5, total, max(1, total / _ESTIMATE_CELLS)))]
        with use_cores(self.n_jobs):
            return np.array(
                map_threads(lambda at: function(cells[:, self.columns[at]], at), range(len(self.columns)))
            )

    def finish(self, **parameters: np.ndarray) -> AnnData | None:
        adata, kind = self.adata, self.kind
        names = adata.var_names[self.columns].tolist()
        scales: list[LayerScale | None] = [None] * adata.n_vars
        for at, column in enumerate(self.columns):
            try:
                scales[column] = kind(**{key: float(values[at]) for key, values in parameters.items()})
            except InputError as error:
                raise InputError(f"Cannot transform {names[at]!r}. {error}") from None

        apply = kind.for_columns(scales)
        with use_cores(self.n_jobs):
            layers.fill_layer(adata, kind.name, lambda rows, out: apply(self.values[rows], out))
        for field in fields(kind):
            adata.var[f"{kind.name}_{field.name}"] = [getattr(scale, field.name, np.nan) for scale in scales]

        summary = {
            key: float(values[0]) if len(set(values)) == 1 else dict(zip(names, values.tolist(), strict=True))
            for key, values in parameters.items()
        }
        shown = ", ".join(
            f"{key} {values.min():.6g}" + (f" to {values.max():.6g}" if np.ptp(values) else "")
            for key, values in parameters.items()
        )
        wrote = f"X and layers[{kind.name!r}], {len(names)} channels with {shown}"
        provenance.record(
            adata, kind.name, wrote, **summary, markers=names, layer=self.source, citation=kind.citation
        )
        return self.result
