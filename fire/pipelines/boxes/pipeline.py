"""The `boxes` pipeline. Each method imports its module, so that prediction loads no training code."""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, override

from fire.io.serialization import Arrays, Header
from fire.pipelines.base import FeaturesByFile, Metadata, Pipeline, ReportInputs, TrainingResult
from fire.pipelines.boxes.config import BoxesConfig
from fire.pipelines.boxes.model import Detection, ObjectDetector
from fire.utils.errors import InputError

if TYPE_CHECKING:
    from fire.datasets.dataset import Dataset
    from fire.evaluation.results import EvaluationResult, ReportSection
    from fire.features.table import FeatureTable


class BoxesPipeline(Pipeline[BoxesConfig, ObjectDetector]):
    """Object detection; see docs/methods/boxes.md."""

    name = "boxes"
    description = "Object detection"
    config_class = BoxesConfig
    default_method = "yolo"
    primary_metric = "map50"
    extra_columns = (("detections", list[Detection]),)
    demo_file_count = 60

    @override
    def generate_dataset(self, directory: Path, file_count: int, seed: int) -> None:
        from fire.datasets.synthetic.boxes import generate_dataset

        generate_dataset(directory, file_count, seed)

    @override
    def load_dataset(self, directory: Path, method: str | None = None) -> Dataset:
        from fire.datasets.annotations import read_box_dataset

        if method:  # fail before the images are read
            _check_deep_extra()
        return read_box_dataset(directory)

    @override
    def resolve_labels(self, dataset: Dataset, config: BoxesConfig, model: ObjectDetector | None) -> Dataset:
        from fire.pipelines.boxes.annotations import check_known_classes

        if model:
            check_known_classes(dataset, model.classes)
        return dataset

    @override
    def describe_training_split(self, dataset: Dataset, config: BoxesConfig) -> Metadata:
        from fire.pipelines.boxes.annotations import describe_training_split

        return describe_training_split(dataset, config.positive)

    @override
    def build_feature_table(
        self, dataset: Dataset, features: FeaturesByFile, config: BoxesConfig, metadata: Metadata
    ) -> FeatureTable:
        from fire.pipelines.boxes.annotations import build_image_table

        return build_image_table(dataset, config.features.image_size, metadata)

    @override
    def fit_model(
        self, features: FeatureTable, config: BoxesConfig, seed: int, metadata: Metadata
    ) -> TrainingResult:
        _check_deep_extra()
        from fire.pipelines.boxes.training import fit_detector

        return fit_detector(features, config.tune, seed, metadata)

    @override
    def restore_model(self, header: Header, arrays: Arrays) -> ObjectDetector:
        return ObjectDetector.from_state(header, arrays)

    @override
    def evaluate_model(
        self,
        model: ObjectDetector,
        dataset: Dataset,
        features: FeatureTable,
        config: BoxesConfig,
        output_directory: Path | None,
    ) -> EvaluationResult:
        from fire.pipelines.boxes.evaluation import evaluate_detector

        return evaluate_detector(model, dataset)

    @override
    def summarize_results(
        self, inputs: ReportInputs[ObjectDetector], output_directory: Path
    ) -> ReportSection:
        from fire.pipelines.boxes.visualization import plot_results

        return plot_results(inputs)


def _check_deep_extra() -> None:
    if not all(map(find_spec, ("torch", "timm"))):
        raise InputError('Training boxes needs the deep extra. In a flamelab clone: pip install ".[deep]"')
