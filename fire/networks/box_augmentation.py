"""Seeded training samples for a detector: crops, mosaics, small pasted objects and camera effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

MAX_BOX_COUNT = 32  # per sample
MASK_STRIDE = 8
MOSAIC_PROBABILITY, INSET_PROBABILITY = 0.25, 0.35
GRAY_PROBABILITY = 0.15
MAX_MEAN_INTENSITY = 190  # limits overexposure, which would erase smoke from a bright sky and keep its box
MIN_VISIBLE_FRACTION = 0.1  # of a box's area; a crop that shows less drops the box


@dataclass(frozen=True)
class AnnotatedImage:
    """One training image.

    Parameters
    ----------
    content : bytes
        The image as a JPEG, which takes a tenth of the memory of its pixels.
    boxes : ndarray of shape (box_count, 4)
        Left, top, right and bottom, as fractions of the image.
    classes : ndarray of shape (box_count,)
    is_annotated : ndarray of shape (class_count,), bool
        Whether every object of a class has a box. Other classes get no box loss.
    presence : ndarray of shape (class_count,)
        1 if the image contains the class, 0 if not, and NaN if that is unknown.
    """

    content: bytes
    boxes: np.ndarray
    classes: np.ndarray
    is_annotated: np.ndarray
    presence: np.ndarray

    def decode_pixels(self) -> np.ndarray:
        """Decode `content` to an RGB uint8 array."""
        return np.asarray(cv2.imdecode(np.frombuffer(self.content, np.uint8), cv2.IMREAD_COLOR_RGB))


@dataclass(frozen=True)
class AugmentedDataset:
    """`sample_count` augmented square samples of `size` pixels. Each depends only on its index and `seed`."""

    images: Sequence[AnnotatedImage]
    size: int
    sample_count: int
    seed: int

    def __len__(self) -> int:
        return self.sample_count

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        rng, size = np.random.default_rng([self.seed, index]), self.size
        canvas = _Canvas(size, len(self.images[0].presence))
        first, *others = (self.images[choice] for choice in rng.integers(len(self.images), size=4))
        layout = rng.random()
        if layout < MOSAIC_PROBABILITY:
            x, y = (rng.uniform(0.3, 0.7, 2) * size).astype(int)
            regions = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
            for image, region in zip([first, *others], regions, strict=True):
                canvas.paste(image, region, rng)
        elif layout < MOSAIC_PROBABILITY + INSET_PROBABILITY:
            # Negative images are inset too, so that an inset is no evidence of an object.
            backgrounds = (self.images[choice] for choice in rng.integers(len(self.images), size=20))
            background = next((image for image in backgrounds if not image.presence.any()), None)
            if background is not None:
                canvas.paste(background, (0, 0, size, size), rng)
            width, height = (
                size * np.exp(rng.uniform(np.log(0.18), np.log(0.8)) + rng.uniform(-0.2, 0.2, 2))
            ).astype(int)
            left, top = rng.integers(size - width + 1), rng.integers(size - height + 1)
            canvas.paste(first, (left, top, left + width, top + height), rng, feather=True)
        else:
            canvas.paste(first, (0, 0, size, size), rng)
        boxes, classes = np.zeros((MAX_BOX_COUNT, 4), np.float32), np.full(MAX_BOX_COUNT, -1)
        box_count = min(MAX_BOX_COUNT, len(canvas.boxes))
        boxes[:box_count], classes[:box_count] = canvas.boxes[:box_count], canvas.classes[:box_count]
        return {
            "image": apply_camera_effects(canvas.pixels, rng),
            "boxes": boxes,
            "classes": classes,
            "is_annotated": canvas.is_annotated,
            "presence": canvas.presence,
        }


class _Canvas:
    def __init__(self, size: int, class_count: int) -> None:
        self.pixels = np.zeros((size, size, 3), np.uint8)
        self.boxes, self.classes = np.zeros((0, 4)), np.zeros(0, int)
        self.is_annotated = np.ones((size // MASK_STRIDE, size // MASK_STRIDE, class_count), bool)
        self.presence = np.zeros(class_count, np.float32)

    def paste(
        self, image: AnnotatedImage, region: tuple[int, ...], rng: np.random.Generator, feather: bool = False
    ) -> None:
        """Draw a random, possibly mirrored crop of `image` into `region` (left, top, right, bottom)."""
        left, top, right, bottom = region
        pixels = image.decode_pixels()
        has_unboxed_object = (~image.is_annotated & (image.presence == 1)).any()
        min_extent = 0.85 if has_unboxed_object or rng.random() < 0.4 else 0.45
        extent = np.minimum(
            1, rng.uniform(min_extent, 1.05) * np.exp(rng.uniform(-0.2, 0.2, 2) * (1 - min_extent) * 2)
        )
        origin = rng.random(2) * (1 - extent)
        (x0, y0), (x1, y1) = (np.array([origin, origin + extent]) * pixels.shape[1::-1]).round().astype(int)
        pixels = resize_image(pixels[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)], right - left, bottom - top)
        boxes = (image.boxes - np.tile(origin, 2)) / np.tile(extent, 2)
        if rng.random() < 0.5:
            pixels, boxes = cv2.flip(pixels, 1), boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
        if feather:
            ramps = [
                np.minimum(1, (1 - np.abs(np.linspace(-1, 1, length, dtype=np.float32))) / 0.12)
                for length in pixels.shape[:2]
            ]
            opacity = np.outer(*ramps)
            pixels = cv2.blendLinear(pixels, self.pixels[top:bottom, left:right], opacity, 1 - opacity)
        self.pixels[top:bottom, left:right] = pixels

        clipped = boxes.clip(0, 1)
        fractions = np.prod(clipped[:, 2:] - clipped[:, :2], 1) / (
            np.prod(boxes[:, 2:] - boxes[:, :2], 1) + 1e-9
        )
        clipped = clipped * np.tile([right - left, bottom - top], 2) + [left, top, left, top]
        is_visible = (fractions >= MIN_VISIBLE_FRACTION) & ((clipped[:, 2:] - clipped[:, :2]).min(1) >= 3)
        self.boxes = np.concatenate([self.boxes, clipped[is_visible]])
        self.classes = np.concatenate([self.classes, image.classes[is_visible]])
        cells = self.is_annotated[
            top // MASK_STRIDE : -(-bottom // MASK_STRIDE), left // MASK_STRIDE : -(-right // MASK_STRIDE)
        ]
        cells &= image.is_annotated
        # A crop without the boxes of a class can still show part of the object, so its presence is unknown.
        presence = np.where(image.is_annotated & (image.presence == 1), np.nan, image.presence)
        presence[image.classes[is_visible]] = 1
        self.presence = np.where((self.presence == 1) | (presence == 1), 1, self.presence + presence).astype(
            np.float32
        )


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize bilinearly, halving first while the factor exceeds 2, which limits aliasing cheaply."""
    while image.shape[1] > 2 * width and image.shape[0] > 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, (width, height))


def apply_camera_effects(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary the saturation, white balance, exposure, sharpness and compression of an RGB uint8 `image`."""
    is_gray = rng.random() < GRAY_PROBABILITY
    saturation = 0 if is_gray else rng.uniform(0.55, 1.35)
    luma = rng.dirichlet([6, 8, 2])  # infrared cameras weigh the channels differently
    exposure = rng.uniform(1.3, 2.4) if rng.random() < 0.12 else rng.uniform(0.7, 1.25)
    exposure = min(exposure, max(1, MAX_MEAN_INTENSITY / (image[::16, ::16].mean() + 1)))
    gains = exposure * np.exp(rng.normal(0, 0.01 if is_gray else 0.05, 3))
    image = cv2.transform(image, gains[:, None] * (saturation * np.eye(3) + (1 - saturation) * luma))
    haze = rng.uniform(0, 0.25) if rng.random() < 0.2 else 0
    curve = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.35, 0.35)) * (1 - haze) + haze * rng.random()
    image = cv2.LUT(image, (255 * curve).round().astype(np.uint8))
    if rng.random() < 0.2:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.4))
    if rng.random() < 0.1:
        _, content = cv2.imencode(
            ".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 80))]
        )
        image = np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))
    return image
