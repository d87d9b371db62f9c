import cv2
import numpy as np
import pytest

from fire.io.images import read_image
from tests.support.cross_validation import compute_accuracy, extract_features, train_folds

pytestmark = pytest.mark.acceptance


def require_directory(directory):
    if not directory.is_dir():
        pytest.skip(f"{directory} is missing")
    return directory


def apply_color_cast(image, rng):
    return (image * rng.uniform(0.7, 1, 3)).astype(np.uint8)


def rotate_and_scale(image, rng):
    height, width = image.shape[:2]
    scale = 2 ** rng.uniform(-1, 1)
    side = int(np.hypot(height, width) * scale) + 4
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), scale)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(image, matrix, (side, side))


def compute_transformed_accuracy(transform, folds, directory):
    rng, is_correct = np.random.default_rng(0), []
    for model, test in folds:
        images = [transform(read_image(directory / file), rng) for file in test.index["file"]]
        is_correct.extend(test.labels == [prediction["label"] for prediction in model.predict(images)])
    return np.mean(is_correct)


@pytest.mark.parametrize(
    ("name", "grouped", "min_accuracy"),
    [("bottles", False, 0.98), ("bottles", True, 0.92), ("extra/glass", True, 0.95)],
)
def test_bottles_accuracy_is_robust_to_color_cast(real_data_directory, name, grouped, min_accuracy):
    directory = require_directory(real_data_directory / name)
    folds = list(train_folds(extract_features("bottles", directory, "full"), grouped))
    assert compute_accuracy(folds) >= min_accuracy
    assert compute_transformed_accuracy(apply_color_cast, folds, directory) >= min_accuracy - 0.02


def test_shapes_accuracy_on_aircraft_and_cars(real_data_directory):
    features = extract_features("shapes", require_directory(real_data_directory / "shapes"), "full")
    assert compute_accuracy(train_folds(features)) >= 0.99


def test_silhouette_accuracy_is_robust_to_rotation_and_scale(real_data_directory):
    directory = require_directory(real_data_directory / "extra/silhouettes")
    folds = [next(train_folds(extract_features("shapes", directory, "full")))]
    assert compute_accuracy(folds) >= 0.93
    assert compute_transformed_accuracy(rotate_and_scale, folds, directory) >= compute_accuracy(folds) - 0.02
