"""Color, texture and shape features that distinguish a flame from a glow in a single image.

A column is named `<region>_<measure>`. A region is a map of per-pixel weights, so no threshold makes the
features sensitive to resizing or compression. The string keys in this module are parts of the column names
stored in model files.
"""

from typing import NamedTuple

import cv2
import numpy as np

from fire.utils.runtime import raise_mmap_threshold
from fire.vision.color import apply_ramp, compute_flame_heat, compute_local_contrast, score_warm_hue
from fire.vision.texture import GradientMaps, box_filter, compute_uniform_lbp

Maps = dict[str, np.ndarray]

WORKING_PIXELS = 240 * 176
MAX_ASPECT_RATIO = 4  # more elongated images are resized to this ratio
AREA_EPSILON = 5  # pixels; the features of smaller regions tend to 0
GLOW_WEIGHT = 0.3

REGIONS = ("picture", "warm", "hot", "hottest", "faint", "brightest", "embers", "halo", "above")
_CONTEXT_REGIONS = ("picture", "halo", "above")
_CONTEXT_MAPS = ("dark", "grey", "greenery", "sky")  # always near 0 in the other regions
_STD_MAPS = ("red", "hue", "saturation", "redness")
_MEAN_MAPS = (
    *("red", "hue", "saturation", "blue", "burnt_out", *_CONTEXT_MAPS),
    *("tongues", "layers", "upright_near", "upright_far"),
    *("red_edges", "redness_edges", "red_with_light", "redness_with_light", "yellowness_with_light"),
    *("fine_edges", "fine_sharp", "fine_flat", "fine_curved", "fine_straight", "fine_upright"),
    *("fine_squared", "fine_brighter_below"),
    *("medium_curved", "medium_straight", "medium_peaks", "medium_convex", "medium_concave", "medium_broken"),
    *("coarse_sharp", "coarse_curved", "coarse_straight", "coarse_ridges", "coarse_concave"),
    "coarse_brighter_below",
)
MAPS = (*_MEAN_MAPS, "redness")
_MEASURES = (*_MEAN_MAPS, *(f"{name}_spread" for name in _STD_MAPS))
_SHAPE_MEASURES = ("size", "extent", "tallness")
_COLUMN_MASK = np.isin(REGIONS, _CONTEXT_REGIONS)[:, None] | ~np.isin(_MEASURES, _CONTEXT_MAPS)
COLUMNS = (
    *(f"{REGIONS[row]}_{_MEASURES[column]}" for row, column in np.argwhere(_COLUMN_MASK)),
    *(f"{region}_{name}" for region in REGIONS[1:] for name in _SHAPE_MEASURES),
    "liveliness",
)
_LBP_CONVEX, _LBP_CONCAVE, _LBP_NONUNIFORM = 3, 5, 9


class Appearance(NamedTuple):
    """Appearance features of an image, with the maps that they summarize.

    Attributes
    ----------
    values : ndarray of shape (len(COLUMNS),)
    maps : ndarray of shape (len(MAPS), pixel_count)
    regions : ndarray of shape (len(REGIONS), pixel_count)
        Per-pixel weights of each region.
    weight : float
        Factor applied to `values`, from `GLOW_WEIGHT` for a smooth glow to 1 for a turbulent flame.
    """

    values: np.ndarray
    maps: np.ndarray
    regions: np.ndarray
    weight: float


def compute_features(image: np.ndarray) -> np.ndarray:
    """Compute the appearance features of `image`.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)

    Returns
    -------
    ndarray of shape (len(COLUMNS),)
    """
    return measure(image).values


def measure(image: np.ndarray) -> Appearance:
    """Compute the appearance features of `image`, and the maps that `flame_pairs.describe` needs.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        RGB image of any size.

    Returns
    -------
    Appearance
    """
    raise_mmap_threshold()
    image = _resize_to_working_size(image)
    channels, luma = cv2.split(_downsample_map(image)), cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    maps = _compute_color_maps(*channels) | _compute_texture_maps(luma, *channels)
    region_maps = _compute_region_weights(maps, *channels)

    weights = np.array([region_maps[name].ravel() for name in REGIONS])
    areas = weights.sum(axis=1)[:, None].astype(float)
    planes = np.array([maps[name].ravel() for name in MAPS] + [maps[name].ravel() ** 2 for name in _STD_MAPS])
    means, mean_squares = np.split(planes @ weights.T / (areas.T + 0.01), [len(MAPS)])
    stds = np.sqrt(np.maximum(mean_squares - means[[MAPS.index(name) for name in _STD_MAPS]] ** 2, 0))
    statistics = np.vstack([means[: len(_MEAN_MAPS)], stds]).T * areas / (areas + AREA_EPSILON)
    shapes = {name: _compute_shape_features(region_maps[name]) for name in REGIONS[1:]}

    # Turbulence is 0 for a smooth, horizontally banded or single-column light source, and 1 for a flame.
    roughness = means[MAPS.index("tongues"), REGIONS.index("hot")]
    verticality = means[MAPS.index("upright_near"), REGIONS.index("warm")]
    elongation = shapes["brightest"][_SHAPE_MEASURES.index("tallness")]
    turbulence = float(np.clip((roughness + 0.35 * verticality - 0.125 * elongation - 0.43) / 0.35, 0, 1))
    # Shrink a glow's features toward those of an image without warm colors, so that a model trained without
    # sunsets classifies them as negative, and a model trained with them can still separate them.
    weight = GLOW_WEIGHT + (1 - GLOW_WEIGHT) * turbulence
    values = np.concatenate([statistics[_COLUMN_MASK], *shapes.values()])
    return Appearance(np.append(values * weight, turbulence), planes[: len(MAPS)], weights, weight)


def _resize_to_working_size(image: np.ndarray) -> np.ndarray:
    """Resize `image` to about `WORKING_PIXELS`, with sides divisible by 8, and scale it to [0, 1]."""
    aspect = min(max(image.shape[1] / image.shape[0], 1 / MAX_ASPECT_RATIO), MAX_ASPECT_RATIO)
    width, height = (8 * round((WORKING_PIXELS * ratio) ** 0.5 / 8) for ratio in (aspect, 1 / aspect))
    interpolation = cv2.INTER_AREA if image.shape[0] * image.shape[1] > WORKING_PIXELS else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation) * np.float32(1 / 255)


def _downsample_map(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _upsample_map(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values.astype(np.float32), None, fx=2, fy=2)


def _compute_color_maps(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> Maps:
    brightness = np.maximum(np.maximum(red, green), blue)
    saturation = (brightness - np.minimum(np.minimum(red, green), blue)) / (brightness + 0.06)
    return {
        "red": red,
        "blue": blue,
        "redness": red - green,
        "hue": ((green - blue) / (np.abs(red - blue) + 0.06)).clip(-0.5, 1.5),  # 0 is red, 1 is yellow
        "saturation": saturation,
        "burnt_out": apply_ramp(red, 0.9, 0.98),
        "dark": apply_ramp(brightness, 0.25, 0.08),
        "grey": apply_ramp(saturation, 0.25, 0.08) * apply_ramp(brightness, 0.1, 0.25),
        "greenery": apply_ramp(green - np.maximum(red, blue), 0, 0.08),
        "sky": apply_ramp(blue - red, 0.02, 0.2),
    }


def _compute_texture_maps(luma: np.ndarray, red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> Maps:
    """Compute texture maps at three scales, at the resolution of `red`, which is half that of `luma`."""
    fine, medium = GradientMaps(luma), GradientMaps(_downsample_map(luma))
    coarse = GradientMaps(_downsample_map(medium.channel))
    red_gradients, redness_gradients = GradientMaps(red), GradientMaps(red - green)
    medium_lbp = compute_uniform_lbp(cv2.convertScaleAbs(medium.channel, alpha=255))
    coarse_lbp = compute_uniform_lbp(cv2.convertScaleAbs(coarse.channel, alpha=255))
    # Green varies most inside a flame, and JPEG preserves its detail better than that of hue.
    green_dxx, green_dyy = (cv2.Sobel(green, -1, *orders, scale=1 / 4) for orders in ((2, 0), (0, 2)))

    def average_verticality(size: int) -> np.ndarray:
        return box_filter(medium.verticality, size) / (box_filter(medium.orientation_weight, size) + 0.02)

    return {
        "tongues": apply_ramp(box_filter(np.abs(green_dxx), 3), 0.01, 0.05),
        "layers": apply_ramp(box_filter(np.abs(green_dyy), 3), 0.01, 0.05),
        "upright_near": apply_ramp(average_verticality(21), -0.4, -0.05),
        "upright_far": apply_ramp(average_verticality(61), -0.45, -0.1),
        "red_edges": np.sqrt(red_gradients.magnitude),
        "redness_edges": np.sqrt(redness_gradients.magnitude),
        "red_with_light": red_gradients.correlate_with(medium),
        "redness_with_light": redness_gradients.correlate_with(medium),
        "yellowness_with_light": GradientMaps(green - blue).correlate_with(medium),
        "fine_edges": _downsample_map(np.sqrt(fine.magnitude)),
        "fine_sharp": _downsample_map(apply_ramp(fine.magnitude, 0.06, 0.14)),
        "fine_flat": _downsample_map(apply_ramp(fine.magnitude, 0.02, 0.005)),
        "fine_curved": _downsample_map(fine.compute_curvature()),
        "fine_straight": _downsample_map(fine.coherence),
        "fine_upright": _downsample_map(fine.verticality),
        "fine_squared": _downsample_map(fine.verticality**2 - fine.diagonality**2),
        "fine_brighter_below": _downsample_map(fine.compute_normalized_dy()),
        "medium_curved": medium.compute_curvature(),
        "medium_straight": medium.coherence,
        "medium_peaks": medium.compute_hessian_response(ridges=False),
        "medium_convex": (medium_lbp == _LBP_CONVEX).astype(np.float32),
        "medium_concave": (medium_lbp == _LBP_CONCAVE).astype(np.float32),
        "medium_broken": (medium_lbp == _LBP_NONUNIFORM).astype(np.float32),
        "coarse_sharp": _upsample_map(apply_ramp(coarse.magnitude, 0.06, 0.14)),
        "coarse_curved": _upsample_map(coarse.compute_curvature()),
        "coarse_straight": _upsample_map(coarse.coherence),
        "coarse_ridges": _upsample_map(coarse.compute_hessian_response(ridges=True)),
        "coarse_concave": _upsample_map(coarse_lbp == _LBP_CONCAVE),
        "coarse_brighter_below": _upsample_map(coarse.compute_normalized_dy()),
    }


def _compute_region_weights(maps: Maps, red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> Maps:
    heat, warm_hue = compute_flame_heat(red, green, blue), score_warm_hue(red, green, blue)
    brightness, warmth = (red + green) / 2, warm_hue * apply_ramp(red - blue, 0.08, 0.3)
    heat_contrast = compute_local_contrast(heat, (21, 21))
    relative_heat = _normalize_by_max(heat_contrast, 0.05)
    verticality = maps["upright_near"] * maps["upright_far"]
    turbulence = verticality * apply_ramp(maps["fine_straight"], 0.65, 0.25) * maps["tongues"] ** 2
    flame_score = compute_local_contrast(heat, (21, 1)) ** 2 * turbulence
    red_contrast = apply_ramp(red - box_filter(red, 15), -0.02, 0.1)
    faint_score = compute_local_contrast(maps["redness"], (15, 15)) * warm_hue * red_contrast
    flame_nearby = apply_ramp(np.sqrt(np.abs(box_filter(flame_score, 13))), 0.01, 0.1)
    flame_below = apply_ramp(np.sqrt(np.abs(cv2.blur(flame_score, (21, 25), anchor=(10, 0)))), 0.005, 0.06)
    return {
        "picture": np.ones_like(red),
        "warm": warmth,
        "hot": 10 * heat_contrast**2,
        "hottest": relative_heat * relative_heat**2,  # NumPy has no fast path for a third power
        "faint": _normalize_by_max(faint_score * verticality, 0.03) ** 2,
        "brightest": np.square(np.square(np.square(_normalize_by_max(brightness, 0.02)))),
        "embers": warmth * apply_ramp(maps["hue"], 0.45, 0.2) * apply_ramp(red, 0.4, 0.8) * turbulence,
        "halo": flame_nearby * apply_ramp(heat, 0.55, 0.2) * apply_ramp(brightness, 0.95, 0.75),
        "above": flame_below * (1 - warmth),
    }


def _normalize_by_max(values: np.ndarray, epsilon: float) -> np.ndarray:
    """Divide `values` by their maximum, so that dim and bright flames get equal weights."""
    return values / (values.max() + epsilon)


def _compute_shape_features(weights: np.ndarray) -> np.ndarray:
    """Compute the logarithms of the area, the spatial variance and the y/x variance ratio of `weights`."""
    moments = cv2.moments(weights)
    x_variance, y_variance = (moments[name] / (moments["m00"] + 0.1) + 1 for name in ("mu20", "mu02"))
    return np.log([moments["m00"] + 1, x_variance + y_variance, y_variance / x_variance])
