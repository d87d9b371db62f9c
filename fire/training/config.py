"""Sections of params.yaml that several pipelines share."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fire.utils.config import BaseConfig

OptimizerName = Literal["iafsa", "afsa", "pso", "ga", "foa", "gso", "grid", "random"]
Budget = Annotated[int, Field(ge=1, le=1_000_000)]
FoldCount = Annotated[int, Field(ge=2, le=100)]
Rate = Annotated[float, Field(ge=0, le=1)]


class SearchConfig(BaseConfig):
    """A hyperparameter search of `budget` evaluations, each a cross-validation over `folds` folds."""

    optimizer: OptimizerName = "iafsa"
    budget: Budget = 200
    folds: FoldCount = 10


class ThresholdConfig(BaseConfig):
    """The cross-validated recall or false alarm rate that sets the decision threshold."""

    recall: float | None = Field(None, gt=0, le=1)
    false_alarm_rate: float | None = Field(None, ge=0, lt=1)

    @model_validator(mode="after")
    def _check_single_target(self) -> Self:
        if self.recall is not None and self.false_alarm_rate is not None:
            raise ValueError("set recall or false_alarm_rate, not both")
        return self
