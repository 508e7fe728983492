"""A gating strategy: populations, each cut from its parent by a gate."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import pandas as pd

from cytokit._core.errors import InputError, listing, missing
from cytokit.methods.gates import encoding
from cytokit.methods.gates.axes import Axis
from cytokit.methods.gates.logic import Name, references, with_references
from cytokit.methods.gates.shapes import Gate, Path, Quadrant
from cytokit.methods.gates.source_files import SourceFile

MAX_DEPTH = 100


@dataclass(repr=False)
class GateTree:
    """Populations and their gates, with adjustments for single samples.

    A population is called by its name or, where names repeat, by enough of its path: ``"CD4/IFNg+"``.

    Attributes
    ----------
    gates
        Each population's gate, by its path.
    adjustments
        For each sample, the gates that differ from those; ``None`` where it lacks a population.
    files
        What an imported workspace says about its samples, by which they are matched to a study's.
    scores
        For a tree from ``ck.tl.find_gates``, until it is changed: the purity and yield after each gate.
    """

    gates: dict[Path, Gate] = field(default_factory=dict)
    adjustments: dict[str, dict[Path, Gate | None]] = field(default_factory=dict)
    files: dict[str, SourceFile] = field(default_factory=dict)
    scores: pd.DataFrame | None = field(default=None, compare=False)

    @classmethod
    def from_samples(cls, samples: Mapping[str, Mapping[Path, Gate]]) -> Self:
        """Join each sample's own gates. A population's commonest gate becomes the one for all."""
        votes: dict[Path, Counter[Gate]] = {}
        for gates in samples.values():
            for path, gate in gates.items():
                votes.setdefault(path, Counter())[gate] += 1
        tree = cls({path: tally.most_common(1)[0][0] for path, tally in votes.items()})
        for sample, gates in samples.items():
            tree.set_gates(sample, gates)
        return tree

    def add(self, name: str, gate: Gate, parent: Name | None = None) -> Path:
        """Add a population, or replace the gate of one with this name and parent, and give its path."""
        path = self._new_path(() if parent is None else self.find(parent), name)
        self.gates[path], self.scores = self._checked(gate), None
        return path

    def add_quadrants(
        self,
        x: Axis | str,
        y: Axis | str,
        at: tuple[float, float],
        parent: Name | None = None,
        names: Sequence[str] | None = None,
    ) -> list[Path]:
        """Add the four populations around a point, clockwise from the upper left, and give their paths."""
        signs = ("-+", "++", "+-", "--")
        x_name, y_name = (getattr(axis, "channel", axis) for axis in (x, y))
        names = [f"{x_name}{sign[0]} {y_name}{sign[1]}" for sign in signs] if names is None else names
        if len(set(names)) != 4:
            raise InputError(f"Quadrants need four different names, not {listing(names)}.")
        return [
            self.add(name, Quadrant(x, y, at, sign), parent) for name, sign in zip(names, signs, strict=True)
        ]

    def adjust(self, population: Name, sample: str, gate: Gate) -> None:
        """Give a population another gate in one sample."""
        self.adjustments.setdefault(str(sample), {})[self.find(population)] = self._checked(gate)
        self.scores = None

    def remove(self, population: Name) -> None:
        """Remove a population and its descendants."""
        gone = self.find(population)
        kept = self._with_paths(lambda path: None if path[: len(gone)] == gone else path)
        for sample in None, *kept.adjustments:
            for path, gate in kept.gates_of(sample).items():
                if not kept.gates.keys() >= set(references(gate)):
                    raise InputError(f"{path[-1]!r} is defined by {gone[-1]!r}. Remove that one first.")
        vars(self).update(vars(kept))

    def rename(self, population: Name, name: str) -> Path:
        """Give a population another name, and give its new path."""
        old = self.find(population)
        new = self._new_path(old[:-1], name)
        if new != old and new in self.gates:
            raise InputError(f"There is a population {name!r} under this parent already.")
        renamed = self._with_paths(lambda path: new + path[len(old) :] if path[: len(old)] == old else path)
        vars(self).update(vars(renamed))
        return new

    def find(self, population: Name) -> Path:
        """Give a population's path."""
        if isinstance(population, tuple) and population in self.gates:
            return population
        text = "/".join(population) if isinstance(population, tuple) else str(population)
        found = [path for path, label in self.labels.items() if label == text]
        found = found or [path for path in self.gates if text in endings(path)]
        if not found:
            raise missing("population", text, self.labels.values())
        if len(found) > 1:
            raise InputError(f"{text!r} could be any of {listing(map(self.labels.get, found))}. Say which.")
        return found[0]

    @property
    def paths(self) -> list[Path]:
        """Every population, each followed by its descendants."""
        position = {path: at for at, path in enumerate(self.gates)}
        return sorted(self.gates, key=lambda path: [position[path[: n + 1]] for n in range(len(path))])

    @property
    def labels(self) -> dict[Path, str]:
        """What each population is called in ``obs``: its name, with as many ancestors as make it unique."""
        uses = Counter(ending for path in self.gates for ending in endings(path))
        labels = {
            path: next((ending for ending in endings(path) if uses[ending] == 1), "/".join(path))
            for path in self.paths
        }
        # Names may hold slashes themselves, so that even whole paths can read the same.
        repeats = Counter(labels.values())
        return {path: label if repeats[label] == 1 else " > ".join(path) for path, label in labels.items()}

    @property
    def groups(self) -> dict[str, list[str]]:
        """The samples in each group of an imported workspace."""
        groups: dict[str, list[str]] = {}
        for sample, source in self.files.items():
            for group in source.groups:
                groups.setdefault(group, []).append(sample)
        return groups

    def gates_of(self, sample: str | None) -> dict[Path, Gate]:
        """Give the gates that hold in a sample. It lacks the descendants of a population that it lacks."""
        own, gates = {**self.gates, **self.adjustments.get(sample or "", {})}, {}
        for path in self.paths:
            if (gate := own[path]) and (len(path) == 1 or path[:-1] in gates):
                gates[path] = gate
        return gates

    def set_gates(self, sample: str, gates: Mapping[Path, Gate]) -> None:
        """Make these the gates that hold in a sample."""
        self.adjustments.pop(sample, None)
        if changed := {path: gates.get(path) for path, gate in self.gates.items() if gates.get(path) != gate}:
            self.adjustments[sample] = changed

    def of_sample(self, sample: str) -> "GateTree":
        """Make a tree of one sample's gates, which applies to any file."""
        if sample not in self.adjustments and sample not in self.files:
            raise missing("sample", sample, {**self.files, **self.adjustments})
        return GateTree(self.gates_of(sample))

    def with_axes(self, change: Callable[[Axis], Axis]) -> "GateTree":
        """Make the same tree on other axes, such as those of a panel with other channel names."""
        change = cache(change)
        return GateTree(
            {path: gate.with_axes(change) for path, gate in self.gates.items()},
            {
                sample: {path: gate and gate.with_axes(change) for path, gate in gates.items()}
                for sample, gates in self.adjustments.items()
            },
            dict(self.files),
        )

    def to_json(self) -> str:
        """Write the tree as versioned JSON."""
        return encoding.dumps({"gates": self.gates, "adjustments": self.adjustments, "files": self.files})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote."""
        return encoding.loads(text, lambda content: cls(**content)._complete())

    def __getitem__(self, population: Name) -> Gate:
        return self.gates[self.find(population)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels.values())

    def __len__(self) -> int:
        return len(self.gates)

    def __repr__(self) -> str:
        adjusted = Counter(path for gates in self.adjustments.values() for path in gates)
        lines = [f"GateTree of {len(self)} populations"]
        for path in self.paths:
            note = (
                f"; differs in {adjusted[path]} sample{'s' * (adjusted[path] > 1)}" if adjusted[path] else ""
            )
            if self.scores is not None and len(self.scores) == len(self):
                note += "; purity {purity:.1%}, yield {yield:.1%}".format_map(self.scores.iloc[len(path) - 1])
            lines.append(f"{'  ' * len(path)}{path[-1]}  ({_describe(self.gates[path])}{note})")
        return "\n".join(lines)

    def _complete(self) -> Self:
        for path, gate in self.gates.items():
            if not isinstance(gate, Gate) or (len(path) > 1 and path[:-1] not in self.gates):
                raise InputError(f"The population {path[-1]!r} lacks its gate or its parent.")
        return self

    def _new_path(self, parent: Path, name: str) -> Path:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A population needs a name, not {name!r}.")
        if len(parent) >= MAX_DEPTH:
            raise InputError(f"Populations can be nested {MAX_DEPTH} deep, and {name!r} is deeper.")
        return (*parent, name)

    def _checked(self, gate: Gate) -> Gate:
        if not isinstance(gate, Gate):
            raise InputError(f"A population needs a gate, such as Range('CD3', 2), not {gate!r}.")
        return with_references(gate, self.find)

    def _with_paths(self, change: Callable[[Path], Path | None]) -> "GateTree":
        def moved(gates: Mapping) -> dict:
            return {
                new: gate and with_references(gate, lambda name: change(tuple(name)) or tuple(name))
                for path, gate in gates.items()
                if (new := change(path))
            }

        adjustments = {sample: own for sample, gates in self.adjustments.items() if (own := moved(gates))}
        return GateTree(moved(self.gates), adjustments, self.files)


def endings(path: Path) -> list[str]:
    """List the names that can stand for a path, shortest first."""
    return ["/".join(path[start:]) for start in reversed(range(len(path)))]


def _describe(gate: Gate) -> str:
    kind, axes = type(gate).__name__.lower(), getattr(gate, "axes", ())
    if not axes:
        operands = [_describe(operand) for operand in getattr(gate, "operands", ())]
        return f"{kind}({', '.join(operands)})" if operands else references(gate)[0][-1]
    kind = "range" if len(axes) == 1 else "quadrant" if getattr(gate, "corner", None) else kind
    return f"{kind} on {' and '.join(str(axis.channel) for axis in axes)}"
