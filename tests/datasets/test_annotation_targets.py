"""Classification and segmentation pipelines take their labels and masks from exports."""

import cv2
import numpy as np
import pytest

import fire
from fire.datasets.synthetic.masks import render_scene
from fire.pipelines.masks.reading import read_resized_masks
from fire.pipelines.masks.sampling import list_pairs
from fire.pipelines.registry import get_pipeline
from fire.utils.errors import InputError
from tests.support.exports import write_coco, write_file, write_labelme, write_voc, write_yolo
from tests.support.workspace import TINY_PARAMS

SMOKE = ("smoke", [0, 0, 30, 0, 30, 20, 0, 20])


@pytest.fixture(scope="module")
def samples():
    """Return 12 scenes. The even ones have a flame, every third has smoke, and the last 4 are for testing."""
    result = []
    for index in range(12):
        image, mask = render_scene(np.random.default_rng(index), "cloth", index % 2 == 0)
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        objects = [("Fire", (item + 0.5).ravel().tolist()) for item in contours if len(item) > 2]
        split = "train" if index < 8 else "test"
        result.append((split, f"{index:02}", image, objects + [SMOKE] * (index % 3 == 0)))
    return result


def load_dataset(name, directory, **config):
    pipeline = get_pipeline(name)
    return pipeline.resolve_labels(pipeline.load_dataset(directory), pipeline.config_class(**config), None)


def read_labels(directory, pipeline="flames", **config):
    rows = load_dataset(pipeline, directory, **config).manifest
    return rows.sort_values("file", key=lambda files: files.str[-6:])["label"].tolist()


def read_masks(directory, flame_value=None):
    dataset = load_dataset("masks", directory, features={"flame_value": flame_value})
    pairs = sorted(list_pairs(dataset), key=lambda pair: pair[0].name)
    return np.array([read_resized_masks(pair, (144, 192))[0] for pair in pairs])


def test_flames_trains_and_evaluates_on_exports(samples, tmp_path):
    directory = write_coco(tmp_path / "coco", samples)
    (directory / "train/07.jpg").unlink()
    options = {"method": "paper", "params": TINY_PARAMS["flames"]}
    with pytest.raises(InputError, match=r"coco\.json: its image 07\.jpg is missing"):
        fire.train("flames", directory, **options)
    model = fire.train("flames", directory, skip_unreadable=True, **options)
    assert list(model.classifier.classes) == ["fire", "interference"]
    assert model.about["skipped_files"] == ["train/07.jpg"]
    metrics = fire.evaluate(model, directory)
    assert metrics["count"] == 4
    assert metrics == fire.evaluate(model, write_yolo(tmp_path / "yolo", samples))
    assert metrics == fire.evaluate(model, write_voc(tmp_path / "voc", samples))


def test_positive_class_selects_the_boxes(samples, tmp_path):
    write_coco(tmp_path, samples)
    assert read_labels(tmp_path) == ["fire", "interference"] * 6
    assert read_labels(tmp_path, positive="Smoke") == ["Smoke", "interference", "interference"] * 4
    with pytest.raises(InputError, match=r"no class 'api'.*--positive.*one of: Fire, smoke\."):
        read_labels(tmp_path, positive="api")
    with pytest.raises(InputError, match="have no class or several"):
        read_labels(tmp_path, "bottles")


def test_image_with_unlabelled_positive_class_is_skipped(samples, tmp_path):
    lines = [f"{split}/{stem}.jpg,{'FIRE' * (stem < '02')}" for split, stem, _, _ in samples]
    write_file(tmp_path / "manifest.csv", "\n".join(["file,unlabelled_classes", *lines]))
    write_coco(tmp_path, samples, polygons=True)
    assert read_labels(tmp_path) == ["fire"] + ["fire", "interference"] * 5
    assert len(read_masks(tmp_path)) == 11


@pytest.mark.parametrize(
    ("values", "expected"),
    [(["1, 0", "0, 1"], ["fire", "lamp"]), (["1, 1", "0, 0"], ["fire", "interference"])],
)
def test_roboflow_class_table_gives_labels(samples, tmp_path, values, expected):
    lines = [f"{stem}.jpg, {values[int(stem) % 2]}" for _, stem, _, _ in samples]
    write_file(tmp_path / "train/_classes.csv", "\n".join(["filename, fire, lamp", *lines]))
    for _, stem, image, _ in samples:
        write_file(tmp_path / f"train/{stem}.jpg", image)
    assert read_labels(tmp_path) == expected * 6


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["flame", "lamp"] * 2, ["flame", "lamp"]),
        (["day", "day", "night", "night"], ["fire", "interference"]),
    ],
)
def test_class_directories_take_precedence_over_annotations(samples, tmp_path, directories, expected):
    write_labelme(
        tmp_path, [(name, *sample[1:]) for name, sample in zip(directories * 3, samples, strict=True)]
    )
    assert read_labels(tmp_path, positive=expected[0]) == expected * 6


def test_split_directories_are_not_classes(samples, tmp_path):
    for split, stem, image, _ in samples:
        write_file(tmp_path / split / f"{stem}.jpg", image)
    with pytest.raises(InputError, match="has no classes"):
        read_labels(tmp_path, "bottles")


def test_masks_trains_and_evaluates_on_polygons(samples, tmp_path):
    directory = write_coco(tmp_path / "coco", samples, polygons=True)
    files = sorted(directory.rglob("*"))
    params = TINY_PARAMS["masks"]
    model = fire.train("masks", directory, params=params)
    metrics = fire.evaluate(model, directory)
    assert metrics["iou"] > 0.5
    assert metrics == fire.evaluate(model, write_yolo(tmp_path / "yolo", samples, polygons=True))
    assert sorted(directory.rglob("*")) == files

    path = directory / "train/_annotations.coco.json"
    path.write_text(path.read_text().replace('"category_id": 2', '"category_id": 1'))
    edited = fire.train("masks", directory, params=params)
    assert edited.about["data_sha256"] != model.about["data_sha256"]
    assert fire.evaluate(edited, directory) != metrics  # not the cached pixel samples


def test_polygons_and_roboflow_masks_give_the_same_masks(samples, tmp_path):
    directory = write_labelme(tmp_path / "labelme", samples[:4], polygons=True)
    flames, smoke = read_masks(directory), read_masks(directory, "Smoke")
    assert flames.any(axis=(1, 2)).tolist() == [True, False, True, False]
    assert smoke[0].sum() == smoke[0, :20, :30].sum() == 600
    with pytest.raises(InputError, match="Fire, smoke, and none is named 'ash'"):
        read_masks(directory, "ash")

    write_file(tmp_path / "png/train/_classes.csv", "Pixel Value, Class\n0, background\n1, smoke\n2, fire")
    for index, (_, stem, image, _) in enumerate(samples[:4]):
        write_file(tmp_path / f"png/train/{stem}.jpg", image)
        write_file(tmp_path / f"png/train/{stem}_mask.png", np.uint8(2 * flames[index] + smoke[index]))
    np.testing.assert_array_equal(read_masks(tmp_path / "png"), flames)
    np.testing.assert_array_equal(read_masks(tmp_path / "png", "smoke"), smoke)


def test_masks_rejects_boxes(samples, tmp_path):
    with pytest.raises(InputError, match=r"YOLO annotations .* have only boxes"):
        fire.train("masks", write_yolo(tmp_path, samples))
    write_yolo(tmp_path, samples[1:], polygons=True)
    with pytest.raises(InputError, match=r"00\.txt: a flame in .* has a box but no polygon"):
        fire.train("masks", tmp_path)
