"""The `clips` section of params.yaml, where each key is documented."""

from typing import Literal

from pydantic import Field

from fire.pipelines.base import ClassificationConfig
from fire.training.config import Budget, FoldCount, Rate, SearchConfig, ThresholdConfig
from fire.utils.config import BaseConfig

Method = Literal["paper", "full"]


class FeatureConfig(BaseConfig):
    """`clips.features`: the color thresholds of the candidate region."""

    brightness: int = Field(220, ge=0, le=255)
    warmth: int = Field(100, ge=0, le=255)


class DiscretizeConfig(BaseConfig):
    """`clips.discretize`: the bins of the decision table."""

    bins: int = Field(2, ge=2, le=64)
    cuts: dict[str, tuple[float, ...]] = Field({})


class ReductSearchConfig(BaseConfig):
    """`clips.tune.genetic` and `clips.compare.genetic`: the genetic algorithm that finds a reduct."""

    population: int = Field(50, ge=2, le=2000)
    generations: int = Field(100, ge=0, le=100_000)
    crossover: tuple[Rate, Rate] = (0.85, 0.6)
    mutation: tuple[Rate, Rate] = (0.1, 0.01)
    prune_distance: float = Field(1.8, ge=0, le=100)


class TuneConfig(SearchConfig):
    """`clips.tune`: the reduct, and the search for the SVM's C and gamma."""

    budget: Budget = 30
    folds: FoldCount = 5
    genetic: ReductSearchConfig = ReductSearchConfig()
    reduce: tuple[Method, ...] = ("paper",)
    discretised: bool = False
    max_windows: int = Field(3000, ge=100, le=100_000)
    threshold: ThresholdConfig = ThresholdConfig()


class CompareConfig(BaseConfig):
    """`clips.compare`: the paper's comparison of four feature subsets."""

    fixed: tuple[str, ...] = Field(("circularity", "corners", "area_change"), min_length=1)
    beta: Rate = 0.7
    genetic: ReductSearchConfig = ReductSearchConfig()
    budget: Budget = 9
    folds: FoldCount = 3


class ClipsConfig(ClassificationConfig):
    """The whole section."""

    methods: tuple[Method, ...] = ("paper", "full")
    positive: str | None = "fire"
    features: FeatureConfig = FeatureConfig()
    discretize: DiscretizeConfig = DiscretizeConfig()
    tune: TuneConfig = TuneConfig()
    compare: CompareConfig = CompareConfig()
