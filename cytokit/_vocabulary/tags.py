"""The metals, dyes and pulse measures that are written beside a stain's name."""

import re
from functools import cache
from typing import NamedTuple

from cytokit._vocabulary.lists import END, GAP, START, compiled, entries, pattern

_MASS = r"(?:89|9\d|1\d\d|20\d)"
_COMPENSATED = re.compile(r"^(?:FJ)?Comp[-_]|^\*|^<|>$")
_PULSE = re.compile(
    r"(?:(?:[\s_.-]+|(?<=lin|log)|(?<=-h)(?=l)|(?<=-\d\d)(?=[ahw]$))"
    r"(?:area|height|width|integral|int|peak|tof|lin|log|[ahwt])(?=lin|log|[ahw]$|[\s_.-]|$))+$",
    re.IGNORECASE,
)
_MEASURES = {"a": "area", "i": "area", "h": "height", "p": "height", "w": "width", "t": "width"}


class Pulse(NamedTuple):
    """A channel's name, taken apart."""

    detector: str
    measure: str  # area, height, width or nothing
    amplifier: str  # lin, log or nothing
    compensated: bool


def pulse(channel: str) -> Pulse:
    """Tell which measure of which detector a channel holds: ``FL1-A``, ``FL1 INT LOG``."""
    name = _COMPENSATED.sub("", channel)
    found = _PULSE.search(name)
    if not found or not found.start():
        return Pulse(name, "", "", name != channel)
    ending = found[0].lower()
    amplifier = next((word for word in ("log", "lin") if word in ending), "")
    measure = ending.replace(amplifier, "").strip(" _.-")[:1]
    return Pulse(name[: found.start()], _MEASURES.get(measure, ""), amplifier, name != channel)


def is_compensated(channel: str) -> bool:
    """Tell whether FlowJo or Sortware marks a channel as compensated."""
    return bool(_COMPENSATED.search(channel))


def is_mass_channel(channel: str) -> bool:
    """Tell whether a channel is named after an isotope."""
    return bool(_mass_channel().search(channel))


def without_metal(label: str, channel: str = "") -> str:
    """Take the isotope off a label. A bare mass goes if it leads the label or is the channel's own."""
    label = re.sub(r"(?:[\s_]*\((?:v\d?|EQ)\))+$", "", label)  # Cytobank's marks
    bare = _isotope().sub("", label)
    if bare != label or is_mass_channel(channel) or not channel:
        bare = re.sub(rf"^{_MASS}(?:[_:]{_MASS})?(?:[\s_-]+|$)", "", _trimmed(bare))
    for mass in re.findall(rf"(?<![\dD]){_MASS}(?!\d)", channel) if is_mass_channel(channel) else ():
        bare = re.sub(rf"(?<!CD)[\s_(-]+{mass}\)?$", "", _trimmed(bare))
    return _trimmed(bare) if bare != label else label


def without_dye(label: str) -> str:
    """Take the fluorochromes off a label."""
    bare = _dye().sub("", re.sub("[™®]", "", label))
    return _trimmed(bare) if bare != label else label


def _trimmed(label: str) -> str:
    return re.sub(r"\s{2,}", " ", re.sub(r"\(\s*\)|\[\s*\]", "", label)).strip(" _:/,;.-")


@cache
def _dye() -> re.Pattern[str]:
    dye = pattern("tags.fluorochromes")
    return compiled(rf"{START}{dye}(?:{GAP}(?:{dye}|{pattern('tags.tandem_ends')}))*{END}")


@cache
def _mass_channel() -> re.Pattern[str]:
    metal = "|".join(entries("tags.metals"))
    return re.compile(rf"[\d)]D[id]$|\)-Dual$|^(?:{metal})\([\d.,]+\)|^{_MASS}(?:{metal})(_|$)")


@cache
def _isotope() -> re.Pattern[str]:
    metal = "|".join(entries("tags.metals"))
    # Y142 is a phosphorylated tyrosine, CD111 an antigen and Cd117 its gene.
    either_order = "|".join(name for name in entries("tags.metals") if len(name) > 1 and name != "Cd")
    isotope = (
        rf"{_MASS} ?(?:{metal})|(?:{either_order}) ?{_MASS}|Y89|I127|(?-i:Cd)1(?:06|08|1[0-46])"
        rf"|(?:{metal})\([\d.,]+\)(?:-Dual)?|\({_MASS}:{_MASS}\)"
    )
    return compiled(rf"\((?:{isotope})\)(?:D[id])?|(?:{START}|(?=\())(?:{isotope})(?: ?D[id])?{END}")
