"""Prediction with a hand-built ONNX graph, which needs no torch."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image

import fire
from fire.io.images import write_image
from fire.pipelines.boxes.model import ObjectDetector, suppress_overlaps
from fire.pipelines.boxes.proposals import propose_regions
from fire.utils.errors import InputError

# The first class is present if the mean red exceeds 128, and the second if the mean green does. The first
# class has two overlapping boxes, and the second one box that leaves the image.
GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
detector (float[1, 3, 64, 64] images) => (float[1, 2] image_logits, float[1, 3, 2] box_logits, float[1, 3, 4] boxes)
<float[3, 2] weights = {0.05, 0, 0, 0.05, 0, 0}, float center = {128},
 float[1, 3, 2] offsets = {0, -99, -1, -99, -99, 0}, float[1, 3, 4] corners = {16, 16, 32, 48, 17, 16, 33, 48, 32, -8, 80, 32}>
{
    means = ReduceMean<axes = [2, 3], keepdims = 0>(images)
    centered = Sub(means, center)
    image_logits = MatMul(centered, weights)
    box_logits = Add(image_logits, offsets)
    boxes = Identity(corners)
}
"""  # noqa: E501
RED, GREEN, YELLOW, BLUE, GRAY = (228, 20, 0), (20, 228, 0), (200, 250, 0), (20, 20, 228), (100, 100, 100)


def create_model(classes=("fire", "smoke"), positive="fire"):
    about = {
        "pipeline": "boxes",
        "method": "yolo",
        "classes": list(classes),
        "positive": positive,
        "features": {"image_size": 64},
        "params": {"tune": {"image_threshold": 0.5, "box_threshold": 0.25}},
        "median_short_side": 100,
        "monochrome_fraction": 0,
    }
    return ObjectDetector(about, onnx.parser.parse_model(GRAPH).SerializeToString())


def create_image(color, height=100, width=200):
    image = np.full((height, width, 3), color, np.uint8)
    if len(set(color)) > 1:  # one hue alone would count as tinted monochrome
        image[..., 2] = np.linspace(0, 255, width)
    return image


def get_boxes(row):
    return [[item[key] for key in ("label", "left", "top", "right", "bottom")] for item in row["detections"]]


@pytest.fixture
def model_path(tmp_path):
    create_model().save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_predict_scales_clips_and_suppresses_boxes(model_path):
    red, green, yellow, blue = fire.predict(model_path, list(map(create_image, (RED, GREEN, YELLOW, BLUE))))
    assert [row["label"] for row in (red, green, yellow, blue)] == ["fire", "smoke", "fire", "interference"]
    assert red["score"] > 0.9 > 0.1 > green["score"]
    assert get_boxes(red) == [["fire", 50, 25, 100, 75]]
    assert get_boxes(yellow) == [["smoke", 100, 0, 200, 50], ["fire", 50, 25, 100, 75]]
    assert blue["detections"] == []


def test_other_classes_use_the_best_score_and_accept_gray():
    rows = fire.predict(create_model(("cat", "dog"), None), [create_image(YELLOW), create_image(GRAY)])
    assert [row["label"] for row in rows] == ["dog", "background"]


def test_boxes_are_in_pixels_of_the_upright_full_size_image(model_path, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: rotate by 90 degrees
    Image.fromarray(create_image(RED, 800, 1200)).save(tmp_path / "rotated.jpg", exif=exif)
    assert get_boxes(*fire.predict(model_path, tmp_path / "rotated.jpg")) == [["fire", 200, 300, 400, 900]]


def test_wide_image_is_examined_in_tiles(model_path):
    image = create_image(BLUE, 300, 1000)
    image[:, 600:] = RED
    (row,) = fire.predict(model_path, image)
    assert row["label"] == "fire"
    assert get_boxes(row) == [["fire", 700, 75, 800, 225]]


def test_positive_frame_decides_an_animation(model_path, tmp_path):
    first, *others = (Image.fromarray(create_image(color)) for color in (BLUE, RED, GREEN))
    first.save(tmp_path / "frames.gif", save_all=True, append_images=others)
    (row,) = fire.predict(model_path, tmp_path / "frames.gif")
    assert (row["label"], get_boxes(row)) == ("fire", [["fire", 50, 25, 100, 75]])


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (create_image((0, 0, 0)), "black"),
        (create_image(GRAY), "gray"),
        (create_image(BLUE, 20, 20), "small"),
    ],
)
def test_unassessable_image_is_an_error(model_path, image, message):
    (row,) = fire.predict(model_path, image)
    assert (row["label"], row["detections"]) == (None, None)
    assert message in row["error"]


def test_cli_writes_detections_as_json_or_parquet_records(run_cli, model_path, tmp_path):
    write_image(tmp_path / "red.png", create_image(RED))
    inputs = [tmp_path / "red.png", tmp_path / "missing.png"]
    expected = fire.predict(model_path, inputs[0])[0]["detections"]
    row, _ = csv.DictReader(io.StringIO(run_cli("predict", model_path, *inputs)[1]))
    assert json.loads(row["detections"]) == expected
    assert run_cli("predict", model_path, *inputs, "--out", tmp_path / "rows.parquet")[0] == 1
    detections, missing = pd.read_parquet(tmp_path / "rows.parquet")["detections"]
    assert (list(detections), missing) == (expected, None)


def test_predict_imports_no_training_library_and_disables_telemetry(model_path, tmp_path):
    write_image(tmp_path / "red.png", create_image(RED))
    script = "import os, sys, fire; fire.predict(*sys.argv[1:]); print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"  # noqa: E501
    command = [sys.executable, "-c", script, model_path, tmp_path / "red.png"]
    is_disabled, *modules = subprocess.check_output(command, text=True).split()
    assert is_disabled == "1"
    assert not {"torch", "sklearn", "pandas", "onnx"} & set(modules)


def test_evaluate_scores_boxes_and_images(model_path, tmp_path):
    directory = tmp_path / "data"
    labels = {"red": (RED, "0 0.375 0.5 0.25 0.5"), "blue": (BLUE, "0 0.8 0.8 0.1 0.1"), "green": (GREEN, "")}
    (directory / "labels").mkdir(parents=True)
    for name, (color, line) in labels.items():
        write_image(directory / f"images/{name}.png", create_image(color))
        (directory / f"labels/{name}.txt").write_text(line)
    (directory / "data.yaml").write_text("names: [Fire, smoke]")
    metrics = fire.evaluate(model_path, directory)
    assert metrics["map50"] == metrics["map50_95"] == pytest.approx(51 / 101, abs=1e-6)
    assert (metrics["precision"], metrics["recall"], metrics["count"]) == (1, 0.5, 3)
    assert metrics["accuracy"] == pytest.approx(1 / 3, abs=1e-6)
    assert metrics["classes"]["smoke"]["ap50"] is None
    assert metrics["classes"]["smoke"]["false_alarm_rate"] == pytest.approx(1 / 3, abs=1e-6)
    with pytest.raises(InputError, match=r"classes cat, dog, but .* has Fire"):
        fire.evaluate(create_model(("cat", "dog"), None), directory)


def test_training_without_torch_names_the_extra(run_cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    code, _, stderr = run_cli("train", "boxes", tmp_path, "--out", tmp_path / "model.safetensors")
    assert code == 1
    assert "deep extra" in stderr


def test_suppression_keeps_other_classes_and_small_overlaps():
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [0, 0, 10, 10], [6, 0, 16, 10]])
    assert suppress_overlaps(boxes, np.array([0.6, 0.9, 0.7, 0.3]), np.array([0, 0, 1, 0])) == [1, 2, 3]
    assert suppress_overlaps(boxes[:0], np.zeros(0), np.zeros(0, int)) == []


def test_proposals_include_an_object_of_two_colors():
    image = np.full((160, 160, 3), (20, 60, 200), np.uint8)
    image[40:80, 20:60], image[80:120, 20:60] = (250, 40, 0), (250, 200, 0)
    proposals = propose_regions(image) * 160
    assert proposals[0].tolist() == [0, 0, 160, 160]
    assert np.abs(proposals - [20, 40, 60, 120]).max(1).min() <= 3
    assert propose_regions(np.zeros_like(image)).tolist() == [[0, 0, 1, 1]]
