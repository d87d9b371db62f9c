import numpy as np
import pytest
from scipy.linalg import sqrtm

from fire.datasets.synthetic.rendering import create_flame, create_sunset
from fire.vision.flame_appearance import MAPS, REGIONS, Appearance, measure
from fire.vision.flame_pairs import COLUMNS, STD_EPSILON, describe
from tests.support.flame_images import compress_jpeg, halve_resolution, render_image

MAP_SHAPE = (60, 80)


def make_random_maps(rng):
    return {name: rng.normal(size=MAP_SHAPE).astype(np.float32) for name in MAPS}


def compute_named_features(maps, pixel_weights, weight=1.0):
    map_matrix = np.array([maps[name].ravel() for name in MAPS])
    region_weights = np.tile(pixel_weights.ravel(), (len(REGIONS), 1))
    features = describe(Appearance(np.zeros(0), map_matrix, region_weights, weight))
    return dict(zip(COLUMNS, features, strict=True))


def test_features_match_square_root_of_weighted_correlation():
    rng = np.random.default_rng(0)
    maps, pixel_weights = make_random_maps(rng), rng.random(MAP_SHAPE, np.float32)
    maps["hue"] += maps["red"] + 7
    covariance = np.cov([maps[name].ravel() for name in MAPS], aweights=pixel_weights.ravel(), ddof=0)
    stds = np.sqrt(np.diag(covariance)) + STD_EPSILON
    expected = sqrtm(covariance / np.outer(stds, stds))[np.triu_indices(len(MAPS), 1)]
    features = compute_named_features(maps, pixel_weights, weight=0.5)
    assert list(features.values()) == pytest.approx(0.5 * expected, abs=1e-4)


def test_column_depends_only_on_its_maps_and_weighted_pixels():
    maps, pixel_weights = make_random_maps(np.random.default_rng(1)), np.zeros(MAP_SHAPE, np.float32)
    pixel_weights[:30] = 1
    maps["tongues"][:30], maps["layers"][30:] = -maps["blue"][:30], maps["blue"][30:]
    features = compute_named_features(maps, pixel_weights)
    assert features.pop("blue_and_tongues") == pytest.approx(-(0.5**0.5), abs=0.03)
    assert max(map(abs, features.values())) < 0.06


@pytest.mark.parametrize("shape", [(1, 1), (3000, 2), (50, 70)])
@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (255, 140, 0)])
def test_features_are_zero_for_uniform_images(shape, color):
    assert describe(measure(np.full((*shape, 3), color, np.uint8))) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("transform", [halve_resolution, compress_jpeg, np.fliplr])
def test_nearest_neighbor_of_transformed_image_is_its_original(transform):
    images = [render_image(subject, seed) for subject in (create_flame, create_sunset) for seed in range(3)]
    original_features = np.array([describe(measure(image)) for image in images])
    transformed_features = np.array([describe(measure(transform(image))) for image in images])
    distances = np.linalg.norm(original_features[:, None] - transformed_features, axis=2)
    np.testing.assert_array_equal(distances.argmin(axis=1), np.arange(len(images)))
