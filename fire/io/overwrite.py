"""Reject outputs that would replace an input or a file that flamelab did not write."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from fire.io.files import hash_file
from fire.io.urls import is_live
from fire.utils.errors import InputError, format_list
from fire.utils.paths import get_cache_directory

SIGNATURE = b"flamelab"
DIGEST_ATTRIBUTE = "user.flamelab.sha256"
EVENT_KEYS = {"file", "kind", "start", "end", "peak", "time"}
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
PNG_MAGIC, JPEG_MAGIC = b"\x89PNG", b"\xff\xd8"
PNG_HEADER_SIZE, JPEG_HEADER_SIZE = 33, 20  # bytes up to the end of IHDR, and of Pillow's JFIF segment


def check_outputs(
    paths: Iterable[Path | None],
    *,
    overwrite: bool,
    inputs: Iterable[Path] = (),
    event_log: Path | None = None,
) -> None:
    """Raise `InputError` unless every output can be written without losing a user's file.

    Parameters
    ----------
    paths : iterable of Path or None
        The files that will be replaced. None entries are ignored.
    overwrite : bool
        Allow replacing files that flamelab did not write, or that were edited since.
    inputs : iterable of Path
        The files that will be read. They are never replaced, under any name or link.
    event_log : Path, optional
        A JSON lines file that events will be appended to.
    """
    outputs = [path for path in paths if path]
    if event_log and not is_stream(event_log):
        outputs.append(event_log)
    _check_distinct(outputs)
    for directory in {path.parent for path in outputs}:
        check_output_directory(directory)
    if not (existing := [path for path in outputs if os.path.lexists(path)]):
        return
    input_by_id = {_get_file_id(path): path for path in inputs}
    for path in existing:
        if path.exists() and not path.is_file():
            kind = "a directory" if path.is_dir() else "not a regular file"
            raise InputError(f"Cannot write {path}: it is {kind}.")
        if source := input_by_id.get(_get_file_id(path)):
            raise InputError(f"The output {path} would overwrite the input {source}. Choose another path.")
        if event_log and path != event_log and _get_file_id(path) == _get_file_id(event_log):
            raise InputError(f"The outputs {path} and {event_log} are the same file.")
    if not overwrite and (conflicts := [path for path in existing if not _can_replace(path, event_log)]):
        raise InputError(
            f"Refusing to replace {len(conflicts)} file(s) that flamelab did not write, or that were edited "
            f"since. Choose another path, or pass --overwrite (overwrite=True):{format_list(conflicts, 10)}"
        )


def check_output_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is writable or can be created."""
    if is_live(f"{directory}/"):
        raise InputError("An output must be a local path, not a URL.")
    ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"Cannot write into {directory}: {ancestor} is not a writable directory.")


def is_flamelab_output(path: Path) -> bool:
    """Return whether `path` is a prediction, table or model that flamelab wrote."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            header = file.read(64)
        if header.startswith((PNG_MAGIC, JPEG_MAGIC)):
            return SIGNATURE in header and _has_valid_signature(path.read_bytes())
        if header.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            with path.open("rb") as file:
                return SIGNATURE in (pq.read_schema(file).metadata or {})
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return _has_video_tag(path)
        if path.suffix.lower() == ".csv":
            return _has_recorded_digest(path)
        return header[8:].startswith(b'{"__metadata__":{"flamelab":')  # safetensors, even if truncated
    except OSError, ValueError:
        return False


def is_event_log(path: Path) -> bool:
    """Return whether `path` is empty or starts with an event, so that events can be appended."""
    try:
        with path.open("rb") as file:
            line = file.readline(65536)
        return not line or json.loads(line).keys() >= EVENT_KEYS
    except OSError, ValueError, AttributeError:
        return False


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a terminal or a name such as /dev/stdout."""
    return path.is_fifo() or path.is_char_device() or path.match("/dev/std*") or path.match("/dev/fd/*")


def sign_image(content: bytes) -> bytes:
    """Insert a comment with the SHA-256 of a PNG or JPEG file, which any later edit invalidates."""
    offset, segment = _make_signature(content)
    return content[:offset] + segment + content[offset:]


def record_digest(path: Path) -> None:
    """Record the SHA-256 of a CSV file, which has no metadata and whose header survives editing.

    The extended attribute survives a cleared cache; the cache entry survives a copy, and serves file systems
    without extended attributes.
    """
    digest = hash_file(path)
    with suppress(OSError, AttributeError):  # only Linux has os.setxattr
        os.setxattr(path, DIGEST_ATTRIBUTE, digest.encode())
    with suppress(OSError):
        marker_path = get_cache_directory() / "outputs" / digest
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.touch()


def _has_recorded_digest(path: Path) -> bool:
    digest = hash_file(path)
    with suppress(OSError, AttributeError):
        if os.getxattr(path, DIGEST_ATTRIBUTE) == digest.encode():
            return True
    return (get_cache_directory() / "outputs" / digest).exists()


def _make_signature(content: bytes) -> tuple[int, bytes]:
    """Return the offset and bytes of the PNG text chunk or JPEG comment that signs `content`."""
    digest = hashlib.sha256(content).hexdigest().encode()
    if content.startswith(PNG_MAGIC):
        chunk = b"tEXt" + SIGNATURE + b"\0" + digest
        return PNG_HEADER_SIZE, (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    comment = SIGNATURE + b" " + digest
    return JPEG_HEADER_SIZE, b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment


def _has_valid_signature(content: bytes) -> bool:
    offset, segment = _make_signature(content[:4])  # these depend only on the format
    return content == sign_image(content[:offset] + content[offset + len(segment) :])


def _has_video_tag(path: Path) -> bool:
    import av

    try:
        options = {"format_whitelist": "mov,matroska,avi"}
        with av.open(str(path.absolute()), container_options=options) as container:
            tags = {key.lower(): value for key, value in container.metadata.items()}
    except av.FFmpegError:
        return False
    return tags.get("comment") == SIGNATURE.decode()


def _can_replace(path: Path, event_log: Path | None) -> bool:
    is_empty = path.is_file() and path.stat().st_size == 0  # as from mktemp
    return is_empty or (is_event_log(path) if path == event_log else is_flamelab_output(path))


def _get_file_id(path: Path) -> object:
    """Return a key that is equal for all names, symbolic links and hard links of one file."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return path
    return status.st_dev, status.st_ino


def _check_distinct(outputs: list[Path]) -> None:
    resolve_directory = cache(os.path.realpath)
    output_by_target: dict[tuple[str, str], Path] = {}
    for path in outputs:
        target = Path(os.path.realpath(path)) if path.is_symlink() else path
        key = (resolve_directory(target.parent), target.name)
        if key in output_by_target:
            raise InputError(f"The outputs {output_by_target[key]} and {path} are the same file.")
        output_by_target[key] = path
    for directory in map(Path, {directory for directory, _ in output_by_target}):
        for ancestor in (directory, *directory.parents):
            if path_in_use := output_by_target.get((str(ancestor.parent), ancestor.name)):
                raise InputError(f"The output {path_in_use} is also the directory of another output.")
