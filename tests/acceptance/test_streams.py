"""The flamelab command against a real RTSP server, MediaMTX, on loopback."""

import base64
import csv
import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from types import SimpleNamespace
from urllib.parse import quote

import av
import numpy as np
import psutil
import pytest

import fire
from fire.utils.errors import InputError
from tests.support.streaming import (
    FRAME_RATE,
    PASSWORD,
    add_video_stream,
    create_certificate_chain,
    encode_video,
    render_one_second,
    serve_directory,
)
from tests.support.workspace import find_free_port, wait_until

pytestmark = pytest.mark.acceptance

FULL_PASSWORD = f"p@/?#{PASSWORD}"
SAMPLE_RATE = 8000


@pytest.fixture(scope="module")
def rtsp_server(tmp_path_factory):
    """Run MediaMTX with RTSP and RTSPS over TCP only, and one user."""
    if not shutil.which("mediamtx"):
        pytest.skip("mediamtx is not on PATH; .ci/run installs it from conda-forge")
    directory = tmp_path_factory.mktemp("mediamtx")
    ca_file, (certificate, key) = create_certificate_chain(directory)
    ports = {"rtsp": find_free_port(), "rtsps": find_free_port()}
    digest = base64.b64encode(hashlib.sha256(FULL_PASSWORD.encode()).digest()).decode()
    permissions = [{"action": "publish"}, {"action": "read"}]
    config = dict.fromkeys(["api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspTransports": ["tcp"],
        "rtspEncryption": "optional",
        "rtspAddress": f"127.0.0.1:{ports['rtsp']}",
        "rtspsAddress": f"127.0.0.1:{ports['rtsps']}",
        "rtspServerCert": str(certificate),
        "rtspServerKey": str(key),
        "readTimeout": "120s",  # so that the client, not the server, times out
        "authInternalUsers": [{"user": "admin", "pass": f"sha256:{digest}", "permissions": permissions}],
        "paths": {"all_others": {}},
    }
    (directory / "config.yml").write_text(json.dumps(config))
    log_path = directory / "server.log"
    with (
        log_path.open("w") as output,
        psutil.Popen(["mediamtx", "config.yml"], cwd=directory, stdout=output) as process,
    ):
        try:
            wait_until(
                lambda: log_path.read_text().count("listener opened") == 2 or process.poll() is not None, 30
            )
            assert process.poll() is None, log_path.read_text()
            assert {tuple(socket.laddr) for socket in process.net_connections()} == {
                ("127.0.0.1", port) for port in ports.values()
            }
            yield SimpleNamespace(ports=ports, ca_file=ca_file)
        finally:
            process.kill()


def make_url(rtsp_server, path, scheme="rtsp", password=None):
    password = password or quote(FULL_PASSWORD, safe="")
    return f"{scheme}://admin:{password}@127.0.0.1:{rtsp_server.ports[scheme]}/{path}"


@contextmanager
def publish_stream(rtsp_server, path, is_fire=True):
    """Publish video and audio in real time. Yield the flags `has_video` and `has_audio`."""
    camera, stop_event = SimpleNamespace(has_video=True, has_audio=True), threading.Event()

    def send_frames():
        start_time = time.monotonic()
        for index in count():
            if stop_event.wait(start_time + index / FRAME_RATE - time.monotonic()):
                return
            if camera.has_video:
                frame = av.VideoFrame.from_ndarray(render_one_second(is_fire)[index % FRAME_RATE])
                frame.pts = index
                for packet in video.encode(frame):
                    container.mux_one(packet)
            if camera.has_audio:
                samples = np.zeros((1, SAMPLE_RATE // FRAME_RATE), np.int16)
                frame = av.AudioFrame.from_ndarray(samples, layout="mono")
                frame.sample_rate, frame.pts = SAMPLE_RATE, index * samples.size
                container.mux(audio.encode(frame))

    options = {"rtsp_transport": "tcp", "max_interleave_delta": "100000"}
    with av.open(make_url(rtsp_server, path), "w", "rtsp", container_options=options) as container:
        video = add_video_stream(container)
        audio = container.add_stream("pcm_mulaw", SAMPLE_RATE, layout="mono")
        container.start_encoding()
        thread = threading.Thread(target=send_frames)
        thread.start()
        try:
            yield camera
        finally:
            stop_event.set()
            thread.join()


@contextmanager
def start_detect(url, directory, *options, **environment):
    """Yield the process of `flamelab detect`, which writes its events and overlays into `directory`."""
    outputs = ["--events", directory / "events.jsonl", "--overlays", directory / "overlays"]
    with subprocess.Popen(
        [sys.executable, "-m", "fire.cli", "detect", url, *outputs, *options],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_events(directory):
    with suppress(FileNotFoundError):
        return (directory / "events.jsonl").read_text()
    return ""


def wait_for_row(process, directory):
    """Return the command's row, after asserting that no output contains the password."""
    stdout, stderr = process.communicate(timeout=90)
    assert PASSWORD not in stdout + stderr
    assert "Warning" not in stderr
    for path in directory.rglob("*"):
        assert PASSWORD not in path.name
        assert path.is_dir() or PASSWORD.encode() not in path.read_bytes()
    (row,) = csv.DictReader(io.StringIO(stdout))
    return row


@pytest.mark.parametrize("scheme", ["rtsp", "rtsps"])
def test_authenticated_camera_raises_an_alarm(rtsp_server, tmp_path, scheme):
    url = make_url(rtsp_server, f"{scheme}?channel=2&pwd={PASSWORD}", scheme, FULL_PASSWORD)
    with (
        publish_stream(rtsp_server, scheme),
        start_detect(url, tmp_path, "--seconds", "4", SSL_CERT_FILE=str(rtsp_server.ca_file)) as process,
    ):
        row = wait_for_row(process, tmp_path)
    assert row["label"] == "fire", row
    assert row["file"] == f"{scheme}://127.0.0.1:{rtsp_server.ports[scheme]}/{scheme}?channel=2"
    assert '"alarm"' in read_events(tmp_path)


def test_camera_without_fire_is_classified_as_interference(rtsp_server, tmp_path):
    with (
        publish_stream(rtsp_server, "lamp", is_fire=False),
        start_detect(make_url(rtsp_server, "lamp"), tmp_path, "--seconds", "4") as process,
    ):
        row = wait_for_row(process, tmp_path)
    assert row["label"] == "interference", row


@pytest.mark.parametrize(("scheme", "expected"), [("rtsp", "401"), ("rtsps", "certificate")])
def test_error_reports_wrong_password_or_untrusted_certificate(rtsp_server, tmp_path, scheme, expected):
    with start_detect(make_url(rtsp_server, "cam", scheme, f"wrong{PASSWORD}"), tmp_path) as process:
        assert expected in wait_for_row(process, tmp_path)["error"]
    assert process.returncode == 1


@pytest.mark.parametrize("has_audio", [True, False])
def test_camera_disconnects_after_read_timeout(rtsp_server, tmp_path, has_audio):
    path = f"stall{has_audio}"
    with (
        publish_stream(rtsp_server, path) as camera,
        start_detect(make_url(rtsp_server, path), tmp_path) as process,
    ):
        wait_until(lambda: '"alarm"' in read_events(tmp_path), 60)
        camera.has_video, camera.has_audio, stop_time = False, has_audio, time.monotonic()
        wait_until(lambda: '"lost"' in read_events(tmp_path), 16)
        assert time.monotonic() - stop_time > 9
        assert "lost" in wait_for_row(process, tmp_path)["error"]


def test_hls_disconnects_after_hls_read_timeout(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    encode_video(tmp_path / "a.m3u8", "LLL", hls_time="1", hls_flags="omit_endlist")
    playlist = (tmp_path / "a.m3u8").read_text()
    (tmp_path / "a.m3u8").write_text(playlist.replace("TARGETDURATION:1", "TARGETDURATION:10"))
    with serve_directory(tmp_path) as origin:
        events, start_time = fire.watch(f"{origin}/a.m3u8"), time.monotonic()
        with pytest.raises(InputError, match="lost"):
            list(events)
        assert 29 < time.monotonic() - start_time < 42


def test_recording_is_playable_after_a_signal(rtsp_server, tmp_path):
    signals = (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
    with publish_stream(rtsp_server, "signals"), ExitStack() as stack:
        url = make_url(rtsp_server, "signals")
        processes = {
            signal_number: stack.enter_context(start_detect(url, tmp_path / signal_number.name))
            for signal_number in signals
        }
        for signal_number, process in processes.items():
            wait_until(
                lambda signal_number=signal_number: '"alarm"' in read_events(tmp_path / signal_number.name),
                60,
            )
            process.send_signal(signal_number)
            process.wait(60)
        for signal_number in signals[:2]:
            assert wait_for_row(processes[signal_number], tmp_path / signal_number.name)["label"] == "fire"
    for signal_number in signals:
        (path,) = (tmp_path / signal_number.name / "overlays").iterdir()
        assert path.name == "live-1.mp4"
        with av.open(path) as container:
            assert container.metadata["comment"] == "flamelab"
            assert len(list(container.decode(video=0))) >= FRAME_RATE // 2
