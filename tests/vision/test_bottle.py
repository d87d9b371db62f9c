import numpy as np
import pytest

from fire.datasets.synthetic.bottles import ABSORPTION, render_backdrop, render_bottle
from fire.datasets.synthetic.rendering import simulate_camera
from fire.vision.bottle import (
    HUE_COUNT,
    _compute_weighted_quantiles,
    compute_body_color,
    compute_transmission,
    segment_bottle,
)

FULL_MASK = np.ones((40, 100), bool)


def make_labeled_transmission(body_color, label_color):
    transmission = np.full((40, 100, 3), body_color)
    transmission[:, 35:65] = label_color
    return transmission


@pytest.mark.parametrize("color", ABSORPTION)
@pytest.mark.parametrize(("brightness", "noise_std"), [(1, 0.003), (1, 0.02), (0.4, 0.005)])
def test_segment_bottle_covers_true_mask(color, brightness, noise_std):
    rng = np.random.default_rng(1)
    canvas = render_backdrop(rng)
    true_mask = render_bottle(canvas, ABSORPTION[color], rng, rng)
    mask = segment_bottle(simulate_camera(canvas * brightness, rng, noise_std))
    assert mask[true_mask].mean() > 0.95
    assert mask.sum() < 1.6 * true_mask.sum()


def test_segment_bottle_returns_full_mask_without_edges():
    assert segment_bottle(np.full((30, 40, 3), 90, np.uint8)).all()


def test_transmission_is_invariant_to_illumination():
    mask = np.pad(np.ones((30, 40), bool), ((45, 45), (60, 60)))
    transmittance = np.array([0.5, 0.7, 0.9])
    illumination = np.linspace((250, 200, 150), (170, 200, 240), 160)[None].repeat(120, axis=0)
    image = np.rint(np.where(mask[..., None], illumination * transmittance, illumination)).astype(np.uint8)
    transmission = compute_transmission(image, mask)
    np.testing.assert_allclose(np.median(transmission[mask], axis=0), np.log(transmittance), atol=0.05)
    assert np.abs(transmission[~mask]).mean() < 0.02


@pytest.mark.parametrize("channel", range(3))
def test_tint_peaks_at_channel_with_highest_transmission(channel):
    transmission = np.full((40, 100, 3), -0.3)
    transmission[..., channel] += 0.03
    tints, darkness = compute_body_color(transmission, FULL_MASK)
    assert (tints.argmax(axis=0) == channel * HUE_COUNT // 3).all()
    np.testing.assert_allclose(tints.max(axis=0), 0.03)
    np.testing.assert_allclose(darkness, 0.29)


def test_saturated_label_adds_no_tint_to_clear_body():
    tints, _ = compute_body_color(make_labeled_transmission(-0.3, (-2, -2, 0)), FULL_MASK)
    np.testing.assert_allclose(tints, 0, atol=1e-9)


def test_saturated_label_preserves_tint_of_blue_body():
    tints, _ = compute_body_color(make_labeled_transmission((-0.5, -0.5, -0.3), (0, -2, -2)), FULL_MASK)
    assert tints[2 * HUE_COUNT // 3, -1] == pytest.approx(0.2)


@pytest.mark.parametrize("rotation_count", [0, 1])
def test_dark_label_adds_no_tint_to_low_contrast_body(rotation_count):
    transmission = make_labeled_transmission(-0.08, (-2, -2, 0))
    tints, _ = compute_body_color(np.rot90(transmission, rotation_count), np.rot90(FULL_MASK, rotation_count))
    np.testing.assert_allclose(tints, 0, atol=1e-9)


def test_weighted_quantiles_match_numpy():
    rng = np.random.default_rng(0)
    values, weights, quantiles = rng.normal(size=(4, 300)), rng.random(300), np.array([0.1, 0.5, 0.9])
    expected = np.quantile(values, quantiles, axis=1, weights=weights, method="inverted_cdf").T
    np.testing.assert_array_equal(_compute_weighted_quantiles(values, weights, quantiles), expected)
