"""The `masks` pipeline. Each method imports its module, so that prediction loads no training code."""

from __future__ import annotations  # Prefect inspects signatures, with names imported only for typing

from pathlib import Path
from typing import TYPE_CHECKING, override

from fire.io.serialization import Arrays, Header
from fire.pipelines.base import FeaturesByFile, Metadata, Pipeline, ReportInputs, TrainingResult
from fire.pipelines.masks.config import MasksConfig

if TYPE_CHECKING:
    from fire.datasets.dataset import Dataset
    from fire.evaluation.results import EvaluationResult, ReportSection
    from fire.features.table import FeatureTable
    from fire.pipelines.masks.model import FlameSegmenter

    Inputs = ReportInputs[FlameSegmenter]


class MasksPipeline(Pipeline[MasksConfig, "FlameSegmenter"]):
    """Flame segmentation; see docs/methods/masks.md."""

    name = "masks"
    description = "Flame segmentation"
    config_class = MasksConfig
    primary_metric = "mean_iou"
    training_free_methods = ("paper",)
    demo_file_count, min_demo_file_count = 24, 6

    @override
    def generate_dataset(self, directory: Path, file_count: int, seed: int) -> None:
        from fire.datasets.synthetic.masks import generate_dataset

        generate_dataset(directory, file_count, seed)

    @override
    def load_dataset(self, directory: Path, method: str | None = None) -> Dataset:
        from fire.datasets.annotations.segments import read_segmentation_dataset
        from fire.datasets.dataset import read_mask_dataset

        if method in self.training_free_methods:
            return read_mask_dataset(directory, require_masks=False)
        return read_segmentation_dataset(directory)

    @override
    def resolve_labels(self, dataset: Dataset, config: MasksConfig, model: FlameSegmenter | None) -> Dataset:
        from fire.pipelines.masks.sampling import assign_flame_value

        return assign_flame_value(dataset, config.features.flame_value)

    @override
    def build_feature_table(
        self, dataset: Dataset, features: FeaturesByFile, config: MasksConfig, metadata: Metadata
    ) -> FeatureTable:
        from fire.pipelines.masks.sampling import build_pixel_table

        return build_pixel_table(dataset, config.features, metadata)

    @override
    def fit_model(
        self, features: FeatureTable, config: MasksConfig, seed: int, metadata: Metadata
    ) -> TrainingResult:
        from fire.pipelines.masks.training import fit_segmenter

        return fit_segmenter(features, config.tune, seed, metadata)

    @override
    def restore_model(self, header: Header, arrays: Arrays) -> FlameSegmenter:
        from fire.pipelines.masks.model import FlameSegmenter

        return FlameSegmenter.from_state(header, arrays)

    @override
    def evaluate_model(
        self,
        model: FlameSegmenter,
        dataset: Dataset,
        features: FeatureTable,
        config: MasksConfig,
        output_directory: Path | None,
    ) -> EvaluationResult:
        from fire.pipelines.masks.evaluation import evaluate_segmenter

        mask_directory = output_directory and output_directory / "masks" / features.method
        return evaluate_segmenter(model, dataset, mask_directory, config.compare.panorama)

    @override
    def summarize_results(self, inputs: Inputs, output_directory: Path) -> ReportSection:
        from fire.evaluation.plots import plot_curves
        from fire.evaluation.results import ReportSection
        from fire.pipelines.masks.visualization import plot_ranked_overlays

        dataset, figures = inputs.dataset.select(inputs.dataset.manifest["split"] == "test"), {}
        for method, result in inputs.results.items():
            predictions, directory = result.tables["predictions"], output_directory / "masks" / method
            figures[f"overlays-{method}"] = plot_ranked_overlays(method, dataset, predictions, directory)
            if len(losses := inputs.tuning_tables[method]["loss"].set_index("step")["loss"]):
                figures["convergence"] = plot_curves({method: losses}, "Kernel learning", "step", "loss")
        return ReportSection(figures=figures)

    @override
    def compare_methods(self, inputs: Inputs, config: MasksConfig, seed: int) -> ReportSection:
        from fire.pipelines.masks.comparison import compare_methods

        dataset = inputs.dataset.select(inputs.dataset.manifest["split"] == "test")
        return compare_methods(dataset, inputs.models, config.compare, seed)
