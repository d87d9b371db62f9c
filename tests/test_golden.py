"""Golden values that need no pretrained network; the others are in `acceptance/test_golden.py`."""

import pytest

from tests.support.golden import check_detection, check_training


@pytest.mark.parametrize("method", ["paper", "full"])
@pytest.mark.parametrize("pipeline", ["flames", "clips", "masks", "bottles", "shapes"])
def test_training_matches_golden_values(pipeline, method, tmp_path):
    check_training(f"{pipeline}-{method}", tmp_path / "model.safetensors")


def test_video_detection_matches_golden_values():
    check_detection("videos-full")
