"""Decide whether two thumbnails show the same image or the same scene. All functions take batches."""

from functools import cache

import cv2
import numpy as np
import scipy  # loads its subpackages on first use

SIDE, COLOR_SIDE, BINS = 48, 16, (8, 7, 7)
# `histogram` stores 255 * sqrt(pixel fraction) per YCrCb bin; `shape` is the image's height and width.
THUMBNAIL_DTYPE = np.dtype(
    [
        ("gray", "u1", (SIDE, SIDE)),
        ("color", "u1", (COLOR_SIDE, COLOR_SIDE, 3)),
        ("histogram", "u1", BINS),
        ("shape", "u4", (2,)),
    ]
)
UNRELATED, SAME_SCENE, COPY = range(3)
ORIENTATION_COUNT = 8
BLACK_LEVEL = 8  # borders, vignettes and the corners of a rotated copy, which unrelated images share
DARK_LEVEL = 64  # median gray level of a night scene
MIN_CHROMA = 20  # the largest difference between channels in a color image
# The half-size correlation that a pair must reach by registration. Only a copy can be reoriented.
MIN_SCENE_CORRELATION, MIN_COPY_CORRELATION, MIN_REORIENTED_CORRELATION = 0.38, 0.5, 0.65
# (Gaussian sigma in pixels of the half-size image, Gauss-Newton steps, how far the correlation may then be
# below its minimum), from coarse to fine. Most unrelated pairs are rejected in the first two stages.
REGISTRATION_STAGES = ((0, 0, 0.22), (1.6, 3, 0.09), (1.6, 3, 0.05), (0.6, 6, 0))
COPY_CORRELATION = 0.75  # at full size
DAMPING = 10  # keeps the normal equations regular on a flat image


def make_thumbnail(image: np.ndarray) -> np.ndarray:
    """Reduce an RGB uint8 image of any aspect ratio to one record of `THUMBNAIL_DTYPE`, shape (1,)."""
    thumbnail = np.zeros(1, THUMBNAIL_DTYPE)
    thumbnail["shape"] = image.shape[:2]
    square = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    thumbnail["gray"] = cv2.cvtColor(square, cv2.COLOR_RGB2GRAY)
    thumbnail["color"] = cv2.resize(square, (COLOR_SIDE, COLOR_SIDE), interpolation=cv2.INTER_AREA)
    pixels = cv2.cvtColor(square, cv2.COLOR_RGB2YCrCb).reshape(-1, 3) - np.array([0, 128, 128])
    # Most chroma values are near gray, so the bins are narrowest there.
    chroma = (3.5 + np.sign(pixels[:, 1:]) * np.sqrt(abs(pixels[:, 1:])) / 2.5).clip(0, 6).astype(int)
    counts = np.bincount(np.ravel_multi_index((pixels[:, 0] // 32, *chroma.T), BINS), minlength=np.prod(BINS))
    thumbnail["histogram"] = np.rint(255 * np.sqrt(counts / len(pixels))).reshape(BINS)
    return thumbnail


def reorient(images: np.ndarray, orientation: int) -> np.ndarray:
    """Apply one of the 8 flips and right-angle rotations to the last two axes; 0 is the identity."""
    images = images.swapaxes(-1, -2) if orientation & 4 else images
    return images[..., :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]


def _reorient_images(images: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    return np.array(list(map(reorient, images, orientations, strict=True)), np.float32)


@cache
def _make_blur_matrix(side: int, sigma: float, order: int = 0) -> np.ndarray:
    identity = np.eye(side, dtype=np.float32)
    return scipy.ndimage.gaussian_filter1d(identity, sigma, axis=0, order=order, mode="nearest")


def _blur(images: np.ndarray, sigma: float, orders: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Apply a Gaussian filter, or its derivatives of `orders` in (y, x)."""
    rows, columns = (_make_blur_matrix(images.shape[-1], sigma, order) for order in orders)
    return rows @ images @ columns.T


def _normalize_contrast(detail: np.ndarray, sigma: float, noise: float) -> np.ndarray:
    """Divide by the local contrast, so that a bright flame counts no more than a dim background."""
    return detail / np.sqrt(_blur(detail**2, sigma) + noise**2)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nij->n", first, second)


def _correlate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _dot(first, second) / np.sqrt(_dot(first, first) * _dot(second, second) + 1e-3)


@cache
def _make_grid(side: int) -> np.ndarray:
    """Return homogeneous pixel centers (x, y, 1), shape (3, side * side), with x and y in (-1, 1)."""
    y, x = (np.mgrid[:side, :side].reshape(2, -1) * 2 + 1) / side - 1
    return np.array([x, y, np.ones_like(x)], np.float32)


def _warp_images(images: np.ndarray, transforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Resample (n, side, side) images by (n, 2, 3) affine transforms; also return the in-bounds mask."""
    count, side, _ = images.shape
    x, y = transforms.swapaxes(0, 1) @ _make_grid(side)
    is_inside = (abs(x) < 1) & (abs(y) < 1)
    x, y = (((values + 1) * (side / 2) - 0.5).clip(0, side - 1) for values in (x, y))
    y += np.arange(count, dtype=np.float32)[:, None] * side
    warped = cv2.remap(images.reshape(-1, side), x, y, cv2.INTER_LINEAR)
    return warped.reshape(images.shape), is_inside.reshape(images.shape)


def _estimate_shifts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, 2) translations (x, y) at the peak of the cross-correlation, in half sides."""
    side = first.shape[-1]
    max_shift = side // 3
    shape = (side + max_shift,) * 2
    surface = scipy.fft.irfft2(scipy.fft.rfft2(first, shape).conj() * scipy.fft.rfft2(second, shape), shape)
    shifts = np.mgrid[-max_shift : max_shift + 1, -max_shift : max_shift + 1].reshape(2, -1)
    return shifts[::-1, surface[:, *shifts].argmax(axis=1)].T * 2 / side


def _refine_transforms(
    first: np.ndarray, second: np.ndarray, transforms: np.ndarray, sigma: float, step_count: int
) -> np.ndarray:
    """Update the (n, 2, 3) affine `transforms` that align `second` with `first`, by Lucas-Kanade."""
    count, side, _ = first.shape
    template, moving = _blur(first, sigma), _blur(second, sigma)
    gradients = np.stack([_blur(first, sigma, (0, 1)), _blur(first, sigma, (1, 0))], axis=1) * (side / 2)
    jacobian = (gradients.reshape(count, 2, 1, -1) * _make_grid(side)).reshape(count, 6, -1)
    solver = np.linalg.inv(jacobian @ jacobian.mT + np.eye(6, dtype=np.float32) * DAMPING) @ jacobian
    for _ in range(step_count):
        warped, is_inside = _warp_images(moving, transforms)
        residual = (template - warped) * is_inside
        # Regions that disagree, such as flames, get less weight than the background.
        weights = 1 / (_blur(residual**2, 2) + 0.02)
        residual = (residual * weights / weights.mean(axis=(1, 2), keepdims=True)).reshape(count, -1, 1)
        transforms += transforms[:, :, :2] @ (solver @ residual).reshape(count, 2, 3)
    return transforms


def _register(first: np.ndarray, second: np.ndarray, minimums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the pairs whose correlation reaches `minimums`, and their affine transforms."""
    indices = np.arange(len(first))
    transforms = np.tile(np.eye(2, 3, dtype=np.float32), (len(first), 1, 1))
    transforms[:, :, 2] = _estimate_shifts(first, second)
    for sigma, step_count, margin in REGISTRATION_STAGES:
        if step_count:
            transforms = _refine_transforms(first, second, transforms, sigma, step_count)
        warped, is_inside = _warp_images(second, transforms)
        is_candidate = _correlate(first * is_inside, warped * is_inside) > minimums[indices] - margin
        if not margin:
            is_candidate &= is_inside.mean(axis=(1, 2)) > 0.5
        first, second, transforms, indices = (x[is_candidate] for x in (first, second, transforms, indices))
        if not len(indices):
            break
    return indices, transforms


def _downscale_images(images: np.ndarray) -> np.ndarray:
    """Halve the side and normalize the contrast, for registration."""
    matrix = np.eye(images.shape[-1] // 2, dtype=np.float32).repeat(2, axis=1) / 2
    images = matrix @ images @ matrix.T
    return _normalize_contrast(images - _blur(images, 3), 4, 6)


def _extract_corners(images: np.ndarray) -> np.ndarray:
    """Return the normalized mixed derivatives, which ignore horizons and straight borders."""
    return _normalize_contrast(_blur(images, 0.9, (1, 1)), 2, 0.5)


def _measure_area(products: np.ndarray) -> np.ndarray:
    """Return the fraction of each image where the `products` of two corner maps show the same texture."""
    return (_blur(products, 2.5) > 0.2).mean(axis=(1, 2))


def _measure_residual(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """Return the largest local squared edge difference: about 2 for a replaced object, inf if dissimilar."""
    is_candidate = correlation > COPY_CORRELATION
    pair = np.stack([first[is_candidate], second[is_candidate]])
    edges = _normalize_contrast(_blur(pair, 0.6) - _blur(pair, 1.4), 2, 2) * mask[is_candidate]
    residual = np.full(len(first), np.inf)
    residual[is_candidate] = _blur((edges[0] - edges[1]) ** 2, 2)[:, 3:-3, 3:-3].max(axis=(1, 2))
    return residual


def _classify_aligned(
    first: np.ndarray, second: np.ndarray, second_gray: np.ndarray, transforms: np.ndarray
) -> np.ndarray:
    """Classify thumbnail pairs, given the reoriented `second_gray` and its registration `transforms`."""
    first_gray = first["gray"].astype(np.float32)
    colors = np.stack([first["color"], second["color"]]).reshape(2, len(first), -1, 3).astype(np.float32)
    is_color = (np.ptp(colors, axis=3).max(axis=2) > MIN_CHROMA).all(axis=0)
    totals = colors.sum(axis=2) + 1
    chromaticity = totals / totals.sum(axis=2, keepdims=True)
    has_same_tint = abs(chromaticity[0] - chromaticity[1]).max(axis=1) < 0.03
    histogram_overlap = (first["histogram"] / 255 * second["histogram"] / 255).sum(axis=(1, 2, 3))

    first_corners, second_corners = _extract_corners(first_gray), _extract_corners(second_gray)
    correlation = _correlate(first_corners, second_corners)
    residual = _measure_residual(first_gray, second_gray, np.ones(first_gray.shape, bool), correlation)
    is_copy = (correlation > 0.85) & (residual < 0.2) & (has_same_tint | ~is_color)
    # False for an object on a plain background.
    is_textured = np.minimum(_measure_area(first_corners**2), _measure_area(second_corners**2)) > 0.7

    # A night scene has too little texture to match: the lights must have the same position and color.
    is_dark = np.median(colors.mean(axis=3), axis=2).max(axis=0) < DARK_LEVEL
    contrast = abs(colors - np.median(colors, axis=2, keepdims=True)).mean(axis=(2, 3)).sum(axis=0)
    has_same_lights = abs(colors[0] - colors[1]).mean(axis=(1, 2)) < 0.4 * contrast
    is_scene = is_dark & is_color & (histogram_overlap > 0.95) & has_same_lights & (correlation > 0.35)

    # A large moving object can mislead the registration of a fixed camera, so the identity is tried too.
    warped, is_inside = _warp_images(second_gray, transforms)
    alignments = (warped, _extract_corners(warped), ~is_inside), (second_gray, second_corners, False)
    for aligned, corners, is_outside in alignments:
        is_excluded = (np.minimum(first_gray, aligned) <= BLACK_LEVEL) | is_outside
        mask = _blur(is_excluded.astype(np.float32), 1.2) < 0.03
        correlation = _correlate(first_corners * mask, corners * mask)
        area = _measure_area(first_corners * corners * mask)
        residual = _measure_residual(first_gray, aligned, mask, correlation)
        is_copy |= (residual < 0.7) & (area > np.where(is_color & has_same_tint, 0.25, 0.42))
        is_scene |= (correlation > 0.35) & (area > 0.45)
        # After a pan, or behind flames, less texture matches, so the histograms must be more similar.
        min_correlation = np.interp(histogram_overlap, [0.8, 0.88, 0.95], [1, 0.4, 0.22])
        is_scene |= is_color & is_textured & (area > 0.22) & (correlation > min_correlation)
    return np.select([is_copy, is_scene], [COPY, SAME_SCENE], UNRELATED)


def classify_pairs(first: np.ndarray, second: np.ndarray, *, match_scenes: np.ndarray) -> np.ndarray:
    """Return `UNRELATED`, `SAME_SCENE` or `COPY` for each pair of thumbnails.

    A copy may be re-encoded, resized, flipped, rotated, cropped or brightened, but agrees everywhere.
    Frames of one scene agree in the texture of much of the image.

    Parameters
    ----------
    first, second : ndarray of `THUMBNAIL_DTYPE`, shape (n,)
        At most 300 pairs, since OpenCV resamples all of them as one image.
    match_scenes : ndarray of bool, shape (n,)
        Where false, only copies are detected reliably, which is faster.
    """
    first_small, second_small = (
        _downscale_images(side["gray"].astype(np.float32)) for side in (first, second)
    )
    products = [_dot(first_small, reorient(second_small, index)) for index in range(ORIENTATION_COUNT)]
    best_orientations = np.argmax(products, axis=0)
    # Each pair is tested in its original orientation, and in its best orientation if that differs.
    reoriented = np.flatnonzero(best_orientations)
    indices = np.r_[np.arange(len(first)), reoriented]
    orientations = np.r_[np.zeros(len(first), int), best_orientations[reoriented]]
    minimums = np.where(match_scenes[indices], MIN_SCENE_CORRELATION, MIN_COPY_CORRELATION)
    minimums[len(first) :] = MIN_REORIENTED_CORRELATION
    second_small = _reorient_images(second_small[indices], orientations)
    candidates, transforms = _register(first_small[indices], second_small, minimums)
    # Images without any detail can only be compared by color.
    is_identical = abs(first["color"].astype(int) - second["color"]).max(axis=(1, 2, 3)) <= 3
    relations = np.where(is_identical, COPY, UNRELATED)
    if len(candidates):
        indices = indices[candidates]
        gray = _reorient_images(second["gray"][indices], orientations[candidates])
        results = _classify_aligned(first[indices], second[indices], gray, transforms)
        np.maximum.at(relations, indices, results)
    return relations
