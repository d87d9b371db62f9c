import cv2
import numpy as np
import pytest

from fire.datasets.synthetic.clips import render_frames
from fire.datasets.synthetic.rendering import create_flame
from fire.io.video import read_frames
from fire.io.video_writer import open_video_writer, write_video
from fire.pipelines.clips.config import FeatureConfig
from fire.pipelines.clips.features import COLUMNS, compute_video_features
from fire.pipelines.clips.smoothing import aggregate_windows
from fire.pipelines.clips.windows import split_windows
from fire.utils.errors import InputError

BLACK = np.zeros((96, 128, 3), np.uint8)


def render_fire(seconds, rate=10):
    return list(render_frames(create_flame, np.random.default_rng(3), seconds, rate))


def extract_from_frames(path, frames, rate, method="paper"):
    write_video(path, frames, rate)
    return compute_video_features(path, method, FeatureConfig())


@pytest.mark.parametrize("rate", [10, 12, 15, 24, 25, 30000 / 1001, 50, 60])
def test_split_windows_samples_ten_frames_per_second(tmp_path, rate):
    frames = [np.full((16, 16, 3), 40 + 100 * index / rate, np.uint8) for index in range(round(2 * rate))]
    write_video(tmp_path / "a.mp4", frames, rate)
    windows = list(split_windows(read_frames(tmp_path / "a.mp4")))
    assert [(window.start, window.end, len(window.frames)) for window in windows] == [(0, 1, 10), (1, 2, 10)]
    times = [(frame.mean() - 40) / 100 for window in windows for frame in window.frames]
    np.testing.assert_allclose(times, np.arange(20) / 10, atol=1 / rate + 0.02)


def test_motion_features_are_robust_to_frame_rate_and_duplicates(tmp_path):
    reference = extract_from_frames(tmp_path / "a.mp4", render_fire(1), 10, "full")
    high_rate = extract_from_frames(tmp_path / "b.mp4", render_fire(1, 30), 30, "full")
    repeated = extract_from_frames(tmp_path / "c.mp4", np.repeat(render_fire(1), 6, axis=0), 60, "full")
    feature_indices = [
        1 + COLUMNS["full"].index(name) for name in ("churn_peak", "churn_total", "edge_twist")
    ]
    assert reference.shape == (1, 1 + len(COLUMNS["full"]))
    np.testing.assert_allclose(high_rate[:, feature_indices], reference[:, feature_indices], rtol=0.15)
    np.testing.assert_allclose(repeated[:, feature_indices], reference[:, feature_indices], rtol=0.15)


def test_black_and_incomplete_windows_give_no_rows(tmp_path):
    assert extract_from_frames(tmp_path / "a.mp4", [BLACK] * 10 + render_fire(2.2), 10)[:, 0].tolist() == [
        1,
        2,
    ]


def test_long_gap_is_one_window(tmp_path):
    with open_video_writer(tmp_path / "a.mkv", 10) as write:
        for index, pixels in enumerate(render_fire(2)):
            write(pixels, index / 10 + 36_000 * (index >= 10))
    faults = [(window.start, window.fault) for window in split_windows(read_frames(tmp_path / "a.mkv"))]
    assert faults == [(0, None), (1, "gap"), (36_001, None)]


@pytest.mark.parametrize(("frame_count", "rate"), [(1, 25), (6, 30), (8, 2)])
def test_too_short_or_too_slow_is_an_error(tmp_path, frame_count, rate):
    with pytest.raises(InputError, match=r"a\.mp4: too short or too slow"):
        extract_from_frames(tmp_path / "a.mp4", render_fire(frame_count / 10), rate)


@pytest.mark.parametrize("caption", ["", "12:00:01"])
def test_all_black_is_an_error_even_with_a_clock(tmp_path, caption):
    frame = cv2.putText(BLACK.copy(), caption, (2, 9), cv2.FONT_HERSHEY_SIMPLEX, 0.3, (255, 255, 255))
    with pytest.raises(InputError, match="all black"):
        extract_from_frames(tmp_path / "a.mp4", [frame] * 20, 10)


def test_small_flame_in_caption_margin_is_not_black(tmp_path):
    frame = BLACK.copy()
    frame[-8:-2, 20:26] = (255, 140, 20)
    assert len(extract_from_frames(tmp_path / "a.mp4", [frame] * 10, 10)) == 1


@pytest.mark.parametrize(
    ("scores", "expected_peak"),
    [([0.9], 0.9), ([0.9, 0.2], 0.2), ([0.1, 0.9, 0.1, 0.1, 0.9], 0.1), ([0.1] * 50 + [0.8, 0.3, 0.7], 0.7)],
)
def test_aggregate_windows_uses_two_of_three_vote(scores, expected_peak):
    negative_scores = 1 - np.array(scores)
    probabilities = aggregate_windows(
        np.arange(len(scores)), np.c_[negative_scores * 0.75, scores, negative_scores * 0.25], 1
    )
    np.testing.assert_allclose(
        probabilities, [(1 - expected_peak) * 0.75, expected_peak, (1 - expected_peak) * 0.25]
    )


def test_aggregate_windows_averages_without_positive_class():
    assert aggregate_windows(np.arange(2), np.array([[1, 0], [0.5, 0.5]]), None).tolist() == [0.75, 0.25]
