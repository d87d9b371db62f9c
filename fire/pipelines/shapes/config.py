"""The `shapes` section of params.yaml, where each key is documented."""

from typing import Literal

from pydantic import Field

from fire.pipelines.base import ClassificationConfig
from fire.training.config import Budget, FoldCount, OptimizerName, Rate, SearchConfig
from fire.utils.config import BaseConfig


class FeatureConfig(BaseConfig):
    """`shapes.features`: feature extraction."""

    side: int = Field(96, ge=32, le=512)
    canny: int = Field(300, ge=1, le=1000)
    median: Literal[1, 3, 5, 7] = 3
    zernike_degree: int = Field(16, ge=2, le=24)
    gradient_cells: int = Field(6, ge=1, le=16)


class SelectionConfig(BaseConfig):
    """`shapes.tune.ga` and `shapes.compare.ga`: feature selection by a genetic algorithm."""

    population: int = Field(30, ge=2, le=2000)
    generations: int = Field(50, ge=0, le=10_000)
    crossover: tuple[Rate, Rate] = (0.85, 0.6)
    mutation: tuple[Rate, Rate] = (0.1, 0.05)
    tent_peak: float = Field(0.7, gt=0.5, lt=1)
    overlap: bool = True


class TuneConfig(SearchConfig):
    """`shapes.tune`: PCA, feature selection and the classifier."""

    optimizer: OptimizerName = "pso"
    budget: Budget = 20
    folds: FoldCount = 5
    variance: float = Field(0.99, gt=0, le=1)
    ga: SelectionConfig = SelectionConfig()
    classifier: Literal["auto", "pnn", "svm"] = "auto"
    upright: bool = False


class CompareConfig(BaseConfig):
    """`shapes.compare`: the paper's comparison of seven feature sets."""

    variance: float = Field(0.99, gt=0, le=1)
    ga: SelectionConfig = SelectionConfig()
    svm_c: float = Field(32.0, gt=0, le=1e6)


class ShapesConfig(ClassificationConfig):
    """The whole section."""

    methods: tuple[Literal["paper", "full"], ...] = ("paper", "full")
    features: FeatureConfig = FeatureConfig()
    tune: TuneConfig = TuneConfig()
    compare: CompareConfig = CompareConfig()
