import subprocess
import sys

import cv2
import numpy as np
import pytest

from fire.datasets.synthetic.masks import render_scene
from fire.io.images import write_image
from fire.io.masks import read_mask
from fire.io.serialization import read_model_file
from fire.pipelines.masks.features import compute_pixel_features
from fire.pipelines.masks.model import FlameSegmenter
from fire.pipelines.registry import load_model
from fire.utils.errors import InputError
from fire.vision.resize import normalize_image
from fire.vision.warps import scale_brightness, warp_mirror

IMAGE, TRUE_MASK = render_scene(np.random.default_rng(100), distractor="screen")


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_segment_is_robust_to_dimming_and_mirror_warp(model):
    mask = model.segment(IMAGE)
    assert compute_iou(mask, TRUE_MASK) > 0.5
    assert compute_iou(model.segment(scale_brightness(IMAGE, 0.5)), mask) > 0.9
    ring_mask = model.segment(warp_mirror(IMAGE))
    assert compute_iou(ring_mask, warp_mirror(TRUE_MASK)) > 0.5
    assert not ring_mask[~warp_mirror(IMAGE).any(axis=2)].any()


@pytest.mark.parametrize(
    "color", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (40, 160, 60), (90, 140, 230)]
)
def test_segment_returns_empty_mask_without_flame(model, color):
    assert not model.segment(np.full((40, 50, 3), color, np.uint8)).any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (3, 2), (5, 7), (433, 611)])
def test_segment_preserves_image_shape(model, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    for image in (noise, noise[::-1, :, ::-1], np.full_like(noise, (255, 140, 0))):
        mask = model.segment(image)
        assert mask.shape == shape
        assert mask.dtype == bool


@pytest.mark.parametrize("image", [IMAGE[..., 0], IMAGE / 255, IMAGE[:0]])
def test_segment_rejects_non_rgb_arrays(model, image):
    with pytest.raises(InputError, match="RGB uint8"):
        model.segment(image)


def test_coarse_to_fine_scores_match_dense_scores(models):
    classifier = models["full"].classifier
    features = compute_pixel_features(normalize_image(IMAGE[:-1, :-3], 10**6))
    indices = np.flatnonzero(features.candidates)
    rows = features.get_rows(indices) - classifier.offset
    expected = classifier.expansion.compute_scores(rows @ classifier.projection)[:, 0]
    projected = features.make_projector(classifier.offset, classifier.projection)(indices)
    actual = classifier.expansion.compute_scores(projected)[:, 0]
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=2e-3)
    assert compute_iou(classifier.compute_margins(features, 0).take(indices) > 0, expected > 0) > 0.98


def test_predict_writes_full_size_masks_and_continues_after_errors(model, tmp_path):
    write_image(tmp_path / "large.jpg", cv2.resize(IMAGE, None, fx=7, fy=7))
    (tmp_path / "corrupt.jpg").write_text("plain text")
    sources = [
        tmp_path / "corrupt.jpg",
        0 * IMAGE,
        tmp_path / "large.jpg",
        np.full_like(IMAGE, (60, 90, 140)),
    ]
    output_paths = [tmp_path / f"out/{index}.png" for index in range(4)]
    corrupt, black, large, blue = model.predict(sources, output_paths)
    assert corrupt["label"] is None
    assert black["label"] is None
    assert "not an image" in corrupt["error"]
    assert "all black" in black["error"]
    assert [path.exists() for path in output_paths] == [False, False, True, True]
    assert read_mask(output_paths[2]).shape == (7 * 144, 7 * 192)
    assert large == {"label": "fire", "score": read_mask(output_paths[2]).mean(), "error": None}
    assert blue == {"label": "interference", "score": 0, "error": None}


def test_save_and_load_preserve_mask(model, tmp_path):
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load_model(tmp_path / "model").segment(IMAGE), model.segment(IMAGE))


def test_from_state_rejects_unknown_feature_names(models, tmp_path):
    models["full"].save(tmp_path / "model")
    header, arrays = read_model_file(tmp_path / "model")
    with pytest.raises(InputError, match="Upgrade"):
        FlameSegmenter.from_state(header | {"columns": header["columns"][1:]}, arrays)


def test_model_module_imports_no_training_libraries():
    code = "import sys, fire.pipelines.masks.model, fire.vision.blobs; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"sklearn", "pandas", "scipy", "skimage", "numba"} & set(modules.split())
