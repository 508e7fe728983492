"""Naming files after samples."""

import re
from collections.abc import Iterable
from itertools import chain, count
from unicodedata import normalize

from cytokit._core.log import logger

# Windows drops a last dot or space, and keeps names such as CON for devices. Braces mark ``{sample}``.
_UNSAFE = re.compile(r'[<>:"/\\|?*{}\x00-\x1f]|^\.|[. ]$|^$')
_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
_MAX_BYTES = 180


def file_stems(samples: Iterable[str]) -> dict[str, str]:
    """Give each sample a name that is safe and unique on any file system: its own, where it can be."""
    safe = {sample: _safe(sample) for sample in samples}
    stems, taken, wanted = {}, set(), set(map(_spelling, safe.values()))
    for sample in sorted(safe, key=lambda sample: safe[sample] != sample):
        numbered = (f"{safe[sample]}_{number}" for number in count(2))
        choices = chain([safe[sample]], (stem for stem in numbered if _spelling(stem) not in wanted))
        stems[sample] = stem = next(stem for stem in choices if _spelling(stem) not in taken)
        taken.add(_spelling(stem))
        if stem != safe[sample]:
            logger.warning("The file of sample %r is called %r, because another has its name.", sample, stem)
    return {sample: stems[sample] for sample in safe}


def _safe(sample: str) -> str:
    short = sample.encode(errors="replace")[:_MAX_BYTES].decode(errors="ignore")
    return _DEVICE.sub(r"\1_", _UNSAFE.sub("_", short))


def _spelling(stem: str) -> str:
    """Reduce a name to what macOS and Windows tell apart."""
    return normalize("NFC", stem).casefold()
