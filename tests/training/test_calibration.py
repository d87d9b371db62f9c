import numpy as np
import pytest
from scipy.special import expit

from fire.inference.classifier import softmax
from fire.training.calibration import fit_calibration, select_threshold
from fire.training.config import ThresholdConfig


def test_fit_calibration_recovers_logistic_model():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=20_000)
    expected = expit(3 * margins - 1)
    y = (rng.random(len(margins)) < expected).astype(int)
    scores = np.c_[np.zeros_like(margins), margins]
    slope, offsets = fit_calibration(scores, y)
    np.testing.assert_allclose(softmax(slope * scores + offsets)[:, 1], expected, atol=0.02)


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_select_threshold_meets_target_rate(rate):
    is_positive = np.arange(400) < 200
    scores = expit(np.random.default_rng(1).normal(is_positive * 1.0))
    recall_threshold = select_threshold(scores, is_positive, ThresholdConfig(recall=rate))
    false_alarm_threshold = select_threshold(scores, is_positive, ThresholdConfig(false_alarm_rate=rate))
    assert np.mean(scores[is_positive] >= recall_threshold) == pytest.approx(rate)
    assert np.mean(scores[~is_positive] >= false_alarm_threshold) == pytest.approx(rate)
