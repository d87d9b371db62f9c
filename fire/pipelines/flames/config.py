"""The `flames` section of params.yaml, where each key is documented."""

from typing import Literal, get_args

from pydantic import Field

from fire.pipelines.base import ClassificationConfig
from fire.training.config import Budget, FoldCount, OptimizerName, SearchConfig, ThresholdConfig
from fire.utils.config import BaseConfig


class FeatureConfig(BaseConfig):
    """`flames.features`: feature extraction."""

    grey_levels: int = Field(16, ge=2, le=256)


class TuneConfig(SearchConfig):
    """`flames.tune`: the search for the twin SVM's c1, c2 and sigma."""

    budget: Budget = 60
    whitening: float = Field(0.5, ge=0, le=1)
    ridge: float = Field(0.125, gt=0, le=1000)
    landmarks: int = Field(1000, ge=10, le=6000)
    threshold: ThresholdConfig = ThresholdConfig()


class CompareConfig(BaseConfig):
    """`flames.compare`: the paper's comparison of optimizers."""

    optimizers: tuple[OptimizerName, ...] = Field(get_args(OptimizerName), min_length=1)
    features: Literal["paper", "full", "hybrid", "deep"] = "paper"
    runs: int = Field(3, ge=1, le=100)
    budget: Budget = 60
    folds: FoldCount = 3
    networks: tuple[Literal["vgg16", "deep"], ...] = ()


class FlamesConfig(ClassificationConfig):
    """The whole section."""

    methods: tuple[Literal["paper", "full", "hybrid", "deep", "vgg16"], ...] = ("paper", "full")
    positive: str | None = "fire"
    features: FeatureConfig = FeatureConfig()
    tune: TuneConfig = TuneConfig()
    compare: CompareConfig = CompareConfig()
