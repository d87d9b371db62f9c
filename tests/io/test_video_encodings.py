"""Color spaces, timestamps and truncation, as real recorders produce them."""

import av
import cv2
import numpy as np
import pytest

from fire.io.video import read_frames
from fire.utils.errors import InputError

FRAME_RATE = 10
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
COLORS = np.array([[255, 255, 255], [250, 130, 40], [70, 140, 200], [60, 60, 60]], np.uint8)
COLOR_BARS = np.tile(np.repeat(COLORS, 16, axis=0), (32, 1, 1))


def encode_video(path, frames, codec="libx264", options=None, **attributes):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, FRAME_RATE, options)
        stream.cctx.width, stream.cctx.height = frames[0].width, frames[0].height
        for name, value in attributes.items():
            setattr(stream.cctx, name, value)
        for frame in frames:
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_frames(frame_count):
    scene = cv2.resize(np.random.default_rng(0).integers(40, 215, (6, 8, 3), dtype=np.uint8), (96, 64))
    return [av.VideoFrame.from_ndarray(np.roll(scene, index, axis=1)) for index in range(frame_count)]


def remux_video(source_path, output_path, edit_packets):
    with av.open(source_path) as source, av.open(output_path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in edit_packets([packet for packet in source.demux() if packet.size]):
            packet.stream = stream
            output.mux(packet)
    return output_path


def read_bar_colors(path):
    return next(read_frames(path)).to_rgb()[16, 8::16].astype(int)


def encode_pq(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(nits):
    light = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None] ** (-1 / 6)
    highlights = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-9)) + 0.55991073
    return np.where(light <= 1 / 12, np.sqrt(3 * light), highlights)


def write_bt2020_video(path, signal, transfer):
    frame = av.VideoFrame.from_ndarray(np.rint(signal * 65535).astype(np.uint16), format="rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace=9)
    return encode_video(
        path, [frame], pix_fmt="yuv420p10le", colorspace=9, color_primaries=9, color_trc=transfer
    )


@pytest.mark.parametrize("white_nits", [100, 203])
@pytest.mark.parametrize(
    ("transfer", "encode_signal"),
    [(16, encode_pq), (18, encode_hlg), (14, lambda nits: (nits / nits.max()) ** (1 / 2.4))],
    ids=["pq", "hlg", "sdr"],
)
def test_bt2020_video_matches_sdr_colors(tmp_path, transfer, encode_signal, white_nits):
    nits = (COLOR_BARS / 255) ** 2.4 @ BT709_TO_BT2020.T * white_nits
    path = write_bt2020_video(tmp_path / "hdr.mp4", encode_signal(nits), transfer)
    np.testing.assert_allclose(read_bar_colors(path), COLORS, atol=8)


def test_tone_mapping_preserves_highlight_hue(tmp_path):
    nits = (COLOR_BARS / 255) ** 2.4 @ BT709_TO_BT2020.T * 203
    nits[:, 16:32] *= 8
    path = write_bt2020_video(tmp_path / "hdr.mp4", encode_pq(nits), 16)
    np.testing.assert_allclose(read_bar_colors(path)[1:], COLORS[1:], atol=10)


@pytest.mark.parametrize(("color_range", "offset", "scale"), [(1, 16, 219), (2, 0, 255)])
def test_ycgco_video_matches_rgb_colors(tmp_path, color_range, offset, scale):
    matrix = np.array([[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0, -0.5]])
    planes = np.rint(COLOR_BARS / 255 @ matrix.T * scale + [offset, 128, 128]).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(planes.transpose(2, 0, 1).copy(), format="yuv444p")
    path = encode_video(tmp_path / "a.mp4", [frame], pix_fmt="yuv444p", colorspace=8, color_range=color_range)
    np.testing.assert_allclose(read_bar_colors(path), COLORS, atol=5)


def test_unsupported_color_matrix_raises_input_error(tmp_path):
    path = encode_video(tmp_path / "ictcp.mp4", make_frames(1), colorspace=14)
    with pytest.raises(InputError, match=r"ictcp\.mp4: unsupported color format .*matrix 14"):
        read_bar_colors(path)


@pytest.mark.parametrize("spike_indices", [[1], [13], [13, 14, 15], [13, 33]])
@pytest.mark.parametrize("offset_seconds", [36_000, -9000])
def test_timestamp_outliers_do_not_change_frame_times(tmp_path, spike_indices, offset_seconds):
    def add_spikes(packets):
        for index, packet in enumerate(packets):
            packet.pts = packet.dts = packet.dts + 10_000 * 90_000
            # The muxer requires increasing timestamps, so the spikes are patched into the file below.
            timestamps.append(packet.pts if index in spike_indices else None)
        return packets

    def pack_pts(ticks):
        return (
            0x21 << 32 | (ticks >> 30) << 33 | (ticks >> 15 & 0x7FFF) << 17 | (ticks & 0x7FFF) << 1 | 0x10001
        ).to_bytes(5)

    timestamps = []
    source_path = encode_video(tmp_path / "source.ts", make_frames(40), options={"bf": "0"})
    path = remux_video(source_path, tmp_path / "spikes.ts", add_spikes)
    content = path.read_bytes()
    for ticks in filter(None, timestamps):
        assert content.count(pack_pts(ticks)) == 1
        content = content.replace(pack_pts(ticks), pack_pts(ticks + offset_seconds * 90_000))
    path.write_bytes(content)
    np.testing.assert_allclose(
        [frame.time for frame in read_frames(path)], np.arange(40) / FRAME_RATE, atol=1e-3
    )


def test_recording_with_late_first_keyframe_is_decoded(tmp_path):
    options = {"bf": "0", "x264-params": "keyint=150:scenecut=0"}
    source_path = encode_video(tmp_path / "source.ts", make_frames(170), options=options)
    path = remux_video(source_path, tmp_path / "late.ts", lambda packets: packets[20:])
    np.testing.assert_allclose(
        [frame.time for frame in read_frames(path)], np.arange(20) / FRAME_RATE, atol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [("a.h265", "libx265", "yuv420p"), ("a.mjpeg", "mjpeg", "yuvj420p"), ("a.vob", "mpeg2video", "yuv420p")],
)
def test_recorder_format_decodes_every_frame(tmp_path, name, codec, pixel_format):
    options = {"x265-params": "log-level=none:pools=none"} if codec == "libx265" else None
    path = encode_video(tmp_path / name, make_frames(20), codec, options, pix_fmt=pixel_format)
    intervals = np.diff([frame.time for frame in read_frames(path)])
    assert len(intervals) == 19
    np.testing.assert_allclose(intervals, intervals[0], atol=1e-3)


def test_matroska_file_with_zeroed_tail_is_truncated(tmp_path):
    path = encode_video(tmp_path / "a.mkv", make_frames(60), options={"g": "10"})
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="truncated"):
        list(read_frames(path))
