"""Tune an RBF SVM on the principal components of the planes (method paper), or on unscaled tints (full)."""

import numpy as np
from sklearn.svm import SVC

from fire.features.table import FeatureTable
from fire.inference.classifier import Preprocessor
from fire.models.fast_pca import fast_pca
from fire.pipelines.bottles.config import BottlesConfig
from fire.search.baselines import PSO
from fire.training.tuning import FitResult, calibrate_classifier, get_svm_ranges, tune_estimator

# Tints have fixed units, so the ranges are fixed too. They are narrow, because the few products of a dataset
# score alike over wide ranges, whose extremes generalize poorly to new products.
TINT_RANGES = {"C": (8.0, 128.0), "gamma": (0.125, 0.32)}


def fit_classifier(features: FeatureTable, config: BottlesConfig, seed: int) -> FitResult:
    """Tune, fit and calibrate an SVM on all rows of `features`; the tuning table is `search`."""
    X, feature_count = features.values, len(features.feature_names)
    indices, scale, ranges = np.arange(feature_count), np.ones(feature_count), None
    if features.method == "paper":
        # One scale for all components, at which the widest spans 1. Separate scales would amplify noise.
        pca = fast_pca(X, config.tune.variance)
        max_span = np.ptp(pca.transform(X), axis=0).max() or 1
        preprocessor = Preprocessor(indices, pca.mean, scale, pca.axes / max_span)
    else:
        # Standardizing would amplify the noise in hues that no training bottle has.
        preprocessor, ranges = Preprocessor(indices, np.zeros(feature_count), scale), TINT_RANGES
    X = preprocessor.transform(X)
    pso = PSO(**config.tune.pso.model_dump()) if config.tune.optimizer == "pso" else None
    search = tune_estimator(SVC(), ranges or get_svm_ranges(X), X, features, config.tune, seed, optimizer=pso)
    classifier = calibrate_classifier(preprocessor, search.best_estimator_, features, seed)
    return FitResult(classifier, {"search": search.history_})
