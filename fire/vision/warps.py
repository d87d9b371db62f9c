"""Simulate panoramic cameras and dim lighting on an image or its mask."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

INNER_RADIUS = 0.25  # fraction of the mirror radius that the camera occludes
HALF_FIELD_OF_VIEW = np.radians(55)  # from the image center to a corner

CoordinateMaps = tuple[np.ndarray, np.ndarray]


def warp_mirror(image: np.ndarray) -> np.ndarray:
    """Warp `image` to the ring of a catadioptric camera, on a black background.

    Parameters
    ----------
    image : ndarray of uint8 or bool, shape (height, width) or (height, width, 3)

    Returns
    -------
    ndarray
        Square, with the dtype of `image`. The top row maps to the outer rim, and the center column points up.
    """
    return _remap_image(image, _build_mirror_maps)


def warp_fisheye(image: np.ndarray) -> np.ndarray:
    """Warp `image` with an equidistant fisheye projection, on a black background.

    Parameters
    ----------
    image : ndarray of uint8 or bool, shape (height, width) or (height, width, 3)

    Returns
    -------
    ndarray
        Square, with the dtype of `image`. The corners of `image` map to the inscribed circle.
    """
    return _remap_image(image, _build_fisheye_maps)


def scale_brightness(image: np.ndarray, gain: float) -> np.ndarray:
    """Multiply the intensities of `image` by `gain`, with saturation.

    Parameters
    ----------
    image : ndarray of uint8
    gain : float

    Returns
    -------
    ndarray of uint8, with the shape of `image`
    """
    return cv2.convertScaleAbs(image, alpha=gain)


def _remap_image(image: np.ndarray, build_maps: Callable[[int, int], CoordinateMaps]) -> np.ndarray:
    if image.dtype == bool:
        return _remap_image(image.astype(np.uint8) * 255, build_maps) > 127
    return cv2.remap(image, *build_maps(*image.shape[:2]), cv2.INTER_LINEAR)


def _build_polar_grid(height: int, width: int) -> CoordinateMaps:
    """Compute each output pixel's radius (1 at the rim) and angle (radians clockwise from the top)."""
    size = min(max(height, width), int(2 * np.sqrt(height * width)))
    offsets = (np.arange(size, dtype=np.float32) - (size - 1) / 2) / (size / 2)
    return np.hypot(offsets, offsets[:, None]), np.arctan2(offsets, -offsets[:, None])


@lru_cache(4)
def _build_mirror_maps(height: int, width: int) -> CoordinateMaps:
    radius, angle = _build_polar_grid(height, width)
    x = (angle / (2 * np.pi) + 0.5) * width - 0.5
    return x.clip(0, width - 1), (1 - radius) / (1 - INNER_RADIUS) * height - 0.5


@lru_cache(4)
def _build_fisheye_maps(height: int, width: int) -> CoordinateMaps:
    radius, angle = _build_polar_grid(height, width)
    source_radius = np.tan(radius.clip(0, 1.1) * HALF_FIELD_OF_VIEW) / np.tan(HALF_FIELD_OF_VIEW)
    distance = source_radius * np.hypot(height, width) / 2
    x, y = (width - 1) / 2 + distance * np.sin(angle), (height - 1) / 2 - distance * np.cos(angle)
    return x.astype(np.float32), y.astype(np.float32)
