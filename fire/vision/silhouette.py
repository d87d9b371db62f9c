"""Extract a binary shape from a grayscale image: the foreground of a silhouette, or an edge map."""

import cv2
import numpy as np

TONE_TOLERANCE = 0.15  # fraction of the difference between the two histogram modes
MIN_PURITY = 0.9  # fraction of a silhouette's interior pixels that are within the tolerance
MIN_AREA_RATIO = 0.02  # relative to the largest component
BACKGROUND_BORDER_FRACTION = 0.9  # a class that covers this much of the image border is the background


def is_silhouette(gray: np.ndarray) -> bool:
    """Test whether `gray` has two uniform tones, allowing for anti-aliasing and compression.

    Parameters
    ----------
    gray : ndarray of uint8, shape (height, width)

    Returns
    -------
    bool
    """
    light_mask = _binarize_image(gray)
    histograms = [_compute_histogram(gray, mask) for mask in (~light_mask, light_mask)]
    if not all(histogram.any() for histogram in histograms):
        return False
    modes = [int(histogram.argmax()) for histogram in histograms]
    tolerance = TONE_TOLERANCE * (modes[1] - modes[0])
    for mask, mode in zip((~light_mask, light_mask), modes, strict=True):
        histogram = _compute_histogram(gray, cv2.erode(mask, np.ones((3, 3), np.uint8)))
        if histogram[np.abs(np.arange(256) - mode) <= tolerance].sum() < MIN_PURITY * histogram.sum():
            return False
    return True


def segment_foreground(gray: np.ndarray) -> np.ndarray:
    """Segment the object in `gray` with Otsu's threshold, in either polarity, and remove small components.

    Parameters
    ----------
    gray : ndarray of uint8, shape (height, width)

    Returns
    -------
    ndarray of bool, shape (height, width)

    Examples
    --------
    >>> image = np.pad(np.full((2, 3), 30, np.uint8), 2, constant_values=200)
    >>> int(segment_foreground(image).sum()), int(segment_foreground(255 - image).sum())
    (6, 6)
    """
    mask = _binarize_image(gray)
    coverage = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() / 255
    if max(coverage, 1 - coverage) >= BACKGROUND_BORDER_FRACTION:
        is_foreground = coverage < 0.5
    else:
        is_foreground = _score_background(mask, coverage) <= _score_background(~mask, 1 - coverage)
    mask = mask if is_foreground else ~mask
    contours, areas = _find_components(mask)
    if len(contours) > 1:
        large_contours = [contours[index] for index in np.flatnonzero(areas >= MIN_AREA_RATIO * areas.max())]
        mask = mask & cv2.drawContours(np.zeros_like(mask), large_contours, -1, 255, cv2.FILLED)
    return mask > 0


def center_shape(mask: np.ndarray, size: int) -> np.ndarray:
    """Normalize the position and scale of the shape in `mask`.

    Parameters
    ----------
    mask : ndarray of bool, shape (height, width)
    size : int
        Side of the output, in pixels.

    Returns
    -------
    ndarray of uint8, shape (size, size)
        The anti-aliased shape, with its centroid at the center, scaled to fit the inscribed disk.
    """
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    if not width:
        return np.zeros((size, size), np.uint8)
    image: np.ndarray = mask[top : top + height, left : left + width].astype(np.uint8) * 255
    moments = cv2.moments(image)
    centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    contours, _ = cv2.findContours(image, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    scale = (size / 2 - 3) / (np.hypot(*(np.concatenate(contours)[:, 0] - centroid).T).max() + 0.5)
    while scale < 1 / 3:  # downsampling is faster than a wide blur
        image, centroid, scale = cv2.pyrDown(_pad_image(image, 2)), (centroid + 2) / 2, scale * 2
    margin = int(2 / scale) + 2
    blurred_image = cv2.GaussianBlur(_pad_image(image, margin), (0, 0), max(0.5 / scale, 0.6))
    transform = np.column_stack([scale * np.eye(2), (size - 1) / 2 - scale * (centroid + margin)])
    return cv2.warpAffine(blurred_image, transform, (size, size))


def detect_edges(gray: np.ndarray, low_threshold: float, high_threshold: float, size: int) -> np.ndarray:
    """Apply histogram equalization, the Canny detector and a median filter to `gray`.

    Parameters
    ----------
    gray : ndarray of uint8, shape (height, width)
    low_threshold, high_threshold : float
        Hysteresis thresholds of the Canny detector.
    size : int
        Side of the median filter, in pixels. Edges are first dilated by as much, or it would erase them.

    Returns
    -------
    ndarray of bool, shape (height, width)
    """
    blurred_image = cv2.GaussianBlur(cv2.equalizeHist(gray), (5, 5), 0)
    edges = cv2.Canny(blurred_image, low_threshold, high_threshold, L2gradient=True)
    return cv2.medianBlur(cv2.dilate(edges, np.ones((size, size), np.uint8)), size) > 0


def _binarize_image(gray: np.ndarray) -> np.ndarray:
    return cv2.threshold(gray, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1]


def _pad_image(image: np.ndarray, margin: int) -> np.ndarray:
    return cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=0)


def _compute_histogram(gray: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return cv2.calcHist([gray], [0], mask, [256], [0, 256]).ravel()


def _score_background(mask: np.ndarray, border_fraction: float) -> float:
    """Score `mask` as background by border coverage, distance from the center and fragmentation."""
    height, width = mask.shape
    moments = cv2.moments(mask)
    x_moment = (moments["m20"] - (width - 1) * moments["m10"]) / moments["m00"] + (width - 1) ** 2 / 4
    y_moment = (moments["m02"] - (height - 1) * moments["m01"]) / moments["m00"] + (height - 1) ** 2 / 4
    areas = _find_components(mask)[1]
    return border_fraction + 10 * (x_moment / width**2 + y_moment / height**2) - areas.max() / areas.sum()


def _find_components(mask: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Find the outer contour and the approximate pixel count of each component of `mask`."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return list(contours), np.array([cv2.contourArea(contour) + len(contour) / 2 for contour in contours])
