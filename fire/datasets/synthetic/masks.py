"""Synthetic images with flame masks, and the paper's distractors: reflections, screens and red cloth."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from fire.datasets.synthetic import rendering
from fire.io.images import write_image
from fire.vision.warps import warp_fisheye, warp_mirror

HEIGHT, WIDTH = 144, 192
WARPS = (np.asarray, warp_mirror, np.asarray, warp_fisheye)
DISTRACTORS = ("reflection", "screen", "cloth")
NEGATIVE_INTERVAL = 8  # one image in this many has no flame


def generate_dataset(directory: Path, file_count: int, seed: int) -> None:
    """Write images to `images` and their masks to `masks`; half are panoramas or fisheye images.

    Parameters
    ----------
    directory : Path
        Output directory.
    file_count : int
        Number of images.
    seed : int
        Random seed; equal seeds give identical files.
    """
    for index in range(file_count):
        rng = np.random.default_rng([seed, index])
        has_flame = index % NEGATIVE_INTERVAL != NEGATIVE_INTERVAL - 2
        image, mask = render_scene(rng, DISTRACTORS[index % len(DISTRACTORS)], has_flame)
        warp = WARPS[index % len(WARPS)]
        write_image(directory / "images" / f"{index:04}.jpg", warp(image))
        write_image(directory / "masks" / f"{index:04}.png", warp(mask))


def render_scene(rng: Generator, distractor: str, has_flame: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Render an image and its flame mask.

    Parameters
    ----------
    rng : Generator
    distractor : {"reflection", "screen", "cloth"}
        Flame-colored content that is not part of the mask.
    has_flame : bool, default=True

    Returns
    -------
    image : ndarray of uint8, shape (HEIGHT, WIDTH, 3)
    mask : ndarray of bool, shape (HEIGHT, WIDTH)
    """
    canvas = rendering.render_background(rng, HEIGHT, WIDTH, rng.uniform(0.4, 1))
    if distractor == "screen":
        top, left = rng.integers(5, (HEIGHT // 2, WIDTH - 50))
        canvas[top : top + 32, left : left + 44] = 0.05
        screen = canvas[top + 3 : top + 29, left + 3 : left + 41]
        screen[:] = (0.5, 0.7, 0.95)
        alpha = 3 * rendering.generate_noise(rng, 26, 38, 14, 1)
        rendering.blend_color(screen, alpha, rng.uniform((0.8, 0.5, 0.3), (0.95, 0.8, 0.6)))
    elif distractor == "cloth":
        rendering.create_red_object(rng, HEIGHT, WIDTH)(canvas, 0)
        canvas *= 0.8
    mask, floor_y = np.zeros((HEIGHT, WIDTH), bool), rng.uniform(0.6, 0.75)
    if has_flame:
        size, origin = rng.uniform(0.25, 0.55), (rng.uniform(0.2, 0.8), floor_y)
        mask = rendering.create_flame(rng, HEIGHT, WIDTH, size, origin)(canvas, 0)
    if distractor == "reflection":
        floor_row = int((floor_y + 0.05) * HEIGHT) + 3
        reflection = cv2.blur(canvas[floor_row - 1 :: -1][: HEIGHT - floor_row], (3, 7))
        canvas[floor_row:] += rng.uniform(0.25, 0.45) * (reflection - canvas[floor_row:])
    return rendering.simulate_camera(canvas, rng), mask
