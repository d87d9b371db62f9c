"""Decode video as a stream of frames, so that memory does not grow with its length."""

import math
import struct
import warnings
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from fire.io.media_types import JPEG_START, detect_media_type
from fire.io.video_color import RgbConverter
from fire.utils.errors import InputError

# The allowed demuxers. FFmpeg would also open text files, images, and playlists with arbitrary URLs.
CONTAINERS = (
    "mov,avi,matroska,mpegts,mpeg,mpegvideo,flv,asf,ogg,gif,h264,hevc,m4v,mjpeg,mpjpeg,dhav,mxf,dv,ivf,"
    "yuv4mpegpipe"
)
DECODE_TIMEOUT = 30.0  # seconds of a live source without a frame; longer than the interval of key frames
MAX_TIMESTAMP_STEP = 0.5  # seconds; a longer step is checked against the next frames
MAX_OUTLIER_FRAMES = 5
MAX_DAMAGED_TAIL_PACKETS = 4
MAX_PIXELS = 64_000_000  # per frame; 8K has 33 million
DEFAULT_FRAME_RATE = 25
SIZED_FORMATS = ("avi", "matroska", "asf")  # the header declares the size in bytes
TIMED_FORMATS = (*SIZED_FORMATS, "mov")  # the header declares the duration
RAW_FORMATS = ("h264", "hevc", "mjpeg", "m4v", "mpegvideo")  # no timestamps
UNSIZED_FORMATS = (*RAW_FORMATS, "mpegts", "mpeg")  # a recorder may stop in the middle of a frame
DURATION_TOLERANCE = 1.0  # seconds
HEADER_BYTES = 4096
AVI_CHUNK_HEADER_BYTES = 8
HEADER_TIMEOUT = 2.0
ASF_HEADER = bytes.fromhex("3026b2758e66cf11")
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class _FrameConverter:
    """Convert one stream's frames to upright arrays with square pixels."""

    def __init__(self, stream: av.VideoStream, first_frame: av.VideoFrame, source: object) -> None:
        self._pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        self._source, self._rgb_converter = source, RgbConverter()
        matrix: Any = first_frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = struct.unpack_from("5i", matrix) if matrix else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        self._dy, self._dx = (-1 if sign < 0 else 1 for sign in ((b, c) if self._is_transposed else (d, a)))

    def get_display_size(self, frame: av.VideoFrame) -> tuple[float, float]:
        return frame.width * self._pixel_aspect_ratio, frame.height

    def convert_frame(self, frame: av.VideoFrame, long_side: int | None) -> np.ndarray:
        size = self.get_display_size(frame)
        scale = long_side / max(size) if long_side else 1
        width, height = (max(1, round(side * scale)) for side in size)
        try:
            return self.orient_array(self._rgb_converter.convert_frame(frame, width, height))
        except av.FFmpegError as error:
            raise InputError(
                f"{self._source}: unsupported color format ({frame.format.name}, matrix {frame.colorspace}, "
                f"transfer {frame.color_trc}, primaries {frame.color_primaries})"
            ) from error

    def orient_array(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels.swapaxes(0, 1) if self._is_transposed else pixels
        return np.ascontiguousarray(pixels[:: self._dy, :: self._dx])


@dataclass(frozen=True)
class Frame:
    """A decoded frame with its `time` since the first frame and its nominal `duration`, in seconds."""

    time: float
    duration: float
    follows_damage: bool
    """Whether packets since the previous frame failed to decode."""
    _decoded: av.VideoFrame
    _converter: _FrameConverter

    @property
    def long_side(self) -> int:
        """The longer side, in square pixels."""
        return round(max(self._converter.get_display_size(self._decoded)))

    @property
    def short_side(self) -> int:
        """The shorter side, in square pixels."""
        return max(1, round(min(self._converter.get_display_size(self._decoded))))

    @property
    def is_keyframe(self) -> bool:
        """Whether the frame was encoded without reference to others."""
        return self._decoded.key_frame or self._decoded.pict_type == av.video.frame.PictureType.I

    @property
    def is_corrupt(self) -> bool:
        """Whether the decoder concealed errors in the frame."""
        return self._decoded.is_corrupt or bool(self._decoded.decode_error_flags)

    def to_rgb(self, long_side: int | None = None) -> np.ndarray:
        """Return the upright frame as SDR RGB uint8 HxWx3, scaled so that max(H, W) is `long_side`."""
        return self._converter.convert_frame(self._decoded, long_side)

    def sample_luma(self, min_side: int) -> np.ndarray:
        """Return upright uint8 luma, subsampled to at least `min_side` pixels without averaging noise."""
        frame: Any = self._decoded
        if not frame.format.is_planar or frame.format.has_palette:
            frame = frame.reformat(format="yuv420p")
        plane, bit_depth = frame.planes[0], frame.format.components[0].bits
        dtype = np.uint16 if bit_depth > 8 else np.uint8
        samples = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size).view(dtype)
        step = max(1, min(frame.width, frame.height) // min_side)
        luma = samples[: frame.height : step, : frame.width : step]
        return self._converter.orient_array((luma >> (bit_depth - 8)).astype(np.uint8))


def read_frames(path: Path) -> Generator[Frame]:
    """Yield every frame of the file `path` in presentation order, ignoring the header's frame count.

    Raises
    ------
    InputError
        If `path` is unreadable, is not a video, or is damaged or truncated.
    """
    try:
        with path.open("rb") as file:
            _check_declared_size(header := file.read(HEADER_BYTES), path.stat().st_size, path)
        # FFmpeg would select the demuxer by suffix, and read only the first frame of "video.jpg".
        demuxer = "mjpeg" if header.startswith(JPEG_START) and detect_media_type(path) == "video" else None
        options = {"format_whitelist": CONTAINERS}
        with av.open(str(path.absolute()), format=demuxer, container_options=options) as container:
            yield from read_recording(container, select_video_stream(container, path), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a video in a known format, or damaged or truncated") from error


def read_recording(container: Any, stream: Any, source: object) -> Iterator[Frame]:
    """Yield every frame of a finite recording (a file or URL). Raise `InputError` if it is truncated."""
    size, index = container.size or 0, stream.index_entries
    is_http = container.name.startswith(("http://", "https://"))
    if size > 0 and is_http and container.format.name.startswith(SIZED_FORMATS):
        _check_declared_size(_fetch_header(container), size, source)
    if len(index) and 0 < size < index[-1].pos + index[-1].size:
        raise InputError(f"{source}: truncated (the index refers to data after byte {size})")
    packets = _demux_recording(container, stream, source)
    yield from decode_frames(stream, packets, source, timeout=math.inf)


def select_video_stream(container: av.container.InputContainer, source: object) -> Any:
    """Return the main video stream of `container`, or raise `InputError` naming `source`."""
    stream: Any = container.streams.best("video")
    if stream is None or stream.cctx is None or stream.disposition & av.stream.Disposition.attached_pic:
        raise InputError(f"{source}: contains no decodable video stream")
    stream.cctx.thread_count = 1  # callers parallelize over files
    stream.cctx.options = {"max_pixels": str(MAX_PIXELS)}
    if (width := stream.cctx.width) * (height := stream.cctx.height) > MAX_PIXELS:
        raise InputError(f"{source}: {width}x{height} exceeds {MAX_PIXELS // 10**6} megapixels")
    return stream


def decode_frames(
    stream: Any, packets: Iterable[av.Packet], source: object, *, timeout: float = DECODE_TIMEOUT
) -> Iterator[Frame]:
    """Decode `packets` of `stream` to frames whose times start at 0 and increase strictly.

    Raises
    ------
    InputError
        If the last packets are damaged, or if `timeout` seconds of packets decode to no frame.
    """
    frame_period = 1 / float(stream.guessed_rate or DEFAULT_FRAME_RATE)
    converter, origin, time = None, None, -frame_period
    is_raw = stream.container.format.name in RAW_FORMATS
    decoded_frames = _decode_packets(stream, packets, source, max_packet_count=timeout / frame_period)
    for (frame, timestamp, lost_count), is_outlier in _mark_timestamp_outliers(decoded_frames):
        # The timestamps of a raw stream only count the packets.
        if timestamp is None or origin is None or is_outlier or (lost_count and is_raw):
            time += frame_period * (1 + lost_count)
            if not is_outlier:
                origin = None if timestamp is None else timestamp - time
        elif timestamp - origin <= time:  # the timestamps were reset
            time += frame_period
            origin = timestamp - time
        else:
            time = timestamp - origin
        converter = converter or _FrameConverter(stream, frame, source)
        yield Frame(time, frame_period, lost_count > 0, frame, converter)
    if converter is None:
        raise InputError(f"{source}: contains no frames")


class _DecodedFrame(NamedTuple):
    frame: av.VideoFrame
    timestamp: float | None
    lost_count: int
    """The number of packets since the previous frame that failed to decode."""


def _decode_packets(
    stream: Any, packets: Iterable[Any], source: object, max_packet_count: float
) -> Iterator[_DecodedFrame]:
    format_name, time_base = stream.container.format.name, float(stream.time_base)
    has_started = False
    lost_count = damaged_count = pending_count = 0
    is_raw = format_name in RAW_FORMATS
    for packet, skipped_count in _estimate_frame_loss(packets) if is_raw else zip(packets, repeat(0)):
        # A recording may start between key frames, and the packets before the first are not damage.
        has_started |= packet.is_keyframe
        pending_count += 1
        try:
            frames = packet.decode()
            if packet.size:
                damaged_count = damaged_count + 1 if packet.is_corrupt else 0
        except av.FFmpegError:
            frames, damaged_count = [], damaged_count + 1
            lost_count += has_started
        for frame in frames:
            # AVI stores no presentation times, and FFmpeg's estimates are out of order around B-frames.
            ticks = frame.dts if format_name == "avi" else frame.best_effort_timestamp
            yield _DecodedFrame(frame, None if ticks is None else ticks * time_base, lost_count)
            has_started, lost_count, pending_count = True, 0, 0
        lost_count += skipped_count
        if pending_count > max_packet_count:
            raise InputError(f"{source}: damaged; {pending_count} consecutive packets decoded to no frame")
    if damaged_count + lost_count > (MAX_DAMAGED_TAIL_PACKETS if format_name in UNSIZED_FORMATS else 0):
        raise InputError(f"{source}: damaged or truncated")


def _estimate_frame_loss(packets: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    """Pair each packet of a raw stream with the number of frames overwritten by corrupt data."""
    # FFmpeg's parsers append corrupt data to the preceding packet, and its decoders ignore it silently.
    max_size = total_size = packet_count = 0
    for packet in packets:
        codec = packet.stream.cctx
        if 0 < 2 * max_size < packet.size and (
            0 < 1.5 * codec.width * codec.height < packet.size or bytes(2 * max_size) in bytes(packet)
        ):
            yield packet, packet.size * packet_count // total_size
            continue
        max_size = max(max_size, packet.size)
        total_size += packet.size
        packet_count += 1
        yield packet, 0


def _mark_timestamp_outliers(frames: Iterator[_DecodedFrame]) -> Iterator[tuple[_DecodedFrame, bool]]:
    """Pair each frame with whether its timestamp is an outlier, a jump that a later frame reverts."""
    lookahead: deque[_DecodedFrame] = deque()
    previous = None
    while current := lookahead.popleft() if lookahead else next(frames, None):
        is_outlier = False
        if previous is not None and current.timestamp is not None:
            jump = abs(current.timestamp - previous)
            if jump > MAX_TIMESTAMP_STEP:
                lookahead.extend(islice(frames, MAX_OUTLIER_FRAMES - len(lookahead)))
                is_outlier = any(0 < (later.timestamp or previous) - previous < jump for later in lookahead)
        previous = previous if is_outlier else current.timestamp
        yield current, is_outlier


def _demux_recording(container: Any, stream: Any, source: object) -> Iterator[av.Packet]:
    """Yield the packets of `stream`, then check that the recording reached its declared duration."""
    end_time, is_avi, index = 0.0, container.format.name == "avi", stream.index_entries
    for packet in _demux_packets(container):  # all streams, since the audio may be longer
        if is_avi and packet.stream is stream and packet.size:
            _correct_avi_timestamp(packet, index)
        if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
            end_time = max(end_time, float((ticks + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            yield packet
    declared_duration = (container.duration or 0) / av.time_base
    if is_avi and (container.size or 0) > 0:
        return  # its declared size was checked, and is more reliable than its frame count
    if container.format.name.startswith(TIMED_FORMATS) and end_time < declared_duration - DURATION_TOLERANCE:
        raise InputError(f"{source}: truncated at {end_time:.1f} of {declared_duration:.1f} s")


def _demux_packets(container: Any) -> Iterator[av.Packet]:
    while True:
        with suppress(BlockingIOError):  # the MPEG-TS demuxer skipped 64 KiB of corrupt data (EAGAIN)
            yield from container.demux()
            return


def _correct_avi_timestamp(packet: Any, index: Any) -> None:
    """Set `packet.dts` from `index`, since the demuxer's chunk count omits skipped chunks."""
    position = bisect_right(index, packet.pos, key=attrgetter("pos")) - 1
    if position >= 0 and packet.pos - index[position].pos <= AVI_CHUNK_HEADER_BYTES:
        packet.dts = index[position].timestamp


def _fetch_header(container: Any) -> bytes:
    """Request the first `HEADER_BYTES` bytes of the URL of `container` again."""
    options = container.container_options | {"format_whitelist": "data", "raw_packet_size": str(HEADER_BYTES)}
    with (
        suppress(OSError, av.FFmpegError),  # a single-use URL; the duration is still checked
        warnings.catch_warnings(action="ignore", category=av.error.UnusedOptionWarning),
        av.open(container.name, format="data", container_options=options, timeout=HEADER_TIMEOUT) as raw,
    ):
        return bytes(next(raw.demux()))
    return b""


def _check_declared_size(header: bytes, size: int, source: object) -> None:
    """Raise `InputError` if an AVI, Matroska or ASF `header` declares more than `size` bytes."""
    declared_size = 0
    if header.startswith(b"RIFF") and header[4:8] != b"\xff" * 4:
        declared_size = int.from_bytes(header[4:8], "little")
    elif header.startswith(b"\x1aE\xdf\xa3") and (segment := header[:128].partition(b"\x18S\x80g")[2]):
        byte_count = 9 - segment[0].bit_length()
        value_mask = (1 << 7 * byte_count) - 1  # all ones means an unknown size
        declared_size = (int.from_bytes(segment[:byte_count]) & value_mask) % value_mask
    elif header.startswith(ASF_HEADER) and (properties := header.partition(ASF_FILE_PROPERTIES)[2]):
        declared_size = int.from_bytes(properties[24:32], "little")
    if declared_size > size:
        raise InputError(f"{source}: truncated to {size} of {declared_size} bytes")
