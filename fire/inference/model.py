"""The interface of a trained model, and its result."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypedDict, runtime_checkable

import numpy as np

from fire.io.inputs import InputSource


class Prediction(TypedDict):
    """The label and score of one input, or else the reason why it has neither."""

    label: str | None
    score: float | None
    error: str | None


def make_error_prediction(error: object) -> Prediction:
    """Return the prediction of an input that has no label because of `error`."""
    return Prediction(label=None, score=None, error=str(error))


class Model(Protocol):
    """A trained model of any pipeline."""

    @property
    def about(self) -> dict[str, Any]:
        """The metadata: `pipeline`, `method`, `features`, `params`, `seed`, `version` and data provenance."""

    def predict(self, sources: Iterable[InputSource]) -> Iterator[Prediction]:
        """Yield a prediction for each path or RGB uint8 array of shape (height, width, 3) in `sources`."""

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model file; `overwrite` allows replacing a file that flamelab did not write."""


@runtime_checkable
class SegmentationModel(Model, Protocol):
    """A model that also predicts masks."""

    def predict(
        self, sources: Iterable[InputSource], masks: Sequence[Path] | None = None
    ) -> Iterator[Prediction]:
        """Yield a prediction for each of `sources`, and write its mask to the matching path in `masks`."""

    def segment(self, image: np.ndarray, shape: tuple[int, int] | None = None) -> np.ndarray:
        """Return the boolean mask of the RGB uint8 `image`, resized to `shape` (height, width) if given."""

    def mask_of(self, source: InputSource) -> np.ndarray:
        """Return the boolean mask of a path or an RGB uint8 array, at its size."""
