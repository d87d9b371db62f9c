"""Classify images as fire or interference with a cascade of pretrained models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fire.features.extractor import ExtractionResult
from fire.inference.classification_model import ClassificationModel
from fire.inference.model import Prediction
from fire.networks import large, mobilenet
from fire.networks.imagenet import resize_to_input
from fire.pipelines.registry import load_model
from fire.utils.errors import InputError, format_suggestion

PRETRAINED_DIRECTORY = Path(__file__).parent / "models"
METHODS = ("full", "deep")
CANDIDATE_SCORE = 0.05  # the minimum first-stage score for the second stage to run
CANDLE_HALVING_PROBABILITY = 0.2  # halves the odds of fire; 1% of real fires reach this candle probability


def get_pretrained_path(name: str, directory: Path = PRETRAINED_DIRECTORY) -> Path:
    """Return the path of model `name`: flames-hybrid, flames-deep, clips-full or masks-full."""
    return directory / f"{name}.safetensors"


@cache
def load_pretrained_model(name: str) -> Any:
    """Load the pretrained model `name`, once per process."""
    return load_model(get_pretrained_path(name))


def check_method(method: str) -> None:
    """Raise `InputError` if `method` is unknown, or needs the deep extra and that is not installed."""
    if method not in METHODS:
        raise InputError(f"Unknown detection method {method!r}. {format_suggestion(method, METHODS)}")
    if method == "deep":
        large.check_deep_extra()


def resolve_model_names(method: str) -> tuple[str, ...]:
    """Return the pretrained model names for `method`, first stage first.

    Raises `WeightsUnavailableError` if the weights of a network that they need cannot be obtained.
    """
    check_method(method)
    mobilenet.load_network()
    if method != "deep":
        return ("flames-hybrid",)
    large.fetch_dino_files()
    return ("flames-hybrid", "flames-deep")


def classify_sources(sources: Sequence[Path | np.ndarray], model_names: Sequence[str]) -> list[Prediction]:
    """Return a prediction for each path or RGB uint8 array, by the one or two stages in `model_names`."""
    first_stage, *later_stages = map(load_pretrained_model, model_names)

    def classify_batch(images: Iterable[np.ndarray]) -> list[Prediction]:
        if not later_stages:
            return apply_cascade(first_stage, first_stage.extractor.extract_batch(images), None)
        (second_stage,), network_inputs = later_stages, []

        def record_inputs() -> Iterator[np.ndarray]:
            for image in images:
                network_inputs.append(resize_to_input(image))  # the full-size images could exhaust memory
                yield image

        def classify_candidates(indices: list[int]) -> list[Prediction]:
            results = second_stage.extractor.extract_batch(network_inputs[index] for index in indices)
            return second_stage.predict_features(results)

        results = first_stage.extractor.extract_batch(record_inputs())
        return apply_cascade(first_stage, results, classify_candidates)

    return first_stage.predict_images(sources, classify_batch)


def apply_cascade(
    first_stage: ClassificationModel,
    results: Sequence[ExtractionResult],
    classify_candidates: Callable[[list[int]], list[Prediction]] | None,
) -> list[Prediction]:
    """Return a prediction for each of `results`, with the odds of fire lowered for probable candles.

    Parameters
    ----------
    first_stage : ClassificationModel
    results : sequence of ndarray of shape (1, feature_count) or InputError
        The output of the extractor of `first_stage`.
    classify_candidates : callable or None
        The second stage. Maps the indices of the `results` that reach `CANDIDATE_SCORE` to predictions.
    """
    predictions = first_stage.predict_features(results)
    if classify_candidates:
        indices = [index for index, row in enumerate(predictions) if (row["score"] or 0) >= CANDIDATE_SCORE]
        for index, prediction in zip(indices, classify_candidates(indices), strict=True):
            predictions[index] = prediction
    if "candle" in first_stage.feature_names:
        candle_index = first_stage.feature_names.index("candle")
        for index, result in enumerate(results):
            if isinstance(result, np.ndarray) and (score := predictions[index]["score"]) is not None:
                predictions[index] = _apply_candle_penalty(score, float(result[0, candle_index]))
    return predictions


def _apply_candle_penalty(score: float, candle_probability: float) -> Prediction:
    """Lower the odds of `score`; ImageNet has about a thousand candles, and the fire datasets have three."""
    negative_weight = (1 - score) * (1 + (candle_probability / CANDLE_HALVING_PROBABILITY) ** 4)
    label = "fire" if score >= negative_weight else "interference"
    return Prediction(label=label, score=score / (score + negative_weight), error=None)
