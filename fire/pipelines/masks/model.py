"""The flame segmentation model: decoding, tiling, prediction and serialization."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fire.features.extractor import MIN_FIRE_SIDE, ImageRequirements, map_batches
from fire.inference.classifier import deserialize_expansion, serialize_expansion
from fire.inference.image_scan import ImageScan
from fire.inference.model import Prediction, make_error_prediction
from fire.io.images import write_prediction_image
from fire.io.inputs import InputSource, make_input_list
from fire.io.serialization import Arrays, Header, write_model_file
from fire.pipelines.masks.clustering_segmenter import segment_image
from fire.pipelines.masks.config import FeatureConfig, TuneConfig
from fire.pipelines.masks.features import get_feature_names
from fire.pipelines.masks.pixel_classifier import PixelClassifier
from fire.pipelines.masks.reading import get_reduced_side
from fire.utils.config import validate_config
from fire.utils.errors import InputError
from fire.vision.resize import normalize_image, resize_mask
from fire.vision.tiles import list_tiles

BATCH_SIZE = 16
REQUIREMENTS = ImageRequirements(min_side=MIN_FIRE_SIDE, needs_color=True)


class Segmentation(NamedTuple):
    """The flame mask of one frame, with that frame's (height, width) and index in its file."""

    mask: np.ndarray
    frame_shape: tuple[int, int]
    frame_index: int
    error: str | None = None
    """Why a material part of the input was not assessed."""


@dataclass(frozen=True)
class FlameSegmenter:
    """A flame segmentation model.

    Parameters
    ----------
    about : dict
        The metadata: pipeline, method, features (their config), data_sha256, params, seed and version.
    classifier : PixelClassifier, optional
        None for the method `paper`, which fits a classifier to each image.
    """

    about: dict[str, Any]
    classifier: PixelClassifier | None = None

    @cached_property
    def feature_config(self) -> FeatureConfig:
        """The `masks.features` config that the model was trained with."""
        return validate_config(FeatureConfig, self.about["features"])

    @cached_property
    def tune_config(self) -> TuneConfig:
        """The `masks.tune` config that the model was trained with."""
        return validate_config(TuneConfig, self.about["params"]["tune"])

    def segment(self, image: np.ndarray, shape: tuple[int, int] | None = None) -> np.ndarray:
        """Return the boolean flame mask of the RGB uint8 HxWx3 `image`, resized to `shape` if it is given."""
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(f"`image` must be RGB uint8 HxWx3, got {image.dtype} of shape {image.shape}.")
        tiles = list_tiles(image.shape)
        if not tiles or image.shape[0] * image.shape[1] <= self.feature_config.pixels:  # needs no resizing
            return self._segment_view(image, shape or image.shape)
        mask = np.zeros(image.shape[:2], bool)
        for tile in tiles:
            mask[tile] |= self._segment_view(image[tile], image[tile].shape)
        return resize_mask(mask, shape or image.shape)

    def mask_of(self, source: InputSource) -> np.ndarray:
        """Return the boolean flame mask of a path or an RGB uint8 array, at its size.

        For a file with several frames, it is that of the frame with the most flame. Raises `InputError` if
        no flame was found and the input could not be assessed: black, grayscale, too small or unreadable.
        """
        result = self.find_flames(source)
        if result.error and not result.mask.any():
            raise InputError(result.error)
        return result.mask

    def find_flames(self, source: InputSource, *, full_size: bool = True) -> Segmentation:
        """Segment every frame of `source`, and return the result for the frame with the most flame.

        Without `full_size`, the mask of a large JPEG keeps the reduced size at which it was decoded.
        """
        scan = ImageScan(source, REQUIREMENTS, partial(get_reduced_side, pixels=self.feature_config.pixels))
        results = (
            Segmentation(self.segment(frame.pixels, frame.shape if full_size else None), frame.shape, index)
            for index, frame in scan
        )
        empty = Segmentation(np.zeros((1, 1), bool), (1, 1), 0)
        best = max(results, key=lambda item: np.count_nonzero(item.mask) / item.mask.size, default=empty)
        return best._replace(error=scan.get_error())

    def predict(
        self, sources: Iterable[InputSource], masks: Sequence[Path] | None = None
    ) -> Iterator[Prediction]:
        """Yield a prediction for each path or RGB array in `sources`, scored by its flame pixel fraction.

        `masks` holds a PNG output path for each source.
        """
        inputs = make_input_list(sources)
        jobs = list(zip(inputs, [None] * len(inputs) if masks is None else masks, strict=True))
        return map_batches(lambda batch: list(map(self._predict_job, batch)), jobs, "Segmenting", BATCH_SIZE)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model to the safetensors file `path`; `overwrite` also replaces a foreign file."""
        header, arrays = serialize_expansion(self.classifier.expansion) if self.classifier else ({}, {})
        if self.classifier:
            header["columns"] = get_feature_names()
            arrays |= {"centre": self.classifier.offset, "projection": self.classifier.projection}
        write_model_file(Path(path), {"about": self.about, **header}, arrays, overwrite=overwrite)

    @classmethod
    def from_state(cls, header: Header, arrays: Arrays) -> FlameSegmenter:
        """Build a model from the `header` and `arrays` of its file."""
        if header["about"]["method"] == "paper":
            return cls(header["about"])
        if header["columns"] != get_feature_names():
            raise InputError("The model's `columns` differ from this version's features. Upgrade flamelab.")
        expansion = deserialize_expansion(header, arrays)
        return cls(header["about"], PixelClassifier(arrays["centre"], arrays["projection"], expansion))

    def _segment_view(self, image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        view = normalize_image(image, self.feature_config.pixels)
        if self.classifier:
            return resize_mask(self.classifier.segment(view, self.tune_config.threshold), shape)
        return resize_mask(segment_image(view, self.tune_config.paper), shape)

    def _predict_job(self, job: tuple[InputSource, Path | None]) -> Prediction:
        source, output_path = job
        try:
            mask = self.mask_of(source)
        except InputError as error:
            return make_error_prediction(error)
        if output_path:
            write_prediction_image(output_path, mask)
        flame_fraction = int(np.count_nonzero(mask)) / mask.size
        return {"label": "fire" if flame_fraction else "interference", "score": flame_fraction, "error": None}
