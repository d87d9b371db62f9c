"""Measure, clean up and draw the connected components of a boolean mask."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from fire.vision.resize import normalize_image

CYAN, GREEN = (0, 220, 255), (60, 255, 60)  # distinct from every flame color
OVERLAY_ALPHA = 0.25

Panorama = Literal["none", "ring", "strip"]
"""ring: a centered mirror or vertical fisheye image. strip: an image whose width spans 360 degrees."""


class Region(NamedTuple):
    """A connected component of a mask.

    Attributes
    ----------
    left, top, right, bottom : int
        Bounding box in pixels; `right` and `bottom` are exclusive. `right` exceeds the image width if the
        component crosses the seam of a strip panorama.
    area : int
        Pixel count.
    x, y : float
        Centroid in pixels.
    bearing : float or None
        Degrees in [0, 360), clockwise from the top of a ring or rightward from the center of a strip.
    """

    left: int
    top: int
    right: int
    bottom: int
    area: int
    x: float
    y: float
    bearing: float | None


def regions(mask: np.ndarray, panorama: Panorama = "none") -> list[Region]:
    """Find the 8-connected components of `mask`.

    Parameters
    ----------
    mask : ndarray of bool, shape (height, width)
    panorama : {"none", "ring", "strip"}, default="none"
        Projection used to compute bearings.

    Returns
    -------
    list of Region
        Components in order of decreasing area.

    Examples
    --------
    >>> regions(np.array([[0, 0, 0], [0, 0, 1], [0, 0, 0]], bool), "ring")
    [Region(left=2, top=1, right=3, bottom=2, area=1, x=2.0, y=1.0, bearing=90.0)]
    """
    height, width = mask.shape
    # Roll a strip to start at an empty column, so that a component on the seam is not split.
    shift = int(mask.any(axis=0).argmin()) if panorama == "strip" else 0
    rolled_mask = np.roll(mask, -shift, axis=1) if shift else mask
    _, _, stats, centroids = cv2.connectedComponentsWithStats(rolled_mask.astype(np.uint8))
    components = []
    for (left, top, dx, dy, area), (x, y) in zip(stats[1:].tolist(), centroids[1:].tolist(), strict=True):
        left, x = (left + shift) % width, (x + shift) % width
        bearing = _compute_bearing(x - (width - 1) / 2, y - (height - 1) / 2, width, panorama)
        components.append(Region(left, top, left + dx, top + dy, area, x, y, bearing))
    return sorted(components, key=lambda region: -region.area)


def detect_panorama(image: np.ndarray) -> Panorama:
    """Detect a ring panorama: a centered disk on a black background.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)

    Returns
    -------
    {"ring", "none"}
        A strip is indistinguishable from an ordinary image, and gives "none".
    """
    scene_mask = normalize_image(image, 128 * 128).scene_mask
    if scene_mask.sum() < 100:
        return "none"
    y, x = (np.arange(size) - (size - 1) / 2 for size in scene_mask.shape)
    radii = np.hypot(y[:, None], x)
    disk_radius = np.quantile(radii[scene_mask], 0.995)
    is_outside, is_rim = radii > 1.05 * disk_radius, (radii > 0.8 * disk_radius) & (radii < disk_radius)
    return "ring" if is_outside.mean() > 0.1 and scene_mask[is_rim].mean() > 0.75 else "none"


def keep_seeded_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Keep the components of `mask` that contain a pixel of `seeds`.

    Parameters
    ----------
    mask, seeds : ndarray of bool, shape (height, width)

    Returns
    -------
    ndarray of bool, shape (height, width)
    """
    label_count, labels = cv2.connectedComponents(mask.view(np.uint8))
    is_seeded = np.zeros(label_count, bool)
    is_seeded[labels[seeds & mask]] = True
    return is_seeded.take(np.asarray(labels, np.int32))


def close_mask(mask: np.ndarray, diameter: int) -> np.ndarray:
    """Apply a morphological closing to `mask`.

    Parameters
    ----------
    mask : ndarray of bool, shape (height, width)
    diameter : int
        Diameter of the disk-shaped structuring element, in pixels.

    Returns
    -------
    ndarray of bool, shape (height, width)
    """
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, kernel).view(bool)


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Fill the holes of every component of `mask`.

    Parameters
    ----------
    mask : ndarray of bool, shape (height, width)

    Returns
    -------
    ndarray of bool, shape (height, width)
    """
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), contours, -1, 1, cv2.FILLED).view(bool)


def draw_overlay(image: np.ndarray, mask: np.ndarray, boxes: Iterable[Sequence[Any]] = ()) -> np.ndarray:
    """Draw `mask`, its contours and `boxes` on a copy of `image`.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
    mask : ndarray of bool, shape (height, width)
    boxes : iterable of sequences, default=()
        Each starts with left, top, right and bottom, in pixels.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
    """
    blend_matrix = np.column_stack([(1 - OVERLAY_ALPHA) * np.eye(3), OVERLAY_ALPHA * np.array(CYAN)])
    tinted_image = cv2.copyTo(cv2.transform(image, blend_matrix), mask.astype(np.uint8), image.copy())
    overlay = draw_contours(tinted_image, mask, CYAN)
    for left, top, right, bottom, *_ in boxes:
        cv2.rectangle(overlay, (left, top), (right - 1, bottom - 1), GREEN, _get_line_width(image))
    return overlay


def draw_contours(image: np.ndarray, mask: np.ndarray, color: tuple[int, int, int]) -> np.ndarray:
    """Draw the contours of `mask` on a copy of `image`.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
    mask : ndarray of bool, shape (height, width)
    color : tuple of int
        RGB line color.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
    """
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(image.copy(), contours, -1, color, _get_line_width(image))


def _get_line_width(image: np.ndarray) -> int:
    return max(1, max(image.shape[:2]) // 400)


def _compute_bearing(dx: float, dy: float, width: int, panorama: Panorama) -> float | None:
    if panorama == "none":
        return None
    return float(np.degrees(np.arctan2(dx, -dy)) if panorama == "ring" else 360 * dx / width) % 360
