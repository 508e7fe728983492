"""Where a data set's events are. HEADER, TEXT and ``$TOT`` all say, and any of them may be wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cytokit._core.errors import InputError
from cytokit._formats.fcs.events import Layout, stored_values
from cytokit._formats.fcs.text import integer, number

HEADER_BYTES = 58
#: The largest offset that fits the HEADER. Some writers put it there for any larger one.
HEADER_LIMIT = 99_999_999

#: How many events are looked at, and how many it takes to judge by anything but absurd values.
_LOOK, _ENOUGH = 200, 10
#: No instrument measures outside these sizes. Most floats that are read from the wrong byte lie there.
_TINY, _HUGE = 1e-9, 1e15
_GARBAGE = 0.25
#: Readings whose oddness differs by less, counted in channels, are as good as each other.
_AS_GOOD = 0.25


class Place(NamedTuple):
    """DATA's first byte, its length and its events, with what the user should know about them."""

    begin: int
    n_bytes: int
    n_events: int
    notes: tuple[str, ...] = ()


class Segments(NamedTuple):
    """A data set's bytes, with offsets counted from its start."""

    read: Callable[[int, int], bytes]  # from an offset, so many bytes
    size: int
    text: range
    header_data: tuple[int, int]


def locate_events(file: Segments, keywords: dict[str, str], layout: Layout) -> Place:
    """Find the events. Where offsets disagree, take the reading that gives sane values."""
    width = layout.event_bytes
    in_text = integer(keywords.get("$BEGINDATA")) or 0, integer(keywords.get("$ENDDATA")) or 0
    spans = [
        (begin, end - begin + 1 if begin < end != HEADER_LIMIT else 0)
        for begin, end in dict.fromkeys([file.header_data, in_text])
        if begin >= HEADER_BYTES and begin not in file.text[:-1]
    ]
    spans = [span for span in spans if span[0] != HEADER_LIMIT] or spans
    n_events = integer(keywords.get("$TOT"))
    if n_events is None and ("$TOT" in keywords or not width or not any(length for _, length in spans)):
        raise InputError(f"$TOT, the number of events, is {keywords.get('$TOT', 'missing')!r}")
    if not n_events:  # optional in FCS 2.0, and left at 0 by an interrupted export
        length = next((length for _, length in spans if length > 1), 0)
        n_events = length // width if width else 0
    if not n_events:
        return Place(0, 0, 0)

    needed = n_events * width or 2 * n_events * len(layout.fields) - 1
    if not spans and _ends_the_file(file, file.text.stop, needed):
        spans = [(file.text.stop, needed)]
    if not spans:
        raise InputError(f"neither HEADER nor TEXT says where its {n_events:,} events are")
    # An exact length beats a longer one, which beats none at all; HEADER wins a tie.
    spans.sort(key=lambda span: (span[1] != needed, span[1] < needed - 1, span[1] > 0))
    whole = [span for span in spans if _present(file, span, needed) >= needed]
    if not whole:
        return _fewer_events(file, keywords, layout, spans, n_events, needed)
    begin, length = whole[0]
    if not width:
        return Place(begin, _present(file, whole[0], needed), n_events)
    place = _settle(file, keywords, layout, whole, n_events, disputed=len({span[0] for span in spans}) > 1)
    if (spare := min(length, file.size - begin) // width - n_events) > 1:
        note = f"has room for {spare:,} events more than the {n_events:,} that $TOT declares"
        return place._replace(notes=(*place.notes, note))
    return place


def _ends_the_file(file: Segments, begin: int, needed: int) -> bool:
    return file.size - begin in (needed, needed + 8)  # 8 bytes of checksum may follow


def _present(file: Segments, span: tuple[int, int], needed: int) -> int:
    begin, length = span
    is_open = length in (0, needed - 1) or (length < needed and file.size - begin == needed)
    return max(0, file.size - begin if is_open else min(length, file.size - begin))


def _fewer_events(
    file: Segments,
    keywords: dict[str, str],
    layout: Layout,
    spans: list[tuple[int, int]],
    declared: int,
    needed: int,
) -> Place:
    """Take the events that the offsets enclose, if it is only ``$TOT`` that is wrong. Else refuse."""
    (begin, length), width = spans[0], layout.event_bytes
    present = _present(file, spans[0], needed)
    if any(field.bits % 8 for field in layout.fields) and present >= length:
        raise InputError("its values are packed in fractions of bytes. Export it again as FCS 3")
    if width and len(spans) == 1 and length % width < 2 and 0 < (n := length // width) <= present // width:
        # A length that $TOT divides may instead mean that the widths of the channels are wrong.
        values = _look(file, layout, begin, n)
        if length % declared or _oddness(values, keywords, layout) < 2 * _AS_GOOD:
            place = _settle(file, keywords, layout, spans, n, disputed=False)
            note = f"holds {n:,} events, though $TOT declares {declared:,}"
            return place._replace(notes=(*place.notes, note))
    raise InputError(
        f"DATA is cut short: {declared:,} events need {needed:,} bytes, but {present:,} are there. "
        "Copy or export the file again"
    )


def _settle(
    file: Segments,
    keywords: dict[str, str],
    layout: Layout,
    spans: list[tuple[int, int]],
    n_events: int,
    disputed: bool,
) -> Place:
    """Choose among the starts that the offsets allow, which come in order of trust."""
    needed, stated = n_events * layout.event_bytes, spans[0][0]

    def fitting(starts: Sequence[int]) -> list[int]:
        return [at for at in dict.fromkeys(starts) if file.text.stop - 1 <= at <= file.size - needed]

    def is_garbage(at: int) -> bool:
        return _absurd_share(_look(file, layout, at, n_events)) > _GARBAGE

    # Of a span that is too long, either end may be the wrong one.
    from_end = [begin + length - needed for begin, length in spans if (length - needed) % layout.event_bytes]
    starts = [begin for begin, _ in spans]
    starts = list(dict.fromkeys(starts + fitting(from_end) * (n_events >= _ENOUGH)))
    begin = _sanest(file, keywords, layout, starts, n_events) if len(starts) > 1 else stated
    exact = [at for at, length in spans if length == needed]
    if len(set(exact)) > 1 and _is_padding(file, begin, exact, needed):
        begin = _sanest(file, keywords, layout, sorted(exact, key=begin.__eq__), n_events)
    if n_events >= _ENOUGH and any(field.datatype in "FD" for field in layout.fields) and is_garbage(begin):
        # Writers that count from 1, or forget a delimiter, are wrong in both places alike.
        sane = [at for at in fitting([begin - 1, begin + 1]) if not is_garbage(at)]
        if not sane and disputed:
            raise InputError(
                "HEADER and TEXT disagree on where its events are, and neither gives sane values"
            )
        if not sane:
            return Place(begin, needed, n_events, ("holds absurd values, and is probably damaged",))
        begin = sane[0]
    if not disputed and begin == stated:
        return Place(begin, needed, n_events)
    note = "has offsets that disagree with each other or with its data. The sanest reading was taken"
    return Place(begin, needed, n_events, (note,))


def _sanest(file: Segments, keywords: dict[str, str], layout: Layout, starts: list[int], n: int) -> int:
    oddness = [_oddness(_look(file, layout, at, n), keywords, layout) for at in starts]
    return next(at for at, odd in zip(starts, oddness, strict=True) if odd < min(oddness) + _AS_GOOD)


def _is_padding(file: Segments, begin: int, starts: list[int], needed: int) -> bool:
    """Tell whether the bytes that only this reading takes in are filler, and those of the other are not."""
    early, late = min(starts), max(starts)
    extent = min(late - early, needed, 4096)
    own = {early: file.read(early, extent), late: file.read(late + needed - extent, extent)}
    # Zeros can be measurements, so they count for less than text.
    filler = {
        at: 2 * (part.isascii() and part.decode().isprintable()) + (not any(part)) for at, part in own.items()
    }
    return filler.get(begin, 0) > min(filler.values())


def _look(file: Segments, layout: Layout, begin: int, n_events: int) -> list[np.ndarray]:
    """Read the first events' values as they are stored, flags and all."""
    content = file.read(begin, min(n_events, _LOOK) * layout.event_bytes)
    try:
        return stored_values(np.frombuffer(content, np.uint8), layout)
    except InputError:  # text that is no number
        return [np.full(1, np.inf)] * len(layout.fields)


def _absurd_share(columns: list[np.ndarray]) -> float:
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.array(columns, float))
    sizes = sizes[sizes > 0]
    return float(np.mean((sizes > _HUGE) | (sizes < _TINY))) if sizes.size else 0.0


def _oddness(columns: list[np.ndarray], keywords: dict[str, str], layout: Layout) -> float:
    """Count, in channels, what speaks against a reading."""
    oddness = _absurd_share(columns) * len(columns)
    if len(columns[0]) < _ENOUGH:
        return oddness
    for n, (values, field) in enumerate(zip(columns, layout.fields, strict=True), 1):
        if keywords.get(f"$P{n}N", "").lower() == "time":
            oddness += 2 * np.mean(values[1:] < values[:-1])
        elif limit := number(keywords.get(f"$P{n}R")):
            oddness += np.mean(values > limit)
        if field.datatype == "I" and field.n_bytes > 1:  # a number's lowest byte varies more than its highest
            low, high = (len(np.unique(part)) for part in (values & 255, values >> 8 * (field.n_bytes - 1)))
            oddness += high > 1.5 * low
    return float(oddness)
