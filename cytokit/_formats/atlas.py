"""Reading the atlas of cell types, and a user's additions to it."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from cytokit import _vocabulary
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike
from cytokit.methods.annotate.atlas.panel import SCATTER, Atlas, CellType, Definition, Form, Term, antigens_of

SPECIES = ("human", "mouse")
_TERM = re.compile(r"(.+?)(\+/-|\+|-|hi|lo|dim)")
_JOINED = re.compile(r"\+|\d-CD\d", re.IGNORECASE)
_FLAGS = ("lineage", "common", "rare", "bright")
_FIELDS: dict[str, type] = {"parent": str, "ontology": str, "source": str, "human": list, "mouse": list}
_FIELDS |= dict.fromkeys(_FLAGS, bool)
_MOST_TYPES, _MOST_BYTES = 500, 1 << 20


def read_atlas(antigens: Iterable[str], species: str | None = None, path: PathLike | None = None) -> Atlas:
    """Read the types of a species, by default the one that a panel's antigens suggest.

    The types in the file at ``path`` come before their siblings, and change those of the same name.
    """
    if species is not None and species not in SPECIES:
        raise missing("species", species, SPECIES)
    own, source = ({}, "The atlas") if path is None else (_read(Path(path).expanduser()), f"The atlas {path}")
    built_in, antigens = _built_in(), set(antigens)
    species = species or max(SPECIES, key=lambda name: len(_antigens(built_in["species"][name]) & antigens))
    entries = {name: entry for name, entry in own.get("types", {}).items() if name not in built_in["types"]}
    entries |= {name: entry | own.get("types", {}).get(name, {}) for name, entry in built_in["types"].items()}
    sources = built_in["sources"] | own.get("sources", {})
    for name, entry in entries.items():
        if (parent := entry.get("parent")) and parent not in entries:
            raise missing(f"parent for {name!r} in {path} called", parent, entries)
    if len(ordered := _descend(entries, "")) < len(entries):
        raise InputError(
            f"{source} has types that descend from themselves: {listing(entries.keys() - ordered)}."
        )
    types: dict[str, CellType] = {}
    for name in ordered:
        entry = entries[name]
        if entry.get(species) and entry.get("parent", "") in ("", *types):
            forms = _forms(entry[species], f"{source}, under {name!r},")
            flags = {flag: entry.get(flag, False) for flag in _FLAGS}
            cited = sources.get(entry.get("source"), entry.get("source", ""))
            types[name] = CellType(
                name, entry.get("parent", ""), entry.get("ontology", ""), cited, forms, **flags
            )
    restricted, dump = (
        _antigens(f"{built_in[key][species]} {own.get(key, {}).get(species, '')}")
        for key in ("restricted", "dump")
    )
    return Atlas(species, tuple(types.values()), restricted, dump)


@cache
def _built_in() -> dict[str, Any]:
    files = sorted((Path(_vocabulary.__file__).parent / "atlas").glob("*.toml"))
    return tomllib.loads("\n".join(file.read_text(encoding="utf-8") for file in files))


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError("it is over 1 MB")
        content = path.read_bytes()
        tables = tomllib.loads(
            content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"The atlas {path} cannot be read: {error}. It must be a TOML file in UTF-8."
        ) from None
    for key, table in tables.items():
        if key not in ("types", "sources", "restricted", "dump") or not isinstance(table, dict):
            raise InputError(
                f'The atlas {path} has {key!r}. Begin each cell type with a line like [types."My cells"].'
            )
        if key != "types" and not all(isinstance(text, str) for text in table.values()):
            raise InputError(f"In the atlas {path}, each entry of [{key}] must be one text in quotes.")
    if not 1 <= len(tables.get("types", {})) <= _MOST_TYPES:
        raise InputError(f"The atlas {path} must have from 1 to {_MOST_TYPES} types.")
    for name, entry in tables["types"].items():
        fields = entry if isinstance(entry, dict) else {name: entry}
        for field, value in fields.items():
            if field not in _FIELDS:
                raise missing(f"field of {name!r} in {path} called", field, _FIELDS)
            if field in SPECIES and isinstance(value, str):
                entry[field] = [value]
            elif not isinstance(value, _FIELDS[field]):
                raise InputError(
                    f"In the atlas {path}, {field} of {name!r} must be a {_FIELDS[field].__name__}."
                )
        if name not in _built_in()["types"] and not (name.strip() and any(map(entry.get, SPECIES))):
            raise InputError(
                f'In the atlas {path}, {name!r} needs a definition, such as human = ["CD3+ CD57+"].'
            )
    return tables


def _descend(entries: dict[str, Any], parent: str) -> list[str]:
    children = [name for name, entry in entries.items() if entry.get("parent", "") == parent]
    return [name for child in children for name in (child, *_descend(entries, child))]


def _forms(listed: list[Any], where: str) -> tuple[Form, ...]:
    tables = listed if all(isinstance(form, dict) for form in listed) else [{"definitions": listed}]
    forms: list[Form] = []
    for table in tables:
        texts = table.get("definitions")
        if not texts or not isinstance(texts, list) or table.keys() - {"definitions", "usual", "abundant"}:
            raise InputError(f"{where} has a form that is not a list of definitions with an optional usual.")
        definitions = tuple(_terms(text, where) for text in texts)
        terms = _terms(table["usual"], where) if table.get("usual") else ()
        usual = {antigen: term.level for term in terms for antigen in term.antigens}
        forms.append(
            Form(definitions, (forms[0].usual if forms else {}) | usual, bool(table.get("abundant")))
        )
    return tuple(forms)


def _terms(text: object, where: str) -> Definition:
    words = (
        text.replace("−", "-").replace("–", "-").replace(",", " ").split() if isinstance(text, str) else []
    )
    found = [match for word in words if (match := _TERM.fullmatch(word)) and not _JOINED.search(match[1])]
    if not words or len(found) < len(words):
        raise InputError(
            f"{where} has the definition {text!r}. Write markers with spaces between them, each ending in "
            '+, -, hi, lo, dim or +/-, as in "CD3+ CD4- CD25hi".'
        )
    return tuple(Term(tuple(map(_antigen, match[1].split("|"))), match[2]) for match in found)


def _antigens(text: str) -> frozenset[str]:
    return frozenset(map(_antigen, text.split()))


def _antigen(name: str) -> str:
    return name if name == SCATTER else antigens_of(name)[0]
