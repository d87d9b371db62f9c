"""The product as users get it: from a clone, a wheel or a git URL."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workspace import GIT_IDENTITY, REPOSITORY, TINY_PARAMS, Workspace

pytestmark = pytest.mark.acceptance

UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The files that a commit of the working tree would hold, in a repository of their own."""
    directory = tmp_path_factory.mktemp("clone") / "flamelab"
    names = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard", "-z"], cwd=REPOSITORY, text=True
    )
    for name in filter(lambda name: (REPOSITORY / name).is_file(), names.split("\0")):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, directory / name)
    for command in (("init", "-q"), ("add", "--all"), (*GIT_IDENTITY, "commit", "-qm", "A state")):
        subprocess.run(["git", *command], cwd=directory, check=True)
    return directory


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_detects_trains_and_runs_workflow(clone, get_demo_dataset, tmp_path, source):
    requirement = f"flamelab @ git+{clone.as_uri()}"
    if source == "wheel":
        subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path], cwd=clone, check=True)
        (requirement,) = tmp_path.glob("*.whl")
    bin_directory = tmp_path / "my env/bin"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, bin_directory.parent], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", bin_directory / "python", "-c", "constraints.txt"]
    subprocess.run([*install, requirement], cwd=clone, check=True)
    (package,) = bin_directory.parent.glob("lib/*/site-packages/fire")
    assert sum(file.stat().st_size for file in package.rglob("*.safetensors")) < 5e6

    (tmp_path / "work").mkdir()
    workspace = Workspace(tmp_path / "work", bin_directory)
    images = str(get_demo_dataset("flames"))
    assert workspace.run_command("flamelab", "detect", images).count(".jpg,") == 24
    workspace.run_command("flamelab", "train", "flames", images, "--out", "model", "--set", "tune.budget=5")
    assert workspace.run_command("flamelab", "predict", "model", images).count(".jpg,") == 24

    workspace.run_command("flamelab", "init", ".")
    workspace.set_params(TINY_PARAMS)
    executed_stages = workspace.run_repro(*([] if source == "wheel" else ["flames-evaluate"]))
    assert executed_stages[-1] == ("report" if source == "wheel" else "flames-evaluate")
    assert workspace.run_repro(*executed_stages[-1:]) == []
    (package / "utils/version.py").unlink()  # it may be a link into uv's cache
    (package / "utils/version.py").write_text('__version__ = "99.0"\n')
    status = json.loads(workspace.run_command("dvc", "status", "--json", *executed_stages))
    assert {"flames-tune@full", "flames-evaluate"} <= set(status)


def test_make_repro_runs_in_fresh_clone(clone, tmp_path):
    workspace = Workspace(shutil.copytree(clone, tmp_path / "flamelab"), bin_directory=tmp_path)
    workspace.run_command("make", "repro", f"PYTHON={sys._base_executable}")
    assert (workspace.artifacts / "report.html").exists()
    assert "Running stage" not in workspace.run_command("make", "repro")
