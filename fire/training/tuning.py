"""The training steps that the classification pipelines share: hyperparameter search, then calibration."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from fire.datasets.splits import MIN_ROWS_PER_CLASS, Folds, make_group_folds, sample_stratified
from fire.features.table import FeatureTable
from fire.inference.classifier import Classifier, Preprocessor, softmax
from fire.models.expansion import KernelExpansion, export_svm_expansion
from fire.search.base import Optimizer
from fire.search.space import Ranges
from fire.search.swarm_search_cv import SwarmSearchCV
from fire.training.calibration import check_threshold_target, fit_calibration, select_threshold
from fire.training.config import SearchConfig, ThresholdConfig
from fire.utils.parallel import parallel_map

CALIBRATION_FOLD_COUNT = 5
# More rows barely change the two or three values that these steps estimate; only the final fit uses all.
MAX_SEARCH_ROWS, MAX_CALIBRATION_ROWS = 4000, 10_000


class FitResult(NamedTuple):
    """A classifier, and the tables of its tuning by name; `search` is plotted as a convergence curve."""

    classifier: Classifier
    tables: dict[str, pd.DataFrame]


def get_svm_ranges(
    X: np.ndarray,
    c_range: tuple[float, float] = (2**-3, 2**10),
    gamma_range: tuple[float, float] = (1 / 32, 32),
) -> Ranges:
    """Return the search ranges of an RBF SVM; `gamma_range` is in units of 1 / (total variance of `X`)."""
    variance = float(X.var(axis=0).sum()) or 1.0
    return {"C": c_range, "gamma": (gamma_range[0] / variance, gamma_range[1] / variance)}


def tune_estimator(
    estimator: Any,
    ranges: Ranges,
    X: np.ndarray,
    features: FeatureTable,
    config: SearchConfig,
    seed: int,
    scoring: str = "accuracy",
    optimizer: Optimizer | None = None,
) -> SwarmSearchCV:
    """Search the hyperparameters of `estimator` by grouped cross-validation.

    Parameters
    ----------
    estimator : scikit-learn classifier
    ranges : mapping of str to (float, float)
        The bounds of each hyperparameter.
    X : ndarray of shape (row_count, input_count)
        The preprocessed values of `features`.
    features : FeatureTable
        Provides the labels and groups.
    config : SearchConfig
    seed : int
    scoring : str, default "accuracy"
    optimizer : Optimizer, optional
        A configured instance to use instead of `config.optimizer`.

    Returns
    -------
    SwarmSearchCV
        Fitted on a sample of about `MAX_SEARCH_ROWS` rows; its `best_estimator_` is fitted on all rows.
    """
    y = features.labels
    indices = sample_stratified(y, MAX_SEARCH_ROWS, seed)
    folds = make_group_folds(y[indices], features.groups[indices], config.folds, seed)
    search = SwarmSearchCV(
        estimator,
        dict(ranges),
        optimizer=optimizer or config.optimizer,
        budget=config.budget,
        cv=folds,
        scoring=scoring,
        random_state=seed,
    ).fit(X[indices], y[indices])
    if len(indices) < len(X):
        with threadpool_limits(1):
            search.best_estimator_.fit(X, y)
    return search


def calibrate_classifier(
    preprocessor: Preprocessor,
    estimator: Any,
    features: FeatureTable,
    seed: int,
    target: ThresholdConfig | None = None,
    balanced: bool = False,
) -> Classifier:
    """Build a `Classifier` whose probabilities are calibrated on out-of-fold scores.

    Parameters
    ----------
    preprocessor : Preprocessor
    estimator : SVC, TwinSVC or PNN
        Already fitted on the preprocessed `features`.
    features : FeatureTable
    seed : int
    target : ThresholdConfig, optional
        The recall or false alarm rate that sets the decision threshold.
    balanced : bool, default False
        Calibrate for equal class priors.

    Raises
    ------
    InputError
        If `features` has too few rows to measure `target`, or no positive class.
    """
    required_count = check_threshold_target(target, features.labels, features.positive) if target else 0
    min_per_class = max(MIN_ROWS_PER_CLASS, required_count)
    features = features.select(sample_stratified(features.labels, MAX_CALIBRATION_ROWS, seed, min_per_class))
    y, positive = features.labels, features.positive
    classes, class_indices = np.unique(y, return_inverse=True)
    folds = make_group_folds(y, features.groups, CALIBRATION_FOLD_COUNT, seed)
    scores = compute_out_of_fold_scores(estimator, preprocessor.transform(features.values), y, folds)
    slope, offsets = fit_calibration(scores, class_indices, balanced)
    threshold = None
    if target and positive:
        probabilities = softmax(slope * scores + offsets)[:, classes.tolist().index(positive)]
        threshold = select_threshold(probabilities, y == positive, target)
    expansion = get_expansion(estimator)
    return Classifier(classes.tolist(), positive, preprocessor, expansion, slope, offsets, threshold)


def compute_out_of_fold_scores(estimator: Any, X: np.ndarray, y: np.ndarray, folds: Folds) -> np.ndarray:
    """Score each row of `X` with a clone of `estimator` that was fitted on the other folds.

    Returns
    -------
    ndarray of shape (row_count, class_count)
    """

    def score_fold(fold: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        train, test = fold
        return get_expansion(clone(estimator).fit(X[train], y[train])).compute_scores(X[test])

    scores = np.concatenate(list(parallel_map(score_fold, folds, threads=True)))
    return scores[np.argsort(np.concatenate([test for _, test in folds]))]


def get_expansion(estimator: Any) -> KernelExpansion:
    """Return the decision function of the fitted `estimator` as plain arrays."""
    return export_svm_expansion(estimator) if isinstance(estimator, SVC) else estimator.expansion_
