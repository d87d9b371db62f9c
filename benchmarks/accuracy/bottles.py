"""5-fold accuracy of the bottles pipeline, on random splits and with products held out."""

from pathlib import Path

import numpy as np

from benchmarks.accuracy.cross_validation import (
    Fold,
    Transform,
    compute_accuracy,
    compute_transformed_accuracy,
    extract_features,
    train_folds,
)
from benchmarks.measure import get_data_directory, print_result
from fire.pipelines.bottles.comparison import compare_with_untuned

SEEDS = range(5)

TRANSFORMS: dict[str, Transform] = {
    "color_cast": lambda image, rng: (image * rng.uniform(0.7, 1, 3)).astype(np.uint8),
    "clipping_cast": lambda image, rng: (image * rng.uniform(0.85, 1.15, 3)).clip(0, 255).astype(np.uint8),
    "half_brightness": lambda image, _: image // 2,
    "rotated": lambda image, rng: np.rot90(image[::-1], rng.integers(1, 4)).copy(),
}


def compute_untuned_accuracy(runs: list[list[Fold]]) -> float:
    folds = [fold for run in runs for fold in run]
    scores = [compare_with_untuned(*fold, untuned_c=1)["untuned"] for fold in folds]
    return float(np.average(scores, weights=[len(test.values) for _, _, test in folds]))


def main() -> None:
    for directory in filter(
        Path.is_dir, (get_data_directory() / name for name in ("bottles", "extra/glass"))
    ):
        for method in ("paper", "full"):
            features = extract_features("bottles", directory, method)
            for split, grouped in ("random splits", False), ("products held out", True):
                runs = [list(train_folds(features, seed, grouped)) for seed in SEEDS]
                scores = [compute_accuracy(folds) for folds in runs]
                metrics = {
                    "mean": np.mean(scores),
                    "worst_seed": min(scores),
                    "untuned": compute_untuned_accuracy(runs),
                }
                print_result(f"{directory.name}, {method}, {split}", **metrics)
            transformed_scores = {
                name: compute_transformed_accuracy(transform, runs[0], directory)
                for name, transform in TRANSFORMS.items()
            }
            print_result("  first seed, transformed test images", original=scores[0], **transformed_scores)


if __name__ == "__main__":
    main()
