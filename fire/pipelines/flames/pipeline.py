"""The `flames` pipeline. Each method imports its module, so that prediction loads no training code."""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

from pathlib import Path
from typing import TYPE_CHECKING, override

from fire.pipelines.base import ClassificationPipeline, Metadata, ReportInputs
from fire.pipelines.flames.config import FlamesConfig

if TYPE_CHECKING:
    from fire.datasets.dataset import Dataset
    from fire.evaluation.results import ReportSection
    from fire.features.extractor import FeatureExtractor
    from fire.features.table import FeatureTable
    from fire.inference.classification_model import ClassificationModel
    from fire.training.tuning import FitResult


class FlamesPipeline(ClassificationPipeline[FlamesConfig]):
    """Fire or interference, in an image; see docs/methods/flames.md."""

    name = "flames"
    description = "Fire or interference, in an image"
    config_class = FlamesConfig
    has_compare_stage = True
    demo_file_count = 160

    @override
    def generate_dataset(self, directory: Path, file_count: int, seed: int) -> None:
        from fire.datasets.synthetic.flames import generate_dataset

        generate_dataset(directory, file_count, seed)

    @override
    def create_extractor(self, method: str, config: FlamesConfig) -> FeatureExtractor:
        from fire.pipelines.flames.features import create_extractor

        return create_extractor(method, config.features)

    @override
    def fit_classifier(self, features: FeatureTable, config: FlamesConfig, seed: int) -> FitResult:
        from fire.pipelines.flames.training import fit_classifier

        return fit_classifier(features, config, seed)

    @override
    def compare_methods(
        self, inputs: ReportInputs[ClassificationModel], config: FlamesConfig, seed: int
    ) -> ReportSection:
        from fire.pipelines.flames.comparison import compare_methods

        features, dataset = dict(inputs.features), inputs.dataset
        for network in config.compare.networks:
            if network not in features:
                metadata = next(iter(features.values())).metadata | {"method": network}
                network_config = self.restore_config(metadata)
                _, by_file = self.compute_features(dataset, network, network_config, None)
                features[network] = self.build_feature_table(dataset, by_file, network_config, metadata)
        return compare_methods(features, config.compare, seed)

    @override
    def describe_training_split(self, dataset: Dataset, config: FlamesConfig) -> Metadata:
        from fire.inference.image_scan import profile_training_images

        metadata, manifest = super().describe_training_split(dataset, config), dataset.manifest
        is_positive = (manifest["label"] == metadata["positive"]) | (not metadata["positive"])
        paths = dataset.select(manifest["split"].isin(["train", "val"]) & is_positive).get_paths()
        return metadata | {"training_images": profile_training_images(paths)}
