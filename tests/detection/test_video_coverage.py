"""A video gets a negative label only if no material part of it was left unassessed.

One case per fault; tests/acceptance/test_video_faults.py has the variants.
"""

import cv2
import pytest

import fire
from fire.utils.errors import InputError
from tests.support.scripted_video import (
    detect_and_predict,
    render_second,
    write_damaged_video,
    write_frames,
    write_script,
)


def list_finished_events(source, **options):
    return [(event.kind, event.start, event.end) for event in fire.watch(source, **options) if event.end]


@pytest.mark.parametrize(
    ("script", "expected_error"),
    [
        ("P", "without color from 0:00:00.0 to 0:00:01.0"),
        ("LSS", "frame rate too low from 0:00:01.0 to 0:00:02.8"),
        ("LBB", "all black from 0:00:01.0 to 0:00:03.0"),
        ("L" + "-" * 600 + "L", "gap without frames from 0:00:01.0 to 0:10:01.0"),
    ],
    ids=["grey", "slow", "black", "gap"],
)
def test_material_unassessed_part_is_an_error(tmp_path, script, expected_error):
    row = detect_and_predict(write_script(tmp_path / "a.mkv", script))
    assert row["label"] is None
    assert expected_error in row["error"]


@pytest.mark.parametrize("crf", ["16", "28"])
def test_switch_to_gray_between_keyframes_is_an_error(tmp_path, crf):
    path = write_script(tmp_path / "a.mkv", "LGG", options={"crf": crf, "preset": "veryfast"})
    assert "without color from 0:00:01.0 to 0:00:03.0" in (detect_and_predict(path)["error"] or "")


def test_dimmed_scene_keeps_its_label(tmp_path):
    path = write_script(tmp_path / "a.mkv", "LNN", options={"crf": "23", "preset": "veryfast"})
    assert detect_and_predict(path)["label"] == "interference"


def test_brief_dropout_gets_a_label(tmp_path):
    assert detect_and_predict(write_script(tmp_path / "a.mkv", "LBL"))["label"] == "interference"


def test_fire_is_reported_despite_unassessed_part(tmp_path):
    assert detect_and_predict(write_script(tmp_path / "a.mkv", "FFBBB"))["label"] == "fire"


def test_damaged_middle_is_an_error(tmp_path):
    (row,) = fire.detect(write_damaged_video(tmp_path / "a.mp4", "L" * 12, "libx264"))
    assert "damaged video data" in row["error"]


def test_gap_has_an_event(tmp_path):
    assert list_finished_events(write_script(tmp_path / "a.mkv", "LL" + "-" * 600 + "L")) == [("gap", 2, 602)]


def test_seconds_limits_the_assessed_interval(tmp_path):
    path = write_script(tmp_path / "a.mkv", "LL" + "-" * 600 + "L")
    assert fire.detect(path, seconds=2)[0]["label"] == "interference"
    assert "from 0:00:02.0 to 0:01:00.0" in (fire.detect(path, seconds=60)[0]["error"] or "")


def test_tiny_video_is_an_error(tmp_path):
    frames = [cv2.resize(frame, (4, 4)) for frame in render_second("F") * 2]
    assert "under 32 pixels" in (detect_and_predict(write_frames(tmp_path / "a.mkv", frames))["error"] or "")


def test_scores_do_not_carry_across_unscored_time(tmp_path):
    assert list_finished_events(write_script(tmp_path / "a.mkv", "F--F")) == [("gap", 1, 3)]


def test_annotated_video_replaces_only_earlier_output(tmp_path):
    source_path, user_path = write_script(tmp_path / "a.mp4", "L"), write_script(tmp_path / "user.mp4", "F")
    original_content = user_path.read_bytes()
    with pytest.raises(InputError, match="overwrite"):
        fire.watch(source_path, annotated=user_path)
    assert user_path.read_bytes() == original_content
    assert fire.watch(source_path, annotated=user_path, overwrite=True).row()["label"] == "interference"
    assert fire.watch(source_path, annotated=user_path).row()["label"] == "interference"
    assert user_path.read_bytes() != original_content
