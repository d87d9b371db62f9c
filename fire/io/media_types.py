"""Detect the media type of a file, image or video, from its content.

File type libraries recognize neither raw H.264, H.265 and MJPEG streams nor recorder formats, and probing
with FFmpeg takes milliseconds per file, so the signatures are listed here.
"""

import os
import re
import struct
from collections import Counter
from pathlib import Path
from typing import BinaryIO, Literal

MediaType = Literal["image", "video"]

# Formats that cannot be decoded are listed too, so that their files get an error instead of being skipped.
CAMERA_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".crw", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw")
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .bmp .gif .tif .tiff .ppm .pgm .pbm .pnm .avif .heic .heif "  # noqa: SIM905
    ".hif .jxl .jp2 .j2k .tga .pcx .exr".split()
).union(CAMERA_RAW_SUFFIXES)
MJPEG_SUFFIXES = (".mjpeg", ".mjpg")
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .m2v .vob .wmv .flv .3gp .ts .mts .m2ts .ogv .asf .mxf .dav "  # noqa: SIM905
    ".dv .h264 .264 .h265 .265 .hevc .y4m .ivf".split()
).union(MJPEG_SUFFIXES)
AUDIO_SUFFIXES = (".m4a", ".m4b", ".mka", ".wma", ".weba")  # these share their containers with video

HEADER_SIZE = 1024
JPEG_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
MAX_FRAME_PADDING = 65536  # bytes between two frames of an MJPEG stream
JPEG_HEADER_READ_SIZE, JPEG_SEQUENCE_READ_SIZE = 2**18, 2**24
MAX_MJPEG_PIXELS = 4096 * 2160

IMAGE_SIGNATURE = re.compile(
    rb"""\xff\xd8\xff | \x89PNG | GIF8[79]a | RIFF....WEBP | BM.{12}[\x0c-\x7c]\0\0\0
    | II[*+U]\0 | MM\0[*+] | IIR[OS] | FUJIFILMCCD                          # TIFF, camera RAW
    | P[1-6Ff]\s+(\#[^\n]*\n\s*)*\d+\s+\d+\s                                # Netpbm
    | ....ftyp(avi[fs]|hei[cxms]|hev[cx]|m[is]f1|crx\ )                     # AVIF, HEIF, Canon RAW
    | \xff\x0a | \0\0\0\x0c(JXL\ |jP\ \ ) | \xff\x4f\xff\x51                # JPEG XL, JPEG 2000
    | 8BPS\0 | v/1\x01 | \#\?RADIANCE | qoif | .{128}DICM""",
    re.VERBOSE | re.DOTALL,
)
VIDEO_SIGNATURE = re.compile(
    rb"""....ftyp(?!M4[ABP]) | [\0-\x08]...(styp|moov|moof|wide|free|skip) | [^\ -~]...mdat
    | RIFF....(AVI|CDXA) | \x1aE\xdf\xa3 | FLV\x01 | 0&\xb2u\x8ef\xcf\x11 | OggS.*(\x80theora|fishead)
    | \x06\x0e\+4\x02\x05 | DHAV | DAHUA | IMKH | YUV4MPEG2 | DKIF | \.RMF | \x1f\x07\0[\x3f\xbf]
    | \0\0\0?\x01[\xb0\xb3\xba]                                             # MPEG program and video streams
    | \0\0\0\x01[\x06-\x7f][^\0].*\0\0\x01[\x01-\x7f][^\0]                # H.264 and H.265: two NAL units,
    | \0\0\0\x01([\x21\x41\x61\x25\x45\x65][\x80-\xff]|[\x02\x26\x28]\x01)  # or one long slice
    | (?=.*\0).{0,191}?G((.{187}G){3}|(.{191}G){3})                         # transport stream sync bytes
    | \s*--[^\n]*\n.{0,200}(?i:content-type:\ *image/jpeg)                  # MJPEG saved from HTTP""",
    re.VERBOSE | re.DOTALL,
)


def detect_media_type(path: str | Path) -> MediaType | None:
    """Return the type of a regular file, or None if it is neither an image nor a video.

    The suffix decides only if the content has no known signature, so that a damaged file reaches a decoder
    and gets an error. Animations and multi-page files are images. Raises `OSError` if `path` is unreadable.
    """
    suffix = get_suffix(os.fspath(path))
    with open(path, "rb") as file:  # noqa: PTH123
        header = file.read(HEADER_SIZE)
        if header.startswith(JPEG_START):
            return "video" if suffix in MJPEG_SUFFIXES or _has_jpeg_sequence(file) else "image"
    if IMAGE_SIGNATURE.match(header):
        return "image"
    if VIDEO_SIGNATURE.match(header) and suffix not in AUDIO_SUFFIXES:
        return "video"
    return "image" if suffix in IMAGE_SUFFIXES else "video" if suffix in VIDEO_SUFFIXES else None


def get_suffix(name: str) -> str:
    """Return the lowercase suffix of a file name, without the cost of constructing a `Path`."""
    return os.path.splitext(name)[1].lower()  # noqa: PTH122


def _has_jpeg_sequence(file: BinaryIO) -> bool:
    """Return whether a JPEG file contains several frames of one size, rather than previews or depth maps."""
    file.seek(0)
    content = file.read(JPEG_HEADER_READ_SIZE)
    (height, width), _, metadata_tags = _parse_jpeg_header(content, 0)
    has_exif = b"Exif" in metadata_tags
    if b"MPF\0" in metadata_tags or (has_exif and height * width > MAX_MJPEG_PIXELS):
        return False  # an MPO file or a camera's still image, which need not be read to its end
    if len(content) == JPEG_HEADER_READ_SIZE:
        content += file.read(JPEG_SEQUENCE_READ_SIZE)
    size_counts: Counter[tuple[int, int]] = Counter()
    start = 0
    while start >= 0 and size_counts.total() < 8:
        size, scan_offset, _ = _parse_jpeg_header(content, start)
        size_counts[size] += 1
        end = content.find(JPEG_END, scan_offset)
        start = content.find(JPEG_START, end, end + MAX_FRAME_PADDING) if end >= 0 else -1
    return max(size_counts.values()) >= (3 if has_exif else 2)  # phones append the original to a portrait


def _parse_jpeg_header(content: bytes, start: int) -> tuple[tuple[int, int], int, set[bytes]]:
    """Return (height, width), the offset of the scan and the APP1 and APP2 tags of the frame at `start`."""
    size, metadata_tags, offset = (0, start), set(), start + 2
    while offset + 9 <= len(content) and content[offset] == 0xFF and content[offset + 1] != 0xDA:
        marker, length, height, width = struct.unpack_from(">xBHxHH", content, offset)
        if marker in JPEG_FRAME_MARKERS:
            size = (height, width)
        elif marker in (0xE1, 0xE2):
            metadata_tags.add(content[offset + 4 : offset + 8])
        offset += 1 if marker == 0xFF else 2 + length  # 0xFF is a fill byte
    return size, offset, metadata_tags
