"""Read YOLO and Darknet labels: a text file per image, with a box or a polygon per line."""

import posixpath
import re
from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from fire.datasets.annotations.export import (
    Annotations,
    Export,
    ImageRecord,
    get_parent,
    get_stem,
    translate_errors,
)
from fire.datasets.annotations.geometry import CoordinateSystem, Instance
from fire.datasets.manifest import SPLIT_NAMES
from fire.io.yaml_files import read_yaml
from fire.utils.errors import InputError

NON_LABEL_STEMS = {"classes", "labels", "readme", "license", *SPLIT_NAMES}
LABEL_LINE = re.compile(r"^\s*\d\S*([ \t]+[-+.\d]\S*){4}", re.MULTILINE)
NORMALIZED = CoordinateSystem()


def read_yolo(export: Export) -> Annotations | None:
    """Read the YOLO labels of `export`, if it has any. An image without a label file is a negative."""
    records = [export.create_record(file) for file in export.get_files(".txt")]
    label_directories = {get_parent(record.annotation) for record in records if not record.error}
    records = [record for record in records if _is_label_file(export, record, label_directories)]
    configs = _read_configs(export)
    has_labels = any(_has_label_line(export, record.annotation) for record in records)
    if not has_labels and not (configs and any("images" in image.split("/") for image in export.images)):
        return None
    names_by_directory = _read_class_names(export, configs)
    for record in (record for record in records if not record.error):
        names = names_by_directory[_find_nearest_directory(record.annotation, list(names_by_directory))]
        with translate_errors(record.annotation, record):
            record.instances = _parse_label_file(export.read_text(record.annotation), names)
    records += export.list_negatives(records)
    for file, config in configs.items():
        _assign_declared_splits(export, records, file, config)
    classes = {name: index for names in names_by_directory.values() for index, name in names.items()}
    return Annotations("YOLO", records, classes)


def _is_label_file(export: Export, record: ImageRecord, label_directories: set[str]) -> bool:
    if not record.error:
        return True
    directory = get_parent(record.annotation)
    is_among_labels = directory in label_directories or "labels" in directory.casefold().split("/")
    is_candidate = is_among_labels and get_stem(record.annotation) not in NON_LABEL_STEMS
    return is_candidate and _has_label_line(export, record.annotation)


def _has_label_line(export: Export, file: str) -> bool:
    try:
        return bool(LABEL_LINE.search(export.read_text(file)))
    except OSError, ValueError:
        return False


def _read_configs(export: Export) -> dict[str, dict[str, Any]]:
    """Return the content of each YAML file that has the key `names`, with data.yaml last."""
    files = sorted(export.get_files(".yaml", ".yml"), key=lambda file: get_stem(file) == "data")
    files = [file for file in files if any(re.match(r"\W*names\b", line) for line in export.read_lines(file))]
    configs = {file: read_yaml(export.directory / file) for file in files}
    return {file: config for file, config in configs.items() if config.get("names")}


def _read_class_names(export: Export, configs: dict[str, dict[str, Any]]) -> dict[str, dict[int, str]]:
    """Return the class names by index, for each directory that declares them."""
    names_by_directory = {}
    if not configs:
        lists = [file for file in export.get_files(".txt") if get_stem(file) in ("classes", "labels")]
        for file in sorted(lists, reverse=True) + export.get_files(".names", ".labels"):
            names_by_directory[get_parent(file)] = dict(enumerate(filter(None, export.read_lines(file))))
    for file, config in configs.items():
        with translate_errors(export.directory / file):
            if not isinstance(names := config["names"], list | dict):
                raise InputError(f"`names` must be a list or a mapping from indices, got {names!r}.")
            items = names.items() if isinstance(names, dict) else enumerate(names)
            names_by_directory[get_parent(file)] = {int(index): str(name).strip() for index, name in items}
    if not any(names_by_directory.values()):
        raise InputError(
            f"{export.directory} has YOLO labels but no class names. Add a classes.txt with a name per line, "
            "or a data.yaml with `names`, in the order of the class indices."
        )
    return names_by_directory


def _find_nearest_directory(file: str, directories: list[str]) -> str:
    if len(directories) == 1:
        return directories[0]
    return max(directories, key=lambda other: (len(posixpath.commonpath([file, other])), -len(other)))


def _parse_label_file(text: str, names: dict[int, str]) -> list[Instance]:
    instances = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            try:
                instances.append(_parse_line(fields, names))
            except ValueError as error:
                raise InputError(f"line {line_number}: {error}") from error
    return instances


def _parse_line(fields: list[str], names: dict[int, str]) -> Instance:
    if len(fields) < 5 or (len(fields) > 6 and len(fields) % 2 == 0):
        raise InputError(f"expected a class and 4 coordinates or a polygon, got {len(fields)} values")
    index, *values = map(float, fields)
    if index not in names:
        known = ", ".join(f"{known_index} ({name})" for known_index, name in names.items())
        raise InputError(f"unknown class {fields[0]}; expected one of {known}")
    if len(values) > 5:
        return Instance(names[int(index)], *NORMALIZED.convert_polygons([values]))
    x, y, width, height = values[:4]  # a fifth value is a confidence
    box = NORMALIZED.convert_box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Instance(names[int(index)], box)


def _assign_declared_splits(
    export: Export, records: list[ImageRecord], config_file: str, config: dict[str, Any]
) -> None:
    """Set `split` from the directories and image lists that `config` names, unless they overlap."""
    splits: dict[str, set[str]] = defaultdict(set)
    for key in config.keys() & SPLIT_NAMES.keys():
        for entry in config[key] if isinstance(config[key], list) else [config[key] or ""]:
            path = _resolve_stale_path(export, get_parent(config_file), str(entry))
            if path in export.get_files(".txt"):
                images = [export.find_image(path, line) for line in export.read_lines(path) if line]
            else:
                images = [image for image in export.images if image.startswith(f"{path}/")]
            for image in filter(None, images):
                splits[image].add(SPLIT_NAMES[key])
    for record in records:
        if len(splits.get(record.file, ())) == 1:
            (record.split,) = splits[record.file]


def _resolve_stale_path(export: Export, parent: str, entry: str) -> str:
    """Return the longest tail of the path `entry` that exists under `parent`, or ""."""
    parts = [part for part in PurePosixPath(entry.replace("\\", "/")).parts if part not in ("/", "..")]
    tails = (posixpath.join(parent, *parts[start:]) for start in range(len(parts)))
    return next((tail for tail in tails if (export.directory / tail).exists()), "")
