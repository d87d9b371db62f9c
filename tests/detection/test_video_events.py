"""The events of `watch`. Streams come from servers that these tests start on the loopback address."""

import re
import socket
import struct
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import count

import av
import numpy as np
import pytest

from fire.detection.alarm_monitor import add_second_stage
from fire.detection.cascade import get_pretrained_path
from fire.detection.video import watch
from fire.inference.classifier import Classifier, Preprocessor
from fire.io import streams
from fire.io.images import encode_image
from fire.io.streams import read_live_frames
from fire.io.video import read_frames
from fire.models.expansion import Kernel, KernelExpansion
from fire.pipelines.clips.features import COLUMNS
from fire.pipelines.clips.windows import Window
from fire.pipelines.registry import get_pipeline
from fire.utils.errors import InputError
from tests.support.scripted_video import write_script

FEATURE_NAMES = list(COLUMNS["paper"])
PREPROCESSOR = Preprocessor(np.array([FEATURE_NAMES.index("area_change")]), np.array([0.15]), np.ones(1))
EXPANSION = KernelExpansion(Kernel("linear"), np.ones((1, 1)), np.array([[1.0, -1]]), np.zeros(2), "largest")
# A linear classifier on one feature, which is much faster than the pretrained model.
MODEL = get_pipeline("clips").build_model(
    {"pipeline": "clips", "method": "paper", "features": {}},
    FEATURE_NAMES,
    Classifier(["fire", "calm"], "fire", PREPROCESSOR, EXPANSION, 20, np.zeros(2), 0.5),
)


def list_intervals(events):
    return [(event.kind, event.start, event.end) for event in events]


def encode_transport_stream(directory, script):
    return write_script(directory / "a.ts", script).read_bytes()


@contextmanager
def serve_chunks(chunks, scheme="tcp", keep_open=False):
    """Send `chunks`, or `chunks(client)`, to one client; then disconnect unless `keep_open`."""
    is_finished = threading.Event()

    def handle_client():
        with suppress(OSError), server.accept()[0] as client:
            if scheme == "http":
                client.recv(4096)
            for chunk in chunks(client) if callable(chunks) else chunks:
                client.sendall(chunk)
            if keep_open:
                is_finished.wait()

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        thread = threading.Thread(target=handle_client)
        thread.start()
        try:
            yield f"{scheme}://127.0.0.1:{server.getsockname()[1]}"
        finally:
            is_finished.set()
            thread.join()


def test_alarm_emits_start_and_end_events(tmp_path):
    events = list(watch(write_script(tmp_path / "a.mp4", "LFFLFLLLLLFF"), model=MODEL))
    assert list_intervals(events) == [
        ("alarm", 1, None),
        ("alarm", 1, 5),
        ("alarm", 10, None),
        ("alarm", 10, 12),
    ]
    assert [event.time for event in events] == [3, 8, 12, 12]
    assert all(event.peak > 0.5 for event in events)


@pytest.mark.parametrize(
    ("script", "label"), [("LFLLF", "calm"), ("LFF", "fire"), ("F", "fire"), ("BL", "calm")]
)
def test_row_matches_events_and_predict(tmp_path, script, label):
    stream = watch(path := write_script(tmp_path / "a.mp4", script), model=MODEL)
    assert any(event.kind == "alarm" for event in stream) == (label == "fire")
    assert stream.row()["label"] == label
    assert stream.row() == pytest.approx(next(MODEL.predict([path])))


def test_monochrome_video_emits_grey_events(tmp_path):
    path = write_script(
        tmp_path / "a.mp4", "GGGL", options={"bf": "0"}
    )  # B-frames would borrow the lamp's color
    assert list_intervals(watch(path, model=MODEL)) == [("grey", 0, None), ("grey", 0, 3)]


def test_black_and_frozen_intervals_emit_events(tmp_path):
    events = list_intervals(watch(write_script(tmp_path / "a.mp4", "LBBBF" + "R" * 12 + "F"), model=MODEL))
    assert events[:2] == [("black", 1, None), ("black", 1, 4)]
    assert [(kind, end) for kind, _, end in events[2:]] == [("frozen", None), ("frozen", 17)]


@pytest.mark.parametrize(
    ("script", "size_fraction", "reason"), [("BBB", 1, "all black"), ("FFFF", 0.7, "truncated")]
)
def test_invalid_file_gives_error_and_no_annotated_video(tmp_path, script, size_fraction, reason):
    path = write_script(tmp_path / "a.mkv", script)
    path.write_bytes(path.read_bytes()[: int(size_fraction * path.stat().st_size)])
    row = watch(path, model=MODEL, annotated=tmp_path / "out.mp4").row()
    assert row["label"] is None
    assert reason in row["error"]
    assert list(tmp_path.iterdir()) == [path]


def test_annotated_video_has_red_banner_during_alarm(tmp_path):
    watch(write_script(tmp_path / "a.mp4", "LFFF"), model=MODEL, annotated=tmp_path / "out.mp4").row()
    banners = np.array([frame.to_rgb()[1, -2] for frame in read_frames(tmp_path / "out.mp4")], int)
    assert (banners[:, 0] - banners[:, 1] > 100).tolist() == [False] * 30 + [True] * 10


def test_invalid_arguments_raise_before_reading(tmp_path):
    model_without_positive = replace(MODEL, classifier=replace(MODEL.classifier, positive=None))
    for options, reason in [
        ({"method": "dep"}, "Did you mean 'deep'"),
        ({"annotated": tmp_path / "a.gif"}, "must end in"),
        ({"annotated": tmp_path / "a.mp4"}, "must differ from `source`"),
        ({"seconds": 0}, "greater than 0"),
        ({"model": model_without_positive}, "no positive class"),
        ({"model": get_pretrained_path("flames-hybrid")}, "must be a clips model"),
    ]:
        with pytest.raises(InputError, match=reason):
            watch(tmp_path / "a.mp4", **{"model": MODEL} | options)


def test_pretrained_model_separates_synthetic_fire_and_lamp(tmp_path):
    assert watch(write_script(tmp_path / "a.mp4", "FF")).row()["label"] == "fire"
    assert watch(write_script(tmp_path / "a.mp4", "LL")).row()["label"] == "interference"


@pytest.mark.parametrize("keep_open", [False, True])
def test_disconnect_or_read_timeout_emits_lost_event(tmp_path, monkeypatch, keep_open):
    monkeypatch.setattr(streams, "READ_TIMEOUT", 0.5)
    monkeypatch.setattr(streams, "STALE_SECONDS", 60)
    events = []
    with serve_chunks([encode_transport_stream(tmp_path, "LFFF")], keep_open=keep_open) as url:
        stream = watch(url, model=MODEL, annotated=tmp_path / "out.mp4")
        with pytest.raises(InputError, match="lost"):
            events.extend(stream)
    assert [(event.kind, event.start) for event in events[:2]] == [("alarm", 1)] * 2
    assert [event.kind for event in events[2:]] == ["lost"]
    assert stream.row()["label"] is None
    assert len(list(read_frames(tmp_path / "out.mp4"))) > 35


@pytest.mark.parametrize(("script", "label"), [("FFFFF", "fire"), ("LBBBB", None)])
def test_time_limited_stream_gets_label_unless_it_ends_black(tmp_path, monkeypatch, script, label):
    monkeypatch.setattr(streams, "STALE_SECONDS", 60)
    with serve_chunks([encode_transport_stream(tmp_path, script)]) as url:
        assert watch(url, model=MODEL, seconds=4).row()["label"] == label


def test_stalled_reader_drops_stale_frames(monkeypatch):
    monkeypatch.setattr(streams, "STALE_SECONDS", 0.5)
    monkeypatch.setattr(streams, "READ_TIMEOUT", 60)
    has_first_frame, is_backlog_sent = threading.Event(), threading.Event()

    def encode_part(level):
        jpeg = encode_image(np.full((48, 64, 3), level, np.uint8), ".jpg")
        return b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)

    def generate_response():
        yield b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n"
        while not has_first_frame.wait(0.02):
            yield encode_part(50)
        yield encode_part(50) * 100
        time.sleep(1.5)  # the stall under test: three times STALE_SECONDS
        is_backlog_sent.set()
        while True:
            yield encode_part(200)
            time.sleep(0.02)

    with serve_chunks(generate_response(), "http") as url:
        frames = read_live_frames(url)
        first_frame = next(frames)
        has_first_frame.set()
        is_backlog_sent.wait()
        next_frame = next(frames)
        assert first_frame.to_rgb().mean() == pytest.approx(50, abs=3)
        assert next_frame.to_rgb().mean() == pytest.approx(200, abs=3)
        frames.close()


def test_rtsp_stream_raises_alarm(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "STALE_SECONDS", 60)
    (tmp_path / "a.ts").write_bytes(encode_transport_stream(tmp_path, "FFF"))
    with av.open(tmp_path / "a.ts") as source:
        frames = [re.split(b"\0?\0\0\1", bytes(packet))[1:] for packet in source.demux()]
    sdp = b"v=0\r\ns=a\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:1\r\n"
    responses = {
        b"DESCRIBE": b"Content-Length: %d\r\n\r\n%b" % (len(sdp), sdp),
        b"SETUP": b"Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }

    def generate_replies(client):
        method, packet_indices = b"", count(1)
        while method != b"PLAY":
            method, sequence_number = re.search(rb"(\w+) .*CSeq: (\d+)", client.recv(4096), re.S).groups()
            yield b"RTSP/1.0 200 OK\r\nCSeq: %b\r\n%b" % (sequence_number, responses.get(method, b"\r\n"))
        for frame_index, units in enumerate(frames):
            for unit in units:
                yield (
                    struct.pack(
                        "!cBHBBHII",
                        b"$",
                        0,
                        12 + len(unit),
                        128,
                        96,
                        next(packet_indices),
                        9000 * frame_index,
                        1,
                    )
                    + unit
                )

    with serve_chunks(generate_replies, "rtsp", keep_open=True) as url:
        assert list_intervals(watch(url, model=MODEL, seconds=2.5))[0] == ("alarm", 0, None)


def test_recording_url_ends_without_lost_event(tmp_path):
    content = write_script(tmp_path / "a.mkv", "LFF").read_bytes()
    with serve_chunks(
        [b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content), content], "http"
    ) as url:
        assert list_intervals(watch(url, model=MODEL)) == [("alarm", 1, None), ("alarm", 1, 3)]


def test_http_error_redacts_credentials():
    with serve_chunks([b"HTTP/1.0 404 Not Found\r\n\r\n"], "http") as url:
        row = watch(url.replace("//", "//admin:secret@") + "/1?key=secret", model=MODEL).row()
    assert row["error"].startswith(f"{url}/1: cannot be opened")
    assert "secret" not in row["error"]


def test_camera_is_opened_by_index(tmp_path, monkeypatch):
    (tmp_path / "camera3").write_bytes(encode_transport_stream(tmp_path, "FF"))
    monkeypatch.setattr(
        streams, "CAMERA_DRIVERS", {streams.sys.platform: ("mpegts", f"{tmp_path}/camera{{}}", {})}
    )
    assert next(watch(3, model=MODEL)).kind == "alarm"
    assert watch(4, model=MODEL).row()["error"].startswith("camera 4: cannot be opened")


def test_second_stage_scores_only_candidates_and_can_override_them():
    scored_frames = []

    def score_frame(frame):
        scored_frames.append(frame)
        return 0.01

    def compute_score(motion_score):
        scorer = add_second_stage(lambda _: np.array([motion_score, 1 - motion_score]), 0, score_frame)
        return scorer(Window(0, 1, [motion_score]))[0]

    assert compute_score(0.05) == 0.05
    assert compute_score(0.9) == pytest.approx(0.3)
    assert scored_frames == [0.9]


@pytest.mark.parametrize("is_live", [False, True])
def test_close_keeps_partial_annotated_video_only_for_live_source(tmp_path, monkeypatch, is_live):
    monkeypatch.setattr(streams, "STALE_SECONDS", 60)
    content, output_path = encode_transport_stream(tmp_path, "FFFF"), tmp_path / "out.mp4"
    with serve_chunks([content]) if is_live else nullcontext(tmp_path / "a.ts") as source:
        stream = watch(source, model=MODEL, annotated=output_path)
        assert next(stream).kind == "alarm"
        stream.close()
    assert output_path.exists() == is_live
