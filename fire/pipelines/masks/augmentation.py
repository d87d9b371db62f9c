"""Training augmentations, which simulate conditions that a few training videos lack.

Each takes an RGB uint8 image (height, width, 3) and a boolean mask (height, width), and returns new ones.
"""

import cv2
import numpy as np
from numpy.random import Generator

from fire.vision.resize import resize_mask
from fire.vision.warps import warp_fisheye, warp_mirror

WARP_PROBABILITY = 0.12

ImageAndMask = tuple[np.ndarray, np.ndarray]


def reframe_randomly(
    image: np.ndarray, mask: np.ndarray, void: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Apply one random crop, downscale or panoramic warp to `image`, `mask` and `void`."""
    if rng.random() < WARP_PROBABILITY:
        warp = (warp_mirror, warp_fisheye)[rng.integers(2)]
        return warp(image), warp(mask), warp(void)
    height, width = mask.shape
    zoom = np.exp(rng.uniform(np.log(0.55), np.log(2.5)))
    size = (max(1, round(width * min(zoom, 1))), max(1, round(height * min(zoom, 1))))
    if zoom > 1:
        y, x = divmod(rng.choice(np.flatnonzero(mask) if mask.any() else mask.size), width)
        top, left = int(y * (1 - 1 / zoom)), int(x * (1 - 1 / zoom))
        window = np.s_[top : top + int(height / zoom) + 1, left : left + int(width / zoom) + 1]
        image, mask, void = image[window], mask[window], void[window]
    return cv2.resize(image, size), resize_mask(mask, size[::-1]), resize_mask(void, size[::-1])


def shift_colors(image: np.ndarray, mask: np.ndarray, rng: Generator) -> ImageAndMask:
    """Randomize the white balance, saturation and exposure of `image`."""
    saturation = rng.uniform(0.6, 1.25)
    color_matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.6, 0.3, 0.1])
    gains = np.exp(rng.normal(0, 0.06, 3)) * rng.uniform(0.9, 1.35)
    return cv2.transform(image, gains[:, None] * color_matrix), mask


def overexpose_flame(image: np.ndarray, mask: np.ndarray, rng: Generator) -> ImageAndMask:
    """Overexpose the pixels in `mask`, add an unlabelled glow, and darken the rest with probability 0.5."""
    linear = np.square(image / np.float32(255))
    alpha = cv2.blur(mask.astype(np.float32), (3, 3))
    crosstalk = np.eye(3)
    crosstalk[np.tril_indices(3, -1)] = rng.uniform((0.03, 0.005, 0), (0.2, 0.08, 0.3))
    flame = cv2.transform(linear, crosstalk * np.exp(rng.uniform(0, 2.2)))
    kernel_size = (2 * int(rng.uniform(0.1, 0.5) * np.sqrt(mask.sum())) + 5,) * 2
    glow = cv2.blur(cv2.blur(alpha, kernel_size), kernel_size) * (
        0.15 + 2 * cv2.cvtColor(linear, cv2.COLOR_RGB2GRAY)
    )
    color = rng.uniform((1, 0.08, 0.01), (1, 0.3, 0.06)) * rng.uniform(0, 2) ** 2
    ambient_gain = float(rng.choice([1, rng.uniform(0.05, 0.6)]))
    linear = cv2.blendLinear(flame, linear * ambient_gain, alpha, 1 - alpha)
    linear += cv2.merge([glow * level for level in color.tolist()])
    return cv2.convertScaleAbs(np.sqrt(np.abs(linear)), alpha=255), mask


def add_smoke(image: np.ndarray, mask: np.ndarray, rng: Generator) -> ImageAndMask:
    """Blend `image` with a smoke color at a spatially varying opacity."""
    opacity = cv2.resize(rng.random((4, 5), np.float32) * rng.uniform(0.3, 0.8), mask.shape[::-1])
    color = rng.uniform(20, 220) * rng.uniform((1, 0.85, 0.7), (1, 1, 1.05))
    smoke = cv2.merge([np.full(mask.shape, level, np.uint8) for level in color.astype(int)])
    return cv2.blendLinear(smoke, image, opacity, 1 - opacity), mask


def warp_to_panorama(image: np.ndarray, mask: np.ndarray, rng: Generator) -> ImageAndMask:
    """Apply the catadioptric mirror warp to `image` and `mask`; `rng` is unused."""
    return warp_mirror(image), warp_mirror(mask)


def make_hard_negative(image: np.ndarray, mask: np.ndarray, rng: Generator) -> ImageAndMask:
    """Erase the pixels in `mask` and shift `image` toward flame colors; return it with an empty mask."""
    dilated_mask = cv2.dilate(mask.view(np.uint8), np.ones((15, 15), np.uint8))
    background = cv2.copyTo(np.zeros_like(image), dilated_mask, image.copy())
    background = cv2.copyTo(cv2.flip(background, -1), dilated_mask, background)
    channel_order = rng.permutation(3) if rng.random() < 0.5 else np.arange(3)
    saturation = rng.uniform(1, 2.5)
    color_matrix = (saturation * np.eye(3) + (1 - saturation) / 3)[channel_order]
    color_cast = rng.uniform(0, 1.3) * np.array([0, rng.uniform(0.2, 0.6), 1])
    gains = np.exp(-color_cast) * rng.uniform(1, 1.7)
    gammas = np.exp(rng.uniform(0, 0.6) * np.array([-0.5, 0.3, 1]))
    lookup_table = (255 * (np.arange(256) / 255)[:, None] ** gammas).astype(np.uint8)
    return cv2.LUT(
        cv2.transform(background, gains[:, None] * color_matrix), lookup_table[None]
    ), np.zeros_like(mask)


AUGMENTATIONS = (shift_colors, overexpose_flame, add_smoke, warp_to_panorama, make_hard_negative)
