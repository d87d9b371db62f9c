import os
import socket

import pytest

from fire.utils import parallel
from fire.utils.errors import InputError
from fire.utils.parallel import MIN_IMAGE_BATCHES, MIN_VIDEOS, map_items, parallel_map


@pytest.mark.parametrize("options", [{"n_jobs": 1}, {"n_jobs": 2, "threads": True}, {"n_jobs": 2}])
def test_parallel_map_preserves_order(options):
    assert list(parallel_map(abs, range(0, -50, -1), **options)) == list(range(50))


def test_nested_parallel_map_is_sequential():
    def get_nested_pids(_):
        return set(parallel_map(lambda _: os.getpid(), range(4), 2))

    assert list(parallel_map(get_nested_pids, range(2), 2, threads=True)) == [{os.getpid()}] * 2


def test_unreachable_scheduler_raises(monkeypatch):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("FLAMELAB_DASK", f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}")
        monkeypatch.setattr(parallel, "CONNECT_TIMEOUT", 0.2)
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            list(parallel_map(abs, [1]))


def test_workers_use_current_working_directory(tmp_path, monkeypatch):
    list(parallel_map(abs, range(4), 2))
    monkeypatch.chdir(tmp_path)
    assert set(parallel_map(os.path.abspath, "aaaa", 2)) == {str(tmp_path / "a")}


@pytest.mark.parametrize(
    ("min_work", "item_count", "file_size", "expected_n_jobs"),
    [
        (MIN_IMAGE_BATCHES, 7, 500_000, 1),
        (MIN_IMAGE_BATCHES, 7, 50_000_000, None),
        (MIN_IMAGE_BATCHES, 20, 1, None),
        (MIN_VIDEOS, 4, 50_000, 1),
        (MIN_VIDEOS, 3, 5_000_000, None),
        (MIN_VIDEOS, 1, 50_000_000, 1),
    ],
)
def test_map_items_starts_workers_for_large_jobs(
    tmp_path, monkeypatch, min_work, item_count, file_size, expected_n_jobs
):
    with (path := tmp_path / "input").open("wb") as file:
        file.truncate(file_size)
    monkeypatch.setattr(parallel, "parallel_map", lambda function, items, n_jobs: n_jobs)
    assert map_items(len, [[(path, None)]] * item_count, min_work) == expected_n_jobs
