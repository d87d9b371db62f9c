"""Thumbnails for grouping a dataset, and the sketches by which a model recognizes its training images."""

from base64 import b64decode, b64encode
from collections.abc import Iterable

import numpy as np

from fire.features.extractor import FunctionExtractor, ImageRequirements
from fire.vision.image_matching import ORIENTATION_COUNT, THUMBNAIL_DTYPE, make_thumbnail, reorient

SKETCH_SIDE = 8
# In standard deviations of a sketch: re-encoding or resizing moves a cell by about 0.03, and the closest
# distinct images differ by 0.4.
SKETCH_TOLERANCE = 0.12
MIN_SKETCH_STD = 20  # gray levels; keeps the normalization from amplifying rounding errors
FLAT_RANGE = 10  # gray levels; a flatter sketch would match every other flat image


def _pack_thumbnail(image: np.ndarray) -> np.ndarray:
    """Return the thumbnail's bytes viewed as float32, which the feature cache stores unchanged."""
    return make_thumbnail(image).view(np.float32)


THUMBNAIL_EXTRACTOR = FunctionExtractor(
    [f"word_{index}" for index in range(THUMBNAIL_DTYPE.itemsize // 4)],
    _pack_thumbnail,
    ImageRequirements(192),
    batch_size=64,
)


def unpack_thumbnails(results: list[np.ndarray]) -> np.ndarray:
    """Convert the results of `THUMBNAIL_EXTRACTOR` to an array of `THUMBNAIL_DTYPE`, shape (n_images,)."""
    return np.concatenate(results).view(THUMBNAIL_DTYPE).ravel()


def encode_sketches(thumbnails: np.ndarray) -> list[str]:
    """Return each thumbnail's 8x8 gray levels in base64, or "" if they are flat."""
    cell_side = thumbnails["gray"].shape[-1] // SKETCH_SIDE
    cells = thumbnails["gray"].reshape(-1, SKETCH_SIDE, cell_side, SKETCH_SIDE, cell_side)
    sketches = np.rint(cells.mean(axis=(2, 4))).astype(np.uint8)
    return [b64encode(sketch).decode() if np.ptp(sketch) > FLAT_RANGE else "" for sketch in sketches]


def has_matching_sketch(queries: Iterable[str], references: Iterable[str]) -> bool:
    """Return whether any of `queries` equals one of `references`, up to orientation and exposure."""
    from scipy.spatial import KDTree

    query_cells, reference_cells = _decode_sketches(queries), _decode_sketches(references)
    tree = KDTree(reference_cells.reshape(-1, SKETCH_SIDE**2))
    variants = np.reshape([reorient(query_cells, index) for index in range(ORIENTATION_COUNT)], (-1, tree.m))
    distances, _ = tree.query(variants, p=np.inf, distance_upper_bound=SKETCH_TOLERANCE)
    return bool(np.isfinite(distances).any())


def _decode_sketches(sketches: Iterable[str]) -> np.ndarray:
    cells = np.frombuffer(b"".join(map(b64decode, sketches)), np.uint8).reshape(-1, SKETCH_SIDE, SKETCH_SIDE)
    std = np.maximum(cells.std(axis=(1, 2), keepdims=True), MIN_SKETCH_STD)
    return (cells - cells.mean(axis=(1, 2), keepdims=True)) / std
