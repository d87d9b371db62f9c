"""Validate a dataset's files, group related files, and assign splits."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fire.datasets import thumbnails
from fire.datasets.dataset import Dataset
from fire.datasets.splits import make_test_mask, summarize_group_source
from fire.features.cache import extract_cached, make_cache_key
from fire.io.files import hash_file
from fire.io.images import read_image_shape
from fire.io.masks import decode_mask
from fire.utils.errors import InputError, format_list, format_suggestion

logger = logging.getLogger(__name__)

TRAINING_SPLITS = ("train", "val")
MAX_CLASSES = 500
MIN_CLASS_SIZE = 3  # training files
ASPECT_TOLERANCE = 0.02
PROVENANCE_COLUMNS = (
    *("sha256", "mask_sha256", "flame_value", "label", "group"),
    *("boxes", "crowd_boxes", "unlabelled_classes"),
)
# A model records up to this many training files, 100 bytes each. The smallest hashes are an unbiased sample.
MAX_SKETCH_FILES, SKETCH_DIGITS = 2**14, 12


def validate_dataset(dataset: Dataset, has_images: bool = True) -> Dataset:
    """Hash and check the files, and put related files in one `group`.

    Adds the columns `sha256`, `mask_sha256` (with masks), `group_source` ("given" or "inferred"),
    `image_sketch` ("" for a video) and `error` ("" for a readable file). An `error` that the
    annotation reader recorded is kept.

    Raises
    ------
    InputError
        If files with the same content have different labels.
    """
    from fire.datasets.deduplication import merge_duplicate_groups  # SciPy is slow to import

    rows = dataset.manifest.copy()
    errors = {index: InputError(error) for index, error in enumerate(rows.get("error", ())) if error}
    for column, hash_column in (("file", "sha256"), ("mask", "mask_sha256")):
        if column in rows:
            rows[hash_column] = _hash_files(dataset.get_paths(column), errors)
    if "segments" in rows:
        rows["mask_sha256"] = [hashlib.sha256(text.encode()).hexdigest() for text in rows["segments"]]
    rows = rows.assign(group_source=np.where(rows["group"] == "", "inferred", "given"), image_sketch="")
    image_thumbnails = _read_thumbnails(Dataset(dataset.directory, rows), errors) if has_images else None
    is_valid = ~rows.index.isin(errors)
    if is_valid.any():
        _check_label_conflicts(rows[is_valid], dataset.directory)
        rows.loc[is_valid, "group"] = merge_duplicate_groups(rows[is_valid], image_thumbnails)
    if image_thumbnails is not None:
        rows.loc[is_valid, "image_sketch"] = thumbnails.encode_sketches(image_thumbnails)
    return record_errors(Dataset(dataset.directory, rows.assign(error="")), errors)


def _read_thumbnails(dataset: Dataset, errors: dict[int, InputError]) -> np.ndarray | None:
    """Return the thumbnails of the valid rows, if any, and add the other rows to `errors`."""
    rows, paths, hashes = dataset.manifest, dataset.get_paths(), dataset.manifest["sha256"].tolist()
    indices = [index for index in range(len(rows)) if index not in errors]
    paths, hashes = [paths[index] for index in indices], [hashes[index] for index in indices]
    cache_key = make_cache_key(thumbnails.__name__)
    results = extract_cached(thumbnails.THUMBNAIL_EXTRACTOR, cache_key, paths, hashes, "Checking images")
    valid_results = []
    for index, path, result in zip(indices, paths, results, strict=True):
        if isinstance(result, InputError):
            errors[index] = result
        elif "mask" in rows and (error := _find_mask_error(path, dataset.directory / rows["mask"][index])):
            errors[index] = error
        else:
            valid_results.append(result)
    return thumbnails.unpack_thumbnails(valid_results) if valid_results else None


def _check_label_conflicts(rows: pd.DataFrame, dataset_directory: Path) -> None:
    if "label" not in rows:
        return
    conflicts = rows[rows.groupby("sha256")["label"].transform("nunique") > 1]
    if len(conflicts):
        descriptions = conflicts["file"] + " (" + conflicts["label"] + ")"
        lines = descriptions.groupby(conflicts["sha256"], sort=False).agg(" = ".join).tolist()
        raise InputError(
            f"In {dataset_directory}, identical files are in different classes. "
            f"Keep each in one class:{format_list(lines)}"
        )


def record_errors(dataset: Dataset, errors: Mapping[int, InputError]) -> Dataset:
    """Return `dataset` with the `error` column set from `errors`, which is keyed by row index."""
    rows = dataset.manifest.copy()
    for index, error in errors.items():
        # A relative path keeps the manifest independent of the dataset's location.
        rows.loc[index, "error"] = str(error).removeprefix(f"{dataset.directory}/")
    return Dataset(dataset.directory, rows)


def check_unreadable_files(dataset: Dataset, skip_unreadable: bool) -> None:
    """Raise `InputError` if any file is unreadable, or, with `skip_unreadable`, if all are."""
    errors = [error for error in dataset.manifest["error"] if error]
    summary = f"{len(errors)} of {len(dataset.manifest)} files in {dataset.directory} are unreadable"
    if errors and (not skip_unreadable or len(errors) == len(dataset.manifest)):
        advice = "Fix or remove them, or pass --skip-unreadable (data.skip_unreadable in params.yaml)"
        raise InputError(f"{summary}. {advice}:{format_list(errors)}")
    if errors:
        logger.warning("Skipped %d unreadable files:%s", len(errors), format_list(errors))


def assign_splits(dataset: Dataset, test_size: float, seed: int) -> Dataset:
    """Set `split` to train, val, test or unused. `test_size=0` holds out only a given test split."""
    rows = dataset.manifest.copy()
    is_valid = rows["error"] == ""
    splits = rows["split"].where(is_valid, "unused")
    if test_size and not (splits == "test").any():
        if (splits == "val").any() and (splits[is_valid] != "val").any():
            splits = splits.replace("val", "test")
        else:
            labels = rows.get("label", pd.Series("", rows.index))[is_valid].to_numpy()
            is_test = make_test_mask(labels, rows["group"][is_valid].to_numpy(), test_size, seed)
            splits[is_valid] = np.where(is_test, "test", "train")
    rows["split"] = splits.replace("", "train")

    is_training, is_test_row = rows["split"].isin(TRAINING_SPLITS), rows["split"] == "test"
    is_leaking = is_training & rows["group"].isin(rows["group"][is_test_row])
    if is_leaking.any():
        rows.loc[is_leaking, "split"] = "unused"
        names = format_list(rows["file"][is_leaking].tolist(), 5)
        logger.warning("Excluded from training: the test split has a copy, or their scene or group:%s", names)
    if not (is_training & ~is_leaking).any():
        raise InputError(
            f"{dataset.directory} has no training files: every file's group is in the test split. "
            "Split it by scene, or give no split."
        )
    if test_size and not is_test_row.any():
        raise InputError(
            f"{dataset.directory} has too few groups for a test split. A class needs two; copies of an "
            "image and frames of one scene count as one, unless the manifest has a group column."
        )
    return Dataset(dataset.directory, rows)


def compute_provenance(dataset: Dataset) -> dict[str, object]:
    """Return the model metadata that identifies the training files of `dataset`."""
    training = dataset.manifest[dataset.manifest["split"].isin(TRAINING_SPLITS)]
    columns = training.filter(PROVENANCE_COLUMNS)
    content = columns.to_csv(index=False, lineterminator="\n")
    sample = training.drop_duplicates("sha256").sort_values("sha256")[:MAX_SKETCH_FILES]
    return {
        "data_sha256": hashlib.sha256(content.encode()).hexdigest(),
        "training_files": len(training),
        "training_sketch": sample["sha256"].str[:SKETCH_DIGITS].tolist(),
        "training_image_sketches": list(filter(None, sample.get("image_sketch", ()))),
        "group_source": summarize_group_source(dataset.manifest),
        "skipped_files": dataset.manifest["file"][dataset.manifest["error"] != ""].tolist(),
        "generated": dataset.is_generated,
    }


def select_evaluation_files(dataset: Dataset) -> Dataset:
    """Return the test split of `dataset` if it has one, or else all rows."""
    is_test = dataset.manifest["split"] == "test"
    return dataset.select(is_test) if is_test.any() else dataset


def detect_training_overlap(dataset: Dataset, metadata: Mapping[str, Any]) -> bool:
    """Return whether a model's `metadata` lists a file of the validated `dataset`, and warn if so."""
    has_overlap = (
        dataset.manifest["sha256"].str[:SKETCH_DIGITS].isin(metadata.get("training_sketch", ())).any()
    )
    has_overlap = has_overlap or thumbnails.has_matching_sketch(
        dataset.manifest["image_sketch"], metadata.get("training_image_sketches", ())
    )
    if has_overlap:
        logger.warning("The model was trained on some of these files or copies; the metrics are too high.")
    return bool(has_overlap)


def _hash_files(paths: Sequence[Path], errors: dict[int, InputError]) -> list[str]:
    hashes = [""] * len(paths)
    for index, path in enumerate(paths):
        try:
            hashes[index] = hash_file(path)
        except InputError as error:
            errors.setdefault(index, error)
    return hashes


def _find_mask_error(image_path: Path, mask_path: Path) -> InputError | None:
    try:
        (height, width), (mask_height, mask_width) = (
            read_image_shape(image_path),
            decode_mask(mask_path).values.shape,
        )
    except InputError as error:
        return error
    if abs(mask_width * height / (mask_height * width) - 1) > ASPECT_TOLERANCE:
        return InputError(f"{mask_path}: is {mask_width}x{mask_height}, but its image is {width}x{height}")
    return None


def check_classes(dataset: Dataset, splits: Sequence[str] = TRAINING_SPLITS) -> None:
    """Raise `InputError` unless the rows in `splits` have enough classes, and enough files of each."""
    labels, is_selected = dataset.manifest["label"], dataset.manifest["split"].isin(splits)
    counts = labels[is_selected].value_counts().reindex(labels.unique(), fill_value=0)
    if len(counts) < 2:
        raise InputError(f"{dataset.directory} has only the class {counts.index[0]!r}; training needs two.")
    if len(counts) > MAX_CLASSES:
        raise InputError(f"{dataset.directory} has {len(counts)} classes, over the limit of {MAX_CLASSES}.")
    if summary := ", ".join(f"{name!r} has {size}" for name, size in counts.items() if size < MIN_CLASS_SIZE):
        raise InputError(
            f"Too few files to train on in {dataset.directory}: {summary}. "
            f"A class needs at least {MIN_CLASS_SIZE} outside the test split."
        )


def resolve_positive_class(positive: str | None, dataset: Dataset) -> str | None:
    """Return the class of `dataset` that matches `positive`, ignoring case."""
    classes = sorted(set(dataset.manifest["label"]))
    if positive is None or positive in classes:
        return positive
    matches = [name for name in classes if name.casefold() == positive.casefold()]
    if len(matches) != 1:
        raise InputError(
            f"Unknown class {positive!r}. Set the positive class with --positive "
            f"(positive in params.yaml). {format_suggestion(positive, classes)}"
        )
    return matches[0]


def map_labels(dataset: Dataset, classes: Sequence[str]) -> Dataset:
    """Map the labels of `dataset` to `classes`, ignoring case; raise `InputError` for an unknown label."""
    by_key = {name.casefold(): name for name in classes}
    labels = dataset.manifest["label"]
    labels = labels.map(lambda name: name if name in classes else by_key.get(name.casefold()))
    if unknown := sorted(set(dataset.manifest["label"][labels.isna()])):
        expected = f"The model has the classes {', '.join(classes)}"
        raise InputError(f"{expected}, but {dataset.directory} also has:{format_list(unknown)}")
    return Dataset(dataset.directory, dataset.manifest.assign(label=labels))
