"""Golden values that need the weights of a pretrained network."""

from pathlib import Path

import pytest

import fire
from tests.support.golden import EXPECTED, assert_close, check_detection, check_training

pytestmark = [pytest.mark.acceptance, pytest.mark.usefixtures("mobilenet_weights")]

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "fixtures/format-1"


def test_hybrid_training_matches_golden_values(tmp_path):
    check_training("flames-hybrid", tmp_path / "model.safetensors")


def test_stored_hybrid_model_matches_golden_values():
    predictions = fire.predict(
        FORMAT_1_DIRECTORY / "flames-hybrid.safetensors", FORMAT_1_DIRECTORY / "flames.jpg"
    )
    assert_close(predictions, EXPECTED["stored_hybrid"])


def test_image_detection_matches_golden_values():
    check_detection("images-full")


@pytest.mark.parametrize("method", ["deep", "vgg16"])
def test_deep_training_matches_golden_values(method, tmp_path):
    pytest.importorskip("torch")
    check_training(f"flames-{method}", tmp_path / "model.safetensors")


@pytest.mark.parametrize("name", ["images-deep", "videos-deep"])
def test_deep_detection_matches_golden_values(name):
    pytest.importorskip("torch")
    check_detection(name)
