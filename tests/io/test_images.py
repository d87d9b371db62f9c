"""Image formats, EXIF orientations, masks and invalid files."""

import io

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from fire.io import images
from fire.io.images import read_image, read_image_shape
from fire.io.masks import read_mask
from fire.utils.errors import InputError

# Asymmetric, with uniform 16-pixel blocks that JPEG preserves.
RGB_IMAGE = np.random.default_rng(0).integers(40, 216, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
GRAY_IMAGE = RGB_IMAGE[..., 0]
MASK = np.add.outer(np.arange(32), np.arange(48)) < 30
STORAGE_TRANSFORMS = {  # upright pixels to stored pixels, by EXIF orientation
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def encode_pixels(image, image_format, **options):
    content = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    default_options = {"quality": 95, "subsampling": 0} if image_format in ("JPEG", "MPO") else {}
    image.save(content, image_format, **default_options | options)
    return content.getvalue()


def make_palette_image(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colors)
    return image


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        path = tmp_path / "火, an image.PNG"  # the suffix need not match the format
        path.write_bytes(content)
        return path

    return write_content


IMAGE_CASES = {
    "JPEG": (encode_pixels(RGB_IMAGE, "JPEG"), RGB_IMAGE, 3),
    "JPEG with a trailer": (encode_pixels(RGB_IMAGE, "JPEG") + b"video" + bytes(5000), RGB_IMAGE, 3),
    "CMYK": (encode_pixels(Image.fromarray(RGB_IMAGE).convert("CMYK"), "JPEG"), RGB_IMAGE, 3),
    "MPO": (
        encode_pixels(RGB_IMAGE, "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]),
        RGB_IMAGE,
        3,
    ),
    "WebP": (encode_pixels(RGB_IMAGE, "WEBP", lossless=True), RGB_IMAGE, 0),
    "palette": (encode_pixels(Image.fromarray(RGB_IMAGE).quantize(), "PNG"), RGB_IMAGE, 0),
    "alpha": (encode_pixels(Image.fromarray(RGB_IMAGE).convert("RGBA"), "PNG"), RGB_IMAGE, 0),
    "transparent": (encode_pixels(np.zeros((32, 48, 4), np.uint8), "PNG"), 255, 0),
    "white on transparent": (
        encode_pixels(np.dstack([np.full_like(RGB_IMAGE, 255), MASK * np.uint8(255)]), "PNG"),
        MASK[..., None] * 255,
        0,
    ),
    "black on transparent": (
        encode_pixels(np.dstack([np.zeros_like(RGB_IMAGE), MASK * np.uint8(255)]), "PNG"),
        ~MASK[..., None] * 255,
        0,
    ),
    "16-bit color": (
        cv2.imencode(".png", RGB_IMAGE[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
        RGB_IMAGE,
        0,
    ),
    "gray": (encode_pixels(GRAY_IMAGE, "PNG"), GRAY_IMAGE[..., None], 0),
    "gray with alpha": (
        encode_pixels(Image.fromarray(GRAY_IMAGE).convert("LA"), "PNG"),
        GRAY_IMAGE[..., None],
        0,
    ),
    "16-bit gray": (encode_pixels(GRAY_IMAGE.astype(np.uint16) * 257, "PNG"), GRAY_IMAGE[..., None], 0),
    "16-bit TIFF": (
        encode_pixels((GRAY_IMAGE.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        GRAY_IMAGE[..., None],
        0,
    ),
    "float TIFF": (encode_pixels(GRAY_IMAGE / np.float32(255), "TIFF"), GRAY_IMAGE[..., None], 0),
}


@pytest.mark.parametrize(("content", "expected", "tolerance"), IMAGE_CASES.values(), ids=IMAGE_CASES)
def test_read_image_decodes_format(write_file, content, expected, tolerance):
    pixels = read_image(write_file(content))
    assert pixels.shape == RGB_IMAGE.shape
    assert pixels.dtype == np.uint8
    assert np.abs(pixels.astype(int) - expected).max() <= tolerance


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", STORAGE_TRANSFORMS)
def test_read_image_applies_exif_orientation(write_file, image_format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = write_file(encode_pixels(STORAGE_TRANSFORMS[orientation](RGB_IMAGE), image_format, exif=exif))
    assert np.abs(read_image(path).astype(int) - RGB_IMAGE).max() <= 3
    assert read_image_shape(path) == (32, 48)


def test_read_image_reduces_jpeg_to_at_least_long_side(write_file):
    path = write_file(encode_pixels(np.tile(RGB_IMAGE, (10, 10, 1)), "JPEG"))
    assert read_image(path, long_side=100).shape == (80, 120, 3)


UINT8_MASK = MASK.astype(np.uint8)
MASK_CASES = {
    "0/1": encode_pixels(UINT8_MASK, "PNG"),
    "0/255": encode_pixels(UINT8_MASK * 255, "PNG"),
    "one bit": encode_pixels(MASK, "PNG"),
    "16-bit ones": encode_pixels(UINT8_MASK.astype(np.uint16), "PNG"),
    "color ones": encode_pixels(np.dstack([UINT8_MASK] * 3), "PNG"),
    "red": encode_pixels(UINT8_MASK[..., None] * np.uint8([128, 0, 0]), "PNG"),
    "alpha alone": encode_pixels(UINT8_MASK[..., None] * np.uint8([0, 0, 0, 255]), "PNG"),
    "palette": encode_pixels(make_palette_image(MASK, [0, 0, 0, 128, 0, 0]), "PNG"),
    "palette, black last": encode_pixels(make_palette_image(~MASK, [255, 255, 255, 0, 0, 0]), "PNG"),
    "palette, no black": encode_pixels(make_palette_image(MASK, [68, 1, 84, 253, 231, 36]), "PNG"),
    "palette, all black": encode_pixels(make_palette_image(MASK, [0] * 6), "PNG"),
    "JPEG": encode_pixels(UINT8_MASK * 255, "JPEG", quality=75),
}


@pytest.mark.parametrize("content", MASK_CASES.values(), ids=MASK_CASES)
def test_read_mask_decodes_format(write_file, content):
    np.testing.assert_array_equal(read_mask(write_file(content)), MASK, strict=True)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("intensity", [0, 1, 255])
def test_read_mask_decodes_constant_image(write_file, image_format, intensity):
    path = write_file(encode_pixels(np.full((8, 8), intensity, np.uint8), image_format))
    assert (read_mask(path) == bool(intensity)).all()


NOISE_IMAGE = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_read_image_rejects_truncated_file(write_file, image_format):
    content = encode_pixels(NOISE_IMAGE, image_format)
    with pytest.raises(InputError, match="an image"):
        read_image(write_file(content[: len(content) // 2]))


@pytest.mark.parametrize("trailer", [bytes(50_000), b"\xff\xd9"], ids=["zeros", "end marker"])
@pytest.mark.parametrize("long_side", [None, 32])
def test_read_image_rejects_truncated_jpeg_with_trailer(write_file, trailer, long_side):
    content = encode_pixels(NOISE_IMAGE, "JPEG")
    with pytest.raises(InputError, match="truncated"):
        read_image(write_file(content[: len(content) // 2] + trailer), long_side)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 2}])
def test_read_image_accepts_jpeg_with_gray_last_rows(write_file, options):
    padded_image = np.vstack([NOISE_IMAGE, np.full_like(NOISE_IMAGE, 128)])
    assert (read_image(write_file(encode_pixels(padded_image, "JPEG", **options)))[-100:] == 128).all()


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_read_image_rejects_non_image_file(write_file, content):
    with pytest.raises(InputError, match=r"an image\.PNG: not an image"):
        read_image(write_file(content))


def test_read_image_rejects_image_over_max_pixels(write_file, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="48x32 exceeds"):
        read_image(write_file(encode_pixels(RGB_IMAGE, "PNG")))
