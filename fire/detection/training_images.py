"""Load and augment the training images of the pretrained image models, from five real datasets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fire.datasets.dataset import read_labelled_dataset, read_mask_dataset
from fire.io.images import read_image
from fire.io.masks import read_mask
from fire.io.media_types import VIDEO_SUFFIXES
from fire.io.video import read_frames
from fire.pipelines.flames.features import MIN_DECODE_SIDE
from fire.vision.color import apply_ramp, compute_flame_heat

DATASET_NAMES = ("flames", "clips", "masks", "extra/flares", "extra/sunrises")
# Frames of one video are near-duplicates, and would dominate the training set.
FRAMES_PER_CLIP = 4
MASKED_FRAME_STEP = 4


@dataclass(frozen=True)
class TrainingImage:
    """An RGB uint8 `image` with its class, its `source` collection, its `group` and its optional `mask`."""

    name: str
    is_fire: bool
    source: str
    group: str
    image: np.ndarray
    mask: np.ndarray | None = None
    is_test: bool = False
    """Whether the image is in the test split of its dataset."""


def load_training_images(data_directory: Path) -> list[TrainingImage]:
    """Load the images of all `DATASET_NAMES` in `data_directory`, including the test splits."""
    return [
        *load_labelled_images(data_directory / "flames"),
        *load_labelled_images(data_directory / "extra/sunrises"),
        *_load_clip_frames(data_directory / "clips"),
        *_load_masked_images(data_directory / "masks", MASKED_FRAME_STEP),
        *_load_masked_images(data_directory / "extra/flares", 1),
    ]


def load_labelled_images(directory: Path) -> Iterator[TrainingImage]:
    """Yield each image of the classification dataset in `directory`."""
    dataset = read_labelled_dataset(directory)
    for file, label, group, split in dataset.manifest.to_numpy():
        name, image = f"{directory.name}/{file}", read_image(dataset.directory / file, MIN_DECODE_SIDE)
        source = Path(file).stem.rpartition("-")[0] or directory.name  # cair-0001.jpg, outdoor-0001.jpg
        yield TrainingImage(name, label == "fire", source, group or name, image, is_test=split == "test")


def _load_clip_frames(directory: Path) -> Iterator[TrainingImage]:
    dataset = read_labelled_dataset(directory, VIDEO_SUFFIXES)
    for file, label, group, _ in dataset.manifest.to_numpy():
        frames = list(read_frames(dataset.directory / file))
        for sample_index in range(FRAMES_PER_CLIP):
            frame_index = len(frames) * (2 * sample_index + 1) // (2 * FRAMES_PER_CLIP)
            name, image = (
                f"{directory.name}/{file}#{frame_index}",
                frames[frame_index].to_rgb(MIN_DECODE_SIDE),
            )
            yield TrainingImage(name, label == "fire", directory.name, group or file, image)


def _load_masked_images(directory: Path, step: int) -> Iterator[TrainingImage]:
    dataset = read_mask_dataset(directory)
    for file, mask_file, group, _ in dataset.manifest.to_numpy()[::step]:
        if (mask := read_mask(dataset.directory / mask_file)).any():
            name, image = f"{directory.name}/{file}", read_image(dataset.directory / file)
            yield TrainingImage(name, True, directory.name, group or name, image, mask)


def augment_images(
    samples: Sequence[TrainingImage], round_count: int, candle_scene_count: int, seed: int
) -> Iterator[TrainingImage]:
    """Yield augmented copies of `samples`, each with the class and group of its foreground image.

    Parameters
    ----------
    samples : sequence of TrainingImage
    round_count : int
        The number of distant copies, and of close-ups, per class.
    candle_scene_count : int
        The number of negatives made by `paste_candles`, if `samples` has candles.
    seed : int
    """
    rng = np.random.default_rng(seed)
    positives = [sample for sample in samples if sample.is_fire]
    negatives = [sample for sample in samples if not sample.is_fire]
    # The warmer half resembles fire; the cooler half has no flame color to mask a small pasted one.
    by_heat = sorted(negatives, key=lambda sample: _compute_heat_map(sample.image).max())
    backgrounds, hard_negatives = by_heat[: len(negatives) // 2], by_heat[len(negatives) // 2 :]

    def draw_sample(candidates: Sequence[TrainingImage]) -> TrainingImage:
        return candidates[int(rng.integers(len(candidates)))]

    for subjects in (positives, hard_negatives):
        for _ in range(round_count):
            sample = draw_sample(subjects)
            image = paste_distant_subject(sample.image, draw_sample(backgrounds).image, rng)
            yield replace(sample, name=f"{sample.name} distant", image=image)
            sample = draw_sample(subjects)
            image = np.ascontiguousarray(_crop_heat_peak(sample.image, rng.uniform(0.3, 0.6))[:, ::-1])
            yield replace(sample, name=f"{sample.name} close", image=image)
    candles = [sample for sample in negatives if "candle" in sample.name]
    for _ in range(candle_scene_count if candles else 0):
        sample = draw_sample(candles)
        image = paste_candles(sample.image, draw_sample(negatives).image, rng)
        yield replace(sample, name=f"{sample.name} in a scene", image=image)


def paste_distant_subject(subject: np.ndarray, scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `scene` with the most flame-colored region of `subject` downscaled and blended into it."""
    patch = _resize_to_fit(_crop_heat_peak(subject, 0.6), scene, rng.uniform(0.25, 0.6))
    dy, dx = (np.linspace(-1, 1, side, dtype=np.float32) for side in patch.shape[:2])
    opacity = apply_ramp(np.hypot(dy[:, None], dx), 1.0, 0.55)
    image = scene.copy()
    region = _sample_region(image, patch, rng)
    region[:] = cv2.blendLinear(patch, region, opacity, 1 - opacity)
    return image


def paste_candles(candle: np.ndarray, scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `scene` dimmed, with one to eight copies of `candle`, which must have a dark background."""
    image = cv2.convertScaleAbs(_relight_image(scene, rng, max_gamma=2.5), alpha=rng.uniform(0, 0.7))
    copy_count = rng.integers(1, 9)
    candle, fraction = _relight_image(candle, rng, max_gamma=1.2), rng.uniform(0.4, 1) / copy_count**0.3
    for _ in range(copy_count):
        patch = _resize_to_fit(candle[:, :: rng.choice([-1, 1])], image, fraction * rng.uniform(0.7, 1))
        opacity = apply_ramp(np.abs(np.linspace(-1, 1, patch.shape[1])), 1.0, 0.5)
        region = _sample_region(image, patch, rng)
        region[:] = np.maximum(region, patch * opacity[:, None])
    return image


def _relight_image(image: np.ndarray, rng: np.random.Generator, max_gamma: float) -> np.ndarray:
    """Apply a random gamma, gain and white balance to `image`."""
    curves = np.linspace(0, 1, 256)[:, None] ** rng.uniform(0.8, max_gamma) * rng.uniform(0.85, 1.3)
    curves = curves ** (1 + rng.uniform(-0.15, 0.6) * np.array([-0.3, 0.3, 1.3]))
    return cv2.LUT(image, np.rint(255 * curves.clip(0, 1)).astype(np.uint8)[None])


def _compute_heat_map(image: np.ndarray) -> np.ndarray:
    """Return the flame color score of `image` on a 100x100 grid."""
    thumbnail = cv2.resize(image, (100, 100), interpolation=cv2.INTER_LINEAR) / np.float32(255)
    return cv2.blur(compute_flame_heat(*cv2.split(thumbnail)) * thumbnail[..., 1], (9, 9))


def _crop_heat_peak(image: np.ndarray, side_fraction: float) -> np.ndarray:
    heat_map, shape = _compute_heat_map(image), np.array(image.shape[:2])
    center = (np.array(np.unravel_index(heat_map.argmax(), heat_map.shape)) + 0.5) / heat_map.shape * shape
    size = np.maximum(shape * side_fraction, 1).astype(int)
    top, left = np.clip(center - size / 2, 0, shape - size).astype(int)
    return image[top : top + size[0], left : left + size[1]]


def _resize_to_fit(patch: np.ndarray, scene: np.ndarray, side_fraction: float) -> np.ndarray:
    scale = side_fraction * min(scene.shape[0] / patch.shape[0], scene.shape[1] / patch.shape[1])
    size = (max(1, int(patch.shape[1] * scale)), max(1, int(patch.shape[0] * scale)))
    return cv2.resize(patch, size, interpolation=cv2.INTER_AREA)


def _sample_region(image: np.ndarray, patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a view of `image` with the shape of `patch`, at a random position."""
    top, left = (rng.integers(image.shape[axis] - patch.shape[axis] + 1) for axis in (0, 1))
    return image[top : top + patch.shape[0], left : left + patch.shape[1]]
