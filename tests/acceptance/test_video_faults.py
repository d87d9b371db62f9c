"""Every kind of unassessed video, in several containers and encodings."""

import socket
import threading
from contextlib import suppress

import numpy as np
import pytest

import fire
from fire.utils.errors import InputError
from tests.support.scripted_video import (
    FRAME_RATE,
    MODEL_PATH,
    detect_and_predict,
    draw_clock,
    render_second,
    write_damaged_video,
    write_frames,
    write_script,
)

pytestmark = pytest.mark.acceptance

ENCODINGS = {
    "one-keyframe": ("libx264", {"crf": "20"}),
    "keyframes": ("libx264", {"crf": "23", "g": "20"}),
    "low-quality": ("libx264", {"crf": "30", "g": "10", "preset": "veryfast"}),
    "constant-rate": ("libx264", {"b": "60k", "maxrate": "60k", "bufsize": "120k", "g": "20"}),
    "hevc": ("libx265", {"g": "20", "preset": "ultrafast", "x265-params": "log-level=none:pools=none"}),
    "mpeg4": ("mpeg4", {"b": "100k"}),
    "mjpeg": ("mjpeg", {"b": "300k"}),
}


def list_finished_events(source, **options):
    return [(event.kind, event.start, event.end) for event in fire.watch(source, **options) if event.end]


@pytest.mark.parametrize(
    ("script", "expected_error"),
    [
        ("GGG", "without color from 0:00:00.0 to 0:00:03.0"),
        ("CCC", "without color from 0:00:00.0 to 0:00:03.0"),
        ("TTT", "without color from 0:00:00.0 to 0:00:03.0"),
        ("PPP", "without color from 0:00:00.0 to 0:00:03.0"),
        ("LLSSSSL", "frame rate too low from 0:00:02.0 to 0:00:06.0"),
        ("LLBBBB", "all black from 0:00:02.0 to 0:00:06.0"),
        ("LL" + "-" * 600 + "LL", "gap without frames from 0:00:02.0 to 0:10:02.0"),
        ("LLBBLLBBLLBBLL", "6.0 s of 14.0 s could not be assessed"),
        ("LBBB---L", "black from 0:00:01.0 to 0:00:04.0; gap without frames from 0:00:04.0"),
    ],
    ids=["gray", "colored-clock", "green", "sepia", "slow", "black", "gap", "scattered", "mixed"],
)
def test_material_unassessed_part_is_an_error(tmp_path, script, expected_error):
    row = detect_and_predict(write_script(tmp_path / "a.mkv", script))
    assert row["label"] is None
    assert expected_error in row["error"]


@pytest.mark.parametrize("script", ["LLBBLL", "LL--LL", "LGL", "NNN", "L" * 8 + "BBB" + "L" * 8])
def test_brief_dropout_or_dark_scene_gets_a_label(tmp_path, script):
    assert detect_and_predict(write_script(tmp_path / "a.mkv", script))["label"] == "interference"


@pytest.mark.parametrize("script", ["FFBBBBBB", "GGGGGGFF", "L" + "-" * 60 + "FF"])
def test_fire_is_reported_despite_unassessed_part(tmp_path, script):
    assert detect_and_predict(write_script(tmp_path / "a.mkv", script))["label"] == "fire"


def test_long_dropout_is_material_in_a_long_recording(tmp_path):
    (row,) = fire.detect(write_script(tmp_path / "a.mkv", "L" * 30 + "B" * 6))
    assert "6.0 s of 36.0 s could not be assessed" in (row["error"] or "")


def test_live_source_that_recovers_from_long_dropout_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("fire.io.streams.STALE_SECONDS", 60)
    content = write_script(tmp_path / "a.ts", "L" + "B" * 6 + "LLL").read_bytes()

    def send_stream():
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(content)

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        thread = threading.Thread(target=send_stream)
        thread.start()
        (row,) = fire.detect(f"tcp://127.0.0.1:{server.getsockname()[1]}", seconds=9)
        thread.join()
    assert "all black from 0:00:01.0 to 0:00:07.0" in (row["error"] or "")


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "mjpeg"),
        ("a.h264", "libx264"),
    ],
)
def test_damaged_middle_is_unassessed(tmp_path, name, codec):
    (row,) = fire.detect(write_damaged_video(tmp_path / name, "L" * 12, codec))
    assert row["label"] is None
    assert "could not be assessed" in row["error"]
    (row,) = fire.detect(write_damaged_video(tmp_path / name, "FF" + "L" * 10, codec))
    assert row["label"] == "fire"


def test_fire_in_panoramic_video_is_detected(tmp_path):
    frames = [np.hstack([*[render_second("L")[0]] * 11, frame]) for frame in render_second("F") * 2]
    assert detect_and_predict(write_frames(tmp_path / "a.mkv", frames))["label"] == "fire"


def test_unassessed_clip_fails_evaluation_and_warns_in_training(tmp_path, caplog):
    scripts = {"fire": ["FF", "FFF", "FFBBBBBB"], "interference": ["LL", "LLL", "LLLL"]}
    for label, class_scripts in scripts.items():
        for script in class_scripts:
            write_script(tmp_path / label / f"{script}.mkv", script)
    assert fire.evaluate(MODEL_PATH, tmp_path)["accuracy"] == 1
    write_script(tmp_path / "interference" / "night.mkv", "LGGGG")
    with pytest.raises(InputError, match=r"night\.mkv.*without color from 0:00:01"):
        fire.evaluate(MODEL_PATH, tmp_path)
    fire.train("clips", tmp_path)
    assert "without color from 0:00:01" in caplog.text


@pytest.mark.parametrize("code", "B-")
def test_scores_do_not_carry_across_unscored_time(tmp_path, code):
    path = write_script(tmp_path / "a.mkv", "F" + code * 20 + "F")
    assert "alarm" not in [kind for kind, *_ in list_finished_events(path)]
    assert detect_and_predict(path)["label"] is None


@pytest.mark.parametrize("code", "B-")
def test_ended_alarm_is_not_raised_again(tmp_path, code):
    events = list_finished_events(write_script(tmp_path / "a.mkv", "FF" + code * 5 + "LL"))
    assert [event for event in events if event[0] == "alarm"] == [("alarm", 0, 2)]


@pytest.mark.parametrize(("codec", "options"), ENCODINGS.values(), ids=ENCODINGS)
def test_frozen_camera_with_running_clock_is_an_error(tmp_path, codec, options):
    frames = [draw_clock(render_second("L")[0], index // FRAME_RATE) for index in range(16 * FRAME_RATE)]
    stream = fire.watch(write_frames(tmp_path / "a.mkv", frames, codec, options))
    assert [(event.kind, event.end) for event in stream] == [("frozen", None), ("frozen", 16)]
    assert "frozen from" in stream.row()["error"]


@pytest.mark.parametrize(("codec", "options"), ENCODINGS.values(), ids=ENCODINGS)
def test_still_scene_with_sensor_noise_gets_a_label(tmp_path, codec, options):
    scene = render_second("L")[0]
    noise = np.random.default_rng(0).normal(0, 2, (16 * FRAME_RATE, *scene.shape))
    frames = np.rint(scene + noise).clip(0, 255).astype(np.uint8)
    stream = fire.watch(write_frames(tmp_path / "a.mkv", frames, codec, options))
    assert list(stream) == []
    assert stream.row()["label"] == "interference"
