"""Every section of params.yaml makes exactly the documented stages stale."""

import pytest
from dvc.repo import Repo

from fire.io.yaml_files import read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES
from tests.support.workspace import DEFAULT_PIPELINES

pytestmark = pytest.mark.acceptance


def list_leaves(values, prefix=""):
    for name, value in values.items():
        yield from (
            list_leaves(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )


def get_expected_stages(key):
    """Return the stages whose command reads `key`, without their method suffix."""
    feature_stages = {f"{name}-features" for name in PIPELINE_CLASSES}
    compare_stages = {
        name: "flames-compare" if name == "flames" else f"{name}-evaluate" for name in PIPELINE_CLASSES
    }
    match key.split("."):
        case ["seed"]:
            tune_stages = {f"{name}-tune" for name in DEFAULT_PIPELINES}
            return {*feature_stages, *tune_stages, *compare_stages.values()}
        case ["boxes", "methods"]:
            return {"boxes-checksum", "boxes-features", "boxes-tune", "boxes-evaluate"}
        case ["boxes", "tune", name]:  # without methods, there is no tune stage
            return {"boxes-features"} if name == "base" else set()
        case ["demo", *_]:
            return {"demo"}
        case ["split", _] | ["data", "skip_unreadable"]:
            return feature_stages
        case ["data", name]:
            names = PIPELINE_CLASSES if name == "root" else [name]
            return {
                stage
                for name in names
                for stage in (f"{name}-features", f"{name}-evaluate", compare_stages[name])
            }
        case [name, "methods"]:
            extra_stages = {"clips-discretize"} if name == "clips" else set()
            return {
                f"{name}-features",
                f"{name}-tune",
                f"{name}-evaluate",
                compare_stages[name],
                *extra_stages,
            }
        case [name, "features" | "positive", *_]:
            return {f"{name}-features"}
        case ["clips", "discretize", *_]:
            return {"clips-discretize", "clips-tune", "clips-evaluate"}
        case [name, "tune", *_]:
            return {f"{name}-tune"}
        case [name, "compare", *_]:
            return {compare_stages[name]}


@pytest.mark.filterwarnings("ignore")
def test_each_section_invalidates_only_its_stages(workspace, monkeypatch):
    monkeypatch.chdir(workspace.directory)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", workspace.environment["DVC_SITE_CACHE_DIR"])
    leaves = list_leaves(read_yaml(workspace.directory / "params.yaml"))
    # dvc.yaml lists whole sections, so one key stands for each.
    for key, value in {tuple(key.split(".")[:2]): (key, value) for key, value in leaves}.values():
        workspace.set_params({key: ["changed"] if isinstance(value, list) else f"{value}-changed"})
        with Repo() as repository:
            stale_stages = {stage.partition("@")[0] for stage in repository.status()}
        workspace.set_params({key: value})
        assert stale_stages == get_expected_stages(key), key
