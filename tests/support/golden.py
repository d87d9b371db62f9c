"""Compare features, predictions and metrics with the golden values that release 0.1.0 computed.

Never regenerate `tests/fixtures/golden`: stored models depend on these features. The tolerances allow for
the rounding differences between CPUs.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import fire
from fire.io.images import read_image
from fire.pipelines.masks.features import compute_pixel_features
from fire.vision.resize import normalize_image

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "fixtures/golden"
EXPECTED = json.loads((GOLDEN_DIRECTORY / "expected.json").read_text())
TOLERANCE = 0.01


def extract_features(model, path):
    """Return the feature matrix of `path`: a row per window for clips, led by its start time."""
    if model.about["pipeline"] == "masks":
        features = compute_pixel_features(normalize_image(read_image(path), 130_000))
        return np.array([[plane.mean() for plane in (features.local | features.context).values()]])
    return model.extractor.extract_batch([path])[0]


def list_inputs(case):
    """Return the input paths of a golden `case`."""
    return [GOLDEN_DIRECTORY / name for name in case["inputs"]]


def assert_close(actual, expected, location="result"):
    """Compare nested results, ignoring keys of `actual` that `expected` does not have."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_close(actual[key], value, f"{location}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_close(actual[index], value, f"{location}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=TOLERANCE), f"{location}: {actual} != {expected}"
    else:
        assert actual == expected, f"{location}: {actual!r} != {expected!r}"


def check_training(name, model_path):
    """Train the golden case `name`, and check the features, predictions and metrics of the saved model."""
    case = EXPECTED["training"][name]
    pipeline, method = name.split("-")
    dataset_directory = GOLDEN_DIRECTORY / pipeline
    fire.train(pipeline, dataset_directory, method=method, seed=0, params=case["params"]).save(model_path)
    model = fire.load_model(model_path)

    features = np.concatenate(
        [extract_features(model, GOLDEN_DIRECTORY / file) for file in case["feature_inputs"]]
    )
    with np.load(GOLDEN_DIRECTORY / "features.npz") as expected_features:
        np.testing.assert_allclose(features, expected_features[name], rtol=5e-3, atol=5e-3)
    assert_close(model.about, case["about"], location="about")
    assert_close(fire.predict(model, list_inputs(case)), case["predictions"], location="predictions")
    assert_close(fire.evaluate(model, dataset_directory), case["metrics"], location="metrics")


def check_detection(name):
    """Check the labels, scores, boxes and alarms of the pretrained models on the golden case `name`."""
    case = EXPECTED["detection"][name]
    results = fire.detect(list_inputs(case), method=case["method"])
    assert_close(results, case["results"])
    for result, expected_boxes in zip(results, case["boxes"], strict=True):
        np.testing.assert_allclose(result["boxes"] or [], expected_boxes, atol=2)
