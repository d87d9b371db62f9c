import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label, regionprops

from fire.vision.blobs import (
    CYAN,
    GREEN,
    detect_panorama,
    draw_overlay,
    fill_holes,
    keep_seeded_components,
    regions,
)
from fire.vision.warps import warp_fisheye, warp_mirror

GRAY_IMAGE = np.full((90, 160, 3), 120, np.uint8)


def make_random_mask(seed, density=0.3):
    return np.random.default_rng(seed).random((30, 40)) < density


@pytest.mark.parametrize("seed", range(3))
def test_regions_match_scikit_image(seed):
    mask = make_random_mask(seed)
    expected = [(*region.bbox, region.area, *region.centroid) for region in regionprops(label(mask))]
    actual = [
        (region.top, region.left, region.bottom, region.right, region.area, region.y, region.x)
        for region in regions(mask)
    ]
    np.testing.assert_allclose(sorted(actual), sorted(expected))


def test_regions_are_sorted_by_decreasing_area():
    areas = [region.area for region in regions(make_random_mask(0))]
    assert areas == sorted(areas, reverse=True)


def test_regions_have_no_bearing_by_default():
    assert regions(make_random_mask(0))[0].bearing is None


@pytest.mark.parametrize(("column", "expected_bearing"), [(200, 20), (270, 90), (90, 270), (20, 200)])
def test_ring_and_strip_bearings_are_equal(column, expected_bearing):
    strip = np.zeros((120, 360), bool)
    strip[40:60, column - 5 : column + 5] = True
    assert regions(strip, "strip")[0].bearing == pytest.approx(expected_bearing)
    assert regions(warp_mirror(strip), "ring")[0].bearing == pytest.approx(expected_bearing, abs=0.3)


def test_regions_merge_across_strip_seam():
    strip = np.zeros((10, 360), bool)
    strip[2:4, :4] = strip[2:4, -4:] = True
    (region,) = regions(strip, "strip")
    assert region.left == 356
    assert region.right == 364
    assert region.area == 16
    assert region.bearing == 180


@pytest.mark.parametrize("padding", [0, 40])
def test_detect_panorama_accepts_ring(padding):
    assert detect_panorama(np.pad(warp_mirror(GRAY_IMAGE), ((0, 0), (padding, padding), (0, 0)))) == "ring"


@pytest.mark.parametrize(
    "image",
    [GRAY_IMAGE, np.pad(GRAY_IMAGE, ((30, 30), (0, 0), (0, 0))), warp_fisheye(GRAY_IMAGE), 0 * GRAY_IMAGE],
    ids=["uniform", "letterboxed", "fisheye", "black"],
)
def test_detect_panorama_rejects_other_images(image):
    assert detect_panorama(image) == "none"


def test_keep_seeded_components_matches_scipy():
    mask, seeds = make_random_mask(0, 0.4), make_random_mask(1, 0.01)
    expected = ndimage.binary_propagation(seeds & mask, np.ones((3, 3)), mask)
    np.testing.assert_array_equal(keep_seeded_components(mask, seeds), expected)


def test_fill_holes_matches_scipy():
    mask = make_random_mask(0, 0.4)
    np.testing.assert_array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))


def test_draw_overlay_draws_mask_and_box_on_copy():
    image, mask = np.zeros((20, 20, 3), np.uint8), np.zeros((20, 20), bool)
    mask[5:12, 5:12] = True
    overlay = draw_overlay(image, mask, [(2, 2, 16, 16)])
    assert tuple(overlay[5, 5]) == CYAN
    assert tuple(overlay[15, 15]) == GREEN
    assert overlay[8, 8].any()
    assert not overlay[3, 3].any()
    assert not image.any()
