"""Derive ground-truth masks from an export. Polygons stay in the manifest, and are rasterized when read."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np

from fire.datasets.annotations.export import ImageRecord
from fire.datasets.annotations.formats import VOID_CLASS, read_roboflow_masks
from fire.datasets.annotations.geometry import rasterize_segments
from fire.datasets.annotations.reader import (
    BOX_READERS,
    build_dataset,
    drop_unlabelled_images,
    list_classes,
    list_declared_classes,
    may_have_annotations,
    open_export,
    read_annotations,
    read_manifest_dataset,
)
from fire.datasets.dataset import Dataset, read_mask_dataset
from fire.io.table_rows import normalize_name
from fire.utils.errors import InputError

MASK_DIRECTORY = "masks"  # of the layout images/ and masks/, which takes precedence over annotations

FLAME_NAMES = ("fire", "flame", "flames")


def read_segmentation_dataset(path: Path) -> Dataset:
    """Read images whose masks a manifest, a masks/ directory or an export gives, in that order of precedence.

    An export gives the column `declared_classes` (JSON), and either `mask` or `segments`, which
    `select_flame_segments` reduces to one class.
    """
    if dataset := read_manifest_dataset(path, "mask", read_mask_dataset):
        return dataset
    if not may_have_annotations(path):
        return read_mask_dataset(path)
    export = open_export(path)
    has_mask_directory = any(
        MASK_DIRECTORY in name.casefold().split("/") for name in export.image_directories
    )
    readers = (read_roboflow_masks, *BOX_READERS)
    if has_mask_directory or not (annotations := read_annotations(export, readers, prefer_masks=True)):
        return read_mask_dataset(path)
    classes: Collection[str] = list_declared_classes(annotations)
    if any(record.mask for record in annotations.records):
        dataset = build_dataset(path, export, annotations, lambda record: {"mask": record.mask})
        classes = annotations.classes
    elif annotations.has_masks or not any(map(list_classes, annotations.records)):
        dataset = build_dataset(path, export, annotations, _encode_segments)
    else:
        raise InputError(
            f"The {annotations.format_name} annotations in {path} have only boxes, and segmentation needs "
            "polygons or masks. Export those, or train the pipeline boxes or flames."
        )
    return Dataset(dataset.directory, dataset.manifest.assign(declared_classes=json.dumps(classes)))


def _encode_segments(record: ImageRecord) -> dict[str, str]:
    return {"segments": json.dumps([(item.name, item.segments) for item in record.instances])}


def select_flame_classes(classes: Collection[str], requested: str | None, directory: Path) -> list[str]:
    """Return the `classes` that are flame: `requested`, those in `FLAME_NAMES`, or the only one but smoke."""
    if requested and (
        matches := [name for name in classes if normalize_name(name) == normalize_name(requested)]
    ):
        return matches
    # A mask value, which a model may have stored from training on mask files, does not name a class.
    if not requested or not is_class_name(requested):
        if matches := [name for name in classes if normalize_name(name) in FLAME_NAMES]:
            return matches
        if len(classes) < 2 and "smoke" not in map(normalize_name, classes):
            return list(classes)
    expected = repr(requested) if requested and is_class_name(requested) else "fire or flame"
    raise InputError(
        f"{directory}: the classes are {', '.join(classes)}, and none is named {expected}. "
        "Set masks.features.flame_value to the name of the flame class "
        "(train: --set features.flame_value=NAME; evaluate: --flame-value NAME)."
    )


def is_class_name(flame_value: str) -> bool:
    """Return whether `flame_value` is a name rather than a level, a range or a color."""
    return flame_value[0].isalpha()


def select_flame_segments(dataset: Dataset, requested: str | None) -> Dataset:
    """Reduce `segments` to a JSON pair: the segments of flame, and those to be ignored.

    A flame that has a box but no polygon is an error of its image. `requested` names the flame class.
    """
    declared = json.loads(dataset.manifest["declared_classes"].iloc[0])
    names = select_flame_classes(declared, requested, dataset.directory)
    keys, rows = set(map(normalize_name, names)), dataset.manifest.drop(columns="declared_classes")
    pairs, errors = [], []
    for text, annotation, file, error in rows[["segments", "annotation", "file", "error"]].to_numpy():
        instances = json.loads(text)
        flames = [segments for name, segments in instances if normalize_name(name) in keys]
        void = [segment for name, segments in instances if name == VOID_CLASS for segment in segments]
        pairs.append(([segment for segments in flames for segment in segments], void))
        problem = "" if all(flames) else f"{annotation}: a flame in {file} has a box but no polygon"
        errors.append(error or problem)
    rows = rows.assign(segments=list(map(json.dumps, pairs)), flame_value=";".join(names), error=errors)
    dataset = Dataset(dataset.directory, rows)
    for name in names:
        dataset = drop_unlabelled_images(dataset, name, ~dataset.manifest["segments"].str.startswith("[[],"))
    return dataset


def render_masks(segments: str, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Rasterize `segments` from `select_flame_segments` to boolean flame and void masks of `shape[:2]`."""
    flame, void = (rasterize_segments(part, shape) for part in json.loads(segments))
    return flame & ~void, void
