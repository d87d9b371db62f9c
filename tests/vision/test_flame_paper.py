import numpy as np
import pytest
from skimage import data

from fire.vision.candidate_region import segment_flame_color
from fire.vision.flame_paper import (
    COLUMNS,
    compute_cooccurrence,
    compute_features,
    compute_texture_statistics,
)
from tests.support.flame_images import compute_reference_features


@pytest.mark.parametrize("load_image", [data.astronaut, data.coffee])
def test_features_match_scikit_image(load_image):
    image = load_image()
    actual, expected = compute_features(image), compute_reference_features(image, segment_flame_color(image))
    is_circularity = np.array(COLUMNS) == "circularity"
    np.testing.assert_allclose(actual[~is_circularity], expected[~is_circularity], rtol=2e-3)
    # OpenCV and scikit-image estimate the perimeter of an irregular contour differently.
    np.testing.assert_allclose(actual[is_circularity], expected[is_circularity], rtol=0.2)


def test_cooccurrence_excludes_pairs_outside_mask():
    luma = np.array([[200, 200, 0]], np.uint8)
    counts = compute_cooccurrence(luma, luma > 0, 16)
    assert counts[12, 12] == 2
    assert counts.sum() == 2


@pytest.mark.parametrize(
    ("counts", "expected"), [([[2, 0], [0, 0]], [1, 0, 1, 0]), ([[0, 3], [3, 0]], [0.5, np.log(2), -1, 1])]
)
def test_texture_statistics_match_analytic_values(counts, expected):
    assert compute_texture_statistics(np.array(counts)) == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (40, 40)])
def test_features_are_zero_without_candidate_region(shape):
    assert compute_features(np.zeros((*shape, 3), np.uint8)).tolist() == [0] * len(COLUMNS)
