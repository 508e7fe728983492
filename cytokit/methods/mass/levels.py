"""The negative and the positive level of each barcode channel, so that a dim one counts like the others."""

import numpy as np

from cytokit.methods.mass.codes import read_codes

#: A channel's positives are at least this far above its negatives, in arcsinh units.
_LEAST_SPAN = 1


def channel_levels(values: np.ndarray, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each channel's negative level and its span, by turns from the codes and the codes from them."""
    n_channels, sizes = key.shape[1], key.sum(axis=1)
    if not len(values):
        return np.zeros(n_channels), np.ones(n_channels)
    values = values[:: -(-len(values) // 10_000)]
    low, high = np.quantile(values, [0.02, 0.995], axis=0)
    # Equal levels suit a channel that is never on or never off; its own range suits a very dim one.
    starts = (np.zeros(n_channels), np.full(n_channels, max(high.max(), _LEAST_SPAN))), (low, high - low)
    fits = []
    for negative, span in starts:
        for _ in range(3):
            reading = read_codes((values - negative) / span.clip(_LEAST_SPAN), key, sizes)
            if not (known := reading.codes >= 0).any():
                break
            clear = known & (reading.separation >= min(np.median(reading.separation[known]), 0.3))
            is_on = key[reading.codes[clear]]
            negative = column_quantiles(values[clear], ~is_on)
            span = column_quantiles(values[clear], is_on) - negative
        reading = read_codes((values - negative) / span.clip(_LEAST_SPAN), key, sizes)
        merit = reading.separation[reading.codes >= 0].clip(max=0.7).sum() * np.sqrt(span.clip(0).mean())
        fits.append((merit, negative, span.clip(_LEAST_SPAN)))
    return max(fits, key=lambda fit: fit[0])[1:]


def column_quantiles(values: np.ndarray, chosen: np.ndarray, level: float = 0.5) -> np.ndarray:
    """Give a quantile of each column's chosen values, or that of all columns where it has few."""
    overall = np.quantile(values[chosen], level) if chosen.any() else 0
    fewest, columns = max(5, len(values) / 500), zip(values.T, chosen.T, strict=True)
    return np.array(
        [np.quantile(own[mask], level) if mask.sum() >= fewest else overall for own, mask in columns], float
    )
