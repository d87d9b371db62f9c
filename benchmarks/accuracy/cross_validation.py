"""Cross-validate a pipeline's training, on original and on transformed images."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from fire import steps
from fire.datasets.splits import make_group_folds
from fire.features.table import FeatureTable
from fire.inference.classification_model import ClassificationModel
from fire.io.images import read_image
from fire.pipelines.base import PipelineConfig
from fire.pipelines.registry import get_pipeline

Transform = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class Fold(NamedTuple):
    model: ClassificationModel
    training: FeatureTable
    test: FeatureTable


def extract_features(name: str, directory: Path, method: str) -> FeatureTable:
    """Extract the features of the dataset in `directory` with the default config of the pipeline `name`."""
    pipeline, options = get_pipeline(name), steps.DatasetOptions()
    config = pipeline.config_class(methods=(method,))
    dataset = steps.prepare_dataset(pipeline, pipeline.load_dataset(directory), config, options)
    return steps.extract_features(pipeline, dataset, config, options)[1][method]


def fit_model(features: FeatureTable, seed: int, config: PipelineConfig | None = None) -> ClassificationModel:
    """Train on all rows of `features`, regardless of their split; `config` defaults to the pipeline's."""
    pipeline = get_pipeline(features.metadata["pipeline"])
    result = pipeline.fit_model(features, config or pipeline.config_class(), seed, features.metadata)
    return cast(ClassificationModel, result.model)


def train_folds(features: FeatureTable, seed: int, grouped: bool = True) -> Iterator[Fold]:
    """Yield five folds with the default config; unless `grouped`, the split ignores the groups."""
    groups = features.groups if grouped else np.arange(len(features.groups))
    for train_indices, test_indices in make_group_folds(features.labels, groups, 5, seed):
        training = features.select(train_indices)
        yield Fold(fit_model(training, seed), training, features.select(test_indices))


def compute_accuracy(folds: list[Fold]) -> float:
    is_correct = [model.classifier.predict(test.values) == test.labels for model, _, test in folds]
    return float(np.concatenate(is_correct).mean())


def compute_transformed_accuracy(transform: Transform, folds: list[Fold], directory: Path) -> float:
    """Compute the accuracy on the test images of `folds` in `directory`, after `transform`."""
    rng, is_correct = np.random.default_rng(0), []
    for model, _, test in folds:
        images = [transform(read_image(directory / file), rng) for file in test.index["file"]]
        is_correct.extend(test.labels == [prediction["label"] for prediction in model.predict(images)])
    return float(np.mean(is_correct))
