"""Kernel expansions: the common form of every fitted classifier.

Estimators predict through `KernelExpansion` and model files store it, so this module imports only NumPy.
"""

from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any, Literal

import numpy as np

KernelName = Literal["rbf", "linear", "poly"]
DecisionRule = Literal["largest", "nearest", "pairwise", "density"]

BLOCK_ENTRIES = 1 << 21  # kernel matrix entries per block, which bounds memory for any sample count


def compute_squared_distances(X: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return squared Euclidean distances, shape (n, m), between `X` (n, d) and `points` (m, d)."""
    distances = (-2 * X) @ points.T if len(X) < len(points) else X @ (-2 * points.T)
    distances += np.einsum("ij,ij->i", X, X)[:, None]
    distances += np.einsum("ij,ij->i", points, points)
    return np.maximum(distances, 0, out=distances)


def convert_to_decision(scores: np.ndarray) -> np.ndarray:
    """Convert `scores` (n_samples, n_classes) to `decision_function` output: one column if binary."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


@dataclass(frozen=True)
class Kernel:
    """Kernel function between samples x and points p.

    Parameters
    ----------
    name : {"rbf", "linear", "poly"}, default="rbf"
        exp(-|x - p|^2 / (2 sigma^2)), x.p, or (x.p / sigma^2 + 1)^degree.
    sigma : float, default=1.0
        Bandwidth, in feature units.
    degree : int, default=3
        Degree of the polynomial kernel.
    """

    name: KernelName = "rbf"
    sigma: float = 1.0
    degree: int = 3

    def __call__(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the kernel matrix, shape (n, m), between `X` (n, d) and `points` (m, d)."""
        if self.name == "rbf":
            return self.compute_rbf(compute_squared_distances(X, points))
        products = X @ points.T
        return products if self.name == "linear" else (products / self.sigma**2 + 1) ** self.degree

    def compute_rbf(self, squared_distances: np.ndarray) -> np.ndarray:
        """Apply the RBF kernel elementwise to `squared_distances`."""
        exponent = squared_distances * (-0.5 / self.sigma**2)
        return np.exp(exponent, out=exponent)


@dataclass(frozen=True)
class KernelExpansion:
    """Decision function kernel(X, points) @ weights + bias, with a rule that maps it to class scores.

    Parameters
    ----------
    kernel : Kernel
        Kernel function.
    points : ndarray of shape (n_points, n_features)
        Kernel centers.
    weights : ndarray of shape (n_points, n_outputs)
        Expansion coefficients.
    bias : ndarray of shape (n_outputs,)
        Intercepts.
    rule : {"largest", "nearest", "pairwise", "density"}
        - "largest": one output per class, used as its score (kernel ELM).
        - "nearest": one signed distance per class plane; the score is minus its magnitude (twin SVM).
        - "pairwise": one output per class pair i < j, positive for i; the score is the vote count (SVM).
        - "density": one weighted sum of RBF kernels per class; the score is the log posterior (PNN).
    """

    kernel: Kernel
    points: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    rule: DecisionRule

    def compute_scores(self, X: np.ndarray) -> np.ndarray:
        """Compute the class scores of `X`.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
            Preprocessed samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The predicted class has the highest score.
        """
        block_size = max(1, BLOCK_ENTRIES // max(len(self.points), self.weights.shape[1]))
        starts = range(0, len(X) or 1, block_size)
        return np.concatenate([self._score_block(X[start : start + block_size]) for start in starts])

    def _score_block(self, X: np.ndarray) -> np.ndarray:
        if self.rule == "density":
            distances = compute_squared_distances(X, self.points)
            # Log-sum-exp shift: the densities of distant samples would underflow in every class.
            density = self.kernel.compute_rbf(distances - distances.min(axis=1, keepdims=True)) @ self.weights
            posterior = density / density.sum(axis=1, keepdims=True)
            return np.log(np.maximum(posterior, np.finfo(posterior.dtype).tiny))
        outputs = self.kernel(X, self.points) @ self.weights + self.bias
        if self.rule == "pairwise":
            return _count_votes(outputs)
        return -np.abs(outputs) if self.rule == "nearest" else outputs


def export_svm_expansion(svm: Any) -> KernelExpansion:
    """Convert a fitted scikit-learn RBF `SVC` with a numeric `gamma` to a pairwise `KernelExpansion`."""
    class_slices = [slice(start, end) for start, end in pairwise([0, *np.cumsum(svm.n_support_)])]
    weights = np.zeros((len(svm.support_vectors_), len(svm.intercept_)))
    for pair_index, (i, j) in enumerate(combinations(range(len(class_slices)), 2)):
        weights[class_slices[i], pair_index] = svm.dual_coef_[j - 1, class_slices[i]]
        weights[class_slices[j], pair_index] = svm.dual_coef_[i, class_slices[j]]
    sign = -1 if len(class_slices) == 2 else 1  # scikit-learn's binary output is positive for class 1
    kernel = Kernel("rbf", float((2 * svm.gamma) ** -0.5))
    return KernelExpansion(kernel, svm.support_vectors_, sign * weights, sign * svm.intercept_, "pairwise")


def _count_votes(outputs: np.ndarray) -> np.ndarray:
    """Count one-vs-one votes per class, breaking ties by the summed margins."""
    n_classes = round((1 + np.sqrt(1 + 8 * outputs.shape[1])) / 2)
    positive, negative = (np.eye(n_classes)[indices] for indices in np.triu_indices(n_classes, 1))
    margins = outputs @ (positive - negative)
    if n_classes == 2:
        return margins / 2
    return (outputs > 0) @ positive + (outputs <= 0) @ negative + margins / (3 * (np.abs(margins) + 1))
