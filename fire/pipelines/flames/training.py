"""Scale the features of each method, tune a twin SVM on them, and calibrate its score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from threadpoolctl import threadpool_limits

from fire.datasets.splits import sample_stratified
from fire.features.table import FeatureTable
from fire.inference.classifier import Preprocessor
from fire.models.twin_svc import TwinSVC
from fire.pipelines.flames.config import FlamesConfig
from fire.search.space import Ranges, twin_ranges
from fire.training.tuning import FitResult, calibrate_classifier, tune_estimator
from fire.vision import flame_appearance

MAX_SCALING_ROWS = 10_000  # more rows do not change the scales or components
MIN_SCALE = 0.01  # a feature that is almost constant in training must not dominate when it does vary
EMBEDDING_WEIGHT = 2  # hybrid: the total variance of the embedding over that of the appearance features
APPEARANCE_FEATURE_COUNT = len(flame_appearance.COLUMNS)  # the leading features of full and hybrid
APPEARANCE_COMPONENT_COUNT, PAIR_COMPONENT_COUNT = 200, 150


class MethodOptions(NamedTuple):
    """How the training of a method differs from the default.

    Attributes
    ----------
    sigma_range : (float, float), optional
        Narrows the search, with sigma in units of sqrt(input_count). On these features most hyperparameters
        score alike, so a wide search would choose among them by noise.
    has_embedding : bool, default False
        The appearance features are followed by a network's embedding, whose features share one scale.
    is_projected : bool, default False
        The appearance and pair features are each projected on their principal components, and the twin SVM
        uses `tune.ridge`.
    """

    sigma_range: tuple[float, float] | None = None
    has_embedding: bool = False
    is_projected: bool = False


METHOD_OPTIONS = {
    "full": MethodOptions((0.6, 0.8), is_projected=True),
    "hybrid": MethodOptions((0.8, 1.1), has_embedding=True),
}


def fit_classifier(
    features: FeatureTable, config: FlamesConfig, seed: int, ranges: Ranges | None = None
) -> FitResult:
    """Tune and fit a twin SVM; `ranges` overrides the method's ranges of c1, c2 and sigma.

    The search uses the default landmark count, which is fast; the final fit uses `config.tune.landmarks`.
    """
    options = METHOD_OPTIONS.get(features.method, MethodOptions())
    preprocessor = fit_preprocessor(features, config.tune.whitening, seed)
    X, estimator = preprocessor.transform(features.values), TwinSVC(random_state=seed)
    if options.is_projected:
        estimator.set_params(ridge=config.tune.ridge)
    if not ranges and options.sigma_range:
        low, high = (fraction * X.shape[1] ** 0.5 for fraction in options.sigma_range)
        ranges = {"c1": (0.25, 4.0), "c2": (0.25, 4.0), "sigma": (low, high)}
    search = tune_estimator(estimator, ranges or twin_ranges(X.shape[1]), X, features, config.tune, seed)
    estimator.set_params(landmarks=config.tune.landmarks, **search.best_params_)
    with threadpool_limits(1):
        estimator.fit(X, features.labels)
    classifier = calibrate_classifier(preprocessor, estimator, features, seed, config.tune.threshold)
    return FitResult(classifier, {"search": search.history_})


def fit_preprocessor(features: FeatureTable, whitening: float, seed: int) -> Preprocessor:
    """Standardize `features`, and apply the `METHOD_OPTIONS` of their method.

    `whitening`, from 0 (none) to 1, applies to the principal components of the appearance features.
    """
    options = METHOD_OPTIONS.get(features.method, MethodOptions())
    X = features.values[sample_stratified(features.labels, MAX_SCALING_ROWS, seed)]
    preprocessor = Preprocessor.fit_standardizer(X)
    scale = np.maximum(preprocessor.scale, MIN_SCALE)
    if options.has_embedding:
        # A single scale preserves the embedding's geometry, in which other subjects are far from fire.
        variance = X[:, APPEARANCE_FEATURE_COUNT:].var(axis=0, dtype=float).sum()
        embedding_scale = np.sqrt(variance / (EMBEDDING_WEIGHT * APPEARANCE_FEATURE_COUNT))
        scale[APPEARANCE_FEATURE_COUNT:] = embedding_scale or 1.0
    preprocessor = replace(preprocessor, scale=scale)
    if not options.is_projected:
        return preprocessor
    appearance, pairs = np.hsplit(preprocessor.transform(X), [APPEARANCE_FEATURE_COUNT])
    appearance_axes = _fit_projection(appearance, APPEARANCE_COMPONENT_COUNT, whitening)
    pair_axes = _fit_projection(pairs, PAIR_COMPONENT_COUNT, 0)
    return replace(preprocessor, projection=block_diag(appearance_axes, pair_axes).astype(np.float32))


def _fit_projection(X: np.ndarray, component_count: int, whitening: float) -> np.ndarray:
    """Return the leading principal axes of `X`, scaled so that both blocks have equal total variance."""
    with threadpool_limits(1):
        variances, axes = np.linalg.eigh(X.T @ X / len(X))
    variances, axes = variances[-component_count:], axes[:, -component_count:]
    # Without whitening, a statistic that nested regions repeat would count many times in the distance.
    weights = (variances + 1) ** (-whitening / 2)
    if (total_variance := variances @ weights**2) > 0:
        weights *= np.sqrt((APPEARANCE_COMPONENT_COUNT + PAIR_COMPONENT_COUNT) / 2 / total_variance)
    return axes * weights
