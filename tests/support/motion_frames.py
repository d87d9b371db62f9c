"""Frames with known motion."""

import cv2
import numpy as np


def make_texture(seed, height=240, width=320, cell_size=6):
    """Return a smooth random grayscale image."""
    grid = np.random.default_rng(seed).integers(
        256, size=(height // cell_size, width // cell_size), dtype=np.uint8
    )
    return cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)


def make_frame(texture, left=200, top=60):
    """Return a gray frame with one flame-colored 48x48 square, whose green channel follows `texture`."""
    frame = np.dstack([make_texture(0) // 2] * 3)
    frame[top : top + 48, left : left + 48] = (255, 0, 0)
    frame[top : top + 48, left : left + 48, 1] = 40 + texture // 3 * 2
    return frame


TURBULENT_FRAMES = [make_frame(make_texture(seed, 48, 48)) for seed in range(1, 11)]
