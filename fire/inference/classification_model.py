"""A trained classification model: feature extraction, classifier and aggregation over time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fire.features.extractor import (
    ExtractionResult,
    FeatureExtractor,
    ImageRequirements,
    PartialInputError,
    extract_sources,
    map_batches,
)
from fire.inference.classifier import Classifier
from fire.inference.image_scan import Classify, classify_images, merge_predictions
from fire.inference.model import Prediction, make_error_prediction
from fire.io.inputs import InputSource, make_input_list
from fire.io.serialization import write_model_file
from fire.utils.errors import InputError, format_list

logger = logging.getLogger(__name__)

MIN_MONOCHROME_FRACTION = 0.2  # of the positive training images, for a model to accept gray input
MAX_MONOCHROME_SATURATION = 0.02

# Maps a video's window start times, their class probabilities and the positive index to its probabilities.
WindowAggregator = Callable[[np.ndarray, np.ndarray, int | None], np.ndarray]


@dataclass(frozen=True)
class ClassificationModel:
    """The `Model` of a classification pipeline.

    Parameters
    ----------
    about : dict
        See `Model.about`.
    feature_names : list of str
        The features that `classifier` was trained on.
    classifier : Classifier
    create_extractor : callable
        Creates the feature extractor on first use, which may load a network.
    aggregator : callable, optional
        For video: combines the windows of a file.
    """

    about: dict[str, Any]
    feature_names: list[str]
    classifier: Classifier
    create_extractor: Callable[[], FeatureExtractor]
    aggregator: WindowAggregator | None = None

    @cached_property
    def extractor(self) -> FeatureExtractor:
        """The feature extractor. A method may gain features at its end, which older models ignore."""
        extractor = self.create_extractor()
        if list(extractor.feature_names[: len(self.feature_names)]) != self.feature_names:
            raise InputError("The model was trained on features that this version lacks. Upgrade flamelab.")
        return extractor

    @cached_property
    def requirements(self) -> ImageRequirements:
        """The extractor's image requirements, relaxed if the model was trained on small or gray images."""
        requirements = self.extractor.requirements or ImageRequirements()
        min_side = requirements.min_side
        if profile := self.about.get("training_images"):
            min_side = min(min_side, int(profile["median_short_side"] * 0.75))
            accepts_gray = profile["monochrome_fraction"] >= MIN_MONOCHROME_FRACTION
        else:  # older model files have no profile, but store the mean of each feature
            preprocessor = self.classifier.preprocessor
            names = np.take(self.feature_names, preprocessor.feature_indices)
            means = dict(zip(names, preprocessor.offset, strict=True))
            accepts_gray = means.get("picture_saturation", 1) <= MAX_MONOCHROME_SATURATION
        needs_color = requirements.needs_color and not accepts_gray
        return replace(requirements, min_side=min_side, needs_color=needs_color)

    def predict(self, sources: Iterable[InputSource]) -> Iterator[Prediction]:
        """Yield a prediction for each path or RGB uint8 array in `sources`, from all of its frames."""
        inputs = make_input_list(sources)
        if not self.aggregator:
            return map_batches(self.predict_images, inputs, "Predicting", self.extractor.batch_size)
        paths = [Path(source) if isinstance(source, str) else source for source in inputs]
        results = extract_sources(self.extractor, paths, "Predicting")
        return chain.from_iterable(self.predict_features([result]) for result in results)

    def predict_images(
        self, sources: Sequence[InputSource], classify: Classify | None = None
    ) -> list[Prediction]:
        """Return the predictions for one batch of images. `classify` replaces the default scoring."""
        classify = classify or (lambda images: self.predict_features(self.extractor.extract_batch(images)))
        positive, batch_size = self.classifier.positive, self.extractor.batch_size
        return classify_images(sources, classify, self.requirements, positive, batch_size)

    def select_views(
        self, paths: Sequence[Path], results: Sequence[ExtractionResult]
    ) -> list[ExtractionResult]:
        """Reduce the `ViewExtractor` result of each of `paths` to the row that determines its prediction.

        A file for which `predict` reports an error keeps its first row, and is named in a warning.
        """
        selected, unassessed_paths = list(results), []
        for index, (path, rows) in enumerate(zip(paths, results, strict=True)):
            if isinstance(rows, InputError):
                continue
            features, is_assessed = rows[:, :-1], rows[0, -1]
            selected[index] = features[:1]
            if len(rows) == 1 and is_assessed:
                continue
            predictions = self.predict_features(list(features[:, None]))
            error = None if is_assessed else "not assessed"
            merged = merge_predictions(predictions, self.classifier.positive, path, error)
            if merged["error"]:
                unassessed_paths.append(path)
            else:
                selected[index] = features[[predictions.index(merged)]]
        if unassessed_paths:
            logger.warning(
                "`predict` reports an error for %d of %d images (such as grayscale or small ones); "
                "they were scored on their first frame:%s",
                len(unassessed_paths),
                len(paths),
                format_list(unassessed_paths),
            )
        return selected

    def predict_features(self, results: Sequence[ExtractionResult]) -> list[Prediction]:
        """Return a prediction for each of the extractor's `results`."""
        results = [self.resolve_partial_result(result) for result in results]
        blocks = [result for result in results if not isinstance(result, InputError)]
        rows = zip(*self.classifier.decode_predictions(self.predict_proba(blocks)), strict=True)
        predictions = (Prediction(label=str(label), score=float(score), error=None) for label, score in rows)
        return [
            make_error_prediction(result) if isinstance(result, InputError) else next(predictions)
            for result in results
        ]

    def predict_proba(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        """Map each file's feature rows in `blocks` to probabilities of shape (file_count, class_count)."""
        classifier = self.classifier
        if not blocks:
            return np.empty((0, len(classifier.classes)))
        if not self.aggregator:
            return classifier.predict_proba(np.concatenate(blocks))
        windows = ((block[:, 0], classifier.predict_proba(block[:, 1:])) for block in blocks)
        return np.array([self.aggregator(*window, classifier.positive_index) for window in windows])

    def resolve_partial_result(self, result: ExtractionResult) -> ExtractionResult:
        """Return the features of a `PartialInputError` if they predict the positive class, else `result`."""
        if not isinstance(result, PartialInputError):
            return result
        (label,), _ = self.classifier.decode_predictions(self.predict_proba([result.features]))
        return result.features if label == self.classifier.positive else result

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model file; `overwrite` allows replacing a file that flamelab did not write."""
        header, arrays = self.classifier.to_state()
        header |= {"about": self.about, "columns": self.feature_names}
        write_model_file(Path(path), header, arrays, overwrite=overwrite)
