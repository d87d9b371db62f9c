"""The interface of feature extraction, and its parallel execution over many files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from fire.io.images import ImageFrame, Shape, read_image
from fire.utils.errors import InputError
from fire.utils.parallel import MIN_IMAGE_BATCHES, MIN_VIDEOS, map_items
from fire.utils.progress import track_progress
from fire.vision.monochrome import is_monochrome
from fire.vision.tiles import get_tile_scale, list_tiles

MIN_FIRE_SIDE = 64  # recall is 97% with a short side of 64 pixels, 82% with 32 and 11% with 16
MAX_BLANK_RANGE = 8  # 8-bit levels, after a blur

# The float32 features of one input, of shape (row_count, feature_count), or the reason why it has none.
ExtractionResult = np.ndarray | InputError


class PartialInputError(InputError):
    """A material part of an input could not be assessed, so only a positive prediction is valid.

    `features` holds the rows of the windows that could be scored.
    """

    def __init__(self, message: str, features: Any = None) -> None:  # unpickling passes only `message`
        super().__init__(message)
        self.features: np.ndarray = features


@dataclass(frozen=True)
class ImageRequirements:
    """What a model needs of an image in order to assess it."""

    decode_side: int = 0
    """Large JPEGs are decoded with no fewer pixels than this on the long side of a frame or tile."""
    min_side: int = 0
    needs_color: bool = False
    needs_contrast: bool = False
    uses_tiles: bool = False
    preprocess: Callable[[np.ndarray], np.ndarray] = np.asarray

    def get_decode_side(self, shape: Shape) -> int:
        """Return the minimum long side, in pixels, at which to decode a frame of `shape` (height, width)."""
        return round(self.decode_side * (get_tile_scale(shape) if self.uses_tiles else 1))

    def find_defect(self, frame: ImageFrame) -> str | None:
        """Return why the absence of a detection in `frame` would prove nothing, or None."""
        height, width = frame.shape
        if min(height, width) < self.min_side:
            return f"is too small ({width}x{height}); the model needs {self.min_side} pixels on each side"
        views = [frame.pixels[tile] for tile in list_tiles(frame.pixels.shape)] or [frame.pixels]
        if self.needs_color and all(map(is_monochrome, views)):
            return "is grayscale or night vision, and the model needs color to find a flame"
        if self.needs_contrast and _is_blank(frame.pixels):
            return "is blank (one uniform color), so it has no object to classify"
        return None


class FeatureExtractor(Protocol):
    """The features of one method."""

    @property
    def feature_names(self) -> Sequence[str]:
        """The name of each feature."""

    @property
    def batch_size(self) -> int:
        """The number of inputs per call of `extract_batch`."""

    @property
    def is_windowed(self) -> bool:
        """Whether an input has a row per time window, with the window's start (seconds) prepended."""

    @property
    def requirements(self) -> ImageRequirements | None:
        """What prediction checks in each image; None for video."""

    def extract_batch(self, sources: Iterable[Any]) -> list[ExtractionResult]:
        """Return a result for each path or RGB uint8 array in `sources`."""


@dataclass(frozen=True)
class FunctionExtractor:
    """A `FeatureExtractor` composed of functions.

    Parameters
    ----------
    feature_names : sequence of str
    compute_features : callable
        Maps an image to its feature rows. Without `requirements`, it receives each source undecoded.
    requirements : ImageRequirements, optional
        Used to decode the first frame of an image file.
    postprocess_batch : callable, optional
        A last step that is faster on a list of results of `compute_features`, such as a network.
    batch_size : int, default 16
    is_windowed : bool, default False
    """

    feature_names: Sequence[str]
    compute_features: Callable[[Any], np.ndarray]
    requirements: ImageRequirements | None = None
    postprocess_batch: Callable[[list[np.ndarray]], Sequence[np.ndarray] | np.ndarray] = list
    batch_size: int = 16
    is_windowed: bool = False

    def extract_batch(self, sources: Iterable[Any]) -> list[ExtractionResult]:
        """Return a result for each path or RGB uint8 array in `sources`."""
        results: list[ExtractionResult] = []
        for source in sources:
            try:
                if self.requirements and isinstance(source, Path):
                    source = self.requirements.preprocess(read_image(source, self.requirements.decode_side))
                results.append(self.compute_features(source))
            except InputError as error:
                results.append(error)
        blocks = [result for result in results if not isinstance(result, InputError)]
        outputs = self.postprocess_batch(blocks) if blocks else []
        rows = (np.atleast_2d(np.asarray(output, np.float32)) for output in outputs)
        return [result if isinstance(result, InputError) else next(rows) for result in results]


def extract_sources(
    extractor: FeatureExtractor, sources: Sequence[Any], description: str
) -> Iterator[ExtractionResult]:
    """Yield the result of `extractor` for each of `sources`; `description` labels the progress."""
    return map_batches(extractor.extract_batch, sources, description, extractor.batch_size)


def map_batches[Item, Result](
    function: Callable[[Sequence[Item]], Sequence[Result]],
    items: Sequence[Item],
    description: str,
    batch_size: int,
) -> Iterator[Result]:
    """Apply `function` to batches of `items` in parallel, and yield each item's result in order."""
    batches = [items[start : start + batch_size] for start in range(0, len(items), batch_size)]
    min_work = MIN_VIDEOS if batch_size <= 2 else MIN_IMAGE_BATCHES  # only slow items have tiny batches
    with track_progress(description, len(items)) as advance:
        for results in map_items(function, batches, min_work):
            advance(len(results))
            yield from results


def _is_blank(image: np.ndarray) -> bool:
    if np.ptp(image[::16, ::16, 1]) > 8 * MAX_BLANK_RANGE:  # skips the blur for most images
        return False
    return all(np.ptp(channel) <= MAX_BLANK_RANGE for channel in cv2.split(cv2.blur(image, (7, 7))))
