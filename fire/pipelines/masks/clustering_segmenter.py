"""The method `paper` (BGKM-KELM): cluster an image's colors, then fit a kernel ELM to the cluster labels.

Pixels have few distinct feature values, so fitting uses the distinct values, weighted by their counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fire.models.expansion import Kernel
from fire.models.granules import ClusteringResult, bisect_clusters, count_granules
from fire.models.ridge import solve_exact_weights
from fire.pipelines.masks.config import PaperConfig
from fire.vision.blobs import close_mask, fill_holes, keep_seeded_components
from fire.vision.color import compute_heat_map, compute_peak_heat
from fire.vision.resize import NormalizedImage
from fire.vision.texture import LBP_CODE_COUNT, compute_uniform_lbp

BIN_WIDTH = 4  # Lab units
BIN_COUNT = 256 // BIN_WIDTH
LBP_SCALE = 0.5  # Lab units per LBP code step
MIN_GRANULE_FRACTION = 0.005
MAX_ITERATIONS = 10
MIN_RED = 110
MIN_CORE_RED = 200
MIN_CLUSTER_HEAT = 0.1  # of a flame cluster's mean, as a fraction of the image's peak heat
MIN_SEED_HEAT = 0.75  # of a flame region's maximum, as a fraction of the image's peak heat
CLOSING_DIAMETER = 7

Clusterer = Callable[[np.ndarray, np.ndarray, PaperConfig], ClusteringResult]
FitPredict = Callable[[np.ndarray, np.ndarray, np.ndarray, PaperConfig], np.ndarray]


@dataclass(frozen=True)
class ColorHistogram:
    """The nonempty bins of a 2D histogram of the Lab channels a and b."""

    codes: np.ndarray  # the bin of each pixel
    unique_codes: np.ndarray
    points: np.ndarray  # the (a, b) center of each of `unique_codes`
    counts: np.ndarray

    @classmethod
    def from_lab(cls, lab: np.ndarray, indices: np.ndarray) -> ColorHistogram:
        """Bin the pixels at the flat `indices` of the uint8 image `lab`."""
        a, b = (plane.take(indices).astype(np.intp) // BIN_WIDTH for plane in cv2.split(lab)[1:])
        codes = a * BIN_COUNT + b
        counts = np.bincount(codes)
        unique_codes = np.flatnonzero(counts)
        return cls(codes, unique_codes, _decode_colors(unique_codes), counts[unique_codes].astype(float))


def find_bright_pixels(view: NormalizedImage) -> np.ndarray:
    """Return the flat indices of the pixels of `view` whose red level exceeds `MIN_RED`."""
    return np.flatnonzero(cv2.extractChannel(view.image, 0) > MIN_RED)


def choose_cluster_count(points: np.ndarray, counts: np.ndarray, config: PaperConfig) -> int:
    """Return the granule count of `points`, weighted by `counts`, clipped to the range in `config`."""
    count = count_granules(points, counts, config.similarity, MIN_GRANULE_FRACTION, config.max_clusters)
    return max(config.min_clusters, count)


def run_granular_k_means(points: np.ndarray, counts: np.ndarray, config: PaperConfig) -> ClusteringResult:
    """Cluster `points` of shape (point_count, 2), weighted by `counts`, with bisecting granular k-means."""
    cluster_count = choose_cluster_count(points, counts, config)
    return bisect_clusters(points, counts, cluster_count, config.split, MAX_ITERATIONS)


def predict_with_kernel_elm(X: np.ndarray, y: np.ndarray, X_new: np.ndarray, config: PaperConfig) -> Any:
    """Fit a kernel ELM to the rows `X` and the boolean labels `y`, and predict the labels of `X_new`."""
    kernel = Kernel("rbf", config.sigma)
    weights = solve_exact_weights(kernel(X, X), 2.0 * y - 1, np.full(len(X), config.c))
    return kernel(X_new.astype(np.float32), X.astype(np.float32)) @ weights.astype(np.float32) > 0


def segment_image(
    view: NormalizedImage,
    config: PaperConfig,
    cluster: Clusterer = run_granular_k_means,
    classify: FitPredict = predict_with_kernel_elm,
) -> np.ndarray:
    """Return the boolean HxW flame mask of `view`; the comparisons replace `cluster` or `classify`."""
    mask = np.zeros_like(view.scene_mask)
    lab = cv2.cvtColor(view.image, cv2.COLOR_RGB2LAB)
    heat_map, indices = compute_heat_map(view.image, lab), find_bright_pixels(view)
    peak_heat = compute_peak_heat(heat_map)
    if peak_heat < config.min_heat or not len(indices):
        return mask

    histogram = ColorHistogram.from_lab(lab, indices)
    labels = cluster(histogram.points, histogram.counts, config).labels
    excess_heat = np.bincount(histogram.codes, heat_map.take(indices) - MIN_CLUSTER_HEAT * peak_heat)
    is_flame_cluster = np.bincount(labels, excess_heat[histogram.unique_codes]) > 0
    is_flame_color = np.zeros(BIN_COUNT**2, bool)
    is_flame_color[histogram.unique_codes] = is_flame_cluster[labels]

    codes = histogram.codes * LBP_CODE_COUNT + compute_uniform_lbp(cv2.extractChannel(lab, 0)).take(indices)
    mask.flat[indices] = _classify_codes(codes, is_flame_color, config, classify).take(codes)
    mask = close_mask(keep_seeded_components(mask, heat_map > MIN_SEED_HEAT * peak_heat), CLOSING_DIAMETER)
    # An overexposed core is white, so its (a, b) values do not identify it.
    return mask & view.scene_mask | fill_holes(mask) & (cv2.extractChannel(view.image, 0) > MIN_CORE_RED)


def _classify_codes(
    codes: np.ndarray, is_flame_color: np.ndarray, config: PaperConfig, classify: FitPredict
) -> np.ndarray:
    """Return a flame lookup table for the color and LBP `codes`, fitted to a class-balanced sample."""
    counts = np.bincount(codes)
    unique_codes = np.flatnonzero(counts)
    color_codes, lbp_codes = np.divmod(unique_codes, LBP_CODE_COUNT)
    y = is_flame_color[color_codes]
    if y.any() and not y.all():
        X = np.column_stack([_decode_colors(color_codes), LBP_SCALE * lbp_codes])
        classes, size = (np.flatnonzero(y), np.flatnonzero(~y)), config.samples // 2
        train = np.hstack([rows[_sample_by_count(counts[unique_codes[rows]], size)] for rows in classes])
        y = classify(X[train], y[train], X, config)
    predictions = np.zeros(len(counts), bool)
    predictions[unique_codes] = y
    return predictions


def _sample_by_count(counts: np.ndarray, max_count: int) -> np.ndarray:
    """Sample up to `max_count` indices systematically by sqrt(`counts`), to include rare colors."""
    cumulative = np.sqrt(counts).cumsum()
    return np.unique(np.searchsorted(cumulative, (np.arange(max_count) + 0.5) / max_count * cumulative[-1]))


def _decode_colors(codes: np.ndarray) -> np.ndarray:
    return np.column_stack(np.divmod(codes, BIN_COUNT)) * BIN_WIDTH + (BIN_WIDTH - 1) / 2 - 128
