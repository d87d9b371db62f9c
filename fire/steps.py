"""The one path from a dataset to a model and its metrics, for the API, the CLI and the stages."""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fire.datasets.dataset import Dataset
from fire.datasets.validation import (
    assign_splits,
    check_unreadable_files,
    compute_provenance,
    select_evaluation_files,
    validate_dataset,
)
from fire.features.table import FeatureTable
from fire.pipelines.base import Pipeline, PipelineConfig, TrainingResult
from fire.utils.version import __version__

if TYPE_CHECKING:
    from fire.evaluation.results import EvaluationResult
    from fire.inference.model import Model

type AnyPipeline = Pipeline[Any, Any]


@dataclass(frozen=True)
class DatasetOptions:
    """How a dataset is checked and split.

    Parameters
    ----------
    test_size : float, default 0
        The fraction to hold out if the dataset has no test split of its own.
    seed : int, default 0
        The seed of that split.
    skip_unreadable : bool, default False
        Skip unreadable files instead of raising `InputError`.
    model : Model, optional
        Prepare the dataset for evaluating this model: its test split, or else all of it, becomes test data.
    """

    test_size: float = 0.0
    seed: int = 0
    skip_unreadable: bool = False
    model: Model | None = None


def prepare_dataset(
    pipeline: AnyPipeline, dataset: Dataset, config: PipelineConfig, options: DatasetOptions
) -> Dataset:
    """Check the labels of `dataset`, hash and decode its files, and group related ones."""
    dataset = pipeline.resolve_labels(dataset, config, options.model)
    has_images = pipeline.media_type == "image"
    dataset = validate_dataset(select_evaluation_files(dataset) if options.model else dataset, has_images)
    if has_images and not options.skip_unreadable:  # fail early; a video is first decoded for its features
        check_unreadable_files(dataset, False)
    return dataset


def extract_features(
    pipeline: AnyPipeline, dataset: Dataset, config: PipelineConfig, options: DatasetOptions
) -> tuple[Dataset, dict[str, FeatureTable]]:
    """Compute the features of each of `config.methods`, and split the prepared `dataset`.

    The split comes last, because extraction can find more unreadable files. All methods share it.
    """
    features = {}
    for method in config.methods:
        dataset, features[method] = pipeline.compute_features(dataset, method, config, options.model)
    check_unreadable_files(dataset, options.skip_unreadable)
    metadata: dict[str, Any] = {
        "pipeline": pipeline.name,
        "features": config.features.model_dump(mode="json"),
    }
    if options.model:
        splits = dataset.manifest["error"].map(lambda error: "unused" if error else "test")
        dataset = Dataset(dataset.directory, dataset.manifest.assign(split=splits))
    else:
        dataset = assign_splits(dataset, options.test_size, options.seed)
        metadata |= pipeline.describe_training_split(dataset, config) | compute_provenance(dataset)
    return dataset, {
        method: pipeline.build_feature_table(
            dataset, features.pop(method), config, metadata | {"method": method}
        )
        for method in config.methods
    }


def train_model(
    pipeline: AnyPipeline, features: FeatureTable, config: PipelineConfig, seed: int
) -> TrainingResult:
    """Train a model on the rows of `features` outside the test split."""
    params = {name: getattr(config, name).model_dump(mode="json") for name in pipeline.training_sections}
    metadata = features.metadata | {"params": params, "seed": seed, "version": __version__}
    return pipeline.fit_model(features.select_training(), config, seed, metadata)


def evaluate_model(
    pipeline: AnyPipeline,
    model: Model,
    dataset: Dataset,
    features: FeatureTable,
    config: PipelineConfig,
    output_directory: Path | None = None,
) -> EvaluationResult:
    """Evaluate `model` on the test split; with `output_directory`, also produce the report's inputs."""
    test_dataset = dataset.select(dataset.manifest["split"] == "test")
    return pipeline.evaluate_model(model, test_dataset, features.select_test(), config, output_directory)
