"""A stage depends on the files that it reads, and fails if they change while it runs."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from fire.utils.errors import InputError
from flows.__main__ import run_stage
from flows.inputs import InputGuard
from tests.support.workspace import REPOSITORY, Workspace

STAGE = {"params": ["data.root", "data.flames"], "deps": ["${data.root}/${data.flames}"]}


@pytest.fixture
def guard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/own").mkdir(parents=True)
    Path("params.yaml").write_text("data: {flames: ../own}")
    return InputGuard(STAGE, "flames")


def test_input_guard_checks_only_declared_params(guard):
    with guard:
        Path("params.yaml").write_text("data: {flames: ../own}\nseed: 5")
    with pytest.raises(InputError, match=r"data\.flames in params\.yaml changed"), guard:
        Path("params.yaml").write_text("data: {flames: ../other}")


def test_input_guard_detects_new_file(guard):
    with pytest.raises(InputError, match=r"new\.jpg changed"), guard:
        Path("data/own/new.jpg").touch()


@pytest.mark.parametrize("arguments", [["flames-Params"], ["flames-tune"], ["flames-features", "full"], []])
def test_unknown_stage_or_wrong_argument_count_raises(monkeypatch, arguments):
    monkeypatch.chdir(REPOSITORY)
    with pytest.raises(InputError, match=r"Unknown stage|method arguments"):
        run_stage(*arguments)


def list_manifest_files(workspace):
    return pd.read_parquet(workspace.artifacts / "bottles/manifest.parquet")["file"].tolist()


@pytest.fixture
def workspace(tmp_path):
    """Return a workspace that has run nothing, in which `bottles` reads data/own."""
    workspace = Workspace.copy_project(tmp_path / "project")
    workspace.set_params({"data.bottles": "../own", "bottles.methods": ["full"]})
    return workspace


@pytest.fixture
def dataset_directory(workspace, get_demo_dataset):
    """Fill data/own with the class directories of the demo dataset."""
    return shutil.copytree(
        get_demo_dataset("bottles"), workspace.directory / "data/own", ignore=shutil.ignore_patterns("*.csv")
    )


@pytest.mark.integration
def test_new_image_in_linked_class_directory_reruns_features(workspace, dataset_directory, tmp_path):
    target = (dataset_directory / "blue").rename(tmp_path / "blue")
    (dataset_directory / "blue").symlink_to(target)
    new_image = min(target.iterdir()).rename(tmp_path / "new.jpg")
    workspace.run_repro("bottles-features")
    assert "bottles-features" not in workspace.run_repro("bottles-features")
    new_image.rename(target / "new.jpg")
    assert "up to date" not in workspace.run_command("dvc", "status", "--with-deps", "bottles-features")
    assert "bottles-features" in workspace.run_repro("bottles-features")
    assert "blue/new.jpg" in list_manifest_files(workspace)

    (dataset_directory / "blue").unlink()
    target.rename(dataset_directory / "blue")
    workspace.run_repro("bottles-features")
    assert workspace.run_repro("bottles-features") == []


@pytest.mark.integration
def test_changed_file_outside_the_dataset_reruns_features(workspace, dataset_directory):
    images = dataset_directory.rename(dataset_directory.with_name("images"))
    paths = sorted(images.glob("*/*.jpg"))
    dataset_directory.mkdir()
    rows = {
        "file": [f"../images/{path.relative_to(images)}" for path in paths],
        "label": [path.parent.name for path in paths],
    }
    pd.DataFrame(rows)[1:].to_csv(dataset_directory / "manifest.csv", index=False)
    workspace.run_repro("bottles-features")
    hashes = pd.read_parquet(workspace.artifacts / "bottles/manifest.parquet")["sha256"]
    paths[0].replace(paths[1])
    assert "bottles-features" in workspace.run_repro("bottles-features")
    assert (pd.read_parquet(workspace.artifacts / "bottles/manifest.parquet")["sha256"] != hashes).sum() == 1


@pytest.mark.integration
def test_dvcignored_file_is_not_read(workspace, dataset_directory):
    min((dataset_directory / "blue").iterdir()).rename(dataset_directory / "blue/ignored.jpg")
    (workspace.directory / "data/.dvcignore").write_text("ignored.*\n")
    assert "Skipped 1 files that .dvcignore matches" in workspace.run_command(
        "dvc", "repro", "bottles-features"
    )
    assert len(list_manifest_files(workspace)) == len(list(dataset_directory.glob("*/*.jpg"))) - 1
