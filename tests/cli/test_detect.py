"""Integration tests of `detect` on synthetic scenes; they do not measure accuracy."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fire
from fire.detection import localization
from fire.io.images import read_image
from fire.io.masks import read_mask
from fire.io.video import read_frames


@pytest.fixture(scope="module")
def fire_detection(get_demo_dataset):
    """The row of an image that the pretrained models classify as fire, with at least one box."""
    return next(row for row in fire.detect(get_demo_dataset("flames"), boxes=True) if row["boxes"])


def test_paths_and_arrays_give_the_same_row(fire_detection):
    (row,) = fire.detect(read_image(fire_detection["file"]))
    assert row["boxes"] == fire_detection["boxes"]
    assert row["label"] == "fire"
    assert row["score"] == pytest.approx(fire_detection["score"])


def test_masks_boxes_and_labels_are_consistent(run_cli, get_demo_dataset, tmp_path):
    directory, masks, overlays = get_demo_dataset("flames"), tmp_path / "masks", tmp_path / "overlays"
    code, *_ = run_cli(
        "detect", directory, "--out", tmp_path / "rows.parquet", "--masks", masks, "--overlays", overlays
    )
    rows = pd.read_parquet(tmp_path / "rows.parquet")
    assert code == 0
    assert len(rows) == 24
    assert set(rows["label"]) == {"fire", "interference"}
    for row in rows.itertuples():
        relative_path = row.file.removeprefix(f"{directory}/")
        mask = read_mask((masks / relative_path).with_suffix(".png"))
        assert mask.shape == read_image(row.file).shape[:2] == read_image(overlays / relative_path).shape[:2]
        assert row.label == "fire" or not mask.any()
        assert mask.any() == bool(len(row.boxes))
        for left, top, right, bottom in np.array(list(row.boxes), int).reshape(-1, 4):
            assert mask[top, left:right].any()
            assert mask[bottom - 1, left:right].any()


def test_large_jpeg_boxes_use_original_coordinates(fire_detection, tmp_path):
    with Image.open(fire_detection["file"]) as image:
        image.resize((image.width * 20, image.height * 20)).save(tmp_path / "large.jpg", quality=95)
    scaled_up, from_full_mask = (
        localization.localize_flames(localization.DetectionRequest(tmp_path / "large.jpg", mask, None), True)[
            0
        ]
        for mask in (None, tmp_path / "mask.png")
    )
    assert scaled_up == pytest.approx(from_full_mask, abs=16)
    assert max(scaled_up) > 1000


def test_video_row_events_and_overlay_are_consistent(run_cli, get_demo_dataset, tmp_path):
    clips = sorted(get_demo_dataset("clips").rglob("*.mp4"))[:3]
    log_path, output_path = tmp_path / "events.jsonl", tmp_path / "rows.parquet"
    code, *_ = run_cli("detect", *clips, "--out", output_path, "--events", log_path, "--overlays", tmp_path)
    rows = pd.read_parquet(output_path)
    assert code == 0
    assert rows["file"].tolist() == list(map(str, clips))
    assert (rows["label"] == "fire").tolist() == [len(alarms) > 0 for alarms in rows["alarms"]]
    end_events = [event for event in map(json.loads, log_path.read_text().splitlines()) if event["end"]]
    assert (
        sorted(event["file"] for event in end_events) == rows["file"].repeat(rows["alarms"].map(len)).tolist()
    )
    assert len(list(read_frames(tmp_path / clips[0].name))) == len(list(read_frames(clips[0])))


def test_unusable_inputs_get_no_label(tmp_path):
    (tmp_path / "empty.mp4").touch()
    rows = fire.detect([np.zeros((48, 64, 3), np.uint8), tmp_path / "empty.mp4", tmp_path / "missing.jpg"])
    assert [row["label"] for row in rows] == [None] * 3
    assert all(row["error"] for row in rows)


def test_detect_and_help_skip_slow_imports(fire_detection):
    def list_loaded_modules(code):
        script = f"import sys; {code}; print(*sys.modules)"
        return set(
            subprocess.check_output([sys.executable, "-c", script, fire_detection["file"]], text=True).split()
        )

    assert not list_loaded_modules("import fire; fire.detect(sys.argv[1])") & {
        "sklearn",
        "pandas",
        "av",
        "torch",
    }
    assert not list_loaded_modules("import fire.cli.main") & {"numpy", "pydantic", "rich.console"}
