"""Outputs after a crash, a concurrent run or a clone equal those of a clean run."""

import os
import signal

import pytest

from tests.support.workspace import Workspace, is_alive, wait_until

pytestmark = pytest.mark.acceptance

FORCE_REPRO = ("dvc", "repro", "--force", "--single-item", "--no-run-cache")


@pytest.mark.parametrize("stage", ["flames-features", "flames-tune@full"])
@pytest.mark.parametrize("kill_dvc", [False, True])
def test_repro_recovers_from_sigkill(built_workspace, workspace, stage, kill_dvc):
    workspace.run_command("rm", "-r", ".dvc/cache")  # so that the outputs are recomputed, not restored
    with workspace.pause_stage(stage) as wait_for_pause:
        dvc = workspace.start_command(*FORCE_REPRO, stage, output=None)
        pid = wait_for_pause()
        os.kill(pid, signal.SIGKILL) if not kill_dvc else os.killpg(dvc.pid, signal.SIGKILL)
        assert dvc.wait()
        wait_until(lambda: not is_alive(pid))
    assert stage in workspace.run_repro("flames-evaluate")
    assert workspace.hash_artifacts() == built_workspace.hash_artifacts()


def test_concurrent_repro_is_rejected(built_workspace, workspace):
    with workspace.pause_stage("flames-tune@full") as wait_for_pause:
        process = workspace.start_command(*FORCE_REPRO, "flames-tune@full")
        wait_for_pause()
        assert "busy" in workspace.run_command("dvc", "repro", expect_success=False)
    process.communicate()
    assert process.returncode == 0
    workspace.run_repro()
    assert workspace.hash_artifacts() == built_workspace.hash_artifacts()


def test_outputs_do_not_depend_on_cores_or_cache(built_workspace, workspace, tmp_path):
    workspace.environment |= {"LOKY_MAX_CPU_COUNT": "1", "FLAMELAB_CACHE": str(tmp_path / "empty")}
    workspace.run_command("dvc", "repro", "--force")
    assert workspace.hash_artifacts() == built_workspace.hash_artifacts()


def test_clone_pulls_outputs_and_reruns_nothing(built_workspace, workspace, tmp_path):
    workspace.run_command("dvc", "remote", "add", "--default", "store", str(tmp_path / "store"))
    workspace.run_command("dvc", "push")
    workspace.commit_all()
    workspace.run_command("git", "clone", "--quiet", ".", str(tmp_path / "clone"))
    clone = Workspace(tmp_path / "clone")
    clone.run_command("dvc", "pull")
    assert "up to date" in clone.run_command("dvc", "status")
    assert clone.run_repro() == []
    assert clone.hash_artifacts() == built_workspace.hash_artifacts()
