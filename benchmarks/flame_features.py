"""Decoding and feature extraction per method, against a scikit-image baseline and the networks."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.stats import moment
from skimage import color, feature, io, measure

from benchmarks.measure import get_data_directory, measure_cpu_time, print_result
from fire.detection.cascade import classify_sources, resolve_model_names
from fire.pipelines.flames.config import FeatureConfig
from fire.pipelines.flames.features import NETWORKS, create_extractor


def segment_baseline_region(image: np.ndarray) -> np.ndarray:
    luma, blue, red = np.moveaxis(color.rgb2ycbcr(image), -1, 0)
    return (luma > luma.mean()) & (blue < blue.mean()) & (red > red.mean()) & (image[..., 0] > image[..., 1])


def compute_baseline_features(image: np.ndarray, region: np.ndarray) -> np.ndarray:
    if not region.any():
        return np.zeros(8)
    luma = np.rint(image @ [0.299, 0.587, 0.114]).astype(np.uint8)
    blob = max(measure.regionprops(measure.label(region)), key=lambda blob: blob.area)
    perimeter = max(measure.perimeter(blob.image_filled), 1)
    # Pixels outside the region get an extra gray level, whose row and column are then dropped.
    levels = np.where(region, luma // 16, 16)
    counts = feature.graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 17, symmetric=True)
    counts = counts[:16, :16].sum(axis=3, keepdims=True)
    texture = [
        feature.graycoprops(counts, name).item() for name in ("ASM", "entropy", "correlation", "contrast")
    ]
    intensities = luma[region].astype(float)
    circularity = 4 * np.pi * blob.area_filled / perimeter**2
    return np.array(
        [intensities.mean(), intensities.std(), np.cbrt(moment(intensities, 3)), circularity, *texture]
    )


def extract_baseline(path: Path) -> np.ndarray:
    image = io.imread(path)
    return compute_baseline_features(image, segment_baseline_region(image))


def time_extraction(method: str, paths: list[Path]) -> float:
    """Return the CPU milliseconds per image to decode `paths` and extract the features of `method`."""
    extractor = create_extractor(method, FeatureConfig())
    repeats = 1 if method in NETWORKS else 3
    return 1e3 * measure_cpu_time(lambda: extractor.extract_batch(paths), repeats) / len(paths)


def main() -> None:
    paths = sorted((get_data_directory() / "flames").rglob("*.jpg"))[::14]
    baseline_ms = 1e3 * measure_cpu_time(lambda: [extract_baseline(path) for path in paths]) / len(paths)
    paper_ms, full_ms = time_extraction("paper", paths), time_extraction("full", paths)
    print_result("paper", ms=paper_ms, scikit_image_ms=baseline_ms, speedup=baseline_ms / paper_ms)
    print_result("full", ms=full_ms)
    print_result("hybrid", ms=time_extraction("hybrid", paths))
    pretrained_seconds = measure_cpu_time(partial(classify_sources, paths, resolve_model_names("full")))
    print_result("pretrained model, file to score", ms=1e3 * pretrained_seconds / len(paths))
    if find_spec("torch"):
        for method in NETWORKS:
            network_ms = time_extraction(method, paths[:8])
            print_result(method, ms=network_ms, ratio_to_full=network_ms / full_ms)


if __name__ == "__main__":
    main()
