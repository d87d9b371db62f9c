"""Convert high bit depths and ICC or CICP color spaces to 8-bit sRGB."""

import io
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

BIT_DEPTHS = (8, 10, 12, 14, 16, 32)
MAX_UNIT_FLOAT = 16  # up to this maximum, 1.0 is white and higher values are clipped highlights
MAX_SRGB_ERROR = 2  # 8-bit intensities; the published sRGB profiles differ by rounding
HEADER_SIZE = 65536
# Primaries and transfer function, as ITU-T H.273 code points.
CICP_PATTERNS = {"PNG": rb"\0\0\0\x04cICP(.)(.)", "AVIF": rb"colrnclx\0(.)\0(.)"}
WIDE_PRIMARIES, HDR_TRANSFERS = (9, 12), (16, 18)  # BT.2020 and Display P3; PQ and HLG


def scale_to_uint8(samples: np.ndarray) -> np.ndarray:
    """Scale integer or float `samples`, HxW or HxWxC, to uint8.

    Cameras store 10, 12 or 14 bits in a 16-bit file without scaling or declaring them, so the bit depth is
    the smallest that holds the maximum value.
    """
    if samples.ndim == 3 and samples.shape[2] in (2, 4):  # alpha may have another range
        return np.dstack([scale_to_uint8(samples[..., :-1]), scale_to_uint8(samples[..., -1])])
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
        if (maximum := samples.max()) <= MAX_UNIT_FLOAT:
            return np.rint(samples.clip(0, 1) * 255).astype(np.uint8)
        # Resampling overshoots the white level slightly.
        white_level = next((2**bits - 1 for bits in BIT_DEPTHS if maximum < 1.25 * 2**bits), maximum)
        return np.rint(samples.clip(0, white_level) * (255 / white_level)).astype(np.uint8)
    bit_count = int(samples.max()).bit_length()
    bit_depth = next((bits for bits in BIT_DEPTHS if bit_count <= bits), bit_count)
    if 8 < bit_depth < 16 and not (samples % 257).any():  # a dark 8-bit image, scaled to 16 bits
        bit_depth = 16
    return (samples.clip(0) >> (bit_depth - 8)).astype(np.uint8)


def convert_to_srgb(image: Image.Image, icc_profile: object) -> Image.Image:
    """Convert an RGB or CMYK `image` to sRGB, ignoring an absent or invalid `icc_profile`."""
    if isinstance(icc_profile, bytes) and (transform := _build_transform(icc_profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def find_cicp(image: Image.Image, path: Path) -> tuple[int, int] | None:
    """Return the (primaries, transfer) code points of an HDR or wide-gamut file, else None."""
    primaries = transfer = 0
    if image.info.get("icc_profile") and image.format != "PNG":  # only in PNG does CICP take precedence
        return None
    if nclx := image.info.get("nclx_profile"):
        primaries, transfer = nclx["color_primaries"], nclx["transfer_characteristics"]
    elif image.format in CICP_PATTERNS:
        with Path(path).open("rb") as file:
            if match := re.search(CICP_PATTERNS[image.format], file.read(HEADER_SIZE), re.DOTALL):
                primaries, transfer = map(ord, match.groups())
    return (primaries, transfer) if primaries in WIDE_PRIMARIES or transfer in HDR_TRANSFERS else None


def convert_from_cicp(pixels: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """Convert RGB uint8 `pixels` to SDR with BT.709 primaries, as for a video frame."""
    import av

    from fire.io.video_color import RgbConverter

    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
    frame.color_primaries, frame.color_trc = primaries, transfer
    return RgbConverter().convert_frame(frame, frame.width, frame.height)


@lru_cache(maxsize=8)
def _build_transform(icc_profile: bytes, mode: str) -> Any:
    """Return the transform to sRGB, or None if `icc_profile` is invalid or equivalent to sRGB."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):
        srgb_profile = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(icc_profile), srgb_profile, mode, "RGB")
        grid = Image.fromarray((np.indices((6, 6, 6)).reshape(3, 1, -1).T * 40 + 40).astype(np.uint8))
        if mode != "RGB" or np.abs(np.asarray(transform.apply(grid), int) - grid).max() > MAX_SRGB_ERROR:
            return transform
    return None
