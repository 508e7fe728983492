"""Which gates hold in each sample of a study."""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath

from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._study.axes import AxisReader
from cytokit.methods.gates import Axis, Gate, GateTree
from cytokit.methods.gates.logic import shapes
from cytokit.methods.gates.membership import in_dependency_order
from cytokit.methods.gates.shapes import Path
from cytokit.methods.gates.source_files import SourceFile, file_matcher

#: FlowJo's name for a matrix that it took from the file.
ACQUIRED = "Acquisition-defined"
ONE_SAMPLE = "To use one of its samples' gates for every file, pass gates.of_sample(name)."


def for_study(
    gates: GateTree, reader: AxisReader, sample_map: Mapping[str, str] | None = None
) -> tuple[GateTree, dict[str, str]]:
    """Put a tree's adjustments under a study's sample names, and say which of its samples each one is."""
    # An adjustment is for the sample of its name, or for a file if it is named like one.
    known = {name: SourceFile((name,) * name.lower().endswith(".fcs")) for name in gates.adjustments}
    known |= gates.files
    given = {str(sample): name for sample, name in (sample_map or {}).items()}
    if unknown := set(given.values()) - known.keys():
        raise missing("sample in the gates called", min(unknown), known)
    tree, matches, unmatched = GateTree(dict(gates.gates)), {}, []
    match = file_matcher(known)
    for sample, records in reader.records.items():
        if sample in given or (sample in known and sample not in gates.files):
            found = {given.get(sample, sample)}
        else:
            files = [(PurePath(record.file).name, json.loads(record.keywords)) for record in records if known]
            found = {match(sample, *file) or "" for file in files or [("", {})]}
        name, *others = sorted(found, reverse=True)
        if any(gates.gates_of(other) != gates.gates_of(name) for other in others):
            raise InputError(
                f"The files of sample {sample!r} have different gates. Read them as separate samples."
            )
        if name:
            matches[sample] = name
            tree.set_gates(sample, gates.gates_of(name))
        elif gates.files:
            unmatched.append(sample)
    if unmatched:
        _use_common_gates(gates, tree, reader, unmatched)
    return tree, matches


def group_leaders(tree: GateTree, reader: AxisReader, samples: Iterable[str]) -> dict[str, str]:
    """Name for each sample the first that is gated just as it is, so that small ones can go together."""
    first: dict[Hashable, str] = {}
    return {
        sample: first.setdefault((reader.state(sample), *tree.adjustments.get(sample, {}).items()), sample)
        for sample in samples
    }


def plan(tree: GateTree, reader: AxisReader, sample: str) -> dict[Path, Gate]:
    """Order a sample's gates, and check each, so that an error can name the gate and the sample."""
    gates = in_dependency_order(tree.gates_of(sample))
    for path, gate in gates.items():
        try:
            for axis in (axis for shape in shapes(gate) for axis in shape.axes):
                reader.check(axis, sample)
        except InputError as error:
            raise type(error)(
                f"Cannot apply the gate {'/'.join(path)!r} to sample {sample!r}. {error}"
            ) from None
    return gates


def _use_common_gates(gates: GateTree, tree: GateTree, reader: AxisReader, samples: list[str]) -> None:
    """Gate files that are new to a workspace as FlowJo would, if that can mean only one thing."""
    versions = [own for name in gates.files if (own := gates.gates_of(name))]
    if any(own != versions[0] for own in versions):
        raise InputError(
            f"The workspace has no sample with the name or keywords of {listing(samples)}, and its own "
            f"samples, {listing(gates.files)}, differ in their gates or matrices. Match them with "
            f"sample_map=. {ONE_SAMPLE}"
        )
    logger.warning(
        "The workspace does not hold %s, so they get the gates that its samples share.", listing(samples)
    )

    def own_matrix(axis: Axis) -> Axis:
        return (
            replace(axis, compensation="file") if getattr(axis.compensation, "name", "") == ACQUIRED else axis
        )

    for sample in samples:
        if reader.own_matrix(sample):
            tree.set_gates(sample, {path: gate.with_axes(own_matrix) for path, gate in tree.gates.items()})
