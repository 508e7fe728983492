"""What a worker does with a group of samples: draw from their supercells, or label them all."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from zipfile import is_zipfile

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema, storage
from cytokit._core.clusterings import fine_key
from cytokit._core.files import replacing
from cytokit._core.log import collecting, recall
from cytokit._core.seeds import sample_seed
from cytokit._study.makeup import combinations, gate_slots, row_labels
from cytokit.methods.blocks.coreset import bundle, draw_by_importance, importance
from cytokit.methods.blocks.groups import group_means
from cytokit.workflow._analysis import CELL_MEANS, shared_gate
from cytokit.workflow._large.parts import Kept, Part
from cytokit.workflow._populations import Fit
from cytokit.workflow._sample import SampleFiles
from cytokit.workflow._samples import join_layer, join_samples

_FEWEST_DRAWN = 50
#: Supercells outside the shared gate are not clustered, and get this much of the usual share of a draw.
_OUTSIDE = 0.1


class Progress(NamedTuple):
    """What has become of a group's supercells since they were labelled."""

    path: Path  # of the `Labelled`
    places: np.ndarray  # where their stand-ins are among the `labels`; -1 for those that are gone
    labels: pd.DataFrame


@dataclass
class Labelled(storage.Storable):
    """The supercells of a group that were labelled, without the layers that their samples keep."""

    part: Part
    rows: np.ndarray  # among all of the group's
    bundles: np.ndarray


@dataclass(frozen=True)
class Group:
    """Some samples whose supercells fit in memory together."""

    sheet: pd.DataFrame
    results: dict[str, SampleFiles]
    path: Path  # where they are kept once they are joined
    progress: Progress | None = None

    def read(self, *wanted: str) -> tuple[Part, np.ndarray]:
        """Give the supercells that are left, with their present labels, and their rows among all."""
        part, rows = self._joined() if self.progress is None else self._labelled(self.progress)
        for layer in next(iter(self.results.values())).layer_names():
            if layer not in part.layers and (layer in schema.SCALES or layer in wanted):
                values = join_layer(self.results, layer)
                part.layers[layer] = values if len(values) == len(rows) else values[rows]
        return part.described(self.sheet), rows

    def _joined(self) -> tuple[Part, np.ndarray]:
        if is_zipfile(self.path):  # the tables of many small samples are slow to join
            saved: Kept = storage.load(self.path)
            part = saved.part
        else:
            with collecting() as warnings:
                part = Part.of(join_samples(self.sheet[[]], self.results))
            saved = Kept(replace(part, layers={}), warnings)
            storage.save(saved, self.path, compress=False)
        recall(saved.warnings)
        return part, np.arange(len(part.obs))

    def _labelled(self, progress: Progress) -> tuple[Part, np.ndarray]:
        saved: Labelled = storage.load(progress.path)
        part, rows, places = saved.part, saved.rows, progress.places[saved.bundles]
        if not (kept := places >= 0).all():
            part, rows, places = part.take(np.flatnonzero(kept)), rows[kept], places[kept]
        for name, column in progress.labels.items():
            part.obs[name] = column.array.take(places)
        return part, rows


def draw(share: float, seed: int, name: str, group: Group) -> tuple[Part, list[str]]:
    """Choose about a share of the supercells, rare ones more often, with sizes that undo that preference."""
    with collecting() as warnings:
        part = group.read()[0]
    supercells, rng = part.to_anndata(), np.random.default_rng(sample_seed(seed, name))
    cells, inside = adapter.select(supercells), _shared_gate(supercells, group)
    inside = np.ones(supercells.n_obs, bool) if inside is None else inside
    chosen, sizes = [], np.zeros(supercells.n_obs)
    for among, rate in (np.flatnonzero(inside), share), (np.flatnonzero(~inside), _OUTSIDE * share):
        scores = importance(cells.values[among], cells.weights[among], rng) if len(among) else among
        for own in adapter.group_rows(cells.samples[among]).values():
            rows = among[own]
            at, chances = draw_by_importance(scores[own], max(_FEWEST_DRAWN, round(rate * len(rows))), rng)
            undone = cells.weights[rows[at]] / chances
            sizes[rows[at]] = undone * (cells.weights[rows].sum() / undone.sum())
            chosen.append(rows[at])
    part.obs[schema.SUPERCELL_SIZE] = sizes
    return part.take(np.sort(np.concatenate(chosen))), warnings


def label(fit: Fit, share: float, folder: Path, name: str, group: Group) -> Part:
    """Label and keep the supercells, and give about a share of them to stand in for all.

    A stand-in is one of a bundle of supercells that have the same sample and labels. It has their size, and
    in a layer of its own their mean, so that counts and tests on stand-ins are those on all supercells.
    """
    with collecting():  # the fit has warned of the whole study
        part, rows = group.read()
        fit.apply(supercells := part.to_anndata(), _shared_gate(supercells, group))
    part, weights = (
        replace(Part.of(supercells), uns=part.uns).without(group.sheet),
        adapter.weights(supercells),
    )
    labels = [
        key for key in fit.columns if key != fine_key(schema.CLUSTER) and part.obs[key].dtype.kind != "f"
    ]
    slots = schema.SAMPLE, *labels, *gate_slots(supercells)
    kinds = combinations([row_labels(supercells, slot).codes for slot in slots])[0]
    bundles, middles = bundle(kinds, weights, weights.mean() / share)

    stand_ins = part.take(middles)
    stand_ins.obs[schema.SUPERCELL_SIZE] = np.bincount(bundles, weights)
    means = group_means(part.layers[part.scale], bundles, len(middles), weights)
    stand_ins.layers[CELL_MEANS] = means.astype(np.float32)

    _write_links(group, part.obs[schema.SAMPLE].array, rows, bundles, folder / f"{name}.links.npz")
    del part.layers[part.scale]
    steps = {schema.UNS: {key: it for key, it in part.uns[schema.UNS].items() if isinstance(it, str | int)}}
    saved = Labelled(replace(part, uns=steps), rows, bundles)
    storage.save(saved, folder / f"{name}.labelled.npz", compress=False)
    return replace(stand_ins, uns={})


def _shared_gate(supercells: AnnData, group: Group) -> np.ndarray | None:
    return shared_gate(supercells) if group.progress is None else None  # a parent is clustered whole


def _write_links(
    group: Group, samples: pd.Categorical, rows: np.ndarray, bundles: np.ndarray, path: Path
) -> None:
    """Give every supercell of each sample its stand-in's number within that sample, or -1."""
    links = np.full(sum(files.n_supercells for files in group.results.values()), -1, np.int32)
    for own in adapter.group_rows(samples).values():
        links[rows[own]] = bundles[own] - bundles[own].min()
    with replacing(path) as temporary:
        np.savez(temporary, links=links)
