"""Split video into one-second windows, sampled at a fixed rate whatever the frame rate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fire.io.images import BLACK_LEVEL
from fire.io.video import Frame
from fire.pipelines.clips.freeze import FreezeDetector
from fire.vision.monochrome import ColorLossDetector, crop_captions, is_monochrome

WINDOW_DURATION = 1.0
FRAMES_PER_WINDOW = 10  # the frame rate of the slowest common cameras
MIN_SAMPLE_COUNT = 4
MAX_SIDE = 320
# A panorama is scaled by its shorter side instead, which keeps a flame large enough to be found.
PANORAMA_ASPECT_RATIO, PANORAMA_SHORT_SIDE, PANORAMA_MAX_SIDE = 2.5, 180, 5760
MIN_SIDE = 32  # of a frame, in pixels
MIN_GAP_SECONDS = 2.0  # a shorter time without frames is a low frame rate

Fault = Literal["black", "slow", "gap", "damaged", "grey", "frozen", "small"]
FAULT_DESCRIPTIONS: dict[Fault, str] = {  # simultaneous events are emitted in this order
    "black": "frames all black",
    "slow": "frame rate too low",
    "grey": "frames without color",
    "damaged": "damaged video data",
    "small": f"frames under {MIN_SIDE} pixels on a side",
    "gap": "gap without frames",
    "frozen": "frames frozen",
}


@dataclass
class Window:
    """Downscaled RGB uint8 frames of one size, from `start` to `end` seconds."""

    start: float
    end: float
    frames: list[np.ndarray] = field(default_factory=list)
    faults: dict[Fault, float] = field(default_factory=dict)
    """Why a fire could be missed here, and since when, in seconds. Only a freeze predates `start`."""

    @property
    def fault(self) -> Fault | None:
        """Why the window cannot be scored at all. With other faults, a high score still raises an alarm."""
        is_scorable = len(self.frames) >= MIN_SAMPLE_COUNT and "black" not in self.faults
        return None if is_scorable else next(iter(self.faults))


def split_windows(frames: Iterable[Frame], max_seconds: float | None = None) -> Iterator[Window]:
    """Yield consecutive windows, each as soon as it is complete, until `max_seconds` if that is given.

    An interval without frames is one window without samples, however long it is.
    """
    window: Window | None = None
    freeze_detector, color_detector = FreezeDetector(), ColorLossDetector()
    last_slot, next_start, damage_count = -1, 0.0, 0
    has_lost_frames = is_small = False

    def finish_window(window: Window, end: float) -> Window:
        window.end = end
        frames, is_sparse = window.frames, len(window.frames) < MIN_SAMPLE_COUNT
        if all(map(_is_black, frames)):
            window.faults["black"] = window.start
        elif damage_count > (0 if is_sparse else len(frames) / 2):
            window.faults["damaged"] = window.start
        elif is_sparse or is_small:
            window.faults["slow" if is_sparse else "small"] = window.start
        else:
            if color_detector.has_lost_color or (is_monochrome(frames[-1]) and is_monochrome(frames[0])):
                window.faults["grey"] = window.start
            if (freeze_start := freeze_detector.get_freeze_start(end)) is not None:
                window.faults["frozen"] = freeze_start
        return window

    for frame in frames:
        freeze_detector.add_frame(frame)
        if frame.is_keyframe:
            color_detector.add_keyframe()
        has_lost_frames |= frame.follows_damage
        # A third of a frame: rounding at a half would leave ties to the timestamps' noise.
        tolerance = min(frame.duration, WINDOW_DURATION / FRAMES_PER_WINDOW) / 3
        slot = int((frame.time + tolerance) * FRAMES_PER_WINDOW / WINDOW_DURATION)
        is_past_end = max_seconds is not None and frame.time >= max_seconds
        if slot <= last_slot and not is_past_end:
            continue
        start = min(slot // FRAMES_PER_WINDOW * WINDOW_DURATION, max_seconds or np.inf)
        if window and (window.start != start or is_past_end):
            damage_count += has_lost_frames
            yield finish_window(window, min(next_start, max_seconds or next_start))
            window = None
        if start > next_start:
            fault: Fault = "gap" if start - next_start >= max(MIN_GAP_SECONDS, frame.duration) else "slow"
            yield Window(next_start, start, faults={"damaged" if has_lost_frames else fault: next_start})
            if fault == "gap":
                freeze_detector = FreezeDetector()
        if is_past_end:
            return
        if window is None:
            window, next_start, damage_count = Window(start, start), start + WINDOW_DURATION, 0
        image = frame.to_rgb(_get_scaled_side(frame))
        is_small = frame.short_side < MIN_SIDE
        if window.frames and window.frames[0].shape != image.shape:
            window.frames.clear()
        window.frames.append(image)
        freeze_detector.add_sample(frame, image)
        color_detector.add_sample(image)
        damage_count += has_lost_frames or frame.is_corrupt
        last_slot, has_lost_frames = slot, False
        if slot % FRAMES_PER_WINDOW == FRAMES_PER_WINDOW - 1:
            yield finish_window(window, next_start)
            window = None
    if window:
        yield finish_window(window, (last_slot + 1) * WINDOW_DURATION / FRAMES_PER_WINDOW)


def _get_scaled_side(frame: Frame) -> int:
    """Return the length in pixels to which the longer side of `frame` is scaled."""
    aspect_ratio = frame.long_side / frame.short_side
    if aspect_ratio <= PANORAMA_ASPECT_RATIO:
        return MAX_SIDE
    return min(round(PANORAMA_SHORT_SIDE * aspect_ratio), PANORAMA_MAX_SIDE)


def _is_black(image: np.ndarray) -> bool:
    """Return whether `image` is black. A failed camera may still print its clock, but not in flame colors."""
    if crop_captions(image).max() > BLACK_LEVEL:
        return False
    return (image[..., 0].astype(np.int16) - image[..., 2]).max() <= 2 * BLACK_LEVEL
