"""5-fold accuracy of the shapes pipeline on color images and silhouettes, with a background-only control."""

import cv2
import numpy as np
import pandas as pd

from benchmarks.accuracy.cross_validation import (
    compute_accuracy,
    compute_transformed_accuracy,
    extract_features,
    train_folds,
)
from benchmarks.measure import get_data_directory, print_result
from fire.pipelines.shapes.comparison import compute_accuracies
from fire.pipelines.shapes.config import CompareConfig
from fire.pipelines.shapes.training import fit_min_max_scaler


def rotate_and_scale(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rotate `image` by a random angle and scale it by 0.5 to 2, padding with black."""
    height, width = image.shape[:2]
    scale = 2 ** rng.uniform(-1, 1)
    side = int(np.hypot(height, width) * scale) + 4
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), scale)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(image, matrix, (side, side))


def main() -> None:
    for method in ("paper", "full"):
        features = extract_features("shapes", get_data_directory() / "shapes", method)
        folds = [fold for seed in range(3) for fold in train_folds(features, seed)]
        print_result(f"shapes, {method}", accuracy=compute_accuracy(folds))
    controls = pd.concat(
        compute_accuracies(
            {"control": fit_min_max_scaler(training, "background")}, training, test, CompareConfig()
        )
        for _, training, test in folds
    )
    print_result("shapes, background only", **controls[["pnn", "svm"]].mean())

    directory = get_data_directory() / "extra" / "silhouettes"
    for method in ("paper", "full") if directory.is_dir() else ():
        folds = list(train_folds(extract_features("shapes", directory, method), 0))
        print_result(
            f"silhouettes, {method}",
            accuracy=compute_accuracy(folds),
            rotated_and_scaled=compute_transformed_accuracy(rotate_and_scale, folds, directory),
            inverted=compute_transformed_accuracy(lambda image, _: ~image, folds, directory),
        )


if __name__ == "__main__":
    main()
