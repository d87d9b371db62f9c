"""Calibrate out-of-fold scores as probabilities, and select the decision threshold."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fire.training.config import ThresholdConfig
from fire.utils.errors import InputError


def fit_calibration(scores: np.ndarray, y: np.ndarray, balanced: bool = False) -> tuple[float, np.ndarray]:
    """Fit `softmax(slope * scores + offsets)` to `y` by minimizing the log loss.

    With two classes this is Platt scaling. With more it is temperature scaling: the offsets are 0, so no
    prediction changes.

    Parameters
    ----------
    scores : ndarray of shape (row_count, class_count)
    y : ndarray of shape (row_count,)
        Class indices.
    balanced : bool, default False
        Weight the classes equally.

    Returns
    -------
    slope : float
    offsets : ndarray of shape (class_count,)
    """
    class_count = scores.shape[1]
    class_sizes = np.bincount(y, minlength=class_count)[y]
    # Platt's label smoothing keeps the slope finite when the classes are separable.
    smoothing = 1 / (class_sizes[:, None] + 2)
    targets = np.where(np.eye(class_count, dtype=bool)[y], 1 - smoothing, smoothing / (class_count - 1))
    weights = 1 / class_sizes if balanced else np.ones(len(y))
    targets *= (weights / weights.sum())[:, None]
    scale = float(np.mean(np.ptp(scores, axis=1))) or 1.0
    offset_mask = np.array([0.0, 1.0]) if class_count == 2 else np.zeros(class_count)

    def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(params[0] / scale * scores + params[1] * offset_mask, axis=1)
        residuals = np.exp(log_probabilities) * targets.sum(axis=1, keepdims=True) - targets
        gradient = np.array([(residuals * scores).sum() / scale, (residuals @ offset_mask).sum()])
        return -(targets * log_probabilities).sum(), gradient

    bounds = [(0.01, None), (None, None)]
    slope, offset = minimize(compute_loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return float(slope / scale), offset * offset_mask


def check_threshold_target(target: ThresholdConfig, labels: np.ndarray, positive: str | None) -> int:
    """Return the number of examples needed to measure `target`, or 0 if it sets no rate.

    A rate is measurable if it allows at least one error. A recall of 1 or a false-alarm rate of 0 asks for
    no error on the training data, which any number of examples can show.

    Raises
    ------
    InputError
        If `positive` is None, or `labels` has too few examples of the relevant class.
    """
    if target.recall is not None:
        name, value, error_rate = "recall", target.recall, 1 - target.recall
        kind, count = "positive", np.sum(labels == positive)
    elif target.false_alarm_rate is not None:
        name, value, error_rate = "false_alarm_rate", target.false_alarm_rate, target.false_alarm_rate
        kind, count = "negative", np.sum(labels != positive)
    else:
        return 0
    prefix = f"tune.threshold.{name} (--{name.replace('_', '-')}) is {value:g}"
    if positive is None:
        raise InputError(f"{prefix}, but there is no positive class. Set `positive` (--positive).")
    required_count = math.ceil(1 / error_rate - 1e-6) if error_rate else 1
    if count < required_count:
        raise InputError(
            f"{prefix}, which needs at least {required_count} {kind} training examples to measure, but "
            f"there are {count}. Add examples, choose a less strict rate, or set it to "
            f"{int(name == 'recall')} for no error on the training data."
        )
    return required_count


def select_threshold(scores: np.ndarray, is_positive: np.ndarray, target: ThresholdConfig) -> float | None:
    """Return the threshold at which `scores >= threshold` just meets `target`, or None if it sets no rate.

    `scores` and the boolean `is_positive` have the shape (row_count,).
    """
    if target.recall is not None:
        descending = np.sort(scores[is_positive])[::-1]
        return float(descending[max(0, int(np.ceil(target.recall * len(descending) - 1e-9)) - 1)])
    if target.false_alarm_rate is not None:
        descending = np.sort(scores[~is_positive])[::-1]
        return float(np.nextafter(descending[int(target.false_alarm_rate * len(descending) + 1e-9)], np.inf))
    return None
