"""Shape descriptors of an image or a silhouette. Each feature name starts with its descriptor's name.

Two descriptors are not used for training: `silhouette` flags the image type, and `background` is the input
of the comparison's control.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product

import cv2
import numpy as np

from fire.features.extractor import FunctionExtractor, ImageRequirements
from fire.pipelines.shapes.config import FeatureConfig
from fire.vision.candidate_region import find_largest_contour
from fire.vision.resize import downscale_image
from fire.vision.shape_descriptors import (
    CURVATURE_SHAPES,
    CurvatureDescriptor,
    compute_curvature_descriptor,
    compute_moment_invariants,
    compute_zernike_magnitudes,
    list_zernike_orders,
    rescale_invariants,
)
from fire.vision.silhouette import center_shape, detect_edges, is_silhouette, segment_foreground
from fire.vision.texture import ORIENTATION_COUNT, compute_hog

MAX_SIDE = 1024
SEGMENTATION_PIXELS = 320 * 240  # enough for the foreground of a natural image; finer detail is texture
CENTERED_SIDE = 128
STRIP_HEIGHT_DIVISOR, STRIP_CELL_COUNT = 12, 8  # the background strip is the top twelfth of the image


def create_extractor(method: str, config: FeatureConfig) -> FunctionExtractor:
    """Create the feature extractor of `method`."""
    names = ["silhouette", *_list_names("background", ("level", "grain"), range(STRIP_CELL_COUNT))]
    names += _list_names("hu", range(1, 8)) + _list_names("affine", range(1, 4))
    if is_extended := method == "full":
        names += [f"zernike_{n}_{m}" for n, m in list_zernike_orders(config.zernike_degree)[1:]]
        for descriptor, shape in zip(CurvatureDescriptor._fields, CURVATURE_SHAPES, strict=True):
            names += _list_names(descriptor, *map(range, shape))
        cells = range(config.gradient_cells)
        names += _list_names("gradients", cells, cells, range(ORIENTATION_COUNT))
    requirements = ImageRequirements(MAX_SIDE, needs_contrast=True, preprocess=_rescale_binary_mask)
    compute_features = partial(_compute_features, config=config, is_extended=is_extended)
    return FunctionExtractor(names, compute_features, requirements, batch_size=64)


def get_descriptor_indices(feature_names: Sequence[str], *descriptors: str) -> np.ndarray:
    """Return the indices of the `feature_names` that belong to `descriptors`.

    >>> get_descriptor_indices(["silhouette", "hu_1", "affine_1"], "affine").tolist()
    [2]
    """
    return np.flatnonzero([name.split("_")[0] in descriptors for name in feature_names])


def _compute_features(image: np.ndarray, config: FeatureConfig, is_extended: bool) -> np.ndarray:
    """Compute the paper's features and, if `is_extended`, the Zernike, contour and HOG descriptors."""
    gray = downscale_image(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), MAX_SIDE**2)
    square = cv2.resize(gray, (config.side, config.side), interpolation=cv2.INTER_AREA)
    if is_binary := is_silhouette(gray):
        mask = segment_foreground(gray)
    else:
        mask = detect_edges(square, config.canny / 2, config.canny, config.median)
    invariants = rescale_invariants(compute_moment_invariants(mask))
    blocks = [np.array([is_binary]), _compute_background_features(square), invariants]
    if is_extended:
        foreground = mask if is_binary else segment_foreground(downscale_image(gray, SEGMENTATION_PIXELS))
        centered = center_shape(foreground, CENTERED_SIDE)
        half_size = downscale_image(centered, centered.size // 4)
        zernike = compute_zernike_magnitudes(half_size, config.zernike_degree)[1:]
        curvature = compute_curvature_descriptor(find_largest_contour(centered > 100))
        gradients = compute_hog(square, config.gradient_cells)
        # The square root keeps the few large bins of a histogram from dominating distances.
        blocks += [np.sqrt(block).ravel() for block in (zernike, *curvature, gradients)]
    return np.concatenate(blocks)


def _compute_background_features(square: np.ndarray) -> np.ndarray:
    """Compute the mean and standard deviation of each cell of a strip along the top of `square`."""
    strip = square[: len(square) // STRIP_HEIGHT_DIVISOR, : len(square) - len(square) % STRIP_CELL_COUNT]
    cells = strip.T.reshape(STRIP_CELL_COUNT, -1) / 255
    return np.append(cells.mean(axis=1), cells.std(axis=1))


def _rescale_binary_mask(image: np.ndarray) -> np.ndarray:
    """Scale a mask of 0 and 1 to 0 and 255, so that it is not rejected as a black image."""
    return image * 255 if image.max() == 1 else image


def _list_names(descriptor: str, *axes: Sequence[object]) -> list[str]:
    return ["_".join(map(str, (descriptor, *index))) for index in product(*axes)]
