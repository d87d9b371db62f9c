"""A Dask cluster on loopback gives the bytes of a local run."""

import os
import signal
from contextlib import ExitStack

import pytest
from distributed import Client

from tests.support.workspace import Workspace, find_free_port, wait_until

pytestmark = [pytest.mark.acceptance, pytest.mark.filterwarnings("ignore")]

LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(workspace, tmp_path):
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = ("dask", "worker", address, "--nthreads", "1", "--no-nanny", *LOOPBACK_OPTIONS)
    cluster_workspace = Workspace(tmp_path)
    with ExitStack() as stack:
        for command in (("dask", "scheduler", "--port", str(port), *LOOPBACK_OPTIONS), worker, worker):
            process = stack.enter_context(cluster_workspace.start_command(*command, output=None))
            stack.callback(process.kill)
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        workspace.environment |= {"FLAMELAB_DASK": address, "FLAMELAB_CACHE": str(tmp_path / "empty")}
        yield client


def count_executed_tasks(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_cluster_outputs_equal_local_outputs(built_workspace, workspace, cluster):
    workspace.run_command("dvc", "repro", "--force")
    assert min(count_executed_tasks(cluster).values()) > 10
    assert workspace.hash_artifacts() == built_workspace.hash_artifacts()


@pytest.mark.parametrize("stage", ["flames-features", "flames-tune@full"])
def test_outputs_survive_a_killed_worker(built_workspace, workspace, cluster, stage):
    pids = cluster.run(os.getpid)
    dvc = workspace.start_command("dvc", "repro", "--force", "--single-item", stage)
    busy_workers = wait_until(lambda: [worker for worker, tasks in cluster.processing().items() if tasks])
    os.kill(pids[busy_workers[0]], signal.SIGKILL)
    output = dvc.communicate()[0]
    assert dvc.returncode == 0, output
    assert len(count_executed_tasks(cluster)) == 1
    assert workspace.hash_artifacts() == built_workspace.hash_artifacts()


def test_workers_with_different_code_are_rejected(workspace, cluster):
    with (workspace.directory / "fire/vision/flame_paper.py").open("a") as file:
        file.write("# an edit\n")
    assert "restart the workers" in workspace.run_command(
        "dvc", "repro", "flames-features", expect_success=False
    )
