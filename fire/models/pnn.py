"""Probabilistic neural network (Specht, 1990): Bayes' rule on one Parzen density per class."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fire.models.expansion import BLOCK_ENTRIES, Kernel, KernelExpansion, compute_squared_distances
from fire.models.validation import check_choice, check_number, encode_labels

SIGMA_GRID = 2.0 ** np.arange(2, -3.5, -0.5)  # in units of the median nearest-neighbor distance
MAX_VALIDATION_SAMPLES = 500  # keeps the leave-one-out time linear in the sample count


class PNN(ClassifierMixin, BaseEstimator):
    """Classify by the class prior times the mean Gaussian kernel to the samples of the class.

    Standardize the features first.

    Parameters
    ----------
    sigma : float or "auto", default="auto"
        Kernel bandwidth. "auto" minimizes the leave-one-out Brier score.
    priors : {"empirical", "uniform"}, default="empirical"
        Class priors; "empirical" uses the training class frequencies.

    Attributes
    ----------
    sigma_ : float
        Bandwidth used.
    expansion_ : KernelExpansion
        Fitted decision function.

    Examples
    --------
    >>> PNN(sigma=1.0).fit([[0], [2]], ["near", "far"]).predict_proba([[0], [1], [1e6]]).round(3).tolist()
    [[0.119, 0.881], [0.5, 0.5], [1.0, 0.0]]
    """

    def __init__(self, *, sigma: float | str = "auto", priors: str = "empirical") -> None:
        self.sigma = sigma
        self.priors = priors

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the class densities to `X` (n_samples, n_features) and labels `y` (n_samples,)."""
        check_choice("priors", self.priors, ("empirical", "uniform"))
        if self.sigma != "auto":
            check_number("sigma", self.sigma)
        X, y = validate_data(self, X, y, dtype=np.float64, order="C", copy=True)
        self.classes_, labels = encode_labels(y)
        n_classes = len(self.classes_)
        one_hot = labels[:, None] == np.arange(n_classes)
        weights = one_hot / (len(X) if self.priors == "empirical" else np.bincount(labels) * n_classes)
        self.sigma_ = _select_sigma(X, one_hot, weights) if self.sigma == "auto" else float(self.sigma)
        kernel = Kernel("rbf", self.sigma_)
        self.expansion_ = KernelExpansion(kernel, X, weights, np.zeros(n_classes), "density")
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log posterior probabilities of `X`, shape (n_samples, n_classes)."""
        check_is_fitted(self)
        return self.expansion_.compute_scores(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior probabilities of `X`, shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class for each sample of `X`, shape (n_samples,)."""
        class_indices = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


def _select_sigma(X: np.ndarray, one_hot: np.ndarray, weights: np.ndarray) -> float:
    """Return the bandwidth with the lowest leave-one-out Brier score."""
    indices = np.linspace(0, len(X) - 1, min(len(X), MAX_VALIDATION_SAMPLES)).astype(int)
    blocks = np.array_split(indices, min(len(indices), 1 + len(indices) * len(X) // BLOCK_ENTRIES))
    tolerance = 1e-12 * np.square(X).sum(axis=1).mean()

    def compute_distances(block: np.ndarray) -> np.ndarray:
        distances = compute_squared_distances(X[block], X)
        distances[distances <= tolerance] = np.inf  # duplicates would favor the smallest bandwidth
        return distances

    nearest_distances = [compute_distances(block).min(axis=1) for block in blocks]
    if not np.isfinite(np.concatenate(nearest_distances)).all():
        return 1.0  # all samples are identical
    sigmas = SIGMA_GRID * np.sqrt(np.median(np.concatenate(nearest_distances)))
    losses = np.zeros(len(sigmas))
    for block, min_distances in zip(blocks, nearest_distances, strict=True):
        shifted_distances = compute_distances(block) - min_distances[:, None]
        for index, sigma in enumerate(sigmas):
            density = Kernel("rbf", sigma).compute_rbf(shifted_distances) @ weights
            losses[index] += np.square(density / density.sum(axis=1, keepdims=True) - one_hot[block]).sum()
    return float(sigmas[losses.argmin()])
