"""Select descriptors, principal components and a classifier, each by cross-validation."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from fire.datasets.splits import Folds, make_group_folds
from fire.features.table import FeatureTable
from fire.inference.classifier import Preprocessor
from fire.models.fast_pca import fast_pca
from fire.models.pnn import PNN
from fire.pipelines.shapes.config import SelectionConfig, ShapesConfig, TuneConfig
from fire.pipelines.shapes.features import get_descriptor_indices
from fire.selection.selectors import ChaoticGASelector
from fire.training import tuning
from fire.utils.errors import InputError

MAX_COMPONENTS = 100
MAX_SVM_CLASSES = 100  # one-vs-one: the model's size grows with the cube of the class count
# The feature blocks of each descriptor of the method full. Blocks get equal variance, whatever their size.
DESCRIPTORS: dict[str, list[tuple[str, ...]]] = {
    "moments": [("hu", "affine")],
    "zernike": [("zernike",)],
    "contour": [("spectrum",), ("reach",), ("nesting",)],
    "gradients": [("gradients",)],
}
# The column types of the tuning tables that are empty for the method paper, or without an SVM.
OPTIONAL_TABLES: dict[str, dict[str, type]] = {
    "descriptors": {"descriptors": str, "accuracy": float, "brier": float, "chosen": bool},
    "search": {"evaluation": int, "score": float, "score_std": float, "best_score": float, "converged": bool},
}


def fit_classifier(features: FeatureTable, config: ShapesConfig, seed: int) -> tuning.FitResult:
    """Select features, then fit and calibrate a PNN or an SVM on all rows of `features`.

    The tuning tables are `descriptors`, `selection`, `search` and `classifiers`.

    Raises
    ------
    InputError
        If `config.tune.classifier` is "svm" and there are more than `MAX_SVM_CLASSES` classes.
    """
    tune, y, class_count = config.tune, features.labels, len(set(features.labels))
    if tune.classifier == "svm" and class_count > MAX_SVM_CLASSES:
        raise InputError(
            f"{class_count} classes exceed the SVM limit of {MAX_SVM_CLASSES}. Set tune.classifier to pnn."
        )
    tables = {name: pd.DataFrame(columns=[*types]).astype(types) for name, types in OPTIONAL_TABLES.items()}
    folds = make_group_folds(y, features.groups, tune.folds, seed)
    if features.method == "paper":
        pca = add_pca(fit_min_max_scaler(features, "hu", "affine"), features, tune.variance)
        preprocessor, selector = add_selection(pca, features, tune.ga, seed)
    else:
        pca, tables["descriptors"] = _select_descriptors(features, tune, folds)
        preprocessor, selector = add_selection(pca, features, tune.ga, seed)
        # The GA's fitness uses only class means, so it can drop the components of a multimodal class.
        if not _is_selection_beneficial(selector, pca.transform(features.values), y, folds):
            preprocessor = pca
    tables["selection"] = selector.history_

    X = preprocessor.transform(features.values)
    estimators, scores = {}, {}
    if tune.classifier != "pnn" and class_count <= MAX_SVM_CLASSES:
        ranges = tuning.get_svm_ranges(X, c_range=(2.0, 512.0), gamma_range=(1 / 8, 8))
        search = tuning.tune_estimator(SVC(), ranges, X, features, tune, seed)
        estimators["svm"], scores["svm"] = search.best_estimator_, search.best_score_
        tables["search"] = search.history_
    if tune.classifier != "svm":
        estimators["pnn"], scores["pnn"] = PNN().fit(X, y), _cross_validate_pnn(X, y, folds)["accuracy"]
    best_name = max(scores, key=lambda name: round(scores[name], 9))
    tables["classifiers"] = pd.DataFrame(
        {"classifier": name, "dimension": X.shape[1], "score": score, "chosen": name == best_name}
        for name, score in scores.items()
    )
    classifier = tuning.calibrate_classifier(preprocessor, estimators[best_name], features, seed)
    return tuning.FitResult(classifier, tables)


def fit_min_max_scaler(features: FeatureTable, *descriptors: str) -> Preprocessor:
    """Select the features of `descriptors`, and scale each to [0, 1]."""
    indices = get_descriptor_indices(features.feature_names, *descriptors)
    X = features.values[:, indices].astype(float)
    spans = np.ptp(X, axis=0)
    return Preprocessor(indices, X.min(axis=0), np.where(spans > 0, spans, 1))


def fit_balanced_scaler(features: FeatureTable, *descriptors: str) -> Preprocessor:
    """Select the blocks of `descriptors` (keys of `DESCRIPTORS`), and scale each to a total variance of 1."""
    X, names = features.values, features.feature_names
    blocks = [get_descriptor_indices(names, *block) for name in descriptors for block in DESCRIPTORS[name]]
    scales = [X[:, block].var(axis=0, dtype=float).sum() ** 0.5 or 1.0 for block in blocks]
    indices = np.concatenate(blocks)
    mean = X[:, indices].mean(axis=0, dtype=float)
    return Preprocessor(indices, mean, np.repeat(scales, [len(block) for block in blocks]))


def add_pca(scaler: Preprocessor, features: FeatureTable, variance: float) -> Preprocessor:
    """Return `scaler` followed by a PCA that keeps the fraction `variance` of the total variance."""
    pca = fast_pca(scaler.transform(features.values), variance, MAX_COMPONENTS)
    return replace(scaler, offset=scaler.offset + pca.mean * scaler.scale, projection=pca.axes)


def add_selection(
    preprocessor: Preprocessor,
    features: FeatureTable,
    config: SelectionConfig,
    seed: int,
    plain: bool = False,
) -> tuple[Preprocessor, ChaoticGASelector]:
    """Restrict `preprocessor` to the outputs that a GA selects, and also return the fitted selector.

    With `plain`, the GA is the paper's baseline rather than the chaotic one.
    """
    selector = ChaoticGASelector(**config.model_dump(), plain=plain, random_state=seed)
    support = selector.fit(preprocessor.transform(features.values), features.labels).support_
    projection = np.eye(len(support)) if preprocessor.projection is None else preprocessor.projection
    return replace(preprocessor, projection=projection[:, support]), selector


def _select_descriptors(
    features: FeatureTable, config: TuneConfig, folds: Folds
) -> tuple[Preprocessor, pd.DataFrame]:
    """Return the PCA of the descriptor subset with the lowest Brier score, and the scores of all subsets."""
    X, y = features.values, features.labels
    # Gradients are not rotation invariant, which cross-validation on upright silhouettes cannot reveal.
    needs_invariance = not config.upright and X[:, features.feature_names.index("silhouette")].mean() > 0.5
    names = [name for name in DESCRIPTORS if not (needs_invariance and name == "gradients")]
    subsets = [subset for size in range(len(names), 0, -1) for subset in combinations(names, size)]
    pcas = [add_pca(fit_balanced_scaler(features, *subset), features, config.variance) for subset in subsets]
    scores = pd.DataFrame(_cross_validate_pnn(pca.transform(X), y, folds) for pca in pcas)
    scores.insert(0, "descriptors", [" + ".join(subset) for subset in subsets])
    best_index = int(scores["brier"].round(3).argmin())  # ties go to the largest subset
    return pcas[best_index], scores.assign(chosen=scores.index == best_index)


def _is_selection_beneficial(selector: Any, X: np.ndarray, y: np.ndarray, folds: Folds) -> bool:
    """Return whether `selector`, refitted in each fold, does not lower the accuracy of a PNN."""
    accuracy = cross_val_score(make_pipeline(selector, PNN()), X, y, cv=folds, error_score="raise").mean()
    return bool(accuracy >= cross_val_score(PNN(), X, y, cv=folds, error_score="raise").mean())


def _cross_validate_pnn(X: np.ndarray, y: np.ndarray, folds: Folds) -> dict[str, float]:
    """Compute the out-of-fold accuracy, and the Brier score, which also ranks models of equal accuracy."""
    one_hot = y[:, None] == np.unique(y)
    log_probabilities = tuning.compute_out_of_fold_scores(PNN(sigma=PNN().fit(X, y).sigma_), X, y, folds)
    is_correct = one_hot[np.arange(len(X)), log_probabilities.argmax(axis=1)]
    return {
        "accuracy": float(np.mean([is_correct[test].mean() for _, test in folds])),
        "brier": float(np.square(np.exp(log_probabilities) - one_hot).sum(axis=1).mean()),
    }
