"""Motion features of a flame-colored patch.

Optical flow explains the rigid motion of lamps, cars and people. Signs and reflections change in brightness
but keep their edges. A flame continuously produces new detail, which leaves a large flow residual ("churn"
in the column names).
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from fire.vision.motion import MotionPatch, score_flame_color

COLUMNS = (
    *("churn_peak", "churn_total", "churn_steadiness", "edge_twist", "shape_variety"),
    *("reversal", "rise", "drift", "hue_spread"),
)
HIGH_PASS_SIZE = 9  # pixels; larger structures are treated as illumination
POOLING_SIZE = 15  # pixels over which the residual is averaged
NOISE_FLOOR = 4  # gray levels


def compute_features(motion_patch: MotionPatch) -> np.ndarray:
    """Compute the motion features of `motion_patch`.

    Parameters
    ----------
    motion_patch : MotionPatch
        Result of `track_motion_patch`.

    Returns
    -------
    ndarray of shape (len(COLUMNS),)
        Ratios are regularized, so that an empty patch gives values near 0.
    """
    gray = _apply_to_stack(lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), motion_patch.patches)
    color_scores = _apply_to_stack(_score_flame_pixels, motion_patch.patches)
    flow, predicted = _compute_optical_flow(gray)
    intensities = gray.astype(np.float32)
    detail, changes, weights = _apply_high_pass(intensities), np.diff(intensities, axis=0), color_scores[1:]

    residuals = np.abs(_apply_high_pass(intensities[1:] - predicted))
    residual_sums = (residuals * weights).sum(axis=(1, 2))
    median_residual = _pool_temporal_median(np.maximum(residuals - NOISE_FLOOR, 0) * weights)
    motion_weights = weights * (np.minimum(np.abs(np.diff(detail, axis=0)) / 20, 1) + np.float32(0.02))
    focus = motion_weights * cv2.resize(median_residual / (median_residual.max() + 0.01), gray.shape[:0:-1])

    (dx, dy), (predicted_dx, predicted_dy) = map(_compute_gradients, (intensities[1:], predicted))
    cross_products = np.abs(dx * predicted_dy - dy * predicted_dx)
    norm_products = np.sqrt((dx**2 + dy**2) * (predicted_dx**2 + predicted_dy**2))
    reversals = np.minimum(np.abs(changes[1:]), np.abs(changes[:-1])) * (changes[1:] * changes[:-1] < 0)
    flow_x, flow_y = flow[..., 0].copy(), flow[..., 1].copy()
    speed = _compute_mean(np.sqrt(flow_x**2 + flow_y**2), motion_weights) + 0.3
    red, green, blue = (motion_patch.patches[1:, ..., channel].astype(np.float32) for channel in range(3))
    hue = (green - blue + 5) / np.maximum(red - blue + 5, 20)
    features = [
        np.log1p(_pool_temporal_median(residuals * weights).max()),
        np.log1p(median_residual.sum()),
        (np.sort(residual_sums)[len(residual_sums) // 4] + 1) / (residual_sums.mean() + 50),
        _compute_mean(cross_products, focus) / (_compute_mean(norm_products, focus) + 5),
        _compute_unexplained_variance(detail * np.sqrt(color_scores.mean(axis=0))),
        _compute_mean(reversals, weights[1:]) / (_compute_mean(np.abs(changes), weights) + 1),
        -_compute_mean(flow_y, motion_weights) / speed,
        abs(_compute_mean(flow_x, motion_weights)) / speed,
        _compute_mean(np.abs(hue - _compute_mean(hue, motion_weights)), motion_weights),
    ]
    return np.array(features)


def _apply_to_stack(operation: Callable[[np.ndarray], np.ndarray], patches: np.ndarray) -> np.ndarray:
    """Call `operation` once on the vertical concatenation of `patches`."""
    return operation(patches.reshape(-1, *patches.shape[2:])).reshape(patches.shape[:3])


def _score_flame_pixels(image: np.ndarray) -> np.ndarray:
    """Score flame colors in [0, 1], including adjacent white pixels: the overexposed core of a flame."""
    scores, red = score_flame_color(image), cv2.extractChannel(image, 0)
    core = cv2.min(cv2.dilate(scores, np.ones((5, 5), np.uint8)), cv2.addWeighted(red, 6, red, 0, -1200))
    return cv2.max(scores, core) * np.float32(1 / 255)


def _compute_optical_flow(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the (x, y) flow between consecutive patches, and each earlier patch warped by that flow."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(1)
    no_array: Any = None  # OpenCV's type stubs require an array for optional arguments
    backward_flow = np.array([estimator.calc(gray[i + 1], gray[i], no_array) for i in range(len(gray) - 1)])
    grid = np.dstack([*np.indices(gray.shape[1:], np.float32)[::-1]])
    warped_patches = [
        cv2.remap(patch, grid + flow, no_array, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for patch, flow in zip(gray, backward_flow, strict=False)
    ]
    return -backward_flow, np.array(warped_patches, np.float32)


def _apply_high_pass(patches: np.ndarray) -> np.ndarray:
    return patches - np.array([cv2.blur(patch, (HIGH_PASS_SIZE, HIGH_PASS_SIZE)) for patch in patches])


def _compute_gradients(patches: np.ndarray) -> list[np.ndarray]:
    return [np.array([cv2.Sobel(patch, -1, dx, 1 - dx, scale=1 / 8) for patch in patches]) for dx in (1, 0)]


def _pool_temporal_median(patches: np.ndarray) -> np.ndarray:
    """Downsample `patches` and take the median over time, which suppresses passing lights."""
    return np.median([cv2.blur(patch, (POOLING_SIZE, POOLING_SIZE))[2::4, 2::4] for patch in patches], axis=0)


def _compute_unexplained_variance(patches: np.ndarray) -> float:
    """Compute the variance fraction beyond two principal components; it is near 0 for a blinking sign."""
    deviations = (patches - patches.mean(axis=0)).reshape(len(patches), -1)
    eigenvalues = np.linalg.eigvalsh(deviations @ deviations.T)
    return eigenvalues[:-2].sum() / (eigenvalues.sum() + 2000)


def _compute_mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.vdot(values, weights) / (weights.sum() + 5))
