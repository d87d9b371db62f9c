"""Flame color scores and color space conversion.

The scores are continuous, so they change little when an image is resized or compressed. "Heat" is a score
of similarity to flame color, as in the parameter `min_heat`; it is not a temperature.
"""

import cv2
import numpy as np


def apply_ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Map `values` linearly to [0, 1], with clipping.

    Parameters
    ----------
    values : ndarray of float
    start, end : float
        Values that map to 0 and to 1. `start` may exceed `end`.

    Returns
    -------
    ndarray of float, with the shape of `values`

    Examples
    --------
    >>> apply_ramp(np.array([0.0, 3.0, 9.0]), 2, 4)
    array([0. , 0.5, 1. ])
    """
    scaled_values = values - start
    scaled_values *= 1 / (end - start)
    return scaled_values.clip(0, 1, out=scaled_values)


def score_warm_hue(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Score hues as 1 from red to yellow, decreasing to 0 toward green and magenta.

    Parameters
    ----------
    red, green, blue : ndarray of float, shape (height, width)
        Channels in [0, 1].

    Returns
    -------
    ndarray of float, shape (height, width)
    """
    return apply_ramp(red - green, -0.04, 0.04) * apply_ramp(green - blue, -0.08, 0.04)


def compute_flame_heat(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Score RGB colors as 1 for bright orange, and 0 for white, gray, black and cool hues.

    Parameters
    ----------
    red, green, blue : ndarray of float, shape (height, width)
        Channels in [0, 1].

    Returns
    -------
    ndarray of float, shape (height, width)
    """
    warmth = score_warm_hue(red, green, blue) * np.maximum(red - blue, 0)
    return warmth * red * apply_ramp(red, 0.2, 0.9) * np.sqrt(apply_ramp(green - blue, -0.1, 0.25))


def compute_local_contrast(values: np.ndarray, window_size: tuple[int, int]) -> np.ndarray:
    """Subtract the local mean from `values`, and clip negative results to 0.

    Parameters
    ----------
    values : ndarray of float, shape (height, width)
    window_size : tuple of int
        Width and height of the averaging window, in pixels.

    Returns
    -------
    ndarray of float, shape (height, width)
    """
    return np.maximum(values - cv2.blur(values, window_size), 0)


def compute_heat_map(image: np.ndarray, lab_image: np.ndarray) -> np.ndarray:
    """Score Lab colors as about 0 for white and 200 for bright orange.

    The score increases with a* and b*, is capped toward green and magenta, and decreases for dark pixels.

    Parameters
    ----------
    image, lab_image : ndarray of uint8, shape (height, width, 3)
        The same image in RGB and in OpenCV's 8-bit Lab.

    Returns
    -------
    ndarray of float32, shape (height, width)
    """
    a, b = (cv2.extractChannel(lab_image, channel) - np.float32(128) for channel in (1, 2))
    red = cv2.extractChannel(image, 0).astype(np.float32)
    return np.minimum(2.2 * a + b, 4 * np.minimum(a + 33, b)) + 0.45 * (red - 255)


def compute_peak_heat(heat_map: np.ndarray) -> float:
    """Compute the maximum 3x3 mean of `heat_map`, which is robust to single-pixel noise.

    Parameters
    ----------
    heat_map : ndarray of float32, shape (height, width)

    Returns
    -------
    float
    """
    return float(cv2.blur(heat_map, (3, 3)).max())


def rgb_to_hsi(image: np.ndarray) -> np.ndarray:
    """Convert `image` to the HSI color space, which differs from HSV.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)

    Returns
    -------
    ndarray of float32, shape (height, width, 3)
        Hue (in turns from red), saturation and intensity, in [0, 1]. An undefined hue or saturation is 0.

    References
    ----------
    Gonzalez and Woods, Digital Image Processing, "Converting colors from RGB to HSI".

    Examples
    --------
    >>> rgb_to_hsi(np.array([[[0, 0, 255], [51, 51, 51]]], np.uint8)).astype(float).round(3).tolist()
    [[[0.667, 1.0, 0.333], [0.0, 0.0, 0.2]]]
    """
    red, green, blue = (image[..., channel].astype(np.float32) for channel in range(3))
    channel_sum = red + green + blue
    # Equal to the arccos form, without its division by zero and its loss of precision near red.
    hue = np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue) / (2 * np.pi)
    saturation = (channel_sum - 3 * np.minimum(np.minimum(red, green), blue)) / np.maximum(channel_sum, 1)
    return np.dstack([hue + (hue < 0), saturation, channel_sum / 765])
