"""Read a dataset directory: a subdirectory per class, images/ and masks/, or a manifest."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from fire.datasets.manifest import (
    SPLIT_NAMES,
    canonicalize_labels,
    find_manifest,
    normalize_filename,
    read_manifest,
)
from fire.io.files import GENERATED_MARKER, list_files
from fire.io.media_types import IMAGE_SUFFIXES
from fire.utils.errors import InputError, format_list

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """The files of a dataset.

    Parameters
    ----------
    directory : Path
    manifest : DataFrame
        The text columns `file`, `label` or `mask`, `group` and `split`; "" means not given. Paths are
        relative to `directory`.
    """

    directory: Path
    manifest: pd.DataFrame

    @property
    def is_generated(self) -> bool:
        """Whether the files are synthetic."""
        return (self.directory / GENERATED_MARKER).exists()

    def get_paths(self, column: str = "file") -> list[Path]:
        """Return the path of each entry of `column`."""
        return [self.directory / name for name in self.manifest[column]]

    def select(self, is_selected: pd.Series) -> Dataset:
        """Return the dataset of the rows where `is_selected` is true."""
        return Dataset(self.directory, self.manifest[is_selected].reset_index(drop=True))


def read_labelled_dataset(directory: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> Dataset:
    """Read the manifest of `directory`, or label its files of `suffixes` by their subdirectory."""
    if manifest := find_manifest(directory):
        return _make_dataset(manifest.parent, read_manifest(manifest, "label"))
    entries = _list_split_files(directory, suffixes)
    rows = [(file, path.parts[0], split) for file, path, split in entries if len(path.parts) > 1]
    names = {name for _, name, _ in rows}
    if not rows or (len(names) > 1 and all(map(_get_split, names))):  # train/ and valid/ are no classes
        raise InputError(
            f"{directory} has no classes. Put its files in a subdirectory per class, "
            "list them in a manifest.csv with the columns file and label, or add their annotations."
        )
    if unlabelled_files := [file for file, path, _ in entries if len(path.parts) == 1]:
        logger.warning("Skipped files outside any class directory:%s", format_list(unlabelled_files, 5))
    table = pd.DataFrame(rows, columns=["file", "label", "split"])
    return _make_dataset(directory, table.assign(label=canonicalize_labels(table["label"])))


def read_mask_dataset(directory: Path, *, require_masks: bool = True) -> Dataset:
    """Read images with a mask each; without `require_masks`, any directory of images, ignoring masks."""
    try:
        return _read_image_mask_pairs(directory)
    except InputError:
        files = [] if require_masks or not directory.is_dir() else list_files(directory, quiet=True)
        if not files:
            raise
        return Dataset(directory, pd.DataFrame({"file": files, "group": "", "split": ""}))


def _read_image_mask_pairs(directory: Path) -> Dataset:
    if manifest := find_manifest(directory):
        return _make_dataset(manifest.parent, read_manifest(manifest, "mask"))
    files_by_kind: dict[str, dict[tuple[str, str], list[str]]] = {"images": {}, "masks": {}}
    for file, path, split in _list_split_files(directory, IMAGE_SUFFIXES):
        kind, _, stem = normalize_filename(path.with_suffix("").as_posix()).partition("/")
        if stem and kind in files_by_kind:
            files_by_kind[kind].setdefault((split, stem), []).append(file)
    images, masks = files_by_kind.values()
    if not images:
        raise InputError(
            f"{directory} needs the directories images and masks, with matching names, "
            "a manifest.csv with the columns file and mask, or polygon annotations."
        )
    unmatched = [files[0] for key, files in images.items() if len(files) > 1 or len(masks.get(key, ())) != 1]
    if unmatched:
        raise InputError(f"{directory}: each image needs one mask of the same name:{format_list(unmatched)}")
    rows = [(files[0], masks[key][0], key[0]) for key, files in images.items()]
    return _make_dataset(directory, pd.DataFrame(rows, columns=["file", "mask", "split"]))


def _list_split_files(directory: Path, suffixes: Collection[str]) -> list[tuple[str, PurePosixPath, str]]:
    """Return each file, its path without the first train/, val/ or test/ directory, and that split."""
    files = list_files(directory, suffixes)
    if not files:
        raise InputError(f"{directory} contains no files of the types {', '.join(sorted(suffixes))}.")
    if invalid := [ascii(file) for file in files if file.encode(errors="replace").decode() != file]:
        raise InputError(f"In {directory}, these names are not UTF-8. Rename them:{format_list(invalid)}")
    paths = [file.split("/") for file in files]
    top_splits = {(_get_split(parts[0]), _get_split(parts[1])) for parts in paths if len(parts) > 2}
    # With car/test/a.jpg, the layout is class first, and train/test/b.jpg belongs to a class of trains.
    is_class_first = any(second and not first for first, second in top_splits)
    is_split_first = any(first and not (is_class_first and second) for first, second in top_splits)
    return [_remove_split(file, min_depth=0 if is_split_first else 1) for file in files]


def _remove_split(file: str, min_depth: int) -> tuple[str, PurePosixPath, str]:
    parts = file.split("/")
    for depth in range(min_depth, len(parts) - 1):
        if split := _get_split(parts[depth]):
            return file, PurePosixPath(*parts[:depth], *parts[depth + 1 :]), split
    return file, PurePosixPath(file), ""


def _get_split(directory_name: str) -> str:
    return SPLIT_NAMES.get(directory_name.casefold(), "")


def _make_dataset(directory: Path, rows: pd.DataFrame) -> Dataset:
    """Add the optional columns, and sort by file so that no result depends on the listing order."""
    rows = rows.reindex(columns=[*rows.columns[:2], "group", "split"], fill_value="")
    return Dataset(directory, rows.sort_values("file", ignore_index=True))
