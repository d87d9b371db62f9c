"""Estimate camera motion, drop duplicate frames, and track the patch where flame colors change most."""

from collections.abc import Sequence
from itertools import pairwise, repeat
from typing import NamedTuple

import cv2
import numpy as np

GRID_SIZE = 8  # tracked points along each axis
MIN_POINT_COUNT = 8
DUPLICATE_THRESHOLD = 6  # gray levels; re-encoding a frame changes no 4x4 mean by more
PATCH_SIZE = 96  # pixels, for frames about 320 pixels wide
BASELINE_ACTIVITY = 0.2  # gray levels added to every change, so that a static scene also has a maximum

_UNIT_GRID = (np.argwhere(np.ones((GRID_SIZE, GRID_SIZE))).astype(np.float32, order="C") + 0.5) / GRID_SIZE
_KERNEL_3X3 = np.ones((3, 3), np.uint8)


class MotionPatch(NamedTuple):
    """A motion-compensated patch in a sequence of frames.

    Attributes
    ----------
    patches : ndarray of uint8, shape (frame_count, PATCH_SIZE, PATCH_SIZE, 3)
    box : ndarray of shape (4,)
        Left, top, right and bottom in the last frame, as fractions of the frame size.
    """

    patches: np.ndarray
    box: np.ndarray


def estimate_camera_motion(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Estimate the dominant similarity transform from `previous` to `current`.

    Parameters
    ----------
    previous, current : ndarray of uint8, shape (height, width)
        Grayscale frames.

    Returns
    -------
    ndarray of shape (2, 3)
        Affine matrix; the identity if there are fewer than `MIN_POINT_COUNT` inliers.

    Examples
    --------
    >>> frame = cv2.resize(np.random.default_rng(0).integers(256, size=(20, 20), dtype=np.uint8), (120, 120))
    >>> (estimate_camera_motion(frame, np.roll(frame, 3, axis=1)) @ [60, 60, 1]).round().tolist()
    [63.0, 60.0]
    """
    points = _UNIT_GRID * np.array(previous.shape[::-1], np.float32)
    tracked_points, status, _ = cv2.calcOpticalFlowPyrLK(
        previous, current, points, points.copy(), winSize=(11, 11), maxLevel=2, minEigThreshold=5e-4
    )
    if (is_tracked := status.ravel() > 0).sum() >= MIN_POINT_COUNT:
        transform, inliers = cv2.estimateAffinePartial2D(
            points[is_tracked], tracked_points[is_tracked], ransacReprojThreshold=0.7, maxIters=50
        )
        if transform is not None and inliers.sum() >= MIN_POINT_COUNT:
            return transform
    return np.eye(2, 3)


def drop_duplicate_frames(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Drop consecutive near-duplicates from `frames`, since they would lower the measured flicker.

    Parameters
    ----------
    frames : sequence of ndarray of uint8, shape (height, width, 3)

    Returns
    -------
    list of ndarray
        The first frame, and each frame that differs from the last one retained.
    """
    distinct_frames = [frames[0]]
    for frame in frames[1:]:
        difference = cv2.absdiff(frame, distinct_frames[-1])
        # One large difference implies a 4x4 mean above the threshold, which saves the blur.
        is_distinct = difference.max() > 16 * (DUPLICATE_THRESHOLD + 1)
        if is_distinct or cv2.blur(difference, (4, 4)).max() > DUPLICATE_THRESHOLD:
            distinct_frames.append(frame)
    return distinct_frames


def score_flame_color(image: np.ndarray) -> np.ndarray:
    """Score pixels as 255 for bright red to yellow, decreasing toward black, gray, green and magenta.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)

    Returns
    -------
    ndarray of uint8, shape (height, width)

    Examples
    --------
    >>> score_flame_color(np.array([[[255, 160, 0], [255, 255, 255], [90, 40, 0], [150, 255, 0]]], np.uint8))
    array([[255,   0,   0,   0]], dtype=uint8)
    """
    red, green, blue = cv2.split(image)
    brightness, warmth = cv2.addWeighted(red, 2.5, red, 0, -325), cv2.addWeighted(red, 3, blue, -3, -75)
    not_green, not_magenta = cv2.addWeighted(red, 5, green, -5, 255), cv2.addWeighted(green, 5, blue, -5, 200)
    return cv2.min(cv2.min(brightness, warmth), cv2.min(not_green, not_magenta))


def track_motion_patch(frames: Sequence[np.ndarray]) -> MotionPatch:
    """Crop the patch in which flame-colored pixels change most, compensating for camera motion.

    Parameters
    ----------
    frames : sequence of ndarray of uint8, shape (height, width, 3)
        A single frame is treated as a static scene of two frames.

    Returns
    -------
    MotionPatch
    """
    frames = [frames[0]] * 2 if len(frames) == 1 else frames
    height, width = frames[0].shape[:2]
    size = (max(width // 2, 1), max(height // 2, 1))
    small_frames = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames]
    gray_frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in small_frames]
    activity = np.zeros(size[::-1], np.float32)
    transforms = []
    for (previous, current), frame in zip(pairwise(gray_frames), small_frames[1:], strict=True):
        transforms.append(matrix := estimate_camera_motion(previous, current))
        # Pixels that have just entered the frame keep their current value, so their residual is 0.
        aligned = cv2.warpAffine(previous, matrix, size, current.copy(), borderMode=cv2.BORDER_TRANSPARENT)
        color_score = score_flame_color(frame) * np.float32(1 / 255)
        residual = _compute_residual(current, aligned) + np.float32(BASELINE_ACTIVITY)
        activity = cv2.warpAffine(activity, matrix, size) + color_score * residual

    positions = [np.array(cv2.minMaxLoc(cv2.GaussianBlur(activity, (0, 0), PATCH_SIZE / 12))[3], float)]
    for matrix in reversed(transforms):
        positions.append(cv2.invertAffineTransform(matrix) @ [*positions[-1], 1])
    centers = _constrain_centers(2 * np.array(positions[::-1]), np.array([width, height]))
    patches = list(map(cv2.getRectSubPix, frames, repeat((PATCH_SIZE, PATCH_SIZE)), centers.tolist()))
    box = ((centers[-1] + [[-PATCH_SIZE / 2], [PATCH_SIZE / 2]]) / (width, height)).clip(0, 1)
    return MotionPatch(np.array(patches), box.ravel())


def _compute_residual(current: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Compute the difference between `current` and `previous` that no one-pixel shift explains."""
    increase = cv2.subtract(current, cv2.dilate(previous, _KERNEL_3X3))
    return cv2.max(increase, cv2.subtract(cv2.erode(previous, _KERNEL_3X3), current))


def _constrain_centers(centers: np.ndarray, frame_size: np.ndarray) -> np.ndarray:
    """Translate all `centers` so that their patches fit in `frame_size`, then clip any that do not."""
    lower_bound = np.minimum(PATCH_SIZE, frame_size) / 2 - 0.5
    upper_bound = frame_size - 1 - lower_bound
    shift = np.maximum(lower_bound - centers.min(0), 0) - np.maximum(centers.max(0) - upper_bound, 0)
    return np.rint(centers + shift - 0.5).clip(lower_bound - 0.5, upper_bound - 0.5) + 0.5
