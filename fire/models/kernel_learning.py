"""Learn the input projection and the landmarks of a Gaussian kernel by gradient descent.

An isotropic kernel spends landmarks on irrelevant features. With a learned projection, a few dozen
landmarks in about 12 dimensions suffice, so that pixels can be scored in real time.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fire.models.expansion import Kernel, KernelExpansion
from fire.models.ridge import solve_landmark_weights

KERNEL_BATCH_SIZE = 256
LEARNING_RATE = 0.01
WARM_UP_STEPS = 50
PROJECTION_DECAY = 5e-4
WEIGHT_DECAY = 1e-4
MIN_CURVATURE = 0.1  # bounds the Newton target of a confidently misclassified sample
UNIT_KERNEL = Kernel("rbf", 1.0)  # the projection absorbs the bandwidth


class TunedKernel(NamedTuple):
    """Result of `tune_kernel`.

    Attributes
    ----------
    projection : ndarray of shape (n_features, n_components)
        Linear map applied before the kernel.
    expansion : KernelExpansion
        Maps projected samples to half the log-odds.
    losses : ndarray of shape (n_steps,)
        Logistic loss of each batch.
    """

    projection: np.ndarray
    expansion: KernelExpansion
    losses: np.ndarray


def tune_kernel(
    X: np.ndarray,
    y: np.ndarray,
    probabilities: np.ndarray,
    *,
    n_components: int,
    n_landmarks: int,
    n_steps: int,
    noise_std: float,
    seed: int,
) -> TunedKernel:
    """Minimize the logistic loss over the projection, landmarks and weights with Adam.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features), float32
        Standardized samples.
    y : ndarray of shape (n_samples,)
        Labels, -1 or 1.
    probabilities : ndarray of shape (n_samples,)
        Sampling probabilities, which sum to 1.
    n_components, n_landmarks, n_steps : int
        Numbers of projected dimensions, kernel centers and gradient steps.
    noise_std : float
        Standard deviation of the Gaussian noise added to every feature as regularization.
    seed : int
        Seed of the initialization, batches and noise.

    Returns
    -------
    TunedKernel
    """
    rng, n_features, batch_size = np.random.default_rng(seed), X.shape[1], KERNEL_BATCH_SIZE
    initial_std = 1.5 / np.sqrt(n_features * n_components)
    projection = rng.normal(0, initial_std, (n_features, n_components)).astype("f4")
    points = X[rng.choice(len(X), n_landmarks, p=probabilities)] @ projection
    weights, bias = np.zeros(n_landmarks, "f4"), np.zeros(1, "f4")
    parameters = (projection, points, weights, bias)
    adam_state = [(parameter, np.zeros_like(parameter), np.zeros_like(parameter)) for parameter in parameters]
    # Precomputed: sampling noise for each batch would take longer than the gradient step.
    noise = noise_std * rng.standard_normal((64 * batch_size, n_features), np.float32)
    losses, cdf = np.empty(n_steps), probabilities.cumsum()[:-1]
    for step in range(n_steps):
        indices, start = np.searchsorted(cdf, rng.random(batch_size)), rng.integers(len(noise) - batch_size)
        X_batch = X[indices] + noise[start : start + batch_size]
        X_projected = X_batch @ projection
        activations = UNIT_KERNEL(X_projected, points)
        outputs = activations @ weights + bias
        losses[step] = np.logaddexp(0, -2 * outputs * y[indices]).mean()
        errors = (np.tanh(outputs) - y[indices]) / batch_size
        deltas = activations * errors[:, None] * weights
        input_gradient = deltas @ points - deltas.sum(axis=1)[:, None] * X_projected
        gradients = (
            X_batch.T @ input_gradient + PROJECTION_DECAY * projection,
            deltas.T @ X_projected - deltas.sum(axis=0)[:, None] * points,
            errors @ activations + WEIGHT_DECAY * weights,
            errors.sum(keepdims=True),
        )
        learning_rate = LEARNING_RATE * (1 - step / n_steps) * min(1, (step + 1) / WARM_UP_STEPS)
        for (parameter, first_moment, second_moment), gradient in zip(adam_state, gradients, strict=True):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient**2 - second_moment)
            parameter -= learning_rate * first_moment / (np.sqrt(second_moment) + 1e-8)
    expansion = KernelExpansion(UNIT_KERNEL, points, weights[:, None], bias, "largest")
    return TunedKernel(projection, expansion, losses)


def refit_output_weights(
    expansion: KernelExpansion, X: np.ndarray, y: np.ndarray, costs: np.ndarray
) -> KernelExpansion:
    """Refit the weights of `expansion` on all samples with the closed-form kernel ELM solution.

    The targets and costs are those of one Newton step on the logistic loss, so samples that `expansion`
    classifies correctly with a large margin have little effect on the boundary.

    Parameters
    ----------
    expansion : KernelExpansion
        Initial expansion, from `tune_kernel`.
    X : ndarray of shape (n_samples, n_components)
        Projected samples.
    y, costs : ndarray of shape (n_samples,)
        Labels (-1 or 1) and per-sample costs.

    Returns
    -------
    KernelExpansion
        Copy of `expansion` with new float32 weights.
    """
    outputs = expansion.compute_scores(X)[:, 0]
    y_pred = np.tanh(outputs)
    curvature = np.maximum(1 - y_pred**2, MIN_CURVATURE)
    targets = (outputs + (y - y_pred) / curvature - expansion.bias)[:, None]
    weights = solve_landmark_weights(expansion.kernel, expansion.points, X, targets, costs * curvature)
    return replace(expansion, weights=weights.astype(np.float32))
