"""Read cameras and stream URLs. A thread receives packets as they arrive, and stale ones are dropped."""

import errno
import re
import sys
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from threading import Condition, Event, Thread
from typing import Any

import av
from av.container import InputContainer

from fire.io.urls import get_display_name, normalize_url
from fire.io.video import CONTAINERS, Frame, decode_frames, read_recording, select_video_stream
from fire.utils.errors import InputError

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp", "srt")
STREAM_FORMATS = f"{CONTAINERS},rtsp,rtp,sdp,mpjpeg,jpeg_pipe,live_flv,aac"
UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}  # FFmpeg would assume 25 frames a second
UNSIZED_FORMATS = {"hls", "sdp", "mpjpeg"}  # a Content-Length is not the size of their video
FRAGMENTED_MP4_BRANDS = re.compile("iso[56]|dash|msdh|cmf")
CAMERA_DRIVERS: dict[str, tuple[str, str, dict[str, str]]] = {
    "linux": ("v4l2", "/dev/video{}", {}),
    "darwin": ("avfoundation", "{}:none", {"framerate": "30"}),
}

OPEN_TIMEOUT = 10.0  # seconds
READ_TIMEOUT = 10.0
HLS_READ_TIMEOUT = 30.0  # HLS delivers a whole segment, of up to 10 s, at a time
STALE_SECONDS = 2.0
MAX_BUFFERED_BYTES = 256 * 2**20


class StreamDisconnectedError(InputError):
    """A camera or stream stopped delivering video after it had opened."""


def read_live_frames(source: str | int) -> Generator[Frame]:
    """Yield the current frames of a camera index or URL, or every frame if the URL is a finite recording.

    Raises
    ------
    InputError
        If `source` cannot be opened, or is a truncated recording.
    StreamDisconnectedError
        If a live source ends, or sends no video for `READ_TIMEOUT` (`HLS_READ_TIMEOUT` for HLS).
    """
    name = get_display_name(source)
    with ExitStack() as stack, ExitStack() as container_owner:
        # Which options apply is known only after redirects.
        with warnings.catch_warnings(action="ignore", category=av.error.UnusedOptionWarning):
            container, relay = _open_source(source, name, stack)
        container_owner.enter_context(container)
        try:
            stream = select_video_stream(container, name)
            if _is_recording(container, stream):
                yield from read_recording(container, stream, name)
                if relay and relay.failure:
                    raise InputError(f"{name}: a segment could not be fetched ({relay.failure})")
                return
            timeout, max_age = (HLS_READ_TIMEOUT,) * 2 if relay else (READ_TIMEOUT, STALE_SECONDS)
            container_owner.pop_all()
            with closing(_PacketBuffer(container, stream, timeout, max_age)) as buffer:
                frames = decode_frames(stream, buffer.read_packets(name), name)
                yield from (frame for frame in frames if not buffer.is_stale)
            return
        except (OSError, av.FFmpegError) as error:
            reason = _format_error(error)
    raise StreamDisconnectedError(f"{name}: lost ({reason})")  # not chained: the cause contains the URL


def _open_source(source: str | int, name: str, stack: ExitStack) -> tuple[InputContainer, Any]:
    """Return the container of `source`, and for HLS its relay, which runs until `stack` closes."""
    timeouts = (OPEN_TIMEOUT, READ_TIMEOUT)
    if isinstance(source, int):
        if sys.platform not in CAMERA_DRIVERS:
            raise InputError(f"{name}: camera indices require Linux or macOS; pass a stream URL instead.")
        driver, pattern, options = CAMERA_DRIVERS[sys.platform]
        try:
            return av.open(pattern.format(source), "r", driver, None, options, timeout=timeouts), None
        except (OSError, ValueError, av.FFmpegError) as error:
            raise InputError(f"{name}: cannot be opened ({_format_error(error)})") from error

    # Imported here because ssl and requests would slow the start of every command on video files.
    from fire.io.certificates import diagnose_certificate, find_ca_file
    from fire.io.hls_relay import HlsRelay

    url, relay = normalize_url(source), None
    if (scheme := url.partition(":")[0]) not in SCHEMES:
        raise InputError(f"{name}: the URL must start with one of {', '.join(SCHEMES)}; got {scheme!r}.")
    options = {
        "format_whitelist": STREAM_FORMATS,
        "protocol_whitelist": ",".join((*SCHEMES, "tls", "crypto", "httpproxy")),  # no local files
        "analyzeduration": "1000000",
        "rtsp_flags": "prefer_tcp",
        "ca_file": find_ca_file(),
        "tls_verify": "1",
    }
    try:
        if not (scheme.startswith("http") and url.partition("?")[0].endswith(".m3u8")):
            try:
                return av.open(url, container_options=options, timeout=timeouts), None
            except av.FFmpegError as error:
                # EINVAL means a format outside the whitelist, such as HLS under another suffix.
                if error.errno != errno.EINVAL or not scheme.startswith("http"):
                    raise
        relay = stack.enter_context(HlsRelay(HLS_READ_TIMEOUT))
        # An http_proxy that is not a URL overrides the environment's, which cannot reach the relay.
        options |= {"format_whitelist": f"{STREAM_FORMATS},hls", "http_proxy": "none", "http_persistent": "0"}
        timeouts = (OPEN_TIMEOUT, HLS_READ_TIMEOUT)
        return av.open(relay.make_local_url(url), "r", "hls", None, options, timeout=timeouts), relay
    except (OSError, ValueError, av.FFmpegError) as error:
        reason = relay.failure if relay else not isinstance(error, av.ExitError) and diagnose_certificate(url)
        message = f"{name}: cannot be opened ({reason or _format_error(error)})"
    raise InputError(message)  # not chained: the cause contains the URL


def _is_recording(container: InputContainer, stream: Any) -> bool:
    """Return whether the source has a known end: a size in bytes, or a total duration."""
    if (container.size or 0) > 0 and container.format.name not in UNSIZED_FORMATS:
        return True
    # The duration of a fragmented MP4 covers only the fragments received so far.
    is_fragmented = container.format.name.startswith("mov") and (
        not stream.frames or FRAGMENTED_MP4_BRANDS.search(container.metadata.get("compatible_brands", ""))
    )
    return bool(container.duration) and not is_fragmented


def _format_error(error: Exception) -> str:
    """Return the reason for `error` without its filename, which is the URL."""
    reason = "timed out" if isinstance(error, av.ExitError) else getattr(error, "strerror", None)
    return reason or type(error).__name__


class _PacketBuffer:
    """Video packets that have arrived but are not yet decoded. Its thread owns and closes `container`.

    Parameters
    ----------
    timeout : float
        Seconds without a video packet after which the source is lost. FFmpeg's own timeout is not enough:
        audio packets reset it, and demuxers retry after it.
    max_age : float
        Seconds for which a packet may be buffered before it is stale.
    """

    def __init__(self, container: InputContainer, stream: Any, timeout: float, max_age: float) -> None:
        self.is_stale = False
        """Whether the last packet read was stale. It must still be decoded, since later ones refer to it."""
        self._timeout, self._max_age = timeout, max_age
        self._packets: deque[tuple[float, av.Packet]] = deque()
        self._byte_count, self._last_arrival_time = 0, time.monotonic()
        self._end_reason: str | None = None
        self._condition, self._closed = Condition(), Event()
        self._thread = Thread(target=self._receive_packets, args=(container, stream), daemon=True)
        self._thread.start()

    def read_packets(self, name: str) -> Iterator[av.Packet]:
        """Yield packets in order of arrival, and raise `StreamDisconnectedError` after the last one."""
        while True:
            with self._condition:
                remaining_seconds = self._last_arrival_time + self._timeout - time.monotonic()
                self._condition.wait_for(lambda: self._packets or self._end_reason, remaining_seconds)
                if not self._packets:
                    reason = self._end_reason or f"no video for {self._timeout:g} s"
                    raise StreamDisconnectedError(f"{name}: lost ({reason})")
                arrival_time, packet = self._packets.popleft()
                self._byte_count -= packet.size
            # Hysteresis: a backlog that stayed near `max_age` would drop frames from every second.
            self.is_stale = time.monotonic() - arrival_time > self._max_age / (4 if self.is_stale else 1)
            yield packet

    def close(self) -> None:
        """Stop receiving. A stalled source blocks the thread until its read times out."""
        self._closed.set()
        self._thread.join(timeout=0.5)

    def _receive_packets(self, container: InputContainer, stream: Any) -> None:
        is_untimed, start_time = container.format.name in UNTIMED_FORMATS, time.monotonic()
        reason = "the stream ended"
        with container:
            try:
                for packet in container.demux():  # all streams, so that `_closed` is checked without video
                    if self._closed.is_set():
                        break
                    if packet.stream is None or packet.stream.index != stream.index:
                        continue
                    if is_untimed and packet.size:
                        packet.pts = packet.dts = round((time.monotonic() - start_time) / stream.time_base)
                    self._append_packet(packet)
            except Exception as error:  # the reader must be notified of any failure
                reason = _format_error(error)
            with self._condition:
                self._end_reason = reason
                self._condition.notify()
            self._closed.wait()  # the decoder needs the container until then

    def _append_packet(self, packet: av.Packet) -> None:
        with self._condition:
            now = self._last_arrival_time = time.monotonic()
            has_backlog = self._packets and now - self._packets[0][0] > self._max_age
            # Decoding can restart at a key frame, so the backlog need not be decoded.
            if (has_backlog and packet.is_keyframe) or self._byte_count > MAX_BUFFERED_BYTES:
                self._packets.clear()
                self._byte_count = 0
            self._packets.append((now, packet))
            self._byte_count += packet.size
            self._condition.notify()
