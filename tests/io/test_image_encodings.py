"""Color profiles, bit depths, invalid metadata, camera RAW files and size limits."""

import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from fire.io import images
from fire.io.images import read_image, read_image_shape
from fire.utils.errors import InputError

EXPECTED = np.random.default_rng(0).integers(40, 216, (4, 6, 3), np.uint8).repeat(16, 0).repeat(16, 1)
SRGB_TO_XYZ = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
PROPHOTO_TO_XYZ = np.array([[0.7977, 0.1352, 0.0313], [0.2880, 0.7119, 0.0001], [0, 0, 0.8249]])


def assert_reads_as_expected(path, tolerance=1):
    assert read_image_shape(path) == EXPECTED.shape[:2]
    np.testing.assert_allclose(read_image(path).astype(int), EXPECTED, atol=tolerance)


def build_prophoto_profile():
    tags = {b"wtpt": PROPHOTO_TO_XYZ.sum(axis=1)}
    tags |= dict(zip((b"rXYZ", b"gXYZ", b"bXYZ"), PROPHOTO_TO_XYZ.T, strict=True))
    tags = {name: b"XYZ " + bytes(4) + (xyz * 65536).astype(">i4").tobytes() for name, xyz in tags.items()}
    gamma = b"curv" + struct.pack(">IIH6x", 0, 1, round(1.8 * 256))
    tags |= dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), gamma)
    return pack_icc_profile(b"mntrRGB XYZ ", tags)


def pack_icc_profile(signatures, tags):
    offset, table = 132 + 12 * len(tags), b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name, offset, len(content))
        offset += len(content)
    header = struct.pack(">I4xI12s12x4s88xI", offset, 2 << 24, signatures, b"acsp", len(tags))
    return header + table + b"".join(tags.values())


def build_cmyk_profile():
    """Return a profile whose C, M and Y inks absorb linear sRGB light in proportion to their coverage."""
    reflectance = 1 - np.indices((2, 2, 2, 2)).reshape(4, -1).T
    xyz = (reflectance[:, :3] * reflectance[:, 3:]) @ SRGB_TO_XYZ.T
    identity_curve = struct.pack(">2H", 0, 65535)
    header = struct.pack(">4s4x3Bx9i2H", b"mft2", 4, 3, 2, *np.eye(3, dtype=int).ravel() << 16, 2, 2)
    table = header + identity_curve * 4 + (xyz * 32768).astype(">u2").tobytes() + identity_curve * 3
    return pack_icc_profile(b"prtrCMYKXYZ ", {b"A2B0": table})


def test_cmyk_jpeg_is_converted_with_its_icc_profile(tmp_path):
    coverage = 1 - ((EXPECTED / 255 + 0.055) / 1.055) ** 2.4
    samples = np.rint(np.dstack([coverage, np.zeros(EXPECTED.shape[:2])]) * 255).astype(np.uint8)
    image = Image.frombytes("CMYK", samples.shape[1::-1], samples.tobytes())
    image.save(tmp_path / "a.jpg", quality=100, icc_profile=build_cmyk_profile())
    # LittleCMS interpolates a coarse table, which is inexact for dark colors.
    assert np.abs(read_image(tmp_path / "a.jpg").astype(int) - EXPECTED).mean() < 3
    assert np.abs(np.asarray(image.convert("RGB"), int) - EXPECTED).mean() > 30


@pytest.mark.parametrize("name", ["a.dng", "a.NEF", "renamed.tiff"])
@pytest.mark.parametrize("read", [read_image, read_image_shape])
def test_camera_raw_file_is_rejected_despite_its_thumbnail(tmp_path, name, read):
    with tifffile.TiffWriter(tmp_path / name) as writer:
        writer.write(EXPECTED, subfiletype=1, subifds=1)
        writer.write(np.zeros((640, 960), np.uint16), photometric="cfa")
    with pytest.raises(InputError, match=f"{name}: camera RAW"):
        read(tmp_path / name)


@pytest.mark.parametrize(("name", "tags"), [("a.cr2", []), ("a.tiff", [(50706, "B", 4, (1, 4, 0, 0))])])
def test_camera_raw_file_is_detected_by_suffix_or_dng_version(tmp_path, name, tags):
    tifffile.imwrite(tmp_path / name, EXPECTED, extratags=tags)
    with pytest.raises(InputError, match="camera RAW"):
        read_image(tmp_path / name)


def test_leading_tiff_thumbnail_is_skipped(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tiff") as writer:
        writer.write(EXPECTED[::8, ::8], subfiletype=1)
        writer.write(EXPECTED)
    assert_reads_as_expected(tmp_path / "a.tiff")
    assert len(list(images.read_image_frames(tmp_path / "a.tiff", lambda shape: None))) == 1


@pytest.mark.parametrize("suffix", ["png", "tiff", "16-bit.tiff"])
def test_icc_profile_is_converted(tmp_path, suffix):
    linear = ((EXPECTED / 255 + 0.055) / 1.055) ** 2.4
    samples = (linear @ np.linalg.solve(PROPHOTO_TO_XYZ, SRGB_TO_XYZ).T) ** (1 / 1.8)
    path, profile = tmp_path / f"a.{suffix}", build_prophoto_profile()
    if suffix.startswith("16"):
        tifffile.imwrite(path, (samples * 65535).astype(np.uint16), iccprofile=profile)
    else:
        Image.fromarray(np.rint(samples * 255).astype(np.uint8)).save(path, icc_profile=profile)
    assert_reads_as_expected(path, tolerance=6)


@pytest.mark.parametrize(
    "profile",
    [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"junk"],
    ids=["sRGB", "invalid"],
)
def test_srgb_or_invalid_profile_is_ignored(tmp_path, profile):
    Image.fromarray(EXPECTED).save(tmp_path / "a.png", icc_profile=profile)
    assert_reads_as_expected(tmp_path / "a.png", tolerance=0)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_bit_depth_is_inferred(tmp_path, suffix, bit_depth):
    samples, path = np.rint(EXPECTED / 255 * (2**bit_depth - 1)).astype(np.uint16), tmp_path / f"a.{suffix}"
    cv2.imwrite(path, samples[..., ::-1])  # a TIFF gets LZW compression
    assert_reads_as_expected(path)
    cv2.imwrite(path, samples[..., 0])
    np.testing.assert_allclose(read_image(path)[..., 0].astype(int), EXPECTED[..., 0], atol=1)


def test_dark_16_bit_image_is_not_brightened(tmp_path):
    cv2.imwrite(tmp_path / "a.png", (EXPECTED[..., ::-1] // 8).astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), EXPECTED // 8)


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (EXPECTED / np.float32(255), {}),
        (EXPECTED / 255, {"compression": "zlib"}),
        (EXPECTED.astype(np.float32), {}),
        (np.moveaxis(EXPECTED.astype(np.uint16) << 4, 2, 0), {"planarconfig": "separate"}),
        (np.rot90(EXPECTED).astype(np.uint16) << 4, {"extratags": [(274, "H", 1, 6)]}),
        (np.dstack([EXPECTED.astype(np.uint16) << 4, np.full((64, 96), 65535, np.uint16)]), {}),
    ],
    ids=["float32", "float64", "float to 255", "planar", "rotated", "alpha"],
)
def test_deep_color_tiff_is_decoded(tmp_path, samples, options):
    tifffile.imwrite(tmp_path / "a.tiff", samples, photometric="rgb", **options)
    assert_reads_as_expected(tmp_path / "a.tiff")


def test_heic_is_decoded(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(EXPECTED)).save(tmp_path / "a.heic", quality=-1, chroma=444)
    assert_reads_as_expected(tmp_path / "a.heic", tolerance=3)


@pytest.mark.parametrize("suffix", ["png", "heic"])
def test_hdr_image_is_tone_mapped(tmp_path, suffix):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    power = ((EXPECTED / 255) ** 2.4 @ to_bt2020.T * 100 / 10_000) ** (2610 / 16384)  # white is 100 nits
    pq_signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    image, path = Image.fromarray(np.rint(pq_signal * 255).astype(np.uint8)), tmp_path / f"a.{suffix}"
    if suffix == "png":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes([9, 16, 0, 1]))
        image.save(path, pnginfo=chunks)
    else:
        options = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}
        pillow_heif.from_pillow(image).save(path, quality=-1, chroma=444, **options)
    assert np.abs(read_image(path).astype(int) - EXPECTED).mean() < 5


def test_orientation_is_applied_despite_mistyped_exif_tag(tmp_path):
    entries = struct.pack("<HHHIIHHI4sI", 2, 274, 3, 1, 6, 282, 2, 3, b"72", 0)  # XResolution as text
    exif = b"Exif\0\0II*\0\x08\0\0\0" + entries
    Image.fromarray(np.rot90(EXPECTED)).save(tmp_path / "a.jpg", exif=exif, quality=95, subsampling=0)
    assert_reads_as_expected(tmp_path / "a.jpg", tolerance=3)


@pytest.mark.parametrize("exif", [b"Exif\0\0junk junk junk", b"Exif\0\0II*\0\xff\xff\0\0", b"Exif\0\0II*\0"])
@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_invalid_exif_is_ignored(tmp_path, suffix, exif):
    Image.fromarray(EXPECTED).save(tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert_reads_as_expected(tmp_path / f"a.{suffix}")


def test_large_png_text_is_ignored(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    Image.fromarray(EXPECTED).save(tmp_path / "a.png", pnginfo=text)
    assert_reads_as_expected(tmp_path / "a.png")


def test_decoder_exception_becomes_input_error(tmp_path, monkeypatch):
    def raise_zlib_error(image):
        raise zlib.error("unexpected")

    Image.fromarray(EXPECTED).save(tmp_path / "a.png")
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", raise_zlib_error)
    with pytest.raises(InputError, match=r"a\.png.*unexpected"):
        read_image(tmp_path / "a.png")


def test_import_preserves_pillow_pixel_limit():
    code = "from PIL import Image; import fire.io.images; assert Image.MAX_IMAGE_PIXELS == 2**30 // 12"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("suffix", ["jpg", "tiff", "webp"])
def test_pillow_limit_applies_to_other_threads_during_a_read(tmp_path, monkeypatch, suffix):
    path, identify_image, errors = tmp_path / f"a.{suffix}", images._identify_image, []

    def identify_with_concurrent_open(file):
        assert Image.MAX_IMAGE_PIXELS == 1000
        with ThreadPoolExecutor(1) as executor:
            errors.append(executor.submit(Image.open, path).exception())
        return identify_image(file)

    Image.fromarray(EXPECTED).save(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setattr(images, "_identify_image", identify_with_concurrent_open)
    assert read_image(path).shape == EXPECTED.shape
    assert {type(error) for error in errors} == {Image.DecompressionBombError}
    with pytest.raises(Image.DecompressionBombError):
        Image.open(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [1000, 5000], ids=["error", "warning"])
def test_max_pixels_replaces_pillow_limit(tmp_path, monkeypatch, limit):
    Image.fromarray(EXPECTED).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert_reads_as_expected(tmp_path / "a.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 6000)
    with pytest.raises(InputError, match="96x64 exceeds"):
        read_image(tmp_path / "a.png")


def test_animation_over_pillow_limit_yields_every_frame(tmp_path, monkeypatch):
    frames = [Image.fromarray(np.roll(EXPECTED, 16 * index, axis=0)) for index in range(3)]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:], disposal=2)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert len(list(images.read_image_frames(tmp_path / "a.gif", lambda shape: None))) == 3
