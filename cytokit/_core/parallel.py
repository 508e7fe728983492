"""All parallel work: samples go to joblib's workers, and each worker's share of the cores to threads.

Kernels release the GIL and run on plain threads instead of numba's pool. That is safe under
any joblib backend, and lets one budget keep workers and threads from oversubscribing the cores.
"""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any, TypeVar
from uuid import uuid4

import joblib
from threadpoolctl import ThreadpoolController

from cytokit._core.log import progress, quiet

T = TypeVar("T")
R = TypeVar("R")

_budget: ContextVar[int | None] = ContextVar("budget", default=None)
_all_cores = cache(joblib.cpu_count)
#: A sample of few rows that takes few seconds is mostly Python's own work, which threads would slow down.
_FEW_ROWS, _FEW_SECONDS = 20_000, 0.01


def available_cores() -> int:
    """Count the cores that the calling code may use."""
    return _budget.get() or _all_cores()


@contextmanager
def use_cores(n_jobs: int | None) -> Iterator[None]:
    """Set the budget of cores. ``None`` keeps it; -1 is every core, -2 all but one."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, _all_cores() + 1 + n_jobs)
    token = _budget.set(n_jobs or _budget.get())
    try:
        yield
    finally:
        _budget.reset(token)


def library_threads(limit: int) -> AbstractContextManager:
    """Limit the threads of BLAS and OpenMP, where ours already share out the work."""
    return _libraries(len(sys.modules)).limit(limits=limit)


@lru_cache(1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Look for thread pools again only after an import, for that takes milliseconds."""
    return ThreadpoolController()


def map_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply a function that releases the GIL to each item, within the budget of cores."""
    items = list(items)
    threads = min(available_cores(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads, initializer=_budget.set, initargs=(1,)) as pool:
        return list(pool.map(function, items))


def map_chunks(function: Callable[[slice], R], length: int, size: int = 32_768) -> list[R]:
    """Apply a function to consecutive slices, on threads. The slices do not depend on the cores."""
    return map_threads(function, (slice(at, min(at + size, length)) for at in range(0, length, size)))


def map_samples(
    function: Callable[[str, T], R],
    work: Mapping[str, T],
    *,
    size: Callable[[T], float],
    title: str,
    unit: str = "sample",
    n_jobs: int | None = None,
    max_workers: int | None = None,
    prefer: str = "threads",
    client: Any = None,
) -> dict[str, R]:
    """Call ``function(sample, item)`` for each sample, largest first, and return results in the given order.

    The workers are ``"threads"`` or ``"processes"``, unless ``joblib.parallel_config`` names a backend or
    ``client`` is a Dask client. Fewer workers need less memory, and each then gets more
    of the cores. ``size`` counts a sample's rows.
    """
    order = sorted(work, key=lambda sample: size(work[sample]), reverse=True)
    jobs = [(function, sample, work[sample]) for sample in order]
    with use_cores(n_jobs):
        if client is None:
            are_small = prefer == "threads" and len(jobs) > 1 and size(work[order[0]]) < _FEW_ROWS
            finished = _run_here(jobs, are_small, max_workers, prefer)
        else:
            finished = _run_on_dask(jobs, client)
        with closing(finished):
            results = dict(progress(finished, title, total=len(jobs), unit=unit))
    return {sample: results[sample] for sample in work}


def _run_here(
    jobs: list[tuple], are_small: bool, max_workers: int | None, prefer: str
) -> Generator[tuple[str, Any]]:
    n_slow = 0
    while are_small and jobs and n_slow < 2:  # one slow call may only have been loading its kernels
        start = time.perf_counter()
        yield _run(jobs[0], 1)
        jobs, n_slow = jobs[1:], n_slow + 1 if time.perf_counter() - start > _FEW_SECONDS else 0
    cores = available_cores()
    # A backend that the user has set up knows its own size.
    workers = min(len(jobs), _budget.get() or joblib.effective_n_jobs(-1), max_workers or len(jobs))
    if workers <= 1:
        yield from (_run(job, cores) for job in jobs)
        return
    share = max(1, cores // workers)
    with library_threads(share):
        # Idle processes would hold on to their memory for five minutes.
        brief = {"idle_worker_timeout": 2} if prefer == "processes" else {}
        pool = joblib.Parallel(workers, prefer=prefer, return_as="generator_unordered", batch_size=1, **brief)
        yield from pool(joblib.delayed(_run)(job, share) for job in jobs)


def _run_on_dask(jobs: list[tuple], client: Any) -> Generator[tuple[str, Any]]:
    from distributed import as_completed

    # Each job travels inside its task, so the scheduler can run it again if a worker dies.
    futures = [
        client.submit(partial(_run, job, 1), key=f"sample-{uuid4().hex}", priority=-place)
        for place, job in enumerate(jobs)
    ]
    try:
        yield from (future.result() for future in as_completed(futures))
    finally:
        client.cancel(futures)


def _run(job: tuple, cores: int) -> tuple[str, Any]:
    function, sample, item = job
    with use_cores(cores), quiet():
        return sample, function(sample, item)
