"""The workflow under real DVC."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import fire
from fire.io.yaml_files import read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES
from fire.utils.version import __version__
from tests.support.workspace import DEFAULT_PIPELINES, REPOSITORY, TINY_PARAMS

pytestmark = pytest.mark.integration

STAGES = {
    f"{name}{suffix}": stage.get("do", stage)
    for name, stage in read_yaml(REPOSITORY / "dvc.yaml")["stages"].items()
    for suffix in (("@paper", "@full") if "foreach" in stage else ("",))
    if stage.get("foreach") != "${boxes.methods}"
}
# Errors, logging, scheduling and lookup by name, which cannot change a stage's outputs.
INFRASTRUCTURE = (
    "fire/__init__.py",
    "fire/utils/",
    "fire/pipelines/__init__.py",
    "fire/pipelines/registry.py",
)


def test_second_repro_runs_nothing(workspace):
    assert workspace.run_repro() == []


def test_search_param_reruns_tune_and_reverting_it_restores_outputs(workspace):
    expected_hashes = workspace.hash_artifacts()
    workspace.set_params({"flames.tune.budget": 14})
    assert sorted(workspace.run_repro()) == [
        "flames-evaluate",
        "flames-tune@full",
        "flames-tune@paper",
        "report",
    ]
    assert len(pd.read_parquet(workspace.artifacts / "flames/tuning/full-search.parquet")) == 14

    workspace.set_params({"flames.tune.budget": TINY_PARAMS["flames"]["tune"]["budget"]})
    assert workspace.run_repro() == []
    assert workspace.hash_artifacts() == expected_hashes


def test_removing_a_method_repeats_no_search_and_removes_its_model(workspace):
    workspace.set_params({"bottles.methods": ["full"]})
    assert workspace.run_repro("bottles-evaluate") == ["bottles-features", "bottles-evaluate"]
    assert [path.name for path in workspace.artifacts.glob("bottles/models/*")] == ["full.safetensors"]
    assert list(json.loads((workspace.artifacts / "bottles/metrics.json").read_text())) == ["full"]


def test_boxes_without_methods_needs_no_dataset(workspace):
    (workspace.directory / "data/demo").rename(workspace.directory / "data/site")
    shutil.rmtree(workspace.directory / "data/site/boxes")
    workspace.set_params({"data.root": "data/site"})
    assert workspace.run_repro("boxes-evaluate") == ["boxes-features", "boxes-evaluate"]
    assert not {"torch", "onnxruntime"} & set(workspace.get_loaded_modules("boxes-features"))
    assert json.loads((workspace.artifacts / "boxes/metrics.json").read_text()) == {}
    assert not re.search(r"\bboxes\b", (workspace.artifacts / "report.html").read_text())

    shutil.rmtree(workspace.artifacts / "boxes")
    workspace.run_command("dvc", "checkout", "boxes-features", "boxes-evaluate")
    assert workspace.run_repro("boxes-evaluate") == []


def edit_params(workspace):
    workspace.set_params({"flames.tune.budget": 12})


def edit_code(workspace):
    with (workspace.directory / "fire/pipelines/flames/training.py").open("a") as file:
        file.write("# an edit\n")


@pytest.mark.parametrize("edit_input", [edit_params, edit_code])
def test_edit_during_stage_locks_nothing(workspace, edit_input):
    expected_lock = (workspace.directory / "dvc.lock").read_text()
    workspace.set_params({"flames.tune.budget": 11})
    with workspace.pause_stage("flames-tune@paper") as wait_for_pause:
        process = workspace.start_command("dvc", "repro", "flames-tune@paper")
        wait_for_pause()
        edit_input(workspace)
    assert "changed while the stage ran" in process.communicate()[0]
    assert process.returncode
    assert (workspace.directory / "dvc.lock").read_text() == expected_lock


def test_misspelled_key_gets_a_suggestion(workspace):
    workspace.set_params({"flames.tune.budgte": 5})
    output = workspace.run_command("dvc", "repro", "flames-tune", expect_success=False)
    assert "flames.tune.budgte: unknown key. Did you mean 'budget'?" in output
    assert "Traceback" not in output


def test_stage_fails_if_it_reads_an_undeclared_param(workspace):
    path = workspace.directory / "dvc.yaml"
    path.write_text(path.read_text().replace("[seed, bottles.tune]", "[seed]"))
    assert "no attribute 'tune'" in workspace.run_command(
        "python", "-m", "flows", "bottles-tune", "full", expect_success=False
    )


@pytest.mark.parametrize("stage", STAGES)
def test_stage_lists_the_code_that_it_loads(built_workspace, stage):
    modules, deps = built_workspace.get_loaded_modules(stage), STAGES[stage]["deps"]
    paths = {Path(f"{name.replace('.', '/')}.py") for name in modules if re.match(r"(fire|flows)\.", name)}
    paths = {
        path for path in paths if (REPOSITORY / path).exists() and not str(path).startswith(INFRASTRUCTURE)
    }
    assert Path("flows/stages.py") in paths
    assert sorted(str(path) for path in paths if not any(map(path.is_relative_to, deps))) == []
    assert len(deps) <= 16
    assert "prefect" not in modules


@pytest.mark.parametrize("pipeline", DEFAULT_PIPELINES)
def test_only_test_groups_are_scored(built_workspace, pipeline):
    directory = built_workspace.artifacts / pipeline
    manifest, predictions = (
        pd.read_parquet(directory / f"{name}.parquet") for name in ("manifest", "predictions")
    )
    assert not set(manifest["group"][manifest["split"] == "train"]) & set(predictions["group"])
    assert set(predictions["file"]) == set(manifest["file"][manifest["split"] == "test"])
    assert list(json.loads((directory / "metrics.json").read_text())) == ["paper", "full"]


@pytest.mark.parametrize("pipeline", ["flames", "clips", "bottles", "shapes"])
@pytest.mark.parametrize("method", ["paper", "full"])
def test_stored_model_reproduces_predictions_and_records_provenance(built_workspace, pipeline, method):
    directory, dataset_directory = (
        built_workspace.artifacts / pipeline,
        built_workspace.directory / "data/demo" / pipeline,
    )
    expected = pd.read_parquet(directory / "predictions.parquet").query("method == @method").head(3)
    model = fire.load_model(directory / f"models/{method}.safetensors")
    predictions = pd.DataFrame(fire.predict(model, [dataset_directory / file for file in expected["file"]]))
    assert predictions["label"].tolist() == expected["predicted"].tolist()
    assert predictions["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-6)
    assert model.about["version"] == __version__
    assert model.about["params"]["tune"]["budget"] == TINY_PARAMS[pipeline]["tune"]["budget"]
    assert len(model.about["data_sha256"]) == 64


def test_report_is_self_contained_and_marks_generated_data(built_workspace):
    page = (built_workspace.artifacts / "report.html").read_text()
    assert re.findall(r'<h2 id="(\w+)"', page) == DEFAULT_PIPELINES
    assert page.count("This data is generated") == len(DEFAULT_PIPELINES)
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_tables_have_documented_columns_and_types(built_workspace):
    lines = (REPOSITORY / "docs/outputs.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|")]
    types = {name: row[1] for row in rows if len(row) == 3 for name in re.findall("`(.*?)`", row[0])}
    tables = [row for row in rows if len(row) == 4 and "parquet" in row[1]]
    assert len(tables) > 10
    for scope, pattern, _, columns in tables:
        names, has_more_columns, _ = columns.partition("…")
        expected = {name: types[name] for name in re.findall("`(.*?)`", names)}
        for pipeline in [scope] if scope in PIPELINE_CLASSES else set(DEFAULT_PIPELINES) - {"masks"}:
            path = built_workspace.artifacts / pipeline / pattern.strip("`").replace("<method>", "full")
            actual = {field.name: str(field.type) for field in pq.read_schema(path)}
            assert actual.items() >= expected.items() if has_more_columns else actual == expected, path
