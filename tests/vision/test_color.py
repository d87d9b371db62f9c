import numpy as np

from fire.vision.color import rgb_to_hsi


def test_rgb_to_hsi_matches_arccos_form():
    image = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    red, green, blue = np.moveaxis(image.astype(float), 2, 0)
    chroma = np.sqrt((red - green) ** 2 + (red - blue) * (green - blue))
    angle = np.arccos((2 * red - green - blue) / 2 / chroma)
    hue = np.where(blue > green, 2 * np.pi - angle, angle) / (2 * np.pi)
    intensity = image.mean(axis=2)
    expected = np.dstack([hue, 1 - image.min(axis=2) / intensity, intensity / 255])
    np.testing.assert_allclose(rgb_to_hsi(image), expected, atol=1e-6)


def test_rgb_to_hsi_maps_gray_to_zero_hue_and_saturation():
    image = np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, axis=2)
    assert not rgb_to_hsi(image)[..., :2].any()
