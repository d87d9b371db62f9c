"""The eight features of Gao, Peng and Xu: brightness, shape and texture of the candidate region."""

import cv2
import numpy as np

from fire.vision.candidate_region import compute_circularity, segment_flame_color

TEXTURE_COLUMNS = ("glcm_energy", "glcm_entropy", "glcm_correlation", "glcm_contrast")
COLUMNS = ("luma_mean", "luma_deviation", "luma_skew", "circularity", *TEXTURE_COLUMNS)
GRAY_LEVEL_COUNT = 16

_AXIAL_SLICES = ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:]))
_DIAGONAL_SLICES = ((np.s_[:-1, :-1], np.s_[1:, 1:]), (np.s_[:-1, 1:], np.s_[1:, :-1]))


def compute_features(image: np.ndarray, grey_levels: int = GRAY_LEVEL_COUNT) -> np.ndarray:
    """Compute the paper's features of `image`.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
    grey_levels : int, default=16
        Size of the co-occurrence matrix; the parameter `flames.features.grey_levels`.

    Returns
    -------
    ndarray of shape (len(COLUMNS),)
        All zeros if `image` has no candidate region.
    """
    luma, mask = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), segment_flame_color(image)
    texture_statistics = compute_texture_statistics(compute_cooccurrence(luma, mask, grey_levels))
    return np.array([*compute_luma_moments(luma, mask), compute_circularity(mask), *texture_statistics])


def compute_luma_moments(luma: np.ndarray, mask: np.ndarray) -> tuple[float, float, float]:
    """Compute the first three moments of `luma` inside `mask`.

    Parameters
    ----------
    luma : ndarray of uint8, shape (height, width)
    mask : ndarray of bool, shape (height, width)

    Returns
    -------
    tuple of float
        Mean, standard deviation and signed cube root of the third central moment, in gray levels.
    """
    histogram = cv2.calcHist([luma], [0], mask.view(np.uint8), [256], [0, 256]).ravel().astype(float)
    probabilities = histogram / max(histogram.sum(), 1)
    mean = probabilities @ np.arange(256)
    deviations = np.arange(256) - mean
    return mean, np.sqrt(probabilities @ deviations**2), np.cbrt(probabilities @ deviations**3)


def compute_cooccurrence(luma: np.ndarray, mask: np.ndarray, level_count: int) -> np.ndarray:
    """Compute the gray-level co-occurrence matrix of the pixel pairs inside `mask`.

    `skimage.feature.graycomatrix` takes no mask, and is slower.

    Parameters
    ----------
    luma : ndarray of uint8, shape (height, width)
    mask : ndarray of bool, shape (height, width)
    level_count : int
        Number of gray levels after quantization.

    Returns
    -------
    ndarray of shape (level_count, level_count)
        Symmetric counts at a distance of 1 pixel, summed over four directions.
    """
    counts = np.zeros((level_count, level_count))
    for first, second in (*_AXIAL_SLICES, *_DIAGONAL_SLICES):
        if (pair_mask := (mask[first] & mask[second]).view(np.uint8)).any():
            counts += cv2.calcHist([luma[first], luma[second]], [0, 1], pair_mask, counts.shape, [0, 256] * 2)
    return counts + counts.T


def compute_texture_statistics(counts: np.ndarray) -> list[float]:
    """Compute the Haralick statistics of a symmetric co-occurrence matrix.

    `skimage.feature.graycoprops` gives the same values, but is slower and imports SciPy.

    Parameters
    ----------
    counts : ndarray of shape (level_count, level_count)

    Returns
    -------
    list of float
        Energy (the angular second moment), entropy, correlation and contrast; zeros if `counts` is all zero.
    """
    if not counts.any():
        return [0.0] * len(TEXTURE_COLUMNS)
    joint, levels = counts / counts.sum(), np.arange(len(counts))
    marginal, nonzero = joint.sum(axis=0), joint[joint > 0]
    deviations = levels - marginal @ levels
    correlation = deviations @ joint @ deviations / (marginal @ deviations**2) if len(nonzero) > 1 else 1.0
    contrast = np.sum(joint * np.subtract.outer(levels, levels) ** 2)
    return [nonzero @ nonzero, -nonzero @ np.log(nonzero), correlation, contrast]
