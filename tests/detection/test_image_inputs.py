"""`interference` means that every part of an image was examined, whatever the entry point."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import fire
from fire.datasets.synthetic.rendering import create_flame, render_background, simulate_camera
from fire.detection.cascade import get_pretrained_path
from fire.networks import large
from fire.networks.imagenet import resize_to_input
from fire.utils.errors import InputError


def render_scene(has_fire):
    rng = np.random.default_rng(3)
    canvas = render_background(rng, 240, 320, brightness=0.7)
    if has_fire:
        create_flame(rng, 240, 320, size=0.6)(canvas, 0)
    return simulate_camera(canvas, rng)


def convert_to_gray(image):
    return np.dstack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)] * 3)


def save_frames(path, frames):
    first_image, *other_images = map(Image.fromarray, frames)
    first_image.save(path, save_all=True, append_images=other_images)
    return path


FIRE, NEGATIVE = render_scene(True), render_scene(False)
GRAY, BLACK = convert_to_gray(NEGATIVE), np.zeros_like(NEGATIVE)


@pytest.fixture(params=["detect", "flames", "masks"])
def predict_row(request):
    """Return a function from one input to its row, through `detect` or `predict`."""
    if request.param == "detect":
        return lambda source: fire.detect(source)[0]
    path = get_pretrained_path("flames-hybrid" if request.param == "flames" else "masks-full")
    return lambda source: fire.predict(path, source)[0]


@pytest.mark.parametrize(
    ("image", "reason"), [(GRAY, "grayscale"), (NEGATIVE[:4, :4], "too small"), (NEGATIVE[:1], "too small")]
)
def test_unassessable_image_gets_an_error(predict_row, tmp_path, image, reason):
    Image.fromarray(image).save(tmp_path / "image.png")
    for source in (image, tmp_path / "image.png"):
        row = predict_row(source)
        assert row["label"] is None
        assert reason in row["error"]


@pytest.mark.parametrize(
    "gains",
    [(0.2, 1, 0.3), (0.8, 0.55, 1), (1, 0.89, 0.71), (1.351, 1.203, 0.937)],
    ids=["green", "purple", "sepia", "clipped-sepia"],
)
def test_tinted_monochrome_image_is_never_interference(predict_row, tmp_path, gains):
    image = (convert_to_gray(FIRE) * gains).clip(0, 255).astype(np.uint8)
    Image.fromarray(image).resize((800, 600)).save(tmp_path / "image.jpg")
    for source in (image, tmp_path / "image.jpg"):
        row = predict_row(source)
        assert row["label"] == "fire" or "night vision" in (row["error"] or "")


@pytest.mark.parametrize("suffix", ["webp", "gif", "png", "tiff", "avif", "mpo"])
def test_fire_in_a_later_frame_is_detected(predict_row, tmp_path, suffix):
    assert predict_row(save_frames(tmp_path / f"a.{suffix}", [NEGATIVE, FIRE, NEGATIVE]))["label"] == "fire"


def test_brief_dropout_in_an_animation_gets_a_label(tmp_path):
    frames = [BLACK, *(np.roll(NEGATIVE, shift, axis=1) for shift in range(10))]
    assert fire.detect(save_frames(tmp_path / "a.png", frames))[0]["label"] == "interference"


def test_unassessable_page_gets_an_error_unless_another_has_fire(predict_row, tmp_path):
    assert "frame 2 is grayscale" in predict_row(save_frames(tmp_path / "a.tiff", [NEGATIVE, GRAY]))["error"]
    assert predict_row(save_frames(tmp_path / "b.tiff", [BLACK, GRAY, FIRE]))["label"] == "fire"


@pytest.mark.parametrize("name", ["a.tiff", "a.gif", "a.png", "a.webp", "16-bit.tiff"])
def test_truncated_frames_give_an_error(tmp_path, name):
    frames, path = [NEGATIVE, NEGATIVE[:, ::-1], FIRE], tmp_path / name
    if name.startswith("16"):
        cv2.imwritemulti(path, [frame[..., ::-1].astype(np.uint16) * 257 for frame in frames])
    else:
        save_frames(path, frames)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "truncated" in fire.detect(path)[0]["error"]


def test_frames_beyond_the_limit_give_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("fire.inference.image_scan.MAX_FRAME_COUNT", 2)
    (row,) = fire.detect(save_frames(tmp_path / "a.tiff", [NEGATIVE, NEGATIVE, FIRE]))
    assert "first 2 frames" in row["error"]


def test_second_stage_receives_the_candidate_frame(tmp_path, monkeypatch):
    network_inputs = []

    def compute_tokens(images):
        network_inputs.extend(images)
        return np.zeros((len(images), 257, 384), np.float32)

    monkeypatch.setattr(large, "find_spec", lambda name: True)
    monkeypatch.setattr(large, "fetch_hub_file", lambda *arguments: tmp_path)
    monkeypatch.setattr(large, "_compute_dino_tokens", compute_tokens)
    assert fire.detect(save_frames(tmp_path / "a.tiff", [NEGATIVE, FIRE]), method="deep")[0]["label"]
    np.testing.assert_array_equal(network_inputs[-1], resize_to_input(FIRE))


def test_boxes_and_overlay_use_the_fire_page(tmp_path):
    path = save_frames(tmp_path / "a.tiff", [NEGATIVE[:100, :100], FIRE])
    (row,) = fire.detect(path, overlays=tmp_path / "overlays")
    assert row["boxes"] == fire.detect(FIRE)[0]["boxes"] != []
    with Image.open(tmp_path / "overlays/a.jpg") as overlay:
        assert overlay.size == (320, 240)


@pytest.mark.parametrize("axis", [0, 1])
def test_panorama_is_examined_in_tiles(tmp_path, axis):
    Image.fromarray(np.concatenate([NEGATIVE] * 5 + [FIRE] + [NEGATIVE] * 6, axis)).save(tmp_path / "a.jpg")
    (row,) = fire.detect(tmp_path / "a.jpg")
    assert row["label"] == "fire"
    expected_box = fire.detect(FIRE)[0]["boxes"][0] + 5 * np.tile([320 * axis, 240 * (1 - axis)], 2)
    np.testing.assert_allclose(row["boxes"][0], expected_box, atol=15)


@pytest.mark.parametrize("pipeline", ["shapes", "bottles"])
def test_blank_image_has_no_object(get_model_file, pipeline):
    noisy_image = np.random.default_rng(0).normal(128, 2, (120, 160, 3)).astype(np.uint8)
    rows = fire.predict(get_model_file(pipeline), [np.full((120, 160, 3), 128, np.uint8), noisy_image, GRAY])
    assert ["blank" in (row["error"] or "") for row in rows] == [True, True, False]


def test_evaluate_scores_frames_and_tiles_and_warns_of_unassessed_images(tmp_path, caplog):
    files = {
        "fire/pages.tiff": [NEGATIVE, FIRE],
        "fire/panorama.tiff": [np.hstack([NEGATIVE] * 7 + [FIRE])],
        "fire/gray-page.tiff": [GRAY, FIRE],
        "fire/missed.tiff": [GRAY],
        "interference/color.tiff": [NEGATIVE[::-1]],
        "interference/small.tiff": [NEGATIVE[::8, ::8]],
        "interference/black.tiff": [BLACK],
    }
    for name, frames in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save_frames(tmp_path / name, frames)
    for _ in range(2):  # the second run reads the cache
        caplog.clear()
        metrics = fire.evaluate(get_pretrained_path("flames-hybrid"), tmp_path)
        assert (metrics["count"], metrics["accuracy"]) == (7, pytest.approx(6 / 7))
        (warning,) = (message for message in caplog.messages if "3 of 7 images" in message)
        assert all(f"{name}.tiff" in warning for name in ("missed", "small", "black"))


def test_model_methods_accept_str_paths(get_model_file, tmp_path):
    Image.fromarray(FIRE).save(path := str(tmp_path / "fire.png"))
    segmenter = fire.load_model(get_pretrained_path("masks-full"))
    np.testing.assert_array_equal(segmenter.mask_of(path), segmenter.mask_of(FIRE))
    for model in (segmenter, fire.load_model(get_model_file("flames"))):
        assert list(model.predict([path])) == list(model.predict([FIRE]))
    with pytest.raises(InputError, match="grayscale"):
        segmenter.mask_of(GRAY)


def test_model_accepts_the_gray_and_small_images_that_it_was_trained_on(get_demo_dataset, tmp_path):
    for path in get_demo_dataset("flames").glob("*/*.jpg"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        with Image.open(path) as image:
            image.convert("L").resize((64, 48)).save(tmp_path / path.parent.name / path.name)
    model = fire.train("flames", tmp_path, params={"tune.budget": 3})
    assert all(row["label"] for row in fire.predict(model, tmp_path))
    older_model = replace(model, about=model.about | {"training_images": None})
    assert fire.predict(older_model, GRAY)[0]["label"]
