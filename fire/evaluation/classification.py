"""Evaluate a classification model on a feature table."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from fire.evaluation.metrics import compute_classification_metrics, compute_confidence_interval
from fire.evaluation.results import EvaluationResult
from fire.features.table import FeatureTable
from fire.inference.classification_model import ClassificationModel
from fire.inference.classifier import Classifier
from fire.io.images import encode_image

MAX_ERROR_COUNT = 12
THUMBNAIL_SIZE = 200  # pixels


def evaluate_classifier(model: ClassificationModel, features: FeatureTable) -> EvaluationResult:
    """Evaluate `model` on `features`: by file in `predictions`, and for video also by row in `windows`."""
    probabilities = model.classifier.predict_proba(features.values)
    by_row = _score_rows(model.classifier, features.index, probabilities)
    if not model.aggregator:
        return by_row
    file_rows = features.index.groupby("file", sort=False).indices.values()
    starts, positive_index = features.index["start"].to_numpy(), model.classifier.positive_index
    by_file = _score_rows(
        model.classifier,
        features.index.iloc[[rows[0] for rows in file_rows]].drop(columns="start"),
        np.array([model.aggregator(starts[rows], probabilities[rows], positive_index) for rows in file_rows]),
    )
    tables = by_file.tables | {"windows": by_row.tables["predictions"]}
    return EvaluationResult(by_file.metrics | {"windows": by_row.metrics}, tables)


def _score_rows(classifier: Classifier, index: pd.DataFrame, probabilities: np.ndarray) -> EvaluationResult:
    y_true, (y_pred, scores) = index["label"].to_numpy(str), classifier.decode_predictions(probabilities)
    metrics = compute_classification_metrics(
        y_true, y_pred, probabilities, classifier.classes, classifier.positive
    )
    low, high = compute_confidence_interval(y_true == y_pred, index["group"].to_numpy())
    true_probability = probabilities[np.arange(len(y_true)), np.searchsorted(classifier.classes, y_true)]
    predictions = index.assign(
        predicted=y_pred, score=scores, correct=y_true == y_pred, true_probability=true_probability
    )
    metrics |= {"accuracy_low": low, "accuracy_high": high, "count": len(y_true)}
    return EvaluationResult(metrics, {"predictions": predictions})


def collect_worst_errors(
    predictions: pd.DataFrame, dataset_directory: Path, read_preview: Callable[[Path, int], np.ndarray]
) -> pd.DataFrame:
    """Return the most confident errors in `predictions`, each with a thumbnail in `jpeg`.

    `read_preview` takes a file and the minimum length of its longest side.
    """

    def encode_thumbnail(file: str) -> bytes:
        image = Image.fromarray(read_preview(dataset_directory / file, THUMBNAIL_SIZE))
        image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
        return encode_image(np.asarray(image), ".jpg")

    errors = predictions[~predictions["correct"]].sort_values(["true_probability", "file"])[:MAX_ERROR_COUNT]
    thumbnails = pd.array(list(map(encode_thumbnail, errors["file"])), pd.ArrowDtype(pa.binary()))
    return errors[["file", "label", "predicted", "score"]].assign(jpeg=thumbnails)
