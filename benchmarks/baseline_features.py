"""Baseline scikit-image implementations of the bottles and shapes features, at the same resolutions.

Steps that scikit-image lacks (Zernike moments, curvature, pixel weights) call flamelab's implementation.
"""

import numpy as np
from scipy import ndimage
from skimage import color, exposure, feature, filters, measure, morphology, transform

from fire.vision import bottle
from fire.vision.shape_descriptors import compute_curvature_descriptor, compute_zernike_magnitudes


def compute_bottle_planes(image: np.ndarray) -> np.ndarray:
    downscaled = filters.median(transform.downscale_local_mean(image, (2, 2, 1)), np.ones((3, 3, 1)))
    region = _segment_bottle(np.log(downscaled + 8))
    box = measure.regionprops(region.astype(int))[0].slice
    red, green, blue = channels = np.moveaxis(transform.resize(downscaled[box], (10, 10)), 2, 0)
    cosine = (red - (green + blue) / 2) / np.sqrt((red - green) ** 2 + (red - blue) * (green - blue) + 1e-9)
    angle = np.arccos(cosine.clip(-1, 1)) / (2 * np.pi)
    hue, saturation = (
        np.where(blue > green, 1 - angle, angle),
        1 - channels.min(0) / (channels.mean(0) + 1e-9),
    )
    return (np.array([hue, saturation]) * transform.resize(region[box], (10, 10))).ravel()


def compute_bottle_tint(image: np.ndarray) -> np.ndarray:
    log_image = np.log(transform.downscale_local_mean(image, (2, 2, 1)) + 8)
    region = _segment_bottle(log_image)
    background, brightness = ~morphology.dilation(region, np.ones((5, 5))), log_image.mean(axis=2)
    background = background if background.any() else ~background
    weight = background * np.exp(4 * np.minimum(brightness - np.quantile(brightness[background], 0.9), 0))
    coarse = transform.resize_local_mean(np.dstack([log_image * weight[..., None], weight]), (20, 20))
    narrow_blur, wide_blur = (filters.gaussian(coarse, sigma, channel_axis=2) for sigma in (1.5, 4))
    weighted_sum = narrow_blur + 0.05 * wide_blur + 0.002 * coarse.mean(axis=(0, 1))
    log_transmittance = log_image - transform.resize(
        weighted_sum[..., :3] / weighted_sum[..., 3:], region.shape
    )

    sample = slice(None, None, 1 + region.sum() // bottle.MAX_SAMPLE_COUNT)
    pixels, depth = (
        log_transmittance[region][sample],
        ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1],
    )
    centrality, darkness = (
        np.minimum(depth[region][sample], bottle.BORDER_FRACTION * depth.max()),
        -pixels.mean(axis=1),
    )
    weights = bottle.compute_pixel_weights(darkness, centrality, *np.argwhere(region)[sample].T)
    quantiles = [0.1, 0.25, 0.5, 0.75, 0.9]
    tints = np.quantile(
        pixels @ bottle.HUE_DIRECTIONS.T, quantiles, 0, weights=weights, method="inverted_cdf"
    )
    return np.append(
        tints, np.quantile(darkness, bottle.QUARTILES, weights=centrality, method="inverted_cdf")
    )


def compute_shape_moments(image: np.ndarray) -> np.ndarray:
    return _compute_edge_moments(transform.resize(color.rgb2gray(image), (96, 96)))


def compute_shape_descriptors(image: np.ndarray) -> np.ndarray:
    gray = color.rgb2gray(image)
    square = transform.resize(gray, (96, 96))
    is_bright = gray > filters.threshold_otsu(gray)
    components = measure.label(~is_bright if is_bright[[0, -1]].mean() > 0.5 else is_bright)
    areas = np.bincount(components.ravel())
    shape = (components > 0) & (areas >= 0.02 * areas[1:].max())[components]
    points = np.argwhere(shape)[:, ::-1]
    step = np.linalg.norm(points - points.mean(axis=0), axis=1).max() / 61
    similarity = transform.SimilarityTransform(scale=step, translation=points.mean(axis=0) - 63.5 * step)
    centered = transform.warp(filters.gaussian(shape, step / 2), similarity, output_shape=(128, 128))
    descriptors = (
        _compute_edge_moments(square),
        compute_zernike_magnitudes(transform.downscale_local_mean(centered, 2), 16),
        *compute_curvature_descriptor(max(measure.find_contours(centered, 0.4), key=len)),
        feature.hog(square, pixels_per_cell=(16, 16)),
    )
    return np.concatenate([descriptor.ravel() for descriptor in descriptors])


def _segment_bottle(log_image: np.ndarray) -> np.ndarray:
    contrast = np.abs(filters.difference_of_gaussians(log_image, 0.7, 1.65, channel_axis=2)).max(axis=2)
    edges = contrast > np.clip(np.quantile(contrast, 0.98) / 4, *bottle.EDGE_THRESHOLD_RANGE)
    components = measure.label(morphology.closing(edges, morphology.disk(4)))
    if not components.any():
        return np.ones(edges.shape, bool)
    areas = np.bincount(components.ravel())
    return morphology.convex_hull_image(
        (components > 0) & (areas >= bottle.MIN_AREA_RATIO * areas[1:].max())[components]
    )


def _compute_edge_moments(square: np.ndarray) -> np.ndarray:
    """Compute the seven Hu moments of the edges; the affine invariants would add negligible time."""
    edges = morphology.dilation(feature.canny(exposure.equalize_hist(square)), np.ones((3, 3)))
    return measure.moments_hu(measure.moments_normalized(measure.moments_central(filters.median(edges))))
