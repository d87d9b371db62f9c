"""Expand the inputs of a prediction (files, directories, arrays), and name their output files."""

import os
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from fire.io.files import list_directory
from fire.io.media_types import MediaType, detect_media_type
from fire.io.overwrite import is_flamelab_output
from fire.io.urls import is_url_like, redact_url

InputSource = str | Path | np.ndarray


@dataclass(frozen=True)
class Input:
    """An image or video to decode, or else the `error` of its row."""

    name: str
    """The value of the `file` column: a path, a redacted URL or an array's index."""
    source: Any = None
    """A `Path` or an RGB uint8 array."""
    media_type: MediaType | None = None
    relative_path: str | None = None
    """The path inside the directory in which the file was found."""
    error: str | None = None


def make_input_list(inputs: object) -> list[Any]:
    """Return `inputs` as a list. An array is one image, unless it has 4 dimensions."""
    is_single = isinstance(inputs, str | bytes) or (isinstance(inputs, np.ndarray) and inputs.ndim < 4)
    return list(inputs) if isinstance(inputs, Iterable) and not is_single else [inputs]


def collect_inputs(
    inputs: InputSource | Iterable[InputSource],
    media_types: Collection[MediaType],
    output_directories: Iterable[str | Path | None] = (),
) -> list[Input]:
    """Return an `Input` per array, named file, and file of `media_types` in a named directory.

    An unusable input gets an `error` and raises nothing. Earlier outputs in `output_directories` are skipped.
    """
    excluded = [Path(directory).resolve() for directory in output_directories if directory]
    items = make_input_list(inputs)
    collected = []
    for index, item in enumerate(items):
        if not isinstance(item, str | os.PathLike):
            collected.append(_convert_array(item, index, media_types))
        elif os.path.isdir(item):  # noqa: PTH112 (Path("") would be the working directory)
            collected += _expand_directory(Path(item), media_types, excluded, is_only_input=len(items) == 1)
        else:
            collected.append(_inspect_file(os.fspath(item), media_types))
    return collected


def get_input_paths(inputs: Iterable[Input]) -> Iterable[Path]:
    """Return the paths that no output may replace."""
    return (item.source for item in inputs if isinstance(item.source, Path))


def make_output_paths(inputs: Sequence[Input], directory: str | Path | None, suffix: str) -> Sequence[Any]:
    """Return a distinct `directory`/<stem><suffix> per input, keeping subdirectories; or None for each."""
    if not directory:
        return [None] * len(inputs)
    input_names = [PurePath(item.relative_path or PurePath(item.name).name) for item in inputs]
    names = [name.with_name(name.stem + suffix) for name in input_names]
    name_counts = Counter(str(name).casefold() for name in names)
    used_names = set(name_counts)
    paths = []
    for input_name, name in zip(input_names, names, strict=True):
        if name_counts[str(name).casefold()] > 1:  # a.jpg and a.png, or one name in two directories
            name, copy_number = PurePath(f"{input_name}{suffix}"), 1
            while str(name).casefold() in used_names:
                copy_number += 1
                name = PurePath(f"{input_name}-{copy_number}{suffix}")
            used_names.add(str(name).casefold())
        paths.append(Path(directory, name))
    return paths


def escape_undecodable(text: str) -> str:
    r"""Escape the bytes of a file name that are not UTF-8, which Parquet and JSON cannot store.

    >>> print(escape_undecodable("caf\udce9.jpg"))
    caf\xe9.jpg
    """
    return re.sub("[\ud800-\udfff]", lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)


def _make_failed_input(path: Path, reason: object) -> Input:
    return Input(str(path), path, error=f"{path}: {reason}")


def _inspect_file(name: str, media_types: Collection[MediaType]) -> Input:
    path = Path(name)
    try:
        if not stat.S_ISREG(os.stat(name).st_mode):  # noqa: PTH116
            return _make_failed_input(path, "not a regular file")  # opening a FIFO would block
        media_type = detect_media_type(path)
    except (OSError, ValueError) as error:
        if not is_url_like(name):
            return _make_failed_input(path, getattr(error, "strerror", error))
        url = redact_url(name)
        reason = "no such file. To read a stream, give detect or watch a string such as rtsp://HOST/PATH"
        return Input(url, error=f"{url}: {reason}")
    if media_type == "video" and media_type not in media_types:
        return _make_failed_input(path, "is a video, but the model takes images")
    return Input(str(path), path, media_type or "image")  # the decoder explains unknown content


def _expand_directory(
    directory: Path, media_types: Collection[MediaType], excluded: list[Path], *, is_only_input: bool
) -> list[Input]:
    listing = list_directory(directory, media_types)
    resolved = directory.resolve()
    subdirectories = [path.relative_to(resolved) for path in excluded if path.is_relative_to(resolved)]
    prefixes = tuple("".join(f"{part}/" for part in path.parts) for path in subdirectories)
    candidates = [name for name in listing.files if name.startswith(prefixes)]
    outputs = [name for name in candidates if is_flamelab_output(directory / name)]
    for name in outputs:
        listing.skipped["output of an earlier run"].append(name)
        del listing.files[name]
    listing.report_skipped()
    inputs = [
        Input(str(path := directory / name), path, listing.files[name], name)
        if name in listing.files
        else _make_failed_input(directory / name, listing.errors[name])
        for name in sorted([*listing.files, *listing.errors])
    ]
    if inputs or (outputs and not is_only_input):  # a shell pattern matches the output directory too
        return inputs
    return [_make_failed_input(directory, f"contains no {' or '.join(media_types)} files")]


def _convert_array(image: Any, index: int, media_types: Collection[MediaType]) -> Input:
    name = str(index)
    if "image" not in media_types:
        return Input(name, error=f"input {index}: the model takes video files, got {type(image).__name__}")
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size:
        if image.ndim == 2:
            return Input(name, np.dstack([image] * 3), "image")
        if image.ndim == 3 and image.shape[2] == 3:
            return Input(name, np.ascontiguousarray(image), "image")
    actual = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
    error = f"input {index}: expected a path, or an RGB uint8 array of shape (height, width, 3); got {actual}"
    return Input(name, error=error)
