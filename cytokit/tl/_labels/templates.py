"""Gates that are placed anew in each sample."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger, quiet
from cytokit._core.parallel import use_cores
from cytokit._formats.tables import Table
from cytokit._formats.template import template_steps
from cytokit._study.axes import AxisReader
from cytokit._study.sample_gates import plan
from cytokit.methods.gates import Axis, GateTree
from cytokit.methods.gates.axes import WORKING
from cytokit.methods.gates.source_files import match_file
from cytokit.methods.templates.cells import GatedSample, Placement
from cytokit.methods.templates.cuts import NO_TAIL, ONE_PEAK
from cytokit.methods.templates.flowlearn import COPIED, learn_gates
from cytokit.methods.templates.place import BORROWED, place_gates
from cytokit.methods.templates.steps import Step
from cytokit.tl._gate import gate
from cytokit.tl._labels.inputs import MarkerMap, find_channels

_DOUBTS = {
    ONE_PEAK: "has no valley to cut, so its threshold is the end of the range",
    NO_TAIL: "has a density that never flattens to tol, so its threshold is the last value",
    BORROWED: "has too few cells, so it has the other samples' gate",
    COPIED: "is not a threshold, or has too few cells, so it was copied unmoved",
}


def template_gate(
    adata: AnnData,
    template: Table,
    *,
    layer: str | None = None,
    marker_map: MarkerMap = None,
    mask_obs: Mask = None,
    key_added: str = "gate",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place a template's gates in each sample, as OpenCyto does (Finak et al. 2014), and apply them.

    A method or argument that is not reproduced is refused. The departures from OpenCyto 2.13: a sample with
    under 20 parent cells gets the others' gate; a number in ``groupBy`` groups samples in their order, not
    at random; ``collapseDataForGating`` without ``groupBy`` pools all samples, as OpenCyto's manual says but
    its code does not; and random draws have a fixed seed.

    Parameters
    ----------
    adata
        Transformed cells or supercells.
    template
        A file or DataFrame with the columns ``alias``, ``pop``, ``parent``, ``dims`` and ``gating_method``,
        and optionally ``gating_args``, ``collapseDataForGating``, ``groupBy``, ``preprocessing_method`` and
        ``preprocessing_args``. The methods are ``mindensity``, ``mindensity2``, ``flowDensity`` (Malek et al.
        2015), ``quantile``, ``tailgate``, ``flowClust``, ``singletGate``, ``quadGate.seq``,
        ``quadGate.tmix``, ``boundary``, ``refGate``, ``boolGate`` and ``polyFunctions``.
    layer
        The values to gate instead of ``X``. Numbers in ``gating_args`` are on their scale.
    marker_map
        Pairs of names for ``dims`` that do not match a marker or a channel by themselves.
    mask_obs, key_added, n_jobs, copy
        As in `gate`.

    Returns
    -------
    The slots that `gate` writes. ``ck.get.gates`` gives the tree with each sample's gates, and
    ``ck.get.gate_placements`` each threshold with the rule that placed it.

    Examples
    --------
    >>> import pandas as pd
    >>> cells = ck.datasets.example()
    >>> template = pd.DataFrame(
    ...     [("T", "+", "root", "CD3", "mindensity"), ("CD8 T", "+", "T", "CD8", "mindensity")],
    ...     columns=["alias", "pop", "parent", "dims", "gating_method"],
    ... )
    >>> ck.tl.template_gate(cells, template)
    >>> thresholds = ck.get.gate_placements(cells)
    """
    steps = template_steps(template)
    axes = {}
    for step in steps:
        for dim in step.dims:
            if (marker := _marker(adata, dim, marker_map)) is None:
                error = missing("marker or channel", dim, adata.var_names, "Pair it with marker_map=.")
                raise InputError(f"{step.where}: {error}")
            axes[dim] = Axis(marker, layer=layer or WORKING)
    adapter.select(
        adata, layer=layer, markers=[str(axis.channel) for axis in axes.values()], mask_obs=mask_obs
    )
    samples = _samples(AxisReader(adata), mask_obs)
    groups = {step.where: _groups(adata, step, list(samples)) for step in steps}
    with use_cores(n_jobs):
        placements = place_gates(steps, axes, samples, lambda step: groups[step.where])
    adata = adapter.writable(adata, copy, key_added)
    citation = "Finak et al. 2014, PLoS Comput Biol 10:e1003806"
    _apply(adata, samples, placements, "template_gate", key_added, mask_obs, n_jobs, citation)
    return adata if copy else None


def transfer_gates(
    adata: AnnData,
    gates: GateTree,
    gated: str | Sequence[str] | None = None,
    *,
    sample_map: Mapping[str, str] | None = None,
    mask_obs: Mask = None,
    key_added: str = "gate",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Move gated samples' thresholds to all the others with flowLearn (Lux et al. 2018), and apply them.

    Each edge of a range, rectangle or quadrant follows the density of its parent population, from the most
    similar gated sample. Polygons and ellipses are copied from the first gated sample as they are.

    Parameters
    ----------
    adata
        Cells or supercells, among them the gated samples'.
    gates
        A tree from ``ck.io.read_gates``, ``ck.pl.draw_gates`` or ``ck.methods.gates``.
    gated
        The samples in which the gates are right; ``ck.get.prototype_samples`` suggests which to gate.
        By default, those that the tree has gates of their own for.
    sample_map, mask_obs, key_added, n_jobs, copy
        As in `gate`.

    Returns
    -------
    The slots that `template_gate` writes.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> tree = ck.methods.gates.GateTree()
    >>> _ = tree.add("T", ck.methods.gates.Rectangle({"CD3": (2, None)}))
    >>> ck.tl.transfer_gates(cells, tree, gated="D01")
    >>> thresholds = ck.get.gate_placements(cells)
    """
    if not isinstance(gates, GateTree) or not gates:
        raise InputError("gates= takes a GateTree with at least one gate, as from ck.io.read_gates(path).")
    reader = AxisReader(adata)
    samples = _samples(reader, mask_obs)
    matches = _own_gates(gates, reader, sample_map or {})
    names = list(matches) if gated is None else [gated] if isinstance(gated, str) else list(map(str, gated))
    if not names:
        raise InputError("Say in which samples these gates are right, as in gated=['sample 1'].")
    for name in names:
        if name not in samples:
            raise missing("sample", name, samples)
    if gates.files and (strangers := [name for name in names if name not in matches]):
        raise InputError(f"The workspace does not hold {listing(strangers)}. Match them with sample_map=.")
    known = {name: plan(GateTree(gates.gates_of(matches.get(name))), reader, name) for name in names}
    if differing := [
        name for name in names if known[name].keys() != known[names[0]].keys() or not known[name]
    ]:
        raise InputError(
            f"The gated samples must have the same populations, but {listing(differing)} do not."
        )
    with use_cores(n_jobs):
        placements = learn_gates(known, samples)
    adata = adapter.writable(adata, copy, key_added)
    citation = "Lux et al. 2018, Bioinformatics 34:2245"
    _apply(adata, samples, placements, "transfer_gates", key_added, mask_obs, n_jobs, citation)
    return adata if copy else None


def _samples(reader: AxisReader, mask_obs: Mask) -> dict[str, GatedSample]:
    adata = reader.adata
    rows, weights = np.arange(adata.n_obs)[adapter.mask_rows(adata, mask_obs)], adapter.weights(adata)
    groups = adapter.group_rows(adapter.samples(adata)[rows])
    return {
        name: GatedSample(reader.block(name, rows[own]), weights[rows[own]]) for name, own in groups.items()
    }


def _own_gates(gates: GateTree, reader: AxisReader, sample_map: Mapping[str, str]) -> dict[str, str]:
    """Find the samples that a tree has gates of their own for, and what it calls them."""
    matches = {}
    for sample, records in reader.records.items():
        files = [(PurePath(record.file).name, json.loads(record.keywords)) for record in records] or [
            ("", {})
        ]
        name = sample_map.get(sample) or match_file(gates.files, sample, *files[0]) or sample
        if name in gates.files or name in gates.adjustments:
            matches[sample] = name
        elif sample in sample_map:
            raise missing("sample in the gates called", name, {**gates.files, **gates.adjustments})
    return matches


def _marker(adata: AnnData, dim: str, marker_map: MarkerMap) -> str | None:
    """Find a marker by any of its names or, as OpenCyto does, by the start of one: ``HLA`` for ``HLA-DR``."""
    own_map = {name: other for name, other in (marker_map or {}).items() if dim in (name, other)}
    bare = dim.strip("<>").removeprefix("Comp-")
    for name, pairs in (dim, own_map), (bare, {}):
        if (marker := find_channels(adata, [name], pairs)["marker"].iloc[0]) is not None:
            return marker
    start = re.compile(rf"(?<!\S){re.escape(bare)}(?![\d]|(?<=\d)[a-z])", re.IGNORECASE)
    labels = [
        adata.var_names,
        *(adata.var[key] for key in (schema.CHANNEL, schema.MARKER) if key in adata.var),
    ]
    found = [
        names[0] for names in zip(*labels, strict=True) if any(start.search(str(name)) for name in names)
    ]
    return found[0] if len(found) == 1 else None


def _groups(adata: AnnData, step: Step, samples: list[str]) -> list[list[str]]:
    """Group the samples that share a pooled gate or their preprocessing."""
    if not (step.collapse or step.preprocessing):
        return [samples]
    if isinstance(step.group_by, int):
        return [samples[at : at + step.group_by] for at in range(0, len(samples), step.group_by)]
    sheet = adapter.sample_table(adata).loc[samples].assign(sample=samples)
    sheet = sheet if "name" in sheet else sheet.assign(name=samples)  # OpenCyto's column of samples
    groups: dict[tuple[str, ...], list[str]] = {}
    for column in step.group_by:
        if column not in sheet:
            raise InputError(f"{step.where}: {missing('column of the samples', column, sheet.columns)}")
    for sample in samples:
        groups.setdefault(tuple(str(sheet.loc[sample, key]) for key in step.group_by), []).append(sample)
    return list(groups.values())


def _apply(
    adata: AnnData,
    samples: Mapping[str, GatedSample],
    placements: list[Placement],
    step: str,
    key: str,
    mask_obs: Mask,
    n_jobs: int | None,
    citation: str,
) -> None:
    tree = GateTree.from_samples({name: sample.gates for name, sample in samples.items()})
    with quiet():
        gate(adata, tree, mask_obs=mask_obs, key_added=key, n_jobs=n_jobs)
    table = pd.DataFrame(placements, columns=Placement._fields)
    provenance.store(adata, f"placements:{key}", provenance.to_json(placements))
    for (population, rule), rows in table[table["rule"].isin(_DOUBTS)].groupby(
        ["population", "rule"], sort=False
    ):
        logger.warning("In %s, %r %s.", listing(rows["sample"].unique(), 5), population, _DOUBTS[rule])
    wrote = f"{len(tree)} populations placed in {len(samples)} samples, in obs['{key}_layer1'] and below"
    provenance.record(adata, f"{step}:{key}", wrote, citation=citation, n_populations=len(tree))
