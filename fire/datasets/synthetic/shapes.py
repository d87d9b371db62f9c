"""Synthetic silhouettes of aircraft, boats, cars and rockets, at any angle and size, in either polarity."""

from pathlib import Path

import cv2
import numpy as np

from fire.io.images import write_image

IMAGE_SIZE = 128
SUBPIXEL_BITS = 4
VERTICES = {  # x y pairs, within a circle of radius 10
    "aircraft": "9 0  7 1  2 1  -2 8  -4 8  -2 1  -6 1  -8 4  -9 3  -8 0  -9 -3  -8 -4  -6 -1  -2 -1  -4 -8"
    "  -2 -8  2 -1  7 -1",
    "boat": "-8 3  -1 3  -1 2  -6 2  0 -9  6 2  1 2  1 3  9 3  5 7  -6 7",
    "car": "-9 2  -9 -1  -6 -1  -4 -4  2 -4  5 -1  9 0  9 2  7 2  6 4  4 4  3 2  -3 2  -4 4  -6 4  -7 2",
    "rocket": "10 0  6 2  -3 2  -7 5  -8 5  -7 1  -9 2  -9 -2  -7 -1  -8 -5  -7 -5  -3 -2  6 -2",
}


def generate_dataset(directory: Path, file_count: int, seed: int) -> None:
    """Write silhouettes to one subdirectory per class.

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
        label, rng = list(VERTICES)[index % len(VERTICES)], np.random.default_rng([seed, index])
        write_image(directory / label / f"{index:04}.png", render_silhouette(label, rng))


def render_silhouette(label: str, rng: np.random.Generator) -> np.ndarray:
    """Render a randomly perturbed, scaled and rotated silhouette.

    Parameters
    ----------
    label : str
        A key of `VERTICES`.
    rng : Generator

    Returns
    -------
    ndarray of uint8, shape (IMAGE_SIZE, IMAGE_SIZE)
    """
    vertices = np.array(VERTICES[label].split(), float).reshape(-1, 2)
    vertices = (vertices + rng.normal(0, 0.35, vertices.shape)) * rng.uniform(0.85, 1.1, 2)
    points = (vertices @ (1, 1j)) * rng.uniform(0.022, 0.036) * np.exp(2j * np.pi * rng.random())
    coordinates = (np.column_stack([points.real, points.imag]) + rng.uniform(0.45, 0.55, 2)) * IMAGE_SIZE
    background, foreground = rng.permutation([rng.integers(0, 60), rng.integers(190, 256)]).tolist()
    image = np.full((IMAGE_SIZE, IMAGE_SIZE), background, np.uint8)
    polygon = (coordinates * 2**SUBPIXEL_BITS).astype(np.int32)
    return cv2.fillPoly(image, [polygon], foreground, cv2.LINE_AA, SUBPIXEL_BITS)
