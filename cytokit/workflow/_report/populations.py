"""What the page knows of each population: its place in the tree, its sizes, tests and telling markers."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get
from cytokit._core import adapter, schema
from cytokit._core.clusterings import cluster_labels, number_key
from cytokit._core.errors import InputError
from cytokit._study.channels import detector_columns
from cytokit._study.populations import population_colours
from cytokit._study.totals import numbers_of_cells
from cytokit.workflow._analysis import CELL_TYPE, GATE, LINEAGE, Analysis, trunk
from cytokit.workflow._report.events import Events

TITLES = {GATE: "Gates", CELL_TYPE: "Cell types", schema.CLUSTER: "Clusters"}
_MOST_MARKERS = 8


@dataclass
class Population:
    """One node of the page's trees."""

    key: str  # what holds it: the gates, or a column
    name: str
    colour: str
    #: Per cent of all analysed cells, in each sample and in all together.
    shares: np.ndarray
    percent: float
    #: What is plotted for each sample: the measure that was tested.
    values: np.ndarray
    unit: str
    denominator: str
    members: np.ndarray  # among the events
    parent: "Population | None" = None
    about: str = ""
    #: The markers that define it, in pairs for biaxial plots, and where it needs them to be positive.
    planes: list[tuple[str, str]] = field(default_factory=list)
    cuts: dict[str, float] = field(default_factory=dict)
    #: What the table of names calls it.
    names: list[str] = field(default_factory=list)
    #: A gate that all populations pass through cleans the cells, and is no finding.
    is_trunk: bool = False

    @property
    def kind(self) -> str:
        """The tree that it is in."""
        return CELL_TYPE if self.key == LINEAGE else self.key

    @property
    def title(self) -> str:
        """What the page calls it. Cells that fit no subset keep their lineage's name in the tables."""
        return f"{self.name}, no subset" if self.parent and self.parent.name == self.name else self.name

    @property
    def depth(self) -> int:
        """The number of its ancestors."""
        return 0 if self.parent is None else 1 + self.parent.depth

    def rows_of(self, table: pd.DataFrame) -> pd.DataFrame:
        """Find its rows in a table of tests."""
        is_kind = (
            table["labels"].str.startswith(schema.GATE_LAYER)
            if self.key == GATE
            else table["labels"] == self.key
        )
        return table[is_kind & (table["population"] == self.name)]


def list_populations(analysis: Analysis, events: Events, samples: pd.Index) -> list[Population]:
    """List every tree's populations, each followed by its descendants."""
    by_key = {key: _populations(analysis, key, events, samples) for key in analysis.keys}
    if GATE in by_key:
        _describe_gates(analysis, by_key[GATE])
    if schema.CLUSTER in by_key:
        _describe_clusters(analysis, by_key[schema.CLUSTER])
    types = _type_tree(by_key.pop(LINEAGE, []), by_key.pop(CELL_TYPE, []))
    with suppress(InputError):  # unless they are not the atlas's
        _describe_types(analysis.adata, types)
    return [*by_key.pop(GATE, []), *types, *(one for others in by_key.values() for one in others)]


def telling_markers(one: Population, values: pd.DataFrame) -> list[str]:
    """List the markers that define a population, then those in which it differs most from its siblings."""
    among = one.parent.members if one.parent else np.ones(len(values), bool)
    own, rest = values[one.members[: len(values)]], values[(among & ~one.members)[: len(values)]]
    gaps = ((own.mean() - rest.mean()) / np.sqrt(own.var() + rest.var() + 1e-6)).fillna(0)
    # What a population has says more than what it lacks.
    ranked = (gaps.abs() * np.where(gaps > 0, 1.5, 1)).sort_values(ascending=False, kind="stable").index
    return list(dict.fromkeys([*(name for plane in one.planes for name in plane), *ranked]))[:_MOST_MARKERS]


def pairs(markers: list[str], spare: str) -> list[tuple[str, str]]:
    """Pair markers off for biaxial plots."""
    return [(x, y) for x, y in zip_longest(markers[::2], markers[1::2], fillvalue=spare) if x != y]


def _populations(analysis: Analysis, key: str, events: Events, samples: pd.Index) -> list[Population]:
    adata, cells, asked = analysis.adata, analysis.tally(key), analysis.comparison
    share_of: Any = "parent" if key == GATE else "all"
    values, denominators = 100 * cells.shares(share_of), cells.denominators(share_of)
    units = [f"% of {name}" for name in denominators]
    if asked and asked.total_key:
        values = cells.frequencies * numbers_of_cells(cells, asked.total_key)[:, None]
        units, denominators = ["cells per sample"] * len(units), np.full(len(units), asked.total_key)
    shares, values = (cells.table(it).reindex(samples).to_numpy() for it in (100 * cells.frequencies, values))
    totals, colours = cells.counts.sum(axis=0), population_colours(adata, key)
    percents = 100 * totals / cells.totals.sum()
    labels = None if key == GATE else adapter.categorical(adata, key)
    found: dict[str, Population] = {}
    for at, name in enumerate(cells.populations):
        if totals[at] or key == GATE:
            members = get.gate_mask(adata, name).to_numpy() if labels is None else np.asarray(labels == name)
            found[name] = Population(
                key,
                name,
                colours.get(name, "#808080"),
                shares[:, at],
                percents[at],
                values[:, at],
                units[at],
                denominators[at],
                members[events.rows] & (events.rows >= 0),
                about=f"{totals[at]:,.0f} cells, {percents[at]:.3g}% of {cells.whole}.",
            )
    return list(found.values())


def _describe_gates(analysis: Analysis, populations: list[Population]) -> None:
    tree, adata = analysis.tree, analysis.adata
    by_path = {tree.find(one.name): one for one in populations}
    shared = trunk(tree) if len(trunk(tree)) < len(tree) else ()
    for path, one in by_path.items():
        one.parent, one.is_trunk = by_path.get(path[:-1]), path == shared[: len(path)]
        channels = [
            axis.channel for axis in getattr(tree.gates[path], "axes", ()) if isinstance(axis.channel, str)
        ]
        markers = [adata.var_names[at] for at in detector_columns(adata, channels) if at >= 0]
        one.planes = pairs(markers, markers[0]) if len(markers) > 1 else [(name, name) for name in markers]


def _describe_clusters(analysis: Analysis, populations: list[Population]) -> None:
    adata, key = analysis.adata, schema.CLUSTER
    numbers = adapter.categorical(adata, number_key(key) if number_key(key) in adata.obs else key)
    labels = cluster_labels(numbers, adapter.categorical(adata, key))
    for one in populations:
        one.names = [number for number, label in labels.items() if label == one.name]
        one.about = f"Cluster {' + '.join(one.names)}: {one.about}"


def _describe_types(adata: AnnData, populations: list[Population]) -> None:
    """Add the atlas's grounds: the markers and thresholds of a type and its ancestors."""
    types, evidence = get.cell_types(adata), get.cell_type_evidence(adata)
    evidence = evidence[
        evidence["definition"] == evidence.groupby("cell_type")["definition"].transform("min")
    ]
    for one in populations:
        own = (
            types.index[types["lineage"] == one.name][:1]
            if one.key == LINEAGE
            else types.index.intersection([one.name])
        )
        if own.empty:
            continue
        line = [own[0]]
        while pd.notna(above := types["parent"][line[0]]):
            line.insert(0, above)
        rows = pd.concat([evidence[evidence["cell_type"] == name] for name in line])
        # The markers that decided last come first, and among them those that the cells carry.
        rows = rows.assign(depth=rows["cell_type"].map(line.index), lacks=rows["above"].isna())
        rows = rows.sort_values(["depth", "lacks"], ascending=[False, True], kind="stable").drop_duplicates(
            "marker"
        )
        markers = list(rows["marker"][:6])
        one.planes = pairs(markers, markers[0]) or [(name, name) for name in markers] if markers else []
        one.cuts = (
            rows.set_index("marker")["above"].fillna(rows.set_index("marker")["below"]).dropna().to_dict()
        )
        about = types.loc[line[-1]]
        steps = ", then ".join(types["definition"][line])
        one.about += f" Defined as {steps}. Cell Ontology: {about['ontology_name']} ({about['ontology']})."
        one.about += f" To go further, add {about['deeper']}." if about["deeper"] else ""


def _type_tree(lineages: list[Population], types: list[Population]) -> list[Population]:
    """Put cell types under the lineage that holds all their cells. A lineage that is one type stands once."""
    ordered = []
    for one in *lineages, *types:
        one.names = [one.name]
    for lineage in sorted(lineages, key=lambda one: -one.percent):
        own = [one for one in types if (np.nan_to_num(one.shares - lineage.shares) < 1e-9).all()]
        own = [one for one in own if one.members.any() and not (one.members & ~lineage.members).any()]
        if len(own) == 1 and np.isclose(own[0].percent, lineage.percent):
            ordered += own
        else:
            ordered += [lineage, *sorted(own, key=lambda one: -one.percent)]
            for one in own:
                one.parent = lineage
        types = [one for one in types if not any(one is other for other in own)]
    return ordered + types
