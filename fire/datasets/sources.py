"""Read the source lists of the public datasets, and reduce each original to the dataset's format."""

import hashlib
import re
from dataclasses import astuple, dataclass
from itertools import chain, islice
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from fire.io.images import read_image, write_image
from fire.io.masks import read_mask
from fire.io.tables import read_table
from fire.io.video import read_frames
from fire.io.video_writer import write_video
from fire.utils.errors import InputError

MASK_DIRECTORY = "masks/"
CELL_PATTERNS = {
    "file": r"[^./\\:][^/\\:]*(/[^./\\:][^/\\:]*)*\.(jpg|png|mp4)",  # inside the dataset directory
    "url": r"https?://[\w.:-]+/\S*",
    "sha256": r"[0-9a-f]{64}",
    "crop": r"(\d+ \d+ \d+ \d+)?",
    "start_frame": r"\d*",
    "frames": r"\d*",
}


@dataclass(frozen=True)
class Reduction:
    """The size in pixels of a dataset's files: at most `max_side`, or grayscale at exactly `gray_size`."""

    max_side: int | None = None
    gray_size: tuple[int, int] | None = None  # (width, height)


REDUCTIONS = {
    "flames": Reduction(400),
    "clips": Reduction(320),
    "masks": Reduction(480),
    "bottles": Reduction(320),
    "shapes": Reduction(gray_size=(288, 120)),  # size and color would leak the label
}


@dataclass(frozen=True)
class SourceFile:
    """A row of a source list."""

    file: str
    url: str
    sha256: str
    crop: str  # left top right bottom
    start_frame: str
    frames: str

    @property
    def key(self) -> str:
        """A file name that hashes every field that determines the reduced copy, so not `url`."""
        file, _, *options = astuple(self)
        return hashlib.sha256(repr((file, options)).encode()).hexdigest()[:32] + PurePosixPath(file).suffix


def read_sources(path: Path) -> list[SourceFile]:
    """Read the source list at `path`; raise `InputError` for an invalid cell or a duplicate file."""
    table = read_table(path, text=True, expected_columns=("file", "url", "sha256"))
    table = table.reindex(columns=list(CELL_PATTERNS), fill_value="")
    table["sha256"] = table["sha256"].str.lower()
    for column, pattern in CELL_PATTERNS.items():
        for file, cell in zip(table["file"], table[column], strict=True):
            if not re.fullmatch(pattern, cell):
                value = f"the URL of {file}" if column == "url" else repr(cell)  # a URL may hold a secret
                raise InputError(f"{path}: {value} is not a valid {column}.")
    if duplicates := table.loc[table["file"].duplicated(), "file"].tolist():
        raise InputError(f"{path} lists {duplicates[0]} twice.")
    return [SourceFile(*row) for row in table.itertuples(index=False)]


def reduce_original(source: SourceFile, reduction: Reduction, original_path: Path, output_path: Path) -> None:
    """Write the reduced copy of the video, mask or image at `original_path` to `output_path`."""
    if source.file.endswith(".mp4"):
        _reduce_video(source, reduction.max_side, original_path, output_path)
    elif source.file.startswith(MASK_DIRECTORY):
        mask = read_mask(original_path)
        write_resized_mask(output_path, mask, _fit_size(mask.shape[1], mask.shape[0], reduction.max_side))
    else:
        write_image(output_path, _reduce_image(source, reduction, original_path))


def write_resized_mask(path: Path, mask: np.ndarray, size: tuple[int, int]) -> None:
    """Write `mask` to `path`, resized to `size` (width, height) by nearest neighbor."""
    write_image(path, np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST)))


def _fit_size(width: int, height: int, max_side: int | None) -> tuple[int, int]:
    scale = min(1, max_side / max(width, height)) if max_side else 1
    return max(1, round(width * scale)), max(1, round(height * scale))


def _reduce_image(source: SourceFile, reduction: Reduction, path: Path) -> np.ndarray:
    pixels = read_image(path, None if source.crop else reduction.max_side)
    if source.crop:
        left, top, right, bottom = map(int, source.crop.split())
        if not (pixels := pixels[top:bottom, left:right]).size:
            raise InputError(f"the crop {source.crop} is empty")
    image = Image.fromarray(pixels).convert("L" if reduction.gray_size else "RGB")
    size = reduction.gray_size or _fit_size(*image.size, reduction.max_side)
    return np.asarray(image.resize(size, Image.Resampling.LANCZOS))


def _reduce_video(source: SourceFile, max_side: int | None, path: Path, output_path: Path) -> None:
    start = int(source.start_frame or 0)
    frames = islice(read_frames(path), start, start + int(source.frames) if source.frames else None)
    if (first := next(frames, None)) is None:
        raise InputError(f"the video has no frame {start}")
    height, width, _ = first.to_rgb().shape
    side = max(_fit_size(width, height, max_side))
    write_video(output_path, (frame.to_rgb(side) for frame in chain([first], frames)), 1 / first.duration)
