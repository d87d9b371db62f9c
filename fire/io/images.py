"""Read image files as upright sRGB uint8 arrays, and write them."""

import io
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from fire.io import deep_tiff
from fire.io.atomic import write_bytes
from fire.io.overwrite import sign_image
from fire.io.pixel_formats import convert_from_cicp, convert_to_srgb, find_cicp, scale_to_uint8
from fire.utils.errors import InputError

MAX_PIXELS = 250_000_000
BLACK_LEVEL = 24  # above the limited-range black level (16) plus sensor noise
WHITE_LEVEL = 240
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
ORIENTATION_KEYS = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_pillow_lock = threading.Lock()  # guards the warning filters and Pillow's size check

Shape = tuple[int, int]


class ImageFrame(NamedTuple):
    """One frame or page of an image file."""

    pixels: np.ndarray
    """RGB uint8 HxWx3, possibly smaller than `shape`."""
    shape: Shape
    """The upright (height, width) in the file."""
    is_animated: bool = False
    """True for a frame of an animation, false for a still image or an independent page."""


def read_image(path: Path, long_side: int | None = None, frame_index: int = 0) -> np.ndarray:
    """Read one frame as upright sRGB, with transparency composited on white (black for white content).

    Parameters
    ----------
    path : Path
        The image file; its format is detected from its content.
    long_side : int, optional
        Decode a large JPEG at a reduced scale, with a long side of at least this many pixels. Other
        formats keep their size, so callers must still resize.
    frame_index : int
        Index among the frames that `read_image_frames` yields.

    Returns
    -------
    ndarray of shape (height, width, 3), uint8
    """
    with closing(read_image_frames(path, lambda shape: long_side)) as frames:
        return next(islice(frames, frame_index, None)).pixels


def read_image_frames(path: Path, get_long_side: Callable[[Shape], int | None]) -> Generator[ImageFrame]:
    """Yield every frame or page of `path`, except thumbnails and gain maps.

    Parameters
    ----------
    path : Path
        The image file.
    get_long_side : callable
        Maps a frame's (height, width) to the `long_side` of `read_image`.

    Raises
    ------
    InputError
        If the file cannot be decoded, is a camera RAW file or exceeds `MAX_PIXELS`.
    """
    with _translate_errors(path), deep_tiff.open_deep_pages(path) as pages:
        for page in pages:
            shape = deep_tiff.get_page_shape(page)
            _check_pixel_count(shape[::-1])
            yield ImageFrame(_convert_to_rgb(deep_tiff.decode_page(page, path)), shape)
        if pages:
            deep_tiff.check_last_page(pages[0])
            return
    with open_image(path) as image:
        has_frames = _call_pillow(lambda: getattr(image, "is_animated", False))
        is_animated = has_frames and image.format not in ("TIFF", "MPO", "HEIF")
        for _ in _seek_frames(image, path) if has_frames else [None]:
            _check_pixel_count(image.size)
            long_side = get_long_side(shape := _get_upright_shape(image))
            if long_side and max(shape) >= 2 * long_side:
                scale = long_side / max(shape)
                image.draft(None, (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
            frame = _call_pillow(image.copy) if is_animated else image  # `seek` composites in place
            if image.format == "PNG" and not has_frames:
                frame = _restore_png_low_bits(image, path)
            load_upright(frame, path)
            yield ImageFrame(_convert_to_rgb(frame, find_cicp(image, path)), shape, is_animated)


def read_image_shape(path: Path) -> Shape:
    """Return the (height, width) of the upright first frame of `path`, from its header."""
    with _translate_errors(path), deep_tiff.open_deep_pages(path) as pages:
        if pages:
            return deep_tiff.get_page_shape(pages[0])
    with open_image(path) as image:
        return _get_upright_shape(image)


def read_orientation(path: Path) -> int:
    """Return the EXIF orientation of `path`, from 1 (upright) to 8."""
    with open_image(path) as image:
        orientation = _get_orientation(image)
    return orientation if isinstance(orientation, int) else 1


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    """Encode `pixels`, a uint8 image or a boolean mask, in the format of `suffix`."""
    image = Image.fromarray(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels)
    content = io.BytesIO()
    image.save(content, Image.registered_extensions()[suffix.lower()], quality=90, compress_level=3)
    return content.getvalue()


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Write a dataset image or ground-truth mask, which `check_outputs` protects like a user's file."""
    write_bytes(path, encode_image(pixels, path.suffix))


def write_prediction_image(path: Path, pixels: np.ndarray) -> None:
    """Write a predicted mask or an overlay as PNG or JPEG, signed so that a later run may replace it."""
    write_bytes(path, sign_image(encode_image(pixels, path.suffix)))


@contextmanager
def open_image(path: Path) -> Iterator[Any]:
    """Yield the Pillow image of `path` at its primary frame, converting decoder errors to `InputError`."""
    with _translate_errors(path), Path(path).open("rb") as file:
        content = _drop_invalid_png_text(file)
        with _call_pillow(lambda: _identify_image(content)) as image:
            if _is_auxiliary_page(image) and image.is_animated:
                _call_pillow(lambda: image.seek(1))
            _check_pixel_count(image.size)
            yield image


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image in a known format ({', '.join(FORMATS)}, HEIC)") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # decoders raise many unrelated types, and one file must not abort a batch
        detail = " ".join(str(error).split()) or type(error).__name__
        reason = getattr(error, "strerror", None) or f"damaged or truncated ({detail})"
        raise InputError(f"{path}: {reason}") from error


def _identify_image(file: BinaryIO) -> Any:
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=FORMATS)
    from pillow_heif import HeifImageFile, is_supported

    file.seek(0)
    if not is_supported(file):
        raise UnidentifiedImageError
    return HeifImageFile(file)  # unlike register_heif_opener, this does not modify Pillow's registry


def _call_pillow[Result](function: Callable[[], Result]) -> Result:
    """Call `function` with Pillow's warnings suppressed and `MAX_PIXELS` as the size limit of this thread."""
    with _pillow_lock, warnings.catch_warnings(action="ignore"):
        # Pillow's limit is below a phone camera's 200 megapixels, and its plugins have no per-call override.
        pillow_check, thread_id = Image._decompression_bomb_check, threading.get_ident()
        Image._decompression_bomb_check = lambda size, **options: (
            _check_pixel_count(size) if threading.get_ident() == thread_id else pillow_check(size, **options)
        )
        try:
            return function()
        finally:
            Image._decompression_bomb_check = pillow_check


def _check_pixel_count(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError(f"{size[0]}x{size[1]} exceeds {MAX_PIXELS // 10**6} megapixels")


def _drop_invalid_png_text(file: BinaryIO) -> BinaryIO:
    """Return `file`, or a copy without the PNG text chunks that Pillow rejects, such as a large XMP."""
    if file.read(8) != PNG_SIGNATURE:
        return file
    stream, invalid_spans = PngImagePlugin.PngStream(file), []
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        start, length = file.tell(), int.from_bytes(header[:4])
        if header[4:] in (b"tEXt", b"zTXt", b"iTXt"):
            try:
                stream.call(header[4:], start, length)
            except ValueError, SyntaxError:
                invalid_spans.append(slice(start - 8, start + length + 4))
        file.seek(start + length + 4)
    if not invalid_spans:
        return file
    file.seek(0)
    content = bytearray(file.read())
    for span in reversed(invalid_spans):
        del content[span]
    return io.BytesIO(content)


def _seek_frames(image: Any, path: Path) -> Iterator[None]:
    """Seek `image` to each frame to decode, starting with the primary frame, and yield after each seek."""
    primary_index = image.tell()
    yield
    indices = [index for index in range(_call_pillow(lambda: image.n_frames)) if index != primary_index]
    for index in _filter_mpo_frames(path, indices) if image.format == "MPO" else indices:
        image.decoderconfig = ()  # otherwise an MPO frame inherits the previous frame's draft scale
        _call_pillow(partial(image.seek, index))
        if not _is_auxiliary_page(image):
            yield


def _filter_mpo_frames(path: Path, indices: list[int]) -> Iterator[int]:
    """Yield the `indices` of frames that are not previews, depth maps or gain maps."""
    with open_image(path) as image:
        primary_format = image.size, image.mode
        for index in indices:
            with suppress(Exception):  # editors leave entries for previews that they removed
                _call_pillow(partial(image.seek, index))
                if (image.size, image.mode) == primary_format:
                    yield index


def _is_auxiliary_page(image: Image.Image) -> bool:
    return bool(getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & deep_tiff.AUXILIARY_FLAGS)


def _get_orientation(image: Image.Image) -> object:
    with suppress(Exception):  # invalid EXIF must not prevent decoding
        return _call_pillow(lambda: Image.Image.getexif(image).get(ExifTags.Base.Orientation))
    return None


def _get_upright_shape(image: Image.Image) -> Shape:
    if image.format == "PNG":
        image.load()  # EXIF may follow the pixels
    # Pillow has already transposed the size of a TIFF.
    is_transposed = image.format != "TIFF" and _get_orientation(image) in (5, 6, 7, 8)
    return (image.width, image.height) if is_transposed else (image.height, image.width)


def load_upright(image: Any, path: Path) -> None:
    """Decode `image` in place and apply its EXIF orientation, rejecting a truncated JPEG."""
    if image.format in ("JPEG", "MPO") and not image.tell():
        # Pillow accepts a truncated JPEG that is followed by zeros or an end marker.
        scan_offset = image.fp.tell()  # after any thumbnail
        image.fp.seek(-2, io.SEEK_END)
        if image.fp.read() == b"\0\0" and Path(path).read_bytes().find(b"\xff\xd9", scan_offset) < 0:
            raise EOFError("zero padding instead of the end marker")
        if image.getpixel((-1, -1)) in (128, (128, 128, 128)):  # libjpeg's fill value, or a gray pixel
            _decode_strictly(path)
    image.load()
    if _get_orientation(image) in range(2, 9):
        for key in ORIENTATION_KEYS:  # otherwise Pillow serializes them again, which fails on a mistyped tag
            image.info.pop(key, None)
        ImageOps.exif_transpose(image, in_place=True)


def _decode_strictly(path: Path) -> None:
    import av

    decoder: Any = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    try:
        decoder.decode(av.Packet(Path(path).read_bytes()))
    except av.InvalidDataError as error:
        raise EOFError("the last scan lines are missing") from error
    except av.FFmpegError:
        pass  # a JPEG variant that FFmpeg does not support


def _restore_png_low_bits(image: Image.Image, path: Path) -> Image.Image:
    """Decode a dark 16-bit color PNG again with OpenCV, since Pillow keeps only each sample's high byte."""
    with Path(path).open("rb") as file:
        bit_depth = file.read(25)[24]
    if bit_depth != 16 or image.mode not in ("RGB", "RGBA") or np.asarray(image)[..., :3].max() >= 64:
        return image  # a high byte of 64 means that more than 14 bits are in use
    import cv2

    samples: Any = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    restored_image = Image.fromarray(scale_to_uint8(samples)[..., [2, 1, 0, 3][: samples.shape[2]]])
    restored_image.info = image.info
    return restored_image


def _convert_to_rgb(image: Image.Image, cicp: tuple[int, int] | None = None) -> np.ndarray:
    icc_profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip them to white
        image = Image.fromarray(scale_to_uint8(np.asarray(image)))
    if cicp:
        return convert_from_cicp(np.asarray(_remove_transparency(image)), *cicp)
    image = image if image.mode == "CMYK" else _remove_transparency(image)
    return np.asarray(convert_to_srgb(image, icc_profile))


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Composite `image` on white, or on black if its content would be invisible on white."""
    on_white = composite_on_background(image, "white")
    if not image.has_transparency_data or np.asarray(on_white).min() < WHITE_LEVEL:
        return on_white
    on_black = composite_on_background(image, "black")
    return on_black if np.asarray(on_black).max() > BLACK_LEVEL else on_white


def composite_on_background(image: Image.Image, color: str) -> Image.Image:
    """Return `image` as RGB, with transparency composited on `color`."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, color), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
