"""Which antigen a name stands for."""

import re
import unicodedata
from functools import cache, lru_cache

from cytokit._vocabulary.lists import END, START, compiled, entries, pattern
from cytokit._vocabulary.tags import pulse, without_dye, without_metal

_GREEK = {"a": "α|alpha", "b": "β|beta", "g": "γ|gamma", "d": "δ|delta", "e": "ε|epsilon", "k": "κ|kappa"}
_CD = re.compile(r"cd(\d{1,3})([a-z]{0,3})")
_LONGEST = 4  # words in one antigen's name


def spelling(name: str) -> str:
    """Reduce a name to what tells it from others, whatever its case, punctuation and Greek."""
    return _joined(_words(name))


def untagged(name: str) -> str:
    """Give the `spelling` of a name without its metal, dye or assay."""
    return _joined(_untagged_words(name))


def identity(name: str) -> str:
    """Give a key that all names of one antigen share, whether or not the vocabulary knows it."""
    found, rest = _read(name)
    return spelling(found[0]) if len(found) == 1 and not rest else untagged(name)


def antigens_in(label: str) -> tuple[str, ...]:
    """Name the known antigens in a label: one for ``CD279 (PD-1)``, several for the dump ``CD3/19/56``."""
    return _read(label)[0]


def is_antigen(name: str) -> bool:
    """Tell whether a whole name, as it stands, is that of a known antigen."""
    return spelling(name) in _known() or bool(re.fullmatch(r"cd\d{1,3}[a-z]?", " ".join(_words(name))))


@lru_cache(maxsize=4096)
def _read(label: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split a label into the antigens that it names, longest names first, and the words left over."""
    words, found, rest = _untagged_words(label), list[str](), []
    while words:
        for size in range(min(_LONGEST, len(words)), 0, -1):
            if name := _named(words[:size]):
                break
        if (
            not name
            and found
            and found[-1].startswith("CD")
            and re.fullmatch(r"[1-9]\d{0,2}[a-c]?", words[0])
        ):
            # "CD3/19" lists two antigens, while "CD4-1" numbers a copy of one.
            name = _named([f"cd{words[0]}"]) if len(words[0]) > 1 or f"/{words[0]}" in label else ""
        found += [name] * bool(name)
        rest += words[:size] * (not name)
        words = words[size:]
    return tuple(dict.fromkeys(found)), tuple(rest)


def _named(words: list[str]) -> str:
    key = _joined(words)
    if key in _known():
        return _known()[key]
    number = _CD.fullmatch(key)
    return f"CD{number[1]}{number[2]}" if number and (len(words) == 1 or len(words[-1]) == 1) else ""


@cache
def _known() -> dict[str, str]:
    return {spelling(name): own for own, others in entries("antigens").items() for name in (own, *others)}


def _words(name: str) -> list[str]:
    name = unicodedata.normalize("NFKC", name).lower()
    for letter, spellings in _GREEK.items():
        name = re.sub(spellings, letter, name)
    return re.findall(r"[^\W_]+", name)


def _joined(words: list[str]) -> str:
    """Drop separators, except between digits: ``CD4-1`` is not ``CD41``."""
    return re.sub(r"(?<=\d) (?=\d)", ".", " ".join(words)).replace(" ", "")


def _untagged_words(name: str) -> list[str]:
    # BD writes "CD3:UCHT1|CD3E|AHS0231|pAbO": the antigen, then its clone, gene and catalogue number.
    own = re.split("[:|]" if name.endswith("pAbO") else r"(?i)\Wclone\W", name)[0]
    detector = pulse(own).detector
    bare = without_dye(detector if without_dye(detector) != detector else own)
    bare = compiled(f"{START}{pattern('tags.assays')}{END}").sub("", without_metal(bare))
    return _words(bare) or _words(own)
