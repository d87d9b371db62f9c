"""The `shapes` pipeline. Each method imports its module, so that prediction loads no training code."""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

from pathlib import Path
from typing import TYPE_CHECKING, override

from fire.pipelines.base import ClassificationPipeline, ReportInputs
from fire.pipelines.shapes.config import ShapesConfig

if TYPE_CHECKING:
    from fire.evaluation.results import ReportSection
    from fire.features.extractor import FeatureExtractor
    from fire.features.table import FeatureTable
    from fire.inference.classification_model import ClassificationModel
    from fire.training.tuning import FitResult


class ShapesPipeline(ClassificationPipeline[ShapesConfig]):
    """Object class, from an image or a silhouette; see docs/methods/shapes.md."""

    name = "shapes"
    description = "Object class, from an image or a silhouette"
    config_class = ShapesConfig

    @override
    def generate_dataset(self, directory: Path, file_count: int, seed: int) -> None:
        from fire.datasets.synthetic.shapes import generate_dataset

        generate_dataset(directory, file_count, seed)

    @override
    def create_extractor(self, method: str, config: ShapesConfig) -> FeatureExtractor:
        from fire.pipelines.shapes.features import create_extractor

        return create_extractor(method, config.features)

    @override
    def fit_classifier(self, features: FeatureTable, config: ShapesConfig, seed: int) -> FitResult:
        from fire.pipelines.shapes.training import fit_classifier

        return fit_classifier(features, config, seed)

    @override
    def compare_methods(
        self, inputs: ReportInputs[ClassificationModel], config: ShapesConfig, seed: int
    ) -> ReportSection:
        from fire.pipelines.shapes.comparison import compare_methods

        return compare_methods(inputs.features, inputs.models, config.compare, seed)
