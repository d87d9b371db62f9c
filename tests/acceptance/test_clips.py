"""Lower bounds slightly below the measured metrics, on five folds to save time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from fire.detection.video import watch
from fire.pipelines.clips.smoothing import aggregate_windows
from tests.support.cross_validation import extract_features, train_folds

pytestmark = pytest.mark.acceptance

MAX_ALARM_LATENCY = 3  # seconds


def cross_validate_windows(directory, method):
    """Return the index of each window with its out-of-fold `score`, and `is_fire`."""
    windows = pd.concat(
        test.index.assign(
            score=model.classifier.predict_proba(test.values)[:, model.classifier.positive_index]
        )
        for model, test in train_folds(extract_features("clips", directory / "clips", method))
    )
    return windows.assign(is_fire=windows["label"] == "fire")


def count_alarms(windows):
    return sum(
        aggregate_windows(clip["start"].to_numpy(), np.c_[clip["score"], 1 - clip["score"]], 0)[0] >= 0.5
        for _, clip in windows.groupby("file")
    )


def test_paper_method_window_accuracy(real_data_directory):
    windows = cross_validate_windows(real_data_directory, "paper")
    assert balanced_accuracy_score(windows["is_fire"], windows["score"] >= 0.5) >= 0.8


def test_full_method_window_accuracy_and_alarms(real_data_directory):
    windows = cross_validate_windows(real_data_directory, "full")
    is_fire = windows["is_fire"]
    assert balanced_accuracy_score(is_fire, windows["score"] >= 0.5) >= 0.9
    assert count_alarms(windows[is_fire & (windows["start"] < MAX_ALARM_LATENCY)]) >= 23
    assert count_alarms(windows[~is_fire]) <= 3


@pytest.mark.parametrize("clip", ["fire/truck", "fire/garden_wood", "interference/sunset_beach"])
def test_pretrained_model_classifies_real_clips(real_data_directory, clip):
    assert watch(real_data_directory / f"clips/{clip}.mp4").row()["label"] == clip.split("/")[0]
