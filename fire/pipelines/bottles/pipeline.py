"""The `bottles` pipeline. Each method imports its module, so that prediction loads no training code."""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

from pathlib import Path
from typing import TYPE_CHECKING, override

from fire.pipelines.base import ClassificationPipeline, ReportInputs
from fire.pipelines.bottles.config import BottlesConfig

if TYPE_CHECKING:
    from fire.evaluation.results import ReportSection
    from fire.features.extractor import FeatureExtractor
    from fire.features.table import FeatureTable
    from fire.inference.classification_model import ClassificationModel
    from fire.training.tuning import FitResult


class BottlesPipeline(ClassificationPipeline[BottlesConfig]):
    """Bottle color; see docs/methods/bottles.md."""

    name = "bottles"
    description = "Bottle color"
    config_class = BottlesConfig

    @override
    def generate_dataset(self, directory: Path, file_count: int, seed: int) -> None:
        from fire.datasets.synthetic.bottles import generate_dataset

        generate_dataset(directory, file_count, seed)

    @override
    def create_extractor(self, method: str, config: BottlesConfig) -> FeatureExtractor:
        from fire.pipelines.bottles.features import create_extractor

        return create_extractor(method, config.features)

    @override
    def fit_classifier(self, features: FeatureTable, config: BottlesConfig, seed: int) -> FitResult:
        from fire.pipelines.bottles.training import fit_classifier

        return fit_classifier(features, config, seed)

    @override
    def compare_methods(
        self, inputs: ReportInputs[ClassificationModel], config: BottlesConfig, seed: int
    ) -> ReportSection:
        from fire.pipelines.bottles.comparison import compare_methods

        return compare_methods(inputs.features, inputs.models, config)
