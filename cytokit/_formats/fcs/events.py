"""The DATA segment: from stored bytes to scale values."""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np

from cytokit._core.errors import InputError
from cytokit._formats.fcs.text import integer, multiplier, number

_FLOAT_BITS = {"F": 32, "D": 64}
_BYTE_ORDERS = {"1234": "<", "12": "<", "1": "<", "12345678": "<", "4321": ">", "21": ">", "87654321": ">"}
_SWAPPED_WORDS = "3412"


class Field(NamedTuple):
    """How one channel is stored: a value is ``factor * x``, or ``factor * 10 ** (slope * x)``."""

    datatype: str
    bits: int  # 0 for text between separators
    mask: int
    slope: float
    factor: float

    @property
    def n_bytes(self) -> int:
        """Values that do not fill their last byte are padded."""
        return -(-self.bits // 8)


class Layout(NamedTuple):
    """How one event is stored."""

    fields: tuple[Field, ...]
    byte_order: str
    event_bytes: int  # 0 for text between separators

    @property
    def is_float32(self) -> bool:
        return all(field.datatype == "F" for field in self.fields)


def parse_layout(keywords: dict[str, str], channels: tuple[str, ...]) -> Layout:
    """Work out from the keywords how to read an event."""
    if keywords.get("$MODE", "L").upper() in ("C", "U"):
        raise InputError("it holds histograms, not events. Export it again in list mode")
    clock = next((n for n, name in enumerate(channels, 1) if name.lower() == "time"), None)
    get, datatype = keywords.get, keywords.get("$DATATYPE", "missing")
    fields = []
    for n, channel in enumerate(channels, 1):
        kind, bits, limit = get(f"$P{n}DATATYPE") or datatype, get(f"$P{n}B"), get(f"$P{n}R")
        try:
            if n == clock:
                field = _field(kind, bits, limit, None, None)._replace(factor=multiplier(get("$TIMESTEP")))
            else:
                field = _field(kind, bits, limit, get(f"$P{n}E"), get(f"$P{n}G"))
        except InputError as error:
            raise InputError(f"channel {n} ({channel!r}) {error}") from None
        fields.append(field)
    order = "".join(filter(str.isdigit, get("$BYTEORD", "")))
    if order not in (*_BYTE_ORDERS, _SWAPPED_WORDS) and any(field.datatype != "A" for field in fields):
        raise InputError(f"$BYTEORD, the order of bytes, is {get('$BYTEORD', 'missing')!r}")
    if len({field.bits > 0 for field in fields}) > 1:
        raise InputError("only some of its channels have a fixed width ($PnB)")
    return Layout(tuple(fields), order, sum(field.n_bytes for field in fields))


def decode(stored: np.ndarray, layout: Layout, out: np.ndarray) -> None:
    """Turn whole events' bytes into float32 scale values. Floats may be in ``out`` already."""
    fields, order = layout.fields, layout.byte_order
    with np.errstate(over="ignore", invalid="ignore"):
        if layout.is_float32:
            # numpy skips the copy if nothing changes, and swaps bytes in place if the arrays are flat.
            out.reshape(-1)[:] = _numbers(stored.reshape(-1, 4), fields[0], order)
            columns = {at: out[:, at] for at, field in enumerate(fields) if field.factor != 1}
        elif layout.event_bytes:
            pairs = enumerate(zip(stored_values(stored, layout), fields, strict=True))
            columns = {at: values & field.mask if field.mask else values for at, (values, field) in pairs}
        else:
            words = stored.tobytes().replace(b",", b" ").split()[: out.size]
            if len(words) < out.size:
                raise InputError(f"DATA is cut short: it holds {len(words) // len(fields):,} events")
            columns = dict(enumerate(_from_text(np.array(words, object)).reshape(out.shape).T))
        for at, column in columns.items():
            out[:, at] = _scale(column, fields[at])


def stored_values(stored: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """Split events of a fixed width into each channel's numbers, unmasked and unscaled."""
    fields, order = layout.fields, layout.byte_order
    if layout.is_float32:
        return list(_numbers(stored.reshape(-1, 4), fields[0], order).reshape(-1, len(fields)).T)
    edges = np.cumsum([field.n_bytes for field in fields[:-1]], dtype=int)
    parts = np.split(stored.reshape(-1, layout.event_bytes), edges, axis=1)
    return [_numbers(part, field, order) for part, field in zip(parts, fields, strict=True)]


@lru_cache(maxsize=4096)
def _field(datatype: str, size: str | None, limit: str | None, log: str | None, gain: str | None) -> Field:
    datatype = datatype.upper()
    decades, offset = _amplifier(log or "")
    if datatype in _FLOAT_BITS:
        if (integer(size) or _FLOAT_BITS[datatype]) != _FLOAT_BITS[datatype]:
            raise InputError(f"has $PnB {size}, which does not fit $DATATYPE {datatype}")
        # The standard has no logarithmic floats, so those that claim to be stay as they are stored.
        return Field(datatype, _FLOAT_BITS[datatype], 0, 0.0, 1.0 if decades > 0 else 1 / multiplier(gain))
    if datatype not in ("I", "A"):
        raise InputError(f"has $DATATYPE {datatype!r}, which is none of I, F, D and A")
    bits = 0 if (datatype, size) == ("A", "*") else integer(size) or -1
    if not 0 <= bits <= 64:
        raise InputError(f"has no usable width: $PnB is {size or 'missing'!r}")
    top = max(number(limit) or 0, 0)
    # Instruments keep flags in the bits above the range.
    used = (ceil(top) - 1).bit_length() if top > 1 else bits
    mask = 2**used - 1 if datatype == "I" and used < -(-bits // 8) * 8 else 0
    bits *= 8 if datatype == "A" else 1
    if decades <= 0:
        return Field(datatype, bits, mask, 0.0, 1 / multiplier(gain))
    if not top:
        raise InputError(f"is logarithmic, but has no range: $PnR is {limit or 'missing'!r}")
    return Field(datatype, bits, mask, decades / top, offset)


def _amplifier(value: str) -> tuple[float, float]:
    """Read ``$PnE``: the decades, and the value of channel 0."""
    parts = value.split(",")
    if len(parts) == 4:  # decimal commas
        parts = [".".join(parts[:2]), ".".join(parts[2:])]
    return number(parts[0]) or 0.0, multiplier(parts[1] if len(parts) > 1 else None)


def _numbers(stored: np.ndarray, field: Field, byte_order: str) -> np.ndarray:
    """Read one value from each row of bytes."""
    size = field.n_bytes
    if field.datatype == "A":
        return _from_text(stored.view(f"S{size}")[:, 0])
    if byte_order == _SWAPPED_WORDS and size == 4:
        stored = stored.take([2, 3, 0, 1], axis=1)
    order = _BYTE_ORDERS.get(byte_order, "<")
    if spare := 2 ** (size - 1).bit_length() - size:
        stored = np.pad(stored, [(0, 0), (0, spare) if order == "<" else (spare, 0)])
    return stored.view(f"{order}{'u' if field.datatype == 'I' else 'f'}{size + spare}")[:, 0]


def _from_text(words: np.ndarray) -> np.ndarray:
    try:
        return words.astype(np.float64)
    except ValueError:
        raise InputError("$DATATYPE says that DATA is text, but it holds more than numbers") from None


def _scale(values: np.ndarray, field: Field) -> np.ndarray:
    if field.slope:
        values = 10 ** (values * np.float64(field.slope))
    return values if field.factor == 1 else values * np.float64(field.factor)
