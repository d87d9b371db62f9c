"""Read COCO, LabelMe and Pascal VOC annotations, and Roboflow's class tables and masks."""

import base64
import io
import json
import re
from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from fire.datasets.annotations.export import (
    Annotations,
    Export,
    ImageRecord,
    get_parent,
    get_stem,
    translate_errors,
)
from fire.datasets.annotations.geometry import Box, CoordinateSystem, Instance, Segment, decode_rle
from fire.datasets.manifest import SPLIT_NAMES
from fire.io.table_rows import normalize_name
from fire.io.tables import read_table
from fire.utils.errors import InputError

VOID_CLASS = "__ignore__"  # LabelMe's
CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def read_coco(export: Export) -> Annotations | None:
    """Read every COCO file of `export`, if it has any. The name of a file may give its split."""
    records: dict[str, ImageRecord] = {}
    classes: dict[str, int] = {}
    for file in export.get_files(".json"):
        if export.find_image(file):
            continue
        with translate_errors(export.directory / file):
            text = export.read_text(file)
            if not (file.endswith(".coco.json") or ('"images"' in text and '"annotations"' in text)):
                continue
            content = json.loads(text)
            if "categories" not in content:  # captions
                continue
            names = {
                str(category["id"]): _parse_class_name(category["name"]) for category in content["categories"]
            }
            # Roboflow's super-category is the parent of the others, and has no annotations of its own.
            parents = {category.get("supercategory") for category in content["categories"]}
            classes |= {name: index for index, name in enumerate(names.values()) if name not in parents}
            for record in _read_coco_images(export, file, content, names):
                if (known := records.setdefault(record.file, record)) is not record:
                    known.instances += record.instances
                    known.split, known.error = known.split or record.split, known.error or record.error
    return Annotations("COCO", list(records.values()), classes) if records else None


def _read_coco_images(
    export: Export, file: str, content: dict[str, Any], names: dict[str, str]
) -> list[ImageRecord]:
    split = next(
        (SPLIT_NAMES[word] for word in re.findall(r"[a-z]+", get_stem(file)) if word in SPLIT_NAMES), ""
    )
    images = {str(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise InputError("several images have the same `id`.")
    by_image = defaultdict(list)
    for annotation in content.get("annotations", ()):
        by_image[str(annotation["image_id"])].append(annotation)
    records = [
        ImageRecord(f"{file}#{key}", file, error=f"{file}: an annotation has the unknown image_id {key}")
        for key in by_image
        if key not in images
    ]
    for key, image in images.items():
        records.append(record := export.create_record(file, image["file_name"], split))
        if by_image[key] and not record.error:
            with translate_errors(f"{file}, image {image['file_name']}", record):
                size = image.get("width"), image.get("height")
                system = CoordinateSystem.from_image(export.directory / record.file, *size)
                record.instances = [_parse_coco_object(item, names, system) for item in by_image[key]]
    return records


def _parse_coco_object(item: dict[str, Any], names: dict[str, str], system: CoordinateSystem) -> Instance:
    if (category := str(item["category_id"])) not in names:
        raise InputError(f"unknown class: category_id {category} is not in `categories`")
    segmentation = item.get("segmentation") or []
    box: Box | None = None
    segments: list[Segment] = []
    if isinstance(segmentation, dict):
        box, segments = system.convert_mask(decode_rle(segmentation))
    elif any(segmentation):
        is_nested = isinstance(segmentation[0], list)
        box, segments = system.convert_polygons(segmentation if is_nested else [segmentation])
    if box is None or any(item.get("bbox") or ()):
        left, top, width, height = map(float, item["bbox"])
        box = system.convert_box(left, top, left + width, top + height)
    return Instance(names[category], box, segments, bool(int(item.get("iscrowd") or 0)))


def _parse_class_name(value: object) -> str:
    if value is None or not (name := str(value).strip()):
        raise InputError("a class name is empty")
    return name


def read_labelme(export: Export) -> Annotations | None:
    """Read the LabelMe files of `export`, if it has any. An image without one is a negative."""
    records, has_shapes = [], False
    for file in export.get_files(".json"):
        record = export.create_record(file)
        is_labelme, has_image = False, not record.error
        with translate_errors(file, record):
            text = export.read_text(file)
            is_labelme = '"shapes"' in text and '"imagePath"' in text
            content = json.loads(text) if is_labelme or has_image else {}
        with translate_errors(file, record):
            if is_labelme and not has_image:
                record = export.create_record(file, json.loads(text)["imagePath"])
        with translate_errors(file, record):
            if not record.error:
                size = content.get("imageWidth"), content.get("imageHeight")
                system = CoordinateSystem.from_image(export.directory / record.file, *size)
                record.instances = _parse_labelme_shapes(content["shapes"], system)
        has_shapes |= is_labelme
        if is_labelme or has_image:
            records.append(record)
    return Annotations("LabelMe", records + export.list_negatives(records)) if has_shapes else None


def _parse_labelme_shapes(shapes: list[dict[str, Any]], system: CoordinateSystem) -> list[Instance]:
    """Return an instance per shape; shapes with the same label and `group_id` are parts of one."""
    instances: dict[object, Instance] = {}
    for index, shape in enumerate(shapes):
        instance = _parse_labelme_shape(shape, system)
        key = index if shape.get("group_id") is None else (instance.name, shape["group_id"])
        if (part := instances.get(key)) and part.segments and instance.segments:
            lefts, tops, rights, bottoms = zip(part.box, instance.box, strict=True)
            box = min(lefts), min(tops), max(rights), max(bottoms)
            instances[key] = Instance(instance.name, box, [*part.segments, *instance.segments])
        else:
            instances[index if part else key] = instance
    return [instance for instance in instances.values() if instance.name != "_background_"]


def _parse_labelme_shape(shape: dict[str, Any], system: CoordinateSystem) -> Instance:
    name, points = _parse_class_name(shape["label"]), np.array(shape["points"], float)
    match shape.get("shape_type") or "polygon":
        case "rectangle":
            return Instance(
                name, system.convert_box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
            )
        case "polygon" | "rotation" | "oriented_rectangle":
            pass
        case "circle":
            offsets = np.column_stack([np.cos(CIRCLE_ANGLES), np.sin(CIRCLE_ANGLES)])
            outline = points[0] + np.linalg.norm(points[1] - points[0]) * offsets
            points = outline.clip(0, (system.width, system.height))
        case "mask":
            mask = Image.new("L", (round(system.width), round(system.height)))
            left, top = points.min(axis=0)
            mask.paste(Image.open(io.BytesIO(base64.b64decode(shape["mask"]))), (int(left), int(top)))
            return Instance(name, *system.convert_mask(np.asarray(mask) > 0))
        case shape_type:
            raise InputError(
                f"{name!r} has the shape_type {shape_type!r}; expected rectangle, polygon, circle or mask"
            )
    return Instance(name, *system.convert_polygons([points.ravel().tolist()]))


def read_voc(export: Export) -> Annotations | None:
    """Read the Pascal VOC files of `export`, if it has any. An image without one is a negative."""
    records, has_annotation = [], False
    for file in export.get_files(".xml"):
        record = export.create_record(file)
        is_voc, has_image = False, not record.error
        with translate_errors(file, record):
            text = export.read_text(file)
            is_voc = bool(re.search(r"<annotation[\s>/]", text))
            root = ElementTree.fromstring(text.lstrip())
            if not has_image and (name := (root.findtext("filename") or "").strip()):
                record = export.create_record(file, name)
        with translate_errors(file, record):
            if not record.error:
                size = root.findtext("size/width"), root.findtext("size/height")
                system = CoordinateSystem.from_image(export.directory / record.file, *size)
                record.instances = [_parse_voc_object(element, system) for element in root.findall("object")]
        has_annotation |= is_voc
        if is_voc or (has_image and record.error):
            records.append(record)
    if not has_annotation:
        return None
    records += export.list_negatives(records)
    splits = {
        line.casefold(): SPLIT_NAMES[get_stem(file)]
        for file in export.get_files(".txt")
        if get_parent(file).casefold().endswith("imagesets/main") and get_stem(file) in SPLIT_NAMES
        for line in export.read_lines(file)
    }
    for record in records:
        record.split = splits.get(get_stem(record.file), "")
    return Annotations("Pascal VOC", records)


def _parse_voc_object(element: ElementTree.Element, system: CoordinateSystem) -> Instance:
    def get_text(path: str) -> str:
        if not (text := (element.findtext(path) or "").strip()):
            raise KeyError(path)
        return text

    x1, y1, x2, y2 = (float(get_text(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax"))
    box = system.convert_box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
    # Roboflow adds <polygon><x1>..</x1><y1>..</y1>...</polygon>.
    polygon = [float(value.text or "") for value in element.findall("polygon/*") if not len(value)]
    return Instance(get_text("name"), box, system.convert_polygons([polygon])[1] if polygon else ())


def read_roboflow_tags(export: Export) -> Annotations | None:
    """Read each `_classes.csv` with a column `filename` and a column of 0 and 1 per class."""
    records = []
    classes: dict[str, int] = {}
    for file in _list_class_tables(export, "filename"):
        table = read_table(export.directory / file, text=True, expected_columns=["filename"]).set_index(
            "filename"
        )
        names = [name for name in table.columns if normalize_name(name) != "unlabeled" and any(table[name])]
        classes |= {name: index for index, name in enumerate(names)}
        for image_name, values in zip(table.index, table[names].to_numpy().tolist(), strict=True):
            records.append(record := export.create_record(file, image_name))
            with translate_errors(f"{file}, image {image_name}", record):
                for name, value in zip(names, values, strict=True):
                    if not re.fullmatch(r"[01]([.,]0+)?", value):
                        raise InputError(f"the column {name!r} must be 0 or 1, got {value!r}")
                    if value.startswith("1"):
                        record.tags.append(name)
    return Annotations("Roboflow classes", records, classes) if records else None


def read_roboflow_masks(export: Export) -> Annotations | None:
    """Pair each image with the `<stem>_mask.png` beside it; `_classes.csv` names the mask values."""
    masks = {file[:-9]: file for file in export.images if file.casefold().endswith("_mask.png")}
    images = [file for file in export.images if masks and file[:-9] not in masks]
    stems = {file: file.rpartition(".")[0] for file in images}
    directories = {get_parent(stem) for stem in stems.values() if stem in masks}
    if not directories:
        return None
    records = [
        ImageRecord(file, masks[stem], mask=masks[stem])
        if stem in masks
        else ImageRecord(file, error=f"{file}: its mask {stem}_mask.png is missing")
        for file, stem in stems.items()
        if get_parent(file) in directories
    ]
    for stem in sorted(masks.keys() - stems.values()):
        records.append(ImageRecord(f"{stem}.*", masks[stem], error=f"{masks[stem]}: its image is missing"))
    classes: dict[str, int] = {}
    for file in _list_class_tables(export, "pixel value"):
        table = read_table(export.directory / file, text=True, expected_columns=["Pixel Value", "Class"])
        with translate_errors(export.directory / file):
            classes |= dict(zip(table["Class"], map(int, table["Pixel Value"]), strict=True))
    return Annotations("Roboflow masks", records, {name: value for name, value in classes.items() if value})


def _list_class_tables(export: Export, column: str) -> list[str]:
    files = [file for file in export.get_files(".csv") if get_stem(file) == "_classes"]
    return [file for file in files if any(column in line.casefold() for line in export.read_lines(file)[:20])]
