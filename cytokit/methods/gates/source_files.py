"""Finding a study's files among those that gates were drawn on."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cytokit._core.errors import InputError, listing
from cytokit.methods.gates.shapes import Path

#: Two files that differ in one of these are different acquisitions, whatever they are called.
_MOMENT = ("$DATE", "$BTIM")
_IDENTITY = ("$FIL", "GUID")
KEYWORDS = (*_MOMENT, *_IDENTITY, "$ETIM", "$TOT", "$WELLID", "WELL ID", "TUBE NAME")


@dataclass(frozen=True)
class SourceFile:
    """What a workspace says about one of its samples."""

    names: tuple[str, ...]
    keywords: dict[str, str] = field(default_factory=dict)
    groups: tuple[str, ...] = ()
    #: The events that the program counted in each population; the empty path is the whole file.
    counts: dict[Path, int] = field(default_factory=dict)

    @cached_property
    def stems(self) -> set[str]:
        return set(map(_stem, filter(None, self.names)))


def match_file(
    known: Mapping[str, SourceFile], sample: str, file: str, keywords: Mapping[str, str]
) -> str | None:
    """Name the known sample that is this one: by file name, else by keywords, else by the sample's name."""
    ours = {key: value for key in KEYWORDS if (value := keywords.get(key, "").strip())}
    scores, file_stem, sample_stem = {}, _stem(file), _stem(sample)
    for name, source in known.items():
        theirs = source.keywords
        if any(key in ours and theirs.get(key, ours[key]) != ours[key] for key in _MOMENT):
            continue
        same = {key for key in ours if ours[key] == theirs.get(key)}
        by_file, by_sample = file_stem in source.stems, sample_stem in source.stems
        by_keywords = same.issuperset(_MOMENT) or not same.isdisjoint(_IDENTITY)
        if by_file or by_keywords or by_sample:
            scores[name] = (by_file, by_keywords and len(same), by_sample)
    top = max(scores.values(), default=None)
    best = [name for name, score in scores.items() if score == top]
    if len(best) > 1:
        raise InputError(
            f"Sample {sample!r} could be any of {listing(best)} in the gates. Say which with sample_map=."
        )
    return best[0] if best else None


def file_matcher(known: Mapping[str, SourceFile]) -> Callable[[str, str, Mapping[str, str]], str | None]:
    """Prepare `match_file` for many files, each of which then meets only the samples that it might be."""
    index: dict[str, list[str]] = {}
    for name, source in known.items():
        for clue in _clues(source.stems, source.keywords):
            index.setdefault(clue, []).append(name)

    def match(sample: str, file: str, keywords: Mapping[str, str]) -> str | None:
        names = {
            name for clue in _clues({_stem(file), _stem(sample)}, keywords) for name in index.get(clue, ())
        }
        return match_file({name: known[name] for name in sorted(names)}, sample, file, keywords)

    return match


def _clues(stems: set[str], keywords: Mapping[str, str]) -> set[str]:
    """List names and keywords, of which a match shares at least one."""
    return stems | {value for key in ("$BTIM", *_IDENTITY) if (value := keywords.get(key, "").strip())}


def _stem(name: str) -> str:
    return re.sub(r"\.(fcs|lmd)$", "", name.strip().casefold())
