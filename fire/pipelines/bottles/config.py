"""The `bottles` section of params.yaml, where each key is documented."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fire.pipelines.base import ClassificationConfig
from fire.training.config import Budget, FoldCount, OptimizerName, SearchConfig
from fire.utils.config import BaseConfig


class FeatureConfig(BaseConfig):
    """`bottles.features`: feature extraction for the method paper."""

    median: Literal[1, 3, 5, 7] = 3
    plane_side: int = Field(10, ge=2, le=48)


class SwarmConfig(BaseConfig):
    """`bottles.tune.pso`: the hyperparameters of particle swarm optimization."""

    particles: int = Field(10, ge=1, le=1000)
    cognitive: float = Field(2.05, ge=0, le=10)
    social: float = Field(2.05, ge=0, le=10)
    first_inertia: float = Field(1.0, ge=0, le=2)
    last_inertia: float = Field(0.6, ge=0, le=2)

    @model_validator(mode="after")
    def _check_constriction(self) -> Self:
        if self.cognitive + self.social <= 4:
            raise ValueError("cognitive + social must be > 4 for the constriction factor")
        return self


class TuneConfig(SearchConfig):
    """`bottles.tune`: PCA, and the search for the SVM's C and gamma."""

    optimizer: OptimizerName = "pso"
    budget: Budget = 100
    folds: FoldCount = 5
    variance: float = Field(0.85, gt=0, le=1)
    pso: SwarmConfig = SwarmConfig()


class CompareConfig(BaseConfig):
    """`bottles.compare`: the comparison of the tuned SVM with an untuned one."""

    untuned_c: float = Field(1.0, gt=0, le=1e6)


class BottlesConfig(ClassificationConfig):
    """The whole section."""

    methods: tuple[Literal["paper", "full"], ...] = ("paper", "full")
    features: FeatureConfig = FeatureConfig()
    tune: TuneConfig = TuneConfig()
    compare: CompareConfig = CompareConfig()
