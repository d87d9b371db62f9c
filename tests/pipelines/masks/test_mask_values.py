"""Ground-truth masks with a void value, several classes, or a white background."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import fire
from fire.io.masks import decode_mask, read_mask, resolve_flame_value
from fire.utils.errors import InputError

FAST_PARAMS = {"tune.steps": 20}
VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0] + [0] * (252 * 3) + [224, 224, 192]
FLAME = np.zeros((60, 80), bool)
FLAME[20:40, 30:50] = True


def add_void_border(flame):
    is_near = cv2.dilate(flame.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    return np.select([flame, is_near], [1, 255]).astype(np.uint8)


def add_smoke(flame):
    indices = flame.astype(np.uint8)
    indices[:12][~flame[:12]] = 2
    return indices


def apply_palette(indices, palette=VOC_PALETTE):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


def paint_red_on_white(flame):
    return np.where(flame[..., None], np.uint8([255, 0, 0]), np.uint8(255))


def blur_edges(flame, sigma):
    return cv2.GaussianBlur(flame.astype(np.uint8) * 255, None, sigma)


def save_mask(path, mask):
    (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(path)
    return path


def encode_dataset(scenes, directory, encode):
    shutil.copytree(scenes, directory)
    for path in directory.glob("masks/*"):
        save_mask(path, encode(read_mask(path)))
    return directory


VOID_ENCODINGS = {
    "gray": add_void_border,
    "16-bit": lambda flame: add_void_border(flame).astype(np.uint16) * np.where(flame, 1, 257).astype("u2"),
    "VOC palette": lambda flame: apply_palette(add_void_border(flame)),
    "VOC colors": lambda flame: apply_palette(add_void_border(flame)).convert("RGB"),
    "white void": lambda flame: apply_palette(add_void_border(flame), VOC_PALETTE[:-3] + [255] * 3),
}
AMBIGUOUS_ENCODINGS = {
    "indices": (add_smoke, "1, 2", 1),
    "palette": (lambda flame: apply_palette(add_smoke(flame)), "1, 2", 1),
    "gray levels": (lambda flame: np.uint8([0, 128, 255])[add_smoke(flame)], "128, 255", 128),
    "colors": (
        lambda flame: apply_palette(add_smoke(flame)).convert("RGB"),
        "'#008000', '#800000'",
        "#800000",
    ),
    "red on white": (paint_red_on_white, "255, '#ff0000'", "#FF0000"),
}


@pytest.mark.parametrize("encode", VOID_ENCODINGS.values(), ids=VOID_ENCODINGS)
def test_read_mask_excludes_void(tmp_path, encode):
    np.testing.assert_array_equal(read_mask(save_mask(tmp_path / "mask.png", encode(FLAME))), FLAME)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg", "mask.gif"])
@pytest.mark.parametrize("sigma", [0.5, 2, 6])
@pytest.mark.parametrize("color", [(1, 1, 1), (1, 0, 0)])
def test_soft_edges_are_not_classes(tmp_path, name, sigma, color):
    levels = blur_edges(FLAME, sigma)
    mask = read_mask(save_mask(tmp_path / name, levels[..., None] * np.uint8(color)))
    assert np.mean(mask != (levels > levels.max() / 2)) < 0.01


@pytest.mark.parametrize("name", ["mask.jpg", "mask.gif"])
def test_white_background_is_ambiguous_in_any_format(tmp_path, name):
    with pytest.raises(InputError, match="flame_value"):
        read_mask(save_mask(tmp_path / name, paint_red_on_white(np.kron(FLAME, np.ones((4, 4), bool)))))


@pytest.mark.parametrize(
    ("encode", "listing", "value"), AMBIGUOUS_ENCODINGS.values(), ids=AMBIGUOUS_ENCODINGS
)
def test_multiclass_masks_require_flame_value(models, scenes, tmp_path, run_cli, encode, listing, value):
    directory = encode_dataset(scenes, tmp_path / "data", encode)
    with pytest.raises(InputError, match=f"are {listing}, .*masks.features.flame_value"):
        fire.train("masks", directory, params=FAST_PARAMS, skip_unreadable=True)
    models["full"].save(model_path := tmp_path / "model.safetensors")
    _, output, _ = run_cli("evaluate", model_path, directory, "--json", "--flame-value", value)
    assert json.loads(output)["iou"] == fire.evaluate(models["full"], scenes)["iou"]


def test_flame_value_trains_the_same_classifier_as_binary_masks(models, scenes, tmp_path):
    directory = encode_dataset(scenes, tmp_path / "data", add_smoke)
    model = fire.train("masks", directory, params={"features.flame_value": 1})
    expected = fire.evaluate(models["full"], scenes)["iou"]
    assert fire.evaluate(model, directory)["iou"] == expected
    assert fire.evaluate(model, scenes)["iou"] == expected
    with pytest.raises(InputError, match="are 1, 2, and none is 3"):
        fire.train("masks", directory, params={"features.flame_value": 3})


def test_black_on_white_masks_require_flame_value(models, scenes, tmp_path):
    directory = encode_dataset(scenes, tmp_path / "data", np.logical_not)
    with pytest.raises(InputError, match=r"nonzero background.*flame_value to 0"):
        fire.train("masks", directory, params=FAST_PARAMS)
    expected = fire.evaluate(models["full"], scenes)["iou"]
    assert fire.evaluate(models["full"], directory, flame_value=0)["iou"] == expected
    with pytest.raises(InputError, match="0 is the background"):
        fire.evaluate(models["full"], scenes, flame_value=0)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
def test_mask_polarity_is_decided_for_the_dataset(tmp_path, name):
    def resolve_masks(*masks):
        file_classes = [decode_mask(save_mask(tmp_path / name, mask)).classes for mask in masks]
        return resolve_flame_value(file_classes, None, tmp_path)

    close_up, white = np.indices(FLAME.shape).sum(axis=0) > 20, np.ones_like(FLAME)
    assert resolve_masks(close_up, close_up, white) == ""
    with pytest.raises(InputError, match="3 of 4 masks"):
        resolve_masks(~FLAME, white, white, FLAME)


def test_classes_in_separate_files_are_ambiguous(models, scenes, tmp_path):
    directory = encode_dataset(scenes, tmp_path / "data", lambda flame: flame.astype(np.uint8))
    path = directory / "masks/0000.png"
    flame = read_mask(path).astype(np.uint8)
    save_mask(path, flame * 255)
    assert fire.evaluate(models["full"], directory)["iou"] == fire.evaluate(models["full"], scenes)["iou"]
    save_mask(path, flame * 2)
    with pytest.raises(InputError, match="are 1, 2, "):
        fire.evaluate(models["full"], directory)


def test_metrics_exclude_void_pixels(models, scenes, tmp_path):
    """Every error of the model is void, and one mask holds only 0 and 255."""
    directory = shutil.copytree(scenes, tmp_path / "data")
    for index, path in enumerate(sorted(directory.glob("masks/*"))):
        flame, predicted = read_mask(path), models["full"].mask_of(directory / f"images/{path.stem}.jpg")
        void = flame != predicted if index else flame | predicted
        save_mask(path, np.where(void, 255, flame).astype(np.uint8))
    save_mask(path, np.full(flame.shape, 255, np.uint8))
    metrics = fire.evaluate(models["full"], directory)
    assert {metrics[name] for name in ("mean_iou", "iou", "dice", "precision", "recall")} == {1}
    assert metrics["count"] == 11


def test_void_pixels_are_not_training_samples(scenes, tmp_path):
    """Most pixels are void: as negatives or as flame, they would dominate the loss."""

    def hide_most_rows(flame):
        is_hidden = np.indices(flame.shape)[0] // 4 % 4 > 0
        return np.where(is_hidden, 255, flame).astype(np.uint8)

    model = fire.train("masks", encode_dataset(scenes, tmp_path / "data", hide_most_rows))
    assert fire.evaluate(model, scenes)["iou"] > 0.7
