"""Derive image labels from an export, for the classification pipelines."""

import json
from contextlib import suppress
from pathlib import Path

import pandas as pd

from fire.datasets.annotations.export import Annotations, Export, ImageRecord, get_split
from fire.datasets.annotations.formats import read_roboflow_tags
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
from fire.datasets.dataset import Dataset, read_labelled_dataset
from fire.datasets.manifest import normalize_filename
from fire.io.table_rows import normalize_name
from fire.utils.errors import InputError, format_list, format_suggestion

NEGATIVE_LABEL = "interference"
IMAGE_DIRECTORIES = frozenset({"images", "jpegimages"})


def read_classification_dataset(path: Path, positive: str | None) -> Dataset:
    """Read images that a manifest, class directories or an export labels, in that order of precedence.

    An export gives the column `classes`, which `assign_labels` turns into `label`. `positive` is the
    pipeline's default positive class.
    """
    if dataset := read_manifest_dataset(path, "label", read_labelled_dataset):
        return dataset
    if may_have_annotations(path) and (
        annotations := _find_annotations(export := open_export(path), positive)
    ):
        return _build_label_dataset(path, export, annotations)
    return read_labelled_dataset(path)


def _find_annotations(export: Export, positive: str | None) -> Annotations | None:
    """Return the annotations of `export`, unless its images are in class directories."""
    readers = (*BOX_READERS, read_roboflow_tags)
    directories = [normalize_filename(path).split("/") for path in export.image_directories]
    names = {_get_class_directory(parts) for parts in directories} - {""}
    has_image_directories = any(IMAGE_DIRECTORIES.intersection(parts) for parts in directories)
    if len(names) < 2 or (has_image_directories and positive not in names):
        return read_annotations(export, readers)
    if positive is None or positive in names:
        return None
    # Several directories that contain the positive class are scenes or batches.
    with suppress(InputError):
        annotations = read_annotations(export, readers)
        positive_directories = {
            _get_class_directory(normalize_filename(record.file).split("/")[:-1])
            for record in (annotations.records if annotations else ())
            if positive in map(normalize_name, list_classes(record))
        }
        if len(positive_directories & names) > 1:
            return annotations
    return None


def _get_class_directory(parts: list[str]) -> str:
    return next((part for part in parts if not get_split(part)), "")


def _build_label_dataset(path: Path, export: Export, annotations: Annotations) -> Dataset:
    def get_columns(record: ImageRecord) -> dict[str, str]:
        return {"label": "".join(record.tags), "classes": json.dumps(list_classes(record))}

    rows = build_dataset(path, export, annotations, get_columns).manifest
    if all(len(record.tags) == 1 for record in annotations.records if not record.error):
        return Dataset(export.directory, _label_invalid_rows(rows.drop(columns="classes")))
    return Dataset(
        export.directory, rows.assign(declared_classes=json.dumps(list_declared_classes(annotations)))
    )


def assign_labels(dataset: Dataset, positive: str | None, model_classes: list[str] | None = None) -> Dataset:
    """Set `label` from the column `classes`, if `dataset` has it.

    Parameters
    ----------
    positive : str or None
        An image that contains this class gets it as its label; any other image is `NEGATIVE_LABEL`. If None,
        each image must contain one class, which is its label.
    model_classes : list of str, optional
        The classes of the model to evaluate. The second class of a binary model replaces `NEGATIVE_LABEL`.
    """
    if "classes" not in dataset.manifest:
        return dataset
    declared = json.loads(dataset.manifest["declared_classes"].iloc[0])
    if positive:
        matches = [name for name in declared if normalize_name(name) == normalize_name(positive)]
        if declared and not matches:
            advice = "Set the positive class with --positive (positive in params.yaml)"
            if model_classes:
                advice = "It is the model's positive class; rename the class in the annotations"
            raise InputError(
                f"The annotations in {dataset.directory} have no class {positive!r}. {advice}. "
                f"{format_suggestion(positive, declared)}"
            )
        dataset = drop_unlabelled_images(dataset, positive, _contains_class(dataset, positive))
        others = [name for name in model_classes or () if name != positive]
        negative = others[0] if len(others) == 1 else NEGATIVE_LABEL
        labels = _contains_class(dataset, positive).map({True: positive, False: negative})
    else:
        classes = dataset.manifest["classes"].map(json.loads)
        is_ambiguous = (classes.map(len) != 1) & (dataset.manifest["error"] == "")
        if files := dataset.manifest["file"][is_ambiguous].tolist():
            raise InputError(
                f"In {dataset.directory}, {len(files)} images have no class or several. Set the class to "
                f"recognize with --positive (positive in params.yaml):{format_list(files, 5)}"
            )
        labels = classes.map("".join)
    rows = dataset.manifest.drop(columns=["classes", "declared_classes"]).assign(label=labels)
    return Dataset(dataset.directory, _label_invalid_rows(rows))


def _contains_class(dataset: Dataset, name: str) -> pd.Series:
    classes, key = dataset.manifest["classes"], normalize_name(name)
    return classes.map({text: key in map(normalize_name, json.loads(text)) for text in classes.unique()})


def _label_invalid_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the rows with an error a label of the others, so that they add no class."""
    is_valid = rows["error"] == ""
    return rows.assign(label=rows["label"].where(is_valid, min(rows["label"][is_valid])))
