"""Closed-form ridge solvers of the extreme learning machines.

Separate from `fire.models.elm` because mask prediction calls them without importing scikit-learn.
"""

from collections.abc import Callable

import numpy as np

from fire.models.expansion import BLOCK_ENTRIES, Kernel

JITTER = 1e-8  # relative to the mean diagonal; duplicate landmarks make the kernel matrix singular


def solve_exact_weights(gram: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Solve (diag(1 / costs) + gram) W = targets.

    Parameters
    ----------
    gram : ndarray of shape (n_samples, n_samples)
        Kernel matrix; overwritten.
    targets : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Regression targets.
    costs : ndarray of shape (n_samples,)
        Positive per-sample costs.

    Returns
    -------
    ndarray
        Weights W, with the shape of `targets`.
    """
    gram[np.diag_indices_from(gram)] += 1 / costs
    return np.linalg.solve(gram, targets)


def solve_output_weights(
    feature_map: Callable, X: np.ndarray, targets: np.ndarray, costs: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """Minimize sum_i costs_i |feature_map(x_i) W - targets_i|^2 + tr(W' penalty W), block by block.

    Parameters
    ----------
    feature_map : callable
        Maps (n, n_features) samples to (n, n_hidden) activations.
    X : ndarray of shape (n_samples, n_features)
        Training samples.
    targets : ndarray of shape (n_samples, n_outputs)
        Regression targets.
    costs : ndarray of shape (n_samples,)
        Per-sample costs.
    penalty : ndarray of shape (n_hidden, n_hidden)
        Regularization matrix.

    Returns
    -------
    ndarray of shape (n_hidden, n_outputs)
        Weights W.
    """
    normal_matrix, rhs = penalty.astype(float), np.zeros((len(penalty), targets.shape[1]))
    block_size = max(len(penalty), BLOCK_ENTRIES // len(penalty))
    for start in range(0, len(X), block_size):
        sqrt_costs = np.sqrt(costs[start : start + block_size, None], dtype=float)
        activations = feature_map(X[start : start + block_size]) * sqrt_costs
        normal_matrix += activations.T @ activations
        rhs += activations.T @ (targets[start : start + block_size] * sqrt_costs)
    return np.linalg.solve(normal_matrix, rhs)


def solve_landmark_weights(
    kernel: Kernel, landmarks: np.ndarray, X: np.ndarray, targets: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Minimize the kernel ELM objective over expansions on `landmarks` (Nystrom approximation).

    Parameters
    ----------
    kernel : Kernel
        Kernel function.
    landmarks : ndarray of shape (n_landmarks, n_features)
        Kernel centers.
    X, targets, costs : ndarray
        As in `solve_output_weights`.

    Returns
    -------
    ndarray of shape (n_landmarks, n_outputs)
        Expansion weights.
    """
    penalty = kernel(landmarks.astype(float), landmarks.astype(float))
    penalty[np.diag_indices_from(penalty)] += JITTER * max(1.0, penalty.diagonal().mean())
    return solve_output_weights(lambda block: kernel(block, landmarks), X, targets, costs, penalty)
