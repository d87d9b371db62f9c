"""Convert the manifest's annotations to arrays, and store the training images in a feature table."""

import hashlib
import json
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fire.datasets.dataset import Dataset
from fire.datasets.validation import TRAINING_SPLITS
from fire.features.extractor import map_batches
from fire.features.table import FeatureTable
from fire.inference.image_scan import profile_training_images
from fire.io.images import encode_image, read_image
from fire.pipelines.base import Metadata
from fire.pipelines.boxes.model import FIRE_CLASS
from fire.utils.errors import InputError, format_suggestion

logger = logging.getLogger(__name__)

STORED_SIZE_RATIO = 1.5  # of the network's input, so that crops keep their detail
INDEX_COLUMNS = ["file", "label", "group", "split", "boxes", "crowd_boxes", "unlabelled_classes"]


class Annotations(NamedTuple):
    """The ground truth of one image; the fields are those of `AnnotatedImage`."""

    boxes: np.ndarray
    classes: np.ndarray
    is_annotated: np.ndarray
    presence: np.ndarray


def list_classes(manifest: pd.DataFrame) -> list[str]:
    """Return the sorted names of the classes that have a box in `manifest`."""
    return sorted({name for boxes in manifest["boxes"] for name, *_ in json.loads(boxes)})


def parse_annotations(
    manifest: pd.DataFrame, classes: Sequence[str], column: str = "boxes"
) -> list[Annotations]:
    """Return the annotations of each row, with the boxes in `column`, for `classes`, ignoring case."""
    indices = {name.casefold(): index for index, name in enumerate(classes)}
    annotations = []
    for label, text, unlabelled in manifest[["label", column, "unlabelled_classes"]].to_numpy():
        records = [record for record in json.loads(text) if record[0].casefold() in indices]
        class_indices = np.array([indices[name.casefold()] for name, *_ in records], int)
        is_annotated = np.array([name not in unlabelled.casefold().split(";") for name in indices])
        presence = np.where(is_annotated, 0, np.nan).astype(np.float32)
        presence[class_indices] = 1
        presence[[f"+{name}+" in f"+{label.casefold()}+" for name in indices]] = 1  # a tag without a box
        boxes = np.array([box for _, *box in records], float).reshape(-1, 4)
        annotations.append(Annotations(boxes, class_indices, is_annotated, presence))
    return annotations


def check_known_classes(dataset: Dataset, classes: Sequence[str]) -> None:
    """Warn about the classes of `dataset` that are not in `classes`; raise `InputError` if all are."""
    names, known_names = list_classes(dataset.manifest), set(map(str.casefold, classes))
    if unknown := [name for name in names if name.casefold() not in known_names]:
        expected = f"The model has the classes {', '.join(classes)}"
        message = f"{expected}, but {dataset.directory} has {', '.join(unknown)}"
        if unknown == names:
            raise InputError(f"{message}.")
        logger.warning("%s; those boxes are not evaluated.", message)


def describe_training_split(dataset: Dataset, positive: str | None) -> Metadata:
    """Return the classes, the positive class and the image profile of the training rows of `dataset`."""
    training = dataset.select(dataset.manifest["split"].isin(TRAINING_SPLITS))
    by_key = {name.casefold(): name for name in list_classes(training.manifest)}
    if not by_key:
        raise InputError(f"{dataset.directory} has no boxes outside its test split.")
    if positive and positive.casefold() not in by_key:
        raise InputError(
            f"Unknown positive class {positive!r}. {format_suggestion(positive, by_key.values())}"
        )
    content = training.manifest[["boxes", "crowd_boxes", "unlabelled_classes"]].to_csv(
        index=False, lineterminator="\n"
    )
    return {
        "classes": list(by_key.values()),
        "positive": by_key.get((positive or FIRE_CLASS).casefold()),
        "annotations_sha256": hashlib.sha256(content.encode()).hexdigest(),
        **profile_training_images(training.get_paths()),
    }


def build_image_table(dataset: Dataset, image_size: int, metadata: Metadata) -> FeatureTable:
    """Return the annotations of the used rows, with a reduced copy of each training image in `jpeg`."""
    rows = dataset.manifest.loc[dataset.manifest["split"] != "unused", INDEX_COLUMNS].reset_index(drop=True)
    files = rows["file"][rows["split"] != "test"]
    encode_batch = partial(_encode_images, max_side=round(STORED_SIZE_RATIO * image_size))
    contents = map_batches(encode_batch, [dataset.directory / file for file in files], "Resizing images", 64)
    by_file = dict(zip(files, contents, strict=True))
    rows["jpeg"] = [by_file.get(file, b"") for file in rows["file"]]
    return FeatureTable(rows, [], np.empty((len(rows), 0), np.float32), metadata)


def _encode_images(paths: Sequence[Path], max_side: int) -> list[bytes]:
    contents = []
    for path in paths:
        image = read_image(path, max_side)
        size = [min(length, max_side) for length in image.shape[1::-1]]  # the input is stretched to a square
        contents.append(encode_image(cv2.resize(image, size, interpolation=cv2.INTER_AREA), ".jpg"))
    return contents
