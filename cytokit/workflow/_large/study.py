"""Fitting on a draw from all the supercells, and letting the workers label the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar
from zipfile import is_zipfile

import numpy as np

from cytokit import tl
from cytokit._core import adapter, colours, provenance, schema, storage
from cytokit._core.clusterings import number_key
from cytokit._core.log import collecting, logger, quiet, recall
from cytokit._core.parallel import map_samples
from cytokit._study.cell_table import TABLE_SUFFIXES
from cytokit._study.plan import StudyPlan
from cytokit.workflow._analysis import CELL_TYPE, LINEAGE
from cytokit.workflow._folder import key_of
from cytokit.workflow._large.group import Group, Progress, draw, label
from cytokit.workflow._large.parts import Kept, Part
from cytokit.workflow._populations import Fit, Labelling, Populations
from cytokit.workflow._sample import SampleFiles
from cytokit.workflow._samples import choose_workers, join_tables

R = TypeVar("R")

#: The most supercells that are held together. Of more, so many are drawn for the fit, and so many stand in.
_MOST_HELD, _DRAWN, _STAND_INS = 500_000, 300_000, 100_000
_GROUP_SUPERCELLS, _GROUP_SAMPLES = 200_000, 100
#: The columns that names change.
NAMED = LINEAGE, CELL_TYPE, schema.CLUSTER, number_key(schema.CLUSTER)


def is_large(plan: StudyPlan, results: dict[str, SampleFiles], labelling: Labelling) -> bool:
    """Tell whether a study has too many supercells to hold, and can do without that."""
    # Supercells that mix labels of the files' own need one record of their makeup.
    mixes = len(plan.table.columns) > 1 + len(plan.samples.columns)
    mixes |= any(file.path.suffix.lower() in TABLE_SUFFIXES for file in plan.files)
    is_many = sum(files.n_supercells for files in results.values()) > _MOST_HELD
    return is_many and not mixes and labelling.extends


@dataclass
class LargeStudy:
    """The samples, in groups whose supercells fit in memory."""

    plan: StudyPlan
    results: dict[str, SampleFiles]
    folder: Path
    client: Any

    def label(self, labelling: Labelling, key: str, parent: Populations | None = None) -> Populations:
        """Give stand-ins for all the labelled supercells, or for those of a parent, clustered anew."""
        path = self.folder / f"{key}.stand-ins.npz"
        groups = self._groups if parent is None else self.groups_of(parent)
        kept = (self.folder / f"{key}.{at}.{kind}.npz" for at in groups for kind in ("links", "labelled"))
        if all(map(is_zipfile, [path, *kept])):
            saved = storage.load(path)
            logger.info("populations: kept from an earlier run")
        else:
            with collecting() as warnings:
                saved = Kept(self._label(labelling, key, groups, parent), warnings)
            storage.save(saved, path, compress=False)
        recall(saved.warnings)
        results = {}
        for at, group in groups.items():
            starts = accumulate((files.n_supercells for files in group.results.values()), initial=0)
            for (sample, files), start in zip(group.results.items(), starts, strict=False):
                results[sample] = files._replace(links=(self.folder / f"{key}.{at}.links.npz", start))
        part = saved.part.described(self.plan.samples)
        for name in schema.SAMPLE, *self.plan.samples.select_dtypes("category"):  # a parent may lack some
            part.obs[name] = adapter.used_labels(part.obs[name].array)
        return Populations.of(part.to_anndata(), results, [*(parent.keys if parent else [self._key]), key])

    def groups_of(self, found: Populations) -> dict[int, Group]:
        """Give the groups that still have supercells, with what has become of those."""
        places, obs, groups = found.places(), found.supercells.obs, {}
        labels = obs[obs.columns.intersection(NAMED)].reset_index(drop=True)
        for number, group in self._groups.items():
            own = np.concatenate(
                [np.arange(0), *(places.get(sample, np.arange(0)) for sample in group.results)]
            )
            if len(rows := own[own >= 0]):  # they are adjacent
                path = self.folder / f"{found.keys[-1]}.{number}.labelled.npz"
                progress = Progress(path, np.where(own < 0, -1, own - rows[0]), labels.take(rows))
                groups[number] = replace(group, progress=progress)
        return groups

    @cached_property
    def _key(self) -> str:
        """The name of the groups' own files."""
        return key_of([files.key for files in self.results.values()], _GROUP_SAMPLES)

    @cached_property
    def _groups(self) -> dict[int, Group]:
        members, total, sheet = [list[str]()], 0, self.plan.samples
        for sample, files in self.results.items():
            total += files.n_supercells
            if members[-1] and (total > _GROUP_SUPERCELLS or len(members[-1]) == _GROUP_SAMPLES):
                members.append([])
                total = files.n_supercells
            members[-1].append(sample)
        return {
            number: Group(
                sheet.loc[samples],
                {sample: self.results[sample] for sample in samples},
                self.folder / f"{self._key}.{number}.joined.npz",
            )
            for number, samples in enumerate(members)
        }

    def _label(
        self, labelling: Labelling, key: str, groups: dict[int, Group], parent: Populations | None
    ) -> Part:
        total = sum(files.n_supercells for files in self.results.values())
        if parent is not None:
            total = parent.count_supercells()
        fit, drawn = self._fit(labelling, groups, min(1, _DRAWN / total), parent)
        work = {f"{key}.{number}": group for number, group in groups.items()}
        part = Part.joined(
            self._map(partial(label, fit, min(1, _STAND_INS / total), self.folder), work, "Labels")
        )
        supercells = replace(part, uns=drawn.uns).to_anndata()
        for name in part.obs.columns.intersection([LINEAGE, CELL_TYPE]):  # in the fit's order and colours
            known, labels = drawn.obs[name].cat.categories, adapter.categorical(supercells, name)
            supercells.obs[name] = labels.set_categories(known.union(labels.categories, sort=False))
            colours.write_labels(supercells, name, adapter.used_labels(supercells.obs[name].array))
        wrote = f"fitted on {len(drawn.obs):,} of {total:,} supercells, and applied to all"
        step = f"draw:{'parent' if parent else 'study'}"
        provenance.record(supercells, step, wrote, n_drawn=len(drawn.obs), n_supercells=total)
        with quiet():
            tl.name_clusters(supercells, key_added=schema.CLUSTER)
        return Part.of(supercells)

    def _fit(
        self, labelling: Labelling, groups: dict[int, Group], share: float, parent: Populations | None
    ) -> tuple[Fit, Part]:
        work = {str(number): group for number, group in groups.items()}
        parts, warnings = zip(*self._map(partial(draw, share, labelling.seed), work, "Drawing"), strict=True)
        recall(warning for own in warnings for warning in own)
        drawn, tables = Part.joined(list(parts)), [part.uns[schema.UNS] for part in parts]
        del parts
        if parent is None:
            join_tables(supercells := drawn.to_anndata(), tables)
            fit = labelling.fit(supercells)
        else:
            fit = labelling.fit_clusters(supercells := replace(drawn, uns=parent.supercells.uns).to_anndata())
        return fit, replace(Part.of(supercells), layers={})

    def _map(self, function: Callable[[str, Group], R], work: dict[str, Group], title: str) -> list[R]:
        joins = not all(group.path.exists() or group.progress for group in work.values())
        done = map_samples(
            function,
            work,
            size=lambda group: sum(files.n_supercells for files in group.results.values()),
            title=title,
            unit="group",
            client=self.client,
            prefer=choose_workers(self.plan, len(self.results))["prefer"] if joins else "threads",
            max_workers=4,
        )
        return list(done.values())
