"""The tree that is being edited, and the changes that can be made to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import count

from cytokit._core.errors import InputError
from cytokit._study.axes import AxisReader
from cytokit._study.sample_gates import for_study
from cytokit.get._planes import Planes
from cytokit.methods.gates import Axis, Gate, GateTree, Linear
from cytokit.methods.gates.logic import references, with_references
from cytokit.methods.gates.shapes import Path
from cytokit.methods.gates.source_files import SourceFile
from cytokit.pl._widget.handles import region
from cytokit.pl._widget.quadrants import Point, crossings

#: Starts the name of a sample that the gates know and the study lacks, so that no sample can share it.
_AWAY = "\0"


class Document(Planes):
    """A tree under the study's sample names, which keeps all that it knew of other samples."""

    def __init__(self, reader: AxisReader, gates: GateTree) -> None:
        super().__init__(reader, GateTree())
        self.samples = list(dict(self.blocks))
        self.open(gates)

    def open(self, gates: GateTree) -> None:
        """Take in a tree."""
        here, matches = for_study(gates, self.reader)
        away = [name for name in {**gates.files, **gates.adjustments} if name not in matches.values()]
        #: What the tree that goes out calls each sample.
        self._names = {sample: matches.get(sample, sample) for sample in self.samples}
        files = dict(gates.files)
        for sample in self.samples if files else ():
            if sample not in matches:  # it joins the workspace, or one adjustment would leave it no gates
                self._names[sample] = name = free_name(sample, files)
                files[name] = SourceFile((sample,))
        self._names |= {_AWAY + name: name for name in away}
        adjustments = {
            key: gates.adjustments.get(name, {})
            if key.startswith(_AWAY) or key in matches
            else here.adjustments.get(key, {})
            for key, name in self._names.items()
        }
        self.tree = replace(gates, adjustments=adjustments, files=files).with_axes(self.reader.pin)

    def copy(self) -> GateTree:
        """Copy the tree as it is held here. Gates themselves never change."""
        adjustments = {name: dict(own) for name, own in self.tree.adjustments.items() if own}
        return replace(
            self.tree, gates=dict(self.tree.gates), adjustments=adjustments, files=dict(self.tree.files)
        )

    def export(self) -> GateTree:
        """Copy the tree under the sample names that it came with."""
        tree = self.copy()
        return replace(tree, adjustments={self._names[key]: own for key, own in tree.adjustments.items()})

    def gate(self, path: Path, sample: str) -> Gate | None:
        """Give a population's gate in a sample."""
        return self.tree.adjustments.get(sample, {}).get(path, self.tree.gates[path])

    def is_adjusted(self, path: Path, sample: str) -> bool:
        """Tell whether a sample's gate has a shape of its own, and not just its own matrix or scale."""
        own, common = self.gate(path, sample), self.tree.gates[path]
        return own is not common and (own is None or _bare(own) != _bare(common))

    def family(self, path: Path, sample: str) -> list[Path]:
        """List a population, or all four if it is a quadrant."""
        points = self.crossings(path[:-1], sample)
        return [other for other in points if points[other] == points[path]] if path in points else [path]

    def crossings(self, parent: Path, sample: str) -> dict[Path, Point]:
        """Give the crossing of each quadrant among a population's children."""
        gates = {path: self.gate(path, sample) or self.tree.gates[path] for path in self.children(parent)}
        return crossings({path: shape for path, gate in gates.items() if (shape := region(gate))})

    def add(self, path: Path, gate: Gate, beside: Sequence[Path]) -> None:
        """Add a population to every sample. Each takes the matrix of its gates ``beside`` it."""
        if path in self.tree.gates:
            raise InputError(f"There is a population {path[-1]!r} here already. Choose another name.")
        self._share(path, gate, self._names, beside)

    def change(self, gates: Mapping[Path, Gate], sample: str, only_here: bool) -> None:
        """Change a family of gates in one sample, or in all that have no adjustment of it."""
        if only_here or any(self.is_adjusted(path, sample) for path in gates):
            for path, gate in gates.items():
                self._give(path, gate, sample)
        else:
            following = self._following(gates)
            for path, gate in gates.items():
                self._share(path, gate, following, [path])

    def reset(self, path: Path, sample: str) -> None:
        """Give a sample the gate that holds for all."""
        for member in self.family(path, sample):
            self._share(member, self.tree.gates[member], [sample], [member])

    def apply_to_all(self, path: Path, sample: str) -> None:
        """Make a sample's gate the one for all. Samples that cannot be seen keep their adjustments."""
        gates = {member: gate for member in self.family(path, sample) if (gate := self.gate(member, sample))}
        takers = [name for name in self.samples if self.gate(path, name)] + self._following(gates)
        for member, gate in gates.items():
            self._share(member, gate, dict.fromkeys(takers), [member])

    def remove(self, path: Path, sample: str) -> None:
        """Remove a population, or all four quadrants, with their descendants."""
        for member in self.family(path, sample):
            self._forget_counts(member, self._names)
            self.tree.remove(member)

    def rename(self, path: Path, name: str) -> Path:
        """Rename a population, and give its new path."""
        new = self.tree.rename(path, name)
        for key, source in self.tree.files.items():
            counts = {_moved(old, {path: new}): n for old, n in source.counts.items()}
            self.tree.files[key] = replace(source, counts=counts)
        return new

    def paste(self, source: GateTree, roots: Sequence[Path], parent: Path) -> Path:
        """Copy populations with their descendants and adjustments, and give the first one's new path."""
        taken = [path[-1] for path in self.children(parent)]
        moves = {root: (*parent, free_name(root[-1], taken)) for root in roots}

        def copied(gate: Gate) -> Gate:
            return with_references(gate, lambda name: _moved(tuple(name), moves))

        for path in source.paths:
            if path[: len(roots[0])] in moves:
                new = _moved(path, moves)
                self.tree.gates[new] = copied(source.gates[path])
                for sample, own in source.adjustments.items():
                    if path in own and sample in self._names:
                        gate = own[path]
                        self.tree.adjustments.setdefault(sample, {})[new] = gate and copied(gate)
        return moves[roots[0]]

    def _following(self, paths: Iterable[Path]) -> list[str]:
        return [name for name in self._names if not any(self.is_adjusted(path, name) for path in paths)]

    def _share(self, path: Path, gate: Gate, samples: Iterable[str], beside: Sequence[Path]) -> None:
        """Make a gate the one for all, and give it to these samples on their own matrices."""

        @cache
        def version(sample: str) -> Gate:
            def own(axis: Axis) -> Axis:
                theirs = self.axis(self.subject(axis), sample, beside)
                return replace(axis, compensation=theirs.compensation, gain=theirs.gain)

            return gate.with_axes(own)

        versions = {name: version(name if self.tree.adjustments.get(name) else "") for name in samples}
        old = {name: self.gate(path, name) for name in self._names} if path in self.tree.gates else {}
        self.tree.add(path[-1], version(""), path[:-1] or None)
        for name, kept in old.items():
            self.tree.adjustments.setdefault(name, {})[path] = kept
        for name in {**old, **versions}:
            self._give(path, versions.get(name) or old[name], name)

    def _give(self, path: Path, gate: Gate | None, sample: str) -> None:
        if gate != self.gate(path, sample):
            self._forget_counts(path, [sample])
        own = self.tree.adjustments.setdefault(sample, {})
        own[path] = gate
        if gate == self.tree.gates[path]:
            del own[path]

    def _forget_counts(self, path: Path, samples: Iterable[str]) -> None:
        """Drop the counts that a workspace stored of a changed population, and of all that it decides."""
        sources = {
            name: self.tree.files[name] for key in samples if (name := self._names[key]) in self.tree.files
        }
        stale = {path}
        while sources and (
            more := {
                other
                for other, gate in self.tree.gates.items()
                if other not in stale and not stale.isdisjoint([other[:-1], *references(gate)])
            }
        ):
            stale |= more
        for name, source in sources.items():
            counts = {other: n for other, n in source.counts.items() if other not in stale}
            self.tree.files[name] = replace(source, counts=counts)


def free_name(name: str, taken: Iterable[str]) -> str:
    """Give a name, with a number after it if it is taken."""
    names = (name if n == 1 else f"{name} ({n})" for n in count(1))
    return next(name for name in names if name not in taken)


def _moved(path: Path, moves: Mapping[Path, Path]) -> Path:
    return next((new + path[len(old) :] for old, new in moves.items() if path[: len(old)] == old), path)


@lru_cache(4096)
def _bare(gate: Gate) -> Gate:
    """Leave out of a gate what differs between samples that share its shape."""

    def bare(axis: Axis) -> Axis:
        scale = Linear() if axis.units == "instrument" else axis.scale
        return Axis(axis.channel, scale, units=axis.units)

    return gate.with_axes(bare)
