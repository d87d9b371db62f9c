"""A Dask scheduler without workers is an error, not a hang."""

import threading
import time
from concurrent.futures import Future

import pytest
from distributed import LocalCluster

from fire.utils import parallel
from fire.utils.errors import InputError
from fire.utils.parallel import parallel_map

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def cluster(monkeypatch):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as cluster:
        monkeypatch.setenv("FLAMELAB_DASK", cluster.scheduler_address)
        monkeypatch.setattr(parallel, "WORKER_TIMEOUT", 0.5)
        yield cluster


def collect_results(results, timeout=30):
    future = Future()

    def consume_results():
        try:
            future.set_result(list(results))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=consume_results, daemon=True).start()
    return future.result(timeout)


def test_scheduler_without_workers_raises(cluster):
    with pytest.raises(InputError, match="no workers"):
        collect_results(parallel_map(abs, [1]))


def test_losing_every_worker_raises(cluster):
    cluster.scale(1)
    cluster.wait_for_workers(1, timeout=30)
    assert collect_results(parallel_map(time.sleep, [1.2])) == [None]  # exceeds the polling interval
    results = parallel_map(abs, range(0, -100, -1))
    assert [next(results) for _ in range(10)] == list(range(10))
    cluster.sync(cluster.workers[0].close)
    with pytest.raises(InputError, match="no workers"):
        collect_results(results)
