"""Split a wide or tall image into tiles of an ordinary aspect ratio."""

import math

import numpy as np

MAX_WIDTH_RATIO = 2.4  # cinema and ultrawide frames are examined whole
MAX_HEIGHT_RATIO = 2.0
MIN_TILE_SIDE = 32
OVERLAP_FRACTION = 0.25


def get_tile_scale(shape: tuple[int, ...]) -> float:
    """Return the long side of an image of `shape` (height, width) over that of its tiles; 1 if not tiled."""
    height, width = shape[:2]
    if 1 / MAX_HEIGHT_RATIO <= width / height <= MAX_WIDTH_RATIO or min(height, width) < MIN_TILE_SIDE:
        return 1
    return width / (height * 4 / 3) if width > height else height / width


def list_tiles(shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """Return overlapping (rows, columns) slices that cover the image; none for an ordinary aspect ratio.

    >>> [(columns.start, columns.stop) for _, columns in list_tiles((300, 1000))]
    [(0, 400), (300, 700), (600, 1000)]
    """
    if (scale := get_tile_scale(shape)) == 1:
        return []
    length = max(shape[:2])
    tile_length = round(length / scale)
    tile_count = 1 + math.ceil((length - tile_length) / (tile_length * (1 - OVERLAP_FRACTION)))
    starts = np.linspace(0, length - tile_length, tile_count).round().astype(int).tolist()
    spans = [slice(start, start + tile_length) for start in starts]
    return [(slice(None), span) if shape[1] > shape[0] else (span, slice(None)) for span in spans]
