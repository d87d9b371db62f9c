"""Write H.264 video files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from fire.io.atomic import write_atomically
from fire.utils.errors import InputError

WRITABLE_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
TICKS_PER_SECOND = 90_000
COMMENT_TAG = "flamelab"  # the container's `comment`, which identifies flamelab's own output
# Flush a self-contained MP4 fragment or Matroska cluster every second.
MP4_OPTIONS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}
LIVE_MUXER_OPTIONS = {".mp4": MP4_OPTIONS, ".mov": MP4_OPTIONS, ".mkv": {"cluster_time_limit": "1000"}}


def check_video_suffix(path: Path) -> None:
    """Raise `InputError` unless the suffix of `path` is that of a writable container."""
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise InputError(f"Cannot write {path}: the file name must end in {', '.join(WRITABLE_SUFFIXES)}.")


@contextmanager
def open_video_writer(
    path: Path, frame_rate: float, *, is_live: bool = False, is_tagged: bool = True
) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield `write_frame(pixels, time)`, which encodes an RGB uint8 frame at `time` seconds.

    Parameters
    ----------
    path : Path
        The output file. It is not created if no frame is written.
    frame_rate : float
        Nominal frames per second.
    is_live : bool
        If true, write fragments directly to `path`, so that it is playable even if the process is killed.
        Otherwise `path` appears atomically when the block succeeds.
    is_tagged : bool
        Whether to set `COMMENT_TAG`, which lets a later command replace the file without `--overwrite`.
    """
    check_video_suffix(path)
    with ExitStack() as stack:
        stream: Any = None
        last_tick = -1

        def write_frame(pixels: np.ndarray, time: float) -> None:
            nonlocal stream, last_tick
            if stream is None:
                output_path = path if is_live else stack.enter_context(write_atomically(path))
                stream = stack.enter_context(_open_encoder(output_path, frame_rate, pixels.shape, is_live))
                if is_tagged:
                    stream.container.metadata["comment"] = COMMENT_TAG
            if (tick := round(time / stream.cctx.time_base)) > last_tick:
                frame = av.VideoFrame.from_ndarray(pixels)
                frame.pts, frame.time_base, last_tick = tick, stream.cctx.time_base, tick
                stream.container.mux(stream.encode(frame))

        yield write_frame


def write_video(path: Path, frames: Iterable[np.ndarray], frame_rate: float) -> None:
    """Write RGB uint8 `frames` as a dataset clip at a constant `frame_rate`. The output is deterministic."""
    with open_video_writer(path, frame_rate, is_tagged=False) as write_frame:
        for index, pixels in enumerate(frames):
            write_frame(pixels, index / frame_rate)


@contextmanager
def _open_encoder(path: Path, frame_rate: float, shape: tuple[int, ...], is_live: bool) -> Iterator[Any]:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()  # an unwritable directory fails here, with the system's reason
    muxer_options = {"fflags": "+bitexact"}
    encoder_options = {"preset": "superfast", "crf": "20", "bf": "0"}
    if is_live:
        muxer_options |= LIVE_MUXER_OPTIONS.get(path.suffix.lower(), {}) | {"flush_packets": "1"}
        encoder_options["tune"] = "zerolatency"  # frames buffered in the encoder would be lost
    with av.open(str(path.absolute()), "w", container_options=muxer_options) as container:
        rate = Fraction(frame_rate).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, encoder_options)
        stream.cctx.height, stream.cctx.width = (side + side % 2 for side in shape[:2])
        stream.cctx.thread_count = 1
        is_avi = path.suffix.lower() == ".avi"  # AVI supports only a constant frame rate
        stream.cctx.time_base = 1 / rate if is_avi else Fraction(1, TICKS_PER_SECOND)
        yield stream
        container.mux(stream.encode())
