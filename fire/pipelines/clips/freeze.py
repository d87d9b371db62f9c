"""Distinguish a frozen camera from a live view of a still scene."""

from collections import deque

import cv2
import numpy as np

from fire.io.video import Frame
from fire.vision.monochrome import crop_captions

MIN_FREEZE_SECONDS = 10.0
CAPTION_FRACTION = 0.2  # of the height, at the top and at the bottom; a clock keeps running there
SAMPLE_SIDE = 120
# In 8-bit levels: the most by which encoding changes a pixel, or a 4x4 patch, of a constant input.
MAX_PIXEL_CHANGE, MAX_PATCH_CHANGE, MAX_KEYFRAME_PATCH_CHANGE = 96, 10, 24
MIN_NOISE_FRACTION = 0.0003  # of the pixels of a predicted frame, changed by more than one level
MIN_TEXTURE_RANGE = 8  # levels within a 3x3 patch; flat patches quantize alike even with noise
MIN_REPEAT_FRACTION = 0.15  # of the textured patches of a key frame, equal to those of an earlier one
MIN_KEYFRAME_INTERVAL = 0.9  # seconds; intra-only video may repeat frames to reach its nominal rate
KEYFRAME_TIMEOUT = 13.0  # seconds of a still image to wait for the third key frame, if it is due by then
SETTLING_KEYFRAMES = 6  # rate control requantizes a constant input for up to this many key frames


class FreezeDetector:
    """Detect an input that repeats one image, through the artifacts of its encoding.

    Each key frame changes a frozen image as much as sensor noise does, so the size of a change is not
    informative. But key frames of a frozen image repeat many patches exactly, while those of a live scene
    each have new noise. Until three key frames have been decoded, noise in the predicted frames decides.
    """

    _changed_count: int  # consecutive key frames that repeat no earlier one
    _is_confirmed: bool

    def __init__(self) -> None:
        self._previous_image: np.ndarray | None = None
        self._previous_frame: Frame | None = None
        self._new_keyframe: Frame | None = None
        self._reset_state(0.0)

    def add_frame(self, frame: Frame) -> None:
        """Record a decoded frame, whether or not it is sampled."""
        if frame.is_keyframe:
            self._new_keyframe = frame

    def add_sample(self, frame: Frame, image: np.ndarray) -> None:
        """Update the state with a sampled `frame` and its scaled RGB `image`."""
        image, previous_image = crop_captions(image, CAPTION_FRACTION), self._previous_image
        keyframe, self._new_keyframe, self._previous_image = self._new_keyframe, None, image
        previous_frame, self._previous_frame = self._previous_frame, frame
        max_patch_change = MAX_KEYFRAME_PATCH_CHANGE if keyframe else MAX_PATCH_CHANGE
        if previous_image is None or _has_motion(previous_image, image, max_patch_change):
            self._reset_state(frame.time)
        elif previous_frame and not keyframe and len(self._keyframes) <= 2:
            self._measure_noise(frame, previous_frame)
        if keyframe and keyframe.time - self._keyframe_time >= MIN_KEYFRAME_INTERVAL:
            self._compare_keyframe(keyframe)

    def get_freeze_start(self, time: float) -> float | None:
        """Return the start in seconds of the freeze that lasts until `time`, or None."""
        if self._has_repeat:
            is_due = self._changed_count < 2 and time - self._static_start >= MIN_FREEZE_SECONDS
            self._is_confirmed = self._is_confirmed or is_due
            return self._static_start if self._is_confirmed else None
        if len(self._keyframes) > 2 or time - self._noiseless_start < MIN_FREEZE_SECONDS:
            return None
        third_keyframe_delay = max(time - self._static_start, 2 * (self._keyframe_time - self._static_start))
        is_pending = len(self._keyframes) == 2 and third_keyframe_delay <= KEYFRAME_TIMEOUT
        return None if is_pending else self._noiseless_start

    def _reset_state(self, time: float) -> None:
        self._static_start = self._noiseless_start = time
        self._keyframe_time = self._noise_time = -np.inf
        self._keyframes: deque[np.ndarray] = deque(maxlen=SETTLING_KEYFRAMES)
        self._has_repeat = False
        self._is_confirmed = False
        self._changed_count = 0

    def _measure_noise(self, frame: Frame, previous_frame: Frame) -> None:
        luma, previous_luma = _sample_luma(frame), _sample_luma(previous_frame)
        is_resized = luma.shape != previous_luma.shape
        if is_resized or np.mean(cv2.absdiff(luma, previous_luma) > 1) >= MIN_NOISE_FRACTION:
            if frame.time - self._noise_time < 1:  # a single change may be the encoder's refinement
                self._noiseless_start = frame.time
            self._noise_time = frame.time

    def _compare_keyframe(self, keyframe: Frame) -> None:
        luma, self._keyframe_time = _sample_luma(keyframe), keyframe.time
        # Rate control may alternate between quantizers, so any recent key frame can be the match.
        is_repeat = any(_measure_repeats(luma, earlier) >= MIN_REPEAT_FRACTION for earlier in self._keyframes)
        self._changed_count = 0 if is_repeat else self._changed_count + bool(self._keyframes)
        self._has_repeat |= is_repeat
        self._keyframes.append(luma)
        if self._changed_count >= SETTLING_KEYFRAMES:
            self._static_start, self._has_repeat, self._is_confirmed = keyframe.time, False, False


def _has_motion(previous: np.ndarray, image: np.ndarray, max_patch_change: int) -> bool:
    if previous.shape != image.shape or cv2.norm(previous, image, cv2.NORM_INF) > MAX_PIXEL_CHANGE:
        return True
    change = cv2.absdiff(cv2.cvtColor(previous, cv2.COLOR_RGB2GRAY), cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    return bool(cv2.blur(change, (4, 4)).max() > max_patch_change)


def _sample_luma(frame: Frame) -> np.ndarray:
    return crop_captions(frame.sample_luma(SAMPLE_SIDE), CAPTION_FRACTION)


def _measure_repeats(luma: np.ndarray, earlier_luma: np.ndarray) -> float:
    """Return the fraction of the textured 3x3 patches of `luma` that are identical in `earlier_luma`."""
    if luma.shape != earlier_luma.shape:
        return 0.0
    kernel = np.ones((3, 3), np.uint8)
    is_textured = cv2.morphologyEx(luma, cv2.MORPH_GRADIENT, kernel) > MIN_TEXTURE_RANGE
    is_repeated = cv2.dilate(cv2.absdiff(luma, earlier_luma), kernel) == 0
    return float(is_repeated[is_textured].mean() if is_textured.any() else is_repeated.all())
