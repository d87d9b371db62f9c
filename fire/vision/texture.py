"""Texture descriptors: gradient maps, local binary patterns and histograms of oriented gradients.

scikit-image's `local_binary_pattern` and `hog` compute different variants (interpolated neighbors; hard
binning and block normalization). Stored models depend on the values computed here.
"""

from functools import cache, cached_property

import cv2
import numpy as np

GRADIENT_EPSILON = 0.01  # smaller gradients are noise, so their orientation is down-weighted
LBP_CODE_COUNT = 10
ORIENTATION_COUNT = 9
HOG_EPSILON = 4.0  # gray levels per pixel; limits the gain of contrast normalization

_NEIGHBOR_OFFSETS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_CODES = np.arange(256, dtype=np.uint8)
_TRANSITION_COUNTS = np.bitwise_count(_CODES ^ (_CODES << 1 | _CODES >> 7))
_LBP_TABLE = np.where(_TRANSITION_COUNTS <= 2, np.bitwise_count(_CODES), LBP_CODE_COUNT - 1).astype(np.uint8)
_SECTOR_TO_BIN = np.arange(2 * ORIENTATION_COUNT + 2) % ORIENTATION_COUNT  # opposite sectors share a bin


def box_filter(values: np.ndarray, size: int) -> np.ndarray:
    """Compute the local mean of `values`.

    Parameters
    ----------
    values : ndarray of float, shape (height, width)
    size : int
        Side of the square window, in pixels.

    Returns
    -------
    ndarray of float, shape (height, width)
    """
    return cv2.blur(values, (size, size))


class GradientMaps:
    """Per-pixel first- and second-order derivative features of one channel.

    Every map is a float32 array with the shape of `channel`.

    Parameters
    ----------
    channel : ndarray of float32, shape (height, width)
        Intensities in [0, 1].

    Attributes
    ----------
    dx, dy, magnitude : ndarray of float32, shape (height, width)
        Sobel gradient and its norm, in intensity per pixel.

    Examples
    --------
    >>> stripes = np.tile(np.float32([0, 0, 1, 1]), (8, 4))
    >>> [round(float(GradientMaps(image).verticality[4, 4]), 2) for image in (stripes, stripes.T.copy())]
    [1.0, -1.0]
    """

    def __init__(self, channel: np.ndarray) -> None:
        self.channel = channel
        self.dx, self.dy = (cv2.Sobel(channel, -1, *orders, scale=1 / 8) for orders in ((1, 0), (0, 1)))
        self.magnitude = _compute_norm(self.dx, self.dy)

    @cached_property
    def verticality(self) -> np.ndarray:
        """Orientation score: 1 on vertical edges and -1 on horizontal edges."""
        return (self.dx**2 - self.dy**2) * self._inverse_energy

    @cached_property
    def diagonality(self) -> np.ndarray:
        """Orientation score: 1 or -1 on diagonal edges and 0 on axis-aligned edges."""
        return 2 * self.dx * self.dy * self._inverse_energy

    @cached_property
    def orientation_weight(self) -> np.ndarray:
        """Weight that approaches 1 where `magnitude` is well above `GRADIENT_EPSILON`."""
        return self.magnitude**2 * self._inverse_energy

    @cached_property
    def coherence(self) -> np.ndarray:
        """Local orientation coherence: high on straight edges and smooth gradients, low in turbulence."""
        resultant = _compute_norm(box_filter(self.verticality, 7), box_filter(self.diagonality, 7))
        return resultant / (box_filter(self.orientation_weight, 7) + 0.1)

    def compute_normalized_dy(self) -> np.ndarray:
        """Return `dy` divided by the regularized gradient magnitude."""
        return self.dy * np.sqrt(self._inverse_energy)

    def compute_curvature(self) -> np.ndarray:
        """Return the absolute curvature of the isophotes, in 1/pixel."""
        dxx, dyy, dxy = self._hessian
        numerator = dxx * self.dy**2 + dyy * self.dx**2 - 2 * dxy * self.dx * self.dy
        return np.abs(numerator) * self._inverse_energy * self._inverse_contrast

    def compute_hessian_response(self, *, ridges: bool) -> np.ndarray:
        """Return the Hessian response to bright lines if `ridges` is true, and otherwise to bright blobs."""
        dxx, dyy, dxy = self._hessian
        eigenvalue_gap = _compute_norm(dxx - dyy, 2 * dxy)
        response = (eigenvalue_gap if ridges else -eigenvalue_gap) - (dxx + dyy)
        return np.maximum(response, 0) * self._inverse_contrast

    def correlate_with(self, other: GradientMaps) -> np.ndarray:
        """Return the normalized dot product with the gradient of `other`, in [-0.5, 0.5]."""
        dot_product = self.dx * other.dx + self.dy * other.dy
        return dot_product / (self.magnitude**2 + other.magnitude**2 + 2 * GRADIENT_EPSILON**2)

    @cached_property
    def _hessian(self) -> list[np.ndarray]:
        return [cv2.Sobel(self.channel, -1, *orders, scale=1 / 4) for orders in ((2, 0), (0, 2), (1, 1))]

    @cached_property
    def _inverse_energy(self) -> np.ndarray:
        return 1 / (self.magnitude**2 + GRADIENT_EPSILON**2)

    @cached_property
    def _inverse_contrast(self) -> np.ndarray:
        return 1 / (box_filter(self.magnitude, 5) + 1.5 * GRADIENT_EPSILON)


def compute_uniform_lbp(gray: np.ndarray) -> np.ndarray:
    """Compute rotation-invariant uniform local binary patterns on the 3x3 neighborhood.

    Parameters
    ----------
    gray : ndarray of uint8, shape (height, width)

    Returns
    -------
    ndarray of uint8, shape (height, width)
        Number of neighbors at least as bright as the pixel, or 9 for a non-uniform pattern.

    References
    ----------
    Ojala, Pietikainen and Maenpaa, 2002.

    Examples
    --------
    >>> int(compute_uniform_lbp(np.array([[9, 9, 9], [0, 5, 0], [0, 0, 0]], np.uint8))[1, 1])
    3
    """
    height, width = gray.shape
    padded_gray = cv2.copyMakeBorder(gray, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    codes = np.zeros_like(gray)
    for bit, (top, left) in enumerate(_NEIGHBOR_OFFSETS):
        codes += (padded_gray[top : top + height, left : left + width] >= gray).view(np.uint8) * (1 << bit)
    return cv2.LUT(codes, _LBP_TABLE)


def compute_hog(gray: np.ndarray, grid_size: int) -> np.ndarray:
    """Compute histograms of oriented gradients, with linear interpolation between bins and cells.

    Parameters
    ----------
    gray : ndarray of uint8, shape (height, width)
    grid_size : int
        Number of cells along each axis.

    Returns
    -------
    ndarray of float32, shape (grid_size, grid_size, ORIENTATION_COUNT)
        Histograms of unsigned orientations, 0 to 180 degrees from the x axis. Each is normalized by the mean
        gradient magnitude of the surrounding 3x3 cells.

    References
    ----------
    Dalal and Triggs, 2005.
    """
    dx, dy = (cv2.Sobel(gray, cv2.CV_32F, *orders, ksize=1) for orders in ((1, 0), (0, 1)))
    magnitude, angle = (plane.ravel() for plane in cv2.cartToPolar(dx, dy))
    bin_position = angle * np.float32(ORIENTATION_COUNT / np.pi)
    lower_sector = np.floor(bin_position)
    upper_vote = magnitude * (bin_position - lower_sector)
    votes = np.zeros(gray.size * ORIENTATION_COUNT, np.float32)
    pixel_offsets, sectors = np.arange(0, len(votes), ORIENTATION_COUNT), lower_sector.astype(np.intp)
    votes[pixel_offsets + _SECTOR_TO_BIN[sectors]] = magnitude - upper_vote
    votes[pixel_offsets + _SECTOR_TO_BIN[1:][sectors]] = upper_vote
    height, width = gray.shape
    pooled_rows = _build_pooling_matrix(height, grid_size) @ votes.reshape(height, -1)
    histograms = _build_pooling_matrix(width, grid_size) @ pooled_rows.reshape(grid_size, width, -1)
    return histograms / (box_filter(histograms.sum(axis=2), 3)[..., None] + HOG_EPSILON)


@cache
def _build_pooling_matrix(pixel_count: int, cell_count: int) -> np.ndarray:
    """Build (cell_count, pixel_count) weights that split each pixel between its two nearest cells."""
    positions = (np.arange(pixel_count) + 0.5) * cell_count / pixel_count - 0.5
    weights = np.maximum(1 - np.abs(positions - np.arange(cell_count)[:, None]), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _compute_norm(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # np.hypot is slow, and the rounding of cv2.magnitude depends on memory alignment.
    return np.sqrt(x**2 + y**2)
