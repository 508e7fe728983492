"""What the readers of XML share: parsing, numbers, and gathering the gates that cannot be read."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from math import isnan
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cytokit._core.errors import InputError, listing
from cytokit.methods.gates import Gate, GateTree
from cytokit.methods.gates.logic import references
from cytokit.methods.gates.membership import in_dependency_order
from cytokit.methods.gates.shapes import Path
from cytokit.methods.gates.source_files import SourceFile
from cytokit.methods.gates.tree import MAX_DEPTH, endings

#: What XML forbids. FlowJo copies such characters from FCS keywords all the same.
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CONTROL_REFERENCE = re.compile(r"&#(0*(\d|1[1-9]|2\d|3[01])|x0*1?[\da-fA-F]);")


def parse(content: bytes | str) -> Element:
    """Parse XML without entities or external references. Names lose their prefixes, declared or not."""
    try:
        try:
            return _parse(content)
        except expat.ExpatError:
            return _parse(_mended(content))
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(
            f"It is not a workspace or Gating-ML, or it is damaged: {error}. "
            "If it is a .jo file, let FlowJo 9 save it as XML."
        ) from None


def _parse(content: bytes | str) -> Element:
    def start(tag: str, attributes: dict[str, str]) -> None:
        own = {key.rpartition(":")[2]: value for key, value in attributes.items() if key[:5] != "xmlns"}
        builder.start(tag.rpartition(":")[2], own)

    def refuse(*_: object) -> None:
        raise InputError("It declares XML entities, which no gating program writes, so it is refused.")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse
    parser.Parse(content, True)
    return builder.close()


def _mended(content: bytes | str) -> str:
    """Undo what makes a workspace ill-formed: another encoding than it states, and control characters."""
    try:
        text = content if isinstance(content, str) else content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        text = error.object.decode("cp1252", "replace")
    return _CONTROL_REFERENCE.sub(" ", NOT_XML.sub(" ", text)).lstrip()


def child(element: Element, path: str) -> Element:
    """Find an element that must be there."""
    if (found := element.find(path)) is None:
        raise InputError(f"<{element.tag}> lacks <{path}>.")
    return found


def text(element: Element, attribute: str) -> str:
    """Read an attribute that must be there."""
    if attribute not in element.attrib:
        raise InputError(f"<{element.tag}> lacks its {attribute}.")
    return element.attrib[attribute]


def number(element: Element, attribute: str | None = "value") -> float:
    """Read a number from an attribute, or from the element's text."""
    value = element.text or "" if attribute is None else text(element, attribute)
    with suppress(ValueError):
        if not isnan(float(value)):
            return float(value)
    raise InputError(f"<{element.tag}> has {value!r} in place of a number.")


def optional(element: Element, *attributes: str) -> tuple:
    """Read numbers that may be left out."""
    return tuple(number(element, name) if element.get(name) else None for name in attributes)


def table(element: Element, rows: str, entries: str) -> list[list[float]]:
    """Read rows of numbers, such as vertices or a matrix."""
    return [[number(entry) for entry in row.iterfind(entries)] for row in element.iterfind(rows)]


def populations(node: Element, children: str, name: str, parent: Path = ()) -> dict[Path, Element]:
    """Find the populations that are nested in an element, by their paths."""
    found: dict[Path, Element] = {}
    for population in node.iterfind(children):
        if population.tag != "Statistic":
            path = (*parent, text(population, name))
            if path in found or len(path) > MAX_DEPTH:
                raise InputError(
                    f"The population {path[-1]!r} occurs twice, or is over {MAX_DEPTH} gates deep."
                )
            found |= {path: population} | populations(population, children, name, path)
    return found


def stored_counts(counts: Mapping[Path, str | None]) -> dict[Path, int]:
    """Keep the counts that a program has worked out."""
    return {path: int(n) for path, n in counts.items() if n and n.isdecimal() and len(n) < 19}


def operand(name: str, owner: Path, paths: Mapping[str, Path]) -> Path | None:
    """Find the population that the Boolean population ``owner`` names, among paths joined by slashes.

    The name may be part of a path, and FlowJo keeps the old names of ancestors that were renamed since.
    """
    if name in paths:
        return paths[name]
    stated = tuple(name.strip().strip("/").split("/"))
    is_deleted = "/".join(stated[:-1]) in paths
    for ending in endings(stated)[::-1][: 1 if is_deleted else None]:
        near = (paths.get("/".join([*owner[:depth], ending])) for depth in reversed(range(len(owner))))
        anywhere = [path for joined, path in paths.items() if joined.endswith(f"/{ending}")]
        for path in *near, *(anywhere if len(anywhere) == 1 else ()):
            if path and path[: len(owner)] != owner:
                return path
    return None


class Assembly:
    """Builds each sample's gates, leaves out those to skip, and reports all that fail in one error."""

    def __init__(self, skip: Iterable[str]) -> None:
        self._skip = set(skip)
        self._faults: dict[str, str] = {}
        self._gates: dict[str, dict[Path, Gate]] = {}
        self._files: dict[str, SourceFile] = {}

    def add_sample(
        self, name: str, number: object, makers: Mapping[Path, Callable[[], Gate]], source: SourceFile
    ) -> None:
        """Take in one of a workspace's samples. Its ``number`` tells it from another of the same name."""
        name = f"{name} ({number})" if name in self._files else name
        self._gates[name], self._files[name] = self.build(makers), source

    def of_samples(self) -> GateTree:
        """Give the tree of the samples that were taken in."""
        tree = GateTree.from_samples(self._gates)
        tree.files = self._files
        return self.finish(tree)

    def build(self, makers: Mapping[Path, Callable[[], Gate]]) -> dict[Path, Gate]:
        """Make the gates of one sample."""
        gates: dict[Path, Gate] = {}
        skipped = {path for path in makers if self._is_skipped(path)}
        for path, make in makers.items():
            try:
                if path not in skipped:
                    gates[path] = make()
            except InputError as error:
                self._faults.setdefault("/".join(path), str(error))
        if self._faults:
            return {}
        for path, gate in in_dependency_order(gates, absent=skipped).items():
            if skipped.intersection([path[:-1], *references(gate)]):
                skipped.add(path)
        return {path: gate for path, gate in gates.items() if path not in skipped}

    def finish(self, tree: GateTree) -> GateTree:
        """Give the tree, if every gate could be made."""
        if self._faults:
            reasons = [f"{name!r}: {reason}" for name, reason in list(self._faults.items())[:20]]
            remedy = f"Redraw them, or leave them out with skip=[{listing(self._faults, 20)}]."
            raise InputError("\n".join(["These gates cannot be represented.", *reasons, remedy]))
        if not tree:
            raise InputError("It has no gates.")
        return tree

    def without_skipped(self, tree: GateTree) -> GateTree:
        """Leave the populations to skip out of a finished tree."""
        for path in reversed(in_dependency_order(tree.gates)):
            if self._is_skipped(path):
                tree.remove(path)
        return self.finish(tree)

    def _is_skipped(self, path: Path) -> bool:
        return bool(self._skip) and any(
            self._skip.intersection(endings(path[: n + 1])) for n in range(len(path))
        )
