import numpy as np
import pytest
from scipy import ndimage

from fire.vision.texture import (
    ORIENTATION_COUNT,
    GradientMaps,
    _compute_norm,
    compute_hog,
    compute_uniform_lbp,
)

Y, X = np.mgrid[-20:21, -20:21].astype(np.float32)
CENTER = (20, 20)
RANDOM_GRAY = np.random.default_rng(0).integers(0, 6, (12, 15), np.uint8)


def make_stripes(orientation_index, amplitude=100):
    y, x = np.mgrid[:64, :96]
    angle = np.pi * orientation_index / ORIENTATION_COUNT
    return np.uint8(128 + amplitude * np.sin(0.5 * (x * np.cos(angle) + y * np.sin(angle))))


def copy_with_alignment(values, byte_offset):
    """Copy `values` to an address that is `byte_offset` bytes past a 64-byte boundary."""
    buffer = np.empty(values.nbytes + 64, np.uint8)
    start = (byte_offset - buffer.ctypes.data) % 64
    copy = buffer[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[:] = values
    return copy


def test_gradient_magnitude_matches_scipy():
    channel = np.random.default_rng(0).random((20, 30), np.float32)
    expected = np.hypot(*(ndimage.sobel(channel, axis, mode="mirror") / 8 for axis in (0, 1)))
    np.testing.assert_allclose(GradientMaps(channel).magnitude, expected, atol=1e-6)


@pytest.mark.parametrize("byte_offset", [0, 4, 16, 36])
def test_gradient_norm_is_exact_at_any_memory_alignment(byte_offset):
    dx, dy = np.random.default_rng(0).random((2, 88, 120), np.float32)
    norm = _compute_norm(copy_with_alignment(dx, byte_offset), copy_with_alignment(dy, byte_offset))
    np.testing.assert_array_equal(norm, np.sqrt(dx * dx + dy * dy))


@pytest.mark.parametrize(("plane", "verticality", "diagonality"), [(X, 1, 0), (Y, -1, 0), (X + Y, 0, 1)])
def test_linear_ramp_has_coherent_orientation_and_zero_curvature(plane, verticality, diagonality):
    gradients = GradientMaps(plane / 5)
    assert gradients.verticality[CENTER] == pytest.approx(verticality, abs=0.01)
    assert gradients.diagonality[CENTER] == pytest.approx(diagonality, abs=0.01)
    assert gradients.coherence[CENTER] > 0.9
    assert gradients.compute_curvature()[CENTER] == pytest.approx(0, abs=1e-4)


def test_cone_curvature_is_inverse_radius():
    curvature = GradientMaps(np.hypot(X, Y)).compute_curvature()
    assert curvature[20, [28, 36]] == pytest.approx([1 / 8, 1 / 16], rel=0.05)


def test_hessian_response_separates_blobs_from_ridges():
    blob, ridge = GradientMaps(np.exp(-(X**2 + Y**2) / 8)), GradientMaps(np.exp(-(X**2) / 8))
    assert blob.compute_hessian_response(ridges=False)[CENTER] > 1
    assert ridge.compute_hessian_response(ridges=True)[CENTER] > 1
    assert ridge.compute_hessian_response(ridges=False)[CENTER] == pytest.approx(0, abs=1e-4)
    assert GradientMaps(-blob.channel).compute_hessian_response(ridges=True)[CENTER] == 0


@pytest.mark.parametrize(("channel", "expected"), [(X, 0.5), (-X, -0.5), (Y, 0)])
def test_gradient_correlation_follows_relative_direction(channel, expected):
    assert GradientMaps(X).correlate_with(GradientMaps(channel))[CENTER] == pytest.approx(expected, abs=1e-3)


def test_lbp_matches_definition():
    codes = compute_uniform_lbp(RANDOM_GRAY)
    for y, x in np.ndindex(10, 13):
        neighbors = RANDOM_GRAY[y : y + 3, x : x + 3].ravel()[[0, 1, 2, 5, 8, 7, 6, 3]]
        bits = neighbors >= RANDOM_GRAY[y + 1, x + 1]
        assert codes[y + 1, x + 1] == (bits.sum() if (bits != np.roll(bits, 1)).sum() <= 2 else 9)


def test_lbp_is_rotation_invariant():
    expected = np.rot90(compute_uniform_lbp(RANDOM_GRAY))
    np.testing.assert_array_equal(compute_uniform_lbp(np.rot90(RANDOM_GRAY).copy()), expected)


@pytest.mark.parametrize("orientation_index", range(ORIENTATION_COUNT))
def test_hog_peaks_at_stripe_orientation(orientation_index):
    inner_cells = compute_hog(make_stripes(orientation_index), 4)[1:-1, 1:-1]
    assert (inner_cells[..., orientation_index] > 0.9 * inner_cells.sum(axis=2)).all()


def test_hog_is_invariant_to_polarity_and_robust_to_contrast():
    expected = compute_hog(make_stripes(2), 4)
    np.testing.assert_allclose(compute_hog(255 - make_stripes(2), 4), expected, atol=1e-5)
    np.testing.assert_allclose(compute_hog(make_stripes(2, amplitude=50), 4), expected, atol=0.07)


def test_hog_cells_follow_image_layout():
    image = np.zeros((64, 96), np.uint8)
    image[4:12, 78:90] = 200
    magnitudes = compute_hog(image, 4).sum(axis=2)
    assert np.unravel_index(magnitudes.argmax(), (4, 4)) == (0, 3)
    assert not magnitudes[2:].any()
