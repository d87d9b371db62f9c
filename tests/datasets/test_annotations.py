"""Exports of annotation tools give the same boxes, and errors name their files."""

import base64
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pycocotools import mask as coco_mask

from fire.datasets.annotations import read_box_dataset
from fire.datasets.validation import check_unreadable_files, compute_provenance, validate_dataset
from fire.io.images import encode_image
from fire.utils.errors import InputError
from flows import inputs
from tests.support.exports import write_coco, write_file, write_labelme, write_voc, write_yolo

IMAGE = np.random.default_rng(0).integers(0, 255, (40, 64, 3), np.uint8)
FIRE, SMOKE = ("Fire", [2, 10, 34, 10, 16, 30]), ("smoke", [0, 0, 64, 0, 64, 20])
FIRE_BOX, SMOKE_BOX = ["Fire", 0.0313, 0.25, 0.5313, 0.75], ["smoke", 0, 0, 1, 0.5]
SAMPLES = [
    ("train", "a", IMAGE, [FIRE, SMOKE]),
    ("train", "b", IMAGE[::-1], []),
    ("valid", "c", IMAGE[:, ::-1], [FIRE]),
]
WRITERS = {"yolo": write_yolo, "coco": write_coco, "voc": write_voc, "labelme": write_labelme}
WRITERS |= {f"{name}-polygons": partial(WRITERS[name], polygons=True) for name in ("yolo", "coco", "labelme")}
COCO_FILE = "train/_annotations.coco.json"


def read_boxes(directory, column="boxes"):
    return list(map(json.loads, read_box_dataset(directory).manifest[column]))


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("name", WRITERS)
def test_formats_give_the_same_manifest(tmp_path, name):
    rows = read_box_dataset(WRITERS[name](tmp_path, SAMPLES)).manifest
    rows = rows.assign(file=[Path(file).name for file in rows["file"]], boxes=rows["boxes"].map(json.loads))
    assert rows.drop(columns="annotation").to_numpy().tolist() == [
        ["a.jpg", "Fire+smoke", [FIRE_BOX, SMOKE_BOX], "[]", "", "train", "", ""],
        ["b.jpg", "background", [], "[]", "", "train", "", ""],
        ["c.jpg", "Fire", [FIRE_BOX], "[]", "", "val", "", ""],
    ]


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "message"),
    [
        ("yolo", "train/labels/a.txt", "\n1 ", "\n7 ", "line 2: unknown class 7"),
        ("yolo", "train/labels/a.txt", "0.281250", "0.9", "line 1: the box .* is outside its image"),
        ("yolo", "train/labels/a.txt", "0.281250", "nan", "line 1: the box .* is outside its image"),
        ("yolo", "train/labels/a.txt", "0.281250", "", "line 1: expected a class and 4 coordinates"),
        ("yolo", "train/labels/a.txt", "0.281250", "0,28", "line 1: .*'0,28'"),
        ("coco", COCO_FILE, '"category_id": 2', '"category_id": 9', "a.jpg: unknown class"),
        ("coco", COCO_FILE, "[2, 10, 32", "[2, 10, 70", r"a.jpg: the box .* outside its image \(64x40\)"),
        ("coco", COCO_FILE, "[2, 10, 32", "[9, 10, -5", "a.jpg: the box .* negative size"),
        ("coco", COCO_FILE, '"width": 64', '"width": 90', "a.jpg: declares the size 90x40"),
        ("voc", "Annotations/a.xml", "<ymax>30", "<ymax>50", "the box .* is outside its image"),
        ("voc", "Annotations/a.xml", "<ymax>30</ymax>", "", "the field 'bndbox/ymax' is missing"),
        ("voc", "Annotations/a.xml", "</annotation>", "", "malformed annotation"),
        ("labelme", "train/a.json", "[34, 30]", "[99, 30]", "the box .* is outside its image"),
        ("labelme", "train/a.json", "rectangle", "line", "'Fire' has the shape_type 'line'"),
        ("labelme", "train/a.json", '"smoke"', "null", "a class name is empty"),
        ("labelme", "train/a.json", '"imagePath"', "", "malformed annotation"),
    ],
)
def test_invalid_annotation_is_an_error_of_its_image(tmp_path, name, file, old, new, message):
    replace_text(WRITERS[name](tmp_path, SAMPLES) / file, old, new)
    dataset = validate_dataset(read_box_dataset(tmp_path))
    assert (dataset.manifest["error"] != "").tolist() == [True, False, False]
    with pytest.raises(InputError, match=f"--skip-unreadable.*\n  {file}.*{message}"):
        check_unreadable_files(dataset, skip_unreadable=False)


@pytest.mark.parametrize("name", ["yolo", "coco", "voc", "labelme"])
def test_missing_image_is_an_error_that_names_the_annotation(tmp_path, name):
    next(WRITERS[name](tmp_path, SAMPLES).rglob("a.jpg")).unlink()
    rows = validate_dataset(read_box_dataset(tmp_path)).manifest.query("error != ''")
    assert len(rows) == 1
    assert rows["error"].item().startswith(f"{rows['annotation'].item()}: its image ")


@pytest.mark.parametrize("name", ["yolo", "coco", "labelme"])
def test_image_of_another_split_does_not_replace_a_missing_one(tmp_path, name):
    WRITERS[name](tmp_path, [SAMPLES[0], ("valid", "a", IMAGE, [FIRE])])
    next((tmp_path / "train").rglob("a.jpg")).unlink()
    assert read_boxes(tmp_path) == [[], [FIRE_BOX]]


def test_invalid_export_raises(tmp_path):
    write_file(tmp_path / "plain/a.jpg", IMAGE)
    (write_yolo(tmp_path / "yolo", SAMPLES) / "data.yaml").unlink()
    replace_text(write_coco(tmp_path / "coco", SAMPLES) / COCO_FILE, "}]}", "")
    messages = {"plain": "no box annotations", "yolo": "no class names", "coco": f"{COCO_FILE}: malformed"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            read_box_dataset(tmp_path / name)


def test_darknet_labels_beside_their_images(tmp_path):
    write_file(tmp_path / "a.jpg", IMAGE)
    write_file(tmp_path / "plots/curve.png", IMAGE)
    write_file(tmp_path / "notes.txt", "Not a label.")
    (tmp_path / "classes.txt").write_bytes("\ufeff火\r\nsmoke\r\n".encode())
    (tmp_path / "a.txt").write_bytes(b"0 0.5 0.5 1.004 0.5\r\n\r\n0 0.5 0.5 1 0.5 0.9\r\n1 0.2 0.2 0 0\r\n")
    assert read_boxes(tmp_path) == [[["火", 0, 0.25, 1, 0.75]]]


def test_yolo_splits_from_image_lists(tmp_path):
    write_yolo(tmp_path, [("", *sample[1:]) for sample in SAMPLES])
    write_file(tmp_path / "data.yaml", "train: D:\\x\\fit.txt\ntest: [held.txt]\nnames: {0: fire, 1: smoke}")
    write_file(tmp_path / "fit.txt", "D:\\x\\images\\a.jpg\n./images/c.jpg")
    write_file(tmp_path / "held.txt", "/content/images/b.jpg")
    assert read_box_dataset(tmp_path / "data.yaml").manifest["split"].tolist() == ["train", "test", "train"]


def test_manifest_selects_files_and_adds_columns(tmp_path):
    lines = ["file,group,split,unlabelled_classes", "train\\images\\a.jpg,g1,test,", "gone.jpg,g3,train,"]
    write_file(tmp_path / "manifest.csv", "\n".join([*lines, "valid/images/c.jpg,g2,train,smoke; ash"]))
    rows = read_box_dataset(write_yolo(tmp_path, SAMPLES)).manifest
    assert rows[["label", "group", "split", "unlabelled_classes", "error"]].to_numpy().tolist() == [
        ["background", "g3", "train", "", "gone.jpg: is listed in manifest.csv, but is missing"],
        ["Fire+smoke", "g1", "test", "", ""],
        ["Fire", "g2", "train", "ash;smoke", ""],
    ]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_coco_rle_and_crowd_in_the_official_layout(tmp_path, is_compressed):
    rle = {"size": [40, 64], "counts": [0, *[20, 20] * 64]}
    if is_compressed:
        rle["counts"] = coco_mask.frPyObjects(rle, 40, 64)["counts"].decode()
    for split, is_crowd in (("train", 0), ("val", 1)):
        write_file(tmp_path / f"{split}2017/a.jpg", IMAGE)
        content = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 5, "name": "smoke"}]}
        content["annotations"] = [{"image_id": 1, "category_id": 5, "segmentation": rle, "iscrowd": is_crowd}]
        write_file(tmp_path / f"annotations/instances_{split}2017.json", content)
    assert read_boxes(tmp_path) == [[SMOKE_BOX], []]
    assert read_boxes(tmp_path, "crowd_boxes") == [[], [SMOKE_BOX]]
    assert read_box_dataset(tmp_path).manifest["split"].tolist() == ["train", "val"]


def test_labelme_circle_mask_and_grouped_polygons(tmp_path):
    patch = base64.b64encode(encode_image(np.ones((10, 16), bool), ".png")).decode()
    shapes = [
        {"label": "a", "shape_type": "circle", "points": [[32, 20], [32, 28]]},
        {"label": "b", "shape_type": "mask", "points": [[16, 10], [31, 19]], "mask": patch},
        {"label": "c", "group_id": 1, "points": [[0, 0], [8, 0], [8, 8]]},
        {"label": "c", "group_id": 1, "points": [[32, 20], [24, 20], [24, 8]]},
        {"label": "__ignore__", "points": [[0, 0], [8, 0], [8, 8]]},
    ]
    write_file(tmp_path / "a.jpg", IMAGE)
    write_file(tmp_path / "a.json", {"shapes": shapes, "imagePath": "a.jpg"})
    expected = [["a", 0.375, 0.3, 0.625, 0.7], ["b", 0.25, 0.25, 0.5, 0.5], ["c", 0, 0, 0.5, 0.5]]
    assert read_boxes(tmp_path) == [expected]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_upright", [False, True])
def test_boxes_follow_exif_rotation(tmp_path, orientation, is_upright):
    stored = Image.new("L", (64, 40))
    stored.paste(255, (8, 5, 24, 15))
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(stored)
    annotated = upright if is_upright else stored
    write_coco(tmp_path, [("train", "a", np.asarray(annotated), [("Fire", list(annotated.getbbox()))])])
    content = json.loads((tmp_path / COCO_FILE).read_text())
    rle = coco_mask.encode(np.asfortranarray(np.asarray(annotated) // 255))
    segmentation = rle | {"counts": rle["counts"].decode()}
    content["annotations"].append({"image_id": 0, "category_id": 2, "segmentation": segmentation})
    write_file(tmp_path / COCO_FILE, content)
    stored.save(tmp_path / "train/a.jpg", exif=stored.getexif())
    expected = np.divide(upright.getbbox(), upright.size * 2).tolist()
    assert read_boxes(tmp_path) == [[["Fire", *expected], ["smoke", *expected]]]


def test_edited_box_changes_provenance_and_fingerprint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = write_yolo(tmp_path / "own", SAMPLES)
    (tmp_path / ".dvcignore").write_text("labels/")  # so DVC sees an edit only through the fingerprint

    def compute_hashes():
        dataset = read_box_dataset(directory)
        inputs.update_fingerprint("boxes", directory, dataset)
        fingerprint = (inputs.FINGERPRINTS_DIRECTORY / "boxes/.sha256").read_text()
        return {compute_provenance(validate_dataset(dataset))["data_sha256"], fingerprint}

    hashes = compute_hashes()
    replace_text(directory / "train/labels/a.txt", "0.281250", "0.3")
    assert not hashes & compute_hashes()


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("name", "image_count", "missing_count", "classes"),
    [
        ("formats/yolo", 8, 0, {"fire", "other", "smoke"}),
        ("formats/coco", 8, 54, {"api", "asap"}),
        ("formats/voc", 8, 0, {"fire"}),
        ("formats/labelme", 6, 0, {"bottle", "bus", "car", "chair", "person", "sofa"}),
        ("extra/dfire", 225, 0, {"fire", "smoke"}),
    ],
)
def test_real_exports(real_data_directory, name, image_count, missing_count, classes):
    rows = read_box_dataset(real_data_directory / name).manifest
    assert (rows["error"] == "").sum() == image_count
    assert rows["error"].str.endswith("is missing").sum() == missing_count == len(rows) - image_count
    assert {box[0] for text in rows["boxes"] for box in json.loads(text)} == classes
