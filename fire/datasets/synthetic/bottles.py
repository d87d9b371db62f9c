"""Synthetic images of blue, green and clear bottles, with random caps and labels, under colored light."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from fire.datasets.synthetic.rendering import blend_color, generate_noise, simulate_camera
from fire.io.atomic import write_bytes
from fire.io.images import write_image

HEIGHT, WIDTH = 120, 160
ABSORPTION = {"blue": (0.5, 0.2, 0.02), "green": (0.7, 0.12, 0.6), "clear": (0.05, 0.05, 0.05)}
LABEL_COLORS = ((0.1, 0.25, 0.75), (0.1, 0.55, 0.2), (0.8, 0.12, 0.1), (0.9, 0.9, 0.88), (0.9, 0.7, 0.1))
IMAGES_PER_PRODUCT = 2


def generate_dataset(directory: Path, file_count: int, seed: int) -> None:
    """Write images to one subdirectory per color, and a manifest that groups them by product.

    Parameters
    ----------
    directory : Path
        Output directory.
    file_count : int
        Number of images.
    seed : int
        Random seed; equal seeds give identical files.
    """
    manifest_lines = ["file,label,group"]
    for index in range(file_count):
        product_index = index // IMAGES_PER_PRODUCT
        color = list(ABSORPTION)[product_index % len(ABSORPTION)]
        rng = np.random.default_rng([seed, product_index, index])
        canvas = render_backdrop(rng)
        render_bottle(canvas, ABSORPTION[color], np.random.default_rng([seed, product_index]), rng)
        canvas *= rng.uniform(0.8, 1.1, 3)  # illuminant color
        relative_path = f"{color}/{index:04}.jpg"
        write_image(directory / relative_path, simulate_camera(canvas, rng, noise_std=0.005))
        manifest_lines.append(f"{relative_path},{color},product-{product_index:03}")
    write_bytes(directory / "manifest.csv", "\n".join([*manifest_lines, ""]).encode())


def render_backdrop(rng: Generator) -> np.ndarray:
    """Render an unevenly lit gray background on a new canvas.

    Parameters
    ----------
    rng : Generator

    Returns
    -------
    ndarray of float32, shape (HEIGHT, WIDTH, 3)
    """
    gray = rng.uniform(0.55, 0.85) * (1 + 0.04 * generate_noise(rng, HEIGHT, WIDTH, WIDTH, 1))
    return np.dstack([gray] * 3)


def render_bottle(
    canvas: np.ndarray, absorption: tuple[float, float, float], product_rng: Generator, pose_rng: Generator
) -> np.ndarray:
    """Draw a bottle on `canvas` in place.

    Parameters
    ----------
    canvas : ndarray of shape (height, width, 3)
    absorption : tuple of float
        RGB absorption coefficients of the wall.
    product_rng : Generator
        Source of the shape, cap and label.
    pose_rng : Generator
        Source of the position, size, rotation and highlight.

    Returns
    -------
    ndarray of bool, shape (height, width)
        Mask of the bottle.
    """
    height, width = canvas.shape[:2]
    center = pose_rng.uniform(0.42, 0.58) * width + 1j * pose_rng.uniform(0.42, 0.58) * height
    half_axis = pose_rng.uniform(0.35, 0.5) * height * np.exp(2j * np.pi * pose_rng.random())
    points = (np.arange(width) + 1j * np.arange(height)[:, None] - center) / half_axis
    radius, label_center = product_rng.uniform(0.26, 0.38), product_rng.uniform(-0.45, -0.1)
    profile = np.interp(points.real, (-1, -0.92, 0.35, 0.78), (0.75 * radius, radius, radius, 0.12))
    axial, radial = points.real, points.imag / profile
    mask = (np.abs(axial) < 1) & (np.abs(radial) < 1)
    path_length = product_rng.uniform(0.6, 1.5) * (1 + 1.2 * radial**4) * mask  # longer at the sides
    ribs = 0.06 * np.sin(axial * product_rng.uniform(20, 40)) * mask
    canvas *= np.exp(-path_length[..., None] * (np.array(absorption) + 0.04) + ribs[..., None])
    label_mask = mask & (np.abs(axial - label_center) < product_rng.uniform(0.12, 0.26))
    blend_color(canvas, label_mask, product_rng.choice(LABEL_COLORS))
    blend_color(canvas, mask & (axial > 0.84), product_rng.choice(LABEL_COLORS))
    highlight = cv2.blur(mask * (np.abs(radial - pose_rng.uniform(-0.6, 0.6)) < 0.08) * 0.5, (3, 3))
    blend_color(canvas, highlight, np.ones(3))
    return mask
