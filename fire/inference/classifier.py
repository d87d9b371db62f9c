"""A fitted classifier as plain arrays, so that prediction needs no scikit-learn."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fire.io.serialization import Arrays, Header
from fire.models.expansion import Kernel, KernelExpansion

BLOCK_ROW_COUNT = 2048  # transformed at a time, so that a wide table is never copied whole
# The fields of `Preprocessor`, and their keys in a model file.
PREPROCESSOR_KEYS = {
    "feature_indices": "picked",
    "bin_edges": "cuts",
    "offset": "centre",
    "scale": "scale",
    "projection": "projection",
}


@dataclass(frozen=True)
class Preprocessor:
    """Select, bin, scale and project features, in that order.

    Parameters
    ----------
    feature_indices : ndarray of shape (selected_count,)
        The columns to keep.
    offset, scale : ndarray of shape (selected_count,)
        Each value becomes `(value - offset) / scale`.
    projection : ndarray of shape (selected_count, component_count), optional
    bin_edges : ndarray of shape (selected_count, max_edge_count), optional
        Padded with infinity. A value is replaced by the count of edges below it.
    """

    feature_indices: np.ndarray
    offset: np.ndarray
    scale: np.ndarray
    projection: np.ndarray | None = None
    bin_edges: np.ndarray | None = None

    @classmethod
    def fit_standardizer(cls, X: np.ndarray, feature_indices: np.ndarray | None = None) -> Preprocessor:
        """Scale the columns `feature_indices` of `X` (default: all) to zero mean and unit variance."""
        feature_indices = np.arange(X.shape[1]) if feature_indices is None else np.asarray(feature_indices)
        X = X[:, feature_indices]
        mean, std = X.mean(axis=0, dtype=float), X.std(axis=0, dtype=float)
        return cls(feature_indices, mean, np.where(std > 1e-7 * np.abs(mean), std, 1.0))

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Map `X` of shape (row_count, feature_count) to float64 of shape (row_count, output_count)."""
        output = np.empty((len(X), len(self.scale) if self.projection is None else self.projection.shape[1]))
        for start in range(0, len(X), BLOCK_ROW_COUNT):
            block = X[start : start + BLOCK_ROW_COUNT, self.feature_indices].astype(float)
            if self.bin_edges is not None:
                block = (block[:, :, None] > self.bin_edges).sum(axis=2, dtype=float)
            block -= self.offset
            block /= self.scale
            output[start : start + len(block)] = block if self.projection is None else block @ self.projection
        return output


@dataclass(frozen=True)
class Classifier:
    """A preprocessor, a kernel expansion and its calibration.

    Parameters
    ----------
    classes : list of str
        The class names, sorted.
    positive : str or None
        The class whose probability is the score.
    preprocessor : Preprocessor
    expansion : KernelExpansion
    slope : float
    offsets : ndarray of shape (class_count,)
        The probabilities are `softmax(slope * scores + offsets)`.
    threshold : float, optional
        The minimum probability at which `positive` is predicted. By default the most probable class is.
    """

    classes: list[str]
    positive: str | None
    preprocessor: Preprocessor
    expansion: KernelExpansion
    slope: float
    offsets: np.ndarray
    threshold: float | None = None

    @property
    def positive_index(self) -> int | None:
        """The index of `positive` in `classes`."""
        return None if self.positive is None else self.classes.index(self.positive)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Map `X` of shape (row_count, feature_count) to probabilities of shape (row_count, class_count)."""
        scores = self.expansion.compute_scores(self.preprocessor.transform(X))
        return softmax(self.slope * scores + self.offsets)

    def decode_predictions(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label, and the probability of `positive` or else of that label."""
        if (positive_index := self.positive_index) is None:
            return np.array(self.classes)[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        scores, ranks = probabilities[:, positive_index], probabilities.copy()
        if self.threshold is not None:
            ranks[:, positive_index] = np.where(scores >= self.threshold, np.inf, -np.inf)
        return np.array(self.classes)[ranks.argmax(axis=1)], scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the label of each row of `X`."""
        return self.decode_predictions(self.predict_proba(X))[0]

    def to_state(self) -> tuple[Header, Arrays]:
        """Return the header entries and arrays of the model file."""
        header, arrays = serialize_expansion(self.expansion)
        header |= {name: getattr(self, name) for name in ("classes", "positive", "slope", "threshold")}
        fields = vars(self.preprocessor).items()
        arrays |= {PREPROCESSOR_KEYS[name]: array for name, array in fields if array is not None}
        return header, arrays | {"offsets": self.offsets}

    @classmethod
    def from_state(cls, header: Header, arrays: Arrays) -> Classifier:
        """Invert `to_state`."""
        # The pretrained models are stored in half precision, which is too coarse to compute in.
        arrays = {
            key: array.astype(float) if array.dtype == np.float16 else array for key, array in arrays.items()
        }
        fields: dict[str, Any] = {name: arrays.get(key) for name, key in PREPROCESSOR_KEYS.items()}
        return cls(
            preprocessor=Preprocessor(**fields),
            expansion=deserialize_expansion(header, arrays),
            offsets=arrays["offsets"],
            **{name: header[name] for name in ("classes", "positive", "slope", "threshold")},
        )


def softmax(logits: np.ndarray) -> np.ndarray:
    """Compute the softmax of each row of `logits`."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def serialize_expansion(expansion: KernelExpansion) -> tuple[Header, Arrays]:
    """Return the header entries and arrays that store `expansion` in a model file."""
    arrays = {name: getattr(expansion, name) for name in ("points", "weights", "bias")}
    return {"kernel": asdict(expansion.kernel), "rule": expansion.rule}, arrays


def deserialize_expansion(header: Header, arrays: Arrays) -> KernelExpansion:
    """Invert `serialize_expansion`."""
    points, weights, bias = (arrays[name] for name in ("points", "weights", "bias"))
    return KernelExpansion(Kernel(**header["kernel"]), points, weights, bias, header["rule"])
