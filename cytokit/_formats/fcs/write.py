"""Writing FCS 3.1."""

from collections.abc import Iterable, Mapping
from typing import BinaryIO

import numpy as np

from cytokit._formats.fcs.locate import HEADER_BYTES, HEADER_LIMIT
from cytokit._formats.fcs.text import format_text

_UNKNOWN = "?" * 20


def write_dataset(
    file: BinaryIO, keywords: Mapping[str, str], blocks: Iterable[np.ndarray], shape: tuple[int, int]
) -> None:
    """Write events as 32-bit floats, block by block. ``keywords`` describes the channels."""
    # Offsets have a fixed width, so that TEXT's length is known before they are.
    layout = dict.fromkeys(["$BEGINDATA", "$ENDDATA"], _UNKNOWN)
    layout |= dict.fromkeys(["$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA"], "0")
    layout |= {"$BYTEORD": "1,2,3,4", "$DATATYPE": "F", "$MODE": "L"}
    layout |= {"$TOT": str(shape[0]), "$PAR": str(shape[1])}
    text = format_text(layout | {key: value for key, value in keywords.items() if key not in layout})
    begin = HEADER_BYTES + len(text)
    end = begin + 4 * shape[0] * shape[1] - 1
    for offset in begin, end:
        text = text.replace(_UNKNOWN.encode(), str(offset).zfill(len(_UNKNOWN)).encode(), 1)
    offsets = HEADER_BYTES, begin - 1, *((begin, end) if end <= HEADER_LIMIT else (0, 0)), 0, 0
    file.write(("FCS3.1    " + "".join(f"{offset:8}" for offset in offsets)).encode() + text)
    for block in blocks:
        file.write(np.ascontiguousarray(block, "<f4").data)
    file.write(b"0" * 8)  # the standard's way to say that there is no checksum
