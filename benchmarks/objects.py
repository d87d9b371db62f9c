"""The speed of bottles and shapes: features against a scikit-image baseline, and `flamelab train`."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks import baseline_features
from benchmarks.measure import FLAMELAB, get_data_directory, measure_command, measure_cpu_time, print_result
from fire.io.images import read_image
from fire.pipelines.registry import get_pipeline

BASELINES = {
    ("bottles", "paper"): baseline_features.compute_bottle_planes,
    ("bottles", "full"): baseline_features.compute_bottle_tint,
    ("shapes", "paper"): baseline_features.compute_shape_moments,
    ("shapes", "full"): baseline_features.compute_shape_descriptors,
}


def time_features(compute_features: Callable[[np.ndarray], np.ndarray], images: list[np.ndarray]) -> float:
    """Return the CPU milliseconds of `compute_features` per image."""
    return 1e3 * measure_cpu_time(lambda: list(map(compute_features, images)), repeats=5) / len(images)


def benchmark_features() -> None:
    cv2.setNumThreads(1)
    for (name, method), baseline in BASELINES.items():
        paths = sorted((get_data_directory() / name).rglob("*.jpg"))[::8]
        images = [cv2.resize(read_image(path), (320, 240)) for path in paths]
        pipeline = get_pipeline(name)
        extractor = pipeline.create_extractor(method, pipeline.config_class())
        ms, baseline_ms = time_features(extractor.compute_features, images), time_features(baseline, images)
        title = f"{name}, {method}: a 320x240 image"
        print_result(title, ms=ms, scikit_image_ms=baseline_ms, speedup=baseline_ms / ms)


def benchmark_training() -> None:
    for pipeline, name in (("bottles", "bottles"), ("shapes", "shapes"), ("shapes", "extra/silhouettes")):
        if (dataset_directory := get_data_directory() / name).is_dir():
            with TemporaryDirectory() as directory:
                command = [FLAMELAB, "train", pipeline, dataset_directory, "--out", Path(directory, "model")]
                seconds, megabytes = measure_command(command, env=os.environ | {"FLAMELAB_CACHE": directory})
            print_result(f"flamelab train on {name}, empty cache", seconds=seconds, peak_mb=megabytes)


def main() -> None:
    benchmark_features()
    benchmark_training()


if __name__ == "__main__":
    main()
