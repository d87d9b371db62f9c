"""Inputs are routed by content, none is skipped silently, and none stops a batch."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fire

FLAMES_MODEL = Path(__file__).parents[1] / "fixtures/format-1/flames-paper.safetensors"
SECRET = "Hunter2xyz"

pytestmark = pytest.mark.usefixtures("image_directory")


def parse_rows(text):
    return {Path(row["file"]).name: row for row in csv.DictReader(io.StringIO(text))}


def transcode_video(source, path, container_format, codec):
    with av.open(source) as reader, av.open(path, "w", format=container_format) as writer:
        options = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = writer.add_stream(codec, 25, options, bit_rate=2_000_000)
        decoder = reader.streams.video[0].cctx
        stream.cctx.width, stream.cctx.height = decoder.width, decoder.height
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for frame in reader.decode(video=0):
            writer.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"))))
        writer.mux(stream.encode())


def encode_jpeg(image, **options):
    image.save(buffer := io.BytesIO(), "JPEG", **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "container_format", "codec"),
    [
        ("recorder.h265", "hevc", "libx265"),
        ("recorder.mjpeg", "mjpeg", "mjpeg"),
        ("recorder.vob", "vob", "mpeg2video"),
        ("stream.jpg", "mjpeg", "mjpeg"),
        ("clip.png", "mp4", "libx264"),
        ("recording", "h264", "libx264"),
        ("recording.dat", "mpegts", "libx264"),
    ],
)
def test_video_is_recognized_by_content(fire_clip, name, container_format, codec):
    transcode_video(fire_clip, f"images/{name}", container_format, codec)
    row = fire.detect("images")[-1]
    assert row["file"] == f"images/{name}"
    assert row["error"] is None
    assert row["alarms"] is not None
    assert fire.predict(FLAMES_MODEL, f"images/{name}")[0]["label"] is None


def test_image_is_recognized_by_content(fire_clip):
    content = Path("images/a.jpg").read_bytes()
    with Image.open("images/a.jpg") as image:
        preview = encode_jpeg(image.reduce(4))
        image.save("images/stereo.jpg", "MPO", save_all=True, append_images=[image, image])
    thumbnail_segment = b"\xff\xed" + (len(preview) + 2).to_bytes(2) + preview
    Path("images/thumbnail.jpg").write_bytes(content[:2] + thumbnail_segment + content[2:])
    Path("images/preview.jpg").write_bytes(content + preview)
    Path("images/motion.jpg").write_bytes(content + fire_clip.read_bytes())
    Path("images/no_suffix").write_bytes(content)
    Path("images/misnamed.mp4").write_bytes(content)
    rows = fire.detect("images")
    assert [row["error"] for row in rows] == [None] * 8
    assert [row["alarms"] for row in rows] == [None] * 8


def test_skipped_files_are_counted(run_cli, fire_clip):
    shutil.copy(fire_clip, "images/clip.mp4")
    for name in ("notes.txt", "labels.json", ".hidden.jpg"):
        Path("images", name).write_text("G" * 1000)
    code, stdout, stderr = run_cli("predict", FLAMES_MODEL, "images")
    assert code == 0
    assert list(parse_rows(stdout)) == ["a.jpg", "b.jpg"]
    assert "2 files in images (not an image or video)" in stderr
    assert "1 file in images (the model takes no videos)" in stderr
    assert "1 file in images (hidden)" in stderr


def test_undecodable_media_gets_an_error_row():
    Path("images/c.jxl").write_bytes(b"\xff\x0a" + bytes(100))
    Path("images/d").write_bytes(b"FUJIFILMCCD-RAW " + bytes(100))
    assert [bool(row["error"]) for row in fire.detect("images")] == [False, False, True, True]


def test_dataset_files_are_listed_by_content(get_demo_dataset):
    shutil.copytree(get_demo_dataset("flames"), "dataset")
    expected = fire.evaluate(FLAMES_MODEL, "dataset")["accuracy"]
    for path in list(Path("dataset/fire").iterdir()):
        path.rename(path.with_suffix(""))
    assert fire.evaluate(FLAMES_MODEL, "dataset")["accuracy"] == expected


@pytest.mark.parametrize("run_batch", [fire.detect, lambda inputs: fire.predict(FLAMES_MODEL, inputs)])
class TestBatch:
    def test_unusable_inputs_get_error_rows(self, run_batch):
        Path("empty").mkdir()
        os.mkfifo("pipe.jpg")
        unusable = ["empty", np.zeros((64, 64, 3)), "missing.jpg", "pipe.jpg", None, "", "a\0b", "x" * 5000]
        rows = run_batch([*unusable, "images/a.jpg"])
        assert [bool(row["error"]) for row in rows] == [True] * len(unusable) + [False]
        assert [bool(row["label"]) for row in rows] == [False] * len(unusable) + [True]

    def test_unreadable_entries_get_error_rows(self, run_batch, monkeypatch):
        Path("images/locked").mkdir()
        Path("images/unmounted").symlink_to("missing")
        scandir = os.scandir

        def deny_locked(path):  # permissions do not apply to root
            if Path(path).name == "locked":
                raise PermissionError(13, "Permission denied", path)
            return scandir(path)

        monkeypatch.setattr(os, "scandir", deny_locked)
        assert [row["error"] for row in run_batch("images")] == [
            None,
            None,
            "images/locked: Permission denied",
            "images/unmounted: No such file or directory",
        ]

    def test_unexpected_exception_affects_one_row(self, run_batch, monkeypatch):
        Image.new("RGB", (99, 77), "orange").save("images/ab.png")
        expected = run_batch(["images/a.jpg", "images/b.jpg"])
        load = Image.Image.load

        def fail_on_size(image):
            if image.size == (99, 77):
                raise MemoryError("injected")
            return load(image)

        monkeypatch.setattr(Image.Image, "load", fail_on_size)
        first, failed, last = run_batch(["images/a.jpg", "images/ab.png", "images/b.jpg"])
        assert [first["score"], last["score"]] == pytest.approx([row["score"] for row in expected], abs=1e-4)
        assert failed["label"] is None
        assert "injected" in failed["error"]


@pytest.mark.parametrize(
    "url",
    [
        f"rtsp://admin:{SECRET}@127.0.0.1/1",
        f"rtsp://127.0.0.1/user=a&password={SECRET}&channel=1",
        f"http://127.0.0.1/v.cgi?user=a@example.org&pwd={SECRET}",
    ],
)
@pytest.mark.parametrize(
    "arguments",
    [
        ("predict", FLAMES_MODEL, "URL"),
        ("predict", "URL", "images"),
        ("evaluate", FLAMES_MODEL, "URL"),
        ("evaluate", FLAMES_MODEL, "images", "URL"),
        ("detect", "images", "--method", "URL"),
        ("detect", "images", "--out", "URL"),
        ("URL",),
    ],
)
def test_url_in_wrong_argument_is_redacted(run_cli, url, arguments):
    code, stdout, stderr = run_cli(*(url if argument == "URL" else argument for argument in arguments))
    assert code
    assert SECRET not in stdout + stderr
    assert "127.0.0.1" in stderr


@pytest.mark.parametrize("scheme", ["rtsp//", "rtsp:", "rtsp;//", "rstp:/", "://", ""])
@pytest.mark.parametrize("address", [f"admin:{SECRET}@127.0.0.1/1", f"127.0.0.1/v?pwd={SECRET}"])
def test_mistyped_url_is_redacted(run_cli, scheme, address):
    code, stdout, stderr = run_cli("detect", scheme + address)
    assert code == 1
    assert SECRET not in stdout + stderr


def test_url_as_path_object_is_redacted():
    (row,) = fire.predict(FLAMES_MODEL, Path(f"rtsp://admin:{SECRET}@127.0.0.1/1"))
    assert row["file"] == "rtsp://127.0.0.1/1"
    assert SECRET not in row["error"]


@pytest.mark.parametrize("output", ["rows.parquet", "rows.csv", None])
def test_non_utf8_names_keep_all_rows(run_cli, fire_clip, output):
    shutil.copy("images/a.jpg", os.fsdecode(b"images/caf\xe9.jpg"))
    shutil.copy(fire_clip, os.fsdecode(b"images/caf\xe9.mp4"))
    for name in (b"images/d\xe9.jpg", b"images/d\xe9.mp4"):
        Path(os.fsdecode(name)).write_text("damaged")
    options = ["--events", "log", "--overlays", "overlays", *(["--out", output] if output else [])]
    code, stdout, _ = run_cli("detect", "images", *options)
    rows = pd.read_parquet(output) if output == "rows.parquet" else pd.read_csv(output or io.StringIO(stdout))
    assert code == 1
    assert rows["label"].notna().tolist() == [True] * 4 + [False] * 2
    assert rows["error"].iloc[-1].startswith(r"images/d\xe9.mp4")
    event = json.loads(Path("log").read_text().splitlines()[0])
    assert event["file"] == rows["file"][3] == r"images/caf\xe9.mp4"
