"""The `masks` section of params.yaml, where each key is documented."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fire.pipelines.base import PipelineConfig
from fire.utils.config import BaseConfig


class PaperConfig(BaseConfig):
    """`masks.tune.paper`: the clustering and the per-image kernel ELM of the method `paper`."""

    similarity: float = Field(0.9, gt=0.5, lt=1)
    min_clusters: int = Field(4, ge=2, le=32)
    max_clusters: int = Field(8, ge=2, le=32)
    split: Literal["largest_bwp", "best_result"] = "largest_bwp"
    min_heat: float = Field(50, gt=0, le=255)
    samples: int = Field(200, ge=4, le=2000)
    sigma: float = Field(8, gt=0, le=1000)
    c: float = Field(10, gt=0, le=1e6)

    @model_validator(mode="after")
    def _check_cluster_range(self) -> Self:
        if self.min_clusters > self.max_clusters:
            raise ValueError(f"min_clusters ({self.min_clusters}) exceeds max_clusters ({self.max_clusters})")
        return self


class FeatureConfig(BaseConfig):
    """`masks.features`: mask decoding, pixel sampling and augmentation."""

    pixels: int = Field(130_000, ge=1024, le=4_000_000)
    samples: int = Field(200, ge=10, le=10_000)
    variants: int = Field(1, ge=0, le=20)
    flame_value: str | None = Field(None, pattern=r"^(\d{1,5}|\d{1,3}-\d{1,3}|#[0-9a-fA-F]{6}|\p{L}.*)$")


class TuneConfig(BaseConfig):
    """`masks.tune`: the kernel ELM of the method `full`, and the constants of `paper`."""

    paper: PaperConfig = PaperConfig()
    directions: int = Field(16, ge=1, le=64)
    landmarks: int = Field(96, ge=2, le=2000)
    steps: int = Field(6000, ge=1, le=1_000_000)
    noise: float = Field(0.3, ge=0, le=2)
    c: float = Field(1e6, gt=0, le=1e8)
    lookalikes: float = Field(0.25, ge=0, le=10)
    threshold: float = Field(0.39, gt=0, lt=1)


class CompareConfig(BaseConfig):
    """`masks.compare`: region bearings and the paper's comparisons."""

    panorama: Literal["auto", "none", "ring", "strip"] = "auto"
    images: int = Field(40, ge=1, le=100_000)


class MasksConfig(PipelineConfig):
    """The whole section."""

    methods: tuple[Literal["paper", "full"], ...] = ("paper", "full")
    features: FeatureConfig = FeatureConfig()
    tune: TuneConfig = TuneConfig()
    compare: CompareConfig = CompareConfig()
