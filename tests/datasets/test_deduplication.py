"""Related images share a group and a split; unrelated images do not."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance, ImageOps

import fire
from fire.datasets.dataset import read_labelled_dataset, read_mask_dataset
from fire.datasets.validation import validate_dataset
from fire.evaluation.report import write_report
from fire.io.parquet import write_json, write_parquet
from fire.utils.errors import InputError
from tests.support.workspace import TINY_PARAMS

CLASSES = ("fire", "interference")
AUGMENTATIONS = {
    "mirrored": ImageOps.mirror,
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "quarter_turn": lambda image: image.rotate(90, expand=True),
    "cropped": lambda image: image.crop((12, 4, image.width - 5, image.height - 10)),
    "rotated": lambda image: image.rotate(8, Image.Resampling.BILINEAR),
}


def make_scene(seed):
    rng = np.random.default_rng(seed)
    octaves = [cv2.resize(rng.normal(size=(side, side, 3)), (160, 120)) / side**0.5 for side in (3, 8, 30)]
    return Image.fromarray((rng.uniform(80, 160, 3) + 90 * sum(octaves)).clip(0, 255).astype(np.uint8))


def make_frame(seed, index, max_shift=0):
    """Return the scene with a moving blob, from a camera that moves by up to `max_shift` pixels."""
    rng = np.random.default_rng([seed, index])
    pixels = np.array(make_scene(seed))
    cv2.circle(pixels, rng.integers(30, 90, 2).tolist(), int(rng.integers(10, 18)), (255, 170, 30), -1)
    left, top = rng.integers(max_shift + 1, size=2)
    return Image.fromarray(pixels[top : top + 120 - max_shift, left : left + 160 - max_shift])


def write_images(directory, images):
    for name, image in images.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(directory / name, quality=80)
    return directory


def get_partition(directory):
    rows = validate_dataset(read_labelled_dataset(directory)).manifest
    return {frozenset(files) for _, files in rows.groupby("group")["file"]}


def write_manifest(directory, groups):
    rows = [(name, name.partition("/")[0], group) for name, group in groups.items()]
    pd.DataFrame(rows, columns=["file", "label", "group"]).to_csv(directory / "manifest.csv", index=False)


def train_flames(directory, **options):
    return fire.train("flames", directory, method="paper", **{"params": TINY_PARAMS["flames"]} | options)


@pytest.mark.parametrize("max_shift", [0, 16])
def test_frames_with_random_names_are_grouped_by_scene(tmp_path, max_shift):
    numbers = np.random.default_rng(0).permutation(48).reshape(8, 6)
    scenes = [[f"{CLASSES[seed % 2]}/{number}.jpg" for number in row] for seed, row in enumerate(numbers)]
    for seed, names in enumerate(scenes):
        write_images(tmp_path, {name: make_frame(seed, index, max_shift) for index, name in enumerate(names)})
    assert get_partition(tmp_path) == set(map(frozenset, scenes))


def test_numbered_frames_are_grouped_across_a_cut(tmp_path):
    images = {f"fire/image-{seed:04}.jpg": make_scene(seed) for seed in range(10, 15)}
    images |= {f"fire/{seed}.jpg": make_scene(seed) for seed in range(20, 35)}
    frames = {f"fire/yard_{index}.jpg": make_frame(index // 3, index) for index in range(5)}
    partition = get_partition(write_images(tmp_path, images | frames))
    assert partition == {frozenset(frames), *(frozenset([name]) for name in images)}


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_augmented_copies_are_grouped(tmp_path, augmentation):
    pairs = [(f"fire/{seed}.jpg", f"fire/{seed + 10}.jpg") for seed in range(6)]
    for seed, (original, copy) in enumerate(pairs):
        image = make_scene(seed)
        write_images(tmp_path, {original: image, copy: AUGMENTATIONS[augmentation](image)})
    assert get_partition(tmp_path) == set(map(frozenset, pairs))


def test_roboflow_names_group_any_augmentation(tmp_path):
    names = [f"fire/{stem}_jpg.rf.{index:032x}.jpg" for index, stem in enumerate("aab")]
    write_images(tmp_path, {name: make_scene(seed) for seed, name in enumerate(names)})
    assert get_partition(tmp_path) == {frozenset(names[:2]), frozenset(names[2:])}


def test_copies_are_found_in_a_dataset_larger_than_one_search_leaf(tmp_path, monkeypatch):
    monkeypatch.setattr("fire.datasets.image_search.LEAF_SIZE", 16)
    images = {f"fire/{seed}.jpg": make_scene(seed) for seed in range(50)}
    copies = {f"fire/{seed + 1000}.jpg": ImageOps.flip(images[f"fire/{seed}.jpg"]) for seed in range(10)}
    assert len(get_partition(write_images(tmp_path, images | copies))) == len(images)


def test_objects_on_a_shared_background_get_distinct_groups(tmp_path):
    images = {f"{CLASSES[index % 2]}/{index}.jpg": make_scene(0) for index in range(16)}
    for index, image in enumerate(images.values()):
        image.paste(make_scene(index + 1).resize((60, 50)), (50, 35))
    assert len(get_partition(write_images(tmp_path, images))) == len(images)


@pytest.mark.parametrize(("pipeline", "shot_count"), [("flames", 1), ("bottles", 2), ("shapes", 1)])
def test_generated_objects_get_distinct_groups(get_demo_dataset, tmp_path, pipeline, shot_count):
    directory = shutil.copytree(
        get_demo_dataset(pipeline), tmp_path / "data", ignore=shutil.ignore_patterns("*.csv")
    )
    for group in get_partition(directory):
        assert len({int(Path(name).stem) // shot_count for name in group}) == 1


def test_given_groups_are_merged_by_copies_only(tmp_path):
    images = {"fire/a.jpg": make_frame(0, 0), "fire/b.jpg": make_frame(0, 1)}
    write_images(tmp_path, images | {"fire/c.jpg": ImageOps.mirror(images["fire/b.jpg"])})
    write_manifest(tmp_path, {f"fire/{name}.jpg": name for name in "abc"})
    assert get_partition(tmp_path) == {frozenset(["fire/a.jpg"]), frozenset(["fire/b.jpg", "fire/c.jpg"])}


@pytest.mark.parametrize("source", ["given", "inferred"])
def test_model_and_report_name_the_group_source(tmp_path, source):
    images = {f"{CLASSES[seed % 2]}/{seed}.jpg": make_frame(seed, 0) for seed in range(8)}
    directory = write_images(tmp_path / "data", images)
    if source == "given":
        write_manifest(directory, {name: name for name in images})
    manifest = validate_dataset(read_labelled_dataset(directory)).manifest.assign(split="test")
    write_parquet(tmp_path / "flames/manifest.parquet", manifest)
    write_parquet(tmp_path / "flames/predictions.parquet", manifest, {"generated": False})
    write_json(tmp_path / "flames/metrics.json", {"full": {"accuracy": 0.5}})
    write_report(tmp_path, tmp_path / "report.html", {"flames": ("Flames", "accuracy")})
    assert f"Groups were {source}" in (tmp_path / "report.html").read_text()
    assert train_flames(directory).about["group_source"] == source


def test_class_first_split_is_honored(get_demo_dataset, tmp_path):
    for index, path in enumerate(sorted(get_demo_dataset("flames").glob("*/*.jpg"))):
        directory = tmp_path / path.parent.name / ("train" if index % 4 else "Test")
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory)
    model = train_flames(tmp_path)
    metrics = fire.evaluate(model, tmp_path)
    assert model.about["training_files"] == 18
    assert metrics["count"] == 6
    assert not metrics["overlaps_training"]


def test_class_named_train_keeps_its_class_first_split(tmp_path):
    names = ["car/test/a.jpg", "car/train/b.jpg", "train/test/c.jpg", "train/train/d.jpg"]
    rows = read_labelled_dataset(write_images(tmp_path, dict.fromkeys(names, make_scene(0)))).manifest
    assert (rows["label"] + "/" + rows["split"]).tolist() == [name.rpartition("/")[0] for name in names]


def test_nested_mask_split_is_honored(tmp_path):
    names = [f"{kind}/yard/{split}/a.png" for kind in ("images", "masks") for split in ("test", "train")]
    rows = read_mask_dataset(write_images(tmp_path, dict.fromkeys(names, make_scene(0)))).manifest
    assert rows[["mask", "split"]].to_numpy().tolist() == [[names[2], "test"], [names[3], "train"]]


@pytest.fixture(scope="module")
def training_run(tmp_path_factory):
    images = {f"{CLASSES[seed % 2]}/{seed}.jpg": make_frame(seed, 0) for seed in range(100)}
    directory = write_images(tmp_path_factory.mktemp("training"), images)
    return train_flames(directory), validate_dataset(read_labelled_dataset(directory))


@pytest.mark.parametrize("is_resaved", [False, True])
def test_evaluate_recognizes_any_training_image(training_run, tmp_path, is_resaved):
    model, dataset = training_run
    name = dataset.manifest.sort_values("sha256")["file"].iloc[-1]
    write_images(
        tmp_path, {f"{CLASSES[seed % 2]}/{seed}.jpg": make_frame(seed, 0) for seed in range(100, 110)}
    )
    assert not fire.evaluate(model, tmp_path)["overlaps_training"]
    shutil.copy(dataset.directory / name, tmp_path / name)
    if is_resaved:
        with Image.open(dataset.directory / name) as image:
            image.resize((120, 90)).save(tmp_path / name, quality=60)
    assert fire.evaluate(model, tmp_path)["overlaps_training"]


def test_model_without_image_sketches_recognizes_identical_files(get_demo_dataset):
    model = train_flames(get_demo_dataset("flames"))
    model.about.pop("training_image_sketches", None)
    assert fire.evaluate(model, get_demo_dataset("flames"))["overlaps_training"]


def test_one_file_in_two_classes_is_an_error(get_demo_dataset, tmp_path):
    directory = shutil.copytree(get_demo_dataset("flames"), tmp_path / "data")
    shutil.copy(directory / "fire/0000.jpg", directory / "interference/copy.jpg")
    with pytest.raises(InputError, match=r"(?s)different classes.*fire/0000\.jpg.*interference/copy\.jpg"):
        train_flames(directory)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tune.threshold.false_alarm_rate": 0.001}, "at least 1000 negative .* there are 12"),
        ({"tune.threshold.recall": 0.99}, "at least 100 positive .* there are 12"),
        ({"tune.threshold.recall": 0.5, "positive": None}, "no positive class"),
    ],
)
def test_unmeasurable_threshold_target_is_an_error(get_demo_dataset, params, message):
    with pytest.raises(InputError, match=message):
        train_flames(get_demo_dataset("flames"), params=TINY_PARAMS["flames"] | params)
