import cv2
import numpy as np
import pytest

from fire.datasets.synthetic.rendering import create_flame, create_sunset
from fire.vision.flame_appearance import COLUMNS, compute_features
from tests.support.flame_images import compress_jpeg, halve_resolution, render_image


def compute_named_features(image):
    return dict(zip(COLUMNS, compute_features(image), strict=True))


def upscale_image(image):
    return cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def images():
    """Return four flame images followed by four sunset images."""
    return [render_image(subject, seed) for subject in (create_flame, create_sunset) for seed in range(4)]


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2), (50, 70)])
@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (255, 140, 0), (0, 0, 255)])
def test_features_are_finite_for_uniform_images(shape, color):
    features = compute_features(np.full((*shape, 3), color, np.uint8))
    assert features.shape == (len(COLUMNS),)
    assert np.isfinite(features).all()


def test_warm_region_features_are_zero_for_cool_colors():
    image = np.random.default_rng(0).integers((0, 100, 80), (50, 256, 256), (300, 400, 3), np.uint8)
    features = compute_named_features(image)
    warm_columns = [name for name in COLUMNS if name.startswith(("warm_", "hot_", "embers_", "halo_"))]
    assert not any(features[name] for name in warm_columns if not name.endswith("extent"))


@pytest.mark.parametrize("transform", [halve_resolution, compress_jpeg, upscale_image, np.fliplr])
def test_nearest_neighbor_of_transformed_image_is_its_original(images, transform):
    original_features = np.array([compute_features(image) for image in images])
    transformed_features = np.array([compute_features(transform(image)) for image in images])
    scale = original_features.std(axis=0) + 0.01
    distances = np.linalg.norm((original_features[:, None] - transformed_features) / scale, axis=2)
    np.testing.assert_array_equal(distances.argmin(axis=1), np.arange(len(images)))
    assert distances.diagonal().mean() < 0.3 * distances.mean()


def test_liveliness_column_separates_flames_from_sunsets(images):
    scores = [compute_named_features(image)["liveliness"] for image in images]
    assert min(scores[:4]) > 0.5
    assert max(scores[4:]) < 0.5


def test_hot_region_isolates_small_flame():
    image = np.full((300, 400, 3), (70, 90, 110), np.uint8)
    image[140:152, 200:208] = (255, 130, 10)
    features = compute_named_features(image)
    assert features["hot_red"] > 2.5 * features["picture_red"]
