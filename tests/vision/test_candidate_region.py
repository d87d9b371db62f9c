import cv2
import numpy as np
import pytest
from skimage import data, draw, measure

from fire.vision.candidate_region import (
    AREA_OFFSET,
    COLUMNS,
    EMPTY_FEATURES,
    compute_circularity,
    compute_features,
    count_sharp_corners,
    find_largest_contour,
    segment_flame_color,
    track_blob,
)
from tests.support.flame_images import compute_reference_mask

ORANGE, YELLOW = (255, 140, 20), (255, 235, 60)


def make_frame(*boxes, color=ORANGE):
    frame = np.full((120, 160, 3), 30, np.uint8)
    for left, top, right, bottom in boxes:
        frame[top:bottom, left:right] = color
    return frame


def make_mask(*boxes):
    return make_frame(*boxes)[..., 0] > 200


def compute_named_features(frames):
    features = compute_features(frames, frame_rate=10, min_red=220, min_red_minus_blue=100)
    return dict(zip(COLUMNS, features, strict=True))


def test_color_rule_matches_scikit_image():
    image = data.astronaut()
    expected = compute_reference_mask(image)
    assert 0.1 < expected.mean() < 0.9
    assert (segment_flame_color(image) == expected).mean() > 0.985  # OpenCV rounds YCbCr to integers


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (255, 140, 0)])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1), (7, 9)])
def test_color_rule_gives_empty_mask_for_uniform_image(color, shape):
    mask = segment_flame_color(np.full((*shape, 3), color, np.uint8))
    assert mask.shape == shape
    assert not mask.any()


def test_circularity_uses_largest_component():
    mask = np.zeros((200, 200), bool)
    mask[draw.disk((100, 100), 60)] = True
    disk_circularity = compute_circularity(mask)
    assert disk_circularity == pytest.approx(0.9, abs=0.02)
    mask[2:5, 10:190] = True
    assert compute_circularity(mask) == disk_circularity


def test_circularity_of_small_components_is_in_unit_interval():
    masks = np.random.default_rng(0).random((300, 3, 3)) < 0.5
    assert all(0 <= compute_circularity(mask) <= 1 for mask in masks)


@pytest.mark.parametrize("mask", [np.zeros((4, 4), bool), np.ones((1, 5), bool)], ids=["empty", "line"])
def test_circularity_of_degenerate_mask_is_zero(mask):
    assert compute_circularity(mask) == 0


@pytest.mark.parametrize("x_radius", [30, 60, 90])
def test_ellipse_circularity_matches_scikit_image(x_radius):
    mask = np.zeros((200, 200), bool)
    mask[draw.ellipse(100, 100, 90, x_radius, rotation=0.4)] = True
    expected = 4 * np.pi * mask.sum() / measure.perimeter(mask) ** 2
    assert compute_circularity(mask) == pytest.approx(expected, rel=0.03)


def test_features_have_defaults_without_candidate_region():
    assert tuple(compute_named_features([make_frame()] * 5).values()) == EMPTY_FEATURES


def test_static_square_has_analytic_features():
    features = compute_named_features([make_frame((40, 40, 80, 80), color=YELLOW)] * 10)
    assert features["circularity"] == pytest.approx(np.pi / 4)
    assert [features[name] for name in COLUMNS[1:]] == [0] * 5


def test_red_to_green_is_log_area_ratio():
    frame = make_frame((40, 40, 80, 80))
    frame[40:50, 40:80] = YELLOW
    assert compute_named_features([frame] * 2)["red_to_green"] == pytest.approx(np.log(4), abs=0.03)


@pytest.mark.parametrize(
    ("heights", "frequency"), [([40, 60] * 5, 5), ([40, 50, 60, 50] * 2 + [40, 50], 2.5)]
)
def test_oscillating_top_edge_gives_frequency_and_positive_jitter(heights, frequency):
    features = compute_named_features([make_frame((40, 100 - height, 80, 100)) for height in heights])
    assert features["flicker"] == frequency
    assert features["edge_jitter"] > 5


def test_oscillating_bottom_edge_gives_relative_area_change_and_negative_jitter():
    features = compute_named_features([make_frame((40, 40, 80, bottom)) for bottom in [80, 100] * 3])
    assert features["area_change"] ** 2 == pytest.approx(800 / (2400 + AREA_OFFSET))
    assert features["edge_jitter"] < -5


@pytest.mark.parametrize("tip_count", [3, 5, 7])
def test_count_sharp_corners_counts_only_convex_corners(tip_count):
    angles = np.arange(2 * tip_count) * np.pi / tip_count + 0.2
    vertices = 60 + np.c_[np.cos(angles), np.sin(angles)] * np.tile([55, 16], tip_count)[:, None]
    star_mask = cv2.fillPoly(np.zeros((120, 120), np.uint8), [vertices.round().astype(np.int32)], 1)
    assert count_sharp_corners(find_largest_contour(star_mask)) == tip_count


def test_track_blob_prefers_moving_blob_to_larger_static_blob():
    static_box = (90, 10, 150, 110)
    track = track_blob(
        [make_mask(static_box, (10 + 4 * index, 50, 30 + 4 * index, 70)) for index in range(8)]
    )
    assert [blob.contour[:, 0].min() for blob in track] == list(range(10, 42, 4))


def test_track_blob_resumes_at_nearest_blob_after_empty_mask():
    distant_box = (130, 10, 150, 30)
    track = track_blob([make_mask((10, 50, 30, 70)), make_mask(), make_mask(distant_box, (35, 50, 50, 70))])
    assert track[1] is None
    assert track[2].contour[:, 0].min() == 35
