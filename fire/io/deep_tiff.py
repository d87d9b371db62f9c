"""Read color TIFF files with more than 8 bits per sample, which Pillow truncates or cannot open."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fire.io.media_types import CAMERA_RAW_SUFFIXES
from fire.io.pixel_formats import scale_to_uint8
from fire.utils.errors import InputError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
AUXILIARY_FLAGS = 0b101  # NewSubfileType: a thumbnail or a transparency mask
RGB_PHOTOMETRIC = 2


@contextmanager
def open_deep_pages(path: Path) -> Iterator[list[Any]]:
    """Yield the `tifffile` pages of `path` if any is deep color; for any other file, an empty list.

    Raises
    ------
    InputError
        If `path` is a TIFF-based camera RAW file, of which only the thumbnail could be decoded.
    """
    with Path(path).open("rb") as file:
        pages: list[Any] = []
        if file.read(4) in TIFF_SIGNATURES:
            from tifffile import TiffFile

            with suppress(Exception):  # Pillow either reads the file or reports the error
                pages = list(TiffFile(file, offset=0).pages)
            if Path(path).suffix.lower() in CAMERA_RAW_SUFFIXES or any(map(_is_camera_raw, pages[:1])):
                raise InputError(f"{path}: camera RAW files are not supported; export it as JPEG or TIFF")
        pages = [page for page in pages if not page.subfiletype & AUXILIARY_FLAGS] or pages[:1]
        is_deep = (page.photometric == RGB_PHOTOMETRIC and np.max(page.bitspersample) > 8 for page in pages)
        yield pages if any(is_deep) else []


def _is_camera_raw(first_page: Any) -> bool:
    return "DNGVersion" in first_page.tags or bool(first_page.is_reduced and first_page.subifds)


def get_page_shape(page: Any) -> tuple[int, int]:
    """Return the (height, width) of the upright `page`."""
    is_transposed = page.tags.valueof("Orientation") in (5, 6, 7, 8)
    return (page.imagewidth, page.imagelength) if is_transposed else (page.imagelength, page.imagewidth)


def decode_page(page: Any, path: Path) -> Image.Image:
    """Decode `page` of the file `path` to an upright 8-bit image with its ICC profile in `info`."""
    try:
        samples = page.asarray()
    except ValueError, NotImplementedError, ImportError:  # LZW and float predictors need imagecodecs
        image = Image.fromarray(scale_to_uint8(_decode_with_opencv(page, path)))
    else:
        samples = np.moveaxis(samples, 0, -1) if page.axes[0] == "S" else samples
        if samples.ndim == 3 and page.extrasamples[:1] in ((0,), ()):  # further bands are not alpha
            samples = samples[..., :3]
        image = Image.fromarray(scale_to_uint8(samples))
        image.getexif()[ExifTags.Base.Orientation] = page.tags.valueof("Orientation", 1)
        ImageOps.exif_transpose(image, in_place=True)
    image.info["icc_profile"] = page.iccprofile
    return image


def check_last_page(page: Any) -> None:
    """Raise `EOFError` if the file of `page` links to a further page, which `tifffile` silently skips."""
    tiff = page.parent
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise EOFError(f"the pages after page {len(tiff.pages)} are missing")


def _decode_with_opencv(page: Any, path: Path) -> np.ndarray:
    """Return the upright samples of `page` in RGB or RGBA order."""
    import cv2

    if page.axes[0] == "S":
        raise ValueError(f"planar {page.compression.name} data is not supported")
    content = np.memmap(path, mode="r")
    is_decoded, images = cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, range=(page.index, page.index + 1))
    if not is_decoded:
        raise ValueError(f"cannot decode page {page.index + 1}")
    samples = images[0]
    return samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]
