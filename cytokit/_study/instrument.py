"""Which instrument the values come from, and whether they are still as it measured them."""

import json
from statistics import multimode

import numpy as np
from anndata import AnnData

from cytokit._core import schema
from cytokit._core.errors import InputError, listing
from cytokit._formats.fcs.dataset import channel_names
from cytokit._formats.fcs.events import Field, parse_layout
from cytokit._formats.fcs.text import number
from cytokit._study.channels import detectors, intensity_columns, stain_columns
from cytokit._study.probe import spread_of_cells
from cytokit._study.records import LAYER_KEYWORD, records_by_sample, stored_records
from cytokit._vocabulary.channels import instrument_type

COFACTORS = {"mass": 5.0, "conventional": 150.0, "spectral": 6000.0}
#: Transformed values stay below this: it is the arcsinh of four million cofactors.
TOP_OF_SCALES = 16


def instrument_of(adata: AnnData, values: np.ndarray) -> str:
    """Tell the type of instrument from the files, else from the channels' names, else from the values."""
    records = stored_records(adata)
    if len({record.instrument for record in records}) > 1:  # some of those samples may be gone by now
        records = [record for files in records_by_sample(adata).values() for record in files]
    samples: dict[str, list[str]] = {}
    for record in records:
        if record.instrument:
            samples.setdefault(record.instrument, []).append(record.sample)
    if len(samples) > 1:
        kinds = "; ".join(f"{kind}: {listing(names, 3)}" for kind, names in samples.items())
        raise InputError(f"The samples come from different types of instrument ({kinds}). Give cofactor=.")
    if known := next(iter(samples), instrument_type("", detectors(adata))):
        return known
    # Ion counts pile up at zero, or just below it where they were randomised; light never does.
    probe = _probe(adata, values)
    return (
        "mass" if ((probe <= 0) & (probe >= -1)).mean() > max(0.05, (probe < -1).mean()) else "conventional"
    )


def customary_cofactor(adata: AnnData, values: np.ndarray) -> float:
    """Give the one cofactor that the literature uses for such an instrument."""
    instrument = instrument_of(adata, values)
    top = top_of_range(adata) if instrument == "conventional" else np.inf
    if top <= 10_000 and (probe := _probe(adata, values)).size:
        # 150 suits a range of 262,144. It would flatten half of an analogue instrument's four decades.
        top = top or (10_000 if probe.min() >= 1 else np.inf)
        if top <= 10_000 and probe.max() <= 1.1 * top:
            return float(max(1, round(top / 2000)))
    return COFACTORS[instrument]


def why_transformed(adata: AnnData, values: np.ndarray) -> str:
    """Say what shows that the markers are on a scale already, or give ``""`` if they are linear."""
    if (written := _first_keywords(adata).get(LAYER_KEYWORD)) in (*schema.SCALES, *schema.CORRECTIONS):
        return f"the file was written from the layer {written!r}"
    probe = _probe(adata, values)
    if len(probe) < 20 or np.count_nonzero(probe > 4500) > 0.001 * probe.size:
        return ""
    ranges = _stored_ranges(adata)
    if any(field.slope for field, _ in ranges):  # the reader itself made these linear
        return ""
    if probe.max() <= TOP_OF_SCALES and (probe % 1).any():
        return f"no marker goes above {probe.max():.3g}"
    if (np.abs(probe.mean(axis=0)) < 0.2).all() and (np.abs(probe.std(axis=0) - 1) < 0.3).all():
        return "the markers are z-scores"
    if instrument_of(adata, values) == "mass" or any(top > 4096 for _, top in ranges):
        return ""
    # On a display's channels, even negative cells lie well up the axis. On a linear one they hug zero.
    low, high = np.quantile(probe, [0.1, 0.999], axis=0)
    if high.min() > 200 and (low > 0.03 * high).all():
        return f"the markers fill an axis of up to {high.max():,.0f} display channels"
    return ""


def top_of_range(adata: AnnData) -> float:
    """Give the commonest top of the intensities' range in the first file, as a scale value, or 0."""
    tops = [
        field.factor * (10 ** min(field.slope * limit, 30) if field.slope else limit)
        for field, limit in _stored_ranges(adata)
    ]
    return float(max(multimode(map(round, tops)), default=0))


def _stored_ranges(adata: AnnData) -> list[tuple[Field, float]]:
    """Give how each intensity was stored in the first file, with its ``$PnR``."""
    if not (keywords := _first_keywords(adata)):
        return []
    channels = channel_names(keywords)[0]
    wanted = set(np.array(detectors(adata))[intensity_columns(adata)].tolist())
    fields = enumerate(parse_layout(keywords, channels).fields, 1)
    return [(field, number(keywords.get(f"$P{n}R")) or 0) for n, field in fields if channels[n - 1] in wanted]


def _first_keywords(adata: AnnData) -> dict[str, str]:
    return next((json.loads(record.keywords) for record in stored_records(adata)), {})


def _probe(adata: AnnData, values: np.ndarray) -> np.ndarray:
    """Take the markers of a few thousand cells."""
    probe = spread_of_cells(values, 4000).take(stain_columns(adata), axis=1)
    finite = np.isfinite(probe)
    return probe if finite.all() else probe[finite.all(axis=1)]
