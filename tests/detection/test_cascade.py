import subprocess
import sys

import numpy as np
import pytest

import fire
from fire.datasets.synthetic.rendering import create_flame, render_background, simulate_camera
from fire.detection import cascade
from fire.detection.cascade import (
    PRETRAINED_DIRECTORY,
    apply_cascade,
    classify_sources,
    get_pretrained_path,
    resolve_model_names,
)
from fire.io.images import write_image
from fire.networks import large, mobilenet
from fire.pipelines.registry import load_model
from fire.utils.errors import InputError
from fire.vision import flame_appearance
from tests.support.scripted_video import write_script


def render_scene(has_fire):
    rng = np.random.default_rng(3)
    canvas = render_background(rng, 240, 320, brightness=0.7)
    if has_fire:
        create_flame(rng, 240, 320, size=0.6)(canvas, 0)
    return simulate_camera(canvas, rng)


def test_classify_sources_keeps_order_and_reports_invalid_inputs(tmp_path):
    write_image(tmp_path / "fire.png", render_scene(True))
    (tmp_path / "broken.jpg").write_text("not an image")
    black = np.zeros((40, 40, 3), np.uint8)
    sources = [tmp_path / "fire.png", tmp_path / "broken.jpg", render_scene(False), black, render_scene(True)]
    rows = classify_sources(sources, ["flames-hybrid"])
    assert [row["label"] for row in rows] == ["fire", None, "interference", None, "fire"]
    assert rows[0]["score"] == pytest.approx(rows[4]["score"])
    assert "not an image" in rows[1]["error"]
    assert "all black" in rows[3]["error"]


class StubModel:
    """A model whose score is the first feature."""

    feature_names = ("score", "candle")

    def predict_features(self, results):
        return list(map(self.predict_result, results))

    def predict_result(self, result):
        if isinstance(result, InputError):
            return {"label": None, "score": None, "error": str(result)}
        score = result[0, 0]
        return {"label": "fire" if score >= 0.5 else "interference", "score": score, "error": None}


def test_second_stage_receives_only_candidates():
    threshold, candidate_indices = cascade.CANDIDATE_SCORE, []

    def classify_candidates(indices):
        candidate_indices.extend(indices)
        return StubModel().predict_features(np.array([[[0.1]], [[0.8]]]))

    results = [np.array([[score, 0]]) for score in (0.9, threshold / 2, threshold)]
    results.insert(2, InputError("unreadable"))
    predictions = apply_cascade(StubModel(), results, classify_candidates)
    assert [row["score"] for row in predictions] == [0.1, threshold / 2, None, 0.8]
    assert [row["label"] for row in predictions] == ["interference", "interference", None, "fire"]
    assert candidate_indices == [0, 3]


def test_candle_penalty_overrides_all_but_the_highest_scores():
    rows = [[0.8, cascade.CANDLE_HALVING_PROBABILITY], [0.95, 0.6], [0.9999, 0.6], [1, 1], [0, 1]]
    predictions = apply_cascade(StubModel(), np.array(rows)[:, None], None)
    assert predictions[0]["score"] == pytest.approx(2 / 3)
    assert [row["label"] == "fire" for row in predictions] == [True, False, True, True, False]


def test_deep_method_runs_hybrid_model_first(monkeypatch):
    monkeypatch.setattr(large, "fetch_dino_files", lambda: None)
    monkeypatch.setattr(large, "find_spec", lambda name: True)
    assert resolve_model_names("deep") == ("flames-hybrid", "flames-deep")


def test_video_input_loads_no_network(monkeypatch, tmp_path):
    monkeypatch.setattr(mobilenet, "load_network", pytest.fail)
    assert fire.detect(write_script(tmp_path / "a.mp4", "L"))[0]["label"]


def test_missing_extra_is_reported_before_any_output(monkeypatch, run_cli, get_demo_dataset):
    monkeypatch.setattr(large, "find_spec", lambda name: None)
    exit_code, stdout, stderr = run_cli("detect", get_demo_dataset("flames"), "--method", "deep")
    assert exit_code == 1
    assert stdout == ""
    assert "deep extra" in stderr


def test_unknown_method_error_has_suggestion():
    with pytest.raises(InputError, match="Did you mean 'deep'"):
        resolve_model_names("depe")


def test_pretrained_models_have_expected_size_provenance_and_features():
    assert sum(file.stat().st_size for file in PRETRAINED_DIRECTORY.iterdir()) <= 5_000_000
    expected_names = {"hybrid": flame_appearance.COLUMNS + mobilenet.COLUMNS, "deep": large.DINO_COLUMNS}
    for method, feature_names in expected_names.items():
        model = load_model(get_pretrained_path(f"flames-{method}"))
        assert model.about["generated"] is False
        assert model.feature_names == list(feature_names)


def test_detect_imports_no_training_library():
    code = (
        "import sys, numpy, fire; fire.detect(numpy.full((9, 9, 3), 99, 'uint8'));"
        "print(*{'sklearn', 'scipy', 'pandas', 'numba', 'torch', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
