"""What each of a file's channels measures and what to call it, as far as their names tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from cytokit._vocabulary.antigens import antigens_in, is_antigen, spelling
from cytokit._vocabulary.lists import END, GAP, START, compiled, has_word, is_listed, pattern
from cytokit._vocabulary.tags import is_mass_channel, pulse, without_dye, without_metal

#: Kinds that are intensities, which a scale applies to. ``duplicate`` repeats another channel's signal.
INTENSITIES = ("stain", "dna", "bead", "barcode", "viability", "autofluorescence", "empty", "duplicate")
KINDS = (*INTENSITIES, "scatter", "time", "event_length", "gaussian", "width", "auxiliary")

_REASONS = {
    "stain": "a stain",
    "dna": "named like a DNA dye",
    "bead": "named like a bead channel",
    "barcode": "named like a barcode",
    "viability": "named like a viability dye",
    "autofluorescence": "named like autofluorescence",
    "empty": "labelled as unused",
    "scatter": "named like a scatter channel",
    "time": "the clock",
    "event_length": "the length of the ion cloud",
    "gaussian": "the shape of the ion cloud",
    "width": "the width or timing of a pulse",
    "auxiliary": "the instrument's or a program's bookkeeping",
}
NO_STAIN_NAMED = "no stain is named, so every detector counts"
_UNUSED = "names no stain, while other detectors do"
_DECLARED = {
    "time": "time",
    "forwardscatter": "scatter",
    "sidescatter": "scatter",
    "electronicvolume": "scatter",
    "classification": "auxiliary",
    "index": "auxiliary",
}
_SPECTRAL_DETECTOR = re.compile(r"(?:UV|U|V|B|YG|Y|R|IR|\d{3}(?:nm)? ?CH)(\d\d?)(?: \(\d+\))?-A")


@dataclass
class Channel:
    """One channel: its ``$PnN``, its label without tags, what it was taken for, and why."""

    channel: str
    label: str
    kind: str
    reason: str

    @property
    def role(self) -> str:
        """What tools do with it unless a panel says otherwise."""
        return {"stain": "marker", "scatter": "scatter", "time": "time"}.get(self.kind, "other")

    @property
    def name(self) -> str:
        """What to call it."""
        is_named = self.label and self.kind in INTENSITIES and self.kind != "empty"
        return self.label if is_named else self.channel

    def take_for(self, kind: str, reason: str) -> None:
        """Change what it is taken for."""
        self.kind, self.reason = kind, reason


def read_channels(
    channels: Sequence[str], markers: Sequence[str], declared: Sequence[str] = ()
) -> list[Channel]:
    """Make sense of a file's ``$PnN``, ``$PnS`` and, where it has them, ``$PnTYPE``."""
    mass, found = is_mass(channels), []
    for channel, marker in zip(channels, markers, strict=True):
        kind = channel_kind(channel, label := clean_marker(marker, channel), mass)
        found.append(Channel(channel, label, kind, _REASONS[kind]))
    for one, word in zip(found, declared, strict=False):
        if stated := _DECLARED.get(spelling(word)):
            one.take_for(stated, f"the file calls it {word!r}")
    clocks = sorted(
        (one for one in found if one.kind == "time"), key=lambda one: one.channel.lower() != "time"
    )
    for one in clocks[1:]:
        one.take_for("auxiliary", f"a further clock beside {clocks[0].channel}")
    _mark_duplicates(found)
    _mark_unused([one for one in found if one.kind == "stain"], mass)
    for one in nuclear_stains([one for one in found if one.kind == "viability"]):
        one.take_for("dna", "a DNA dye, and another dye shows viability")
    return found


@lru_cache(maxsize=32)
def read_names(names: tuple[str, ...]) -> list[Channel]:
    """Make sense of the names that channels were given, when nothing else is left of them."""
    channels, labels = [], []
    for name in names:
        label, joined, channel = name.partition("_")  # a name that repeats has its detector added
        if not (joined and (is_mass_channel(channel) or pulse(channel)[1:] != ("", "", False))):
            label, channel = name if _names_a_stain(name) else "", name
        channels.append(channel)
        labels.append(label)
    found = read_channels(channels, labels)
    stains = [one for one in found if one.kind == "stain"]
    for one, name in zip(found, names, strict=True):
        if name != one.channel and one.label in names:
            one.take_for("duplicate", f"another measure of {one.label}")
    if any(_names_a_stain(one.name) and antigens_in(one.name) for one in stains):
        for one in stains:
            if not _names_a_stain(one.name) and not has_word(one.name, "labels.reporters"):
                one.take_for("empty", _UNUSED)
    return found


@lru_cache(maxsize=4096)
def clean_marker(marker: str, channel: str = "") -> str:
    """Strip the metal, dye and pulse from a label. Gives ``""`` if it only names the detector."""
    if is_listed(marker, "detectors.placeholders"):
        marker = ""
    if is_mass_channel(channel) or without_metal(marker, channel or "?") != marker:
        label = without_metal(marker or channel, channel)
        return "" if label == channel or re.fullmatch(r"[\d\W]*", label) else label
    label, own = marker.partition(";")[0].strip(), pulse(channel)
    if not label or spelling(marker) == spelling(channel):
        # Some instruments put the whole label in the channel's name.
        bare = without_dye(own.detector)
        return bare if not is_antigen(channel) and antigens_in(bare) and bare != channel else ""
    theirs = pulse(label)
    if not is_antigen(label) and theirs[1:3] != ("", "") and theirs.measure in ("", own.measure):
        label = theirs.detector
    if _is_place(label):
        return ""
    return without_dye(label) or label


@lru_cache(maxsize=4096)
def channel_kind(channel: str, label: str = "", mass: bool = False) -> str:
    """Tell what one channel measures."""
    if mass and channel.lower() == "width":
        return "gaussian"
    own = pulse(channel)
    if not is_mass_channel(channel) and not is_antigen(channel):
        for kind in "time", "event_length", "gaussian", "width", "auxiliary":
            if is_listed(channel, f"channels.{kind}"):
                return kind
        if has_word(own.detector, "detectors.scatter"):
            return "auxiliary" if channel.endswith("-T") else "scatter"
        if own.measure == "width":
            return "width"
    if kind := _kind_of_label(label or (channel if is_antigen(channel) else own.detector)):
        return kind
    if mass and re.search(r"Ir\(?19[0-3]|19[13]Ir", channel):
        return "dna"
    return "bead" if mass and not label and re.search(r"Ce140|140Ce", channel) else "stain"


def nuclear_stains(dyes: Sequence[Channel]) -> list[Channel]:
    """Among viability dyes, find DAPI or Hoechst beside one that is made for nothing else."""
    either = [one for one in dyes if has_word(one.name, "labels.dna.either")]
    return either if any(one.label and one not in either for one in dyes) else []


def is_mass(channels: Sequence[str]) -> bool:
    """Tell whether channels are named after isotopes."""
    return any(map(is_mass_channel, channels))


def is_raw_spectral(channels: Sequence[str]) -> bool:
    """Tell whether there are a spectral instrument's detectors among the channels."""
    # Only they number ten or more detectors on one laser. B515-A is a filter's wavelength.
    numbers = [int(found[1]) for channel in channels if (found := _SPECTRAL_DETECTOR.fullmatch(channel))]
    return len(numbers) >= 12 and max(numbers) >= 10


def instrument_type(model: str, channels: Sequence[str]) -> str:
    """Tell ``mass``, ``spectral`` and ``conventional`` files apart. Gives ``""`` if nothing shows which."""
    kinds = {channel_kind(channel) for channel in channels}
    # "Helios" is also an antigen and might name anything; no mass cytometer measures scatter.
    if is_mass(channels) or (has_word(model, "models.mass") and "scatter" not in kinds):
        return "mass"
    if has_word(model, "models.spectral") or is_raw_spectral(channels):
        return "spectral"
    if model or "scatter" in kinds or any(pulse(name).measure and not is_antigen(name) for name in channels):
        return "conventional"
    return "mass" if "event_length" in kinds else ""


def _kind_of_label(label: str) -> str:
    if re.fullmatch(r"-+", label):
        return "empty"
    bare, extra = without_dye(label), f"(?:{pattern('labels.qualifiers')}{END}{GAP})*"
    has_antigen = bool(set(antigens_in(label)) - {"Lineage"})
    for kind in "barcode", "bead", "dna", "viability", "autofluorescence", "empty":
        name = f"{START}{pattern(f'labels.{kind}.names')}{END}{GAP}"
        if bare and compiled(f"{GAP}{extra}(?:{name}){{1,3}}{extra}").fullmatch(bare):
            return kind
        if has_word(label, f"labels.{kind}.words") and (kind == "barcode" or not has_antigen):
            return kind
    return ""


def _is_place(label: str) -> bool:
    words = rf"(?:{pattern('detectors.places')}|area|height|width|log|lin|[ahw]){END}"
    return len(label) < 40 and not is_antigen(label) and bool(compiled(f"(?:{words}{GAP})+").fullmatch(label))


def _mark_duplicates(found: list[Channel]) -> None:
    """Keep one measure of each detector, a sum rather than its parts, and dyes rather than raw detectors."""
    signals = [one for one in found if one.kind in INTENSITIES and not is_antigen(one.channel)]
    pulses = {id(one): pulse(one.channel) for one in signals}
    # Digital instruments measure by area; analogue ones by height, with one area to tell doublets.
    uses = Counter(own.measure for own in pulses.values())

    def merit(one: Channel) -> tuple:
        own = pulses[id(one)]
        return own.compensated, uses[own.measure], own.measure != "height", own.amplifier == "log"

    by_detector = defaultdict(list)
    for one in signals:
        by_detector[pulses[id(one)].detector].append(one)
    for measures in by_detector.values():
        best = max(measures, key=merit)
        for one in measures:
            if one.label and not best.label:
                best.label, best.kind, best.reason = one.label, one.kind, one.reason
            if one.channel != best.channel:
                one.take_for("duplicate", f"another measure of {best.channel}")

    stains = [one for one in found if one.kind == "stain"]
    sums = {one.label: one for one in stains if one.label and re.search(r"\d{3}[,:]\d{3}", one.channel)}
    raw = [one for one in stains if _SPECTRAL_DETECTOR.fullmatch(one.channel) and not one.label]
    dyes = [one for one in stains if one not in raw and (one.label or not without_dye(pulse(one.channel)[0]))]
    for one in stains:
        if sums.get(one.label, one) is not one:
            one.take_for("duplicate", f"part of the sum {sums[one.label].channel}")
    for one in raw if dyes and is_raw_spectral([one.channel for one in raw]) else ():
        if not any(_SPECTRAL_DETECTOR.fullmatch(dye.channel) for dye in dyes):
            one.take_for("duplicate", "a raw detector, beside the unmixed dyes")


def _mark_unused(stains: list[Channel], mass: bool) -> None:
    """Where the stains are labelled, a detector without a label was not used."""
    has_antigens = any(antigens_in(one.label) for one in stains)
    is_labelled = any(without_dye(one.label) for one in stains)
    for one in stains:
        is_reporter = not mass and has_word(one.name, "labels.reporters")
        if named := antigens_in(one.name):
            one.reason = f"a known antigen ({', '.join(named)})"
        elif is_reporter or without_dye(one.label) or _names_a_stain(one.channel):
            one.reason = "a labelled stain"
        elif has_antigens if one.label else is_labelled:
            one.take_for("empty", _UNUSED)
        else:
            one.reason = NO_STAIN_NAMED


def _names_a_stain(name: str) -> bool:
    """Tell a stain's own name, as in a table's heading, from that of a detector."""
    is_detector = is_mass_channel(name) or pulse(name)[1:] != ("", "", False) or _is_place(name)
    is_detector = is_detector or bool(re.search(r"^FL ?\d|\d{3}/\d\d", name))
    return is_antigen(name) or not (is_detector or not without_dye(name))
