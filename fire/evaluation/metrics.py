"""Classification metrics and confidence intervals.

They are computed with NumPy, since importing scikit-learn takes longer than a small evaluation.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit


def compute_classification_metrics(
    y_true: np.ndarray, y_pred: np.ndarray, y_score: np.ndarray, classes: Sequence[str], positive: str | None
) -> dict[str, Any]:
    """Compute accuracy, balanced accuracy, precision, recall, F1 and ROC AUC; undefined values are None.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (row_count,)
        The true and the predicted class names.
    y_score : ndarray of shape (row_count, class_count)
        A score for each of `classes`.
    classes : sequence of str
    positive : str or None
        The class for precision, recall, F1, AUC and `false_alarm_rate`. None gives macro averages.
    """
    present_classes = [name for name in classes if (y_true == name).any()]
    scored_classes = [positive] if positive else present_classes
    true_counts = np.array([np.sum(y_true == name) for name in scored_classes])
    predicted_counts = np.array([np.sum(y_pred == name) for name in scored_classes])
    true_positives = np.array([np.sum(y_pred[y_true == name] == name) for name in scored_classes])
    areas = [
        _compute_roc_auc(y_true == name, y_score[:, classes.index(name)])
        for name in scored_classes
        if name in present_classes and len(present_classes) > 1
    ]
    metrics = {
        "accuracy": np.mean(y_true == y_pred),
        "balanced_accuracy": np.mean([np.mean(y_pred[y_true == name] == name) for name in present_classes]),
        "precision": _average_ratios(true_positives, predicted_counts),
        "recall": _average_ratios(true_positives, true_counts),
        "f1": _average_ratios(2 * true_positives, true_counts + predicted_counts),
        "auc": np.mean(areas) if areas else np.nan,
    }
    if positive:
        is_false_alarm = y_pred[y_true != positive] == positive
        metrics["false_alarm_rate"] = np.mean(is_false_alarm) if len(is_false_alarm) else np.nan
    return {name: None if np.isnan(value) else round(float(value), 6) for name, value in metrics.items()}


def _average_ratios(counts: np.ndarray, totals: np.ndarray) -> float:
    return np.mean(counts[totals > 0] / totals[totals > 0]) if totals.any() else np.nan


def _compute_roc_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Compute the probability that a positive row outscores a negative one; ties count as half."""
    negative_scores = np.sort(scores[~is_positive])
    ranks = [np.searchsorted(negative_scores, scores[is_positive], side) for side in ("left", "right")]
    return np.mean(ranks) / len(negative_scores)


def compute_confidence_interval(values: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Compute a 95% interval for the mean of `values` in [0, 1], which may be correlated within `groups`.

    It is the Wilson interval at the effective sample size that the between-group variance implies.
    """
    mean = float(np.mean(values))
    residuals = pd.Series(values - mean).groupby(groups).sum()
    if (group_count := len(residuals)) < 2:
        return 0.0, 1.0
    variance = group_count / (group_count - 1) * (residuals**2).sum() / len(values) ** 2
    sample_size = mean * (1 - mean) / variance if variance > 1e-12 else group_count
    correction = stdtrit(group_count - 1, 0.975) ** 2 / sample_size
    half_width = np.sqrt(correction * mean * (1 - mean) + correction**2 / 4)
    low, high = ((mean + correction / 2 + sign * half_width) / (1 + correction) for sign in (-1, 1))
    return round(max(0.0, float(low)), 6), round(min(1.0, float(high)), 6)
