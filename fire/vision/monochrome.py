"""Detect grayscale and night-vision images, in which color-based fire models cannot find a flame."""

from collections import deque

import cv2
import numpy as np

WORKING_SIDE = 160
CELL_SIDE = 8  # averaging over cells removes chroma noise
# Chroma is the distance from gray in 8-bit (Cr, Cb) units.
MAX_TINT = 12.0
MAX_CELL_CHROMA = 0.7  # at the 90th percentile, after the tint is subtracted
MIN_SPOT_CHROMA = 12.0
CLIPPED_LEVEL = 230  # highlights lose their tint to clipping
MIN_SPOT_AREA = 2
MAX_OVERLAY_FRACTION = 0.25
MIN_TEXT_ASPECT_RATIO = 2.0
MAX_TEXT_HEIGHT = 22  # at the working size: two lines of a caption, dilated
MARGIN_FRACTION = 0.15  # of the height; cameras draw clocks and logos at the top and bottom
TINT_CELL_SIDE = 16  # pixels, with a short side of at most 320; removes the errors of chroma subsampling
MIN_TINT_SLOPE, MAX_TINT_SLOPE = 0.1, 0.5  # chroma per level of intensity; a flame on black has more
MAX_MEDIAN_TINT_ERROR, MAX_TINT_ERROR = 1.5, 9.0  # 8-bit levels
SCENE_COLOR_ERROR = 5.0  # 8-bit levels; an image with a third of its cells above it has color
MAX_TINT_ERROR_FRACTION = 0.25  # of the range of the chroma
MAX_MEAN_RESIDUAL, MAX_RESIDUAL = 2.5, 10.0  # 8-bit levels that an encoder leaves after a switch to gray
MAX_RESIDUAL_RATIO = 0.45  # of the saturation before the switch
SATURATION_STRIDE, SATURATION_HISTORY_LENGTH = 5, 4  # two measurements per second, for two seconds


class ColorLossDetector:
    """Detect a video's switch to monochrome between key frames.

    Predicted frames keep some chroma until the next key frame, which `is_monochrome` takes for scene color.
    """

    def __init__(self) -> None:
        self.has_lost_color, self._sample_count = False, 0
        self._saturations: deque[float] = deque(maxlen=SATURATION_HISTORY_LENGTH)

    def add_keyframe(self) -> None:
        """Discard the state, because a key frame has no residual chroma."""
        self.has_lost_color, self._sample_count = False, 0
        self._saturations.clear()

    def add_sample(self, image: np.ndarray) -> None:
        """Update `has_lost_color` with the next RGB uint8 `image` of a video sampled at 10 fps."""
        self._sample_count += 1
        if self._sample_count % SATURATION_STRIDE != 1:
            return
        _, errors, intensity_range = _fit_linear_tint(image)
        saturation = float(errors.mean()) / max(intensity_range, 1)  # unchanged when the lights dim
        has_dropped = saturation < MAX_RESIDUAL_RATIO * max(self._saturations, default=0)
        is_residual = bool(errors.mean() <= MAX_MEAN_RESIDUAL and errors.max() <= MAX_RESIDUAL)
        self.has_lost_color = is_residual and (has_dropped or self.has_lost_color)
        self._saturations.append(saturation)


def is_monochrome(image: np.ndarray) -> bool:
    """Return whether an RGB uint8 HxWx3 image has no scene color.

    Chroma noise, a uniform tint (sepia, or the green or purple of night vision) and colored captions do not
    count as scene color. A colored spot in an untinted scene, such as a small flame, does.
    """
    coefficients, errors, intensity_range = _fit_linear_tint(image)
    if np.mean(errors > SCENE_COLOR_ERROR) > 1 / 3:
        return False  # the common case, without the cost of `_is_gray`
    (red, green, blue), slope = coefficients, float(np.linalg.norm(coefficients))
    is_green = abs(red - blue) < green / 2  # a phosphor screen may be fully saturated
    has_tint = slope >= MIN_TINT_SLOPE and (slope <= MAX_TINT_SLOPE or is_green)
    max_error = min(MAX_TINT_ERROR, MAX_TINT_ERROR_FRACTION * slope * intensity_range)
    is_linear = errors.max() <= max_error and np.median(errors) <= MAX_MEDIAN_TINT_ERROR
    return bool(has_tint and is_linear) or _is_gray(image)


def crop_captions(image: np.ndarray, fraction: float = MARGIN_FRACTION) -> np.ndarray:
    """Return a view of `image` without `fraction` of its height at the top and at the bottom."""
    margin = int(fraction * len(image))
    return image[margin : len(image) - margin]


def _fit_linear_tint(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit chroma to intensity by cell; return the RGB slopes, the cells' errors and the intensity range."""
    if min(image.shape[:2]) > 320:
        image = cv2.resize(image, None, fx=240 / min(image.shape[:2]), fy=240 / min(image.shape[:2]))
    scene = crop_captions(image)
    row_count, column_count = (max(1, side // TINT_CELL_SIDE) for side in scene.shape[:2])
    scene = scene[: row_count * TINT_CELL_SIDE, : column_count * TINT_CELL_SIDE]
    pixels = np.dstack([scene, cv2.inRange(scene, (0, 0, 0), (249, 249, 249))])
    cells = cv2.resize(pixels, (column_count, row_count), interpolation=cv2.INTER_AREA).reshape(-1, 4)
    is_unclipped = cells[:, 3] >= 245  # clipping a channel changes the hue
    cells = cells[is_unclipped, :3] if is_unclipped.mean() > 0.1 else cells[:, :3]
    intensities = cells.mean(axis=1, keepdims=True)
    basis, chroma = np.c_[intensities, np.ones_like(intensities)], cells - intensities
    coefficients = np.linalg.lstsq(basis, chroma)[0]
    return coefficients[0], np.linalg.norm(chroma - basis @ coefficients, axis=1), float(np.ptp(intensities))


def _is_gray(image: np.ndarray) -> bool:
    """Return whether `image` is gray, apart from a slight tint or a green or magenta cast."""
    height, width = (
        CELL_SIDE * max(1, round(min(1, WORKING_SIDE / max(image.shape)) * side / CELL_SIDE))
        for side in image.shape[:2]
    )
    image = cv2.resize(cv2.resize(image, (2 * width, 2 * height)), (width, height))
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb).astype(np.float32) - 128
    cells = _average_cells(pixels).reshape(-1, 3)
    cr, cb = np.median(cells[:, 1:], axis=0)
    tint = np.hypot(cr, cb)
    is_green_or_magenta = abs(cr - cb) < abs(cr + cb) / 3
    if np.percentile(np.hypot(cells[:, 1], cells[:, 2]), 80) > MAX_TINT and not is_green_or_magenta:
        return False
    tolerance = 1 + tint / MAX_TINT  # compression errors grow with the tint
    coefficients = _fit_tint(cells, tolerance * MAX_CELL_CHROMA)
    if coefficients is None:
        return False
    chroma = (pixels[..., 1:] - _expand_luma(pixels[..., 0]) @ coefficients) / tolerance
    chroma[cv2.inRange(image, (CLIPPED_LEVEL,) * 3, (255,) * 3) > 0] = 0
    magnitude = np.hypot(chroma[..., 0], chroma[..., 1])
    median_magnitude = np.median(magnitude)
    is_colored = magnitude > max(MIN_SPOT_CHROMA, 5 * median_magnitude)
    # Dilation joins the characters of a caption and the compression artifacts around them.
    overlay = cv2.dilate(is_colored.astype(np.uint8), np.ones((7, 9), np.uint8))
    if overlay.mean() > MAX_OVERLAY_FRACTION or _has_scene_spot(overlay, is_colored, chroma):
        return False
    is_scene = _average_cells(overlay.astype(np.float32)) == 0
    cell_chroma = np.linalg.norm(_average_cells(chroma)[is_scene], axis=1)
    # Noise shrinks when it is averaged over a cell; scene color does not.
    max_chroma = max(MAX_CELL_CHROMA, 0.7 * median_magnitude)
    return bool(cell_chroma.size and np.percentile(cell_chroma, 90) <= max_chroma)


def _average_cells(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, None, fx=1 / CELL_SIDE, fy=1 / CELL_SIDE, interpolation=cv2.INTER_AREA)


def _expand_luma(luma: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(luma), luma / 128, (luma / 128) ** 2], axis=-1)


def _fit_tint(cells: np.ndarray, max_error: float) -> np.ndarray | None:
    """Fit chroma as a quadratic of luma, without outliers. Return None if most `cells` do not fit."""
    basis, chroma = _expand_luma(cells[:, 0]), cells[:, 1:]
    errors = np.linalg.norm(chroma - np.median(chroma, axis=0), axis=1)
    for _ in range(2):
        inliers = errors <= max(3 * np.median(errors), max_error)
        samples = basis[inliers]
        # The ridge term keeps the fit bounded outside the luma range of the inliers.
        gram = samples.T @ samples + np.diag([0, 0.01, 0.01])
        coefficients = np.linalg.solve(gram, samples.T @ chroma[inliers]).astype(np.float32)
        errors = np.linalg.norm(chroma - basis @ coefficients, axis=1)
        if np.median(errors) > 3 * max_error:
            return None
    return coefficients


def _has_scene_spot(mask: np.ndarray, is_colored: np.ndarray, chroma: np.ndarray) -> bool:
    """Return whether `mask` has a component that is neither a line of text nor a logo in the margin."""
    _, labels, statistics, centroids = cv2.connectedComponentsWithStats(mask)
    for label, (_, _, width, height, _) in enumerate(statistics[1:], 1):
        spot = chroma[is_colored & (labels == label)]
        is_text = height <= min(width / MIN_TEXT_ASPECT_RATIO, MAX_TEXT_HEIGHT)
        if len(spot) < MIN_SPOT_AREA or is_text:
            continue
        cr, cb = spot.mean(axis=0)
        is_orange = 0.5 * cr < -cb < 3.5 * cr
        if is_orange or MARGIN_FRACTION < centroids[label, 1] / len(mask) < 1 - MARGIN_FRACTION:
            return True
    return False
