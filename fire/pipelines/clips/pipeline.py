"""The `clips` pipeline. Each method imports its module, so that prediction loads no training code."""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

from pathlib import Path
from typing import TYPE_CHECKING, override

import numpy as np

from fire.pipelines.base import ClassificationPipeline, ReportInputs
from fire.pipelines.clips.config import ClipsConfig

if TYPE_CHECKING:
    import pandas as pd

    from fire.evaluation.results import ReportSection
    from fire.features.extractor import FeatureExtractor
    from fire.features.table import FeatureTable
    from fire.inference.classification_model import ClassificationModel, WindowAggregator
    from fire.training.tuning import FitResult


class ClipsPipeline(ClassificationPipeline[ClipsConfig]):
    """Fire or interference, in a video; see docs/methods/clips.md."""

    name = "clips"
    description = "Fire or interference, in a video"
    config_class = ClipsConfig
    media_type = "video"
    training_sections = ("discretize", "tune")
    demo_file_count = 16

    @override
    def generate_dataset(self, directory: Path, file_count: int, seed: int) -> None:
        from fire.datasets.synthetic.clips import generate_dataset

        generate_dataset(directory, file_count, seed)

    @override
    def create_extractor(self, method: str, config: ClipsConfig) -> FeatureExtractor:
        from fire.pipelines.clips.features import create_extractor

        return create_extractor(method, config.features)

    @override
    def fit_classifier(self, features: FeatureTable, config: ClipsConfig, seed: int) -> FitResult:
        from fire.pipelines.clips.training import fit_classifier

        return fit_classifier(features, config, seed)

    @override
    def compare_methods(
        self, inputs: ReportInputs[ClassificationModel], config: ClipsConfig, seed: int
    ) -> ReportSection:
        from fire.pipelines.clips.comparison import compare_methods

        return compare_methods(inputs.features, config, seed)

    @override
    def get_aggregator(self) -> WindowAggregator:
        from fire.pipelines.clips.smoothing import aggregate_windows

        return aggregate_windows

    @override
    def read_preview(self, path: Path, size: int) -> np.ndarray:
        from fire.io.video import read_frames

        return next(read_frames(path)).to_rgb(size)

    @override
    def discretize_features(self, features: FeatureTable, config: ClipsConfig) -> dict[str, pd.DataFrame]:
        from fire.pipelines.clips.discretization import build_decision_tables

        return build_decision_tables(features, config.discretize)
