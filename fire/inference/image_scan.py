"""Examine every frame and tile of an image input, and record what a model could not assess."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from fire.features.extractor import ExtractionResult, FeatureExtractor, ImageRequirements
from fire.inference.model import Prediction, make_error_prediction
from fire.io.images import BLACK_LEVEL, ImageFrame, Shape, read_image, read_image_frames, read_image_shape
from fire.io.inputs import InputSource, collect_inputs
from fire.utils.errors import InputError
from fire.vision.monochrome import is_monochrome
from fire.vision.tiles import list_tiles

MAX_FRAME_COUNT = 1000
MAX_UNASSESSED_FRACTION = 0.1  # of an animation's frames; a fade or a brief dropout is ordinary
PROFILE_SAMPLE_COUNT = 40

Classify = Callable[[Iterable[np.ndarray]], list[Prediction]]


class ImageScan:
    """Iterate over the (index, frame) pairs of one input. Afterwards, `get_error` reports what was missed."""

    def __init__(
        self,
        source: InputSource,
        requirements: ImageRequirements,
        get_decode_side: Callable[[Shape], int] | None = None,
    ) -> None:
        self.source = source
        self.name = str(source) if isinstance(source, str | Path) else "image"
        self.requirements = requirements
        self.get_decode_side = get_decode_side or requirements.get_decode_side
        self.frame_count = 0
        self.defects: dict[int, str] = {}
        self.read_error: str | None = None
        self.is_animated = False

    def __iter__(self) -> Iterator[tuple[int, ImageFrame]]:
        try:
            for index, frame in enumerate(self._read_frames()):
                if index == MAX_FRAME_COUNT:
                    raise InputError(f"{self.name}: only the first {MAX_FRAME_COUNT} frames were examined")
                self.frame_count, self.is_animated = index + 1, frame.is_animated
                frame = frame._replace(pixels=self.requirements.preprocess(frame.pixels))
                if frame.pixels.max() <= BLACK_LEVEL:
                    self.defects[index] = "is all black; is the camera covered or off?"
                    continue
                if defect := self.requirements.find_defect(frame):
                    self.defects[index] = defect
                yield index, frame
        except InputError as error:
            self.read_error = str(error)

    def generate_views(self, positive: str | None) -> Iterator[np.ndarray]:
        """Yield each frame and, if the model uses tiles and has a `positive` class, its tiles."""
        for _, frame in self:
            tiles = list_tiles(frame.pixels.shape) if self.requirements.uses_tiles and positive else []
            for region in (np.s_[:, :], *tiles):  # the whole frame too, for a flame larger than a tile
                yield np.ascontiguousarray(frame.pixels[region])

    def get_error(self) -> str | None:
        """Return why a material part of the input was not assessed, or None."""
        max_defect_count = MAX_UNASSESSED_FRACTION * self.frame_count if self.is_animated else 0
        if self.read_error or len(self.defects) <= max_defect_count:
            return self.read_error
        index, defect = next(iter(self.defects.items()))
        if self.frame_count == 1:
            return f"{self.name}: the image {defect}"
        summary = f"{len(self.defects)} of {self.frame_count} frames could not be assessed"
        return f"{self.name}: {summary}; frame {index + 1} {defect}"

    def _read_frames(self) -> Iterable[ImageFrame]:
        if isinstance(self.source, str | Path) and os.path.exists(self.source):  # noqa: PTH110
            return read_image_frames(Path(self.source), self.get_decode_side)
        (item,) = collect_inputs([self.source], ["image"])  # validates an array, and redacts a URL
        if item.error:
            raise InputError(item.error.removeprefix("input 0: "))
        return [ImageFrame(item.source, item.source.shape[:2])]


@dataclass(frozen=True)
class ViewExtractor:
    """A `FeatureExtractor` with a row for each frame and tile of an image file that `classify_images` scores.

    The last column is 0 if a material part was not assessed, else 1. A file without a usable view has the row
    of its first frame, as in training.
    """

    extractor: FeatureExtractor
    requirements: ImageRequirements
    positive: str | None
    is_windowed = False

    @property
    def feature_names(self) -> list[str]:
        """The features of `extractor`, and the flag."""
        return [*self.extractor.feature_names, "is_assessed"]

    @property
    def batch_size(self) -> int:
        """The batch size of `extractor`."""
        return self.extractor.batch_size

    def extract_batch(self, sources: Iterable[Path]) -> list[ExtractionResult]:
        """Return a result for each path in `sources`."""
        scans = [ImageScan(path, self.requirements) for path in sources]
        groups = map_views(self.extractor.extract_batch, scans, self.positive, self.batch_size)
        return list(map(self._stack_rows, scans, groups, strict=True))

    def _stack_rows(self, scan: ImageScan, results: list[ExtractionResult]) -> ExtractionResult:
        rows = [result for result in results if not isinstance(result, InputError)]
        is_assessed = len(rows) == len(results) and not scan.get_error()
        features = np.concatenate(rows) if rows else self.extractor.extract_batch([scan.source])[0]
        if isinstance(features, InputError):
            return features
        return np.insert(features, features.shape[1], is_assessed, axis=1)


def classify_images(
    sources: Sequence[InputSource],
    classify: Classify,
    requirements: ImageRequirements,
    positive: str | None,
    batch_size: int,
) -> list[Prediction]:
    """Return one prediction per source, from those of its frames and tiles.

    `classify` maps up to `batch_size` RGB images, which are decoded as it consumes them, to predictions.
    """
    scans = [ImageScan(source, requirements) for source in sources]
    return [
        merge_predictions(predictions, positive, scan.name, scan.get_error())
        for scan, predictions in zip(scans, map_views(classify, scans, positive, batch_size), strict=True)
    ]


def map_views[Result](
    function: Callable[[Iterable[np.ndarray]], list[Result]],
    scans: Sequence[ImageScan],
    positive: str | None,
    batch_size: int,
) -> list[list[Result]]:
    """Apply `function` to batches of the frames and tiles of `scans`, and group its results by scan."""
    scan_indices: list[int] = []

    def generate_views() -> Iterator[np.ndarray]:
        for scan_index, scan in enumerate(scans):
            for view in scan.generate_views(positive):
                scan_indices.append(scan_index)
                yield view

    views, results = generate_views(), []
    while batch := function(islice(views, batch_size)):
        results += batch
    groups: list[list[Result]] = [[] for _ in scans]
    for scan_index, result in zip(scan_indices, results, strict=True):
        groups[scan_index].append(result)
    return groups


def profile_training_images(paths: Sequence[Path]) -> dict[str, float]:
    """Measure a sample of `paths`, so that a model accepts the small or gray images it was trained on."""
    indices = np.unique(np.linspace(0, len(paths) - 1, PROFILE_SAMPLE_COUNT, dtype=int))
    sample = [paths[index] for index in indices]
    return {
        "median_short_side": float(np.median([min(read_image_shape(path)) for path in sample])),
        "monochrome_fraction": float(np.mean([is_monochrome(read_image(path, 320)) for path in sample])),
    }


def merge_predictions(
    predictions: list[Prediction], positive: str | None, name: object, error: str | None
) -> Prediction:
    """Select the prediction of input `name` from the `predictions` of its frames and tiles.

    The class `positive` in any of them decides. Any other label requires that `error`, the reason why a part
    was not assessed, is None. Without a `positive` class, all labels must also agree.
    """
    candidates = [row for row in predictions if positive and row["label"] == positive]
    error = error or next((row["error"] for row in predictions if row["error"]), None)
    if error and not candidates:
        return make_error_prediction(error)
    if not positive and len(labels := sorted({str(row["label"]) for row in predictions})) > 1:
        return make_error_prediction(f"{name}: its frames have different labels ({', '.join(labels)})")
    return max(candidates or predictions, key=lambda row: row["score"] or 0)
