"""Segment a translucent bottle, and measure the tint of its body independently of pose, cap and label.

A clear bottle has the color of its background, so it is segmented by its edges. All computations use log
intensities, in which a color cast or an exposure change is an offset that cancels in differences.
"""

import cv2
import numpy as np

WORKING_PIXELS = 160 * 120  # the kernel sizes below assume this image size
LOG_INTENSITIES = np.log(np.arange(256, dtype=np.float32) + 8)  # the offset limits noise near black
EDGE_THRESHOLD_RANGE = (0.012, 0.025)  # log contrast
NOISE_MARGIN = 2.5  # minimum ratio of edge contrast to background noise
MIN_AREA_RATIO = 0.2  # relative to the largest edge component
MIN_BACKGROUND_FRACTION = 0.03  # below this, the image border is used as the background
BACKGROUND_GRID_SIZE = 20

HUE_COUNT = 12
AREA_FRACTIONS = (0.9, 0.75, 0.5)  # of the bottle that must have a tint
QUARTILES = (0.25, 0.5, 0.75)
TINT_SCALE = 0.05  # log ratio at which tint features start to saturate
BORDER_FRACTION = 0.3  # of the maximum distance to the mask border; closer pixels may be background
CONTRAST_RANGE = (0.02, 0.3)  # clipping range of the darkness that weights a pixel
SLICE_COUNT = 12
EQUALIZATION_EXPONENT = 0.75  # at 1, a slice with only background would get full weight
MAX_SAMPLE_COUNT = 1500
DARKNESS_WEIGHT = 0.6  # darkness separates brown from clear, but also depends on wall thickness

_HUE_DEGREES = range(0, 360, 360 // HUE_COUNT)
COLUMNS = (
    *(f"tint_{hue}_in_{100 * fraction:.0f}" for hue in _HUE_DEGREES for fraction in AREA_FRACTIONS),
    *(f"hue_{hue}" for hue in _HUE_DEGREES),
    *(f"darkness_{100 * quartile:.0f}" for quartile in QUARTILES),
)
_HUE_ANGLES = np.arange(HUE_COUNT // 2) * (2 * np.pi / HUE_COUNT)
HUE_DIRECTIONS = np.cos(_HUE_ANGLES[:, None] - np.arange(3) * (2 * np.pi / 3))  # orthogonal to gray


def segment_bottle(image: np.ndarray) -> np.ndarray:
    """Segment the bottle as the convex hull of the largest edge components.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        RGB image of about `WORKING_PIXELS` pixels.

    Returns
    -------
    ndarray of bool, shape (height, width)
        All true if `image` has no edges.
    """
    log_image = cv2.LUT(cv2.GaussianBlur(image, (3, 3), 0), LOG_INTENSITIES)
    red, green, blue = cv2.split(cv2.absdiff(log_image, cv2.GaussianBlur(log_image, (9, 9), 1.5)))
    contrast = cv2.max(cv2.max(red, green), blue)
    noise, peak = np.sort(contrast, axis=None)[[int(0.3 * contrast.size), int(0.98 * contrast.size)]]
    edges = contrast > max(np.clip(peak / 4, *EDGE_THRESHOLD_RANGE), min(NOISE_MARGIN * noise, peak / 2))
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    components = cv2.morphologyEx(edges.astype(np.uint8), cv2.MORPH_CLOSE, kernel)
    contours, _ = cv2.findContours(components, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return np.ones(edges.shape, bool)
    min_area = MIN_AREA_RATIO * max(map(cv2.contourArea, contours))
    points = np.concatenate([contour for contour in contours if cv2.contourArea(contour) >= min_area])
    return cv2.fillConvexPoly(np.zeros_like(components), cv2.convexHull(points), 1) > 0


def compute_transmission(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Compute the per-channel log ratio of `image` to its background.

    The background is interpolated smoothly behind `mask`, which compensates for uneven illumination.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
    mask : ndarray of bool, shape (height, width)

    Returns
    -------
    ndarray of float32, shape (height, width, 3)
        0 where the bottle does not attenuate the light.
    """
    log_image = cv2.LUT(image, LOG_INTENSITIES)
    is_background = cv2.dilate(mask.astype(np.uint8), np.ones((5, 5), np.uint8)) == 0
    if is_background.mean() < MIN_BACKGROUND_FRACTION:
        is_background[:] = True
        is_background[4:-4, 4:-4] = False
    brightness = cv2.transform(log_image, np.full((1, 3), 1 / 3))
    reference_brightness = np.sort(brightness[is_background])[int(0.9 * is_background.sum())]
    # Down-weight shadows, which the bottle has tinted.
    weights = is_background * np.exp(4 * np.minimum(brightness - reference_brightness, 0))
    weighted_image = cv2.merge([*(plane * weights for plane in cv2.split(log_image)), weights])
    grid = cv2.resize(weighted_image, (BACKGROUND_GRID_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    narrow_blur, wide_blur = (cv2.GaussianBlur(grid, (0, 0), sigma) for sigma in (1.5, 4))
    smoothed_grid = narrow_blur + 0.05 * wide_blur + 0.002 * grid.mean(axis=(0, 1))
    return log_image - cv2.resize(smoothed_grid[..., :3] / smoothed_grid[..., 3:], mask.shape[::-1])


def compute_tint_features(transmission: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Compute the tint, hue and darkness features of a bottle.

    Tint features saturate, so pale and deep blue are similar. Hue features identify the dominant hue.

    Parameters
    ----------
    transmission : ndarray of shape (height, width, 3)
        Result of `compute_transmission`.
    mask : ndarray of bool, shape (height, width)
        Must not be empty.

    Returns
    -------
    ndarray of shape (len(COLUMNS),)
        Features on comparable scales, which need no standardization.
    """
    tints, darkness = compute_body_color(transmission, mask)
    hues = tints[:, -1] / (tints[:, -1].max() + 2 * TINT_SCALE)
    return np.concatenate([np.tanh(tints / TINT_SCALE).ravel(), hues, DARKNESS_WEIGHT * darkness])


def compute_body_color(transmission: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute quantiles of tint and darkness inside `mask`, which are robust to a cap or a label.

    Parameters
    ----------
    transmission : ndarray of shape (height, width, 3)
        Result of `compute_transmission`.
    mask : ndarray of bool, shape (height, width)
        Must not be empty.

    Returns
    -------
    tints : ndarray of shape (HUE_COUNT, len(AREA_FRACTIONS))
        Non-negative projection on each hue (red, through green, to blue) that each area fraction reaches.
    darkness : ndarray of shape (len(QUARTILES),)
        Quartiles of the negative mean log transmission.
    """
    distances = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1].ravel()
    indices = np.flatnonzero(mask)
    indices = indices[np.linspace(0, len(indices) - 1, min(len(indices), MAX_SAMPLE_COUNT)).astype(int)]
    pixels = transmission.reshape(-1, 3)[indices].T
    centrality = np.minimum(distances[indices], BORDER_FRACTION * distances.max()).astype(float)
    darkness = -pixels.mean(axis=0)
    weights = compute_pixel_weights(darkness, centrality, *np.divmod(indices, mask.shape[1]))
    # The upper quantiles of a hue are the negated lower quantiles of the opposite hue: sort only half.
    quantiles = np.append(1 - np.array(AREA_FRACTIONS), AREA_FRACTIONS)
    lower, upper = np.hsplit(_compute_weighted_quantiles(HUE_DIRECTIONS @ pixels, weights, quantiles), 2)
    darkness_quartiles = _compute_weighted_quantiles(darkness[None], centrality, np.array(QUARTILES))[0]
    return np.maximum(np.vstack([lower, -upper]), 0), darkness_quartiles


def compute_pixel_weights(
    darkness: np.ndarray, prior: np.ndarray, y: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """Weight pixels by how likely they are to belong to the body of the bottle.

    The body absorbs light, so background, highlights and white labels get low weights. A dark label is a band
    across the major axis, so the total weights of the slices along that axis are partly equalized.

    Parameters
    ----------
    darkness : ndarray of shape (pixel_count,)
        Negative mean log transmission.
    prior : ndarray of shape (pixel_count,)
        Initial positive weights.
    y, x : ndarray of shape (pixel_count,)
        Pixel coordinates.

    Returns
    -------
    ndarray of shape (pixel_count,)
    """
    weights = prior * np.clip(darkness, *CONTRAST_RANGE)
    points = x - x.mean() + 1j * (y - y.mean())
    positions = (points * np.exp(-0.5j * np.angle(points @ points))).real
    bins = ((positions - positions.min()) * (SLICE_COUNT / (np.ptp(positions) + 1))).astype(int)
    gains = np.bincount(bins, prior)[bins] / np.bincount(bins, weights)[bins]
    return weights * gains**EQUALIZATION_EXPONENT


def _compute_weighted_quantiles(values: np.ndarray, weights: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Compute `np.quantile(method="inverted_cdf")` of each row of `values`, three times faster."""
    order = values.argsort(axis=1)
    ranks = np.array([cdf.searchsorted(quantiles * cdf[-1]) for cdf in weights[order].cumsum(axis=1)])
    row_indices = np.arange(len(values))[:, None]
    return values[row_indices, order[row_indices, ranks]]
