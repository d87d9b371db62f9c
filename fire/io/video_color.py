"""Convert decoded video frames of any color space and transfer function to 8-bit SDR RGB."""

from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

# Code points of ITU-T H.273.
PQ, HLG = 16, 18
YCGCO, BT2020, UNSPECIFIED = 8, 9, 2
FULL_RANGE = 2
# Matrices that libswscale rejects, and the nearest that it supports: reserved; constant luminance.
MATRIX_SUBSTITUTES = {3: UNSPECIFIED, 10: BT2020}
# Linear RGB to BT.709, by primaries: BT.2020 (ITU-R BT.2407) and Display P3.
GAMUT_MATRICES = {
    BT2020: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]),
}
SDR_GAMMA = 2.4  # ITU-R BT.1886
MIN_WHITE_NITS, MAX_WHITE_NITS = 100.0, 203.0  # diffuse white in HDR video: ITU-R BT.2035 and BT.2408
KNEE = 0.6  # of diffuse white; brighter colors are compressed


class RgbConverter:
    """Scale the frames of one stream and convert them to BT.709 RGB, tone-mapping PQ and HLG."""

    def __init__(self) -> None:
        self._scaler = VideoReformatter()
        # A running maximum: per-frame exposure would add flicker, which the classifier uses as a feature.
        self._peak_nits = MIN_WHITE_NITS

    def convert_frame(self, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
        """Return `frame` as a uint8 array of shape (height, width, 3)."""
        transfer, gamut_matrix = frame.color_trc, GAMUT_MATRICES.get(frame.color_primaries)
        if transfer not in (PQ, HLG) and gamut_matrix is None:
            return self._scale_frame(frame, width, height, 8)
        light = _make_eotf_table(transfer)[self._scale_frame(frame, width, height, 16)]
        if transfer == HLG:  # the OOTF of a 1000-nit display, ITU-R BT.2100
            light *= 1000 * (light @ np.array([0.2627, 0.678, 0.0593], np.float32))[..., None] ** 0.2
        if gamut_matrix is not None:
            light = np.maximum(cv2.transform(light, gamut_matrix), 0)
        if transfer in (PQ, HLG):
            light = self._tone_map(light)
        return cv2.convertScaleAbs(cv2.pow(light, 1 / SDR_GAMMA), alpha=255)

    def _scale_frame(self, frame: Any, width: int, height: int, bit_depth: int) -> np.ndarray:
        options: dict[str, Any] = {"interpolation": "AREA", "threads": 1}
        if frame.colorspace != YCGCO:
            frame.colorspace = MATRIX_SUBSTITUTES.get(frame.colorspace, frame.colorspace)
            pixel_format = "rgb24" if bit_depth == 8 else "rgb48le"
            return self._scaler.reformat(frame, width, height, pixel_format, **options).to_ndarray()
        # libswscale rejects YCgCo, so it only scales the planes.
        frame.colorspace = UNSPECIFIED
        planes = self._scaler.reformat(frame, width, height, "yuv444p", **options).to_ndarray()
        frame.colorspace = YCGCO
        offset, scale = (0, 255) if frame.color_range == FULL_RANGE else (16, 219)
        luma, green, orange = (planes - np.array([offset, 128, 128], np.float32)[:, None, None]) / scale
        rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange]).clip(0, 1)
        return np.rint(rgb * (2**bit_depth - 1)).astype(f"uint{bit_depth}")

    def _tone_map(self, nits: np.ndarray) -> np.ndarray:
        """Map `nits` to [0, 1] with an extended Reinhard curve above `KNEE`, preserving hue."""
        brightness = np.maximum(np.maximum(nits[..., 0], nits[..., 1]), nits[..., 2])
        self._peak_nits = max(self._peak_nits, float(np.quantile(brightness[::4, ::4], 0.99)))
        white_nits = min(self._peak_nits, MAX_WHITE_NITS)
        brightness /= white_nits
        excess = np.maximum(brightness - KNEE, 0) / (1 - KNEE)
        peak_excess = (self._peak_nits / white_nits - KNEE) / (1 - KNEE)
        compressed = np.minimum(excess * (1 + excess / peak_excess**2) / (1 + excess), 1)
        gain = (KNEE + (1 - KNEE) * compressed) / np.maximum(brightness, KNEE)
        return nits * (gain / white_nits)[..., None]


@cache
def _make_eotf_table(transfer: int) -> np.ndarray:
    """Return the linear light of each 16-bit code value: in nits for PQ, otherwise in [0, 1]."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        light = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
    elif transfer == HLG:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, highlights)
    else:
        light = signal**SDR_GAMMA
    return light.astype(np.float32)
