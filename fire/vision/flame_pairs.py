"""A region covariance descriptor of the color and texture maps of an image.

A fire and a lamp-lit street can have the same mean yellowness and edge curvature, but only in the fire are
the two spatially correlated. A column is named `<measure>_and_<measure>`.
"""

from itertools import combinations

import numpy as np

from fire.vision.flame_appearance import AREA_EPSILON, MAPS, REGIONS, Appearance

COLUMNS = tuple(f"{first}_and_{second}" for first, second in combinations(MAPS, 2))
POOLED_REGIONS = ("picture", "warm", "hottest", "brightest")
STD_EPSILON = 0.02  # the correlations of a map with a smaller standard deviation tend to 0
_PAIR_INDICES = np.triu_indices(len(MAPS), 1)


def describe(appearance: Appearance) -> np.ndarray:
    """Compute the square root of the weighted correlation matrix of `appearance.maps`.

    Parameters
    ----------
    appearance : Appearance
        Result of `flame_appearance.measure`.

    Returns
    -------
    ndarray of shape (len(COLUMNS),)
        Upper triangle of the matrix square root, multiplied by `appearance.weight`.
    """
    region_weights = appearance.regions[[REGIONS.index(name) for name in POOLED_REGIONS]]
    weights = 1 / (len(POOLED_REGIONS) * (region_weights.sum(axis=1) + AREA_EPSILON)) @ region_weights
    # Pad with a zero row: BLAS is nearly twice as fast on 40 rows as on 39.
    deviations = np.empty((len(MAPS) + 1, len(weights)), np.float32)
    deviations[-1] = 0
    np.subtract(appearance.maps, (appearance.maps @ weights / weights.sum())[:, None], out=deviations[:-1])
    deviations *= np.sqrt(weights)
    covariance = (deviations @ deviations.T)[:-1, :-1].astype(float)
    stds = np.sqrt(covariance.diagonal()) + STD_EPSILON
    # The square root keeps one large component, such as sky above land, from dominating every pair.
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(stds, stds))
    matrix_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    return matrix_root[_PAIR_INDICES] * appearance.weight
