"""Running a clusterer so that a crash, or a run without end, costs only that run."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Selection
from cytokit._core.errors import InputError, require_count, require_positive
from cytokit._core.log import logger, quiet
from cytokit._core.method import describe
from cytokit._core.parallel import use_cores
from cytokit.methods.cluster import METHODS, Clusterer
from cytokit.tl._cluster import fit_labels

Methods: TypeAlias = str | Sequence[Any] | Mapping[str, Any] | None

WARM_UP_CELLS, _WARM_UP_SECONDS = 500, 300


@dataclass
class Run:
    """One fit. Its ``status`` is ``ok``, ``failed`` or ``timed out``, and only the first has labels."""

    status: str
    seconds: float = np.nan
    note: str = ""
    labels: np.ndarray | None = None

    def row(self) -> dict[str, Any]:
        """Give the columns that every table of runs has."""
        found = np.nan if self.labels is None else len(np.unique(self.labels[self.labels >= 0]))
        return {"status": self.status, "n_found": found, "seconds": self.seconds, "note": self.note}


@dataclass
class Runner:
    """Runs fits in one spare process, which is replaced when it has to be stopped. No limit needs none."""

    time_limit: float | None
    n_jobs: int | None
    _pool: Any = None
    _warm: set[type] = field(default_factory=set)

    def __enter__(self) -> Self:
        if self.time_limit is not None:
            require_positive("time_limit", self.time_limit, 1e6)
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()

    def run(self, title: str, estimator: Any, cells: Selection) -> Run:
        """Fit a copy of the estimator. Starting the process and compiling are not counted."""
        try:
            if type(estimator) not in self._warm:
                few = take(cells, slice(None, None, max(1, len(cells.values) // WARM_UP_CELLS)))
                self._call(_warm_up, estimator, few, self.time_limit and self.time_limit + _WARM_UP_SECONDS)
                self._warm.add(type(estimator))
            run = self._call(_fit, estimator, cells, self.time_limit)
        except TimeoutError:
            self._stop()
            run = Run("timed out", note=f"Stopped after {self.time_limit:g} s.")
        except Exception as error:  # the process died, or the estimator could not be sent to it
            self._stop()
            run = _failure(error)
        if run.status != "ok":
            logger.warning(f"{title} {run.status} on {len(cells.values):,} cells. {run.note}")
        return run

    def _call(
        self, function: Callable[..., Any], estimator: Any, cells: Selection, limit: float | None
    ) -> Any:
        # loky, unlike multiprocessing, can send a class defined in a notebook, and can kill its worker.
        from joblib.externals.loky import ProcessPoolExecutor

        if limit is None:
            return function(deepcopy(estimator), cells, self.n_jobs)
        self._pool = self._pool or ProcessPoolExecutor(1)
        return self._pool.submit(function, estimator, cells, self.n_jobs).result(limit)

    def _stop(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool, self._warm = None, set()


def by_title(methods: Methods) -> dict[str, Any]:
    """Title the methods, all registered ones by default, and refuse an unknown one before any work."""
    if isinstance(methods, str) or hasattr(methods, "get_params"):
        methods = [methods]
    listed = list(
        METHODS if methods is None else methods.values() if isinstance(methods, Mapping) else methods
    )
    names = [describe(METHODS.resolve(method))["method"] for method in listed]
    titles = list(map(str, methods)) if isinstance(methods, Mapping) else names
    require_titles(titles)
    return dict(zip(titles, listed, strict=True))


def require_titles(titles: list[str]) -> None:
    """Refuse methods that could not be told apart."""
    if not titles or len(set(titles)) < len(titles):
        raise InputError(
            "methods= needs at least one method and no name twice. A dict can give each a title."
        )


def sorted_counts(option: str, counts: Sequence[int]) -> list[int]:
    """Check the numbers that a sweep runs over."""
    if np.ndim(counts) != 1 or not len(counts):
        raise InputError(f"{option} takes a list of whole numbers, not {counts!r}.")
    for count in counts:
        require_count(f"Each of {option}", count)
    return sorted(set(map(int, counts)))


def without_labels(adata: AnnData, layer: str | None) -> AnnData:
    """Make an object on the same values that results can be written to."""
    obs = adata.obs[adata.obs.columns.intersection([schema.SAMPLE, schema.SUPERCELL_SIZE])].copy()
    return AnnData(adapter.matrix(adata, layer), obs, adata.var.copy())


@contextmanager
def muted() -> Iterator[None]:
    """Hide warnings too: those about the few cells of a warm-up would mislead."""
    disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = disabled


def count_option(method: Any) -> str | None:
    """Name the option that sets a method's number of clusters, if it has one."""
    options = METHODS.resolve(method).get_params()
    return next((name for name in ("n_clusters", "n_components") if name in options), None)


def configured(method: Any, seed: int, n_clusters: int | None = None) -> Any:
    """Make the estimator for one run, with a number of clusters if it takes one."""
    option = count_option(method)
    return METHODS.resolve(method, seed=seed % 2**32, **({option: n_clusters} if option else {}))


def take(cells: Selection, rows: np.ndarray | slice) -> Selection:
    """Keep some of the cells, to be fitted but not written back."""
    values = np.ascontiguousarray(cells.values[rows])
    return replace(
        cells,
        values=values,
        weights=cells.weights[rows],
        samples=cells.samples[rows],
        rows=slice(None),
        n_obs=len(values),
    )


def _warm_up(estimator: Any, cells: Selection, n_jobs: int | None) -> None:
    """Load our kernels. For another's estimator it is enough that it has been imported."""
    if isinstance(estimator, Clusterer):
        with muted():
            _fit(estimator, cells, n_jobs)


def _fit(estimator: Any, cells: Selection, n_jobs: int | None) -> Run:
    start = time.perf_counter()
    try:
        with quiet(), use_cores(n_jobs):
            labels = np.asarray(fit_labels(estimator, cells))
        if labels.shape != cells.weights.shape:
            raise ValueError(f"It gave labels of shape {labels.shape}.")
    except Exception as error:
        return _failure(error)
    return Run("ok", time.perf_counter() - start, labels=labels)


def _failure(error: Exception) -> Run:
    return Run("failed", note=f"{type(error).__name__}: {' '.join(str(error).split())}")
