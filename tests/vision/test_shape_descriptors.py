import cv2
import numpy as np
import pytest
from scipy.special import eval_jacobi
from skimage import draw, measure

from fire.vision.candidate_region import find_largest_contour
from fire.vision.shape_descriptors import (
    ANGLE_BINS,
    CHORD_STEPS,
    POINT_COUNT,
    compute_curvature_descriptor,
    compute_moment_invariants,
    compute_zernike_magnitudes,
    list_zernike_orders,
    rescale_invariants,
)
from fire.vision.silhouette import center_shape

# An asymmetric polygon. No edge has a simple slope, which would bias the rounding of its pixels.
VERTICES = np.array([(-121, -83), (203, -127), (241, -37), (3, -2), (43, 119), (-38, 243), (-79, 41)], float)


def rasterize_polygon(vertices, size=1000):
    return draw.polygon2mask((size, size), vertices + size / 2 + 0.123)


def rotate_vertices(vertices, degrees):
    return vertices @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


def make_contour(radius_function, scale=150, rotation=0.0):
    angles = np.linspace(0, 2 * np.pi, 720)
    points = scale * radius_function(angles) * np.exp(1j * (angles + rotation)) + 300 + 300j
    vertices = np.rint(np.column_stack([points.real, points.imag])).astype(np.int32)
    return find_largest_contour(cv2.fillPoly(np.zeros((600, 600), np.uint8), [vertices], 1))


def compute_asymmetric_radius(angles):
    return 1 + 0.3 * np.sin(2 * angles) + 0.2 * np.cos(3 * angles + 1) + 0.1 * np.sin(5 * angles)


@pytest.mark.parametrize(
    "vertices", [[(-400, -300), (450, -100), (-50, 420)], [(-450, 10), (400, -333), (310, 170)]]
)
def test_triangle_affine_invariants_match_analytic_values(vertices):
    invariants = compute_moment_invariants(rasterize_polygon(np.array(vertices)))
    np.testing.assert_allclose(invariants[7:], (1 / 108, -4 / 12301875, -1 / 18225), rtol=1e-3)


def test_disk_invariants_match_analytic_values():
    disk_mask = np.hypot(*np.mgrid[-400:401, -400:401]) <= 400
    expected = [1 / (2 * np.pi), *[0] * 6, 1 / (16 * np.pi**2), 0, 0]
    np.testing.assert_allclose(compute_moment_invariants(disk_mask), expected, rtol=1e-5, atol=1e-15)


def test_hu_moments_of_uint8_mask_match_scikit_image():
    mask = rasterize_polygon(VERTICES)
    expected = measure.moments_hu(measure.moments_normalized(measure.moments_central(mask.astype(float))))
    expected[6] *= -1  # scikit-image uses (row, column) coordinates, a reflection of OpenCV's (x, y)
    np.testing.assert_allclose(
        compute_moment_invariants(mask.astype(np.uint8) * 255)[:7], expected, rtol=1e-8
    )


@pytest.mark.parametrize(("degrees", "scale"), [(37, 1), (111, 1.6), (250, 0.8)])
def test_moments_are_invariant_to_similarity_transform(degrees, scale):
    actual = compute_moment_invariants(rasterize_polygon(rotate_vertices(VERTICES, degrees) * scale + 17))
    np.testing.assert_allclose(actual, compute_moment_invariants(rasterize_polygon(VERTICES)), rtol=0.01)


def test_reflection_negates_only_seventh_hu_moment():
    mask = rasterize_polygon(VERTICES)
    expected = compute_moment_invariants(mask)
    expected[6] *= -1
    np.testing.assert_allclose(compute_moment_invariants(mask[::-1]), expected, rtol=1e-7)


def test_shear_changes_hu_moments_but_not_affine_invariants():
    original_invariants = compute_moment_invariants(rasterize_polygon(VERTICES))
    sheared_invariants = compute_moment_invariants(rasterize_polygon(VERTICES @ [[1.4, 0.1], [0.7, 0.9]]))
    np.testing.assert_allclose(sheared_invariants[7:], original_invariants[7:], rtol=0.01)
    assert (np.abs(sheared_invariants[:7] / original_invariants[:7] - 1) > 0.02).all()


def test_moments_of_empty_mask_are_zero():
    assert not compute_moment_invariants(np.zeros((5, 5), bool)).any()
    assert not compute_zernike_magnitudes(np.zeros((8, 8)), 4).any()


def test_rescale_invariants_is_monotonic_and_continuous_at_zero():
    values = rescale_invariants(np.array([-5, -1e-4, -1e-30, 1e-30, 1e-4, 5])[:, None].repeat(10, axis=1))
    assert (np.diff(values, axis=0) > 0).all()
    assert np.abs(values[2:4]).max() < 1e-6


def test_zernike_magnitudes_match_jacobi_polynomials():
    image = np.random.default_rng(0).random((32, 32))
    y, x = (np.mgrid[:32, :32] - 15.5) / 16
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    masked_image = image * (radius <= 1)
    expected = []
    for n, m in list_zernike_orders(12):
        polynomial = radius**m * eval_jacobi((n - m) // 2, 0, m, 2 * radius**2 - 1) * np.exp(1j * m * angle)
        expected.append((n + 1) ** 0.5 * abs((masked_image * polynomial).sum()) / masked_image.sum())
    np.testing.assert_allclose(compute_zernike_magnitudes(image, 12), expected, atol=1e-5)


def test_zernike_magnitudes_of_centered_shape_are_invariant_to_similarity_transform():
    expected, actual = (
        compute_zernike_magnitudes(center_shape(rasterize_polygon(vertices), 64), 12)
        for vertices in (VERTICES, rotate_vertices(VERTICES[:, ::-1], 50) * 0.4 + 90)
    )
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_circle_has_constant_turning_angle():
    descriptor = compute_curvature_descriptor(make_contour(np.ones_like))
    mean_angles = descriptor.reach.sum(axis=2) @ ANGLE_BINS
    np.testing.assert_allclose(mean_angles, 2 * np.pi * CHORD_STEPS / POINT_COUNT, atol=1e-3)
    assert descriptor.spectrum[2:, 1:].max() < 0.03 * descriptor.spectrum[2:, 0].min()


def test_curvature_spectrum_peaks_at_lobe_count():
    descriptor = compute_curvature_descriptor(make_contour(lambda angles: 1 + 0.3 * np.cos(5 * angles)))
    assert descriptor.spectrum[2, 1:].argmax() + 1 == 5


def test_curvature_descriptor_is_robust_to_rotation_scale_and_reflection():
    contours = (
        make_contour(compute_asymmetric_radius),
        make_contour(compute_asymmetric_radius, scale=90, rotation=0.7)[:, ::-1],
        make_contour(lambda angles: compute_asymmetric_radius(2 * angles)),
    )
    for original, transformed, unrelated in zip(*map(compute_curvature_descriptor, contours), strict=True):
        assert np.linalg.norm(original - transformed) < 0.15 * np.linalg.norm(original - unrelated)
