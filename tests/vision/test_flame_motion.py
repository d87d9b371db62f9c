import cv2
import numpy as np
import pytest

from fire.datasets.synthetic.clips import render_frames
from fire.datasets.synthetic.rendering import create_flame
from fire.vision.flame_motion import COLUMNS, compute_features
from fire.vision.motion import track_motion_patch
from tests.support.motion_frames import TURBULENT_FRAMES, make_frame, make_texture


def compute_named_features(frames):
    return dict(zip(COLUMNS, compute_features(track_motion_patch(frames)), strict=True))


def add_camera_shake(frames):
    shifts = np.random.default_rng(1).integers(-5, 6, (len(frames), 2))
    return [np.roll(frame, shift, (0, 1)) for frame, shift in zip(frames, shifts, strict=True)]


def test_flow_residual_is_robust_to_camera_shake():
    expected = compute_named_features(TURBULENT_FRAMES)["churn_peak"]
    turbulent_residual = compute_named_features(add_camera_shake(TURBULENT_FRAMES))["churn_peak"]
    static_residual = compute_named_features(add_camera_shake([TURBULENT_FRAMES[0]] * 10))["churn_peak"]
    assert turbulent_residual == pytest.approx(expected, rel=0.1)
    assert np.expm1(static_residual) < np.expm1(expected) / 5


def test_rigid_translation_has_high_drift_and_low_edge_rotation():
    frames = [make_frame(make_texture(1, 48, 48), left=150 + 3 * index) for index in range(10)]
    rigid_features, turbulent_features = map(compute_named_features, (frames, TURBULENT_FRAMES))
    assert rigid_features["drift"] > 0.7
    assert turbulent_features["drift"] < 0.3
    assert rigid_features["edge_twist"] < turbulent_features["edge_twist"] / 3


def test_two_alternating_frames_have_low_unexplained_variance():
    assert compute_named_features(TURBULENT_FRAMES[:2] * 5)["shape_variety"] < 0.05
    assert compute_named_features(TURBULENT_FRAMES)["shape_variety"] > 0.5


@pytest.mark.parametrize("sign", [1, -1])
def test_rise_column_is_positive_for_upward_motion(sign):
    frames = [make_frame(np.roll(make_texture(1, 48, 48), -2 * sign * index, axis=0)) for index in range(10)]
    assert compute_named_features(frames)["rise"] * sign > 0.5


@pytest.mark.parametrize("frame_size", [(1, 320), (320, 3), (40, 320), (240, 320)])
@pytest.mark.parametrize("frame_count", [1, 2, 5])
def test_features_are_finite_for_any_frame_size_and_count(frame_size, frame_count):
    frames = render_frames(create_flame, np.random.default_rng(0), frame_count / 10, 10)
    resized_frames = [cv2.resize(frame, frame_size) for frame in frames]
    assert np.isfinite(compute_features(track_motion_patch(resized_frames))).all()
