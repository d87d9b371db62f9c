import cv2
import numpy as np
import pytest

from fire.demo.painting import background, photograph
from fire.vision.monochrome import is_monochrome

RNG = np.random.default_rng(3)
COLOR = photograph(background(RNG, 240, 320, light=0.7), RNG)
GRAY = np.dstack([cv2.cvtColor(COLOR, cv2.COLOR_RGB2GRAY)] * 3)


def compress(image):
    content = cv2.imencode(".jpg", np.clip(image, 0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return cv2.imdecode(content, cv2.IMREAD_COLOR)


def draw_clock(color, y=20):
    return cv2.putText(GRAY.copy(), "2026-01-09 03:12:45", (8, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 2)


def draw_spot(image, center, color):
    return cv2.ellipse(image.copy(), center, (3, 5), 0, 0, 360, color, -1)


MONOCHROME = {
    "gray": GRAY,
    "chroma noise": GRAY + RNG.normal(0, 5, GRAY.shape),
    "offset tint": GRAY + np.array([6, 0, -6]),
    "gain tint": GRAY * [0.92, 1, 1.05],
    "green phosphor": GRAY * [0.3, 1, 0.3],
    "yellow clock": draw_clock((255, 255, 0)),
    "orange clock": draw_clock((255, 140, 0), y=230),
    "central caption": draw_clock((0, 255, 0), y=120),
    "recording indicator": draw_spot(GRAY, (300, 15), (255, 0, 0)),
    "one pixel": GRAY[:1, :1],
}
COLORED = {
    "day": COLOR,
    "night": COLOR * 0.25,
    "fog": COLOR * 0.25 + 160,
    "small flame": draw_spot(GRAY, (100, 130), (255, 150, 30)),
    "small flame in the margin": draw_spot(GRAY, (100, 228), (255, 150, 30)),
    "blue lamp at night": draw_spot(GRAY // 8, (100, 130), (60, 90, 255)),
    "fog over a field": np.vstack([GRAY[:195] * 0.2 + 190, GRAY[195:] * 0.2 + (200, 170, 130)]),
    "foliage": GRAY * [0.65, 0.9, 0.1],
    "sodium lighting": GRAY * [1, 0.6, 0.2],
}


@pytest.mark.parametrize("name", MONOCHROME | COLORED)
def test_is_monochrome(name):
    assert is_monochrome(compress((MONOCHROME | COLORED)[name])) == (name in MONOCHROME)
