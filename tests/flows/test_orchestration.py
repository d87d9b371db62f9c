"""Overrides from the Prefect UI, and schedules.yaml."""

import shutil
from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides

from fire.io.yaml_files import read_yaml
from fire.utils.errors import InputError
from flows.orchestration.deployments import read_schedules
from flows.orchestration.dvc_runner import build_experiment_options
from tests.support.workspace import REPOSITORY


@pytest.fixture(autouse=True)
def params_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(REPOSITORY / "params.yaml", ".")


def apply_options(deployment, overrides, data_folder=""):
    apply_overrides("params.yaml", build_experiment_options(deployment, overrides, data_folder)[1::2])
    return read_yaml(Path("params.yaml"))


@pytest.mark.parametrize("name", ["plain", "my images, 2027", "it's $(x); a:b=c", "火", "back\\"])
def test_data_folder_is_passed_verbatim(tmp_path, name):
    (tmp_path / name).mkdir()
    data = apply_options("flames", [], name)["data"]
    assert Path(data["root"], data["flames"]) == tmp_path / name


def test_overrides_keep_their_types():
    overrides = [
        "flames.tune.budget=7",
        "flames.methods=[full]",
        "flames.positive='1'",
        "data.root=data/public",
    ]
    params = apply_options("flames", overrides)
    assert params["flames"]["tune"]["budget"] == 7
    assert params["flames"]["methods"] == ["full"]
    assert params["flames"]["positive"] == "1"
    assert params["data"]["root"] == str(Path("data/public").absolute())


def test_dataset_outside_demo_resolves_from_experiment_copy(tmp_path):
    data = apply_options("all", ["data.flames=../own"])["data"]
    experiment_directory = tmp_path / ".dvc/tmp/exps/standalone/any"
    assert (experiment_directory / data["root"] / data["flames"]).resolve() == tmp_path / "data/own"
    assert Path(data["root"], data["clips"]) == Path("data/demo/clips")


def test_misspelled_override_is_rejected():
    with pytest.raises(InputError, match="Did you mean 'budget'"):
        build_experiment_options("flames", ["flames.tune.budgte=7"], "")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{deployment: flames}", "either cron or every_seconds"),
        ("{deployment: flames, cron: nightly}", "cron"),
        ("{deployment: flame, every_seconds: 60}", "deployment: .*'flames'"),
        ("{deployment: flames, corn: '0 3 * * *'}", "Did you mean 'cron'"),
        ("{deployment: all, every_seconds: 60, overrides: [sead=1]}", "Did you mean 'seed'"),
    ],
)
def test_invalid_schedule_names_the_cause(entry, message):
    Path("schedules.yaml").write_text(f"schedules: [{entry}]")
    with pytest.raises(InputError, match=message):
        read_schedules()


def test_example_in_schedules_yaml_is_valid():
    example = (REPOSITORY / "schedules.yaml").read_text().split("#\n")[1].removesuffix("schedules: []\n")
    Path("schedules.yaml").write_text("\n".join(line[2:] for line in example.splitlines()))
    (schedule,) = read_schedules()
    assert schedule.create_schedule(1).cron == "0 3 * * *"
