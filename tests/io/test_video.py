import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from fire.io.video import read_frames
from fire.io.video_writer import open_video_writer, write_video
from fire.utils.errors import InputError

FRAME_RATE = 25
FRAME_COUNT = 30
SIZED_FORMATS = {
    "plain.mp4": ("libx264", {}),
    "index first.mp4": ("libx264", {"movflags": "faststart"}),
    "火, 1.AVI": ("mpeg4", {}),
    "b-frames.avi": ("libx264", {}),
    "old.wmv": ("wmv2", {}),
    "a:b.mkv": ("libx264", {}),
}
UNSIZED_FORMATS = {"late start.ts": ("libx264", {}), "no times.h264": ("libx264", {})}


def make_frames(frame_count=FRAME_COUNT):
    texture = np.random.default_rng(0).integers(40, 215, (3, 4, 3), dtype=np.uint8)
    return [np.roll(cv2.resize(texture, (96, 64)), 2 * index, axis=1) for index in range(frame_count)]


def encode_video(
    path, frames, codec="libx264", options=None, configure_stream=lambda stream: None, **reformat_options
):
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(
            codec, FRAME_RATE, {"crf": "10"} if codec == "libx264" else {"qmax": "2"}
        )
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        configure_stream(stream)
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            container.mux(stream.encode(frame.reformat(format="yuv420p", **reformat_options)))
        container.mux(stream.encode())
    return path


def assert_decodes_to(path, expected):
    frames = list(read_frames(path))
    np.testing.assert_allclose(
        [frame.time for frame in frames], np.arange(len(expected)) / FRAME_RATE, atol=1e-3
    )
    assert np.abs(np.array([frame.to_rgb() for frame in frames], int) - expected).mean() < 3.5


@pytest.mark.parametrize(("name", "encoding"), (SIZED_FORMATS | UNSIZED_FORMATS).items())
def test_read_frames_decodes_container(tmp_path, name, encoding):
    assert_decodes_to(encode_video(tmp_path / name, make_frames(), *encoding), make_frames())


@pytest.mark.parametrize(("name", "encoding"), SIZED_FORMATS.items())
@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.9])
def test_read_frames_rejects_truncated_file(tmp_path, name, encoding, kept_fraction):
    path = encode_video(tmp_path / name, make_frames(), *encoding)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    with pytest.raises(InputError, match="truncated"):
        list(read_frames(path))


@pytest.mark.parametrize("declared_count", [3, 5000])
def test_read_frames_ignores_header_frame_count(tmp_path, declared_count):
    path = encode_video(tmp_path / "clip.avi", make_frames(), "mpeg4")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, declared_count)
    struct.pack_into("<I", content, content.index(b"strh") + 40, declared_count)
    path.write_bytes(content)
    assert_decodes_to(path, make_frames())


@pytest.mark.parametrize(("quarter_turns", "is_mirrored"), [(1, False), (2, False), (3, False), (0, True)])
def test_read_frames_applies_display_matrix(tmp_path, quarter_turns, is_mirrored):
    stored_frames = [
        np.rot90(pixels[:, ::-1] if is_mirrored else pixels, -quarter_turns) for pixels in make_frames()
    ]
    path = encode_video(
        tmp_path / "a.mp4",
        stored_frames,
        configure_stream=lambda stream: stream.set_display_rotation(90 * quarter_turns, is_mirrored),
    )
    assert_decodes_to(path, make_frames())


def test_read_frames_applies_bt709_matrix(tmp_path):
    def set_bt709_matrix(stream):
        stream.cctx.colorspace = 1

    frames = [np.full((32, 32, 3), (240, 90, 10), np.uint8)] * 3
    assert_decodes_to(
        encode_video(tmp_path / "a.mp4", frames, configure_stream=set_bt709_matrix, dst_colorspace="ITU709"),
        frames,
    )


def test_to_rgb_applies_aspect_ratio_and_long_side(tmp_path):
    def set_aspect_ratio(stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    (frame,) = read_frames(
        encode_video(tmp_path / "a.mp4", make_frames(1), configure_stream=set_aspect_ratio)
    )
    assert frame.to_rgb().shape == (64, 192, 3)
    assert frame.to_rgb(48).shape == (16, 48, 3)


def test_concatenated_recordings_have_monotonic_times(tmp_path):
    path = encode_video(tmp_path / "a.ts", make_frames())
    path.write_bytes(path.read_bytes() * 2)
    assert_decodes_to(path, make_frames() * 2)


@pytest.mark.parametrize(("name", "reason"), [("notes.txt", "not a video"), ("absent.mp4", "No such file")])
def test_read_frames_rejects_non_video_or_missing_file(tmp_path, name, reason):
    (tmp_path / "notes.txt").write_text("Filmed on Monday.\n" * 200)
    with pytest.raises(InputError, match=f"{name}: {reason}"):
        list(read_frames(tmp_path / name))


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_write_video_round_trips_deterministically(tmp_path, suffix):
    first_path, second_path = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    for path in (first_path, second_path):
        write_video(path, make_frames(), FRAME_RATE)
    assert first_path.read_bytes() == second_path.read_bytes()
    assert_decodes_to(first_path, make_frames())


def test_video_writer_accepts_variable_frame_rate_and_odd_size(tmp_path):
    times = [0, 0.04, 0.05, 1.5]
    with open_video_writer(tmp_path / "a.mp4", FRAME_RATE) as write_frame:
        for time in times:
            write_frame(np.zeros((31, 45, 3), np.uint8), time)
    assert [frame.time for frame in read_frames(tmp_path / "a.mp4")] == pytest.approx(times)


def test_interrupted_video_writer_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_video_writer(tmp_path / "a.mp4", FRAME_RATE) as write_frame:
        write_frame(make_frames(1)[0], 0)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
