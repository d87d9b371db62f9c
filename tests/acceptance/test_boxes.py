"""Train both detectors on generated images."""

import json
import logging
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import fire
from fire.networks import mobilenet
from fire.networks.hub import WeightsUnavailableError, fetch_hub_file
from fire.pipelines.registry import get_pipeline
from fire.utils.errors import InputError
from fire.utils.paths import get_cache_directory
from tests.support.workspace import TINY_PARAMS, Workspace

pytestmark = pytest.mark.acceptance

TINY = TINY_PARAMS["boxes"]


@pytest.fixture(scope="module", autouse=True)
def backbone_weights():
    pytest.importorskip("timm")
    try:
        fetch_hub_file(mobilenet.SOURCE, mobilenet.REVISION, mobilenet.SHA256)
    except WeightsUnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("method", ["yolo", "fast_rcnn"])
def test_method_learns_to_localize_flames(get_demo_dataset, tmp_path, method):
    params = {"features.image_size": 96, "tune": {"min_steps": 90, "batch_size": 8, "learning_rate": 0.004}}
    model = fire.train("boxes", get_demo_dataset("boxes"), method=method, params=params)
    get_pipeline("boxes").generate_dataset(tmp_path, 24, seed=1)
    metrics = fire.evaluate(model, tmp_path)
    assert not metrics["overlaps_training"]
    assert metrics["classes"]["fire"]["ap50"] > 0.25
    assert metrics["auc"] > 0.7


@pytest.mark.parametrize("method", ["yolo", "fast_rcnn"])
def test_exported_graph_matches_the_network(method):
    import torch

    from fire.networks.box_export import export_graph, read_graph_weights
    from fire.pipelines.boxes.model import _create_session
    from fire.pipelines.boxes.training import DEFAULT_ARCHITECTURE, NETWORK_CLASSES

    torch.manual_seed(0)
    network = NETWORK_CLASSES[method](class_count=3, **DEFAULT_ARCHITECTURE).half().float()
    inputs = {"images": 255 * torch.rand(2, 3, 64, 64)}
    if network.uses_proposals:
        inputs["proposals"] = torch.tensor([[[0.0, 0, 64, 64], [8, 16, 30, 60], [33, 2, 50, 21]]] * 2)
    with torch.no_grad():
        for _ in range(30):  # with its initial batch statistics, the network ignores its input
            network(*inputs.values())
        inputs = {name: tensor[:1] for name, tensor in inputs.items()}
        expected_outputs = network.eval()(*inputs.values())
    graph = export_graph(network, 64)
    outputs = _create_session(graph).run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    for actual, expected in zip(outputs, expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.02)
    weights = read_graph_weights(graph)
    for name, tensor in network.state_dict().items():
        assert name.endswith("num_batches_tracked") or weights[name].equal(tensor), name


def test_resumed_training_gives_the_same_model(get_demo_dataset, monkeypatch, caplog):
    from fire.networks import box_training
    from fire.pipelines.boxes import training

    @contextmanager
    def interrupt_third_step(description, total):
        steps = iter(range(2))

        def advance(step_count):
            if next(steps, None) is None:
                raise KeyboardInterrupt

        yield advance

    expected = fire.train("boxes", get_demo_dataset("boxes"), params=TINY)
    assert expected.about["method"] == "yolo"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(box_training, "CHECKPOINT_INTERVAL", 0)
        patch.setattr(training, "track_progress", interrupt_third_step)
        fire.train("boxes", get_demo_dataset("boxes"), params=TINY)
    with caplog.at_level(logging.INFO, "fire"):
        fire.train("boxes", get_demo_dataset("boxes"), params=TINY, seed=1)
        assert "Resuming" not in caplog.text
        assert fire.train("boxes", get_demo_dataset("boxes"), params=TINY).graph == expected.graph
        assert "Resuming from step 2 of 6" in caplog.text
    assert not list(get_cache_directory().glob("checkpoints/*"))


def test_fine_tuning_keeps_the_heads_of_matching_classes(get_model_file, tmp_path):
    from fire.networks.box_export import read_graph_weights

    get_pipeline("boxes").generate_dataset(tmp_path, 12, seed=1)
    (tmp_path / "data.yaml").write_text("names: [steam, Smoke]")
    params = TINY | {"tune.base": str(get_model_file("boxes")), "tune.learning_rate": 1e-9}
    model, base = fire.train("boxes", tmp_path, params=params), fire.load_model(get_model_file("boxes"))
    assert (base.classes, model.classes, model.about["positive"]) == (
        ["fire", "smoke"],
        ["Smoke", "steam"],
        None,
    )
    weights, base_weights = read_graph_weights(model.graph), read_graph_weights(base.graph)
    assert weights["towers.0.0.0.weight"].allclose(base_weights["towers.0.0.0.weight"], atol=1e-5)
    for name in ("class_heads.0.weight", "image_head.weight"):
        assert weights[name][0].allclose(base_weights[name][1], atol=1e-5)
        assert not weights[name][1].allclose(base_weights[name][1], atol=1e-5)
    with pytest.raises(InputError, match="must be a boxes model"):
        fire.train("boxes", tmp_path, params=params | {"tune.base": str(get_model_file("bottles"))})


def test_stages_follow_methods_labels_and_the_base_model(get_model_file, tmp_path):
    workspace = Workspace.copy_project(tmp_path / "project")
    directory, base_path = workspace.artifacts / "boxes", workspace.directory / "base.safetensors"
    get_pipeline("boxes").generate_dataset(workspace.directory / "data/site/boxes", 24, seed=0)
    workspace.set_params({"data.root": "data/site", "boxes.methods": ["yolo", "fast_rcnn"]})
    workspace.run_repro("boxes-evaluate")
    assert workspace.run_repro("boxes-evaluate") == []
    assert list(json.loads((directory / "metrics.json").read_text())) == ["yolo", "fast_rcnn"]
    detections, predictions = (
        pd.read_parquet(directory / f"{name}.parquet") for name in ("detections", "predictions")
    )
    assert list(detections) == [
        "method",
        "file",
        "label",
        "score",
        "left",
        "top",
        "right",
        "bottom",
        "is_match",
    ]
    assert set(detections["file"]) <= set(predictions["file"])
    workspace.run_command("python", "-m", "flows", "report")
    page = (workspace.artifacts / "report.html").read_text()
    assert all(name in page for name in ("map50", "precision-recall.png", "errors-fast_rcnn.png"))

    workspace.set_params({"boxes.methods": ["yolo"], "boxes.tune.base": base_path.name})
    model, tables = fire.load_model(get_model_file("boxes")), set()
    for edit_input in (
        lambda: model.save(base_path),
        lambda: type(model)(model.about | {"seed": 1}, model.graph).save(base_path),
        lambda: (workspace.directory / "data/site/boxes/labels/0000.txt").write_text("0 0.5 0.5 0.2 0.2"),
    ):
        edit_input()
        workspace.run_repro("boxes-features")
        tables.add((directory / "features/yolo.parquet").read_bytes())
    assert len(tables) == 3

    (workspace.directory / "data/site").rename(workspace.directory / "data/moved")
    workspace.set_params({"boxes.methods": []})
    workspace.run_repro("boxes-evaluate")
    assert json.loads((directory / "metrics.json").read_text()) == {}
    assert not list(directory.glob("models/*.safetensors"))
    assert workspace.run_repro("boxes-evaluate") == []
