"""Putting intensities on a scale."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._core.parallel import map_threads, use_cores
from cytokit._study.channels import intensity_columns
from cytokit._study.instrument import top_of_range
from cytokit._study.probe import probe
from cytokit._study.scale import apply_cofactors, apply_scale, choose_cofactors
from cytokit.methods.scales import Arcsinh, Biexponential, LayerScale, Logicle

#: One number for all channels, numbers by marker or channel, or a number for each channel in order.
PerChannel: TypeAlias = float | Mapping[str, float] | pd.Series | Sequence[float] | np.ndarray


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
        One number, or numbers by marker. Channels without one take the panel's. Failing that, mass cytometry
        takes 5, and each fluorescence channel 2.5 times the spread of its negative cells, measured on a
        sample of all the files. ``"estimate"`` passes over the panel. Without a cofactor, values that are on
        a scale already are left as they are, with a warning.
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
    Sets ``X``, ``layers["arcsinh"]``, ``var["arcsinh_cofactor"]`` and its grounds, ``var["arcsinh_reason"]``.
    ``ck.get.channels`` and ``ck.pl.channels`` show them, and ``ck.get.linear`` is the inverse.

    Examples
    --------
    >>> cells = ck.datasets.simulate("study", n_samples=2, n_cells=2000)
    >>> ck.pp.compensate(cells)
    >>> ck.pp.arcsinh(cells)  # each channel's cofactor is estimated
    >>> ck.pp.arcsinh(cells, cofactor={"CD3": 300})  # or give your own for some
    """
    step = _Step(adata, Arcsinh, markers, layer, n_jobs, copy)
    given, estimate = None, _is_estimate(cofactor, "cofactor")
    if cofactor is not None:
        given = np.full(adata.n_vars, np.nan)
        given[step.columns] = step.per_channel("cofactor", None if estimate else cofactor)
    choice = choose_cofactors(step.adata, step.values, given, step.columns, use_panel=not estimate)
    if choice.already:
        logger.warning(
            "Left the values as they are, because %s. To transform them, give cofactor=.", choice.already
        )
    with use_cores(n_jobs):
        apply_cofactors(step.adata, choice, step.source)
    return step.result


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

    Examples
    --------
    >>> cells = ck.datasets.simulate("study", n_samples=2, n_cells=2000)
    >>> ck.pp.compensate(cells)
    >>> ck.pp.logicle(cells, w="estimate")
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

    Examples
    --------
    >>> cells = ck.datasets.simulate("study", n_samples=2, n_cells=2000)
    >>> ck.pp.compensate(cells)
    >>> ck.pp.biexponential(cells, width=-100)
    """
    step = _Step(adata, Biexponential, markers, layer, n_jobs, copy)
    given = {"width": width, "negative": negative, "positive": positive, "max_value": max_value}
    return step.finish(
        **{key: step.per_channel(key, given[key], getattr(Biexponential, key)) for key in given}
    )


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
        self.adata = adapter.writable(adata, copy)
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
        cells = probe(self.adata, self.values)
        with use_cores(self.n_jobs):
            return np.array(
                map_threads(lambda at: function(cells[:, self.columns[at]], at), range(len(self.columns)))
            )

    def finish(self, **parameters: np.ndarray) -> AnnData | None:
        with use_cores(self.n_jobs):
            apply_scale(self.adata, self.kind, self.columns, parameters, self.source)
        return self.result
