"""Every registered pipeline and method meets the `Pipeline` and `Model` contracts."""

import ast
import inspect
import json
from importlib.util import find_spec
from pathlib import Path

import pytest

import fire
from fire import steps
from fire.pipelines.registry import PIPELINE_CLASSES, get_pipeline
from fire.utils.config import merge_overrides
from flows.__main__ import run_stage
from tests.support.workspace import REPOSITORY, TINY_PARAMS

TORCH_METHODS = ("deep", "vgg16", "yolo", "fast_rcnn")
NEEDS_TORCH = [
    pytest.mark.acceptance,
    pytest.mark.skipif(not find_spec("torch"), reason="needs the deep extra"),
]
CASES = [
    pytest.param(name, method, marks=NEEDS_TORCH if method in TORCH_METHODS else ())
    for name in PIPELINE_CLASSES
    for method in get_pipeline(name).methods
]
TOY_STAGES = """
stages:
  toy-features:
    params: [seed, split.test_share, data.root, data.toy, data.skip_unreadable,
             toy.methods, toy.positive, toy.features]
  toy-tune: {foreach: "${toy.methods}", do: {params: [seed, toy.tune]}}
  toy-evaluate: {params: [seed, data.root, data.toy, toy.methods]}
  report: {}
"""


@pytest.mark.parametrize(("name", "method"), CASES)
def test_pipeline_trains_stores_predicts_and_evaluates(get_demo_dataset, tmp_path, name, method):
    pipeline, directory = get_pipeline(name), get_demo_dataset(name)
    config = pipeline.config_class(**merge_overrides({"methods": [method]}, TINY_PARAMS[name]))
    options = steps.DatasetOptions(test_size=0.3)
    dataset = steps.prepare_dataset(pipeline, pipeline.load_dataset(directory), config, options)
    dataset, features = steps.extract_features(pipeline, dataset, config, options)
    model = steps.train_model(pipeline, features[method], config, seed=0).model
    assert model.about["pipeline"] == pipeline.name == name
    assert model.about["method"] == method
    assert model.about["training_files"] == (dataset.manifest["split"] == "train").sum()

    model.save(tmp_path / "model.safetensors")
    restored = fire.load_model(tmp_path / "model.safetensors")
    assert restored.about == model.about
    paths = [*dataset.get_paths()[:2], tmp_path / "missing.jpg"]
    *predictions, failure = restored.predict(paths)
    assert predictions == list(model.predict(paths[:2]))
    assert all(prediction["label"] and 0 <= prediction["score"] <= 1 for prediction in predictions)
    assert failure["label"] is None
    assert "missing.jpg" in failure["error"]

    result = steps.evaluate_model(pipeline, restored, dataset, features[method], config)
    test_files = dataset.manifest["file"][dataset.manifest["split"] == "test"]
    assert result.tables["predictions"]["file"].tolist() == test_files.tolist()
    low, value, high = (result.metrics[pipeline.primary_metric + suffix] for suffix in ("_low", "", "_high"))
    assert 0 <= low <= value <= high <= 1


def test_toy_pipeline_needs_only_a_registry_entry(monkeypatch, tmp_path):
    monkeypatch.setitem(PIPELINE_CLASSES, "toy", "tests.support.toy_pipeline:ToyPipeline")
    monkeypatch.chdir(tmp_path)
    get_pipeline("toy").generate_dataset(Path("data/demo/toy"), 24, seed=0)
    get_pipeline("toy").generate_dataset(Path("other"), 6, seed=1)
    metrics = fire.evaluate(fire.train("toy", "data/demo/toy", method="mean"), "other")
    assert metrics["accuracy"] == 1
    assert not metrics["overlaps_training"]

    Path("params.yaml").write_text("toy: {tune: {budget: 3, folds: 2}}")
    Path("dvc.yaml").write_text(TOY_STAGES)
    for arguments in (["toy-features"], ["toy-tune", "mean"], ["toy-evaluate"], ["report"]):
        run_stage(*arguments)
    assert json.loads(Path("data/artifacts/toy/metrics.json").read_text())["mean"]["accuracy"] == 1
    assert "Mean color" in Path("data/artifacts/report.html").read_text()


def test_shared_code_compares_no_pipeline_or_method_name():
    names = {
        *PIPELINE_CLASSES,
        *(method for name in PIPELINE_CLASSES for method in get_pipeline(name).methods),
    }
    # fire.detection uses particular pretrained models; in fire.selection, "paper" names a fitness function.
    specific_directories = [
        REPOSITORY / "fire/detection",
        REPOSITORY / "fire/selection",
        *(REPOSITORY / "fire/pipelines" / name for name in PIPELINE_CLASSES),
    ]
    comparisons = [
        f"{path.relative_to(REPOSITORY)}:{node.lineno}"
        for path in [*REPOSITORY.glob("fire/**/*.py"), *REPOSITORY.glob("flows/**/*.py")]
        if not any(map(path.is_relative_to, specific_directories))
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(child, ast.Constant) and child.value in names for child in ast.walk(node))
    ]
    assert comparisons == []


@pytest.mark.parametrize("name", ["detect", "watch", "train", "predict", "evaluate", "load_model"])
def test_public_function_documents_each_parameter(name):
    function = getattr(fire, name)
    documented = inspect.getdoc(function).partition("Parameters\n")[2]
    assert [
        parameter for parameter in inspect.signature(function).parameters if parameter not in documented
    ] == []
