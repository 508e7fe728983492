"""Running any way of naming cells on the same cells, with only some of their labels shown."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import tl
from cytokit._core import adapter
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, missing
from cytokit._core.labellings import kept_model
from cytokit._core.log import quiet
from cytokit._core.method import describe
from cytokit._formats.tables import Table
from cytokit.benchmark._runner import WARM_UP_CELLS, muted, require_titles
from cytokit.methods import annotate, autogate, transfer

KNOWN, FOUND = "known", "found"

#: The methods whose kernels this process has loaded.
_warm: set[str] = set()


@dataclass
class Labellers:
    """What the methods may learn from: ``obs[KNOWN]`` of the cells, a marker table, or a reference."""

    #: If there are no gated cells to learn from, what it would take.
    lacks_gates: str
    marker_table: Table | None
    reference: AnnData | None
    reference_key: str
    markers: Markers
    n_jobs: int | None

    def by_title(self, methods: Sequence[Any] | Mapping[str, Any] | None) -> dict[str, Any]:
        """Title the methods, by default all that can run, and refuse one that cannot before any work."""
        if methods is None:
            methods = [name for task in self._tasks() for name in task.METHODS] or [None]
        if isinstance(methods, Mapping):
            titles, listed = list(methods), list(methods.values())
        else:
            listed = [methods] if isinstance(methods, str) else list(methods)
            titles = [_name(method) for method in listed]
        require_titles(titles)
        for method in listed:
            self._task(method)
        return dict(zip(titles, listed, strict=True))

    def run(self, method: Any, cells: AnnData, mask: np.ndarray | None, seed: int) -> float:
        """Write ``obs[FOUND]``, and give the seconds taken. Loading and compiling kernels is not counted."""
        label = self._tasks()[self._task(method)]
        options = {"method": method, "markers": self.markers, "key_added": FOUND, "n_jobs": self.n_jobs}
        if (name := _name(method)) not in _warm:
            _warm.add(name)
            with quiet(), muted(), suppress(ValueError):  # so few cells may be too few
                label(cells[:: max(1, cells.n_obs // WARM_UP_CELLS)].copy(), **options)
        start = time.perf_counter()
        with quiet():
            label(cells, mask_obs=mask, rng=seed, **options)
        return time.perf_counter() - start

    def twins(self, cells: AnnData) -> dict[str, list[str]]:
        """List the reference's populations under each name that the last run gave to several."""
        model = kept_model(cells, FOUND)
        if self.reference is None or not isinstance(model.estimator, transfer.ProfileTransfer):
            return {}
        names = adapter.used_labels(adapter.categorical(self.reference, self.reference_key)).categories
        joined = names.groupby(model.populations[model.estimator.joined_])
        return {name: list(members) for name, members in joined.items() if len(members) > 1}

    def _tasks(self) -> dict[Any, Callable[..., Any]]:
        tasks: dict[Any, Callable[..., Any]] = {}
        if not self.lacks_gates:
            tasks[autogate] = lambda cells, **options: tl.autogate(cells, cells, KNOWN, **options)
        if (table := self.marker_table) is not None:
            tasks[annotate] = lambda cells, **options: tl.annotate(cells, table, **options)
        if (reference := self.reference) is not None:
            key = self.reference_key
            tasks[transfer] = lambda cells, **options: tl.transfer_labels(cells, reference, key, **options)
        return tasks

    def _task(self, method: Any) -> Any:
        """Find the package that a method belongs to, and check that it has what it needs."""
        needs = {autogate: self.lacks_gates, annotate: "marker_table=", transfer: "reference="}
        owners = {name: task for task in needs for name in task.METHODS}
        name = method.lower() if isinstance(method, str) else getattr(method, "name", None)
        if isinstance(method, str) and name not in owners:
            raise missing("method", method, owners)
        if (task := owners.get(name or "", autogate)) not in self._tasks():
            raise InputError(f"To score {name or 'a classifier'}, the comparison needs {needs[task]}.")
        return task


def only(labels: pd.Categorical, shown: np.ndarray) -> pd.Categorical:
    """Hide the labels of the other cells."""
    return pd.Categorical.from_codes(np.where(shown, labels.codes, -1), labels.categories)


def _name(method: Any) -> str:
    return method if isinstance(method, str) else describe(autogate.METHODS.resolve(method))["method"]
