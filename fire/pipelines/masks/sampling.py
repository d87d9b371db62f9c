"""Resolve a dataset's flame value and sample its training pixels."""

import json
import zlib
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fire.datasets.annotations.segments import is_class_name, select_flame_classes, select_flame_segments
from fire.datasets.dataset import Dataset
from fire.datasets.validation import TRAINING_SPLITS
from fire.features.cache import extract_cached, make_cache_key
from fire.features.extractor import FunctionExtractor
from fire.features.table import FeatureTable
from fire.io.masks import decode_mask, resolve_flame_value
from fire.pipelines.masks import augmentation
from fire.pipelines.masks.config import FeatureConfig
from fire.pipelines.masks.features import compute_pixel_features, get_feature_names
from fire.pipelines.masks.reading import ImageMaskPair, hash_pair, read_pair
from fire.utils.errors import InputError
from fire.vision.resize import normalize_image, resize_mask
from fire.vision.warps import warp_mirror

TARGET_COLUMNS = ("variant", "flame", "weight")
"""The leading columns: 0 for the original image or 1 + the index in AUGMENTATIONS; the label; the weight."""
AREA_SMOOTHING = 0.003  # added to the flame's area fraction, which normalizes the weights
NEGATIVE_AREA = 0.03  # replaces that fraction in an image without flame
MAX_IMAGE_WEIGHT = 2.5  # so that a small flame on an orange background does not dominate the loss


def assign_flame_value(dataset: Dataset, requested: str | None) -> Dataset:
    """Add the column `flame_value` (see `resolve_flame_value`) to `dataset`, before it is split."""
    if "segments" in dataset.manifest:
        return select_flame_segments(dataset, requested)
    if "mask" not in dataset.manifest:
        return dataset
    requested = _resolve_class_name(dataset, requested)
    file_classes = []
    for path in dataset.get_paths("mask"):
        with suppress(InputError):  # validation reports unreadable files
            file_classes.append(decode_mask(path).classes)
    flame_value = resolve_flame_value(file_classes, requested, dataset.directory)
    rows = dataset.manifest.drop(columns="declared_classes", errors="ignore")
    return Dataset(dataset.directory, rows.assign(flame_value=flame_value))


def _resolve_class_name(dataset: Dataset, requested: str | None) -> str | None:
    """Return the mask value of the flame class, if `dataset` names its values and `requested` is no value."""
    if requested and not is_class_name(requested):
        return requested
    values = (
        json.loads(dataset.manifest["declared_classes"].iloc[0])
        if "declared_classes" in dataset.manifest
        else {}
    )
    if not values:
        return None  # a model that was trained on polygons is evaluated on binary masks
    names = select_flame_classes(values, requested, dataset.directory)
    if len(names) == len(values) == 1:
        return None
    first, last = min(values[name] for name in names), max(values[name] for name in names)
    if last - first >= len(names):
        raise InputError(
            f"{dataset.directory}: set masks.features.flame_value to one of the classes {', '.join(names)}."
        )
    return f"{first}-{last}" if first < last else str(first)


def sample_pixels(config: FeatureConfig, pair: ImageMaskPair) -> np.ndarray:
    """Sample rows of `TARGET_COLUMNS` and features from `pair` and its augmentations, seeded by the image."""
    image, mask, void = read_pair(pair, config.pixels)
    rng = np.random.default_rng(zlib.crc32(image.tobytes()))
    blocks = [_sample_variant(0, (image, mask, void), config, rng)]
    for _ in range(config.variants if mask.any() else 0):
        for variant, augment in enumerate(augmentation.AUGMENTATIONS, 1):
            # Void pixels may be flame, so a hard negative must erase them too.
            foreground = mask | void if augment is augmentation.make_hard_negative else mask
            warped_void = warp_mirror(void) if augment is augmentation.warp_to_panorama else void
            arrays = augmentation.reframe_randomly(*augment(image, foreground, rng), warped_void, rng)
            blocks.append(_sample_variant(variant, arrays, config, rng))
    return np.concatenate(blocks)


def _sample_variant(
    variant: int, arrays: tuple[np.ndarray, ...], config: FeatureConfig, rng: np.random.Generator
) -> np.ndarray:
    """Sample both classes equally, negatives by heat, with importance weights relative to the flame area."""
    image, mask, void = arrays
    count = config.samples // 2 if variant else config.samples
    features = compute_pixel_features(normalize_image(image, config.pixels))
    mask = resize_mask(mask, features.candidates.shape)
    indices = np.flatnonzero(features.candidates & ~resize_mask(void, mask.shape))
    if not len(indices):  # one zero-weight row, because an empty result reads as a cache miss
        return np.zeros((1, len(TARGET_COLUMNS) + len(get_feature_names())))
    labels, heat = mask.take(indices), features.local["heat"].take(indices)
    probabilities = np.where(labels, 1, 0.1 + np.maximum(heat, 0))
    probabilities = probabilities / np.bincount(labels, probabilities)[labels.astype(int)]
    cdf = probabilities.cumsum()
    sample = np.searchsorted(cdf, (np.arange(count) + rng.random(count)) / count * cdf[-1])
    area = mask.mean() + AREA_SMOOTHING if mask.any() else NEGATIVE_AREA
    weights = cdf[-1] / (count * probabilities[sample] * area * mask.size)
    # Low-heat negatives are easy to classify, so the limit excludes them.
    weights /= max(1, weights @ (labels[sample] | (heat[sample] > 0.15)) / MAX_IMAGE_WEIGHT)
    rows = features.get_rows(indices[sample])
    return np.column_stack([np.full(count, variant), labels[sample], weights, rows])


def list_pairs(dataset: Dataset) -> list[ImageMaskPair]:
    """Return the `ImageMaskPair` of each row of `dataset`."""
    if "segments" in dataset.manifest:
        masks = dataset.manifest["segments"].tolist()
    else:
        masks = [dataset.directory / name if name else None for name in dataset.manifest["mask"]]
    flame_values = dataset.manifest.get("flame_value", [None] * len(masks))
    return list(zip(dataset.get_paths(), masks, flame_values, strict=True))


def build_pixel_table(dataset: Dataset, config: FeatureConfig, metadata: dict[str, Any]) -> FeatureTable:
    """Sample the pixels of the training images of `dataset`. The table of the method paper is empty."""
    training = dataset.select(dataset.manifest["split"].isin(TRAINING_SPLITS))
    rows, index = training.manifest, training.manifest[["file", "group", "split"]]
    if metadata["method"] == "paper" or rows.empty:
        return FeatureTable(index[:0], list(TARGET_COLUMNS), np.zeros((0, 3), np.float32), metadata)
    columns = [*TARGET_COLUMNS, *get_feature_names()]
    extractor = FunctionExtractor(columns, partial(sample_pixels, config), batch_size=2)
    cache_key = make_cache_key(__name__, config.model_dump_json(), sorted(set(rows["flame_value"])))
    hashes, pairs, blocks = (rows["sha256"] + rows["mask_sha256"]).tolist(), list_pairs(training), []
    for result in extract_cached(extractor, cache_key, pairs, hashes, "Features (full)", hash_pair):
        if isinstance(result, InputError):
            raise result
        blocks.append(result)
    index = index.loc[index.index.repeat(list(map(len, blocks)))].reset_index(drop=True)
    return FeatureTable(index, columns, np.concatenate(blocks), metadata)
