import numpy as np
import pytest

from fire.vision.resize import downscale_image, normalize_image, resize_mask
from fire.vision.warps import INNER_RADIUS, scale_brightness, warp_mirror


@pytest.mark.parametrize("shape", [(900, 1600), (301, 203), (1, 50_000), (50_000, 2)])
def test_downscale_image_respects_max_pixels(shape):
    image = downscale_image(np.full((*shape, 3), 77, np.uint8), max_pixels=10_000)
    assert 0 < image.shape[0] * image.shape[1] <= 10_500
    assert (image == 77).all()


def test_normalize_image_restores_brightness():
    image = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    normalized_image = normalize_image(scale_brightness(image, 0.5), 10**6).image
    np.testing.assert_allclose(normalized_image, image.astype(int), atol=2)


def test_scene_mask_excludes_black_border():
    scene_mask = normalize_image(warp_mirror(np.full((100, 200, 3), 90, np.uint8)), 10**6).scene_mask
    assert scene_mask.mean() == pytest.approx(np.pi / 4 * (1 - INNER_RADIUS**2), abs=0.01)


def test_resize_mask_round_trip():
    mask = np.zeros((30, 40), bool)
    mask[5:20, 10:30] = True
    np.testing.assert_array_equal(resize_mask(resize_mask(mask, (150, 200)), mask.shape), mask)
