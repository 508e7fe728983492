"""Describing a written channel so that FlowJo and flowCore show it as they showed the original."""

import re
from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from cytokit._formats.fcs.dataset import channel_names
from cytokit._formats.fcs.events import parse_layout
from cytokit._formats.fcs.text import number

#: A keyword of one channel, the standard's or a maker's: what comes before the number, and what after.
OF_A_CHANNEL = re.compile(r"((?:\$|\w+\$|@MB_|@|#)?P)(\d+)(\D.*)")
#: These say how values were stored or what they were called, which the writer says anew.
_REWRITTEN = re.compile(r"\$P#(N|S|B|E|R|DATATYPE)|FLOWCORE_.*")
#: These describe the detector, and so stay true on any scale.
_DETECTOR = re.compile(r"\$P#(F|L|O|P|T|V|DET|TAG|ANALYTE|FEATURE|TYPE)")


class Storage(NamedTuple):
    """How to write a channel: scale values are ``factor`` times the stored ones, which end at ``limit``."""

    keywords: dict[str, str]  # with ``#`` for the channel's number
    factor: float = 1.0
    limit: float = 0.0

    def stored(self, values: np.ndarray) -> np.ndarray:
        """Undo the gain or the time step. Numbers that were whole come out whole."""
        with np.errstate(over="ignore", invalid="ignore"):
            exact = values / np.float64(self.factor)
            whole = np.rint(exact)
            return np.where((whole * self.factor).astype(np.float32) == values, whole, exact)

    def rescaled(self) -> "Storage":
        """Describe the channel once its values are no longer in the instrument's units."""
        kept = {key: value for key, value in self.keywords.items() if _DETECTOR.fullmatch(key)}
        return Storage(kept | ({"$TIMESTEP": "1"} if "$TIMESTEP" in self.keywords else {}))

    def describe(self, n: int, top: float | None) -> dict[str, str]:
        """Give the keywords of channel ``n``. The range grows to hold ``top``, where flowCore would clip."""
        limit = self.limit
        if top is not None and not top / self.factor <= limit:
            limit = int(top / self.factor) + 1
        keywords = self.keywords | {"$P#B": "32", "$P#E": "0,0", "$P#R": f"{limit:.15g}"}
        return {key.replace("P#", f"P{n}", 1): value for key, value in keywords.items()}


def original_channels(keywords: dict[str, str]) -> dict[str, Storage]:
    """Give, by ``$PnN``, how to write a file's channels as floats that other software reads alike.

    Gain and time steps stay in the values, because FlowJo and flowCore do not divide them out. Logarithmic
    integers become linear floats, as both programs make them, with their decades as a hint for display.
    """
    names, own = channel_names(keywords)[0], defaultdict[int, dict[str, str]](dict)
    for key, value in keywords.items():
        if value and (found := OF_A_CHANNEL.fullmatch(key)):
            own[int(found[2])][f"{found[1]}#{found[3]}"] = value
    clock = next((name for name in names if name.lower() == "time"), None)
    channels: dict[str, Storage] = {}
    for n, (name, field) in enumerate(zip(names, parse_layout(keywords, names).fields, strict=True), 1):
        kept = {key: value for key, value in own[n].items() if not _REWRITTEN.fullmatch(key)}
        limit, factor = max(number(own[n].get("$P#R")) or 0, 0), field.factor
        if name == clock:
            kept |= {"$TIMESTEP": f"{factor:.15g}"} if number(keywords.get("$TIMESTEP")) else {}
        elif kept.pop("$P#G", None) and not field.slope and (factor != 1 or number(own[n]["$P#G"]) == 1):
            kept["$P#G"] = own[n]["$P#G"].replace(",", ".")
        if field.slope:
            decades = field.slope * limit
            kept = {"$P#D": f"Logarithmic,{decades:g},{factor:g}", "P#DISPLAY": "LOG"} | kept
            limit, factor = ceil(round(factor * 10 ** min(decades, 30), 6)), 1.0
        channels.setdefault(name, Storage(kept, factor, limit))
    return channels


def common_storage(each: Sequence[Storage | None]) -> Storage:
    """Find the way to write a channel whose events come from several files."""
    known = [storage for storage in each if storage]
    if not known:
        return Storage({})
    shared = dict(sorted(set.intersection(*(set(storage.keywords.items()) for storage in known))))
    if len({storage.factor for storage in known}) == 1:
        return Storage(shared, known[0].factor, max(storage.limit for storage in known))
    # With several gains or time steps, only scale values can stand in one column.
    shared.pop("$P#G", None)
    shared |= {"$TIMESTEP": "1"} if any("$TIMESTEP" in storage.keywords for storage in known) else {}
    return Storage(shared, 1.0, max(ceil(storage.limit * storage.factor) for storage in known))
