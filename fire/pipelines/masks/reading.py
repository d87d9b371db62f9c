"""Read images and masks at the resolution that segmentation needs."""

import hashlib
from pathlib import Path

import numpy as np

from fire.io.files import hash_file
from fire.io.images import read_image, read_image_shape
from fire.io.masks import read_ground_truth
from fire.vision.resize import downscale_image, resize_mask
from fire.vision.tiles import get_tile_scale

ImageMaskPair = tuple[Path, Path | str | None, str | None]
"""An image; its mask file, its `segments`, or None if it holds no flame; and the dataset's `flame_value`."""


def read_reduced_image(path: Path, pixels: int) -> np.ndarray:
    """Read the RGB image at `path`; a large JPEG is decoded at a reduced size of at least `pixels` pixels."""
    return read_image(path, get_reduced_side(read_image_shape(path), pixels))


def get_reduced_side(shape: tuple[int, int], pixels: int) -> int:
    """Return the long side at which an image of `shape`, or each of its tiles, has `pixels` pixels."""
    return 1 + int(max(shape) * np.sqrt(pixels * get_tile_scale(shape) / (shape[0] * shape[1])))


def read_pair(pair: ImageMaskPair, pixels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read the image, its flame mask and its void mask, reduced to at most about `pixels` pixels."""
    image = downscale_image(read_reduced_image(pair[0], pixels), pixels)
    return image, *read_resized_masks(pair, image.shape)


def read_resized_masks(pair: ImageMaskPair, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Read the boolean flame and void masks at the (height, width) that starts `shape`."""
    empty = np.zeros(shape[:2], bool)
    if pair[1] is None:
        return empty, empty
    if isinstance(pair[1], str):
        from fire.datasets.annotations.segments import render_masks  # prediction does not need pandas

        return render_masks(pair[1], shape)
    flame, void = read_ground_truth(pair[1], pair[2])
    return resize_mask(flame, shape), resize_mask(void, shape) if void.any() else empty


def hash_pair(pair: ImageMaskPair) -> str:
    """Concatenate the SHA-256 digests of the image and the mask of `pair`."""
    if isinstance(pair[1], str):
        return hash_file(pair[0]) + hashlib.sha256(pair[1].encode()).hexdigest()
    return hash_file(pair[0]) + (hash_file(pair[1]) if pair[1] else "")
