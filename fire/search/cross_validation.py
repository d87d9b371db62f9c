"""Cross-validation of successive hyperparameter candidates on fixed samples and folds."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from sklearn.utils import check_X_y
from sklearn.utils.multiclass import check_classification_targets

from fire.models.expansion import Kernel, compute_squared_distances, convert_to_decision
from fire.models.twin_solvers import append_intercept, normalize_planes
from fire.models.twin_svc import TwinSVC, compute_linear_basis

Folds = Sequence[tuple[np.ndarray, np.ndarray]]

ACCURACY_METRICS = (None, "accuracy", "balanced_accuracy")  # computed without decision values
MAX_CACHED_VALUES = 1 << 22
MAX_PRECOMPUTED_SAMPLES = 4000  # above this, libsvm's kernel cache is faster than a full matrix


class CrossValidationResult(NamedTuple):
    """Fold scores (n_folds,) of one candidate, whether its solver converged, and any error from its fit."""

    scores: np.ndarray
    converged: bool = True
    error: Exception | None = None


@dataclass
class CrossValidator:
    """Cross-validate any estimator by refitting it on each fold. Subclasses give equal scores faster.

    Parameters
    ----------
    estimator : estimator
        Estimator with the fixed parameters set.
    X : array-like of shape (n_samples, n_features)
        Samples.
    y : array-like of shape (n_samples,) or None
        Targets.
    folds : sequence of (ndarray, ndarray)
        Training and test indices.
    scoring : str, callable or None
        As in `cross_val_score`.
    """

    estimator: Any
    X: Any
    y: Any
    folds: Folds
    scoring: Any

    releases_gil = False

    def __call__(self, parameters: dict[str, float]) -> CrossValidationResult:
        """Cross-validate with `parameters`. A failed fit gives NaN scores and sets `error`."""
        try:
            return self._evaluate_candidate(parameters)
        except (ValueError, ArithmeticError) as error:
            return CrossValidationResult(np.full(len(self.folds), np.nan), error=error)

    def _evaluate_candidate(self, parameters: dict[str, float]) -> CrossValidationResult:
        candidate = clone(self.estimator).set_params(**parameters)
        options = {"cv": self.folds, "scoring": self.scoring, "error_score": "raise", "n_jobs": 1}
        return CrossValidationResult(cross_val_score(candidate, self.X, self.y, **options))


class CachedCrossValidator(CrossValidator):
    """Base class that reuses computations across the candidates of a classifier.

    It requires a dense `X`, a named metric, and every class in every training fold.
    """

    releases_gil = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.classes, self.labels = np.unique(self.y, return_inverse=True)
        fold_labels = [self.labels[test] for _, test in self.folds]
        self.y_true = np.concatenate(fold_labels)
        self.fold_ids = np.repeat(np.arange(len(fold_labels)), [len(labels) for labels in fold_labels])
        self.weights = np.ones(len(self.y_true))
        if self.scoring == "balanced_accuracy":
            self.weights = np.concatenate([1 / np.bincount(labels)[labels] for labels in fold_labels])

    def _score_folds(self, y_pred: np.ndarray, decision: np.ndarray | None) -> np.ndarray:
        """Score each fold from the class indices `y_pred` and `decision` of the concatenated test folds."""
        if self.scoring in ACCURACY_METRICS:
            correct_weights = np.bincount(self.fold_ids, self.weights * (y_pred == self.y_true))
            return correct_weights / np.bincount(self.fold_ids, self.weights)
        scorer, scores = get_scorer(self.scoring), []
        for fold, (_, test) in enumerate(self.folds):
            mask = self.fold_ids == fold
            fold_decision = None if decision is None else decision[mask]
            classifier = _PrecomputedClassifier(self.classes, self.classes[y_pred[mask]], fold_decision)
            scores.append(scorer(classifier, self.X[test], self.y[test]))
        return np.array(scores)


@dataclass(eq=False, repr=False)
class _PrecomputedClassifier(ClassifierMixin, BaseEstimator):
    """Expose precomputed predictions to a scikit-learn scorer."""

    classes_: np.ndarray
    y_pred: np.ndarray
    decision: np.ndarray | None

    def predict(self, X: Any) -> np.ndarray:
        return self.y_pred

    def decision_function(self, X: Any) -> np.ndarray | None:
        return self.decision


class TwinCrossValidator(CachedCrossValidator):
    """Cross-validate a `TwinSVC` on fixed landmarks and distances, solving all folds together."""

    @staticmethod
    def supports_search(estimator: Any, names: set[str], n_samples: int) -> bool:
        """Return whether a search over the parameters `names` of `estimator` can use this class."""
        return (
            type(estimator) is TwinSVC
            and estimator.solver == "fast"
            and names <= {"c1", "c2", "sigma", "ridge", "degree"}
            and ("sigma" in names or estimator.kernel == "linear" or not isinstance(estimator.sigma, str))
        )

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.estimator.check_parameters()
        self.train_masks = np.zeros((len(self.folds), len(self.X)), bool)
        for mask, (train, _) in zip(self.train_masks, self.folds, strict=True):
            mask[train] = True
        # A plane depends on only one of c1 and c2, so a grid search repeats each plane many times.
        self.plane_cache: dict[tuple, np.ndarray] = {}
        self.is_exact = False
        if self.estimator.kernel == "linear":
            self.sample_inputs = self.X @ compute_linear_basis(self.X).T
        elif (landmarks := self.estimator.choose_landmarks(self.X)) is None:
            self.points, self.is_exact = self.X, True
            self.sample_inputs = self._precompute_inputs(self.X)
        else:
            self.points, self.estimator = landmarks, clone(self.estimator).set_params(landmarks=landmarks)
            self.sample_inputs, self.landmark_inputs = map(self._precompute_inputs, (self.X, landmarks))

    def _evaluate_candidate(self, parameters: dict[str, float]) -> CrossValidationResult:
        model = copy(self.estimator)
        vars(model).update(parameters)
        model.check_parameters()
        penalties = enumerate(model.compute_penalties(len(self.classes)))
        keys = [(model.sigma, model.ridge, model.degree, label, penalty) for label, penalty in penalties]
        if all(key in self.plane_cache for key in keys):
            distances, converged = np.array([self.plane_cache[key] for key in keys]).T, True
        else:
            distances, converged = self._compute_test_distances(model)
            if converged and len(self.plane_cache) * len(distances) < MAX_CACHED_VALUES:
                self.plane_cache |= zip(keys, distances.T, strict=True)
        scores = self._score_folds(distances.argmin(axis=1), convert_to_decision(-distances))
        return CrossValidationResult(scores, converged)

    def _compute_test_distances(self, model: TwinSVC) -> tuple[np.ndarray, bool]:
        """Return the distance of each test sample to each plane of its fold, and the convergence flag."""
        features, metric = self.sample_inputs, None
        if model.kernel != "linear":
            features = self._apply_kernel(model, self.sample_inputs)
            metric = features if self.is_exact else self._apply_kernel(model, self.landmark_inputs)
        design = features if self.is_exact else append_intercept(features)
        planes, converged = model.solve_folds(design, self.labels, self.train_masks, exact=self.is_exact)
        pairs = zip(normalize_planes(planes, metric), self.folds, strict=True)
        distances = [features[test] @ plane[:, :-1].T + plane[:, -1] for plane, (_, test) in pairs]
        return np.abs(np.concatenate(distances)), converged

    def _precompute_inputs(self, X: np.ndarray) -> np.ndarray:
        """Return the candidate-independent kernel input: squared distances for RBF, otherwise `X`."""
        return compute_squared_distances(X, self.points) if self.estimator.kernel == "rbf" else X

    def _apply_kernel(self, model: TwinSVC, inputs: np.ndarray) -> np.ndarray:
        kernel = Kernel(model.kernel, float(model.sigma), model.degree)
        return kernel.compute_rbf(inputs) if model.kernel == "rbf" else kernel(inputs, self.points)


class SvmCrossValidator(CachedCrossValidator):
    """Cross-validate an RBF `SVC` on precomputed distances."""

    @staticmethod
    def supports_search(estimator: Any, names: set[str], n_samples: int) -> bool:
        """Return whether a search over `names`, with `n_samples` per training fold, can use this class."""
        return (
            type(estimator) is SVC
            and estimator.kernel == "rbf"
            and estimator.probability is not True
            and not isinstance(estimator.class_weight, dict)
            and names <= {"C", "gamma"}
            and ("gamma" in names or not isinstance(estimator.gamma, str))
            and n_samples <= MAX_PRECOMPUTED_SAMPLES
        )

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        X_centered = self.X - self.X.mean(axis=0)
        self.squared_distances = compute_squared_distances(X_centered, X_centered)
        self.fixed_parameters = self.estimator.get_params() | {"kernel": "precomputed"}

    def _evaluate_candidate(self, parameters: dict[str, float]) -> CrossValidationResult:
        svm, predictions, decisions = SVC(**self.fixed_parameters | parameters), [], []
        kernel = np.exp(-svm.gamma * self.squared_distances)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for train, test in self.folds:
                svm.fit(kernel[train].take(train, axis=1), self.labels[train])
                test_kernel = kernel[test].take(train, axis=1)
                predictions.append(svm.predict(test_kernel))
                if self.scoring not in ACCURACY_METRICS:
                    decisions.append(svm.decision_function(test_kernel))
        decision = np.concatenate(decisions) if decisions else None
        return CrossValidationResult(self._score_folds(np.concatenate(predictions), decision))


def create_cross_validator(
    estimator: Any, names: set[str], X: Any, y: Any, folds: Folds, scoring: Any
) -> CrossValidator:
    """Create the fastest cross-validator that supports a search.

    Parameters
    ----------
    estimator, X, y, folds, scoring
        As in `CrossValidator`.
    names : set of str
        Names of the searched parameters.

    Returns
    -------
    CrossValidator
    """
    if not issparse(X) and not callable(scoring):
        for validator_class in (TwinCrossValidator, SvmCrossValidator):
            if validator_class.supports_search(estimator, names, len(folds[0][0])):
                X_checked, y_checked = check_X_y(X, y, dtype=np.float64, order="C", estimator=estimator)
                check_classification_targets(y_checked)
                if _are_folds_supported(folds, np.unique(y_checked, return_inverse=True)[1]):
                    return validator_class(estimator, X_checked, y_checked, folds, scoring)
    return CrossValidator(estimator, X, y, folds, scoring)


def _are_folds_supported(folds: Folds, labels: np.ndarray) -> bool:
    """Return whether each fold has integer indices, unique training samples and every class."""
    return labels.max() > 0 and all(
        train.dtype.kind == test.dtype.kind == "i"
        and len(test) > 0
        and len(np.unique(train)) == len(train)
        and len(np.unique(labels[train])) > labels.max()
        for train, test in folds
    )
