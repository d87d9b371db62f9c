"""`flamelab init` creates a workspace, and upgrades one of release 0.1.0."""

import shutil
import subprocess

import pytest

from fire.io.yaml_files import read_yaml
from fire.utils.paths import PACKAGE_DIRECTORY
from tests.support.workspace import REPOSITORY, TINY_PARAMS, Workspace

OLD_STAGES = "stages:\n  demo: {cmd: python -m flows demo}\n  custom: {cmd: echo}\n"


def list_files(directory):
    return sorted(
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if ".git" not in path.parts
    )


def test_new_workspace_links_to_the_code_and_copies_none(run_cli, tmp_path):
    assert run_cli("init", tmp_path)[0] == 0
    stages = (tmp_path / "dvc.yaml").read_text()
    assert stages.replace(".flamelab/", "") == (REPOSITORY / "dvc.yaml").read_text()
    assert "[.flamelab/flows, .flamelab/fire]" in stages
    assert (tmp_path / ".flamelab/fire").resolve() == PACKAGE_DIRECTORY
    assert not [name for name in list_files(tmp_path) if name.endswith(".py")]
    assert ".flamelab/flows" in subprocess.check_output(["git", "ls-files"], cwd=tmp_path, text=True)


def test_second_init_changes_nothing(run_cli, tmp_path):
    run_cli("init", tmp_path)
    expected_files = list_files(tmp_path)
    assert run_cli("init", tmp_path)[0] == 0
    assert list_files(tmp_path) == expected_files


@pytest.fixture
def old_workspace(tmp_path):
    """The files of a 0.1.0 workspace in which the user edited the params, the stages and a flow."""
    directory = tmp_path / "workspace"
    (directory / "flows").mkdir(parents=True)
    params = (REPOSITORY / "tests/fixtures/format-1/params.yaml").read_text()
    (directory / "params.yaml").write_text(
        params.replace("seed: 0  # of", "seed: 7  # chosen by the user, of")
    )
    (directory / "dvc.yaml").write_text(OLD_STAGES)
    (directory / ".gitignore").write_text("/private\n/data/artifacts/")
    for name in ("__init__", "runtime"):
        (directory / f"flows/{name}.py").write_text("raise SystemExit('edited')")
    return directory


def test_upgrade_keeps_values_adds_keys_and_backs_up_files(run_cli, old_workspace):
    old_text = (old_workspace / "params.yaml").read_text()
    exit_code, _, stderr = run_cli("init", old_workspace)
    assert exit_code == 0
    assert read_yaml(old_workspace / "params.yaml") == read_yaml(REPOSITORY / "params.yaml") | {"seed": 7}
    assert "# chosen by the user" in (old_workspace / "params.yaml").read_text()
    assert (old_workspace / "params.yaml.bak").read_text() == old_text
    assert (old_workspace / "dvc.yaml.bak").read_text() == OLD_STAGES
    assert "edited" in (old_workspace / "flows.bak/runtime.py").read_text()
    assert not (old_workspace / "flows").exists()
    assert "dvc.yaml.bak" in stderr
    assert (old_workspace / ".gitignore").read_text().startswith("/private\n/data/artifacts/\n")


def test_backup_never_replaces_an_earlier_one(run_cli, old_workspace):
    run_cli("init", old_workspace)
    (old_workspace / "dvc.yaml").write_text(OLD_STAGES + "# second edit")
    run_cli("init", old_workspace)
    assert (old_workspace / "dvc.yaml.bak").read_text() == OLD_STAGES
    assert (old_workspace / "dvc.yaml.bak1").read_text().endswith("# second edit")


@pytest.mark.integration
def test_upgraded_workspace_runs_stages_and_experiments(run_cli, old_workspace, get_demo_dataset, tmp_path):
    run_cli("init", old_workspace)
    workspace = Workspace(old_workspace)
    workspace.environment["PYTHONPATH"] = str(REPOSITORY)
    shutil.copytree(get_demo_dataset("bottles"), tmp_path / "datasets/bottles")
    workspace.set_params(TINY_PARAMS | {"data.root": str(tmp_path / "datasets"), "bottles.methods": ["full"]})
    assert workspace.run_repro("bottles-tune") == ["bottles-features", "bottles-tune@full"]
    assert workspace.run_repro("bottles-tune") == []
    workspace.commit_all()
    workspace.environment |= {
        f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
    }
    output = workspace.run_command(
        "dvc", "exp", "run", "--temp", "-S", "bottles.tune.budget=5", "bottles-tune"
    )
    assert "Running stage 'bottles-tune@full'" in output
    assert "Running stage 'bottles-features'" not in output


@pytest.mark.parametrize("name", ["dvc.yaml", "flows/__init__.py", "fire/__init__.py"])
def test_init_refuses_another_project_before_writing(run_cli, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("stages: {}")
    expected_files = list_files(tmp_path)
    exit_code, _, stderr = run_cli("init", tmp_path)
    assert exit_code == 1
    assert str(tmp_path) in stderr
    assert list_files(tmp_path) == expected_files


def test_init_in_a_checkout_upgrades_only_params(run_cli, old_workspace):
    (old_workspace / "fire").mkdir()
    (old_workspace / "fire/workspace.py").touch()
    expected_files = sorted([*list_files(old_workspace), "params.yaml.bak"])
    assert run_cli("init", old_workspace)[0] == 0
    assert list_files(old_workspace) == expected_files
    assert read_yaml(old_workspace / "params.yaml") == read_yaml(REPOSITORY / "params.yaml") | {"seed": 7}
