"""Shape descriptors: moment invariants, Zernike moments and multiscale contour curvature.

References
----------
Hu, 1962; Flusser and Suk, 1993 (affine invariants); Khotanzad and Hong, 1990 (Zernike moments).
"""

from functools import cache
from math import comb
from typing import NamedTuple

import cv2
import numpy as np

INVARIANT_DEGREES = np.array([1, 2, 2, 2, 4, 3, 4, 2, 4, 3])  # as polynomials in the moments

POINT_COUNT = 256
CHORD_STEPS = np.array([2, 4, 8, 16, 32, 64])  # a turning angle is between two chords of this many points
ANGLE_BINS = np.linspace(-2, 2, 7)  # radians; convex is positive
RADIUS_BINS = np.linspace(0.4, 1.6, 4)  # distance from the centroid, divided by its root mean square
HARMONIC_COUNT = 12
CURVATURE_SHAPES = (
    (len(CHORD_STEPS), HARMONIC_COUNT),
    (len(CHORD_STEPS), len(ANGLE_BINS), len(RADIUS_BINS)),
    (len(CHORD_STEPS) - 2, len(ANGLE_BINS), len(ANGLE_BINS)),
)


class CurvatureDescriptor(NamedTuple):
    """Curvature statistics of a contour, with the array shapes in `CURVATURE_SHAPES`.

    The field names are the prefixes of the feature columns stored in model files.

    Attributes
    ----------
    spectrum : ndarray
        Fourier magnitudes of the curvature along the contour, for each chord step.
    reach : ndarray
        Joint histogram of turning angle and radius, for each chord step.
    nesting : ndarray
        Joint histogram of the turning angles at a chord step and at four times that step.
    """

    spectrum: np.ndarray
    reach: np.ndarray
    nesting: np.ndarray


def compute_moment_invariants(mask: np.ndarray) -> np.ndarray:
    """Compute the seven Hu moments and three affine moment invariants of `mask`.

    Parameters
    ----------
    mask : ndarray of shape (height, width)
        Every nonzero value counts as 1.

    Returns
    -------
    ndarray of shape (10,)
        Zeros for an empty mask. The seventh has OpenCV's sign (x right, y down), which reflection flips.

    Examples
    --------
    >>> float(compute_moment_invariants(np.ones((300, 300), bool))[0].round(4))  # 1/6 for a square
    0.1667
    """
    moments = cv2.moments((mask != 0).view(np.uint8))
    # Normalized central moments already include the powers of the area that the affine invariants divide by.
    m20, m11, m02 = moments["nu20"], moments["nu11"], moments["nu02"]
    m30, m21, m12, m03 = moments["nu30"], moments["nu21"], moments["nu12"], moments["nu03"]
    cubic_terms = (m30 * m03) ** 2 - 6 * m30 * m21 * m12 * m03 + 4 * m30 * m12**3 + 4 * m21**3 * m03
    affine_invariants = (
        m20 * m02 - m11**2,
        cubic_terms - 3 * (m21 * m12) ** 2,
        m20 * (m21 * m03 - m12**2) - m11 * (m30 * m03 - m21 * m12) + m02 * (m30 * m12 - m21**2),
    )
    return np.append(cv2.HuMoments(moments), affine_invariants)


def rescale_invariants(invariants: np.ndarray) -> np.ndarray:
    """Map moment invariants, which span many orders of magnitude, to a common scale.

    Take the root of each invariant's degree, then apply arcsinh. Unlike a signed logarithm, this transform is
    continuous at 0, where the invariants of a symmetric shape are rounding noise.

    Parameters
    ----------
    invariants : ndarray of shape (..., 10)

    Returns
    -------
    ndarray of shape (..., 10)
    """
    return np.arcsinh(5 * np.sign(invariants) * np.abs(invariants) ** (1 / INVARIANT_DEGREES))


def list_zernike_orders(max_degree: int) -> list[tuple[int, int]]:
    """List the orders of the Zernike moments.

    Parameters
    ----------
    max_degree : int

    Returns
    -------
    list of tuple of int
        Each (degree n, repetition m) with n <= `max_degree`.

    Examples
    --------
    >>> list_zernike_orders(2)
    [(0, 0), (1, 1), (2, 0), (2, 2)]
    """
    return [(n, m) for n in range(max_degree + 1) for m in range(n % 2, n + 1, 2)]


def compute_zernike_magnitudes(image: np.ndarray, max_degree: int) -> np.ndarray:
    """Compute the Zernike moment magnitudes of `image` over its inscribed disk.

    Parameters
    ----------
    image : ndarray of shape (size, size)
    max_degree : int

    Returns
    -------
    ndarray of shape (len(list_zernike_orders(max_degree)),)
        Magnitudes divided by the total intensity in the disk, so the first is 1, or 0 for an empty disk. They
        are invariant to rotation and reflection about the image center.
    """
    basis = _build_zernike_basis(len(image), max_degree)
    real, imaginary = (basis @ image.ravel().astype(np.float32)).reshape(2, -1)
    return np.hypot(real, imaginary) / (real[0] or 1)


def compute_curvature_descriptor(contour: np.ndarray) -> CurvatureDescriptor:
    """Compute curvature statistics that are invariant to translation, scale, rotation and reflection.

    Parameters
    ----------
    contour : ndarray of shape (point_count, 2)
        Adjacent pixels of a closed contour. Fewer than four points are treated as a circle.

    Returns
    -------
    CurvatureDescriptor
    """
    points, indices, steps = _resample_contour(contour), np.arange(POINT_COUNT), CHORD_STEPS[:, None]
    forward_chords = points[(indices + steps) % POINT_COUNT] - points
    backward_chords = points - points[indices - steps]
    chord_products = forward_chords * backward_chords.conj()
    signed_areas, radii = chord_products.imag * (POINT_COUNT / steps) ** 2, np.abs(points)
    angle_weights = _compute_bin_weights(np.angle(chord_products), ANGLE_BINS)
    radius_weights = _compute_bin_weights(radii / np.sqrt(np.mean(radii**2)), RADIUS_BINS)
    return CurvatureDescriptor(
        np.abs(np.fft.rfft(signed_areas)[:, :HARMONIC_COUNT]) / POINT_COUNT,
        angle_weights @ radius_weights.T / POINT_COUNT,
        angle_weights[:-2] @ angle_weights[2:].transpose(0, 2, 1) / POINT_COUNT,
    )


@cache
def _build_zernike_basis(size: int, max_degree: int) -> np.ndarray:
    """Build one row per polynomial, at equal norm: all real parts, then all imaginary parts."""
    axis = (2 * np.arange(size) + 1) / size - 1
    points = (axis + 1j * axis[:, None]).ravel()
    squared_radii = np.abs(points) ** 2
    basis = []
    for n, m in list_zernike_orders(max_degree):
        max_k = (n - m) // 2
        coefficients = [(-1) ** k * comb(n - k, k) * comb(n - 2 * k, max_k - k) for k in range(max_k + 1)]
        radial_part = (n + 1) ** 0.5 * np.polyval(coefficients, squared_radii)
        basis.append(radial_part * points**m * (squared_radii <= 1))
    return np.vstack([np.real(basis), np.imag(basis)]).astype(np.float32)


def _resample_contour(contour: np.ndarray) -> np.ndarray:
    """Resample `contour` to equidistant complex points: zero mean, unit length, positive orientation."""
    points = contour[:, 0] + 1j * contour[:, 1]
    if len(points) < 4:
        points = np.exp(2j * np.pi * np.arange(POINT_COUNT) / POINT_COUNT)
    # Smoothing removes aliasing, which would make the length depend on the orientation.
    points = np.convolve(np.concatenate([points[-2:], points, points[:3]]), [1, 4, 6, 4, 1], "valid")
    if (points[:-1].conj() * points[1:]).imag.sum() < 0:
        points = points[::-1]
    arc_lengths = np.append(0, np.abs(np.diff(points)).cumsum())
    points = np.interp(np.arange(POINT_COUNT) / POINT_COUNT, arc_lengths / arc_lengths[-1], points)
    return (points - points.mean()) / arc_lengths[-1]


def _compute_bin_weights(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Split each of `values` linearly between its two nearest `bins`: (..., bin_count, value_count)."""
    distances = np.abs(np.clip(values, bins[0], bins[-1])[..., None, :] - bins[:, None])
    return np.maximum(1 - distances / (bins[1] - bins[0]), 0)
