"""Extreme learning machines: ridge regression on one-hot targets, with random or kernel features."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fire.models.expansion import BLOCK_ENTRIES, Kernel, KernelExpansion, convert_to_decision
from fire.models.ridge import solve_exact_weights, solve_landmark_weights, solve_output_weights
from fire.models.validation import check_integer, check_number, check_sample_weight, encode_labels
from fire.utils.errors import InputError

MAX_HIDDEN_UNITS = 6000
MAX_EXACT_SAMPLES = 6000
AUTO_EXACT_SAMPLES = 3000
AUTO_LANDMARK_COUNT = 1000


class BaseELM(ClassifierMixin, BaseEstimator, ABC):
    """Base class that fits one output per class and predicts the class with the largest output."""

    C: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the output weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 is equivalent to duplicating the sample.

        Returns
        -------
        self
        """
        check_number("C", self.C)
        X, y = validate_data(self, X, y, dtype=np.float64, order="C")
        self.classes_, labels = encode_labels(y)
        weights = check_sample_weight(sample_weight, len(X))
        is_used = weights > 0
        targets = labels[is_used, None] == np.arange(len(self.classes_))
        self._fit_weights(X[is_used], targets.astype(float), self.C * weights[is_used])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the outputs for `X`, shape (n_samples, n_classes), or their difference if binary."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return convert_to_decision(self._compute_outputs(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the largest output for each sample of `X`, shape (n_samples,)."""
        decision = self.decision_function(X)
        return self.classes_[(decision > 0).astype(int) if decision.ndim == 1 else decision.argmax(axis=1)]

    @abstractmethod
    def _fit_weights(self, X: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> None: ...

    @abstractmethod
    def _compute_outputs(self, X: np.ndarray) -> np.ndarray: ...


class ELM(BaseELM):
    """Classify with a random tanh layer on standardized features and ridge output weights.

    This is the extreme learning machine of Huang, Zhu and Siew, used as the baseline for `KernelELM`.

    Parameters
    ----------
    hidden : int, default=100
        Number of hidden units, at most 6000.
    C : float, default=10.0
        Inverse regularization strength.
    random_state : int, RandomState or None, default=0
        Seed of the hidden layer.

    Examples
    --------
    >>> ELM().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]).predict([[0.9, 0.1]])
    array([1])
    """

    def __init__(self, *, hidden: int = 100, C: float = 10.0, random_state: Any = 0) -> None:
        self.hidden = hidden
        self.C = C
        self.random_state = random_state

    def _fit_weights(self, X: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> None:
        check_integer("hidden", self.hidden, high=MAX_HIDDEN_UNITS)
        rng, n_features, penalty = check_random_state(self.random_state), X.shape[1], np.eye(self.hidden)
        mean = np.average(X, 0, costs)
        scale = np.where(np.ptp(X, axis=0) > 0, np.sqrt(np.average((X - mean) ** 2, 0, costs)), 1)
        self.input_weights_ = rng.normal(0, n_features**-0.5, (n_features, self.hidden)) / scale[:, None]
        self.biases_ = rng.uniform(-1, 1, self.hidden) - mean @ self.input_weights_
        self.output_weights_ = solve_output_weights(self._compute_activations, X, targets, costs, penalty)

    def _compute_outputs(self, X: np.ndarray) -> np.ndarray:
        blocks = np.array_split(X, 1 + len(X) * len(self.biases_) // BLOCK_ENTRIES)
        return np.concatenate([self._compute_activations(block) @ self.output_weights_ for block in blocks])

    def _compute_activations(self, X: np.ndarray) -> np.ndarray:
        return np.tanh(X @ self.input_weights_ + self.biases_)


class KernelELM(BaseELM):
    """Classify with the Gaussian kernel ELM, f(x) = K(x, X) (I/C + K(X, X))^-1 T.

    The method is from Huang, Zhou, Ding and Zhang. Its outputs equal those of
    `KernelRidge(alpha=1 / C, kernel="rbf", gamma=1 / (2 * sigma**2))`. Standardize the features first.

    Parameters
    ----------
    C : float, default=10.0
        Inverse regularization strength.
    sigma : float or "scale", default="scale"
        Kernel bandwidth. "scale" is sqrt(sum of the feature variances / 2).
    landmarks : int, "auto" or None, default="auto"
        Number of random samples used as kernel centers. None uses all samples, at most 6000. "auto"
        uses all samples up to 3000, and 1000 landmarks above that.
    random_state : int, RandomState or None, default=0
        Seed of the landmark sampling.

    Attributes
    ----------
    expansion_ : KernelExpansion
        Fitted decision function.

    Examples
    --------
    >>> KernelELM().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]).predict([[0.9, 0.1]])
    array([1])
    """

    integer_parameters = ("landmarks",)  # see `fire.search.space.SearchSpace`

    def __init__(
        self, *, C: float = 10.0, sigma: float | str = "scale", landmarks: Any = "auto", random_state: Any = 0
    ) -> None:
        self.C = C
        self.sigma = sigma
        self.landmarks = landmarks
        self.random_state = random_state

    def _fit_weights(self, X: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> None:
        kernel = Kernel("rbf", self._resolve_sigma(X, costs))
        if (n_landmarks := self._resolve_landmark_count(len(X))) < len(X):
            points = X[check_random_state(self.random_state).choice(len(X), n_landmarks, replace=False)]
            weights = solve_landmark_weights(kernel, points, X, targets, costs)
        else:
            points, weights = X, solve_exact_weights(kernel(X, X), targets, costs)
        self.expansion_ = KernelExpansion(kernel, points, weights, np.zeros(targets.shape[1]), "largest")

    def _compute_outputs(self, X: np.ndarray) -> np.ndarray:
        return self.expansion_.compute_scores(X)

    def _resolve_sigma(self, X: np.ndarray, costs: np.ndarray) -> float:
        if self.sigma != "scale":
            check_number("sigma", self.sigma)
            return float(self.sigma)
        variances = np.average((X - np.average(X, 0, costs)) ** 2, 0, costs)
        return float(np.sqrt(variances.sum() / 2)) if np.ptp(X, axis=0).any() else 1.0

    def _resolve_landmark_count(self, n_samples: int) -> int:
        if isinstance(self.landmarks, str) and self.landmarks == "auto":
            return n_samples if n_samples <= AUTO_EXACT_SAMPLES else AUTO_LANDMARK_COUNT
        if self.landmarks is not None:
            check_integer("landmarks", self.landmarks, high=MAX_EXACT_SAMPLES)
            return self.landmarks
        if n_samples > MAX_EXACT_SAMPLES:
            message = f"landmarks=None supports at most {MAX_EXACT_SAMPLES:,} samples, got {n_samples:,}."
            raise InputError(f"{message} Use landmarks='auto'.")
        return n_samples
