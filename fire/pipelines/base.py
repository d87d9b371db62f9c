"""The interface that every pipeline implements, and its implementation for classification.

Prediction imports this module, so pandas, scikit-learn and Matplotlib are imported where they are used.
"""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args, override

import numpy as np
from pydantic import field_validator

from fire.features.extractor import ExtractionResult, FeatureExtractor, PartialInputError
from fire.io.images import read_image
from fire.io.media_types import VIDEO_SUFFIXES
from fire.utils.config import BaseConfig, validate_config
from fire.utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fire.datasets.dataset import Dataset
    from fire.evaluation.results import EvaluationResult, ReportSection
    from fire.features.table import FeatureTable
    from fire.inference.classification_model import ClassificationModel, WindowAggregator
    from fire.inference.classifier import Classifier
    from fire.inference.model import Model
    from fire.io.serialization import Arrays, Header
    from fire.training.tuning import FitResult

logger = logging.getLogger(__name__)

type Metadata = dict[str, Any]
type FeaturesByFile = dict[str, np.ndarray]


class PipelineConfig(BaseConfig):
    """A pipeline's section of params.yaml. A subclass lists its methods as `tuple[Literal[...], ...]`."""

    allows_no_methods: ClassVar[bool] = False

    methods: tuple[str, ...]
    features: BaseConfig = BaseConfig()
    tune: BaseConfig = BaseConfig()

    @field_validator("methods")
    @classmethod
    def _check_methods(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        if not (methods or cls.allows_no_methods) or len(set(methods)) < len(methods):
            raise ValueError("list at least one method, and each only once")
        return methods


class ClassificationConfig(PipelineConfig):
    """Adds `positive`, the class whose probability is the score."""

    positive: str | None = None


@dataclass(frozen=True)
class TrainingResult:
    """A trained model, and the tables of its tuning by name."""

    model: Model
    tables: dict[str, pd.DataFrame]


@dataclass(frozen=True)
class ReportInputs[ModelT]:
    """The dataset and, by method, what the stages produced. The compare stage has only `features`."""

    dataset: Dataset
    features: dict[str, FeatureTable]
    models: dict[str, ModelT] = field(default_factory=dict)
    results: dict[str, EvaluationResult] = field(default_factory=dict)
    tuning_tables: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)

    def concat_tables(self, name: str) -> pd.DataFrame:
        """Concatenate the table `name` of all results, with a leading column `method`."""
        import pandas as pd

        tables = {method: result.tables[name] for method, result in self.results.items()}
        return pd.concat(tables, names=["method"]).reset_index(level="method").reset_index(drop=True)


class Pipeline[ConfigT: PipelineConfig, ModelT: Model](ABC):
    """A task, with its dataset layout, methods, training and evaluation. `fire.steps` calls the methods.

    Attributes
    ----------
    name, description : str
        The key in the registry and in params.yaml, and the heading in the report.
    config_class : type
        The schema of the pipeline's section of params.yaml.
    media_type : {"image", "video"}
    default_method : str
        The method that `train` uses if none is given.
    extra_columns : tuple of (str, type)
        The columns of `predict` after file, label, score and error.
    primary_metric : str
        The metric that leads the report.
    training_sections : tuple of str
        The config sections that `fit_model` reads; a model records them.
    training_free_methods : tuple of str
        Methods that learn nothing from the dataset.
    has_compare_stage : bool
        Whether `compare_methods` runs in its own stage rather than in the evaluate stage.
    demo_file_count, min_demo_file_count : int
        The default and the minimum of `demo.<name>` in params.yaml.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    config_class: type[ConfigT]
    media_type: ClassVar[Literal["image", "video"]] = "image"
    default_method: ClassVar[str] = "full"
    extra_columns: ClassVar[tuple[tuple[str, type], ...]] = ()
    primary_metric: ClassVar[str]
    training_sections: ClassVar[tuple[str, ...]] = ("tune",)
    training_free_methods: ClassVar[tuple[str, ...]] = ()
    has_compare_stage: ClassVar[bool] = False
    demo_file_count: ClassVar[int] = 90
    min_demo_file_count: ClassVar[int] = 12

    @property
    def methods(self) -> tuple[str, ...]:
        """All methods that the config accepts."""
        return get_args(get_args(self.config_class.model_fields["methods"].annotation)[0])

    def restore_config(self, metadata: Metadata) -> ConfigT:
        """Return the default config with the `method` and `features` of a model's `metadata`."""
        values = {"methods": [metadata["method"]], "features": metadata["features"]}
        return validate_config(self.config_class, values, self.name)

    @abstractmethod
    def generate_dataset(self, directory: Path, file_count: int, seed: int) -> None:
        """Write a synthetic dataset of `file_count` files to `directory`."""

    @abstractmethod
    def load_dataset(self, directory: Path, method: str | None = None) -> Dataset:
        """List the files and annotations in `directory`; for training only `method`, if it is given."""

    @abstractmethod
    def resolve_labels(self, dataset: Dataset, config: ConfigT, model: ModelT | None) -> Dataset:
        """Check the annotations of `dataset` for training, or map them to those of `model` for evaluation."""

    def compute_features(
        self, dataset: Dataset, method: str, config: ConfigT, model: ModelT | None
    ) -> tuple[Dataset, FeaturesByFile]:
        """Compute the features that do not depend on the split, and record errors in the returned dataset."""
        return dataset, {}

    def describe_training_split(self, dataset: Dataset, config: ConfigT) -> Metadata:
        """Check that `dataset` suffices for training, and return metadata about it for the model."""
        return {}

    @abstractmethod
    def build_feature_table(
        self, dataset: Dataset, features: FeaturesByFile, config: ConfigT, metadata: Metadata
    ) -> FeatureTable:
        """Build the table of `metadata["method"]` from the split `dataset` and `compute_features`."""

    def discretize_features(self, features: FeatureTable, config: ConfigT) -> dict[str, pd.DataFrame]:
        """Return the tables of the discretize stage, if the pipeline has one."""
        return {}

    @abstractmethod
    def fit_model(
        self, features: FeatureTable, config: ConfigT, seed: int, metadata: Metadata
    ) -> TrainingResult:
        """Train a model on all rows of `features`; `metadata` becomes its `about`."""

    @abstractmethod
    def restore_model(self, header: Header, arrays: Arrays) -> ModelT:
        """Build a model from the content of its file."""

    @abstractmethod
    def evaluate_model(
        self,
        model: ModelT,
        dataset: Dataset,
        features: FeatureTable,
        config: ConfigT,
        output_directory: Path | None,
    ) -> EvaluationResult:
        """Evaluate `model` on all of `dataset`; with `output_directory`, also produce the report's inputs."""

    @abstractmethod
    def summarize_results(self, inputs: ReportInputs[ModelT], output_directory: Path) -> ReportSection:
        """Build the report's tables and plots from the evaluation results."""

    def compare_methods(self, inputs: ReportInputs[ModelT], config: ConfigT, seed: int) -> ReportSection:
        """Reproduce the paper's comparison."""
        from fire.evaluation.results import ReportSection

        return ReportSection()


class ClassificationPipeline[ConfigT: ClassificationConfig](Pipeline[ConfigT, "ClassificationModel"]):
    """A pipeline that assigns a class to each file. A subclass provides features and a classifier."""

    primary_metric = "accuracy"

    @abstractmethod
    def create_extractor(self, method: str, config: ConfigT) -> FeatureExtractor:
        """Create the feature extractor of `method` from `config.features`."""

    @abstractmethod
    def fit_classifier(self, features: FeatureTable, config: ConfigT, seed: int) -> FitResult:
        """Tune, fit and calibrate a classifier on all rows of `features`."""

    def get_aggregator(self) -> WindowAggregator | None:
        """Return the function that combines a video's windows."""
        return None

    def read_preview(self, path: Path, size: int) -> np.ndarray:
        """Return an RGB image of the file `path` whose longest side may be reduced to `size`."""
        return read_image(path, size)

    @override
    def load_dataset(self, directory: Path, method: str | None = None) -> Dataset:
        from fire.datasets.annotations.labels import read_classification_dataset
        from fire.datasets.dataset import read_labelled_dataset

        if self.media_type == "video":
            return read_labelled_dataset(directory, VIDEO_SUFFIXES)
        return read_classification_dataset(directory, self.config_class.model_fields["positive"].default)

    @override
    def resolve_labels(self, dataset: Dataset, config: ConfigT, model: ClassificationModel | None) -> Dataset:
        from fire.datasets.annotations.labels import assign_labels
        from fire.datasets.validation import (
            check_classes,
            map_labels,
            resolve_positive_class,
            select_evaluation_files,
        )

        if model:
            classes = list(model.classifier.classes)
            dataset = assign_labels(select_evaluation_files(dataset), model.classifier.positive, classes)
            return map_labels(dataset, classes)
        dataset = assign_labels(dataset, config.positive)
        check_classes(dataset, splits=("", "train", "val", "test"))
        resolve_positive_class(config.positive, dataset)
        return dataset

    @override
    def compute_features(
        self, dataset: Dataset, method: str, config: ConfigT, model: ClassificationModel | None
    ) -> tuple[Dataset, FeaturesByFile]:
        from fire.datasets.validation import record_errors
        from fire.features.cache import extract_cached, make_cache_key
        from fire.inference.image_scan import ViewExtractor

        rows = dataset.manifest[dataset.manifest["error"] == ""]
        paths = [dataset.directory / file for file in rows["file"]]
        extractor = model.extractor if model else self.create_extractor(method, config)
        key_parts: list[object] = [method, config.features.model_dump_json()]
        if model and not model.aggregator:  # evaluate every frame and tile, as `predict` does
            extractor = ViewExtractor(extractor, model.requirements, model.classifier.positive)
            key_parts += [model.requirements.min_side, model.requirements.needs_color, extractor.positive]
        cache_key = make_cache_key(type(self).__module__, *key_parts)
        results = extract_cached(extractor, cache_key, paths, rows["sha256"].tolist(), f"Features ({method})")
        if model and not model.aggregator:
            results = model.select_views(paths, results)
        else:
            results = list(map(model.resolve_partial_result if model else _accept_partial_result, results))
        errors = {
            index: result
            for index, result in zip(rows.index, results, strict=True)
            if isinstance(result, InputError)
        }
        by_file = zip(rows["file"], results, strict=True)
        return record_errors(dataset, errors), {
            file: result for file, result in by_file if isinstance(result, np.ndarray)
        }

    @override
    def describe_training_split(self, dataset: Dataset, config: ConfigT) -> Metadata:
        from fire.datasets.validation import check_classes, resolve_positive_class

        check_classes(dataset)
        return {"positive": resolve_positive_class(config.positive, dataset)}

    @override
    def build_feature_table(
        self, dataset: Dataset, features: FeaturesByFile, config: ConfigT, metadata: Metadata
    ) -> FeatureTable:
        from fire.features.table import FeatureTable

        extractor = self.create_extractor(metadata["method"], config)
        rows = dataset.manifest.loc[
            dataset.manifest["split"] != "unused", ["file", "label", "group", "split"]
        ]
        blocks = [features[file] for file in rows["file"]]
        index = rows.loc[rows.index.repeat(list(map(len, blocks)))].reset_index(drop=True)
        values = np.concatenate(blocks)
        if extractor.is_windowed:
            index, values = index.assign(start=values[:, 0].astype(float).round(3)), values[:, 1:]
        return FeatureTable(index, list(extractor.feature_names), values, metadata)

    @override
    def fit_model(
        self, features: FeatureTable, config: ConfigT, seed: int, metadata: Metadata
    ) -> TrainingResult:
        classifier, tables = self.fit_classifier(features, config, seed)
        return TrainingResult(self.build_model(metadata, features.feature_names, classifier), tables)

    @override
    def restore_model(self, header: Header, arrays: Arrays) -> ClassificationModel:
        from fire.inference.classifier import Classifier

        return self.build_model(header["about"], header["columns"], Classifier.from_state(header, arrays))

    def build_model(
        self, metadata: Metadata, feature_names: list[str], classifier: Classifier
    ) -> ClassificationModel:
        """Combine `classifier` with the extractor of the method and feature config in `metadata`."""
        from fire.inference.classification_model import ClassificationModel

        create_extractor = partial(self.create_extractor, metadata["method"], self.restore_config(metadata))
        return ClassificationModel(
            metadata, feature_names, classifier, create_extractor, self.get_aggregator()
        )

    @override
    def evaluate_model(
        self,
        model: ClassificationModel,
        dataset: Dataset,
        features: FeatureTable,
        config: ConfigT,
        output_directory: Path | None,
    ) -> EvaluationResult:
        from fire.evaluation.classification import collect_worst_errors, evaluate_classifier

        result = evaluate_classifier(model, features)
        if output_directory:
            result.tables["mistakes"] = collect_worst_errors(
                result.tables["predictions"], dataset.directory, self.read_preview
            )
        return result

    @override
    def summarize_results(
        self, inputs: ReportInputs[ClassificationModel], output_directory: Path
    ) -> ReportSection:
        from fire.evaluation.plots import summarize_predictions

        classifier = next(iter(inputs.models.values())).classifier
        searches = {
            method: tables["search"] for method, tables in inputs.tuning_tables.items() if "search" in tables
        }
        return summarize_predictions(
            inputs.concat_tables("predictions"), classifier.classes, classifier.positive, searches
        )


def _accept_partial_result(result: ExtractionResult) -> ExtractionResult:
    """Train on the windows of a video that could be scored; its label does not depend on the others."""
    if isinstance(result, PartialInputError):
        logger.warning("%s; the scored windows are used.", result)
        return result.features
    return result
