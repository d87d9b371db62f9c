"""Recognize the format of an export, and convert its records to a manifest."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from fire.datasets.annotations import formats
from fire.datasets.annotations.export import (
    ANNOTATION_SUFFIXES,
    Annotations,
    Export,
    ImageRecord,
    get_parent,
    get_split,
)
from fire.datasets.annotations.yolo import read_yolo
from fire.datasets.dataset import Dataset
from fire.datasets.manifest import canonicalize_labels, find_manifest, read_manifest
from fire.io.table_rows import normalize_name
from fire.io.tables import read_table
from fire.utils.errors import InputError, format_list

logger = logging.getLogger(__name__)

type FormatReader = Callable[[Export], Annotations | None]

BACKGROUND_LABEL = "background"
BOX_READERS = (formats.read_coco, formats.read_labelme, read_yolo, formats.read_voc)
INDEX_SUFFIXES = (".yaml", ".yml", ".json")


def read_box_dataset(directory: Path) -> Dataset:
    """Read the YOLO, COCO, Pascal VOC or LabelMe export in `directory`.

    Parameters
    ----------
    directory : Path
        The export's directory, or its data.yaml, COCO file or manifest.

    Returns
    -------
    Dataset
        Its manifest has these text columns:

        - `file`, `group`, `split`
        - `label`: the sorted classes in the image, joined by "+", or `BACKGROUND_LABEL`
        - `boxes`: a sorted JSON list of [class, left, top, right, bottom], in fractions of the upright image
        - `crowd_boxes`: the same for COCO's crowd regions, which are neither objects nor background
        - `unlabelled_classes`: the classes that were not annotated in the image, joined by ";"
        - `annotation`: the file that annotates the image, if any
        - `error`: why the row is unusable, or ""; `validate_dataset` keeps it

    Raises
    ------
    InputError
        If `directory` has no such annotations, or a file that describes all images is invalid.
    """
    export = open_export(directory)
    if not (annotations := read_annotations(export, BOX_READERS)):
        raise InputError(
            f"{directory} has no box annotations. Expected images with YOLO labels (.txt), COCO or LabelMe "
            "annotations (.json), or Pascal VOC annotations (.xml)."
        )

    def get_columns(record: ImageRecord) -> dict[str, str]:
        return {
            "label": "+".join(list_classes(record)) or BACKGROUND_LABEL,
            "boxes": _encode_boxes(record, is_crowd=False),
            "crowd_boxes": _encode_boxes(record, is_crowd=True),
        }

    return build_dataset(directory, export, annotations, get_columns)


def open_export(path: Path) -> Export:
    """Index the directory `path`, or that of the file `path`, which then hides the others of its suffix."""
    if not path.exists():
        raise InputError(f"{path}: no such directory.")
    export = Export(path.parent if path.is_file() else path)
    if path.is_file() and path.suffix.lower() in INDEX_SUFFIXES:
        export.files_by_suffix |= {suffix: [] for suffix in INDEX_SUFFIXES}
        export.files_by_suffix[path.suffix.lower()] = [path.name]
    return export


def may_have_annotations(path: Path) -> bool:
    """Return False if no file name under `path` suggests an export. This is faster than `open_export`."""
    suffixes = (*ANNOTATION_SUFFIXES, "_mask.png")
    return path.is_file() or any(
        any(name.lower().endswith(suffixes) for name in files)
        or any(Path(parent, name).is_symlink() for name in directories)
        for parent, directories, files in os.walk(path)
    )


def read_manifest_dataset(path: Path, column: str, read_dataset: Callable[[Path], Dataset]) -> Dataset | None:
    """Return `read_dataset(path)` if `path` has a manifest with `column`, which overrides any annotations."""
    if manifest := _find_manifest(path):
        try:
            return read_dataset(manifest)
        except InputError:
            if column in map(normalize_name, read_table(manifest, text=True, expected_columns=["file"])):
                raise
    return None


def _find_manifest(path: Path) -> Path | None:
    return find_manifest(path.parent if path.suffix.lower() in INDEX_SUFFIXES and path.is_file() else path)


def read_annotations(
    export: Export, readers: Sequence[FormatReader], *, prefer_masks: bool = False
) -> Annotations | None:
    """Return the result of the first of `readers` that covers the most images, or None if none applies.

    With `prefer_masks`, a format that has only boxes is the last choice.
    """
    results, errors = [], []
    for read_format in readers:
        try:
            if annotations := read_format(export):
                results.append(annotations)
        except InputError as error:
            errors.append(error)
    if errors and not results:
        raise errors[0]
    for ignored_error in errors:
        logger.warning("Ignored annotations in another format: %s", ignored_error)
    if not results:
        return None
    candidates = [result for result in results if prefer_masks and result.has_masks] or results
    best = max(candidates, key=lambda result: sum(bool(item.annotation) for item in result.records))
    if len(results) > 1:
        names = " and ".join(result.format_name for result in results)
        logger.warning("%s has %s annotations; %s is used.", export.directory, names, best.format_name)
    _normalize_instances(best)
    return best


def _normalize_instances(annotations: Annotations) -> None:
    """Give each class one spelling, and drop boxes without area, which are accidental clicks."""
    names = pd.Series([item.name for record in annotations.records for item in record.instances], dtype=str)
    spellings = dict(zip(names.tolist(), canonicalize_labels(names).tolist(), strict=True))
    for record in annotations.records:
        record.instances = [
            item._replace(name=spellings[item.name])
            for item in record.instances
            if item.box[0] < item.box[2] and item.box[1] < item.box[3]
        ]


def list_classes(record: ImageRecord) -> list[str]:
    """Return the sorted classes in the image of `record`."""
    return sorted({*record.tags, *(item.name for item in record.instances)} - {formats.VOID_CLASS})


def list_declared_classes(annotations: Annotations) -> list[str]:
    """Return the sorted classes that `annotations` declares or uses, with one spelling of each."""
    used = {name for record in annotations.records for name in list_classes(record)}
    return sorted({normalize_name(name): name for name in (*annotations.classes, *sorted(used))}.values())


def drop_unlabelled_images(dataset: Dataset, name: str, has_class: pd.Series) -> Dataset:
    """Remove the images in which the class `name` was not annotated, unless `has_class` is true for them."""
    is_unlabelled = dataset.manifest["unlabelled_classes"].map(
        lambda text: normalize_name(name) in map(normalize_name, text.split(";"))
    )
    is_unknown = is_unlabelled & ~has_class
    if is_unknown.all():
        raise InputError(f"The manifest of {dataset.directory} lists {name!r} as unlabelled in every image.")
    if is_unknown.any():
        logger.warning("Skipped %d images whose unlabelled_classes include %r.", is_unknown.sum(), name)
    return dataset.select(~is_unknown)


def _encode_boxes(record: ImageRecord, is_crowd: bool) -> str:
    items = [
        item for item in record.instances if item.is_crowd == is_crowd and item.name != formats.VOID_CLASS
    ]
    return json.dumps(sorted({(item.name, *item.box) for item in items})) if items else "[]"


def build_dataset(
    path: Path,
    export: Export,
    annotations: Annotations,
    get_columns: Callable[[ImageRecord], dict[str, str]],
) -> Dataset:
    """Build a row from each record and its `get_columns`, and apply the manifest at `path`, if any."""
    records = _merge_duplicate_records(annotations.records)
    splits = [get_split(get_parent(record.file)) for record in records]
    # Split lists are often stale, so they apply only if they divide images that directories do not.
    if len(set(splits)) == 1 and len({record.split for record in records}) > 1:
        splits = [record.split for record in records]
    rows = pd.DataFrame(
        {"file": record.file, **get_columns(record), "group": "", "split": split, "unlabelled_classes": ""}
        | {"annotation": record.annotation, "error": record.error.replace(f": {export.directory}/", ": ")}
        for record, split in zip(records, splits, strict=True)
    )
    if invalid := [ascii(record.file) for record in records if not _is_utf8(record.file)]:
        raise InputError(f"In {path}, these names are not UTF-8. Rename them:{format_list(invalid)}")
    if manifest := _find_manifest(path):
        rows = _apply_manifest(rows, manifest, get_columns(ImageRecord("")))
    if (rows["error"] != "").all():
        raise InputError(f"None of the annotations in {path} is usable:{format_list(rows['error'].tolist())}")
    if manifest != path:
        used_files = {*rows["file"].tolist(), *(record.mask for record in records)}
        if skipped := [image for image in export.images if image not in used_files]:
            source = manifest.name if manifest else f"the {annotations.format_name} export"
            logger.warning("Skipped %d images outside %s:%s", len(skipped), source, format_list(skipped, 3))
    if negative_count := ((rows["annotation"] == "") & (rows["error"] == "")).sum():
        logger.info("%d images in %s have no annotation file and are negatives.", negative_count, path)
    return Dataset(export.directory, rows.sort_values("file", ignore_index=True))


def _is_utf8(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def _merge_duplicate_records(records: list[ImageRecord]) -> list[ImageRecord]:
    """Keep one record per image, with an error if its annotations differ."""
    by_file: dict[str, ImageRecord] = {}
    for record in records:
        known = by_file.setdefault(record.file, record)
        if (known.instances, known.tags, known.error) != (record.instances, record.tags, record.error):
            conflict = (
                f"{record.file}: has different annotations in {known.annotation} and {record.annotation}"
            )
            known.error = known.error or record.error or conflict
    return list(by_file.values())


def _apply_manifest(rows: pd.DataFrame, path: Path, defaults: dict[str, str]) -> pd.DataFrame:
    """Select the files that the manifest at `path` lists, with its groups, splits and unlabelled classes."""
    listed = read_manifest(path, None).set_index("file")
    merged = rows.set_index("file").reindex(listed.index)
    for file in merged.index[merged["error"].isna()]:
        problem = "has no annotation" if (path.parent / file).exists() else "is missing"
        merged.loc[file, "error"] = f"{file}: is listed in {path.name}, but {problem}"
    merged = merged.fillna(defaults).fillna("")
    if (listed["split"] != "").any():
        merged["split"] = listed["split"]
    merged["group"] = listed["group"]
    merged["unlabelled_classes"] = listed["unlabelled_classes"].map(
        lambda text: ";".join(sorted(filter(None, map(str.strip, text.split(";")))))
    )
    return merged.reset_index()
