"""Resize images and masks, and normalize exposure."""

from typing import NamedTuple

import cv2
import numpy as np

CLIPPED_FRACTION = 0.0005  # of the pixels may exceed the white point
MAX_GAIN = 4.0  # a higher gain amplifies only noise
MAX_BORDER_INTENSITY = 10


class NormalizedImage(NamedTuple):
    """An image with normalized size and exposure.

    Attributes
    ----------
    image : ndarray of uint8, shape (height, width, 3)
    scene_mask : ndarray of bool, shape (height, width)
        False on black pixels, such as the border of a panorama or fisheye image.
    """

    image: np.ndarray
    scene_mask: np.ndarray


def downscale_image(image: np.ndarray, max_pixels: int) -> np.ndarray:
    """Downscale `image` to about `max_pixels` pixels, preserving the aspect ratio.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width) or (height, width, 3)
    max_pixels : int

    Returns
    -------
    ndarray of uint8
        `image` itself if it has at most `max_pixels` pixels.
    """
    scale = (max_pixels / (image.shape[0] * image.shape[1])) ** 0.5
    if scale >= 1:
        return image
    height, width = (min(max_pixels, max(1, round(size * scale))) for size in image.shape[:2])
    # INTER_AREA is several times faster at a factor of exactly 2; below that INTER_LINEAR is as accurate.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize `mask` with bilinear interpolation.

    Parameters
    ----------
    mask : ndarray of bool, shape (height, width)
    shape : tuple of int
        Output height and width; further elements are ignored.

    Returns
    -------
    ndarray of bool, shape ``shape[:2]``
    """
    if mask.shape == shape[:2]:
        return mask
    intensities = downscale_image(mask.astype(np.uint8) * 255, shape[0] * shape[1])
    return cv2.resize(intensities, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR) > 127


def normalize_image(image: np.ndarray, max_pixels: int) -> NormalizedImage:
    """Downscale `image`, and scale its white point to 255 with a gain of at most `MAX_GAIN`.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
    max_pixels : int
        Approximate maximum pixel count of the result.

    Returns
    -------
    NormalizedImage
    """
    image = downscale_image(image, max_pixels)
    red, green, blue = cv2.split(image)
    brightness = cv2.max(cv2.max(red, green), blue)
    histogram = cv2.calcHist([brightness], [0], None, [256], [0, 256]).ravel()
    white_point = 255 - int(np.searchsorted(histogram[::-1].cumsum(), CLIPPED_FRACTION * brightness.size))
    gain = 255 / max(white_point, 255 / MAX_GAIN)
    return NormalizedImage(cv2.convertScaleAbs(image, alpha=gain), brightness > MAX_BORDER_INTENSITY / gain)
