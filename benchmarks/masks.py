"""Segmentation speed against a per-pixel scikit-learn baseline, and memory on a 24-megapixel panorama."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import cv2
import numpy as np
from skimage.color import rgb2gray, rgb2lab
from skimage.feature import local_binary_pattern
from sklearn.cluster import KMeans
from sklearn.kernel_ridge import KernelRidge
from threadpoolctl import threadpool_limits

from benchmarks.measure import FLAMELAB, get_data_directory, measure_command, measure_cpu_time, print_result
from fire.api import train
from fire.datasets.dataset import read_mask_dataset
from fire.detection.cascade import get_pretrained_path
from fire.inference.model import SegmentationModel
from fire.io.images import read_image, write_image
from fire.pipelines.registry import load_model
from fire.vision.warps import warp_mirror

FRAME_COUNT = 20
BASELINE_FRAME_COUNT = 3
BASELINE_CLUSTER_COUNT = 4
BASELINE_SAMPLE_COUNTS = (200, 500)  # the training set size of `paper`, and a more typical one
PANORAMA_SIDE = 4900


def segment_baseline(image: np.ndarray, sample_count: int) -> np.ndarray:
    """Segment `image` by a direct scikit-learn implementation of the paper's method."""
    colors = rgb2lab(image)[..., 1:].reshape(-1, 2)
    patterns = local_binary_pattern((255 * rgb2gray(image)).astype(np.uint8), 8, 1, "uniform")
    features = np.column_stack([colors, patterns.ravel()])
    clusters = KMeans(BASELINE_CLUSTER_COUNT, random_state=0).fit(colors)
    is_flame = clusters.labels_ == clusters.cluster_centers_.sum(axis=1).argmax()
    sample_indices = np.random.default_rng(0).choice(len(features), sample_count, replace=False)
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / 128).fit(
        features[sample_indices], 2.0 * is_flame[sample_indices] - 1
    )
    return np.concatenate([ridge.predict(block) for block in np.array_split(features, 16)]) > 0


def benchmark_speed(models: dict[str, Path], frames: list[np.ndarray]) -> None:
    baseline_frames = frames[:: FRAME_COUNT // BASELINE_FRAME_COUNT + 1]

    def segment_frames(sample_count: int) -> list[np.ndarray]:
        return [segment_baseline(frame, sample_count) for frame in baseline_frames]

    baseline_seconds = {
        count: measure_cpu_time(partial(segment_frames, count), 1) / len(baseline_frames)
        for count in BASELINE_SAMPLE_COUNTS
    }
    print_result(
        "scikit-learn, by training samples",
        **{f"ms_{count}": 1e3 * seconds for count, seconds in baseline_seconds.items()},
    )
    for method, path in models.items():
        segment = cast(SegmentationModel, load_model(path)).segment
        durations = [measure_cpu_time(partial(segment, frame)) for frame in frames]
        mean_seconds = float(np.mean(durations))
        speedups = {f"speedup_{count}": seconds / mean_seconds for count, seconds in baseline_seconds.items()}
        print_result(
            f"{method}, 640x480",
            ms=1e3 * mean_seconds,
            max_ms=1e3 * max(durations),
            fps=1 / mean_seconds,
            **speedups,
        )


def benchmark_memory(models: dict[str, Path], frame: np.ndarray, directory: Path) -> None:
    panorama = cv2.resize(warp_mirror(frame), (PANORAMA_SIDE, PANORAMA_SIDE))
    for extension in ("jpg", "png"):
        write_image(file := directory / f"panorama.{extension}", panorama)
        for method, path in models.items():
            command = [FLAMELAB, "predict", path, file]
            seconds, megabytes = measure_command([*command, "--masks", directory / method / extension])
            print_result(f"{method}, 24-megapixel {extension}", seconds=seconds, peak_mb=megabytes)


def main() -> None:
    cv2.setNumThreads(1)
    paths = read_mask_dataset(get_data_directory() / "masks").get_paths()
    frames = [cv2.resize(read_image(path), (640, 480)) for path in paths[:: len(paths) // FRAME_COUNT + 1]]
    with TemporaryDirectory() as temporary_directory, threadpool_limits(1):
        directory = Path(temporary_directory)
        write_image(directory / "images/frame.png", frames[0])
        models = {"paper": directory / "paper.safetensors", "full": get_pretrained_path("masks-full")}
        train("masks", directory / "images", method="paper").save(models["paper"])
        # Memory is measured first, because a child inherits its parent's peak RSS.
        benchmark_memory(models, frames[0], directory)
        benchmark_speed(models, frames)


if __name__ == "__main__":
    main()
