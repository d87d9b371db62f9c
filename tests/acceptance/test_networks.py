"""The real MobileNetV3 weights, and `detect` with an unreachable hub."""

import os
import subprocess
import sys

import pytest
from skimage import data

from fire.io.video import read_frames
from fire.networks import mobilenet
from tests.support.workspace import find_free_port

pytestmark = pytest.mark.acceptance

CAT_CLASSES, COFFEE_CLASSES = range(281, 286), (967, 968)  # ImageNet class indices


def test_mobilenet_classifies_sample_images(mobilenet_weights):
    assert mobilenet.run_network(data.chelsea())[1].argmax() in CAT_CLASSES
    assert mobilenet.run_network(data.coffee())[1].argmax() in COFFEE_CLASSES


def test_mobilenet_detects_candles(real_data_directory, mobilenet_weights):
    clips = sorted((real_data_directory / "clips").glob("*/candle*"))
    assert clips
    for clip in clips:
        assert max(mobilenet.compute_features(frame.to_rgb())[-1] for frame in read_frames(clip)) > 0.2


def test_detect_fails_without_retries_if_the_hub_is_unreachable(get_demo_dataset, tmp_path):
    variables = {
        "HF_ENDPOINT": f"http://127.0.0.1:{find_free_port()}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "FLAMELAB_CACHE": str(tmp_path / "cache"),
    }
    command = [sys.executable, "-m", "fire.cli", "detect", get_demo_dataset("flames")]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stdout == ""
    assert result.stderr.count("Could not download") == 1
    assert "Retrying" not in result.stderr
