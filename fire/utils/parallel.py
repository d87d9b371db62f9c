"""Map a function in parallel: over the local cores, or over the Dask cluster at FLAMELAB_DASK."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from fire.utils.errors import InputError
from fire.utils.paths import hash_sources

CLUSTER_VARIABLE = "FLAMELAB_DASK"
CONNECT_TIMEOUT = 10
WORKER_TIMEOUT = 20  # seconds for which a cluster may have no worker
TASKS_PER_WORKER = 4  # in flight, so that memory stays flat
MIN_PARALLEL_ITEMS = 3
# The (item count, input bytes) that each take as long as starting worker processes does: 1 to 2 seconds.
MIN_IMAGE_BATCHES = (10, 40 * 2**20)
MIN_VIDEOS = (10, 3 * 2**20)

_is_inside_worker = ContextVar("is_inside_worker", default=False)


@contextmanager
def open_executor[Item, Result](
    function: Callable[[Item], Result], n_jobs: int | None = None, *, threads: bool = False
) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """Yield a reusable `map` of `function` that returns results in order.

    `n_jobs=None` uses every core, or the cluster. Set `threads` if `function` releases the GIL. BLAS runs on
    one thread throughout, so that results do not depend on the worker count. A nested pool is sequential.
    """
    with threadpool_limits(1):
        if n_jobs == 1 or _is_inside_worker.get():
            yield partial(map, function)
        elif address := os.environ.get(CLUSTER_VARIABLE):
            with _connect_to_cluster(address) as client:
                # Submitted, not scattered as joblib's Dask backend does, so that it survives a killed worker.
                task = client.submit(_Task, function, Path.cwd(), hash_sources("."), pure=False)
                yield partial(_map_on_cluster, client, task)
        else:
            from joblib import Parallel, delayed, effective_n_jobs

            worker_count = effective_n_jobs(n_jobs or -1)
            if threads:  # joblib polls for results every 10 ms, which is longer than many search steps
                with ThreadPoolExecutor(worker_count) as executor:
                    yield partial(executor.map, _Task(function), buffersize=TASKS_PER_WORKER * worker_count)
            else:
                task = delayed(_Task(function, Path.cwd()))
                create_pool = partial(Parallel, worker_count, return_as="generator", batch_size=1)
                yield lambda items: create_pool()(map(task, items))


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = None,
    *,
    threads: bool = False,
) -> Iterator[Result]:
    """Map `function` over `items` once; see `open_executor`."""
    with open_executor(function, n_jobs, threads=threads) as map_function:
        yield from map_function(items)


def map_items[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], min_work: tuple[int, int] = MIN_IMAGE_BATCHES
) -> Iterator[Result]:
    """Like `parallel_map`, but without a cluster, run a small job in this process.

    A job is small if its item count and the bytes of the files and arrays in `items`, as fractions of
    `min_work` (item count, bytes), sum to less than 1.
    """
    work = len(items) / min_work[0]
    if work < 1 and len(items) >= MIN_PARALLEL_ITEMS:
        work += _count_bytes(items) / min_work[1]
    return parallel_map(function, items, None if work >= 1 or (items and os.getenv(CLUSTER_VARIABLE)) else 1)


def _count_bytes(item: Any) -> int:
    """Sum the sizes of the files and arrays in `item`, recursing into lists, tuples and dataclasses."""
    if isinstance(item, str | Path):
        return Path(item).stat().st_size if Path(item).is_file() else 0
    if isinstance(item, list | tuple) or is_dataclass(item):
        return sum(map(_count_bytes, vars(item).values() if is_dataclass(item) else item))
    return getattr(item, "nbytes", 0)


@dataclass(eq=False, repr=False)
class _Task:
    """A function; for another process, also the caller's working directory and source digest."""

    function: Callable[[Any], Any]
    working_directory: Path | None = None
    source_digest: str = ""

    def __call__(self, item: Any) -> Any:
        if self.source_digest and self.source_digest != hash_sources("."):
            raise InputError("A Dask worker runs different flamelab code. Update and restart the workers.")
        if directory := self.working_directory:
            # Without that directory, a relative path must fail rather than resolve to another file.
            os.chdir(directory if directory.is_dir() else directory.anchor)
            threadpool_limits(1)
            if opencv := sys.modules.get("cv2"):
                opencv.setNumThreads(1)  # the other cores have their own workers
        with _is_inside_worker.set(True):
            return self.function(item)


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Any]:
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    advice = f"or unset {CLUSTER_VARIABLE}"
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Start one, {advice}.") from error
    with client:
        try:
            _wait_for_worker(client)
            yield client
        except (KilledWorker, CancelledError, CommClosedError) as error:
            raise InputError(f"Dask cluster at {address} failed ({error}). Restart it, {advice}.") from error


def _wait_for_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT)
    except TimeoutError as error:
        raise InputError(
            f"The Dask scheduler at {os.environ[CLUSTER_VARIABLE]} had no workers for {WORKER_TIMEOUT} s. "
            f"Start one with `dask worker`, or unset {CLUSTER_VARIABLE}."
        ) from error


def _map_on_cluster(client: Any, task: Any, items: Iterable[Any]) -> Iterator[Any]:
    futures = (client.submit(_Task.__call__, task, item, pure=False) for item in items)
    pending = deque(islice(futures, TASKS_PER_WORKER * max(1, sum(client.nthreads().values()))))
    while pending:
        try:
            pending[0].exception(timeout=1)  # unlike `result`, does not raise the task's own TimeoutError
        except TimeoutError:
            _wait_for_worker(client)
        else:
            yield pending.popleft().result()
            pending.extend(islice(futures, 1))
