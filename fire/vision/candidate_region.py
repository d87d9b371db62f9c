"""Segment candidate flame regions by color, track them, and compute their shape and motion features.

References
----------
Gao, Peng and Xu: the RGB-YCbCr color rule.
Hu, Wang, Huang and Ma: the six static and dynamic features in `COLUMNS`.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

COLUMNS = ("circularity", "corners", "red_to_green", "area_change", "edge_jitter", "flicker")
EMPTY_FEATURES = (1.0, 0, 0, 0, 0, 0)  # equal to those of a static disk

MIN_CONTOUR_LENGTH = 8  # pixels
MAX_BLOB_COUNT = 8  # per frame
ACTIVITY_WINDOW = 15  # pixels over which mask changes are attributed to a contour
CORNER_STEP = 4  # contour pixels on each side of a corner
MIN_AREA_CHANGE = 0.02  # smaller relative changes are noise
AREA_OFFSET = 200  # pixels added to the denominator of an area change, since small blobs are noisy
RATIO_OFFSET = 10  # pixels added to both terms of an area ratio, so that small blobs give about 1


class Blob(NamedTuple):
    """A connected component in one frame.

    Attributes
    ----------
    contour : ndarray of int, shape (point_count, 2)
        x and y of the outer contour.
    mask : ndarray of bool, shape (height, width)
        The component with its holes filled.
    """

    contour: np.ndarray
    mask: np.ndarray


def segment_flame_color(image: np.ndarray) -> np.ndarray:
    """Select the pixels with Y and Cr above the image means, Cb below the image mean, and R above G.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)

    Returns
    -------
    ndarray of bool, shape (height, width)

    Examples
    --------
    >>> segment_flame_color(np.array([[[255, 160, 0], [0, 0, 90]]], np.uint8))
    array([[ True, False]])
    """
    ycrcb_image = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
    mean_y, mean_cr, mean_cb = np.array(cv2.sumElems(ycrcb_image)[:3]) / (image.shape[0] * image.shape[1])
    bounds = np.array([(int(mean_y) + 1, int(mean_cr) + 1, 0), (255, 255, int(np.ceil(mean_cb)) - 1)])
    is_in_range = cv2.inRange(ycrcb_image, bounds[0], bounds[1]) > 0
    return is_in_range & (cv2.extractChannel(image, 0) > cv2.extractChannel(image, 1))


def segment_candidate_region(image: np.ndarray, min_red: int, min_red_minus_blue: int) -> np.ndarray:
    """Restrict `segment_flame_color` to bright, saturated pixels.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
    min_red, min_red_minus_blue : int
        Inclusive thresholds, from 0 to 255.

    Returns
    -------
    ndarray of bool, shape (height, width)
    """
    red, _, blue = cv2.split(image)
    mask = (red >= min_red) & (cv2.subtract(red, blue) >= min_red_minus_blue)
    return mask & segment_flame_color(image) if mask.any() else mask


def find_largest_contour(mask: np.ndarray) -> np.ndarray:
    """Find the outer contour of `mask` that encloses the largest area.

    Parameters
    ----------
    mask : ndarray of bool, shape (height, width)

    Returns
    -------
    ndarray of int32, shape (point_count, 2)
        x and y of every contour pixel; empty if `mask` is empty.
    """
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=cv2.contourArea).reshape(-1, 2) if contours else np.empty((0, 2), np.int32)


def compute_circularity(mask: np.ndarray) -> float:
    """Compute 4 pi area / perimeter^2 of the largest contour of `mask`.

    Parameters
    ----------
    mask : ndarray of bool, shape (height, width)

    Returns
    -------
    float
        In [0, 1], since area and perimeter are of the same polygon. 0 for a point, a line or an empty mask.

    Examples
    --------
    >>> round(compute_circularity(np.ones((9, 9), bool)), 4)
    0.7854
    """
    if len(contour := find_largest_contour(mask)) < 3:
        return 0.0
    return 4 * np.pi * cv2.contourArea(contour) / cv2.arcLength(contour, closed=True) ** 2


def track_blob(masks: Sequence[np.ndarray]) -> list[Blob | None]:
    """Track one blob through `masks`.

    The track starts at the blob whose contour changes most, so that a static lamp does not hide a flame. It
    continues with the blob of largest overlap or, if none overlaps, with the nearest blob.

    Parameters
    ----------
    masks : sequence of ndarray of bool, shape (height, width)

    Returns
    -------
    list of Blob or None
        One item per mask; None where the mask has no blob.
    """
    change_counts = np.diff(masks, axis=0).sum(axis=0, dtype=np.uint8).astype(np.float32)
    # The offset selects the longest contour if nothing changes.
    activity = cv2.blur(change_counts, (ACTIVITY_WINDOW,) * 2, borderType=cv2.BORDER_CONSTANT) + 1e-3
    track: list[Blob | None] = []
    tracked_blob = None
    for blobs in map(_find_blobs, masks):
        if blobs and tracked_blob is None:
            tracked_blob = max(blobs, key=lambda blob: activity[blob.contour[:, 1], blob.contour[:, 0]].sum())
        elif blobs and tracked_blob is not None:
            tracked_blob = _match_blob(tracked_blob, blobs)
        track.append(tracked_blob if blobs else None)
    return track


def compute_features(
    frames: Sequence[np.ndarray], frame_rate: float, min_red: int, min_red_minus_blue: int
) -> np.ndarray:
    """Compute the static and dynamic features of the tracked candidate region.

    Parameters
    ----------
    frames : sequence of ndarray of uint8, shape (height, width, 3)
    frame_rate : float
        Frames per second.
    min_red, min_red_minus_blue : int
        Thresholds of `segment_candidate_region`.

    Returns
    -------
    ndarray of shape (len(COLUMNS),)
        `corners` is log(1 + count), `red_to_green` and `edge_jitter` are log ratios, `area_change` is the
        square root of the median relative change, and `flicker` is in hertz. `EMPTY_FEATURES` if no frame has
        a candidate region.
    """
    masks = np.array([segment_candidate_region(frame, min_red, min_red_minus_blue) for frame in frames])
    left, top, width, height = cv2.boundingRect(masks.view(np.uint8).max(axis=0))
    crop = np.s_[top : top + height + 1, left : left + width + 1]  # for speed
    track = track_blob([mask[crop] for mask in masks])
    detections = [(frame[crop], blob) for frame, blob in zip(frames, track, strict=True) if blob]
    if not detections:
        return np.array(EMPTY_FEATURES)
    blobs = [blob for _, blob in detections]
    areas = np.array([np.count_nonzero(blob.mask) for blob in blobs])
    area_changes = np.diff(areas) / (np.maximum(areas[1:], areas[:-1]) + AREA_OFFSET)
    circularity = np.mean([compute_circularity(blob.mask) for blob in blobs])
    corners = np.log1p(np.mean([count_sharp_corners(blob.contour) for blob in blobs]))
    color_ratio = np.mean([_compute_red_green_ratio(frame, blob.mask, min_red) for frame, blob in detections])
    area_change = np.sqrt(np.median(np.abs(area_changes))) if len(area_changes) else 0
    flicker = compute_flicker_frequency(area_changes, frame_rate * len(detections) / len(frames))
    return np.array([circularity, corners, color_ratio, area_change, _compute_edge_jitter(blobs), flicker])


def count_sharp_corners(contour: np.ndarray) -> int:
    """Count the convex corners of `contour` with an angle below 90 degrees.

    Parameters
    ----------
    contour : ndarray of int, shape (point_count, 2)
        Points in the order of `cv2.findContours`.

    Returns
    -------
    int
    """
    indices = np.arange(len(contour))
    backward = contour.take(indices - CORNER_STEP, 0, mode="wrap") - contour
    forward = contour.take(indices + CORNER_STEP, 0, mode="wrap") - contour
    is_convex = backward[:, 0] * forward[:, 1] >= backward[:, 1] * forward[:, 0]
    is_sharp = ((backward * forward).sum(axis=1) > 0) & is_convex
    return int(np.count_nonzero(is_sharp & ~is_sharp[indices - 1]))


def compute_flicker_frequency(area_changes: np.ndarray, frame_rate: float) -> float:
    """Estimate the oscillation frequency of an area from the sign changes of `area_changes`.

    Parameters
    ----------
    area_changes : ndarray of shape (frame_count - 1,)
        Relative changes between consecutive frames.
    frame_rate : float
        Frames per second.

    Returns
    -------
    float
        Frequency in hertz.

    Examples
    --------
    >>> compute_flicker_frequency(np.array([0.1, 0.1, -0.1, -0.1, 0.1, 0.1, -0.1, -0.1, 0.1]), 10)
    2.5
    """
    is_increasing = area_changes[np.abs(area_changes) > MIN_AREA_CHANGE] > 0
    return float(np.count_nonzero(np.diff(is_increasing)) / 2 * frame_rate / max(len(area_changes) - 1, 1))


def _compute_red_green_ratio(image: np.ndarray, mask: np.ndarray, threshold: int) -> float:
    """Compute the log ratio of the areas of `mask` in which red and green reach `threshold`."""
    areas = [np.count_nonzero(mask & (cv2.extractChannel(image, channel) >= threshold)) for channel in (0, 1)]
    return np.log((areas[0] + RATIO_OFFSET) / (areas[1] + RATIO_OFFSET))


def _compute_edge_jitter(blobs: Sequence[Blob]) -> float:
    """Compute the log ratio of the changed areas in the upper and lower halves of `blobs`."""
    upper_area = lower_area = RATIO_OFFSET
    for pair in pairwise(blobs):
        center_row = round(sum(blob.contour[:, 1].min() + blob.contour[:, 1].max() + 1 for blob in pair) / 4)
        is_changed = pair[0].mask ^ pair[1].mask
        upper_area += int(np.count_nonzero(is_changed[:center_row]))
        lower_area += int(np.count_nonzero(is_changed[center_row:]))
    return np.log(upper_area / lower_area)


def _find_blobs(mask: np.ndarray) -> list[Blob]:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    long_contours = (contour for contour in contours if len(contour) >= MIN_CONTOUR_LENGTH)
    return [
        Blob(contour[:, 0], cv2.drawContours(np.zeros(mask.shape, np.uint8), [contour], 0, 1, -1).view(bool))
        for contour in sorted(long_contours, key=cv2.contourArea)[-MAX_BLOB_COUNT:]
    ]


def _match_blob(previous_blob: Blob, blobs: list[Blob]) -> Blob:
    overlaps = [np.count_nonzero(blob.mask & previous_blob.mask) for blob in blobs]
    if max(overlaps):
        return blobs[np.argmax(overlaps)]
    center = previous_blob.contour.mean(axis=0)
    return min(blobs, key=lambda blob: np.hypot(*blob.contour.mean(axis=0) - center))
