import cv2
import numpy as np
import pytest

from fire.datasets.synthetic.rendering import render_background, simulate_camera
from fire.datasets.synthetic.shapes import VERTICES, render_silhouette
from fire.vision.silhouette import center_shape, detect_edges, is_silhouette, segment_foreground


def test_is_silhouette_separates_compressed_silhouettes_from_scenes():
    rng = np.random.default_rng(0)
    for label in VERTICES:
        jpeg_bytes = cv2.imencode(".jpg", render_silhouette(label, rng), [cv2.IMWRITE_JPEG_QUALITY, 50])[1]
        assert is_silhouette(cv2.imdecode(jpeg_bytes, cv2.IMREAD_GRAYSCALE))
        assert not is_silhouette(simulate_camera(render_background(rng, 90, 120), rng)[..., 1].copy())


@pytest.mark.parametrize("label", VERTICES)
def test_foreground_of_tight_crop_is_invariant_to_polarity(label):
    mask = segment_foreground(render_silhouette(label, np.random.default_rng(1)))
    assert 0.02 < mask.mean() < 0.4
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    expected = mask[top : top + height, left : left + width]
    for image in (expected, ~expected):
        np.testing.assert_array_equal(segment_foreground(image.astype(np.uint8) * 255), expected)


def test_foreground_can_cover_most_of_image_and_border():
    cross_mask = np.zeros((50, 50), bool)
    cross_mask[8:42] = cross_mask[:, 8:42] = True
    np.testing.assert_array_equal(segment_foreground(np.uint8(~cross_mask) * 255), cross_mask)


def test_segment_foreground_removes_small_components_and_keeps_holes():
    image = np.zeros((100, 100), np.uint8)
    image[10:60, 10:60] = image[70:90, 70:90] = 255
    image[20:30, 20:30] = 0
    expected = image > 0
    image[95, 5:7] = 255
    np.testing.assert_array_equal(segment_foreground(image), expected)


def test_center_shape_is_invariant_to_translation_scale_and_padding():
    small_mask, large_mask = (np.tril(np.ones((90 * scale, 60 * scale), bool)) for scale in (3, 15))
    expected = center_shape(small_mask, 128) > 127
    actual = center_shape(np.pad(large_mask, ((5, 700), (300, 0))), 128)
    assert ((actual > 127) != expected).sum() < 0.03 * expected.sum()
    moments = cv2.moments(actual)
    np.testing.assert_allclose(np.array([moments["m10"], moments["m01"]]) / moments["m00"], 63.5, atol=0.1)


def test_detect_edges_preserves_thin_edges():
    edges = detect_edges(np.pad(np.full((30, 30), 200, np.uint8), 15), 100, 200, 3)
    assert edges[15, 18:42].all()
    assert not edges[20:40, 20:40].any()
