"""Features of a bottle image: hue and saturation planes (method paper), or the body's tint (full)."""

from functools import partial
from itertools import product

import cv2
import numpy as np

from fire.features.extractor import FunctionExtractor, ImageRequirements
from fire.pipelines.bottles.config import FeatureConfig
from fire.vision import bottle
from fire.vision.color import rgb_to_hsi
from fire.vision.resize import downscale_image

REQUIREMENTS = ImageRequirements(320, needs_contrast=True)


def create_extractor(method: str, config: FeatureConfig) -> FunctionExtractor:
    """Create the feature extractor of `method`."""
    create = partial(FunctionExtractor, requirements=REQUIREMENTS, batch_size=64)
    if method == "full":
        return create(bottle.COLUMNS, compute_tint_features)
    cells = product(("hue", "saturation"), range(config.plane_side), range(config.plane_side))
    feature_names = [f"{plane}_{row}_{column}" for plane, row, column in cells]
    return create(feature_names, partial(compute_plane_features, config=config))


def compute_plane_features(image: np.ndarray, config: FeatureConfig) -> np.ndarray:
    """Compute hue and saturation on a grid over the bottle's bounding box.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3), RGB uint8
    config : FeatureConfig

    Returns
    -------
    ndarray of shape (2 * plane_side**2,)
        The hue plane, then the saturation plane, in [0, 1]; 0 outside the bottle.
    """
    denoised = cv2.medianBlur(downscale_image(image, bottle.WORKING_PIXELS), config.median)
    mask = bottle.segment_bottle(denoised).astype(np.uint8) * 255
    left, top, width, height = cv2.boundingRect(mask)
    box, size = np.s_[top : top + height, left : left + width], (config.plane_side, config.plane_side)
    # Colors are averaged before the conversion, because hue is circular.
    colors = cv2.resize(denoised[box], size, interpolation=cv2.INTER_AREA)
    coverage = cv2.resize(mask[box], size, interpolation=cv2.INTER_AREA)
    return (np.moveaxis(rgb_to_hsi(colors), 2, 0)[:2] * (coverage > 127)).ravel()


def compute_tint_features(image: np.ndarray) -> np.ndarray:
    """Segment the bottle in the RGB uint8 `image`, and compute the features `bottle.COLUMNS`."""
    image = downscale_image(image, bottle.WORKING_PIXELS)
    mask = bottle.segment_bottle(image)
    return bottle.compute_tint_features(bottle.compute_transmission(image, mask), mask)
