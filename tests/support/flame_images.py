"""Synthetic flame images, transforms that preserve their content, and scikit-image reference features."""

import io

import numpy as np
from PIL import Image
from scipy.stats import moment
from skimage import color, feature, measure

from fire.datasets.synthetic.rendering import render_background, simulate_camera


def render_image(create_subject, seed):
    """Render a 400x300 image of one subject on a dim background."""
    rng = np.random.default_rng(seed)
    canvas = render_background(rng, 300, 400, brightness=0.4)
    create_subject(rng, 300, 400)(canvas, 0)
    return simulate_camera(canvas, rng)


def compress_jpeg(image, quality=60):
    """Encode `image` as a JPEG of the given `quality`, and decode it."""
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def halve_resolution(image):
    """Resize `image` to half its width and height."""
    return np.asarray(Image.fromarray(image).resize((image.shape[1] // 2, image.shape[0] // 2)))


def compute_reference_mask(image):
    """Apply the RGB-YCbCr rule to `image` with scikit-image."""
    luma, cb, cr = np.moveaxis(color.rgb2ycbcr(image), -1, 0)
    return (luma > luma.mean()) & (cb < cb.mean()) & (cr > cr.mean()) & (image[..., 0] > image[..., 1])


def compute_reference_features(image, mask):
    """Compute the values of `flame_paper.COLUMNS` with scikit-image and SciPy."""
    if not mask.any():
        return np.zeros(8)
    luma = np.rint(image @ [0.299, 0.587, 0.114]).astype(np.uint8)
    largest_region = max(measure.regionprops(measure.label(mask)), key=lambda region: region.area)
    perimeter = max(measure.perimeter(largest_region.image_filled), 1)
    circularity = 4 * np.pi * largest_region.area_filled / perimeter**2
    # Pixels outside the mask get an extra gray level, whose row and column are then dropped.
    quantized_luma = np.where(mask, luma // 16, 16)
    counts = feature.graycomatrix(quantized_luma, [1], np.arange(4) * np.pi / 4, 17, symmetric=True)
    counts = counts[:16, :16].sum(axis=3, keepdims=True)
    property_names = ("ASM", "entropy", "correlation", "contrast")
    texture = [feature.graycoprops(counts, name).item() for name in property_names]
    values = luma[mask].astype(float)
    return np.array([values.mean(), values.std(), np.cbrt(moment(values, 3)), circularity, *texture])
