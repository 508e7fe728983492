"""Finding a data set in a file, and checking that its events are all there, without reading them."""

import os
from dataclasses import dataclass
from io import BufferedReader
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from cytokit._core.errors import InputError
from cytokit._formats.fcs.events import Layout, decode, parse_layout
from cytokit._formats.fcs.locate import HEADER_BYTES, Segments, locate_events
from cytokit._formats.fcs.text import integer, parse_text

FCS_SUFFIXES = (".fcs", ".lmd")
#: In bytes: what fits the processor's cache, and what is quicker to skip than to read.
_BLOCK, _WIDE_GAP = 2**20, 2**16


@dataclass(frozen=True)
class DataSet:
    """One data set of an FCS file."""

    path: Path
    keywords: dict[str, str]
    channels: tuple[str, ...]
    markers: tuple[str, ...]
    n_events: int
    n_datasets: int
    #: What the file holds beyond these events, for the user to be told.
    notes: tuple[str, ...]
    layout: Layout
    begin: int
    n_bytes: int

    def blocks(self, rows: slice) -> list[slice]:
        """Cut a stretch of events into blocks that fit the processor's cache."""
        size = max(1, _BLOCK // self.layout.event_bytes if self.layout.event_bytes else rows.stop)
        return [slice(at, min(at + size, rows.stop)) for at in range(rows.start, rows.stop, size)]

    def read(self, rows: slice | np.ndarray, out: np.ndarray) -> None:
        """Read one of the `blocks`, or as many events in rising order, as float32 scale values in C order."""
        width = self.layout.event_bytes
        first, stop = (rows.start, rows.stop) if isinstance(rows, slice) else (rows[0], rows[-1] + 1)
        if not width and len(out) < stop:  # text has no fixed places, so it is read from its start
            self.read(slice(0, stop), whole := np.empty((stop, out.shape[1]), np.float32))
            out[:] = whole[rows]
            return
        if self.layout.is_float32:
            stored = out.reshape(-1).view(np.uint8)
        else:
            stored = np.empty(len(out) * width or self.n_bytes, np.uint8)
        try:
            with self.path.open("rb") as file:
                if len(out) == stop - first:
                    self._read_from(file, first, stored)
                else:
                    self._pick(file, np.asarray(rows), stored.reshape(-1, width))
            decode(stored, self.layout, out)
        except (InputError, OSError) as error:
            raise _refusal(self.path, error) from None

    def _read_from(self, file: BufferedReader, event: int, stored: np.ndarray) -> None:
        file.seek(self.begin + event * self.layout.event_bytes)
        if file.readinto(stored.data) < stored.size:
            raise InputError("it became shorter while it was being read")

    def _pick(self, file: BufferedReader, rows: np.ndarray, stored: np.ndarray) -> None:
        """Fetch scattered events: those close together in one read, and wide gaps not at all."""
        offsets = rows * stored.shape[1]
        apart = (np.diff(offsets) > _WIDE_GAP) | (np.diff(offsets // _BLOCK) > 0)
        for start, stop in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(rows)]):
            span = np.empty((rows[stop - 1] - rows[start] + 1, stored.shape[1]), np.uint8)
            self._read_from(file, rows[start], span)
            stored[start:stop] = span[rows[start:stop] - rows[start]]


class _Text(NamedTuple):
    base: int  # where the data set starts in the file; its offsets count from here
    keywords: dict[str, str]
    span: range
    header_data: tuple[int, int]


def open_dataset(path: Path, index: int = 0) -> DataSet:
    """Read the keywords of a file's data set, numbered from 0."""
    try:
        with path.open("rb") as file:
            return _open(file, path, index)
    except (InputError, OSError) as error:
        raise _refusal(path, error) from None


def _refusal(path: Path, error: Exception) -> InputError:
    return InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.")


def _open(file: BinaryIO, path: Path, index: int) -> DataSet:
    size = os.fstat(file.fileno()).st_size
    texts, notes = [_read_text(file, 0, size)], []
    while step := integer(texts[-1].keywords.get("$NEXTDATA")):
        try:
            if step < texts[-1].span.stop - 1:
                raise InputError("$NEXTDATA points into the data set before it")
            texts.append(_read_text(file, texts[-1].base + step, size))
        except InputError as error:
            notes.append(f"announces a further data set that cannot be read: {error}")
            break
    if not 0 <= index < len(texts):
        raise InputError(f"it has no data set {index}; choose from 0 to {len(texts) - 1}")
    text = texts[index]
    keywords = text.keywords
    channels, markers = channel_names(keywords)
    layout = parse_layout(keywords, channels)

    def read(offset: int, length: int) -> bytes:
        file.seek(text.base + offset)
        return file.read(length)

    segments = Segments(read, size - text.base, text.span, text.header_data)
    begin, n_bytes, n_events, doubts = locate_events(segments, keywords, layout)
    notes += doubts
    begin += text.base
    return DataSet(
        path, keywords, channels, markers, n_events, len(texts), tuple(notes), layout, begin, n_bytes
    )


def channel_names(keywords: dict[str, str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """List ``$PnN`` and ``$PnS`` in numeric order."""
    count = integer(keywords.get("$PAR"))
    if not count:
        raise InputError(f"$PAR, the number of channels, is {keywords.get('$PAR', 'missing')!r}")
    if count > len(keywords):
        raise InputError(f"$PAR claims {count:,} channels, but TEXT has only {len(keywords)} keywords")
    markers = tuple([keywords.get(f"$P{n}S", "") for n in range(1, count + 1)])
    channels = [keywords.get(f"$P{n}N") or marker or f"P{n}" for n, marker in enumerate(markers, 1)]
    return tuple(channels), markers


def _read_text(file: BinaryIO, base: int, size: int) -> _Text:
    file.seek(min(base, size))
    header = file.read(HEADER_BYTES).decode("latin-1")
    if len(header) < HEADER_BYTES or not header.startswith("FCS"):
        raise InputError(f"it has no FCS header ({max(0, size - base):,} bytes, starting {header[:6]!r})")
    begin, end, data_begin, data_end = (integer(header[at : at + 8]) or 0 for at in (10, 18, 26, 34))
    if not 0 < begin < end:
        raise InputError(f"its header gives no place for the TEXT segment ({header[10:26]!r})")
    if base + end > size:
        raise InputError(f"it is cut short: TEXT should end at byte {base + end:,} of {size:,}")
    file.seek(base + begin)
    # An end offset that is one too far would take in the first byte of DATA.
    segment = file.read(end - begin + (end != data_begin))
    keywords = parse_text(segment)

    extra_begin, extra_end = (integer(keywords.get(key)) or 0 for key in ("$BEGINSTEXT", "$ENDSTEXT"))
    if 0 < extra_begin < extra_end <= size - base and extra_begin != begin:
        file.seek(base + extra_begin)
        # Some instruments keep a settings archive here instead of keywords.
        if file.read(1) == segment[:1]:
            keywords = parse_text(segment[:1] + file.read(extra_end - extra_begin)) | keywords
    return _Text(base, keywords, range(begin, end + 1), (data_begin, data_end))
