"""The `boxes` section of params.yaml, where each key is documented."""

from typing import Literal

from pydantic import Field

from fire.pipelines.base import PipelineConfig
from fire.utils.config import BaseConfig


class FeatureConfig(BaseConfig):
    """`boxes.features`: the network's input."""

    image_size: int = Field(416, ge=64, le=1280, multiple_of=32)


class TuneConfig(BaseConfig):
    """`boxes.tune`: training, and the thresholds that the model predicts with."""

    base: str | None = Field(None, min_length=1)
    epochs: int = Field(15, ge=1, le=10**4)
    min_steps: int = Field(200, ge=1, le=10**7)
    batch_size: int = Field(16, ge=2, le=1024)
    learning_rate: float = Field(0.002, gt=0, le=0.1)
    image_threshold: float = Field(0.5, gt=0, lt=1)
    box_threshold: float = Field(0.25, gt=0, lt=1)


class BoxesConfig(PipelineConfig):
    """The `boxes` section. Without `methods`, the workflow skips the pipeline."""

    allows_no_methods = True

    methods: tuple[Literal["yolo", "fast_rcnn"], ...] = ()
    positive: str | None = None
    features: FeatureConfig = FeatureConfig()
    tune: TuneConfig = TuneConfig()
